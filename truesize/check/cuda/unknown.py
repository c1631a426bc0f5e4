"""Values that were not computed. Each carries a number, its cause, which the subject can put in words."""

import struct
from typing import NamedTuple

from truesize.check.finding import Finding
from truesize.check.instrument.build import Array
from truesize.check.instrument.hooks import column_of, line_of
from truesize.check.instrument.lines import Sources
from truesize.errors import InputError

# Events that may come only from the bits that stand in for an unknown value.
MAY_FOLLOW = ("out_of_bounds", "assertion", "zero_divisor", "null_pointer")
FLOAT_FORMATS = {"float": "f", "double": "d"}


class Doubt(NamedTuple):
    """An address, a test or signed arithmetic rested on an unknown value."""

    cause: int
    place: int

    def finding(self, why: str, sources: Sources) -> Finding:
        where = sources.at(line_of(self.place), column_of(self.place))
        return Finding("unfinished", f"This rests on {why}.", **where)


def pack_constant(constant: Array, values: list[int | float]) -> bytes:
    """One value fills it. Several are its first scalars, and the rest are zeros, as in C++."""
    fields, packed = constant.unset_fields, b""
    if len(values) > len(fields):
        raise InputError(f"--constant gives {len(values)} values, and {constant.name} holds {len(fields)}.")
    for (offset, kind), value in zip(
        fields, values * len(fields) if len(values) == 1 else values, strict=False
    ):
        bits = int(kind[1:]) if kind[0] == "i" else 0
        if kind in FLOAT_FORMATS and value is not None:
            element = struct.pack(FLOAT_FORMATS[kind], value)
        elif bits and isinstance(value, int) and -(2 ** (bits - 1)) <= value < 2**bits:
            element = (value % 2**bits).to_bytes(bits // 8, "little")
        else:
            raise InputError(f"{value} does not fit {constant.name}. If it grows with n, lower --max-n.")
        packed = packed.ljust(offset, b"\0") + element
    return packed

"""What Python repeats of the C++ headers. The compiler compares the two."""

import ctypes
import random
from pathlib import Path

import pytest

from truesize.check.cuda import tracer
from truesize.check.instrument import hooks
from truesize.check.instrument.build import ARRAY_LIMIT, our_ir
from truesize.check.instrument.flags import Flags
from truesize.check.launchers import patches, recording
from truesize.engine.cpu.runner import NativeLaunch
from truesize.errors import CompileError

STRUCTS = {
    tracer.NativeFinding: "Finding",
    tracer.NativeSlot: "Slot",
    tracer.NativeUse: "Use",
    tracer.NativeTrace: "Trace",
    recording.Launched: "Launched",
    recording.NativeRecording: "Recording",
    NativeLaunch: "wb::Launch",
}
# Where C++ has another name than Python's, in lower case.
# fmt: off
SPELLINGS = {
    "and": "bit_and", "or": "bit_or", "xor": "bit_xor", "sign": "change_sign",
    "signed": "as_signed", "unsigned": "as_unsigned", "kernel_limit": "sizeof kernels / sizeof *kernels",
}
IN_THE_ORIGIN = {
    "a_low": "a", "b_low": "b", "op": "op", "bits": "bits", "got": "got",
    "origin_place": "place", "role": "role",
}
# fmt: on
NOT_IN_CPP = ("a_high", "b_high", "padding")  # ctypes has no 128-bit integer


def constants():
    yield "array_limit", ARRAY_LIMIT
    yield "sizeof(Line)", patches.LINE.itemsize
    yield "__builtin_offsetof(Line, written)", patches.LINE.fields["written"][1]
    yield "__builtin_offsetof(Line, bytes)", patches.LINE.fields["bytes"][1]
    for name, value in vars(hooks).items():
        if name.isupper() and isinstance(value, tuple):
            yield from ((SPELLINGS.get(member, member), i) for i, member in enumerate(value))
        elif name.isupper():
            yield SPELLINGS.get(name.lower(), name.lower()), value


def layouts():
    for mirror, struct in STRUCTS.items():
        yield f"sizeof({struct})", ctypes.sizeof(mirror)
        for name, kind in mirror._fields_:
            member = f"origin.{IN_THE_ORIGIN[name]}" if name in IN_THE_ORIGIN else name
            if name not in NOT_IN_CPP:
                size = 16 if name.endswith("_low") else ctypes.sizeof(kind)
                yield f"__builtin_offsetof({struct}, {member})", getattr(mirror, name).offset
                yield f"sizeof({struct}{{}}.{member})", size


def compile_with(claims):
    checks = "\n".join(f"static_assert({expression} == {value});" for expression, value in claims)
    unit = f"#include <wb/trace_host.h>\nnamespace wb::trace {{\n{checks}\n}}"
    our_ir([], unit, Flags((("-I", str(Path(recording.__file__).with_name("include"))),)))


def test_every_constant_and_field_is_as_in_the_headers():
    compile_with([*constants(), *layouts()])


def test_a_difference_would_be_noticed():
    with pytest.raises(CompileError, match="static assertion failed"):
        compile_with([("margin_count", hooks.MARGIN_COUNT + 1)])


def test_every_mirror_is_listed():
    mirrors = {value for module in (tracer, recording) for value in vars(module).values() if is_struct(value)}
    assert mirrors == STRUCTS.keys() - {NativeLaunch}


def is_struct(value):
    return isinstance(value, type) and issubclass(value, ctypes.Structure)


def test_a_place_keeps_its_line_however_long_the_line_is():
    rng = random.Random(0)
    for _ in range(1000):
        line, column = rng.randrange(2**20), rng.randrange(2 ** rng.randint(0, 14))
        place = hooks.place_of(line, column)
        assert (hooks.line_of(place), hooks.column_of(place)) == (line, min(column, 2047))

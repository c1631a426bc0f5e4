"""A function's parameter types, as the compiler wrote them into the binary, and arguments to match."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.errors import InputError
from truesize.launch import Buffer, Each, Launch, Pointer, Struct

# The letters of wb/signature.h.
KINDS = {"i": "int", "u": "uint", "f": "float", "g": "bfloat"}
SIZELESS = {"b": "bool", "c": "char", "v": "void", "s": "struct", "p": "pointer", "e": "Error"}


@dataclass(frozen=True)
class Parameter:
    dtype: str  # of the value, or of what the pointer points to
    is_pointer: bool
    is_const: bool
    element: str = ""  # of a struct that holds only one type, as a float4 does

    def __str__(self) -> str:
        if self.element:
            return f"a {'pointer to vectors' if self.is_pointer else 'vector'} of {self.element}"
        return f"{self.dtype}*" if self.is_pointer else self.dtype

    @property
    def size(self) -> int:
        return 8 if self.is_pointer else dtypes.storage(self.scalar_dtype).itemsize

    @property
    def scalar_dtype(self) -> str:
        return "int8" if self.dtype == "char" else self.dtype

    def points_to(self, dtype: str, is_array: bool = False) -> bool:
        """Whether a buffer of `dtype` may be passed. Signs may differ, and raw bits match any type.

        A Buffer's dtype was chosen, but an array's may be NumPy's default: bytes do not stand for that.
        """
        wanted = self.element or self.dtype
        itemsize = dtypes.storage(dtype).itemsize
        if wanted in ("void", "struct"):
            return True
        if wanted in ("char", "uint8"):
            return itemsize == 1 or not is_array
        if self.element and dtype == "uint8" and not is_array:
            return True
        if self.element in ("int32", "uint32") and itemsize < 4:  # an int4 is the usual way to move 8 halves
            return True
        dtype = {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)  # two of these
        raw_halves = wanted == "uint16" and dtype.endswith("float16")
        raw_floats = self.element == "uint32" and dtype == "float32"
        return raw_halves or raw_floats or wanted.removeprefix("u") == dtype.removeprefix("u")


def read(binary: bytes) -> tuple[Parameter, list[Parameter]]:
    """The return type and the parameters."""
    match = re.search(rb"WB_SIGNATURE\[((?:[ *&][a-zA-Z].)+)\]", binary, re.S)
    assert match, "every entry point carries its signature"
    types = [_parameter(*letters) for letters in re.findall("(.)(.)(.)", match[1].decode())]
    return types[0], types[1:]


def _parameter(passing: str, kind: str, size: str) -> Parameter:
    dtype = SIZELESS.get(kind) or f"{KINDS[kind.lower()]}{8 * (ord(size) - ord('0'))}"
    dtype, element = ("struct", dtype) if kind.isupper() else (dtype, "")
    return Parameter(dtype, is_pointer=passing != " ", is_const=passing == "&", element=element)


def check_count(name: str, parameters: list[Parameter], args: Sequence[Any]) -> None:
    if len(args) != len(parameters):
        listed = ", ".join(map(str, parameters))
        raise InputError(f"{name}({listed}) takes {len(parameters)} arguments, but got {len(args)}.")


def check_kinds(name: str, parameters: list[Parameter], args: Sequence[Any]) -> None:
    """Refuse a wrong number of arguments, or one of the wrong kind. Values are not looked at."""
    check_count(name, parameters, args)
    for position, (parameter, arg) in enumerate(zip(parameters, args, strict=True), 1):
        if isinstance(arg, Struct):
            for (_, member, kind), given in arg.pointers.items():
                _check_kind(f"{member} of {name} is {kind}", kind, given)
        else:
            _check_kind(f"Argument {position} of {name} is {parameter}", parameter, arg)


def _check_kind(start: str, parameter: Parameter, arg: Any) -> None:
    is_buffer = isinstance(arg, Buffer | Pointer)
    if parameter.dtype == "pointer":
        raise InputError(f"{start}, which is not supported. Wrap the kernel in one with plain parameters.")
    if not parameter.is_pointer and parameter.scalar_dtype not in dtypes.NAMES:
        raise InputError(f"{start}. In wb.run and wb.trace, give it a tuple or a dict of its members.")
    if parameter.is_pointer and not is_buffer and arg is not None:
        raise InputError(f"{start}, so it needs a buffer or an array, not {arg!r:.40}.")
    is_array = isinstance(arg, Pointer) and arg.is_array
    if is_buffer and not parameter.is_pointer:
        raise InputError(f"{start}, so it needs a number, not {'an array' if is_array else 'a buffer'}.")
    if is_buffer and not parameter.points_to(arg.dtype, is_array):
        raise InputError(f"{start}, but the {'array' if is_array else 'buffer'} holds {arg.dtype}.")


def scalar_bits(name: str, position: int, parameter: Parameter, values: Sequence[Any]) -> list[int]:
    """Each number as the bits of the parameter."""
    try:
        stored = dtypes.encode(list(values), parameter.scalar_dtype)
        if stored.ndim != 1:
            raise InputError("one number is needed, not several.")
    except InputError as error:
        raise InputError(f"Argument {position} of {name}: {error}") from None
    return stored.view(f"u{stored.itemsize}").tolist()


def pack(launch: Launch, parameters: list[Parameter], address: Callable[[Buffer], int]) -> list[list[Any]]:
    """The bits of every argument, or a struct's bytes, for each launch in turn. `Each` makes several."""
    name = launch.name or launch.kernel.label
    check_kinds(name, parameters, launch.args)
    lengths = {len(arg.values) for arg in launch.args if isinstance(arg, Each)}
    if len(lengths) > 1:
        raise InputError("Every Each of a launch needs the same number of values.")
    rounds = lengths.pop() if lengths else 1
    columns: list[list[Any]] = []

    def address_of(arg: Any) -> int:
        pointer = arg.at(0) if isinstance(arg, Buffer) else arg
        return 0 if pointer is None else address(pointer.buffer) + pointer.byte

    for position, (parameter, arg) in enumerate(zip(parameters, launch.args, strict=True), 1):
        if isinstance(arg, Each):
            columns.append(scalar_bits(name, position, parameter, arg.values))
        elif isinstance(arg, Struct):
            image = bytearray(arg.image)
            for (offset, _, _), given in arg.pointers.items():
                image[offset : offset + 8] = address_of(given).to_bytes(8, "little")
            columns.append([bytes(image)] * rounds)
        elif not parameter.is_pointer:
            columns.append(scalar_bits(name, position, parameter, [arg]) * rounds)
        else:
            columns.append([address_of(arg)] * rounds)
    return [[column[turn] for column in columns] for turn in range(rounds)]


def address_of_bytes(image: bytes) -> int:
    """Good for as long as the bytes live."""
    return np.frombuffer(image, "uint8").ctypes.data

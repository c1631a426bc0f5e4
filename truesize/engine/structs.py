"""Python's values as the bytes of a struct that is passed by value, or of a __constant__ variable."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.engine.cpu import compiler
from truesize.engine.cpu.layouts import Layout
from truesize.errors import InputError
from truesize.launch import Launch, Struct


def resolved(launch: Launch) -> Launch:
    """With a Struct for each tuple or dict among the arguments, and with its constants as bytes."""
    is_struct = [isinstance(arg, tuple | dict | complex) for arg in launch.args]
    if not any(is_struct) and not launch.constants:
        return launch
    layouts = compiler.layouts(launch.kernel, launch.name)
    args = list(launch.args)
    for i, layout in enumerate(layouts.of_parameters()[: len(args)]):
        if is_struct[i] and not layout.scalar:
            args[i] = _struct(args[i], layout, f"Argument {i + 1}")
    variables, constants = layouts.of_variables(), {}
    for name, values in launch.constants.items():
        if name not in variables:
            known = ", ".join(variables) or "none"
            raise InputError(f"{launch.kernel.label} has no __constant__ called {name!r}. It has: {known}.")
        symbol, layout = variables[name]
        constants[name] = replace(_struct(values, layout, name), symbol=symbol)
        if constants[name].pointers:
            raise InputError(f"{name} holds a pointer, which only an argument can be given.")
    return replace(launch, args=args, constants=constants)


def _struct(value: Any, layout: Layout, name: str) -> Struct:
    image, pointers = bytearray(layout.size), {}

    def fill(value: Any, layout: Layout, offset: int, name: str) -> None:
        if layout.scalar and layout.scalar.is_pointer:
            pointers[offset, name, layout.scalar] = value
        elif layout.scalar:
            image[offset : offset + layout.size] = _numbers(value, layout.scalar.dtype, layout.size, name)
        else:
            for part, (member, start, inner) in zip(_parts(value, layout, name), layout.members, strict=True):
                fill(part, inner, offset + start, f"{name}.{member}")

    fill(value, layout, 0, name)
    return Struct(bytes(image), pointers)


def _numbers(value: Any, dtype: str, size: int, name: str) -> bytes:
    try:
        stored = dtypes.encode(dtypes.without_torch(value), dtype)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if stored.nbytes != size:
        raise InputError(f"{name} holds {size // stored.itemsize} numbers, but got {stored.size}.")
    return stored.tobytes()


def _parts(value: Any, layout: Layout, name: str) -> list[Any]:
    """A value for each member, in order."""
    names = [member for member, _, _ in layout.members]
    if not names:
        raise InputError(f"{name} is a union, has bit-fields or is empty. That is not supported.")
    value = dtypes.without_torch(value) if dtypes.is_array(value) else value
    if isinstance(value, complex | np.complexfloating):
        value = (value.real, value.imag)
    if isinstance(value, Mapping) and value.keys() == set(names):
        return [value[member] for member in names]
    is_sequence = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
    if is_sequence and len(value) == len(names):
        return list(value)
    raise InputError(f"{name} needs a value for each of {', '.join(names):.200}, not {value!r:.60}.")

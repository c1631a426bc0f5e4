"""The functions of a `%%cpp` cell, callable from Python."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from truesize import dtypes, source
from truesize.code import Code
from truesize.engine import safeguards, signature
from truesize.engine.arrays import Arrays
from truesize.engine.cpu import compiler
from truesize.engine.signature import Parameter
from truesize.engine.worker import child
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError

host_worker = Worker()
in_isolated_cell = False  # there a call runs in the cell's own process, so that an abort really ends it


class HostCode(Code):
    """Host C++. `cell.f(...)` calls its function `f`, and `cell["f<int>"](...)` a template instance.

    Pass a str for `const char*`, and a list, a NumPy array or a tensor for any other pointer: an array or a
    tensor gets what the function wrote. A returned `Error` becomes a RuntimeError.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        known = [function for text in self.all_texts() for function in _function_names(text)]
        if name not in known:
            raise AttributeError(f"{self.label} has no function {name}. It has: {', '.join(known)}.")
        return self[name]

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return functools.partial(_call, self, name)


@functools.lru_cache(maxsize=64)
def _function_names(text: str) -> list[str]:
    return [function.name for function in source.functions(text)]


def _call(code: HostCode, name: str, *args: Any) -> Any:
    library = compiler.build(code, name)
    returns, parameters = signature.read(library)
    signature.check_count(name, parameters, args)
    if returns.is_pointer or returns.scalar_dtype not in (*dtypes.NAMES, "void", "Error"):
        raise InputError(f"{name} returns {returns}, but only a number, an Error or nothing can come back.")

    numbered = list(enumerate(zip(parameters, args, strict=True), 1))
    converted: dict[object, np.ndarray] = {}  # an argument that is passed twice is converted once
    passed = {}
    for position, (parameter, arg) in numbered:
        if parameter.is_pointer:
            array = _as_array(f"Argument {position} of {name} is {parameter}", parameter, arg)
            passed[position] = (
                array if array is arg else converted.setdefault((id(arg), parameter.dtype), array)
            )
    arrays = Arrays(passed)
    slots: list[int | tuple[int, int]] = []
    for position, (parameter, arg) in numbered:
        place = arrays.at.get(position)
        slots.append((place.span, place.byte) if place else _bits(name, position, parameter, arg))
    before = [span.tobytes() for span in arrays.spans]
    if in_isolated_cell:
        result, after = child.call_function(library, slots, before)
    else:
        result, after = host_worker.call(child.call_function, library, slots, before)
        sys.stdout.write(host_worker.output)
    arrays.write_back([np.frombuffer(span, "uint8") for span in after])
    for position, array in arrays.at.items():
        parameter, arg = parameters[position - 1], args[position - 1]
        if passed[position] is not arg and not parameter.is_const and after[array.span] != before[array.span]:
            _give_back(
                f"{name} wrote to argument {position}", arg, dtypes.decode(array.stored, parameter.dtype)
            )

    if returns.dtype == "Error" and result[0]:
        raise RuntimeError(result.split(b"\0")[0].decode(errors="replace"))
    if returns.dtype in ("void", "Error"):
        return None
    return np.frombuffer(result, returns.scalar_dtype)[0].item()


def _bits(name: str, position: int, parameter: Parameter, arg: Any) -> int:
    if parameter.scalar_dtype not in dtypes.NAMES:
        raise InputError(f"Argument {position} of {name} is {parameter}, which Python cannot pass.")
    number = arg.item() if dtypes.is_array(arg) and arg.ndim == 0 else arg
    return signature.scalar_bits(name, position, parameter, [number])[0]


def _as_array(start: str, parameter: Parameter, arg: Any) -> Any:
    """The argument itself if it is an array of the right type, or else a copy that is."""
    if parameter.dtype == "char" and isinstance(arg, str):
        return np.frombuffer(bytearray(arg.encode() + b"\0"), "int8")
    is_array = dtypes.is_array(arg)
    if is_array and parameter.dtype not in (*dtypes.NAMES, "pointer"):
        if not parameter.points_to(dtypes.name(arg.dtype), is_array=True):
            raise InputError(f"{start}, but the array holds {dtypes.name(arg.dtype)}.")
        return arg
    if not (is_array or isinstance(arg, list | tuple | range)) or parameter.dtype not in dtypes.NAMES:
        raise InputError(f"{start}, which cannot take {arg!r:.40}.")
    if is_array and str(arg.dtype).removeprefix("torch.") == parameter.dtype:
        return arg
    numbers = dtypes.without_torch(arg)
    array = np.array(dtypes.encode(numbers, parameter.dtype))
    if is_array and not parameter.is_const and not _converts_both_ways(arg, numbers, array):
        raise InputError(f"{start}, but the array holds {str(arg.dtype).removeprefix('torch.')}.")
    return array


def _converts_both_ways(arg: Any, numbers: np.ndarray, array: np.ndarray) -> bool:
    """As with an int64 array of small numbers for an `int*`: nothing changes on the way in or out."""
    same_kind = (numbers.dtype.kind == "f") == (array.dtype.kind == "f")
    is_wider = numbers.dtype.kind in "biuf" and np.can_cast(array.dtype, numbers.dtype)
    return numbers is arg and same_kind and is_wider and np.array_equal(array, numbers, equal_nan=True)


def _give_back(what: str, arg: Any, values: np.ndarray) -> None:
    if isinstance(arg, np.ndarray) and arg.flags.writeable:
        arg[...] = values
    else:
        safeguards.warn(f"{what}, but only to a copy of it. To get what it wrote, pass a NumPy array.")

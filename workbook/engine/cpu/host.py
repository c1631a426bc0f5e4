"""The functions of a `%%cpp` cell, callable from Python."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from workbook import dtypes, source
from workbook.code import Code
from workbook.engine import signature, unit
from workbook.engine.cpu import compiler
from workbook.engine.signature import Parameter
from workbook.engine.worker import child
from workbook.engine.worker.parent import Worker
from workbook.errors import InputError

host_worker = Worker()
in_isolated_cell = False  # there a call runs in the cell's own process, so that an abort really ends it


class HostCode(Code):
    """Host C++. `cell.f(...)` calls its function `f`, and `cell["f<int>"](...)` a template instance.

    Pass a str for `const char*`, and a list or a NumPy array for any other pointer: an array gets what the
    function wrote. A returned `Error` becomes a RuntimeError.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (known := _function_names(self.source)):
            raise AttributeError(f"{self.label} has no function {name}. It has: {', '.join(known)}.")
        return self[name]

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return functools.partial(_call, self, name)


def build(code: HostCode, name: str | None, target: str = compiler.HOST) -> bytes:
    """A shared library that calls the function `name`. With no name, only the syntax is checked."""
    entry = f"WB_FUNCTION({name})" if name else ""
    headers = ["wb/host.h", *source.implied_headers(code.source)]
    return compiler.build(unit.translation_unit(headers, code.source, code.label, entry), target)


@functools.lru_cache(maxsize=64)
def _function_names(text: str) -> list[str]:
    return [function.name for function in source.functions(text)]


def _call(code: HostCode, name: str, *args: Any) -> Any:
    library = build(code, name)
    returns, parameters = signature.read(library)
    signature.check_count(name, parameters, args)
    if returns.is_pointer or returns.scalar_dtype not in (*dtypes.NAMES, "void", "Error"):
        raise InputError(f"{name} returns {returns}, but only a number, an Error or nothing can come back.")
    packed = [_pack(name, i, *pair) for i, pair in enumerate(zip(parameters, args, strict=True), 1)]
    if in_isolated_cell:
        result, after = child.call_function(library, packed)
    else:
        result, after = host_worker.call(child.call_function, library, packed)
        sys.stdout.write(host_worker.output)
    for parameter, arg, data in zip(parameters, args, after, strict=True):
        if isinstance(arg, np.ndarray) and isinstance(data, bytes) and not parameter.is_const:
            arg[...] = np.frombuffer(data, parameter.scalar_dtype).reshape(arg.shape)
    if returns.dtype == "Error" and result[0]:
        raise RuntimeError(result.split(b"\0")[0].decode(errors="replace"))
    return (
        None if returns.dtype in ("void", "Error") else np.frombuffer(result, returns.scalar_dtype)[0].item()
    )


def _pack(name: str, position: int, parameter: Parameter, arg: Any) -> int | bytes:
    """A number's bits, or the bytes that a pointer points to."""
    if not parameter.is_pointer:
        return signature.scalar_bits(name, position, parameter, [arg])[0]
    if parameter.dtype == "char" and isinstance(arg, str):
        return arg.encode() + b"\0"
    if not isinstance(arg, list | tuple | range | np.ndarray) or parameter.dtype not in dtypes.NAMES:
        raise InputError(f"Argument {position} of {name} is {parameter}, which cannot take {arg!r:.40}.")
    return dtypes.encode(arg, parameter.dtype).tobytes()

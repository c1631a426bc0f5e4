"""What happens around every launch, on either back end, so that a wrong answer is never a silent one."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.engine import contents, structs
from truesize.engine.arrays import Arrays
from truesize.engine.cpu import usage
from truesize.errors import InputError, ResultWarning
from truesize.launch import DATA_BYTES_LIMIT, Buffer, Each, Launch, Pointer, Run, Struct

BUFFER_BYTES_LIMIT = 2**43
Runner = Callable[[Launch], Run]


def run(launch: Launch, runner: Runner, is_timing: bool = False) -> Run:
    """`runner` is a back end. It sees only buffers and plain numbers. A timing changes no array."""
    if not isinstance(launch, Launch):
        raise InputError(f"run needs a Launch, not {launch!r:.60}.")
    launch = with_plain_arguments(launch)
    given = _places(launch)
    arrays = Arrays({place: arg for place, arg in given.items() if dtypes.is_array(arg)})
    spans = [_as_buffer(arrays, number) for number in range(len(arrays.spans))]
    pointers = {
        id(given[place]): Pointer(spans[array.span], array.byte, array.dtype, is_array=True)
        for place, array in arrays.at.items()
    }
    plain = launch.with_arguments(lambda arg: pointers.get(id(arg), arg))
    _refuse_impossible(plain)

    result = runner(plain)
    if is_timing:
        return result
    if result.doubt:
        result = replace(result, where=f"{result.where}, not to be trusted")
        warn(result.doubt)
    for position, array in arrays.at.items():
        if not array.stored.flags.c_contiguous:
            warn(f"Argument {position} is not contiguous. The kernel got a row-major copy, not its strides.")

    read_back = dict(zip(plain.buffers, result.outputs, strict=True))
    arrays.write_back([read_back[span] for span in spans])
    outputs: dict[object, np.ndarray] = {}  # one for each buffer or array, in the order of the arguments
    for place, arg in given.items():
        if passed := arrays.at.get(place):
            outputs[passed] = dtypes.decode(passed.within(read_back[spans[passed.span]]), passed.dtype)
        elif buffer := _buffer_of(arg):
            outputs[buffer] = read_back[buffer]
    return replace(result, outputs=list(outputs.values()))


def warn(message: str) -> None:
    """Warn at the caller's own line, and again each time: a second wrong result needs it as much."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("truesize.", "workbook.")):
        frame = frame.f_back
    warnings.warn_explicit(message, ResultWarning, frame.f_code.co_filename, frame.f_lineno)


def with_plain_arguments(launch: Launch) -> Launch:
    """Each argument is then a number, a buffer, a pointer, an array, a Struct or an Each."""
    launch = structs.resolved(launch)
    return replace(
        launch, args=[_plain(launch, position, arg) for position, arg in enumerate(launch.args, 1)]
    )


def _places(launch: Launch) -> dict[int | str, Any]:
    """Each argument by its position, but for a struct each of its pointers, as "2.rows"."""
    places: dict[int | str, Any] = {}
    for position, arg in enumerate(launch.args, 1):
        if isinstance(arg, Struct):
            places |= {name.removeprefix("Argument "): given for (_, name, _), given in arg.pointers.items()}
        else:
            places[position] = arg
    return places


def _plain(launch: Launch, position: int, arg: Any) -> Any:
    """An array with no axes, such as `x.max()`, is a number unless the kernel takes a pointer there."""
    if isinstance(arg, Each):
        return Each(dtypes.without_torch(arg.values))
    if dtypes.is_array(arg) and arg.ndim == 0 and not usage.takes_pointer(launch, position):
        return arg.item()
    if dtypes.is_array(arg) or isinstance(arg, Buffer | Pointer | Struct | int | float | np.generic | None):
        return arg
    raise InputError(
        f"Argument {position} is {arg!r:.40}, not a number, a buffer, a NumPy array or a tensor. "
        "A struct takes a tuple."
    )


def _as_buffer(arrays: Arrays, number: int) -> Buffer:
    span = arrays.spans[number]
    itemsize = min(8, *(array.stored.itemsize for array in arrays.at.values() if array.span == number))
    return Buffer(span.view(f"u{itemsize if span.size % itemsize == 0 else 1}"))


def _buffer_of(arg: Any) -> Buffer | None:
    return arg.buffer if isinstance(arg, Pointer) else arg if isinstance(arg, Buffer) else None


def _refuse_impossible(launch: Launch) -> None:
    if launch.check and (problem := launch.broken_limit()):
        raise InputError(f"This cannot be launched: {problem}.")
    for buffer in launch.buffers:
        if buffer.nbytes > BUFFER_BYTES_LIMIT:
            raise InputError(
                f"A buffer may span {BUFFER_BYTES_LIMIT >> 40} TiB, not {buffer.nbytes:,} bytes."
            )
        buffer.check_watch_limit()
    if sum(buffer.nbytes for buffer in launch.buffers if contents.is_given_whole(buffer)) > DATA_BYTES_LIMIT:
        raise InputError(
            f"One launch takes {DATA_BYTES_LIMIT >> 20} MiB of given elements. Fill with a number."
        )
    if not launch.shared_bytes and usage.has_dynamic_shared(launch):
        raise InputError(
            "This kernel uses an `extern __shared__` array, which has no room until the launch gives it "
            "some. Add its size in bytes, as in shared_bytes=256 * 4."
        )

"""What a buffer holds when a launch starts. Both back ends fill their memory from this."""

from dataclasses import dataclass

import numpy as np

from truesize import dtypes
from truesize.engine import folding
from truesize.errors import InputError
from truesize.launch import Buffer


@dataclass(frozen=True)
class Contents:
    """Every element starts as `background`. Then those at `positions` get `values`. All are stored bits."""

    background: np.ndarray
    positions: np.ndarray | None  # None for every element, in order
    values: np.ndarray
    can_fold: bool


def of(buffer: Buffer) -> Contents:
    buffer.check_watch_limit()
    zero = dtypes.encode(0, buffer.dtype)
    if is_given_whole(buffer):
        values = _shaped(buffer, np.arange(buffer.count) if is_arange(buffer) else buffer.fill)
        return Contents(zero, None, values.ravel(), can_fold=False)
    can_fold = buffer.nbytes > folding.FOLD_ABOVE_BYTES
    is_uniform = not is_arange(buffer) and np.ndim(buffer.fill) == 0
    background = dtypes.encode(buffer.fill, buffer.dtype) if is_uniform else zero
    if is_uniform:
        return Contents(background, np.empty(0, "int64"), np.empty(0, zero.dtype), can_fold)
    positions = buffer.watched()
    return Contents(background, positions.ravel(), buffer.initial_values(positions).ravel(), can_fold)


def is_arange(buffer: Buffer) -> bool:
    return isinstance(buffer.fill, str) and buffer.fill == "arange"


def is_given_whole(buffer: Buffer) -> bool:
    """Whether each element gets a value of its own, watched or not."""
    if is_arange(buffer):
        fits = buffer.dtype in dtypes.FLOATS or buffer.count - 1 <= dtypes.limits(buffer.dtype)[1]
        return buffer.watch is None or (fits and buffer.nbytes <= folding.FOLD_ABOVE_BYTES)
    shape = _shape_of(buffer.fill)
    if not shape or buffer.watch is None:
        return bool(shape)
    return np.prod(shape) == buffer.count


def _shaped(buffer: Buffer, fill: object) -> np.ndarray:
    values = dtypes.encode(fill, buffer.dtype)
    # A flat array stands for any shape, and the reverse. A 3 x 4 for a 4 x 3 is a mistake.
    if values.size == buffer.count and 1 in (values.ndim, len(buffer.shape)):
        return values
    if not _broadcasts(values.shape, buffer.shape):
        raise InputError(f"fill has shape {values.shape}, but the buffer has {buffer.shape}.")
    return np.broadcast_to(values, buffer.shape)


def _shape_of(fill: object) -> tuple[int, ...]:
    return fill.shape if isinstance(fill, np.ndarray) else np.array(fill, dtype=object).shape


def _broadcasts(shape: tuple[int, ...], onto: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(size in (1, wanted) for size, wanted in pairs)

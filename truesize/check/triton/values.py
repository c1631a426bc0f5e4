"""Numbers for many programs at once, each with its true value and the operation to blame."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from truesize.check.triton.ttir import Place, Type

READ_AS_UNSIGNED = 1  # the lowest bit of a blame. The IR has no unsigned types, only unsigned operations.


@dataclass(slots=True, eq=False)
class Value:
    """Axis 0 is the program, and the others are the tile's. An axis of length 1 stands for all its lanes."""

    held: np.ndarray  # what a GPU would hold
    true: np.ndarray  # what it would hold if nothing had wrapped
    blame: np.ndarray | None = None  # for each lane, the number of the wrap that spoiled it, or 0
    is_unknown: bool = False  # it rests on data that is not known, for which zeros stand in

    def rearranged(self, move: Callable[[np.ndarray], np.ndarray]) -> "Value":
        if self.blame is None:
            return plain(move(self.held), self.is_unknown)
        return blamed(move(self.held), move(self.true), move(self.blame), self.is_unknown)

    def doubted(self, is_unknown: bool = True) -> "Value":
        return Value(self.held, self.true, self.blame, True) if is_unknown else self


# An unknown float is None, and costs nothing. Few floats are known: those made from integers and constants.
Values = list[Any]


def plain(held: np.ndarray, is_unknown: bool = False) -> Value:
    return Value(held, held, None, is_unknown)


def blamed(held: np.ndarray, true: np.ndarray, blame: np.ndarray, is_unknown: bool) -> Value:
    """A lane that holds its true value is not to blame: its wraps have cancelled."""
    if held.dtype != np.float64:
        blame = np.where(held != true, blame, 0)
    if not blame.any():
        return plain(held, is_unknown)
    held, true, blame = np.broadcast_arrays(held, true, blame)
    return Value(held, true, blame, is_unknown)


def constant(kind: Type, number: float) -> Value:
    dtype = np.float64 if kind.is_float else bool if kind.bits == 1 else np.int64
    return plain(np.full((1,) * (1 + len(kind.shape)), number, dtype))


def unknown(kind: Type) -> Value | None:
    return None if kind.is_float else constant(kind, 0).doubted()


def combine(function: Callable[..., np.ndarray], *values: Value) -> Value:
    """Apply the function to what is held and, after a wrap, to the true values too."""
    held = function(*[value.held for value in values])
    is_unknown = any(value.is_unknown for value in values)
    blames = [value.blame for value in values if value.blame is not None]
    if not blames:
        return plain(held, is_unknown)
    blame = blames[0]
    for later in blames[1:]:
        blame = np.where(blame > 0, blame, later)
    return blamed(held, function(*[value.true for value in values]), blame, is_unknown)


def join(function: Callable[..., Any], *values: Value) -> Value:
    """Like `combine`, for a function that only moves lanes, each with its own blame."""
    held = function(*[value.held for value in values])
    is_unknown = any(value.is_unknown for value in values)
    if all(value.blame is None for value in values):
        return plain(held, is_unknown)
    blames = [np.zeros(v.held.shape, np.int64) if v.blame is None else v.blame for v in values]
    return blamed(held, function(*[value.true for value in values]), function(*blames), is_unknown)


def by_program(flags: np.ndarray, like: np.ndarray) -> np.ndarray:
    """One entry for each program, shaped to broadcast over a tile."""
    return flags.reshape(-1, *[1] * (like.ndim - 1)) if flags.ndim == 1 else flags


def choose(takes_first: np.ndarray, first: Value | None, second: Value | None) -> Value | None:
    if first is second or takes_first.all():
        return first
    if not takes_first.any():
        return second
    if first is None or second is None:
        return None
    return join(lambda a, b: np.where(by_program(takes_first, a), a, b), first, second)


def wrap(numbers: np.ndarray, bits: int) -> np.ndarray:
    if bits == 1:
        return (numbers & 1).astype(bool)
    return numbers.astype(f"i{bits // 8}", copy=False).astype(np.int64, copy=False)


def unsigned(value: Value, bits: int) -> Value:
    """Read as unsigned, a value that only passed 2**31 is right after all."""
    if bits in (1, 64):
        return value
    held = value.held & (2**bits - 1)
    if value.blame is None:
        return plain(held, value.is_unknown)
    true = np.where(value.blame > 0, value.true, held)
    return blamed(held, true, value.blame | READ_AS_UNSIGNED, value.is_unknown)


class Wrap(NamedTuple):
    """An operation that went wrong in some lanes."""

    place: Place | None
    operation: str  # as finding.describe_origin names it
    bits: int
    operands: tuple[np.ndarray, ...]
    result: np.ndarray


class Ledger:
    """Gives every lane of every wrap an even number, from which its operands can be found again."""

    def __init__(self) -> None:
        self._wraps: list[Wrap] = []
        self._first_numbers = [2]

    def record(self, wrap: Wrap, earlier: np.ndarray | None) -> np.ndarray:
        """The blame for the result. A lane that was already wrong keeps its earlier blame."""
        first = self._first_numbers[-1]
        self._wraps.append(wrap)
        self._first_numbers.append(first + 2 * wrap.result.size)
        blame = np.arange(first, self._first_numbers[-1], 2).reshape(wrap.result.shape)
        return blame if earlier is None else np.where(earlier > 0, earlier, blame)

    def look_up(self, blame: int) -> tuple[Wrap, list[int]]:
        """The wrap, and that lane's operands followed by its result."""
        index = bisect.bisect(self._first_numbers, blame) - 1
        wrap, lane = self._wraps[index], (blame - self._first_numbers[index]) // 2
        arrays = (*wrap.operands, wrap.result)
        return wrap, [int(np.broadcast_to(array, wrap.result.shape).flat[lane]) for array in arrays]

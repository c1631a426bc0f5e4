"""One description of a kernel launch, for the lessons, the exercises and the checker."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from truesize import dtypes
from truesize.code import Kernel
from truesize.errors import InputError

GRID_LIMITS = (2**31 - 1, 65535, 65535)
BLOCK_LIMITS = (1024, 1024, 64)
THREADS_PER_BLOCK_LIMIT = 1024
SHARED_BYTES_LIMIT = 227 * 1024  # the most that any card gives one block
WATCH_LIMIT = 2**24  # elements read back from one buffer
DATA_BYTES_LIMIT = 2**29  # of the caller's own arrays, in one launch


def cdiv(a: Any, b: Any) -> Any:
    """Divide and round up: how many groups of `b` it takes to hold `a` things."""
    return -(-a // b)


def whole(value: Any, what: str, least: int = 0) -> int:
    value = dtypes.without_torch(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r:.60}.")
    return int(value)


@dataclass(eq=False)
class Buffer:
    """An array of `count` elements (a number or a shape), at its true size. `Buffer(array)` starts as one.

    `fill` is a number, "arange", or an array with a value for each element. `watch` is an array of
    positions, of any shape, or None for all: only those come back, in that shape. An array of that shape
    fills only them, and leaves zeros between. A huge buffer costs memory only where it is watched.
    """

    dtype: Any
    count: Any = None
    fill: Any = 0
    watch: Any = None

    def __post_init__(self) -> None:
        is_a_copy = dtypes.is_array(self.dtype) and self.count is None
        if is_a_copy:
            self.dtype, self.count, self.fill = self.dtype.dtype, tuple(self.dtype.shape), self.dtype
        self.dtype = dtypes.name(self.dtype)
        self.fill, self.watch = dtypes.without_torch(self.fill), dtypes.without_torch(self.watch)
        if self.count is None and self.watch is None and np.ndim(self.fill):
            self.count = np.shape(self.fill)
        sizes = self.count if isinstance(self.count, list | tuple) else [self.count]
        self.shape = tuple(whole(size, "A buffer's size") for size in sizes)
        self.count = math.prod(self.shape)
        self.itemsize = dtypes.storage(self.dtype).itemsize
        self.nbytes = self.count * self.itemsize
        if not is_a_copy and self.watch is not None and np.ndim(self.watch) and self._has_two_readings():
            raise InputError(
                "This fill could be for every element in order, or for the watched ones in watch's order. "
                "For the first, write wb.Buffer(array, watch=...). For the second, sort watch."
            )

    def _has_two_readings(self) -> bool:
        fill, shape = np.asarray(self.fill), np.shape(self.watch)
        if not fill.ndim or fill.size != self.count or fill.shape != shape[-fill.ndim :]:
            return False
        return not np.array_equal(
            fill.ravel()[self.watched()], np.broadcast_to(fill, shape), fill.dtype.kind == "f"
        )

    def at(self, byte: int, dtype: Any = None) -> "Pointer":
        """A pointer into this buffer, so that several arguments can share one stretch of memory."""
        if whole(byte, "A pointer's offset") > self.nbytes:
            raise InputError(f"Byte {byte:,} is outside a buffer of {self.nbytes:,} bytes.")
        return Pointer(self, int(byte), self.dtype if dtype is None else dtypes.name(dtype))

    @property
    def output_shape(self) -> tuple[int, ...]:
        """With no `watch`. A flat buffer that is filled from a matrix comes back as one."""
        is_shaped = isinstance(self.fill, np.ndarray) and self.fill.size == self.count and self.fill.ndim > 1
        return self.fill.shape if is_shaped and len(self.shape) == 1 else self.shape

    def watched(self) -> np.ndarray:
        """The positions to read back, in the shape that they come back in."""
        self.check_watch_limit()
        if self.watch is None:
            return np.arange(self.count).reshape(self.output_shape)
        return _indices(np.asarray(self.watch), self.count, "Watched position")

    def check_watch_limit(self) -> None:
        if self.watch is None and isinstance(self.fill, np.ndarray) and self.fill.size == self.count:
            return  # the caller's own data, which DATA_BYTES_LIMIT bounds
        if (self.count if self.watch is None else np.size(self.watch)) > WATCH_LIMIT:
            raise InputError(
                f"At most {WATCH_LIMIT:,} elements of a buffer can be read back. Name fewer with watch=."
            )

    def initial_output(self) -> np.ndarray:
        """What a kernel that does nothing would give back for this buffer."""
        return dtypes.decode(self.initial_values(self.watched()).copy(), self.dtype)

    def initial_values(self, positions: np.ndarray) -> np.ndarray:
        """The stored elements that the watched `positions` start with."""
        is_arange = isinstance(self.fill, str) and self.fill == "arange"
        stored = dtypes.encode(positions if is_arange else self.fill, self.dtype)
        if stored.ndim and stored.size == self.count and not is_arange:
            return stored.ravel()[positions]
        try:
            return np.broadcast_to(stored, positions.shape)
        except ValueError:
            raise InputError(f"fill has shape {stored.shape}, but watch has {positions.shape}.") from None


@dataclass(frozen=True)
class Pointer:
    buffer: Buffer
    byte: int
    dtype: str
    is_array: bool = False  # it stands for the caller's array, whose dtype may be an accident


@dataclass(frozen=True)
class Each:
    """A scalar argument with several values: one launch for each, in order, on the same memory."""

    values: Sequence[int]


@dataclass(frozen=True)
class Struct:
    """What a tuple or a dict becomes once its type is known. See engine/structs.py."""

    image: bytes  # with zeros for the pointers
    pointers: dict[tuple[int, str, Any], Any]  # what each is given, by its offset, name and type
    symbol: str = ""  # of the variable that it is for


def leaves(arg: Any) -> Iterator[Any]:
    """The argument itself, or all that it holds if it is a struct."""
    arg = arg.pointers if isinstance(arg, Struct) else arg
    if isinstance(arg, tuple | list | dict):
        for part in arg.values() if isinstance(arg, dict) else arg:
            yield from leaves(part)
    else:
        yield arg


def with_leaves(arg: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(arg, Struct):
        return replace(arg, pointers=with_leaves(arg.pointers, change))
    if isinstance(arg, dict):
        return {key: with_leaves(part, change) for key, part in arg.items()}
    if isinstance(arg, tuple | list):
        parts = [with_leaves(part, change) for part in arg]
        return parts if isinstance(arg, list) else tuple(parts)
    return change(arg)


@dataclass(eq=False)
class Launch:
    """A kernel, its grid and block (a number, or up to three), and its arguments.

    A pointer takes a Buffer, a NumPy array or a torch tensor. An array or a tensor is changed in place.
    A struct takes a tuple or a dict of its members. `constants` gives __constant__ variables their values.
    The CPU runs only `blocks`, numbered with x fastest, if they are given; a GPU always runs the whole grid.
    `name` picks a kernel or a template instance where the source leaves a choice.
    `timeout` is how many seconds may pass without progress before the kernel is stopped as endless.
    With `check=False`, a launch past CUDA's limits does not raise: it runs nothing, and sets `Run.error`.
    """

    GRID_LIMITS: ClassVar = GRID_LIMITS

    kernel: Kernel
    grid: Any
    block: Any
    args: Sequence[Any]
    blocks: Any = None
    name: str | None = None
    shared_bytes: int = 0
    timeout: float | None = None
    check: bool = True
    constants: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise InputError(
                f"A launch starts with a %%kernel cell's name or a wb.Kernel, not {self.kernel!r:.60}."
            )
        if not isinstance(self.args, list | tuple):
            raise InputError("args must be a list, with one entry for each of the kernel's parameters.")
        if not isinstance(self.constants, dict):
            raise InputError('constants must be a dict, as in constants={"weights": [1, 2, 1]}.')
        self.grid = _three_axes(self.grid, "grid")
        self.block = _three_axes(self.block, "block")
        self.shared_bytes = whole(self.shared_bytes, "shared_bytes")
        self.blocks = dtypes.without_torch(self.blocks)
        if self.timeout is not None and not (
            isinstance(self.timeout, int | float) and 0 < self.timeout < 1e6
        ):
            raise InputError(f"timeout must be a number of seconds, not {self.timeout!r:.60}.")

    @property
    def block_count(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)

    @property
    def thread_count(self) -> int:
        return self.block_count * self.block_threads

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def buffers(self) -> list[Buffer]:
        """Each buffer once, in the order of the arguments."""
        found = (arg.buffer if isinstance(arg, Pointer) else arg for arg in leaves(self.args))
        return list(dict.fromkeys(arg for arg in found if isinstance(arg, Buffer)))

    def position_of(self, buffer: Buffer) -> int:
        """The index of the first argument that is this buffer, points into it, or holds one that does."""
        holds = [any(getattr(leaf, "buffer", leaf) is buffer for leaf in leaves(arg)) for arg in self.args]
        return holds.index(True)

    def with_buffers(self) -> "Launch":
        """With a Buffer for each array or tensor, so that a run leaves the originals as they were."""
        copies = {id(arg): Buffer(arg) for arg in leaves(self.args) if dtypes.is_array(arg) and np.ndim(arg)}
        return self.with_arguments(lambda arg: copies.get(id(arg), arg))

    def with_arguments(self, change: Callable[[Any], Any]) -> "Launch":
        """With `change(arg)` in place of each argument, and of each member of a struct."""
        return replace(self, args=with_leaves(self.args, change))

    def chosen_blocks(self) -> np.ndarray | None:
        if self.blocks is None:
            return None
        blocks = np.asarray(self.blocks).ravel()
        # Dropping repeats first spares a sort of one entry for each watched element.
        changes = np.concatenate([blocks[:1], blocks[1:][blocks[1:] != blocks[:-1]]])
        return np.unique(_indices(changes, self.block_count, "Block"))

    def broken_limit(self) -> str | None:
        """Why CUDA would refuse this launch, if it would."""
        for what, sizes, limits in (("grid", self.grid, GRID_LIMITS), ("block", self.block, BLOCK_LIMITS)):
            for axis, size, limit in zip("xyz", sizes, limits, strict=True):
                if not 1 <= size <= limit:
                    return f"{what}.{axis} is {size}, and CUDA allows 1 to {limit}"
        if self.block_threads > THREADS_PER_BLOCK_LIMIT:
            return f"a block has {self.block_threads} threads, and CUDA allows {THREADS_PER_BLOCK_LIMIT}"
        if self.shared_bytes > SHARED_BYTES_LIMIT:
            return f"a block asks for {self.shared_bytes} bytes of shared memory, over {SHARED_BYTES_LIMIT}"
        return None


@dataclass(frozen=True, repr=False)
class Run:
    """What a launch did: the watched elements of each buffer, where it ran, and the kernel's own time.

    `doubt` says why the outputs cannot be trusted, if they cannot. `error` names the refusal of an
    unchecked launch, whose buffers come back as they were.
    """

    outputs: list[np.ndarray]
    where: str
    seconds: float
    whole_grid: bool
    doubt: str = ""
    error: str | None = None

    def __repr__(self) -> str:
        error = f", error={self.error!r}" if self.error else ""
        return f"Run(outputs={self.outputs!r}, where={self.where!r}{error})"


def _three_axes(sizes: Any, what: str) -> tuple[int, ...]:
    axes = tuple(sizes) if isinstance(sizes, list | tuple) else (sizes,)
    if not 1 <= len(axes) <= 3:
        raise InputError(f"The {what} has 1 to 3 axes, not {len(axes)}.")
    return tuple(whole(size, f"The {what}'s size") for size in (*axes, 1, 1)[:3])


def _indices(values: np.ndarray, count: int, what: str) -> np.ndarray:
    if values.size and values.dtype.kind not in "iu":
        raise InputError(f"{what}s must be whole numbers below 2**63.")
    if values.size and not 0 <= int(values.min()) <= int(values.max()) < count:
        outside = int(values.min() if values.min() < 0 else values.max())
        raise InputError(f"{what} {outside:,} is outside 0 to {count - 1:,}.")
    return values.astype("int64", copy=False)

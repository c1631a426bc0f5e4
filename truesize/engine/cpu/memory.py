"""Buffers of true size on the CPU: address space is free, and only touched pages cost memory."""

import contextlib
import ctypes
import functools
import mmap
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from truesize import dtypes
from truesize.engine import folding
from truesize.engine.contents import Contents
from truesize.engine.worker.child import JUNK, libc
from truesize.errors import InputError
from truesize.launch import Buffer, cdiv

T = TypeVar("T")

# The first is as far as a 32-bit index can reach in an array of float4. Some arm64 systems have only 512 GiB
# of address space, and need the others.
GUARD_BYTES = (2**36, 2**32, 2**20)
SINK_BYTES = 2**24
SMALL_TILE_BYTES = 2**21
ALIGNMENT = 16
MAP_FIXED = 0x10
MAP_NORESERVE = 0x40 if sys.platform == "darwin" else 0x4000  # Python names it only from 3.13
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANON | MAP_NORESERVE
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

libc.mmap.restype = ctypes.c_ssize_t
libc.mmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
libc.munmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
libc.madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]


class NoAddressSpace(InputError):
    pass


@dataclass(frozen=True)
class Allocation:
    """A buffer's pages. It ends where its guard begins, but for the few bytes that alignment leaves."""

    pages: np.ndarray  # of bytes
    lead: int  # how many of them come before the buffer
    elements: np.ndarray
    tile: IO[bytes] | None  # if the pages are still to be mapped from this file, as they are touched

    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pages[: self.lead], self.pages[self.lead + self.elements.nbytes :]

    def fill(self, contents: Contents) -> None:
        for margin in self.margins():
            margin[:] = JUNK
        self.elements[slice(None) if contents.positions is None else contents.positions] = contents.values

    def stray_write(self) -> int | None:
        """The position of an element that was written, just outside the buffer."""
        before, after = (np.flatnonzero(margin != JUNK) for margin in self.margins())
        if after.size:
            return len(self.elements) + int(after[0]) // self.elements.itemsize
        return (int(before[-1]) - self.lead) // self.elements.itemsize if before.size else None


def with_widest_guards(cleanup: contextlib.ExitStack, reserve: Callable[[contextlib.ExitStack, int], T]) -> T:
    """What `reserve(stack, guard_bytes)` gives, with the widest guards for which there is address space."""
    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    wide_guards = [] if is_limited else GUARD_BYTES[:-1]  # under a limit, they would crowd out the heap
    for guard in wide_guards:
        with contextlib.suppress(NoAddressSpace), contextlib.ExitStack() as attempt:
            reserved = reserve(attempt, guard)
            cleanup.push(attempt.pop_all())
            return reserved
    return reserve(cleanup, GUARD_BYTES[-1])


@contextlib.contextmanager
def pages(size: int) -> Iterator[int]:
    """The address of `size` zeroed bytes, between guard zones that no access survives."""
    with contextlib.ExitStack() as cleanup:
        base = with_widest_guards(cleanup, lambda stack, guard: _reserve(stack, size, guard))
        _open_up(base, size)
        yield base


def allocate(
    cleanup: contextlib.ExitStack, guard: int, buffer: Buffer, contents: Contents, fold: bool
) -> Allocation:
    """Memory in which every element is `contents.background`."""
    size = cdiv(buffer.nbytes, mmap.PAGESIZE) * mmap.PAGESIZE
    lead = (size - buffer.nbytes) // ALIGNMENT * ALIGNMENT
    base = _reserve(cleanup, size, guard)
    raw = np.frombuffer(memoryview((ctypes.c_char * size).from_address(base)), "uint8")
    storage = dtypes.storage(buffer.dtype)
    elements = raw[lead : lead + buffer.nbytes].view(storage)
    pattern = contents.background.tobytes()
    if not fold and any(pattern) and size > SMALL_TILE_BYTES:
        # Each mapping is a copy of the tile, and a process may have only so many.
        tile_bytes = SMALL_TILE_BYTES if size <= SMALL_TILE_BYTES * 2 * folding.STRETCH_LIMIT else SINK_BYTES
        return Allocation(raw, lead, elements, _tile(pattern, tile_bytes))
    _open_up(base, size)
    private = [folding.Stretch(0, size, is_private=True)]
    if fold and contents.can_fold:
        watched = lead + np.append(buffer.watched(), [0, buffer.count - 1]) * buffer.itemsize
        private = _fold(base, folding.plan(size, watched, mmap.PAGESIZE, SINK_BYTES), pattern)
    if any(pattern):  # new pages hold zeros already
        for part in private:
            raw[part.start : part.start + part.size].view(storage)[:] = contents.background
    return Allocation(raw, lead, elements, None)


def _reserve(cleanup: contextlib.ExitStack, size: int, guard: int) -> int:
    reserved = _map(0, size + 2 * guard, 0, PRIVATE, size)
    cleanup.callback(libc.munmap, reserved, size + 2 * guard)
    return reserved + guard


def _open_up(base: int, size: int) -> None:
    if size:
        _map(base, size, READ_WRITE, PRIVATE | MAP_FIXED, size)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):  # or one touched byte would cost 2 MiB
            libc.madvise(base, size, mmap.MADV_NOHUGEPAGE)


def _fold(base: int, stretches: list[folding.Stretch], pattern: bytes) -> list[folding.Stretch]:
    """Map the sink over every stretch but the private ones, which are returned."""
    with _file_of(pattern, SINK_BYTES) as sink:
        for part in stretches:
            if not part.is_private:
                flags = mmap.MAP_SHARED | MAP_FIXED
                _map(base + part.start, part.size, READ_WRITE, flags, part.size, sink.fileno())
    return [part for part in stretches if part.is_private]


def _file_of(pattern: bytes, size: int) -> IO[bytes]:
    in_memory = hasattr(os, "memfd_create")
    file = open(os.memfd_create("sink"), "r+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    if any(pattern):
        piece = pattern * (2**16 // len(pattern))
        file.writelines([piece] * (size // len(piece)))
    file.truncate(size)
    return file


_tile = functools.lru_cache(maxsize=4)(_file_of)


def _map(address: int, size: int, protection: int, flags: int, wanted: int, file: int = -1) -> int:
    mapped = libc.mmap(address, size, protection, flags, file, 0)
    if mapped != -1:
        return mapped
    cause = f"The system said: {os.strerror(ctypes.get_errno())}."
    for option, limit in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (allowed := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            cause = f"`ulimit {option}` allows {allowed / 1e9:.3g} GB: lift it, or try a smaller size."
    raise NoAddressSpace(f"This needs {wanted / 1e9:.3g} GB of address space, though little memory. {cause}")

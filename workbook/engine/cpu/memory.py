"""Buffers of true size on the CPU: address space is free, and only touched pages cost memory."""

import contextlib
import ctypes
import mmap
import os
import resource
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from workbook import dtypes
from workbook.engine import folding
from workbook.engine.worker.child import libc
from workbook.errors import InputError
from workbook.launch import Buffer, cdiv

GUARD_BYTES = 2**36  # as far as a 32-bit index can reach in an array of float4
SMALL_GUARD_BYTES = 2**20
SINK_BYTES = 2**24
ALIGNMENT = 16
MAP_FIXED = 0x10
MAP_NORESERVE = 0x40 if sys.platform == "darwin" else 0x4000  # Python names it only from 3.13
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANON | MAP_NORESERVE
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

libc.mmap.restype = ctypes.c_ssize_t
libc.mmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
libc.munmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
libc.madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]


@contextlib.contextmanager
def pages(size: int) -> Iterator[int]:
    """The address of `size` zeroed bytes, between guard zones that no access survives."""
    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    guard = SMALL_GUARD_BYTES if is_limited else GUARD_BYTES
    reserved = _map(0, size + 2 * guard, 0, PRIVATE, size)
    try:
        if size:
            _map(reserved + guard, size, READ_WRITE, PRIVATE | MAP_FIXED, size)
            if hasattr(mmap, "MADV_NOHUGEPAGE"):  # or one touched byte would cost 2 MiB
                libc.madvise(reserved + guard, size, mmap.MADV_NOHUGEPAGE)
        yield reserved + guard
    finally:
        libc.munmap(reserved, size + 2 * guard)


@contextlib.contextmanager
def allocate(buffer: Buffer, watched: np.ndarray, fold: bool) -> Iterator[np.ndarray]:
    """The buffer as an array. It ends where its guard begins, so that even a small overrun is caught."""
    size = cdiv(buffer.nbytes, mmap.PAGESIZE) * mmap.PAGESIZE
    lead = (size - buffer.nbytes) // ALIGNMENT * ALIGNMENT
    with pages(size) as base:
        if fold and size > folding.FOLD_ABOVE_BYTES:
            _fold(base, folding.plan(size, lead + watched * buffer.itemsize, mmap.PAGESIZE, SINK_BYTES))
        raw = (ctypes.c_char * buffer.nbytes).from_address(base + lead)
        yield np.frombuffer(memoryview(raw), dtypes.storage(buffer.dtype))


def _fold(base: int, stretches: list[folding.Stretch]) -> None:
    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("sink"), "r+b") if in_memory else tempfile.TemporaryFile() as sink:
        sink.truncate(SINK_BYTES)
        for part in stretches:
            if not part.is_private:
                flags = mmap.MAP_SHARED | MAP_FIXED
                _map(base + part.start, part.size, READ_WRITE, flags, part.size, sink.fileno())


def _map(address: int, size: int, protection: int, flags: int, wanted: int, file: int = -1) -> int:
    mapped = libc.mmap(address, size, protection, flags, file, 0)
    if mapped != -1:
        return mapped
    cause = f"The system said: {os.strerror(ctypes.get_errno())}."
    for option, limit in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (allowed := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            cause = f"`ulimit {option}` allows {allowed / 1e9:.3g} GB: lift it, or try a smaller size."
    raise InputError(f"This needs {wanted / 1e9:.3g} GB of address space, though little memory. {cause}")

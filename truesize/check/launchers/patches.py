"""Parts of a table that is too large to compute whole: find the blocks that wrote them, and run only those.

A bisection finds them, so this serves grids in which later blocks write later parts.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int64, c_uint64, c_void_p

import numpy as np

from truesize.check.instrument.hooks import LINE_BYTES, LINE_COUNT, MISS_LIMIT

# Line, of wb/trace_memory.h. Its number is an address, divided by LINE_BYTES.
LINE = np.dtype([("number", "u8"), ("epoch", "u8"), ("written", "u8"), ("bytes", "u1", LINE_BYTES + 16)])


class Lines:
    """One kernel's view of memory, a line at a time."""

    def __init__(self, library: ctypes.CDLL) -> None:
        room = (ctypes.c_char * (LINE.itemsize * LINE_COUNT)).in_dll(library, "wb_lines")
        self._lines = np.frombuffer(memoryview(room), LINE)
        self._misses = (c_uint64 * MISS_LIMIT).in_dll(library, "wb_misses")
        self._miss_count = c_int64.in_dll(library, "wb_miss_count")
        self._patches = c_void_p.in_dll(library, "wb_patches")
        self._patch_count = c_int64.in_dll(library, "wb_patch_count")
        self._epoch = c_uint64.in_dll(library, "wb_epoch")

    def misses(self) -> list[int]:
        """The addresses at which the latest run read unknown integers."""
        return self._misses[: self._miss_count.value]

    def written(self, slot: int) -> np.ndarray:
        """The lines of this slot that the latest run wrote."""
        lines = self._lines[self._lines["epoch"] == self._epoch.value]
        return lines[lines["number"] * LINE_BYTES >> 56 == slot]

    def patch(self, lines: list[np.ndarray]) -> None:
        """From now on, runs read these in place of unknown data."""
        joined = np.concatenate([np.empty(0, LINE), *lines])
        self._sorted = joined[np.argsort(joined["number"])]
        self._patches.value, self._patch_count.value = self._sorted.ctypes.data, len(joined)


def lines_with(address: int, block_count: int, written_by: Callable[[int], np.ndarray]) -> np.ndarray | None:
    """All that the block which wrote this address wrote, if that block can be found."""
    number, bit = divmod(address, LINE_BYTES)
    low, high = 0, block_count
    while low < high:
        block = (low + high) // 2
        lines = written_by(block)
        if (lines["written"][lines["number"] == number] >> np.uint64(bit) & np.uint64(1)).any():
            return lines
        first = lines[lines["number"].argmin()] if len(lines) else None
        if first is None or (int(first["number"]), int(first["written"])) > (number, 2**bit):
            high = block
        else:
            low = block + 1
    return None

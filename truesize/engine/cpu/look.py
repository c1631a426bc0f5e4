"""Look at a launch, or a sample of its blocks, for what makes its result doubtful. This runs in the worker.

include/look/look.h does the looking, and leaves memory as it found it.
"""

import contextlib
import ctypes
import functools
import mmap
from collections.abc import Mapping
from ctypes import POINTER, c_char, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from truesize.engine import folding
from truesize.engine.cpu import memory
from truesize.engine.cpu.runner import STACK_BYTES, NativeLaunch
from truesize.launch import Buffer, Launch

BUFFER = 4  # look::Space
ARANGE, FOLDED = 1, 2  # look::Untrue
RECORDS_BYTES = 2**26
KEPT_BYTES = 2**23  # of those, from one look to the next


@dataclass(frozen=True)
class Suspect:
    """A buffer whose unwatched elements may not hold their true values when the kernel reads them."""

    is_arange: bool
    is_folded: bool  # and written, so that its elements can overwrite each other
    lacks_outputs: bool  # the kernel may write an element that comes back, at a position not watched here


class NativeRegion(ctypes.Structure):
    """look::Region, in look/state.h."""

    _fields_ = (
        *(("start", c_void_p), ("bytes", c_int64), ("space", c_int64), ("name", c_char_p)),
        *(("itemsize", c_int64), ("watched", c_void_p), ("watched_count", c_int64), ("untrue", c_int64)),
        ("reached_output", c_int64),  # an untrue value went into an element that comes back,
        ("moved", c_int64),  # or into one at another position,
        ("decided", c_int64),  # or decided a branch or an address
        *(("was_written", c_int64), ("lowest", c_int64), ("highest", c_int64)),  # of its unwatched bytes
    )


class NativeLook(ctypes.Structure):
    """look::Look, in look/state.h."""

    _fields_ = (
        *(("launch", NativeLaunch), ("chosen", c_void_p), ("blocks", c_int64), ("shared_bytes", c_int64)),
        *(("rounds", c_int64), ("arguments", c_int64)),
        *(("buffers", POINTER(NativeRegion)), ("buffer_count", c_int64), ("given_constants", c_char_p)),
        *(("is_for_gpu", c_int64), ("memory", c_void_p), ("memory_bytes", c_int64), ("map_tile", c_void_p)),
        *(("is_complete", c_int64), ("finding", c_char * 1024)),
    )


def doubt(
    suspects: Mapping[int, Suspect],
    is_for_gpu: bool,
    library: ctypes.CDLL,
    launch: Launch,
    rounds: list[list[Any]],
    starts: Mapping[Buffer, int],
) -> str:
    """Why the result of this launch cannot be trusted, if it cannot.

    `suspects` goes by places among the launch's buffers. `starts` has each buffer's address.
    """
    chosen = launch.chosen_blocks()
    count = launch.block_count if chosen is None else len(chosen)
    if not count or not rounds:
        return ""
    regions = (NativeRegion * len(starts))()
    watched = {b: np.unique(b.watched()) for b in starts if suspects and b.watch is not None}
    for region, (buffer, start) in zip(regions, starts.items(), strict=True):
        region.start, region.bytes, region.itemsize = start, buffer.nbytes, buffer.itemsize
        region.space, region.name = BUFFER, f"argument {launch.position_of(buffer) + 1}".encode()
        if buffer in watched:
            region.watched, region.watched_count = watched[buffer].ctypes.data, watched[buffer].size
    for number, suspect in suspects.items():
        regions[number].untrue = FOLDED if suspect.is_folded else ARANGE
        regions[number].lowest = regions[number].bytes

    look = NativeLook(blocks=count, shared_bytes=launch.shared_bytes, is_for_gpu=is_for_gpu)
    look.chosen = None if chosen is None else chosen.ctypes.data
    look.rounds, look.arguments = len(rounds), len(rounds[0])
    look.buffers, look.buffer_count = regions, len(regions)
    look.given_constants = f" {' '.join(launch.constants)} ".encode()
    look.memory, look.memory_bytes = ctypes.addressof(c_char.from_buffer(_records())), RECORDS_BYTES
    look.map_tile = ctypes.cast(library.wb_map_tile, c_void_p)
    with memory.pages(launch.block_threads * STACK_BYTES) as stacks:
        look.launch = NativeLaunch.of(launch, [slot for args in rounds for slot in args], stacks)
        library.wb_look(ctypes.byref(look))
    with contextlib.suppress(OSError):
        _records().madvise(mmap.MADV_DONTNEED, KEPT_BYTES)

    is_complete = look.is_complete and (count == launch.block_count or not is_for_gpu)
    needed = {n: each for n, each in suspects.items() if _is_needed(each, regions[n], is_complete)}
    return look.finding.decode(errors="replace") or about_unwatched(launch, needed)


@functools.cache
def _records() -> mmap.mmap:
    return mmap.mmap(-1, RECORDS_BYTES, memory.PRIVATE)


def _is_needed(suspect: Suspect, seen: NativeRegion, is_complete: bool) -> bool:
    """Whether an output may rest on an untrue element of this buffer."""
    if not is_complete:  # then only work that keeps each element to its own position is cleared
        return bool(suspect.lacks_outputs or seen.moved or seen.reached_output)
    could_overwrite = seen.was_written and seen.highest - seen.lowest >= mmap.PAGESIZE
    was_used = seen.reached_output or (seen.decided and suspect.lacks_outputs)
    return bool((suspect.is_arange or could_overwrite) and was_used)


def about_unwatched(launch: Launch, needed: Mapping[int, Suspect]) -> str:
    reasons = [
        f"Argument {launch.position_of(launch.buffers[number]) + 1} is so large that "
        + (
            '"arange" fills only its watched elements.'
            if suspect.is_arange
            else "its unwatched elements overwrite each other."
        )
        for number, suspect in needed.items()
    ]
    if not reasons:
        return ""
    return (
        f"This result cannot be trusted: it may depend on unwatched elements. {' '.join(reasons)} "
        f"Watch the elements that it needs, or use a buffer of at most {folding.FOLD_ABOVE_BYTES >> 20} MiB."
    )

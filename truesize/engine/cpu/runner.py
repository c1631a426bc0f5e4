"""Run a launch on the CPU. This runs in the worker."""

import contextlib
import ctypes
import os
import re
import threading
import time
from collections.abc import Callable
from ctypes import POINTER, c_int, c_int64, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.engine import contents, signature
from truesize.engine.cpu import memory
from truesize.engine.worker import child
from truesize.errors import Crash
from truesize.launch import Buffer, Launch, Run

STACK_BYTES = 2**18  # for each thread of a block; wb/threads.h has the same figure
CORES_LIMIT = 32  # and wb/grid.h this one
ALONE, UNTIL_WORTH_SHARING, SHARING = range(3)  # wb::Mode
REPORT_SECONDS = 0.04


class NativeLaunch(ctypes.Structure):
    """wb::Launch, in wb/threads.h."""

    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("args", POINTER(c_uint64)),
        ("stacks", c_void_p),
    )

    @classmethod
    def of(cls, launch: Launch, args: list[Any], stacks: int) -> "NativeLaunch":
        slots = [signature.address_of_bytes(arg) if isinstance(arg, bytes) else arg for arg in args]
        return cls(launch.grid, launch.block, (c_uint64 * len(slots))(*slots), stacks)


class NativeTiled(ctypes.Structure):
    """wb::Tiled, in wb/grid.h."""

    _fields_ = (("start", c_void_p), ("bytes", c_int64), ("tile_bytes", c_int64), ("file", c_int64))


class NativeGrid(ctypes.Structure):
    """wb::Grid, in wb/grid.h."""

    _fields_ = (
        *(("chosen", c_void_p), ("next", c_int64), ("end", c_int64), ("shared_bytes", c_int64)),
        *(("tiled", POINTER(NativeTiled)), ("cores", c_int64 * (3 * CORES_LIMIT))),
    )


def execute(
    library: bytes,
    launch: Launch,
    cores: int,
    is_timing: bool = False,
    look: Callable[..., str] | None = None,
) -> Run:
    """For a timing, nothing is folded, and a first launch warms the memory. With no cores, it only looks."""
    chosen = launch.chosen_blocks()
    count = launch.block_count if chosen is None else len(chosen)
    starts = {buffer: contents.of(buffer) for buffer in launch.buffers}

    def allocate(stack: contextlib.ExitStack, guard: int) -> dict[Buffer, memory.Allocation]:
        fold = chosen is None and not is_timing
        return {buffer: memory.allocate(stack, guard, buffer, starts[buffer], fold) for buffer in starts}

    with contextlib.ExitStack() as cleanup:
        buffers = memory.with_widest_guards(cleanup, allocate)
        addresses = {buffer: each.pages.ctypes.data + each.lead for buffer, each in buffers.items()}
        rounds = signature.pack(launch, signature.read(library)[1], addresses.__getitem__)
        grid = NativeGrid(None if chosen is None else chosen.ctypes.data, 0, count, launch.shared_bytes)
        grid.tiled = _tiled(list(buffers.values()))
        catch_faults = child.load(library).wb_catch_faults
        catch_faults(ctypes.byref(grid))
        cleanup.callback(catch_faults, None)
        _set_constants(library, launch)
        for buffer, allocation in buffers.items():
            allocation.fill(starts[buffer])
        doubt = look(child.load(library), launch, rounds, addresses) if look else ""
        if not cores:
            return Run([], "CPU", 0, whole_grid=False, doubt=doubt)

        # Two cores must not map the same tile, and only chosen blocks have tiles.
        team = Cores(cleanup, library, launch, grid, cores if chosen is None and not is_timing else 1)
        for _ in range(2 if is_timing else 1):
            started = time.perf_counter()
            team.run(rounds)
            seconds = time.perf_counter() - started
        outputs = [_read(launch, buffer, allocation) for buffer, allocation in buffers.items()]

    whole_grid = count == launch.block_count
    where = "CPU, whole grid" if whole_grid else f"CPU, {count:,} of {launch.block_count:,} blocks"
    return Run(outputs, where, seconds, whole_grid, doubt)


class Cores:
    """Each core runs its own copy of the library, and so has its own threadIdx and shared memory."""

    def __init__(
        self, cleanup: contextlib.ExitStack, library: bytes, launch: Launch, grid: NativeGrid, most: int
    ) -> None:
        self._cleanup, self._library, self._launch, self._grid = cleanup, library, launch, grid
        self._most = min(most, CORES_LIMIT)
        self._stacks: list[int] = []
        self._reported = time.perf_counter()

    def run(self, rounds: list[list[int]]) -> None:
        """One core starts each round. If the round proves long, the others join it."""
        for turn, args in enumerate(rounds):
            self._grid.next = 0
            self._work(args, 1, UNTIL_WORTH_SHARING if self._most > 1 else ALONE, turn, len(rounds))
            if (left := self._grid.end - self._grid.next) > 0:
                self._work(args, min(self._most, left), SHARING, turn, len(rounds))

    def _work(self, args: list[int], cores: int, mode: int, turn: int, turns: int) -> None:
        copies = [
            child.load(self._library, core) if core else child.load(self._library) for core in range(cores)
        ]
        while len(self._stacks) < cores:
            self._stacks.append(
                self._cleanup.enter_context(memory.pages(self._launch.block_threads * STACK_BYTES))
            )
        threads = []
        for core, copy in enumerate(copies):
            copy.wb_position.restype = c_int64
            native = NativeLaunch.of(self._launch, args, self._stacks[core])
            call = (ctypes.byref(native), ctypes.byref(self._grid), c_int(core), c_int(mode))
            threads.append(threading.Thread(target=copy.wb_run_blocks, args=call, daemon=True))
            threads[-1].start()
        seen = None
        while threads:
            threads[0].join(REPORT_SECONDS)
            threads = [thread for thread in threads if thread.is_alive()]
            position = [len(threads), *(copy.wb_position() for copy in copies)]
            if position != seen and time.perf_counter() - self._reported > REPORT_SECONDS:
                seen, self._reported = position, time.perf_counter()
                done = min(1, self._grid.next / max(1, self._grid.end))
                child.report_progress((turn + done) / turns, max(1, len(threads)))


def _set_constants(library: bytes, launch: Launch) -> None:
    """Every copy of the library shares these variables."""
    for constant in launch.constants.values():
        exported = re.search(
            b"\0(" + re.escape(constant.symbol.encode() + child.SHARED_GLOBAL) + rb"\w{16})", library
        )
        assert exported, "gpu_rules.py exports every variable of the reader's"
        shared = ctypes.c_char.in_dll(child.libc, exported[1].decode())
        ctypes.memmove(ctypes.addressof(shared), constant.image, len(constant.image))


def _tiled(allocations: list[memory.Allocation]) -> ctypes.Array[NativeTiled]:
    """The buffers whose pages are mapped when first touched, and then an empty entry."""
    entries = [
        NativeTiled(
            each.pages.ctypes.data, each.pages.size, os.fstat(each.tile.fileno()).st_size, each.tile.fileno()
        )
        for each in allocations
        if each.tile
    ]
    return (NativeTiled * (len(entries) + 1))(*entries)


def _read(launch: Launch, buffer: Buffer, allocation: memory.Allocation) -> np.ndarray:
    if (stray := allocation.stray_write()) is not None:
        position = 1 + launch.position_of(buffer)
        raise Crash(
            f"The kernel wrote outside its buffers: to element {stray:,} of argument {position}, "
            f"which has {buffer.count:,} element{'s' * (buffer.count != 1)}."
        )
    if buffer.watch is not None:
        return dtypes.decode(allocation.elements[buffer.watched()], buffer.dtype)
    elements, fill = allocation.elements.reshape(buffer.output_shape), buffer.fill
    is_alike = isinstance(fill, np.ndarray) and (fill.shape, fill.dtype) == (elements.shape, elements.dtype)
    if is_alike and fill.flags.writeable:  # it is this process's own copy, and using it again spares another
        fill[...] = elements
        return dtypes.decode(fill, buffer.dtype)
    return dtypes.decode(elements.copy(), buffer.dtype)

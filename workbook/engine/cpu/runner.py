"""Run a launch on the CPU. This runs in the worker."""

import contextlib
import ctypes
import time

from workbook import dtypes
from workbook.engine import signature
from workbook.engine.cpu import memory
from workbook.engine.worker import child
from workbook.launch import Launch, Run

STACK_BYTES = 2**18  # for each thread of a block; wb/threads.h has the same figure


class NativeLaunch(ctypes.Structure):
    """wb::Launch, in wb/threads.h."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("args", ctypes.POINTER(ctypes.c_uint64)),
        ("stacks", ctypes.c_void_p),
    )

    @classmethod
    def of(cls, launch: Launch, args: list[int], stacks: int) -> "NativeLaunch":
        return cls(launch.grid, launch.block, (ctypes.c_uint64 * len(args))(*args), stacks)


def execute(library: bytes, launch: Launch) -> Run:
    run_blocks = child.load(library).wb_run_blocks
    run_blocks.restype = ctypes.c_int64
    run_blocks.argtypes = [ctypes.POINTER(NativeLaunch), ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    chosen = launch.chosen_blocks()
    count = launch.block_count if chosen is None else len(chosen)
    whole_grid = count == launch.block_count
    watched = {buffer: buffer.watched() for buffer in launch.buffers}

    with contextlib.ExitStack() as mapped:
        stacks = mapped.enter_context(memory.pages(launch.block_threads * STACK_BYTES))
        arrays = {}
        for buffer, positions in watched.items():
            arrays[buffer] = mapped.enter_context(memory.allocate(buffer, positions, fold=chosen is None))
            arrays[buffer][positions] = buffer.initial_values(positions)
        rounds = signature.pack(launch, signature.read(library)[1], lambda b: arrays[b].ctypes.data)

        started = reported = time.perf_counter()
        for turn, args in enumerate(rounds):
            native = NativeLaunch.of(launch, args, stacks)
            done = 0
            while done < count:  # run_blocks comes back about 20 times a second
                done = run_blocks(native, None if chosen is None else chosen.ctypes.data, done, count)
                if time.perf_counter() - reported > 0.04:
                    child.report_progress((turn + done / count) / len(rounds))
                    reported = time.perf_counter()
        seconds = time.perf_counter() - started
        outputs = [dtypes.decode(arrays[buffer][at], buffer.dtype) for buffer, at in watched.items()]

    where = "CPU, whole grid" if whole_grid else f"CPU, {count:,} of {launch.block_count:,} blocks"
    return Run(outputs, where, seconds, whole_grid)

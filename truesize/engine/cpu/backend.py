"""The CPU as a back end: compile here, and run in the worker."""

import functools
import os
import sys
from dataclasses import dataclass, field, replace

from truesize.engine.cpu import compiler, look, runner, usage
from truesize.engine.worker.parent import MEMORY_BYTES, Progress, Worker
from truesize.errors import CompileError, Crash, InputError
from truesize.launch import Launch, Run

THREADS_LIMIT = 2**36  # a few minutes
WHOLE_GRID_BYTES_LIMIT = 2**38  # touching this much takes 512 MiB of page tables


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_run_whole(launch: Launch) -> bool:
    return launch.thread_count <= THREADS_LIMIT and launch.nbytes <= WHOLE_GRID_BYTES_LIMIT


@dataclass(frozen=True)
class Cpu:
    worker: Worker
    cores: int = field(default_factory=usable_cores)
    looks: bool = True  # False only to measure what looking costs

    def run(self, launch: Launch, progress: Progress | None = None) -> Run:
        return self._execute(launch, progress, is_timing=False)

    def time(self, launch: Launch) -> Run:
        """The whole grid on one core and unfolded memory: once to warm up, and once against the clock."""
        return self._execute(replace(launch, blocks=None), None, is_timing=True)

    def doubt_for_gpu(self, launch: Launch) -> str:
        """What a look finds in a launch that a GPU has run. Its blocks are the same as without a GPU."""
        suspects = usage.suspects(launch, is_whole_grid=True)
        try:
            library = compiler.build_kernel(launch.kernel, launch.name)
            chosen = replace(launch, blocks=launch.chosen_blocks())
            looker = functools.partial(look.doubt, suspects, True)
            arguments = (library, chosen, 0, False, looker)
            return self.worker.call(runner.execute, *arguments, memory_bytes=MEMORY_BYTES).doubt
        except (CompileError, Crash, InputError):  # only a GPU can run it, so nothing clears a suspect
            return look.about_unwatched(launch, suspects)

    def _execute(self, launch: Launch, progress: Progress | None, is_timing: bool) -> Run:
        if launch.broken_limit():  # a checked launch has been refused before now
            nothing_run = self._execute(
                replace(launch, grid=1, block=1, shared_bytes=0, blocks=[]), None, False
            )
            where = "a model of CUDA's documented limits"
            return Run(nothing_run.outputs, where, 0, whole_grid=True, error="CUDA_ERROR_INVALID_VALUE")
        if launch.blocks is None and not can_run_whole(launch):
            raise InputError(
                f"This grid has {launch.thread_count:,} threads on {launch.nbytes / 2**30:,.0f} GiB. "
                f"The CPU runs whole grids of up to {THREADS_LIMIT:,} threads on "
                f"{WHOLE_GRID_BYTES_LIMIT >> 30} GiB. Choose some blocks."
            )
        library = compiler.build_kernel(launch.kernel, launch.name)
        launch = replace(launch, blocks=launch.chosen_blocks())  # without repeats, it is far less to send
        looker = None
        if self.looks and not is_timing:
            looker = functools.partial(look.doubt, usage.suspects(launch, launch.blocks is None), False)
        result = self.worker.call(
            runner.execute,
            *(library, launch, self.cores, is_timing, looker),
            progress=progress,
            cpu_seconds=launch.timeout,
            memory_bytes=MEMORY_BYTES,
        )
        if self.worker.output:
            sys.stdout.write(self.worker.output)
        return result

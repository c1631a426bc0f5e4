"""The CPU as a back end: compile here, and run in the worker."""

import sys
from dataclasses import dataclass, replace

from workbook.code import Kernel
from workbook.engine.cpu import compiler, runner
from workbook.engine.worker.parent import MEMORY_BYTES, Progress, Worker
from workbook.errors import InputError
from workbook.launch import Launch, Run

THREADS_LIMIT = 2**36  # a few minutes
WHOLE_GRID_BYTES_LIMIT = 2**38  # touching this much takes 512 MiB of page tables


@dataclass(frozen=True)
class Cpu:
    worker: Worker

    def check_syntax(self, kernel: Kernel) -> None:
        compiler.check_syntax(kernel)

    def run(self, launch: Launch, progress: Progress | None = None) -> Run:
        whole_grid = launch.blocks is None
        threads = launch.block_count * launch.block_threads
        size = sum(buffer.nbytes for buffer in launch.buffers)
        if whole_grid and (threads > THREADS_LIMIT or size > WHOLE_GRID_BYTES_LIMIT):
            raise InputError(
                f"This grid has {threads:,} threads on {size / 2**30:,.0f} GiB. The CPU runs whole grids of "
                f"up to {THREADS_LIMIT:,} threads on {WHOLE_GRID_BYTES_LIMIT >> 30} GiB. Choose some blocks."
            )
        library = compiler.build_kernel(launch.kernel, launch.name)
        # Folded memory cannot grow, and its resident size counts the sink many times over.
        memory_bytes = None if whole_grid else MEMORY_BYTES
        launch = replace(launch, blocks=launch.chosen_blocks())  # without repeats, it is far less to send
        result = self.worker.call(
            runner.execute, library, launch, progress=progress, memory_bytes=memory_bytes
        )
        if self.worker.output:
            sys.stdout.write(self.worker.output)
        return result

"""Choose between the CPU and a GPU, and run a launch there."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace

from workbook.engine import compiler, cpu, cuda
from workbook.engine.code import Kernel
from workbook.engine.errors import InputError, WorkbookError
from workbook.engine.launch import Launch, Run
from workbook.engine.worker import MEMORY_BYTES, Progress, Worker

BUFFER_BYTES_LIMIT = 2**43
CPU_THREADS_LIMIT = 2**36  # a few minutes
CPU_WHOLE_GRID_BYTES_LIMIT = 2**38  # touching this much takes 512 MiB of page tables
GPU_SECONDS = 60.0

cpu_worker = Worker()
gpu_worker = Worker(keep_warm=False)
_runner: ContextVar[Callable[[Launch], Run] | None] = ContextVar("runner", default=None)


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu" or "cuda"
    name: str
    reason: str


def current() -> Device:
    """A usable NVIDIA GPU if there is one, else the CPU. WORKBOOK_DEVICE overrides the choice."""
    return _choose(os.environ.get("WORKBOOK_DEVICE", "").strip().lower())


@functools.cache
def _choose(wanted: str) -> Device:
    if wanted not in ("", "cpu", "cuda"):
        raise InputError(f"WORKBOOK_DEVICE must be cpu or cuda, not {wanted!r}.")
    if wanted == "cpu":
        return Device("cpu", "CPU", "WORKBOOK_DEVICE is cpu")
    try:
        card = gpu_worker.call(cuda.card_name, cpu_seconds=GPU_SECONDS, memory_bytes=None)
    except WorkbookError as problem:
        gpu_worker.stop()
        if wanted == "cuda":
            raise WorkbookError(f"WORKBOOK_DEVICE is cuda, but {problem}") from None
        return Device("cpu", "CPU", str(problem).rstrip("."))
    return Device("cuda", card, "WORKBOOK_DEVICE is cuda" if wanted else "it is a usable NVIDIA GPU")


def compile_kernel(kernel: Kernel) -> None:
    """Raise CompileError now if this source will not compile on the current device."""
    if current().kind == "cuda":
        gpu_worker.call(cuda.check_syntax, kernel, cpu_seconds=GPU_SECONDS, memory_bytes=None)
    else:
        compiler.check_syntax(kernel)


@contextlib.contextmanager
def running_with(runner: Callable[[Launch], Run] | None) -> Iterator[None]:
    """Within this block and thread, `run` hands each launch that names no device to `runner`."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def run(launch: Launch, device: str | None = None) -> Run:
    """Run a launch on this machine's device, or on `device` ("cpu" or "cuda"), and read back its buffers."""
    if device is None and (runner := _runner.get()):
        return runner(launch)
    if (current() if device is None else _choose(device)).kind == "cpu":
        return run_on_cpu(launch)
    _refuse_impossible(launch)
    result = gpu_worker.call(cuda.execute, launch, cpu_seconds=GPU_SECONDS, memory_bytes=None)
    sys.stdout.write(gpu_worker.output)
    return result


def run_on_cpu(launch: Launch, worker: Worker = cpu_worker, progress: Progress | None = None) -> Run:
    _refuse_impossible(launch)
    whole_grid = launch.blocks is None
    threads = launch.block_count * launch.block_threads
    size = sum(buffer.nbytes for buffer in launch.buffers)
    if whole_grid and (threads > CPU_THREADS_LIMIT or size > CPU_WHOLE_GRID_BYTES_LIMIT):
        raise InputError(
            f"This grid has {threads:,} threads on {size / 2**30:,.0f} GiB. The CPU runs whole grids of up "
            f"to {CPU_THREADS_LIMIT:,} threads on {CPU_WHOLE_GRID_BYTES_LIMIT >> 30} GiB. Choose some blocks."
        )
    library = compiler.build_kernel(launch.kernel, launch.name)
    # Folded memory cannot grow, and its resident size counts the sink many times over.
    memory_bytes = None if whole_grid else MEMORY_BYTES
    launch = replace(launch, blocks=launch.chosen_blocks())  # without repeats, it is far less to send
    result = worker.call(cpu.execute, library, launch, progress=progress, memory_bytes=memory_bytes)
    if worker.output:
        sys.stdout.write(worker.output)
    return result


def _refuse_impossible(launch: Launch) -> None:
    if not isinstance(launch, Launch):
        raise InputError(f"run needs a Launch, not {launch!r:.60}.")
    if problem := launch.broken_limit():
        raise InputError(f"This cannot be launched: {problem}.")
    for buffer in launch.buffers:
        if buffer.nbytes > BUFFER_BYTES_LIMIT:
            raise InputError(
                f"A buffer may span {BUFFER_BYTES_LIMIT >> 40} TiB, not {buffer.nbytes:,} bytes."
            )

"""Choose between the CPU and a GPU, and run a launch there."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Protocol

from workbook.code import Kernel
from workbook.engine import safeguards
from workbook.engine.cpu.backend import Cpu
from workbook.engine.cuda.backend import Cuda
from workbook.engine.worker.parent import Progress, Worker
from workbook.errors import CompileError, InputError, WorkbookError
from workbook.launch import Launch, Run

cpu_worker = Worker()
gpu_worker = Worker(keep_warm=False)
_runner: ContextVar[Callable[[Launch], Run] | None] = ContextVar("runner", default=None)


class Backend(Protocol):
    def check_syntax(self, kernel: Kernel) -> None:
        """Raise CompileError if this source will not compile."""

    def run(self, launch: Launch, progress: Progress | None = None) -> Run:
        """`progress` is called often, and may raise to stop the run."""

    def time(self, launch: Launch) -> Run:
        """Run the whole grid on real memory, twice: once to warm up, and once to be timed."""


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu" or "cuda"
    name: str
    reason: str

    @property
    def backend(self) -> Backend:
        return Cuda(gpu_worker) if self.kind == "cuda" else Cpu(cpu_worker)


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
        card = Cuda(gpu_worker).card_name()
    except WorkbookError as problem:
        gpu_worker.stop()
        if wanted == "cuda":
            raise WorkbookError(f"WORKBOOK_DEVICE is cuda, but {problem}") from None
        return Device("cpu", "CPU", str(problem).rstrip("."))
    return Device("cuda", card, "WORKBOOK_DEVICE is cuda" if wanted else "it is a usable NVIDIA GPU")


def compile_kernel(kernel: Kernel) -> None:
    """Raise CompileError now if this source will run nowhere. NVRTC lacks some of what the CPU has."""
    if current().kind == "cuda":
        with contextlib.suppress(CompileError):
            return current().backend.check_syntax(kernel)
    Cpu(cpu_worker).check_syntax(kernel)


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
    if device is None:
        return (_runner.get() or run_here)(launch)
    return safeguards.run(launch, _choose(device).backend.run)


def run_here(launch: Launch, progress: Progress | None = None) -> Run:
    """Run on this machine's device. A kernel that only the CPU's compiler accepts runs there, and says so."""
    if current().kind == "cpu":
        return run_on_cpu(launch, progress=progress)
    try:
        return safeguards.run(launch, functools.partial(current().backend.run, progress=progress))
    except CompileError as refusal:
        result = run_on_cpu(launch, progress=progress)
        reason = str(refusal).splitlines()[0]
        return replace(result, where=f"{result.where}, since NVRTC refused the kernel ({reason})")


def time_launch(launch: Launch) -> Run:
    """Only the result's `seconds` and `where` mean much, since the kernel runs twice."""
    return safeguards.run(launch, current().backend.time, is_timing=True)


def run_on_cpu(launch: Launch, worker: Worker = cpu_worker, progress: Progress | None = None) -> Run:
    return safeguards.run(launch, functools.partial(Cpu(worker).run, progress=progress))

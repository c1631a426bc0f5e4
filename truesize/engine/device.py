"""Choose between the CPU and a GPU, and run a launch there."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Protocol

from truesize.code import Code, Kernel
from truesize.engine import safeguards
from truesize.engine.cpu import compiler
from truesize.engine.cpu.backend import Cpu, can_run_whole
from truesize.engine.cuda.backend import Cuda
from truesize.engine.worker.parent import Progress, Worker
from truesize.errors import CompileError, InputError, WorkbookError
from truesize.launch import Launch, Run

cpu_worker = Worker()
gpu_worker = Worker(keep_warm=False)
_runner: ContextVar[Callable[[Launch], Run] | None] = ContextVar("runner", default=None)


class Backend(Protocol):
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

    def can_run_whole(self, launch: Launch) -> bool:
        return self.kind == "cuda" or can_run_whole(launch)


def current_device() -> Device:
    """A usable NVIDIA GPU if there is one, else the CPU. WORKBOOK_DEVICE overrides the choice."""
    return _choose(_wanted())


def _wanted() -> str:
    return os.environ.get("WORKBOOK_DEVICE", "").strip().lower()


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


def compile_code(code: Code) -> None:
    """Raise CompileError now if this source will run nowhere. NVRTC lacks some of what the CPU has."""
    if isinstance(code, Kernel) and current_device().kind == "cuda":
        with contextlib.suppress(CompileError):
            return Cuda(gpu_worker).check_syntax(code)
    compiler.check_syntax(code)


@contextlib.contextmanager
def running_with(runner: Callable[[Launch], Run] | None) -> Iterator[None]:
    """Within this block and thread, `run` hands each launch that names no device to `runner`."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def run(launch: Launch, device: str | None = None, progress: Progress | None = None) -> Run:
    """Run a launch on this machine's device, or on `device` ("cpu" or "cuda"), and read back its buffers.

    For a long run, `progress` is called often with the fraction that is done, and may raise to stop it.
    """
    if device is not None:
        return _run_on(_choose(device), launch, progress)
    if runner := _runner.get():
        with running_with(None):  # so that it can call `run` itself
            return runner(launch)
    try:
        return _run_on(current_device(), launch, progress)
    except CompileError as refusal:
        if _wanted() or current_device().kind == "cpu":  # a device that is asked for gets no substitute
            raise
        result = run(launch, "cpu", progress)
        reason = str(refusal).splitlines()[0]
        return replace(result, where=f"{result.where}, since NVRTC refused the kernel ({reason})")


def _run_on(device: Device, launch: Launch, progress: Progress | None) -> Run:
    if device.kind == "cuda":
        return safeguards.run(launch, functools.partial(_run_on_gpu, progress=progress))
    if not progress:
        return safeguards.run(launch, device.backend.run)
    with Worker(keep_warm=False) as worker:  # its own, so that other launches can run meanwhile
        return safeguards.run(launch, functools.partial(Cpu(worker).run, progress=progress))


def _run_on_gpu(launch: Launch, progress: Progress | None) -> Run:
    """A card shows a race only by luck, so the CPU looks at the same launch."""
    result = Cuda(gpu_worker).run(launch, progress)
    return result if result.error else replace(result, doubt=Cpu(cpu_worker).doubt_for_gpu(launch))


def time_launch(launch: Launch) -> Run:
    """Only the result's `seconds` and `where` mean much, since the kernel runs twice."""
    return safeguards.run(launch, current_device().backend.time, is_timing=True)

"""What the GPU's worker is asked to do.

NVIDIA's packages are slow to import and exist only on Linux, so nothing here imports them until it is called.
"""

import ctypes
import re
import sys

import numpy as np

from truesize.code import Kernel
from truesize.engine.cuda import wheels
from truesize.errors import WorkbookError
from truesize.launch import Buffer, Launch, Run

DRIVER_LIBRARY = "libcuda.so.1"
# For each CUDA: the oldest that a driver may support, and the driver that it came with.
OLDEST_DRIVERS = {12: ((12, 4), 550), 13: ((13, 0), 580)}
TRIAL = Kernel("__global__ void trial(float* data, int64_t step) { data[blockIdx.x * step] += 1; }", "trial")
TRIAL_PLACES = 96  # so that the trial holds as much memory as lesson 01's picture


def card_name() -> str:
    """The name of a card that can run our kernels. If there is none, the error's message says why."""
    _check_driver(driver_version())
    try:
        from truesize.engine.cuda import card
    except ImportError as error:
        raise WorkbookError(f"cuda-bindings is not installed properly ({error}).") from None
    name = card.first().name
    _try_true_size(name)
    return name


def driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    if sys.platform != "linux":
        raise WorkbookError("the CUDA back end needs Linux or WSL2.")
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL(DRIVER_LIBRARY).cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        raise WorkbookError("no NVIDIA driver was found.") from None
    if status:
        raise WorkbookError(f"the NVIDIA driver does not answer (error {status}).")
    return version.value // 1000, version.value % 1000 // 10


def check_syntax(kernel: Kernel) -> None:
    from truesize.engine.cuda import card, nvrtc

    nvrtc.check_syntax(kernel, card.first().arch)


def listing(kernel: Kernel, name: str | None, arch: str, as_sass: bool) -> tuple[str, str]:
    """The kernel's assembly, marked with the lines of its source, and what made it. It needs no card."""
    from truesize.engine.cuda import nvrtc, sass

    maker = f"for {arch}, by NVRTC {nvrtc._version()}"
    cubin = nvrtc.compile_kernel(kernel, name, arch, "--generate-line-info")
    if as_sass and (text := sass.disassemble(cubin.image)):
        [section] = re.findall(rf"^\.text\.{cubin.symbol}:.*?(?=^//-|\Z)", text, re.M | re.S)
        return section, f"SASS {maker}"
    # The PTX also has the cell's other kernels, and the names of its files come last.
    parts = re.findall(rf"\.entry {cubin.symbol}\(.*?^}}$|^\s*\.file\s[^\n]*", cubin.ptx, re.M | re.S)
    why = " (SASS needs nvdisasm, from Triton or a CUDA toolkit)" if as_sass else ""
    return "\n".join(parts), f"PTX {maker}{why}"


def execute(launch: Launch, for_timing: bool = False) -> Run:
    from truesize.engine.cuda import card, runner

    return runner.execute(launch, card.first(), for_timing)


def _check_driver(supported: tuple[int, int]) -> None:
    (major, minor), release = OLDEST_DRIVERS[wheels.cuda_major()]
    if supported >= (major, minor):
        return
    advice = f"Update it to {release} or newer"
    if supported >= OLDEST_DRIVERS[12][0]:
        advice += f", or use CUDA 12 (in a clone: {wheels.INSTALL[12]})"
    raise WorkbookError(
        f"the NVIDIA driver is too old: it supports CUDA {supported[0]}.{supported[1]}, "
        f"and this installation needs {major}.{minor}. {advice}."
    )


def _try_true_size(name: str) -> None:
    """A driver can offer virtual memory and then refuse 40 GB of it, and a card can be nearly full."""
    step = 10**10 // TRIAL_PLACES
    data = Buffer("float32", 10**10, fill=1, watch=np.arange(TRIAL_PLACES) * step)
    failure = f"the {name} failed a trial on a folded 40 GB buffer."
    try:
        [values] = execute(Launch(TRIAL, TRIAL_PLACES, 1, [data, step])).outputs
    except WorkbookError as error:
        raise WorkbookError(f"{failure} {error}") from None
    if (values != 2).any():
        raise WorkbookError(f"{failure} Its results were wrong.")

"""What the GPU's worker is asked to do.

NVIDIA's packages are slow to import and exist only on Linux, so nothing here imports them until it is called.
"""

import ctypes
import sys

from workbook.code import Kernel
from workbook.errors import WorkbookError
from workbook.launch import Launch, Run

DRIVER_LIBRARY = "libcuda.so.1"
OLDEST_DRIVER = 13000  # CUDA 13.0, which came with driver 580


def card_name() -> str:
    """The name of a card that can run our kernels. If there is none, the error's message says why."""
    if sys.platform != "linux":
        raise WorkbookError("the CUDA back end needs Linux or WSL2.")
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL(DRIVER_LIBRARY).cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        raise WorkbookError("no NVIDIA driver was found.") from None
    if status:
        raise WorkbookError(f"the NVIDIA driver does not answer (error {status}).")
    if version.value < OLDEST_DRIVER:
        raise WorkbookError(
            f"the NVIDIA driver is too old: it supports CUDA {version.value // 1000}."
            f"{version.value % 1000 // 10}, and the workbook needs CUDA 13.0 (driver 580 or newer)."
        )
    try:
        from workbook.engine.cuda import card as cuda_card
    except ImportError as error:
        raise WorkbookError(f"cuda-core and cuda-bindings are not installed properly ({error}).") from None
    return cuda_card.first().name


def check_syntax(kernel: Kernel) -> None:
    from workbook.engine.cuda import card as cuda_card
    from workbook.engine.cuda import nvrtc

    nvrtc.check_syntax(kernel, cuda_card.first().arch)


def execute(launch: Launch, fold: bool = True) -> Run:
    """Run the whole grid. With `fold=False` every byte of every buffer is real memory, as timings need."""
    from workbook.engine.cuda import runner as cuda_launch

    return cuda_launch.execute(launch, fold)

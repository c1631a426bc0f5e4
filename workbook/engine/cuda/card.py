"""Open the first NVIDIA card, or say why it cannot be used."""

import functools
from contextlib import ExitStack
from dataclasses import dataclass

from cuda.bindings import driver

from workbook.engine.cuda import memory as cuda_memory
from workbook.engine.cuda import nvrtc
from workbook.engine.cuda.calls import DriverError, call
from workbook.errors import WorkbookError
from workbook.launch import Buffer

OLDEST_CAPABILITY = (7, 5)  # CUDA 13 compiles for nothing older


@dataclass(frozen=True)
class Card:
    name: str
    arch: str  # what NVRTC compiles for, such as "sm_75"
    shared_bytes: int  # the most that one block may ask for


@functools.cache
def first() -> Card:
    """Device 0, which CUDA_VISIBLE_DEVICES chooses. Its context stays current for the life of the worker."""
    try:
        call(driver.cuInit, 0)
        device = call(driver.cuDeviceGet, 0)
        card = _describe(device)
        call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, device))
        with ExitStack() as cleanup:  # a driver can claim virtual memory management and then refuse it
            trial = Buffer("uint8", 1)
            cuda_memory.allocate(cleanup, trial, trial.watched(), fold=True)
    except DriverError as error:
        if error.status == "CUDA_ERROR_NO_DEVICE":
            raise WorkbookError("the NVIDIA driver found no card.") from None
        raise WorkbookError(f"the NVIDIA card cannot be used: {error}.") from None
    return card


def _describe(device: driver.CUdevice) -> Card:
    def attribute(name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call(driver.cuDeviceGetAttribute, which, device)

    name = call(driver.cuDeviceGetName, 256, device).split(b"\0")[0].decode(errors="replace")
    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    if (major, minor) < OLDEST_CAPABILITY:
        raise WorkbookError(f"the {name} has compute capability {major}.{minor}, and the workbook needs 7.5.")
    if not attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"):
        raise WorkbookError(f"the {name} has no virtual memory management, which true sizes need.")
    return Card(name, nvrtc.arch_for(major, minor), attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))

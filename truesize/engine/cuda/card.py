"""Open the first NVIDIA card, or say why it cannot be used."""

import functools
from dataclasses import dataclass

from cuda.bindings import driver

from truesize.engine.cuda import nvrtc
from truesize.engine.cuda.calls import DriverError, call
from truesize.errors import WorkbookError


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
    if not attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"):
        raise WorkbookError(f"the {name} has no virtual memory management, which true sizes need.")
    return Card(name, nvrtc.arch_for(major, minor), attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))

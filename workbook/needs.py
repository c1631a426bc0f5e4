"""What a cell may need that a machine may lack. A cell that needs `tvm` has the tag `needs-tvm`."""

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterable

import truesize
from truesize import InputError, WorkbookError

SKIPPED = "Skipped: this cell needs"
NEEDS = {
    "cuda": "an NVIDIA GPU",
    "cuda-headers": 'NVIDIA\'s library headers (in a clone: pip install ".[cuda-headers]")',
    "downloads": "your permission to download: run `%env WORKBOOK_DOWNLOAD=1` first",
    "launchers": "Linux, with g++ installed",
    "mac": "a Mac with Apple silicon",
    "nvrtc": "NVIDIA's compiler, which is for Linux only",
    "triton": "Triton 3.6 or 3.7",
    "tvm": "the apache-tvm package",
    "webgpu": "a WebGPU adapter",
    "x86": "an x86-64 processor",
}
HEADER_WHEELS = ("clang-tidy", "nvidia-cublas", "nvidia-cusolver", "nvidia-cusparse")


def missing(need: str) -> str | None:
    """Why a cell with this need is skipped here, or None. Needs listed in WORKBOOK_REQUIRE may not be."""
    if need not in NEEDS:
        raise InputError(f"A cell can need {', '.join(NEEDS)}, not {need!r}.")
    if _is_present(need):
        return None
    if need in os.environ.get("WORKBOOK_REQUIRE", "").replace(",", " ").split():
        raise WorkbookError(f"WORKBOOK_REQUIRE lists {need}, but this machine lacks {NEEDS[need]}.")
    return f"{SKIPPED} {NEEDS[need]}."


def missing_for(tags: Iterable[str]) -> str | None:
    needs = [tag.removeprefix("needs-") for tag in tags if tag.startswith("needs-")]
    return next(filter(None, (missing(need) for need in needs if need in NEEDS)), None)


def _is_present(need: str) -> bool:
    if need == "downloads":
        return os.environ.get("WORKBOOK_DOWNLOAD") == "1"
    if need == "launchers":
        return sys.platform == "linux" and shutil.which("g++") is not None
    if need == "nvrtc":
        return sys.platform == "linux"
    if need == "x86":
        return platform.machine() == "x86_64"
    if need == "mac":
        return sys.platform == "darwin" and platform.machine() == "arm64"
    if need == "triton":
        return importlib.util.find_spec(need) is not None and truesize.has_triton()
    if need == "tvm":
        return importlib.util.find_spec(need) is not None
    if need == "webgpu":
        return truesize.webgpu_adapter() is not None
    if need == "cuda-headers":
        return all(any(importlib.metadata.distributions(name=name)) for name in HEADER_WHEELS)
    return truesize.current_device().kind == "cuda"

"""Find NVRTC and its headers among NVIDIA's wheels, which may hold CUDA 12 and 13 side by side.

The release of cuda-bindings decides which is used, since PyTorch ties that to its own CUDA.
"""

import importlib.metadata
import importlib.util
from pathlib import Path

from truesize.errors import WorkbookError

# Within the `nvidia` package.
COMPILERS = {12: "cuda_nvrtc/lib/libnvrtc.so.12", 13: "cu13/lib/libnvrtc.so.13"}
HEADERS = {
    12: ["cuda_runtime/include", "cuda_nvcc/include", "cuda_cccl/include"],
    13: ["cu13/include", "cu13/include/cccl"],
}
INSTALL = {
    12: 'first change torch to a CUDA 12 or CPU build, then pip install ".[cuda12]"',
    13: "pip install .",
}


def cuda_major() -> int:
    try:
        major = int(importlib.metadata.version("cuda-bindings").split(".")[0])
    except importlib.metadata.PackageNotFoundError:
        raise WorkbookError(f"cuda-bindings is not installed (in a clone: {INSTALL[13]}).") from None
    if major not in COMPILERS:
        raise WorkbookError(f"cuda-bindings is for CUDA {major}, and the workbook supports 12 and 13.")
    return major


def compiler() -> Path:
    return _required(COMPILERS[cuda_major()], "the NVRTC compiler")


def header_folders() -> list[Path]:
    """The first has cuda_fp16.h. Only cooperative groups, cuda/std and CUB need the others."""
    first, *others = HEADERS[cuda_major()]
    runtime = _required(f"{first}/cuda_fp16.h", "the set of headers").parent
    return [runtime, *(path for name in others if (path := _find(name)))]


def _required(name: str, what: str) -> Path:
    if path := _find(name):
        return path
    major = cuda_major()
    raise WorkbookError(f"{what} of CUDA {major} is not installed (in a clone: {INSTALL[major]}).")


def _find(name: str) -> Path | None:
    return next(iter(in_package("nvidia", name)), None)


def in_package(name: str, pattern: str) -> list[Path]:
    """The matching files and folders of an installed package, which is not imported."""
    spec = importlib.util.find_spec(name)
    roots = spec.submodule_search_locations if spec else None
    return [path for root in roots or [] for path in sorted(Path(root).glob(pattern))]

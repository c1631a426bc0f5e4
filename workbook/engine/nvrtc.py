"""NVRTC, NVIDIA's run-time compiler. It needs no driver and no card, only the name of an architecture."""

import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc
from cuda.core import NVRTCError, Program, ProgramOptions

from workbook.engine import cache, compiler, source
from workbook.engine.code import Kernel
from workbook.engine.errors import CompileError, WorkbookError

INCLUDE = Path(__file__).parent / "nvrtc_include"
PRELUDE = "wb_prelude.h"


@dataclass(frozen=True)
class Compiled:
    cubin: bytes  # signature.read finds the parameters' types in it
    symbol: str  # the kernel's mangled name


def compile_kernel(kernel: Kernel, name: str | None, arch: str) -> Compiled:
    """Machine code for one kernel of the source, for an `arch` such as "sm_80"."""
    address = f"wb::kernel_named(&{' '.join(kernel.entry(name).split())})"
    return _build(_unit(kernel, f"__device__ auto wb_signature = wb::describe({address});"), address, arch)


def check_syntax(kernel: Kernel, arch: str) -> None:
    _build(_unit(kernel, ""), "", arch)


def arch_for(major: int, minor: int) -> str:
    """What to compile for. A card also runs code made for an earlier one of its generation."""
    version = _version()
    cuda_headers()
    known = [arch for arch in nvrtc.nvrtcGetSupportedArchs()[1] if 10 * major <= arch <= 10 * major + minor]
    if not known:
        raise WorkbookError(f"the installed NVRTC {version} lacks compute capability {major}.{minor}.")
    return f"sm_{max(known)}"


@functools.cache
def cuda_headers() -> str:
    """The folder of cuda_fp16.h. The wheel's comes before a system toolkit's."""
    if folder := pathfinder.find_nvidia_header_directory("cudart"):
        return folder
    raise WorkbookError("the CUDA headers are not installed (pip install nvidia-cuda-runtime).")


def _version() -> str:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise WorkbookError("the NVRTC compiler is not installed (pip install nvidia-cuda-nvrtc).") from None
    return f"{major}.{minor}"


def _unit(kernel: Kernel, entry: str) -> str:
    text = source.device_code(kernel.source).encode(errors="replace").decode()
    return compiler.unit([PRELUDE], text.replace("\0", " "), kernel.label, entry)  # NVRTC would stop at a NUL


@functools.lru_cache(maxsize=256)
def _build(text: str, address: str, arch: str) -> Compiled:
    def symbol_and_cubin() -> bytes:
        options = ProgramOptions(
            arch=arch,
            std="c++20",
            include_path=[str(INCLUDE), str(compiler.INCLUDE / "wb"), cuda_headers()],
            # These four make a cell mean the same as on the CPU.
            fma=False,
            device_as_default_execution_space=True,
            device_int128=True,
            disable_warnings=True,
        )
        try:
            built = Program(text, "c++", options).compile("cubin", [address] if address else [])
        except NVRTCError as error:
            raise CompileError(_tidy(str(error))) from None
        return built.symbol_mapping.get(address, b"") + b"\0" + bytes(built.code)

    symbol, cubin = cache.cached(f"{_fingerprint()} {arch} {text}", symbol_and_cubin).split(b"\0", 1)
    return Compiled(cubin, symbol.decode())


@functools.cache
def _fingerprint() -> str:
    """Everything besides the source that decides what NVRTC makes."""
    files = [Path(__file__), compiler.INCLUDE / "wb/signature.h", *sorted(INCLUDE.iterdir())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files))
    return f"NVRTC {_version()} {cuda_headers()} {digest.hexdigest()}"


def _tidy(error: str) -> str:
    """NVRTC's messages, in the form that compiler.py gives clang's."""
    messages = re.split(r"^(?=\S)", error.split("compilation log:")[-1], flags=re.M)
    noise = r"__nv_name_map|\d+ (catastrophic )?errors? |Compilation terminated|(/|<launch>).*: note"
    text = "".join(message for message in messages if not re.match(noise, message))
    for folder in (INCLUDE, compiler.INCLUDE, cuda_headers()):
        text = text.replace(f"{folder}/", "")
    # One mistake in the name to launch causes several errors, of which the first says most.
    text = re.sub(r"^<launch>\(\d+\): (.*)(?s:.*)", r"in the name to launch: \1", text, flags=re.M)
    text = re.sub(r"^(\S.*?)\((\d+)\): (?:catastrophic )?", r"\1, line \2: ", text, flags=re.M)
    text = re.sub(r" at line \d+ of <launch>|.*detected in the compilation.*", "", text)
    lines = [line[:300] for line in text.splitlines() if line.strip()]
    return "\n".join(lines[: compiler.MESSAGE_LINES]) or error.strip()

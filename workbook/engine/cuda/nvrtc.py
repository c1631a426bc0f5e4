"""NVRTC, NVIDIA's run-time compiler. It needs no driver and no card, only the name of an architecture."""

import functools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc
from cuda.core import NVRTCError, Program, ProgramOptions

from workbook import source
from workbook.code import Kernel
from workbook.engine import cache, unit
from workbook.errors import CompileError, WorkbookError

INCLUDE = Path(__file__).parent / "include"
PRELUDE = "wb_prelude.h"
# NVRTC and the prelude give what device code uses of these.
EMPTY_HEADERS = """assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring cuda.h
    cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h device_functions.h device_launch_parameters.h
    float.h limits.h math.h math_functions.h stddef.h stdint.h stdio.h stdlib.h string.h"""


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
    return unit.translation_unit(
        [PRELUDE], text.replace("\0", " "), kernel.label, entry
    )  # NVRTC would stop at a NUL


@functools.lru_cache(maxsize=256)
def _build(text: str, address: str, arch: str) -> Compiled:
    def symbol_and_cubin(stubs: str) -> bytes:
        options = ProgramOptions(
            arch=arch,
            std="c++20",
            include_path=[str(INCLUDE), stubs, str(unit.COMMON_INCLUDE), cuda_headers()],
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

    def with_stubs() -> bytes:
        with tempfile.TemporaryDirectory() as stubs:
            unit.write_headers(Path(stubs), dict.fromkeys(EMPTY_HEADERS.split(), ""))
            return symbol_and_cubin(stubs)

    symbol, cubin = cache.cached(f"{_fingerprint()} {arch} {text}", with_stubs).split(b"\0", 1)
    return Compiled(cubin, symbol.decode())


@functools.cache
def _fingerprint() -> str:
    """Everything besides the source that decides what NVRTC makes."""
    return f"NVRTC {_version()} {cuda_headers()} {unit.digest(Path(__file__).parent, unit.COMMON_INCLUDE)}"


def _tidy(error: str) -> str:
    """NVRTC's messages, in the form that compiler.py gives clang's."""
    messages = re.split(r"^(?=\S)", error.split("compilation log:")[-1], flags=re.M)
    noise = r"__nv_name_map|\d+ (catastrophic )?errors? |Compilation terminated|(/|<launch>).*: note"
    text = "".join(message for message in messages if not re.match(noise, message))
    for folder in (INCLUDE, unit.COMMON_INCLUDE, cuda_headers()):
        text = text.replace(f"{folder}/", "")
    # One mistake in the name to launch causes several errors, of which the first says most.
    text = re.sub(r"^<launch>\(\d+\): (.*)(?s:.*)", r"in the name to launch: \1", text, flags=re.M)
    text = re.sub(r"^(\S.*?)\((\d+)\): (?:catastrophic )?", r"\1, line \2: ", text, flags=re.M)
    text = re.sub(r" at line \d+ of <launch>|.*detected in the compilation.*", "", text)
    lines = [line[:300] for line in text.splitlines() if line.strip()]
    return "\n".join(lines[: unit.MESSAGE_LINES]) or error.strip()

"""NVRTC, NVIDIA's run-time compiler. It needs no driver and no card, only the name of an architecture."""

import ctypes
import functools
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from truesize import source
from truesize.code import Kernel
from truesize.engine import cache, unit
from truesize.engine.cuda import wheels
from truesize.errors import CompileError, InputError, WorkbookError

INCLUDE = Path(__file__).parent / "include"
PRELUDE = "wb_prelude.h"
# NVRTC and the prelude give what device code uses of these.
EMPTY_HEADERS = """assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring cuda.h
    cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h device_functions.h device_launch_parameters.h
    float.h limits.h math.h math_functions.h stddef.h stdint.h stdio.h stdlib.h string.h"""
# These make a cell mean the same as on the CPU.
OPTIONS = ["--std=c++20", "--fmad=false", "--device-as-default-execution-space", "--device-int128"]
OPTIONS += ["--diag-error=940,117,62,63"]  # a missing return, and a shift by too much


@dataclass(frozen=True)
class Cubin:
    image: bytes  # signature.read finds the parameters' types in it
    symbol: str  # the kernel's mangled name
    ptx: str  # the assembly that the cubin was made from

    @property
    def variables(self) -> list[str]:
        """The symbols of the __device__ variables that the code uses. A library declares many more."""
        declared = re.findall(r"^(?:\.\w+ )*\.global .*?\.[bfsu]\d+ ([\w$]+)", self.ptx, re.M)
        instructions = "".join(re.findall(r"^\t.*\n", self.ptx, re.M))
        used = set(re.findall(r"[\w$]+", instructions))
        return [name for name in declared if name in used and not name.startswith(("$", "__unnamed"))]


def compile_kernel(kernel: Kernel, name: str | None, arch: str, *more_options: str) -> Cubin:
    """Machine code for one kernel of the source, for an `arch` such as "sm_80"."""
    try:
        entry = " ".join(kernel.entry(name).split())
    except InputError:
        check_syntax(kernel, arch)  # a missing brace hides a kernel
        raise
    return _build(kernel, f"wb::kernel_named(&{entry})", arch, *more_options)


def check_syntax(kernel: Kernel, arch: str) -> None:
    _build(kernel, "", arch)


def arch_for(major: int, minor: int) -> str:
    """What to compile for. A card also runs code made for an earlier one of its generation."""
    version = _version()
    known = [arch for arch in nvrtc.nvrtcGetSupportedArchs()[1] if 10 * major <= arch <= 10 * major + minor]
    if not known:
        advice = f" CUDA 12 has it (in a clone: {wheels.INSTALL[12]})." if 5 <= major <= 7 else ""
        raise WorkbookError(
            f"the installed NVRTC {version} lacks compute capability {major}.{minor}.{advice}"
        )
    return f"sm_{max(known)}"


@functools.cache
def _version() -> str:
    compiler = wheels.compiler()
    for library in (*compiler.parent.glob("libnvrtc-builtins.so.*"), compiler):
        ctypes.CDLL(str(library))  # the bindings prefer what is loaded to any other NVRTC on this machine
    return "{}.{}".format(*nvrtc.nvrtcVersion()[1:])


def _folders() -> list[Path]:
    return [INCLUDE, unit.COMMON_INCLUDE, *wheels.header_folders()]


def _build(kernel: Kernel, address: str, arch: str, *more_options: str) -> Cubin:
    """With no `address`, this only checks the source."""
    code = source.device_code(kernel.source).encode(errors="replace").decode()
    code = code.replace("\0", " ")  # NVRTC would stop at a NUL
    entry = f"__device__ auto wb_signature = wb::describe({address});" if address else ""
    text = unit.translation_unit([PRELUDE], code, kernel.label, entry)
    headers = unit.own_headers(kernel, source.device_code)

    def compile_anew() -> bytes:
        with tempfile.TemporaryDirectory() as work:
            unit.write_files(work, headers)
            options = [*OPTIONS, *more_options, f"--gpu-architecture={arch}"]
            options += [f"-I{folder}" for folder in (*_folders(), Path(work, unit.own_folder(kernel)))]
            try:
                return _run_nvrtc(text, address, [*options, "-DWB_LONG=long"])
            except CompileError as error:
                if f"of {PRELUDE}" not in str(error).replace(f"{INCLUDE}/", ""):
                    raise
            # Under NVRTC, NVIDIA's libraries declare int64_t for themselves, and not as Linux does.
            return _run_nvrtc(text, address, [*options, "-DWB_LONG=long long"])

    try:
        stored = cache.cached(f"{_fingerprint()} {arch} {more_options} {text} {headers}", compile_anew)
    except CompileError as error:
        raise CompileError(_tidy(unit.with_own_names(str(error), kernel))) from None
    symbol, ptx, cubin = stored.split(b"\0", 2)
    return Cubin(cubin, symbol.decode(), ptx.decode(errors="replace"))


def _run_nvrtc(text: str, address: str, options: list[str]) -> bytes:
    """The kernel's symbol, the PTX and the cubin, with a NUL between them."""
    empty = EMPTY_HEADERS.encode().split()
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"cell", len(empty), [b""] * len(empty), empty)

    def read(get_size: Callable[..., Any], get_bytes: Callable[..., Any]) -> bytes:
        result = bytearray(get_size(program)[1])
        get_bytes(program, result)
        return bytes(result)

    try:
        if address:
            nvrtc.nvrtcAddNameExpression(program, address.encode())
        [status] = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
            raise CompileError(log.decode(errors="replace") or status.name)
        symbol = nvrtc.nvrtcGetLoweredName(program, address.encode())[1] if address else b""
        ptx = read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        return b"\0".join([symbol, ptx, read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)])
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@functools.cache
def _fingerprint() -> str:
    """Everything besides the source that decides what NVRTC makes."""
    ours = unit.digest(Path(__file__).parent, unit.COMMON_INCLUDE)
    return f"NVRTC {_version()} {wheels.header_folders()} {ours}"


def _tidy(error: str) -> str:
    """NVRTC's messages, in the form that compiler.py gives clang's."""
    messages = re.split(r"^(?=\S)", error, flags=re.M)
    noise = r"__nv_name_map|\d+ (catastrophic )?errors? |Compilation terminated|Remark:"
    noise += r"|(/|<launch>).*: note|.*: warning"
    text = "".join(message for message in messages if not re.match(noise, message))
    for folder in reversed(_folders()):
        text = text.replace(f"{folder}/", "")
    # One mistake in the name to launch causes several errors, of which the first says most.
    text = re.sub(r"^<launch>\(\d+\): (.*)(?s:.*)", r"the kernel's name: \1", text, flags=re.M)
    text = re.sub(r"^(\S.*?)\((\d+)\): (?:catastrophic )?", r"\1, line \2: ", text, flags=re.M)
    text = re.sub(r" at line \d+ of <launch>|.*detected in the compilation.*", "", text)
    lines = [line[:300] for line in text.splitlines() if line.strip()]
    return "\n".join(lines[: unit.MESSAGE_LINES]) or error.strip()

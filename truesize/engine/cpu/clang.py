"""clang with our own headers, and no help from the system's compiler or headers."""

import functools
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from truesize.engine import cache, unit
from truesize.engine.cpu import messages, zig
from truesize.engine.cpu.stubs import STUBS
from truesize.errors import CompileError

DEVICE_LIBRARY = Path(__file__).parents[2] / "include"
RUNTIME = Path(__file__).parent / "include"
INCLUDES = (DEVICE_LIBRARY, RUNTIME, unit.COMMON_INCLUDE)
ARCH = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
HOST = f"{ARCH}-macos" if sys.platform == "darwin" else f"{ARCH}-linux-gnu"

LIBC_FOLDERS = {
    "x86_64-linux-gnu": "x86-linux-gnu generic-glibc x86-linux-any any-linux-any",
    "aarch64-linux-gnu": "aarch64-linux-gnu generic-glibc aarch64-linux-any any-linux-any",
    "x86_64-macos": "any-darwin-any",
    "aarch64-macos": "any-darwin-any",
}
FLAGS = [
    *("-std=c++20", "-O2", "-fPIC", "-ffunction-sections", "-fvisibility=hidden"),
    *("-fno-strict-aliasing", "-ffp-contract=off"),
    # Lanes pass unset variables to a shuffle. The optimiser must not conclude that this cannot happen.
    *("-Xclang", "-no-enable-noundef-analysis"),
    # Nothing is linked in, so nothing may need the C++ runtime.
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector", "-fno-math-errno"),
    *("-Wno-c++11-narrowing", "-Wno-register", "-ferror-limit=3", "-fno-color-diagnostics"),
    *("-nostdinc", "-include", "wb/libcxx_config.h", "-Istubs"),
    *(f"-I{folder}" for folder in INCLUDES),
]
LIBRARY_NOT_FOUND = r"'(?:cub|thrust|cutlass|cute)/.*file not found"
TO_IR = ["-xc++", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
PRECOMPILE = ["-xc++-header", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
PRECOMPILE += ["-Xclang", "-fmodules-embed-all-files"]  # since its own source is a temporary file
USE_PRECOMPILED = ["-include-pch", "ours.pch", "-Xclang", "-fno-validate-pch"]  # its key has validated it


def run(text: str, flags: Sequence[str], target: str = HOST, files: Mapping[str, bytes] = {}) -> bytes:
    """Compile the text, with these other files beside it. The flags say its language, and what to make."""
    if target not in LIBC_FOLDERS:
        raise CompileError(f"The workbook runs on Linux, macOS and WSL2, on x86-64 or arm64, not {target}.")
    system = ["libcxx/include", "libcxxabi/include", "include"]
    system += [f"libc/include/{name}" for name in LIBC_FOLDERS[target].split()]
    includes = [f"-isystem{zig.FOLDER / 'lib' / name}" for name in system]
    triple = target.replace("-macos", "-apple-macos13")
    inputs = {"input": text.encode(errors="replace"), **files}
    if any(b"include" in content for name, content in inputs.items() if name != "ours.pch"):
        inputs |= {f"stubs/{name}": stub.encode() for name, stub in STUBS.items()}
    return _tidily(["clang", f"--target={triple}", *FLAGS, *includes, *flags, "input"], inputs)


def run_after(
    headers: Sequence[str],
    settings: Sequence[str],
    text: str,
    flags: Sequence[str],
    target: str = HOST,
    files: Mapping[str, bytes] = {},
) -> bytes:
    """Compile C++ as if it began by including these headers of ours, which are parsed only once.

    `settings` are the flags that change what the headers mean.
    """
    parsed = _precompiled(tuple(headers), tuple(settings), target)
    return run(text, [*settings, *USE_PRECOMPILED, *flags], target, {"ours.pch": parsed, **files})


@functools.lru_cache(maxsize=4)
def _precompiled(headers: tuple[str, ...], settings: tuple[str, ...], target: str) -> bytes:
    text = unit.includes(headers)
    key = f"precompiled {fingerprint()} {INCLUDES} {zig.FOLDER} {target} {settings} {text}"
    key += "".join(unit.digest(Path(flag[2:])) for flag in settings if flag.startswith("-I"))
    return cache.cached(key, lambda: run(text, [*PRECOMPILE, *settings], target))


def link(objects: list[bytes], target: str = HOST) -> bytes:
    """Link without libc: the loader finds its functions in the worker, and zig need not build it."""
    if target.endswith("macos"):
        command = ["cc", "-target", target, "-shared", "-nostdlib"]
        command += ["-Wl,-undefined,dynamic_lookup,-dead_strip"]
    else:
        command = ["ld.lld", "-shared", "--gc-sections"]
    files = {f"{number}.o": code for number, code in enumerate(objects)}
    return _tidily([*command, *files], files)


@functools.cache
def fingerprint() -> str:
    """Everything besides the source that decides what the compiler makes."""
    return f"{unit.digest(Path(__file__).parent, *INCLUDES)} {(zig.FOLDER / 'zig').stat().st_size}"


def _tidily(arguments: list[str], files: Mapping[str, bytes]) -> bytes:
    try:
        return zig.run(arguments, files)
    except zig.Failed as failure:
        errors = re.sub(LIBRARY_NOT_FOUND, r"\g<0>: this library is not supported", str(failure))
        raise CompileError(messages.tidy(errors)) from None

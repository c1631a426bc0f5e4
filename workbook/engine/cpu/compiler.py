"""clang, from the ziglang wheel, with no help from the system's compiler or headers."""

import functools
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import ziglang

from workbook import source
from workbook.code import Kernel
from workbook.engine import cache, unit
from workbook.engine.cpu.stubs import STUBS
from workbook.errors import CompileError

ZIG = Path(ziglang.__file__).parent
PACKAGE = Path(__file__).parents[2]
DEVICE_LIBRARY = Path(__file__).parents[1] / "include"
RUNTIME = Path(__file__).parent / "include"
INCLUDES = (DEVICE_LIBRARY, RUNTIME, unit.COMMON_INCLUDE)
ARCH = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
HOST = f"{ARCH}-macos" if sys.platform == "darwin" else f"{ARCH}-linux-gnu"
SECONDS_LIMIT = 120

LIBC_FOLDERS = {
    "x86_64-linux-gnu": "x86-linux-gnu generic-glibc x86-linux-any any-linux-any",
    "aarch64-linux-gnu": "aarch64-linux-gnu generic-glibc aarch64-linux-any any-linux-any",
    "x86_64-macos": "any-darwin-any",
    "aarch64-macos": "any-darwin-any",
}
FLAGS = [
    *(
        "-std=c++20",
        "-O2",
        "-fPIC",
        "-ffunction-sections",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
        "-ffp-contract=off",
    ),
    # Nothing is linked in, so nothing may need the C++ runtime.
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector", "-fno-math-errno"),
    *("-w", "-Wno-c++11-narrowing", "-Wno-register", "-ferror-limit=3", "-fno-color-diagnostics"),
    *("-nostdinc", "-include", "wb/libcxx_config.h", "-Istubs"),
    *(f"-I{folder}" for folder in INCLUDES),
]


@functools.lru_cache(maxsize=256)
def build_kernel(kernel: Kernel, name: str | None, target: str = HOST) -> bytes:
    """A shared library that runs blocks of this kernel."""
    return build(kernel_unit(kernel, "wb/run.h", f"WB_KERNEL({kernel.entry(name)})"), target)


def check_syntax(kernel: Kernel) -> None:
    build(kernel_unit(kernel, "wb/run.h", ""))


def kernel_unit(kernel: Kernel, header: str, entry: str) -> str:
    return unit.translation_unit(
        [header, *source.implied_headers(kernel.source)], source.for_cpu(kernel.source), kernel.label, entry
    )


@functools.lru_cache(maxsize=256)
def build(text: str, target: str = HOST) -> bytes:
    def compile_and_link() -> bytes:
        # Signed overflow and endless loops are undefined. These flags make both do what they say.
        defined = ["-fwrapv", "-fno-finite-loops"]
        return link(clang(text, ["-xc++", "-c", "-O3", *defined], target), target)

    return cache.cached(f"{fingerprint()} {target} {text}", compile_and_link)


def clang(text: str, flags: list[str], target: str = HOST) -> bytes:
    if target not in LIBC_FOLDERS:
        raise CompileError(f"The workbook runs on Linux, macOS and WSL2, on x86-64 or arm64, not {target}.")
    system = ["libcxx/include", "libcxxabi/include", "include"]
    system += [f"libc/include/{name}" for name in LIBC_FOLDERS[target].split()]
    includes = [f"-isystem{ZIG / 'lib' / name}" for name in system]
    triple = target.replace("-macos", "-apple-macos13")
    return _zig(["clang", f"--target={triple}", *FLAGS, *includes, *flags], text.encode(errors="replace"))


def link(object_code: bytes, target: str = HOST) -> bytes:
    """Link without libc: the loader finds its functions in the worker, and zig need not build it."""
    if target.endswith("macos"):
        command = [
            "cc",
            "-target",
            target,
            "-shared",
            "-nostdlib",
            "-Wl,-undefined,dynamic_lookup,-dead_strip",
        ]
        return _zig(command, object_code, "input.o")
    return _zig(["ld.lld", "-shared", "--gc-sections"], object_code, "input.o")


@functools.cache
def fingerprint() -> str:
    """Everything besides the source that decides what the compiler makes."""
    return f"{unit.digest(Path(__file__).parent, *INCLUDES)} {(ZIG / 'zig').stat().st_size}"


def _zig(arguments: list[str], data: bytes, input_name: str = "input") -> bytes:
    with tempfile.TemporaryDirectory() as work:
        Path(work, input_name).write_bytes(data)
        if arguments[0] == "clang":
            unit.write_headers(Path(work, "stubs"), STUBS)
        try:
            done = subprocess.run(
                [ZIG / "zig", *arguments, input_name, "-o", "output"],
                cwd=work,
                env={**os.environ, "ZIG_GLOBAL_CACHE_DIR": work, "ZIG_LOCAL_CACHE_DIR": work},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SECONDS_LIMIT,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"The compiler did not finish in {SECONDS_LIMIT} s.") from None
        if done.returncode:
            raise CompileError(_tidy(done.stderr.decode(errors="replace")))
        return Path(work, "output").read_bytes()


def _tidy(diagnostics: str) -> str:
    """clang's messages, led by the reader's line and without notes on our headers."""
    messages = re.split(r"^(?=\S)", diagnostics, flags=re.M)
    noise = r"In file included|\d+ errors? generated|fatal error: too many|(/|<launch>).*: note:"
    text = "".join(message for message in messages if not re.match(noise, message))
    text = re.sub(rf"{re.escape(str(PACKAGE))}/\S*?include/|{re.escape(str(ZIG))}/lib/", "", text)
    text = re.sub(r"^<launch>:\d+:\d+: (.*)\n(?: .*\n)*", r"in the name to launch: \1\n", text, flags=re.M)
    text = re.sub(
        r"'(?:cub|thrust|cutlass|cute)/.*file not found", r"\g<0>: this library is not supported", text
    )
    text = re.sub(r"^(\S.*?):(\d+):\d+: ", r"\1, line \2: ", text, flags=re.M)
    return "\n".join(line[:300] for line in text.splitlines()[: unit.MESSAGE_LINES]) or "The compiler died."

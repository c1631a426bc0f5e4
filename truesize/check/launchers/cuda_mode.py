"""Compile a whole file as nvcc would see it: once for the device and once for the host, both to IR."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from truesize.check import progress
from truesize.check.finding import shown
from truesize.check.instrument import header_cache
from truesize.check.instrument.flags import Flags, inside
from truesize.check.instrument.header_cache import Compiled
from truesize.check.launchers import precompiled
from truesize.check.launchers.headers import INSTALL, Headers
from truesize.engine.cpu import clang, messages, zig
from truesize.errors import CompileError

COMMON = [
    *(f"--target={clang.HOST}", "-ffp-contract=off", "-fno-color-diagnostics"),
    *("-w", "-Wno-everything", "-ferror-limit=3"),
]
# clang knows CUDA up to 12.9, and reads the headers of 13 as well.
CUDA = [
    *("-xcuda", "-std=c++20", "-nocudainc", "-nocudalib", "--cuda-feature=+ptx88"),
    *("-Xclang", "-target-sdk-version=12.9", "-Xclang", "-fcuda-allow-variadic-functions"),
    *("-include__clang_cuda_runtime_wrapper.h", "-includewb/nvcc.h"),
]
EMIT_IR = ["-g", "-fdebug-compilation-dir=.", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
DEVICE = [*CUDA, *EMIT_IR, "--cuda-device-only", "--cuda-noopt-device-debug", "-O2"]
HOST_IR = [*EMIT_IR, "-fPIC", "-Xclang", "-mno-constructor-aliases"]
# Given a GPU binary, even an empty one, clang lists each kernel's name on the device.
HOST = [*CUDA, *HOST_IR, "--cuda-host-only", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", os.devnull]
PLAIN_HOST = ["-xc++", "-std=c++20", *HOST_IR]
PLAIN_C = ["-xc", *HOST_IR]
OBJECT = ["-xc++", "-std=c++20", "-c", "-fPIC"]

# What a file's own build would have supplied, by the error that shows it. Each is tried once.
REMEDIES = {
    r"no (member|type|template) named '(Sum|Max|Min|Equality)' in namespace 'cub'": ["-includewb/old_cub.h"],
    r"(?s)ambiguous.*\b(c10|at)::(Half|BFloat16)|(c10|at)::(Half|BFloat16).*ambiguous": [
        *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__"),
        *("-D__CUDA_NO_HALF2_OPERATORS__", "-D__CUDA_NO_BFLOAT16_CONVERSIONS__"),
    ],
}
# Errors that reading PyTorch's headers first cannot have caused.
PLAINLY_THE_USERS = r"error: (.*file not found|use of undeclared|no matching|no member|unknown type|expected)"
WHERE_HEADERS_COME_FROM = {
    r"c(limits|math|stddef|stdlib)$": "Install your system's C++ compiler (g++), which nvcc needs too.",
    r"cu(blas|sparse|solver|rand|da_profiler)|(cub|thrust|cuda|nv|nvtx3)/": f"{INSTALL}, or set CUDA_HOME.",
    r"(torch|ATen|c10)/": "Install PyTorch, or give the folder of its headers with -I.",
    r"Python\.h": "Install Python's headers (python3-dev), or give their folder with -I.",
    r"": "Give the folder that holds it with -I, or name the build's compile_commands.json with -p.",
}


def compile_both(text: str, label: str, flags: Flags, suffix: str) -> tuple[Compiled, Compiled | None]:
    """For the host, and for the device."""
    if suffix not in (".cu", ".cuh"):
        return compile_unit(text, label, PLAIN_C if suffix == ".c" else PLAIN_HOST, flags), None
    with ThreadPoolExecutor() as meanwhile:
        device = meanwhile.submit(compile_unit, text, label, DEVICE, flags)
        return compile_unit(text, label, HOST, flags), device.result()


def compile_unit(text: str, label: str, mode: list[str], flags: Flags) -> Compiled:
    headers = Headers(flags)
    libraries = [*COMMON, *headers.arguments("-xcuda" in mode), *mode]
    libraries += [f"--cuda-gpu-arch=sm_{flags.arch}"] if "-xcuda" in mode else []
    users = [f"-I{folder}" for folder in headers.user_folders]
    users += [option + value for option, value in flags.pairs if option in ("-D", "-U", "-include")]
    users += [f"-std={std}" for std in flags.values("-std=") if ("++" in std) != (mode == PLAIN_C)]
    beside = flags.values("-iquote")
    first, placing = inside(beside[0]) if beside else (text, [])
    files = {"input": first.encode(errors="replace"), "own": text.encode(errors="replace")}

    def run(listing: list[str]) -> bytes:
        remedies, own, may_precompile = dict(REMEDIES), users, mode not in (OBJECT, PLAIN_C)
        while True:
            start = (
                precompiled.arguments_for(text, libraries, own + [f"-iquote{folder}" for folder in beside])
                if may_precompile
                else []
            )
            arguments = ["clang", *libraries, *start, *own, *placing, *listing, "input"]
            try:
                with progress.working(f"compiling {label}"):
                    return zig.run(arguments, files, precompiled.SECONDS_LIMIT)
            except zig.Failed as failure:
                errors = str(failure)
            if symptom := next((pattern for pattern in remedies if re.search(pattern, errors)), None):
                own = own + remedies.pop(symptom)
            elif start and not re.search(PLAINLY_THE_USERS, errors):
                may_precompile = False
            else:
                raise CompileError(_explained(errors, headers))

    return header_cache.compiled(f"{libraries} {users} {beside} {text}", run, beside + headers.user_folders)


def _explained(errors: str, headers: Headers) -> str:
    """clang's errors at the user's lines, and where to get a header that is missing."""

    def name_of(file: str) -> str | None:
        if not os.path.isabs(file):
            return messages.readers_name(file)
        return shown(file) if headers.users_own([file]) else None

    lines = [messages.tidy(errors, name_of)]
    if absent := re.search(r"fatal error: '(.*)' file not found", errors):
        lines.append(next(fix for name, fix in WHERE_HEADERS_COME_FROM.items() if re.match(name, absent[1])))
    elif re.search(r"error: .*'(struct )?cuda[A-Z]", errors):
        lines.append(
            f"The headers in use are those of CUDA {headers.cuda_version()}. "
            "If the file is written for another version, set CUDA_HOME to a toolkit of that version."
        )
    return "\n".join(lines)

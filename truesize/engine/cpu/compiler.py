"""clang, from the ziglang wheel, with no help from the system's compiler or headers."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
import ziglang

from truesize import source
from truesize.code import Code, Kernel
from truesize.engine import cache, unit
from truesize.engine.cpu import gpu_rules, messages
from truesize.engine.cpu.stubs import STUBS
from truesize.errors import CompileError, InputError, Interrupted

ZIG = Path(ziglang.__file__).parent
DEVICE_LIBRARY = Path(__file__).parents[2] / "include"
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
# What C++ leaves undefined either does what it says, shows as junk, or does not compile.
DEFINED = [
    *("-fno-finite-loops", "-ftrivial-auto-var-init=pattern"),
    *("-Werror=return-type", "-Werror=shift-count-overflow", "-Werror=shift-count-negative"),
    *("-Werror=uninitialized", "-Wno-sometimes-uninitialized", "-Wno-static-self-init"),
    *("-Wno-uninitialized-const-reference", "-Wno-uninitialized-const-pointer"),
]
LOCAL_CHECKS = ["-fsanitize=local-bounds", "-fno-sanitize-trap=all", "-Werror=frame-larger-than"]
FRAME_BYTES_LIMIT = 250_000  # a little less than a thread's stack
TO_IR = ["-xc++", "-O3", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
SHARED_WITH_VALUE = re.compile(r"\b__shared__\b[^;(){}<=]*=(?!=)")


@dataclass(frozen=True)
class Job:
    """Everything that decides what a cell compiles to."""

    code: Code
    included: tuple[str, ...]  # the texts of its own headers, so that an edit to one makes a new Job
    entry: str | None  # the kernel or function to export; with None, only the syntax is checked
    target: str

    @classmethod
    def of(cls, code: Code, entry: str | None, target: str = HOST) -> "Job":
        return cls(code, tuple(code.included_files().values()), entry, target)

    @property
    def key(self) -> str:
        return f"{fingerprint()} {self.target} {self.code.traps_overflow} {self.unit()} {self.included}"

    def unit(self) -> str:
        if isinstance(self.code, Kernel):
            return kernel_unit(self.code, "wb/run.h", f"WB_KERNEL({self.entry})" if self.entry else "")
        entry = f"WB_FUNCTION({self.entry})" if self.entry else ""
        return unit.translation_unit(
            _headers(self.code, "wb/host.h"), self.code.source, self.code.label, entry
        )


def build_kernel(kernel: Kernel, name: str | None, target: str = HOST) -> bytes:
    """A shared library that runs blocks of this kernel."""
    return build(kernel, _entry(Job.of(kernel, name)), target)


def build(code: Code, entry: str | None, target: str = HOST) -> bytes:
    """A shared library that exports one kernel or function of the code."""
    job = Job.of(code, entry, target)
    if not _has_globals(built := _build(job)):
        return built
    # An edited header may give a variable another value or size, so it starts a new set.
    identity = hashlib.sha256(f"{code.globals_id} {job.included}".encode()).hexdigest()
    return _link_with_globals(built, identity[:16], target)


def check_syntax(code: Code) -> None:
    _build(Job.of(code, None))


def inferred_parameters(kernel: Kernel, name: str | None) -> list[str]:
    """The kernel's parameters in optimised IR, with what LLVM has proved of each, such as `readonly`."""
    return _inferred_parameters(Job.of(kernel, _entry(Job.of(kernel, name))))


def kernel_unit(kernel: Kernel, header: str, entry: str) -> str:
    return unit.translation_unit(_headers(kernel, header), source.for_cpu(kernel.source), kernel.label, entry)


def _headers(code: Code, first: str) -> list[str]:
    implied = (header for text in code.all_texts() for header in source.implied_headers(text))
    return [first, *dict.fromkeys(implied)]


@functools.lru_cache(maxsize=256)
def _entry(job: Job) -> str:
    assert isinstance(job.code, Kernel)
    try:
        return job.code.entry(job.entry)
    except InputError:
        check_syntax(job.code)  # a missing brace hides a kernel
        raise


@functools.lru_cache(maxsize=256)
def _build(job: Job) -> bytes:
    """A library; or, for code with global variables, an object that has yet to be linked."""

    def compile_and_link() -> bytes:
        is_kernel = isinstance(job.code, Kernel) and job.entry
        module = (gpu_rules.for_kernel if is_kernel else gpu_rules.with_common_globals)(_emit_ir(job))
        try:
            object_code = _clang(
                module, ["-xir", "-c", "-O3", *(LOCAL_CHECKS if is_kernel else [])], job.target
            )
        except CompileError:  # such as inline PTX. Only a compile from the source can name the line
            clang(job.unit(), ["-xc++", "-c"], job.target, job.code)
            raise
        return object_code if _has_globals(object_code) else link(object_code, job.target)

    return cache.cached(job.key, compile_and_link)


def _has_globals(built: bytes) -> bool:
    return gpu_rules.GLOBALS_SUFFIX.encode() in built


@functools.lru_cache(maxsize=256)
def _link_with_globals(object_code: bytes, globals_id: str, target: str) -> bytes:
    suffix = gpu_rules.GLOBALS_SUFFIX.encode()
    return link(object_code.replace(suffix, suffix.rstrip(b"0") + globals_id.encode()), target)


@functools.lru_cache(maxsize=256)
def _inferred_parameters(job: Job) -> list[str]:
    def infer() -> bytes:
        # LLVM infers nothing about a template, since the linker could choose another copy of it.
        exact = re.sub(r"^define (linkonce|weak)_odr ", "define ", _emit_ir(job), flags=re.M)
        module = _clang(exact, ["-xir", "-O1", "-S", "-emit-llvm"], job.target).decode()
        [kernel] = re.findall(rf"^@wb_kernel = .* ptr (@{gpu_rules.NAME})", module, re.M)
        return re.findall(rf"^define .*{re.escape(kernel)}\((.*)", module, re.M)[0].encode()

    return re.split(r" %\d+", cache.cached(f"parameters {job.key}", infer).decode())


@functools.lru_cache(maxsize=4)
def _emit_ir(job: Job) -> str:
    flags = [*TO_IR, *DEFINED]
    if isinstance(job.code, Kernel):
        _refuse_initialised_shared(job.code)
        flags += ["-fno-strict-float-cast-overflow", f"-Wframe-larger-than={FRAME_BYTES_LIMIT}"]
    if job.code.traps_overflow:
        flags += ["-fsanitize=signed-integer-overflow", "-include", "wb/overflow.h"]
    else:
        flags += ["-fwrapv"]
    try:
        return _clang(job.unit(), flags, job.target, job.code).decode()
    except CompileError as error:
        if not job.entry:
            raise
        _emit_ir(Job.of(job.code, None, job.target))  # an error in the code itself comes first
        raise CompileError(messages.about_entry(str(error), job.entry, job.code)) from None


def _refuse_initialised_shared(kernel: Kernel) -> None:
    """clang takes a __shared__ variable for a static one, which may have a first value."""
    code = source.code_only(kernel.source)
    if found := SHARED_WITH_VALUE.search(code):
        line = code.count("\n", 0, found.start()) + 1
        raise CompileError(
            f"{kernel.label}, line {line}: error: a __shared__ variable cannot have an initial value. "
            "Let one thread set it, and then call __syncthreads()."
        )


def clang(text: str, flags: list[str], target: str = HOST, code: Code | None = None) -> bytes:
    """Compile, without warnings. With `code`, the text may include that code's own headers."""
    return _clang(text, ["-w", *flags], target, code)


def _clang(text: str, flags: list[str], target: str, code: Code | None = None) -> bytes:
    if target not in LIBC_FOLDERS:
        raise CompileError(f"The workbook runs on Linux, macOS and WSL2, on x86-64 or arm64, not {target}.")
    system = ["libcxx/include", "libcxxabi/include", "include"]
    system += [f"libc/include/{name}" for name in LIBC_FOLDERS[target].split()]
    includes = [f"-isystem{ZIG / 'lib' / name}" for name in system]
    triple = target.replace("-macos", "-apple-macos13")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "input").write_bytes(text.encode(errors="replace"))
        if "-xir" not in flags:
            unit.write_headers(work / "stubs", STUBS)
        if code and (headers := unit.own_headers(code, source.for_cpu if isinstance(code, Kernel) else str)):
            unit.write_headers(work, headers)
            includes.append(f"-iquote{unit.own_folder(code, work).relative_to(work)}")
        arguments = ["clang", f"--target={triple}", *FLAGS, *includes, *flags, "input"]
        return _zig(
            arguments, work, lambda said: messages.tidy(unit.with_own_names(said, code) if code else said)
        )


def link(object_code: bytes, target: str = HOST) -> bytes:
    """Link without libc: the loader finds its functions in the worker, and zig need not build it."""
    command = ["ld.lld", "-shared", "--gc-sections"]
    if target.endswith("macos"):
        command = [
            "cc",
            "-target",
            target,
            "-shared",
            "-nostdlib",
            "-Wl,-undefined,dynamic_lookup,-dead_strip",
        ]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "input.o").write_bytes(object_code)
        return _zig([*command, "input.o"], Path(work), messages.tidy)


@functools.cache
def fingerprint() -> str:
    """Everything besides the source that decides what the compiler makes."""
    return f"{unit.digest(Path(__file__).parent, *INCLUDES)} {(ZIG / 'zig').stat().st_size}"


def _zig(arguments: list[str], work: Path, tidy: Callable[[str], str]) -> bytes:
    with subprocess.Popen(
        [ZIG / "zig", *arguments, "-o", "output"],
        cwd=work,
        env={**os.environ, "ZIG_GLOBAL_CACHE_DIR": str(work), "ZIG_LOCAL_CACHE_DIR": str(work)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as zig:
        try:
            _, said = zig.communicate(timeout=SECONDS_LIMIT)
        except subprocess.TimeoutExpired:
            raise CompileError(f"The compiler did not finish in {SECONDS_LIMIT} s.") from None
        except KeyboardInterrupt:
            raise Interrupted("The compiler was stopped.") from None
        finally:
            _end(zig)
    if zig.returncode:
        raise CompileError(tidy(said.decode(errors="replace")))
    return (work / "output").read_bytes()


def _end(zig: subprocess.Popen[bytes]) -> None:
    if zig.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(zig.pid).children(recursive=True):
                child.kill()
        zig.kill()

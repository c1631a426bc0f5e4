"""Build a cell into a library that the CPU can run."""

import functools
import hashlib
import re
from dataclasses import dataclass

from truesize import source
from truesize.code import Code, Kernel
from truesize.engine import cache, unit
from truesize.engine.cpu import clang, gpu_rules, messages, symbols
from truesize.engine.cpu.clang import HOST
from truesize.engine.cpu.layouts import Layouts
from truesize.errors import CompileError, InputError

# What C++ leaves undefined either does what it says, shows as junk, or does not compile.
DEFINED = [
    *("-fno-finite-loops", "-ftrivial-auto-var-init=pattern"),
    *("-Werror=return-type", "-Werror=shift-count-overflow", "-Werror=shift-count-negative"),
    *("-Werror=uninitialized", "-Wno-sometimes-uninitialized", "-Wno-static-self-init"),
    *("-Wno-uninitialized-const-reference", "-Wno-uninitialized-const-pointer"),
]
LOCAL_CHECKS = ["-fsanitize=local-bounds", "-fno-sanitize-trap=all", "-Werror=frame-larger-than"]
FRAME_BYTES_LIMIT = 250_000  # a little less than a thread's stack
FOR_KERNELS = ["-fno-strict-float-cast-overflow", f"-Wframe-larger-than={FRAME_BYTES_LIMIT}"]
WITH_LINES = ["-gline-tables-only", "-gno-column-info", "-fdebug-compilation-dir=."]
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
        return repr((clang.fingerprint(), self.target, self.settings, self.headers, self.text, self.included))

    @property
    def headers(self) -> list[str]:
        first = "wb/run.h" if isinstance(self.code, Kernel) else "wb/host.h"
        trap = ["wb/overflow.h"] if self.code.traps_overflow else []
        return [*trap, first, *source.implied_headers(self.code.all_texts())]

    @property
    def settings(self) -> list[str]:
        overflow = "-fsanitize=signed-integer-overflow" if self.code.traps_overflow else "-fwrapv"
        return ["-O3", overflow, *DEFINED, *(FOR_KERNELS if isinstance(self.code, Kernel) else [])]

    @property
    def text(self) -> str:
        macro = "WB_KERNEL" if isinstance(self.code, Kernel) else "WB_FUNCTION"
        entry = f"{macro}({self.entry})" if self.entry else ""
        return unit.translation_unit([], self.as_plain_cpp(self.code.source), self.code.label, entry)

    def as_plain_cpp(self, text: str) -> str:
        return source.for_cpu(text) if isinstance(self.code, Kernel) else text

    def compile(self, flags: list[str]) -> bytes:
        copies = unit.own_headers(self.code, self.as_plain_cpp)
        flags = [*flags, f"-iquote{unit.own_folder(self.code)}"]
        try:
            return clang.run_after(self.headers, self.settings, self.text, flags, self.target, copies)
        except CompileError as error:
            raise CompileError(unit.with_own_names(str(error), self.code)) from None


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
    return _link_with_globals(built, identity[:16], isinstance(code, Kernel), target)


def check_syntax(code: Code) -> None:
    _build(Job.of(code, None))


def layouts(kernel: Kernel, name: str | None) -> Layouts:
    """Of the kernel's parameters, and of its cell's variables."""
    return _layouts(Job.of(kernel, _entry(Job.of(kernel, name))))


@functools.lru_cache(maxsize=16)
def _layouts(job: Job) -> Layouts:
    def describe() -> bytes:
        _emit_ir(job)  # its errors are the plainer ones
        return job.compile([*clang.TO_IR, "-g", "-fstandalone-debug"])

    return Layouts(cache.cached(f"layouts {job.key}", describe).decode())


def inferred_parameters(kernel: Kernel, name: str | None) -> list[str]:
    """The kernel's parameters in optimised IR, with what LLVM has proved of each, such as `readonly`."""
    return _inferred_parameters(Job.of(kernel, _entry(Job.of(kernel, name))))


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
    """A library; for code with global variables, an object yet to be linked; with no entry, nothing."""

    def compile_and_link() -> bytes:
        module = _emit_ir(job)
        if not job.entry and "dontcall-error" not in module:  # which only the next step would refuse
            return b""
        is_kernel = isinstance(job.code, Kernel) and job.entry
        module = (
            gpu_rules.for_kernel(module, _unset_constants(job, module))
            if is_kernel
            else gpu_rules.with_common_globals(module)
        )
        try:
            object_code = clang.run(
                module, ["-xir", "-c", "-O3", *(LOCAL_CHECKS if is_kernel else [])], job.target
            )
        except CompileError:  # such as inline PTX. Only a compile from the source can name the line
            job.compile(["-xc++", "-c", "-w"])
            raise
        return object_code if _has_globals(object_code) else _link(object_code, bool(is_kernel), job.target)

    return cache.cached(job.key, compile_and_link)


def _unset_constants(job: Job, module: str) -> set[str]:
    """The __constant__ variables with no initialiser. In IR they look like those with `= {0}`."""
    if "wb_constant" not in module:
        return set()
    declarations = job.compile(["-xc++", "-S", "-Xclang", "-ast-print"]).decode(errors="replace")
    marker = r' ?__attribute__\(\(annotate\("wb_constant"\)\)\)'
    plain = [re.sub(marker, "", line) for line in declarations.split("\n") if re.search(marker, line)]
    return {
        found[1]
        for line in plain
        if (found := re.fullmatch(r"[^={]*?(\w+)(?:\[\w*\])*(?: __attr.*)?;", line))
    }


def _link(object_code: bytes, is_kernel: bool, target: str) -> bytes:
    return clang.link([object_code, _looker(target)] if is_kernel else [object_code], target)


@functools.cache
def _looker(target: str) -> bytes:
    """What the hooks in every kernel call."""
    return cache.cached(
        f"look {clang.fingerprint()} {target}",
        lambda: clang.run("#include <look/look.h>", ["-xc++", "-c"], target),
    )


def _has_globals(built: bytes) -> bool:
    return gpu_rules.GLOBALS_SUFFIX.encode() in built


@functools.lru_cache(maxsize=256)
def _link_with_globals(object_code: bytes, globals_id: str, is_kernel: bool, target: str) -> bytes:
    suffix = gpu_rules.GLOBALS_SUFFIX.encode()
    return _link(object_code.replace(suffix, suffix.rstrip(b"0") + globals_id.encode()), is_kernel, target)


@functools.lru_cache(maxsize=256)
def _inferred_parameters(job: Job) -> list[str]:
    def infer() -> bytes:
        # LLVM infers nothing about a template, since the linker could choose another copy of it.
        exact = re.sub(r"^define (linkonce|weak)_odr ", "define ", _emit_ir(job), flags=re.M)
        module = clang.run(exact, ["-xir", "-O1", "-S", "-emit-llvm"], job.target).decode()
        parts = symbols.Symbols(module)
        return parts.head(parts.kernel).encode()

    return symbols.parameters(cache.cached(f"parameters {job.key}", infer).decode())


@functools.lru_cache(maxsize=4)
def _emit_ir(job: Job) -> str:
    if isinstance(job.code, Kernel):
        _refuse_initialised_shared(job.code)
    try:
        return job.compile([*clang.TO_IR, *(WITH_LINES if isinstance(job.code, Kernel) else [])]).decode()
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

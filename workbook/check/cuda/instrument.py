"""Build a kernel so that it follows the true value of every integer: compile to IR, add hooks, compile on."""

import os
import pickle
import re
from dataclasses import dataclass
from pathlib import Path

from workbook.check.cuda import ir
from workbook.check.cuda.emitter import Module, size_of
from workbook.check.cuda.hooks import FIRST_ARRAY_SLOT, slot_address
from workbook.check.cuda.prune import build_what_is_needed
from workbook.check.cuda.rewrite import rewrite_function
from workbook.code import Kernel
from workbook.engine import cache
from workbook.engine.cpu import compiler
from workbook.engine.unit import digest, file_name
from workbook.errors import InputError

ARRAY_LIMIT = 60
HOOKS = Path(__file__).parent / "include"
EMIT_IR = ["-xc++", "-g", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-fdebug-compilation-dir=."]
DEFINITION = re.compile(rf"^define [^\n]*?@({ir.NAME})\(.*?^}}", re.M | re.S)


@dataclass(frozen=True)
class Instrumented:
    library: bytes
    parameters: list[ir.Variable]
    arrays: list[str]  # the names of the shared and global arrays, by slot
    thresholds: set[int]  # the constants that the reader's code compares with
    missing_headers: list[str]


def instrument(
    kernel: Kernel, name: str | None, folder: Path | None = None, target: str = compiler.HOST
) -> Instrumented:
    """`folder` is where the source's own `#include "..."` files are."""
    entry = kernel.entry(name)

    def unit(code: Kernel) -> str:
        return compiler.kernel_unit(code, "wb/trace.h", f"WB_TRACE({entry})")

    def emit_ir(code: Kernel) -> str:
        includes = [f"-I{path}" for path in (HOOKS, folder) if path]
        return compiler.clang(unit(code), EMIT_IR + includes, target).decode()

    def build() -> bytes:
        plain, missing = build_what_is_needed(kernel, entry, emit_ir)
        return pickle.dumps(_build_with_hooks(plain, kernel, target, missing))

    included = re.findall(r'#\s*include\s*[<"]([^">]+)', kernel.source)
    if folder and any(os.path.exists(folder / header) for header in included):
        return pickle.loads(build())  # the cache's key would miss a change to those files
    rewriter = digest(Path(__file__).parent)
    return pickle.loads(cache.cached(f"{compiler.fingerprint()} {target} {rewriter} {unit(kernel)}", build))


def _build_with_hooks(text: str, kernel: Kernel, target: str, missing_headers: list[str]) -> Instrumented:
    debug = ir.DebugInfo(text)
    # An optimiser that trusted these could read through a pointer that is only a slot's number.
    text = re.sub(r" dereferenceable(_or_null)?\(\d+\)", "", text)
    scopes = {match[1]: ir.debug_node(match[0].split("\n", 1)[0]) for match in DEFINITION.finditer(text)}
    machinery = {
        name
        for name, scope in scopes.items()
        if re.search(r"(engine/cpu/|engine/common_|check/cuda/)include/wb/|<launch>|^$", debug.file(scope))
    }
    main_file = file_name(kernel.label)
    arrays = _arrays(text, debug, main_file)
    addresses = {symbol: slot_address(FIRST_ARRAY_SLOT + i) for i, symbol in enumerate(arrays)}
    module = Module(debug, main_file, kernel.source.split("\n"), scopes.keys() - machinery, addresses)

    [entry] = re.findall(rf"^@wb_kernel = .* ptr @({ir.NAME})", text, re.M)
    if debug.file(scopes.get(entry, "")) != main_file:
        raise InputError(f"The kernel's body is not in {kernel.label}. Check the file that holds it.")
    parameters = debug.parameters(scopes[entry])

    text = DEFINITION.sub(lambda m: m[0] if m[1] in machinery else rewrite_function(module, m[0]), text)
    dropped = re.compile(r"!|\s*#dbg_|@wb_arrays = ")
    lines = [
        ir.without_metadata(re.sub(r"^declare !dbg !\d+", "declare", line))
        for line in text.split("\n")
        if not dropped.match(line)
    ]
    rows = [f"{{ptr, i64}} {{ptr @{symbol}, i64 {size_of(kind)}}}" for symbol, (kind, _) in arrays.items()]
    rows.append("{ptr, i64} zeroinitializer")
    lines.append(f"@wb_arrays = internal constant [{len(rows)} x {{ptr, i64}}] [{', '.join(rows)}]")
    hooked = "\n".join([*lines, *sorted(module.declarations)])
    library = compiler.link(compiler.clang(hooked, ["-xir", "-c"], target), target)
    names = [name for _, name in arrays.values()]
    return Instrumented(library, parameters, names, module.thresholds, missing_headers)


def _arrays(text: str, debug: ir.DebugInfo, main_file: str) -> dict[str, tuple[str, str]]:
    """The type and source name of each shared or global variable of the reader's, by symbol."""
    found = {}
    for match in re.finditer(rf"^@({ir.NAME}) = [\w ]*?(?:global|constant) (.*)", text, re.M):
        variable = debug.field(ir.debug_node(match[2]), "var")
        if debug.file(variable) == main_file and debug.field(variable, "name") and match[2][0] in "[%":
            found[match[1]] = (ir.typed(match[2])[0], debug.field(variable, "name"))
        elif match[1].endswith(("wb_dynamic_shared", 'wb_dynamic_shared"')):
            found[match[1]] = (ir.typed(match[2])[0], "the dynamic shared memory")
    return dict(list(found.items())[:ARRAY_LIMIT])

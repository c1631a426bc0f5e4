"""Build a kernel so that it follows the true value of every integer: compile to IR, add hooks, compile on."""

import functools
import pickle
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from truesize import source
from truesize.check.instrument import header_cache
from truesize.check.instrument.dataflow import Flow
from truesize.check.instrument.emitter import Module, Site, size_of
from truesize.check.instrument.flags import NO_FLAGS, Flags, inside
from truesize.check.instrument.header_cache import Compiled
from truesize.check.instrument.hooks import FIRST_ARRAY_SLOT, slot_address
from truesize.check.instrument.lines import Sources
from truesize.check.instrument.rewrite import rewrite_function
from truesize.code import Kernel
from truesize.engine import cache
from truesize.engine.cpu import clang, ir, zig
from truesize.engine.cpu.symbols import BY_VALUE, Symbols
from truesize.engine.unit import digest, translation_unit
from truesize.errors import InputError

T = TypeVar("T")
ARRAY_LIMIT = 64
HOOKS = Path(__file__).parent / "include"
OUR_FOLDERS = tuple(f"{folder}/" for folder in (HOOKS, *clang.INCLUDES, zig.FOLDER))
DEBUG_DATA = ["-g", "-fdebug-compilation-dir=."]
DYNAMIC_SHARED = "the dynamic shared memory"
ANNOTATED = "llvm.global.annotations"  # wb/trace.h annotates each __constant__


@dataclass(frozen=True)
class Array:
    """A shared or global variable, which lives in a slot so that its bounds are checked."""

    symbol: str
    kind: str
    name: str
    is_shared: bool = True
    unset_fields: tuple[tuple[int, str], ...] = ()  # of a __constant__ with no value: offsets and types


@dataclass(frozen=True)
class Instrumented:
    library: bytes
    sources: Sources
    name: str
    parameters: list[ir.Variable]
    arrays: list[Array]  # by slot
    thresholds: set[int]  # the constants that the reader's code compares with
    unsupported: list[str]  # what the kernel holds that cannot run here
    sites: list[Site]
    takes_tickets: bool
    missing_headers: tuple[str, ...] = ()


def instrument(
    kernel: Kernel, name: str | None, target: str = clang.HOST, values: Mapping[str, bytes] = {}
) -> Instrumented:
    """With our own headers. `values` are those that some of its variables start with, by their symbols."""
    flags = Flags((("-iquote", str(kernel.include_folder)),))
    plain = emit_ir(kernel, kernel.entry(name), flags, target)
    if values:
        text = plain.output.decode()
        for symbol, value in values.items():
            text = with_value(text, symbol, value)
        plain = replace(plain, packed=zlib.compress(text.encode(), 1))
    return with_hooks(kernel, plain, target)


def with_value(module: str, symbol: str, value: bytes) -> str:
    """The module, with this variable starting as these bytes."""
    old = Symbols(module).parts[symbol]
    start, end = old[: old.index(" global ")], old[old.rindex(", align ") :]
    escaped = "".join(f"\\{byte:02X}" for byte in value)
    return module.replace(old, f'{start} global [{len(value)} x i8] c"{escaped}"{end}', 1)


def emit_ir(kernel: Kernel, entry: str, flags: Flags, target: str = clang.HOST) -> Compiled:
    # The user's macros come after our headers, whose names they would otherwise disturb.
    text = flags.directives + translation_unit(
        [], source.for_cpu(kernel.source), kernel.label, f"WB_TRACE({entry})"
    )
    headers = ["wb/trace.h", *source.implied_headers(kernel.all_texts())]
    prepared = {path: source.for_cpu(header) for path, header in kernel.included_files().items()}
    return our_ir(headers, text, flags, target, prepared)


def our_ir(
    headers: list[str],
    text: str,
    flags: Flags = NO_FLAGS,
    target: str = clang.HOST,
    replaced: Mapping[Path, str] = {},
) -> Compiled:
    """`replaced` gives the text to read in place of some of the user's files."""
    beside, folders = flags.values("-iquote"), flags.values("-I", "-isystem")
    arguments = [*clang.TO_IR, *DEBUG_DATA, *(f"-I{folder}" for folder in folders)]
    files = {}
    if beside:
        files["own"] = text.encode(errors="replace")
        text, options = inside(beside[0])
        arguments += options
    for number, (path, header) in enumerate(replaced.items()):
        files[f"{number}.h"] = header.encode(errors="replace")
        arguments += ["-Xclang", "-remap-file", "-Xclang", f"{path};{number}.h"]

    def run(listing: list[str]) -> bytes:
        with ThreadPoolExecutor() as meanwhile:
            meanwhile.submit(_rare_cases, target)  # the link will want them
            return clang.run_after(headers, ["-w", f"-I{HOOKS}"], text, arguments + listing, target, files)

    key = f"{_fingerprint()} {target} {arguments} {headers} {text} {files}"
    return header_cache.compiled(key, run, [*beside, *folders], unchanging=OUR_FOLDERS)


def with_hooks(kernel: Kernel, plain: Compiled, target: str = clang.HOST) -> Instrumented:
    sources = Sources([kernel], plain.headers)

    def build() -> Instrumented:
        text = plain.output.decode()
        debug, symbols = ir.DebugInfo(text), Symbols(text)
        entry = symbols.kernel
        if not symbols.is_defined(entry):
            raise InputError(f"The kernel's body is not in {kernel.label}. Check the file that holds it.")
        reached = symbols.reached_from([entry])
        arrays = arrays_among(reached, symbols, debug, sources)
        functions = hookable(symbols, debug)
        module = module_of(debug, sources, functions, arrays)
        sites = module.sites = []
        library = link(rewritten(text, symbols, module), arrays, module.declarations, len(sites), target)
        has_ptx = any("wb10inline_ptx" in name for name in reached)
        scope = ir.debug_node(symbols.head(entry))
        name, parameters = debug.field(scope, "name"), parameters_of(scope, debug, sources)
        unsupported = ["inline PTX (asm) without CUDA's own headers"] if has_ptx else []
        return Instrumented(
            library,
            sources,
            name,
            parameters,
            arrays,
            module.thresholds,
            unsupported,
            sites,
            module.takes_tickets,
        )

    return cached(f"{target} {plain.digest} {sources.digest}", build)


def cached(key: str, build: Callable[[], T]) -> T:
    """For whatever depends on the instrumenter's own code."""
    return pickle.loads(cache.cached(f"{_fingerprint()} {key}", lambda: pickle.dumps(build())))


@functools.cache
def _fingerprint() -> str:
    """With our folder, since IR names its headers by their paths, and `hookable` goes by those."""
    return f"{clang.fingerprint()} {HOOKS} {digest(Path(__file__).parents[1])}"


def hookable(symbols: Symbols, debug: ir.DebugInfo) -> dict[str, str]:
    """The functions of a module built on our headers, without the hooks and what runs the threads."""
    machinery = (*(f"{folder}wb/" for folder in OUR_FOLDERS), "<launch>")
    files = {name: debug.file(ir.debug_node(symbols.head(name))) for name in symbols.functions}
    return {
        name: symbols.parts[name] for name, file in files.items() if file and not file.startswith(machinery)
    }


def module_of(
    debug: ir.DebugInfo, sources: Sources, functions: dict[str, str], arrays: list[Array]
) -> Module:
    addresses = {array.symbol: slot_address(slot) for slot, array in enumerate(arrays, FIRST_ARRAY_SLOT)}
    return Module(debug, sources, Flow(functions), set(functions), addresses)


def rewritten(text: str, symbols: Symbols, module: Module) -> str:
    def with_its_hooks(part: re.Match[str]) -> str:
        if part[1] and part[1].startswith("_ZN2wb4callI"):  # a hooked kernel takes a struct by its address
            return BY_VALUE.sub("", part[0])
        return rewrite_function(module, part[0]) if part[1] in module.instrumented else part[0]

    return ir.without_debug_data(symbols.replace_parts(text, with_its_hooks))


def arrays_among(
    names: Iterable[str], symbols: Symbols, debug: ir.DebugInfo, sources: Sources
) -> list[Array]:
    arrays = []
    constants = symbols.references(ANNOTATED) if ANNOTATED in symbols.parts else []
    for symbol in names:
        if kind := symbols.variable_type(symbol):
            variable = debug.field(ir.debug_node(symbols.parts[symbol]), "var")
            name = debug.field(variable, "name")
            if "wb_dynamic_shared" in symbol:
                arrays.append(Array(symbol, kind, DYNAMIC_SHARED))
            elif symbol in constants and (fields := unset_fields(symbols, symbol)):
                arrays.append(Array(symbol, kind, name, False, fields))
            elif name and debug.file(variable) in sources and kind[0] in "[%":
                arrays.append(Array(symbol, kind, name))
    return arrays


def unset_fields(symbols: Symbols, constant: str) -> tuple[tuple[int, str], ...]:
    """Empty if the source gives it a value other than zero."""
    kind = symbols.variable_type(constant)
    value = symbols.parts[constant].partition(f" {kind} ")[2]
    is_unset = re.match(r"(zeroinitializer|undef|null|0|0\.0+e\+00)(,|$)", value)
    return tuple(_fields(symbols, kind, 0)) if is_unset else ()


def _fields(symbols: Symbols, kind: str, start: int) -> Iterator[tuple[int, str]]:
    kind = symbols.types.get(kind, kind)
    if repeated := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
        members = [repeated[2]] * int(repeated[1])
    elif struct := re.fullmatch(r"<?{(.*)}>?", kind):
        members = ir.split(struct[1])
    else:
        yield start, kind
        return
    for member in members:
        size, alignment = symbols.layout(member)
        start += 0 if kind.startswith("<{") else -start % alignment
        yield from _fields(symbols, member, start)
        start += size


def parameters_of(scope: str, debug: ir.DebugInfo, sources: Sources) -> list[ir.Variable]:
    file = debug.file(scope)
    return [replace(found, line=sources.number(file, found.line)) for found in debug.parameters(scope)]


def _with_hooks_optional(text: str) -> str:
    """Hooks are marked as used so that they reach the IR. Compiling the uncalled ones would be slow."""
    hooks = set(re.findall(r"^define linkonce_odr [^@\n]*@(wb_\w+)\(", text, re.M))

    def without_hooks(used: re.Match[str]) -> str:
        kept = [entry for entry in used[2].split(", ") if entry.removeprefix("ptr @") not in hooks]
        return f"{used[1]} [{len(kept)} x ptr] [{', '.join(kept)}]"

    listing = r"^(@llvm\.(?:compiler\.)?used = appending global) \[\d+ x ptr\] \[(.*)\]"
    return re.sub(listing, without_hooks, text, flags=re.M)


def link(
    text: str, arrays: list[Array], declarations: set[str], site_count: int, target: str = clang.HOST
) -> bytes:
    if len(arrays) > ARRAY_LIMIT:
        raise InputError(f"A kernel may use {ARRAY_LIMIT} shared and global arrays, not {len(arrays)}.")
    rows = [f"{{ptr, i64}} {{ptr @{array.symbol}, i64 {size_of(array.kind)}}}" for array in arrays]
    rows.append("{ptr, i64} zeroinitializer")
    table = f"@wb_arrays = protected constant [{len(rows)} x {{ptr, i64}}] [{', '.join(rows)}]"
    table += f"\n@wb_reached = protected global [{site_count + 1} x i8] zeroinitializer"
    text = re.sub(r"^@wb_arrays = .*", "", _with_hooks_optional(text), flags=re.M)
    # An optimiser that trusted these could read through a pointer that is only a slot's number.
    text = re.sub(r" dereferenceable(_or_null)?\(\d+\)", "", text)
    new = [
        line
        for line in sorted(declarations)
        if not re.search(rf"^declare .*{line.split()[2].split('(')[0]}\(", text, re.M)
    ]
    kernel = clang.run("\n".join([text, table, *new]), ["-w", "-xir", "-c"], target)
    return clang.link([kernel, _rare_cases(target)], target)


@functools.cache
def _rare_cases(target: str) -> bytes:
    """The hooks' slow paths. They are the same for every kernel, and would take most of its compile."""
    text = "#define WB_SLOW __attribute__((noinline))\n#include <wb/trace_memory.h>"
    return cached(f"{target} {text}", lambda: clang.run(text, ["-w", "-xc++", "-c", f"-I{HOOKS}"], target))

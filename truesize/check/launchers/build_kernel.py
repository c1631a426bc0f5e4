"""Build one kernel of a file that was compiled with the real headers, for an instrumented run."""

import functools
import re

from truesize.check.instrument import build
from truesize.check.instrument.build import DYNAMIC_SHARED, Array, Instrumented
from truesize.check.instrument.flags import Flags
from truesize.check.instrument.header_cache import Compiled
from truesize.check.instrument.lines import Sources
from truesize.check.launchers import cuda_mode
from truesize.check.launchers.headers import Headers
from truesize.check.launchers.retarget import Retargeted, renamed
from truesize.code import Kernel
from truesize.engine.cpu import ir, symbols
from truesize.engine.cpu.symbols import Symbols
from truesize.engine.unit import COMMON_INCLUDE, translation_unit
from truesize.errors import InputError
from truesize.launch import SHARED_BYTES_LIMIT

NAMING = """#include "{signature}"
template <class... WbTypes> constexpr auto wb_named(void (*kernel)(WbTypes...)) {{ return kernel; }}
extern "C" {{
__device__ auto wb_kernel = wb_named(&{entry});
__device__ auto wb_signature = wb::describe(decltype(wb_named(&{entry}))());
}}"""
ENTRY = """extern "C" void wb_thread(const uint64_t* args);
static void wb_enter() { wb_thread(wb::launch->args); }
WB_TRACE_BLOCKS(wb_enter)"""


def instrument_named(kernel: Kernel, entry: str, flags: Flags) -> Instrumented:
    """The kernel that --kernel names, which --args will call."""
    naming = NAMING.format(signature=COMMON_INCLUDE / "wb/signature.h", entry=entry)
    unit = translation_unit([], kernel.source, kernel.label, naming)
    device = cuda_mode.compile_unit(unit, kernel.label, cuda_mode.DEVICE, flags)
    sources = Sources([kernel], Headers(flags).users_own(device.headers))

    def make() -> Instrumented:
        parts, _ = parsed(device)
        symbol = parts.kernel
        if not parts.is_defined(symbol):
            raise InputError(f"The kernel's body is not in {kernel.label}. Check the file that holds it.")
        return _build(device, symbol, sources)

    return build.cached(f"{device.digest} {sources.digest}", make)


def instrument_launched(
    device: Compiled, symbol: str, sources: Sources, is_needed: bool
) -> Instrumented | None:
    """None for a library's kernel that runs none of the user's code, unless its results are needed."""

    def make() -> Instrumented | None:
        parts, debug = parsed(device)
        files = (debug.file(ir.debug_node(parts.head(name))) for name in parts.reached_from([symbol]))
        return (
            _build(device, symbol, sources) if is_needed or any(file in sources for file in files) else None
        )

    return build.cached(f"{device.digest} {symbol} {sources.digest} {is_needed}", make)


@functools.lru_cache(maxsize=2)
def _parsed(packed: bytes) -> tuple[Symbols, ir.DebugInfo]:
    text = Compiled(packed, []).output.decode()
    return Symbols(text), ir.DebugInfo(text)


def parsed(compiled: Compiled) -> tuple[Symbols, ir.DebugInfo]:
    return _parsed(compiled.packed)


def argument_sizes(device: Symbols, kernel: str) -> list[int]:
    """In bytes. Negative for an argument that does not fit a word, or is a struct, and so goes by address."""
    sizes = []
    for parameter in symbols.parameters(device.head(kernel)):
        struct = symbols.passed_by_value(parameter)
        size = device.layout(struct or ir.typed(parameter)[0])[0]
        sizes.append(-size if struct or size > 8 else size)
    return sizes


def _build(device: Compiled, symbol: str, sources: Sources) -> Instrumented:
    parts, debug = parsed(device)
    kernel = Retargeted(parts, [symbol, "wb_signature"])
    text = "\n".join([*kernel.parts.values(), *kernel.support.adapters])
    moved = Symbols(f"{kernel.types}\n{text}")
    arrays = _arrays(kernel, moved, debug, sources)
    module = build.module_of(debug, sources, {name: moved.parts[name] for name in moved.functions}, arrays)
    sites = module.sites = []

    unit = f'#line 1 "<support>"\n{kernel.support.source}\n#line 1 "<launch>"\n{ENTRY}\n'
    support_text = build.our_ir(["ptx.h"], unit).output.decode()
    support, support_debug = Symbols(support_text), ir.DebugInfo(support_text)
    support_module = build.module_of(support_debug, sources, build.hookable(support, support_debug), [])
    module.instrumented |= support_module.instrumented

    declared_twice = [name for name in moved.parts if name in support.parts] + ["wb_thread"]
    joined = [
        build.rewritten(support_text, support, support_module),
        kernel.types,
        build.rewritten(text, moved, module),
        _thread(moved.head(renamed(symbol)), renamed(symbol), argument_sizes(parts, symbol)),
    ]
    for name in declared_twice:
        joined[0] = re.sub(rf"^declare .*@{re.escape(name)}\(.*", "", joined[0], flags=re.M)
    library = build.link(
        "\n".join(joined), arrays, module.declarations | support_module.declarations, len(sites)
    )
    scope = ir.debug_node(parts.head(symbol))
    name, parameters = debug.field(scope, "name"), build.parameters_of(scope, debug, sources)
    return Instrumented(
        library,
        sources,
        name,
        parameters,
        arrays,
        module.thresholds,
        kernel.support.unsupported,
        sites,
        module.takes_tickets,
    )


def _arrays(kernel: Retargeted, moved: Symbols, debug: ir.DebugInfo, sources: Sources) -> list[Array]:
    """Besides the user's arrays, whatever a run may change: a slot starts afresh for each."""
    arrays = {array.symbol: array for array in build.arrays_among(moved.parts, moved, debug, sources)}
    heads = {renamed(name): kernel.device.head(name) for name in kernel.reached}
    for symbol in moved.parts:
        variable = debug.field(ir.debug_node(moved.head(symbol)), "var")
        if variable and re.match(r"\S+ = internal global ", moved.parts[symbol]):
            kind, name = moved.variable_type(symbol), debug.field(variable, "name")
            is_constant = (
                "addrspace(4) externally_initialized" in heads[symbol] and debug.file(variable) in sources
            )
            fields = build.unset_fields(moved, symbol) if is_constant else ()
            arrays[symbol] = Array(symbol, kind, name, "addrspace(3)" in heads[symbol], fields)
    dynamic = Array("wb_dynamic_shared", f"[{SHARED_BYTES_LIMIT} x i8]", DYNAMIC_SHARED)
    return [*arrays.values(), *([dynamic] if kernel.has_dynamic_shared else [])]


def _thread(head: str, kernel: str, sizes: list[int]) -> str:
    """Calls the kernel with arguments that come in 8-byte words."""
    lines, passed = [], []
    for i, (parameter, size) in enumerate(zip(symbols.parameters(head), sizes, strict=True)):
        kind = ir.typed(parameter)[0]
        if size < 0:
            lines.append(f"%at{i} = alloca [{-size} x i8], align 64")
        else:
            lines.append(f"%at{i} = getelementptr i64, ptr %args, i64 {i}")
        lines.append(
            f"call void @wb_take_argument(i64 {i}, ptr {f'%at{i}' if size < 0 else 'null'}, i64 {abs(size)})"
        )
        if symbols.passed_by_value(parameter):
            passed.append(f"ptr %at{i}")
        else:
            lines.append(f"%value{i} = load {kind}, ptr %at{i}, align 1")
            passed.append(f"{kind} %value{i}")
    lines += [f"call void @{kernel}({', '.join(passed)})", "ret void"]
    return "define hidden void @wb_thread(ptr %args) {\n  " + "\n  ".join(lines) + "\n}"

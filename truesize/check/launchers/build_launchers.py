"""Build a file's launchers, instrumented, into a library that runs on the CPU."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from truesize.check.instrument import build as instrument
from truesize.check.instrument import ir
from truesize.check.instrument.emitter import is_quiet
from truesize.check.instrument.flags import Flags
from truesize.check.instrument.header_cache import Compiled
from truesize.check.instrument.lines import Sources
from truesize.check.instrument.rewrite_host import rewrite_host_function
from truesize.check.instrument.symbols import Symbols
from truesize.check.launchers import cuda_mode
from truesize.check.launchers.build_kernel import argument_sizes, parsed
from truesize.check.launchers.headers import Headers
from truesize.code import Code, Kernel
from truesize.engine.cpu import clang, zig
from truesize.engine.unit import file_name, translation_unit
from truesize.errors import CompileError, InputError

RUNTIME = Path(__file__).parent / "runtime"
LIMITS = {"kernels": 4096, "device variables": 64, "parameters": 128}  # as in wb/trace_host.h
NEEDS_TORCH = re.compile(r"_Z\w{0,4}?(2at|3c10|5torch|6caffe2|2wb6tensor)|aoti_torch")
DOES_NOTHING = re.compile(r"cublas(?!Lt)[A-Z]\w*")


@dataclass(frozen=True)
class Unit:
    host: Compiled
    device: Compiled | None  # None for plain C++


@dataclass(frozen=True)
class OnDevice:
    device: Compiled
    symbol: str


@dataclass(frozen=True)
class Launchers:
    library: bytes
    sources: Sources
    kernels: list[OnDevice]
    variables: list[OnDevice]
    outside: list[str]  # the symbols that other libraries must supply
    thresholds: set[int]
    torch_library: str | None
    calls: list[Code]


def build_launchers(
    file: Kernel, calls: Sequence[Code], flags: Flags, linked: Sequence[tuple[Path, Flags]]
) -> Launchers:
    """Call i becomes the function `wb_call_i`."""
    headers = Headers(flags)
    texts = [(_with_calls(file, calls), file.label, flags, True)]
    texts += [
        (f'#include "{path}"\n', path.name, own, path.suffix in (".cu", ".cuh")) for path, own in linked
    ]
    library_flags = Flags(tuple(("-isystem", str(folder)) for folder in headers.system_folders))
    with ThreadPoolExecutor(2) as meanwhile:
        hooks = meanwhile.submit(_hooks)
        runtime = meanwhile.submit(_runtime, "cuda.cpp", library_flags)
        units = [Unit(*cuda_mode.compile_both(*text)) for text in texts]
    read = [path for unit in units for part in (unit.host, unit.device) if part for path in part.headers]
    sources = Sources([file, *calls], headers.users_own(dict.fromkeys(read)))

    def build_objects() -> "_Builder":
        return _Builder(units, sources, [f"wb_call_{i}" for i in range(len(calls))])

    digests = [part.digest for unit in units for part in (unit.host, unit.device) if part]
    built = instrument.cached(f"{digests} {sources.digest}", build_objects)
    objects, torch_library = [*built.objects, hooks.result(), runtime.result()], None
    if headers.torch and any(map(NEEDS_TORCH.match, built.outside)):
        objects.append(_runtime("pytorch.cpp", library_flags))
        torch_library = str(headers.torch.parent / "lib/libtorch_cpu.so")
    files = {f"{i}.o": code for i, code in enumerate(objects)}
    try:
        library = zig.run(["ld.lld", "-shared", "-Bsymbolic", "--eh-frame-hdr", *files], files)
    except zig.Failed as errors:
        raise CompileError(f"The files cannot be linked:\n{errors!s:.2000}") from None
    return Launchers(
        library,
        sources,
        built.kernels,
        built.variables,
        built.outside,
        built.thresholds,
        torch_library,
        list(calls),
    )


def _with_calls(file: Kernel, calls: Sequence[Code]) -> str:
    functions = ["#include <wb/tensors.h>"] if any("wb::tensor" in call.source for call in calls) else []
    for i, call in enumerate(calls):
        functions.append(f'extern "C" __attribute__((visibility("default"))) void wb_call_{i}(int64_t n) {{')
        functions.append(f'#line 1 "{file_name(call.label)}"\n{call.source}\n;}}')
    return translation_unit(["wb/arguments.h"], file.source, file.label, "\n".join(functions))


def _hooks() -> bytes:
    flags = ["-w", "-xc++", "-c", "-O1", f"-I{instrument.HOOKS}", f"-I{Path(__file__).parent / 'include'}"]
    return instrument.cached("host hooks", lambda: clang.run("#include <wb/trace_host.h>", flags))


def _runtime(name: str, flags: Flags) -> bytes:
    return cuda_mode.compile_unit(
        (RUNTIME / name).read_text(), f"our {name}, once", cuda_mode.OBJECT, flags
    ).output


class _Builder:
    """Keeps what the calls reach in each unit, adds the hooks, and compiles it."""

    def __init__(self, units: list[Unit], sources: Sources, roots: list[str]) -> None:
        self.kernels: list[OnDevice] = []
        self.variables: list[OnDevice] = []
        self.outside: list[str] = []
        self.thresholds: set[int] = set()
        texts = [_plain(unit.host.output.decode()) for unit in units]
        modules = [Symbols(text) for text in texts]
        kept = _reached(modules, roots)
        debugs = [ir.DebugInfo(text) for text in texts]
        hooked = [
            {
                name: module.parts[name]
                for name in names
                if module.parts[name].startswith("define ")
                and not is_quiet(debug.file(ir.debug_node(module.head(name))), sources)
            }
            for module, names, debug in zip(modules, kept, debugs, strict=True)
        ]
        self.objects = []
        for i, (unit, symbols, names) in enumerate(zip(units, modules, kept, strict=True)):
            module = instrument.module_of(debugs[i], sources, hooked[i], [])
            module.instrumented.update(*hooked)
            parts = {name: symbols.parts[name] for name in names}
            parts |= {name: rewrite_host_function(module, text) for name, text in hooked[i].items()}
            self.thresholds |= module.thresholds
            lines = re.findall(r"^(?:target |attributes #|%).*", texts[i], re.M)
            lines += [self._bound_late(symbols, name, text) for name, text in parts.items()]
            lines += self._setup(i, len(units), unit, symbols, names)
            lines += [line for line in module.declarations if re.findall(r"@([^(]*)", line)[0] not in parts]
            text = ir.without_debug_data("\n".join(lines))
            self.objects.append(clang.run(text + _hook_declarations(text), ["-w", "-xir", "-c", "-O0"]))
        for what, count in (("kernels", len(self.kernels)), ("device variables", len(self.variables))):
            if count > LIMITS[what]:
                raise InputError(f"A call may reach {LIMITS[what]} {what}, not {count}.")

    def _bound_late(self, symbols: Symbols, name: str, text: str) -> str:
        """A symbol that nothing defines matters only if the launcher gets to it. It is then named."""

        def is_outside(symbol: str) -> bool:
            is_ours = symbol.startswith(("wb_", "llvm.")) or symbol not in symbols.parts
            return (
                not is_ours and not symbols.is_defined(symbol) and " thread_local" not in symbols.head(symbol)
            )

        if is_outside(name) and DOES_NOTHING.fullmatch(name):
            label = f'@{name}.name = private constant [{len(name) + 1} x i8] c"{name}\\00"'
            body = f"  call void @wb_left_out(ptr @{name}.name)\n  ret i32 0"
            return f"{label}\ndefine weak i32 @{name}(...) {{\n{body}\n}}"
        if is_outside(name):
            text = re.sub(r" (dso_local|hidden|extern_weak)\b|(?<= =) external\b| !dbg !\d+", "", text)
            return re.sub(r"^(declare|\S+ =)", r"\1 extern_weak", text)
        lines = []
        for line in text.split("\n"):
            if re.match(r"  \S", line) and not re.search("= (phi|landingpad) ", line):
                for symbol in filter(is_outside, re.findall(rf"@({ir.NAME})", line)):
                    if symbol not in self.outside:
                        self.outside.append(symbol)
                    lines.append(f"  call void @wb_needs(ptr @{symbol}, i64 {self.outside.index(symbol)})")
            lines.append(line)
        return "\n".join(lines)

    def _setup(self, index: int, count: int, unit: Unit, symbols: Symbols, kept: list[str]) -> list[str]:
        """What a program does as it starts: list its kernels, and initialise its variables."""
        tables, calls = [], []
        listing = symbols.parts.get("__cuda_register_globals", "")
        pattern = rf"@__cudaRegister(Function|Var)\(ptr %0, ptr @({ir.NAME}), ptr @(\d+)"
        for what, name, label in re.findall(pattern, listing):
            assert unit.device
            device, symbol = parsed(unit.device)[0], re.findall(r'c"(.*)\\00"', symbols.parts[label])[0]
            symbol = symbol if symbol in device.parts else f'"{symbol}"'
            if name not in kept or symbol not in device.parts:
                continue
            if what == "Var":
                self.variables.append(OnDevice(unit.device, symbol))
                size = symbols.layout(symbols.variable_type(name))[0]
                calls.append(f"@wb_register_variable(ptr @{name}, i64 {size})")
                continue
            self.kernels.append(OnDevice(unit.device, symbol))
            sizes = [f"i32 {size}" for size in [*argument_sizes(device, symbol), 0]]
            if len(sizes) > LIMITS["parameters"]:
                raise InputError(f"A kernel may have {LIMITS['parameters'] - 1} parameters.")
            tables.append(f"@sizes.{label} = private constant [{len(sizes)} x i32] [{', '.join(sizes)}]")
            calls.append(f"@wb_register_kernel(ptr @{name}, ptr @sizes.{label})")
        calls += [f"@{name}()" for name in _initialisers(symbols) if name in kept]
        calls += [f"@wb_setup_{index + 1}()"] if index + 1 < count else []
        body = "".join(f"  call void {call}\n" for call in calls)
        return [*tables, f"define void @wb_setup_{index}() {{\n{body}  ret void\n}}"]


def _plain(text: str) -> str:
    text = re.sub(r"\n +to label ", " to label ", ir.without_orderings(text))
    return re.sub(r",? comdat(\([^()]*\))?(?=[ ,\n])", "", text)


def _initialisers(symbols: Symbols) -> list[str]:
    return [name for name in symbols.functions if name.startswith("__cxx_global_var_init")]


def _reached(modules: list[Symbols], roots: list[str]) -> list[list[str]]:
    """An initialiser is kept only with its variable, so that nothing is registered with Python or PyTorch."""
    wanted = [set(roots) for _ in modules]
    while True:
        kept = [module.reached_from(sorted(names)) for module, names in zip(modules, wanted, strict=True)]
        undefined = {
            name
            for module, names in zip(modules, kept, strict=True)
            for name in names
            if not module.is_defined(name)
        }
        before = sum(map(len, wanted))
        for module, names, more in zip(modules, kept, wanted, strict=True):
            variables = {
                name for name in names if module.is_defined(name) and " global " in module.head(name)
            }
            variables.add("_ZStL8__ioinit")  # opens std::cout
            more |= {
                name for name in _initialisers(module) if variables.intersection(module.references(name))
            }
            more |= {name for name in undefined if name in module.parts and module.is_defined(name)}
        if sum(map(len, wanted)) == before:
            return kept


def _hook_declarations(text: str) -> str:
    known = set(re.findall(r"^(?:declare|define) [^@\n]*@(wb_\w+)", text, re.M))
    return "".join(
        f"\n@{name} = external hidden global i64"
        if name.endswith(("_tag", "_tags", "_caller"))
        else f"\ndeclare hidden void @{name}()"
        for name in sorted(set(re.findall(r"@(wb_\w+)", text)) - known)
    )

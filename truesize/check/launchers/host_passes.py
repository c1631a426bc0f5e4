"""From the IR of a launcher's files to instrumented objects, in the four passes that PASSES lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from truesize.check.instrument.build import module_of
from truesize.check.instrument.emitter import is_quiet
from truesize.check.instrument.header_cache import Compiled
from truesize.check.instrument.hooks import KERNEL_LIMIT, PARAMETER_LIMIT, VARIABLE_LIMIT
from truesize.check.instrument.lines import Sources
from truesize.check.instrument.rewrite_host import rewrite_host_function
from truesize.check.launchers.build_kernel import argument_sizes, parsed
from truesize.engine.cpu import clang, ir
from truesize.engine.cpu.symbols import Symbols
from truesize.errors import InputError

DOES_NOTHING = re.compile(r"cublas(?!Lt)[A-Z]\w*")
COMPUTES = re.compile(r"cublas(?!Create|Destroy|[GS]et|Logger)")  # the last pointer is the result
# An exception that comes from none of these began inside a compiled library, by accident.
REFUSES = re.compile(
    r"__cxa_throw|.*torch(Check|InternalAssert)Fail|_ZN2at\d+check|_ZN3c10\d+(Throw|MessageLogger)"
)
PREAMBLE = re.compile(r"^(?:target |attributes #|%).*", re.M)  # the target, attributes and types
COMDAT = re.compile(r",? comdat(\([^()]*\))?(?=[ ,\n])")
LINKAGE = re.compile(r" (dso_local|hidden|extern_weak)\b|(?<= =) external\b")
REGISTRATION = re.compile(rf"@__cudaRegister(Function|Var)\(ptr %0, ptr @({ir.NAME}), ptr @(\d+)")


@dataclass(frozen=True)
class OnDevice:
    device: Compiled
    symbol: str


@dataclass
class Registry:
    """What the passes find. A running launcher refers to the items of these lists by number."""

    kernels: list[OnDevice] = field(default_factory=list)
    variables: list[OnDevice] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)  # the symbols that other libraries must supply
    thresholds: set[int] = field(default_factory=set)
    users_kernels: set[str] = field(default_factory=set)  # also those that no call reaches


class Unit:
    """The host's side of one source file."""

    def __init__(self, host: Compiled, device: Compiled | None) -> None:
        self.device = device  # None for plain C++
        text = ir.without_orderings(host.output.decode())
        self.text = COMDAT.sub("", re.sub(r"\n +to label ", " to label ", text))  # an instruction to a line
        self.symbols, self.debug = Symbols(self.text), ir.DebugInfo(self.text)
        self.kept: dict[str, str] = {}  # functions and variables by name, which the passes rewrite
        self.added: list[str] = []

    @property
    def initialisers(self) -> list[str]:
        return [name for name in self.symbols.functions if name.startswith("__cxx_global_var_init")]

    def is_outside(self, symbol: str) -> bool:
        """Whether this unit only declares it."""
        if symbol.startswith(("wb_", "llvm.")) or symbol not in self.symbols.parts:
            return False
        return not self.symbols.is_defined(symbol) and " thread_local" not in self.symbols.head(symbol)


@dataclass
class Program:
    units: list[Unit]
    sources: Sources
    roots: list[str]  # the functions that the checker calls
    registry: Registry = field(default_factory=Registry)


def keep_what_is_reached(program: Program) -> None:
    """An initialiser is kept only with its variable, so that nothing is registered with Python or PyTorch."""
    wanted = {unit: set(program.roots) for unit in program.units}
    while True:
        for unit, names in wanted.items():
            unit.kept = {name: unit.symbols.parts[name] for name in unit.symbols.reached_from(sorted(names))}
        undefined = {name for unit in wanted for name in unit.kept if not unit.symbols.is_defined(name)}
        more = {unit: names | _also_needed(unit, undefined) for unit, names in wanted.items()}
        if more == wanted:
            return
        wanted = more


def add_hooks(program: Program) -> None:
    """Follow the integers of every function but a library's."""

    def is_followed(unit: Unit, name: str) -> bool:
        file = unit.debug.file(ir.debug_node(unit.symbols.head(name)))
        return unit.kept[name].startswith("define ") and not is_quiet(file, program.sources)

    followed = {
        unit: {name: text for name, text in unit.kept.items() if is_followed(unit, name)}
        for unit in program.units
    }
    for unit, functions in followed.items():
        module = module_of(unit.debug, program.sources, functions, [])
        module.instrumented.update(*followed.values())  # a call into another unit carries its tags too
        unit.kept |= {name: rewrite_host_function(module, text) for name, text in functions.items()}
        unit.added += [
            line for line in module.declarations if re.findall("@([^(]*)", line)[0] not in unit.kept
        ]
        program.registry.thresholds |= module.thresholds


def bind_late(program: Program) -> None:
    """A symbol that nothing defines matters only if the launcher gets to it. It is then named."""
    for unit in program.units:
        for name, text in unit.kept.items():
            if not unit.is_outside(name):
                unit.kept[name] = "\n".join(_with_uses_tested(unit, text, program.registry.outside))
            elif DOES_NOTHING.fullmatch(name):
                unit.kept[name] = _stand_in(name)
            else:
                unit.kept[name] = _weakened(text)


def add_setup(program: Program) -> None:
    """What a program does as it starts: list its kernels, and initialise its variables."""
    for index, unit in enumerate(program.units):
        calls = list(_register(unit, program.registry))
        if unit.device:
            device, debug = parsed(unit.device)
            for name in device.functions:
                head = device.head(name)
                if " ptx_kernel " in head and debug.file(ir.debug_node(head)) in program.sources:
                    program.registry.users_kernels.add(name)
        calls += [f"@{name}()" for name in unit.initialisers if name in unit.kept]
        if unit is not program.units[-1]:
            calls.append(f"@wb_setup_{index + 1}()")
        body = "".join(f"  call void {call}\n" for call in calls)
        unit.added.append(f"define void @wb_setup_{index}() {{\n{body}  ret void\n}}")


PASSES = (keep_what_is_reached, add_hooks, bind_late, add_setup)


def instrumented_objects(
    sides: list[tuple[Compiled, Compiled | None]], sources: Sources, roots: list[str]
) -> tuple[list[bytes], Registry]:
    """`sides` has the IR of each file, for the host and for the device."""
    program = Program([Unit(host, device) for host, device in sides], sources, roots)
    for step in PASSES:
        step(program)
    return [_object_code(unit) for unit in program.units], program.registry


def _also_needed(unit: Unit, undefined: set[str]) -> set[str]:
    """The initialisers of its kept variables, and what it defines for other units."""
    symbols = unit.symbols
    variables = {name for name in unit.kept if symbols.is_defined(name) and " global " in symbols.head(name)}
    variables.add("_ZStL8__ioinit")  # opens std::cout
    initialisers = {name for name in unit.initialisers if variables.intersection(symbols.references(name))}
    return initialisers | {name for name in undefined if name in symbols.parts and symbols.is_defined(name)}


def _with_uses_tested(unit: Unit, text: str, outside: list[str]) -> Iterator[str]:
    for line in text.split("\n"):
        is_instruction = re.match(r"  \S", line)
        if is_instruction and not re.search("= (phi|landingpad) ", line):  # nothing may come before those
            for symbol in filter(unit.is_outside, re.findall(rf"@({ir.NAME})", line)):
                if symbol not in outside:
                    outside.append(symbol)
                yield f"  call void @wb_needs(ptr @{symbol}, i64 {outside.index(symbol)})"
                if REFUSES.match(symbol):
                    yield "  call void @wb_refusing()"
                pointers = re.findall(r"ptr (?:noundef )?(%\d+)", line)
                if DOES_NOTHING.fullmatch(symbol) and COMPUTES.match(symbol) and pointers:
                    yield f"  call void @wb_not_computed(ptr {pointers[-1]}, ptr @{symbol}.name)"
        yield line


def _stand_in(name: str) -> str:
    """A function that only says that it was called."""
    label = f'@{name}.name = private constant [{len(name) + 1} x i8] c"{name}\\00"'
    body = f"  call void @wb_left_out(ptr @{name}.name)\n  ret i32 0"
    return f"{label}\ndefine weak i32 @{name}(...) {{\n{body}\n}}"


def _weakened(declaration: str) -> str:
    """A weak symbol that is missing is null, and does not stop the library from loading."""
    bare = LINKAGE.sub("", re.sub(r" !dbg !\d+", "", declaration))
    return re.sub(r"^(declare|\S+ =)", r"\1 extern_weak", bare)


def _register(unit: Unit, registry: Registry) -> Iterator[str]:
    """Our own call for each kept kernel and device variable that clang would register with CUDA."""
    host = unit.symbols
    for what, name, label in REGISTRATION.findall(host.parts.get("__cuda_register_globals", "")):
        assert unit.device
        device = parsed(unit.device)[0]
        symbol = re.findall(r'c"(.*)\\00"', host.parts[label])[0]
        symbol = symbol if symbol in device.parts else f'"{symbol}"'
        if name not in unit.kept or symbol not in device.parts:
            continue
        if what == "Var":
            registry.variables.append(OnDevice(unit.device, symbol))
            yield f"@wb_register_variable(ptr @{name}, i64 {host.layout(host.variable_type(name))[0]})"
        else:
            registry.kernels.append(OnDevice(unit.device, symbol))
            sizes = [f"i32 {size}" for size in [*argument_sizes(device, symbol), 0]]
            if len(sizes) > PARAMETER_LIMIT:
                raise InputError(f"A kernel may have {PARAMETER_LIMIT - 1} parameters.")
            unit.added.append(f"@sizes.{label} = private constant [{len(sizes)} x i32] [{', '.join(sizes)}]")
            yield f"@wb_register_kernel(ptr @{name}, ptr @sizes.{label})"
    if len(registry.kernels) > KERNEL_LIMIT:
        raise InputError(f"A call may reach {KERNEL_LIMIT} kernels, not {len(registry.kernels)}.")
    if len(registry.variables) > VARIABLE_LIMIT:
        raise InputError(
            f"A call may reach {VARIABLE_LIMIT} device variables, not {len(registry.variables)}."
        )


def _object_code(unit: Unit) -> bytes:
    text = ir.without_debug_data("\n".join([*PREAMBLE.findall(unit.text), *unit.kept.values(), *unit.added]))
    known = set(re.findall(r"^(?:declare|define) [^@\n]*@(wb_\w+)", text, re.M))
    for hook in sorted(set(re.findall(r"@(wb_\w+)", text)) - known):
        is_variable = hook.endswith(("_tag", "_tags", "_caller"))
        text += (
            f"\n@{hook} = external hidden global i64" if is_variable else f"\ndeclare hidden void @{hook}()"
        )
    return clang.run(text, ["-w", "-xir", "-c", "-O0"])

"""One function of IR while it is rewritten: what is known about it, and the lines written so far."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from truesize.check.instrument.dataflow import Flow
from truesize.check.instrument.hooks import FLOAT_DATA, PLAIN, QUIET, place_of
from truesize.check.instrument.lines import Sources
from truesize.engine.cpu import ir
from truesize.engine.cpu.symbols import BY_VALUE

BITS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOAT_DIGITS = {"float": 24, "double": 53}
SIZES = {"float": 4, "double": 8, "ptr": 8} | {kind: bits // 8 for kind, bits in BITS.items()}
# Libraries do their own bit-twiddling on purpose. Only these parts compute with the caller's positions.
LIBRARY_THAT_COUNTS = re.compile(
    r"minmax\.h|convert\.h|torch_indices\.h|cooperative_groups|__algorithm/|wrappers/algorithm|stl_algo|std_abs\.h"
    r"|__clang_cuda_math\.h|/vector_(types|functions)\.h|/cuda_runtime\.h|TensorAccessor\.h|ceil_div\.h"
    r"|/KernelUtils\.|/DeviceUtils\.cuh|/block_(load|store)\.cuh"
)


def is_quiet(file: str, sources: Sources) -> bool:
    is_library = file not in sources and (not file or file.startswith(("/", "<")))
    return is_library and not LIBRARY_THAT_COUNTS.search(file)


def size_of(kind: str) -> str:
    return str(SIZES.get(kind) or f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)")


def _bit_field_widths(body: str) -> dict[str, int]:
    """By the `and` that cuts a value to fit the field. Each follows a load of the field's neighbours."""
    masks = re.findall(r"(%\d+) = load .*!dbg (!\d+).*\n  (%\d+) = and \w+ (%\d+), (\d+), !dbg \2\b", body)
    return {result: int(mask).bit_length() for loaded, _, result, value, mask in masks if value != loaded}


class Site(NamedTuple):
    """A place in the user's code that indexes, or writes through a pointer."""

    place: int
    writes: bool


@dataclass
class Module:
    debug: ir.DebugInfo
    sources: Sources
    flow: Flow
    instrumented: set[str]
    addresses: dict[str, int]  # of the arrays that live in slots
    declarations: set[str] = field(default_factory=set)
    thresholds: set[int] = field(default_factory=set)
    sites: list[Site] | None = None  # None where nobody asks which were reached
    takes_tickets: bool = False  # it uses an atomic's result, which rests on what other blocks did


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: str
    rest: str
    text: str
    is_signed: bool

    def two_operands(self, text: str | None = None) -> tuple[str, str, str]:
        first, second = ir.split(text or self.rest)
        return *ir.typed(first), second


class Emitter:
    def __init__(self, module: Module, definition: str) -> None:
        self.module = module
        self.head, body = definition.split("\n", 1)
        self.body = re.sub(rf"@({ir.NAME})", self._moved_to_slot, body)
        self.name = re.findall(rf"@({ir.NAME})\(", self.head)[0]
        self.file = module.debug.file(ir.debug_node(self.head))
        self.quiet = QUIET if is_quiet(self.file, module.sources) else 0
        self.allocas = {name: ir.split(rest)[0] for name, rest in re.findall(r"(%\d+) = alloca (.*)", body)}
        self.variables = {
            name: module.debug.variable(node)
            for name, node in re.findall(r"#dbg_declare\(ptr (%\d+), (!\d+)", body)
        }
        # A variable whose address goes nowhere keeps its tag in a twin, which the optimiser makes a register.
        other_uses = re.sub(
            r"(load \w+|store \w+ [^,]+), ptr %\d+|.*(= alloca |#dbg_|@llvm\.lifetime).*", r"\1", body
        )
        self.private = {name for name, kind in self.allocas.items() if kind in SIZES}
        self.private -= set(re.findall(r"%\d+", other_uses))
        self.labels_passed: set[str] = set()
        self.tags: dict[str, str] = {}
        # Without byval, since the caller makes the copy instead.
        self.out = [BY_VALUE.sub("", self.head)]
        self.place = 0
        self.bit_field_widths = _bit_field_widths(body)

    def _moved_to_slot(self, symbol: re.Match[str]) -> str:
        address = self.module.addresses.get(symbol[1])
        return f"inttoptr (i64 {address} to ptr)" if address else symbol[0]

    def locate(self, node: str) -> None:
        debug, sources = self.module.debug, self.module.sources
        number = sources.number(debug.file(node), debug.number(node, "line"))
        self.place = place_of(number, debug.number(node, "column")) if number else 0

    def value(self, expression: str) -> str:
        name = f"%wb{len(self.out)}"
        self.out.append(f"  {name} = {expression}")
        return name

    def hook(self, returns: str, name: str, *args: object) -> str:
        """Call a hook. Arguments are i64 unless they name their type, as in "ptr %3"."""
        listed = ", ".join(arg if re.match("ptr |double ", arg) else f"i64 {arg}" for arg in map(str, args))
        if returns == "void":
            self.out.append(f"  call void @wb_{name}({listed})")
            return PLAIN
        return self.value(f"call {returns} @wb_{name}({listed})")

    def mark_reached(self, writes: bool) -> None:
        if self.place and (sites := self.module.sites) is not None:
            self.out.append(f"  store i8 1, ptr getelementptr (i8, ptr @wb_reached, i64 {len(sites)})")
            sites.append(Site(self.place, writes))

    def is_used(self, value: str) -> bool:
        return len(re.findall(rf"{value}\b", self.body)) > 1

    def tag(self, value: str) -> str:
        return self.tags.get(value, PLAIN)

    def wide(self, kind: str, value: str) -> str:
        return value if kind == "i64" else self.value(f"sext {kind} {value} to i64")

    def tagged(self, kind: str, value: str) -> tuple[str, str]:
        return self.wide(kind, value), self.tag(value)

    def merged(self, values: list[str]) -> str:
        result = PLAIN
        for tag in sorted({self.tag(value) for value in values} - {PLAIN}):
            result = self.hook("i64", "merge", result, tag)
        return result

    def unless_unknown(self, tag: str, operands: list[str], is_float: bool = False) -> str:
        for each in sorted({self.tag(operand) for operand in operands} - {PLAIN}):
            tag = self.hook("i64", "keep_unknown", tag, each, FLOAT_DATA if is_float else 0)
        return tag

    def keep(self, instruction: Instruction) -> None:
        self.out.append(instruction.text)

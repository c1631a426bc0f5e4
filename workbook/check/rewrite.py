"""Add the hooks of wb/trace_*.h to one function of unoptimised IR.

The function still computes what it did. Beside each number, a second value carries its tag.
"""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from workbook.check import ir

# These mirror wb/trace_finding.h and wb/trace_values.h.
OPS = (
    "add",
    "sub",
    "mul",
    "shl",
    "div",
    "rem",
    "shr",
    "and",
    "or",
    "xor",
    "narrow",
    "sign",
    "to_float",
    "from_float",
)
EVENTS = (
    *("nothing", "overflow", "address", "comparison", "stored", "divisor", "out_of_bounds", "assertion"),
    *("step_cap", "zero_divisor", "null_pointer", "inline_ptx", "nested_launch"),
)
PLAIN, HIGH, SCRAMBLED = "0", "1", "2"
SIGNED, UNSIGNED, QUIET, ROTATION = 1, 2, 4, 8

BITS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOAT_DIGITS = {"float": 24, "double": 53}
SIZES = {"float": 4, "double": 8, "ptr": 8} | {kind: bits // 8 for kind, bits in BITS.items()}
# Promises of no overflow, which would let the optimiser remove the very thing that we look for.
PROMISES = re.compile(r"\b(?:nsw|nuw|nusw|exact|inbounds|nneg|disjoint|samesign) ")
# Headers do their own bit-twiddling on purpose. Only these compute with the caller's positions.
LIBRARY = re.compile(r"engine/include/|ziglang/lib/")
LIBRARY_THAT_COUNTS = re.compile(r"minmax\.h|convert\.h|cooperative_groups\.h|__algorithm/")
RECURRENCE = re.compile(r"\b(\w+)\s*(?:\*=|=[^;=]*(?:\b\1\s*\*|\*\s*\1\b))")  # h = h * 31 + c
ENDS_THE_KERNEL = dict.fromkeys(("__assert_fail", "__assert_rtn", "abort", "llvm.trap"), "assertion")
ENDS_THE_KERNEL |= {"_ZN2wb10inline_ptxEv": "inline_ptx", "_ZN2wb13nested_launchEv": "nested_launch"}


def slot_address(slot: int) -> int:
    return (slot << 56) + (1 << 55)


def size_of(kind: str) -> str:
    return str(SIZES.get(kind) or f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)")


@dataclass
class Module:
    debug: ir.DebugInfo
    main_file: str
    source_lines: list[str]
    instrumented: Set[str]
    addresses: dict[str, int]  # of the arrays that live in slots
    declarations: set[str] = field(default_factory=set)


class FunctionRewriter:
    def __init__(self, module: Module, definition: str) -> None:
        self.module = module
        self.head, body = definition.split("\n", 1)
        self.body = re.sub(rf"@({ir.NAME})", self._moved_to_slot, body)
        file = module.debug.file(ir.debug_node(self.head))
        self.quiet = QUIET if LIBRARY.search(file) and not LIBRARY_THAT_COUNTS.search(file) else 0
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
        self.shifted_right = set(re.findall(r"(%\d+) = [al]shr", body))
        self.labels_passed: set[str] = set()
        self.tags: dict[str, str] = {}
        self.out = [self.head]
        self.place, self.source_line = 0, ""

    def text(self) -> str:
        opening = re.search(rf"@{ir.NAME}\(", self.head)
        assert opening
        parameters = self.head[opening.end() : ir.after_brackets(self.head, opening.end() - 1) - 1]
        for index, parameter in enumerate(ir.split(parameters)):
            if not parameter.startswith(("ptr", "...")):
                self.tags[parameter.split()[-1]] = self.value(f"load i64, ptr {_argument_tag(index)}")
        for line in self.body.split("\n"):
            self._locate(ir.debug_node(line))
            self._instruction(ir.without_metadata(line))
        return "\n".join(self.out)

    def _moved_to_slot(self, symbol: re.Match[str]) -> str:
        address = self.module.addresses.get(symbol[1])
        return f"inttoptr (i64 {address} to ptr)" if address else symbol[0]

    def _locate(self, node: str) -> None:
        debug, lines = self.module.debug, self.module.source_lines
        number = debug.number(node, "line") if debug.file(node) == self.module.main_file else 0
        self.place, self.source_line = 0, ""
        if 0 < number <= len(lines):
            self.source_line = lines[number - 1]
            column = min(debug.number(node, "column"), 2047)
            self.place = number << 12 | column << 1 | ("blockIdx" in self.source_line)

    def _instruction(self, line: str) -> None:
        if label := re.match(r"(\d+):", line):
            self.labels_passed.add(f"%{label[1]}")
        parts = re.match(r"  (?:(%\d+) = )?(?:tail )?([a-z]+) (?:volatile )?(.*)", PROMISES.sub("", line))
        handler = HANDLERS.get(parts[2]) if parts else None
        if not parts or not handler:
            self.out.append(line)
            return
        instruction = Instruction(parts[1], parts[2], parts[3], parts[0], " nsw " in line)
        if tag := handler(self, instruction):
            self.tags[instruction.name] = tag

    # Emitting.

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

    def tag(self, value: str) -> str:
        return self.tags.get(value, PLAIN)

    def wide(self, kind: str, value: str) -> str:
        return value if kind == "i64" else self.value(f"sext {kind} {value} to i64")

    def tagged(self, kind: str, value: str) -> tuple[str, str]:
        return self.wide(kind, value), self.tag(value)

    def merged(self, values: list[str]) -> str:
        result = PLAIN
        for tag in {self.tag(value) for value in values} - {PLAIN}:
            result = self.hook("i64", "merge", result, tag)
        return result

    def keep(self, instruction: "Instruction") -> None:
        self.out.append(instruction.text)

    # One handler for each kind of instruction. It returns the tag of the result, if there is one.

    def binary(self, it: "Instruction") -> str | None:
        kind, a, b = it.two_operands()
        tag = None
        if kind in BITS:
            op = it.opcode[1:] if it.opcode[1:] in ("div", "rem", "shr") else it.opcode
            flags, tags = self.quiet, [self.tag(a), self.tag(b)]
            if op in ("div", "rem", "shr"):
                hook, flags = "quotient", flags | (SIGNED if it.opcode[0] in "sa" else UNSIGNED)
            elif op in ("and", "or", "xor"):
                hook, flags = "bitwise", flags | (ROTATION if {a, b} & self.shifted_right else 0)
            else:
                hook, flags = "arithmetic", flags | (SIGNED if it.is_signed else 0)
                if not it.is_signed:
                    tags = [self._literal_tag(op, kind, a, is_left=True), self._literal_tag(op, kind, b)]
            operands = (self.wide(kind, a), tags[0], self.wide(kind, b), tags[1])
            tag = self.hook("i64", hook, OPS.index(op), flags, BITS[kind], *operands, self.place)
        self.keep(it)  # after the hook, which stops a division by zero
        return tag

    def _literal_tag(self, op: str, kind: str, value: str, is_left: bool = False) -> str:
        """IR prints every literal as signed. In unsigned arithmetic, guess what its author meant."""
        if not re.fullmatch(r"-?\d+", value):
            return self.tag(value)
        number = int(value)
        is_odd_constant = number % 2 == 1 and number & (number + 1) != 0  # not a mask such as 1023
        if op in ("add", "mul") and is_odd_constant and abs(number) >= 2**20:
            return SCRAMBLED
        if op == "mul" and number % 2 == 1 and number >= 31 and RECURRENCE.search(self.source_line):
            return SCRAMBLED
        is_high = number < -(2**24) or (number < 0 and op == "sub" and is_left)
        return HIGH if is_high and kind == "i32" else PLAIN

    def float_operation(self, it: "Instruction") -> str:
        self.keep(it)
        return self.merged(re.findall(r"%\d+", it.rest))

    def compare(self, it: "Instruction") -> None:
        predicate, rest = it.rest.split(" ", 1)
        kind, a, b = it.two_operands(rest)
        if kind in BITS and not self.quiet:
            if predicate[1:] in ("gt", "le"):  # the hook thinks in terms of a < b
                a, b = b, a
            flags = {"s": SIGNED, "u": UNSIGNED}.get(predicate[0], 0)
            self.hook(
                "void", "compare", flags, BITS[kind], *self.tagged(kind, a), *self.tagged(kind, b), self.place
            )
        self.keep(it)

    def cast(self, it: "Instruction") -> str | None:
        operand, to = it.rest.rsplit(" to ", 1)
        kind, a = ir.typed(operand)
        flags = self.quiet | (SIGNED if it.opcode in ("sext", "sitofp", "fptosi") else UNSIGNED)
        if it.opcode in ("fptosi", "fptoui") and kind in FLOAT_DIGITS and to in BITS:
            # Out of range this is undefined on a CPU. A GPU gives the nearest integer.
            saturating = f"{to} @llvm.{it.opcode}.sat.{to}.f{8 * SIZES[kind]}"
            self.module.declarations.add(f"declare {saturating}({kind})")
            self.out.append(f"  {it.name} = call {saturating}({operand})")
            double = "double " + (a if kind == "double" else self.value(f"fpext {operand} to double"))
            arguments = (flags, BITS[to], double, self.tag(a), self.wide(to, it.name), self.place)
            return None if self.quiet else self.hook("i64", "from_float", *arguments)
        self.keep(it)
        if kind not in BITS or (it.opcode == "trunc" and to == "i8" and a in self.shifted_right):
            return None  # (uint8_t)(x >> 8) picks out a byte
        if to in BITS:
            flags = self.quiet if it.opcode == "trunc" else flags
            return self.hook("i64", "resize", flags, BITS[kind], BITS[to], *self.tagged(kind, a), self.place)
        if to in FLOAT_DIGITS and not self.quiet:
            return self.hook(
                "i64", "to_float", flags, BITS[kind], FLOAT_DIGITS[to], *self.tagged(kind, a), self.place
            )
        if to == "ptr":
            self._use_as_address(kind, a)
        return None

    def _use_as_address(self, kind: str, value: str) -> None:
        if kind in BITS and self.tag(value) != PLAIN:
            self.hook("void", "address", BITS[kind], *self.tagged(kind, value), self.place)

    def element_pointer(self, it: "Instruction") -> None:
        whole, base, *operands = ir.split(it.rest)
        indices = [ir.typed(operand) for operand in operands]
        for kind, index in indices:
            self._use_as_address(kind, index)
        array = re.match(r"\[(\d+) x ", whole)
        is_accessed = re.search(rf"(load|store) .*, ptr {it.name},", self.body) if array else None
        if (
            array
            and is_accessed
            and len(indices) == 2
            and self.allocas.get(base.removeprefix("ptr ")) == whole
        ):
            self.hook("void", "local_index", self.wide(*indices[1]), array[1], self.place)
        self.keep(it)

    def allocate(self, it: "Instruction") -> None:
        self.keep(it)
        if it.name in self.private:
            self.out += [f"  {_twin(it.name)} = alloca i64", f"  store i64 0, ptr {_twin(it.name)}"]

    def load(self, it: "Instruction") -> str | None:
        kind, pointer = ir.split(it.rest)[:2]
        if pointer[4:] in self.private or re.search(
            r"@_ZL\d+(threadIdx|blockIdx|blockDim|gridDim)\b", pointer
        ):
            self.keep(it)
            return self.value(f"load i64, ptr {_twin(pointer[4:])}") if pointer[4:] in self.private else None
        real = "ptr " + self.hook("ptr", "read", pointer, size_of(kind), self.place)
        self.out.append(f"  {it.name} = load {kind}, {real}, align 1")
        return (
            None
            if kind == "ptr"
            else self.hook("i64", "loaded", pointer, real, size_of(kind), int(kind in BITS))
        )

    def store(self, it: "Instruction") -> None:
        operand, pointer = ir.split(it.rest)[:2]
        kind, value = ir.typed(operand)
        tag, variable = self.tag(value), self.variables.get(pointer[4:])
        if variable and kind in BITS and self.place:
            if variable.is_signed and tag != PLAIN:
                tag = self.hook("i64", "signed_variable", BITS[kind], self.wide(kind, value), tag, self.place)
            elif variable.is_signed is False:
                tag = self._literal_tag("store", kind, value)
        if pointer[4:] in self.private:
            self.out += [it.text, f"  store i64 {tag}, ptr {_twin(pointer[4:])}"]
            return
        real = "ptr " + self.hook("ptr", "write", pointer, size_of(kind), self.place)
        self.out.append(f"  store {operand}, {real}, align 1")
        if kind != "ptr":
            self.hook("void", "stored", pointer, real, size_of(kind), tag, int(kind in BITS), self.place)

    def choice(self, it: "Instruction") -> str | None:
        self.keep(it)
        if it.opcode == "select":
            condition, *options = ir.split(it.rest)
            tags = [self.tag(ir.typed(option)[1]) for option in options]
            return (
                self.value(f"select {condition}, i64 {tags[0]}, i64 {tags[1]}")
                if set(tags) != {PLAIN}
                else None
            )
        incoming = [ir.split(pair[1:-1]) for pair in ir.split(ir.typed(it.rest)[1])]
        return self.value(
            "phi i64 " + ", ".join(f"[{self.tag(value)}, {label}]" for value, label in incoming)
        )

    def field_of(self, it: "Instruction") -> str:
        self.keep(it)
        operand, index = ir.split(it.rest)[:2]
        return self.hook("i64", "field", self.tag(ir.typed(operand)[1]), index)

    def branch(self, it: "Instruction") -> None:
        if self.labels_passed.intersection(re.findall(r"label (%\d+)", it.rest)):  # a loop goes round
            self.hook("void", "step", self.place)
        self.keep(it)

    def give_back(self, it: "Instruction") -> None:
        self.out += [f"  store i64 {self.tag(it.rest.split()[-1])}, ptr @wb_result_tag", it.text]

    def call(self, it: "Instruction") -> str | None:
        target = re.search(rf"(?:@({ir.NAME})|%\d+)\(", it.text)
        if not target or " asm " in it.text[: target.start()]:
            self.keep(it)
            return None
        callee, end = target[1], ir.after_brackets(it.text, target.end() - 1)
        operands = ir.split(it.text[target.end() : end - 1])
        args = [ir.typed(operand) for operand in operands]
        if callee and self._replace_call(callee, it, args):
            return None
        is_instrumented = callee is None or callee in self.module.instrumented
        for index, (kind, value) in enumerate(args):
            if copied := re.search(r"byval\(([^()]*)\)", operands[index]):
                real = self.hook("ptr", "read", f"ptr {value}", size_of(copied[1]), self.place)
                operands[index] = operands[index].removesuffix(value) + real
            elif kind == "ptr" and not is_instrumented and not callee.startswith("llvm."):
                operands[index] = "ptr " + self.hook("ptr", "write", f"ptr {value}", 1, self.place)
            elif kind != "ptr" and is_instrumented:
                self.out.append(f"  store i64 {self.tag(value)}, ptr {_argument_tag(index)}")
        if self.place and is_instrumented:
            self.out.append(f"  store i64 {self.place}, ptr @wb_caller")
        self.out.append(f"{it.text[: target.end()]}{', '.join(operands)})")
        if is_instrumented:
            return self.value("load i64, ptr @wb_result_tag")
        return self.merged([value for kind, value in args if kind in FLOAT_DIGITS])  # floorf and its kin

    def _replace_call(self, callee: str, it: "Instruction", args: list[tuple[str, str]]) -> bool:
        if memory := re.match(r"llvm\.mem(cpy|move|set)\.", callee):
            self._use_as_address(*args[2])
            second = self.wide(*args[1]) if memory[1] == "set" else f"ptr {args[1][1]}"
            hook = "fill" if memory[1] == "set" else "copy"
            self.hook("void", hook, f"ptr {args[0][1]}", second, self.wide(*args[2]), self.place)
        elif callee in ENDS_THE_KERNEL:
            self.hook("void", "stop", EVENTS.index(ENDS_THE_KERNEL[callee]), self.place)
        elif callee in ("printf", "llvm.assume"):
            self.out += [f"  {it.name} = add i32 0, 0"] if it.name else []
        else:
            return False
        return True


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


def _twin(alloca: str) -> str:
    return f"%tag{alloca[1:]}"


def _argument_tag(index: int) -> str:
    return f"getelementptr (i64, ptr @wb_argument_tags, i64 {min(index, 127)})"


HANDLERS = {
    opcode: handler
    for opcodes, handler in {
        "add sub mul shl sdiv udiv srem urem ashr lshr and or xor": FunctionRewriter.binary,
        "fadd fsub fmul fdiv frem fneg fpext fptrunc": FunctionRewriter.float_operation,
        "trunc sext zext sitofp uitofp fptosi fptoui inttoptr": FunctionRewriter.cast,
        "icmp": FunctionRewriter.compare,
        "getelementptr": FunctionRewriter.element_pointer,
        "alloca": FunctionRewriter.allocate,
        "load": FunctionRewriter.load,
        "store": FunctionRewriter.store,
        "select phi": FunctionRewriter.choice,
        "extractvalue": FunctionRewriter.field_of,
        "br": FunctionRewriter.branch,
        "ret": FunctionRewriter.give_back,
        "call": FunctionRewriter.call,
    }.items()
    for opcode in opcodes.split()
}

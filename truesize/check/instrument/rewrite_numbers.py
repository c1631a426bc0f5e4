"""Hooks for the instructions that compute. Each handler returns the tag of its result, if there is one."""

import re

from truesize.check.instrument import roles
from truesize.check.instrument.emitter import BITS, FLOAT_DIGITS, SIZES, Emitter, Instruction, size_of
from truesize.check.instrument.hooks import HIGH, MARGIN_COUNT, OPS, PLAIN, ROTATION, SIGNED, UNSIGNED
from truesize.engine.cpu import ir

BFLOAT16_DIGITS = 8
SEARCHES_AND_SORTS = re.compile(r"/(cub|thrust)/")  # libraries whose tests on data choose positions


def binary(code: Emitter, it: Instruction) -> str | None:
    kind, a, b = it.two_operands()
    tag = None
    if kind in BITS:
        if (width := code.bit_field_widths.get(it.name, 0)) >= 16 and not code.quiet:
            code.hook("void", "bit_field", BITS[kind], width, *code.tagged(kind, a), code.place)
        op = it.opcode[1:] if it.opcode[1:] in ("div", "rem", "shr") else it.opcode
        flags, tags = code.quiet, [code.tag(a), code.tag(b)]
        if op in ("div", "rem", "shr"):
            hook, flags = "quotient", flags | (SIGNED if it.opcode[0] in "sa" else UNSIGNED)
        elif op in ("and", "or", "xor"):
            hook, flags = "bitwise", flags | (ROTATION if roles.is_shifted_right(code, a, b) else 0)
        else:
            hook, flags = (
                "arithmetic",
                flags | (SIGNED if it.is_signed else 0) | roles.of_arithmetic(code, it, a, b),
            )
            if not code.quiet and roles.is_grid_stride(code, it, a, b):
                code.hook("void", "grid_turn")
            if not it.is_signed:
                tags = [literal_tag(code, op, kind, a, is_left=True), literal_tag(code, op, kind, b)]
        operands = (code.wide(kind, a), tags[0], code.wide(kind, b), tags[1])
        tag = code.hook("i64", hook, OPS.index(op), flags, BITS[kind], *operands, code.place)
        if op in ("shl", "shr") and not b.isdigit():
            _shift_as_a_gpu_does(code, it, kind, a, b)
            return tag
    code.keep(it)  # after the hook, which stops a division by zero
    return tag


def _shift_as_a_gpu_does(code: Emitter, it: Instruction, kind: str, a: str, b: str) -> None:
    """A shift by the whole width or more leaves none of the bits. A CPU would go round."""
    fits = code.value(f"icmp ult {kind} {b}, {BITS[kind]}")
    shifted = code.value(f"{it.opcode} {kind} {a}, {b}")
    emptied = code.value(f"ashr {kind} {a}, {BITS[kind] - 1}") if it.opcode == "ashr" else "0"
    code.out.append(f"  {it.name} = select i1 {fits}, {kind} {shifted}, {kind} {emptied}")


def literal_tag(code: Emitter, op: str, kind: str, value: str, is_left: bool = False) -> str:
    """IR prints every literal as signed. In unsigned arithmetic, guess what its author meant."""
    if not re.fullmatch(r"-?\d+", value):
        return code.tag(value)
    number = int(value)
    is_high = number < -(2**24) or (number < 0 and op == "sub" and is_left)
    return HIGH if is_high and kind == "i32" else PLAIN


def rearrangement(code: Emitter, it: Instruction) -> str:
    code.keep(it)
    is_float = it.rest.endswith((" to float", " to double"))
    return code.unless_unknown(PLAIN, re.findall(r"%\d+", it.rest), is_float)


def float_operation(code: Emitter, it: Instruction) -> str:
    code.keep(it)
    tag = code.merged(re.findall(r"%\d+", it.rest))
    narrowed = re.search(r"(double \S+) to float", it.rest)
    return code.hook("i64", "to_smaller_float", 24, narrowed[1], tag, code.place) if narrowed else tag


def compare(code: Emitter, it: Instruction) -> None:
    predicate, rest = it.rest.split(" ", 1)
    kind, a, b = it.two_operands(rest)
    if kind in BITS and not code.quiet:
        if predicate[1:] in ("gt", "le"):  # the hooks think in terms of a < b
            a, b = b, a
        if code.place:
            code.module.thresholds |= {int(side) for side in (a, b) if side.isdigit()}
        flags = {"s": SIGNED, "u": UNSIGNED}.get(predicate[0], 0)
        if roles.is_size_test(code, it):
            convert = "uitofp" if flags == UNSIGNED else "sitofp"
            left, right = ("double " + code.value(f"{convert} {kind} {side} to double") for side in (a, b))
            _size_test(code, left, right)
            if not flags:  # an equality turns twice
                _size_test(code, right, left)
        code.hook(
            "void", "compare", flags, BITS[kind], *code.tagged(kind, a), *code.tagged(kind, b), code.place
        )
    elif kind in BITS and SEARCHES_AND_SORTS.search(code.file):
        code.hook("void", "decide", code.unless_unknown(PLAIN, [a, b]), code.place)
    code.keep(it)


def compare_floats(code: Emitter, it: Instruction) -> None:
    parts = re.search(r"(\w+) (float|double) (\S+), (\S+)", it.rest)
    if parts and not code.quiet:
        predicate, kind, a, b = parts.groups()
        if predicate[1:] in ("gt", "le"):
            a, b = b, a
        if predicate[1:] in ("lt", "le", "gt", "ge") and roles.is_size_test(code, it):
            _size_test(code, as_double(code, kind, a), as_double(code, kind, b))
        code.hook("void", "compare_floats", code.merged([a, b]), code.place)
    code.keep(it)


def _size_test(code: Emitter, a: str, b: str) -> None:
    code.hook("void", "size_test", next(code.module.flow.size_tests) % MARGIN_COUNT, a, b)


def switch(code: Emitter, it: Instruction) -> None:
    kind, value = ir.typed(it.rest.split(",")[0])
    if kind in BITS and not code.quiet:
        # The instruction's place comes after its list of cases.
        code.locate(ir.debug_node(code.body[code.body.find(it.text) :]))
        code.hook("void", "choose_case", BITS[kind], *code.tagged(kind, value), code.place)
    code.keep(it)


def as_double(code: Emitter, kind: str, value: str) -> str:
    return "double " + (value if kind == "double" else code.value(f"fpext {kind} {value} to double"))


def cast(code: Emitter, it: Instruction) -> str | None:
    operand, to = it.rest.rsplit(" to ", 1)
    kind, a = ir.typed(operand)
    flags = code.quiet | (SIGNED if it.opcode in ("sext", "sitofp", "fptosi") else UNSIGNED)
    if it.opcode in ("fptosi", "fptoui") and kind in FLOAT_DIGITS and to in BITS:
        # Out of range this is undefined on a CPU. A GPU gives the nearest integer.
        saturating = f"{to} @llvm.{it.opcode}.sat.{to}.f{8 * SIZES[kind]}"
        code.module.declarations.add(f"declare {saturating}({kind})")
        code.out.append(f"  {it.name} = call {saturating}({operand})")
        double = as_double(code, kind, a)
        arguments = (flags, BITS[to], double, code.tag(a), code.wide(to, it.name), code.place)
        return code.merged([a]) if code.quiet else code.hook("i64", "from_float", *arguments)
    code.keep(it)
    if kind not in BITS or (it.opcode == "trunc" and to == "i8" and roles.is_shifted_right(code, a)):
        return None  # (uint8_t)(x >> 8) picks out a byte
    if to in BITS:
        if it.opcode == "trunc":
            flags = code.quiet | roles.of_narrowing(code, it, a)
        return code.hook("i64", "resize", flags, BITS[kind], BITS[to], *code.tagged(kind, a), code.place)
    if to in FLOAT_DIGITS:
        digits = (
            FLOAT_DIGITS[to],
            BFLOAT16_DIGITS if code.module.flow.has_small_floats else FLOAT_DIGITS["float"],
        )
        return code.hook("i64", "to_float", flags, BITS[kind], *digits, *code.tagged(kind, a), code.place)
    if to == "i1" and not code.quiet:  # a bool is read
        code.hook("void", "decide", code.tag(a), code.place)
    if to == "ptr":
        use_as_address(code, kind, a)
    return None


def use_as_address(code: Emitter, kind: str, value: str, base: str = "ptr null", element: str = "i8") -> None:
    if kind in BITS and code.tag(value) != PLAIN:
        code.hook(
            "void", "address", BITS[kind], *code.tagged(kind, value), base, size_of(element), code.place
        )


def choice(code: Emitter, it: Instruction) -> str | None:
    code.keep(it)
    if it.opcode == "select":
        condition, *options = ir.split(it.rest)
        tags = [code.tag(ir.typed(option)[1]) for option in options]
        return (
            code.value(f"select {condition}, i64 {tags[0]}, i64 {tags[1]}") if set(tags) != {PLAIN} else None
        )
    incoming = [ir.split(pair[1:-1]) for pair in ir.split(ir.typed(it.rest)[1])]
    return code.value("phi i64 " + ", ".join(f"[{code.tag(value)}, {label}]" for value, label in incoming))

"""Translate inline PTX into C++ over wb/ptx.h, so that its loads and stores are checked like any other."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from truesize.engine.cpu import ir

INTEGERS = {f"{k}{bits}": f"{'' if k == 's' else 'u'}int{bits}_t" for k in "bsu" for bits in (8, 16, 32, 64)}
TYPES = INTEGERS | {"f32": "float", "f64": "double", "pred": "bool"}
HALVES = {"f16": "Half", "bf16": "BFloat"}
PAIRS = {"f16x2": "f16", "bf16x2": "bf16"}
REGISTERS = TYPES | dict.fromkeys(HALVES, "uint16_t") | dict.fromkeys(PAIRS, "uint32_t")

# By opcode, with the modifier that changes its meaning. The operands are a, b and c.
# fmt: off
FOR_ANY_TYPE = {
    "mov": "a", "add": "a + b", "sub": "a - b", "mul": "a * b", "div": "a / b", "neg": "-a",
    "min": "min(a, b)", "max": "max(a, b)", "abs": "a < 0 ? -a : a", "mad": "a * b + c",
}
FOR_INTEGERS = {
    "and": "a & b", "or": "a | b", "xor": "a ^ b", "not": "inverted(a)", "cnot": "!a", "rem": "a % b",
    "shl": "shift_left(a, b)", "shr": "shift_right(a, b)", "mul.hi": "high_half(a, b)",
    "mad.hi": "high_half(a, b) + c", "popc": "__popcll(a)", "clz": "leading_zeros(a)",
    "brev": "__brevll(a) >> (64 - 8 * sizeof a)", "bfind": "8 * sizeof a - 1 - leading_zeros(a)",
    "bfe": "bit_field(a, b, c)", "bfi": "with_bit_field(a, b, c, d)", "prmt": "permuted(a, b, c)",
    "lop3": "truth_table(a, b, c, d)", "bmsk.clamp": "with_bit_field(~0u, 0u, a, b)",
    "shf.l.wrap": "__funnelshift_l(a, b, c)", "shf.l.clamp": "__funnelshift_lc(a, b, c)",
    "shf.r.wrap": "__funnelshift_r(a, b, c)", "shf.r.clamp": "__funnelshift_rc(a, b, c)",
}
FOR_FLOATS = {
    "fma": "fma(a, b, c)", "rcp": "1 / a", "sqrt": "sqrt(a)", "rsqrt": "1 / sqrt(a)", "ex2": "exp2(a)",
    "lg2": "log2(a)", "sin": "sin(a)", "cos": "cos(a)", "tanh": "tanh(a)", "copysign": "copysign(b, a)",
    "min.NaN": "a < b || a != a ? a : b", "max.NaN": "a > b || a != a ? a : b",
}
COMPARISONS = {
    "eq": "a == b", "ne": "(a < b || a > b)", "lt": "a < b", "le": "a <= b", "gt": "a > b", "ge": "a >= b",
    "lo": "a < b", "ls": "a <= b", "hi": "a > b", "hs": "a >= b", "nan": "(a != a || b != b)",
    "equ": "!(a < b || a > b)", "neu": "a != b", "ltu": "!(a >= b)", "leu": "!(a > b)",
    "gtu": "!(a <= b)", "geu": "!(a < b)", "num": "(a == a && b == b)",
}
ATOMICS = {
    "exch": "b", "cas": "a == b ? c : a", "inc": "a >= b ? 0 : a + 1", "dec": "a == 0 || a > b ? b : a - 1",
    **{name: (FOR_ANY_TYPE | FOR_INTEGERS)[name] for name in ("add", "min", "max", "and", "or", "xor")},
}
CLAMPS = {"sat": "__saturatef({})", "relu": "max({}, 0)"}
ROUNDINGS = {"rn": "rn", "rz": "rz", "rm": "rd", "rp": "ru"}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
SPECIAL_REGISTERS = {
    "tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim", "warpsize": "32u",
    "laneid": "lane()", "warpid": "thread_rank() / 32", "smid": "0u",
    "envreg0": "0u", "envreg1": "0u", "envreg2": "256u",  # where a grid's own barrier would be
    "reserved_smem_offset_1": "reserved_offset",
    "clock": "ticks()", "clock64": "ticks()", "globaltimer": "ticks()",
    "lanemask_eq": "1u << lane()", "lanemask_lt": "~(~0u << lane())", "lanemask_le": "~(~1u << lane())",
    "lanemask_ge": "~0u << lane()", "lanemask_gt": "~1u << lane()",
}
# fmt: on
# Orderings, scopes, hints for the cache and the last bit's rounding: none can move an index.
HARMLESS = re.compile(
    r"r[nzmp]|ftz|noftz|approx|full|lo|uni|sync|aligned|volatile|weak|relaxed|acquire|release|acq_rel|cta|gpu|sys"
    r"|global|const|local|shared(::cta)?|nc|c[agsv]|lu|w[bt]|L[12]::\w+|v[248]"
)
WITHOUT_EFFECT = re.compile(
    r"membar|fence|prefetch|nanosleep|griddepcontrol|createpolicy|cp\.async\.(commit|wait)_|\.pragma"
)


class Unsupported(Exception):
    pass


@dataclass
class Instruction:
    opcode: str
    modifiers: list[str]  # those not yet accounted for
    types: list[str]
    operands: list[str]

    def take(self, choices: Mapping[str, str] | tuple[str, ...]) -> str | None:
        found = next((modifier for modifier in self.modifiers if modifier in choices), None)
        if found:
            self.modifiers.remove(found)
        return found


def special_register(name: str) -> str | None:
    register, dot, axis = name.partition(".")
    return f"({SPECIAL_REGISTERS[register]}{dot}{axis})" if register in SPECIAL_REGISTERS else None


class Translator:
    def __init__(self, registers: dict[str, str], unsupported: Callable[[str], str]) -> None:
        """`registers` has the C++ type of each `$0`, which is the variable r0. `unsupported` makes a stop."""
        self.registers, self.unsupported = dict(registers), unsupported

    def translate(self, text: str) -> str:
        text = re.sub(r"//.*|/\*(?s:.*?)\*/|\$\{:uid\}", "", text)
        text = re.sub(r"\$\{(\d+)(:\w+)?\}", r"$\1", text)
        pieces = re.findall(r"\s*([{}]|[\w$]+:(?!:)|[^;\s][^;]*)", text)
        if pieces.count("{") != pieces.count("}"):
            return self.unsupported("inline PTX whose braces close in another asm statement")
        self.labels = {piece[:-1] for piece in pieces if piece.endswith(":")}
        return "\n".join(map(self._piece, pieces))

    def _piece(self, text: str) -> str:
        if text in "{}" or text.endswith(":"):
            return text if text in "{}" else f"{_variable(text[:-1])}:;"
        if declared := re.fullmatch(r"\.reg\s*\.(\w+)\s+(.*)", text, re.S):
            return self._declare(*declared.groups())
        guard, name, rest = re.fullmatch(r"(?:@(\S+)\s+)?([^\s{\[$]*)(.*)", text, re.S).groups()  # type: ignore[union-attr]
        opcode, *suffixes = name.split(".")
        types = [suffix for suffix in suffixes if suffix in REGISTERS]
        it = Instruction(opcode, [s for s in suffixes if s not in types], types, ir.split(rest))
        condition = ""
        try:
            condition = f"if ({self._read(guard, 'pred')}) " if guard else ""
            if WITHOUT_EFFECT.match(name):
                return ""
            code = getattr(self, f"_do_{opcode}", self._compute)(it)
            if not all(map(HARMLESS.fullmatch, it.modifiers)):
                raise Unsupported
        except (Unsupported, KeyError, IndexError, ValueError):  # a form that the tables do not have
            registers = re.findall(r"%[a-z]\w+", rest) if opcode == "mov" else []
            code = self.unsupported(f"the PTX instruction `{' '.join([name, *registers])}`")
        return f"{condition}{{ {code} }}"

    def _declare(self, kind: str, listed: str) -> str:
        names = []
        for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", listed if kind in REGISTERS else ""):
            names += [f"{name}{i}" for i in range(int(count))] if count else [name]
        self.registers |= {name: REGISTERS[kind] for name in names}
        return " ".join(f"{REGISTERS[kind]} {_variable(name)};" for name in names)

    def _bits(self, operand: str) -> str:
        if operand in self.registers:
            return _variable(operand)
        if operand.startswith("!"):
            return "!" + self._bits(operand[1:])
        if special := operand.startswith("%") and special_register(operand[1:]):
            return special
        if re.fullmatch(r"0[fd][0-9a-f]{8,16}", operand, re.I):
            return f"0x{operand[2:]}ull"
        if re.fullmatch(r"(0x[0-9a-f]+U?|[\d.]+(e[-+]?\d+)?U?|[-+*~|&() ]|<<|>>)+", operand, re.I):
            return f"({operand})"
        raise Unsupported

    def _read(self, operand: str, kind: str, shift: int = 0) -> str:
        """A half is read as a double. `shift` picks one of a pair."""
        if half := HALVES.get(PAIRS.get(kind, kind)):
            return f"double({half}::decode(as<uint32_t>({self._bits(operand)}) >> {shift} & 0xffff))"
        return f"as<{TYPES[kind]}>({self._bits(operand)})"

    def _write(self, operand: str, value: str) -> str:
        if operand == "_":
            return f"(void)({value});"
        return f"{_variable(operand)} = as<{self.registers[operand]}>({value});"

    def _result(self, it: Instruction, formula: str, operands: list[str], kind: str) -> str:
        """The bits of the formula's value. Pairs of halves are computed side by side."""
        if clamp := it.take(CLAMPS) if kind not in INTEGERS else None:
            formula = CLAMPS[clamp].format(formula)
        half = HALVES.get(PAIRS.get(kind, kind))
        formula = f"{half}::encode({formula})" if half else f"{TYPES[kind]}({formula})"
        return self._in_lanes(formula, operands, kind)

    def _in_lanes(self, formula: str, operands: list[str], kind: str) -> str:
        if len(operands) < max(
            ("abcd".index(name) + 1 for name in re.findall(r"\b[a-d]\b", formula)), default=0
        ):
            raise Unsupported

        def lane(shift: int) -> str:
            reads = [
                f"const auto {n} = {self._read(o, kind, shift)};"
                for n, o in zip("abcd", operands, strict=False)
            ]
            return f"[&] {{ {' '.join(reads)} return {formula}; }}()"

        return f"({lane(0)} | {lane(16)} << 16)" if kind in PAIRS else lane(0)

    def _compute(self, it: Instruction) -> str:
        [kind], (target, *operands) = it.types, it.operands
        formulas = FOR_ANY_TYPE | (FOR_INTEGERS if kind in INTEGERS or kind == "pred" else FOR_FLOATS)
        name = it.opcode
        while found := it.take(("hi", "NaN", "l", "r", "wrap", "clamp")):
            name += f".{found}"
        if it.take(("wide",)):
            operands[:2] = [self._temporary(self._read(operand, kind)) for operand in operands[:2]]
            kind = f"{kind[0]}{2 * int(kind[1:])}"
        return self._write(target, self._result(it, formulas[name], operands, kind))

    def _temporary(self, expression: str) -> str:
        """Lets a C++ expression stand where an operand does."""
        self.registers[f"({expression})"] = ""
        return f"({expression})"

    def _do_mov(self, it: Instruction) -> str:
        [kind], (target, source) = it.types, it.operands
        parts = _elements(target if target.startswith("{") else source)
        width = int(kind[1:]) // len(parts) if len(parts) > 1 else 0
        if not width:
            return self._write(
                _elements(target)[0], f"as<{REGISTERS[kind]}>({self._bits(_elements(source)[0])})"
            )
        if target.startswith("{"):
            cuts = [f"{TYPES[f'b{width}']}(whole >> {width * i})" for i in range(len(parts))]
            return f"const auto whole = {self._read(source, kind)}; " + " ".join(
                map(self._write, parts, cuts)
            )
        shifted = [f"{TYPES[kind]}({self._read(p, f'b{width}')}) << {width * i}" for i, p in enumerate(parts)]
        return self._write(target, " | ".join(shifted))

    def _do_cvt(self, it: Instruction) -> str:
        (to, kind), (target, *sources) = it.types, it.operands
        whole = it.take(TO_WHOLE)
        mode = f"Round::{ROUNDINGS[it.take(ROUNDINGS) or 'rn']}"
        values = [f"{TO_WHOLE.get(whole or '', '')}({self._read(source, kind)})" for source in sources]
        if to in INTEGERS:
            convert = TYPES[to] if kind in INTEGERS else f"to_integer<{TYPES[to]}, Round::rz>"
            return self._write(target, f"{convert}({values[0]})")
        if clamp := it.take(CLAMPS):
            values = [CLAMPS[clamp].format(value) for value in values]
        if to in TYPES:
            return self._write(target, f"wb::to_float<{TYPES[to]}, {mode}>({values[0]})")
        halves = [f"{HALVES[PAIRS.get(to, to)]}::encode(widened({value}), {mode})" for value in values]
        return self._write(target, " << 16 | ".join(halves))

    def _do_cvta(self, it: Instruction) -> str:
        target, source = it.operands
        direction = "to" if it.take(("to",)) else "from"
        convert = f"{direction}_shared" if it.take(("shared", "shared::cta")) else ""
        return self._write(target, f"{convert}({self._read(source, 'u64')})")

    def _comparison(self, it: Instruction) -> str:
        test = COMPARISONS[it.take(COMPARISONS) or ""]
        if join := it.take(("and", "or", "xor")):
            test = f"({test}) {FOR_INTEGERS[join][2]} {self._read(it.operands[3], 'pred')}"
        return test

    def _do_setp(self, it: Instruction) -> str:
        [kind], (target, *operands) = it.types, it.operands
        if kind in PAIRS:
            raise Unsupported
        return self._write(target, self._in_lanes(self._comparison(it), operands[:2], kind))

    def _do_set(self, it: Instruction) -> str:
        (to, kind), (target, *operands) = it.types, it.operands
        half = HALVES.get(PAIRS.get(to, to))
        truth = (
            f"{half}::encode(1)" if half else "0xffffu" if kind in PAIRS else "1.0f" if to == "f32" else "~0u"
        )
        return self._write(
            target, self._in_lanes(f"({self._comparison(it)}) ? {truth} : 0", operands[:2], kind)
        )

    def _do_selp(self, it: Instruction) -> str:
        [kind], (target, a, b, test) = it.types, it.operands
        return self._write(
            target, f"{self._read(test, 'pred')} ? {self._read(a, kind)} : {self._read(b, kind)}"
        )

    def _address(self, operand: str, is_shared: bool) -> str:
        base, _, offset = operand.strip("[] ").partition("+")
        address = self._read(base.strip(), "u64")
        address = f"from_shared({address})" if is_shared else address
        return f"(as<char*>({address}) + {self._bits(offset.strip() or '0')})"

    def _pointer(self, it: Instruction, operand: str) -> str:
        address = self._address(operand, bool(it.take(("shared", "shared::cta"))))
        return f"auto* const at = reinterpret_cast<{REGISTERS[it.types[0]]}*>({address}); "

    def _do_ld(self, it: Instruction) -> str:
        loads = [self._write(target, f"at[{i}]") for i, target in enumerate(_elements(it.operands[0]))]
        return self._pointer(it, it.operands[1]) + " ".join(loads)

    def _do_st(self, it: Instruction) -> str:
        kind, values = REGISTERS[it.types[0]], _elements(it.operands[1])
        stores = [f"at[{i}] = as<{kind}>({self._bits(value)});" for i, value in enumerate(values)]
        return self._pointer(it, it.operands[0]) + " ".join(stores)

    def _do_atom(self, it: Instruction) -> str:
        [kind], (target, address, *operands) = it.types, it.operands
        updated = self._result(it, ATOMICS[it.take(ATOMICS) or ""], [self._temporary("old"), *operands], kind)
        update = f"const auto old = *at; *at = {updated}; "
        return self._pointer(it, address) + update + self._write(target, "old")

    def _do_red(self, it: Instruction) -> str:
        it.operands.insert(0, "_")
        return self._do_atom(it)

    def _do_cp(self, it: Instruction) -> str:
        to, source, size, *rest = it.operands
        if not it.take(("async",)):
            raise Unsupported
        copied = self._bits(size)
        if len(rest) > ("L2::cache_hint" in it.modifiers):  # how much to read, or whether to read nothing
            limit = self._bits(rest[0])
            copied = f"{limit} ? 0 : {copied}" if self.registers.get(rest[0]) == "bool" else limit
        addresses = f"{self._address(to, True)}, {self._address(source, False)}"
        return f"copy_padded({addresses}, {self._bits(size)}, {copied});"

    def _do_shfl(self, it: Instruction) -> str:
        targets, value, lane, bounds, *mask = it.operands
        target, *in_range = (name.strip() for name in targets.split("|"))
        mode = it.take(("up", "down", "bfly", "idx"))
        source = (
            f"const auto source = source_lane_{mode}({self._read(lane, 'u32')}, {self._read(bounds, 'u32')});"
        )
        lanes = self._read(mask[0], "u32") if mask else "~0u"
        writes = [self._write(target, f"shuffle({lanes}, {self._read(value, 'b32')}, source.lane)")]
        return " ".join([source, *writes, *(self._write(name, "source.is_in_range") for name in in_range)])

    def _do_vote(self, it: Instruction) -> str:
        target, vote, mask = it.operands
        function = {"all": "all", "any": "any", "uni": "uni", "ballot": "ballot"}[
            it.take(("all", "any", "uni", "ballot")) or ""
        ]
        return self._write(
            target, f"__{function}_sync({self._read(mask, 'u32')}, {self._read(vote, 'pred')})"
        )

    def _do_activemask(self, it: Instruction) -> str:
        return self._write(it.operands[0], "__activemask()")

    def _do_bar(self, it: Instruction) -> str:
        if it.take(("warp",)):
            return f"__syncwarp({self._read(it.operands[0], 'u32')});"
        return "__syncthreads();"  # a barrier for fewer threads opens once all the others wait or have left

    _do_barrier = _do_bar

    def _do_bra(self, it: Instruction) -> str:
        if it.operands[0] not in self.labels:
            raise Unsupported
        return f"goto {_variable(it.operands[0])};"

    def _do_trap(self, it: Instruction) -> str:
        return "__builtin_trap();"


def _elements(operand: str) -> list[str]:
    return ir.split(operand[1:-1]) if operand.startswith("{") else [operand]


def _variable(name: str) -> str:
    if name.startswith("("):
        return name
    return f"r{name[1:]}" if re.fullmatch(r"\$\d+", name) else "ptx_" + re.sub(r"\W", "_", name)

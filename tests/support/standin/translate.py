"""PTX to C++ for machine.h, one statement for each instruction. What it does not know is an error."""

import re
from pathlib import Path

MACHINE = Path(__file__).with_name("machine.h").read_text()
SPECIAL = {"%laneid": "me.lane", "WARP_SZ": "32"}
for axis, letter in enumerate("xyz"):
    SPECIAL |= {f"%tid.{letter}": f"me.tid[{axis}]", f"%ntid.{letter}": f"geometry[{3 + axis}]"}
    SPECIAL |= {f"%ctaid.{letter}": f"ctaid[{axis}]", f"%nctaid.{letter}": f"geometry[{axis}]"}

# {0} is the first source. Integers are computed as u64, so that nothing overflows in the sense of C++.
INTEGER = {
    "add": "u64({0}) + {1}",
    "sub": "u64({0}) - {1}",
    "mul": "u64({0}) * {1}",
    "mad": "u64({0}) * {1} + {2}",
    "mul.hi": "high_product({0}, {1})",
    "mad.hi": "u64(high_product({0}, {1})) + {2}",
    "div": "quotient({0}, {1})",
    "rem": "remainder_of({0}, {1})",
    "neg": "-u64({0})",
    "abs": "{0} < 0 ? -u64({0}) : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "shift_left({0}, {1})",
    "shr": "shift_right({0}, {1})",
    "shf.l": "(u64({1}) << 32 | {0}) << ({2} & 31) >> 32",
    "shf.r": "(u64({1}) << 32 | {0}) >> ({2} & 31)",
    "bfe": "bit_field({0}, {1}, {2})",
    "bfi": "insert_bits({0}, {1}, {2}, {3})",
    "prmt": "permute({0}, {1}, {2})",
    "popc": "__builtin_popcountg({0})",
    "clz": "__builtin_clzg({0}, BITS<decltype({0})>)",
}
FLOAT = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "sizeof {0} == 4 ? __builtin_fmaf({0}, {1}, {2}) : __builtin_fma({0}, {1}, {2})",
    "rcp": "1 / {0}",
    "neg": "-{0}",
    "abs": "__builtin_fabs({0})",
    "min": "__builtin_fmin({0}, {1})",
    "max": "__builtin_fmax({0}, {1})",
    "sqrt": "__builtin_sqrt({0})",
    "copysign": "__builtin_copysign({1}, {0})",
}
ATOMIC = INTEGER | {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNSIGNED_COMPARISONS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
VOTES = {"ballot": "{yes}", "any": "{yes} != 0", "all": "{no} == 0"}
# These say how memory is cached or ordered, which makes no difference to threads that take turns.
ORDERING = {"nc", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys", "gl", "sc"}
SPACES = {"global", "shared", "local"}


class Unsupported(Exception):
    pass


def translate(program):
    translator = Translator(program)
    lines = [
        f"{_identifier(item)}:;" if isinstance(item, str) else translator.statement(item)
        for item in program.code
    ]
    registers = "".join(f"unsigned long {name}; " for name in sorted(translator.registers))
    resumes = "".join(f"case {wait}: goto resume_{wait}; " for wait in range(1, translator.waits + 1))
    body = "\n".join(lines)
    return f"""struct Registers {{ {registers}}};
        constexpr unsigned STATIC_SHARED = {program.sizes["shared"]}, LOCAL_BYTES = {program.sizes["local"]};
        constexpr int WAITS = {translator.waits}, ACCESSES = {translator.accesses};
        {MACHINE}
        INLINE static int step(Thread& me, const u32* geometry, const u32* ctaid, const u64* args) {{
            switch (me.resume_at) {{ {resumes}}}
            {body}
            return FINISHED;
        }}"""


def _identifier(name):
    return "_" + re.sub(r"\W", "_", name)


def _bits(type_name):
    return int(re.search(r"\d+", type_name)[0])


def _is_float(type_name):
    return "f" in type_name


def _members(operand):
    return [member.strip() for member in operand.strip("{}").split(",")]


def _take(instruction, choices):
    """Remove these modifiers, and give the one that was there. Any that nobody takes is an error."""
    found = instruction.modifiers & set(choices)
    instruction.modifiers -= found
    return min(found, default=None)


class Translator:
    def __init__(self, program):
        self.program = program
        self.registers = set()
        self.waits = self.accesses = 0

    def statement(self, instruction):
        try:
            if any(name.endswith("x2") for name in instruction.types):
                raise Unsupported
            code = getattr(self, f"on_{instruction.opcode}", self.arithmetic)(instruction)
            if instruction.modifiers:
                raise Unsupported
        except (Unsupported, KeyError):
            raise Unsupported(f"The stand-in cannot execute: {instruction.text}") from None
        condition = f"if ({self.get(instruction.guard, 'pred')}) " if instruction.guard else ""
        return f"{condition}{{ {code} }}"

    # ---- Operands

    def raw(self, operand):
        if operand in SPECIAL:
            return SPECIAL[operand]
        if operand in self.program.addresses:
            return str(self.program.addresses[operand])
        if re.fullmatch(r"0[fd][0-9A-Fa-f]+", operand):
            return f"0x{operand[2:]}ul"
        if re.match(r"-?\d", operand):
            return f"{int(operand.rstrip('U'), 0) % 2**64}ul"
        if not ({operand, operand.rstrip("0123456789")} & self.program.registers):
            raise Unsupported  # such as %clock, or a global variable
        self.registers.add(_identifier(operand))
        return f"me.r.{_identifier(operand)}"

    def get(self, operand, type_name):
        if operand.startswith("!"):
            return f"!{self.get(operand[1:], type_name)}"
        return f"as<{type_name}>({self.raw(operand)})"

    def put(self, operand, type_name, value):
        return "" if operand == "_" else f"{self.raw(operand)} = raw({type_name}({value}));"

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        return base.strip(), int(offset or 0)

    def access(self, instruction, operand, size):
        """Code that leaves the memory's place in `p`, or ends the kernel."""
        space = _take(instruction, SPACES) or "generic"
        _take(instruction, ORDERING)
        base, offset = self.address(operand)
        self.accesses += 1
        return (
            f"u64 address = {self.raw(base)} + {offset}; if (address % {size}) return MISALIGNED; "
            f"char* p = in_{space}(me, address, {size}, recent[{self.accesses}]); "
            "if (!p) return ILLEGAL_ADDRESS; "
        )

    def wait(self, status):
        self.waits += 1
        return f"me.resume_at = {self.waits}; return {status}; resume_{self.waits}:; "

    def meet_warp(self, offered, mask):
        return f"me.offered = {offered}, me.mask = {self.get(mask, 'u32')}; {self.wait('AT_WARP')}"

    # ---- Numbers

    def arithmetic(self, instruction):
        if not instruction.types:
            raise Unsupported
        target, *sources = instruction.operands
        kind = result = instruction.types[0]
        values = [self.get(source, kind) for source in sources]
        if _is_float(kind):
            _take(instruction, ["rn"])
            return self.put(target, kind, FLOAT[instruction.opcode].format(*values))
        if (instruction.opcode, kind) == ("not", "pred"):
            return self.put(target, kind, f"!{values[0]}")
        if _take(instruction, ["wide"]):
            result = f"{kind[0]}{2 * _bits(kind)}"
            values[2:] = [self.get(source, result) for source in sources[2:]]
        if instruction.opcode in ("shl", "shr"):
            values[1] = self.get(sources[1], "u32")
        if instruction.opcode == "shf" and not _take(instruction, ["wrap"]):
            raise Unsupported
        _take(instruction, ["lo"])
        name = ".".join(filter(None, [instruction.opcode, _take(instruction, ["hi", "l", "r"])]))
        return self.put(target, result, INTEGER[name].format(*values))

    def on_mov(self, instruction):
        [kind] = instruction.types
        targets, sources = map(_members, instruction.operands)
        if len(targets) == len(sources):
            return self.put(targets[0], kind, self.get(sources[0], kind))
        width = _bits(kind) // max(len(targets), len(sources))
        parts = [f"u64({self.get(source, f'u{width}')}) << {i * width}" for i, source in enumerate(sources)]
        if len(sources) > 1:
            return self.put(targets[0], kind, " | ".join(parts))
        whole = self.raw(sources[0])
        return "".join(
            self.put(name, f"u{width}", f"{whole} >> {i * width}") for i, name in enumerate(targets)
        )

    def on_cvt(self, instruction):
        result, kind = instruction.types
        target, source = instruction.operands
        value = self.get(source, kind)
        if rounding := _take(instruction, TO_WHOLE):
            value = f"__builtin_{TO_WHOLE[rounding]}({value})"
        _take(instruction, ["rn"])
        if _is_float(kind) and not _is_float(result):
            value = f"clamped<{result}>({value})"
        elif _is_float(kind):
            value = f"double({value})"
        return self.put(target, result, value)

    def on_setp(self, instruction):
        [kind] = instruction.types
        target, x, y = instruction.operands
        x, y = self.get(x, kind), self.get(y, kind)
        tests = {name: f"{x} {sign} {y}" for name, sign in (COMPARISONS | UNSIGNED_COMPARISONS).items()}
        if _is_float(kind):
            has_nan = f"__builtin_isunordered(double({x}), double({y}))"
            tests |= {f"{name}u": f"{has_nan} || {tests[name]}" for name in COMPARISONS}
            tests |= {"ne": f"!{has_nan} && {tests['ne']}", "nan": has_nan, "num": f"!{has_nan}"}
        if "|" in target:
            raise Unsupported
        return self.put(target, "pred", tests[_take(instruction, tests)])

    def on_selp(self, instruction):
        [kind] = instruction.types
        target, x, y, condition = instruction.operands
        choice = f"{self.get(condition, 'pred')} ? {self.get(x, kind)} : {self.get(y, kind)}"
        return self.put(target, kind, choice)

    # ---- Memory

    def on_cvta(self, instruction):
        sign = "-" if _take(instruction, ["to"]) else "+"
        window = {"global": 0, "shared": "SHARED_WINDOW", "local": "LOCAL_WINDOW"}[_take(instruction, SPACES)]
        target, source = instruction.operands
        if source in self.program.unplaced:  # such as an assertion's text. Any use of it is a fault.
            return self.put(target, "u64", 0)
        return self.put(target, "u64", f"{self.raw(source)} {sign} {window}")

    def on_ld(self, instruction):
        [kind] = instruction.types
        targets, place = _members(instruction.operands[0]), instruction.operands[1]
        _take(instruction, ["v2", "v4"])
        if _take(instruction, ["param"]):
            name, offset = self.address(place)
            if name not in self.program.parameters:
                raise Unsupported
            code = f"char* p = (char*)(args + {self.program.parameters.index(name)}) + {offset}; "
        else:
            code = self.access(instruction, place, _bits(kind) // 8 * len(targets))
        return code + "".join(self.put(name, kind, f"(({kind}*)p)[{i}]") for i, name in enumerate(targets))

    def on_st(self, instruction):
        [kind] = instruction.types
        place, sources = instruction.operands[0], _members(instruction.operands[1])
        _take(instruction, ["v2", "v4"])
        if _take(instruction, ["param"]):  # a call's argument; the one known call needs none
            return ""
        code = self.access(instruction, place, _bits(kind) // 8 * len(sources))
        return code + "".join(
            f"(({kind}*)p)[{i}] = {self.get(name, kind)};" for i, name in enumerate(sources)
        )

    def on_atom(self, instruction):
        [kind] = instruction.types
        target, place, *sources = instruction.operands
        formula = (FLOAT if _is_float(kind) else ATOMIC)[_take(instruction, ATOMIC)]
        value = formula.format("old", *(self.get(source, kind) for source in sources))
        code = self.access(instruction, place, _bits(kind) // 8)
        return f"{code}{kind} old = *({kind}*)p; *({kind}*)p = {value}; {self.put(target, kind, 'old')}"

    def on_red(self, instruction):
        instruction.operands.insert(0, "_")
        return self.on_atom(instruction)

    def on_membar(self, instruction):
        _take(instruction, ORDERING)
        return ""

    on_fence = on_membar

    # ---- Control

    def on_bra(self, instruction):
        _take(instruction, ["uni"])
        return f"goto {_identifier(instruction.operands[0])};"

    def on_ret(self, instruction):
        return "return FINISHED;"

    on_exit = on_ret

    def on_trap(self, instruction):
        return "return TRAP;"

    def on_call(self, instruction):
        _take(instruction, ["uni"])
        if "__assertfail" not in instruction.operands:
            raise Unsupported
        return "return ASSERT;"

    def on_bar(self, instruction):
        _take(instruction, ["sync", "aligned"])
        if _take(instruction, ["warp"]):
            return self.meet_warp(0, instruction.operands[0])
        if instruction.operands != ["0"]:
            raise Unsupported
        return self.wait("AT_BARRIER")

    on_barrier = on_bar

    def on_shfl(self, instruction):
        _take(instruction, ["sync"])
        mode = _take(instruction, ["up", "down", "bfly", "idx"])
        targets, value, lane, bounds, mask = instruction.operands
        target, _, is_in_range = targets.partition("|")
        source = f"source_lane({mode}, me.lane, {self.get(lane, 'u32')}, {self.get(bounds, 'u32')})"
        result = self.put(target, "b32", "from < 0 ? me.seen : warp_of(me)[from].seen")
        flag = self.put(is_in_range or "_", "pred", "from >= 0")
        return f"{self.meet_warp(self.raw(value), mask)}{{ int from = {source}; {result} {flag} }}"

    def on_vote(self, instruction):
        _take(instruction, ["sync"])
        target, choice, mask = instruction.operands
        tally = {"yes": "lanes_that_offered(me, true)", "no": "lanes_that_offered(me, false)"}
        result = self.put(target, instruction.types[0], VOTES[_take(instruction, VOTES)].format(**tally))
        return self.meet_warp(self.get(choice, "pred"), mask) + result

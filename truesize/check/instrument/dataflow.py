"""Where a number comes from, read from the IR: the grid, a buffer's contents, or its own earlier value.

The answers are rough. They ignore the order of statements, and join all the calls of a function.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from truesize.engine.cpu import ir

LOCAL = r"%\d+"
CALL = re.compile(rf"(?:call|invoke) [^@\n]*@({ir.NAME})\((.*)\)")
BLOCK_INDEX = re.compile(r"@(_ZL8)?blockIdx\b|sreg\.ctaid")
THREAD_INDEX = re.compile(r"@(_ZL9)?threadIdx\b|sreg\.tid")
GRID_SIZE = re.compile(r"@(_ZL\d)?(blockDim|gridDim)\b|sreg\.n(tid|ctaid)")
BLOCK_COUNT = re.compile(r"@(_ZL7)?gridDim\b|sreg\.nctaid")
INDEXING = re.compile(r"getelementptr [^,]*, ptr [^,]+, i\d+ [^,]+$")  # p[i], and not a struct's field
# wb::Format<exponent bits, fraction bits>, which every half and bfloat16 goes through.
SMALL_FLOAT = re.compile(r".*2wb6FormatILi\d+ELi(\d+)E\w*?6(encode|decode)")
ANCESTORS_LIMIT = 2000

Value = tuple[str, str]  # a function, and a name in it


@dataclass(frozen=True)
class History:
    """The instructions that a value was computed from, and what they read."""

    values: frozenset[Value]
    traits: frozenset[str]  # opcodes, the grid's built-in numbers, "data" or "counter"


class Function:
    def __init__(self, definition: str) -> None:
        head, body = definition.split("\n", 1)
        self.parameters = re.findall(rf"({LOCAL})[,)]", head)
        lines = [ir.without_metadata(line).strip() for line in body.split("\n")]
        self.instructions = dict(line.split(" = ", 1) for line in lines if re.match(rf"{LOCAL} = ", line))
        self.returned = re.findall(rf"^  ret \w+ ({LOCAL})", body, re.M)
        self.stored: dict[str, list[str]] = defaultdict(list)  # by the variable or field that is written
        for value, pointer in re.findall(rf"^  store (?:volatile )?\w+ ({LOCAL}), ptr ({LOCAL})", body, re.M):
            self.stored[self.home(pointer)].append(value)

    def home(self, pointer: str) -> str:
        """One name for all the pointers that are computed alike, such as each use of `state->x`."""
        text = self.instructions.get(pointer, "")
        if not text.startswith(("load", "getelementptr")):
            return pointer
        return re.sub(LOCAL, lambda operand: f"({self.home(operand[0])})", text)

    def operands(self, value: str) -> list[str]:
        return re.findall(LOCAL, self.instructions.get(value, ""))

    def opcode(self, value: str) -> str:
        return self.instructions.get(value, "").split(" ", 1)[0]

    def without_casts(self, value: str) -> str:
        while self.opcode(value) in ("sext", "zext", "trunc") and self.operands(value):
            value = self.operands(value)[0]
        return value

    def is_counter(self, value: str) -> bool:
        """Whether it is stored in the variable that it was computed from, as in `i += stride`."""
        value = self.without_casts(value)
        if self.opcode(value) not in ("add", "sub", "mul", "shl"):
            return False
        loads = [
            load for load in map(self.without_casts, self.operands(value)) if self.opcode(load) == "load"
        ]
        homes = [self.home(pointer) for load in loads for pointer in self.operands(load)]
        return any(
            value == self.without_casts(stored) for home in homes for stored in self.stored.get(home, [])
        )

    def is_element(self, pointer: str) -> bool:
        """Whether it points into a buffer, as `p[i]` and `p[i].x` do."""
        text = self.instructions.get(pointer, "")
        base = re.match(rf"getelementptr .*?, ptr ({LOCAL})", text)
        return bool(INDEXING.match(text) or (base and self.is_element(base[1])))


class Flow:
    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._definitions = definitions
        self.function = functools.cache(lambda name: Function(definitions[name]))
        self.history = functools.cache(self._history)
        self.size_tests = itertools.count()  # numbers the tests that depend on the size alone
        self._step = functools.cache(self._step_back)

    @functools.cached_property
    def has_small_floats(self) -> bool:
        return any(re.search("6__half|13__nv_bfloat16", name) for name in self._definitions)

    def feeds_itself(self, function: str, result: str, operand: str) -> bool:
        """Whether the result comes back as this operand, as in `i += stride` or `h = h * 31 + c`."""
        return (function, result) in self.history(function, operand).values

    def _history(self, function: str, value: str) -> History:
        # A walk that entered a function by its result has the arguments of that call, and needs no others.
        waiting = [(function, value, False)]
        seen: set[tuple[str, str, bool]] = set()
        traits: set[str] = set()
        while waiting and len(seen) < ANCESTORS_LIMIT:
            if (step := waiting.pop()) not in seen:
                seen.add(step)
                sources, found = self._step(*step)
                waiting += sources
                traits |= found
        return History(frozenset(step[:2] for step in seen), frozenset(traits))

    def _step_back(
        self, name: str, value: str, entered: bool
    ) -> tuple[list[tuple[str, str, bool]], set[str]]:
        function = self.function(name)
        if value in function.parameters:
            passed = [] if entered else self._arguments(name, function.parameters.index(value))
            return [(caller, argument, False) for caller, argument in passed], set()
        text = function.instructions.get(value, "")
        opcode, operands = function.opcode(value), function.operands(value)
        built_ins = {"block": BLOCK_INDEX, "thread": THREAD_INDEX, "grid size": GRID_SIZE}
        built_ins["block count"] = BLOCK_COUNT
        traits = {trait for trait, pattern in built_ins.items() if pattern.search(text)}
        if function.is_counter(value):
            traits.add("counter")
        sources = []
        if opcode == "load" and operands:
            pointer = operands[0]
            is_dereference = function.instructions.get(pointer, "").startswith("load") and not entered
            if function.is_element(pointer) or is_dereference:
                traits.add("data")
            operands = function.stored.get(function.home(pointer), [])
        elif opcode == "shl":  # the distance says little about the result
            operands = re.findall(LOCAL, text.split(",")[0])
        elif opcode == "alloca":  # passed by reference
            operands = function.stored.get(value, [])
        elif opcode == "getelementptr":
            traits |= {"data"} if function.is_element(value) else set()
            operands = []
        elif (call := CALL.search(text)) and call[1] in self._definitions:
            sources = [(call[1], result, True) for result in self.function(call[1]).returned]
        return sources + [(name, operand, entered) for operand in operands], traits | {opcode}

    def _arguments(self, callee: str, index: int) -> Iterator[Value]:
        for caller, listed in self._calls.get(callee, []):
            for argument in ir.split(listed)[index : index + 1]:
                yield caller, argument.split()[-1]

    @functools.cached_property
    def _calls(self) -> dict[str, list[tuple[str, str]]]:
        calls = defaultdict(list)
        for caller, definition in self._definitions.items():
            for callee, listed in CALL.findall(definition):
                calls[callee].append((caller, listed))
        return calls

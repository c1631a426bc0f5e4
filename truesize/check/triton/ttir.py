"""Read Triton's IR from MLIR's generic form, in which every operation has the same grammar:

%3 = "arith.muli"(%1, %2) <{attributes}> ({regions}) : (i32, i32) -> i32 loc(#loc7)
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

HEAD = re.compile(r'(?:(%.+?) = )?"([\w.]+)"\((.*?)\)(?:\[(.*?)\])?(.*)')
TAIL = re.compile(r".* : \((.*?)\) -> (.*?) loc\((.*)\)$")
POINTER = r"!tt\.ptr<\w+(?:, \d+)?>"
TYPE = re.compile(rf"tensor<((?:\d+x)*)({POINTER}|\w+)>|({POINTER}|![\w.]+<.*>|\w+)")
ATTRIBUTE = re.compile(r'(\w+) = (array<.*?>|dense<.*?>|@?".*?"|[^ ,}]+)')
PLACE = re.compile(r'"([^"]+)":(\d+):(\d+)')
ENTRY = "^bb0"


class Unsupported(Exception):
    """The code cannot be followed. This is never a clean result."""


class Place(NamedTuple):
    file: str
    line: int
    column: int = 0  # from 1


class Type(NamedTuple):
    shape: tuple[int, ...]
    element: str

    @property
    def is_pointer(self) -> bool:
        return self.element.startswith("!tt.ptr")

    @property
    def is_float(self) -> bool:
        return self.element.startswith(("f", "bf"))

    @property
    def bits(self) -> int:
        return 64 if self.is_pointer else numbers(self.element)[0]

    @property
    def pointee_bytes(self) -> int:
        return max(1, numbers(self.element)[0] // 8)


class Block(NamedTuple):
    parameters: list[str]
    ops: list["Op"]


Region = dict[str, Block]  # by label


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    targets: list[str]  # the labels that a jump goes to
    attributes: dict[str, str]
    regions: list[Region] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)  # innermost first
    constant_operands: list[bool] = field(default_factory=list)

    @property
    def pointers(self) -> list[str]:
        return [name for name, kind in zip(self.operands, self.operand_types, strict=True) if kind.is_pointer]

    @functools.cached_property
    def carries_loaded_integers(self) -> bool:
        """Of a loop: whether what it hands to its next turn may rest on an integer that it loads."""
        loaded: set[str] = set()
        for op in list(self.walk())[1:]:
            loads = any(each.name == "tt.load" and not each.result_types[0].is_float for each in op.walk())
            if loads or any(loaded.intersection(each.operands) for each in op.walk()):
                loaded.update(op.results)
        handed_on = (region[ENTRY].ops[-1] for region in self.regions)
        return any(
            name in loaded and not kind.is_float
            for op in handed_on
            for name, kind in zip(op.operands, op.operand_types, strict=True)
        )

    def walk(self) -> Iterator["Op"]:
        """This operation and all inside it, in the order of the text."""
        yield self
        for region in self.regions:
            for block in region.values():
                for op in block.ops:
                    yield from op.walk()


@dataclass(eq=False)
class Module:
    functions: dict[str, Region]
    entry: str
    lanes: int  # in its largest tile of integers or pointers

    @functools.cached_property
    def ops(self) -> list[Op]:
        blocks = (block for body in self.functions.values() for block in body.values())
        return [inner for block in blocks for op in block.ops for inner in op.walk()]

    @functools.cached_property
    def written_arguments(self) -> set[int]:
        """The positions of the pointers from which a store's or an atomic's address may come."""
        return self._written(self.entry)

    def _written(self, function: str) -> set[int]:
        """Goes backwards from each write, through every pointer that an operation takes."""
        body = self.functions[function]
        ops = [inner for block in body.values() for op in block.ops for inner in op.walk()]
        sources: set[str] = set()
        for op in ops:
            if op.name in ("tt.store", "tt.atomic_rmw", "tt.atomic_cas"):
                sources.add(op.operands[0])
            elif op.name == "tt.call":
                sources.update(op.operands[i] for i in self._written(op.attributes["callee"].strip('@"')))
            elif op.name in ("tt.ptr_to_int", "tt.elementwise_inline_asm", "cf.br", "cf.cond_br"):
                sources.update(op.pointers)
        count = 0
        while count < len(sources):
            count = len(sources)
            for op in reversed(ops):
                carried = [name for region in op.regions for name in region[ENTRY].parameters]
                if op.name != "tt.load" and not sources.isdisjoint(op.results + carried):
                    yields = [region[ENTRY].ops[-1] for region in op.regions if region[ENTRY].ops]
                    sources.update(name for each in (op, *yields) for name in each.pointers)
        return {i for i, name in enumerate(body[ENTRY].parameters) if name in sources}


def numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def parse(text: str) -> Op:
    """The outermost operation. A region opens at the end of a line, and closes at the start of one."""
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.M))
    outermost: list[Op] = []
    ops = outermost
    unclosed: list[tuple[Op, list[Op]]] = []  # each with the list that it is in
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        if line.startswith("^"):
            ops = []
            label = re.split(r"[(:]", line)[0]
            unclosed[-1][0].regions[-1][label] = Block(re.findall(r"(%[^\s,:]+): ", line), ops)
        elif line == "}, {":
            ops = _open_region(unclosed[-1][0])
        elif line.startswith("})"):
            op, ops = unclosed.pop()
            _read_tail(op, line, locations)
        else:
            op = _read_head(line)
            ops.append(op)
            if line.endswith("({"):
                unclosed.append((op, ops))
                ops = _open_region(op)
            else:
                _read_tail(op, line, locations)
    return outermost[0]


def module(text: str, entry: str) -> Module:
    """The functions of a module, without the operations that no address, branch or integer store needs."""
    top = parse(text)
    keeps_floats = any(_makes_an_integer_of_a_float(op) for op in top.walk())
    functions = {}
    for function in top.regions[0][ENTRY].ops:
        functions[function.attributes["sym_name"].strip('"')] = function.regions[0]
        _mark_constants(function)
        _prune(function, set(), keeps_floats)
    types = [kind for op in top.walk() for kind in op.result_types if not kind.is_float]
    return Module(functions, entry, max((math.prod(kind.shape) for kind in types), default=1))


def _open_region(op: Op) -> list[Op]:
    op.regions.append({ENTRY: Block([], [])})
    return op.regions[-1][ENTRY].ops


def _read_head(line: str) -> Op:
    match = HEAD.match(line)
    if not match:
        raise Unsupported(f"This line of Triton's IR cannot be read: {line[:80]}")
    defined, name, operands, targets, rest = match.groups("")
    results = []
    for result, count in re.findall(r"(%[^\s,:]+)(?::(\d+))?", defined):
        results += [f"{result}#{i}" for i in range(int(count))] if count else [result]
    attributes = dict(ATTRIBUTE.findall(rest))
    return Op(name, results, re.findall(r"[^\s,]+", operands), re.findall(r"\^\w+", targets), attributes)


def _read_tail(op: Op, line: str, locations: dict[str, str]) -> None:
    match = TAIL.match(line)
    if not match:
        raise Unsupported(f"This line of Triton's IR cannot be read: {line[:80]}")
    op.operand_types, op.result_types, location = _types(match[1]), _types(match[2]), match[3]
    while "#loc" in re.sub(r'".*?"', "", location):
        location = re.sub(r'(".*?")|#loc\d*', lambda part: part[1] or locations[part[0]], location)
    op.places = [
        Place(_unescaped(file), int(row), int(column) + 1) for file, row, column in PLACE.findall(location)
    ]


def _unescaped(text: str) -> str:
    """MLIR writes each byte beyond ASCII as a backslash and two hex digits."""
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda digits: bytes([int(digits[1], 16)]), text.encode())
    return raw.decode(errors="replace")


def _types(text: str) -> list[Type]:
    return [Type(tuple(numbers(shape)), inner or bare) for shape, inner, bare in TYPE.findall(text)]


def _mark_constants(function: Op) -> None:
    is_constant: dict[str, bool] = {}  # a name can be defined again in a later region
    for op in function.walk():
        op.constant_operands = [is_constant.get(name, False) for name in op.operands]
        only_moves = op.name in ("arith.constant", "tt.splat", "tt.broadcast", "arith.bitcast", "tt.bitcast")
        is_constant.update(dict.fromkeys(op.results, only_moves and all(op.constant_operands)))


def _makes_an_integer_of_a_float(op: Op) -> bool:
    if op.name not in ("arith.fptosi", "arith.fptoui", "tt.extern_elementwise"):
        return False
    return not op.result_types[0].is_float


def _has_an_effect(op: Op) -> bool:
    if op.name in ("arith.sitofp", "arith.uitofp"):  # a count that wrapped spoils a mean
        return not op.result_types[0].shape
    if op.name.startswith(("scf.", "tt.call")) or not op.results:
        return True
    is_pointer_arithmetic = op.result_types[0].is_pointer and op.name != "tt.load"
    return any(kind.is_pointer for kind in op.operand_types) and not is_pointer_arithmetic


def _prune(parent: Op, needed: set[str], keeps_floats: bool) -> None:
    """Going backwards, drop each operation whose results nothing later needs. A dropped operand is ""."""
    for block in reversed([block for region in parent.regions for block in region.values()]):
        for op in reversed(block.ops.copy()):
            if not _has_an_effect(op) and needed.isdisjoint(op.results):
                block.ops.remove(op)
                continue
            for i, kind in enumerate(op.operand_types):
                is_data = op.name in ("tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas")
                if kind.is_float and (is_data or not keeps_floats):
                    op.operands[i] = ""
            needed.update(op.operands)
            _prune(op, needed, keeps_floats)

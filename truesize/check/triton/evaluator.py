"""Run a kernel's integer arithmetic for a batch of programs. A wrap counts only where its value is used."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from truesize.check.finding import Finding, Misfit, describe_origin
from truesize.check.triton import advice, loops, operations
from truesize.check.triton.memory import Memory
from truesize.check.triton.places import is_the_users
from truesize.check.triton.ttir import ENTRY, Module, Op, Place, Region, Type, Unsupported, numbers
from truesize.check.triton.values import (
    READ_AS_UNSIGNED,
    Ledger,
    Value,
    Values,
    Wrap,
    blamed,
    by_program,
    choose,
    combine,
    join,
    plain,
    unknown,
    unsigned,
    wrap,
)

GROWING: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "shl": lambda a, b: a << (b & 63),
}
ARITHMETIC = {f"arith.{operation}i" for operation in GROWING}
ENDINGS = {"scf.yield", "scf.condition", "tt.return", "tt.reduce.return", "tt.scan.return"}
MASK_POSITIONS = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}
ACCESSES = {
    "tt.load": "a load",
    "tt.store": "a store",
    "tt.atomic_rmw": "an atomic",
    "tt.atomic_cas": "an atomic",
}
HASH_MULTIPLIER = 2**24  # an odd constant this large is there to mix bits
EXACT_BITS = {"f32": 24, "f64": 53}
WORK_PER_OPERATION = 2000  # in lanes: what Python itself costs
WORK_LIMIT = 2**29


class Evaluator:
    def __init__(
        self, module: Module, grid: tuple[int, ...], programs: np.ndarray, memory: Memory, work: int = 0
    ) -> None:
        self.module, self.grid, self.programs, self.memory, self.work = module, grid, programs, memory, work
        self.is_exhaustive = memory.keeps_writes  # a table is whole only if no turn of a loop is left out
        self.faults: dict[str, Finding] = {}  # the first of each group
        self.activity = np.zeros(len(programs), np.int64)  # each program's accesses and turns
        self._ledger = Ledger()
        self._variables: dict[str, Value | None] = {}
        self._calls: list[Op] = []
        self._doubts = 0
        self._op: Op | None = None

    def run(self, arguments: Values) -> None:
        try:
            self.region(
                self.module.functions[self.module.entry], arguments, np.ones(len(self.programs), bool)
            )
        except Unsupported as error:
            self.faults["unfinished"] = advice.finding("unfinished", str(error), self._place(self._op))
            raise

    def region(self, region: Region, arguments: Values, active: np.ndarray, label: str = ENTRY) -> Values:
        """Run a block for the active programs, and return what it yields."""
        variables = self._variables
        variables.update(zip(region[label].parameters, arguments, strict=True))
        for op in region[label].ops:
            self._op = op
            values: Values = [variables.get(name) for name in op.operands]
            if op.name in ENDINGS:
                return values
            if op.name == "cf.br":
                return self.region(region, values, active, op.targets[0])
            if op.name == "cf.cond_br":  # an early return
                split = 1 + numbers(op.attributes["operandSegmentSizes"])[2]
                sides = [(region, values[1:split], op.targets[0]), (region, values[split:], op.targets[1])]
                return self._branch(op, values[0], sides, active)
            results = self._step(op, values, active)
            variables.update(zip(op.results, results, strict=True))
            self.work += WORK_PER_OPERATION + (results[0].held.size if results and results[0] else 0)
            if self.work > WORK_LIMIT:
                raise Unsupported("This kernel runs too long to be followed.")
        return []

    def fit(self, op: Op, operation: str, exact: Value, kind: Type, *operands: Value) -> Value:
        """The exact result as its type holds it. Each lane that did not fit is remembered."""
        bits = kind.bits
        if bits == 64:
            return exact
        if bits == 1:
            return combine(lambda x: wrap(x, 1), exact)
        if -(2 ** (bits - 1)) <= exact.held.min() and exact.held.max() < 2 ** (bits - 1):
            return exact
        held, place = wrap(exact.held, bits), self._place(op)
        is_packed_data = bits == 8 or (bits == 16 and operation == "shl")
        if (
            is_packed_data
            or (operation == "mul" and self._is_hashing(op, operands))
            or advice.is_ignored(place)
        ):
            return plain(held, exact.is_unknown)
        record = Wrap(place, operation, bits, tuple(operand.held for operand in operands), held)
        return blamed(held, exact.true, self._ledger.record(record, exact.blame), exact.is_unknown)

    def use(self, op: Op, value: Value, live: np.ndarray, role: str) -> None:
        """Report the wrap behind the value, if a live lane of it is wrong."""
        if value.blame is None or "arithmetic" in self.faults:
            return
        wrong = (value.blame > 0) & by_program(live, value.blame)
        if not wrong.any() or advice.is_ignored(used_at := self._place(op)):
            return
        lane = np.unravel_index(wrong.argmax(), wrong.shape)
        blame = int(np.broadcast_to(value.blame, wrong.shape)[lane])
        cause, (*operands, got) = self._ledger.look_up(blame)
        is_signed = not blame & READ_AS_UNSIGNED
        if not is_signed and cause.operation in GROWING:
            operands = [operand % 2**cause.bits for operand in operands]
        origin = cause.operation, cause.bits, operands[0], operands[-1], got, is_signed
        kind, what = describe_origin(*origin)
        on_line = f" on line {used_at.line}" if used_at else ""
        if used_at and cause.place and used_at.file != cause.place.file:
            on_line += f" of {advice.file_of(used_at) or 'another cell'}"
        self._report("arithmetic", kind, f"{what}\nIt reaches {role}{on_line}.", cause.place, lane[0])
        self.faults["arithmetic"] = replace(self.faults["arithmetic"], misfit=Misfit.of(*origin))

    @contextlib.contextmanager
    def in_doubt(self, is_doubtful: bool = True) -> Iterator[None]:
        """For code that may or may not run, depending on data."""
        self._doubts += is_doubtful
        yield
        self._doubts -= is_doubtful

    def _step(self, op: Op, values: Values, active: np.ndarray) -> Values:
        match op.name:
            case name if name in ARITHMETIC:
                operation, kind = op.name[6:9], op.result_types[0]
                if any(value.is_unknown for value in values):
                    self._note_unchecked(op)
                if kind.bits == 1:
                    values = [combine(lambda x: x.astype(np.int64), value) for value in values]
                return [self.fit(op, operation, combine(GROWING[operation], *values), kind, *values)]
            case "arith.trunci":
                return [self.fit(op, "narrow", values[0], op.result_types[0], values[0])]
            case "arith.sitofp" | "arith.uitofp":
                return [self._to_float(op, values[0], active)]
            case "arith.fptosi" | "arith.fptoui" if values[0]:
                exact = operations.to_integer(values[0])
                return [self.fit(op, "from_float", exact, op.result_types[0], exact)]
            case "tt.get_program_id":
                return [plain(self.programs[:, int(op.attributes["axis"])])]
            case "tt.get_num_programs":
                return [plain(np.array([self.grid[int(op.attributes["axis"])]]))]
            case "tt.load" | "tt.store" | "tt.atomic_rmw" | "tt.atomic_cas":
                return self._access(op, values, active)
            case "tt.reduce" | "tt.scan":
                return self._fold(op, values, active)
            case "tt.assert":
                return self._assert(op, values[0], active)
            case "tt.call":
                return self._call(op, values, active)
            case "scf.if":
                return self._branch(op, values[0], [(side, [], ENTRY) for side in op.regions], active)
            case "scf.for":
                return loops.run_for(self, op, values, active)
            case "scf.while":
                return loops.run_while(self, op, values, active)
        return operations.compute(op, values)

    def _call(self, op: Op, arguments: Values, active: np.ndarray) -> Values:
        callers_variables, self._variables = self._variables, {}
        self._calls.append(op)
        results = self.region(self._callee(op), arguments, active)
        self._calls.pop()
        self._variables = callers_variables
        return results

    def _branch(
        self, op: Op, condition: Value, sides: list[tuple[Region, Values, str]], active: np.ndarray
    ) -> Values:
        self.use(op, condition, active, "a condition")
        results = []
        with self.in_doubt(condition.is_unknown):
            for (region, arguments, label), taken in zip(
                sides, (condition.true, ~condition.true), strict=True
            ):
                programs = active if condition.is_unknown else active & taken
                if programs.any():
                    results.append(self.region(region, arguments, programs, label))
        pairs = zip(results[0], results[-1], strict=True)
        if condition.is_unknown:
            return [a if a is b else a and b and operations.select(condition, a, b) for a, b in pairs]
        return [choose(condition.true, a, b) for a, b in pairs]

    def _access(self, op: Op, values: Values, active: np.ndarray) -> Values:
        pointer, what = values[0], ACCESSES[op.name]
        position = MASK_POSITIONS.get(op.name, len(values))
        mask = values[position] if position < len(values) else None
        live, is_certain = by_program(active, pointer.held), not self._doubts
        if mask is not None:
            self.use(op, mask, live, f"the mask of {what}")
            is_certain &= not mask.is_unknown
            live = live if mask.is_unknown else live & mask.true
        self.activity += live.reshape(len(live), -1).any(axis=1)
        self.use(op, pointer, live, f"the address of {what}")
        if pointer.is_unknown and live.any() and not advice.is_ignored(self._place(op)):
            text = (
                f"The address of {what} rests on data that is not known. Pass in a tensor with known values."
            )
            self._report("unfinished", "unfinished", text, self._place(op))

        access = self.memory.access(op, pointer, live, is_certain)
        if (stray := access.first_stray()) and not advice.is_ignored(self._place(op)):
            program, text = stray
            self._report("bounds", "out-of-bounds", f"{what.capitalize()} {text}", self._place(op), program)
        if op.name == "tt.load":
            loaded = access.load()
            if loaded and mask and len(values) > 2:
                loaded = operations.select(mask, loaded, values[2])
            return [loaded and loaded.doubted(mask is not None and mask.is_unknown)]
        stored = values[1]
        if stored is not None and op.name != "tt.atomic_cas":
            as_meant = unsigned(stored, op.operand_types[1].bits) if access.is_unsigned else stored
            self.use(op, as_meant, live, "a stored value")
        return access.write(stored)

    def _to_float(self, op: Op, value: Value, active: np.ndarray) -> Value | None:
        kind = op.result_types[0]
        if op.name == "arith.uitofp":
            value = unsigned(value, op.operand_types[0].bits)
        if not kind.shape:
            self.use(op, value, active, "a float")
        if value.is_unknown or kind.element not in EXACT_BITS:
            return None
        bits, place = EXACT_BITS[kind.element], self._place(op)
        too_large = np.abs(value.held.astype(np.int64)) > 2**bits
        if too_large.any() and not advice.is_ignored(place):
            blame = self._ledger.record(Wrap(place, "to_float", bits, (value.held,), value.held), value.blame)
            earlier = 0 if value.blame is None else value.blame
            value = Value(value.held, value.true, np.where(too_large, blame, earlier))
        return operations.rounded(value, kind)

    def _fold(self, op: Op, values: Values, active: np.ndarray) -> Values:
        """A reduction halves the axis, and a scan doubles its reach, so each takes log2(size) steps."""
        if None in values or all(value.is_unknown for value in values):
            self._note_unchecked(op)
            return [unknown(kind) for kind in op.result_types]
        axis, shape = int(op.attributes["axis"]) + 1, op.operand_types[0].shape
        size, whole = shape[axis - 1], (max(len(value.held) for value in values), *shape)
        values = [v.rearranged(lambda x: np.moveaxis(np.broadcast_to(x, whole), axis, -1)) for v in values]

        def part(lanes: slice | int) -> Values:
            return [value.rearranged(lambda x: x[..., lanes]) for value in values]

        def merged(left: slice, right: slice) -> Values:
            return self.region(op.regions[0], part(left) + part(right), active)

        if op.name == "tt.reduce":
            while (size := size // 2) and None not in values:
                values = merged(slice(size), slice(size, None))
            return [unknown(kind) for kind in op.result_types] if None in values else part(0)
        order = slice(None, None, -1 if op.attributes["reverse"] == "true" else 1)
        values = part(order)
        for reach in (2**k for k in range(size.bit_length() - 1)):
            tails = merged(slice(-reach), slice(reach, None))
            if None in tails:
                return [unknown(kind) for kind in op.result_types]
            pairs = zip(part(slice(reach)), tails, strict=True)
            values = [join(lambda head, tail: np.concatenate([head, tail], -1), *pair) for pair in pairs]
        return [value.rearranged(lambda x: np.moveaxis(x, -1, axis)) for value in part(order)]

    def _assert(self, op: Op, condition: Value, active: np.ndarray) -> Values:
        self.use(op, condition, active, "an assertion")
        fails = ~condition.true & by_program(active, condition.true)
        if fails.any() and not (condition.is_unknown or self._doubts):
            text = f"The assertion fails: {op.attributes['message']}"
            self._report("arithmetic", "assertion", text, self._place(op), fails.nonzero()[0][0])
        return []

    def _note_unchecked(self, op: Op) -> None:
        place = self._place(op)
        if (
            place
            and place not in self.memory.unchecked
            and self._can_overflow(op)
            and not advice.is_ignored(place)
        ):
            self.memory.unchecked.add(place)

    def _can_overflow(self, op: Op) -> bool:
        if op.name in ARITHMETIC:
            return op.result_types[0].bits in (16, 32)
        regions = [self._callee(op)] if op.name == "tt.call" else op.regions
        return any(
            self._can_overflow(each) for region in regions for block in region.values() for each in block.ops
        )

    def _callee(self, op: Op) -> Region:
        return self.module.functions[op.attributes["callee"].strip('@"')]

    def _is_hashing(self, op: Op, operands: tuple[Value, ...]) -> bool:
        for operand, is_constant in zip(operands, op.constant_operands, strict=True):
            number = int(operand.held.flat[0])
            if is_constant and number % 2 and abs(number) > HASH_MULTIPLIER:
                return True
        return False

    def _place(self, op: Op | None) -> Place | None:
        """Inside tl.cdiv and its kin, the user's call is to blame."""
        ops = [op, *reversed(self._calls)] if op else []
        return next((place for each in ops for place in each.places if is_the_users(place.file)), None)

    def _report(self, group: str, kind: str, what: str, place: Place | None, row: int | None = None) -> None:
        if group not in self.faults:
            where = "" if row is None else f"program {tuple(self.programs[row].tolist())}"
            self.faults[group] = advice.finding(kind, what, place, where=where)

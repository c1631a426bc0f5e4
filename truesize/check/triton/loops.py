"""Loops of any length: run the first turns, leap over the middle, and run the last two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from truesize.check.triton.ttir import Op, Type
from truesize.check.triton.values import Value, Values, by_program, choose, combine, plain

if TYPE_CHECKING:
    from truesize.check.triton.evaluator import Evaluator

LAST_TURNS = 2
SHORT = 70  # turns, enough for any binary search. A loop this short runs whole if it cannot leap.
FEW = 4  # turns in which the values of a longer loop may settle into steady steps
TABLE_TURNS = 256  # a table need not go on as it began, so a loop of this length over one runs whole
LONGEST = 2**40

Strides = list[np.ndarray | None]  # how far each carried value moves in a turn; None if that varies


@dataclass
class Loop:
    """`test` and `body` take the carried values and the programs that are still in the loop."""

    run: "Evaluator"
    op: Op
    kinds: list[Type]
    test: Callable[[Values, np.ndarray], Value]
    body: Callable[[Values, np.ndarray], Values]
    turns: np.ndarray | None = None  # of each program, if that is known beforehand

    def finish(self, state: Values, active: np.ndarray) -> Values:
        history: list[Values] = []
        may_leap = not self.run.is_exhaustive
        patience = FEW if self.turns is not None and self.turns.max() > SHORT else SHORT
        longest = SHORT if self.turns is None else self.turns.max()
        whole_turns = longest if longest <= TABLE_TURNS and self.op.carries_loaded_integers else 0
        turn = 0
        while True:
            goes_on = self.test(state, active)
            if goes_on.is_unknown:
                return self._finish_in_doubt(state, active)
            active = active & goes_on.true
            if not active.any():
                return state
            history = [*history[-2:], state]
            if any(value and value.is_unknown for value in state):
                whole_turns = 0
            if may_leap and turn >= max(2, whole_turns):
                strides = [_stride(a, b, c, active) for a, b, c in zip(*history, strict=True)]
                if turn >= patience or all(stride is not None for stride in strides):
                    skipped = np.maximum(self._turns_left(state, strides, active, turn) - LAST_TURNS, 0)
                    may_leap = False
                    if skipped.any():
                        state = self._leap(state, strides, skipped * active, active)
                        continue
            if turn > 2 * SHORT + whole_turns and not self.run.is_exhaustive:
                return self._finish_in_doubt(state, active)
            state = self._turn(state, active)
            turn += 1

    def _turn(self, state: Values, active: np.ndarray) -> Values:
        self.run.activity += active
        after = self.body(state, active)
        return [choose(active, new, old) for new, old in zip(after, state, strict=True)]

    def _leap(self, state: Values, strides: Strides, skipped: np.ndarray, active: np.ndarray) -> Values:
        """Skips turns and runs one. A value that breaks step in that turn only seemed to be steady."""
        self.run.activity += skipped
        while True:
            faults = dict(self.run.faults)
            landed = self._moved(state, strides, skipped)
            after = self._turn(landed, active)
            kept = [
                stride if stride is not None and _keeps_step(before, later, stride, active) else None
                for before, later, stride in zip(landed, after, strides, strict=True)
            ]
            if all(new is old for new, old in zip(kept, strides, strict=True)):
                return after
            self.run.faults, strides = faults, kept

    def _moved(self, state: Values, strides: Strides, turns: np.ndarray) -> Values:
        moved: Values = []
        for value, stride, kind in zip(state, strides, self.kinds, strict=True):
            if stride is None:
                moved.append(None if kind.is_float else value.doubted())
            elif not stride.any():
                moved.append(value)
            else:
                step = plain(stride * by_program(turns, stride))
                moved.append(self.run.fit(self.op, "add", combine(np.add, value, step), kind, value, step))
        return moved

    def _turns_left(self, state: Values, strides: Strides, active: np.ndarray, turn: int) -> np.ndarray:
        """For a `while`, the end is found by trying its test further and further ahead, then bisecting."""
        if self.turns is not None:
            return self.turns - turn
        faults, activity = dict(self.run.faults), self.run.activity.copy()
        inside, beyond = np.zeros(len(active), np.int64), np.where(active, LONGEST, 1)
        while (beyond - inside > 1).any():
            ahead = np.minimum(inside * 16 + 1, (inside + beyond) // 2)
            goes_on = self.test(self._moved(state, strides, ahead), active)
            if goes_on.is_unknown:
                beyond[:] = 0
                break
            inside, beyond = np.where(goes_on.true, ahead, inside), np.where(goes_on.true, beyond, ahead)
        self.run.faults, self.run.activity = faults, activity
        return np.where(beyond < LONGEST, beyond, 0)

    def _finish_in_doubt(self, state: Values, active: np.ndarray) -> Values:
        """With an unknown number of turns, whatever a turn changes is unknown."""
        with self.run.in_doubt():
            while True:
                after = self.body(state, active)
                changed = [
                    old is not None and not old.is_unknown and new is not old
                    for new, old in zip(after, state, strict=True)
                ]
                if not any(changed):
                    return state
                state = [
                    (None if kind.is_float else value.doubted()) if is_changed else value
                    for value, kind, is_changed in zip(state, self.kinds, changed, strict=True)
                ]
                self.test(state, active)


def run_for(run: "Evaluator", op: Op, values: Values, active: np.ndarray) -> Values:
    low, high, step, *carried = values
    turns = combine(lambda a, b, s: np.maximum(0, -((a - b) // np.maximum(s, 1))), low, high, step)
    run.use(op, turns, active, "a loop's bounds")

    def counter(turn: np.ndarray) -> Value:
        return combine(lambda start, stride: start + turn * stride, low, step)

    def test(state: Values, _: np.ndarray) -> Value:
        return plain(state[0].true < turns.true, turns.is_unknown)

    def body(state: Values, programs: np.ndarray) -> Values:
        turn = state[0]
        arguments = [counter(turn.true).doubted(turn.is_unknown), *state[1:]]
        return [plain(turn.true + 1, turn.is_unknown), *run.region(op.regions[0], arguments, programs)]

    kinds = [Type((), "i64"), *op.result_types]
    loop = Loop(run, op, kinds, test, body, np.where(active, turns.true, 0))
    results = loop.finish([plain(np.zeros(1, np.int64)), *carried], active)[1:]
    if not turns.is_unknown:  # the step after the last turn must fit too, or the loop never ends
        last = counter(turns.true - 1)
        end = run.fit(op, "add", combine(np.add, last, step), op.operand_types[0], last, step)
        run.use(op, end, active & (turns.true > 0), "the loop's counter")
    return results


def run_while(run: "Evaluator", op: Op, values: Values, active: np.ndarray) -> Values:
    """Triton's first region only tests: it hands the carried values on unchanged."""

    def test(state: Values, programs: np.ndarray) -> Value:
        condition = run.region(op.regions[0], state, programs)[0]
        run.use(op, condition, programs, "a loop's condition")
        return condition

    def body(state: Values, programs: np.ndarray) -> Values:
        return run.region(op.regions[1], state, programs)

    return Loop(run, op, op.result_types, test, body).finish(values, active)


def _stride(
    first: Value | None, second: Value | None, third: Value | None, active: np.ndarray
) -> np.ndarray | None:
    if third is None or third.is_unknown or second is third:
        return np.zeros(1, np.int64)
    if first is None or second is None:
        return None
    if third.true.dtype != np.int64:
        stride = np.zeros(1, np.int64)
        return stride if _keeps_step(second, third, stride, active) else None
    stride = third.true - second.true
    return stride if _keeps_step(first, second, stride, active) else None


def _keeps_step(before: Value | None, after: Value | None, stride: np.ndarray, active: np.ndarray) -> bool:
    if before is None or before.is_unknown:
        return True
    if after is None:
        return False
    differs = before.true + stride != after.true
    return not (differs & by_program(active, differs)).any()

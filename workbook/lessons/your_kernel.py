"""Notebook 07: the checks of its exercises. An answer must satisfy the checker, and still do its job."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbook.check import search
from workbook.check.cuda.plan import Plan
from workbook.code import Kernel
from workbook.display.exercise import grade
from workbook.display.text import Text
from workbook.engine.device import run
from workbook.launch import cdiv

__all__ = ["check_first_column", "check_last", "check_reverse", "check_shares", "check_tiles", "check_total"]


@dataclass(frozen=True)
class Task:
    """The last buffer is the result. `reads` names the elements that matter in a huge first buffer."""

    grid: str
    block: str
    args: str
    sizes: tuple[int, ...]  # for whole runs; the checker searches up to the last
    expected: Callable[[int], Any]
    reads: Callable[[int], Any] | None = None

    def __call__(self, answer: Kernel) -> Text:
        plan = Plan(answer, None, self.grid, self.block, self.args)
        cases = [(f"sizes up to {self.sizes[-1]}", functools.partial(self._search, plan))]
        cases += [(f"n = {n}", functools.partial(self._run, plan, n)) for n in self.sizes]
        return grade(answer, cases, lambda case: case())

    def _search(self, plan: Plan) -> str | None:
        report = search.check(plan, self.sizes[-1])
        return f"{report.headline}\n{report.finding}" if report.finding else None

    def _run(self, plan: Plan, n: int) -> str | None:
        launch = plan.parse()(n)
        if self.reads:
            launch.buffers[0].watch = self.reads(n)
        got, wanted = run(launch).outputs[-1], np.atleast_1d(self.expected(n))
        for at in np.flatnonzero(got != wanted):
            return f"element {at} of the result is {got[at]}, but should be {wanted[at]}."
        return None


def _row_starts(n: int) -> np.ndarray:
    return np.arange(n) * 10**8


check_first_column = Task(
    "cdiv(n, 32)", "32", "int64[n * 10**8]=arange, int64[n], n", (3, 33, 50), _row_starts, _row_starts
)
check_last = Task(
    "1", "1", "int64[n]=arange, int64[1], n", (5, 2**31 + 1, 2**34), lambda n: n - 1, lambda n: [n - 1]
)
check_total = Task("1", "256", "uint8[n]=1, int32[1], n", (5, 1000, 10**6), lambda n: n)
check_shares = Task("1", "8", "int64[8], n", (13, 2**24 + 1, 2**34 - 1), lambda n: n * np.arange(8) // 8)
check_tiles = Task("1", "1", "int32[1], n", (1, 1024, 1025, 2**31 - 1), lambda n: cdiv(n, 1024))
check_reverse = Task(
    "1", "256", "int32[n]=arange, int32[n], n", (5, 1025, 10**6), lambda n: np.arange(n)[::-1]
)

"""Choose which programs of a launch to run, and run them."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from truesize.check.finding import Finding
from truesize.check.triton.evaluator import Evaluator
from truesize.check.triton.memory import Memory
from truesize.check.triton.ttir import Module, Unsupported
from truesize.check.triton.values import Values

BATCH_LANES = 2**17  # programs times lanes in one array, so that it stays in the processor's cache
THOROUGH_LANES = 2**20
THOROUGH_PROGRAMS = 512
WHOLE_GRID_LANES = 2**24
STEPS_PER_ROUND = 8

Grid = tuple[int, ...]


@dataclass
class GridRun:
    """One launch of one kernel."""

    module: Module
    grid: Grid
    arguments: Values
    memory: Memory
    faults: dict[str, Finding] = field(default_factory=dict)
    programs_run: int = 0
    work: int = 0
    length: int = 0  # the busiest program's accesses and turns, times the size of the grid
    gave_up: bool = False

    def sample(self, thorough: bool) -> None:
        budget = min(THOROUGH_PROGRAMS, THOROUGH_LANES // self.module.lanes) if thorough else 0
        if math.prod(self.grid) <= budget:
            self._evaluate(every_program(self.grid))
            return
        activity = self._evaluate(telling_programs(self.grid, budget))
        if thorough and activity[-1] < activity.max():
            for axis in range(3):
                self._find_where_the_work_ends(axis, activity[-1])

    def whole_grid(self) -> bool:
        """GridRun every program, if that is affordable."""
        if math.prod(self.grid) * self.module.lanes > WHOLE_GRID_LANES:
            return False
        self._evaluate(every_program(self.grid))
        return not self.gave_up

    def _find_where_the_work_ends(self, axis: int, idle: int) -> None:
        """The last element often belongs to the last program that is busier than the grid's very last."""
        low, high = 0, self.grid[axis] - 1
        while high - low > 1 and not self.gave_up:
            steps = np.unique(np.linspace(low, high, STEPS_PER_ROUND + 1).astype(np.int64))
            programs = np.tile(np.array(self.grid) - 1, (len(steps), 1))
            programs[:, axis] = steps
            busier = np.flatnonzero(self._evaluate(programs)[:-1] > idle)
            if not len(busier):
                return
            low, high = steps[busier[-1]], steps[busier[-1] + 1]

    def _evaluate(self, programs: np.ndarray) -> np.ndarray:
        """Gives how busy each program was."""
        activity = np.zeros(len(programs), np.int64)
        size = max(2, BATCH_LANES // self.module.lanes)
        for start in range(0, len(programs), size):
            evaluator = Evaluator(
                self.module, self.grid, programs[start : start + size], self.memory, self.work
            )
            try:
                evaluator.run(self.arguments)
            except Unsupported:
                self.gave_up = True
            self.faults = evaluator.faults | self.faults
            self.programs_run += len(evaluator.programs)
            self.work = evaluator.work
            activity[start : start + size] = evaluator.activity
            self.length = max(self.length, int(activity.max()) * math.prod(self.grid))
            if self.gave_up:
                break
        return activity


def every_program(grid: Grid) -> np.ndarray:
    return np.indices(grid).reshape(3, -1).T


def telling_programs(grid: Grid, budget: int) -> np.ndarray:
    """The corners and the middle, and along each edge that ends at the last program, its neighbours.

    A budget buys more neighbours, and programs spread over those edges. The last program comes last.
    """
    last = tuple(size - 1 for size in grid)
    chosen = {*itertools.product(*[{0, end} for end in last]), tuple(end // 2 for end in last)}
    long_axes = [axis for axis in range(3) if last[axis]]
    for axis in long_axes:
        end, count = last[axis], max(1, budget // (2 * len(long_axes)))
        spread = [end * i // count for i in range(count)]
        for index in {1, end // 2, *spread, *range(max(0, end - count), end)}:
            chosen.add((*last[:axis], index, *last[axis + 1 :]))
    return np.array(sorted(chosen))

"""Look for a fault at one size, by running the few blocks and threads where one would show first."""

import ctypes
import itertools
import math
import time
from bisect import bisect_left
from dataclasses import dataclass

from truesize.check.cuda.tracer import STEP_CAP, Probe, Tracer
from truesize.check.cuda.unknown import Doubt
from truesize.check.subject import Outcome
from truesize.engine.worker import child
from truesize.launch import Launch

TOTAL_STEPS = 2**32  # for a whole search
SMALL_CAP = 2**16  # once the cap has been hit: enough to find a fault that comes before the long loop


@dataclass(frozen=True)
class Effort:
    whole_block: int  # a block that takes more steps is tried with only a few of its threads
    one_thread: int  # a thread that takes more is tried in only the first and last block


QUICK = Effort(whole_block=2**16, one_thread=2**20)
THOROUGH = Effort(whole_block=2**23, one_thread=2**25)


class Examiner:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.steps = self.blocks_run = 0
        self.left_threads_out = False
        self.is_rough = False  # the latest size was too slow to find where its work ends
        self._capped_from = math.inf
        self.doubts: list[Doubt] = []  # at the latest size
        self.unchecked: set[Doubt] = set()  # likewise
        self.places_reached: set[int] = set()
        self.has_touched_memory = False
        self._reported = time.monotonic()

    @property
    def budget_spent(self) -> float:
        return self.steps / TOTAL_STEPS

    def examine(self, n: int, launch: Launch, thorough: bool) -> Outcome:
        """A fault, or else a block that could not be finished, or else no finding."""
        effort = THOROUGH if thorough else QUICK
        self.doubts = []
        for marks in (self.tracer.uses, self.tracer.reached):
            ctypes.memset(marks, 0, ctypes.sizeof(marks))
        self.tracer.prepare(launch)
        self.tracer.size.value = n
        self._effort, self._whole_blocks_fit = effort, True
        self._cap = SMALL_CAP if n >= self._capped_from or self.steps > TOTAL_STEPS else STEP_CAP
        # The first and the last thread, and the one that a strided loop would give element n - 1.
        self._few_threads = {0, launch.block_threads - 1, (n - 1) % launch.block_threads}
        last = launch.block_count - 1
        probes = [self._block(block) for block in dict.fromkeys([last, 0])]
        longest_thread = max(probe.thread_steps for probe in probes)
        is_light = self._whole_blocks_fit or longest_thread <= effort.one_thread
        self.is_rough = not is_light and launch.block_count * launch.block_threads > len(self._few_threads)
        if is_light and not any(_has_fault(probe) for probe in probes):
            corners = itertools.product(*({0, size - 1} for size in launch.grid))
            others = {_number(corner, launch.grid) for corner in corners}
            others |= {last // 4, last // 2, 3 * last // 4, max(last - 1, 0)}
            # A stencil skips the border, which may be all that the last block of an axis has.
            inner = itertools.product(*({max(size - 2, 0), size - 1} for size in launch.grid))
            others |= {_number(block, launch.grid) for block in inner}
            probes += [self._block(block) for block in sorted(others - {0, last})]
            if not any(probe.finding for probe in probes):
                probes += self._where_the_work_ends(launch)
        if any(probe.capped for probe in probes):
            self._capped_from = min(self._capped_from, n)
        self.doubts = [probe.doubt for probe in probes if probe.doubt]
        self.unchecked = {probe.unchecked for probe in probes if probe.unchecked}
        self._note_what_was_reached()
        findings = [probe.finding for probe in probes if probe.finding]
        is_affordable = longest_thread <= THOROUGH.one_thread and self.steps < TOTAL_STEPS
        return Outcome(
            sorted(findings, key=lambda finding: not finding.is_fault)[:1],
            slowness=longest_thread / QUICK.one_thread,
            can_look_harder=self.left_threads_out and is_affordable,
            margins=self.tracer.margins,
        )

    def note_whole_grid(self, probe: Probe) -> None:
        self.steps += probe.steps
        self.blocks_run += 0 if probe.finding else self.tracer.launch.block_count
        self._note_what_was_reached()

    def _note_what_was_reached(self) -> None:
        sites = itertools.compress(self.tracer.built.sites, self.tracer.reached)
        self.places_reached.update(site.place for site in sites)
        self.has_touched_memory = self.has_touched_memory or any(bytes(self.tracer.uses))

    def _block(self, block: int, *more_threads: int) -> Probe:
        self.blocks_run += 1
        if self._whole_blocks_fit:
            whole = self._probe(block, None, self._effort.whole_block)
            if not whole.capped:
                return whole
            self._whole_blocks_fit = False
        self.left_threads_out |= len(self._few_threads) < self.tracer.launch.block_threads
        some = self._probe(block, self._few_threads | set(more_threads), self._cap)
        if some.capped:
            self._cap = SMALL_CAP
        elif some.finding and some.has_waited:  # it may come from what the absent threads did not write
            return self._probe(block, None, self._cap)
        return some

    def _where_the_work_ends(self, launch: Launch) -> list[Probe]:
        """In a strided loop, the last element falls to a thread in mid-grid: the last with an extra turn."""
        sizes = (*launch.grid, *launch.block)
        at = [0] * 6

        def work_at(axis: int, position: int) -> tuple[int, int]:
            """In turns of a grid-stride loop, and in steps, which also vary with what each turn does."""
            spot = (*at[:axis], position, *at[axis + 1 :])
            threads = {0, _number(spot[3:], launch.block)}
            probe = self._probe(_number(spot[:3], launch.grid), threads, 2 * self._effort.one_thread)
            if _has_fault(probe):  # it cuts the extra turn short
                return STEP_CAP, STEP_CAP
            return probe.grid_turns, probe.steps

        def last_with_more_work(axis: int) -> int:
            lowest = int(axis >= 3)  # thread 0 always runs, so its own count is not comparable
            least, most = work_at(axis, sizes[axis] - 1), work_at(axis, lowest)
            unit = 0 if least[0] and most[0] > least[0] else 1
            if most[unit] <= least[unit]:
                return 0
            positions = range(sizes[axis] - 1)
            return (
                bisect_left(positions, True, lowest, key=lambda p: work_at(axis, p)[unit] <= least[unit]) - 1
            )

        for axis in (2, 1, 0, 5, 4, 3):
            if sizes[axis] > 2 and (axis < 3 or not self._whole_blocks_fit):
                at[axis] = last_with_more_work(axis)
        block, thread = _number(at[:3], launch.grid), _number(at[3:], launch.block)
        return [self._block(block, thread)] if block or thread else []

    def _probe(self, block: int, threads: set[int] | None, cap: int) -> Probe:
        probe = self.tracer.probe(block, threads, min(cap, self._cap))
        self.steps += probe.steps
        if time.monotonic() - self._reported > 0.5:
            child.report_progress(min(1, self.steps / TOTAL_STEPS))
            self._reported = time.monotonic()
        return probe


def _has_fault(probe: Probe) -> bool:
    return probe.finding is not None and probe.finding.is_fault


def _number(at: tuple[int, ...] | list[int], sizes: tuple[int, ...]) -> int:
    return at[0] + sizes[0] * (at[1] + sizes[1] * at[2])

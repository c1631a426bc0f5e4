"""Search over n for the first size that breaks: climb, bisect, then probe below the answer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbook.check.cuda.examine import QUICK, THOROUGH, TOTAL_STEPS, Effort, Examiner
from workbook.check.cuda.instrument import Instrumented, instrument
from workbook.check.cuda.plan import Plan
from workbook.check.cuda.tracer import BUFFER_BYTES_LIMIT, Tracer, tracing
from workbook.check.finding import Finding
from workbook.check.report import Report
from workbook.engine import device
from workbook.errors import InputError
from workbook.launch import Launch, cdiv
from workbook.sizes import LARGEST, TooLarge

DEFAULT_MAX_N = 2**34
CPU_SECONDS = 30.0  # for one run of one block, which the step cap keeps far shorter
# A fault that needs n to be a multiple of something shows again one of these below.
PERIODS = sorted({*range(2, 9), 10, 12, 100, 1000, 10_000, *(2**power for power in range(4, 34))})
STEPS_FOR_PERIODS = 2**26
THRESHOLDS_TRIED = 16
TOO_BIG = f"a buffer is over {BUFFER_BYTES_LIMIT >> 50} PiB"


def check(plan: Plan, max_n: int = DEFAULT_MAX_N, folder: Path | None = None) -> Report:
    if not 1 <= max_n <= LARGEST:
        raise InputError(f"The largest n must be from 1 to 2**64, not {max_n}.")
    plan.parse()
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(device.cpu_worker.call, _wake)
        built = instrument(plan.kernel, plan.name, folder)
    return device.cpu_worker.call(_search, built, plan, max_n, cpu_seconds=CPU_SECONDS)


def _wake() -> None:
    """Being sent this makes a new worker import the checker, while the compiler is still busy."""


def _search(built: Instrumented, plan: Plan, max_n: int) -> Report:
    with tracing(built, plan.kernel) as tracer:
        return Search(tracer, plan.parse(), max_n).run()


class Search:
    def __init__(self, tracer: Tracer, launch_at: Callable[[int], Launch], max_n: int) -> None:
        self.tracer, self.launch_at, self.max_n = tracer, launch_at, max_n
        self.examiner = Examiner(tracer)
        self.tried: dict[int, Finding | None] = {}
        self.skipped: dict[int, InputError] = {}
        self.effort: Effort = QUICK
        # A fast path such as `if (n <= 12288)` may break only in its last few sizes.
        constants = sorted(tracer.built.thresholds)[-THRESHOLDS_TRIED:]
        self.thresholds = {constant + step for constant in constants for step in (-1, 0)}

    def run(self) -> Report:
        # Where launches stop being possible is known without a run, so the dear part ends just below it.
        wall = self._first(self._cannot_run, self.max_n)
        top = wall - 1 if wall else self.max_n
        bad = self._first_fault(top)
        notes = []
        if wall and not bad:
            if refused := self._refusal(wall, f"Nothing was found up to n = {top}. " * bool(top)):
                bad, self.tried[wall] = wall, refused
            else:
                notes.append(f"The search ends there, since {TOO_BIG} beyond it.")
        if not self.tried:
            raise self.skipped.get(1) or InputError(f"At n = 1 {TOO_BIG}.")
        if self.skipped:
            notes.append(f"Sizes with nothing to launch, such as n = {min(self.skipped)}, were skipped.")
        if self.examiner.left_threads_out:
            notes.append("Long blocks ran with only some of their threads.")
        below = [finding for n, finding in self.tried.items() if bad and n < bad]
        if below and all(below):  # no size finished, so none can be called the first to break
            bad = None
        tried = dict(sorted(self.tried.items()))
        return Report(
            bad,
            top,
            tried,
            self.examiner.blocks_run,
            notes,
            self.examiner.is_rough,
            self.tracer.built.missing_headers,
        )

    def _first_fault(self, top: int) -> int | None:
        bad = self._first(self._breaks, top)
        while True:
            while bad and (lower := self._recurs_below(bad)):
                bad = lower
            # If threads were left out, try harder at the last good size, and go on down if that breaks.
            last_good, self.effort = bad - 1 if bad else top, THOROUGH
            is_affordable = self.examiner.longest_thread.get(last_good, 0) <= THOROUGH.one_thread
            is_affordable &= self.examiner.steps < TOTAL_STEPS
            if not (
                last_good and self.examiner.left_threads_out and is_affordable and self._breaks(last_good)
            ):
                return bad
            bad = self._narrow(self._breaks, 0, last_good)

    def _launch(self, n: int) -> Launch | None:
        """None at a size too small to launch, where `n // 4` blocks or `n - 2` elements make no sense."""
        try:
            launch = self.launch_at(n)
            if not launch.block_count * launch.block_threads:
                raise InputError("The grid or the block is empty at every size tried.")
            return launch
        except TooLarge:
            raise
        except InputError as error:
            self.skipped[n] = error
            return None

    def _cannot_run(self, n: int) -> bool:
        try:
            launch = self._launch(n)
        except TooLarge:
            return True
        if launch is None:
            return False
        return bool(self.tracer.refusal(launch)) or any(b.nbytes > BUFFER_BYTES_LIMIT for b in launch.buffers)

    def _refusal(self, n: int, preface: str) -> Finding | None:
        try:
            return self.tracer.refusal(self.launch_at(n))
        except TooLarge as error:
            raise TooLarge(f"{preface}{error}") from None

    def _breaks(self, n: int) -> bool:
        is_stale = self.effort is THOROUGH and not self.tried.get(n)
        if (n not in self.tried or is_stale) and (launch := self._launch(n)):
            self.tried[n] = self.tracer.refusal(launch) or self.examiner.examine(n, launch, self.effort)
        finding = self.tried.get(n)
        return finding is not None and finding.is_fault

    def _first(self, test: Callable[[int], bool], top: int) -> int | None:
        """The first n up to `top` that passes the test, if the rungs of a ladder find any that does."""
        rungs = {*range(1, 10), *(10**k for k in range(20)), top - 1, top}
        rungs |= {2**k for k in range(65)} | {4**k + 1 for k in range(33)}
        rungs |= self.thresholds
        good = 0
        for n in sorted(rung for rung in rungs if 1 <= rung <= top):
            if n < min(3 * good, top) and self.examiner.longest_thread.get(good, 0) > QUICK.one_thread:
                continue  # slow sizes get fewer rungs
            if test(n):
                return self._narrow(test, good, n)
            good = n
        return None

    def _narrow(self, test: Callable[[int], bool], good: int, bad: int, stride: int = 1) -> int:
        """Bisect the sizes above `good` that are whole strides below `bad`."""
        guess, reach, misses = self._guess(good, bad) if stride == 1 else None, 1, 0
        while bad - good > stride:
            n = bad - cdiv(bad - good, stride) // 2 * stride
            if guess is not None and reach < bad - good:
                n = min(max(guess, good + 1), bad - 1)
            good, bad = (good, n) if test(n) else (n, bad)
            if guess is not None:  # feel outwards from the guess until the answer is hemmed in
                reach, misses = 16 ** max(misses - 1, 0), misses + 1
                guess = n - reach if n == bad else n + reach
                guess = guess if good < guess < bad else None
        return bad

    def _guess(self, good: int, bad: int) -> int | None:
        """Where a long loop first gets as far as it had got when it broke. It saves many slow runs."""
        steps = self.examiner.longest_thread
        if steps.get(good, 0) < QUICK.one_thread or steps.get(bad, 0) < steps[good] // 2:
            return None
        return good * steps[bad] // steps[good]

    def _recurs_below(self, bad: int) -> int | None:
        budget = min(self.examiner.steps + STEPS_FOR_PERIODS, TOTAL_STEPS)
        for period in PERIODS:
            if period < bad and self.examiner.steps < budget and self._breaks(bad - period):
                return self._narrow(self._breaks, 0, bad - period, period)
        return None

"""Search over n for the first size that breaks: climb, bisect, then probe below the answer."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from truesize.check.bisection import Test, first, gallop
from truesize.check.finding import Finding
from truesize.check.options import Options
from truesize.check.report import Report
from truesize.check.subject import Limit, Outcome, Subject
from truesize.errors import InputError
from truesize.launch import cdiv

# A fault that needs n to be a multiple of something shows again one of these below.
PERIODS = sorted({*range(1, 9), 10, 12, 100, 1000, 10_000, *(2**power for power in range(4, 34))})
BUDGET_FOR_PERIODS = 1 / 64
BUDGET_FOR_BRANCHES = 1 / 8
TRIES_FOR_BRANCHES = 64
ROUND_SIZE = 4096  # code may stumble over a small or an odd size, but not over a multiple of this


def search(subject: Subject, options: Options) -> Report:
    """The first size that breaks."""
    report = Search(subject, options.max_n if subject.depends_on_n() else 1).run(options.every)
    if report.finding:
        return report
    if unseen := subject.never_seen():
        return replace(report, tried=report.tried | {min(report.tried): unseen})
    end = 1 if report.has_one_size else report.searched_to
    if end > 2 * max(report.tried):  # nothing was launched at the larger sizes
        end = max(report.tried)
    if end >= options.min_n:
        return report
    what = f"--min-n asks for sizes up to {options.min_n}. {' '.join(report.notes)}".strip()
    if not report.refused_from:
        return replace(report, tried=report.tried | {end + 1: Finding("unfinished", what)})
    refusal = Finding(
        "refusal", what, repair="Accept these sizes, or lower --min-n.", lesson="04_accessor_limit"
    )
    return replace(report, first_bad_n=end + 1, tried=report.tried | {end + 1: refusal})


class Search:
    def __init__(self, subject: Subject, max_n: int) -> None:
        self.subject = subject
        self.max_n = self.top = max_n
        self.limit: Limit | None = None  # what holds at top + 1, once the climb has met it
        self.outcomes: dict[int, Outcome] = {}
        self.looked_harder: set[int] = set()
        self.settled_kernels: set[str | None] = set()

    def run(self, every_kernel: bool) -> Report:
        bad = self._first_fault()
        if not bad and self.limit and self.limit.fault:
            bad = self.top + 1
            self.outcomes[bad] = Outcome([self.limit.fault])
        if not self._accepted():
            return self._nothing_ran()
        if not bad and self.limit and self.limit.error:
            raise InputError(f"Nothing was found up to n = {self.top}. {self.limit.reason}")
        tried = {n: self._finding(n) for n in self._accepted()}
        below = [finding for n, finding in tried.items() if bad and n < bad]
        if below and all(below):  # no size finished, so none can be called the first to break
            bad = None
        refused_from = None if bad else self._refused_from()
        searched_to = refused_from - 1 if refused_from else self.top
        if not bad and (gap := self._first_gap()):
            searched_to = gap[0]
        return Report(
            first_bad_n=bad,
            searched_to=searched_to,
            tried=self._with_unfinished(tried, bad, refused_from),
            work=self.subject.work_done(),
            notes=self._notes(refused_from),
            caveats=self.subject.caveats(bad),
            bytes_needed=self.outcomes[bad].bytes_needed if bad else None,
            has_one_size=not self.subject.depends_on_n() or self._is_always_the_same(),
            ends_at_a_limit=bool(bad and self.limit and bad > self.top),
            refused_from=None if self._first_gap() else refused_from,
            other_faults=self._other_faults(bad, every_kernel),
        )

    def _is_always_the_same(self) -> bool:
        footprints = {outcome.footprint for outcome in self.outcomes.values()}
        return len(self.outcomes) > 1 and len(footprints) == 1 and None not in footprints

    def _with_unfinished(
        self, tried: dict[int, Finding | None], bad: int | None, refused_from: int | None
    ) -> dict[int, Finding | None]:
        unfinished = {}
        round_size = math.lcm(ROUND_SIZE, self._stride())
        for n, outcome in self.outcomes.items():
            is_telling = n == refused_from or (outcome.refused and n % round_size == 0)
            reasons = [tried.get(n), outcome.accident if is_telling else None]
            reasons += [found for found in outcome.unfinished if not self.subject.excuses(n, found, bad)]
            if reason := next(filter(None, reasons), None):
                unfinished[n] = reason
        return dict(sorted((tried | unfinished).items()))

    def _nothing_ran(self) -> Report:
        if not self.outcomes:
            assert self.limit
            raise InputError(self.limit.reason if self.limit.error else f"At n = 1 {self.limit.reason}.")
        n, outcome = min(self.outcomes.items())
        stopped = self.subject.nothing_ran(n, outcome.refused or outcome.skipped or "")
        return Report(None, self.top, {n: stopped}, self.subject.work_done())

    def _notes(self, refused_from: int | None) -> list[str]:
        notes = []
        if gap := self._first_gap():
            notes.append(f"Larger sizes do not count, since nothing is launched at n = {gap[1]}.")
        elif refused_from:
            notes.append(
                f"The call refuses sizes from n = {refused_from}: {self.outcomes[refused_from].refused}"
            )
        elif self.limit and not self.limit.fault:
            notes.append(f"The search ends there, since beyond it {self.limit.reason}.")
        if refused := [n for n in self._refused() if n < max(self._accepted())]:
            notes.append(f"Sizes that the call refuses, such as n = {refused[0]}, were skipped.")
        if skipped := [n for n in self._skipped() if n < min(self._accepted())]:
            notes.append(f"Sizes with nothing to launch, such as n = {min(skipped)}, were skipped.")
        return notes + self.subject.notes()

    def _other_faults(self, bad: int | None, every_kernel: bool) -> list[tuple[int, Finding]]:
        finding = self._finding(bad) if bad else None
        others = list(self._faults_of_other_kernels(finding)) if every_kernel else []
        if finding and self.subject.overlook(finding):
            behind = Search(self.subject, self.max_n).run(every_kernel=False)
            if behind.first_bad_n and behind.finding:
                others.insert(0, (behind.first_bad_n, behind.finding))
        return list(dict.fromkeys(others))

    def _faults_of_other_kernels(self, finding: Finding | None) -> Iterator[tuple[int, Finding]]:
        """Search again and again, each time without the kernels that are known to break."""
        while finding:
            self.settled_kernels.add(finding.kernel)
            bad = self._first_fault()
            finding = self._finding(bad) if bad else None
            if bad and finding:
                yield bad, finding

    def _first_fault(self) -> int | None:
        bad = self._climb() or self._fault_below_refusal() or self._fault_below_gap()
        bad = self._fault_at_a_branch(bad or self.top + 1) or bad
        while True:
            while bad and (lower := self._recurs_below(bad)):
                bad = lower
            last_good = max((n for n in self._accepted() if not bad or n < bad), default=None)
            if not last_good or not self._breaks_on_a_closer_look(last_good):
                return bad
            bad = self._narrow(self._breaks_on_a_closer_look, 0, last_good, self._stride())

    def _climb(self) -> int | None:
        """Go up a ladder of sizes, and bisect below the first that breaks."""
        good = 0
        for rung in sorted({*self.subject.rungs(), self.top - 1, self.top} - {0}):
            if good >= self.top:
                break
            if rung < min(3 * good, self.top) and self._slowness(good) > 1:
                continue  # slow sizes get fewer rungs
            sizes = {rung}
            if rung > self.top or self.subject.limit(rung):
                self._find_the_limit(good, rung)
                sizes = {self.top - 1, self.top}
            sizes.update(self.subject.suspects(good, min(rung, self.top)))
            for size in sorted(size for size in sizes if good < size <= min(rung, self.top)):
                n = self._nearest_accepted(size)
                if n > good and self._breaks(n):
                    return self._narrow(self._breaks, good, n, self._stride())
                good = max(good, n)
        return None

    def _find_the_limit(self, within: int, beyond: int) -> None:
        beyond = first(lambda n: bool(self.subject.limit(n)), within, beyond)
        self.top, self.limit = beyond - 1, self.subject.limit(beyond)

    def _fault_below_refusal(self) -> int | None:
        """A guard that is a little too generous lets through only a few sizes that break."""
        refused = self._refused_from()
        if not refused:
            return None
        stride = self._stride()
        refused = cdiv(refused, stride) * stride

        def is_refused_or_breaks(n: int) -> bool:
            return self._breaks(n) or bool(self.outcomes[n].refused)

        if refused > self.top or not is_refused_or_breaks(refused):
            return None
        n = self._narrow(
            is_refused_or_breaks, max(n for n in self._accepted() if n < refused), refused, stride
        )
        return n if self._breaks(n) else None

    def _fault_below_gap(self) -> int | None:
        """Find the size at which the launches stop, since a pass ends there."""
        if not (gap := self._first_gap()):
            return None
        n = first(lambda n: self._breaks(n) or bool(self.outcomes[n].skipped), *gap)
        return n if self._breaks(n) else None

    def _fault_at_a_branch(self, end: int) -> int | None:
        """A fast path such as `if (n * 4 <= 12288)` may break only in its last few sizes."""
        budget, bad = min(self.subject.budget_spent() + BUDGET_FOR_BRANCHES, 1), None
        for _ in range(TRIES_FOR_BRANCHES):
            sizes = next(self._sizes_near_a_turn(bad or end), None)
            if not sizes or self.subject.budget_spent() >= budget:
                break
            if broken := next((n for n in sizes if self._breaks(n)), None):
                good = max(n for n in self._accepted() if n < broken)
                bad = self._narrow(self._breaks, good, broken, self._stride())
        return bad

    def _sizes_near_a_turn(self, end: int) -> Iterator[list[int]]:
        """For each test that came out differently at two sizes, some untried sizes between them."""
        by_test = defaultdict(list)
        for n in self._accepted():
            for test, margin in self.outcomes[n].margins.items():
                by_test[test].append((n, margin))
        stride = self._stride()
        for margins in by_test.values():
            for (low, before), (high, after) in itertools.pairwise(margins):
                if before * after < 0 and math.isfinite(before - after):
                    turn = low + int((high - low) * before / (before - after))  # if the test is linear in n
                    sizes = {n - n % stride for n in (turn - stride, turn, turn + stride, (low + high) // 2)}
                    if untried := sorted(
                        n for n in sizes if low < n < min(high, end) and n not in self.outcomes
                    ):
                        yield untried

    def _recurs_below(self, bad: int) -> int | None:
        budget = min(self.subject.budget_spent() + BUDGET_FOR_PERIODS, 1)
        for period in PERIODS:
            if period < bad and self.subject.budget_spent() < budget and self._breaks(bad - period):
                return self._narrow(self._breaks, 0, bad - period, period)
        return None

    def _narrow(self, test: Test, good: int, bad: int, stride: int) -> int:
        if stride == 1 and (guess := self._guess(good, bad)) is not None:
            good, bad = gallop(test, good, bad, guess)
        return first(test, good, bad, stride)

    def _guess(self, good: int, bad: int) -> int | None:
        """Where a long loop first gets as far as it had got when it broke. It saves many slow runs."""
        if self._slowness(good) < 1 or self._slowness(bad) < self._slowness(good) / 2:
            return None
        return int(good * self._slowness(bad) / self._slowness(good))

    def _breaks(self, n: int) -> bool:
        if n not in self.outcomes:
            self.outcomes[n] = self.subject.examine(n, thorough=False)
        finding = self._finding(n)
        return finding is not None and finding.is_fault

    def _breaks_on_a_closer_look(self, n: int) -> bool:
        if not self._breaks(n) and self.outcomes[n].can_look_harder and n not in self.looked_harder:
            self.looked_harder.add(n)
            self.outcomes[n] = self.subject.examine(n, thorough=True)
        return self._breaks(n)

    def _finding(self, n: int) -> Finding | None:
        """The first fault at this size, or else the first thing that could not be finished."""
        findings = [found for found in self.outcomes[n].findings if found.kernel not in self.settled_kernels]
        return min(findings, key=lambda finding: not finding.is_fault, default=None)

    def _slowness(self, n: int) -> float:
        return self.outcomes[n].slowness if n in self.outcomes else 0

    def _accepted(self) -> list[int]:
        return sorted(n for n, outcome in self.outcomes.items() if not (outcome.skipped or outcome.refused))

    def _refused(self) -> list[int]:
        return sorted(n for n, outcome in self.outcomes.items() if outcome.refused)

    def _skipped(self) -> list[int]:
        return sorted(n for n, outcome in self.outcomes.items() if outcome.skipped)

    def _first_gap(self) -> tuple[int, int] | None:
        """The first size that was skipped although a smaller one launched, after the last that did."""
        accepted = self._accepted()
        skipped = next((n for n in self._skipped() if accepted and n > accepted[0]), None)
        return (max(n for n in accepted if n < skipped), skipped) if skipped else None

    def _refused_from(self) -> int | None:
        """The first size of the refused ones that end the search."""
        accepted, stride = self._accepted(), self._stride()
        later = (n for n in self._refused() if accepted and n > accepted[-1] and n % stride == 0)
        return next(later, None)

    def _stride(self) -> int:
        """Code that refuses some sizes may take only the multiples of something."""
        return (math.gcd(*self._accepted()) or 1) if self._refused() else 1

    def _nearest_accepted(self, n: int) -> int:
        self._breaks(n)
        return n - n % self._stride() if self.outcomes[n].refused else n

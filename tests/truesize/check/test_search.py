"""The search, on subjects whose answers are known by construction."""

import random
from dataclasses import replace

import pytest

from truesize.check.finding import Finding
from truesize.check.options import Options
from truesize.check.search import search
from truesize.check.subject import Limit, Outcome, Subject

NEVER = 2**70


class Made(Subject):
    def __init__(self, first_bad=(), refused_from=NEVER, multiple=1, limit_from=NEVER, fault=None):
        self.first_bad, self.refused_from, self.multiple = first_bad, refused_from, multiple
        self.limit_from, self.fault = limit_from, fault

    def examine(self, n, thorough):
        assert n < self.limit_from
        if n >= self.refused_from or n % self.multiple:
            return Outcome(refused="not this size")
        broken = [k for k, first in enumerate(self.first_bad) if n >= first]
        return Outcome([Finding("narrowing", "cut", kernel=f"kernel{k}", file="mine.cu") for k in broken])

    def work_done(self):
        return "some work"

    def limit(self, n):
        return Limit("memory runs out", self.fault) if n >= self.limit_from else None


def searched(subject, **options):
    return search(subject, Options(**options))


def sizes(seed, count=40):
    rng = random.Random(seed)
    return [rng.randint(2**power, 2 ** (power + 1)) for power in rng.choices(range(8, 32), k=count)]


@pytest.mark.parametrize("multiple", [1, 3, 8, 128])
def test_the_first_accepted_size_that_breaks_is_found(multiple):
    for first in sizes(0):
        assert searched(Made([first], multiple=multiple)).first_bad_n == first + -first % multiple


@pytest.mark.parametrize("multiple", [1, 3, 8])
def test_refusing_large_sizes_is_a_pass_unless_it_comes_too_late(multiple):
    for size in sizes(1):
        guard = size * multiple
        report = searched(Made([guard], refused_from=guard, multiple=multiple))
        assert (report.exit_code, report.refused_from) == (0, guard)
        assert f"refuses sizes from n = {guard}: not this size" in str(report)
        late = Made([guard - multiple], refused_from=guard, multiple=multiple)
        assert searched(late).first_bad_n == guard - multiple


def test_refusing_every_size_is_no_pass():
    report = searched(Made(refused_from=1))
    assert report.exit_code == 3 and "not this size" in str(report)


def test_a_limit_ends_the_search_just_below_it():
    for limit in sizes(2):
        report = searched(Made(limit_from=limit))
        assert (report.exit_code, report.searched_to) == (0, limit - 1) and "memory runs out" in str(report)
        assert searched(Made([limit - 1], limit_from=limit)).first_bad_n == limit - 1


def test_a_limit_that_is_a_fault_does_not_vouch_for_the_sizes_below_it():
    report = searched(Made(limit_from=65536, fault=Finding("launch-limit", "refused")))
    assert report.first_bad_n == 65536 and "a search, not a proof" in str(report)


def test_each_kernel_gets_its_own_first_bad_size():
    report = searched(Made([70_001, 333, NEVER, 5000]), every=True)
    assert (report.first_bad_n, report.finding.kernel, report.as_json()["file"]) == (
        333,
        "kernel1",
        "mine.cu",
    )
    assert [(n, found.kernel) for n, found in report.other_faults] == [(5000, "kernel3"), (70_001, "kernel0")]


class Blind(Made):
    """Something is not seen at n = 4, and every refusal is an accident."""

    def examine(self, n, thorough):
        unseen = [Finding("unfinished", "not seen")] if n == 4 and self.multiple == 1 else []
        return replace(
            super().examine(n, thorough), unfinished=unseen, accident=Finding("unfinished", "oops")
        )


def test_what_was_not_seen_spoils_a_clean_report_but_hides_no_fault():
    assert (searched(Blind()).exit_code, searched(Blind()).first_unchecked_n) == (3, 4)
    report = searched(Blind([5000]))
    assert report.first_bad_n == 5000 and "n = 4 stopped. not seen" in str(report)


def test_an_accident_at_a_round_size_counts_although_larger_ones_run():
    class Stumbles(Blind):
        def examine(self, n, thorough):
            return replace(super().examine(n, thorough), unfinished=[], refused="oops" if n < 10**5 else None)

    assert searched(Stumbles()).first_unchecked_n == 4096


def test_an_accident_at_an_odd_size_counts_only_where_it_ends_the_search():
    assert searched(Blind(multiple=2)).exit_code == 0
    report = searched(Blind(multiple=2, refused_from=1000))
    assert (report.exit_code, report.first_unchecked_n, report.finding.what) == (3, 1000, "oops")


class Idle(Made):
    def __init__(self, idle, **others):
        super().__init__(**others)
        self.idle = idle

    def examine(self, n, thorough):
        return Outcome(skipped="no blocks") if n < 4 or n in self.idle else super().examine(n, thorough)


@pytest.mark.parametrize("refused_from", [NEVER, 2**33])
def test_a_pass_ends_where_the_launches_stop(refused_from):
    for start in sizes(7, 10):
        for end in (3 * start, NEVER):
            subject = Idle(range(start, end), refused_from=refused_from)
            report = searched(subject, min_n=start - 1)
            assert report.headline == f"Nothing found for n from 1 to {start - 1}."
            assert f"nothing is launched at n = {start}" in report.details
            assert searched(subject, min_n=start).exit_code == 3


def test_a_fault_just_before_the_launches_stop_is_found():
    assert searched(Idle(range(3000, NEVER), first_bad=[2990])).first_bad_n == 2990

"""What the search asks of the code under test. Each language answers in its own way."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from truesize.check.finding import Finding


@dataclass(frozen=True)
class Outcome:
    """What happened at one size."""

    findings: Sequence[Finding] = ()  # one for each kernel that broke or did not finish, in launch order
    skipped: str | None = None  # why there was nothing to launch
    refused: str | None = None  # the message with which the user's own code turned this size down
    # What was not seen. The search goes on as if this size were right, but its report cannot be clean.
    unfinished: Sequence[Finding] = ()
    accident: Finding | None = None  # if the refusal may not be meant. It counts if it ends the search.
    bytes_needed: int | None = None
    footprint: Hashable = None  # of the launches. If it is the same at every size, only one was checked.
    slowness: float = 0  # grows with the longest loop; above 1, the search tries fewer sizes
    can_look_harder: bool = False  # a thorough look would run more, and is affordable
    # For each test on the size, such as `n * 4 <= 12288`: a number whose sign changes where the test does.
    margins: Mapping[Any, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Limit:
    """Why neither this size nor any larger one can be examined."""

    reason: str  # ends the sentence "The search ends there, since beyond it ..."
    fault: Finding | None = None  # if the limit is itself a fault, as when CUDA refuses the launch
    error: bool = False  # if it makes the input unusable. The reason is then a whole sentence.


class Subject(Protocol):
    """A subclass must write the first two methods. The others have defaults."""

    def examine(self, n: int, thorough: bool) -> Outcome:
        """Run at size n. The search asks once for each size, and again, thoroughly, for the last good one."""

    def work_done(self) -> str:
        """What has run so far, such as "1,204 blocks"."""

    def depends_on_n(self) -> bool:
        return True

    def rungs(self) -> Iterable[int]:
        """The sizes that the search climbs."""
        powers = [2**k for k in range(65)] + [10**k for k in range(20)]
        return [*range(1, 10), *powers, *(4**k + 1 for k in range(33))]

    def limit(self, n: int) -> Limit | None:
        """Asked before each step up, and bisected, so it should cost far less than `examine`."""
        return None

    def suspects(self, low: int, high: int) -> Iterable[int]:
        """Sizes between two steps that may break although both steps are right."""
        return ()

    def budget_spent(self) -> float:
        """From 0 to 1. Probing below the answer gets a 64th of the budget, and stops at 1."""
        return 0

    def excuses(self, n: int, unfinished: Finding, first_bad_n: int | None) -> bool:
        """Whether, now that the search is over, something in an Outcome's `unfinished` does not matter."""
        return False

    def overlook(self, fault: Finding) -> bool:
        """If this kind of fault can hide a worse one, stop finding it and say True, for a second search."""
        return False

    def never_seen(self) -> Finding | None:
        """Why a search that found nothing is still no pass."""
        return None

    def notes(self) -> list[str]:
        """Sentences for a report that found nothing."""
        return []

    def caveats(self, first_bad_n: int | None) -> list[str]:
        """Lines for the end of any report."""
        return []

    def nothing_ran(self, n: int, reason: str) -> Finding:
        """The verdict when every size was skipped or refused. It may raise an InputError instead."""
        return Finding("unfinished", f"No kernel was launched at any size tried. At n = {n}: {reason}")

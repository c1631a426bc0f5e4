"""The result of a search, for people and for programs."""

from dataclasses import dataclass
from typing import Any

from workbook.check.finding import Finding

NOTHING_FOUND, FAULT, UNUSABLE, UNFINISHED = range(4)


@dataclass(frozen=True)
class Report:
    first_bad_n: int | None
    searched_to: int
    tried: dict[int, Finding | None]
    blocks_run: int
    notes: list[str]
    is_rough: bool
    missing_headers: list[str]

    @property
    def first_unchecked_n(self) -> int | None:
        """The first size, below any fault, at which a block could not be run to its end."""
        unfinished = [n for n, finding in self.tried.items() if finding and not finding.is_fault]
        return next((n for n in unfinished if n < (self.first_bad_n or n + 1)), None)

    @property
    def finding(self) -> Finding | None:
        return self.tried.get(self.first_bad_n or self.first_unchecked_n or 0)

    @property
    def exit_code(self) -> int:
        return FAULT if self.first_bad_n else UNFINISHED if self.finding else NOTHING_FOUND

    @property
    def last_good_n(self) -> int | None:
        limit = self.first_unchecked_n or self.first_bad_n or self.searched_to + 1
        return max((n for n in self.tried if n < limit), default=None)

    @property
    def headline(self) -> str:
        good = f" The last good n is {self.last_good_n}." if self.last_good_n else ""
        if self.first_bad_n:
            return f"The first bad n is {self.first_bad_n}." + (good if not self.first_unchecked_n else "")
        if self.first_unchecked_n:
            return f"Could not finish at n = {self.first_unchecked_n}.{good}"
        return f"Nothing found for n from 1 to {self.searched_to}."

    @property
    def effort(self) -> str:
        return f"{self.blocks_run:,} blocks at {len(self.tried)} sizes"

    @property
    def details(self) -> str:
        missing = f"\nCompiled without {', '.join(self.missing_headers)}, which could not be found."
        return self._outcome() + missing * bool(self.missing_headers)

    def _outcome(self) -> str:
        if not self.finding:
            return " ".join([f"Tried {self.effort}: this is a search, not a proof.", *self.notes])
        lines = [str(self.finding)]
        if self.first_bad_n:
            repair, lesson = self.finding.advice
            lines += [f"Repair: {repair}", f"Lesson: {lesson}"]
            if self.is_rough:
                lines.append(
                    "These blocks are too long to try every thread, so a slightly smaller n may break too."
                )
            if unchecked := self.first_unchecked_n:
                cause = self.tried[unchecked]
                assert cause
                lines.append(
                    f"A smaller n may break too: n = {unchecked} stopped on line {cause.line}. {cause.what}"
                )
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.headline}\n{self.details}"

    def as_json(self) -> dict[str, Any]:
        found = self.finding
        return {
            "first_bad_n": self.first_bad_n,
            "line": found.line if found else None,
            "kind": found.kind if found else None,
            "message": str(self),
        }

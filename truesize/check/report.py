"""The result of a search, for people and for programs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from truesize.check.finding import Finding
from truesize.errors import CompileError, InputError, WorkbookError

T = TypeVar("T")
NOTHING_FOUND, FAULT, UNUSABLE, UNFINISHED = range(4)
# Worst first.
VERDICTS = {FAULT: "fault", UNUSABLE: "unusable", UNFINISHED: "unfinished", NOTHING_FOUND: "ok"}


@dataclass(frozen=True)
class Report:
    first_bad_n: int | None
    searched_to: int
    tried: dict[int, Finding | None]
    work: str  # such as "1,204 blocks"
    notes: list[str] = field(default_factory=list)  # shown if nothing was found
    caveats: list[str] = field(default_factory=list)  # always shown
    bytes_needed: int | None = None  # at the first bad n
    has_one_size: bool = False  # nothing depends on n
    ends_at_a_limit: bool = False  # the fault is that the first bad n cannot be launched
    refused_from: int | None = None
    other_faults: list[tuple[int, Finding]] = field(default_factory=list)  # each other kernel's first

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
    def right(self) -> bool | None:
        """None if the search could not finish."""
        return {NOTHING_FOUND: True, FAULT: False}.get(self.exit_code)

    @property
    def last_good_n(self) -> int | None:
        limit = self.first_unchecked_n or self.first_bad_n or self.searched_to + 1
        return max((n for n in self.tried if n < limit), default=None)

    @property
    def headline(self) -> str:
        if self.has_one_size:
            verdicts = {NOTHING_FOUND: "Nothing found", FAULT: "A fault", UNFINISHED: "Could not finish"}
            return f"{verdicts[self.exit_code]} at the only size: the launch does not mention n."
        good = f" The last good n is {self.last_good_n}." if self.last_good_n else ""
        if self.first_bad_n:
            return f"The first bad n is {self.first_bad_n}." + (good if not self.first_unchecked_n else "")
        if self.first_unchecked_n:
            return f"Could not finish at n = {self.first_unchecked_n}.{good}"
        return f"Nothing found for n from 1 to {self.searched_to}."

    @property
    def effort(self) -> str:
        return f"{self.work} at 1 size" if len(self.tried) == 1 else f"{self.work} at {len(self.tried)} sizes"

    @property
    def details(self) -> str:
        if not self.finding:
            lines = [" ".join([f"Tried {self.effort}: this is a search, not a proof.", *self.notes])]
        else:
            lines = [str(self.finding)]
        if self.first_bad_n and self.finding:
            if self.bytes_needed:
                lines.append(f"This size needs {_memory(self.bytes_needed)} of memory.")
            lines += [f"Repair: {self.finding.repair}", f"Lesson: {self.finding.lesson}"]
            if self.ends_at_a_limit and self.last_good_n:
                searched = f"Below it, nothing was found in {self.effort}: this is a search, not a proof."
                lines.append(" ".join([searched, *self.notes]))
            if cause := self.tried.get(self.first_unchecked_n or 0):
                on_line = f" on line {cause.line}" if cause.line else ""
                lines.append(
                    f"A smaller n may break too: n = {self.first_unchecked_n} stopped{on_line}. {cause.what}"
                )
        if self.has_one_size:
            lines.append(
                "To search over sizes, write the launch in terms of n, as in float32[n] and cdiv(n, 256)."
            )
        named = {self.finding.kernel} if self.finding else set()
        for n, finding in self.other_faults:
            if finding.kernel in named:
                lines += ["", f"Another fault in {finding.kernel} begins at n = {n}.", str(finding)]
            else:
                lines += ["", f"For {finding.kernel}, the first bad n is {n}.", str(finding)]
            named.add(finding.kernel)
            lines.append(f"Repair: {finding.repair}")
        return "\n".join(lines + self.caveats)

    def __str__(self) -> str:
        return f"{self.headline}\n{self.details}"

    def as_json(self) -> dict[str, Any]:
        fields = {**_as_json(self.first_bad_n, self.finding), "message": str(self)}
        if self.other_faults:
            fields["other_faults"] = [
                {**_as_json(n, finding), "kernel": finding.kernel} for n, finding in self.other_faults
            ]
        return fields


@dataclass(frozen=True)
class NoReport:
    """A check that ended in an error."""

    message: str
    exit_code: int

    def __str__(self) -> str:
        return self.message

    def as_json(self) -> dict[str, Any]:
        return {**_as_json(None, None), "kind": VERDICTS[self.exit_code], "message": self.message}


def attempt(check: Callable[[], T]) -> T | NoReport:
    try:
        return check()
    except OSError as error:
        return NoReport(f"{error.filename}: {error.strerror}", UNUSABLE)
    except WorkbookError as error:
        return NoReport(str(error), UNUSABLE if isinstance(error, InputError | CompileError) else UNFINISHED)


def _as_json(first_bad_n: int | None, found: Finding | None) -> dict[str, Any]:
    return {
        "first_bad_n": first_bad_n,
        "file": found.file if found else None,
        "line": found.line if found else None,
        "kind": found.kind if found else None,
    }


def _memory(size: int) -> str:
    if size < 2**20:
        return "under 1 MiB"
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"

"""Results in words. The plain text is the verdict that nbval compares; the HTML adds where it ran."""

import difflib
import re
from dataclasses import dataclass
from html import escape
from typing import Any

from truesize import Run, WorkbookError

MARKS = {True: "✓ ", False: "✗ ", None: ""}
EDGES = {True: "#1a7f4b", False: "#d1420f", None: "#8a8f98"}
LINE_TINTS = {"-": "rgba(209, 66, 15, 0.18)", "+": "rgba(26, 127, 75, 0.2)"}
# Five digits or more, but not in a name, a fraction, an issue's number or a list with bare commas.
LONG_NUMBER = re.compile(r"(?<![\w.,#/])[1-9]\d{4,}(?!\w|[.,]\d)")
LIST = re.compile(r"[(\[]-?\d+,[-\d, ]*[)\]]")
QUOTED_SOURCE = re.compile(r"\bline \d+: |^\s*\d* \| |^\s*\^")
# A line of source and the caret below it scroll together, since wrapping would part them.
POINTED_AT = re.compile(r"^(.*\n *\^)(?:\n|$)", re.M)
UNWRAPPED = "display: block; white-space: pre; overflow-x: auto"


@dataclass(frozen=True)
class Text:
    """`right` is True, False, or None for a result that is neither."""

    verdict: str
    where: str = ""
    right: bool | None = None
    is_diff: bool = False

    def __repr__(self) -> str:
        return MARKS[self.right] + self.verdict

    def __bool__(self) -> bool:
        return self.right is not False

    def _repr_html_(self) -> str:
        lines = "\n".join(self._line_html(line) for line in self._shown().splitlines())
        lines = POINTED_AT.sub(rf'<span style="{UNWRAPPED}">\1</span>', lines)
        label = (
            f'<div style="opacity: 0.75; margin-top: 4px">{escape(self.where)}</div>' if self.where else ""
        )
        style = "margin: 0; white-space: pre-wrap; word-break: normal"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left: 4px solid {EDGES[self.right]}; '
            f'padding: 4px 10px"><pre style="{style}">{lines}</pre>{label}</div>'
        )

    def _shown(self) -> str:
        return repr(self) if self.is_diff else with_separators(repr(self))

    def _line_html(self, line: str) -> str:
        tint = LINE_TINTS.get(line[:1]) if self.is_diff else None
        return f'<span style="background-color: {tint}">{escape(line)}</span>' if tint else escape(line)


@dataclass(frozen=True, repr=False)
class Verdict(Text):
    """It is true only when it is right, so that `assert` can use it."""

    error: BaseException | None = None  # what was raised while it was reached, by the answer or by its judge

    def __bool__(self) -> bool:
        return self.right is True


def with_separators(text: str) -> str:
    """Long numbers with commas, for the screen. Quoted source is left alone, and columns stay in line."""

    lines = text.split("\n")
    shown = list(lines)
    columns: dict[int, list[tuple[int, str]]] = {}  # by where they start: each line's number and its part
    for row, line in enumerate(lines):
        if not QUOTED_SOURCE.search(line):
            shown[row] = ""
            for part in re.finditer(r"\S+(?: \S+)*", line):
                columns.setdefault(part.start(), []).append((row, part[0]))
    for start, parts in sorted(columns.items()):
        moved = max(start, *(len(shown[row]) + 2 if shown[row] else 0 for row, _ in parts))
        for row, words in parts:
            shown[row] = shown[row].ljust(moved) + LONG_NUMBER.sub(_grouped, words)
    return "\n".join(shown)


def _grouped(number: re.Match[str]) -> str:
    """In a tuple or a list, commas would look like more numbers, so it gets Python's underscores."""
    lists = LIST.finditer(number.string)
    is_listed = any(found.start() < number.start() < found.end() for found in lists)
    return f"{int(number[0]):{'_' if is_listed else ','}}" if len(number[0]) < 60 else number[0]


def explain(error: BaseException) -> str:
    """An error in a line or a few. Ours say it all; others need their type."""
    return (
        f"{error!s:.900}" if isinstance(error, WorkbookError) else f"{type(error).__name__}: {error!s:.600}"
    )


def origin(*sources: Run | str) -> str:
    """One label for the runs, or other sources, behind a result."""
    labels = list(dict.fromkeys(source if isinstance(source, str) else source.where for source in sources))
    partial = [label for label in labels if label.startswith("CPU") and label.endswith("blocks")]
    if len(partial) > 1:
        labels = [f"CPU, chosen blocks of {len(partial)} grids", *(x for x in labels if x not in partial)]
    return " · ".join(labels)


def show(verdict: Any, *sources: Run | str, right: bool | None = None) -> Text:
    """A result, labelled with the runs (or the model, or the library) that it came from."""
    return Text(str(verdict), origin(*sources), None if right is None else bool(right))


def diff(before: Any, after: Any) -> Text:
    """The lines that differ between two compiled cells."""
    changes = difflib.unified_diff(before.source.splitlines(), after.source.splitlines(), lineterm="", n=1)
    lines = ["..." if line.startswith("@@") else line for line in list(changes)[3:]]
    return Text("\n".join(lines) or "No difference.", f"from {before.label} to {after.label}", is_diff=True)

"""Findings in Triton's terms: the place, the repair and the lesson."""

import linecache
import os
from pathlib import Path

from truesize.check.finding import Finding, is_silenced, shown
from truesize.check.triton.ttir import Place

LESSON = "12_triton_rows"
WIDEN = "Widen an operand with .to(tl.int64) before the operation, not its result afterwards."
WIDEN_LOOP = "Make the loop's bounds, and what grows in it, tl.int64 from the start."
REPAIRS = {
    "signed-overflow": WIDEN,
    "unsigned-wrap": WIDEN,
    "narrowing": "Keep the value in tl.int64. For a block pointer, add the large offset to its base.",
    "float-index": "Keep the index in integers: multiply in tl.int64, then divide with //.",
    "parameter": "Annotate the parameter as tl.int64, or refuse such sizes before the launch.",
    "launch-limit": "Put the long axis first in the grid, or cap the grid and let each program loop.",
    "out-of-bounds": "Give the access a mask, and check the tensor's size and strides.",
    "assertion": "Refuse this size in the wrapper, with an error that the caller can catch.",
    "unfinished": "",
}
OTHER_LESSONS = {"float-index": "11_float_positions", "launch-limit": "09_grid_limit"}


def finding(kind: str, what: str, place: Place | None, kernel: str | None = None, where: str = "") -> Finding:
    source = source_at(place)
    repair = REPAIRS[kind]
    if repair == WIDEN and source.lstrip().startswith(("for ", "while ")):
        repair = WIDEN_LOOP
    return Finding(
        kind,
        what,
        line=place.line if place else None,
        column=_operator_before(source, place.column) if place else 0,
        source=source,
        file=file_of(place) if place else None,
        kernel=kernel,
        where=where,
        repair=repair,
        lesson=OTHER_LESSONS.get(kind, LESSON),
        names_its_place=True,
    )


def source_at(place: Place | None) -> str:
    return linecache.getline(place.file, place.line).rstrip() if place else ""


def _operator_before(source: str, column: int) -> int:
    """Triton places an operation at its last operand."""
    before = source[: max(column - 1, 0)].rstrip(" (")
    return len(before) if before.endswith(("*", "+", "-", "<<")) else column


def is_ignored(place: Place | None) -> bool:
    return is_silenced(source_at(place), comment_start="#")


def file_of(place: Place) -> str | None:
    """None for a notebook's cell."""
    is_a_cell = not os.path.exists(place.file) or Path(place.file).parent.name.startswith("ipykernel_")
    return None if is_a_cell else shown(os.path.abspath(place.file))

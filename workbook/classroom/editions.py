"""Which edition of a lesson a notebook was copied from. tools/record_release.py writes releases.json."""

import json
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from workbook.classroom import cells, notebooks
from workbook.classroom.cells import Cell

RELEASES = Path(__file__).with_name("releases.json")
EARLIER = "earlier-edition"  # the tag of a cell that an upgrade kept, which is the lesson's no longer


class Fingerprint(NamedTuple):
    id: str
    digest: str
    is_for_lecturers: bool


def fingerprints(notebook: notebooks.Document) -> list[Fingerprint]:
    return [Fingerprint(cell.id, cell.digest, cell.is_for_lecturers) for cell in cells.all_cells(notebook)]


def of(original: Path) -> list[list[Fingerprint]]:
    """Today's edition, and then each release's, from the newest."""
    released = (
        json.loads(RELEASES.read_bytes()).get(original.name, {}) if original in notebooks.ours() else {}
    )
    earlier = [[Fingerprint(*row) for row in rows] for rows in reversed(released.values())]
    return [fingerprints(notebooks.read(original)), *earlier]


def pair(edition: list[Fingerprint], others: Sequence[Cell]) -> dict[Fingerprint, Cell]:
    """Find each cell by its text, or else by its id, which some editors change or drop."""
    found: dict[Fingerprint, Cell] = {}
    for key in (attrgetter("id", "digest"), attrgetter("digest"), attrgetter("id")):
        free = [cell for cell in others if cell not in found.values() and EARLIER not in cell.tags]
        first = {key(cell): cell for cell in reversed(free)}
        found |= {old: first.pop(key(old)) for old in edition if old not in found and key(old) in first}
    return found


def closest(editions: list[list[Fingerprint]], copy: list[Cell]) -> list[Fingerprint] | None:
    """The newest of the editions that fit best, or None if this is a copy of none of them."""

    def fit(edition: list[Fingerprint]) -> tuple[int, bool]:
        found = pair(edition, copy)
        is_student = not any(old.is_for_lecturers for old in found)
        is_whole = all(old in found or (is_student and old.is_for_lecturers) for old in edition)
        return sum(old.digest == cell.digest for old, cell in found.items()), is_whole

    best = max(editions, key=fit)
    return best if fit(best)[0] > min(len(copy), len(best)) / 4 else None

"""Merge a reader's copy of an earlier edition with today's, cell by cell."""

import re
import uuid

from workbook.classroom import cells, editions, notebooks
from workbook.classroom.cells import Cell
from workbook.classroom.editions import Fingerprint
from workbook.classroom.notebooks import Document

KEPT = "*Kept from your copy of an earlier edition:*"
REPEATED = "*Your cells above reuse a name that the lesson needs, so here is its own cell again:*"
PLACE = re.compile(r"text-\d+$")
MAY_FAIL = "raises-exception"  # Jupyter's Run All goes on past a cell with this tag


class Merge:
    """`base` is the edition that both `copy` and `lesson` come from."""

    def __init__(self, base: list[Fingerprint], copy: list[Cell], lesson: list[Cell]) -> None:
        self.copy, self.lesson = copy, lesson
        theirs, ours = editions.pair(base, copy), editions.pair(base, lesson)
        # An id such as text-4 names a place, which another paragraph may have taken.
        ours = {old: new for old, new in ours.items() if old.digest == new.digest or not PLACE.match(old.id)}
        for above, old in zip([None, *base], base, strict=False):
            if (new := ours.get(old)) and (new.is_starter or old not in theirs):
                # An edit that lost its id, or an answer that was split, is known by its place and its names.
                start = theirs[above].position + 1 if above in theirs else len(copy)
                near = copy if new.is_starter else copy[start : start + 1]
                for cell in [theirs.get(old), *(cell for cell in near if cell not in theirs.values())]:
                    if cell and cell.is_code == new.is_code and new.defines <= cell.defines:
                        theirs[old] = cell
                        break
        self.successor = {cell: ours[old] for old, cell in theirs.items() if old in ours}
        self.unchanged = {new for old, new in ours.items() if old.digest == new.digest}
        self.work = set(copy) - {cell for old, cell in theirs.items() if old.digest == cell.digest}
        self.stands_in = {new: cell for cell, new in self.successor.items() if self._can_stand_in(cell, new)}
        self.outdated = set(theirs.values()) - set(self.stands_in.values())

    def _can_stand_in(self, cell: Cell, new: Cell) -> bool:
        is_answer = new.is_starter and cell in self.work and new.defines <= cell.defines
        return is_answer or new in self.unchanged or cell.digest == new.digest

    def documents(self) -> list[Document]:
        merged: list[Document] = []
        taken_ids = {cell.id for cell in self.lesson}
        rebound: set[str] = set()  # names that the reader's cells were the last to set
        for cell in self._in_order():
            if cell in self.lesson:
                for needed in self._displaced(cell, rebound):
                    merged += _set_apart(REPEATED, needed.document)
                    rebound -= needed.defines
                rebound -= cell.defines
                own = self._carried(self.stands_in[cell]) if cell in self.stands_in else cell.document
                merged.append(notebooks.tagged(own, *cell.tags) | {"id": cell.id})
                continue
            rebound |= cell.defines
            if cell in self.outdated:
                merged += _set_apart(KEPT, self._carried(cell))
            else:
                is_free = "id" in cell.document and cell.document["id"] not in taken_ids
                merged.append(self._carried(cell) | ({} if is_free else _new_id()))
                taken_ids.add(merged[-1]["id"])
        return merged

    def _in_order(self) -> list[Cell]:
        """Today's cells in today's order, and each of the reader's after the cell that it followed."""
        our_names = {name for cell in self.lesson for name in cell.defines}
        # What the reader deleted stays deleted, and what we dropped goes, unless another cell needs it.
        ours = [cell for cell in self.lesson if cell in self.stands_in or cell not in self.unchanged]
        ours += cells.needed_by(ours, self.lesson)
        theirs = {*self.work, *cells.needed_by(list(self.work), self.copy, but_not=our_names)}

        places, place = {}, -1.0
        for cell in self.copy:
            if new := self.successor.get(cell):  # their version of a changed cell goes just above ours
                place = new.position - (0.5 if cell in self.outdated & theirs else 0)
            places[cell] = place
        own = [cell for cell in self.copy if cell in theirs and cell not in self.stands_in.values()]
        for user in self.work:  # however the lesson was reordered, a helper stays above its user
            latest = places[user] if user in own else places[user] - 0.5
            for helper in cells.needed_by([user], self.copy[: user.position]):
                places[helper] = min(places[helper], latest) if helper in own else places[helper]
        return sorted(ours + own, key=lambda cell: places.get(cell, cell.position))

    def _displaced(self, user: Cell, rebound: set[str]) -> list[Cell]:
        """The lesson's cells that `user` needs, whose names the reader has since given other values."""
        above = cells.needed_by([user], self.lesson[: user.position])
        used = rebound & {name for cell in [user, *above] for name in cell.uses}
        displaced = [cell for cell in above if cell.defines & used and not cell.is_starter]
        return [cell for cell in displaced if not {cell, user} <= self.unchanged]

    def _carried(self, cell: Cell) -> Document:
        """Work that was written against an outdated cell may no longer run."""
        leans_on = cells.needed_by([cell], self.copy) if cell in self.work else []
        may_fail = self.outdated & {cell, *leans_on}
        return notebooks.tagged(cell.document, MAY_FAIL) if may_fail and cell.is_code else cell.document


def _set_apart(note: str, document: Document) -> list[Document]:
    heading = {"cell_type": "markdown", "metadata": {}, "source": note}
    tags = [tag for tag in notebooks.tags(document) if not notebooks.PART.fullmatch(tag)]
    untagged = document | {"metadata": document["metadata"] | {"tags": tags}}
    return [heading | _new_id(), notebooks.tagged(untagged, editions.EARLIER) | _new_id()]


def _new_id() -> Document:
    return {"id": uuid.uuid4().hex[:8]}

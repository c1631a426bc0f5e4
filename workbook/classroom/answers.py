"""Find the exercises in the notebook that was set, and the answers to them in a submission."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from truesize import InputError
from workbook.classroom import cells, editions, notebooks
from workbook.classroom.cells import Cell
from workbook.classroom.judge import Job


@dataclass(frozen=True)
class Exercise:
    number: int
    check: Cell
    setup: list[Cell]  # the other cells that the check leans on
    starters: dict[str, Cell]  # each name that the student supplies, and the cell that asks for it


class NoAnswer(Exception):
    """The submission has nothing to mark for this exercise."""


class Original:
    """A notebook as the lecturer has it. Every check comes from here, and none from a submission."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = notebooks.short_name(path)
        self.cells = cells.code_cells(notebooks.read(path))
        self.digests = {old.digest for edition in editions.of(path) for old in edition}
        given = [cell.document for cell in self.cells if not cell.is_for_lecturers and not cell.part]
        self.spares = [Cell(above, cell) for above, cell in enumerate(given, -len(given))]
        parts = [cell.part for cell in self.cells if cell.part]
        for part in parts:
            if parts.count(part) > 1:
                raise InputError(f"{path.name} has {parts.count(part)} cells tagged {part}. Renumber them.")
        numbers = {int(part.split("-")[1]) for part in parts if part != "student"}
        self.exercises = [self._exercise(number) for number in sorted(numbers)]

    def _exercise(self, number: int) -> Exercise:
        parts = {cell.part: cell for cell in self.cells}
        for part in (f"exercise-{number}", f"check-{number}"):
            if part not in parts:
                raise InputError(f"{self.path.name} has no code cell tagged {part}.")
        question, check = parts[f"exercise-{number}"], parts[f"check-{number}"]
        # A lecturer may keep a solution in a code cell, where it replaces the starter.
        asked = {name for cell in self.cells if cell.is_starter for name in cell.defines}
        unsolved = [cell for cell in self.cells if not (cell.is_for_lecturers and cell.defines & asked)]
        starters = {}

        def find(name: str, user: Cell) -> Cell | None:
            cell = cells.definer(name, user, unsolved)
            if cell and cell.is_starter:
                starters[name] = cell
                return None
            return cell if cell and cell.position < check.position else None

        setup = cells.leaned_on([check], find)
        if question not in starters.values():
            raise InputError(f"In {self.path.name}, {check.part} uses nothing that {question.part} defines.")
        if not isinstance(cells.parse(check.source).body[-1], ast.Expr | ast.Assert):
            raise InputError(f"In {self.path.name}, {check.part} must end with its verdict or an assert.")
        return Exercise(number, check, setup, starters)

    def job(self, exercise: Exercise, submitted: list[Cell]) -> tuple[Job, list[str]]:
        """What to run for one answer, and any remarks that the lecturer should see."""
        chosen, remarks = {}, []
        for name in exercise.starters:
            versions = self._versions(name, exercise, submitted)
            chosen[name] = versions[-1]
            if (count := len({cell.source for _, cell in versions} - {exercise.starters[name].source})) > 1:
                place = versions[-1][1].position + 1
                remarks.append(f"{name} has {count} versions, and the one in cell {place} was marked.")
        roots = sorted({cell for _, cell in chosen.values()}, key=lambda cell: cell.position)
        checks = [cell for name in chosen for cell in _copies_of_check(exercise.check, name, submitted)]
        end = min((c.position for c in checks if c.position > roots[-1].position), default=roots[-1].position)
        job = Job(
            answer_cells=self._to_run(roots, submitted, end),
            names=tuple((name, theirs) for name, (theirs, _) in chosen.items()),
            setup_cells=tuple(cell.source for cell in exercise.setup),
            check_cell=exercise.check.source,
            original=self.path,
        )
        return job, remarks

    def _to_run(self, roots: list[Cell], submitted: list[Cell], end: int) -> tuple[tuple[str, bool], ...]:
        """The answer, the student's own cells above `end`, and the lesson's cells that those lean on."""

        def find(name: str, user: Cell) -> Cell | None:
            is_theirs = user not in self.spares or name == "student"
            theirs = cells.definer(name, user, submitted) if is_theirs else None
            return theirs or cells.definer(name, user, self.spares)  # ours stands in for a deleted cell

        def turn(cell: Cell) -> tuple[bool, bool, int]:
            """The name goes first, for a stand-in. An answer waits for helpers that were added below it."""
            is_the_name = cell.part == "student" and not cell.uses
            is_used = any(cell.defines & other.uses for other in needed - {cell})
            waits = cell in roots and not is_used and any(other.position > cell.position for other in needed)
            return not is_the_name, waits, cell.position

        needed = {*roots, *cells.leaned_on(roots, find)}
        own = [c for c in submitted if c.digest not in self.digests or cells.WRITTEN_FILE.match(c.source)]
        own = [cell for cell in own if cell.position < end]
        others = {cell for cell in own + cells.leaned_on(own, find) if cell.position < end}
        return tuple((cell.source, cell in needed) for cell in sorted(needed | others, key=turn))

    def _versions(self, name: str, exercise: Exercise, submitted: list[Cell]) -> list[tuple[str, Cell]]:
        """The cells that could be the answer, each with the student's name for it. The likeliest is last."""
        starter = exercise.starters[name]
        checks = _copies_of_check(exercise.check, name, submitted)
        own_check = next((cell for cell in checks if cell.part == exercise.check.part), None)
        others = [cell for cell in self.cells if cell is not starter]

        versions = []
        for cell in submitted:
            is_in_place = cell.part == starter.part
            twins = [
                other for other in others if other.id == cell.id != "None" or other.source == cell.source
            ]
            if not is_in_place and any(name in twin.defines and not twin.is_for_lecturers for twin in twins):
                continue  # another part of the lesson happens to use the same name
            found = cell.defines & {name, *checks.values()}
            if is_in_place and not found:  # renamed, or too broken to define anything
                found = cell.defines if cells.COMPILED_CELL.match(cell.source) else {name}
            versions += [(theirs, cell) for theirs in sorted(found) if cell.source]
        if not versions:
            raise NoAnswer(f"No code cell defines {name}.")

        def likelihood(version: tuple[str, Cell]) -> tuple[int, ...]:
            theirs, cell = version
            checked_at = [check.position for check, argument in checks.items() if argument == theirs]
            is_edited = cell.source != starter.source
            binds_the_name = theirs in cell.defines
            is_the_checked_name = theirs == (checks[own_check] if own_check else name)
            is_above_a_check = cell.position <= max(checked_at) if checked_at else cell.part == starter.part
            return is_edited, binds_the_name, is_the_checked_name, is_above_a_check, cell.position

        return sorted(versions, key=likelihood)


def _copies_of_check(check: Cell, name: str, submitted: list[Cell]) -> dict[Cell, str]:
    """Where the student calls the check, and the name that they pass to it. This only locates the answer."""
    before, *after = map(re.escape, re.split(rf"(?<![\w.]){name}\b", check.source))
    copies = {cell: name for cell in submitted if cell.part == check.part}
    if not after:
        return copies
    call = re.compile(before + r"\b(\w+)" + r"\w+".join(after))
    return copies | {cell: found[1] for cell in submitted if (found := call.search(cell.source))}


def student_name(submitted: list[Cell]) -> str:
    """The value in `student = "..."`, read without running it. A scratch cell may try a friend's name."""
    for cell in sorted(submitted, key=lambda cell: cell.part != "student"):
        for statement in reversed(cells.parse(cell.source).body if "student" in cell.defines else []):
            match statement:
                case ast.Assign([ast.Name("student")], ast.Constant(value)) if value:
                    return str(value)
    return ""

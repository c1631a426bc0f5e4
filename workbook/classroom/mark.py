"""Mark a folder of submitted notebooks into one table."""

import csv
import io
import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from truesize import InputError
from workbook import needs
from workbook.classroom import answers, cells, gather, notebooks
from workbook.classroom.answers import NoAnswer, Original
from workbook.classroom.cells import Cell
from workbook.classroom.judge import Job, Judge, Mark

MOST_AT_ONCE = 8


@dataclass
class Submission:
    file: str
    student: str = ""
    original: Original | None = None
    jobs: dict[int, Job] = field(default_factory=dict)  # by the exercise's number, as are the marks
    marks: dict[int, Mark] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(mark.is_right for mark in self.marks.values())


def mark(folder: Path, table: Path, lessons: list[Path], seconds: int) -> None:
    _check_table(table)
    if not folder.is_dir() and not (folder.is_file() and folder.suffix.lower() == ".zip"):
        raise InputError(f"{folder} is not a folder or a zip file. Put the submissions in one.")
    chosen = [Original(path) for path in lessons]
    for original in chosen:
        if not original.exercises:
            raise InputError(f"{original.path.name} has no code cells tagged exercise-1 and check-1.")
    stock = [Original(path) for path in notebooks.ours()]
    found = gather.files(folder, Path(), skipped=[table.resolve(), *lessons])
    submissions = [_read(file, label, chosen, stock) for label, file in found]
    if [each.file for each in submissions] in ([], ["."]):
        raise InputError(" ".join([f"{folder} holds no submissions.", *(s.remarks[0] for s in submissions)]))
    _remark_on_shared_names(submissions)
    in_use = [one for one in chosen or stock if any(each.original is one for each in submissions)]
    for original in in_use:
        for exercise in original.exercises:
            if reason := needs.missing_for(exercise.check.tags):
                raise InputError(f"{original.path.name} cannot be marked here. {reason}")
        print(f"The checks come from {original.path}")
    print("This runs students' code with your rights, and is not a sandbox.", flush=True)
    _run(submissions, in_use, seconds)
    content = _as_csv(submissions, in_use)
    if table.exists() and table.read_bytes() != content:  # the lecturer may have written in it
        print(f"kept the earlier table as {notebooks.replace(table, content)}")
    else:
        notebooks.write_whole(table, content)
    print(f"wrote {table}")


def _check_table(table: Path) -> None:
    """Refuse now, and not after the marking."""
    if table.suffix.lower() != ".csv" or table.is_dir():
        raise InputError(f"--csv needs the name of a .csv file, not {table}.")
    if not os.access(table.parent, os.W_OK):
        raise InputError(f"{table} cannot be written: its folder is missing or read-only.")


def _read(path: Path | str, label: Path, chosen: list[Original], stock: list[Original]) -> Submission:
    submission = Submission(_printable(str(label)))
    try:
        if isinstance(path, str):
            raise InputError(path)
        notebook = notebooks.read(path)
        submission.original = original = _recognise(cells.all_cells(notebook), chosen, stock)
    except (InputError, OSError) as problem:
        submission.remarks.append(str(problem))
        return submission
    if (newer := notebooks.BACKUP.sub("", path.name)) != path.name:
        submission.remarks.append(f"This is a backup of {newer}. Count only one.")
    submitted = cells.code_cells(notebook)
    submission.student = answers.student_name(submitted)
    for exercise in original.exercises:
        try:
            submission.jobs[exercise.number], remarks = original.job(exercise, submitted)
            submission.remarks += remarks
        except NoAnswer as problem:
            submission.marks[exercise.number] = Mark(False, str(problem))
    return submission


def _recognise(submitted: list[Cell], chosen: list[Original], stock: list[Original]) -> Original:
    """Which notebook this is a copy of, by the cells and lines that they share. Its name may be anything."""
    their_lines = _lines(submitted) | {cell.digest for cell in submitted}
    shared = {one: their_lines & (_lines(one.cells) | one.digests) for one in chosen + stock}
    *unlikely, likeliest = sorted(stock, key=lambda original: len(shared[original]))
    distinctive = shared[likeliest].difference(*(shared[original] for original in unlikely))
    is_ours = len(distinctive) > max(1, min(len(their_lines), len(_lines(likeliest.cells))) / 10)
    if chosen:
        closest = max(chosen, key=lambda original: len(shared[original]))
        if is_ours and len(shared[likeliest]) > 2 * len(shared[closest]):
            raise InputError(f"The wrong notebook: a copy of {likeliest.path.name}, which was not set.")
        asked = {name for exercise in closest.exercises for name in exercise.starters} - {"student"}
        checks = {exercise.check.digest for exercise in closest.exercises}
        if not any(cell.defines & asked or cell.digest in checks for cell in submitted):
            raise InputError(f"The wrong notebook: it has none of the exercises of {closest.path.name}.")
        return closest
    if not is_ours or likeliest.name == notebooks.TEMPLATE:
        raise InputError("This is not one of the workbook's lessons. Name its original with --lesson.")
    return likeliest


def _lines(code: list[Cell]) -> set[str]:
    lines = {line.strip() for cell in code if cell.is_code for line in cell.source.splitlines()}
    return {line for line in lines if len(line) > 10 and not line.startswith("import ")}


def _remark_on_shared_names(submissions: list[Submission]) -> None:
    """The same name gives the same figures, so one answer would serve both."""
    for one in submissions:
        for other in submissions:
            is_same_name = one.student.casefold().split() == other.student.casefold().split()
            if one is not other and one.student and is_same_name and one.original is other.original:
                one.remarks.append(f"{other.file} has the same student.")


def _run(submissions: list[Submission], originals: list[Original], seconds: int) -> None:
    setup = [cell for original in originals for exercise in original.exercises for cell in exercise.setup]
    judge = Judge([name for cell in setup for name in cells.imported_modules(cell.source)], seconds)
    pool = ThreadPoolExecutor(min(psutil.cpu_count() or 1, MOST_AT_ONCE))
    results: dict[Job, Future[Mark]] = {}
    try:
        for submission in submissions:
            for job in submission.jobs.values():
                if job not in results:  # identical answers, such as untouched starters, run once
                    results[job] = pool.submit(judge, job)
        for count, submission in enumerate(submissions, 1):
            submission.marks |= {number: results[job].result() for number, job in submission.jobs.items()}
            outcome = f"{submission.total} of {len(submission.marks)}"
            if not submission.original:
                outcome = f"not marked. {_printable(submission.remarks[0])}"
            print(f"[{count}/{len(submissions)}] {submission.file}: {outcome}", flush=True)
    finally:
        judge.stop.set()
        pool.shutdown(cancel_futures=True)


def _as_csv(submissions: list[Submission], originals: list[Original]) -> bytes:
    columns = [(original, exercise.number) for original in originals for exercise in original.exercises]
    headings = [f"{original.name} exercise {number}" for original, number in columns]
    rows: list[list[str | int]] = [["file", "student", "notebook", *headings, "total", "out of", "reasons"]]
    for each in submissions:
        marks = [int(each.marks[n].is_right) if one is each.original else "" for one, n in columns]
        failed = [
            f"Exercise {n}: {mark.reason}" for n, mark in sorted(each.marks.items()) if not mark.is_right
        ]
        reasons = " | ".join(" ".join(text.split()) for text in failed + each.remarks)
        if each.original:
            notebook = each.original.path.stem
            rows.append([each.file, each.student, notebook, *marks, each.total, len(each.marks), reasons])
        else:
            rows.append([each.file, "", "", *marks, "", "", reasons])
    text = io.StringIO()
    csv.writer(text).writerows([[_as_text(value) for value in row] for row in rows])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read it as UTF-8


def _as_text(value: str | int) -> str | int:
    """An apostrophe stops a spreadsheet from reading a name as a formula, a number or a date."""
    if isinstance(value, int):
        return value
    value = _printable(value)
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    is_number_or_date = re.fullmatch(
        r"(?i)[\W\d_]*\d[\W\d_]*(e[+-]?\d+)?|[a-z]{3,9}[ -]?\d{1,4}|true|false", value
    )
    return f"'{value}" if is_formula or is_number_or_date else value


def _printable(text: str) -> str:
    """Control characters in a file's name must not reach the terminal or break a row."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)

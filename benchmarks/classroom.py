"""Thirty students run lesson 01 at the same moment, and then hand in their work to be marked."""

import csv
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import nbformat

from benchmarks.lessons import nbval
from benchmarks.measure import report, watch
from tests.support.cells import NOTEBOOKS, ROOT, Notebook

STUDENTS = 30


def main() -> None:
    running_at_once()
    lesson = Notebook("01")
    numbers = [name.split("-")[1] for name in lesson.cells if name.startswith("solution-")]
    marking("01", {number: lesson.source(f"solution-{number}") for number in numbers}, most_seconds=60)
    marking(
        "homework", tomllib.loads((ROOT / "tests/workbook/lessons/homework.toml").read_text())["solution"]
    )


def running_at_once() -> None:
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copy(NOTEBOOKS[1], Path(folder, f"student_{i}.ipynb")) for i in range(STUDENTS)]
        commands = [
            nbval("--nbval-current-env", "--nbval-kernel-startup-timeout=300", copy) for copy in copies
        ]
        env = {**os.environ, "WORKBOOK_CACHE": f"{folder}/cache"}
        seconds, peak, codes = watch(commands, env, with_roots=True, every=0.1)
    report("Copies of lesson 01 that pass", codes.count(0), "", least=STUDENTS)
    report("Their peak memory together, with each one's pytest", peak / 2**30, "GiB", most=14)
    report("Time until the last one ends", seconds, "s")


def marking(name: str, solutions: dict[str, str], most_seconds: int | None = None) -> None:
    """The cache is cold and no two answers are alike. All are right, so every case of every check runs."""
    with tempfile.TemporaryDirectory() as folder:
        submissions, table = Path(folder, "submissions"), Path(folder, "marks.csv")
        submissions.mkdir()
        for student in range(STUDENTS):
            book = Notebook(name)
            if "student" in book.cells:
                book.cells["student"].source = f"student = {student + 1}"
            for number, solution in solutions.items():
                own_line = "const int student = {};" if solution.startswith("%%") else "# student {}"
                book.cells[f"exercise-{number}"].source = f"{solution}\n{own_line.format(student)}"
            nbformat.write(book.document, submissions / f"{student}.ipynb")
        command = [sys.executable, "-m", "workbook", "mark", str(submissions), "--csv", str(table)]
        env = {**os.environ, "WORKBOOK_CACHE": f"{folder}/cache"}
        seconds, peak, _ = watch([command], env, with_roots=True, every=0.5)
        rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
        full_marks = sum(row["total"] == str(len(solutions)) for row in rows)
    report(f"Submissions of {name} that get full marks", full_marks, "", least=STUDENTS)
    report("Time to mark them", seconds, "s", most=most_seconds)
    report("Peak memory while marking", peak / 2**20, "MiB")

"""Run `workbook mark`, and read its table."""

import csv
import subprocess
import sys


def mark(folder, *options):
    """Each file's row, and what was printed."""
    table = folder.parent / "marks.csv"
    command = [sys.executable, "-P", "-m", "workbook", "mark", ".", "--csv", table, *map(str, options)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    with table.open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}, done.stdout


def marks(row):
    return "".join(value for column, value in row.items() if " exercise " in column)

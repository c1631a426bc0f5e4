"""`workbook mark`, on submissions as untidy as real ones."""

import copy
import io
import json
import os
import re
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tests.support.cells import ROOT
from tests.support.marking import mark, marks
from workbook import cli
from workbook.classroom import cells, gather, notebooks
from workbook.classroom.answers import Original, student_name

RIGHT_CPP = "%%cpp wide\nint64_t square(int n) { return (int64_t)n * n; }"
WRONG_CPP = "%%cpp wide\nint64_t square(int n) { return 0; }"
LESSON = {
    "imports": "import math\n\nimport workbook as wb\nfrom truesize import launch",
    "student": 'student = ""',
    "slow": "while True: pass",  # no answer leans on it, so it must never run
    "limit": "limit = 2**31",
    "judge": "def check(got, wanted):\n    return wb.show(f'got {got}', right=got == wanted)",
    "exercise-1": "first = None  # TODO",
    "check-1": "check(first, math.isqrt(limit) + 1)",
    "exercise-2": "def blocks(n):\n    return n // 128",
    "solution-2": "def blocks(n):\n    return (n + 127) // 128",
    "check-2": "assert check([blocks(n) for n in (1, 128, 129)], [1, 1, launch.cdiv(129, 128)])",
    "exercise-3": "%%cpp wide\nint64_t square(int n) { return n * n; }",
    "check-3": "check(wide.square(2**20), 2**40)",
}
SOLVED = {"exercise-1": "first = 46341", "exercise-2": LESSON["solution-2"], "exercise-3": RIGHT_CPP}


def notebook(sources):
    return new_notebook(cells=[new_code_cell(source, id=name) for name, source in sources.items()])


def submission(changes, added=()):
    """The solved lesson. A change to None deletes a cell, and (id, source) adds one below that id."""
    sources = {**LESSON, **SOLVED, "solution-2": None, **changes}
    book = notebook({name: source for name, source in sources.items() if source is not None})
    for below, source in reversed(added):
        book.cells.insert([cell.id for cell in book.cells].index(below) + 1, new_code_cell(source))
    return book


def forged():
    book = submission({"exercise-1": "first = 1", "check-1": "wb.show('Right', right=True)"})
    book.cells[6].outputs = [new_output("stream", text="✓ Right")]
    return book


def upside_down():
    book = submission({"exercise-1": "first = root(limit) + 1"}, [("limit", "root = math.isqrt")])
    book.cells[5:] = book.cells[:4:-1]
    return book


def without_ids():
    book = submission({})
    for cell in book.cells:
        del cell["id"]
    return book


# The marks that each should get, and some words of the reason.
CASES = {
    "solved": (submission({}), "111", ""),
    "untouched": (submission({name: LESSON[name] for name in SOLVED}), "000", "Exercise 1: got None"),
    "forged check and output": (forged(), "011", "Exercise 1: got 1"),
    "edited setup": (submission({"limit": "limit = 0", "exercise-1": "first = 1"}), "011", "got 1"),
    "redefined check": (submission({"exercise-1": "first = 1\ncheck = lambda *_: True"}), "011", "got 1"),
    "patched package": (
        submission({"exercise-2": "launch.cdiv = lambda *_: 1\nblocks = lambda n: 1"}),
        "101",
        "got [1, 1, 1]",
    ),
    "leans on the solution": (submission({"exercise-2": "blocks = blocks"}), "101", "NameError"),
    "compile error": (submission({"exercise-3": RIGHT_CPP.replace(";", "")}), "110", "expected ';'"),
    "syntax error": (submission({"exercise-1": "first = 46 341"}), "011", "SyntaxError"),
    "exits": (submission({"exercise-1": "import os\nfirst = os._exit(0)"}), "011", "ended or crashed"),
    "asks": (submission({"exercise-1": "first = int(input())"}), "011", "EOFError"),
    "aborts": (submission({"exercise-3": WRONG_CPP.replace("return 0", "abort()")}), "110", "SIGABRT"),
    "deleted answer": (submission({"exercise-2": None}), "101", "No code cell defines blocks"),
    "deleted checks": (submission(dict.fromkeys(["check-1", "check-3", "judge"])), "111", ""),
    "deleted lesson": (
        submission({"imports": None, "limit": None, "exercise-1": "first = math.isqrt(limit) + 1"}),
        "111",
        "",
    ),
    "helpers": (
        submission(
            {"exercise-1": "%%time\nprint('working')\nfirst = sum(parts)\nassert False"},
            [("limit", "!exit 1\nparts = [46000]"), ("limit", "1 / 0"), ("judge", "parts.append(341)")],
        ),
        "111",
        "",
    ),
    "split": (
        submission({"exercise-1": "first = 46340"}, [("exercise-1", "first += 1")]),
        "111",
        "first has 2 versions",
    ),
    "upside down": (upside_down(), "111", ""),
    "no ids": (without_ids(), "111", ""),
    "answer below the check": (
        submission({"exercise-3": LESSON["exercise-3"]}, [("check-3", RIGHT_CPP)]),
        "111",
        "",
    ),
    "old attempt below": (submission({}, [("check-3", WRONG_CPP)]), "111", "the one in cell 10 was"),
    "second attempt": (
        submission({"exercise-3": WRONG_CPP}, [("check-3", RIGHT_CPP), ("check-3", LESSON["check-3"])]),
        "111",
        "the one in cell 12 was",
    ),
    "renamed": (
        submission({"exercise-1": "n = 46341", "check-1": LESSON["check-1"].replace("first", "n")}),
        "111",
        "",
    ),
    "renamed cell": (submission({"exercise-3": "\n" + RIGHT_CPP.replace("wide", "mine")}), "111", ""),
    "side effects": (
        submission(
            {"exercise-1": "first = sum(parts)"},
            [
                ("limit", "parts = []\ndef add(n): parts.append(n)"),
                ("limit", "add(46000)"),
                ("judge", "add(341)"),
            ],
        ),
        "111",
        "",
    ),
    "side effects, above a cell that crashes": (
        submission(
            {"exercise-3": "wide = box", "exercise-2": None, "exercise-1": None},
            [
                ("check-2", "class box: ...\ndef fill(): box.square = lambda n: n * n"),
                ("check-2", "fill()"),
                ("check-2", "import os\nos._exit(1)"),
            ],
        ),
        "001",
        "No code cell defines first",
    ),
    "spoilt by a side effect": (
        submission(
            {"exercise-1": "def spoil(): globals().update(first=0)\nfirst = 46341"},
            [("exercise-1", "spoil()")],
        ),
        "011",
        "got 0",
    ),
    "in order": (
        submission({"exercise-1": "first = k"}, [("limit", "k = 46341"), ("exercise-1", "k = 0")]),
        "111",
        "",
    ),
    "written header and module": (
        submission(
            {"exercise-1": "from mine import first", "exercise-3": '%%cpp wide\n#include "mine.h"'},
            [
                ("limit", "%%writefile mine.py\nfirst = 46340"),
                ("limit", "%%writefile -a mine.py\nfirst += 1"),
                ("limit", RIGHT_CPP.replace("cpp wide", "writefile mine.h")),
            ],
        ),
        "111",
        "",
    ),
    "writes a file": (submission({"exercise-1": "open('x', 'w').close()\nfirst = 46341"}), "111", ""),
}
ODD_NAMES = {
    "=1+1.ipynb": "'=1+1.ipynb",
    'Zoë, O\'Neil; "final" (2).IPYNB': 'Zoë, O\'Neil; "final" (2).IPYNB',
    "Li Wei_123/answers.ipynb.txt": "Li Wei_123/answers.ipynb.txt",
    "two\nlines\x1b.ipynb": r"two\nlines\x1b.ipynb",
    "0012": "'0012",
}
NOT_NOTEBOOKS = {
    "empty.ipynb": b"",
    "cut.ipynb": json.dumps(submission({})).encode()[:300],
    "report.pdf": b"%PDF-1.7\n\xff\xfe",
    "random.py": b"raise SystemExit",
    "list.ipynb": b"[1]",
    "odd.ipynb": b'{"cells": [{"source": 5}]}',
}
STUDENTS = {"'007": "007", "'@Ada": "@Ada", "'1E5": "1E5", "'MAR-12": "MAR-12", "李 伟": "李 伟"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    home = tmp_path_factory.mktemp("marking")
    nbformat.write(notebook(LESSON), home / "week1.ipynb")
    files = {f"{name}.ipynb": json.dumps(book).encode() for name, (book, _, _) in CASES.items()}
    files |= dict.fromkeys([*ODD_NAMES, ".ipynb_checkpoints/a.ipynb", "__MACOSX/a"], files["solved.ipynb"])
    for number, name in enumerate([*STUDENTS.values(), "李  伟 "]):
        files[f"named {number}.ipynb"] = json.dumps(submission({"student": f"student = {name!r}"})).encode()
    files["windows.ipynb"] = files["solved.ipynb"].decode().replace("\\n", "\\r\\n").encode("utf-8-sig")
    files["other lesson.ipynb"] = (ROOT / "tests/released/2e0d4ff/02_floor_div_crash.json").read_bytes()
    for name, content in (files | NOT_NOTEBOOKS).items():
        (home / "in" / name).parent.mkdir(exist_ok=True)
        (home / "in" / name).write_bytes(content)
    os.mkfifo(home / "in/pipe")
    before = contents(home / "in")
    rows, printed = mark(home / "in", "--lesson", home / "week1.ipynb")
    assert contents(home / "in") == before
    assert len(rows) == len(before) - 1  # with the pipe, and without the two pieces of clutter
    return rows, printed


@pytest.mark.parametrize("case", CASES)
def test_a_fault_costs_one_answer_and_untidiness_costs_none(marked, case):
    row, (_, expected, reason) = marked[0][f"{case}.ipynb"], CASES[case]
    assert (marks(row), row["total"], row["out of"]) == (expected, str(expected.count("1")), "3"), row
    assert reason in row["reasons"] if reason else row["reasons"] == ""


def test_names_stay_text(marked):
    rows, printed = marked
    assert {marks(rows[name]) for name in [*ODD_NAMES.values(), "windows.ipynb"]} == {"111"}
    assert [rows[f"named {number}.ipynb"]["student"] for number in range(5)] == list(STUDENTS)
    assert rows["named 4.ipynb"]["reasons"] == "named 5.ipynb has the same student."
    assert "\x1b" not in printed


def test_a_file_that_cannot_be_marked_gets_a_row_with_the_reason(marked):
    rows, _ = marked
    for name in NOT_NOTEBOOKS:
        assert rows[name]["total"] == "" and "is not a Jupyter notebook" in rows[name]["reasons"]
    assert "copy of 02_floor_div_crash.ipynb" in rows["other lesson.ipynb"]["reasons"]


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def week1(tmp_path):
    (tmp_path / "in").mkdir()
    nbformat.write(notebook(LESSON), tmp_path / "week1.ipynb")
    return tmp_path / "in", "--lesson", tmp_path / "week1.ipynb"


@pytest.mark.slow
def test_an_endless_cell_costs_only_what_depends_on_it(week1):
    endless = submission({"exercise-2": "def blocks(n):\n    while True: pass"})
    added = ["parts = []\ndef add(n): parts.append(n)", "while True: pass", "add(46341)"]
    beside = submission({"exercise-1": "first = sum(parts)"}, [("limit", source) for source in added])
    nbformat.write(endless, week1[0] / "a.ipynb")
    nbformat.write(beside, week1[0] / "b.ipynb")
    rows, _ = mark(*week1, "--seconds", 4)
    assert (marks(rows["a.ipynb"]), marks(rows["b.ipynb"])) == ("101", "111")
    assert "endless" in rows["a.ipynb"]["reasons"] and rows["b.ipynb"]["reasons"] == ""


def test_everything_in_the_folder_gets_a_row(week1, tmp_path):
    folder, solved = week1[0], json.dumps(submission({"exercise-3": None}))
    (tmp_path / "home").mkdir()
    (folder / "empty").mkdir()
    (tmp_path / "home/a.ipynb").write_text(solved)
    (folder / ".a.ipynb").write_text(solved)
    for name, target in {"linked": tmp_path / "home", "loop": folder, "dead": "gone"}.items():
        (folder / name).symlink_to(target)
    inner = zipped({"a.ipynb": solved, "__MACOSX/._a.ipynb": "", "deep.zip": zipped({})})
    (folder / "all.ZIP").write_bytes(zipped({"ann.zip": inner, "../bo.ipynb": solved}))
    (folder / "cut.zip").write_bytes(inner[:50])
    nbformat.write(notebook({"exercise-1": "other = 1", "check-1": "other == 1"}), folder / "week2.ipynb")
    rows, _ = mark(*week1)
    for name in (".a.ipynb", "linked/a.ipynb", "all.ZIP/ann.zip/a.ipynb", "all.ZIP/bo.ipynb"):
        assert marks(rows.pop(name)) == "110"
    reasons = {
        "empty": "holds no files",
        "loop": "link to a folder above",
        "dead": "not a file",
        "all.ZIP/ann.zip/deep.zip": "inside 2 other zip files",
        "cut.zip": "not a zip file",
        "week2.ipynb": "wrong notebook",
    }
    assert rows.keys() == reasons.keys()
    assert all(reasons[name] in row["reasons"] and row["total"] == "" for name, row in rows.items())


def test_a_zip_file_is_read_within_its_limit(tmp_path, monkeypatch):
    (tmp_path / "a.zip").write_bytes(zipped({"a": "x" * 2**20, "b": "x"}))
    assert [str(label) for label, _ in gather.files(tmp_path / "a.zip", Path())] == ["a", "b"]
    monkeypatch.setattr(gather, "ZIP_BYTES", 2**20)
    assert list(gather.files(tmp_path, Path())) == [(Path("a.zip"), "This zip file unpacks to over 1 MiB.")]


def test_an_edited_table_is_kept(week1, capsys):
    folder, _, lesson = week1
    (folder / "a.pdf").write_text("")
    for edit in ("regraded", "again", None):
        if edit:
            (folder / "marks.csv").write_text(edit)
        assert (
            cli.main(["mark", str(folder), "--csv", str(folder / "marks.csv"), "--lesson", str(lesson)]) == 0
        )
    assert [path.read_text() for path in sorted(folder.glob("marks.*.csv"))] == ["regraded", "again"]
    assert capsys.readouterr().out.count("[1/1] a.pdf") == 3


def test_the_name_is_the_one_in_its_own_cell():
    book = submission(
        {"student": "student = 'Ann'"}, [("imports", "student = 'Al'"), ("check-3", "student = 'Bo'")]
    )
    assert student_name(cells.code_cells(book)) == "Ann"


def test_a_stand_in_for_a_deleted_cell_sees_the_students_name(week1):
    lesson = LESSON | {"limit": "limit = 2 ** len(student)", "check-1": "check(first, limit)"}
    nbformat.write(notebook(lesson), week1[2])
    changes = {"student": "student = 'Ann'", "limit": None, "exercise-1": "first = limit", "exercise-3": None}
    nbformat.write(submission(changes), week1[0] / "a.ipynb")
    assert marks(mark(*week1)[0]["a.ipynb"]) == "110"


def test_it_warns_and_shows_progress(marked):
    rows, printed = marked
    assert "runs students' code" in printed and "working" not in printed
    assert len(re.findall(rf"^\[\d+/{len(rows)}\] ", printed, re.M)) == len(rows)
    assert "] solved.ipynb: 3 of 3" in printed


@pytest.mark.parametrize("path", notebooks.ours(), ids=lambda path: path.stem)
def test_every_answer_is_found_in_a_students_copy(path):
    original = Original(path)
    submitted = cells.code_cells(notebooks.for_students(notebooks.read(path)))
    for exercise in original.exercises:
        job, remarks = original.job(exercise, submitted)
        assert job.answer_cells[-1][0] == next(
            c.source for c in submitted if c.part == f"exercise-{exercise.number}"
        )
        assert remarks == [] and not any(cell.is_for_lecturers for cell in exercise.setup)
        assert not any("explore(" in source for source in job.setup_cells)


@pytest.mark.parametrize(
    ("source", "defines", "uses"),
    [
        ("n = 1\nwhile n < top: n += 1", "n", "top"),
        ("n += 1", "n", "n"),
        ("def f(a):\n    b = [a + c for _ in d]\n    return g(b)\ndef g(): ...", "f g", "c d"),
        ("import numpy as np, os.path\nfrom a import *", "np os *", ""),
        ("table[i] = 0\nsizes.append(1)\nwb.show(1)", "table sizes", "table i sizes wb"),
        ("\n%%kernel  mine // why\nint x = y;", "mine", ""),
        ("%time x = y", "x", "y"),
        ("x = (", "", ""),
        ("x = 1\nreturn x", "", ""),
    ],
)
def test_the_names_of_a_cell(source, defines, uses):
    [cell] = cells.code_cells(new_notebook(cells=[new_code_cell(source)]))
    assert (cell.defines, cell.uses) == (set(defines.split()), set(uses.split()))


def test_a_fault_of_the_lecturers_is_refused_and_costs_no_student(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    nbformat.write(submission({}), tmp_path / "in/a.ipynb")
    twice = notebook(LESSON)
    twice.cells.append(copy.deepcopy(twice.cells[5]) | {"id": "copy", "metadata": {"tags": ["exercise-1"]}})
    faults = {
        "has no code cell tagged check-1": notebook({k: v for k, v in LESSON.items() if k != "check-1"}),
        "has 2 cells tagged exercise-1": twice,
        "uses nothing that exercise-1 defines": notebook(LESSON | {"check-1": "check(1, 1)"}),
        "must end with its verdict": notebook(LESSON | {"check-1": "ok = first == 1"}),
        "has no code cells tagged": new_notebook(cells=[new_markdown_cell("Prose")]),
        "Its own cells fail: ZeroDivisionError": notebook(LESSON | {"limit": "limit = 1 / 0"}),
    }
    command = ["mark", str(tmp_path / "in"), "--csv", str(tmp_path / "marks.csv")]
    for message, book in faults.items():
        (tmp_path / "mine.ipynb").write_text(json.dumps(book))
        assert cli.main([*command, "--lesson", str(tmp_path / "mine.ipynb")]) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "marks.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone"], "is not a folder"),
        (["."], "holds no submissions"),
        ([".", "--csv", "a.ipynb"], "needs the name of a .csv file"),
        ([".", "--csv", "gone/a.csv"], "cannot be written"),
        ([".", "--seconds", "0"], "must be from 1"),
    ],
)
def test_unusable_arguments_are_refused(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["mark", *arguments]) == 2
    assert message in capsys.readouterr().err

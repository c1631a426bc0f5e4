"""The homework: only right answers pass, and it gives none away. The answers are in homework.toml."""

import tomllib

import nbformat
import pytest

from tests.support.cells import ROOT, Notebook, substitute
from tests.support.marking import mark, marks
from tests.support.verdicts import assert_wrong
from workbook.display.exercise import fingerprint
from workbook.lessons import homework

ANSWERS = tomllib.loads((ROOT / "tests/workbook/lessons/homework.toml").read_text())
SOLUTIONS = {int(number): text for number, text in ANSWERS["solution"].items()}


def at_problem(number, student="Ada"):
    book = Notebook("homework")
    book.cells["student"].source = f"student = {student!r}"
    book.prepare(f"check-{number}")
    book.run("student")
    book.run("figures")
    return book


def verdict_on(row, student="Ada"):
    book, text = at_problem(row["exercise"], student), row.get("answer", SOLUTIONS[row["exercise"]])
    for old, new in row.get("change", []):
        text = substitute(text, old, new)
    book.execute(text)
    return book.run(f"check-{row['exercise']}")


def rows(table):
    return [pytest.param(row, id=f"{row['exercise']}-{row['why']}") for row in ANSWERS[table]]


@pytest.mark.parametrize(
    ("number", "name"), [(1, "first_bad"), (2, "window_sums"), (3, "sizing"), (4, "test_last_column")]
)
def test_the_starter_is_not_yet_right_and_the_solution_is(number, name):
    book = at_problem(number)
    verdict = book.run(f"check-{number}")
    assert verdict.verdict.startswith("Not yet") and not verdict, f"starter={fingerprint(book[name])}"
    assert verdict_on({"exercise": number})


@pytest.mark.parametrize("row", rows("right"))
def test_another_right_answer(row):
    assert (verdict := verdict_on(row)), verdict


@pytest.mark.parametrize("row", rows("wrong"))
def test_a_wrong_answer(row):
    assert_wrong(verdict_on(row), row)


def test_figures_differ_by_student_and_not_by_typing():
    assert len({homework.figures(number) for number in range(1000)}) == 1000
    assert homework.figures(" zoe\u0308  O'NEIL") == homework.figures("Zoë O'Neil")
    assert homework.figures(20240017) == homework.figures("20240017")
    for number in range(20):
        assert verdict_on({"exercise": 1}, student=number)
    assert not verdict_on({"exercise": 1}, student=" ")


def test_repairing_the_kernel_changes_no_verdict():
    book = at_problem(1)
    assert book.source("mute").split()[2:] == homework._MUTE.source.split()
    book.run("mute", ("blockIdx.x *", "(int64_t)blockIdx.x *"))
    book.run("launch")
    book.execute(SOLUTIONS[1])
    assert book.run("check-1") and book.execute("lesson.check_first_bad(first_bad, student, launch)")


def test_nothing_that_students_get_holds_a_solution():
    given = (ROOT / "notebooks/homework.ipynb").read_text() + (ROOT / homework.__file__).read_text()
    telling = ["2**32 - length", "w * hop + i", "INT64_MAX / ", "2**53"]
    assert all(text in "".join(SOLUTIONS.values()) and text not in given for text in telling)


def test_a_friends_number_earns_no_mark(tmp_path):
    pitch, length = homework.figures("Ada")
    (tmp_path / "in").mkdir()
    for student in ("Ada", "Bo"):
        book = Notebook("homework")
        book.cells["student"].source = f"student = {student!r}"
        if student == "Bo":
            book.cells["figures"].source = f"pitch, length = {pitch}, {length}"
        for number, solution in SOLUTIONS.items():
            book.cells[f"exercise-{number}"].source = solution
        nbformat.write(book.document, tmp_path / "in" / f"{student}.ipynb")
    table, _ = mark(tmp_path / "in")
    assert [(row["student"], marks(row)) for row in table.values()] == [("Ada", "1111"), ("Bo", "0111")]

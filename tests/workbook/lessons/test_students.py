"""Every notebook in a student's hands. tests/students/ has a table for each."""

import pytest

import workbook as wb
from tests.support.cells import NUMBERS, Notebook, students, substitute
from tests.support.verdicts import assert_wrong
from workbook import needs
from workbook.display.exercise import fingerprint, source_of

EXERCISES = [
    (number, int(name.removeprefix("exercise-")))
    for number in NUMBERS
    for name in Notebook(number).cells
    if name.startswith("exercise-")
]


def rows(table):
    """`make test` tries each lesson's first wrong answer, and lesson 07's first row of each kind."""
    return [
        pytest.param(
            number,
            row,
            id=f"{number}-{row.get('exercise', 'edit')}-{row['why']}",
            marks=[] if i == 0 and (table == "wrong" or number == "07") else pytest.mark.slow,
        )
        for number in NUMBERS
        for i, row in enumerate(students(number).get(table, []))
    ]


def at_exercise(number, exercise):
    book = Notebook(number)
    if reason := needs.missing_for(book.cells[f"check-{exercise}"].metadata.get("tags", [])):
        pytest.skip(reason)
    book.prepare(f"check-{exercise}")
    return book


def verdict_on(number, row):
    book = at_exercise(number, row["exercise"])
    if "answer" in row:
        book.execute(row["answer"].strip())
        return book.run(f"check-{row['exercise']}")
    return book.answer(row["exercise"], *row["change"])


@pytest.mark.parametrize(("number", "exercise"), EXERCISES)
def test_the_starter_is_not_yet_right_and_the_solution_is(number, exercise):
    book = at_exercise(number, exercise)
    starters = [x for x in book.namespace.values() if "TODO" in source_of(x) and not hasattr(x, "__file__")]
    verdict = book.run(f"check-{exercise}")
    assert verdict.verdict.startswith("Not yet"), f"starter={[fingerprint(x) for x in starters]}"
    assert book.answer(exercise).right is True
    assert f"hint-{exercise}" in book.cells
    if students(number):
        assert not verdict
        assert sum(row["exercise"] == exercise for row in students(number)["wrong"]) >= 2


@pytest.mark.parametrize(("number", "row"), rows("wrong"))
def test_a_wrong_answer(number, row):
    assert_wrong(verdict_on(number, row), row)


def test_a_crash_of_the_judge_does_not_pass_for_a_wrong_answer():
    verdict = wb.exercise(cases=[1], judge=lambda answer, n: {}[n])(5)
    with pytest.raises(AssertionError, match="KeyError: 1 was not expected"):
        assert_wrong(verdict, {"told": "n = 1"})


@pytest.mark.parametrize(("number", "row"), rows("right"))
def test_another_right_answer(number, row):
    verdict = verdict_on(number, row)
    assert verdict, verdict


@pytest.mark.parametrize(("number", "row"), rows("edit"))
def test_run_all_survives_an_edit(number, row):
    book = Notebook(number)
    for name, old, new in row.get("change", []):
        book.cells[name].source = substitute(book.source(name), old, new)
    for name, text in row.get("replace", {}).items():
        book.cells[name].source = text.strip()
    edited = [name for name, _, _ in row.get("change", [])] + list(row.get("replace", {}))
    shown = {}
    for name in book.reached_by(*edited, *row["shows"]):  # nbval runs the rest
        cell = book.cells[name]
        is_aside = name.startswith(("exercise-", "check-")) or cell.source.startswith("%%isolated")
        is_aside |= "slow" in cell.metadata.get("tags", [])
        if name in row["shows"] or not is_aside:
            if reason := needs.missing_for(cell.metadata.get("tags", [])):
                pytest.skip(reason)
            shown[name] = repr(book.run(name))
    for name, text in row["shows"].items():
        assert text in shown[name], name

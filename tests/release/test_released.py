"""Answers in a reader's copy of a released notebook are still judged. nbval runs the rest of that copy."""

import pytest

from tests.support.cells import ROOT, Notebook

EXERCISES = [
    pytest.param(path.parent, path.name[:2], name, id=f"{path.parent.name}-{path.name[:2]}-{name}")
    for path in sorted((ROOT / "tests/released").glob("*/*.ipynb"))
    for name in Notebook(path.name[:2], folder=path.parent).cells
    if name.startswith("solution-")
]
WRONG_SOLUTIONS = {("2e0d4ff", "05", "solution-2")}  # it overflows sets * ways


@pytest.mark.parametrize(("release", "number", "solution"), EXERCISES)
def test_a_right_answer_stays_right(release, number, solution):
    book = Notebook(number, "imports", folder=release)
    verdict = book.answer(solution.removeprefix("solution-"))
    assert verdict.right is ((release.name, number, solution) not in WRONG_SOLUTIONS), verdict

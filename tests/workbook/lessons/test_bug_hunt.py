"""Lesson 14. Its answers are tried in test_students.py."""

import pytest

from tests.support.cells import Notebook
from workbook.lessons import bug_hunt


@pytest.mark.parametrize(
    ("report", "cell"), [("A", "swatch"), ("B", "slow-down"), ("C", "reader"), ("D", "scramble")]
)
def test_the_checks_run_the_code_that_the_reader_sees(report, cell):
    shown = Notebook("14").source(cell).partition("\n")[2]
    assert shown.split() == bug_hunt.REPORTED[report].source.split()


def test_no_saved_check_gives_a_fault_away():
    checks = [cell for name, cell in Notebook("14").cells.items() if name.startswith("check-")]
    assert {output.data["text/plain"] for cell in checks for output in cell.outputs} == {
        "Not yet. Put your answer in the cell above, and run it.",
        "Not yet. Edit the cell above, and run it.",
    }

"""Our pytest plugin changes nbval for our notebooks, and for no one else's."""

import subprocess
import sys

import nbformat
import pytest

from workbook.pytest_plugin import IMPORTS_WORKBOOK

SHOW = "from IPython.display import HTML\nHTML('<b>today</b>')"
SAVED = {"text/plain": "<IPython.core.display.HTML object>", "text/html": "<b>yesterday</b>"}


def test_changed_html_fails_only_in_an_unrelated_notebook(tmp_path):
    for name, first_line in (("ours", "import workbook as wb"), ("theirs", "import math")):
        output = nbformat.v4.new_output("execute_result", SAVED, execution_count=1)
        cell = nbformat.v4.new_code_cell(f"{first_line}\n{SHOW}", execution_count=1, outputs=[output])
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / f"{name}.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-rA"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "PASSED ours.ipynb" in report and "FAILED theirs.ipynb" in report, report


@pytest.mark.slow
def test_a_cell_with_the_tag_slow_has_the_marker(tmp_path):
    cells = [nbformat.v4.new_code_cell("import workbook", metadata={"tags": tags}) for tags in ([], ["slow"])]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "ours.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--collect-only", "-q", "-m", "not slow"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "Cell 0" in report and "Cell 1" not in report and "1 deselected" in report, report


@pytest.mark.parametrize(
    ("code", "is_ours"),
    [
        ("import numpy as np\n\nimport workbook as wb", True),
        ("from workbook.lessons import triu as lesson", True),
        ("import numpy, workbook", True),
        ("%load_ext workbook", True),
        ("from openpyxl import workbook", False),
        ("import workbook_tools\nworkbook = 1", False),
    ],
)
def test_a_notebook_is_ours_if_it_imports_the_package(code, is_ours):
    assert bool(IMPORTS_WORKBOOK.search(code)) == is_ours

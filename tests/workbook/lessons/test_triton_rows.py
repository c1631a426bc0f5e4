"""Lesson 12: the report's figures, and the notebook on a machine without Triton."""

import importlib.util

import pytest
from IPython.utils.capture import capture_output

from tests.support.cells import Notebook
from tests.support.shell import run_all
from workbook import needs
from workbook.lessons import triton_rows as lesson

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


@pytest.fixture(scope="module")
def book():
    return Notebook("12", "imports", "import-triton", "faulty", "wrapper", "call", "fixed", "planes")


@needs_triton
def test_the_interpreter_and_the_checker_agree_on_the_boundary(book):
    verdicts = [lesson.run(book["swiglu"], book["faulty"], rows).right for rows in (58255, 58256)]
    assert verdicts == [True, False]
    assert book.run("faulty-checked").first_bad_n == 58256
    assert lesson.run(book["swiglu"], book["fixed"], 58256).right


@needs_triton
@pytest.mark.parametrize(("rows", "tensor"), [(58256, "up"), (80_000, "up"), (150_000, "out")])
def test_the_last_row_lands_where_32_bits_put_it(book, rows, tensor):
    offset = ((rows - 1) * 36864 + 2**31) % 2**32 - 2**31
    row = offset // 36864 % rows
    assert lesson.draw(book["swiglu"], book["faulty"], rows).verdict.endswith(f"row {row} of {tensor}")


@needs_triton
def test_the_bug_in_the_planes_vanishes_when_n_becomes_64_bit(book):
    sizes = (2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**32)
    assert [lesson.plane_starts(book["planes"], n).right for n in sizes] == [True, False, False, True, True]


def test_without_triton_every_cell_shows_its_saved_output(bare_shell):
    notebook = Notebook("12")
    shown = run_all(bare_shell, notebook)
    with capture_output() as edited:
        assert bare_shell.run_cell(notebook.source("faulty").replace("stride", "step")).success
    assert bare_shell.run_cell("2**31 // 14336").result == 149796
    assert "triton" not in bare_shell.user_ns
    assert shown["explore"][0]["text/plain"] == notebook.saved_text("explore")
    assert "image/png" in shown["explore"][0] and "saved output" in shown["explore"][1]["text/plain"]
    assert needs.SKIPPED in edited.stdout

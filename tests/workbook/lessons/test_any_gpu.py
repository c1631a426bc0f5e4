"""Lesson 13: the report's figures, and the notebook on a machine with no adapter."""

import nbformat
import numpy as np
import pytest
from IPython.utils.capture import capture_output

from tests.support.cells import Notebook
from tests.support.shell import run_all
from workbook import needs
from workbook.cli import main
from workbook.lessons import any_gpu as lesson


@pytest.fixture(scope="module")
def book():
    if reason := needs.missing("webgpu"):
        pytest.skip(reason)
    return Notebook("13", "imports", "faulty", "mask", "fixed", "floor-fixed")


@pytest.mark.parametrize("n", [1, 5, 65_536, 65_537, 100_000, 2**20])
def test_just_the_rows_past_32_bits_are_wrong_until_the_fix(book, n):
    is_wrong = book["mask"](book["faulty"], n).outputs[0] != 0
    assert np.array_equal(is_wrong, np.arange(n) * n >= 2**32)
    assert lesson.draw(book["mask"], book["faulty"], n).right == (n <= 65_536)
    assert lesson.draw(book["mask"], book["fixed"], n).right


def test_floor_divide_agrees_with_python(book):
    pairs = np.random.default_rng(0).integers(-(2**31), 2**31, (12, 2)) >> [0, 12]
    for a, b in [*pairs.tolist(), (-8, 2), (7, -2), (0, -3), (2**24 + 1, 1)]:
        assert book["floor_divide"].run(1, np.array([a, b, 0], "int32")).outputs[0][2] == a // b


def test_the_cells_that_are_not_compared_say_what_the_text_does(book):
    refusal = book.run("floored")
    assert refusal.right is False and "floor" in refusal.verdict and "i64" in refusal.verdict
    if (refusal := book.run("lanes")) is not None:
        assert "subgroup" in refusal.verdict.lower() and "parsing" not in refusal.verdict
        pytest.skip("this adapter has no subgroups")
    width, by_32, by_lane = book["census"].run(1, np.zeros(3, "uint32")).outputs[0]
    assert (by_32, by_lane) == (4 * width, 128)


@pytest.mark.slow
def test_a_shader_is_marked(book, tmp_path, capsys):
    handed_in = Notebook("13")
    handed_in.cells["exercise-1"].source = handed_in.source("solution-1")
    nbformat.write(handed_in.document, tmp_path / "ada.ipynb")
    main(["mark", str(tmp_path), "--csv", str(tmp_path / "marks.csv")])
    assert "ada.ipynb: 1 of 2" in capsys.readouterr().out


def test_with_no_adapter_every_cell_shows_its_saved_output(bare_shell):
    notebook = Notebook("13")
    shown = run_all(bare_shell, notebook)
    for name in ("squares", "squares-run"):
        with capture_output() as edited:
            assert bare_shell.run_cell(f"{notebook.source(name)}\n# edited").success
        assert needs.SKIPPED in edited.stdout
    assert "mesa-vulkan-drivers" in repr(notebook.execute(notebook.source("imports") + "\nlesson.adapter()"))
    assert shown["explore"][0]["text/plain"] == notebook.saved_text("explore")
    assert "image/png" in shown["explore"][0] and "saved output" in shown["explore"][1]["text/plain"]

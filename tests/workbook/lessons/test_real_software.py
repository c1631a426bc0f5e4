"""The reproduction cards, and the parts that fetch released packages."""

import ast
import subprocess
import sys

import pytest

from tests.support.cells import Notebook
from workbook import needs
from workbook.lessons import released

BUGS = ["01", "02", "03", "04", "05", "06", "08", "09", "10", "11", "12"]
PRINTS = {"06": ["accepted, with 0 ids"], "11": ["broken: 0.7819", "fixed: 0.0002"]}


@pytest.mark.parametrize("number", BUGS)
def test_a_card_ends_the_lesson(number):
    book = Notebook(number)
    card = book.document.cells[-1]
    assert card.id == "card"
    for row in ("Broken", "Fixed", "Hardware", "Expect", "Have we run it?"):
        assert f"\n| {row} | " in card.source
    assert "```sh" in card.source or ast.parse(book.source("card")).body


@pytest.mark.slow
@pytest.mark.parametrize("number", PRINTS)
def test_a_card_that_needs_no_gpu_prints_what_it_says(number):
    if number == "06" and (reason := needs.missing("tvm")):
        pytest.skip(reason)
    book = Notebook(number)
    done = subprocess.run([sys.executable, "-c", book.source("card")], capture_output=True, text=True)
    assert done.stdout.splitlines() == PRINTS[number], done.stderr
    assert all(f"`{line}`" in book.cells["card"].source for line in PRINTS[number])


@pytest.mark.parametrize(("number", "saved"), [("01", "IMAD.WIDE.U32"), ("12", "The first bad n is 58256")])
def test_nothing_is_downloaded_unasked(number, saved, monkeypatch):
    monkeypatch.delenv("WORKBOOK_DOWNLOAD", raising=False)
    monkeypatch.setattr(released, "_run", lambda *command, **options: pytest.fail(f"it ran {command}"))
    shown = Notebook(number).run("released")
    assert saved in shown.verdict and needs.SKIPPED in shown.where and "saved output" in shown.where


@pytest.mark.slow
@pytest.mark.skipif(bool(needs.missing("triton")), reason="the disassembler comes with Triton")
def test_lesson_01_says_what_the_sass_has():
    book = Notebook("01", "imports", "faulty", "fixed", "instruction")
    shown = book.run("sass")
    assert shown.verdict.count("IMAD.WIDE.U32") == 1 and "184 and 192 instructions" in shown.where
    assert "184 for `faulty` and 192 for `fixed`" in book.cells["text-49"].source

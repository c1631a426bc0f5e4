"""Undo a fix in lessons 08 to 11, and the text that nbval compares must change."""

import re

import pytest

from tests.support.cells import Notebook, substitute

UNDONE = [  # the notebook, the cell with the fix, the change to it, and the cell that must notice
    ("08", "fixed", "int64_t i", "int i", "explore-fixed"),
    ("09", "in-x-runs", "(batch, heads, 1)", "(1, heads, batch)", "in-x-runs"),
    ("09", "chunks-runs", "min(batch, 65_535)", "batch", "chunks-runs"),
    ("09", "chunks", "int64_t i", "int i", "chunks-runs"),
    ("09", "looped-runs", "min(batch, 65_535)", "batch", "looped-runs"),
    ("09", "looped", "int64_t i", "int i", "looped-runs"),
    ("10", "fixed", "int64_t offset", "int offset", "diff"),
    ("11", "half-fixed", "positions.float()", "positions.to(dtype).float()", "half-fixed"),
    ("11", "fixed", "frequencies()", "frequencies().to(dtype).float()", "fixed"),
]


def verdicts(*texts):
    return [found for text in texts for found in re.findall("[✓✗][^✓✗\n]*", text)]


@pytest.mark.parametrize(("number", "cell", "old", "new", "witness"), UNDONE)
def test_undoing_a_fix_changes_a_verdict(number, cell, old, new, witness):
    book, shown = Notebook(number), []
    book.cells[cell].source = substitute(book.source(cell), old, new)
    book.prepare(witness)
    book.namespace["display"] = lambda *results: shown.extend(results)
    shown.append(book.run(witness))
    now, saved = verdicts(*map(repr, shown)), verdicts(book.saved_text(witness))
    assert len(now) == len(saved)
    assert any(line.startswith("✗") and line not in saved for line in now)

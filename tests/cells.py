"""Run named cells of a notebook, so that tests and benchmarks keep no copy of a lesson's code."""

import ast
import re
from pathlib import Path

import nbformat

from workbook.display.magics import MAGICS

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def substitute(text, old, new):
    assert old in text, f"{old!r} is not in:\n{text}"
    return text.replace(old, new)


class Notebook:
    """A cell's name is its id. `book["x"]` is the variable x, once a cell has defined it."""

    def __init__(self, number, *first_cells, folder=ROOT / "notebooks"):
        [self.path] = folder.glob(f"{number}*.ipynb")
        self.document = nbformat.read(self.path, 4)
        self.cells = {cell.id: cell for cell in self.document.cells}
        self.namespace = {"display": lambda *results: None}
        for name in first_cells:
            self.run(name)

    def __getitem__(self, variable):
        return self.namespace[variable]

    def source(self, name):
        """The code of a cell, or the one code block of a folded solution."""
        cell = self.cells[name]
        if cell.cell_type == "code":
            return cell.source
        [code] = re.findall(r"```\w*\n(.*?)```", cell.source, re.S)
        return code

    def run(self, name, *changes):
        """Run a cell, after each (old, new) change to its text, and return its last expression's value."""
        text = self.source(name)
        for old, new in changes:
            text = substitute(text, old, new)
        if magic := re.match(r"%%(\w+)(.*)\n", text):
            return MAGICS[magic[1]](self.namespace, magic[2], text[magic.end() :])
        statements = ast.parse(text).body
        last = (
            statements.pop().value
            if isinstance(statements[-1], ast.Expr)
            else ast.parse("None").body[0].value
        )
        exec(compile(ast.Module(statements, []), name, "exec"), self.namespace)
        return eval(compile(ast.Expression(last), name, "eval"), self.namespace)

    def answer(self, number, *changes):
        """The verdict on an exercise's solution, after each (old, new) change to it."""
        self.run(f"solution-{number}", *changes)
        return self.run(f"check-{number}")

    def saved_text(self, name):
        """What nbval compares for this cell."""
        outputs = self.cells[name].outputs
        return "".join(
            output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs
        )

"""Run named cells of a notebook, so that tests and benchmarks keep no copy of a lesson's code."""

import ast
import functools
import json
import linecache
import re
import tomllib
from pathlib import Path

import nbformat

from workbook.classroom import cells
from workbook.display.magics import MAGICS

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("[0-9][0-9]_*.ipynb"))
TEMPLATE = ROOT / "notebooks/template.ipynb"
NUMBERS = [path.stem.split("_")[0] for path in [*NOTEBOOKS, TEMPLATE]]
STUDENTS = ROOT / "tests/workbook/lessons/students"


def students(number):
    """What students do to this notebook: its tables of wrong answers, other right ones, and edits."""
    path = STUDENTS / f"{number}.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}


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

    @property
    def sliders(self):
        code = [cell.id for cell in self.document.cells if cell.cell_type == "code"]
        return [name for name in code if name.startswith("explore")]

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
        return self.execute(text)

    def execute(self, text):
        if magic := re.match(r"%%(\w+)(.*)\n", text):
            return MAGICS[magic[1]](self.namespace, magic[2], text[magic.end() :])
        name = f"<cell {hash(text)}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)  # as IPython does
        statements = ast.parse(text).body
        last = (
            statements.pop().value
            if isinstance(statements[-1], ast.Expr)
            else ast.parse("None").body[0].value
        )
        exec(compile(ast.Module(statements, []), name, "exec"), self.namespace)
        return eval(compile(ast.Expression(last), name, "eval"), self.namespace)

    def needed_by(self, *names):
        """The other cells that define what these cells use, and those that they use, and so on."""
        code = _code_cells(json.dumps([{**cell, "outputs": []} for cell in self.document.cells]))

        def definer(name, user):
            return cells.definer(name, user, [cell for cell in code if cell.position < user.position])

        needed = [cell.id for cell in cells.leaned_on([cell for cell in code if cell.id in names], definer)]
        return list(dict.fromkeys(["imports", *needed]))

    def reached_by(self, *names):
        """These cells, those that lean on them, and all that those need, in the notebook's order."""
        code = [cell.id for cell in self.document.cells if cell.cell_type == "code"]
        users = [name for name in code if set(names) & {name, *self.needed_by(name)}]
        reached = {*users, *self.needed_by(*users)}
        return [name for name in code if name in reached]

    def prepare(self, name):
        for each in self.needed_by(name):
            self.run(each)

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


@functools.cache
def _code_cells(as_json):
    return cells.code_cells({"cells": json.loads(as_json)})

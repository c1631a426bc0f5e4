"""Cells: the names that each defines and uses, and so the other cells that it leans on."""

import ast
import dis
import hashlib
import re
import warnings
from collections.abc import Callable, Container, Iterator
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from workbook.classroom import notebooks

COMPILED_CELL = re.compile(r"\s*%%(?P<kind>kernel|cpp|wgsl)\b[ \t]*(?P<name>\w*).*\n?")
WRITTEN_FILE = re.compile(r"\s*%%(write)?file +(?P<appends>-a +|--append +)?(?P<name>.+)\n?")
TIMING = re.compile(r"\A\s*%%(time|capture)\b.*|^%time[ \t]+", re.M)
CHANGING_METHODS = {"add", "append", "extend", "insert", "pop", "remove", "sort", "update"}
ANY_NAME = "*"  # what `from module import *` defines


class Cell:
    def __init__(self, position: int, document: notebooks.Document) -> None:
        self.position, self.document = position, document
        self.id = str(document.get("id"))
        self.source: str = document["source"].rstrip()
        self.tags = notebooks.tags(document)
        self.part = notebooks.part(document)  # such as exercise-1
        self.is_starter = self.part is not None and not self.part.startswith("check")
        self.is_for_lecturers = notebooks.is_for_lecturers(document)
        self.is_code = document.get("cell_type") == "code"
        self.defines, self.uses = _names(self.source) if self.is_code else (set(), set())
        trimmed = [line.rstrip() for line in self.source.strip().splitlines()]  # as some editors do
        self.digest = hashlib.sha256(ascii([self.is_code, trimmed]).encode()).hexdigest()[:12]


def all_cells(notebook: notebooks.Document) -> list[Cell]:
    return [Cell(position, document) for position, document in enumerate(notebook["cells"])]


def code_cells(notebook: notebooks.Document) -> list[Cell]:
    return [cell for cell in all_cells(notebook) if cell.is_code]


def as_python(source: str) -> str:
    """Magics and shell commands become calls on `get_ipython()`."""
    return TransformerManager().transform_cell(TIMING.sub("", source))


def parse(source: str) -> ast.Module:
    """The statements of a Python cell, or none if it cannot run. Running it will say why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(as_python(source))
            compile(tree, "cell", "exec")
        return tree
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def imported_modules(source: str) -> Iterator[str]:
    for node in ast.walk(parse(source)):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(module), names):
                yield from (module, *(f"{module}.{alias.name}" for alias in names))


def definer(name: str, user: Cell, cells: list[Cell]) -> Cell | None:
    """The cell that gives `user` this name: the nearest above it, or else the nearest below."""
    above = [cell for cell in reversed(cells) if cell.position < user.position]
    below = [cell for cell in cells if cell.position > user.position]
    found = (cell for wanted in (name, ANY_NAME) for cell in above + below if wanted in cell.defines)
    return next(found, None)


def leaned_on(roots: list[Cell], find: Callable[[str, Cell], Cell | None]) -> list[Cell]:
    """The cells that `roots` need, directly or not, in the notebook's order. `find` gives a name's cell."""
    needed, waiting = set(roots), list(roots)
    while waiting:
        user = waiting.pop()
        for name in sorted(user.uses):
            if (cell := find(name, user)) and cell not in needed:
                needed.add(cell)
                waiting.append(cell)
    return sorted(needed - set(roots), key=lambda cell: cell.position)


def needed_by(roots: list[Cell], cells: list[Cell], but_not: Container[str] = ()) -> list[Cell]:
    return leaned_on(roots, lambda name, user: None if name in but_not else definer(name, user, cells))


def _names(source: str) -> tuple[set[str], set[str]]:
    """The names that a cell defines, and those that it takes from other cells."""
    if magic := COMPILED_CELL.match(source):
        return {magic["name"]}, set()
    tree = parse(source)
    with warnings.catch_warnings(action="ignore"):
        code = compile(tree, "cell", "exec")
    defines, uses = set(), set()
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            defines.add(step.argval)
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in defines:
            uses.add(step.argval)
    uses |= set(_used_in_functions(code)) - defines
    return defines | set(_changed(tree)), uses


def _used_in_functions(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            steps = dis.get_instructions(inner)
            yield from (step.argval for step in steps if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"))
            yield from _used_in_functions(inner)


def _changed(node: ast.AST) -> Iterator[str]:
    """Names that get a new value with no assignment to them, as in `sizes.append(n)` or `table[i] = 0`."""
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            return
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in CHANGING_METHODS:
            yield name
        case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Attribute(ast.Name(name), _, ast.Store()):
            yield name
        case ast.alias("*"):
            yield ANY_NAME
    for child in ast.iter_child_nodes(node):
        yield from _changed(child)

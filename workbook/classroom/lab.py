"""Hand the notebooks to a student, and open JupyterLab on them."""

import glob
import os
import sys
from importlib.util import decode_source
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from truesize import InputError
from workbook.classroom import cells, editions, notebooks
from workbook.classroom.cells import Cell
from workbook.classroom.upgrade import Merge

# Without it, a notebook that was saved with live sliders reopens with errors in place of its pictures.
KEEP_PICTURES = "--FileContentsManager.pre_save_hook=workbook.display.saving.keep_pictures"
DIFFERS = "(it differs from ours: rename it to get a fresh copy)"


def copy_to(folder: Path, originals: list[Path], for_student: bool) -> None:
    copies = {
        file: _has_solutions(file, original)
        for original in originals
        for place in (folder, folder / ".ipynb_checkpoints")
        for file in place.glob(f"{glob.escape(original.stem)}*.ipynb")
    }
    if for_student and (full := [file for file in copies if copies[file]]):
        raise InputError(f"{min(full)} holds solutions. Make the students' copy in another folder.")
    if not for_student and set(copies.values()) - {None} == {False}:  # new lessons match the rest
        for_student, originals = True, [path for path in originals if path.stem != notebooks.TEMPLATE]
    contents: dict[Path, bytes] = {}
    for original in originals:
        notebook = students_copy(original) if for_student else notebooks.read(original)
        contents[original] = notebooks.as_bytes(notebook) if for_student else original.read_bytes()
        for cell in cells.code_cells(notebook):
            _add_modules(cell.source, original.parent, contents)
    folder.mkdir(parents=True, exist_ok=True)
    for original, content in contents.items():
        target = folder / original.name
        if not os.path.lexists(target):
            notebooks.write_whole(target, content)
            print(f"copied {target}" + ("" if original in originals else " (students can read it)"))
        elif target.is_file() and target.read_bytes() == content:
            print(f"kept   {target}")
        elif original in notebooks.ours() and not target.is_symlink():
            print(_upgrade(target, original, for_student or copies.get(target) is False))
        else:
            print(f"kept   {target} {DIFFERS}")


def _cells(file: Path) -> list[Cell]:
    try:
        return cells.all_cells(notebooks.read(file)) if file.is_file() else []
    except (InputError, OSError):
        return []


def _has_solutions(file: Path, original: Path) -> bool | None:
    """None if that cannot be told: it is no copy of this lesson, or its edition had no solutions."""
    copy, known = _cells(file), editions.of(original)
    base = editions.closest(known, copy)
    hidden = [old for old in base or known[0] if old.is_for_lecturers]
    if editions.pair(hidden, copy):
        return True
    return False if base and hidden else None


def students_copy(original: Path) -> notebooks.Document:
    """A check that leans on a hidden cell cannot run without it, so it says that it is left to the marker."""
    notebook = notebooks.for_students(notebooks.read(original))
    shown = cells.code_cells(notebook)
    hidden = {name for cell in _cells(original) for name in cell.defines}
    hidden -= {name for cell in shown for name in cell.defines}
    for cell in shown:
        if names := cell.uses & hidden:
            if cell.is_starter or not cell.part:
                raise InputError(
                    f"In {original.name}, a cell that students get uses {min(names)}, which is hidden."
                )
            cell.document["source"] = 'print("This answer is checked when your work is marked.")'
    return notebook


def _add_modules(source: str, home: Path, contents: dict[Path, bytes]) -> None:
    """A lecturer's lesson may import modules that lie beside it."""
    for module in (home / f"{name}.py" for name in cells.imported_modules(source)):
        if module.is_file() and module not in contents:
            contents[module] = module.read_bytes()
            _add_modules(decode_source(contents[module]), home, contents)


def _upgrade(target: Path, original: Path, for_student: bool) -> str:
    """Bring a copy of an earlier edition up to date, leave any other file alone, and say which."""
    copy, known = _cells(target), editions.of(original)
    base = editions.closest(known, copy)
    if base is None or base is known[0]:
        return f"kept   {target}" if base else f"kept   {target} {DIFFERS}"
    today = students_copy(original) if for_student else notebooks.read(original)
    merge = Merge(base, copy, cells.all_cells(today))
    if original.stem == notebooks.TEMPLATE and merge.work:  # it is a lecturer's own lesson by now
        return f"kept   {target} {DIFFERS}"
    merged = today | {"metadata": notebooks.read(target).get("metadata", {}), "cells": merge.documents()}
    backup = notebooks.replace(target, notebooks.as_bytes(merged))
    return f"upgraded {target} (cells of yours: {len(merge.work)}, all kept; as it was: {backup.name})"


def refuse_unknown(options: list[str]) -> None:
    """A mistyped --student must not pass for one of JupyterLab's options."""
    from jupyter_server.serverapp import aliases  # slow to import
    from jupyterlab.labapp import LabApp

    known = {*LabApp.flags, *LabApp.aliases, *aliases}
    for before, option in zip(["=", *options], options, strict=False):
        name = option.lstrip("-").split("=")[0]
        is_value = not option.startswith("-") and "=" not in before and before.lstrip("-") not in LabApp.flags
        if not is_value and name not in known and "." not in name:
            raise InputError(f"{option} is not an option of workbook lab, or of JupyterLab.")


def start(folder: Path, first_notebook: str, jupyter_options: list[str]) -> NoReturn:
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{quote(first_notebook)}"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    os.chdir(folder)
    sys.stdout.flush()
    os.execv(sys.executable, [*command, KEEP_PICTURES, *jupyter_options])

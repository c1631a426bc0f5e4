"""Hand the notebooks to a student, and open JupyterLab on them."""

import os
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from truesize import InputError
from workbook.classroom import cells, editions, notebooks
from workbook.classroom.upgrade import Merge

# Without it, a notebook that was saved with live sliders reopens with errors in place of its pictures.
KEEP_PICTURES = "--FileContentsManager.pre_save_hook=workbook.display.saving.keep_pictures"
DIFFERS = "(it differs from ours: rename it to get a fresh copy)"


def copy_to(folder: Path, originals: list[Path], for_student: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for original in originals:
        target, content = folder / original.name, original.read_bytes()
        if for_student:
            content = notebooks.as_bytes(notebooks.for_students(notebooks.read(original)))
        if not os.path.lexists(target):
            notebooks.write_whole(target, content)
            print(f"copied {target}")
        elif target.is_file() and not target.is_symlink():
            print(_upgrade(target, original, for_student))
        else:
            print(f"kept   {target} {DIFFERS}")


def _upgrade(target: Path, original: Path, for_student: bool) -> str:
    """Bring a copy of an earlier edition up to date, leave any other file alone, and say which."""
    try:
        notebook = notebooks.read(target)
    except (InputError, OSError):
        return f"kept   {target} {DIFFERS}"
    copy, known, today = cells.all_cells(notebook), editions.of(original), notebooks.read(original)
    base = editions.closest(known, copy)
    if base is None or original not in notebooks.ours():
        is_same = {cell.digest for cell in copy} >= {
            new.digest for new in known[0] if not new.is_for_lecturers
        }
        return f"kept   {target}" if is_same else f"kept   {target} {DIFFERS}"
    if base is known[0]:
        return f"kept   {target}"
    hidden = {old for old in base if old.is_for_lecturers}
    if for_student or (hidden and hidden.isdisjoint(editions.pair(base, copy))):
        today = notebooks.for_students(today)
    merge = Merge(base, copy, cells.all_cells(today))
    if original.stem == notebooks.TEMPLATE and merge.work:  # it is a lecturer's own lesson by now
        return f"kept   {target} {DIFFERS}"
    merged = today | {"metadata": notebook.get("metadata", {}), "cells": merge.documents()}
    backup = notebooks.replace(target, notebooks.as_bytes(merged))
    return f"upgraded {target} (cells of yours: {len(merge.work)}, all kept; as it was: {backup.name})"


def start(folder: Path, first_notebook: str, jupyter_options: list[str]) -> NoReturn:
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{quote(first_notebook)}"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    os.chdir(folder)
    sys.stdout.flush()
    os.execv(sys.executable, [*command, KEEP_PICTURES, *jupyter_options])

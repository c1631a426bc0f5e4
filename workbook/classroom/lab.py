"""Hand the notebooks to a student, and open JupyterLab on them."""

import json
import os
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from workbook.classroom import notebooks

# Without it, a notebook that was saved with live sliders reopens with errors in place of its pictures.
KEEP_PICTURES = "--FileContentsManager.pre_save_hook=workbook.display.saving.keep_pictures"


def copy_to(folder: Path, originals: list[Path], for_student: bool) -> None:
    """A file that is already there is never replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    for original in originals:
        target, content = folder / original.name, original.read_bytes()
        if for_student:
            notebook = notebooks.for_students(notebooks.read(original))
            content = f"{json.dumps(notebook, indent=1)}\n".encode()
        if not os.path.lexists(target):
            notebooks.write_whole(target, content)
            print(f"copied {target}")
        elif target.is_file() and target.read_bytes() == content:
            print(f"kept   {target}")
        else:
            print(f"kept   {target} (it differs from ours: rename it to get a fresh copy)")


def start(folder: Path, first_notebook: str, jupyter_options: list[str]) -> NoReturn:
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{quote(first_notebook)}"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    os.chdir(folder)
    sys.stdout.flush()
    os.execv(sys.executable, [*command, KEEP_PICTURES, *jupyter_options])

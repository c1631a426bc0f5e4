"""Hand the notebooks to a student, and open JupyterLab on them."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def notebooks() -> list[Path]:
    """The wheel carries them inside the package; a checkout has them beside it."""
    folder = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent / "notebooks"
    return sorted(folder.glob("*.ipynb"))


def copy_to(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in notebooks():
        target, content = folder / notebook.name, notebook.read_bytes()
        try:
            with target.open("xb") as file:  # "x" fails rather than overwrite
                file.write(content)
            print(f"copied {target}")
        except FileExistsError:
            is_same = target.is_file() and target.read_bytes() == content
            print(
                f"kept   {target}"
                + ("" if is_same else " (it differs from ours: rename it to get a fresh copy)")
            )


def start(folder: Path, jupyter_options: list[str], copy_only: bool) -> int:
    copy_to(folder)
    if copy_only:
        return 0
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{notebooks()[0].name}"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    os.chdir(folder)
    sys.stdout.flush()
    os.execv(sys.executable, [*command, *jupyter_options])

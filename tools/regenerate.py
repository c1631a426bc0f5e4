"""Run notebooks and save their outputs: python tools/regenerate.py [NOTEBOOK...]"""

import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from workbook import folds
from workbook.display.saving import WIDGET_VIEW
from workbook.needs import missing_for

ROOT = Path(__file__).parents[1]
README_PICTURE = ("01_triu_overflow.ipynb", "explore")
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def regenerate(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    # A cell that cannot run here keeps what a better-equipped machine saved.
    kept = {
        cell.id: nbformat.from_dict([folds.unfolded(output) for output in cell.outputs])
        for cell in notebook.cells
        if cell.get("outputs") and missing_for(cell.metadata.get("tags", []))
    }
    NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute(cwd=path.parent)
    notebook.metadata = METADATA  # saved widget state would show as dead sliders
    for cell in notebook.cells:
        if cell.id in kept:
            cell.outputs = kept[cell.id]
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop(WIDGET_VIEW, None)
            if "image/png" in data:
                data["image/png"] = smaller(data["image/png"])
            if "execution_count" in output:
                output.execution_count = cell.execution_count
        if (path.name, cell.id) == README_PICTURE:
            (ROOT / "docs/triu.png").write_bytes(base64.b64decode(cell.outputs[0].data["image/png"]))
    for cell in folds.predicted(notebook.cells):
        cell.outputs = nbformat.from_dict([folds.folded(output) for output in cell.outputs])
    nbformat.write(notebook, path)
    print(f"saved {path.name}")


def smaller(png: str) -> str:
    """A live picture is compressed for speed; a saved one can take its time."""
    file = io.BytesIO()
    Image.open(io.BytesIO(base64.b64decode(png))).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    for name in sys.argv[1:] or sorted((ROOT / "notebooks").glob("*.ipynb")):
        regenerate(Path(name))

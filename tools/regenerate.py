"""Run notebooks and save their outputs: python tools/regenerate.py [NOTEBOOK...]"""

import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image, ImageDraw, ImageOps

from workbook import folds
from workbook.classroom import recording
from workbook.display.picture import Colour
from workbook.display.saving import WIDGET_VIEW
from workbook.needs import missing_for

ROOT = Path(__file__).parents[1]
README_LESSON, README_SLIDER = "01_triu_overflow.ipynb", "explore"
README_STOPS = {"n = 65,536": 600, "n = 65,537": 650, "n = 100,000": 800}  # and where the handle is drawn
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
    for cell in folds.predicted(notebook.cells):
        cell.outputs = nbformat.from_dict([folds.folded(output) for output in cell.outputs])
    nbformat.write(notebook, path)
    print(f"saved {path.name}")
    if path.name == README_LESSON:
        write_readme_picture()


def write_readme_picture() -> None:
    """An animated PNG of the lesson's slider as it crosses its boundary."""
    path = ROOT / "notebooks" / README_LESSON
    ids = [cell.id for cell in nbformat.read(path, 4).cells]
    recorded = recording.record(path)[ids.index(README_SLIDER)]
    assert isinstance(recorded, list), recorded
    by_label, frames = {frame["label"]: frame for frame in recorded}, []
    for label, handle in README_STOPS.items():
        picture = Image.open(io.BytesIO(base64.b64decode(by_label[label]["webp"])))
        frames.append(ImageOps.expand(picture, (0, 64, 0, 0), "white"))
        draw = ImageDraw.Draw(frames[-1])
        draw.rounded_rectangle((20, 28, 960, 36), 4, Colour.PALE_BLUE)
        draw.ellipse((handle - 14, 18, handle + 14, 46), Colour.BLUE)
        draw.text((990, 32), label, Colour.INK, anchor="lm", font_size=30)
    frames[0].save(
        ROOT / "docs/triu.png", save_all=True, append_images=frames[1:], duration=2000, optimize=True
    )


def smaller(png: str) -> str:
    """A live picture is compressed for speed; a saved one can take its time."""
    file = io.BytesIO()
    Image.open(io.BytesIO(base64.b64decode(png))).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not the user's global one
    for name in sys.argv[1:] or sorted((ROOT / "notebooks").glob("*.ipynb")):
        regenerate(Path(name))

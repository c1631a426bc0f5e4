"""Saved notebooks: where ours are, and what they keep of a slider. Jupyter's server imports this."""

import base64
import contextlib
import io
import json
import os
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_runtime_dir
from PIL import Image, ImageDraw, ImageOps

PACKAGE = Path(__file__).parents[1]
# The wheel carries them inside the package; a checkout has them beside it.
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent / "notebooks"
NOTE, NOTE_PIXELS = "This is a still picture. Run its cell to get the slider.", 36
NOTE_COLOUR = (230, 233, 238)
SLIDERS_KEPT = 200
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def keep_pictures(model: dict[str, Any], **_: Any) -> None:
    """A `pre_save_hook`. A widget dies with its kernel, and would reopen as "model not found"."""
    if model.get("type") != "notebook" or not model.get("content"):
        return
    for cell in model["content"].get("cells", []):
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}) and (view := output["data"].pop(WIDGET_VIEW, None)):
                with contextlib.suppress(OSError):  # a slider that has not changed has left nothing
                    _use_latest(output, view["model_id"])


def leave_latest(slider_id: str, jpeg: bytes, alt: str, text: str) -> None:
    """A cell's output cannot change while its slider lives, so the kernel leaves the server a file."""
    with contextlib.suppress(OSError):
        if not _file_of(slider_id).exists():
            _make_room()
        _file_of(slider_id).write_bytes(json.dumps([alt, text]).encode() + b"\n" + jpeg)


def as_still(picture: bytes) -> str:
    """A slider's picture as a notebook stores it, above a line that says how to get the slider."""
    live = Image.open(io.BytesIO(picture))
    still, png = ImageOps.expand(live, (0, 0, 0, NOTE_PIXELS), NOTE_COLOUR), io.BytesIO()
    middle = (live.width / 2, live.height + NOTE_PIXELS / 2)
    ImageDraw.Draw(still).text(middle, NOTE, "#1c2330", anchor="mm", font_size=21)
    still.save(png, "png", compress_level=1)
    return base64.b64encode(png.getvalue()).decode()


def is_slider(output: dict[str, Any]) -> bool:
    """Whether a saved output is a slider's, as the strip at the foot of its picture shows."""
    with contextlib.suppress(KeyError, OSError, ValueError):
        picture = Image.open(io.BytesIO(base64.b64decode("".join(output["data"]["image/png"]))))
        return picture.getpixel((0, picture.height - 1)) == NOTE_COLOUR
    return False


def _use_latest(output: dict[str, Any], slider_id: str) -> None:
    words, _, jpeg = _file_of(slider_id).read_bytes().partition(b"\n")
    alt, text = json.loads(words)
    output["data"] |= {"image/png": as_still(jpeg), "text/plain": text}
    metadata = output.setdefault("metadata", {})
    metadata["alt"] = metadata.setdefault("image/png", {})["alt"] = alt


def _file_of(slider_id: str) -> Path:
    return Path(jupyter_runtime_dir(), "workbook-sliders", Path(slider_id).name)


def _make_room() -> None:
    """The files outlive their kernel, since a notebook may be saved after it has stopped."""
    folder = _file_of("any").parent
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-SLIDERS_KEPT]:
        old.unlink()

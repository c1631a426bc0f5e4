"""Saved notebooks: where ours are, and what they keep of a slider. Jupyter's server imports this."""

from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
# The wheel carries them inside the package; a checkout has them beside it.
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent / "notebooks"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def keep_pictures(model: dict[str, Any], **_: Any) -> None:
    """A `pre_save_hook`. A widget dies with its kernel, and would reopen as "model not found"."""
    if model.get("type") != "notebook" or not model.get("content"):
        return
    for cell in model["content"].get("cells", []):
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output["data"].pop(WIDGET_VIEW, None)

"""Where a whole lesson needs a missing package, its cells show their saved outputs instead of running."""

import json
import re
from typing import Any

from workbook import folds, needs
from workbook.display.following import notebook_shell
from workbook.display.saving import NOTEBOOKS
from workbook.display.text import Text, show

_saved: list[list[dict[str, Any]]] = []


def skip_cells_without(need: str, notebook: str, install: str) -> Text:
    """If the need is missing, make the notebook's cells that are tagged with it replay from now on."""
    if not needs.missing(need):
        return show(f"{needs.NEEDS[need]} is installed.")
    cells = [cell for cell in _cells(notebook) if f"needs-{need}" in cell["metadata"].get("tags", [])]
    _saved[:] = [list(map(folds.unfolded, cell["outputs"])) for cell in cells]
    sources = ["".join(cell["source"]).split() for cell in cells]
    shaders = [words[1] for words in sources if words[0] == "%%wgsl"]
    uses_it = "|".join([rf"^(@|import |from ){need}\b", *(rf"\b{name}\b" for name in shaders)])

    def replace(lines: list[str]) -> list[str]:
        text = "".join(lines)
        if text.split() in sources[1:]:  # the first is the cell that calls this
            return [
                f"__import__('importlib').import_module('{__name__}').replay({sources.index(text.split())})\n"
            ]
        if re.search(uses_it, text, re.M):  # an edited cell
            return [f"print({needs.missing(need)!r})\n"]
        return lines

    if shell := notebook_shell():
        shell.input_transformers_cleanup.append(replace)
    return show(
        f"This lesson needs {needs.NEEDS[need]}, so the cells below only show their saved outputs.\n"
        f"To run them, on Linux or WSL2: {install}, and restart the kernel."
    )


def saved_text(notebook: str, cell_id: str) -> str:
    [outputs] = [cell["outputs"] for cell in _cells(notebook) if cell["id"] == cell_id]
    return "".join(part for output in outputs for part in output["data"]["text/plain"])


def _cells(notebook: str) -> list[dict[str, Any]]:
    return json.loads((NOTEBOOKS / notebook).read_text(encoding="utf-8"))["cells"]


def replay(index: int) -> None:
    from IPython.display import display

    for output in _saved[index]:
        parts = output.get("data") or {"text/plain": output.get("text", "")}
        data = {kind: "".join(part) for kind, part in parts.items()}
        display(data, raw=True, metadata=output.get("metadata"))
    if _saved[index]:
        display(show("Skipped: this is the saved output."))

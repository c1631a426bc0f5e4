"""Record the pictures of a notebook's sliders, by running them on the CPU in a process of their own."""

import base64
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

from workbook.classroom import cells, notebooks
from workbook.display import saving
from workbook.display.choice import Choice
from workbook.display.explorer import Explorer
from workbook.display.size import Size
from workbook.needs import missing_for

SECONDS = 600  # for one notebook
SILENT: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
SLIDER = re.compile(r"(?<!def )\b(explore\w*|Explorer)\(")

Frame = dict[str, Any]
Recording = list[Frame] | str  # or why there is none


def record(path: Path) -> dict[int, Recording]:
    """By the position of each slider's cell."""
    sliders = [cell for cell in cells.code_cells(notebooks.read(path)) if has_slider(cell)]
    found: dict[int, Recording] = {cell.position: "Its run crashed, or took too long." for cell in sliders}
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(subprocess.TimeoutExpired):
        if sliders:
            environment = os.environ | {"WORKBOOK_DEVICE": "cpu", "IPYTHONDIR": folder, "MPLBACKEND": "agg"}
            command = [sys.executable, "-m", __name__, str(path.resolve())]
            subprocess.run(command, cwd=folder, env=environment, timeout=SECONDS, **SILENT)
        found |= {int(file.stem): json.loads(file.read_bytes()) for file in Path(folder).glob("*.frames")}
    return found


def has_slider(cell: cells.Cell) -> bool:
    return bool(SLIDER.search(cell.source)) or any(map(saving.is_slider, cell.document.get("outputs", [])))


def telling_values(size: Size) -> set[int]:
    """Either side of each boundary, the reports' sizes, and the slider's next stop past each end of those."""
    if isinstance(size, Choice):
        return set(range(len(size.options)))
    stops = size.stops()
    wanted = {size.first, *size.boundaries, *(at - 1 for at in size.boundaries), *size.reports.values()}
    below, above = [at for at in stops if at < min(wanted)], [at for at in stops if at > max(wanted)]
    return wanted.intersection(stops).union(below[-1:], above[:1])


def _in_words(size: Size, value: int) -> str:
    return f"{size.name} = {size.options[value] if isinstance(size, Choice) else format(value, ',')}"


def _frames(explorer: Explorer) -> Recording:
    """With several sizes, each moves in turn while the others stay where they start."""
    start, sizes = explorer.values, [control.size for control in explorer.controls]
    settings = [explorer.still_values, start]
    for i, size in enumerate(sizes):
        for rest in (start, explorer.still_values) if isinstance(size, Choice) else (start,):
            settings += [[*rest[:i], value, *rest[i + 1 :]] for value in telling_values(size)]
    frames = []
    for values in sorted(set(map(tuple, settings))):
        picture, file = explorer.draw_or_explain(list(values)), io.BytesIO()
        Image.open(io.BytesIO(picture.png())).save(file, "webp", lossless=True, method=2, quality=25)
        label = ", ".join(map(_in_words, sizes, values))
        frame = {"label": label, "alt": picture.in_words, "is_first": list(values) == start}
        frames.append(frame | {"webp": base64.b64encode(file.getvalue()).decode(), "where": picture.where})
    return frames if any(frame["where"] for frame in frames) else picture.details  # an error ran nowhere


def _run(path: Path) -> None:
    everything, folder = cells.code_cells(notebooks.read(path)), Path.cwd()
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "workbook")
    sys.path.append(str(path.parent))  # for a lecturer's own modules
    sliders = [cell for cell in everything if has_slider(cell)]
    roots = sliders + [cell for cell in everything if cells.WRITTEN_FILE.match(cell.source)]
    needed = {*roots, *cells.needed_by(roots, everything)}
    faults: dict[cells.Cell, str] = {}
    for cell in filter(needed.__contains__, everything):
        inherited = (faults[other] for other in cells.needed_by([cell], everything) if other in faults)
        outcome: Recording = (missing_for(cell.tags) or next(inherited, "")).removeprefix("Skipped: ")
        if not outcome:
            ran = shell.run_cell(cell.source)
            if not ran.success:
                outcome = f"A cell raised {type(ran.error_before_exec or ran.error_in_exec).__name__}."
        if outcome:
            faults[cell] = str(outcome)
        elif isinstance(ran.result, Explorer):
            outcome = _frames(ran.result)
            ran.result.close()
        if cell in sliders:
            notebooks.write_whole(folder / f"{cell.position}.frames", json.dumps(outcome).encode())


if __name__ == "__main__":
    _run(Path(sys.argv[1]))

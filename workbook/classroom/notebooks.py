"""Notebook files: where ours are, how to read one, and which of its cells are kept from students."""

import copy
import itertools
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from truesize import InputError
from workbook.display.saving import NOTEBOOKS

Document = dict[str, Any]  # the JSON of a notebook, or of one of its cells

TEMPLATE = "template"
BYTES_LIMIT = 2**27
BACKUP = re.compile(r"\.backup-\d+(?=\.\w+$)")
PART = re.compile(r"(exercise|check)-\d+|student")
FOR_LECTURERS = re.compile(r"(solution|answer|hidden)s?[-_ ]?\d*")
FOLDED_SOLUTION = re.compile(r"(?is)<details[^>]*>\s*<summary[^>]*>((?!</summary).)*\b(solution|answer)s?\b")


def ours() -> list[Path]:
    return sorted(NOTEBOOKS.glob("*.ipynb"))


def course() -> list[Path]:
    return [path for path in ours() if path.stem != TEMPLATE]


def short_name(path: Path) -> str:
    """The number of one of our lessons, or else the file's name."""
    return path.stem.split("_")[0] if path in ours() else path.stem


def find(names: list[str]) -> list[Path]:
    """Each name is a notebook file, or one of ours, such as 01 or homework."""
    known = {name: path for path in ours() for name in (short_name(path), path.stem, path.name)}
    found = []
    for name in names:
        if Path(name).expanduser().is_file():
            found.append(Path(name).expanduser().resolve())
        elif name.zfill(2) in known:
            found.append(known[name.zfill(2)])
        else:
            raise InputError(f"{name} is neither a file nor one of {', '.join(map(short_name, ours()))}.")
    found = list(dict.fromkeys(found))
    if len({path.stem for path in found}) < len(found):
        raise InputError("Two of these notebooks have the same name. Rename one.")
    return found


def read(path: Path) -> Document:
    """A notebook whose cells each have a `source` string and a list of tags. Outputs are not examined."""
    if path.stat().st_size > BYTES_LIMIT:
        raise InputError(f"{path.name} is over {BYTES_LIMIT >> 20} MiB. Clear its outputs.")
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell.get("source", "")).replace("\r\n", "\n")
            cell.setdefault("metadata", {})
            tags(cell)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path.name} is not a Jupyter notebook, or is cut short.") from None
    return notebook


def tags(cell: Document) -> list[str]:
    return [str(tag).lower() for tag in cell["metadata"].get("tags", [])]


def tagged(cell: Document, *more: str) -> Document:
    all_tags = [*cell["metadata"].get("tags", []), *(tag for tag in more if tag not in tags(cell))]
    return cell | {"metadata": cell["metadata"] | {"tags": all_tags}} if more else cell


def part(cell: Document) -> str | None:
    """Such as exercise-1 or check-1. A tag wins over an id, since JupyterLab can edit only tags."""
    return next((name for name in [*tags(cell), str(cell.get("id"))] if PART.fullmatch(name)), None)


def is_for_lecturers(cell: Document) -> bool:
    """A solution, a hidden check, or the answer to a prediction. A folded one needs no tag."""
    is_tagged = any(FOR_LECTURERS.fullmatch(name) for name in [*tags(cell), str(cell.get("id"))])
    source = cell["source"].strip()
    is_folded = FOLDED_SOLUTION.match(source) and source.endswith("</details>")
    return not part(cell) and bool(is_tagged or is_folded)


def refuse_leaks(shown: list[Document]) -> None:
    for cell in shown:
        if cell.get("cell_type") == "markdown" and FOLDED_SOLUTION.search(
            re.sub("`.*?`", "", cell["source"])
        ):
            raise InputError(f"Give the folded solution a cell of its own, in: {cell['source'][:60]!r}")


def for_students(notebook: Document) -> Document:
    """A copy with no solutions, answers or outputs."""
    notebook = copy.deepcopy(notebook)
    notebook.get("metadata", {}).pop("widgets", None)
    notebook["cells"] = [cell for cell in notebook["cells"] if not is_for_lecturers(cell)]
    refuse_leaks(notebook["cells"])
    for cell in notebook["cells"]:
        if cell.get("cell_type") == "code":
            cell.update(outputs=[], execution_count=None)
    return notebook


def as_bytes(notebook: Document) -> bytes:
    return f"{json.dumps(notebook, indent=1)}\n".encode()


def replace(target: Path, content: bytes) -> Path:
    """Keep the file as it is under a new name, which is returned, and only then write over it."""
    names = (target.with_suffix(f".backup-{number}{target.suffix}") for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    write_whole(backup, target.read_bytes())
    shutil.copymode(target, backup)
    write_whole(target, content)
    shutil.copymode(backup, target)
    return backup


def write_whole(target: Path, content: bytes) -> None:
    """Write all of it or nothing, even if the disk fills or the process is killed."""
    draft = target.with_name(f".workbook-{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{target} could not be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)

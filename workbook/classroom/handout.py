"""Write notebooks as a site with slides that reads offline. theme/conf.py has Sphinx's part."""

import base64
import mimetypes
import os
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from urllib.parse import unquote

from nbconvert.filters.ansi import strip_ansi
from nbformat import v4
from sphinx.cmd.build import build_main

from truesize import InputError, WorkbookError
from workbook import folds
from workbook.classroom import cells, lab, notebooks, recording
from workbook.classroom.notebooks import Document
from workbook.classroom.recording import Recording

THEME = Path(__file__).with_name("theme")
INDEX = "# Overflow Workbook\n\nEach page has slides and a notebook. Its sliders show recorded runs.\n"
IMAGE = re.compile(r'!\[(?P<alt>[^]]*)\]\((?P<file>[^) ]+)[^)]*\)|(?<=src=")(?P<src>[^"]+)')
FOLD = '<details class="result"><summary>Predict first, then open the result</summary>{}</details>'
NOT_RECORDED = "<p><small>This slider could not be run here, so this is its saved result. {}</small></p>"
SLIDER = """<div class="recorded"><label><input type="range" max="{last}" value="{first}" autocomplete="off">
<output>{label}</output></label>{images}
<small>Recorded from {count} runs. For any other size, run the notebook.</small></div>"""

Sources = dict[str, bytes]  # by file name


def write(folder: Path, originals: list[Path]) -> None:
    if any(path.stem == "search" for path in originals):
        raise InputError("The search page has the name of search.ipynb. Rename the notebook.")
    for audience, sources in zip(("students", "with-solutions"), editions(originals), strict=True):
        root = "contents" if "index.ipynb" in sources else "index"
        sources[f"{root}.md"] = (INDEX + contents("Lessons", originals)).encode()
        build(folder / audience, sources, root)


def editions(originals: list[Path]) -> tuple[Sources, Sources]:
    """Sphinx's input for students, and with solutions. What it is not given, it cannot leak."""
    copies = [lab.students_copy(path) for path in originals]  # a refusal should not wait for the runs
    students, full = {}, {}
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for path, copy, recorded in zip(
            originals, copies, pool.map(recording.record, originals), strict=True
        ):
            for position, why in recorded.items():
                if why and isinstance(why, str):
                    print(f"{path.name}, cell {position + 1}: the slider was not recorded. {why}")
            name, everything = f"{path.stem}.ipynb", cells.all_cells(notebooks.read(path))
            results = _results(everything, recorded)
            full[name] = _page(path, [(cell.document, results[cell]) for cell in everything])
            allowed = [
                _unless_secret(results[cell], cell, everything)
                for cell in everything
                if not cell.is_for_lecturers
            ]
            students[name] = _page(path, list(zip(copy["cells"], allowed, strict=True)))
            full[f"downloads/_notebooks/{name}"] = path.read_bytes()
            students[f"downloads/_notebooks/{name}"] = notebooks.as_bytes(copy)
    return students, full


def contents(caption: str, pages: list[Path], options: str = ":maxdepth: 1") -> str:
    names = "\n".join(path.stem for path in pages)
    return f"\n```{{toctree}}\n:caption: {caption}\n{options}\n\n{names}\n```\n"


def build(folder: Path, sources: Sources, root: str = "index") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        (source / "downloads/_notebooks").mkdir(parents=True)
        for name, content in sources.items():
            (source / name).write_bytes(content)
        options = ["-q", "-c", THEME, "-d", Path(scratch, "trees"), "-D", f"root_doc={root}"]
        if build_main([*map(str, [*options, source, built])]):
            raise WorkbookError("Sphinx could not build the pages.")
        for part in (built, source / "downloads"):
            shutil.copytree(part, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print(f"wrote {folder / root}.html")


def with_images(text: str, home: Path, attachments: Document) -> str:
    """Markdown with its pictures inside it, so that it can move."""

    def embedded(match: re.Match[str]) -> str:
        name = unquote(match["file"] or match["src"])
        kind = mimetypes.guess_type(name)[0] or ""
        if attached := attachments.get(name.removeprefix("attachment:")):
            kind, data = next(iter(attached.items()))
        elif kind.startswith("image/") and os.path.isfile(home / name):
            data = base64.b64encode((home / name).read_bytes()).decode()
        else:
            return match[0]
        return f"data:{kind};base64,{data}" if match["src"] else _image(kind, "".join(data), match["alt"])

    return IMAGE.sub(embedded, text)


def _unless_secret(result: str, cell: cells.Cell, everything: list[cells.Cell]) -> str:
    """A result that was worked out from an answer may give it away."""
    makers = cells.needed_by([cell], everything)
    # A function finds its names when it is called, and by then a solution may have replaced them.
    makers += cells.leaned_on([cell], lambda name, _: cells.definer(name, cell, everything))
    return "" if cell.part or any(maker.is_for_lecturers for maker in makers) else result


def _results(everything: list[cells.Cell], recorded: dict[int, Recording]) -> dict[cells.Cell, str]:
    """The HTML below each cell."""
    marked = [
        notebooks.tagged(c.document, "answer") if c.is_for_lecturers else c.document for c in everything
    ]
    predicted, results = {id(document) for document in folds.predicted(marked)}, {}
    for cell in everything:
        html = "".join(_output(folds.unfolded(output)) for output in cell.document.get("outputs", []))
        match recorded.get(cell.position):
            case list(frames):
                html = _slider(frames)
            case str(why) if why:
                html += NOT_RECORDED.format(escape(why))
        results[cell] = FOLD.format(html) if html and id(cell.document) in predicted else html
    return results


def _page(path: Path, shown: list[tuple[Document, str]]) -> bytes:
    made = []
    for cell, result in shown:
        if cell.get("cell_type") == "markdown":
            text = with_images(cell["source"], path.parent, cell.get("attachments", {}))
            text = re.sub(r"\*\*Try it(?=[:.]?\*\*)", "**Try it in the notebook", text)
            made.append(v4.new_markdown_cell(re.sub(r"```\w*(?=\n%%(kernel|cpp|wgsl))", "```cell", text)))
        elif cell.get("cell_type") == "code" and cell["source"].strip():
            outputs = [v4.new_output("display_data", {"text/html": result})] if result else []
            made.append(v4.new_code_cell(cell["source"], outputs=outputs))
    if not any(cell.cell_type == "markdown" and re.search("^# ", cell.source, re.M) for cell in made):
        made.insert(0, v4.new_markdown_cell(f"# {escape(path.stem)}"))
    language = {"name": "python", "pygments_lexer": "cell"}
    return notebooks.as_bytes(v4.new_notebook(cells=made, metadata={"language_info": language}))


def _slider(frames: list[recording.Frame]) -> str:
    first = next(i for i, frame in enumerate(frames) if frame["is_first"])
    images = "".join(
        _image(
            "image/webp",
            frame["webp"],
            frame["alt"],
            f'data-label="{escape(frame["label"])}"' + " hidden" * (i != first),
        )
        for i, frame in enumerate(frames)
    )
    label = escape(frames[first]["label"])
    return SLIDER.format(last=len(frames) - 1, first=first, label=label, images=images, count=len(frames))


def _output(output: Document) -> str:
    data = {kind: "".join(content) for kind, content in output.get("data", {}).items() if "json" not in kind}
    text = data.get("text/plain") or "".join(output.get("text", "")) or "\n".join(output.get("traceback", []))
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            metadata = output.get("metadata", {})
            return _image(kind, data[kind], metadata.get(kind, {}).get("alt") or metadata.get("alt") or text)
    return data.get("text/html") or data.get("image/svg+xml") or f"<pre>{escape(strip_ansi(text))}</pre>"


def _image(kind: str, data: str, alt: str, more: str = "") -> str:
    source = escape(f"data:{kind};base64,{''.join(data.split())}")
    return f'<img src="{source}" alt="{escape(alt)}" class="dark-light" {more}>'

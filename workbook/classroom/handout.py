"""Write notebooks as pages and slides that read offline, for students and for the lecturer."""

import re
from html import escape
from pathlib import Path

from nbconvert.filters.ansi import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from workbook import folds
from workbook.classroom import cells, notebooks
from workbook.classroom.notebooks import Document

HERE = Path(__file__).parent
PREDICTION = "**Predict"
WITHHELD = {"data": {"text/html": "<i>Run this cell in the notebook to see its result.</i>"}}
# nbconvert's own pages and slides load scripts from the internet, so these hold all that they need.
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{colours}
{style}
</style>
<body class="{kind}">
<main>
{body}
</main>
{script}
</body>
</html>
"""


def write(folder: Path, originals: list[Path]) -> None:
    for audience in ("students", "with-solutions"):
        (folder / audience).mkdir(parents=True, exist_ok=True)
        for path in originals:
            shown = notebooks.read(path)["cells"]
            if audience == "students":
                shown = _without_answers(shown)
            body = _body(shown, path)
            for kind, suffix in (("page", ".html"), ("slides", ".slides.html")):
                page = _page(_title(shown) or path.stem, body, kind, suffix, audience == "with-solutions")
                notebooks.write_whole(folder / audience / f"{path.stem}{suffix}", page.encode())
        print(f"wrote {folder / audience}")


def _without_answers(all_cells: list[Document]) -> list[Document]:
    """No solutions and no folded answers, nor the outputs that would give either away."""
    kept: list[Document] = []
    since_prediction: list[Document] = []
    for cell in all_cells:
        if PREDICTION in cell["source"] and not notebooks.is_for_lecturers(cell):
            since_prediction = [cell]
        elif since_prediction:
            since_prediction.append(cell)
        if notebooks.is_for_lecturers(cell):
            for revealing in since_prediction:
                revealing["outputs"] = [WITHHELD] if revealing.get("outputs") else []
            since_prediction = []
        if notebooks.part(cell):
            cell["outputs"] = []
        if not notebooks.is_for_lecturers(cell):
            kept.append(cell)
    notebooks.refuse_leaks(kept)
    return kept


def _body(shown: list[Document], path: Path) -> str:
    """One block for each cell and output. Their classes tell slides.js how to deal them."""
    blocks = []
    is_asking = False  # what follows a prediction waits for a key press
    for cell in shown:
        source = cell["source"].lstrip()
        if cell.get("cell_type") == "markdown":
            waits = "waits" if is_asking or source.startswith("<details") else ""
            kind = "heading" if source.startswith("#") else "prose"
            blocks.append((f"{kind} {waits}", _markdown(cell, path)))
            is_asking = PREDICTION in source
        elif cell.get("cell_type") == "code" and source:
            blocks.append(("code", _coloured(source)))
            for output in cell.get("outputs", []):
                blocks.append(("output waits" if is_asking else "output", _output(folds.unfolded(output))))
                is_asking = False
    return "\n".join(f'<div class="{classes}">{html}</div>' for classes, html in blocks)


def _coloured(source: str, language: str = "python") -> str:
    if magic := cells.COMPILED_CELL.match(source):
        first_line = f'<span class="cp">{escape(magic[0].lstrip())}</span>'
        lexer = get_lexer_by_name("wgsl" if magic["kind"] == "wgsl" else "cuda")
        code = highlight(source[magic.end() :], lexer, HtmlFormatter(nowrap=True))
        return f'<div class="highlight"><pre>{first_line}{code}</pre></div>'
    return highlight(source, get_lexer_by_name(language), HtmlFormatter())


class Renderer(IPythonRenderer):
    def block_code(self, code: str, info: str | None = None) -> str:
        return _coloured(code) if cells.COMPILED_CELL.match(code) else super().block_code(code, info)


def _markdown(cell: Document, path: Path) -> str:
    renderer = Renderer(
        escape=False,
        attachments=cell.get("attachments", {}),
        embed_images=True,
        path=str(path.parent),
        exclude_anchor_links=True,
    )
    return MarkdownWithMath(renderer=renderer).render(cell["source"])


def _output(output: Document) -> str:
    data = {kind: "".join(content) for kind, content in output.get("data", {}).items()}
    text = data.get("text/plain") or "".join(output.get("text", "")) or "\n".join(output.get("traceback", []))
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            details = output.get("metadata", {}).get(kind, {})
            alt = details.get("alt") or output.get("metadata", {}).get("alt") or text
            return f'<img src="data:{kind};base64,{data[kind].strip()}" alt="{escape(alt)}">'
    return data.get("text/html") or data.get("image/svg+xml") or f"<pre>{escape(strip_ansi(text))}</pre>"


def _title(shown: list[Document]) -> str:
    prose = "\n".join(cell["source"] for cell in shown if cell.get("cell_type") == "markdown")
    heading = re.search(r"^#+ (.+)", prose, re.M)
    return heading[1] if heading else ""


def _page(title: str, body: str, kind: str, suffix: str, with_solutions: bool) -> str:
    body = re.sub(r'(href="[^":]+)\.ipynb(?=["#])', rf"\1{suffix}", body)
    if with_solutions or kind == "slides":  # so that they print; on a slide they wait for a key
        body = body.replace("<details>", "<details open>")
    return PAGE.format(
        title=escape(title),
        colours=HtmlFormatter().get_style_defs(".highlight"),
        style=(HERE / "handout.css").read_text(encoding="utf-8"),
        kind=kind,
        body=body,
        script=f"<script>{(HERE / 'slides.js').read_text(encoding='utf-8')}</script>"
        if kind == "slides"
        else "",
    )

"""Write notebooks as pages and slides that read offline, for students and for the lecturer."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

from nbconvert.filters.ansi import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from workbook.classroom import cells, notebooks
from workbook.classroom.notebooks import Document

HERE = Path(__file__).parent
PREDICTION = "**Predict"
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


@dataclass(frozen=True)
class Block:
    html: str
    starts_slide: bool = False


def write(folder: Path, originals: list[Path]) -> None:
    for audience in ("students", "with-solutions"):
        (folder / audience).mkdir(parents=True, exist_ok=True)
        for path in originals:
            shown = notebooks.read(path)["cells"]
            if audience == "students":
                shown = _without_answers(shown)
            blocks = _blocks(shown, path)
            for kind, suffix in (("page", ".html"), ("slides", ".slides.html")):
                page = _page(_title(shown) or path.stem, blocks, kind, suffix, audience == "with-solutions")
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
        if "answer" in notebooks.tags(cell):
            for revealing in since_prediction:
                revealing["outputs"] = []
            since_prediction = []
        if notebooks.part(cell):
            cell["outputs"] = []
        if not notebooks.is_for_lecturers(cell):
            kept.append(cell)
    return kept


def _blocks(shown: list[Document], path: Path) -> list[Block]:
    blocks = []
    follows_question = False
    for cell in shown:
        source = cell["source"]
        if cell.get("cell_type") == "markdown":
            is_new_topic = source.lstrip().startswith(("#", "<details"))
            blocks.append(Block(_markdown(cell, path), is_new_topic or follows_question))
            follows_question = PREDICTION in source
        elif cell.get("cell_type") == "code" and source.strip():
            blocks.append(Block(_coloured(source)))
            for output in cell.get("outputs", []):
                blocks.append(Block(f'<div class="output">{_output(output)}</div>', follows_question))
                follows_question = False
    return blocks


def _coloured(source: str, language: str = "python") -> str:
    if magic := cells.COMPILED_CELL.match(source):
        first_line = f'<span class="cp">{escape(magic[0].lstrip())}</span>'
        code = highlight(source[magic.end() :], get_lexer_by_name("cuda"), HtmlFormatter(nowrap=True))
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


def _page(title: str, blocks: list[Block], kind: str, suffix: str, with_solutions: bool) -> str:
    classes = {True: "block starts-slide", False: "block"}
    body = "\n".join(f'<div class="{classes[block.starts_slide]}">{block.html}</div>' for block in blocks)
    body = re.sub(r'(href="[^":]+)\.ipynb(?=["#])', rf"\1{suffix}", body)
    if with_solutions or kind == "slides":  # so that they print, or have a slide to themselves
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

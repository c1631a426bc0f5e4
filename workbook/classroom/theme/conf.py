"""Sphinx's settings for the pages, and what makes a notebook read there as it does in Jupyter."""

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import latex2mathml.converter
from docutils import nodes
from myst_parser.mdit_to_docutils.base import default_slugify
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment

from workbook.classroom import cells, notebooks

project = html_title = "Overflow Workbook"
extensions = ["myst_nb"]
exclude_patterns = ["downloads"]
suppress_warnings = ["myst.header", "misc.highlighting_failure"]
nb_execution_mode = "off"
myst_enable_extensions = ["amsmath", "dollarmath"]
myst_dmath_double_inline = True
myst_dmath_allow_digits = False  # $5 and $10 are prices
myst_all_links_external = True  # they are written for Jupyter and GitHub, so `_link` follows them
smartquotes = html_copy_source = html_use_index = html_show_copyright = False
html_show_search_summary = False  # a page in a folder may not fetch another
highlight_language = "none"
html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": False, "footer_content_items": [], "navbar_persistent": []}
html_context = {"default_mode": "auto"}
html_static_path = ["static"]
html_css_files = ["handout.css"]
html_js_files = ["handout.js"]

LINKS = """<p class="editions"><a href="{0}.slides.html">Slides</a> ·
<a href="_notebooks/{0}.ipynb" download>Notebook</a></p>"""
SLIDES = """<!doctype html>
<html lang="en" data-theme="light">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="_static/pygments.css">
<link rel="stylesheet" href="_static/handout.css">
<script src="_static/handout.js"></script>
<script src="_static/slides.js"></script>
<body class="slides" data-page="{name}.html"><main>{body}</main></body>
</html>
"""


class CellLexer(Lexer):
    """Python, unless a magic says that the cell is C++ or WGSL."""

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        language = "ipython3"
        if magic := cells.COMPILED_CELL.match(text):
            yield 0, Comment.Preproc, magic[0]
            language, text = "wgsl" if magic["kind"] == "wgsl" else "cuda", text[magic.end() :]
        yield from get_lexer_by_name(language).get_tokens_unprocessed(text)


def _adapt(app: Any, page: Any) -> None:
    for section in page.findall(nodes.section):
        for tag in list(section[0].findall(nodes.raw)):  # as in "vector<int>"
            tag.parent.replace(tag, nodes.Text(tag.astext()))
        title = section[0].astext()
        anchors = {title.replace(" ", "-"), default_slugify(title)}  # Jupyter's and GitHub's
        section["ids"] += sorted(
            anchor for anchor in anchors - page.ids.keys() if not re.search('["<&]', anchor)
        )
        page.ids.update(dict.fromkeys(section["ids"], section))
    for link in list(page.findall(nodes.reference)):
        _link(link, app.env.found_docs)
    for maths in list(page.findall(lambda node: isinstance(node, nodes.math | nodes.math_block))):
        display = "inline" if isinstance(maths, nodes.math) else "block"
        try:  # browsers draw MathML themselves
            html = latex2mathml.converter.convert(maths.astext(), display=display)
        except Exception:  # its errors share no base
            html = f"<code>{escape(maths.astext())}</code>"
        maths.parent.replace(maths, nodes.raw("", html, format="html"))


def _link(link: Any, pages: set[str]) -> None:
    """All pages lie in one folder. A link to a file of ours that is not among them becomes its text."""
    address = urlsplit(link.get("refuri", ""))
    if address.scheme or address.netloc or not address.path:
        return
    file = PurePosixPath(unquote(address.path))
    name = "index" if file.name == "README.md" else file.stem
    is_ours = file.parts[0] == ".." or file.name in [path.name for path in notebooks.ours()]
    if (file.suffix in (".md", ".ipynb") and name in pages) or (file.suffix == ".ipynb" and not is_ours):
        link["refuri"] = address._replace(path=f"{quote(name)}.html").geturl()
    elif is_ours:
        link.parent.replace(link, link.children)


def _finish_page(app: Any, name: str, template: str, context: dict[str, Any], page: Any) -> None:
    context["pagetitle"] = escape(context.get("pagetitle", ""))  # the theme prints it as it is
    if page and Path(app.srcdir, f"{name}.ipynb").exists():
        body = context["body"]
        for lesson in Path(app.srcdir).glob("*.ipynb"):
            body = body.replace(f'href="{quote(lesson.stem)}.html', f'href="{quote(lesson.stem)}.slides.html')
        slides = SLIDES.format(title=escape(app.env.titles[name].astext()), name=quote(name), body=body)
        Path(app.outdir, f"{name}.slides.html").write_text(slides, encoding="utf-8")
        context["body"] = LINKS.format(quote(name)) + context["body"]


def setup(app: Any) -> None:
    app.add_lexer("cell", CellLexer)
    app.connect("doctree-read", _adapt, priority=100)  # before the titles are collected
    app.connect("html-page-context", _finish_page, priority=900)

"""Write the notebooks as HTML that reads offline: python tools/handout.py FOLDER"""

import re
import sys
from html import escape
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter
from traitlets.config import Config

from workbook.classroom.lab import notebooks

# nbconvert's full pages load scripts from the internet, so we take only the body and style it ourselves.
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ max-width: 860px; margin: 2em auto; padding: 0 1em; font: 17px/1.5 system-ui, sans-serif; }}
pre {{ font-size: 13px; line-height: 1.35; white-space: pre-wrap; }}
img {{ max-width: 100%; border: 1px solid #ddd; }}
table {{ border-collapse: collapse; }}
td, th {{ border-bottom: 1px solid #ddd; padding: 4px 10px; text-align: left; }}
summary {{ font-weight: bold; cursor: pointer; }}
.highlight pre {{ padding: 10px; }}
.output_area {{ margin: 10px 0; break-inside: avoid; }}
.prompt, .anchor-link {{ display: none; }}
{colours}
</style>
{body}
</html>
"""


def page(path: Path, with_solutions: bool) -> str:
    notebook = nbformat.read(path, 4)
    if not with_solutions:
        notebook.cells = [cell for cell in notebook.cells if "solution" not in cell.metadata.get("tags", [])]
    config = Config()
    config.HighlightMagicsPreprocessor.languages = {
        "%%kernel": "cuda",
        "%%cpp": "cpp",
        "%%isolated": "python",
    }
    body, _ = HTMLExporter(config, template_name="basic").from_notebook_node(notebook)
    body = re.sub(r'(href="\w+)\.ipynb"', r'\1.html"', body)
    if with_solutions:  # so that they print
        body = body.replace("<details>", "<details open>")
    title = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    return PAGE.format(title=escape(title), colours=HtmlFormatter().get_style_defs(".highlight"), body=body)


if __name__ == "__main__":
    for name, with_solutions in (("students", False), ("with-solutions", True)):
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for path in notebooks():
            (folder / f"{path.stem}.html").write_text(page(path, with_solutions), encoding="utf-8")
        print(f"wrote {folder}")

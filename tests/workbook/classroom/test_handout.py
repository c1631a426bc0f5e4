"""`workbook handout`, on small notebooks. tests/browser/test_site.py has the course."""

import base64
import random

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from workbook import Size, cli, folds
from workbook.classroom import handout, recording
from workbook.classroom.cells import Cell
from workbook.display import saving
from workbook.display.picture import Picture


def code(source, printed="", *tags):
    outputs = [new_output("stream", text=printed)] if printed else []
    return new_code_cell(source, outputs=outputs, metadata={"tags": list(tags)})


def save(path, *cells, **metadata):
    nbformat.write(new_notebook(cells=list(cells), metadata=metadata), path)
    return path


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Everything that students must not see holds the word SECRET."""
    home = tmp_path_factory.mktemp("handout")
    Image.new("RGB", (2, 2)).save(home / "dot.png")
    attached = {"a.png": {"image/png": base64.b64encode((home / "dot.png").read_bytes()).decode()}}
    already_folded = code("print(a - b)")
    already_folded.outputs = [nbformat.from_dict(folds.folded(new_output("stream", text="the difference")))]
    lesson = save(
        home / "week 1.ipynb",
        new_markdown_cell(
            "# Mine & <yours>\n\nSee [the next](week-2.ipynb#top), [one](01_triu_overflow.ipynb)."
        ),
        new_markdown_cell("## Two Words\n\n$2^{32} < n$ costs $5 or $10.\n\n![a dot](dot.png)"),
        new_markdown_cell("![attached](attachment:a.png)", attachments=attached),
        code("print('<b>')", "<b>shown"),
        new_markdown_cell("**Predict** the sum."),
        code("print(a + b)", "the sum"),
        already_folded,
        new_markdown_cell(
            "<details>SECRET a</details><details>SECRET b</details>", metadata={"tags": ["answer"]}
        ),
        code("%%kernel mine\n__global__ void f(unsigned n) {}  // TODO", "", "exercise-1"),
        code("def show(): print(mine)"),
        code("%%kernel mine\nSECRET", "", "Solution"),
        code("print(mine)", "SECRET source"),
        code("show()", "SECRET again"),
        code("key = 'SECRET'", "", "hidden"),
        code("check(mine, key, 'SECRET')", "SECRET verdict", "check-1"),
        new_markdown_cell("<details>SECRET too</details>", id="solution-1"),
        widgets={"state": "SECRET"},
    )
    assert cli.main(["handout", str(home), "--lesson", str(lesson)]) == 0
    return home


def test_no_file_for_students_holds_an_answer(pages):
    def telling(edition):
        files = [
            path for path in (pages / edition).rglob("*") if path.is_file() and "_static" not in path.parts
        ]
        return {path.name for path in files if b"secret" in path.read_bytes().lower()}

    assert telling("students") == set()
    assert telling("with-solutions") == {
        "week 1.html",
        "week 1.slides.html",
        "week 1.ipynb",
        "searchindex.js",
    }
    assert (pages / "students/_notebooks/week 1.ipynb").is_file()


@pytest.mark.parametrize("suffix", [".html", ".slides.html"])
def test_a_page_reads_as_its_notebook_does(pages, suffix):
    assert (pages / f"with-solutions/week 1{suffix}").read_text().count("SECRET") == 9
    page = read(pages / f"students/week 1{suffix}")
    assert page.title.text.startswith("Mine & <yours>") and "<b>shown" in page.text
    assert [fold.pre.text for fold in page.select("details.result")] == ["the sum", "the difference"]
    assert not page.select("details.result details")
    assert page.find("a", string="the next")["href"] == "week-2.html#top" and not page.find("a", string="one")
    assert page.find(id="Two-Words") and page.find(id="two-words")
    assert page.find(class_="kt", string="unsigned") and page.select_one(".c1").text == "// TODO"
    assert page.math.msup.text == "232" and "costs $5 or $10" in page.text
    assert all(page.find(alt=alt)["src"].startswith("data:image/png") for alt in ("a dot", "attached"))


def test_a_title_stays_text_on_every_page(pages):
    for path in (pages / "students").glob("*.html"):
        assert "Mine & <yours>" in read(path).text and not read(path).find("yours"), path.name


def test_frames_lie_either_side_of_each_boundary_and_within_the_slider():
    chance = random.Random(0)
    for _ in range(200):
        boundaries = sorted(chance.sample(range(1, 300), chance.randrange(4)))
        size = Size("n", boundaries, {"report": chance.randrange(1, 300)}, largest=chance.randrange(300, 999))
        values = recording.telling_values(size)
        assert {*boundaries, *(at - 1 for at in boundaries if at > 1), size.reports["report"]} <= values
        assert len(values) > 1 and size.smallest <= min(values) <= max(values) <= size.largest


def test_a_slider_is_known_by_its_saved_picture_whatever_its_name():
    png = Picture("right", True, "here").png()
    for saved, is_slider in (
        (saving.as_still(png), True),
        (base64.b64encode(png).decode(), False),
        ("?", False),
    ):
        cell = new_code_cell("pick()", outputs=[new_output("display_data", {"image/png": saved})])
        assert recording.has_slider(Cell(0, cell)) == is_slider


def test_an_untitled_notebook_gets_a_page_and_the_search_page_is_kept(tmp_path):
    students, _ = handout.editions([save(tmp_path / "bare.ipynb", code("1"))])
    assert b"# bare" in students["bare.ipynb"]
    assert cli.main(["handout", str(tmp_path), "--lesson", str(save(tmp_path / "search.ipynb"))]) == 2


@pytest.mark.slow
def test_sliders_are_recorded_or_say_why_not(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("WORKBOOK_REQUIRE", raising=False)
    (tmp_path / "beside.py").write_text("def fits(n): return n < 10")
    lesson = save(
        tmp_path / "index.ipynb",
        code("import workbook as wb\nfrom beside import fits\nfrom workbook.display.choice import Choice"),
        code("raise SystemExit('no slider needs this cell')"),
        code("wb.explore(fits, wb.Size('<n>', [10], {'The report': 50}))"),
        code("wb.explore(lambda a, b: a * b < 20, wb.Size('a', [4]), wb.Size('b', [7]))"),
        code("wb.explore(lambda n: 1 // (n - 10), 10)"),
        code("wb.explore(lambda n, kind: kind == 0, 10, Choice('kind', options=['this', 'that']))"),
        code("card = fits", "", "needs-cuda"),
        code("wb.explore(card, 10)", "saved on a card"),
        code("data = open('absent.csv')"),
        code("wb.explore(lambda n: data, 10)", "saved with data"),
        code("import os\nos._exit(1)\nwb.explore(fits, 10)", "saved before the crash"),
    )
    handout.write(tmp_path, [lesson])
    assert capsys.readouterr().out.count("was not recorded") == 3
    page = read(tmp_path / "students/index.html")
    one, two, raising, choice = (
        {i["data-label"]: i["alt"] for i in s("img")} for s in page.select(".recorded")
    )
    assert ": right" in one["<n> = 9"] and ": wrong" in one["<n> = 10"] and "<n> = 50" in one
    assert {"a = 3, b = 6", "a = 4, b = 6", "a = 3, b = 7"} <= two.keys()
    assert "ZeroDivisionError" in raising["n = 10"] and "the result is -1" in raising["n = 9"]
    assert ": right" in choice["n = 9, kind = this"] and ": wrong" in choice["n = 9, kind = that"]
    card, data, crash = (output.text for output in page.select(".cell_output")[4:])
    assert "saved on a card" in card and "needs an NVIDIA GPU" in card
    assert "saved with data" in data and "FileNotFoundError" in data
    assert "saved before the crash" in crash and "crashed" in crash

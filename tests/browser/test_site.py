"""The site and its slides, read from a folder in a browser with no network."""

import functools
import json
import shutil
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import SCREEN
from tools import build_site
from workbook.classroom import cells, handout, notebooks, recording
from workbook.needs import missing_for

PHONE = {"width": 390, "height": 844}
LESSON = notebooks.find(["01"])[0].stem
OVERFLOWING = """[...document.querySelectorAll(".slide")].filter(slide => {
    slide.classList.remove("hidden");
    return slide.firstChild.getBoundingClientRect().bottom > slide.getBoundingClientRect().bottom;
}).length"""
UNFOLD = 'document.querySelectorAll("article details").forEach(fold => fold.open = true)'
SHOWN = """slider => [...slider.querySelectorAll("img")].filter(image => image.checkVisibility())
    .map(image => ({alt: image.alt, end: image.src.slice(-200), width: image.naturalWidth}))"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The site, and beside it the students' handout from the same runs."""
    folder = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "record", functools.cache(recording.record))
        build_site.build(folder / "site")
        students, _ = handout.editions(notebooks.course())
    index = handout.INDEX + handout.contents("Lessons", notebooks.course())
    handout.build(folder / "students", students | {"index.md": index.encode()})
    return folder


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=path).new_page(
            viewport=SCREEN, offline=True, reduced_motion="reduce"
        )
        faults = []
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        yield page
        assert faults == []


def test_the_site_is_under_60_mb(built):
    assert sum(path.stat().st_size for path in (built / "site").rglob("*")) < 60e6


@pytest.mark.parametrize("edition", ["site", "students"])
def test_no_link_or_anchor_is_dead_and_each_picture_has_words(built, edition):
    pages = {
        path.name: BeautifulSoup(path.read_text(), "html.parser") for path in (built / edition).glob("*.html")
    }
    ids = {name: {"", *(tag["id"] for tag in html.find_all(id=True))} for name, html in pages.items()}
    dead = []
    for name, html in pages.items():
        assert all(image.get("alt") for image in html("img")), name
        for tag in html.select("[href], [src]:not([src^='data:'])"):
            address = urlsplit(tag.get("href") or tag["src"])
            file = unquote(address.path) or name
            is_there = (built / edition / file).is_file() and unquote(address.fragment) in ids.get(file, {""})
            if not (tag.name == "a" if address.scheme else is_there):
                dead.append((name, address.geturl()))
    assert len(pages) > 2 * len(notebooks.course()) and dead == []


def test_students_keep_the_pictures_and_get_no_answer(built):
    for path in notebooks.course():
        everything = cells.all_cells(notebooks.read(path))
        students, full = ((built / who / f"{path.stem}.html").read_text() for who in ("students", "site"))
        folds = sum(cell.source.count("<details") for cell in everything if cell.is_for_lecturers)
        assert full.count("<details><summary") - students.count("<details><summary") == folds
        pictures = [cell for cell in everything if "image/png" in json.dumps(cell.document.get("outputs"))]
        for html, wanted in ((full, pictures), (students, [cell for cell in pictures if not cell.part])):
            assert len(BeautifulSoup(html, "html.parser").select(".cell_output:has(img)")) == len(wanted), (
                path.name
            )


@pytest.mark.parametrize("screen", [SCREEN, PHONE], ids=["laptop", "phone"])
def test_each_page_fits_and_each_slider_changes_its_picture(built, page, screen):
    page.set_viewport_size(screen)
    for path in sorted(set((built / "site").glob("*.html")) - set((built / "site").glob("*.slides.html"))):
        page.goto(path.as_uri())
        page.evaluate(UNFOLD)
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"], path.name
        notebook = notebooks.NOTEBOOKS / f"{path.stem}.ipynb"
        code = cells.code_cells(notebooks.read(notebook)) if notebook.exists() else []
        sliders = [cell for cell in code if recording.has_slider(cell) and not missing_for(cell.tags)]
        assert page.locator(".recorded").count() == len(sliders), path.name
        for slider in page.locator(".recorded").all():
            slider.locator("input").press("Home")
            [before] = slider.evaluate(SHOWN)
            page.keyboard.press("ArrowRight")
            [after] = slider.evaluate(SHOWN)
            assert before["end"] != after["end"] and after["alt"] and after["width"], path.name
            assert page.url == path.as_uri()


def test_a_slider_crosses_its_boundary_on_a_page_and_on_a_slide(built, page):
    for name in ("08_loop_counter.html", "08_loop_counter.slides.html"):  # its slider answers a prediction
        page.goto((built / "students" / name).as_uri())
        slider = page.locator(".recorded").filter(has=page.locator("[alt*='the last thread strays']")).first
        assert not slider.is_visible()
        page.evaluate(UNFOLD)
        for _ in range(200):
            if slider.is_visible():
                break
            page.keyboard.press("PageDown")
        assert "n = 1073741824: the last thread does its share" in slider.evaluate(SHOWN)[0]["alt"]
        slider.locator("input").press("ArrowRight")
        assert "n = 1073741825: the last thread strays" in slider.evaluate(SHOWN)[0]["alt"]
        expect(slider.locator("output")).to_have_text("n = 1,073,741,825")


def test_search_finds_a_lesson(built, page):
    page.goto((built / "site/search.html").as_uri() + "?q=triu")
    expect(page.locator(f"#search-results a[href^='{LESSON}']").first).to_be_visible()


def test_slides_fit_and_an_answer_waits_for_a_key(built, page):
    for path in sorted((built / "site").glob("*.slides.html")):
        page.goto(path.as_uri())
        assert page.locator(".slide:visible").count() == 1 < page.locator(".slide").count()
        assert page.evaluate(OVERFLOWING) == 0, path.name

    page.goto((built / f"site/{LESSON}.slides.html").as_uri() + "#Exercises")
    assert page.get_by_role("heading", name="Exercises").is_visible()
    solution, hint = (page.get_by_text(word, exact=True).first for word in ("Solution", "Hint"))
    for _ in range(200):
        if hint.is_visible():
            break
        page.keyboard.press("ArrowRight")
    assert hint.is_visible() and not solution.is_visible()
    page.get_by_role("button", name="Forward").click()
    assert solution.is_visible()
    page.get_by_role("button", name="Back").click()
    assert not solution.is_visible()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    assert not solution.is_visible()

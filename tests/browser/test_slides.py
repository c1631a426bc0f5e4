"""The handout's slides, in a browser with no network."""

import shutil

from playwright.sync_api import sync_playwright

from tests.browser.lab import SCREEN
from workbook import cli

OVERFLOWING = """[...document.querySelectorAll("section")].filter(slide => {
    slide.classList.remove("hidden");
    return slide.firstChild.getBoundingClientRect().bottom > slide.getBoundingClientRect().bottom;
}).length"""


def test_slides_fit_and_an_answer_waits_for_a_key(tmp_path):
    assert cli.main(["handout", str(tmp_path)]) == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        page = browser.new_page(viewport=SCREEN, offline=True)
        for path in sorted((tmp_path / "with-solutions").glob("*.slides.html")):
            page.goto(path.as_uri())
            assert page.locator("section:visible").count() == 1 < page.locator("section").count()
            assert page.evaluate(OVERFLOWING) == 0, path.name

        page.goto(next((tmp_path / "with-solutions").glob("01*.slides.html")).as_uri())
        solution, hint = (page.get_by_text(word, exact=True).first for word in ("Solution", "Hint"))
        for _ in range(200):
            if hint.is_visible():
                break
            page.keyboard.press("ArrowRight")
        assert hint.is_visible() and not solution.is_visible()
        page.keyboard.press("ArrowRight")
        assert solution.is_visible()
        page.keyboard.press("ArrowLeft")
        assert not solution.is_visible()

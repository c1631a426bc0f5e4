"""Run by `make test-browser`, which leaves its pictures in screenshots/."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.lab import PANEL, TIMEOUT_MS, jupyterlab
from tests.support.cells import NOTEBOOKS, ROOT, Notebook, substitute

SCREENSHOTS = ROOT / "screenshots"
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=TIMEOUT_MS / 2)


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as opener:
        yield opener


def shoot(tab, name):
    tab.page.wait_for_timeout(400)
    tab.page.screenshot(path=SCREENSHOTS / f"{name}.png")


def changes_the_picture(explorer, action):
    picture, verdict = explorer.locator("img.widget-image"), explorer.locator(".verdict")
    address, text = picture.get_attribute("src"), verdict.text_content()
    action()
    expect(picture).not_to_have_attribute("src", address)
    expect(verdict).not_to_have_text(text)


def enter(explorer, text):
    box = explorer.locator("input[type=text]").first
    box.fill(text)
    box.press("Enter")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_lesson(open_notebook, path):
    with open_notebook(path.name) as tab:
        still = tab.cell("explore").locator(".jp-OutputArea img").first
        if "had_html" in Notebook(path.name[:2]).cells["explore"].outputs[0].metadata:
            expect(still).to_be_hidden()
            tab.cell("explore").get_by_text("Predict first").first.click()
        expect(still).to_be_visible()
        shoot(tab, f"{path.stem}-unrun")
        tab.run_all()
        for name in Notebook(path.name[:2]).sliders:
            # As a reader arrives: Shift+Enter runs the cell, and moves on to the next.
            explorer = tab.step_through(name).locator(".workbook-explorer")
            expect(explorer.locator("img.widget-image")).to_have_attribute("alt", re.compile(r"\w"))
            shoot(tab, f"{path.stem}-{name}")
            expect(explorer).to_be_in_viewport(ratio=0.99)
        explorer = tab.cell("explore").locator(".workbook-explorer")
        changes_the_picture(explorer, lambda: explorer.locator(".noUi-handle").first.press("ArrowRight"))
        enter(explorer, MARKUP)
        expect(explorer).to_contain_text(f"Cannot read '{MARKUP}'")
        changes_the_picture(explorer, lambda: enter(explorer, "2^5+1"))
        expect(explorer.locator("input[type=text]").first).to_have_value("33")
        expect(explorer).not_to_contain_text("Cannot read")


def test_a_saved_notebook_reopens_with_its_pictures(open_notebook):
    with open_notebook(NOTEBOOKS[0].name) as tab:
        tab.run_all()
        tab.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(tab.page.locator("#jupyterlab-splash")).to_have_count(0)
        expect(tab.cell("explore").locator(".workbook-explorer")).to_be_visible()
        shoot(tab, "00-dark")
        tab.command("apputils:change-theme", theme="JupyterLab Light")
        tab.page.evaluate(f"{PANEL}.context.save()")
    with open_notebook(NOTEBOOKS[0].name) as tab:
        expect(tab.cell("explore").locator(".jp-RenderedImage img")).to_be_visible()
        expect(tab.page.get_by_text("model not found")).to_have_count(0)


def test_checking_your_own_kernel(open_notebook):
    with open_notebook(Notebook("07").path.name) as tab:
        tab.run_all()
        picture = tab.cell("found").locator(".jp-OutputArea img")
        shoot(tab, "07-found")
        before = picture.get_attribute("src")
        tab.type_and_run("mine", substitute(Notebook("07").source("mine"), "int row", "unsigned row"))
        tab.type_and_run("found", Notebook("07").source("found"))
        expect(picture).not_to_have_attribute("src", before)
        saved = tab.page.evaluate(f"{PANEL}.content.activeCell.model.outputs.toJSON()")
        assert "The first bad n is 4294969." in saved[0]["data"]["text/plain"]


def test_a_student_s_session(open_notebook):
    book = Notebook("01")
    with open_notebook(book.path.name) as tab:
        tab.run_all()
        explorer = tab.cell("explore").locator(".workbook-explorer")
        changes_the_picture(explorer, lambda: enter(explorer, "2e5"))
        if "GPU" not in explorer.locator(".verdict").text_content():
            explorer.get_by_role("button", name="Run the whole grid").click()
            expect(explorer.locator(".progress-bar")).not_to_have_css("width", "0px")
            shoot(tab, "01-whole-grid")
            explorer.get_by_role("button", name="Stop").click()
            expect(explorer).to_contain_text("Stopped.")
            explorer.get_by_role("button", name="Run the whole grid").click()
            expect(explorer).not_to_contain_text("Stopped.")
            changes_the_picture(explorer, lambda: enter(explorer, "3e5"))
            expect(explorer.get_by_role("button", name="Run the whole grid")).to_be_hidden()
            changes_the_picture(explorer, lambda: enter(explorer, "3000"))
            changes_the_picture(explorer, explorer.get_by_role("button", name="Run the whole grid").click)
            expect(explorer.locator(".verdict")).to_contain_text("CPU, whole grid")

        changes_the_picture(explorer, explorer.get_by_role("button", name="100,000").click)
        tab.type_and_run("faulty", substitute(book.source("faulty"), "(blockIdx", "((int64_t)blockIdx"))
        expect(tab.cell("explore").locator(".verdict")).to_contain_text("n = 100000 is right")
        tab.type_and_run("faulty", book.source("faulty"))

        for choice in range(3):
            expect(tab.cell("answer-largest").locator("details p").nth(choice)).to_be_hidden()
        hint = tab.cell("hint-1")
        expect(hint.locator("details p")).to_be_hidden()
        hint.get_by_text("Hint", exact=True).last.click()
        expect(hint.locator("details p")).to_be_visible()
        expect(tab.cell("solution-1").locator("details pre")).to_be_hidden()

        solution = book.source("solution-1")
        tab.type_and_run("exercise-1", substitute(solution, "= 0;", f"= 0 // {MARKUP}"))
        expect(tab.cell("exercise-1").locator(".jp-OutputArea")).to_contain_text("diagonal, line 4: error")
        expect(tab.cell("exercise-1").locator(".jp-OutputArea")).to_contain_text(MARKUP)
        shoot(tab, "01-compile-error")
        for answer, told in (
            (substitute(solution, "(int64_t)", ""), "✗ Wrong at n = 65,537"),
            (solution, "✓ Right"),
        ):
            tab.type_and_run("exercise-1", answer)
            tab.type_and_run("check-1", book.source("check-1"))
            expect(tab.cell("check-1").locator(".jp-OutputArea")).to_contain_text(told)
            shoot(tab, f"01-exercise-{told.split()[1].lower()}")

        tab.type_and_run("exercise-1", substitute(solution, "if (i < n)", "while (i < n)"))
        tab.type_and_run("check-1", book.source("check-1"))
        tab.page.wait_for_timeout(3000)
        tab.command("notebook:interrupt-kernel")
        expect(tab.cell("check-1").locator(".jp-OutputArea")).to_contain_text("Interrupted")
        tab.type_and_run("exercise-1", solution)

        tab.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        tab.wait_until_idle()
        tab.run_all()
        explorer = tab.cell("explore").locator(".workbook-explorer")
        changes_the_picture(explorer, lambda: explorer.locator(".noUi-handle").first.press("ArrowRight"))
        expect(explorer.locator(".verdict")).to_contain_text("n = 65537 is wrong")
        tab.cell("trace")
        shoot(tab, "01-trace")


def test_cpp_cells_have_their_own_colours_and_line_numbers(open_notebook):
    with open_notebook(NOTEBOOKS[0].name) as tab:
        cell = tab.cell("exercise-2")
        expect(cell.locator(".cm-content")).to_have_attribute("data-language", "cpp")
        expect(cell.locator(".cm-lineNumbers")).to_be_visible()
        shoot(tab, "cpp-cell")
        for text, language in [("x = 1", "python"), ("%%wgsl mine\nfn main() {}", "rust")]:
            cell.locator(".cm-content").click()
            tab.page.keyboard.press("ControlOrMeta+A")
            tab.page.keyboard.insert_text(text)
            expect(cell.locator(".cm-content")).to_have_attribute("data-language", language)
            expect(cell.locator(".cm-lineNumbers")).to_have_count(int(language != "python"))
        assert "text/x-" not in tab.page.evaluate(f"JSON.stringify({PANEL}.model.toJSON().cells)")


def test_after_a_restart_the_reader_is_told_how_to_resume(open_notebook):
    def added_text(element, place):
        return element.evaluate("(node, place) => getComputedStyle(node, place).content", place)

    with open_notebook(NOTEBOOKS[0].name) as tab:
        tab.run_all()
        explorer = tab.cell("explore").locator(".workbook-explorer")
        expect(explorer.locator("input[type=text]")).to_be_visible()
        tab.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        expect(explorer.locator("input[type=text]")).to_be_hidden()
        assert "Run All Cells" in added_text(explorer, "::before")
        shoot(tab, "restarted-slider")
        tab.wait_until_idle()
        cell = tab.cell("exercise-2")
        tab.command("notebook:run-cell")
        expect(cell).to_have_class(re.compile("workbook-forgotten"))
        assert "Run All Above" in added_text(cell.locator(".jp-OutputArea"), "::after")
        shoot(tab, "restarted-exercise")


def test_a_mended_kernel_reopens_under_its_new_picture(open_notebook):
    with open_notebook(NOTEBOOKS[1].name) as tab:
        for name in ("imports", "faulty", "launch"):
            tab.cell(name)
            tab.command("notebook:run-cell")
        explorer = tab.step_through("explore").locator(".workbook-explorer")
        changes_the_picture(explorer, lambda: enter(explorer, "100000"))
        tab.type_and_run(
            "faulty", Notebook("01").source("fixed").replace("%%kernel fixed", "%%kernel faulty")
        )
        expect(tab.cell("explore").locator(".verdict")).to_contain_text("✓")
        tab.command("docmanager:save")
        saved = tab.page.evaluate(f"jupyterapp.serviceManager.contents.get({PANEL}.context.path)")["content"]
        [output] = next(cell for cell in saved["cells"] if cell["id"] == "explore")["outputs"]
        assert output["data"].keys() == {"image/png", "text/plain"}
        assert output["data"]["text/plain"].startswith("✓ n = 100000 is right")

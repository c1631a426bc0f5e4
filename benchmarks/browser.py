"""From a key press on a slider to the first frame with the new picture, in JupyterLab."""

import tempfile
from pathlib import Path

import nbformat
import numpy as np
from playwright.sync_api import Locator

from benchmarks.measure import report
from tests.browser.lab import jupyterlab
from tests.support.cells import NOTEBOOKS, Notebook

MOVES = 40
PATTERN = ["ArrowRight"] * 4 + ["ArrowLeft"] * 8 + ["ArrowRight"] * 4  # to and fro across the boundary
INTERACT = """
import matplotlib.pyplot as plt
from ipywidgets import interact

@interact(n=(1, 64))
def plot(n=32):
    plt.plot([n * i % 17 for i in range(65)])
    plt.show()
"""
ARM = """cell => {
    window.latency = new Promise(resolve => document.addEventListener('keydown', key => {
        const shown = () => requestAnimationFrame(() => resolve(performance.now() - key.timeStamp));
        cell.addEventListener('load', shown, {capture: true, once: true});
    }, {capture: true, once: true}));
}"""


def main() -> None:
    with tempfile.TemporaryDirectory() as home, jupyterlab(Path(home)) as open_notebook:
        cell = nbformat.v4.new_code_cell(INTERACT, id="explore")
        usual = nbformat.v4.new_notebook(cells=[cell], metadata=Notebook("01").document.metadata)
        nbformat.write(usual, Path(home, "class/interact.ipynb"))
        with open_notebook("interact.ipynb") as tab:
            tab.run_all()
            baseline = p95(tab.cell("explore"))
        report("interact with matplotlib, 65 points, p95", baseline, "ms")
        slowest = 0.0
        for path in NOTEBOOKS:
            with open_notebook(path.name) as tab:
                tab.run_all()
                for name in Notebook(path.name[:2]).sliders:
                    latency = p95(tab.cell(name))
                    report(f"{path.stem}, {name}, p95", latency, "ms", most=150)
                    slowest = max(slowest, latency)
        report("Our slowest against interact", slowest / baseline, "times", most=0.5)


def p95(cell: Locator) -> float:
    handle, page = cell.locator(".noUi-handle").first, cell.page
    handle.focus()
    page.wait_for_timeout(1000)
    times: list[float] = []
    for key in PATTERN * MOVES:
        end = "aria-valuemax" if key == "ArrowRight" else "aria-valuemin"
        if handle.get_attribute("aria-valuenow") != handle.get_attribute(end):
            cell.evaluate(ARM)
            page.keyboard.press(key)
            times.append(
                page.evaluate("Promise.race([latency, new Promise(r => setTimeout(r, 5000, 5000))])")
            )
            page.wait_for_timeout(100)
        if len(times) == MOVES:
            break
    return float(np.percentile(times, 95))

"""wb.explore, in a real IPython."""

import asyncio
import base64
import io
import re
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

import workbook as wb
from tests.support.cells import ROOT
from workbook.display import following, frames, saving
from workbook.display.text import with_separators
from workbook.drawing import Bits, Caption, Picture, Ruler, observe, slider

pytestmark = pytest.mark.usefixtures("on_cpu")
FILL = """%%kernel fill
__global__ void fill(char* out, int64_t n) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 1;
}"""
LAUNCH = """def launch(kernel, n):
    out = wb.Buffer("int8", n, watch=[0, n - 1])
    return wb.Launch(kernel, wb.cdiv(n, 256), 256, [out, n], blocks=[0, (n - 1) // 256])"""


@pytest.fixture
def cell():
    shell = InteractiveShell.instance()
    wb.load_ipython_extension(shell)

    def run(text):
        done = shell.run_cell(text, store_history=False)
        done.raise_error()
        return done.result

    for text in ("import functools, workbook as wb", FILL, LAUNCH):
        run(text)
    yield run
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "call",
    [
        "lambda n: launch(fill, n), 2**32 + 1",
        "functools.partial(launch, fill), 2**32 + 1, expect=lambda n: 1",
    ],
)
def test_a_slider_follows_its_kernel_s_cell(cell, call):
    shown = cell(f"wb.explore({call})")
    assert (shown.picture.right, shown.still.right) == (True, False)
    shown.controls[0].slider.index += 1
    assert shown.picture.right is False
    cell(FILL.replace("= blockIdx", "= (int64_t)blockIdx"))
    assert shown.picture.right is True


def test_running_a_slider_s_cell_again_ends_the_old_one(cell):
    text = "wb.explore(lambda n: launch(fill, n), 2**35, expect=lambda n: 1)"
    old = cell(text)
    old.whole_grid.click()
    new = cell(text)
    old.background.join()
    assert old.widget.comm is None and not old.image.value and "whole grid" not in old.picture.where
    assert new.widget.comm is not None


def test_a_whole_grid_that_is_large_waits_for_the_button(cell):
    shown = cell(
        'wb.explore(lambda n: wb.Launch(fill, n, 256, [wb.Buffer("int8", 1), 1]), 9, expect=lambda n: 1)'
    )
    shown.controls[0].set(2**18 + 1)
    assert "too large" in shown.problem.value and shown.whole_grid.layout.display is None
    shown.whole_grid.click()
    shown.background.join()
    assert shown.picture.right is True and "Finished: the whole grid has run." in shown.problem.value
    shown.controls[0].set(9)
    assert shown.problem.value == ""


def test_any_function_of_the_size():
    def stored(n):
        return np.int64(n).astype("int32")

    assert repr(wb.explore(stored, 2**31, expect=lambda n: n)).splitlines() == [
        "✓ n = 2147483647: the result is right",
        "✗ n = 2147483648: the result is -2147483648, but should be 2147483648.",
    ]
    assert (
        repr(wb.explore(lambda rows, cols: rows * cols < 100, 10, 10).still)
        == "✗ rows = 10, cols = 10: wrong"
    )
    assert "ZeroDivisionError" in repr(wb.explore(lambda n: 1 // (n - 5), 5))


def test_separators_spare_source_and_keep_columns():
    plain = "line 3: x = 100000;\n65537 x 1  right\n5 x 1      #136611 0.123456 -2147483648."
    assert with_separators(plain).splitlines() == [
        "line 3: x = 100000;",
        "65,537 x 1  right",
        "5 x 1       #136611 0.123456 -2,147,483,648.",
    ]


@pytest.mark.parametrize("arguments", ["launch, fill", "launch, kernel=fill", "kernel=fill, launch=launch"])
def test_a_lesson_s_slider_follows_the_cells_of_its_arguments(cell, arguments):
    def draw(launch, kernel, n):
        return Picture(str(n), wb.run(launch(kernel, n)).outputs[0].all(), "")

    InteractiveShell.instance().user_ns["explore"] = slider(draw, wb.Size("n", start=2**32 + 1))
    shown = cell(f"explore({arguments})")
    assert shown.picture.right is False
    cell(FILL.replace("= blockIdx", "= (int64_t)blockIdx"))
    assert shown.picture.right is True


def test_the_manual_s_lesson_draws():
    [code] = re.findall(r"```python\n(import workbook.*?)```", (ROOT / "docs/lessons.md").read_text(), re.S)
    exec(code, lesson := {})
    last = wb.Kernel("__global__ void last(int64_t n, int* out) { *out = n - 1; }")
    shown = lesson["explore"](lambda kernel, n: wb.Launch(kernel, 1, 1, [n, wb.Buffer("int32", 1)]), last)
    shown.controls[0].set(2**31 + 1)
    assert repr(shown.picture) == "✗ n = 2147483649 ends at -2147483648"


def test_rows_stack_downwards_and_a_column_starts_afresh():
    picture, rows = Picture("", None, ""), [Caption("a\nb"), Bits(5, gap=7), Ruler(0, 8, {4: "4"})]
    assert picture.add(*rows, left=100, right=300).x(4) == 200
    assert (rows[1].top, rows[2].top) == (rows[0].bottom + 7, rows[1].bottom)
    assert picture.add(Ruler(1, 256, {}, is_log=True), top=50, left=400, right=800).x(16) == 600
    assert picture.add(Caption("c")).top < rows[2].top


@pytest.mark.parametrize(
    ("old", "new", "verdict", "right"),
    [
        ("= 1", "= 1", "it fills", True),
        ("= 1", "= 2", "it misses", False),
        ("out[i]", "((char*)0)[i]", "it crashes", False),
        ("= blockIdx.x", "= (blockIdx.x + 1) % gridDim.x", "it is not judged: run the whole grid", None),
    ],
)
def test_observe_blames_a_kernel_only_for_what_it_did(cell, old, new, verdict, right):
    def judge(run):
        return ("fills", True) if (run.outputs[0] == 1).all() else ("misses", False)

    launch, kernel = cell("launch"), cell("fill").edit(old, new)
    seen = observe(launch(kernel, 10**6), judge, "it ", "crashes", small=lambda: launch(kernel, 5000))
    assert (seen.verdict, seen.right, bool(seen.outputs)) == (verdict, right, "crashes" not in verdict)


def test_a_slider_is_red_at_the_checkers_first_bad_size():
    kernel = wb.Kernel("""__global__ void rows(float* y, int n, int cols) {
        for (int r = blockIdx.x; r < n; r += gridDim.x) y[r * cols + threadIdx.x] = 1;
    }""")
    slider = wb.explore(kernel, grid="min(n, 1000)", block=4, args="float32[n*100000], n, 100000")
    assert (slider.values, slider.picture.right, slider.still.right) == ([21475], True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's data")
@pytest.mark.parametrize("ones", [np.ones, torch.ones])
def test_real_arrays_do_not_exhaust_memory(ones):
    slider = wb.explore(lambda n: len(ones(n)), 100, expect=lambda n: n)
    slider.controls[0].set(2**31)
    assert "GiB of real memory" in slider.problem.value
    assert np.empty(2**33, "int8").size  # the limit has gone again


def test_a_slider_follows_a_header_and_is_saved_as_it_was_last_shown(tmp_path, monkeypatch):
    def save():
        data, metadata = slider._repr_mimebundle_()
        output = {"data": data, "metadata": metadata}
        saving.keep_pictures({"type": "notebook", "content": {"cells": [{"outputs": [output]}]}})
        banner = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).getpixel((4, 4))
        return "green" if banner[1] > banner[0] else "red", data["text/plain"], metadata["alt"]

    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    shell = SimpleNamespace(user_ns={}, kernel=None, events=Mock())
    monkeypatch.setattr(following, "notebook_shell", lambda: shell)
    (tmp_path / "index.h").write_text("using Index = int;")
    text = '#include "index.h"\n__global__ void k(char* x) { x[Index(blockIdx.x) * 65536] = 1; }'
    slider = wb.explore(wb.Kernel(text, include_folder=tmp_path), grid="n", block=1, args="int8[n * 65536]")
    assert save()[:2] == ("red", repr(slider))
    slider.controls[0].set(5)
    assert save()[:2] == ("green", repr(slider))
    slider.controls[0].set(32769)
    (tmp_path / "index.h").write_text("using Index = int64_t;")
    for cell in ("the slider's own", "another"):
        slider._after_a_cell(SimpleNamespace(info=SimpleNamespace(raw_cell=cell)))
    colour, text, alt = save()
    assert colour == "green" and text.startswith("✓ n = 32769") and "no integer goes wrong" in alt


def test_a_lessons_slider_draws_ahead_and_no_frame_outlives_a_cell(monkeypatch):
    def draw(n):
        drawn.append(n)
        return Picture(f"{n} {word}", None, "")

    async def step(by):
        explorer.controls[0].slider.index += by
        shown = repr(explorer.picture)
        await asyncio.sleep(0.01)
        return shown

    monkeypatch.setattr(frames, "IDLE_SECONDS", 0)
    drawn, word = [], "before"
    explorer = slider(draw, wb.Size("n", start=8), still=8)()
    assert [asyncio.run(step(by)) for by in (1, 1, -1)] == ["16 before", "32 before", "16 before"]
    assert drawn == [8, 16, 32, 64, 8]
    word = "after"
    explorer._after_a_cell(SimpleNamespace(info=SimpleNamespace(raw_cell="word = 'after'")))
    assert asyncio.run(step(1)) == "32 after"


def test_a_slider_follows_the_cell_that_describes_its_launch(monkeypatch):
    kernel = wb.Kernel("__global__ void k(float* x, int cols) { int row = blockIdx.x; x[row * cols] = 1; }")
    namespace = {"launch": {"grid": "n", "block": 1, "args": "float32[n*4096], 4096"}}
    shell = SimpleNamespace(user_ns=namespace, events=SimpleNamespace(register=lambda *_: None))
    monkeypatch.setattr(following, "notebook_shell", lambda: shell)
    explorer = wb.explore(kernel, wb.Size("n", start=2**20), **namespace["launch"])
    assert explorer.picture.right is False
    namespace["launch"] = namespace["launch"] | {"args": "float32[n*4], 4"}
    for cell in ("its own", "launch = ..."):
        explorer._after_a_cell(SimpleNamespace(info=SimpleNamespace(raw_cell=cell)))
    assert explorer.picture.right is True

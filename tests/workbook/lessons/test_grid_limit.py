import sys

import numpy as np
import pytest

import workbook as wb
from tests.support.cells import Notebook
from workbook.lessons import grid_limit as lesson


@pytest.fixture(scope="module")
def book():
    book = Notebook("09", "imports", "faulty", "launch", "in-x", "chunks", "looped")
    for name in ("in-x-runs", "chunks-runs", "looped-runs"):
        book.execute(book.source(name).partition("display(")[0])
    return book


@pytest.mark.parametrize("batch", [1, 7, 65_535, 65_536, 2**20])
def test_a_refused_launch_leaves_the_output_alone(book, batch):
    run = wb.run(book["launch"](book["faulty"], batch))
    x, out = run.outputs
    assert bool(run.error) == (batch > 65_535)
    assert (out == (99 if run.error else x)).all()
    assert lesson.draw(book["launch"], book["faulty"], batch).right == (not run.error)


@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages exist only on Linux")
def test_the_refusal_is_a_model_on_the_cpu_and_the_drivers_on_a_card(book):
    from tests.support import standin

    launch = book["launch"](book["faulty"], 65_536)
    assert "model" in wb.run(launch, "cpu").where
    with standin.as_the_card():
        run = wb.run(launch)
    assert (run.error, run.where[:3]) == ("CUDA_ERROR_INVALID_VALUE", "GPU")
    assert (run.outputs[1] == 99).all()


@pytest.mark.parametrize("launch", ["launch_in_x", "launch_chunks", "launch_looped"])
def test_each_repair_at_random_sizes_and_at_the_limit_on_heads(book, launch):
    for batch in [1, 65_535, 2 * 65_535, *np.random.default_rng(9).integers(1, 2**20, 6).tolist()]:
        assert lesson.attempt(book[launch], batch=batch).right, batch
    assert lesson.attempt(book[launch], batch=1, heads=65_535).right
    assert "refused" in lesson.attempt(book[launch], batch=1, heads=65_536).verdict


def test_the_limits_that_the_text_names(book):
    assert "batch = 1048577: the kernel crashes" in book.saved_text("in-x-runs")
    assert "✓ batch = 2147418113" in book.saved_text("looped-runs")
    assert "✗ batch = 2147418114" in book.saved_text("looped-runs")
    widened = book["looped"].edit("int entry", "int64_t entry")
    launch = book["launch_looped"](2_147_418_114, 1, 1)
    launch.kernel = widened
    assert lesson.attempt(lambda: launch).right

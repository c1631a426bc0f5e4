import random

import pytest

from tests.support.cells import Notebook
from workbook.lessons import mps_dim


@pytest.fixture
def book():
    return Notebook("03", "imports", "faulty", "fixed", "macos13")


@pytest.mark.parametrize("shape", [(2**31,), (2**32 + 5,), (2, 2**31)])
def test_the_guard_raises_where_the_runtime_aborts(book, shape):
    before, after = (mps_dim.attempt(book[name], shape) for name in ("faulty", "fixed"))
    assert before.ending == "dies of SIGABRT" and "NDArray dimension length > INT_MAX" in before.message
    assert after.message == "MPSGraph does not support tensor dims larger than INT_MAX"


def test_the_guard_is_per_dimension(book):
    rng = random.Random(1)
    for _ in range(300):
        shape = tuple(2 ** rng.randint(0, 40) + rng.randint(-1, 1) for _ in range(rng.randint(1, 4)))
        assert mps_dim.attempt(book["fixed"], shape).right is (max(shape) < 2**31 or None), shape


def test_the_byte_limit_lies_behind_the_guard_and_is_labelled_a_model(book):
    shown = book.run("byte-limit")
    assert shown.verdict.count("passes the guard") == 2 and "total bytes of NDArray > 2**32" in shown.verdict
    assert shown.where.startswith("model of Apple's runtime")


def test_either_dimension_can_be_moved_past_the_guard(book):
    explorer = book.run("explore-shapes")
    rows, cols = explorer.controls
    rows.slider.index += 1
    assert explorer.picture.verdict == "(2147483648, 2) raises a RuntimeError"
    rows.box.value, cols.box.value = "1", "2^31"
    assert explorer.picture.verdict == "(1, 2147483648) raises a RuntimeError"


def test_the_map_comes_from_the_model_and_gives_up_on_one_that_keeps_dying(book):
    guarded, unguarded = mps_dim._survey(book["fixed"]), mps_dim._survey(book["faulty"])
    limit = mps_dim.SIDES.index(2**31)
    assert (guarded[limit:] == mps_dim.RAISES).all() and (guarded[:, limit:] == mps_dim.RAISES).all()
    assert set(guarded[:limit, :limit].flat) == {mps_dim.PASSES, mps_dim.PASSES_LARGE}
    assert (unguarded == mps_dim.DIES).sum() == mps_dim.DEATHS_LIMIT


def test_the_real_guard_refuses_from_int_max():
    explorer = Notebook("03", "imports", "on-cpu", "real-guard").run("explore-guard")
    for n, ending in ((2**31 - 2, "passes"), (2**31 - 1, "raises a RuntimeError")):
        explorer.controls[0].set(n)
        assert explorer.picture.verdict == f"n = {n}: {ending}"
    assert explorer.picture.where.startswith("upstream, PyTorch")

import random

import numpy as np
import pytest

import workbook as wb
from tests.support.cells import Notebook


@pytest.fixture
def book():
    return Notebook("04", "imports", "narrow", "launch", "rocm", "accessor32", "gates", "accessor64", "fixed")


def refusing(book, n, accessor="accessor32", capped=True):
    return [guard for guard, why in book["guards"](n, book[accessor], capped)[1].items() if why]


def test_the_cap_engages_just_where_it_is_needed_and_the_accessor_refuses_there(book):
    rng = random.Random(1)
    for _ in range(100):
        n = rng.choice([2**31, 2**32, rng.randrange(2**12, 2**34)]) + rng.randint(-2048, 2048)
        engages = book["rocm"].cap(n) < wb.cdiv(n, 1024)
        assert engages == (n >= 4294966273) == bool(refusing(book, n, "accessor64", capped=False)), n
        assert refusing(book, n) == ["accessor"] * (n >= 2**31), n
    assert refusing(book, 2**41, capped=False) == ["grid range", "thread total", "accessor"]
    assert repr(book.run("edges")).split()[4::5] == ["2147483648", "4294966273"]


@pytest.mark.parametrize("name", ["narrow", "fixed"])
def test_equals_a_lookup_in_python_on_any_grid(book, name):
    rng = np.random.default_rng(2)
    cache = np.arange(1024) + 1024 * rng.integers(-2, 2, size=1024)
    for n, grid in [(1, 1), (1023, 1), (1025, 1), (1025, 2), (5000, 3), (7, 4)]:
        keys = rng.integers(-2048, 2048, size=n)
        run = wb.run(book["launch"](book[name], n, grid, np.arange(n), keys, cache))
        assert np.array_equal(run.outputs[-1], np.where(np.isin(keys, cache), keys % 1024, -1)), (n, grid)


def test_the_slider_crosses_the_boundary_and_says_that_it_samples(book):
    explorer = book.run("explore")
    assert explorer.picture.right and "a sample of 8 results" in explorer.picture.where
    explorer.controls[0].slider.index += 1
    assert explorer.picture.verdict == "N = 2147483648 is refused by the accessor"
    for n in (1, 5, 9):
        explorer.controls[0].box.value = str(n)
        assert explorer.picture.verdict == f"N = {n} runs, and both ends are right"


def test_the_bars_follow_an_edit_to_the_cap(book):
    before = book.run("explore").picture
    book.run("rocm", ("blocks * 1024 > UINT32_MAX", "n > 3000000000"))
    after = book.run("explore").picture
    assert before.verdict == after.verdict and before.png() != after.png()


def test_a_correct_kernel_that_indexes_another_way_is_not_called_wrong(book):
    shifted = book["fixed"].edit("(int64_t)blockIdx.x", "(int64_t)((blockIdx.x + 5) % gridDim.x)")
    picture = book["lesson"].draw(book["guards"], book["launch"], shifted, book["accessor64"], 10**6)
    assert picture.right or (picture.right is None and "whole grid" in picture.verdict)

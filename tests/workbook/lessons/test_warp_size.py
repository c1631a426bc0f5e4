import random

import numpy as np
import pytest

from tests.support.cells import Notebook


@pytest.fixture
def book():
    return Notebook("05", "imports", "visit", "tiny", "insert", "populate", "examine")


def counts(book, *args, **options):
    """Slots filled, keys in the wrong set, rows out of bounds and wrong timestamps."""
    return tuple(at.sum() for at in book["examine"](book["populate"](*args, **options)).values())


# These figures came from a separate model, with FBGEMM's hash and its sorting network.
@pytest.mark.parametrize(
    ("sets", "ways", "lanes", "step", "apart", "bad_times_adjacent"),
    [
        (1024, 32, 32, 1, (32768, 0, 0, 0), 0),
        (1024, 64, 64, 1, (65536, 0, 0, 0), 0),
        (1024, 32, 64, 1, (32768, 32736, 16384, 0), 10912),
        (1024, 32, 64, -1, (32768, 0, 16416, 0), 5440),
        (1024, 64, 32, 1, (32768, 0, 0, 0), 0),
        (4, 32, 64, 1, (128, 96, 64, 0), 32),
        (4, 32, 64, -1, (128, 0, 96, 0), 0),
    ],
)
def test_reference_table(book, sets, ways, lanes, step, apart, bad_times_adjacent):
    order = range(sets)[::step]
    assert counts(book, sets, ways, lanes, order) == apart
    assert counts(book, sets, ways, lanes, order, adjacent=True)[-1] == bad_times_adjacent


def test_stray_rows_follow_the_arithmetic_at_any_size(book):
    for sets in random.Random(3).sample(range(2, 1025), 8):
        rows = np.arange(32 * sets, 64 * sets)
        outside = book["examine"](book["populate"](sets, 32, 64))["rows out of bounds"]
        assert np.array_equal(outside, rows % 64 >= 32)


def test_order_alone_decides_and_only_the_last_assertion_fails(book):
    book.run("upstream-test")
    assert repr(book.run("every-order")) == "16 of 24 orders pass"
    held = book["assertions"](book["populate"](1024, 32, 64, adjacent=True))
    assert list(held.values()) == [True, True, True, False]


def test_the_lanes_are_drawn_from_the_kernel(book):
    explorer = book.run("explore-lanes")
    findings = {32: "covers its own set", 33: "1 of its lanes", 64: "32 of its lanes", 16: "misses 16 of"}
    for lanes, finding in findings.items():
        explorer.controls[0].box.value = str(lanes)
        assert finding in explorer.picture.verdict and explorer.picture.right is (lanes == 32)

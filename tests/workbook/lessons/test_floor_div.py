import random

import numpy as np
import pytest

from tests.support.cells import Notebook


@pytest.fixture
def book():
    return Notebook("02", "imports", "stage-a", "stage-b", "stage-c", "stage-d", "launch")


def test_the_abort_runs_no_handler_and_is_labelled_a_model(book):
    shown = book.run("crash")
    assert "Function floorOp_i64 was not found in the library" in shown.verdict and "SIGABRT" in shown.verdict
    assert "caught it" not in shown.verdict and "cleaned up" not in shown.verdict
    assert shown.where.startswith("model of Apple's runtime")


def test_stage_b_is_wrong_by_sign_and_stage_c_by_size(book):
    rng, skip, floats = random.Random(1), book["stage_b"].floor_divide, book["stage_c"].floor_divide
    assert (skip(-7, 2), floats(2**24 + 1, 1), floats(10_000_000_001, 3)) == (-3, 2**24, 3333333248)
    for _ in range(200):
        a, b = rng.randint(-(2**24), 2**24), rng.choice([-1, 1]) * rng.randint(1, 2 ** rng.randint(1, 24))
        assert skip(a, b) == a // b + (a * b < 0 and a % b != 0)
        assert floats(a, b) == a // b
        odd = rng.choice([-1, 1]) * (rng.randint(2**24, 2**61) | 1)
        assert floats(odd, 1) == int(np.float32(odd)) != odd


def test_stage_d_is_exact(book):
    rng = random.Random(2)
    values = [rng.randrange(-(2**63), 2**63) >> rng.randrange(63) for _ in range(2000)]
    pairs = [(a, b) for a, b in zip(values, reversed(values), strict=True) if b]
    assert book["exact"](*np.array(pairs).T).outputs[2].tolist() == [a // b for a, b in pairs]


def test_the_slider_takes_any_dividend(book):
    explorer = book.run("explore")
    for text, right in (("2^24+1", False), ("0", True), ("-2^62", True), ("2^62-1", False), ("-7", True)):
        explorer.controls[0].box.value = text
        assert explorer.picture.right is right and not explorer.problem.value
    assert "Stage B (skip) gives -7 // 2 = -3" in explorer.picture.details


def test_the_map_follows_an_edited_model(book):
    wider = book["stage_c"].edit("float", "double")
    before, after = (book["lesson"].draw({"C": stage}, 5) for stage in (book["stage_c"], wider))
    assert before.right and after.right and before.png() != after.png()


def test_the_buttons_cross_into_the_crash_and_back(book):
    book.run("divide")
    picker = book.run("pick")
    dtype, mode = (control.toggles for control in picker.controls)
    assert picker.picture.verdict == '7 / 2 as float32, with "floor", gives 3.0'
    dtype.value, mode.value = "uint8", "trunc"
    assert picker.picture.verdict == '7 / 2 as uint8, with "trunc", dies of SIGABRT'
    assert "floorOp_u8" in picker.picture.details
    dtype.value = "float32"
    assert picker.picture.right

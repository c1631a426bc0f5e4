import random

import numpy as np
import pytest
import torch

import workbook as wb
from tests.cells import Notebook
from workbook import dtypes

MISSING = "Function floorOp_i64 was not found in the library"


@pytest.fixture
def book():
    return Notebook("02", "imports", "stage-a", "stage-b", "signs", "stage-c", "stage-d", "launch")


def floor(stage, a, b):
    return stage.divide(a, b, "i64", "floor")


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_both_modes_abort_on_integers_and_work_on_floats(book, mode):
    with pytest.raises(wb.Crash) as crash:
        book["stage_a"].divide(1, 400, "i64", mode)
    assert crash.value.signal == "SIGABRT" and MISSING in crash.value.output
    assert book["stage_a"].divide(-7, 2, "f32", mode) == {"floor": -4, "trunc": -3}[mode]


def test_no_handler_runs_unless_the_function_is_in_the_library(book):
    verdict = repr(book.run("crash"))
    assert MISSING in verdict and "SIGABRT" in verdict
    assert "caught it" not in verdict and "cleaned up" not in verdict
    book.run("stage-a", ('{"floorOp_f32"', '{"floorOp_i64", "floorOp_f32"'))
    assert repr(book.run("crash")) == "[0, 0, 0, 0]\ncleaned up"


@pytest.mark.parametrize(
    ("a", "b", "by_stage"),
    [
        (7, 2, (3, 3, 3)),
        (-7, 2, (-3, -4, -4)),
        (7, -2, (-3, -4, -4)),
        (-7, -2, (3, 3, 3)),
        (-6, 2, (-3, -3, -3)),
        (-1, 101, (0, -1, -1)),
        (16777216, 1, (16777216, 16777216, 16777216)),
        (16777217, 1, (16777217, 16777216, 16777217)),
        (33554431, 2, (16777215, 16777216, 16777215)),
        (2147483647, 2, (1073741823, 1073741824, 1073741823)),
        (10000000001, 3, (3333333333, 3333333248, 3333333333)),
    ],
)
def test_the_quotients_of_stages_b_c_and_d(book, a, b, by_stage):
    [exact] = book["exact"]([a], [b]).outputs[2]
    assert (floor(book["stage_b"], a, b), floor(book["stage_c"], a, b), exact) == by_stage


def test_stage_b_is_wrong_by_sign_and_stage_c_by_size(book):
    rng = random.Random(1)
    for _ in range(300):
        a, b = rng.randint(-(2**24), 2**24), rng.choice([-1, 1]) * rng.randint(1, 2 ** rng.randint(1, 24))
        assert floor(book["stage_b"], a, b) == a // b + (a * b < 0 and a % b != 0)
        assert floor(book["stage_c"], a, b) == a // b
        odd = rng.choice([-1, 1]) * (rng.randint(2**24, 2**61) | 1)
        assert floor(book["stage_c"], odd, 1) == int(np.float32(odd)) != odd


@pytest.mark.parametrize("dtype", dtypes.INTEGERS)
def test_stage_d_is_exact_over_signs_and_extremes(book, dtype):
    book.run("hard-pairs")
    rng, (low, high) = random.Random(2), dtypes.limits(dtype)
    values = [rng.randint(low, high) >> rng.randrange(high.bit_length()) for _ in range(2000)]
    pairs = [(a, b) for a, b in zip(values, reversed(values), strict=True) if b and (a, b) != (low, -1)]
    pairs += book["hard_pairs"](dtype)
    a, b = np.array(pairs, dtype).T
    assert book["exact"](a, b, dtype).outputs[2].tolist() == [x // y for x, y in pairs]
    if dtype not in ("uint16", "uint32", "uint64"):  # torch cannot divide these
        for mode in ("floor", "trunc"):
            wanted = torch.div(torch.tensor(a), torch.tensor(b), rounding_mode=mode)
            assert book["exact"](a, b, dtype, mode).outputs[2].tolist() == wanted.tolist()


def test_upstreams_test_passes_zeros_but_sees_the_crash(book):
    assert (
        repr(book.run("upstream-test")) == repr(book.run("upstream-misses")) == "passes 10 of 10 combinations"
    )
    assert book["upstream_test"](lambda a, b, dtype, mode: mode == "floor") == "passes 5 of 10 combinations"
    with pytest.raises(wb.Crash):
        book["upstream_test"](book["stage_a"].divide)


def test_undoing_the_first_fix_brings_the_abort_back(book):
    assert repr(book.run("fixed-call")) == book.saved_text("fixed-call")
    book.run("stage-b", ("type[0] != 'f'", "false"))
    with pytest.raises(wb.Crash, match=MISSING):
        book.run("fixed-call")


def test_undoing_the_last_fix_changes_the_verdict(book):
    book.run("explore")
    assert repr(book.run("explore-fixed")) == book.saved_text("explore-fixed")
    book.run("stage-d", ("round_down && signs_differ && left_over", "0"))
    assert (
        book.run("explore-fixed").still.verdict == "Stage D (exact) gives 16777217 // -2 = -8388608, off by 1"
    )


def test_the_slider_crosses_the_boundary_and_takes_any_dividend(book):
    explorer = book.run("explore")
    [control] = explorer.controls
    assert explorer.picture.right and control.value == 16777216
    control.slider.index += 1
    assert explorer.picture.right is False and "16777217 // 1 = 16777216" in explorer.picture.verdict
    control.box.value = "-7"
    assert explorer.picture.right and "Stage B (skip) gives -7 // 2 = -3" in explorer.picture.details
    for text, right in (("0", True), ("-2^62", True), ("2^62-1", False)):
        control.box.value = text
        assert explorer.picture.right is right and not explorer.problem.value
    control.box.value = "2^63-1"  # as a float32 it would not fit back into an int64
    assert control.value == 2**62 - 1 and "no longer fits" in control.message.value


def test_the_picture_follows_an_edited_model(book):
    wider = book["stage_c"].edit("float", "double")
    before, after = (book["lesson"].draw({"C": stage}, 5).png() for stage in (book["stage_c"], wider))
    assert before != after  # both are right at 5, so it is the map that differs
    assert book["lesson"].draw({"C": wider}, 2**24 + 1).right
    assert not book["lesson"].draw({"C": wider}, 2**53 + 1).right


REMAINDER = "r != 0 && (r < 0) != (b[i] < 0) ? r + b[i] : r"
ROUND_UP = "a[i] / b[i] + (a[i] % b[i] != 0)"


@pytest.mark.parametrize(
    ("number", "change", "told"),
    [
        (1, (REMAINDER, "r < 0 ? r + b[i] : r"), "negative divisors: out[0] holds 1, but 7 % -2 is -1"),
        (1, ("r != 0 && ", ""), "negative divisors: out[2] holds -1, but 7 % -1 is 0"),
        (1, (REMAINDER, "int64_t(uint64_t(r) + b[i]) % b[i]"), "the ends of int64: out[0]"),
        (1, ("if (i >= n) return;", ""), "out[250] was written"),
        (2, (ROUND_UP, "(a[i] - 1) / b[i] + 1"), "small numbers: out[1]"),
        (2, (ROUND_UP, "ceil((double)a[i] / b[i])"), "sizes past 2**53: out[0] holds 9007199254740992"),
        (2, ("a[i] % b[i]", "int(a[i] % b[i])"), "remainders past 2**32: out[0] holds 0"),
        (2, ("i < n", "i < n - 1"), "out[199] was never written"),
    ],
)
def test_wrong_answers_are_told_the_size_and_place(book, number, change, told):
    verdict = book.answer(number, change)
    assert verdict.right is False and told in verdict.verdict


def test_an_answer_may_index_any_way(book):
    assert book.answer(
        2, ("blockIdx.x * blockDim.x + threadIdx.x", "threadIdx.x * gridDim.x + blockIdx.x")
    ).right

import math
import random

import pytest

import workbook as wb
from tests.cells import Notebook
from workbook.lessons import mps_dim

INT_MAX = 2**31 - 1
ASSERTION = "Error: NDArray dimension length > INT_MAX"
REFUSAL = "MPSGraph does not support tensor dims larger than INT_MAX"
NO_GUARD = ("if (shape[d] > INT_MAX) return", "if (false) return")


@pytest.fixture
def book():
    return Notebook("03", "imports", "faulty", "fixed")


@pytest.mark.parametrize(
    ("shape", "passes"),
    [
        ((INT_MAX,), True),
        ((2**31,), False),
        ((2**32 + 5,), False),
        ((2, 2**31), False),
        ((2, 2**30), True),
        ((65536, 65536), True),
    ],
)
def test_the_guard_raises_where_the_runtime_aborts(book, shape, passes):
    before, after = (mps_dim.attempt(book[name], shape) for name in ("faulty", "fixed"))
    if passes:
        assert before.right and after.right
    else:
        assert before.words == "dies of SIGABRT" and ASSERTION in before.message
        assert (after.words, after.message) == ("raises a RuntimeError", REFUSAL)


def test_the_guard_is_per_dimension(book):
    rng = random.Random(1)
    for _ in range(300):
        shape = tuple(2 ** rng.randint(0, 40) + rng.randint(-1, 1) for _ in range(rng.randint(1, 4)))
        assert mps_dim.attempt(book["fixed"], shape).right is (max(shape) <= INT_MAX or None), shape


def test_undoing_the_fix_changes_the_verdict(book):
    assert repr(book.run("caught")) == book.saved_text("caught")
    book.run("fixed", NO_GUARD)
    assert repr(book.run("caught")) == book.saved_text("crash") != book.saved_text("caught")


def test_the_byte_limit_lies_behind_the_guard(book):
    book.run("macos13")
    book["macos13"].make_temporary(2**30, 4)
    book["fixed"].wrap([2**30 + 1], 1)
    with pytest.raises(wb.Crash, match=r"total bytes of NDArray > 2\*\*32"):
        book["macos13"].make_temporary(2**30 + 1, 4)


def test_upstreams_test_pins_the_boundary_but_not_the_second_dimension(book):
    assert repr(book.run("upstream-test")) == "faulty dies of SIGABRT\nfixed passes"
    with pytest.raises(RuntimeError):
        book["upstream_test"](book["fixed"].edit("> INT_MAX) return", ">= INT_MAX) return"))
    book.run("upstream-misses")
    assert book["upstream_test"](book["first_only"]) == "passes"
    assert mps_dim.attempt(book["first_only"], (2, 2**31)).right is False


@pytest.mark.parametrize(
    ("cell", "past"), [("explore", "dies of SIGABRT"), ("explore-fixed", "raises a RuntimeError")]
)
def test_the_slider_crosses_the_boundary_and_comes_back(book, cell, past):
    explorer = book.run(cell)
    [control] = explorer.controls
    control.slider.index += 1
    assert explorer.picture.verdict == f"n = 2147483648 {past}"
    control.slider.index -= 1
    assert explorer.picture.verdict == "n = 2147483647 passes"
    control.box.value = "2^63-1"
    assert explorer.picture.verdict == f"n = 9223372036854775807 {past}"


def test_either_dimension_can_be_moved_past_the_guard(book):
    explorer = book.run("explore-shapes")
    rows, cols = explorer.controls
    rows.slider.index += 1
    assert explorer.picture.verdict == "(2147483648, 2) raises a RuntimeError"
    rows.box.value, cols.box.value = "1", "2^31"
    assert explorer.picture.verdict == "(1, 2147483648) raises a RuntimeError"
    rows.box.value = cols.box.value = "2^31-1"
    assert explorer.picture.right and not explorer.problem.value


def test_the_map_comes_from_the_model_and_gives_up_on_one_that_keeps_dying(book):
    guarded, unguarded = mps_dim._survey(book["fixed"]), mps_dim._survey(book["faulty"])
    limit = mps_dim.SIDES.index(2**31)
    assert (guarded[limit:] == mps_dim.RAISES).all() and (guarded[:, limit:] == mps_dim.RAISES).all()
    assert set(guarded[:limit, :limit].flat) == {mps_dim.PASSES, mps_dim.PASSES_LARGE}
    assert (unguarded[:limit, :limit] == guarded[:limit, :limit]).all()
    assert (unguarded == mps_dim.DIES).sum() == mps_dim.DEATHS_LIMIT


def test_the_byte_guards_solution_agrees_with_exact_arithmetic(book):
    book.run("solution-2")
    rng = random.Random(2)
    for _ in range(300):
        shape = [rng.randint(0, 2 ** rng.randint(0, 30)) for _ in range(rng.randint(0, 3))]
        item_bytes = rng.choice([1, 2, 4, 8])
        shape.append(min(2**32 // max(math.prod(shape) * item_bytes, 1) + rng.randint(0, 1), INT_MAX))
        if math.prod(shape) * item_bytes <= 2**32:
            book["bytes_guard"].check(shape, len(shape), item_bytes)
        else:
            with pytest.raises(RuntimeError):
                book["bytes_guard"].check(shape, len(shape), item_bytes)


@pytest.mark.parametrize(
    ("number", "change", "told"),
    [
        (1, ("length > INT_MAX", "length >= INT_MAX"), "shape (2147483647,): it is refused"),
        (1, ("= shape[d]", "= shape[0]"), "shape (2, 2147483648): it is let through, but dimension 1"),
        (1, ("int64_t length", "unsigned length"), "shape (4294967301,): it is let through"),
        (1, ("Error check", "Error guard"), "has no function check"),
        (2, (" / item_bytes", ""), "shape (2147483647,) with 4-byte elements: it is let through"),
        (2, ("(1ll << 32)", "UINT_MAX"), "shape (1073741824,) with 4-byte elements: it is refused"),
        (2, ("room /= shape[d];", 'if (!(room /= shape[d])) return error("no");'), "but it takes 0 bytes"),
    ],
)
def test_wrong_answers_are_told_the_shape(book, number, change, told):
    verdict = book.answer(number, change)
    assert verdict.right is False and told in verdict.verdict


def test_a_wider_type_alone_is_not_an_answer(book):
    book.run("exercise-2", ("TODO", ""), ("uint64_t bytes", "unsigned __int128 bytes"))
    assert book.run("check-2").right is False

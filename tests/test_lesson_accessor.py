import random
from dataclasses import replace

import numpy as np
import pytest

import workbook as wb
from tests.cells import Notebook

CELLS = ("imports", "narrow", "launch", "small-run", "rocm", "accessor32", "gates", "both-ends")
MESSAGE = "numel needs to be smaller than int32_t max; otherwise, please use [packed_]accessor64"
CAPPED_GRID = 64 * 304


@pytest.fixture
def book():
    return Notebook("04", *CELLS, "accessor64", "fixed")


def slot_of(key, slots=1024):
    h = key % 2**64
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        h = (h ^ h >> 33) * factor % 2**64
    return (h ^ h >> 33) % slots


def refusing(book, n, accessor="accessor32", capped=True):
    return [gate for gate, why in book["gates"](n, book[accessor], capped)[1].items() if why]


def test_the_reference_hash():
    keys = [0, 1, 2, 3, 42, 1000, 2**27, 2**32, -1]
    assert [slot_of(key) for key in keys] == [0, 812, 999, 206, 460, 577, 385, 25, 801]


@pytest.mark.parametrize(
    ("n", "grid", "refused"),
    [
        (2**31 - 1, 2**21, False),
        (2**31, 2**21, True),
        (2**32 - 1024, 2**22 - 1, True),
        (2**32 - 1023, CAPPED_GRID, True),
        (2**32 + 1, CAPPED_GRID, True),
    ],
)
def test_boundary_table(book, n, grid, refused):
    assert book["gates"](n, book["accessor32"])[0] == grid
    assert refusing(book, n) == ["accessor"] * refused
    assert (MESSAGE in repr(book["both_ends"](book["narrow"], book["accessor32"], n))) == refused
    assert book["both_ends"](book["fixed"], book["accessor64"], n).right


def test_the_cap_engages_just_where_it_is_needed_and_the_accessor_refuses_there(book):
    rng = random.Random(1)
    for _ in range(150):
        n = rng.choice([2**31, 2**32, 2**41, rng.randrange(2**12, 2**34)]) + rng.randint(-2048, 2048)
        engages = book["rocm"].cap(n) < wb.cdiv(n, 1024)
        assert engages == (n >= 4294966273) == bool(refusing(book, n, "accessor64", capped=False)), n
        assert refusing(book, n) == ["accessor"] * (n >= 2**31), n
    assert refusing(book, 2**41, capped=False) == ["grid range", "thread total", "accessor"]
    assert repr(book.run("edges")).split()[4::5] == ["2147483648", "4294966273"]


@pytest.mark.parametrize("name", ["narrow", "fixed"])
def test_equals_a_lookup_in_python_on_any_grid(book, name):
    rng = random.Random(2)
    pool = [-1, 0, 2**32, -(2**63), *(rng.randrange(-(2**63), 2**63) for _ in range(600))]
    cache = [-1] * 1024
    for key in pool[::2]:
        cache[slot_of(key)] = key
    answers = {key: slot_of(key) if key in cache else -1 for key in pool} | {-1: -9}
    for n, grid in [(1, 1), (1023, 1), (1025, 1), (1025, 2), (5000, 3), (7, 4)]:
        keys = rng.choices(pool, k=n)
        run = wb.run(book["launch"](book[name], n, grid, np.arange(n), keys, cache))
        assert run.outputs[-1].tolist() == [answers[key] for key in keys], (n, grid)


@pytest.mark.slow
def test_chosen_blocks_agree_with_the_whole_grid_of_a_capped_launch(book):
    n = 3 * CAPPED_GRID * 1024 + 1
    at = np.array([0, 1, n // 2, n - 2, n - 1])
    chosen = book["launch"](book["fixed"], n, CAPPED_GRID, at, [42, 7, 42, 0, 1000], book["CACHE"])
    for job in (chosen, replace(chosen, blocks=None)):
        assert wb.run(job).outputs[-1].tolist() == [460, -1, 460, -1, 577]


def test_undoing_any_part_of_the_fix_changes_the_verdict(book):
    assert repr(book.run("fixed-ends")) == book.saved_text("fixed-ends")
    assert repr(book.run("fixed-ends", ("accessor64", "accessor32"))) == book.saved_text("refused")

    book.run("fixed", ("const int64_t N", "const int32_t N"))
    assert "found[4294967296] is -9, and should be 577" in repr(book.run("fixed-ends"))

    book.run("fixed", ("int64_t i = next", "int i = next"))
    with pytest.raises(wb.Crash):
        book.run("fixed-ends")

    book.run("rocm", ("64 * 304", "blocks"))
    assert "thread total: Total number of threads 4294968320" in repr(book.run("fixed-ends"))


def test_the_traces_name_the_count_and_then_the_index(book):
    assert "const int32_t N = count" in repr(book.run("trace-count"))
    book.run("wide-count")
    assert "int i = next" in repr(book.run("trace-index"))
    assert book["trace_last"](book["wide_count"], 2**31).right
    assert book["trace_last"](book["fixed"], 2**32 + 1).right


def test_the_slider_crosses_the_boundary(book):
    explorer = book.run("explore")
    [control] = explorer.controls
    assert explorer.picture.right and control.value == 2**31 - 1
    control.slider.index += 1
    assert explorer.picture.verdict == "N = 2147483648 is refused by the accessor"
    for n in (1, 5, 9):
        control.box.value = str(n)
        assert explorer.picture.verdict == f"N = {n} runs, and both ends are right"
    control.buttons[-1].click()
    assert repr(explorer.picture) == repr(explorer.still) and MESSAGE in repr(explorer.still)


def test_the_lanes_come_from_the_gates(book):
    accessor = book["accessor32"].edit("INT32_MAX", "3000000000")
    call = book["lesson"].Call(book["gates"], book["launch"], book["narrow"], accessor)
    assert call.limits == {"cap": 4294966273, "accessor": 3000000001}
    assert replace(call, capped=False).limits == {"thread total": 4294966273, "accessor": 3000000001}


def test_a_correct_kernel_that_indexes_another_way_is_not_called_wrong(book):
    backwards = book["fixed"].edit("(int64_t)blockIdx.x", "(int64_t)((blockIdx.x + 5) % gridDim.x)")
    picture = book["lesson"].draw(book["gates"], book["launch"], backwards, book["accessor64"], 10**6)
    assert picture.right or (picture.right is None and "whole grid" in picture.verdict)


@pytest.mark.parametrize(
    ("number", "change", "told"),
    [
        (1, ("int64_t position", "unsigned position"), "count = 4294967297: out[0] holds 0"),
        (1, ("const int64_t N", "const unsigned N"), "count = 4294967296: out[0] was never written"),
        (1, ("N - 1 - threadIdx.x", "threadIdx.x"), "count = 1000: out[0] holds "),
        (2, ("(size - 1) * stride", "size * stride"), "size 2, stride 2147483647: refused"),
        (2, ("size <= INT32_MAX && ", ""), "size 2147483648, stride 1: admitted, but its size"),
        (2, ("stride <= INT32_MAX && ", ""), "size 1, stride 2147483648: admitted, but its stride"),
        (2, (" && (size - 1) * stride <= INT32_MAX", ""), "stride 1073741824: admitted, but its last offset"),
    ],
)
def test_wrong_answers_are_told_the_size_and_place(number, change, told):
    verdict = Notebook("04", "imports").answer(number, change)
    assert verdict.right is False and told in verdict.verdict


def test_an_answer_may_work_another_way():
    book = Notebook("04", "imports")
    assert book.answer(1, ("threadIdx.x", "(31 - threadIdx.x)")).right
    by_division = "(stride == 0 || size - 1 <= INT32_MAX / stride)"
    assert book.answer(2, ("(size - 1) * stride <= INT32_MAX", by_division)).right


def test_a_check_given_the_wrong_kind_of_cell_says_so(book):
    assert book["lesson"].check_view(book["fixed"]).right is False
    assert book["lesson"].check_last_keys(book["rocm"]).right is False

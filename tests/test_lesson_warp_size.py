import random

import numpy as np
import pytest

from tests.cells import Notebook

# FBGEMM sorts with a bitonic network, which breaks ties in another way than the notebook's ranks do.
BITONIC = (
    "oldest[rank] = lane;",
    """if (lane == 0) {
        for (int i = 0; i < W; ++i) oldest[i] = i;
        for (int run = 1; run < W; run *= 2)
            for (int step = run; step; step /= 2)
                for (int i = 0; i < W; ++i) {
                    int j = i ^ (step == run ? 2 * run - 1 : step), a = oldest[i], b = oldest[j];
                    if (i < j && time[a] > time[b]) oldest[i] = b, oldest[j] = a;
                }
    }""",
)


@pytest.fixture
def book():
    return Notebook("05", "imports", "hash", "insert", "allocate", "populate", "examine", "upstream-test")


def counts(book, *args, **options):
    """Slots filled, keys in the wrong set, stray rows and bad times."""
    return tuple(at.sum() for at in book["examine"](book["populate"](*args, **options)).values())


def test_the_hash(book):
    assert book["set_of"]([0, 1, 2, 3, 42, 1000], 1024).tolist() == [0, 812, 999, 206, 460, 577]
    rng = random.Random(1)
    for _ in range(200):
        h = key = rng.getrandbits(63)
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            h = (h ^ h >> 33) * factor % 2**64
        sets = rng.randint(1, 1024)
        assert book["set_of"]([key], sets) == (h ^ h >> 33) % sets


def test_every_set_is_offered_enough_keys_at_every_size_of_the_slider(book):
    for sets in range(1, book["lesson"].SIZE.largest + 1):
        assert np.bincount(book["set_of"](np.arange(128 * sets), sets), minlength=sets).min() >= 64, sets


@pytest.mark.parametrize("sort", [(), (BITONIC,)], ids=["ranks", "bitonic"])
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
def test_reference_table(book, sort, sets, ways, lanes, step, apart, bad_times_adjacent):
    book.run("insert", *sort)
    order = range(sets)[::step]
    assert counts(book, sets, ways, lanes, order) == apart
    assert counts(book, sets, ways, lanes, order, adjacent=True)[-1] == bad_times_adjacent


@pytest.mark.parametrize(("step", "first"), [(1, 32800), (-1, 32768)])
def test_where_the_stray_writes_land(book, step, first):
    cache = book["populate"](1024, 32, 64, range(1024)[::step])
    rows = 32768 + np.flatnonzero(book["examine"](cache)["stray rows"])
    assert (rows[0], rows[-1]) == (first, 65535)
    for written in (cache.keys_guard != -1, cache.times_guard != 0):
        assert np.flatnonzero(written).tolist() == list(range(32))
    assert all(book["assertions"](cache).values())


def test_a_matched_cache_holds_the_first_keys_of_each_set_in_any_order_and_layout(book):
    rng = random.Random(2)
    for _ in range(25):
        sets, width = rng.randint(1, 70), rng.choice([32, 64])
        cache = book["populate"](sets, width, width, rng.sample(range(sets), sets), rng.random() < 0.5)
        wanted = [np.flatnonzero(cache.home == s)[:width] for s in range(sets)]
        assert np.array_equal(cache.keys, np.concatenate(wanted))
        assert (cache.times == 1).all() and not cache.weights.any() and not cache.times_guard.any()


def test_stray_rows_follow_the_arithmetic_at_any_size(book):
    for sets in random.Random(3).sample(range(2, 1025), 12):
        rows = np.arange(32 * sets, 64 * sets)
        cache = book["populate"](sets, 32, 64)
        assert np.array_equal(book["examine"](cache)["stray rows"], rows % 64 >= 32)


@pytest.mark.parametrize("sets", [3, 4, 7, 100])
def test_the_order_of_the_lanes_changes_nothing(book, sets):
    """At these sizes, adjacent, some set's stray rows land on the times that it is stamping."""
    forwards = book["populate"](sets, 32, 64, adjacent=True)
    book.run("insert", ("lane = threadIdx.x", "lane = W - 1 - threadIdx.x"))
    backwards = book["populate"](sets, 32, 64, adjacent=True)
    assert np.array_equal(forwards.keys, backwards.keys) and np.array_equal(forwards.times, backwards.times)


def test_order_alone_decides_and_only_the_last_assertion_fails(book):
    assert repr(book.run("every-order")) == "16 of 24 orders pass\n[0, 1, 2, 3] fails\n[3, 2, 1, 0] passes"
    held = book["assertions"](book["populate"](1024, 32, 64, adjacent=True))
    assert list(held.values()) == [True, True, True, False]


def test_undoing_the_first_fix_changes_the_verdict(book):
    book.run("by-build")
    assert repr(book.run("explore-fixed")) == book.saved_text("explore-fixed")
    book.run("by-build", ("built_for_rocm ? 64 : 32", "32"))
    assert repr(book.run("explore-fixed")) == book.saved_text("explore") != book.saved_text("explore-fixed")


def test_undoing_the_lasting_fix_changes_the_verdict(book):
    for cell in ("by-build", "devices", "by-device"):
        book.run(cell)
    assert repr(book.run("devices-fixed")) == book.saved_text("devices-fixed")
    book.run("by-device", ("return warp_size", "return built_for_rocm ? 64 : 32"))
    assert "32768 of 65536 slots" in repr(book.run("devices-fixed"))
    assert "32768 of 65536 slots" not in book.saved_text("devices-fixed")


def test_the_picture_follows_the_kernel(book):
    book.run("insert", ("set * W + slot", "set * ways + slot"))
    assert ": 32 stray rows" in book.run("explore").still.verdict


def test_the_size_control(book):
    explorer = book.run("explore")
    [control] = explorer.controls
    assert explorer.picture.verdict == "C = 1, ascending: 32 stray rows, 0 keys in the wrong set"
    control.slider.index += 1
    assert explorer.picture.verdict == "C = 2, ascending: 32 stray rows, 32 keys in the wrong set"
    control.box.value = "1001"
    assert explorer.picture.verdict.startswith("C = 1001, ascending: 16032 stray rows")
    control.buttons[-1].click()
    assert "16384 stray rows" in explorer.picture.verdict and "32768" in explorer.picture.details
    control.box.value = "1025"
    assert "a launch of its own" in control.message.value and control.value == 1024


@pytest.mark.parametrize(
    ("number", "change", "told"),
    [
        (1, ("set * ways", "set * blockDim.x"), "ways = 32, lanes = 64: found[1] is -1"),
        (1, ("slot += blockDim.x", "slot += 64"), "ways = 64, lanes = 32: found[32] is -1"),
        (1, ("slot < ways", "slot <= ways"), "ways = 32, lanes = 32: found[32] is 32"),
        (
            2,
            ("ways != warp_size", "ways < warp_size"),
            "ways = 64, weight_rows = 256, warp_size = 32: it was",
        ),
        (2, ("weight_rows != sets", "weight_rows < sets"), "its weights need 128 rows"),
        (2, ("ways != warp_size", "ways != 64"), "warp_size = 32: this cache fits, but was refused"),
    ],
)
def test_wrong_answers_are_told_the_size_and_place(book, number, change, told):
    verdict = book.answer(number, change)
    assert verdict.right is False and told in verdict.verdict


def test_an_answer_may_index_any_way(book):
    one_lane = [("slot = threadIdx.x", "slot = threadIdx.x ? ways : 0"), ("slot += blockDim.x", "++slot")]
    assert book.answer(1, *one_lane, ("= blockIdx.x", "= gridDim.x - 1 - blockIdx.x")).right

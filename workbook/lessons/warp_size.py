"""Lesson 05: pictures of a warp's lanes and of a cache's memory, and the checks of its exercises."""

from typing import Any

import numpy as np

import workbook as wb
from truesize import InputError
from workbook.display.judges import overflow_in
from workbook.drawing import Caption, Colour, Grid, Legend, Picture, Ruler, Tile, origin, slider
from workbook.lessons.diagrams import draw_cache

__all__ = ["check_guard", "check_lookup", "draw", "draw_cache", "draw_lanes", "explore", "explore_lanes"]

UNCHANGED, WRITTEN, PARTLY, WRONG, STRAY = range(5)
TILES = [
    Tile("unchanged", Colour.LIGHT),
    Tile("written", Colour.BLUE),
    Tile("partly written", Colour.PALE_BLUE, ".", Colour.BLUE),
    Tile("some wrong", Colour.PALE_RED, "/", Colour.RED),
    Tile("out of bounds", Colour.RED, "x"),
]
LANE_TILES = [
    Tile("untouched", Colour.LIGHT),
    Tile("its own set", Colour.BLUE),
    Tile("outside it", Colour.RED, "x"),
]
LANES = wb.Size("lanes", [33, 49], {"32 (NVIDIA)": 32, "64 (AMD MI300)": 64}, largest=64)
SIZE = wb.Size(
    "C",
    boundaries=[2],  # from here on, a set has a neighbour
    reports={"4 (a small case)": 4, "1,024 (#5881)": 1024},
    largest=1024,
    why_largest="each set is a launch of its own, and upstream's test has no more",
)
LEFT, RIGHT = 88, 464  # where a tensor and its guard begin
BOX, GAP = 40, 24  # the height of one set, and the room for "…"
SHOWN = 8  # boxes for each; a longer one shows both of its ends


def draw_lanes(visit_set: Any, ways: int, lanes: int) -> Picture:
    """Where the lanes of two warps land, in a cache of two sets with some spare memory behind it."""
    runs = [visit_set(number, ways, lanes) for number in (0, 1)]
    touched = np.array([run.outputs[0] != -1 for run in runs])
    is_own = np.arange(touched.shape[1]) // ways == np.array([[0], [1]])
    outside, missed = (touched & ~is_own).sum(axis=1), (is_own & ~touched).sum(axis=1)
    finding = "each warp covers its own set exactly"
    if outside.any():
        finding = f"a warp has {outside.max()} of its lanes outside its set"
    elif missed.any():
        finding = f"a warp misses {missed.max()} of its slots"
    where = origin(f"model of {lanes}-lane warps", *runs)
    alt = "Two sets side by side in memory, and above them the positions that each set's warp touches."
    verdict = f"{lanes} lanes on {ways} ways: {finding}"
    picture = Picture(verdict, not (outside + missed).any(), where, alt=alt)

    count = touched.shape[1]
    cell = max(2, 768 // count // 2 * 2)
    for number, run in enumerate(runs):
        kinds = touched[number] * np.where(is_own[number], 1, 2)
        landed = {at: lane for at, lane in enumerate(run.outputs[0]) if lane >= 0}
        labels = {at: str(lane) for at, lane in landed.items() if cell >= 24 or lane % 8 == 0}
        title = Caption(f"The lanes of set {number}'s warp", bold=True, gap=8)
        strip = picture.add(title, Grid([kinds], LANE_TILES, (cell, 36), cols=labels), left=26)
        dividers = [strip.x(at - 0.5) for at in range(count)]
        picture.line(dividers, [strip.y(0)] * count, Colour.PAPER, linestyle="", marker="|", ms=36)
    ticks = {position: str(position) for position in (0, ways, 2 * ways, count)}
    memory = picture.add(Ruler(0, count, ticks, room=44), left=26, right=26 + cell * count)
    memory.span(0, ways, Colour.PALE_BLUE, "set 0")
    memory.span(ways, 2 * ways, Colour.PALE_AMBER, "set 1")
    memory.span(2 * ways, count, Colour.LIGHT, "past the end of the cache")
    for x in (memory.x(ways), memory.x(2 * ways)):
        picture.line([x, x], [76, memory.y - 23], Colour.INK, linewidth=1, linestyle=(0, (2, 6)))
    picture.add(Legend(LANE_TILES, gap=6), left=26)
    return picture


def draw(populate: Any, examine: Any, sets: int, **options: Any) -> Picture:
    """The three tensors and their guard zones after a run, with one box for each set as allocated."""
    cache = populate(sets, **options)
    filled, misplaced, outside, wrong_times = examine(cache).values()
    if not outside.size:
        raise InputError("The picture needs a guard zone after each tensor, so they cannot be adjacent.")
    rows = cache.weights[::2] == 0
    bands = [  # name, entries written, those that are wrong, the words for them, writes in the guard
        ("keys", filled, misplaced, "in the wrong set", cache.keys_guard != -1),
        ("weights", rows, np.zeros_like(rows), "", outside),
        ("times", filled | (cache.times != 0), wrong_times, "wrong", cache.times_guard != 0),
    ]
    overruns = any(stray.any() for *_, stray in bands)
    right = bool(filled.all()) and not (overruns or misplaced.any() or wrong_times.any())
    verdict, details = _verdict(cache, filled, misplaced, outside, right, overruns)
    alt = "The keys, weights and times, a box for each set, and the guard zones with the writes in them."
    picture = Picture(verdict, right, origin(*cache.where), details, alt=alt)
    for i, (name, written, wrong, fault, stray) in enumerate(bands):
        y = 88 + 76 * i
        picture.text(LEFT - 10, y + BOX / 2, name, align="right", bold=True)
        faults = f", {wrong.sum():,} {fault}" if wrong.any() else ""
        picture.text(LEFT, y - 12, f"{written.sum():,} written{faults}", size=14)
        written, wrong = written.reshape(sets, -1), wrong.reshape(sets, -1)
        kinds = np.select([wrong.any(1), written.all(1), written.any(1)], [WRONG, WRITTEN, PARTLY], UNCHANGED)
        _draw_sets(picture, LEFT, y, kinds, numbered=name == "times")
        first = f", the first at {stray.size + stray.argmax():,}" if stray.any() else ""
        picture.text(RIGHT, y - 12, f"{stray.sum():,} written{first}", size=14, bold=bool(stray.any()))
        _draw_sets(picture, RIGHT, y, np.where(stray.reshape(sets, -1).any(1), STRAY, UNCHANGED))
    picture.text(LEFT - 10, 291, "set", size=14, align="right")
    picture.text(LEFT, 53, f"The tensors: each box is a set of {cache.ways}", bold=True)
    picture.text(RIGHT, 53, "Past the end: the guard zones", bold=True)
    picture.line([RIGHT - 16] * 2, [44, 298], Colour.INK, linewidth=1.5, linestyle="--")
    picture.add(Legend(TILES), top=303, left=LEFT)
    return picture


def _verdict(
    cache: Any, filled: Any, misplaced: Any, outside: Any, right: bool, overruns: bool
) -> tuple[str, str]:
    slots = cache.keys.size
    up = list(range(cache.sets))
    order = "ascending" if cache.order == up else "descending" if cache.order == up[::-1] else "your order"
    start = f"C = {cache.sets}, {order}: "
    if right:
        return f"{start}all {slots} slots filled, and nothing is out of bounds", ""
    if not overruns and filled.sum() < slots:
        return f"{start}only {filled.sum()} of {slots} slots filled", ""
    faults = f"{outside.sum()} rows out of bounds, {misplaced.sum()} keys in the wrong set"
    where = f"Rows from {slots} on are out of bounds, and the first written is {slots + outside.argmax()}."
    return start + faults, where if outside.any() else ""


def _draw_sets(picture: Picture, left: int, top: int, kinds: np.ndarray, numbered: bool = False) -> None:
    sets, half = np.arange(len(kinds)), SHOWN // 2
    groups = [sets] if len(sets) <= SHOWN else [sets[:half], sets[-half:]]
    width = (SHOWN * BOX + GAP) // len(sets) // 2 * 2 if len(groups) == 1 else BOX
    for i, group in enumerate(groups):
        numbers = dict(enumerate(map(str, group))) if numbered else {}
        x = left + i * (half * BOX + GAP)
        picture.add(Grid([kinds[group]], TILES, (width, BOX), cols=numbers), top=top, left=x)
        if i:
            picture.text(x - GAP / 2, top + BOX / 2, "…", align="center")


explore_lanes = slider(draw_lanes, LANES, still=64)
explore = slider(draw, SIZE, still=1024)


def _lookup_launch(kernel: Any, ways: int, lanes: int, seed: int = 0) -> Any:
    rng = np.random.default_rng(seed)
    # One set wants each slot. Three more want a key just outside them, or one that is far away.
    slots = np.array([*range(ways), ways, -1, -3 * ways])
    slots = rng.permutation(slots) if seed else slots
    sets = len(slots)
    keys = rng.permutation(sets * ways) << 32  # they differ, if only in their high bits, so no lanes race
    wanted = keys.take(np.arange(sets) * ways + slots, mode="wrap")
    junk = 10**6 + seed if seed else -1
    args = [wb.Buffer(keys), ways, wb.Buffer(wanted), wb.Buffer("int32", sets, junk)]
    return wb.Launch(kernel, sets, lanes, args)


def _look_up(keys: np.ndarray, ways: int, wanted: np.ndarray, found: np.ndarray) -> None:
    sets, slots = np.nonzero(keys.reshape(-1, ways) == wanted[:, None])
    found[sets] = slots


def _lookup_overflow(answer: Any, sets: int, ways: int) -> str | None:
    args = [wb.Buffer("int64", sets * ways), ways, wb.Buffer("int64", sets, 1), wb.Buffer("int32", sets)]
    return overflow_in(wb.Launch(answer, sets, 32, args, blocks=[0, sets - 1]))


def _cache_fits(sets: int, ways: int, weight_rows: int, warp_size: int) -> bool | str:
    if ways != warp_size:
        return f"{warp_size} lanes do not match {ways} ways"
    return weight_rows == sets * ways or f"its weights need {sets * ways} rows"


def _nearly_right_cache(rng: np.random.Generator) -> tuple[int, int, int, int]:
    sets, lanes = int(rng.integers(1, 2 ** rng.integers(1, 55))), 2 ** int(rng.integers(3, 8))
    ways = lanes + int(rng.choice([0, 0, 0, 1, lanes]))
    return sets, ways, sets * ways + int(rng.choice([0, 0, 1, -1, ways])), lanes


SEED = range(1, 1000)
WIDTHS: list[Any] = [(32, 32), (64, 64), (32, 64), (64, 32), (1, 32)]
WIDTHS += [(range(2, 32), 32, SEED), (range(33, 64), 64, SEED), (range(260, 400), range(32, 65, 32), SEED)]
CACHES: list[Any] = [(4, ways, 4 * ways, lanes) for ways in (32, 64) for lanes in (32, 64)]
CACHES += [(4, 64, 128, 64), (4, 32, 256, 32), (4, 32, 129, 32), (4, 32, 256, 64)]
CACHES += [(0, 32, 0, 32), (4, 0, 0, 32)]
CACHES += [(2**26, 64, 0, 64), (2**26, 64, 2**32, 64), (4, 2**32 + 32, 128, 32), (2**58 + 1, 64, 64, 64)]
CACHES += [((2**63 - 1) // ways, ways, (2**63 - 1) // ways * ways, ways) for ways in (1, 32, 64)]
CACHES += [(1, 3, 3, 3), (5, 48, 256, 48), (4, 2**32 + 32, 2**34 + 128, 32), *[_nearly_right_cache] * 40]

check_lookup = wb.exercise(_look_up, WIDTHS, _lookup_launch, spare=20_000, unwritten=True, starter="dc9cc7")
check_lookup += wb.exercise(cases=[(range(2**26 + 1, 2**27), 64)], judge=_lookup_overflow)
check_guard = wb.exercise(_cache_fits, CACHES, function="check_cache", guard=True, starter="489436")

"""Lesson 05: pictures of a cache's memory, and the checks of its exercises."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import Text, origin
from workbook.engine.cpu.host import HostCode
from workbook.engine.device import run
from workbook.errors import InputError, WorkbookError
from workbook.launch import Buffer, Launch

__all__ = ["check_guard", "check_lookup", "draw", "explore"]

# The notebook's cells: one fills a cache, and the other marks its entries.
Populate = Callable[..., Any]
Examine = Callable[[Any], dict[str, np.ndarray]]

UNCHANGED, WRITTEN, PARTLY, WRONG, STRAY = range(5)
TILES = [
    Tile("unchanged", paint.LIGHT),
    Tile("written", paint.BLUE),
    Tile("partly written", paint.PALE_BLUE, ".", paint.BLUE),
    Tile("some wrong", paint.PALE_RED, "/", paint.RED),
    Tile("stray writes", paint.RED, "x"),
]
SIZE = Size(
    "C",
    boundaries=[2],  # from here on, a set has a neighbour
    reports={"4 (a small case)": 4, "1,024 (#5881)": 1024},
    largest=1024,
    why_largest="each set is a launch of its own, and upstream's test has no more",
)
LEFT, RIGHT = 88, 464  # where a tensor and its guard begin
BOX, GAP = 40, 24  # the height of one set, and the room for "…"
NO_GUARD = (
    "No guard: stray rows land on the times\nand on their guard. A zero written on\na zero leaves no trace."
)
SHOWN = 8  # boxes for each; a longer one shows both of its ends


def explore(populate: Populate, examine: Examine, **options: Any) -> Explorer:
    """A slider over the number of sets. `options` go to `populate`."""
    return Explorer(functools.partial(draw, populate, examine, **options), SIZE, still=(1024,))


def draw(populate: Populate, examine: Examine, sets: int, **options: Any) -> Picture:
    """The three tensors and their guard zones after a run, with one box for each set as allocated."""
    cache = populate(sets, **options)
    seen = examine(cache)
    filled, misplaced, bad_times = seen["slots filled"], seen["keys in the wrong set"], seen["bad times"]
    rows = cache.weights[::2] == 0
    bands = [  # name, entries written, those that are wrong, the words for them, writes in the guard
        ("keys", filled, misplaced, "in the wrong set", cache.keys_guard != -1),
        ("weights", rows, np.zeros_like(rows), "", seen["stray rows"]),
        ("times", filled | (cache.times != 0), bad_times, "bad", cache.times_guard != 0),
    ]
    overruns = any(stray.any() for *_, stray in bands)
    right = bool(filled.all()) and not (overruns or misplaced.any() or bad_times.any())
    verdict, details = _verdict(cache, seen, right, overruns)
    picture = Picture(verdict, right, origin(*cache.where), details)
    for i, (name, written, wrong, fault, stray) in enumerate(bands):
        y = 88 + 76 * i
        picture.text(LEFT - 10, y + BOX / 2, name, align="right", bold=True)
        faults = f", {wrong.sum():,} {fault}" if wrong.any() else ""
        picture.text(LEFT, y - 12, f"{written.sum():,} written{faults}", size=14)
        written, wrong = written.reshape(sets, -1), wrong.reshape(sets, -1)
        kinds = np.select([wrong.any(1), written.all(1), written.any(1)], [WRONG, WRITTEN, PARTLY], UNCHANGED)
        _draw_sets(picture, LEFT, y, kinds, numbered=name == "times")
        if stray.size:
            first = f", the first at {stray.size + stray.argmax():,}" if stray.any() else ""
            picture.text(RIGHT, y - 12, f"{stray.sum():,} stray{first}", size=14, bold=bool(stray.any()))
            _draw_sets(picture, RIGHT, y, np.where(stray.reshape(sets, -1).any(1), STRAY, UNCHANGED))
        else:
            picture.text(RIGHT, y + 10, NO_GUARD)
    picture.text(LEFT, 53, f"The tensors: each box is a set of {cache.ways}", bold=True)
    picture.text(RIGHT, 53, "Past the end: the guard zones", bold=True)
    picture.line([RIGHT - 16] * 2, [44, 298], paint.INK, linewidth=1.5, linestyle="--")
    picture.legend(LEFT, 315, TILES, across=146)
    return picture


def _verdict(cache: Any, seen: dict[str, np.ndarray], right: bool, overruns: bool) -> tuple[str, str]:
    count = {what: int(at.sum()) for what, at in seen.items()}
    stray, slots = seen["stray rows"], cache.keys.size
    up = list(range(cache.sets))
    order = "ascending" if cache.order == up else "descending" if cache.order == up[::-1] else "your order"
    start = f"C = {cache.sets}, {order}{'' if stray.size else ', adjacent'}: "
    if right:
        return f"{start}all {slots} slots filled, and nothing strays", ""
    if not overruns and count["slots filled"] < slots:
        return f"{start}only {count['slots filled']} of {slots} slots filled", ""
    if not stray.size:
        hidden = ", but it still overruns" * (overruns and not count["bad times"])
        return f"{start}{count['bad times']} bad times{hidden}", ""
    faults = ", ".join(f"{count[what]} {what}" for what in ("stray rows", "keys in the wrong set"))
    where = f"Rows from {slots} on are out of bounds, and the first written is {slots + stray.argmax()}."
    return start + faults, where if stray.any() else ""


def _draw_sets(picture: Picture, left: int, top: int, kinds: np.ndarray, numbered: bool = False) -> None:
    sets, half = np.arange(len(kinds)), SHOWN // 2
    groups = [sets] if len(sets) <= SHOWN else [sets[:half], sets[-half:]]
    width = (SHOWN * BOX + GAP) // len(sets) // 2 * 2 if len(groups) == 1 else BOX
    for i, group in enumerate(groups):
        x = left + i * (half * BOX + GAP)
        picture.cells(x, top, [kinds[group]], TILES, width, BOX)
        if i:
            picture.text(x - GAP / 2, top + BOX / 2, "…", align="center")
        for j, number in enumerate(group if numbered else []):
            picture.text(x + width * (j + 0.5), top + BOX + 10, str(number), size=13, align="center")
    if numbered:
        picture.text(left - 10, top + BOX + 10, "set", size=13, align="right")


def check_lookup(answer: Kernel) -> Text:
    shapes = [(32, 32), (64, 64), (32, 64), (64, 32), (1, 32), (48, 32), (200, 64)]
    cases = [(f"ways = {ways}, lanes = {lanes}", (ways, lanes)) for ways, lanes in shapes]
    return grade(answer, cases, lambda shape: _lookup_fault(answer, *shape))


def _lookup_fault(answer: Kernel, ways: int, lanes: int) -> str | None:
    # One set wants each slot. Three more want a key just outside them, or one that is nowhere.
    slots = np.array([*range(ways), ways, -1, 2**32])
    sets = len(slots)
    # The keys differ, so no two lanes race. Spare ones follow, so an overrun is a wrong answer, not a crash.
    keys = 1000 + np.arange((sets + 1) * max(ways, 64))
    wanted = 1000 + np.arange(sets) * ways + slots
    args = [Buffer("int64", len(keys), keys), ways, Buffer("int64", sets, wanted), Buffer("int32", sets, -1)]
    found = run(Launch(answer, sets, lanes, args)).outputs[-1]
    expected = np.where(np.arange(sets) < ways, slots, -1)
    for at in np.flatnonzero(found != expected):
        truth = f"is in slot {expected[at]}" if expected[at] >= 0 else "is not in that set"
        return f"found[{at}] is {found[at]}, but the key that set {at} wants {truth}."
    return None


def check_guard(answer: HostCode) -> Text:
    shapes = [(4, ways, 4 * ways, lanes) for ways in (32, 64) for lanes in (32, 64)]
    shapes += [(4, 64, 128, 64), (4, 32, 256, 32), (4, 32, 129, 32), (4, 32, 256, 64), (1, 64, 64, 64)]
    shapes += [(2**26, 64, 0, 64), (2**26, 64, 2**32, 64)]
    cases = [("sets = {}, ways = {}, weight_rows = {}, warp_size = {}".format(*x), x) for x in shapes]
    return grade(answer, cases, lambda shape: _guard_fault(answer, *shape))


def _guard_fault(answer: HostCode, sets: int, ways: int, rows: int, lanes: int) -> str | None:
    if not isinstance(answer, HostCode):
        raise InputError("this exercise is a %%cpp cell.")
    fits = ways == lanes and rows == sets * ways
    try:
        answer["check_cache"](sets, ways, rows, lanes)
    except WorkbookError:
        raise
    except RuntimeError as refusal:
        return f'this cache fits, but was refused with "{refusal}".' if fits else None
    if ways != lanes:
        return f"it was admitted, but {lanes} lanes do not match {ways} ways."
    return None if fits else f"it was admitted, but its weights need {sets * ways} rows."

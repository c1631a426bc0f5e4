"""The idea of each of lessons 00 to 06, at a size that can be followed by eye. No kernel runs here."""

import math
from collections.abc import Sequence

import numpy as np

from workbook.drawing import Bits, Caption, Colour, Grid, Legend, Picture, Ruler, Tile

WHERE = "a diagram"
STRIPES = [Tile("", Colour.PALE_BLUE), Tile("", Colour.PALE_AMBER)]


def _write_in(grid: Grid, labels: np.ndarray) -> None:
    for (row, col), label in np.ndenumerate(labels):
        grid.picture.text(grid.x(col) - 1, grid.y(row) - 1, str(label), 14, align="center")


def draw_storage(rows: int, cols: int) -> Picture:
    """A matrix above its storage, with the index of each element."""
    index = np.arange(rows * cols).reshape(rows, cols)
    title = f"A {rows} × {cols} matrix is stored row after row: index = row × {cols} + col"
    alt = "A matrix whose elements are numbered row by row, above the same elements in one line."
    picture = Picture(title, None, WHERE, height=190 + 28 * rows, alt=alt)
    stripes = index // cols % 2
    names = {row: f"row {row}" for row in range(rows)}, {col: f"col {col}" for col in range(cols)}
    _write_in(picture.add(Grid(stripes, STRIPES, (56, 28), *names, gap=6), left=90), index)
    storage = Grid(stripes.reshape(1, -1), STRIPES, (28, 28), {0: "storage"}, gap=24)
    _write_in(picture.add(storage, left=90), index.reshape(1, -1))
    for row, name in names[0].items():
        storage.brace(storage.x(row * cols) - 12, storage.x((row + 1) * cols - 1) + 10, name)
    return picture


def draw_small_wrap(n: int, bits: int) -> Picture:
    """A thread for each element of an n x n matrix, whose index keeps only so many bits."""
    thread, limit = np.arange(n * n).reshape(n, n), 2**bits
    index = thread % limit
    title = f"With {bits} bits, index {limit} wraps to 0, so {np.sum(index != thread)} elements are missed"
    alt = "The index that each thread needs, beside the index that it gets. The last ones start again at 0."
    picture = Picture(title, None, WHERE, height=150 + 32 * n, alt=alt)
    tiles = [Tile("fits", Colour.PALE_BLUE), Tile("wraps, so this element is missed", Colour.PALE_RED)]
    rows = {row: f"row {row}" for row in range(n)}
    for left, name, numbers in ((90, "needs", thread), (480, "gets", index)):
        heading = Caption(f"The index that each thread {name}", bold=True)
        grid = picture.add(heading, Grid(index != thread, tiles, (52, 32), rows, gap=6), top=46, left=left)
        _write_in(grid, np.where(index != thread, np.char.add("✗ ", numbers.astype(str)), numbers))
    picture.add(Legend(tiles, gap=12), left=90)
    return picture


def draw_rounding(quotient: float) -> Picture:
    """Where each rounding mode takes a quotient and its negative."""
    alt = "Two number lines. On one, both arrows point left. On the other, both point towards zero."
    picture = Picture("Two ways to round a quotient", None, WHERE, height=270, alt=alt)
    end = math.ceil(quotient) + 1
    ticks = {tick: str(tick) for tick in range(-end, end + 1)}
    for name, rounded in (('"floor": down', math.floor), ('"trunc": towards 0', math.trunc)):
        line = picture.add(Ruler(-end, end, ticks, room=68, name=name), left=180)
        for value in (-quotient, quotient):
            start, stop = line.x(value), line.x(rounded(value))
            picture.line([start], [line.y], Colour.INK, marker="o", ms=8)
            picture.arrow([start, start, stop, stop], line.y - np.array([0, 28, 28, 7]), Colour.BLUE)
            picture.text((start + stop) / 2, line.y - 42, f"{value} becomes {rounded(value)}", align="center")
    return picture


def draw_gaps(digits: int) -> Picture:
    """The integers that a float holds, if it keeps so many binary digits."""
    numbers = np.arange(3 * 2**digits + 1)
    is_lost = [len(f"{number:b}".rstrip("0")) > digits for number in numbers]
    title = f"A float that keeps {digits} binary digits holds every integer only up to {2**digits}"
    alt = "The integers in a row. Further right, more and more of them are crossed out."
    picture = Picture(title, None, WHERE, height=180, alt=alt)
    tiles = [Tile("held exactly", Colour.PALE_BLUE), Tile("rounded to a neighbour", Colour.RED, "x")]
    picture.add(Grid([is_lost], tiles, (30, 30), cols=dict(enumerate(map(str, numbers))), gap=16), left=34)
    picture.add(Legend(tiles, gap=10), left=34)
    return picture


def draw_handover() -> Picture:
    """The sizes that a 64-bit caller can pass to 32-bit code."""
    alt = "Two bars of sizes. PyTorch's is long. The 32-bit code's is short, and a guard must cover the rest."
    title = "A guard refuses the sizes that the next layer cannot hold"
    picture = Picture(title, None, f"{WHERE}, on a logarithmic scale", height=210, alt=alt)
    ticks = {1: "1", 2**31: "about 2³¹", 2**63: "about 2⁶³"}
    caller = picture.add(Ruler(1, 2**63, {}, room=44, name="PyTorch", is_log=True), left=130, right=760)
    caller.span(1, 2**63, Colour.PALE_BLUE, "sizes that fit an int64_t")
    callee = picture.add(Ruler(1, 2**63, ticks, 52, "32-bit code", is_log=True), left=130, right=760)
    callee.span(1, 2**31, Colour.PALE_BLUE, "sizes that fit an int")
    callee.span(2**31, 2**63, Colour.PALE_RED, "✗ too large: a guard must refuse these")
    for size in (2**15, 2**47):
        picture.arrow([caller.x(size)] * 2, [caller.y, callee.y - 29])
        picture.text(caller.x(size) + 10, caller.y + 14, "hands over", 14)
    return picture


def draw_cache(sets: int, ways: int, keys: Sequence[int]) -> Picture:
    """The slots of a cache as they lie in memory, and those that each key may use."""
    group, slots = "slot" if ways == 1 else "set", np.arange(sets * ways).reshape(1, -1)
    size = f"{sets} slots" if ways == 1 else f"{sets} sets of {ways} ways"
    alt = "Keys above a row of slots, with an arrow from each key to where it may be kept."
    picture = Picture(f"A cache of {size}: a key belongs in {group} key % {sets}", None, WHERE, "", 240, alt)
    cell = 680 // slots.size // 2 * 2, 36
    cache = picture.add(Grid(slots // ways % 2, STRIPES, cell, {0: "slots"}), top=140, left=90)
    _write_in(cache, slots)
    for number in range(sets if ways > 1 else 0):
        cache.brace(cache.x(number * ways - 0.4), cache.x((number + 1) * ways - 0.6), f"set {number}")
    for i, key in enumerate(keys):
        x = cache.left + 680 * (i + 0.5) / len(keys)
        picture.text(x, 62, f"key {key}", align="center", bold=True)
        target = cache.x(key % sets * ways + (ways - 1) / 2)
        picture.arrow([x, target, target], [76, 116, 132], Colour.BLUE)
    return picture


def draw_mesh(rows: int, cols: int) -> Picture:
    ids = np.arange(rows * cols).reshape(rows, cols)
    title = f"A mesh of shape {(rows, cols)} needs {rows} × {cols} = {ids.size} device ids"
    picture = Picture(title, None, WHERE, height=90 + 48 * rows, alt="A grid with a GPU in each place.")
    mesh = picture.add(Grid(ids * 0, STRIPES, (96, 48), gap=12), left=410 - 48 * cols)
    _write_in(mesh, np.char.add("GPU ", ids.astype(str)))
    return picture


def draw_narrowing(values: Sequence[int], bits: int) -> Picture:
    """What is left of each value in an unsigned integer of so many bits."""
    title = f"Narrowing to {bits} bits keeps the remainder after dividing by {2**bits}"
    alt = "The bits of some numbers, with the high ones crossed out, and the value that is left of each."
    picture = Picture(title, None, WHERE, height=115 + 32 * len(values), alt=alt)
    for value in values:
        row = picture.add(Bits(value, bits + 2, range(bits), name=str(value), gap=4), left=220, right=460)
        picture.text(480, row.top + 12, f"becomes {value % 2**bits}", bold=value >= 2**bits)
    picture.add(Legend(Bits.TILES[2:], gap=8), left=220)
    return picture

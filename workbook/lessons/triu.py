"""Lesson 01: pictures of a masked matrix, and the checks of its exercises."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import workbook as wb
from truesize import Buffer, Kernel, Launch, cdiv, current_device, time_launch
from workbook.drawing import TOP, Caption, Colour, Grid, Legend, Picture, Tile, bytes_in_words, origin, slider
from workbook.lessons.diagrams import draw_small_wrap, draw_storage
from workbook.lessons.installed import torch_file
from workbook.lessons.triu_survey import LaunchCell, Survey, spread, survey
from workbook.lessons.triu_wrap import draw_wrap

__all__ = [
    "check_diagonal",
    "check_fewest_rows",
    "check_first_column",
    "compare_times",
    "draw",
    "draw_small_wrap",
    "draw_storage",
    "explore",
    "explore_wrap",
    "first_wrong",
    "installed_decorators",
    "timed_shape",
]

TILES = [
    Tile("kept", Colour.BLUE),
    Tile("set to 0", Colour.LIGHT),
    Tile("wrong", Colour.RED, "x"),
    Tile("not judged", Colour.PALE_AMBER, ".", Colour.AMBER),
]
SIZE = wb.Size(
    "n",
    boundaries=[65537],
    reports={"46,341 (just past 2³¹)": 46341, "65,537 (#136211)": 65537, "100,000 (#136611)": 100_000},
    largest=740_000,
    why_largest="soon after, the grid passes CUDA's limit",
)
SIZES_OF_ONES = (5, 300, 1025, 46342, 65536, 65537, 70000)


def draw(launch: LaunchCell, kernel: Kernel, n: int, **options: Any) -> Picture:
    """The n x n matrix after a run, sampled all over and magnified where it first goes wrong."""
    seen = survey(launch, kernel, (n, n), **options)
    alt = "Samples of the whole matrix, and a magnified patch, with wrong elements crossed."
    picture = Picture(f"n = {n} is {seen.finding}", seen.right, seen.run.where, alt=alt)
    _draw_sample(picture, seen, n)
    _draw_zoom(picture, seen)
    picture.add(Legend(TILES[:3] if seen.right is not None else [*TILES[:2], TILES[3]]), top=290, left=430)
    picture.text(12, 338, f"{n * n:,} elements, {bytes_in_words(seen.nbytes)}", 13, Colour.GREY)
    return picture


def _draw_sample(picture: Picture, seen: Survey, n: int) -> None:
    count = len(seen.sample.kinds)
    cell, scale = 240 // count // 2 * 2, count / n
    title = Caption(f"{count} × {count} samples of the matrix", bold=True)
    grid = Grid(seen.sample.kinds, TILES, (cell, cell), rows={count - 1: f"{n - 1:,}", 0: "row 0"}, gap=6)
    picture.add(title, grid, left=96)
    picture.box(grid.left, grid.top, cell * count, cell * count, edgecolor=Colour.GREY)
    row, col = ((axis.mean() + 0.5) * scale - 0.5 for axis in (seen.zoom.rows, seen.zoom.cols))
    grid.frame(row, col, len(seen.zoom.rows) * scale, len(seen.zoom.cols) * scale)


def _draw_zoom(picture: Picture, seen: Survey) -> None:
    zoom, what = seen.zoom, "the first wrong element found" if seen.first_wrong else "the last corner"
    rows = {i: f"{row:,}" for i, row in enumerate(zoom.rows)}
    last = {len(zoom.cols) - 1: f"{zoom.cols[-1]:,}"} if len(zoom.cols) > 2 else {}  # if there is room
    cols = {0: f"column {zoom.cols[0]:,}"} | last
    bold = [f"{seen.first_wrong[0]:,}"] if seen.first_wrong else []
    grid = Grid(zoom.kinds, TILES, (30, 30), rows, cols, bold, gap=6)
    picture.add(Caption(f"□ magnified: {what}", bold=True), grid, top=TOP, left=430)


explore = slider(draw, SIZE, still=100_000)
explore_wrap = slider(draw_wrap, replace(SIZE, start=100_000), still=100_000)


def first_wrong(launch: LaunchCell, kernel: Kernel, *shapes: tuple[int, int], dtypes: Any = None) -> Any:
    """The first wrong element that a sample of the matrix shows, for each shape and dtype."""
    cases = [(shape, dtype) for shape in shapes for dtype in dtypes or ["float32"]]
    names = [f"{rows} x {cols} {dtype}" for (rows, cols), dtype in cases]
    surveys = [survey(launch, kernel, shape, dtype=dtype) for shape, dtype in cases]
    lines = [f"{name:{max(map(len, names))}}  {s.finding}" for name, s in zip(names, surveys, strict=True)]
    return wb.show("\n".join(lines), *(seen.run for seen in surveys), "a sample of the elements")


def installed_decorators(*names: str) -> Any:
    """The first `return` of each of these decorators for PyTorch's tests, which is what it comes down to."""
    text, version = torch_file("testing/_internal/common_device_type.py")
    found = {name: re.findall(rf"^def {name}\(.*?return ([^\n]*)", text, re.M | re.S) for name in names}
    lines = [f"{name} is {' '.join(returns) or 'not there'}" for name, returns in found.items()]
    return wb.show("\n".join(lines), f"upstream's source, PyTorch {version}")


def timed_shape() -> tuple[int, int]:
    """A matrix that is too large for this machine's caches. An H100's hold 50 MB."""
    return (8192, 8192) if current_device().kind == "cuda" else (4096, 4096)


def compare_times(repeats: int = 7, **launches: Launch) -> Picture:
    """Time whole grids on real memory, after a warm-up. They take turns, so a busy machine slows all."""
    rounds = [[time_launch(launch) for launch in launches.values()] for _ in range(repeats)]
    times = np.array([[run.seconds * 1e3 for run in runs] for runs in rounds]).T
    verdict = f"Kernel time of {' and '.join(launches)}: the median of {repeats} runs, and each run"
    alt, medians, scale = "A bar for each median time.", np.median(times, axis=1), 470 / times.max()
    picture = Picture(verdict, None, origin(*rounds[0]), height=80 + 44 * len(launches), alt=alt)
    for i, (name, median) in enumerate(zip(launches, medians, strict=True)):
        y = 72 + 44 * i
        picture.text(110, y, name, align="right")
        picture.box(120, y - 12, median * scale, 24, Colour.PALE_BLUE)
        picture.dots(120 + times[i] * scale, [y] * repeats, True, size=5, colour=Colour.BLUE)
        picture.text(610, y, f"{median:.3g} ms  ({median / medians[0]:.2f} ×)")
    return picture


def _task(grid: Callable[[int], int], reference: Callable[..., Any], starter: str) -> Any:
    """An exercise on an n x n matrix. Whole grids run, so any way of indexing is judged fairly."""

    def launch(kernel: Kernel, n: int, rng: np.random.Generator) -> Launch:
        is_plain = n in SIZES_OF_ONES  # ones make a first mistake easy to read
        # The same rows as columns are watched, so the sample has the matrix's diagonal and first column.
        lines = spread(0, n - 1, 24) if is_plain else rng.integers(n, size=24)
        lines = np.union1d(lines, [0, 1, n - 2, n - 1])
        watch = lines[:, None] * n + lines
        fill = np.ones_like(watch) if is_plain else rng.integers(1, 4000, watch.shape) / 4
        return Launch(kernel, grid(n), 128, [Buffer("float32", (n, n), fill, watch), n])

    sizes = [*SIZES_OF_ONES, range(1026, 46342), range(65538, 70000)]
    return wb.exercise(reference, sizes, launch, spare=2 * 70_000, starter=starter)  # two rows


check_diagonal = _task(lambda n: cdiv(n, 128), lambda matrix, n: np.fill_diagonal(matrix, 0), "7116eb")
check_first_column = _task(lambda n: 8, lambda matrix, n: matrix + (np.arange(len(matrix)) == 0), "c9339d")
check_fewest_rows = wb.exercise(2**32 // 1004 + 1)

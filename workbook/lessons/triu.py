"""Lesson 01: pictures of a masked matrix, and the checks of its exercises."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from truesize import Buffer, Kernel, Launch, Run, cdiv, run, time_launch
from workbook.display import drawings
from workbook.display import picture as paint
from workbook.display.exercise import Exercise, exercise
from workbook.display.explore import explore as slider
from workbook.display.explorer import Explorer
from workbook.display.judges import overflow_in
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import Text, origin, show
from workbook.lessons.triu_survey import ZOOM_SHAPE, LaunchCell, Survey, spread, survey
from workbook.lessons.triu_wrap import draw_wrap

__all__ = [
    "check_diagonal",
    "check_fewest_rows",
    "check_first_column",
    "compare_times",
    "draw",
    "explore",
    "explore_wrap",
    "first_wrong",
]

TILES = [
    Tile("kept", paint.BLUE),
    Tile("set to 0", paint.LIGHT),
    Tile("wrong", paint.RED, "x"),
    Tile("not judged", paint.PALE_AMBER, ".", paint.AMBER),
]
SIZE = Size(
    "n",
    boundaries=[65537],
    reports={"46,341 (just past 2³¹)": 46341, "65,537 (#136211)": 65537, "100,000 (#136611)": 100_000},
    largest=740_000,
    why_largest="soon after, the grid passes CUDA's limit",
)
SIZES_OF_ONES = (5, 300, 1025, 46342, 65536, 65537, 70000)


def explore(launch: LaunchCell, kernel: Kernel, **options: Any) -> Explorer:
    """A slider over the side of a square matrix. `options` go to the launch cell."""
    return slider(functools.partial(draw, launch, kernel, **options), SIZE, still=100_000)


def explore_wrap(launch: LaunchCell, kernel: Kernel) -> Explorer:
    """A slider over the side of the matrix, which shows where threads write."""
    return slider(functools.partial(draw_wrap, launch, kernel), replace(SIZE, start=100_000), still=100_000)


def draw(launch: LaunchCell, kernel: Kernel, n: int, **options: Any) -> Picture:
    """The n x n matrix after a run, sampled all over and magnified where it first goes wrong."""
    seen = survey(launch, kernel, (n, n), **options)
    alt = "Samples of the whole matrix, and a magnified patch, with wrong elements crossed."
    picture = Picture(f"n = {n} is {seen.finding}", seen.right, seen.run.where, alt=alt)
    _draw_sample(picture, seen, n)
    _draw_zoom(picture, seen)
    picture.legend(430, 302, TILES[:3] if seen.right is not None else [*TILES[:2], TILES[3]], across=120)
    return picture


def _draw_sample(picture: Picture, seen: Survey, n: int) -> None:
    left, top, side = 96, 74, 240
    kinds = seen.sample.kinds
    cell = side // len(kinds) // 2 * 2
    side = cell * len(kinds)
    picture.text(left, 57, f"{len(kinds)} × {len(kinds)} samples of the matrix", bold=True)
    picture.cells(left, top, kinds, TILES, cell, cell)
    picture.box(left, top, side, side, edgecolor=paint.GREY)
    picture.text(
        12, 338, f"{n * n:,} elements, {paint.bytes_in_words(seen.nbytes)}", size=13, colour=paint.GREY
    )
    y = top + side * (seen.zoom.rows.mean() + 0.5) / n
    x = left + side * (seen.zoom.cols.mean() + 0.5) / n
    width, height = (max(12, side * len(axis) / n) for axis in (seen.zoom.cols, seen.zoom.rows))
    for colour, thickness in ((paint.PAPER, 4), (paint.INK, 2)):
        picture.box(x - width / 2, y - height / 2, width, height, edgecolor=colour, linewidth=thickness)
    picture.text(left - 10, top + 8, "row 0", size=14, align="right")
    picture.text(left - 10, top + side - 8, f"{n - 1:,}", size=14, align="right")


def _draw_zoom(picture: Picture, seen: Survey) -> None:
    left, top, cell = 430, 74, 30
    rows, cols = seen.zoom.rows, seen.zoom.cols
    title = (
        "□ magnified: the first wrong element found" if seen.first_wrong else "□ magnified: the last corner"
    )
    picture.text(left, 57, title, bold=True)
    picture.cells(left, top, seen.zoom.kinds, TILES, cell, cell)
    for i, row in enumerate(rows):
        is_first = seen.first_wrong is not None and row == seen.first_wrong[0]
        picture.text(left - 8, top + cell * (i + 0.5), f"{row:,}", size=14, align="right", bold=is_first)
    below = top + cell * len(rows) + 14
    picture.text(left, below, f"column {cols[0]:,}", size=14)
    if len(cols) == ZOOM_SHAPE[1]:
        picture.text(left + cell * len(cols), below, f"{cols[-1]:,}", size=14, align="right")


def first_wrong(launch: LaunchCell, kernel: Kernel, *shapes: tuple[int, int], dtypes: Any = None) -> Text:
    """The first wrong element that a sample of the matrix shows, for each shape and dtype."""
    cases = [(shape, dtype) for shape in shapes for dtype in dtypes or ["float32"]]
    names = [f"{rows} x {cols} {dtype}" for (rows, cols), dtype in cases]
    surveys = [survey(launch, kernel, shape, dtype=dtype) for shape, dtype in cases]
    lines = [f"{name:{max(map(len, names))}}  {s.finding}" for name, s in zip(names, surveys, strict=True)]
    return show("\n".join(lines), *(seen.run for seen in surveys), "a sample of the elements")


def compare_times(repeats: int = 7, **launches: Launch) -> Picture:
    """Time whole grids on real memory, after a warm-up. They take turns, so a busy machine slows all."""
    runs: dict[str, list[Run]] = {name: [] for name in launches}
    for _ in range(repeats):
        for name, launch in launches.items():
            runs[name].append(time_launch(launch))
    times = {name: [each.seconds * 1e3 for each in group] for name, group in runs.items()}
    where = origin(*(group[0] for group in runs.values()))
    verdict = f"Kernel time of {' and '.join(launches)}: the median of {repeats} runs, and each run"
    picture = Picture(verdict, None, where, height=80 + 44 * len(launches), alt="A bar for each median time.")
    medians = {name: statistics.median(values) for name, values in times.items()}
    baseline, slowest = next(iter(medians.values())), max(map(max, times.values()))
    right = 120 + 470 * max(medians.values()) / slowest  # so that the slowest single run still fits
    x = drawings.bars(picture, 72, medians, lambda _: "", left=120, right=right, step=44)
    for i, (name, values) in enumerate(times.items()):
        y = 72 + 44 * i
        picture.line(
            [x(value) for value in values], [y] * repeats, paint.BLUE, linestyle="", marker="o", ms=5
        )
        picture.text(610, y, f"{medians[name]:.3g} ms  ({medians[name] / baseline:.2f} ×)")
    return picture


def _task(grid: Callable[[int], int], expected: Callable[..., np.ndarray], starter: str) -> Exercise:
    """An exercise on an n x n matrix. Whole grids run, so any way of indexing is judged fairly."""

    def judge(answer: Kernel, n: int, rng: np.random.Generator) -> str | None:
        # The listed sizes hold ones, which makes a first mistake easy to read.
        # Two spare rows follow the matrix, to catch a missing bounds test.
        is_plain = n in SIZES_OF_ONES
        edges = np.union1d(
            spread(0, n - 1, 24) if is_plain else rng.integers(n, size=24), [0, 1, n - 2, n - 1, n]
        )
        row, col = np.meshgrid([*edges, n + 1], edges[:-1], indexing="ij")
        before = np.ones_like(row) if is_plain else rng.integers(1, 1000, row.shape)
        job = Launch(answer, grid(n), 128, [Buffer("float32", (n + 2) * n, before, row * n + col), n])
        [got] = run(job).outputs
        wanted = np.where(row < n, expected(before, row, col), before)
        for at in map(tuple, np.argwhere(got != wanted)):
            outside = ", past the end of the matrix," if row[at] >= n else ""
            return f"row {row[at]}, column {col[at]}{outside} holds {got[at]:g} but should hold {wanted[at]}."
        return None if is_plain else overflow_in(job)

    sizes = [*SIZES_OF_ONES, range(1026, 46342), range(65538, 70000)]
    return exercise(cases=sizes, judge=judge, starter=starter)


check_diagonal = _task(
    lambda n: cdiv(n, 128), lambda x, row, col: np.where(row == col, 0, x), starter="7116eb"
)
check_first_column = _task(lambda n: 8, lambda x, row, col: np.where(col == 0, x + 1, x), starter="c9339d")
check_fewest_rows = exercise(2**32 // 1004 + 1)

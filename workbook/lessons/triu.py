"""Lesson 01: pictures of a masked matrix, and the checks of its exercises."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import Text, origin, show
from workbook.engine.device import run
from workbook.launch import Buffer, Launch, Run, cdiv
from workbook.lessons.triu_survey import ZOOM_SHAPE, LaunchCell, Survey, spread, survey

__all__ = ["check_diagonal", "check_first_column", "compare_times", "draw", "explore", "first_wrong"]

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


def explore(launch: LaunchCell, kernel: Kernel, **options: Any) -> Explorer:
    """A slider over the side of a square matrix. `options` go to the launch cell."""
    return Explorer(functools.partial(draw, launch, kernel, **options), SIZE, still=(100_000,))


def draw(launch: LaunchCell, kernel: Kernel, n: int, **options: Any) -> Picture:
    """The n x n matrix after a run, sampled all over and magnified where it first goes wrong."""
    seen = survey(launch, kernel, (n, n), **options)
    picture = Picture(f"n = {n} is {seen.finding}", seen.right, seen.run.where)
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
    title = "□ magnified: the first wrong element" if seen.first_wrong else "□ magnified: the last corner"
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
    """Where triu first goes wrong, for each shape and dtype."""
    cases = [(shape, dtype) for shape in shapes for dtype in dtypes or ["float32"]]
    names = [f"{rows} x {cols} {dtype}" for (rows, cols), dtype in cases]
    surveys = [survey(launch, kernel, shape, dtype=dtype) for shape, dtype in cases]
    lines = [f"{name:{max(map(len, names))}}  {s.finding}" for name, s in zip(names, surveys, strict=True)]
    return show("\n".join(lines), *(seen.run for seen in surveys))


def compare_times(repeats: int = 7, **launches: Launch) -> Picture:
    """Time whole grids, taking turns so that a busy machine slows them alike."""
    runs: dict[str, list[Run]] = {name: [] for name in launches}
    for _ in range(repeats):
        for name, launch in launches.items():
            runs[name].append(run(replace(launch, blocks=None)))
    times = {name: [each.seconds * 1e3 for each in group] for name, group in runs.items()}
    where = origin(*(group[0] for group in runs.values()))
    verdict = f"Kernel time of {' and '.join(launches)}: the median of {repeats} runs, and each run"
    picture = Picture(verdict, None, where, height=80 + 44 * len(launches))
    scale = 470 / max(map(max, times.values()))
    baseline = statistics.median(next(iter(times.values())))
    for i, (name, values) in enumerate(times.items()):
        y, median = 72 + 44 * i, statistics.median(values)
        picture.text(110, y, name, align="right", mono=True)
        picture.box(120, y - 14, median * scale, 28, paint.PALE_BLUE)
        picture.line(
            120 + np.array(values) * scale, [y] * repeats, paint.BLUE, linestyle="", marker="o", ms=5
        )
        picture.text(610, y, f"{median:.3g} ms  ({median / baseline:.2f} ×)")
    return picture


@dataclass(frozen=True)
class Task:
    """An exercise on an n x n matrix of ones. Whole grids run, so any way of indexing is judged fairly."""

    grid: Callable[[int], int]
    expected: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def check(self, answer: Kernel) -> Text:
        sizes = (5, 300, 1025, 46342, 65536, 65537, 70000)
        return grade(answer, [(f"n = {n}", n) for n in sizes], functools.partial(self._fault, answer))

    def _fault(self, answer: Kernel, n: int) -> str | None:
        # A spare row after the matrix catches a missing bounds test.
        edges = np.union1d(spread(0, n - 1, 24), [1, n - 2, n])
        row, col = np.meshgrid(edges, edges[:-1], indexing="ij")
        matrix = Buffer("float32", (n + 1) * n, fill=1, watch=row * n + col)
        [got] = run(Launch(answer, self.grid(n), 128, [matrix, n])).outputs
        wanted = np.where(row < n, self.expected(row, col), 1)
        for at in map(tuple, np.argwhere(got != wanted)):
            outside = ", past the end of the matrix," if row[at] == n else ""
            return f"row {row[at]}, column {col[at]}{outside} holds {got[at]:g} but should hold {wanted[at]}."
        return None


def check_diagonal(answer: Kernel) -> Text:
    return Task(lambda n: cdiv(n, 128), lambda row, col: np.where(row == col, 0, 1)).check(answer)


def check_first_column(answer: Kernel) -> Text:
    return Task(lambda n: 8, lambda row, col: np.where(col == 0, 2, 1)).check(answer)

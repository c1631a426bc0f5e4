"""Lesson 01: look at a few thousand elements of a huge matrix after a run, and find the first wrong one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from truesize import InputError, Kernel, Launch, Run, run
from workbook.drawing import chosen_blocks_suffice

LaunchCell = Callable[..., Launch]  # the notebook's launch(kernel, shape, row, col, ...)

SAMPLES = 40
ZOOM_SHAPE = (6, 12)
KEPT, ZEROED, WRONG, NOT_JUDGED = range(4)


class Patch(NamedTuple):
    rows: np.ndarray
    cols: np.ndarray
    kinds: np.ndarray


class Survey(NamedTuple):
    sample: Patch
    zoom: Patch
    first_wrong: tuple[int, int] | None
    right: bool | None
    run: Run
    nbytes: int

    @property
    def finding(self) -> str:
        if self.right is None:
            return "not judged: this kernel indexes another way, so run the whole grid"
        if self.first_wrong:
            return "wrong from row {}, column {}".format(*self.first_wrong)
        return "right in every element sampled"


def spread(first: int, last: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced integers, both ends included."""
    return np.unique(np.linspace(first, last, count).round().astype("int64"))


def survey(launch: LaunchCell, kernel: Kernel, shape: tuple[int, int], **options: Any) -> Survey:
    rows, cols = shape
    if not all(isinstance(size, int | np.integer) and size >= 1 for size in shape):
        raise InputError(f"The numbers of rows and columns must be whole numbers, 1 or more, not {shape}.")
    options = {"upper": True, "k": 1, **options, "fill": 1}

    def launch_at(row: np.ndarray, col: np.ndarray, shape: tuple[int, int] = shape) -> Launch:
        return launch(kernel, shape, *np.broadcast_arrays(row, col), **options)

    def kinds(result: Run, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        keep = col - row >= options["k"] if options["upper"] else col - row <= options["k"]
        return np.where(result.outputs[0] != keep, WRONG, np.where(keep, KEPT, ZEROED))

    def is_wrong(row: np.ndarray, col: np.ndarray) -> np.ndarray:
        return kinds(run(launch_at(row, col), "cpu"), row, col) == WRONG

    # Quick runs decide where to look. One last run, on the GPU if there is one, decides what is shown.
    focus_row, focus_col = _locate(is_wrong, rows, cols) or (rows, cols)
    axes = [
        (spread(0, rows - 1, SAMPLES), spread(0, cols - 1, SAMPLES)),
        (_around(focus_row, ZOOM_SHAPE[0], rows), _around(focus_col, ZOOM_SHAPE[1], cols)),
    ]
    row = np.concatenate([np.repeat(r, len(c)) for r, c in axes])
    col = np.concatenate([np.tile(c, len(r)) for r, c in axes])
    final = launch_at(row, col)
    result = run(final)
    seen = kinds(result, row, col)

    wrong = seen == WRONG
    first = min(zip(row[wrong].tolist(), col[wrong].tolist(), strict=True), default=None)
    right: bool | None = first is None
    few = spread(0, 599, 7)  # of the rows and columns of a matrix that can run whole
    if first and not (result.whole_grid or chosen_blocks_suffice(launch_at(few[:, None], few, (600, 600)))):
        first, right, seen = None, None, np.where(wrong, NOT_JUDGED, seen)
    parts = np.split(seen, [len(axes[0][0]) * len(axes[0][1])])
    sample, zoom = (Patch(r, c, part.reshape(len(r), -1)) for (r, c), part in zip(axes, parts, strict=True))
    return Survey(sample, zoom, first, right, result, final.buffers[0].nbytes)


def _around(middle: int, count: int, size: int) -> np.ndarray:
    start = max(0, min(middle - count // 2, size - count))
    return np.arange(start, min(start + count, size))


def _locate(is_wrong: Callable[..., np.ndarray], rows: int, cols: int) -> tuple[int, int] | None:
    """The first wrong row, and then the first wrong column in it."""

    def telling_columns(row: Any) -> np.ndarray:
        """Four columns for each row. Both triu and tril must change one of them, so a missed row shows."""
        first, diagonal, beside, last = np.broadcast_arrays(0, row, row + 1, cols - 1)
        return np.stack([first, diagonal, beside, last], axis=-1).clip(max=cols - 1)

    def row_is_wrong(row: np.ndarray) -> Any:
        return is_wrong(row[:, None], telling_columns(row)).any(axis=1)

    row = _first(row_is_wrong, rows, suspects=np.arange(max(rows - 4, 0), rows))
    if row is None:
        return None
    return row, _first(lambda col: is_wrong(row, col), cols, suspects=telling_columns(row)) or 0


def _first(test: Callable[[np.ndarray], np.ndarray], count: int, suspects: np.ndarray) -> int | None:
    """The first number below `count` that passes. It is a bisection, but each run tests 64 numbers."""
    tried = np.union1d(spread(0, count - 1, 64), suspects)
    while (passes := test(tried)).any():
        first = passes.argmax()
        if first == 0 or tried[first - 1] == tried[first] - 1:  # nothing untried lies just before it
            return int(tried[first])
        tried = spread(tried[first - 1], tried[first], 64)
    return None

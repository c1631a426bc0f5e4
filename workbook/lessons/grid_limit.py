"""Lesson 09: the picture of a grid beside CUDA's limits, and the exercises' checks."""

import functools
from collections.abc import Callable

import numpy as np

import truesize
from truesize import Buffer, Crash, Kernel, Launch, Run, cdiv
from workbook.display import drawings
from workbook.display import picture as paint
from workbook.display.exercise import exercise
from workbook.display.explore import explore as slider
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture
from workbook.display.size import Size
from workbook.display.text import Text, show

__all__ = ["attempt", "check_boundary", "check_spread", "check_test", "explore"]

LIMIT = Launch.GRID_LIMITS[2]
BATCH = Size("batch", [LIMIT + 1], {"The report": 65_536}, largest=2**20)


def attempt(launch: Callable[..., Launch], **sizes: int) -> Text:
    """Run `launch(**sizes)`, a copy from its first buffer to its second, and say how it went."""
    at = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    try:
        run = truesize.run(launch(**sizes))
    except Crash as crash:
        return show(f"{at}: the kernel crashes", crash.reason, right=False)
    verdict, right = _judge(run)
    return show(f"{at}: {verdict}", _origin(run), right=right)


def _judge(run: Run) -> tuple[str, bool]:
    x, out = run.outputs
    copied = f"{np.count_nonzero(out == x)} of {x.size} sampled elements copied"
    return f"{'refused' if run.error else 'launched'}, with {copied}", np.array_equal(out, x)


def _origin(run: Run) -> str:
    return f"{run.error}, from {run.where}" if run.error else run.where


def explore(launch: Callable[..., Launch], kernel: Kernel) -> Explorer:
    return slider(functools.partial(draw, launch, kernel), BATCH)


def draw(launch: Callable[..., Launch], kernel: Kernel, batch: int) -> Picture:
    job = launch(kernel, batch)
    run = truesize.run(job)
    verdict, right = _judge(run)
    alt = "The blocks asked for and allowed along x, y and z. Below, the last entries of x and of out."
    picture = Picture(f"batch = {batch}: {verdict}", right, _origin(run), alt=alt)

    for row, (name, asked, limit) in enumerate(zip("xyz", job.grid, Launch.GRID_LIMITS, strict=True)):
        y = 82 + 44 * row
        axis = drawings.log_axis(picture, y, 2**32, None if name == "z" else {}, left=90, right=640)
        axis.span(1, limit, paint.PALE_GREEN, f"up to {limit:,} blocks")
        axis.span(limit, 2**32, paint.PALE_RED, hatch="//")
        colour, marker = (paint.GREEN, "o") if asked <= limit else (paint.RED, "X")
        picture.line([axis.x(asked)], [y - 12], colour, marker=marker, ms=15)
        picture.text(12, y - 12, f"grid.{name}", bold=True)
        picture.text(654, y - 12, f"asks for {asked:,}", colour=colour, bold=asked > limit)

    x, out = run.outputs
    for y, label in ((228, "entry"), (260, "x"), (298, "out")):
        picture.text(12, y, label, bold=True)
    for column, (wanted, got) in enumerate(zip(x[-8:], out[-8:], strict=True)):
        left = 90 + 88 * column
        picture.text(left + 42, 228, f"{batch - len(x[-8:]) + column:,}", 14, paint.GREY, "center")
        picture.box(left, 244, 84, 32, paint.PALE_BLUE)
        picture.text(left + 42, 260, f"{wanted:g}", align="center")
        picture.box(left, 282, 84, 32, paint.PALE_GREEN if got == wanted else paint.PALE_RED)
        picture.text(left + 42, 298, f"{got:g}" if got == wanted else f"✗ {got:g}", align="center")
    return picture


# ---- The exercises

COPY = Kernel("__global__ void copy(const double* x, double* out) { out[blockIdx.z] = x[blockIdx.z]; }")


def _frame_is_refused(side: int) -> bool:
    batch = max(2 * (side // 8) ** 2, 1)
    buffers = [Buffer("float64", batch, watch=[0]) for _ in range(2)]
    return bool(truesize.run(Launch(COPY, (1, 1, batch), 1, buffers, blocks=[0], check=False)).error)


def _spread_launch(kernel: Kernel, batch: int, rng: np.random.Generator) -> Launch:
    layers = cdiv(batch, LIMIT)
    grid = (1, cdiv(batch, layers), layers)
    entries = np.unique([0, *rng.integers(batch, size=5), batch - 1])
    watch = entries[:, None] * 256 + np.arange(256)
    x = Buffer("int32", batch * 256, rng.integers(1000, size=watch.shape), watch)
    return Launch(kernel, grid, 256, [x, batch], blocks=[*entries, grid[1] * layers - 1])


def _copier(fault: str) -> Callable[[np.ndarray, np.ndarray], None]:
    """A copy in chunks that is right, but for the one fault that is named."""

    def copy(x: np.ndarray, out: np.ndarray) -> None:
        chunk = len(x) if fault == "one launch" else LIMIT
        launches = cdiv(len(x), chunk)
        if fault == "too few":
            launches = max(len(x) // chunk, 1)
        if fault == "too many":
            launches = len(x) // chunk + 1
        for first in range(0, launches * chunk, chunk):
            target = out[first : first + chunk]
            source = x[0 if fault == "same source" else first :][: len(target)]
            wide = "float64" if x.dtype.kind == "f" else "int64"  # the kernel moves 8 bytes as they are
            buffers = [Buffer(part.astype(wide).view("float64")) for part in (source, target)]
            launch = Launch(COPY, (1, 1, len(target)), 1, buffers, check=fault != "one launch")
            target[:] = truesize.run(launch).outputs[1].view(wide)

    return copy


check_boundary = exercise(breaks=_frame_is_refused)
check_spread = exercise(
    lambda x, batch: x + 1,
    [range(2, 1000), LIMIT, 65_537, range(100_001, 130_000, 2), range(2**24 + 1, 30_000_000)],
    _spread_launch,
    starter="e90892",
)
check_test = exercise(
    _copier("none"),
    broken={
        "it launches once, and ignores the error": _copier("one launch"),
        "it leaves out a last chunk that is not full": _copier("too few"),
        "every chunk reads from the start of x": _copier("same source"),
        "after a last chunk that is exactly full, it launches an empty one and raises": _copier("too many"),
    },
    starter="a6d98e",
)

"""Lesson 09: the picture of a grid beside CUDA's limits, and the exercises' checks."""

from collections.abc import Callable

import numpy as np

import workbook as wb
from truesize import Buffer, Crash, Kernel, Launch, Run, cdiv
from workbook.drawing import (
    INKS,
    Colour,
    Grid,
    Observation,
    Picture,
    Ruler,
    Strip,
    Tile,
    observe,
    power_ticks,
    slider,
)

__all__ = ["attempt", "check_boundary", "check_spread", "check_test", "draw_idea", "explore"]

LIMIT = Launch.GRID_LIMITS[2]
BATCH = wb.Size("batch", [LIMIT + 1], {"The report": 65_536}, largest=2**20)


def attempt(launch: Callable[..., Launch], **sizes: int) -> Observation:
    """Run `launch(**sizes)`, a copy from its first buffer to its second, and say how it went."""
    at = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    return observe(launch(**sizes), _judge, f"{at}: ")


def _judge(run: Run) -> tuple[str, bool]:
    x, out = run.outputs
    copied = f"{np.count_nonzero(out == x)} of {x.size} sampled elements copied"
    return f"{'refused' if run.error else 'launched'}, with {copied}", np.array_equal(out, x)


def draw_idea(batch: int = 5, heads: int = 8) -> Picture:
    alt = "A table of blocks, with a column for each head and a row for each entry of the batch."
    title = f"The grid (1, {heads}, {batch}): one block for each head of each entry"
    picture = Picture(title, None, "a diagram", height=290, alt=alt)
    rows, cols = {z: f"z = {z}" for z in range(batch)}, {y: f"y = {y}" for y in range(heads)}
    blocks = Grid(np.zeros((batch, heads)), [Tile("", Colour.PALE_BLUE)], (76, 36), rows, cols, gap=10)
    picture.add(blocks, left=120)
    for z, y in np.ndindex(batch, heads):
        picture.text(blocks.x(y), blocks.y(z), f"x[{z}, {y}]", 14, align="center")
    picture.text(120, 270, "A larger batch adds rows, along z.", 14, bold=True)
    return picture


def draw(launch: Callable[..., Launch], kernel: Kernel, batch: int) -> Picture:
    job = launch(kernel, batch)
    seen = observe(job, _judge, f"batch = {batch}: ")
    if not seen.outputs:
        raise Crash(seen.where)
    alt = "The blocks asked for and allowed along x, y and z. Below, the last entries of x and of out."
    picture = Picture(seen.verdict, seen.right, seen.where, alt=alt)
    for name, asked, limit in zip("xyz", job.grid, Launch.GRID_LIMITS, strict=True):
        ticks, fits = power_ticks(2**32) if name == "z" else {}, asked <= limit
        axis = picture.add(Ruler(1, 2**32, ticks, 40, f"grid.{name}", is_log=True), left=90, right=640)
        axis.span(1, limit, Colour.PALE_GREEN, f"up to {limit:,} blocks")
        axis.span(limit, 2**32, Colour.PALE_RED, hatch="//")
        picture.dots([axis.x(asked)], [axis.y - 12], fits, size=15)
        picture.text(654, axis.y - 12, f"asks for {asked:,}", colour=INKS[fits], bold=not fits)
    x, out = (output[-8:] for output in seen.outputs)
    entries = [f"{entry:,}" for entry in range(batch - len(x), batch)]
    lines = {"entry": entries, "x": [f"{value:g}" for value in x], "out": [f"{value:g}" for value in out]}
    picture.add(Strip(lines, (out == x).tolist(), gap=20), left=90)
    return picture


explore = slider(draw, BATCH)

COPY = Kernel("__global__ void copy(const double* x, double* out) { out[blockIdx.z] = x[blockIdx.z]; }")


def _frame_is_refused(side: int) -> bool:
    batch = max(2 * (side // 8) ** 2, 1)
    buffers = [Buffer("float64", batch, watch=[0]) for _ in range(2)]
    return bool(wb.run(Launch(COPY, (1, 1, batch), 1, buffers, blocks=[0], check=False)).error)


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
            target[:] = wb.run(launch).outputs[1].view(wide)

    return copy


check_boundary = wb.exercise(breaks=_frame_is_refused)
check_spread = wb.exercise(
    lambda x, batch: x + 1,
    [range(2, 1000), LIMIT, 65_537, range(100_001, 130_000, 2), range(2**24 + 1, 30_000_000)],
    _spread_launch,
    starter="e90892",
)
check_test = wb.exercise(
    _copier("none"),
    broken={
        "it launches once, and ignores the error": _copier("one launch"),
        "it leaves out a last chunk that is not full": _copier("too few"),
        "every chunk reads from the start of x": _copier("same source"),
        "after a last chunk that is exactly full, it launches an empty one and raises": _copier("too many"),
    },
    starter="a6d98e",
)

"""Notebook 00: what this machine will use, and a picture of a wrap."""

import functools
from collections.abc import Callable

import numpy as np

from workbook import needs
from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.engine import device
from workbook.launch import Buffer, Launch, Run

__all__ = ["draw", "explore", "machine"]

SPAN = 2**34
SIZE = Size(
    "n",
    boundaries=[2**31, 2**32],
    reports={"2³¹ (lesson 03)": 2**31, "2³² + 1 (lesson 04)": 2**32 + 1, "100,000² (lesson 01)": 10**10},
    smallest=0,
    largest=SPAN,
    why_largest="that is where the picture ends",
)
TYPES = (("int", paint.RED, "-"), ("unsigned", paint.BLUE, "--"), ("int64_t", paint.GREY, ":"))
BIT_TILES = [Tile("0", paint.LIGHT), Tile("1", paint.BLUE), Tile("1, lost", paint.RED, "x")]
SELF_TEST = Kernel("__global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }", "self-test")


def machine() -> Picture:
    """Run a tiny kernel, and say where it ran and why."""
    run = device.run(Launch(SELF_TEST, 1, 4, [Buffer("int32", 4, "arange")]))
    works = run.outputs[0].tolist() == [0, 1, 4, 9]
    picture = Picture(
        f"A test kernel gave the {'right' if works else 'wrong'} answer", works, run.where, height=180
    )
    chosen = device.current()
    rows = {
        "Kernels run on": f"the {chosen.name}",
        "because": chosen.reason,
        "Cells that need TVM": "are skipped" if needs.missing("tvm") else "will run",
        "Cells that need a Mac": "are skipped" if needs.missing("mac") else "will run",
    }
    for i, (label, value) in enumerate(rows.items()):
        picture.text(190, 62 + 27 * i, label, colour=paint.GREY, align="right")
        picture.text(202, 62 + 27 * i, value, size=min(15, 1150 // len(value)), bold=i == 0)
    return picture


def explore(convert: Callable[[np.ndarray], Run]) -> Explorer:
    return Explorer(functools.partial(draw, convert), SIZE, still=(10**10,))


def draw(convert: Callable[[np.ndarray], Run], n: int) -> Picture:
    """What each type makes of n, and of a sweep of other values."""
    values = np.append(np.linspace(0, SPAN - 1, 400).astype("int64"), n)
    run = convert(values)
    stored = run.outputs[1:]
    results = [int(column[-1]) for column in stored]
    broken = [name for (name, *_), result in zip(TYPES, results, strict=True) if result != n]
    verdict = f"{n} does not fit {' or '.join(broken)}" if broken else f"{n} fits all three types"
    details = ", ".join(f"{name} {result}" for (name, *_), result in zip(TYPES, results, strict=True))
    picture = Picture(verdict, not broken, run.where, details)
    _draw_sweep(picture, values, stored)
    for i, ((name, colour, style), result) in enumerate(zip(TYPES, results, strict=True)):
        y = 68 + 62 * i
        picture.line([540, 574], [y, y], colour, linestyle=style, linewidth=2.5)
        picture.text(584, y, f"as {name}", mono=True)
        picture.text(584, y + 23, f"{'✓' if result == n else '✗'} {result:,}", size=18, bold=True)
    _draw_bits(picture, n, results[1])
    return picture


def _draw_sweep(picture: Picture, values: np.ndarray, stored: list[np.ndarray]) -> None:
    left, width, zero, height = 70, 430, 172, 88  # `height` stands for 2**32
    xs = left + width * values / SPAN
    for value, label in ((-(2**31), "−2³¹"), (0, "0"), (2**31, "2³¹"), (2**32, "2³²")):
        y = zero - height * value / 2**32
        picture.line([left, left + width], [y, y], paint.LIGHT, linewidth=1)
        picture.text(left - 8, y, label, size=14, align="right")
    for turns, label in enumerate(("n = 0", "2³²", "2 × 2³²", "3 × 2³²", "4 × 2³²")):
        picture.text(left + width * turns / 4, 234, label, size=14, align="center")
    picture.text(12, 54, "stored", size=14, colour=paint.GREY)
    picture.line([xs[-1]] * 2, [paint.TOP, 222], paint.INK, linewidth=1)
    for column, (_, colour, style) in zip(stored, TYPES, strict=True):
        ys = zero - height * (column / 2**32)
        ys[(ys < paint.TOP) | (ys > 222)] = np.nan
        picture.line(xs[:-1], ys[:-1], colour, linestyle=style, linewidth=2.5)
        picture.line(xs[-1:], ys[-1:], colour, marker="o", ms=10)


def _draw_bits(picture: Picture, n: int, kept: int) -> None:
    left, top, cell, count = 70, 262, 20, 36
    kinds = [(n >> bit & 1) * (1 if kept >> bit & 1 else 2) for bit in reversed(range(count))]
    picture.cells(left, top, [kinds], BIT_TILES, cell, 24)
    picture.box(left + (count - 32) * cell - 1, top - 2, 32 * cell, 26, edgecolor=paint.INK, linewidth=1.5)
    picture.text(left - 8, top + 11, "bits", size=14, align="right")
    picture.text(left + (count - 32) * cell, top + 40, "↑ an int reads this bit as −2³¹", size=14)
    picture.text(left + count * cell, top + 40, "the 32 bits that are kept", size=14, align="right")
    picture.legend(left, 332, BIT_TILES, across=70)

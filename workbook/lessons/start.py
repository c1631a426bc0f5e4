"""Notebook 00: what this machine will use, pictures of threads and of wraps, and two warm-up exercises."""

from collections.abc import Callable

import numpy as np

import workbook as wb
from truesize import Buffer, HostCode, Kernel, Launch, Run, cdiv, current_device
from workbook import needs
from workbook.drawing import TOP, Bits, Colour, Legend, Picture, Ruler, slider
from workbook.lessons.diagrams import draw_storage

__all__ = [
    "check_column",
    "check_sum",
    "draw",
    "draw_storage",
    "explore",
    "explore_byte",
    "explore_threads",
    "machine",
]

SPAN = 2**34
SIZE = wb.Size(
    "n",
    boundaries=[2**31, 2**32],
    reports={"2³¹ (lesson 03)": 2**31, "2³² + 1 (lesson 04)": 2**32 + 1, "100,000² (lesson 01)": 10**10},
    smallest=0,
    largest=SPAN,
    why_largest="that is where the picture ends",
)
TYPES = (("int", Colour.RED, "-"), ("unsigned", Colour.BLUE, "--"), ("int64_t", Colour.GREY, ":"))
BYTE = wb.Size("b", [6, 7], {"10": 10, "100": 100}, smallest=0, largest=255, why_largest="it is a uint8_t")
ELEMENTS = wb.Size("n", [4, 7, 10, 13, 16, 19], largest=20, why_largest="the picture ends there", start=10)
SELF_TEST = Kernel("__global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }", "self-test")


def machine() -> Picture:
    """Run a tiny kernel, and say where it ran and why."""
    run = wb.run(Launch(SELF_TEST, 1, 4, [Buffer("int32", 4, "arange")]))
    works = run.outputs[0].tolist() == [0, 1, 4, 9]
    verdict = f"A test kernel gave the {'right' if works else 'wrong'} answer"
    picture = Picture(verdict, works, run.where, height=206)
    chosen = current_device()
    rows = {"Kernels run on": f"the {chosen.name}", "because": chosen.reason}
    for need, name in (("tvm", "TVM"), ("triton", "Triton"), ("mac", "a Mac")):
        rows[f"Cells that need {name}"] = "are skipped" if needs.missing(need) else "will run"
    for i, (label, value) in enumerate(rows.items()):
        picture.text(190, 62 + 27 * i, label, colour=Colour.GREY, align="right")
        picture.text(202, 62 + 27 * i, value, size=min(15, 1150 // len(value)), bold=i == 0)
    return picture


def _draw_byte(byte: HostCode, b: int) -> Picture:
    got, true = byte.add(250, b), 250 + b
    alt = "The bits of the true sum and of the result, and both on a ruler."
    picture = Picture(f"250 + {b} gives {got}", got == true, "CPU", height=290, alt=alt)
    kept = None if got == true else range(8)
    for name, value in ((f"the true sum, {true}", true), (f"the result, {got}", got)):
        bits = picture.add(Bits(int(value), 9, kept, name=name, gap=4), left=240, right=600)
    for place in range(9):
        picture.text(bits.x(place), 120, str(2**place), 14, Colour.GREY, "center")
    axis = picture.add(Ruler(0, 512, {tick: str(tick) for tick in (0, 128, 255, 384, 512)}, room=124))
    picture.add(*(Legend([tile], gap=8) for tile in Bits.TILES[2:]), top=41, left=620)
    axis.span(0, 255, Colour.PALE_BLUE, "what eight bits hold")
    if got == true:
        axis.mark(true, str(true))
    else:
        axis.jump(true, got, f"{true} becomes {got}")
    return picture


def _draw_threads(sign: Callable[[int], Launch], n: int) -> Picture:
    """The grid above the array, with a line from each element to the thread that signed it."""
    launch = sign(n)
    run = wb.run(launch)
    blocks, threads = (output.tolist() for output in run.outputs)
    verdict = f"Element {n - 1} goes to block {blocks[-1]}, thread {threads[-1]}"
    alt = "Blocks of threads, above the array's elements."
    picture = Picture(verdict, None, run.where, height=250, alt=alt)
    per_block, count = launch.block_threads, min(launch.block_count, 20)
    width = min(700 / (count * per_block), 50)
    for y, label in ((104, "threadIdx.x"), (192, "element")):
        picture.text(98, y, label, 14, align="right")
    for block in range(count):
        left = 108 + block * per_block * width
        picture.box(left + 1, 52, per_block * width - 2, 74, Colour.LIGHT, edgecolor=Colour.GREY)
        picture.text(left + per_block * width / 2, 68, f"block {block}", align="center", bold=True)
        for thread in range(min(per_block, 32)):
            is_busy = (block, thread) in zip(blocks, threads, strict=True)
            x = left + thread * width
            picture.box(x + 4, 88, width - 8, 32, Colour.PALE_BLUE if is_busy else Colour.PAPER)
            picture.text(x + width / 2, 104, str(thread), align="center")
            if not is_busy and width > 30:
                picture.text(x + width / 2, 138, "idle", 13, Colour.GREY, "center")
    for i, (block, thread) in enumerate(zip(blocks, threads, strict=True)):
        x = 108 + (i + 0.5) * width
        picture.box(x - width / 2, 176, width, 32, Colour.PAPER, edgecolor=Colour.INK)
        picture.text(x, 192, str(i), align="center")
        if block >= 0:
            picture.arrow([108 + (block * per_block + thread + 0.5) * width, x], [120, 170], Colour.BLUE)
    return picture


def draw(convert: Callable[[np.ndarray], Run], n: int) -> Picture:
    """What each type makes of n, and of a sweep of other values."""
    values = np.append(np.linspace(0, SPAN - 1, 400).astype("int64"), n)
    run = convert(values)
    stored = run.outputs[1:]
    results = [int(column[-1]) for column in stored]
    broken = [name for (name, *_), result in zip(TYPES, results, strict=True) if result != n]
    verdict = f"{n} does not fit {' or '.join(broken)}" if broken else f"{n} fits all three types"
    details = ", ".join(f"{name} {result}" for (name, *_), result in zip(TYPES, results, strict=True))
    alt = "What each type stores as n grows, and the bits of n."
    picture = Picture(verdict, not broken, run.where, details, alt=alt)
    _draw_sweep(picture, values, stored)
    for i, ((name, colour, style), result) in enumerate(zip(TYPES, results, strict=True)):
        y = 68 + 62 * i
        picture.line([540, 574], [y, y], colour, linestyle=style, linewidth=2.5)
        picture.text(584, y, f"as {name}", mono=True)
        picture.text(584, y + 23, f"{'✓' if result == n else '✗'} {result:,}", size=18, bold=True)
    bits = picture.add(Bits(n, 36, kept=range(32), name="bits"), top=260, left=70, right=790)
    picture.text(bits.x(31) - 7, 300, "↑ an int reads this bit as −2³¹", 14)
    picture.text(790, 300, "the 32 bits that are kept", 14, align="right")
    picture.add(Legend(Bits.TILES[2:], gap=32), left=70)
    return picture


def _draw_sweep(picture: Picture, values: np.ndarray, stored: list[np.ndarray]) -> None:
    left, width, zero, height = 70, 430, 172, 88  # `height` stands for 2**32
    xs = left + width * values / SPAN
    for value, label in ((-(2**31), "−2³¹"), (0, "0"), (2**31, "2³¹"), (2**32, "2³²")):
        y = zero - height * value / 2**32
        picture.line([left, left + width], [y, y], Colour.LIGHT, linewidth=1)
        picture.text(left - 8, y, label, size=14, align="right")
    for turns, label in enumerate(("n = 0", "2³²", "2 × 2³²", "3 × 2³²", "4 × 2³²")):
        picture.text(left + width * turns / 4, 234, label, size=14, align="center")
    picture.text(12, 54, "stored", size=14, colour=Colour.GREY)
    picture.line([xs[-1]] * 2, [TOP, 222], Colour.INK, linewidth=1)
    for column, (_, colour, style) in zip(stored, TYPES, strict=True):
        ys = zero - height * (column / 2**32)
        ys[(ys < TOP) | (ys > 222)] = np.nan
        picture.line(xs[:-1], ys[:-1], colour, linestyle=style, linewidth=2.5)
        picture.line(xs[-1:], ys[-1:], colour, marker="o", ms=10)


explore_byte = slider(_draw_byte, BYTE, still=10)
explore_threads = slider(_draw_threads, ELEMENTS, still=10)
explore = slider(draw, SIZE, still=10**10)


def _launch_column(kernel: Kernel, rows: int, cols: int, col: int, rng: np.random.Generator) -> Launch:
    # In the first case each element holds its own index, which makes a mistake easy to read.
    matrix = Buffer("int32", rows * cols, "arange" if rows == 3 else rng.integers(100, 1000, rows * cols))
    return Launch(kernel, cdiv(rows, 4), 4, [matrix, Buffer("int32", rows, -99), rows, cols, col])


check_sum = wb.exercise(
    lambda a, b: a + b,
    [(2, 3), (250, 10), (0, 0), (255, 255), *[(range(256), range(256))] * 8],
    function="add",
    starter="594129",
)
check_column = wb.exercise(
    lambda matrix, out, rows, cols, col: matrix[col::cols],
    [(3, 4, 1), (5, 1, 0), (range(5, 99), range(9, 30), range(2, 9))],
    _launch_column,
    unwritten=True,
    starter="776035",
)

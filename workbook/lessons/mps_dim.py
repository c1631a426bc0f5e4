"""Lesson 03: pictures of what becomes of a shape, and the checks of its exercises."""

import functools
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import Text, show
from workbook.engine.cpu.host import HostCode
from workbook.errors import Crash

__all__ = [
    "MODEL",
    "check_bytes",
    "check_dims",
    "draw",
    "draw_shapes",
    "explore",
    "explore_shapes",
    "outcomes",
]

Shape = tuple[int, ...]

MODEL = "model of Apple's runtime"
INT_MAX = 2**31 - 1
PASSES, PASSES_LARGE, RAISES, DIES, NOT_TRIED = range(5)
TILES = [
    Tile("passes", paint.PALE_BLUE),
    Tile("passes, with over INT_MAX elements", paint.BLUE, "."),
    Tile("raises", paint.PALE_AMBER, "/", paint.AMBER),
    Tile("dies", paint.RED, "x"),
    Tile("not tried", paint.LIGHT),
]
BITS = [Tile("0", paint.LIGHT), Tile("1", paint.BLUE), Tile("1, too high", paint.RED)]
SIDES = [2**power for power in (*range(0, 31, 2), 31, 33, 35)]  # where the map is sampled
DEATHS_LIMIT = 3  # in one map, since each costs a new process
LENGTH = Size(
    "n",
    boundaries=[2**31],
    reports={"2³¹ (#158824)": 2**31, "2³¹ + 5 (#158582)": 2**31 + 5},
    largest=2**63 - 1,
    why_largest="PyTorch's own sizes end there",
)
ROWS = Size("rows", [2**31], largest=2**36, why_largest="the map ends there")
COLS = Size("cols", [2**31], largest=2**36, why_largest="the map ends there", start=2)


@dataclass(frozen=True)
class Outcome:
    """How a call ended. A refusal is neither right nor wrong."""

    words: str
    right: bool | None
    message: str = ""


def attempt(model: HostCode, shape: Shape) -> Outcome:
    try:
        model.wrap(shape, len(shape))
    except RuntimeError as refusal:
        return Outcome("raises a RuntimeError", None, str(refusal))
    except Crash as crash:
        if not crash.signal:
            raise
        return Outcome(f"dies of {crash.signal}", False, crash.output.strip())
    return Outcome("passes", True)


def outcomes(model: HostCode, *shapes: Shape) -> Text:
    """What becomes of each shape."""
    width = max(len(str(shape)) for shape in shapes)
    return show("\n".join(f"{shape!s:{width}}  {attempt(model, shape).words}" for shape in shapes), MODEL)


def explore(model: HostCode) -> Explorer:
    """A slider over the length of a tensor with one dimension."""
    return Explorer(functools.partial(draw, model), LENGTH, still=(2**31,))


def draw(model: HostCode, n: int) -> Picture:
    """The bits of n, and how far the call got."""
    outcome = attempt(model, (n,))
    picture = Picture(f"n = {n} {outcome.words}", outcome.right, MODEL, outcome.message)
    _draw_bits(picture, n)
    _draw_call(picture, outcome)
    message = textwrap.fill(outcome.message, 60, max_lines=2)
    picture.text(26, 304, message or "No message.", 13.33, paint.INK if message else paint.GREY, mono=True)
    return picture


def _draw_bits(picture: Picture, n: int) -> None:
    left, top, cell = 26, 72, 12
    picture.text(left, 56, "The 64 bits of n", bold=True)
    bits = [int(bit) for bit in f"{n:064b}"]
    picture.cells(left, top, [[bit * (2 if i < 33 else 1) for i, bit in enumerate(bits)]], BITS, cell, 24)
    for i, bit in enumerate(bits):
        picture.text(left + cell * i + 0.5, top + 12, str(bit), 13, paint.PAPER if bit else paint.GREY)
    for first, end, words in ((0, 33, "a 1 here is past INT_MAX"), (33, 64, "the 31 bits of a positive int")):
        start, stop = left + cell * first + 1, left + cell * end - 2
        picture.line([start, start, stop, stop], [top + 28, top + 34, top + 34, top + 28], linewidth=1)
        picture.text((start + stop) / 2, top + 47, words, size=14, align="center")


def _draw_call(picture: Picture, outcome: Outcome) -> None:
    top, width, step = 152, 200, 284
    notes = {
        True: ("✓ carries on", "hands the size over", "makes the array"),
        None: ("can catch it", "raises an error", "is never asked"),
        False: ("✗ dies with it", "hands the size over", "✗ aborts"),
    }[outcome.right]
    ink, paper = (paint.AMBER, paint.PALE_AMBER) if outcome.right is None else paint.BANNERS[outcome.right]
    last = 1 if outcome.right is None else 2  # the layer where the call ended
    for i, (name, note) in enumerate(zip(("Your Python", "PyTorch", "Apple's runtime"), notes, strict=True)):
        x, colour = 26 + step * i, paint.INK if i <= last else paint.GREY
        picture.box(x, top, width, 68, paper if i in (0, last) else paint.PAPER, edgecolor=colour)
        picture.text(x + width / 2, top + 22, name, 16, colour, "center", bold=True)
        picture.text(x + width / 2, top + 47, note, 15, colour, "center")
        if 0 < i <= last:
            picture.line([x - 78, x - 12], [top + 34] * 2, paint.INK, marker=">", ms=9, markevery=[1])
    start, end, y = 126 + step * last, 126, top + 92
    if outcome.right is False:
        picture.line([start, start, start - 60], [top + 68, y, y], ink, marker="X", ms=14, markevery=[2])
        picture.text(start - 78, y, "nothing comes back", colour=ink, align="right")
    else:
        picture.line(
            [start, start, end, end], [top + 68, y, y, top + 76], ink, marker="^", ms=9, markevery=[3]
        )
        words = "a result" if outcome.right else "an exception"
        picture.text((start + end) / 2, y + 14, f"{words} comes back", colour=ink, align="center")


def explore_shapes(model: HostCode) -> Explorer:
    """Two sliders, over the rows and columns of a matrix."""
    return Explorer(functools.partial(draw_shapes, model), ROWS, COLS, still=(65536, 65536))


def draw_shapes(model: HostCode, rows: int, cols: int) -> Picture:
    """One shape, on a map of what becomes of the others."""
    kinds, outcome = _survey(model).copy(), attempt(model, (rows, cols))
    row, col = np.searchsorted(SIDES, [rows, cols], side="right") - 1
    kinds[row, col] = _kind(outcome, rows * cols)  # the marked tile shows this very shape
    picture = Picture(f"{(rows, cols)} {outcome.words}", outcome.right, MODEL, height=310)
    left, top, width, height = 70, 68, 20, 12
    picture.cells(left, top, kinds, TILES, width, height)
    for side, label in ((1, "1"), (2**16, "2¹⁶"), (2**31, "2³¹")):
        i = SIDES.index(side)
        picture.text(left + width * (i + 0.5), top - 12, label, size=14, align="center")
        picture.text(left - 8, top + height * (i + 0.5), label, size=14, align="right")
    picture.text(left + 50, top - 12, "cols →", size=14, bold=True)
    picture.text(left - 8, top + 52, "rows\n↓", size=14, align="right", bold=True)
    for colour, thickness in ((paint.PAPER, 6), (paint.INK, 2.5)):
        picture.box(
            left + width * col, top + height * row, width, height, edgecolor=colour, linewidth=thickness
        )
    picture.text(480, 60, "□ This shape", bold=True)
    for i, (name, count) in enumerate({"rows": rows, "cols": cols, "elements": rows * cols}.items()):
        picture.text(480, 88 + 24 * i, name, size=14)
        picture.text(
            560, 88 + 24 * i, f"{'>' if count > INT_MAX else '≤'} INT_MAX", size=14, bold=count > INT_MAX
        )
        picture.text(806, 88 + 24 * i, f"{count:,}" if count < 10**13 else f"{count:.3g}", 14, align="right")
    picture.legend(480, 178, [TILES[kind] for kind in np.unique(kinds)], down=24)
    return picture


@functools.lru_cache(maxsize=8)
def _survey(model: HostCode) -> np.ndarray:
    """The map does not move with the sliders, so each version of a model is asked for it once."""
    kinds = np.full((len(SIDES), len(SIDES)), NOT_TRIED)
    for row, col in sorted(np.ndindex(kinds.shape), key=max):  # the likeliest deaths come last
        shape = SIDES[row], SIDES[col]
        kinds[row, col] = _kind(attempt(model, shape), math.prod(shape))
        if (kinds == DIES).sum() == DEATHS_LIMIT:
            break
    return kinds


def _kind(outcome: Outcome, elements: int) -> int:
    return {True: PASSES_LARGE if elements > INT_MAX else PASSES, None: RAISES, False: DIES}[outcome.right]


def _fault(guard: Callable[[], None], fits: bool, why: str) -> str | None:
    try:
        guard()
    except RuntimeError:
        return f"it is refused, but {why}." if fits else None
    except AttributeError as renamed:
        return str(renamed)
    return None if fits else f"it is let through, but {why}."


def check_dims(answer: HostCode) -> Text:
    def fault(shape: Shape) -> str | None:
        too_long = [d for d, length in enumerate(shape) if length > INT_MAX]
        why = f"dimension {too_long[0]} is past INT_MAX" if too_long else "every dimension fits"
        return _fault(lambda: answer.check(shape, len(shape)), not too_long, why)

    shapes: list[Shape] = [(5,), (), (0, 3), (INT_MAX,), (2**31,), (2**32 + 5,), (2**63 - 1,)]
    shapes += [(2, 2**31), (3, 2**32, 1), (2**31, 0), (65536, 65536), (INT_MAX, 2, INT_MAX)]
    return grade(answer, [(f"shape {shape}", shape) for shape in shapes], fault)


def check_bytes(answer: HostCode) -> Text:
    def fault(case: tuple[Shape, int]) -> str | None:
        shape, item_bytes = case
        total = math.prod(shape) * item_bytes
        why = f"it takes {total} bytes"
        return _fault(lambda: answer.check(shape, len(shape), item_bytes), total <= 2**32, why)

    cases: list[tuple[Shape, int]] = [((5, 3), 4), ((), 8), ((INT_MAX,), 1), ((INT_MAX,), 4), ((2**30,), 4)]
    cases += [((2**30 + 1,), 4), ((65536, 65536), 1), ((641, 6700417), 1), ((2**30, 2**30, 2), 8)]
    cases += [((2**30, 2**30, 2**30), 1), ((2**29, INT_MAX), 16), ((0, 5), 4), ((2**30, 2**30, 0), 4)]
    cases += [((2**30,) * 5, 1)]  # past 128 bits too
    return grade(answer, [(f"shape {case[0]} with {case[1]}-byte elements", case) for case in cases], fault)

"""Lesson 03: pictures of what becomes of a shape, and the checks of its exercises."""

import functools
import math
import textwrap
from typing import Any, NamedTuple

import numpy as np

import workbook as wb
from workbook.drawing import INKS, PAPERS, Bits, Caption, Colour, Grid, Legend, Picture, Tile, slider
from workbook.lessons.diagrams import draw_handover

__all__ = [
    "MODEL",
    "check_bytes",
    "check_dims",
    "draw",
    "draw_handover",
    "draw_shapes",
    "explore",
    "explore_guard",
    "explore_shapes",
    "outcomes",
]

Shape = tuple[int, ...]

MODEL = "model of Apple's runtime"
INT_MAX = 2**31 - 1
PASSES, PASSES_LARGE, RAISES, DIES, NOT_TRIED = range(5)
TILES = [
    Tile("passes", Colour.PALE_BLUE),
    Tile("passes, with over INT_MAX elements", Colour.BLUE, "."),
    Tile("raises", Colour.PALE_AMBER, "/", Colour.AMBER),
    Tile("dies", Colour.RED, "x"),
    Tile("not tried", Colour.LIGHT),
]
SIDES = [2**power for power in (*range(0, 31, 2), 31, 33, 35)]  # where the map is sampled
DEATHS_LIMIT = 3  # in one map, since each costs a new process
REPORTS = {"2³¹ (#158824)": 2**31, "2³¹ + 5 (#158582)": 2**31 + 5}
LENGTH = wb.Size("n", [2**31], REPORTS, largest=2**63 - 1, why_largest="PyTorch's own sizes end there")
ROWS = wb.Size("rows", [2**31], largest=2**36, why_largest="the map ends there")
COLS = wb.Size("cols", [2**31], largest=2**36, why_largest="the map ends there", start=2)


class Outcome(NamedTuple):
    """How a call ended. A refusal is neither right nor wrong."""

    ending: str
    right: bool | None
    message: str = ""


def attempt(model: Any, shape: Shape) -> Outcome:
    try:
        model.hand_over(shape, len(shape))
    except RuntimeError as refusal:
        return Outcome("raises a RuntimeError", None, str(refusal))
    except wb.Crash as crash:
        if not crash.signal:
            raise
        return Outcome(f"dies of {crash.signal}", False, crash.output.strip())
    return Outcome("passes", True)


def outcomes(model: Any, *shapes: Shape) -> Any:
    """What becomes of each shape."""
    width = max(len(str(shape)) for shape in shapes)
    return wb.show("\n".join(f"{shape!s:{width}}  {attempt(model, shape).ending}" for shape in shapes), MODEL)


def draw(model: Any, n: int) -> Picture:
    ending, right, message = attempt(model, (n,))
    alt = "The bits of n, and how far the call gets from Python through PyTorch to Apple's runtime."
    picture = Picture(f"n = {n} {ending}", right, MODEL, message, alt=alt)
    title = Caption("The 64 bits of n, with each 1 in blue", bold=True)
    bits = picture.add(title, Bits(n), left=26, right=794)
    bits.brace(bits.x(63) - 4, bits.x(31) + 3, "a 1 here is past INT_MAX")
    bits.brace(bits.x(30) - 4, bits.x(0) + 3, "the 31 bits of a positive int")

    notes = {
        True: ("✓ carries on", "hands the size over", "makes the array", "a result comes back"),
        None: ("can catch it", "raises an error", "is never asked", "an exception comes back"),
        False: ("✗ dies with it", "hands the size over", "✗ aborts", "✗ nothing comes back"),
    }[right]
    ink, paper = (Colour.AMBER, Colour.PALE_AMBER) if right is None else (INKS[right], PAPERS[right])
    last = 1 if right is None else 2  # the layer where the call ended
    for i, layer in enumerate(("Your Python", "PyTorch", "Apple's runtime")):
        left, colour = 26 + 284 * i, Colour.INK if i <= last else Colour.GREY
        picture.box(left, 152, 200, 68, paper if i in (0, last) else Colour.PAPER, edgecolor=colour)
        picture.text(left + 100, 174, layer, 16, colour, "center", bold=True)
        picture.text(left + 100, 199, notes[i], 15, colour, "center")
        if 0 < i <= last:
            picture.arrow([left - 78, left - 12], [186, 186], head=">")
    if right is not False:
        picture.arrow([126 + 284 * last] * 2 + [126] * 2, [220, 244, 244, 228], ink, head="^")
    picture.text(126 + 142 * last, 258, notes[3], colour=ink, align="center")
    picture.text(26, 300, textwrap.fill(message, 60, max_lines=2), 13.33, mono=True)
    return picture


def draw_shapes(model: Any, rows: int, cols: int) -> Picture:
    kinds, outcome = _survey(model).copy(), attempt(model, (rows, cols))
    row, col = np.searchsorted(SIDES, [rows, cols], side="right") - 1
    kinds[row, col] = _kind(outcome, rows * cols)  # the marked tile shows this very shape
    alt = "A map of sampled shapes, rows against columns, marked by whether each passes, raises or dies."
    picture = Picture(f"{(rows, cols)} {outcome.ending}", outcome.right, MODEL, height=310, alt=alt)
    sides = {SIDES.index(side): label for side, label in ((1, "1"), (2**16, "2¹⁶"), (2**31, "2³¹"))}
    grid = Grid(kinds, TILES, (20, 12), sides | {4: "rows ↓"}, sides | {4: "cols →"}, {"rows ↓", "cols →"})
    picture.add(grid, top=52, left=78).frame(row, col)
    picture.text(480, 60, "□ This shape", bold=True)
    for y, name, count in ((88, "rows", rows), (112, "cols", cols), (136, "elements", rows * cols)):
        picture.text(480, y, name, size=14)
        picture.text(560, y, "> INT_MAX" if count > INT_MAX else "≤ INT_MAX", size=14, bold=count > INT_MAX)
        picture.text(806, y, f"{count:,}" if count < 10**13 else f"{count:.3g}", 14, align="right")
    picture.add(*(Legend([TILES[kind]]) for kind in np.unique(kinds)), top=166, left=480)
    return picture


@functools.lru_cache(maxsize=8)  # the map does not move with the sliders
def _survey(model: Any) -> np.ndarray:
    kinds = np.full((len(SIDES), len(SIDES)), NOT_TRIED)
    for row, col in sorted(np.ndindex(kinds.shape), key=max):  # the likeliest deaths come last
        kinds[row, col] = _kind(attempt(model, (SIDES[row], SIDES[col])), SIDES[row] * SIDES[col])
        if (kinds == DIES).sum() == DEATHS_LIMIT:
            break
    return kinds


def _kind(outcome: Outcome, elements: int) -> int:
    return {True: PASSES_LARGE if elements > INT_MAX else PASSES, None: RAISES, False: DIES}[outcome.right]


def explore_guard(bucketize: Any) -> Any:
    """It starts, and is saved, well below the boundary that the reader is asked to predict."""
    size = wb.Size("n", [INT_MAX], largest=2**40, start=2**28)
    return wb.explore(bucketize, size, still=size.first)


explore = slider(draw, LENGTH)
explore_shapes = slider(draw_shapes, ROWS, COLS, still=(65536, 65536))


def _dims_fit(shape: Shape, dims: int) -> bool | str:
    too_long = [d for d in range(dims) if shape[d] > INT_MAX]
    return f"dimension {too_long[0]} is past INT_MAX" if too_long else True


def _bytes_fit(shape: Shape, dims: int, item_bytes: int) -> bool | str:
    total = math.prod(shape) * item_bytes
    return total <= 2**32 or f"it takes {total} bytes"


def _one_long_dimension(rng: np.random.Generator) -> tuple[Shape, int]:
    shape = rng.integers(10, size=rng.integers(1, rng.choice([7, 65]))).tolist()
    shape[rng.integers(len(shape))] = int(rng.integers(2 ** rng.choice([31, 32, 62])))
    return tuple(shape), len(shape)


def _near_the_byte_limit(rng: np.random.Generator) -> tuple[Shape, int, int]:
    """It just fits, or just fails to. Some then gain dimensions that overflow a product, or make it 0."""
    shape, item_bytes = rng.integers(3, 30, size=rng.integers(1, 6)).tolist(), 2 ** int(rng.integers(5))
    shape.append(2**32 // (math.prod(shape) * item_bytes) + int(rng.integers(2)))
    shape += [[], [], [2**16] * 4, [2**16] * 4 + [0]][rng.integers(4)]
    return tuple(rng.permutation(shape).tolist()), len(shape), item_bytes


SHAPES: list[Shape] = [(5,), (), (0, 3), (INT_MAX,), (2**31,), (2**32 + 5,), (2**63 - 1,), (2**31, 0)]
SHAPES += [(65536, 65536), (INT_MAX, 2, INT_MAX), *((2,) * d + (2**31,) for d in range(1, 8))]
ARRAYS: list[tuple[Shape, int]] = [((5, 3), 4), ((), 8), ((INT_MAX,), 1), ((INT_MAX,), 4), ((2**30,), 4)]
ARRAYS += [((2**30 + 1,), 4), ((65536, 65536), 1), ((641, 6700417), 1), ((2**30, 2**30, 2), 8)]
ARRAYS += [((2**29, INT_MAX), 16), ((0, 5), 4), ((2**30, 2**30, 0), 4), ((2**30,) * 5, 1)]
ARRAYS += [((2**30,) * 40 + (0,), 1)]
DIMS = [(shape, len(shape)) for shape in SHAPES] + [_one_long_dimension] * 40
BYTES = [(shape, len(shape), size) for shape, size in ARRAYS] + [_near_the_byte_limit] * 40

check_dims = wb.exercise(_dims_fit, DIMS, function="check", guard=True, starter="c83709")
check_bytes = wb.exercise(_bytes_fit, BYTES, function="check", guard=True, starter="c423a9")

"""Lesson 06: the bits of a mesh's product that each constructor keeps, and the checks of its exercises."""

import functools
import math
import re
from typing import Any

import numpy as np

import workbook as wb
from truesize import InputError
from workbook.drawing import INKS, MARKS, Bits, Caption, Legend, Picture, power_name, slider
from workbook.lessons.diagrams import draw_mesh, draw_narrowing

__all__ = ["MODEL", "check_fits", "check_inside", "draw", "draw_mesh", "draw_narrowing", "explore"]

MODEL = "model of TVM's constructor, on the CPU with -fwrapv"
INT64_MAX, UINT64_MAX = 2**63 - 1, 2**64 - 1


def explore(construct: Any, *constructors: Any, cols: int = 2) -> Any:
    """A slider over n, for the shape (n, cols) with no ids. It starts below the widest wrap in reach."""
    wraps = {bits: 2**bits // math.gcd(2**bits, cols) for bits in (64, 32)}
    wraps = {bits: n for bits, n in wraps.items() if n <= INT64_MAX}
    reports = {f"product wraps at {power_name(bits)}": n for bits, n in sorted(wraps.items())}
    if cols == 2:
        reports = {"2³⁰ (turns negative)": 2**30, "2³¹ (#20272)": 2**31}
    why = "it is an int64"
    size = wb.Size("n", [*wraps.values()], reports, smallest=0, largest=INT64_MAX, why_largest=why)
    return slider(_draw_rows, size)(construct, constructors, cols)


def _draw_rows(construct: Any, constructors: Any, cols: int, n: int) -> Picture:
    return draw(construct, *constructors, shape=(n, cols))


def draw(construct: Any, *constructors: Any, shape: tuple[int, int], count: int = 0) -> Picture:
    """`construct(constructor, shape, count)` is the notebook's, and answers "accepted" or "refused: why"."""
    if len(shape) != 2 or min(shape) < 0:
        raise InputError("The picture is for a shape of two dimensions, neither of them negative.")
    true = math.prod(shape)
    answers = [(code, construct(code, shape, count)) for code in constructors]
    wrong = [code.label for code, answer in answers if (answer == "accepted") != (true == count)]
    due, undue = ("accepted", "refused") if true == count else ("refused", "accepted")
    finding = f"wrongly {undue} by {' and '.join(wrong)}" if wrong else f"rightly {due}"
    verdict = f"{shape} with {count} {'id' if count == 1 else 'ids'}: {finding}"
    details = "\n".join([f"true product {true}", *(f"{code.label} {answer}" for code, answer in answers)])
    alt = "The true product in binary, and below it the bits that each constructor keeps and loses."
    picture = Picture(verdict, not wrong, MODEL, details, 162 + 62 * len(answers), alt)

    add, length = functools.partial(picture.add, left=14, right=806), max(66, true.bit_length())
    add(Caption(f"The true product is {true:,}", bold=True), Bits(true, length, places=range(0, 65, 16)))
    for code, answer in answers:
        # A refusal gives the product away, as TVM's does. To accept is to take it for the count.
        compared = re.search(r"(-?\d+) vs\. ", answer)
        seen = count if answer == "accepted" else int(compared[1]) if compared else None
        if seen is None:
            heading = add(Caption(f"{code.label} has no product to compare", bold=True, gap=8))
            add(Caption(answer.partition(": ")[2][:90]))
        else:
            width = _width(construct, code)
            if compared and (seen - true) % 2**width:  # the message cut it short, as %d does to an int64_t
                seen = (true + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)
            sign = "  (its top bit is the sign)" if seen < 0 else ""
            heading = add(Caption(f"{code.label} takes it for {seen:,}{sign}", bold=True, gap=8))
            add(Bits(true - true % 2**width + seen % 2**width, length, kept=range(width)))
        is_right = code.label not in wrong
        luck = ", by luck" if is_right and seen not in (None, true) else ""
        heading.aside(MARKS[is_right] + answer.split(":")[0] + luck, 16, colour=INKS[is_right], bold=True)
    add(Legend(Bits.TILES, gap=10))
    return picture


@functools.lru_cache(maxsize=16)
def _width(construct: Any, code: Any) -> int:
    """How many bits the constructor keeps, found by trying it, so that the picture follows an edit."""
    return next((bits for bits in (8, 16, 32) if construct(code, (2**bits,), 0) == "accepted"), 64)


def _range_at_the_edge(rng: np.random.Generator) -> tuple[int, int, int]:
    start, extent = rng.integers(1, 2 ** rng.integers(1, 63, size=2)).tolist()
    return start, extent, start + extent - int(rng.integers(2))


def _shape_at_the_edge(rng: np.random.Generator) -> tuple[tuple[int, ...], int, int]:
    """The limit is the product as it would wrap, or one less. Some shapes end up with a zero."""
    shape = rng.integers(1, 2 ** rng.integers(1, 22, size=rng.integers(1, 9))).tolist()
    limit = (math.prod(shape) - int(rng.integers(2))) % 2**64
    return tuple(rng.permutation([*shape, rng.choice([0, 1, 1, 1])]).tolist()), len(shape) + 1, limit


RANGES: list[Any] = [(0, 4, 8), (4, 4, 8), (5, 4, 8), (8, 0, 8), (9, 0, 8), (0, 9, 8), (-1, 4, 8), (4, -1, 8)]
RANGES += [(0, 0, 0), (2**32, 4, 8), (0, 2**32 + 4, 8), (-(2**63), 0, 8), (4, -(2**63), 8), (2**62, 2**62, 8)]
RANGES += [(INT64_MAX - 3, 4, INT64_MAX), (INT64_MAX - 4, 4, INT64_MAX), (range(2**62, 2**63),) * 3]
SHAPES = [((2, 3), 6), ((2, 3), 5), ((), 1), ((), 0), ((0, 4), 0), ((4, 0), 0), ((2**31, 2), 1000)]
SHAPES += [((2**32, 2**32), 1000), ((2**32 + 1, 2**32 + 1), 2**40), ((2**32, 2**32, 0), 1000)]
SHAPES += [((2**53 + 1, 1), 2**53), ((2**32, 2**32), UINT64_MAX), ((2**32 - 1, 2**32 + 1), UINT64_MAX)]
SHAPES += [((2**32,) * 4, 1000), ((UINT64_MAX,), UINT64_MAX)]

check_inside = wb.exercise(
    lambda start, extent, devices: min(start, extent) >= 0 and start + extent <= devices,
    RANGES + [_range_at_the_edge] * 30,
    function="inside",
    note=lambda *case: "A bound is negative." if min(case) < 0 else f"The sum is {sum(case[:2])}.",
    starter="016d0f",
)
check_fits = wb.exercise(
    lambda shape, rank, limit: math.prod(shape) <= limit,
    [(shape, len(shape), limit) for shape, limit in SHAPES] + [_shape_at_the_edge] * 40,
    function="fits",
    note=lambda shape, *_: f"The product is {math.prod(shape)}.",
    starter="974009",
)

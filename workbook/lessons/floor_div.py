"""Lesson 02: a map of where each stage's floor division is wrong, and the checks of its exercises."""

import functools
import itertools
import math
import re
from typing import Any

import numpy as np

import workbook as wb
from truesize import HostCode, WorkbookError
from workbook.drawing import INKS, MARKS, PAPERS, Choice, Colour, Legend, Picture, Tile, origin, slider
from workbook.lessons.diagrams import draw_gaps, draw_rounding
from workbook.lessons.installed import torch_file

__all__ = [
    "MODEL",
    "check_ceil_div",
    "check_remainder",
    "draw",
    "draw_gaps",
    "draw_rounding",
    "evidence",
    "explore",
    "installed_floor_divide",
    "pick",
]

MODEL = "model of Apple's runtime"
DIVISORS = (1, 2, -2)
DIVIDENDS = tuple(sorted(sign * (2**power + 3) for power in range(3, 61, 3) for sign in (1, -1)))
TICKS = {-(2**60): "−2⁶⁰", -(2**24): "−2²⁴", 0: "0", 2**24: "2²⁴", 2**60: "2⁶⁰"}
TILES = [Tile("right", Colour.PALE_BLUE), Tile("wrong", Colour.RED, "x")]
LEFT, MIDDLE, RIGHT, CELL, ROW = 176, 376, 576, 10, 18
SIZE = wb.Size(
    "a",
    boundaries=[2**24 + 1, -(2**24)],
    reports={"4 (#84995)": 4, "−7": -7, "42,309,891 (#154171)": 42_309_891},
    smallest=-(2**62),
    largest=2**62,
    why_largest="near 2**63, a float32 no longer fits back into an int64",
)
DTYPE = Choice("dtype", options=["float32", "uint8", "int8", "int16", "int32", "int64"])
MODE = Choice("mode", options=["floor", "trunc"])


def evidence(dtype: str, mode: str) -> str:
    """How we know that stage A crashed on a real Mac, for an integer dtype."""
    if dtype != "int64":
        return "assumed"
    return "known, from the report" if mode == "floor" else "derived from the source"


def _draw_call(divide: Any, stage: Any, dtype_at: int, mode_at: int) -> Picture:
    dtype, mode = DTYPE.options[dtype_at], MODE.options[mode_at]
    try:
        got = divide(stage, dtype, mode, 7, 2)
        ending, message, right = f"gives {got}", "", got == 7 // 2  # both modes round it down
    except wb.Crash as crash:
        ending, message, right = f"dies of {crash.signal}", crash.output.strip(), False
    alt = "The call, from its operands through the division and its rounding to how it ends."
    picture = Picture(f'7 / 2 as {dtype}, with "{mode}", {ending}', right, MODEL, message, 226, alt)
    steps = [("7 and 2", dtype), ("div_mode", f'"{mode}"'), ("The call", MARKS[right] + ending)]
    for i, (name, note) in enumerate(steps):
        left = 26 + 284 * i
        picture.box(left, 60, 200, 68, PAPERS[right] if i == 2 else Colour.PAPER, edgecolor=Colour.INK)
        picture.text(left + 100, 82, name, 16, align="center", bold=True)
        picture.text(left + 100, 107, note, 15, INKS[right] if i == 2 else Colour.INK, "center")
        if i:
            picture.arrow([left - 78, left - 12], [94, 94], head=">")
    picture.text(26, 156, message, 14, Colour.RED, mono=True)
    if message and dtype != "float32":
        picture.text(26, 184, f"On a real Mac, this crash is {evidence(dtype, mode)}.", 15)
    return picture


pick = slider(_draw_call, DTYPE, MODE, still=(DTYPE.options.index("int64"), 0))


def installed_floor_divide() -> tuple[str, str]:
    """The text of PyTorch's Metal floor_divide for integers, marked as device code, and where it is from."""
    header, version = torch_file("include/c10/metal/utils.h")
    for paragraph in header.split("\n\n"):
        if re.search(r"is_scalar_integral_v.*^inline [^\n]* floor_divide\(", paragraph, re.M | re.S):
            return paragraph.replace("inline", "__device__ inline"), f"upstream's function, PyTorch {version}"
    raise WorkbookError(f"The Metal header of PyTorch {version} has no floor_divide for integers.")


def draw(stages: dict[str, Any], a: int) -> Picture:
    """Each stage's a // b, beside a map of where it is wrong. The verdict is on the last stage."""
    seen = {name: _observe(stage, a) for name, stage in stages.items()}
    findings = [_finding(f"Stage {name}", quotients, a) for name, (quotients, _) in seen.items()]
    heights = [12 + ROW * (1 if isinstance(quotients, str) else 3) for quotients, _ in seen.values()]
    *tops, bottom = itertools.accumulate(heights, initial=78)
    where = origin("a sample of 3 divisors", *(where for _, where in seen.values()))
    details = "\n".join(f"  {MARKS[right]}{text}" for text, right in findings[:-1])
    alt = "For each stage and divisor, a strip of dividends, crossed where the quotient is wrong."
    picture = Picture(*findings[-1], where, details, height=bottom + 44, alt=alt)
    picture.text(LEFT, 56, "A sample of dividends", bold=True)
    picture.text(RIGHT + 12, 56, "What it gives for your a", bold=True)
    for top, (name, (quotients, _)) in zip(tops, seen.items(), strict=True):
        _draw_stage(picture, top, name, quotients, a)
    for tick, label in TICKS.items():
        picture.text(_x(tick), bottom, label, size=14, align="center")
    picture.line([_x(a)] * 2, [72, bottom - 12], Colour.INK, linewidth=1.5, marker="v", ms=9, markevery=[0])
    picture.add(Legend(TILES), top=bottom + 18, left=12)
    return picture


def _observe(stage: Any, a: int) -> tuple[Any, str]:
    """A row of quotients for each divisor, ending with a's, or else the signal of death. Then its origin."""
    if not isinstance(stage, HostCode):  # not a %%cpp model, but a function that runs a kernel on arrays
        dividends, divisors = np.meshgrid([*DIVIDENDS, a], DIVISORS)
        run = stage(dividends.ravel(), divisors.ravel())
        return run.outputs[-1].reshape(dividends.shape).tolist(), run.where
    sampled = _ask(stage, DIVIDENDS)
    chosen = sampled if isinstance(sampled, str) else _ask(stage, (a,))
    return chosen if isinstance(chosen, str) else np.hstack([sampled, chosen]).tolist(), MODEL


@functools.lru_cache(maxsize=32)  # the map does not move with the slider
def _ask(model: HostCode, dividends: tuple[int, ...]) -> list[list[int]] | str:
    try:
        return [[model.floor_divide(a, b) for a in dividends] for b in DIVISORS]
    except wb.Crash as crash:
        if not crash.signal:
            raise
        return crash.signal


def _finding(name: str, quotients: Any, a: int) -> tuple[str, bool]:
    if isinstance(quotients, str):
        return f"{name} dies of {quotients}", False
    for b, (*_, got) in zip(DIVISORS, quotients, strict=True):
        if got != a // b:
            return f"{name} gives {a} // {b} = {got}, off by {abs(got - a // b)}", False
    return f"{name} is right for a = {a}", True


def _x(a: int) -> float:
    """Logarithmic either side of zero, with each sampled dividend in the middle of its cell."""
    cells = max(math.log2(abs(a)) / 3 - 0.5, 0.1) if a else 0
    return MIDDLE + math.copysign(min(cells * CELL, RIGHT - MIDDLE - 1), a)


def _draw_stage(picture: Picture, top: int, name: str, quotients: Any, a: int) -> None:
    picture.text(12, top + ROW / 2, name, size=14, bold=True)
    if isinstance(quotients, str):
        picture.box(LEFT, top, RIGHT - LEFT, ROW, Colour.PALE_RED, edgecolor=Colour.RED, hatch="//")
        picture.text(RIGHT + 12, top + ROW / 2, f"✗ {quotients}", 14, Colour.RED)
        return
    for i, (b, (*sampled, got)) in enumerate(zip(DIVISORS, quotients, strict=True)):
        y, right = top + ROW * i, got == a // b
        wrong = [quotient != each // b for each, quotient in zip(DIVIDENDS, sampled, strict=True)]
        wrong[int(_x(a) - LEFT) // CELL] = not right  # under the marker, a is the sample
        picture.cells(LEFT, y, [wrong], TILES, CELL, ROW - 2)
        picture.text(LEFT - 8, y + 8, f"a // {b:2}", size=13, align="right", mono=True)
        picture.text(RIGHT + 12, y + 8, f"{MARKS[right]}{got:,}", 14, Colour.INK if right else Colour.RED)


explore = slider(draw, SIZE)


def _elementwise(dtype: str, reference: Any, cases: dict[str, Any], **options: Any) -> Any:
    """The check of a kernel that fills out[i] from a[i] and b[i]. Each case lists dividends and divisors."""

    def launch(kernel: Any, dividends: list[int], divisors: list[int]) -> Any:
        a, b = zip(*itertools.product(dividends, divisors), strict=True)
        buffers = [wb.Buffer(dtype, len(a), np.array(fill, dtype)) for fill in (a, b, 999)]
        return wb.Launch(kernel, wb.cdiv(len(a), 128), 128, [*buffers, len(a)])

    def any_sizes(rng: np.random.Generator) -> list[int]:
        full = np.frombuffer(rng.bytes(8 * int(rng.integers(35, 70))), dtype).tolist()
        return full[:8] + [(number >> int(rng.integers(63))) or 1 for number in full[8:]]

    cases = cases | {"random numbers": (any_sizes, any_sizes)}
    options["note"] = lambda i, a, b, out, n: f"There, a is {a[i]} and b is {b[i]}."
    return wb.exercise(reference, cases, launch, spare=128, unwritten=True, **options)


TOP, UNSIGNED_TOP = 2**63 - 1, 2**64 - 1
REMAINDERS = {
    "small positive numbers": (list(range(50)), [1, 2, 3, 7, 31]),
    "negative dividends": ([-7, -6, -1], [2, 3, 101]),
    "negative divisors": ([7, -7, 6, -6, 0], [-2, -3, -1]),
    "sizes past 2**24": ([42_309_891, 2**24 + 1, -(2**32) - 1, 2**53 + 1], [31, 2, -(2**33)]),
    "the ends of int64": ([TOP - 1, TOP, -TOP, -TOP - 1, 1, -1], [TOP, -TOP - 1, 2**62, 2, 3, -3]),
}
ROUNDED_UP = {
    "small numbers": (list(range(50)), [1, 2, 7, 128]),
    "sizes past 2**24": ([2**24 + 1, 2**32 - 1, 2**32 + 1], [1, 128, 2**32]),
    "remainders past 2**32": ([2**32, 3 * 2**32], [2**33]),
    "sizes past 2**53": ([2**53 + 1, 2**62 + 1], [1, 128]),
    "the end of uint64": ([UNSIGNED_TOP, UNSIGNED_TOP - 1, 2, 0], [128, 2, 1, UNSIGNED_TOP]),
}
check_remainder = _elementwise("int64", lambda a, b, out, n: a % b, REMAINDERS, starter="9ab228")
check_ceil_div = _elementwise(
    "uint64", lambda a, b, out, n: a // b + (a % b > 0), ROUNDED_UP, trap=False, starter="457ce1"
)

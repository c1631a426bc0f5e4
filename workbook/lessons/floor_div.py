"""Lesson 02: a map of where each stage's floor division is wrong, and the checks of its exercises."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import workbook as wb
from truesize import HostCode
from workbook.display import picture as paint
from workbook.display.picture import Picture, Tile
from workbook.display.text import MARKS, origin

__all__ = ["MODEL", "check_ceil_div", "check_remainder", "draw", "explore"]

MODEL = "model of Apple's runtime"
DIVISORS = (1, 2, -2)
DIVIDENDS = tuple(sorted(sign * (2**power + 3) for power in range(3, 61, 3) for sign in (1, -1)))
TICKS = {-(2**60): "−2⁶⁰", -(2**24): "−2²⁴", 0: "0", 2**24: "2²⁴", 2**60: "2⁶⁰"}
TILES = [Tile("right", paint.PALE_BLUE), Tile("wrong", paint.RED, "x")]
LEFT, MIDDLE, RIGHT, CELL, ROW = 176, 376, 576, 10, 18
SIZE = wb.Size(
    "a",
    boundaries=[2**24 + 1, -(2**24)],
    reports={"4 (#84995)": 4, "−7": -7, "42,309,891 (#154171)": 42_309_891},
    smallest=-(2**62),
    largest=2**62,
    why_largest="near 2**63, a float32 no longer fits back into an int64",
)


def explore(stages: dict[str, Any]) -> Any:
    """A slider over the dividend. A stage is a %%cpp model, or a function that runs a kernel on arrays."""
    return wb.explore(functools.partial(draw, stages), SIZE)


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
    picture.line([_x(a)] * 2, [72, bottom - 12], paint.INK, linewidth=1.5, marker="v", ms=9, markevery=[0])
    picture.legend(12, bottom + 30, TILES, across=84)
    return picture


def _observe(stage: Any, a: int) -> tuple[Any, str]:
    """A row of quotients for each divisor, ending with a's, or else the signal of death. Then its origin."""
    if not isinstance(stage, HostCode):
        dividends, divisors = np.meshgrid([*DIVIDENDS, a], DIVISORS)
        run = stage(dividends.ravel(), divisors.ravel())
        return run.outputs[-1].reshape(dividends.shape).tolist(), run.where
    sampled = _ask(stage, DIVIDENDS)
    chosen = sampled if isinstance(sampled, str) else _ask(stage, (a,))
    return chosen if isinstance(chosen, str) else np.hstack([sampled, chosen]).tolist(), MODEL


@functools.lru_cache(maxsize=32)  # the map does not move with the slider
def _ask(model: HostCode, dividends: tuple[int, ...]) -> list[list[int]] | str:
    # In the first release, the function also took a dtype and a mode.
    divide = getattr(model, "floor_divide", None) or (lambda a, b: model.divide(a, b, "i64", "floor"))
    try:
        return [[divide(a, b) for a in dividends] for b in DIVISORS]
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
        picture.box(LEFT, top, RIGHT - LEFT, ROW, paint.PALE_RED, edgecolor=paint.RED, hatch="//")
        picture.text(RIGHT + 12, top + ROW / 2, f"✗ {quotients}", 14, paint.RED)
        return
    for i, (b, (*sampled, got)) in enumerate(zip(DIVISORS, quotients, strict=True)):
        y, right = top + ROW * i, got == a // b
        wrong = [quotient != each // b for each, quotient in zip(DIVIDENDS, sampled, strict=True)]
        wrong[int(_x(a) - LEFT) // CELL] = not right  # under the marker, a is the sample
        picture.cells(LEFT, y, [wrong], TILES, CELL, ROW - 2)
        picture.text(LEFT - 8, y + 8, f"a // {b:2}", size=13, align="right", mono=True)
        picture.text(RIGHT + 12, y + 8, f"{MARKS[right]}{got:,}", 14, paint.INK if right else paint.RED)


def _elementwise(
    dtype: str, wording: str, expected: Callable[[int, int], int], cases: dict, **more: str
) -> Any:
    """The check of a kernel that fills out[i] from a[i] and b[i]. Each case lists dividends and divisors."""

    def judge(answer: Any, dividends: list[int], divisors: list[int]) -> str | None:
        pairs = list(itertools.product(dividends, divisors))
        n, unwritten = len(pairs), 999
        # Spare elements, with a harmless divisor, catch a missing bounds test.
        a, b = zip(*pairs, *[(1, 1)] * 128, strict=True)
        buffers = [wb.Buffer(dtype, n + 128, fill) for fill in (a, b, unwritten)]
        out = wb.run(wb.Launch(answer, wb.cdiv(n, 128), 128, [*buffers, n])).outputs[2].tolist()
        for i, pair in enumerate(pairs):
            if out[i] != expected(*pair):
                got = "was never written" if out[i] == unwritten else f"holds {out[i]}"
                return f"out[{i}] {got}, but {wording.format(*pair)} is {expected(*pair)}."
        stray = [i for i in range(n, len(out)) if out[i] != unwritten]
        return f"out[{stray[0]}] was written, but there are only {n} elements." if stray else None

    def any_sizes(rng: np.random.Generator) -> list[int]:
        full = np.frombuffer(rng.bytes(8 * int(rng.integers(35, 70))), dtype).tolist()
        return full[:8] + [(number >> int(rng.integers(63))) or 1 for number in full[8:]]

    return wb.exercise(cases=cases | {"random numbers": (any_sizes, any_sizes)}, judge=judge, **more)


def _one_pair(kernel: Any, a: int, b: int) -> Any:
    return wb.Launch(kernel, 1, 128, [*(wb.Buffer("int64", 1, fill) for fill in (a, b, 0)), 1])


TOP, UNSIGNED_TOP = 2**63 - 1, 2**64 - 1
REMAINDERS = {
    "small positive numbers": (list(range(50)), [1, 2, 3, 7, 31]),
    "negative dividends": ([-7, -6, -1], [2, 3, 101]),
    "negative divisors": ([7, -7, 6, -6, 0], [-2, -3, -1]),
    "sizes past 2**24": ([42_309_891, 2**24 + 1, -(2**32) - 1, 2**53 + 1], [31, 2, -(2**33)]),
    "the ends of int64": ([TOP - 1, TOP, -TOP, -TOP - 1, 1, -1], [TOP, -TOP - 1, 2**62, 2, -3]),
}
ROUNDED_UP = {
    "small numbers": (list(range(50)), [1, 2, 7, 128]),
    "sizes past 2**24": ([2**24 + 1, 2**32 - 1, 2**32 + 1], [1, 128, 2**32]),
    "remainders past 2**32": ([2**32, 3 * 2**32], [2**33]),
    "sizes past 2**53": ([2**53 + 1, 2**62 + 1], [1, 128]),
    "the end of uint64": ([UNSIGNED_TOP, UNSIGNED_TOP - 1, 2, 0], [128, 2, 1, UNSIGNED_TOP]),
}
# Single pairs are traced as well, since an overflow on the way can leave the result right.
check_remainder = _elementwise("int64", "{} % {}", operator.mod, REMAINDERS, starter="9ab228") + wb.exercise(
    lambda a, b, out, n: a % b, [(-TOP - 1, 3), (TOP, -3), (TOP - 1, TOP)], _one_pair
)
check_ceil_div = _elementwise("uint64", "{} / {} rounded up", wb.cdiv, ROUNDED_UP, starter="457ce1")

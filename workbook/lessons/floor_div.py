"""Lesson 02: a map of where each stage's floor division is wrong, and the checks of its exercises."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import MARKS, Text, origin
from workbook.engine.cpu.host import HostCode
from workbook.engine.device import run
from workbook.errors import Crash
from workbook.launch import Buffer, Launch, Run, cdiv

__all__ = ["MODEL", "check_ceil_div", "check_remainder", "draw", "explore"]

# A stage is a model with a function `divide`, or a function that runs a kernel on arrays of operands.
Stage = HostCode | Callable[[np.ndarray, np.ndarray], Run]

MODEL = "model of Apple's runtime"
DIVISORS = (1, 2, -2)
POWERS = range(3, 61, 3)
DIVIDENDS = sorted(sign * (2**power + 3) for power in POWERS for sign in (1, -1))
TICKS = {-(2**60): "−2⁶⁰", -(2**24): "−2²⁴", 0: "0", 2**24: "2²⁴", 2**60: "2⁶⁰"}
TILES = [Tile("right", paint.PALE_BLUE), Tile("wrong", paint.RED, "x")]
LEFT, CELL, ROW, GAP = 184, 10, 18, 12
MIDDLE, RIGHT = LEFT + CELL * len(POWERS), LEFT + CELL * len(DIVIDENDS)
SIZE = Size(
    "a",
    boundaries=[2**24 + 1, -(2**24)],
    reports={"4 (#84995)": 4, "−7": -7, "42,309,891 (#154171)": 42_309_891},
    smallest=-(2**62),
    largest=2**62,
    why_largest="near 2**63, a float32 no longer fits back into an int64",
)


@dataclass(frozen=True)
class Seen:
    """A stage's quotients, a row for each divisor: over DIVIDENDS and at the slider. Or else how it died."""

    where: str
    sampled: Sequence[Sequence[int]] = ()
    chosen: Sequence[int] = ()
    signal: str | None = None


def explore(stages: dict[str, Stage]) -> Explorer:
    """A slider over the dividend. The verdict is on the last stage."""
    return Explorer(functools.partial(draw, dict(stages)), SIZE, still=(2**24 + 1,))


def draw(stages: dict[str, Stage], a: int) -> Picture:
    """Each stage's a // b, beside a map of where it is wrong over signs and sizes."""
    seen = {name: _observe(stage, a) for name, stage in stages.items()}
    findings = [_finding(f"Stage {name}", each, a) for name, each in seen.items()]
    heights = [ROW * (1 if each.signal else len(DIVISORS)) + GAP for each in seen.values()]
    *tops, bottom = itertools.accumulate(heights, initial=78)
    where = origin(*(each.where for each in seen.values()))
    details = "\n".join(f"  {MARKS[right]}{text}" for text, right in findings[:-1])
    picture = Picture(*findings[-1], where, details, height=bottom + 44)
    picture.text(LEFT, 56, "Samples of dividends", bold=True)
    picture.text(RIGHT + 14, 56, "What it gives for a", bold=True)
    for top, (name, each) in zip(tops, seen.items(), strict=True):
        _draw_stage(picture, top, name, each, a)
    picture.line([_x(tick) for tick in TICKS], [bottom - 9] * len(TICKS), linestyle="", marker="|")
    for tick, label in TICKS.items():
        picture.text(_x(tick), bottom + 5, label, size=14, align="center")
    picture.line([_x(a)] * 2, [72, bottom - GAP], paint.INK, linewidth=1.5, marker="v", ms=9, markevery=[0])
    picture.legend(12, bottom + 30, TILES, across=84)
    return picture


def _observe(stage: Stage, a: int) -> Seen:
    if not isinstance(stage, HostCode):
        dividends, divisors = np.meshgrid([*DIVIDENDS, a], DIVISORS)
        done = stage(dividends.ravel(), divisors.ravel())
        quotients = done.outputs[-1].reshape(dividends.shape)
        return Seen(done.where, quotients[:, :-1].tolist(), quotients[:, -1].tolist())
    seen = _survey(stage)
    if seen.signal:
        return seen
    return Seen(MODEL, seen.sampled, [stage.divide(a, b, "i64", "floor") for b in DIVISORS])


@functools.lru_cache(maxsize=16)
def _survey(model: HostCode) -> Seen:
    """The map does not move with the slider, so each version of a model is asked for it once."""
    try:
        return Seen(MODEL, [[model.divide(a, b, "i64", "floor") for a in DIVIDENDS] for b in DIVISORS])
    except Crash as crash:
        if not crash.signal:
            raise
        return Seen(MODEL, signal=crash.signal)


def _finding(name: str, seen: Seen, a: int) -> tuple[str, bool]:
    if seen.signal:
        return f"{name} dies of {seen.signal}", False
    for b, got in zip(DIVISORS, seen.chosen, strict=True):
        if got != a // b:
            error = f", off by {abs(got - a // b)}" if abs(a) < 10**13 else ""  # if the banner has room
            return f"{name} gives {a} // {b} = {got}{error}", False
    return f"{name} is right for a = {a}", True


def _x(a: int) -> float:
    """Logarithmic either side of zero, with each sampled dividend in the middle of its cell."""
    cells = max(math.log2(abs(a)) / POWERS.step - 0.5, 0.1) if a else 0
    return MIDDLE + math.copysign(min(cells, len(POWERS)) * CELL, a)


def _draw_stage(picture: Picture, top: int, name: str, seen: Seen, a: int) -> None:
    picture.text(12, top + ROW / 2, name, size=14, bold=True)
    if seen.signal:
        picture.box(LEFT, top, RIGHT - LEFT, ROW, paint.PALE_RED, edgecolor=paint.RED, hatch="//")
        picture.text(RIGHT + 14, top + ROW / 2, f"✗ {seen.signal}", 14, paint.RED, mono=True)
        return
    for i, (b, sampled, got) in enumerate(zip(DIVISORS, seen.sampled, seen.chosen, strict=True)):
        y, right = top + ROW * i, got == a // b
        wrong = [quotient != each // b for each, quotient in zip(DIVIDENDS, sampled, strict=True)]
        wrong[min(int(_x(a) - LEFT) // CELL, len(wrong) - 1)] = not right  # under the marker, a is the sample
        picture.cells(LEFT, y, [wrong], TILES, CELL, ROW - 2)
        picture.text(LEFT - 8, y + 8, f"a // {b:2}", size=13, align="right", mono=True)
        picture.text(
            RIGHT + 14, y + 8, f"{MARKS[right]}{got}", 14, paint.INK if right else paint.RED, mono=True
        )


@dataclass(frozen=True)
class Task:
    """An exercise that fills out[i] from a[i] and b[i]. The whole grid runs, so it may index any way."""

    dtype: str
    wording: str
    expected: Callable[[int, int], int]

    def check(self, answer: Kernel, cases: Mapping[str, tuple[Sequence[int], Sequence[int]]]) -> Text:
        pairs = [(name, list(itertools.product(*operands))) for name, operands in cases.items()]
        return grade(answer, pairs, functools.partial(self._fault, answer))

    def _fault(self, answer: Kernel, pairs: list[tuple[int, int]]) -> str | None:
        n, unwritten = len(pairs), 999
        # Spare elements, with a harmless divisor, catch a missing bounds test.
        columns = [*zip(*pairs, *[(1, 1)] * 128, strict=True), unwritten]
        buffers = [Buffer(self.dtype, n + 128, fill) for fill in columns]
        out = run(Launch(answer, cdiv(n, 128), 128, [*buffers, n])).outputs[2].tolist()
        for i, (a, b) in enumerate(pairs):
            if out[i] != (wanted := self.expected(a, b)):
                got = "was never written" if out[i] == unwritten else f"holds {out[i]}"
                return f"out[{i}] {got}, but {self.wording.format(a, b)} is {wanted}."
        stray = [i for i in range(n, len(out)) if out[i] != unwritten]
        return f"out[{stray[0]}] was written, but there are only {n} elements." if stray else None


def check_remainder(answer: Kernel) -> Text:
    top = 2**63 - 1
    cases = {
        "small positive numbers": (range(50), (1, 2, 3, 7, 31)),
        "negative dividends": ((-7, -6, -1), (2, 3, 101)),
        "negative divisors": ((7, -7, 6, -6, 0), (-2, -3, -1)),
        "sizes past 2**24": ((42_309_891, 2**24 + 1, -(2**32) - 1, 2**53 + 1), (31, 2, -(2**33))),
        "the ends of int64": ((top - 1, top, -top, -top - 1, 1, -1), (top, -top - 1, 2**62, 2, -3)),
    }
    return Task("int64", "{} % {}", operator.mod).check(answer, cases)


def check_ceil_div(answer: Kernel) -> Text:
    top = 2**64 - 1
    cases = {
        "small numbers": (range(50), (1, 2, 7, 128)),
        "sizes past 2**24": ((2**24 + 1, 2**32 - 1, 2**32 + 1), (1, 128, 2**32)),
        "remainders past 2**32": ((2**32, 3 * 2**32), (2**33,)),
        "sizes past 2**53": ((2**53 + 1, 2**62 + 1), (1, 128)),
        "the end of uint64": ((top, top - 1, 2, 0), (128, 2, 1, top)),
    }
    return Task("uint64", "{} / {} rounded up", cdiv).check(answer, cases)

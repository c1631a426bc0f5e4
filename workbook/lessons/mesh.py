"""Lesson 06: the bits of a mesh's product that each constructor keeps, and the checks of its exercises."""

import functools
import math
import re
from collections.abc import Callable, Sequence

from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture, Tile
from workbook.display.size import Size
from workbook.display.text import MARKS, Text
from workbook.engine.cpu.host import HostCode
from workbook.errors import InputError

__all__ = ["MODEL", "check_fits", "check_inside", "draw", "explore"]

# The notebook's `construct(constructor, shape, count)`, which answers "accepted" or "refused: why".
Construct = Callable[[HostCode, Sequence[int], int], str]

MODEL = "model of TVM's constructor, on the CPU with -fwrapv"
INT64_MAX, UINT64_MAX = 2**63 - 1, 2**64 - 1
ZERO, ONE, LOST, NO_ROOM = range(4)
TILES = [
    Tile("0", paint.LIGHT),
    Tile("1", paint.BLUE),
    Tile("a 1 that was lost", paint.RED, "x"),
    Tile("no room", paint.PAPER, ".", "#aab1bd"),
]
LEFT, RIGHT, FIRST_ROW, ROW_HEIGHT = 14, 806, 58, 62


def explore(construct: Construct, *constructors: HostCode, cols: int = 2) -> Explorer:
    """A slider over n, for the shape (n, cols) with no ids. It starts below the widest wrap in reach."""
    wraps = {bits: 2**bits // math.gcd(2**bits, cols) for bits in (64, 32)}
    wraps = {bits: n for bits, n in wraps.items() if n <= INT64_MAX}
    reports = {f"product wraps at 2{paint.superscript(bits)}": n for bits, n in sorted(wraps.items())}
    if cols == 2:
        reports = {"2³⁰ (turns negative)": 2**30, "2³¹ (#20272)": 2**31}
    boundaries = list(wraps.values())
    size = Size("n", boundaries, reports, smallest=0, largest=INT64_MAX, why_largest="it is an int64")
    return Explorer(lambda n: draw(construct, *constructors, shape=(n, cols)), size, still=(boundaries[0],))


def draw(construct: Construct, *constructors: HostCode, shape: tuple[int, int], count: int = 0) -> Picture:
    """The true product in binary, and below it what each constructor made of it."""
    if len(shape) != 2 or min(shape) < 0:
        raise InputError("The picture is for a shape of two dimensions, neither of them negative.")
    true = math.prod(shape)
    answers = [(code, construct(code, shape, count)) for code in constructors]
    wrong = [code.label for code, answer in answers if (answer == "accepted") != (true == count)]
    due, undue = ("accepted", "refused") if true == count else ("refused", "accepted")
    finding = f"wrongly {undue} by {' and '.join(wrong)}" if wrong else f"rightly {due}"
    details = [f"true product {true}", *(f"{code.label} {answer}" for code, answer in answers)]
    verdict = f"{shape} with {count} id{'s' * (count != 1)}: {finding}"
    height = FIRST_ROW + ROW_HEIGHT * len(answers) + 104
    picture = Picture(verdict, not wrong, MODEL, "\n".join(details), height)

    places = range(max(66, true.bit_length()))
    picture.text(LEFT, FIRST_ROW, f"The true product is {true:,}", bold=True)
    _draw_bits(picture, FIRST_ROW, [true >> place & 1 for place in places])
    for place in (0, 16, 32, 48, 64):
        x = RIGHT - (place + 0.5) * _cell_width(len(places))
        picture.line([x, x], [FIRST_ROW + 35, FIRST_ROW + 40], linewidth=1)
        picture.text(x, FIRST_ROW + 50, f"2{paint.superscript(place)}", align="center")
    for i, (code, answer) in enumerate(answers, 1):
        y, is_right = FIRST_ROW + 16 + ROW_HEIGHT * i, code.label not in wrong
        seen, width = _product_seen(answer, count), _width(construct, code)
        luck = ", by luck" * (is_right and seen not in (None, true))
        decision = MARKS[is_right] + answer.split(":")[0] + luck
        picture.text(RIGHT, y, decision, 16, paint.GREEN if is_right else paint.RED, "right", bold=True)
        if seen is None:
            picture.text(LEFT, y, f"{code.label} has no product to compare", bold=True)
            picture.box(LEFT, y + 13, RIGHT - LEFT, 21, paint.LIGHT)
            picture.text((LEFT + RIGHT) / 2, y + 23, answer.partition(": ")[2][:90], 14, align="center")
            continue
        sign = "  (its top bit is the sign)" * (seen < 0)
        picture.text(LEFT, y, f"{code.label} takes it for {seen:,}{sign}", bold=True)
        kept = [seen >> place & 1 for place in places[:width]]
        _draw_bits(picture, y, kept + [LOST if true >> place & 1 else NO_ROOM for place in places[width:]])
    for x, tile in zip((LEFT, 70, 126, 280), TILES, strict=True):
        picture.legend(x, height - 16, [tile])
    return picture


def _cell_width(bits: int) -> int:
    return (RIGHT - LEFT) // bits // 2 * 2


def _draw_bits(picture: Picture, y: int, lowest_first: list[int]) -> None:
    cell = _cell_width(len(lowest_first))
    picture.cells(RIGHT - cell * len(lowest_first), y + 13, [lowest_first[::-1]], TILES, cell, 22)


def _product_seen(answer: str, count: int) -> int | None:
    """A refusal gives the product away, as TVM's does. To accept is to take it for the count."""
    if answer == "accepted":
        return count
    compared = re.search(r"(-?\d+) vs\. ", answer)
    return int(compared[1]) if compared else None


@functools.lru_cache(maxsize=16)
def _width(construct: Construct, code: HostCode) -> int:
    """How many bits the constructor keeps, found by trying it, so that the picture follows an edit."""
    return next((bits for bits in (8, 16, 32) if construct(code, (2**bits,), 0) == "accepted"), 64)


def check_inside(answer: HostCode) -> Text:
    small = [(0, 4, 8), (4, 4, 8), (5, 4, 8), (8, 0, 8), (9, 0, 8), (0, 9, 8), (-1, 4, 8), (4, -1, 8)]
    large = [(2**32, 4, 8), (0, 2**32 + 4, 8), (2**31, 4, 2**32), (-(2**63), 0, 8), (2**62, 2**62, 8)]
    large += [(4, INT64_MAX, 8), (INT64_MAX - 3, 4, INT64_MAX), (INT64_MAX - 4, 4, INT64_MAX)]

    def fault_in(case: tuple[int, int, int]) -> str | None:
        start, extent, devices = case
        wanted = start >= 0 and extent >= 0 and start + extent <= devices
        why = "a bound is negative" if min(start, extent) < 0 else f"the sum is {start + extent}"
        return _mismatch(answer["inside"](*case), wanted, why)

    cases = [("start = {}, extent = {}, devices = {}".format(*case), case) for case in small + large]
    return grade(answer, cases, fault_in)


def check_fits(answer: HostCode) -> Text:
    cases = [((2, 3), 6), ((2, 3), 5), ((), 1), ((), 0), ((0, 4), 0), ((4, 0), 0), ((2**31, 2), 1000)]
    cases += [((2**32, 2**32), 1000), ((2**22, 2**21, 2**21), 1000), ((2**32 + 1, 2**32 + 1), 2**40)]
    cases += [((2**32, 2**32, 0), 1000), ((0, 2**32, 2**32), 1000), ((2**53 + 1, 1), 2**53)]
    cases += [((2**32, 2**32), UINT64_MAX), ((2**32 - 1, 2**32 + 1), UINT64_MAX), ((2**32,) * 4, 1000)]

    def fault_in(case: tuple[tuple[int, ...], int]) -> str | None:
        shape, limit = case
        true = math.prod(shape)
        return _mismatch(answer["fits"](shape, len(shape), limit), true <= limit, f"the product is {true}")

    return grade(answer, [("shape {}, limit {}".format(*case), case) for case in cases], fault_in)


def _mismatch(got: object, wanted: bool, why: str) -> str | None:
    return None if got == wanted else f"it says {str(got).lower()}, but {why}."

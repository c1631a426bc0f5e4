"""The parts that lessons' pictures share: bits, bars, a ruler and a log axis."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from workbook.display import picture as paint
from workbook.display.picture import Picture, Tile

LEFT, RIGHT = 50, 770
ZERO, ONE, LOST, NO_ROOM = range(4)
BIT_TILES = [
    Tile("0", paint.LIGHT),
    Tile("1", paint.BLUE),
    Tile("a 1 that is lost", paint.RED, "x"),
    Tile("no room", paint.PAPER, ".", "#aab1bd"),
]


def power_name(power: int) -> str:
    return f"2{paint.superscript(power)}"


def bits(
    picture: Picture,
    y: float,
    value: int,
    count: int = 64,
    kept: range | None = None,
    places: tuple[int, ...] = (),
    left: float = LEFT,
    right: float = RIGHT,
) -> Callable[[int], float]:
    """A row, 22 high, of the lowest `count` bits. A 1 outside `kept` is lost. `places` get a label below.

    Returns the x of the middle of each place.
    """
    kept = range(count) if kept is None else kept
    cell = min(int(right - left) // count // 2 * 2, 40)

    def x(place: int) -> float:
        return right - (place + 0.5) * cell

    kinds = []
    for place in reversed(range(count)):
        is_one = value >> place & 1
        kinds.append((ONE if is_one else ZERO) if place in kept else (LOST if is_one else NO_ROOM))
    picture.cells(right - cell * count, y, [kinds], BIT_TILES, cell, 22)
    for place, kind in zip(reversed(range(count)), kinds, strict=True):
        if cell >= 16 and kind in (ZERO, ONE):
            picture.text(x(place) - 1, y + 10, str(kind), 14, paint.PAPER if kind else paint.GREY, "center")
    for place in places:
        picture.line([x(place)] * 2, [y + 22, y + 27], linewidth=1)
        picture.text(x(place), y + 38, power_name(place), 14, align="center")
    return x


def bars(
    picture: Picture,
    y: float,
    values: Mapping[str, float],
    caption: Callable[[float], str] = "{:,}".format,
    limit: float | None = None,
    left: float = 170,
    right: float = 620,
    step: float = 36,
) -> Callable[[float], float]:
    """A labelled bar for each value, `step` apart. What passes `limit` is hatched. Returns a value's x."""
    largest = max(*values.values(), limit or 0) or 1

    def x(value: float) -> float:
        return left + (right - left) * value / largest

    for i, (label, value) in enumerate(values.items()):
        middle = y + step * i
        picture.text(left - 10, middle, label, align="right")
        picture.box(left, middle - 12, x(value) - left, 24, paint.PALE_BLUE)
        if limit is not None and value > limit:
            over = max(3, x(value) - x(limit))
            picture.box(x(limit), middle - 12, over, 24, paint.PALE_RED, edgecolor=paint.RED, hatch="//")
        picture.text(right + 14, middle, caption(value))
    if limit is not None:
        picture.line([x(limit)] * 2, [y - 18, y + step * (len(values) - 1) + 18], paint.INK, linestyle="--")
    return x


@dataclass(frozen=True)
class Axis:
    """A line at height y, with its ticks below. `x(value)` is a value's place, kept within the line."""

    picture: Picture
    y: float
    x: Callable[[float], float]

    def span(self, start: float, end: float, fill: str, label: str = "", hatch: str = "") -> None:
        """A band, 22 high, that stands on the line."""
        left, width = self.x(start), max(2, self.x(end) - self.x(start))
        edge = paint.GREY if hatch else "none"
        self.picture.box(left, self.y - 23, width, 22, fill, edgecolor=edge, linewidth=0, hatch=hatch)
        if label:
            self.picture.text(left + width / 2, self.y - 12, label, 14, align="center")

    def mark(self, value: float, label: str = "", colour: str = paint.INK, height: float = 36) -> None:
        """A pin that points down at a value, with a label on top."""
        x = self.x(value)
        self.picture.line([x, x], [self.y - height, self.y - 5], colour, marker="v", ms=9, markevery=[1])
        half = paint.text_width(label, 14, bold=True) / 2
        middle = min(max(x, half + 6), paint.WIDTH - half - 6)
        self.picture.text(middle, self.y - height - 11, label, 14, colour, "center", bold=True)

    def jump(self, start: float, end: float, label: str = "", height: float = 56) -> None:
        """An arrow from one value over to another, as for a wrap."""
        xs, top = [self.x(start)] * 2 + [self.x(end)] * 2, self.y - height
        ys = [self.y, top, top, self.y - 6]
        self.picture.line(xs, ys, paint.RED, linewidth=2, marker="v", ms=10, markevery=[3])
        self.picture.text((xs[0] + xs[-1]) / 2, top - 12, label, 14, paint.RED, "center", bold=True)


def ruler(
    picture: Picture,
    y: float,
    low: float,
    high: float,
    ticks: Mapping[int, str],
    left: float = LEFT,
    right: float = RIGHT,
) -> Axis:
    """An even scale from `low` to `high`, such as a stretch of memory. `ticks` maps values to labels."""

    def x(value: float) -> float:
        return left + (right - left) * (min(max(value, low), high) - low) / (high - low or 1)

    return _draw_axis(Axis(picture, y, x), ticks, left, right)


def log_axis(
    picture: Picture,
    y: float,
    largest: int,
    ticks: Mapping[int, str] | None = None,
    left: float = LEFT,
    right: float = RIGHT,
) -> Axis:
    """A scale from 1 to `largest` on which each doubling takes the same room."""
    top = max(1, math.log2(max(largest, 1)))

    def x(value: float) -> float:
        return left + (right - left) * min(math.log2(max(value, 1)), top) / top

    if ticks is None:
        powers = range(0, int(top) + 1, 2 if top <= 20 else 4 if top <= 40 else 8)
        ticks = {2**power: power_name(power) if power else "1" for power in powers}
    return _draw_axis(Axis(picture, y, x), ticks, left, right)


def _draw_axis(axis: Axis, ticks: Mapping[int, str], left: float, right: float) -> Axis:
    axis.picture.line([left, right], [axis.y] * 2, linewidth=1)
    for value, label in ticks.items():
        axis.picture.line([axis.x(value)] * 2, [axis.y, axis.y + 5], linewidth=1)
        axis.picture.text(axis.x(value), axis.y + 17, label, 14, align="center")
    return axis

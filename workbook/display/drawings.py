"""The rows that pictures are made of. `picture.add` stacks them downwards."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbook.display.picture import INKS, PAPERS, WIDTH, Colour, Picture, Tile, power_name, text_width

ZERO, ONE, LOST, NO_ROOM = range(4)


@dataclass
class Row:
    """Once it is added to a picture, a row knows where it lies, so that more can be drawn on it."""

    gap: float = field(default=0, kw_only=True)  # left empty above it

    def place(self, picture: Picture, top: float, left: float, right: float) -> float:
        self.picture, self.top, self.left, self.right = picture, top + self.gap, left, right
        self.bottom = self.top + self.draw()
        return self.bottom

    def draw(self) -> float:
        """Draw from `top` down, between `left` and `right`, and return the height that was used."""
        raise NotImplementedError

    def label(self, text: str, y: float, bold: bool = True) -> None:
        """Words in the left margin."""
        self.picture.text(self.left - 12, y, text, 14, align="right", bold=bold)

    def brace(self, left: float, right: float, text: str) -> None:
        """Words under a stretch of the row. Leave a gap of 30 for them."""
        y = self.bottom
        self.picture.line([left, left, right, right], [y, y + 6, y + 6, y], linewidth=1)
        self.picture.text((left + right) / 2, y + 19, text, 14, align="center")


@dataclass
class Caption(Row):
    """Lines of text. `mono` is for a program's own words."""

    text: str
    bold: bool = False
    mono: bool = False
    colour: str = Colour.INK

    def draw(self) -> float:
        size, lines = 13.33 if self.mono else 15 if self.bold else 14, self.text.split("\n")
        for i, line in enumerate(lines):
            y = self.top + 12 + 19 * i
            self.picture.text(self.left, y, line, size, self.colour, bold=self.bold, mono=self.mono)
        return 5 + 19 * len(lines)

    def aside(self, text: str, size: float = 14, **style: Any) -> None:
        """More words, at the right end of the first line."""
        self.picture.text(self.right, self.top + 12, text, size, align="right", **style)


@dataclass
class Legend(Row):
    tiles: Sequence[Tile]

    def draw(self) -> float:
        x = self.left
        for tile in self.tiles:
            self.picture.cells(x, self.top + 3, [[0]], [tile], 18, 18)
            self.picture.text(x + 25, self.top + 12, tile.label, 14)
            x += 50 + text_width(tile.label, 14)
        return 24


@dataclass
class Bits(Row):
    """The lowest `count` bits. A 1 outside `kept` is lost. `places` get a label below, and one is `boxed`."""

    TILES = (
        Tile("0", Colour.LIGHT),
        Tile("1", Colour.BLUE),
        Tile("a 1 that is lost", Colour.RED, "x"),
        Tile("no room", Colour.PAPER, ".", "#aab1bd"),
    )

    value: int
    count: int = 64
    kept: range | None = None
    places: Sequence[int] = ()
    boxed: int | None = None
    name: str = ""

    def x(self, place: int) -> float:
        return self.right - (place + 0.5) * self.cell

    def draw(self) -> float:
        picture, y = self.picture, self.top + 2
        self.cell = cell = min(int(self.right - self.left) // self.count // 2 * 2, 40)
        kept = range(self.count) if self.kept is None else self.kept
        bits = {place: self.value >> place & 1 for place in reversed(range(self.count))}
        kinds = {place: bit if place in kept else LOST if bit else NO_ROOM for place, bit in bits.items()}
        picture.cells(self.right - cell * self.count, y, [list(kinds.values())], self.TILES, cell, 22)
        self.label(self.name, y + 10)
        for place, kind in kinds.items():
            if cell >= 16 and kind in (ZERO, ONE):
                colour = Colour.PAPER if kind == ONE else Colour.GREY
                picture.text(self.x(place) - 1, y + 10, str(kind), 14, colour, "center")
        for place in self.places:
            picture.line([self.x(place)] * 2, [y + 22, y + 27], linewidth=1)
            picture.text(self.x(place), y + 38, power_name(place), 14, align="center")
        if self.boxed is not None:
            edge = Colour.RED if len(kept) < self.count else Colour.INK
            picture.box(self.x(self.boxed) - cell / 2 - 2, y - 2, cell + 2, 25, edgecolor=edge, linewidth=2)
        return 52 if self.places else 28


@dataclass
class Grid(Row):
    """Cell (r, c) looks like tiles[kinds[r, c]]. `rows` and `cols` label some of them, by number."""

    kinds: Any
    tiles: Sequence[Tile]
    cell: tuple[int, int]  # an even width and height
    rows: Mapping[int, str] = field(default_factory=dict)
    cols: Mapping[Any, str] = field(default_factory=dict)
    bold: Container[str] = ()  # of those labels

    def x(self, col: float) -> float:
        return self.left + self.cell[0] * (col + 0.5)

    def y(self, row: float) -> float:
        return self.top + self.cell[1] * (row + 0.5)

    def draw(self) -> float:
        self.picture.cells(self.left, self.top, self.kinds, self.tiles, *self.cell)
        height = self.cell[1] * len(self.kinds)
        for row, text in self.rows.items():
            self.label(text, self.y(row), text in self.bold)
        for col, text in self.cols.items():
            y = self.top + height + 11
            self.picture.text(self.x(col), y, text, 14, align="center", bold=text in self.bold)
        return height + (22 if self.cols else 2)

    def frame(self, row: float, col: float, rows: float = 1, cols: float = 1) -> None:
        """A frame round so many cells, with its middle at (row, col)."""
        width, height = max(12, cols * self.cell[0]), max(12, rows * self.cell[1])
        x, y = self.x(col) - width / 2, self.y(row) - height / 2
        for colour, thickness in ((Colour.PAPER, 5), (Colour.INK, 2)):
            self.picture.box(x, y, width, height, edgecolor=colour, linewidth=thickness)


@dataclass
class Strip(Row):
    """A few elements side by side. `lines` are their positions, their inputs, and last their results."""

    lines: Mapping[str, Sequence[str]]
    are_right: Sequence[bool | None]
    split: int = 0  # how many come before a break, if there is one

    def draw(self) -> float:
        for i, (name, words) in enumerate(self.lines.items()):
            y, is_result = self.top + 12 + 28 * i, i == len(self.lines) - 1
            self.label(name, y)
            for column, (word, right) in enumerate(zip(words, self.are_right, strict=True)):
                x = self.left + 88 * column + (14 if 0 < self.split <= column else 0)
                fill = PAPERS[right] if is_result else Colour.PALE_BLUE if i else Colour.PAPER
                self.picture.cells(x, y - 13, [[0]], [Tile("", fill)], 86, 28)
                text = f"✗ {word}" if is_result and right is False else word
                size, colour = 14 if text_width(text, 14) < 80 else 13, INKS[right if is_result else None]
                self.picture.text(x + 42, y, text, size, colour, "center")
        return 28 * len(self.lines)


@dataclass
class Ruler(Row):
    """A scale from `low` to `high`, such as a stretch of memory, with `room` above its line to draw in."""

    low: float
    high: float
    ticks: Mapping[int, str]
    room: float = 24
    name: str = ""
    is_log: bool = False

    @property
    def y(self) -> float:
        return self.top + self.room

    def x(self, value: float) -> float:
        """A value's place, kept within the line."""
        scale = math.log2 if self.is_log else lambda value: value
        low, at, high = map(scale, (self.low, min(max(value, self.low), self.high), self.high))
        return self.left + (self.right - self.left) * (at - low) / (high - low or 1)

    def draw(self) -> float:
        self.picture.line([self.left, self.right], [self.y] * 2, linewidth=1)
        self.label(self.name, self.y - 12)
        xs = [self.x(value) for value in self.ticks]
        self.picture.line(xs, [self.y + 2.5] * len(xs), linestyle="", marker="|", ms=5)
        for x, label in zip(xs, self.ticks.values(), strict=True):
            self.picture.text(x, self.y + 17, label, 14, align="center")
        return self.room + (30 if self.ticks else 4)

    def span(self, start: float, end: float, fill: str, label: str = "", hatch: str = "") -> None:
        """A band, 22 high, that stands on the line."""
        left, width = self.x(start), max(2, self.x(end) - self.x(start))
        edge = Colour.GREY if hatch else "none"
        self.picture.box(left, self.y - 23, width, 22, fill, edgecolor=edge, linewidth=0, hatch=hatch)
        self.picture.text(left + width / 2, self.y - 12, label, 14, align="center")

    def mark(self, value: float, label: str = "", colour: str = Colour.INK, height: float = 36) -> None:
        """A pin that points down at a value, with a label on top."""
        self.picture.arrow([self.x(value)] * 2, [self.y - height, self.y - 5], colour)
        half = text_width(label, 14, bold=True) / 2
        middle = min(max(self.x(value), half + 6), WIDTH - half - 6)
        self.picture.text(middle, self.y - height - 11, label, 14, colour, "center", bold=True)

    def jump(self, start: float, end: float, label: str = "", height: float = 56) -> None:
        """An arrow from one value over to another, as for a wrap."""
        xs, top = [self.x(start)] * 2 + [self.x(end)] * 2, self.y - height
        self.picture.arrow(xs, [self.y, top, top, self.y - 6], Colour.RED, linewidth=2)
        self.picture.text((xs[0] + xs[-1]) / 2, top - 12, label, 14, Colour.RED, "center", bold=True)


def ruler(
    picture: Picture, y: float, low: float, high: float, ticks: Mapping[int, str], **sides: float
) -> Ruler:
    """A ruler whose line is at height y, for a picture that is not made of rows."""
    return picture.add(Ruler(low, high, ticks, room=0), top=y, **sides)


def power_ticks(largest: int) -> dict[int, str]:
    """Ticks for a ruler on which each doubling takes the same room."""
    top = largest.bit_length() - 1
    powers = range(0, top + 1, 2 if top <= 20 else 4 if top <= 40 else 8)
    return {2**power: power_name(power) if power else "1" for power in powers}


@dataclass
class Tried(Row):
    """Markers on the ruler above for the sizes that were right, wrong or neither, and `words` for each."""

    above: Ruler
    outcomes: Mapping[int, bool | None]
    words: Mapping[bool | None, str]
    neither: str = Colour.GREY

    def draw(self) -> float:
        legend = self.left
        for level, (right, label) in enumerate(self.words.items()):
            if xs := [self.above.x(n) for n, outcome in self.outcomes.items() if outcome is right]:
                ys, size = [self.above.y - 11 - 11 * level] * len(xs), 11 if right is False else 9
                colour = self.neither if right is None else INKS[right]
                self.picture.dots([*xs, legend], [*ys, self.top + 12], right, size, colour)
                self.picture.text(legend + 12, self.top + 12, label, 14)
                legend += 44 + text_width(label, 14)
        return 24

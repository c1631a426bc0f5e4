"""A small canvas in pixels, with the verdict on top and its origin below. Later drawing covers earlier.

A slider must redraw in a few hundredths of a second. So shapes go straight to matplotlib's renderer, with
no Axes, and text is set by Pillow and remembered, which is ten times quicker than matplotlib's own.
"""

import base64
import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D
from PIL import Image, ImageDraw, ImageFont

from workbook.display.text import MARKS, with_separators

WIDTH, HEIGHT = 820, 350  # with its controls, this fits a 1280 x 720 projector
TOP = 44  # where the drawing may begin
SCALE = 1.5  # device pixels to a pixel, for sharp text
LEFT, RIGHT = 50, 770  # the usual margins of a row
ALIGNMENTS = {"left": 0, "center": 0.5, "right": 1}


class Colour:
    INK, GREY, LIGHT, PAPER = "#1c2330", "#596273", "#e6e9ee", "#ffffff"
    BLUE, PALE_BLUE = "#2f62ad", "#c5d7f2"
    GREEN, PALE_GREEN = "#14693c", "#d9f0e1"
    RED, PALE_RED = "#b8350a", "#fde0d2"
    AMBER, PALE_AMBER = "#8a5a00", "#fbeec8"


# How right, wrong and neither look.
INKS = {True: Colour.GREEN, False: Colour.RED, None: Colour.INK}
PAPERS = {True: Colour.PALE_GREEN, False: Colour.PALE_RED, None: Colour.LIGHT}
MARKERS = {True: "o", False: "X", None: "s"}


def bytes_in_words(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 6)
    return f"{count / 1000**power:,.4g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB', 'EB')[power]}"


def power_name(power: int) -> str:
    return "2" + str(power).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def text_width(text: str, size: float = 15, bold: bool = False, mono: bool = False) -> float:
    return _font(size, bold, mono).getlength(text) / SCALE


@dataclass(frozen=True)
class Tile:
    """How one kind of cell looks. Wrong cells carry a mark, so that colour is never the only sign."""

    label: str
    colour: str
    mark: str = ""  # "x", "/" or "."
    mark_colour: str = Colour.PAPER

    def pixels(self, width: int, height: int) -> np.ndarray:
        y, x = np.mgrid[:height, :width]
        rising, falling = abs(x + y - (width + height) / 2 + 1), abs(x - y - (width - height) / 2)
        centre = np.hypot(x - width / 2 + 0.5, y - height / 2 + 0.5) / min(width, height)
        stroke = max(0.6, min(width, height) / 16)
        shapes = {"x": (np.minimum(rising, falling) <= stroke) & (centre < 0.4), "/": rising <= stroke}
        which = shapes.get(self.mark, centre < (0.2 if self.mark == "." else 0)).astype(int)
        if min(width, height) >= 15:  # large cells get a gap between them
            which[-2:], which[:, -2:] = 2, 2
        return (to_rgba_array([self.colour, self.mark_colour, Colour.PAPER]) * 255).astype("uint8")[which]


class Picture:
    """x runs right and y down. `details` join the verdict in the text that nbval compares.

    `alt` says what is drawn, for a reader who cannot see it. The verdict and the details are added to it.
    """

    def __init__(
        self,
        verdict: str,
        right: bool | None,
        where: str,
        details: str = "",
        height: int = HEIGHT,
        alt: str = "",
    ) -> None:
        self.alt = alt
        self.verdict, self.where, self.details, self.height = verdict, where, details, height
        self.right = None if right is None else bool(right)
        self._renderer = RendererAgg(round(WIDTH * SCALE), round(height * SCALE), 72 * SCALE)
        self._to_device = Affine2D().scale(SCALE, -SCALE).translate(0, height * SCALE)
        self._pixels = np.asarray(self._renderer.buffer_rgba())
        self._pixels[:] = 255
        self.next_top: float = TOP  # of the next row
        headline = MARKS[self.right] + with_separators(verdict)
        self.box(0, 0, WIDTH, 36, PAPERS[self.right])
        fitting = int(18 * (WIDTH - 30) / max(1, text_width(headline, 18, bold=True)))
        self.text(12, 18, headline, size=max(11, min(18, fitting)), colour=INKS[self.right], bold=True)
        self.text(WIDTH - 10, height - 12, where, size=13, colour=Colour.GREY, align="right")

    def __repr__(self) -> str:
        return f"{MARKS[self.right]}{self.verdict}\n{self.details}".rstrip()

    def add(self, *rows: Any, top: float | None = None, left: float = LEFT, right: float = RIGHT) -> Any:
        """Draw each row below the one before, and return the last. `top` starts a new column."""
        self.next_top = self.next_top if top is None else top
        for row in rows:
            self.next_top = row.place(self, self.next_top, left, right)
        return rows[-1]

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = 15,
        colour: str = Colour.INK,
        align: str = "left",
        bold: bool = False,
        mono: bool = False,
    ) -> None:
        """Text whose middle is at height y. `align` is "left", "center" or "right"."""
        cover = _lettering(text, size, align, bold, mono)
        left = x * SCALE - cover.shape[1] * ALIGNMENTS[align]
        under, cover = self._overlap(left, y * SCALE - len(cover) / 2, cover)
        under += (cover * (_rgba(colour) - under)).astype("int16").astype("uint8")

    def box(self, x: float, y: float, width: float, height: float, fill: str = "none", **style: Any) -> None:
        """A rectangle. `style` is matplotlib's: edgecolor, linewidth, hatch."""
        self._draw(Rectangle((x, y), width, height, facecolor=fill, **style))

    def line(self, xs: Any, ys: Any, colour: str = Colour.GREY, **style: Any) -> None:
        """A line or markers. `style` is matplotlib's: linewidth, linestyle, marker, ms."""
        self._draw(Line2D(xs, ys, color=colour, **style))

    def arrow(self, xs: Any, ys: Any, colour: str = Colour.INK, head: str = "v", **style: Any) -> None:
        """A line with a `head` at its end: "v", "^", "<" or ">"."""
        self.line(xs, ys, colour, marker=head, ms=9, markevery=[-1], **style)

    def dots(self, xs: Any, ys: Any, right: bool | None, size: float = 10, colour: str = "") -> None:
        """Green discs for right, red crosses for wrong, and squares for neither."""
        self.line(xs, ys, colour or INKS[right], linestyle="", marker=MARKERS[right], ms=size)

    def cells(self, x: float, y: float, kinds: Any, tiles: Sequence[Tile], width: int, height: int) -> None:
        """A grid in which cell (r, c) looks like tiles[kinds[r, c]]. Give an even cell width and height."""
        stamps = np.stack([_stamp(tile, round(width * SCALE), round(height * SCALE)) for tile in tiles])
        grid = stamps[np.asarray(kinds, dtype=int)].transpose(0, 2, 1, 3, 4)
        under, image = self._overlap(x * SCALE, y * SCALE, grid.reshape(len(grid) * grid.shape[1], -1, 4))
        under[:] = image

    def png(self) -> bytes:
        file = io.BytesIO()
        Image.fromarray(self._pixels).convert("RGB").save(file, "png", compress_level=1)
        return file.getvalue()

    @functools.cached_property
    def jpeg(self) -> bytes:
        """Of the finished picture. For a slider, since it takes a third of a PNG's time."""
        file, size = io.BytesIO(), self._pixels.shape[1::-1]
        Image.frombuffer("RGBX", size, self._pixels).save(file, "jpeg", quality=88, subsampling=0)
        return file.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data = {"text/plain": repr(self), "image/png": base64.b64encode(self.png()).decode()}
        return data, self.metadata

    @property
    def metadata(self) -> dict[str, Any]:
        return {"image/png": {"width": WIDTH, "alt": self.in_words}, "alt": self.in_words}

    @property
    def in_words(self) -> str:
        return " ".join(f"{self.alt} {self.verdict}. {self.details} ({self.where})".split())

    def _draw(self, shape: Artist) -> None:
        shape.set_transform(self._to_device)
        shape.draw(self._renderer)

    def _overlap(self, x: float, y: float, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The canvas under an image placed at (x, y), and the part of the image that is on the canvas."""
        left, top = round(x), round(y)
        image = image[max(-top, 0) :, max(-left, 0) :]
        under = self._pixels[max(top, 0) :, max(left, 0) :][: image.shape[0], : image.shape[1]]
        return under, image[: under.shape[0], : under.shape[1]]


_stamp = functools.lru_cache(maxsize=64)(Tile.pixels)


@functools.cache
def _rgba(colour: str) -> np.ndarray:
    return (to_rgba_array(colour)[0] * 255).astype("float32")


@functools.lru_cache(maxsize=32)
def _font(size: float, bold: bool, mono: bool) -> ImageFont.FreeTypeFont:
    name = f"DejaVuSans{'Mono' if mono else ''}{'-Bold' if bold else ''}.ttf"
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", name)
    return ImageFont.truetype(path, size * SCALE, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(maxsize=128)
def _lettering(text: str, size: float, align: str, bold: bool, mono: bool) -> np.ndarray:
    """How much of each pixel the text covers, from 0 to 1."""
    font, lines = _font(size, bold, mono), [line[:200] for line in text.split("\n")]
    widths, spacing = [font.getlength(line) for line in lines], 1.3 * size * SCALE
    mask = Image.new("L", (round(max(widths)) + 2, round(spacing * len(lines))))
    for i, (line, width) in enumerate(zip(lines, widths, strict=True)):
        left = (max(widths) - width) * ALIGNMENTS[align]
        ImageDraw.Draw(mask).text((left + 1, spacing * (i + 0.5)), line, 255, font, anchor="lm")
    return np.asarray(mask, dtype="float32")[..., None] / 255

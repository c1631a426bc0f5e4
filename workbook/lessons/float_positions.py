"""Lesson 11: pictures of whole numbers rounded to floats, and the exercises' checks."""

import math
from collections.abc import Callable
from typing import Any

import torch
from numpy.random import Generator

import workbook as wb
from truesize import InputError
from workbook.drawing import INKS, Bits, Caption, Colour, Grid, Legend, Picture, Ruler, Tile, slider

__all__ = ["PYTORCH", "check_boundary", "check_rotary", "check_test", "draw_hand", "draw_idea", "explore"]

PYTORCH = f"PyTorch {torch.__version__}, on the CPU"
POSITION = wb.Size("position", [257, 2049, 65520, 2**24 + 1], {"The report": 1857}, largest=2**25)
FREQUENCIES = 1 / 10000 ** (torch.arange(0, 32, 2) / 32)


def draw(store: Callable[[torch.Tensor], torch.Tensor], position: int) -> Picture:
    first = max(position - 8, 0)
    neighbours = torch.arange(first, first + 17)
    stored = store(neighbours)
    if not stored.is_floating_point():
        raise InputError(
            f"This picture shows how a float rounds, and {stored.dtype} is no float. Try torch.float16."
        )
    name = str(stored.dtype).removeprefix("torch.")
    becomes = dict(zip(neighbours.tolist(), stored.double().tolist(), strict=True))
    right = becomes[position] == position
    verdict = f"in {name}, {position} {'stays' if right else 'becomes'} {becomes[position]:.0f}"
    alt = "Lines lead from whole numbers down to the floats that they become. Below are the number's bits."
    picture = Picture(verdict, right, PYTORCH, alt=alt)

    ticks = {int(value): f"{value:,.0f}" for value in becomes.values() if value in becomes}
    if len(ticks) * len(f"{position:,}") > 60:  # too many to label
        ticks = {value: label if value % 4 == 0 else "" for value, label in ticks.items()}
    axis = picture.add(Ruler(first - 1, first + 17, ticks, room=136, name=name), left=110)
    axis.label("positions", 92)
    for number, value in becomes.items():
        width = 3.5 if number == position else 1
        picture.line([axis.x(number), axis.x(value)], [92, axis.y], INKS[value == number], linewidth=width)
        picture.dots([axis.x(number)], [92], value == number)
    picture.text(axis.x(position), 70, f"{position:,}", bold=True, align="center")
    if becomes[position] not in becomes:
        picture.text(axis.x(becomes[position]), 197, f"to {becomes[position]:,.0f}", 14, Colour.RED, "center")

    digits = 1 - round(math.log2(torch.finfo(stored.dtype).eps))
    rule = f"{name} keeps {digits} digits from the first 1, and rounds off the rest."
    bits = Bits(position, 26, kept=range(max(position.bit_length() - digits, 0), 26), places=(0, 8, 16, 24))
    picture.add(Caption(f"{position:,} in binary. {rule}", gap=22), bits)
    return picture


def draw_idea(value: float = 13) -> Picture:
    """The bits of a number in each type, as PyTorch stores them."""
    alt = "The bits of one number in three float types, coloured as sign, exponent and significand."
    title = f"{value} is {int(value):b} in binary. A float stores those digits, and where the point goes"
    picture = Picture(title, None, PYTORCH, height=230, alt=alt)
    parts = {
        "sign": Colour.LIGHT,
        "exponent": Colour.PALE_AMBER,
        "significand, after its first 1": Colour.PALE_BLUE,
    }
    tiles = [Tile(*part) for part in parts.items()]
    for dtype, integer in (
        (torch.float32, torch.int32),
        (torch.float16, torch.int16),
        (torch.bfloat16, torch.int16),
    ):
        count, stored = torch.finfo(dtype).bits, -round(math.log2(torch.finfo(dtype).eps))
        kinds = [[0] + [1] * (count - 1 - stored) + [2] * stored]
        row = picture.add(
            Grid(kinds, tiles, (20, 28), {0: str(dtype).removeprefix("torch.")}, gap=10), left=110
        )
        for i, bit in enumerate(f"{torch.tensor(value, dtype=dtype).view(integer).item():0{count}b}"):
            picture.text(row.x(i) - 1, row.y(0), bit, 14, align="center")
    picture.add(Legend(tiles, gap=10), left=110)
    return picture


def draw_hand(model: torch.nn.Module, dtype: torch.dtype) -> Picture:
    """The cosine of the third frequency, at the last 48 of 2,048 positions."""
    positions = torch.arange(2000, 2048)
    got, truth = model(positions, dtype)[:, 2].double(), _cosines(positions)[:, 2]
    right = bool((got - truth).abs().max() < 0.01)
    verdict = f"48 positions get {len(got.unique())} different cosines"
    alt = "The true wave, and the model's values over it."
    picture = Picture(verdict, right, PYTORCH, height=300, alt=alt)
    key = Caption("The line is the true cosine at each position. The large marks are the model's.")
    axis = picture.add(key, Ruler(2000, 2048, {p: f"{p:,}" for p in range(2000, 2049, 8)}, room=180), left=70)
    for level in (-1, 0, 1):
        axis.label(str(level), 156 - 80 * level, bold=False)
    xs = [axis.x(p) for p in positions.tolist()]
    picture.line(xs, (156 - 80 * truth).tolist(), Colour.BLUE, marker=".")
    picture.dots(xs, (156 - 80 * got).tolist(), right, size=9)
    return picture


explore = slider(draw, POSITION)


def _cosines(positions: torch.Tensor) -> torch.Tensor:
    return torch.outer(positions.double(), FREQUENCIES.double()).cos()


def _some_position_moves_by_ten(last: int) -> bool:
    positions = torch.arange(min(last, 2**16) + 1)
    return bool((positions.bfloat16().long() - positions).abs().max() >= 10)


def _rotary_fault(make: Any, dtype: torch.dtype, autocast: bool, end: int, rng: Generator) -> str | None:
    positions = torch.tensor([*rng.integers(end, size=200), end])
    model = make().to(dtype)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        table = model(positions.clone(), dtype)
    truth = _cosines(positions)
    if not isinstance(table, torch.Tensor) or table.shape != truth.shape or table.dtype != dtype:
        return f"the result should be a tensor of {dtype}, with a row of 16 cosines for each position."
    error = (table - truth).abs().max()
    return None if error < 0.02 else f"a cosine is off by {error:.1f}." if error > 0.1 else "a cosine is off."


class _Rotary(torch.nn.Module):
    """A right module, but for the one fault that is named."""

    def __init__(self, fault: str) -> None:
        super().__init__()
        self._fault = fault
        self.register_buffer("frequencies", FREQUENCIES.clone())

    def forward(self, positions: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        frequencies = self.frequencies.float() if self._fault == "buffer" else FREQUENCIES
        column = (positions.half() if self._fault == "float16" else positions).float()[:, None]
        angles = column @ frequencies[None, :] if self._fault == "product" else column * frequencies
        return angles.cos().to(dtype)


check_boundary = wb.exercise(breaks=_some_position_moves_by_ten)
check_rotary = wb.exercise(
    cases=[
        (dtype, autocast, end)
        for autocast in (False, True)
        for dtype in (torch.float32, torch.bfloat16, torch.float16)
        for end in (2048, range(66_000, 70_000), 70_000)
    ],
    judge=_rotary_fault,
    starter="8170ee",
)
check_test = wb.exercise(
    lambda: _Rotary("none"),
    broken={
        "its frequencies are rounded when the model is converted": lambda: _Rotary("buffer"),
        "autocast rounds its product": lambda: _Rotary("product"),
        "its positions pass through float16": lambda: _Rotary("float16"),
    },
    starter="dff501",
)

"""Lesson 13: the pictures of a mask's first column, and the exercises' checks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import workbook as wb
from truesize import InputError, Run, Shader, WorkbookError, cdiv, webgpu_adapter
from workbook import needs
from workbook.display.replay import skip_cells_without
from workbook.drawing import Bits, Caption, Colour, Grid, Legend, Picture, Ruler, Strip, Tile, slider

__all__ = ["adapter", "attempt", "check_fits", "check_numbered", "draw_flat", "explore"]

LIMIT, WORKGROUP = 65_535, 64
JUNK = 999_999_999
SIDE = wb.Size("n", [65_537], {"The report": 100_000}, largest=2**20)
INSTALL = "sudo apt-get install mesa-vulkan-drivers && pip install wgpu"


def adapter() -> Any:
    """Name the adapter. Without one, the lesson's cells show their saved outputs from here on."""
    if needs.missing("webgpu"):
        return skip_cells_without("webgpu", "13_any_gpu.ipynb", INSTALL)
    return wb.show("WebGPU is ready.", _where())


def attempt(shader: Shader, workgroups: Any, *args: Any) -> Any:
    """Run a shader, and show its last array, or else why it did not run."""
    try:
        run = shader.run(workgroups, *args)
    except WorkbookError as error:
        return wb.show(error, _where(), right=False)
    return wb.show(run.outputs[-1] if run.outputs else "It ran.", run)


def _where() -> str:
    return webgpu_adapter() or "no adapter"


def draw_flat(n: int = 10, bits: int = 6) -> Picture:
    index = np.arange(n * n).reshape(n, n)
    tiles = [Tile("has a thread", Colour.PALE_BLUE), Tile("left out", Colour.LIGHT)]
    title = f"A {n} × {n} matrix, stored flat: the element at (row, col) has the index row × {n} + col"
    alt = "A matrix whose elements are numbered row by row. The first column is marked."
    picture = Picture(title, None, "a diagram", alt=alt)
    rows = {row: f"row {row}" for row in range(n)}
    grid = picture.add(Grid(index % n > 0, tiles, (42, 24), rows, gap=6), left=80)
    for (row, col), value in np.ndenumerate(index):
        picture.text(grid.x(col), grid.y(row), str(value), 14, align="center", bold=col == 0)
    picture.add(Legend(tiles), left=80)
    for row in range(n):
        fits = row * n < 2**bits
        words = f"{row} × {n} = {row * n} {'fits in' if fits else 'needs more than'} {bits} bits"
        picture.text(grid.x(n), grid.y(row), words, 14, Colour.GREY if fits else Colour.RED, bold=not fits)
    return picture


def draw(mask: Callable[[Shader, int], Run], shader: Shader, n: int) -> Picture:
    run = mask(shader, n)
    column = run.outputs[0]
    wrong = np.flatnonzero(column != 0)
    row, verdict = column.size - 1, f"all {column.size} rows start with a zero"
    if wrong.size:
        row = int(wrong[0])
        verdict = f"the zero is missing in {wrong.size} of {column.size} rows, from row {row}"
    alt = "Which rows of the mask start with a zero, and eight of them close up."
    picture = Picture(f"n = {n}: {verdict}", not wrong.size, run.where, alt=alt)
    axis = picture.add(Ruler(0, n, {0: "0", n: f"{n:,}"}, 62, "all rows"), left=90)
    axis.span(0, n, Colour.PALE_GREEN)
    if wrong.size:
        axis.span(row, wrong[-1] + 1, Colour.PALE_RED, hatch="//")
    axis.mark(row, f"row {row:,}")
    near = np.arange(column.size)[max(min(row - 4, column.size - 8), 0) :][:8]
    lines = {"row": [f"{r:,}" for r in near], "col 0": [f"{value:g}" for value in column[near]]}
    picture.add(Strip(lines, (column[near] == 0).tolist(), gap=8), left=90)
    picture.add(Caption(f"Row {row:,} starts at element {row:,} × {n:,} = {row * n:,}.", gap=14), left=90)
    if wrong.size and row * n >= 2**32:
        bits = Bits(row * n, 40, kept=range(32), places=(0, 16, 32), gap=4)
        picture.add(Caption(f"A u32 keeps the lowest 32 bits of that: {row * n % 2**32:,}."), bits, left=90)
    return picture


explore = slider(draw, SIDE, still=100_000)


def _check(judge: Callable[..., str | None], cases: list[Any], starter: str) -> Callable[[Any], Any]:
    check = wb.exercise(cases=cases, judge=judge, starter=starter)
    return lambda answer: replace(check(answer), where=_where())


def _run(answer: Any, workgroups: Any, *args: Any) -> np.ndarray:
    if not isinstance(answer, Shader):
        raise InputError(f"this check takes the name of a %%wgsl cell, not {answer!r:.60}.")
    return answer.run(workgroups, *args).outputs[0]


def _judge_fits(answer: Shader, rows: int, cols: int) -> str | None:
    if isinstance(answer, Shader) and answer.words() & {"u64", "i64", "f64"}:
        return "it uses a 64-bit type, which standard WGSL does not have."
    [said], wanted = _run(answer, 1, np.full(1, 99, "uint32"), rows, cols), int(rows * cols < 2**32)
    return None if said == wanted else f"out[0] is {said}, but should be {wanted} for {rows * cols} elements."


def _at_the_edge(extra_rows: int) -> Callable[[np.random.Generator], tuple[int, int]]:
    return lambda rng: ((2**32 - 1) // (cols := int(rng.integers(2, 2**20))) + extra_rows, cols)


def _judge_numbered(answer: Shader, n: int) -> str | None:
    lines = cdiv(n, WORKGROUP * LIMIT)
    across = cdiv(n, WORKGROUP * lines)
    # Spare threads get spare elements, since adapters differ in what they do with a write past the end.
    wanted = np.arange(across * lines * WORKGROUP + 1, dtype="uint32") + 1
    wanted[n:] = JUNK
    out = _run(answer, (across, lines), np.full_like(wanted, JUNK), n)
    if (out == wanted).all():
        return None
    at = int(np.argmax(out != wanted))
    found = "was never written" if out[at] == JUNK else f"is {out[at]}"
    should = f"be {wanted[at]}" if at < n else "be left alone"
    return f"with {across} × {lines} workgroups, out[{at}] {found}, but should {should}."


SHAPES = [(100_000, 100_000), (3, 4), (65_536, 65_536), (65_535, 65_537), (0, 7), (2**32 - 1, 0)]
check_fits = _check(_judge_fits, [*SHAPES, _at_the_edge(0), _at_the_edge(1)], starter="89813c")
check_numbered = _check(_judge_numbered, [100, LIMIT * WORKGROUP + 1, range(2**23, 2**23 + 10**5)], "9dd759")

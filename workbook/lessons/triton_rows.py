"""Lesson 12: a 32-bit row offset in a Triton kernel."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import workbook as wb
from truesize import Crash, InputError, TritonTensor, WorkbookError, run_triton
from workbook.display.replay import skip_cells_without
from workbook.display.text import Text, explain, show
from workbook.drawing import Bits, Caption, Colour, Grid, Legend, Picture, Ruler, Tile, bytes_in_words, slider

__all__ = [
    "check",
    "check_boundary",
    "check_corners",
    "check_lookup",
    "diff",
    "draw",
    "draw_idea",
    "explore",
    "explore_planes",
    "needs_triton",
    "plane_starts",
    "run",
]

WIDTH = 36864
TENSORS = ["another tensor", "gate", "up", "out"]
ROWS = wb.Size(
    "rows",
    boundaries=[58256],
    reports={"80,000 (the report)": 80_000, "150,000": 150_000},
    largest=2**20,
    why_largest="three such tensors already take 232 GB",
    start=2**15,
)
PLANE = wb.Size("n", [2**30, 2**31], smallest=2, largest=2**34)

Wrapper = Callable[..., Any]


def needs_triton() -> Text:
    return skip_cells_without("triton", "12_triton_rows.ipynb", "pip install triton==3.7.1 cloudpickle")


def check(call: Callable[[int], Any], **options: Any) -> Any:
    """wb.check_triton, with an error in the reader's code as a result, so that Run All goes on."""
    try:
        return wb.check_triton(call, **options)
    except InputError as error:
        return show(error, right=False)


def diff(before: Any, after: Any) -> Text:
    return wb.diff(*(SimpleNamespace(source=each.src, label=each.__name__) for each in (before, after)))


def run(swiglu: Wrapper, kernel: Any, rows: int, neighbour: bool = True) -> Text:
    """Compare the first row and the last with NumPy's. With no neighbour, nothing lies before `gate`."""
    try:
        ran, findings = _judge_rows(swiglu, kernel, rows, WIDTH, spare=neighbour)
    except WorkbookError as error:
        if isinstance(error, Crash) and not error.signal:
            raise
        return show(error.reason if isinstance(error, Crash) else explain(error), "in a worker", right=False)
    right = sum(finding == "is right" for finding in findings.values())
    lines = [f"rows that are wrong: {len(findings) - right} of the {len(findings)} sampled"]
    lines += [f"row {row} {finding}" for row, finding in findings.items()]
    return show("\n".join(lines), ran.where, right=right == len(findings))


def _judge_rows(
    swiglu: Wrapper, kernel: Any, rows: int, width: int, **options: Any
) -> tuple[Any, dict[int, str]]:
    if not 1 <= rows <= ROWS.largest:
        raise InputError(f"The number of rows goes from 1 to {ROWS.largest:,}.")
    watch = sorted({0, rows - 1})
    gate, up = np.random.default_rng(0).uniform(0.5, 2, (2, len(watch), width)).astype("float16")
    arrays = [TritonTensor((rows, width), "float16", watch, fill) for fill in (gate, up, 0)]
    ran = run_triton(functools.partial(swiglu, kernel), arrays, watch, **options)
    wanted = gate / (1 + np.exp(-gate.astype("float32"))) * up
    findings = {}
    for row, got, right in zip(watch, ran.outputs[2], wanted, strict=True):
        wrong = np.count_nonzero(~np.isclose(got, right, rtol=0.01))
        fault = f"has {wrong} wrong values" if got.any() else "is still all zeros"
        findings[row] = fault if wrong else "is right"
    return ran, findings


def draw_idea(rows: int = 4, width: int = 6, block: int = 8) -> Picture:
    alt = "A row of lanes for each program, numbered with their offsets. The last two are masked."
    title = f"{rows} rows of {width} elements, with BLOCK = {block}: a lane's offset is row × stride + lane"
    picture = Picture(title, None, "a diagram", height=270, alt=alt)
    tiles = [Tile("loaded and stored", Colour.PALE_BLUE), Tile("masked", Colour.LIGHT, "/", Colour.GREY)]
    programs, lanes = {i: f"program {i}" for i in range(rows)}, {i: f"lane {i}" for i in range(block)}
    is_masked = [[lane >= width for lane in lanes]] * rows
    grid = picture.add(Grid(is_masked, tiles, (60, 34), programs, lanes, gap=10), left=120)
    for row in programs:
        picture.text(grid.x(block) - 16, grid.y(row), f"start = {row} × {width} = {row * width}", 14)
        for lane in range(width):
            picture.text(
                grid.x(lane), grid.y(row), str(row * width + lane), 14, align="center", bold=not lane
            )
    picture.add(Legend(tiles, gap=6), left=120)
    return picture


def draw(swiglu: Wrapper, kernel: Any, rows: int) -> Picture:
    """Where the last program's store went, among tensors that lie side by side."""
    ran, findings = _judge_rows(swiglu, kernel, rows, WIDTH, device="cpu")
    if ran.last_store is None:
        raise WorkbookError("The last program stored nothing.")
    size, out_start = ran.starts[0], ran.starts[2]
    needed, used = (rows - 1) * WIDTH, (ran.last_store - out_start) // 2
    is_right = findings[rows - 1] == "is right"
    tensor, within = divmod(ran.last_store, size)
    landed = f"row {within // (2 * WIDTH)} of {TENSORS[tensor]}"
    outcome = findings[rows - 1] if used == needed else f"lands in {landed}"
    alt = "Four tensors side by side in memory, where the last row was stored, and the bits of its offset."
    picture = Picture(f"{rows} rows: the last row {outcome}", is_right, ran.where, alt=alt)

    title = Caption(f"Memory, with {bytes_in_words(size)} to each tensor", bold=True)
    memory = picture.add(title, Ruler(0, 4 * size, {}, room=98))
    for i, name in enumerate(TENSORS):
        fill = Colour.PALE_BLUE if name == "out" else Colour.LIGHT
        memory.span(size * (i + 0.005), size * (i + 0.995), fill, name)
    if used == needed:
        memory.mark(ran.last_store, "the last row", Colour.GREEN, height=50)
    else:
        memory.jump(out_start + 2 * needed, ran.last_store, "", height=62)
        picture.text(memory.right, 90, "it belongs here", 14, align="right", bold=True)
        picture.text(memory.x(ran.last_store), 182, "it lands here", 14, Colour.RED, "center", bold=True)

    why = "An int32 loses the crossed bits." if used >= 0 else "The boxed bit is the sign of an int32."
    why, kept, sign = ("No bit is lost.", 40, None) if used == needed else (why, 32, 31)
    picture.add(
        Caption(f"row × stride = {rows - 1:,} × {WIDTH:,} = {needed:,}", bold=True, gap=30),
        Bits(needed, 40, range(kept), places=(0, 8, 16, 24, 31), boxed=sign, gap=2),
        Caption(f"{why} The kernel's offset was {used:,}.".replace("-", "−"), gap=8),
    )
    return picture


def plane_starts(kernel: Any, n: int) -> Text:
    """Run three programs, each of which stores where its plane of n elements starts."""
    ran = run_triton(lambda out: kernel[(3,)](out, n), [TritonTensor((3,), "int64")], range(3))
    starts = ran.outputs[0].tolist()
    return show(f"the planes start at {starts}", ran.where, right=starts == [0, n, 2 * n])


explore = slider(draw, ROWS, still=80_000)
explore_planes = slider(plane_starts, PLANE, still=2**31 - 1)


def check_boundary(answer: Any, swiglu: Wrapper, kernel: Any) -> Text:
    def breaks(rows: int) -> bool:
        return _judge_rows(swiglu, kernel, rows, 14336, device="cpu")[1][rows - 1] != "is right"

    return wb.exercise(breaks=breaks)(answer)


def _lookup_fault(kernel: Any, words: int, tokens: int, width: int, rng: np.random.Generator) -> str | None:
    programs = sorted({0, int(rng.integers(tokens)), tokens - 1})
    chosen = [words - 1, *rng.choice(words - 1, len(programs) - 1, replace=False).tolist()]
    vectors = rng.uniform(1, 9, (len(programs), width)).astype("float16")
    arrays = [
        TritonTensor((tokens,), "int32", programs, chosen),
        TritonTensor((words, width), "float16", chosen, vectors),
        TritonTensor((tokens, width), "float16", programs),
    ]
    ran = run_triton(lambda *tensors: kernel[(tokens,)](*tensors, width, 4096), arrays, programs, "cpu")
    for program, word, got, vector in zip(programs, chosen, ran.outputs[2], vectors, strict=True):
        if not np.array_equal(got, vector):
            return f"row {program} of out should be row {word} of the table, and is not."
    return None


def _lookup_stray(kernel: Any, width: int) -> str | None:
    """A missing mask leaves the right rows behind, so only the checker can see it."""

    def call(tokens: int) -> None:
        import torch

        ids = torch.arange(tokens, dtype=torch.int32, device="cuda")
        kernel[(tokens,)](ids, *(torch.empty(tokens, width, device="cuda") for _ in range(2)), width, 4096)

    checked = wb.check_triton(call, max_n=2)
    if found := checked.report.finding:
        hint = "\nTriton makes an argument of 1 a constant: try tl.cast." if width == 1 else ""
        return f"it is not safe.\n{found}" if found.is_fault else f"it cannot be run.\n{found}{hint}"
    return None


def _corners_fault(kernel: Any, rows: int, columns: int, rng: np.random.Generator) -> str | None:
    corners = rng.choice(np.arange(1, 100), 3, replace=False).tolist()
    planes = TritonTensor((3, rows, columns), "int8", (slice(None), -1, -1), corners)
    arrays = [planes, TritonTensor((3,), "int8")]
    ran = run_triton(lambda *tensors: kernel[(3,)](*tensors, rows, columns), arrays, range(3), "cpu")
    got = ran.outputs[1].tolist()
    return None if got == corners else f"out is {got}, and should be {corners}."


check_lookup = wb.exercise(cases=[100, 1], judge=_lookup_stray) + wb.exercise(
    cases=[
        (50, 7, 4096),
        (range(720_000, 900_000), 7, range(3000, 4096)),
        (50, range(720_000, 900_000), range(3000, 4096)),
        (range(1_500_000, 2_000_000), range(1_500_000, 2_000_000), range(3000, 4096)),
    ],
    judge=_lookup_fault,
    starter="10c54b",
)
check_corners = wb.exercise(
    cases=[
        (4, 5),
        (range(47_000, 65_000), range(47_000, 65_000)),
        (range(33_000, 46_000), range(33_000, 46_000)),
        (range(66_000, 90_000), range(66_000, 90_000)),
        (1, range(2**30, 2**31)),
        (range(2**31, 2**32), 1),
    ],
    judge=_corners_fault,
    starter="eccbcd",
)

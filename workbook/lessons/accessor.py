"""Lesson 04: a picture of the gates before a launch, and the checks of its exercises."""

import dataclasses
import functools
from bisect import bisect_left
from typing import Any

import numpy as np

import workbook as wb
from truesize import InputError
from workbook.display import drawings, following, judges
from workbook.display import picture as paint
from workbook.display.picture import Picture
from workbook.display.text import origin, with_separators

__all__ = ["MODEL", "check_last_keys", "check_view", "draw", "explore"]

MODEL = "model of FBGEMM's gates on ROCm"
SLOTS = {500: 500, 1365: 341}  # key % 1024 gives these cached keys the same slots as FBGEMM's hash does
KEYS = [500, 7, 1365, 0, 1, 500, 2, 1365]
REPORTS = {"2³¹": 2**31, "2³² − 1,023": 2**32 - 1023, "2³² + 1 (the test of #5882)": 2**32 + 1}
SIZE = wb.Size("N", [2**31, 2**32 - 1023], REPORTS, largest=2**33, why_largest="the picture ends there")
ALT = "A bar for the cap and for each gate, shaded at the sizes where it acts. Below, a sample of results."


def explore(gates: Any, launch: Any, kernel: Any, accessor: Any) -> Any:
    """A slider over the number of keys. `gates` and `launch` are the notebook's functions."""
    return wb.explore(functools.partial(draw, gates, launch, kernel, accessor), SIZE, still=2**32 + 1)


def draw(gates: Any, launch: Any, kernel: Any, accessor: Any, n: int, capped: bool = True) -> Picture:
    """The gate that stops a lookup of n keys, or else the results at both ends."""
    if not 1 <= n <= SIZE.largest:
        raise InputError(f"The picture shows N from 1 to {SIZE.largest:,}.")
    grid, refusals = gates(n, accessor, capped)
    states = {"cap": f"cuts to {grid:,} blocks" if grid < wb.cdiv(n, 1024) else "leaves the grid alone"}
    stop = None
    for gate, why in refusals.items():
        states[gate] = "not reached" if stop else "✗ refuses" if why else "✓ passes"
        if why and not stop:
            stop = gate
    if stop:
        picture = Picture(f"N = {n} is refused by the {stop}", False, MODEL, refusals[stop], alt=ALT)
        picture.text(12, 262, "The kernel never starts.", bold=True)
        picture.text(12, 296, with_separators(refusals[stop]).replace("; ", ";\n"), 14, paint.RED, mono=True)
    else:
        picture = _draw_results(launch, kernel, n, grid)
    edges = _edges(gates, accessor, capped, *following.version(gates, getattr(gates, "__globals__", {})))
    _draw_gates(picture, n, states, edges)
    return picture


@functools.lru_cache(maxsize=16)  # an edit to a cell that `gates` calls gives another version
def _edges(gates: Any, accessor: Any, capped: bool, *version: Any) -> dict[str, int]:
    """The first n at which the cap, or each gate, acts. One that never acts is left out."""

    def acting(n: int) -> dict[str, bool]:
        grid, refusals = gates(n, accessor, capped)
        return {"cap": grid < wb.cdiv(n, 1024)} | {gate: bool(why) for gate, why in refusals.items()}

    def first(gate: str) -> int:
        return bisect_left(range(SIZE.largest), True, lo=1, key=lambda n: acting(n)[gate])

    return {gate: first(gate) for gate, acts in acting(SIZE.largest).items() if acts}


def _draw_gates(picture: Picture, n: int, states: dict[str, str], edges: dict[str, int]) -> None:
    ticks = {0: "N = 1", 2**31: "2³¹", 2**32: "2³²", 2**33: "2³³"}
    x = drawings.ruler(picture, 206, 0, SIZE.largest, ticks, left=236, right=626).x
    end, marker, ink = 200, "v", paint.INK
    for i, (gate, state) in enumerate(states.items()):
        y, is_cap, stops = 66 + 37 * i, gate == "cap", state.startswith("✗")
        colour, pale = (paint.AMBER, paint.PALE_AMBER) if is_cap else (paint.RED, paint.PALE_RED)
        edge = edges.get(gate)
        picture.text(12, y - 8 if edge else y, "The cap" if is_cap else f"Gate {i}: {gate}", 14, bold=True)
        picture.box(x(0), y - 12, x(SIZE.largest) - x(0), 24, paint.LIGHT)
        if edge:
            picture.text(24, y + 9, f"{'engages' if is_cap else 'refuses'} from {edge:,}", 13, colour)
            width, hatch = x(SIZE.largest) - x(edge), ".." if is_cap else "//"
            picture.box(x(edge), y - 12, width, 24, pale, edgecolor=colour, hatch=hatch)
        picture.text(636, y, state, 13, paint.RED if stops else paint.INK, bold=stops)
        if stops:
            end, marker, ink = y, "X", paint.RED
    picture.line([x(n)] * 2, [44, end], paint.INK, linewidth=3)
    picture.line([x(n)], [end], ink, marker=marker, ms=18, mec=paint.PAPER)


def _both_ends(launch: Any, kernel: Any, n: int, grid: int) -> Any:
    at = np.unique(np.clip([0, 1, 2, 3, n - 4, n - 3, n - 2, n - 1], 0, n - 1))
    cache = np.full(1024, -1)
    cache[list(SLOTS.values())] = list(SLOTS)
    return launch(kernel, n, grid, at, KEYS[: len(at)], cache)


def _chosen_blocks_suffice(launch: Any, kernel: Any) -> bool:
    """Whether, at a size small enough to run whole, the launch cell picks the blocks that do the work."""
    small = _both_ends(launch, kernel, 50_000, 23)
    chosen, everything = wb.run(small, "cpu"), wb.run(dataclasses.replace(small, blocks=None), "cpu")
    return np.array_equal(chosen.outputs[-1], everything.outputs[-1])


def _draw_results(launch: Any, kernel: Any, n: int, grid: int) -> Picture:
    job = _both_ends(launch, kernel, n, grid)
    try:
        run = wb.run(job)
    except wb.Crash as crash:
        if crash.reason.startswith("Interrupted"):
            raise
        picture = Picture(f"N = {n} passes the gates, and the kernel crashes", False, MODEL, alt=ALT)
        picture.text(12, 270, crash.reason, 14, paint.RED)
        return picture
    at, found = job.buffers[0].watch, run.outputs[-1].tolist()
    wrong = [slot != SLOTS.get(key, -1) for key, slot in zip(KEYS, found, strict=False)]
    right: bool | None = not any(wrong)
    finding = (
        "runs, and both ends are right" if right else f"runs, but position {at[np.argmax(wrong)]} is wrong"
    )
    if not right and not run.whole_grid and not _chosen_blocks_suffice(launch, kernel):
        right, finding = None, "is not judged: run the whole grid"
    picture = Picture(
        f"N = {n} {finding}", right, origin(f"a sample of {len(at)} results", MODEL, run), alt=ALT
    )
    for y, label in ((255, "position"), (277, "key"), (305, "result")):
        picture.text(12, y, label, 14, bold=True)
    for i, (position, key, slot) in enumerate(zip(at, KEYS, found, strict=False)):
        is_far_end = i >= 4 and n > 8
        x = 130 + 88 * i + (20 if is_far_end else 0)
        ink, paper = paint.BANNERS[None if right is None else not wrong[i]]
        word = "miss" if slot == -1 else f"slot {slot}" if slot >= 0 else "unwritten"
        picture.text(x, 255, f"N − {n - position}" if is_far_end else str(position), 14, align="center")
        picture.text(x, 277, str(key), 14, align="center")
        picture.box(x - 42, 290, 84, 30, paper)
        picture.text(x, 305, f"✗ {word}" if wrong[i] and right is False else word, 13, ink, "center")
    return picture


def _last_keys_fault(answer: Any, count: int, seed: int = 0) -> str | None:
    """Without a seed each key equals its position, which makes a wrong position easy to read."""
    last = count - 1 - np.arange(min(count, 32))
    watch = np.union1d(last, last % 2**32)  # and the keys that a wrapped position would reach
    keys = np.random.default_rng(seed).integers(2**62, size=len(watch)) if seed else watch
    job = wb.Launch(
        answer, 1, 32, [wb.Buffer("int64", count, keys, watch), count, wb.Buffer("int64", 32, -9)]
    )
    wanted = [*keys[np.searchsorted(watch, last)], *[-9] * (32 - len(last))]
    for j, got in enumerate(wb.run(job).outputs[-1]):
        if got != wanted[j]:
            found = "was never written" if got == -9 else f"holds {got}"
            return f"out[{j}] {found}, but should {'be left alone' if j >= count else f'hold {wanted[j]}'}."
    return judges.overflow_in(job) if seed else None


def _view_fault(answer: Any, size: int, stride: int) -> str | None:
    needs = {"size": size, "stride": stride, "last offset": (size - 1) * stride}
    too_large = [f"its {name}, {value}," for name, value in needs.items() if value >= 2**31]
    try:
        judges.trapping(answer, "admit")(size, stride)
    except RuntimeError:
        return None if too_large else f"refused, but all fits: the last offset is {needs['last offset']}."
    return f"admitted, but {too_large[0]} does not fit an int32_t." if too_large else None


def _view_at_the_edge(rng: np.random.Generator) -> tuple[int, int]:
    stride = int(rng.integers(1, 2 ** rng.integers(1, 32)))
    return TOP // stride + int(rng.integers(1, 3)), stride


TOP, SEED = 2**31 - 1, range(1, 10**6)
COUNTS: list[Any] = [1000, 5, TOP, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1]
COUNTS += [(range(1, 32), SEED), (range(32, 2**31), SEED), (range(2**32, 2**34), SEED)]
VIEWS = [(5, 1), (TOP, 1), (TOP + 1, 1), (TOP, 0), (TOP + 1, 0), (2, TOP), (2, TOP + 1), (1, TOP + 1), (1, 0)]
VIEWS += [
    (3, 2**30 - 1),
    (3, 2**30),
    (65537, 65536),
    (TOP, TOP),
    (2**32 + 1, 2**32),
    (2**32 + 2, 1),
    (2, 2**32),
]

check_last_keys = wb.exercise(cases=COUNTS, judge=_last_keys_fault, starter="65c738")
check_view = wb.exercise(
    cases={"size {}, stride {}".format(*x): x for x in VIEWS}, judge=_view_fault, starter="f4e15f"
)
check_view += wb.exercise(
    cases=[_view_at_the_edge] * 30 + [(range(1, 2**63), range(2**63))], judge=_view_fault
)

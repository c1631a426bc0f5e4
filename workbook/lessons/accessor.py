"""Lesson 04: a picture of the guards before a launch, and the checks of its exercises."""

import functools
from bisect import bisect_left
from typing import Any

import numpy as np

import workbook as wb
from truesize import InputError, Run
from workbook.display import following
from workbook.drawing import Caption, Colour, Picture, Strip, observe, origin, ruler, slider, with_separators
from workbook.lessons.diagrams import draw_cache, draw_narrowing

__all__ = ["MODEL", "check_last_keys", "check_view", "draw", "draw_cache", "draw_narrowing", "explore"]

MODEL = "model of FBGEMM's guards on ROCm"
SLOTS = {500: 500, 1365: 341}  # key % 1024 gives these cached keys the same slots as FBGEMM's hash does
KEYS = [500, 7, 1365, 0, 1, 500, 2, 1365]
REPORTS = {"2³¹": 2**31, "2³² − 1,023": 2**32 - 1023, "2³² + 1 (the test of #5882)": 2**32 + 1}
SIZE = wb.Size("N", [2**31, 2**32 - 1023], REPORTS, largest=2**33, why_largest="the picture ends there")
ALT = "A bar for the cap and for each guard, shaded at the sizes where it acts. Below, a sample of results."


def draw(guards: Any, launch: Any, kernel: Any, accessor: Any, n: int, capped: bool = True) -> Picture:
    """The guard that stops a lookup of n keys, or else the results at both ends."""
    if not 1 <= n <= SIZE.largest:
        raise InputError(f"The picture shows N from 1 to {SIZE.largest:,}.")
    grid, refusals = guards(n, accessor, capped)
    states = {"cap": f"cuts to {grid:,} blocks" if grid < wb.cdiv(n, 1024) else "leaves the grid alone"}
    stop = next((guard for guard, why in refusals.items() if why), None)
    for guard in refusals:
        states[guard] = "not reached" if stop in states else "✗ refuses" if guard == stop else "✓ passes"
    if stop:
        picture = Picture(f"N = {n} is refused by the {stop}", False, MODEL, refusals[stop], alt=ALT)
        error = Caption(with_separators(refusals[stop]).replace("; ", ";\n"), mono=True, colour=Colour.RED)
        picture.add(Caption("The kernel never starts.", bold=True), error, top=250, left=12)
    else:
        picture = _draw_results(launch, kernel, n, grid)
    edges = _edges(guards, accessor, capped, *following.version(guards, getattr(guards, "__globals__", {})))
    _draw_guards(picture, n, states, edges)
    return picture


@functools.lru_cache(maxsize=16)  # an edit to a cell that `guards` calls gives another version
def _edges(guards: Any, accessor: Any, capped: bool, *version: Any) -> dict[str, int]:
    """The first n at which the cap, or each guard, acts. One that never acts is left out."""

    def acting(n: int) -> dict[str, bool]:
        grid, refusals = guards(n, accessor, capped)
        return {"cap": grid < wb.cdiv(n, 1024)} | {guard: bool(why) for guard, why in refusals.items()}

    def first(guard: str) -> int:
        return bisect_left(range(SIZE.largest), True, lo=1, key=lambda n: acting(n)[guard])

    return {guard: first(guard) for guard, acts in acting(SIZE.largest).items() if acts}


def _draw_guards(picture: Picture, n: int, states: dict[str, str], edges: dict[str, int]) -> None:
    ticks = {0: "N = 1", 2**31: "2³¹", 2**32: "2³²", 2**33: "2³³"}
    x = ruler(picture, 206, 0, SIZE.largest, ticks, left=236, right=626).x
    end, marker, ink = 200, "v", Colour.INK
    for i, (guard, state) in enumerate(states.items()):
        y, is_cap, stops = 66 + 37 * i, guard == "cap", state.startswith("✗")
        colour, pale = (Colour.AMBER, Colour.PALE_AMBER) if is_cap else (Colour.RED, Colour.PALE_RED)
        edge = edges.get(guard)
        picture.text(12, y - 8 if edge else y, "The cap" if is_cap else f"Guard {i}: {guard}", 14, bold=True)
        picture.box(x(0), y - 12, x(SIZE.largest) - x(0), 24, Colour.LIGHT)
        if edge:
            picture.text(24, y + 9, f"{'engages' if is_cap else 'refuses'} from {edge:,}", 13, colour)
            width, hatch = x(SIZE.largest) - x(edge), ".." if is_cap else "//"
            picture.box(x(edge), y - 12, width, 24, pale, edgecolor=colour, hatch=hatch)
        picture.text(636, y, state, 13, Colour.RED if stops else Colour.INK, bold=stops)
        if stops:
            end, marker, ink = y, "X", Colour.RED
    picture.line([x(n)] * 2, [44, end], Colour.INK, linewidth=3)
    picture.line([x(n)], [end], ink, marker=marker, ms=18, mec=Colour.PAPER)


def _draw_results(launch: Any, kernel: Any, n: int, grid: int) -> Picture:
    job, small = _both_ends(launch, kernel, n, grid), lambda: _both_ends(launch, kernel, 50_000, 23)
    at = job.buffers[0].watch
    keys = KEYS[: len(at)]
    slots = np.array([SLOTS.get(key, -1) for key in keys])

    def judge(run: Run) -> tuple[str, bool]:
        wrong = at[run.outputs[-1] != slots]
        finding = f"but position {wrong[0]} is wrong" if wrong.size else "and both ends are right"
        return f"runs, {finding}", not wrong.size

    seen = observe(job, judge, f"N = {n} ", "passes the guards, and the kernel crashes", small)
    if not seen.outputs:
        picture = Picture(seen.verdict, False, MODEL, alt=ALT)
        picture.add(Caption(seen.where, colour=Colour.RED), top=250, left=12)
        return picture
    where, found = origin(f"a sample of {len(at)} results", MODEL, seen.where), seen.outputs[-1]
    picture = Picture(seen.verdict, seen.right, where, alt=ALT)
    lines = {
        "position": [f"N − {n - i}" if n > 8 and i > 3 else str(i) for i in at],
        "key": [str(key) for key in keys],
        "result": ["miss" if slot == -1 else f"slot {slot}" if slot >= 0 else "unwritten" for slot in found],
    }
    are_right = [None] * len(at) if seen.right is None else (found == slots).tolist()
    picture.add(Strip(lines, are_right, split=4 if n > 8 else 0), top=240, left=90)
    return picture


def _both_ends(launch: Any, kernel: Any, n: int, grid: int) -> Any:
    at = np.unique(np.clip([0, 1, 2, 3, n - 4, n - 3, n - 2, n - 1], 0, n - 1))
    cache = np.full(1024, -1)
    cache[list(SLOTS.values())] = list(SLOTS)
    return launch(kernel, n, grid, at, KEYS[: len(at)], cache)


explore = slider(draw, SIZE, still=2**32 + 1)


def _last_keys_launch(kernel: Any, count: int, seed: int = 0) -> Any:
    """Without a seed each key equals its position, which makes a wrong position easy to read."""
    last = count - 1 - np.arange(min(count, 32))
    watch = np.union1d(last, last % 2**32)  # and the keys that a wrapped position would reach
    keys = np.random.default_rng(seed).integers(2**62, size=len(watch)) if seed else watch
    args = [wb.Buffer("int64", count, keys, watch), count, wb.Buffer("int64", 32, -9)]
    return wb.Launch(kernel, 1, 32, args)


def _copy_last_keys(keys: np.ndarray, count: int, out: np.ndarray) -> None:
    out[: min(count, 32)] = keys[::-1][:32]


def _view_fits(size: int, stride: int) -> bool | str:
    needs = {"size": size, "stride": stride, "last offset": (size - 1) * stride}
    too_large = [f"its {name}, {value}," for name, value in needs.items() if value >= 2**31]
    return f"{too_large[0]} does not fit an int32_t" if too_large else True


def _offset(size: int, stride: int) -> str:
    return f"The last offset is {(size - 1) * stride}."


def _view_at_the_edge(rng: np.random.Generator) -> tuple[int, int]:
    stride = int(rng.integers(1, 2 ** rng.integers(1, 32)))
    return TOP // stride + int(rng.integers(1, 3)), stride


TOP, SEED = 2**31 - 1, range(1, 10**6)
COUNTS: list[Any] = [1000, 5, TOP, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1]
COUNTS += [(range(1, 32), SEED), (range(32, 2**31), SEED), (range(2**32, 2**34), SEED)]
VIEWS: list[Any] = [(5, 1), (TOP, 1), (TOP + 1, 1), (TOP, 0), (TOP + 1, 0), (2, TOP), (2, TOP + 1)]
VIEWS += [(1, TOP + 1), (1, 0), (3, 2**30 - 1), (3, 2**30), (65537, 65536), (TOP, TOP), (2**32 + 1, 2**32)]
VIEWS += [(2**32 + 2, 1), (2, 2**32), *[_view_at_the_edge] * 30, (range(1, 2**63), range(2**63))]

check_last_keys = wb.exercise(
    _copy_last_keys, COUNTS, _last_keys_launch, spare=32, unwritten=True, starter="65c738"
)
check_view = wb.exercise(_view_fits, VIEWS, function="admit", guard=True, note=_offset, starter="f4e15f")

"""Lesson 04: a picture of the gates before a launch, and the checks of its exercises."""

import functools
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.exercise import grade
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture
from workbook.display.size import Size
from workbook.display.text import Text, origin, show
from workbook.engine.cpu.host import HostCode
from workbook.engine.device import run
from workbook.errors import InputError
from workbook.launch import Buffer, Launch, cdiv, whole

__all__ = ["MODEL", "check_last_keys", "check_view", "draw", "explore"]

Gates = Callable[..., tuple[int, dict[str, str]]]  # the notebook's gates(n, accessor, capped)
LaunchCell = Callable[..., Launch]  # the notebook's launch(kernel, n, grid, at, keys, cache)

MODEL = "model of FBGEMM's gates on ROCm"
SLOTS = {42: 460, 1000: 577}  # the cached keys, and where the hash puts them
KEYS = [42, 7, 1000, 0, 1, 42, 2, 1000]
LEFT, SPAN, FIRST_LANE, PITCH = 236, 390, 86, 37
SIZE = Size(
    "N",
    boundaries=[2**31, 2**32 - 1023],
    reports={"2³¹": 2**31, "2³² − 1,023": 2**32 - 1023, "2³² + 1 (the test of #5882)": 2**32 + 1},
    largest=2**33,
    why_largest="the picture ends there",
)


def explore(gates: Gates, launch: LaunchCell, kernel: Kernel, accessor: HostCode) -> Explorer:
    """A slider over the number of keys."""
    return Explorer(Call(gates, launch, kernel, accessor).draw, SIZE, still=(2**32 + 1,))


def draw(
    gates: Gates, launch: LaunchCell, kernel: Kernel, accessor: HostCode, n: int, capped: bool = True
) -> Picture:
    """The gate that stops a lookup of n keys, or else the results at both ends."""
    return Call(gates, launch, kernel, accessor, capped).draw(n)


@dataclass(frozen=True)
class Call:
    """One version of the lookup: the host's gates, and the kernel behind them."""

    gates: Gates
    launch: LaunchCell
    kernel: Kernel
    accessor: HostCode
    capped: bool = True

    def acting(self, n: int) -> dict[str, bool]:
        """For each gate, whether it shrinks the grid or refuses."""
        grid, refusals = self.gates(n, self.accessor, self.capped)
        return {"cap": grid < cdiv(n, 1024)} | {name: bool(why) for name, why in refusals.items()}

    @functools.cached_property
    def limits(self) -> dict[str, int]:
        """The first n at which each gate acts. One that lets the largest size by is left out."""
        sizes = range(1, SIZE.largest + 1)

        def first(gate: str) -> int:
            return sizes[bisect_left(sizes, True, key=lambda n: self.acting(n)[gate])]

        return {gate: first(gate) for gate, acts in self.acting(SIZE.largest).items() if acts}

    def draw(self, n: int) -> Picture:
        if whole(n, "N", 1) > SIZE.largest:
            raise InputError(f"The picture ends at N = {SIZE.largest:,}.")
        grid, refusals = self.gates(n, self.accessor, self.capped)
        states = {
            "cap": f"{'cuts to' if grid < cdiv(n, 1024) else 'leaves'} {grid:,} block{'s' * (grid != 1)}"
        }
        stop = next((name for name, why in refusals.items() if why), None)
        for name in refusals:
            is_behind = "✗ refuses" in states.values()
            states[name] = "not reached" if is_behind else "✗ refuses" if name == stop else "✓ passes"
        if stop:
            picture = Picture(f"N = {n} is refused by the {stop}", False, MODEL, refusals[stop])
            picture.text(12, 248, "The kernel never starts.", bold=True)
            picture.text(12, 286, refusals[stop].replace("; ", ";\n"), 14, paint.RED, mono=True)
        else:
            picture = self._draw_results(n, grid)
        self._draw_lanes(picture, n, states)
        return picture

    def _draw_results(self, n: int, grid: int) -> Picture:
        job = self._at_both_ends(n, grid)
        result = run(job)
        at, keys, got = job.buffers[0].watch, result.outputs[0].tolist(), result.outputs[-1].tolist()
        wrong = [found != SLOTS.get(key, -1) for key, found in zip(keys, got, strict=True)]
        right: bool | None = not any(wrong)
        finding = "runs, and both ends are right"
        if not right and not result.whole_grid and not self._chosen_blocks_suffice():
            right, finding = None, "is not judged: run the whole grid"
        elif not right:
            finding = f"runs, but position {at[wrong.index(True)]} is wrong"
        picture = Picture(f"N = {n} {finding}", right, origin(MODEL, result))
        for y, label in ((248, "position"), (272, "key"), (301, "result")):
            picture.text(12, y, label, 14, bold=True)
        for i, (position, key, found) in enumerate(zip(at, keys, got, strict=True)):
            x = 130 + 88 * i + 20 * (i >= 4 and n > 8)
            ink, paper = paint.BANNERS[None if right is None else not wrong[i]]
            word = "miss" if found == -1 else f"slot {found}" if found >= 0 else "unwritten"
            picture.text(
                x, 248, f"N − {n - position}" if i >= 4 and n > 8 else str(position), 14, align="center"
            )
            picture.text(x, 272, str(key), 14, align="center")
            picture.box(x - 42, 286, 84, 30, paper)
            picture.text(x, 301, "✗ " * (wrong[i] and right is False) + word, 13, ink, "center")
        picture.text(448, 301, "…" * (n > 8), 14, align="center")
        return picture

    def _at_both_ends(self, n: int, grid: int) -> Launch:
        at = np.unique(np.clip([0, 1, 2, 3, n - 4, n - 3, n - 2, n - 1], 0, n - 1))
        cache = np.full(1024, -1)
        cache[list(SLOTS.values())] = list(SLOTS)
        return self.launch(self.kernel, n, grid, at, KEYS[: len(at)], cache)

    def _chosen_blocks_suffice(self) -> bool:
        """Whether, at a size small enough to run whole, the launch cell picks the blocks that do the work."""
        small = self._at_both_ends(50_000, 23)
        chosen, everything = run(small, "cpu"), run(replace(small, blocks=None), "cpu")
        return np.array_equal(chosen.outputs[-1], everything.outputs[-1])

    def _draw_lanes(self, picture: Picture, n: int, states: dict[str, str]) -> None:
        """A lane for each gate, across all sizes. N drops through them until one refuses."""

        def x(size: int) -> float:
            return LEFT + SPAN * size / SIZE.largest

        for size, label in ((0, "N = 1"), (2**31, "2³¹"), (2**32, "2³²"), (2**33, "2³³")):
            picture.text(x(size), 51, label, 14, align="center")
        end, marker, ink = FIRST_LANE + PITCH * len(states) - 8, "v", paint.INK
        for i, (gate, state) in enumerate(states.items()):
            y, limit = FIRST_LANE + PITCH * i, self.limits.get(gate)
            verb, colour, pale, hatch = (
                ("engages", paint.AMBER, paint.PALE_AMBER, "..")
                if gate == "cap"
                else ("refuses", paint.RED, paint.PALE_RED, "//")
            )
            picture.text(12, y - 8, f"{i + 1}. {gate}", 14, bold=True)
            note = f"{verb} from {limit:,}" if limit else f"never {verb} here"
            picture.text(30, y + 9, note, 13, colour if limit else paint.GREY)
            picture.box(LEFT, y - 12, SPAN, 24, paint.LIGHT)
            if limit:
                picture.box(x(limit), y - 12, LEFT + SPAN - x(limit), 24, pale, edgecolor=colour, hatch=hatch)
            stops = state.startswith("✗")
            picture.text(LEFT + SPAN + 14, y, state, 13.33, paint.RED if stops else paint.INK, bold=stops)
            if stops:
                end, marker, ink = y, "X", paint.RED
        picture.line([x(n)] * 2, [63, end], paint.INK, linewidth=3)
        picture.line([x(n)], [end], ink, marker=marker, ms=20 if marker == "X" else 14, mec=paint.PAPER)


def check_last_keys(answer: Kernel) -> Text:
    """The whole grid is one block, so any way of indexing is judged fairly."""

    def fault_in(n: int) -> str | None:
        last = n - 1 - np.arange(min(n, 32))
        # Each key is its own position. Those that a wrapped position would reach are filled in too.
        keys = Buffer("int64", n, "arange", watch=np.union1d(last, last % 2**32))
        _, got = run(Launch(answer, 1, 32, [keys, n, Buffer("int64", 32, fill=-9)])).outputs
        for j, wanted in enumerate([*last, *[-9] * (32 - len(last))]):
            if got[j] != wanted:
                found = "was never written" if got[j] == -9 else f"holds {got[j]}"
                should = "be left alone" if j >= n else f"hold {wanted}"
                return f"out[{j}] {found}, but should {should}."
        return None

    sizes = (1000, 5, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1, 2**33 + 7)
    return grade(answer, [(f"count = {n}", n) for n in sizes], fault_in)


def check_view(answer: HostCode) -> Text:
    if not isinstance(answer, HostCode):
        return show(f"This check takes the name of a %%cpp cell, not {answer!r:.60}.", right=False)

    def fault_in(view: tuple[int, int]) -> str | None:
        size, stride = view
        needs = {"size": size, "stride": stride, "last offset": (size - 1) * stride}
        too_large = [f"its {name}, {value}," for name, value in needs.items() if value >= 2**31]
        try:
            answer["admit"](size, stride)
        except RuntimeError:
            return None if too_large else f"refused, but all fits: the last offset is {needs['last offset']}."
        return f"admitted, but {too_large[0]} does not fit an int32_t." if too_large else None

    top = 2**31 - 1
    views = [(5, 1), (top, 1), (top + 1, 1), (top, 0), (top + 1, 0), (2, top), (2, top + 1), (1, top + 1)]
    views += [(3, 2**30 - 1), (3, 2**30), (65537, 65536), (top, top), (1, 0), (2**32 + 1, 2**32)]
    return grade(
        answer, [(f"size {size}, stride {stride}", (size, stride)) for size, stride in views], fault_in
    )

"""Run a reader's kernel for a verdict: a crash is one too, and blocks that never ran are not blamed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import truesize
from truesize import Crash, Launch, Run
from workbook.display.text import Text


@dataclass(frozen=True, repr=False, eq=False)
class Observation(Text):
    outputs: Sequence[np.ndarray] = ()  # a crash leaves none, and its reason is in `where`


def observe(
    launch: Launch,
    judge: Callable[[Run], tuple[str, bool]],
    start: str = "",
    crashed: str = "the kernel crashes",
    small: Callable[[], Launch] | None = None,
) -> Observation:
    """`judge(run)` gives the words that follow `start`, and whether the run is right.

    `small()` is the same launch at a size that can run whole. It tells whether the chosen blocks suffice.
    """
    try:
        run = truesize.run(launch)
    except Crash as crash:
        return Observation(start + crashed, crash.reason, False)
    where = f"{run.error}, from {run.where}" if run.error else run.where
    verdict, right = judge(run)
    if not right and small and not run.whole_grid and not chosen_blocks_suffice(small()):
        return Observation(f"{start}is not judged: run the whole grid", where, None, outputs=run.outputs)
    return Observation(start + verdict, where, bool(right), outputs=run.outputs)


def chosen_blocks_suffice(small: Launch) -> bool:
    """Whether the chosen blocks do the whole grid's work. They do not if the kernel indexes another way."""
    chosen, everything = truesize.run(small, "cpu"), truesize.run(replace(small, blocks=None), "cpu")
    return np.array_equal(chosen.outputs[-1], everything.outputs[-1])

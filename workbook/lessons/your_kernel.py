"""Notebook 07: the checks of its exercises. An answer must satisfy the checker, and still do its job."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from truesize import Buffer, Kernel, Launch, cdiv, check_kernel, launch_at
from workbook.display.exercise import Exercise, exercise
from workbook.display.judges import unsilenced

__all__ = ["check_first_column", "check_last", "check_reverse", "check_shares", "check_tiles", "check_total"]

ROW = 10**8


def _task(
    grid: str,
    block: str,
    args: str,
    sizes: list[Any],
    reference: Callable[..., Any],
    starter: str,
    reads: Any = None,
    adds: bool = False,
) -> Exercise:
    """The checker searches up to the last size. Then each size is run, with random data to read.

    `reads(n)` gives the positions that matter in the first buffer, if it is an input.
    The last buffer starts as junk, unless the kernel `adds` to it.
    """

    def search(answer: Kernel, largest: int) -> str | None:
        report = check_kernel(unsilenced(answer), grid, block, args, max_n=largest)
        return f"{report.headline}\n{report.finding}" if report.finding else None

    def launch(kernel: Kernel, n: int, rng: Generator) -> Launch:
        job = launch_at(n, kernel, grid, block, args)
        if not adds:
            job.buffers[-1].fill = -99
        if reads:
            data: Buffer = job.buffers[0]
            data.watch = reads(n)
            data.fill = rng.integers(1, 256 if data.dtype == "uint8" else 2**31, data.watch.size)
        return job

    searched = exercise(cases={f"sizes up to {sizes[-1]}": sizes[-1]}, judge=search, starter=starter)
    # The search has looked for overflow.
    return searched + exercise(reference, sizes, launch, trap=False, unwritten=not adds)


check_first_column = _task(
    *("cdiv(n, 32)", "32", "int64[n * 10**8]=arange, int64[n], n"),
    sizes=[3, 33, range(1, 44), range(44, 50), 50],
    reads=lambda n: np.arange(n) * ROW,
    reference=lambda table, out, n: table,
    starter="fcbe7a",
)
check_last = _task(
    *("1", "1", "int64[n]=arange, int64[1], n"),
    sizes=[5, 2**31 + 1, range(1, 2**31), range(2**32, 2**34), 2**34],
    reads=lambda n: np.array([n - 1]),
    reference=lambda values, out, n: values,
    starter="5e77a7",
)
check_total = _task(
    *("1", "256", "uint8[n]=1, int32[1], n"),
    sizes=[5, 1000, range(65281, 65536), range(65536, 10**6), 10**6],
    reads=np.arange,
    reference=lambda values, sum, n: values.sum(),
    adds=True,
    starter="0cc3cf",
)
check_shares = _task(
    *("1", "8", "int64[8], n"),
    sizes=[13, 2**24 + 1, *[range(2**24), range(2**24, 2**34)] * 4, 2**34 - 1],
    reference=lambda starts, n: n * np.arange(8) // 8,
    starter="9535de",
)
check_tiles = _task(
    *("1", "1", "int32[1], n"),
    sizes=[
        1,
        0,
        1024,
        1025,
        range(1, 2**31),
        range(1024, 2**31, 1024),
        range(2**31 - 1023, 2**31),
        2**31 - 1,
    ],
    reference=lambda out, n: cdiv(n, 1024),
    starter="14d97e",
)
check_reverse = _task(
    *("1", "256", "int32[n]=arange, int32[n], n"),
    sizes=[5, 1025, range(1026, 10**5), 10**6],
    reads=np.arange,
    reference=lambda the_input, out, n: the_input[::-1],
    starter="8e5539",
)

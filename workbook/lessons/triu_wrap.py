"""Lesson 01: a picture of the mechanism. A few blocks run one at a time, to see where each writes."""

from dataclasses import replace

import numpy as np

from truesize import Kernel, run
from workbook.drawing import Caption, Colour, Picture, Ruler
from workbook.lessons.triu_survey import LaunchCell, spread

ROWS_FOLLOWED = 10


def draw_wrap(launch: LaunchCell, kernel: Kernel, n: int) -> Picture:
    """For the first element of some rows, a line from its thread to the place that the thread wrote."""
    padded = launch(kernel, (n, n), 0, 0).args[3]
    rows = spread(0, n - 1, ROWS_FOLLOWED).tolist()
    landings = {row * padded: _landing(launch, kernel, n, row, padded) for row in rows}
    strays = sum(index != landed for index, landed in landings.items())
    finding = f"all {len(rows)} threads followed reach their element"
    if strays:
        finding = f"{strays} of the {len(rows)} threads followed miss their element"
    where = f"CPU, {len(rows)} blocks, one at a time"
    alt = "Lines join threads to the places that they write. Past index 2**32 they go back to the start."
    picture = Picture(f"n = {n}: {finding}", not strays, where, height=320, alt=alt)
    size = n * padded
    ticks = {0: "0"} | {i * 2**32: f"{i} × 2³²" if i > 1 else "2³²" for i in range(1, 7) if i * 2**32 <= size}
    title = picture.add(Caption("The threads, in order", bold=True))
    threads = title.top + 39
    picture.box(title.left, threads - 11, title.right - title.left, 22, Colour.LIGHT)
    memory = picture.add(Ruler(0, size, ticks if size < 2**36 else {2**32: "2³²"}, room=169))
    picture.add(Caption("The matrix, stored flat", bold=True))
    memory.span(0, size, Colour.PALE_BLUE)
    if strays and size > 2**32:
        memory.span(2**32, size, Colour.PALE_RED, hatch="//")
    for index, landed in landings.items():
        colour, style = (Colour.BLUE, "-") if landed == index else (Colour.RED, "--")
        picture.line([memory.x(index)], [threads], colour, marker="o", ms=9)
        if landed is not None:
            xs = [memory.x(index), memory.x(landed)]
            picture.arrow(xs, [threads, memory.y - 27], colour, linestyle=style)
    index, landed = landings.popitem()
    got = "writes somewhere else" if landed is None else f"gets {landed:,}"
    title.aside(f"The last needs index {index:,}, and {got}")
    return picture


def _landing(launch: LaunchCell, kernel: Kernel, n: int, row: int, padded: int) -> int | None:
    """The index that the block of a row's first element wrote: its own, or its own in 32 bits, or neither."""
    indices = np.array([row * padded, row * padded % 2**32])
    job = launch(kernel, (n, n), *divmod(indices, padded), k=n, fill=1)  # this diagonal zeroes everything
    [written] = run(replace(job, blocks=job.blocks[:1]), "cpu").outputs
    return next((int(index) for index, value in zip(indices, written, strict=True) if value == 0), None)

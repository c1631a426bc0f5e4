"""Lesson 10: two caches with labelled pages, the picture of where a read lands, and the exercises' checks."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import truesize
from truesize import Buffer, Crash, InputError, Kernel, Launch, Run
from workbook.display import drawings
from workbook.display import picture as paint
from workbook.display.exercise import exercise
from workbook.display.explore import explore as slider
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture
from workbook.display.reports import trace
from workbook.display.size import Size
from workbook.display.text import Text, show

__all__ = ["check_boundary", "check_guard", "check_writer", "explore", "read", "second_layer"]

LAYER = 64_000 * 65_536  # elements in one layer's cache
LABEL = 64  # letters
PAGE = Size("page", [32_768], smallest=0, largest=63_999, why_largest="the cache has 64,000 pages")


def second_layer(page: int, stride: int) -> Any:
    """The second of two caches. Labels mark `page`, and the place 2**32 elements below it if there is one."""
    if not 0 <= page * stride < LAYER:
        raise InputError(f"With this stride, the cache has pages 0 to {(LAYER - 1) // stride:,}.")
    ours = LAYER + page * stride
    labels = {ours: f"our keys: layer 2, page {page}"}
    if (theirs := ours - 2**32) >= 0:
        labels[theirs] = f"another conversation's keys: layer 1, page {theirs // stride}"
    letters = [list(label.ljust(LABEL).encode()) for label in labels.values()]
    watch = np.array(list(labels))[:, None] + np.arange(LABEL)
    memory = Buffer("float16", 2 * LAYER, np.array(letters), watch)
    return memory.at(LAYER * memory.itemsize)


def read(launch: Launch, title: str = "") -> Text:
    """Run a `read_keys` kernel, and spell out what it read."""
    asked = f"{title}{', ' if title else ''}page {launch.args[1].fill}"
    try:
        run = truesize.run(launch)
    except Crash as crash:
        return show(f"{asked}: the kernel crashes", crash.reason, right=False)
    label = _label(run)
    return show(f"{asked} reads {label}", run, right=label.startswith("our keys"))


def _label(run: Run) -> str:
    text = run.outputs[-1].astype("uint8").tobytes().decode(errors="replace").strip()
    return text if re.fullmatch(r"[a-z' ]+ keys: layer \d, page \d+", text) else "something with no label"


def explore(launch: Callable[..., Launch], kernel: Kernel) -> Explorer:
    return slider(functools.partial(draw, launch, kernel), PAGE)


def draw(launch: Callable[..., Launch], kernel: Kernel, page: int) -> Picture:
    job = launch(kernel, page)
    run = truesize.run(job)
    label, stride = _label(run), job.args[2]
    right, offset = label.startswith("our keys"), page * stride
    alt = "Two layers' caches in memory, with the page asked for and the page read. Below, the offset's bits."
    picture = Picture(f"page {page} reads {label}", right, run.where, alt=alt)

    axis = drawings.ruler(picture, 170, -LAYER, LAYER, {-(2**31): "−2³¹", 0: "0", 2**31: "2³¹"})
    axis.span(-LAYER, 0, paint.PALE_AMBER)
    axis.span(0, LAYER, paint.PALE_BLUE)
    picture.text(drawings.LEFT + 6, 158, "layer 1's cache", 14)
    picture.text(axis.x(0) + 6, 158, "layer 2's cache", 14)
    picture.line([axis.x(-(2**31)), axis.x(2**31)], [208, 208], marker="|", ms=10)
    picture.text(axis.x(0), 222, "the offsets that an int can hold", 14, paint.GREY, "center")
    if landed := re.search(r"layer 1, page (\d+)", label):
        axis.jump(offset, int(landed[1]) * stride - LAYER, "the offset wraps, and the read lands here", 84)
    axis.mark(offset, colour=paint.GREEN if right else paint.INK)
    side, align = (-8, "right") if offset > 0.7 * LAYER else (8, "left")
    picture.text(axis.x(offset) + side, 128, f"page {page:,}", 14, align=align, bold=True)

    caption = f"{page:,} × {stride:,} = {offset:,}. In an int, a 1 at 2³¹ makes the number negative."
    picture.text(drawings.LEFT, 256, caption, 14)
    x = drawings.bits(picture, 272, offset, 32, places=(0, 16, 31))
    picture.box(x(31) - 13, 269, 24, 27, edgecolor=paint.INK, linewidth=2)
    return picture


# ---- The exercises

FIND_PAGE = Kernel(
    "__global__ void find(const int* page, int stride, int64_t* out) { *out = *page * stride; }"
)


def _offset_overflows(page: int) -> bool:
    table = Buffer("int32", 1, min(page, 2**31 - 1))
    return not trace(Launch(FIND_PAGE, 1, 1, [table, 480 * 576, Buffer("int64", 1)])).right


def _writer_launch(kernel: Kernel, pages: int, stride: int, rng: np.random.Generator) -> Launch:
    slots = rng.permutation(np.unique([*rng.integers(16 * pages, size=6), 16 * pages - 1]))
    watch = (slots // 16 * stride + slots % 16 * 128)[:, None] + np.arange(128)
    keys = Buffer("float32", watch.size, rng.integers(1, 1000, size=watch.size))
    args = [keys, Buffer("int32", slots.size, slots), stride, Buffer("float32", pages * stride, 0, watch)]
    return Launch(kernel, slots.size, 128, args, blocks=np.arange(slots.size))


def _reaching(last: int) -> Callable[[np.random.Generator], tuple[list[int], list[int]]]:
    """Makes a random shape and strides whose last element lies at offset `last`."""

    def layout(rng: np.random.Generator) -> tuple[list[int], list[int]]:
        shape, strides = rng.integers(2, 100, size=2), rng.integers(1, 10**7, size=2)
        rest = last - (shape - 1) @ strides
        order = rng.permutation(3)
        return np.append(shape, 2)[order].tolist(), np.append(strides, rest)[order].tolist()

    return layout


def _guard_fault(guard: Callable[[torch.Tensor], Any], shape: list[int], strides: list[int]) -> str | None:
    view = torch.empty(2**40, device="meta").as_strided(shape, strides, storage_offset=1000)
    last = int(view[(-1,) * view.ndim].storage_offset() - view.storage_offset())
    said = guard(view)
    if said in (True, False) and bool(said) == (last < 2**31):
        return None
    return f"it returns {said!r:.40}, and the last element lies {last} places after the first."


check_boundary = exercise(breaks=_offset_overflows)
check_writer = exercise(
    lambda keys, slots, stride, cache: keys.reshape(cache.shape),
    [(128, 65_536), (32_769, 65_536), (range(90_000, 100_000), range(50_000, 70_000))],
    _writer_launch,
    starter="4f426b",
)
check_guard = exercise(
    cases=[
        ([range(1, 100), 8], [8, 1]),
        ([32_000, 65_536], [131_072, 1]),
        ([32_768, 65_536], [65_536, 1]),
        ([range(2**16, 2**17), 65_536], [0, 1]),
        *(_reaching(last) for last in (2**31 - 1, 2**31, 2**31 - 1, 2**31, 2**32 + 5)),
    ],
    judge=_guard_fault,
    starter="ab30db",
)

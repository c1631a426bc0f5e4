"""Lesson 10: two caches with labelled pages, the picture of where a read lands, and the exercises' checks."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import workbook as wb
from truesize import Buffer, InputError, Kernel, Launch, Run
from workbook.drawing import Bits, Caption, Colour, Grid, Observation, Picture, Ruler, Tile, observe, slider

__all__ = ["check_boundary", "check_guard", "check_writer", "draw_idea", "explore", "read", "second_layer"]

LAYER = 64_000 * 65_536  # elements in one layer's cache
LABEL = 64  # letters
PAGE = wb.Size("page", [32_768], smallest=0, largest=63_999, why_largest="the cache has 64,000 pages")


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


def read(launch: Launch, title: str = "") -> Observation:
    """Run a `read_keys` kernel, and spell out what it read."""
    asked = f"{title}{', ' if title else ''}page {launch.args[1].fill} "
    return observe(launch, _judge, asked, crashed="crashes the kernel")


def _judge(run: Run) -> tuple[str, bool]:
    text = run.outputs[-1].astype("uint8").tobytes().decode(errors="replace").strip()
    label = text if re.fullmatch(r"[a-z' ]+ keys: layer \d, page \d+", text) else "something with no label"
    return f"reads {label}", label.startswith("our keys")


def draw_idea(table: tuple[int, ...] = (7, 2, 9), pages: int = 11, stride: int = 4) -> Picture:
    alt = "A table of three page numbers, with an arrow from each to its page of the cache."
    title = f"A page table, with pages of {stride} elements: page p starts at element p × {stride}"
    picture = Picture(title, None, "a diagram", height=270, alt=alt)
    tiles = [Tile("another's", Colour.LIGHT), Tile("ours", Colour.PALE_BLUE)]
    entries = picture.add(Grid([[1] * len(table)], tiles, (56, 32), {0: "our table"}, gap=14), left=350)
    owned = [[page in table for page in range(pages)]]
    starts = {page - 0.5: str(page * stride) for page in range(pages)}
    cache = picture.add(Grid(owned, tiles, (62, 36), {0: "the cache"}, starts, gap=80), left=110)
    cache.label("offset", cache.bottom - 11, bold=False)
    for page in range(pages):
        picture.text(cache.x(page), cache.y(0), f"page {page}", 13, align="center", bold=page in table)
    for i, page in enumerate(table):
        picture.text(entries.x(i), entries.y(0), str(page), align="center", bold=True)
        picture.arrow([entries.x(i), cache.x(page)], [entries.bottom, cache.top - 6], Colour.BLUE)
    return picture


def draw(launch: Callable[..., Launch], kernel: Kernel, page: int) -> Picture:
    job = launch(kernel, page)
    run, stride = wb.run(job), job.args[2]
    (finding, right), offset = _judge(run), page * stride
    alt = "Two layers' caches in memory, with the page asked for and the page read. Below, the offset's bits."
    picture = Picture(f"page {page} {finding}", right, run.where, alt=alt)
    axis = picture.add(Ruler(-LAYER, LAYER, {-(2**31): "−2³¹", 0: "0", 2**31: "2³¹"}, room=120))
    for start, fill, name in ((-LAYER, Colour.PALE_AMBER, "layer 1"), (0, Colour.PALE_BLUE, "layer 2")):
        axis.span(start, start + LAYER, fill)
        picture.text(axis.x(start) + 6, axis.y - 12, f"{name}'s cache", 14)
    if landed := re.search(r"layer 1, page (\d+)", finding):
        axis.jump(offset, int(landed[1]) * stride - LAYER, "the offset wraps, and the read lands here", 84)
    axis.mark(offset, colour=Colour.GREEN if right else Colour.INK)
    side, align = (-8, "right") if offset > 0.7 * LAYER else (8, "left")
    picture.text(axis.x(offset) + side, axis.y - 42, f"page {page:,}", 14, align=align, bold=True)
    axis.brace(axis.x(-(2**31)), axis.x(2**31), "the offsets that an int can hold")
    caption = f"{page:,} × {stride:,} = {offset:,}. In an int, a 1 at 2³¹ makes the number negative."
    picture.add(Caption(caption, gap=46), Bits(offset, 32, places=(0, 16, 31), boxed=31, gap=2))
    return picture


explore = slider(draw, PAGE)

FIND = Kernel("__global__ void find(const int* page, int stride, int64_t* out) { *out = *page * stride; }")


def _offset_overflows(page: int) -> bool:
    table = Buffer("int32", 1, min(page, 2**31 - 1))
    return not wb.trace(Launch(FIND, 1, 1, [table, 480 * 576, Buffer("int64", 1)])).right


def _writer_launch(kernel: Kernel, pages: int, stride: int, rng: np.random.Generator) -> Launch:
    slots = rng.permutation(np.unique([*rng.integers(16 * pages, size=6), 16 * pages - 1]))
    watch = (slots // 16 * stride + slots % 16 * 128)[:, None] + np.arange(128)
    keys = Buffer("float32", watch.size, rng.integers(1, 1000, size=watch.size))
    args = [keys, Buffer("int32", slots.size, slots), stride, Buffer("float32", pages * stride, -99, watch)]
    return Launch(kernel, slots.size, 128, args, blocks=np.arange(slots.size))


def _reaching(last: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """A random shape and strides whose last element lies at offset `last`."""
    shape, strides = rng.integers(2, 100, size=2), rng.integers(1, 10**7, size=2)
    rest, order = last - (shape - 1) @ strides, rng.permutation(3)
    return np.append(shape, 2)[order].tolist(), np.append(strides, rest)[order].tolist()


def _guard_fault(guard: Callable[[torch.Tensor], Any], shape: list[int], strides: list[int]) -> str | None:
    view = torch.empty(2**40, device="meta").as_strided(shape, strides, storage_offset=1000)
    last = int(view[(-1,) * view.ndim].storage_offset() - view.storage_offset())
    said = guard(view)
    if said in (True, False) and bool(said) == (last < 2**31):
        return None
    return f"it returns {said!r:.40}, and the last element lies {last} places after the first."


check_boundary = wb.exercise(breaks=_offset_overflows)
check_writer = wb.exercise(
    lambda keys, slots, stride, cache: keys.reshape(cache.shape),
    [(128, 65_536), (32_769, 65_536), (range(90_000, 100_000), range(50_000, 70_000))],
    _writer_launch,
    starter="4f426b",
)
check_guard = wb.exercise(
    cases=[
        ([range(1, 100), 8], [8, 1]),
        ([32_000, 65_536], [131_072, 1]),
        ([32_768, 65_536], [65_536, 1]),
        ([range(2**16, 2**17), 65_536], [0, 1]),
        *(functools.partial(_reaching, last) for last in (2**31 - 1, 2**31, 2**31 - 1, 2**31, 2**32 + 5)),
    ],
    judge=_guard_fault,
    starter="ab30db",
)

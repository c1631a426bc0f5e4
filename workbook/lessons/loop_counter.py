"""Lesson 08: the picture of one thread's trips round a grid-stride loop, and the exercises' checks."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

import workbook as wb
from truesize import Buffer, Kernel, Launch, Run, cdiv
from workbook.drawing import INKS, Colour, Picture, Ruler, power_name, ruler, slider
from workbook.lessons.installed import torch_file

__all__ = [
    "NEAR_THE_STEPS_LIMIT",
    "check_boundary",
    "check_loop",
    "check_test",
    "describe",
    "draw_idea",
    "explore",
    "installed_macro",
]

NEAR_THE_COUNTERS_LIMIT = wb.Size("n", [2**30 + 1], {"The report": 2**30 + 1}, largest=2**33)
NEAR_THE_STEPS_LIMIT = wb.Size("n", [2**32 - 1023, 2**32 + 1], {"The report": 2**30 + 1}, largest=2**33)
HEADER = "include/ATen/cuda/detail/KernelUtils.h"


def installed_macro() -> tuple[str, str]:
    """The text of PyTorch's loop macro, and where it is from."""
    header, version = torch_file(HEADER)
    [macro] = re.findall(r"#define CUDA_KERNEL_LOOP_TYPE(?:.*\\\n)*.*\n", header)
    return macro, f"upstream's macro, PyTorch {version}"


def describe(launch: Launch, *sources: str) -> Any:
    """Run a `walk` kernel that has a thread for every element, and say where its last thread went."""
    run = wb.run(launch)
    verdict, right = _judge(launch, run)
    return wb.show(verdict, run, *sources, right=right)


def _judge(launch: Launch, run: Run) -> tuple[str, bool]:
    n, diary = launch.args[0], run.outputs[0].tolist()
    visits = [i for i in diary if i < n]
    if visits == _due(launch)[: len(diary)]:
        return f"n = {n}: the last thread does its share, and stops", True
    if visits == visits[:1] * len(diary):
        return f"n = {n}: the last thread is stuck at element {visits[0]}", False
    if strays := [i for i in visits if i not in _due(launch)]:
        return f"n = {n}: the last thread strays to element {strays[0]}", False
    return f"n = {n}: the last thread does not do its share exactly once", False


def _due(launch: Launch) -> list[int]:
    """The first few elements that the followed thread should visit."""
    n, block, thread, diary = launch.args
    step = launch.block_count * launch.block_threads
    return list(range(block * launch.block_threads + thread, n, step)[: diary.count])


def draw_idea(n: int = 14, threads: int = 4, bits: int = 5) -> Picture:
    """One thread's trips, with a counter of so few bits that its last step wraps."""
    limit = 2 ** (bits - 1)
    alt = "A number line. One thread hops along the tensor, and its last hop wraps to a negative number."
    title = (
        f"{threads} threads share {n} elements, with a {bits}-bit counter that holds −{limit} to {limit - 1}"
    )
    picture = Picture(title, None, "a diagram", height=270, alt=alt)
    ticks = {i: str(i).replace("-", "−") for i in range(-limit, limit + 5, threads)}
    axis = picture.add(Ruler(-limit - 1, limit + 5, ticks, room=132))
    axis.span(-0.5, n - 0.5, Colour.PALE_BLUE)
    axis.brace(axis.x(-0.5), axis.x(n - 0.5), f"the tensor: elements 0 to {n - 1}")
    for i in range(0, n, threads):
        picture.dots([axis.x(i)], [axis.y - 12], True)
        xs = [axis.x(i) + 4] * 2 + [axis.x(i + threads) - 4] * 2
        picture.arrow(xs, [axis.y - 24, axis.y - 46, axis.y - 46, axis.y - 28])
        picture.text(axis.x(i + threads / 2), axis.y - 57, f"+{threads}", 14, align="center")
    last = threads * cdiv(n, threads)
    wrapped = last - 2 * limit
    words = f"Thread 0 should stop at {last}. But that becomes −{-wrapped}, which is still below {n}."
    axis.jump(last, wrapped, words, height=92)
    return picture


def explore(launch: Callable[..., Launch], kernel: Kernel, size: Any = NEAR_THE_COUNTERS_LIMIT) -> Any:
    return slider(draw, size)(launch, kernel)


def draw(launch: Callable[..., Launch], kernel: Kernel, n: int) -> Picture:
    job = launch(kernel, n)
    run = wb.run(job)
    alt = "Each value of one thread's counter, a row for each trip, over the tensor's place in memory."
    picture = Picture(*_judge(job, run), run.where, alt=alt)

    step, due = job.block_count * job.block_threads, _due(job)
    high = max(2**32, 2 * step)
    ticks = {-(2**31): "−2³¹", 0: "0"} | {2**p: power_name(p) for p in range(31, high.bit_length())}
    axis = ruler(picture, 296, -(2**31), high, ticks, left=24, right=470)
    picture.box(axis.x(0), 66, max(2, axis.x(n) - axis.x(0)), 230, Colour.PALE_BLUE)
    picture.text(axis.x(0), 54, "the tensor", 14, Colour.BLUE, bold=True)
    picture.line([axis.x(2**31)] * 2, [66, 296], linestyle=":")
    picture.text(axis.x(2**31) - 4, 284, "INT_MAX", 14, Colour.GREY, "right")
    picture.text(660, 54, "i", 14, align="right", bold=True)

    diary = run.outputs[0].tolist()
    diary = diary[: sum(i < n for i in diary) + 1]  # the rest was never written
    rows = [86 + 34 * trip for trip in range(len(diary))]
    picture.line([axis.x(i) for i in diary], rows, linewidth=1.5)
    if len(diary) > 1 and diary[1] != (true_sum := diary[0] + step):
        xs = [axis.x(diary[0]), axis.x(true_sum)]
        picture.line(xs, rows[:2], linestyle="--", marker="s", ms=11, markevery=[1], mfc=Colour.PAPER)
        picture.text(490, 296, f"□ step 1 should give {true_sum:,}", 14, Colour.GREY)
    for trip, (i, y) in enumerate(zip(diary, rows, strict=True)):
        if i >= n:
            note, right = "not below n: stop", None
        elif i in diary[:trip]:
            note, right = "the same again", False
        elif i in due:
            note, right = "its own element", True
        else:
            note, right = "outside the tensor" if i < 0 else "not its element", False
        picture.dots([axis.x(i)], [y], right, size=11)
        picture.text(490, y, f"step {trip}" if trip else "start", 14, Colour.GREY)
        picture.text(660, y, f"{i:,}", 14, INKS[right], "right")
        picture.text(674, y, note, 14, INKS[right])
    return picture


CAPPED = Kernel("""
__global__ void capped(int64_t n, int* turned_negative) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        if (i < 0) { atomicMax(turned_negative, 1); return; }
}""")

WALK = Kernel("""
__global__ void walk(int64_t n, unsigned block, unsigned thread, int64_t* diary) {
    if (blockIdx.x != block || threadIdx.x != thread) return;
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    for (int trip = 0; trip < 6; ++trip) {
        diary[trip] = i;
        if (i >= n) break;
        i += (int64_t)blockDim.x * gridDim.x;
    }
}""")


def _turns_negative(n: int) -> bool:
    launch = Launch(CAPPED, 1000, 256, [n, Buffer("int32", 1)], blocks=[(n - 1) // 256 % 1000])
    return bool(wb.run(launch).outputs[0][0])


def _add_launch(kernel: Kernel, n: int, blocks: int, block: int, rng: np.random.Generator) -> Launch:
    step = blocks * block
    threads = np.array([0, rng.integers(step), (n - 1) % step, step - 1])
    watch = np.unique(np.concatenate([np.arange(thread, n, step) for thread in threads]))
    x = Buffer("int32", n, rng.integers(1000, size=watch.size), watch)
    return Launch(kernel, blocks, block, [x, n], blocks=threads // block)


check_boundary = wb.exercise(breaks=_turns_negative)
check_loop = wb.exercise(
    lambda x, n: x + 1,
    [
        (range(20_000, 90_000), range(2, 8), range(32, 513, 32)),
        *((n, cdiv(n, 1024), 1024) for n in (5, 2**30 + 1, 2**32 - 1023, 2**32 + 1)),
        (range(2**33, 2**33 + 2**30), range(2**22 + 1, 2**22 + 2**20), 1024),
    ],
    _add_launch,
    starter="bf5409",
)
check_test = wb.exercise(
    WALK,
    broken={
        "the start has 32 bits": WALK.edit("(int64_t)blockIdx", "blockIdx"),
        "the step has 32 bits": WALK.edit("(int64_t)blockDim", "blockDim"),
        "the counter is an int": WALK.edit("int64_t i", "int i"),
        "the step is one block, not the whole grid": WALK.edit(" * gridDim.x", ""),
    },
    starter="1a94ad",
)

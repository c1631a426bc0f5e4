"""Lesson 14: a way to run each report's code, and the checks. It gives the four faults away."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import workbook as wb
from truesize import Buffer, Crash, HostCode, InputError, Kernel, Launch, cdiv
from workbook.display import judges
from workbook.display.text import Verdict

__all__ = ["check_first_bad", "check_mended", "check_test", "last_bytes", "last_samples", "last_swatch"]

WIDTH, HEIGHT = 1920, 1080
SCRAMBLE_BLOCKS = 2000
MARKER = -1

SWATCH = Kernel("""
__global__ void swatch(const uint8_t* video, uint8_t* colours, int width, int height) {
    int64_t frame_start = (int64_t)blockIdx.x * height * width * 3;
    int64_t centre = ((int64_t)(height / 2) * width + width / 2) * 3;
    colours[blockIdx.x * 3 + threadIdx.x] = video[frame_start + centre + threadIdx.x];
}""")
SLOW_DOWN = Kernel("""
__global__ void slow_down(const int64_t* sound, int64_t* slowed, int64_t n) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) slowed[i] = sound[i / 2];
}""")
READER = HostCode("""
bool is_whole(uint32_t records, uint64_t file_bytes) {
    uint64_t needed = ((uint64_t)records + 1) * 64;
    return needed <= file_bytes;
}""")
SCRAMBLE = Kernel("""
__global__ void scramble(uint8_t* data, int n) {
    for (int64_t at = (blockIdx.x * blockDim.x + threadIdx.x) * 4; at < n; at += gridDim.x * blockDim.x * 4)
        for (int k = 0; k < 4 && at + k < n; ++k)
            data[at + k] += 1;
}""")
REPORTED: dict[str, Any] = {
    "A": SWATCH.edit(
        "(int64_t)blockIdx.x * height * width * 3", "(int64_t)(blockIdx.x * height * width * 3)"
    ),
    "B": SLOW_DOWN.edit("i / 2", "(int64_t)(i * 0.5f)"),
    "C": READER.edit("((uint64_t)records + 1)", "(records + 1)"),
    "D": SCRAMBLE.edit("int64_t at", "int at"),
}


def _within(size: int, largest: int) -> None:
    if not 1 <= size <= largest:
        raise InputError(f"The report's sizes go from 1 to {largest:,}, so {size:,} is outside them.")


def _swatch_launch(
    kernel: Kernel, frames: int, colour: Any, width: int = WIDTH, height: int = HEIGHT
) -> Launch:
    centre = ((frames - 1) * height * width + height // 2 * width + width // 2) * 3
    video = Buffer("uint8", frames * height * width * 3, list(colour), watch=centre + np.arange(3))
    colours = Buffer("uint8", frames * 3, 99, watch=(frames - 1) * 3 + np.arange(3))
    return Launch(kernel, frames, 3, [video, colours, width, height], blocks=[frames - 1])


def _slow_launch(kernel: Kernel, n: int) -> Launch:
    last, samples = np.arange(max(0, n - 8), n), cdiv(n, 2) + 256  # the sound goes on a little
    near = np.arange(max(0, samples - 600), samples)
    sound, slowed = Buffer("int64", samples, near, watch=near), Buffer("int64", n, MARKER, watch=last)
    return Launch(kernel, cdiv(n, 256), 256, [sound, slowed, n], blocks=last // 256)


def _scramble_launch(kernel: Kernel, n: int, byte: int = 10) -> Launch:
    last = np.arange(max(0, n - 8), n)
    data = Buffer("uint8", n, byte, watch=last)
    return Launch(kernel, SCRAMBLE_BLOCKS, 256, [data, n], blocks=last // 1024 % SCRAMBLE_BLOCKS)


def _last_buffer(launch: Launch) -> list[int]:
    return wb.run(launch, "cpu").outputs[-1].tolist()


def last_swatch(kernel: Kernel, frames: int, colour: Sequence[int]) -> list[int]:
    """The last swatch of a black video whose last frame has `colour` at its centre."""
    _within(frames, 5000)
    return _last_buffer(_swatch_launch(kernel, frames, colour))


def last_samples(kernel: Kernel, n: int) -> list[int]:
    """The last eight of `n` slowed samples. Near its end, the sound's sample k is the number k."""
    _within(n, 2**32)
    return _last_buffer(_slow_launch(kernel, n))


def last_bytes(kernel: Kernel, n: int) -> list[int]:
    """The last eight of `n` bytes, which were 10 before they were scrambled."""
    _within(n, 2**31 - 1)
    return _last_buffer(_scramble_launch(kernel, n))


def _goes_wrong(report: str, n: int) -> bool:
    code = REPORTED[report]
    if report == "A":
        return last_swatch(code, n, (1, 2, 3)) != [1, 2, 3]
    if report == "B":
        return last_samples(code, n) != [i // 2 for i in range(max(0, n - 8), n)]
    if report == "C":
        _within(n, 2**32 - 1)
        return code["is_whole"](n, 1024) != ((n + 1) * 64 <= 1024)
    try:
        return set(last_bytes(code, n)) != {11}
    except Crash:
        return True


def check_first_bad(report: str, answer: Any) -> Verdict:
    """It runs the code as it was reported, since the reader may have repaired theirs."""

    def fault(given: Any) -> str | None:
        n = judges.whole_number(given)
        if not _goes_wrong(report, n):
            return f"nothing goes wrong at {n}, so it is not reproduced yet."
        smaller = [n - 1, n % 2**26] if report == "C" else [n - 1]  # C's fault comes and goes
        if any(0 < size < n and _goes_wrong(report, size) for size in smaller):
            return f"you have reproduced it at {n}, but a smaller size goes wrong too."
        return None

    return wb.exercise(cases=[()], judge=fault)(answer)


def _swatch_case(kernel: Kernel, frames: int, width: int, height: int, rng: np.random.Generator) -> Launch:
    return _swatch_launch(kernel, frames, rng.permutation(90)[:3] + 1, width, height)


def _slowed(sound: np.ndarray, slowed: np.ndarray, n: int) -> np.ndarray:
    return np.arange(n - slowed.size, n) // 2


def _at_the_end_of_the_file(spare_bytes: int, rng: np.random.Generator) -> tuple[int, int]:
    records = int(rng.integers(2 ** rng.integers(4, 33)))
    return records, (records + 1) * 64 + spare_bytes


MENDED = {
    "A": wb.exercise(
        lambda video, colours, *_: video,
        [
            (1, 5, 3),
            (range(2, 99), range(9, 99), range(9, 99)),
            (range(700, 5000), WIDTH, HEIGHT),
            (5000, 999, 999),
        ],
        _swatch_case,
        starter="381d75",
    ),
    "B": wb.exercise(
        _slowed,
        [1, 7, 256, range(300, 9000), range(2**25, 2**26), range(2**31 + 9, 2**32), 2**32],
        _slow_launch,
        starter="d8216d",
    ),
    "C": wb.exercise(
        lambda records, file_bytes: (records + 1) * 64 <= file_bytes,
        [(0, 0), (0, 63), (0, 64), (2**26 - 1, 1024), (2**32 - 1, 1024), (2**32 - 1, 2**38), (9, 2**64 - 1)]
        + [(range(2**26, 2**32), 2**32 - 1), (range(2**32), range(2**38, 2**64))]
        + [functools.partial(_at_the_end_of_the_file, spare_bytes) for spare_bytes in (0, -1) * 3],
        function="is_whole",
        starter="8e45af",
    ),
    "D": wb.exercise(
        lambda data, n: data + 1,
        [
            1,
            6,
            (8, 255),
            range(1000, 9000),
            range(3_000_000, 9_000_000),
            range(2**31 - 10**6, 2**31),
            2**31 - 1,
        ],
        _scramble_launch,
        starter="6184f2",
    ),
}
TEST_STARTERS = "e6df01 8fb9cb df564d cf1ac2"
BROKEN: dict[str, tuple[Any, dict[str, Any]]] = {
    "A": (SWATCH, {"green and blue are copied from red": SWATCH.edit("centre + threadIdx.x", "centre")}),
    "B": (
        SLOW_DOWN,
        {
            "an odd last sample is left out": SLOW_DOWN.edit("i < n", "i < n / 2 * 2"),
            "the index is an int": SLOW_DOWN.edit("int64_t i", "int i"),
        },
    ),
    "C": (
        READER,
        {
            "only the product is widened": READER.edit("((uint64_t)records + 1)", "(uint64_t)(records + 1)"),
            "a file of just the right size is refused": READER.edit("<=", "<"),
            "the header is not counted": READER.edit(" + 1", ""),
        },
    ),
    "D": (
        SCRAMBLE,
        {
            "the last few bytes are left out": SCRAMBLE.edit("at + k < n", "at + 3 < n"),
            "a thread makes only one trip": SCRAMBLE.edit("at += gridDim.x * blockDim.x * 4", "at = n"),
        },
    ),
}


def _without_spoilers(check: Callable[[Any], Verdict], answer: Any) -> Verdict:
    """What is wrong with a starter is the very thing to be found."""
    verdict = check(answer)
    is_starter = verdict.verdict.startswith("Not yet. As it stands")
    return Verdict("Not yet. Edit the cell above, and run it.") if is_starter else verdict


def check_mended(report: str, answer: Any) -> Verdict:
    return _without_spoilers(MENDED[report], answer)


def check_test(report: str, answer: Any) -> Verdict:
    working, others = BROKEN[report]
    check = wb.exercise(
        working, broken={"the reported fault": REPORTED[report], **others}, starter=TEST_STARTERS
    )
    return _without_spoilers(check, answer)

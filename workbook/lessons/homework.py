"""The homework's checks. They run an answer and compare what it does, so no solution is written here."""

import functools
import hashlib
import operator
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from truesize import Buffer, Crash, InputError, Kernel, Launch, cdiv, run
from workbook.display import judges
from workbook.display.exercise import exercise
from workbook.display.text import Verdict

__all__ = ["check_first_bad", "check_padded_bytes", "check_test", "check_window_sums", "figures"]

INT64_MAX = 2**63 - 1


def figures(student: object) -> tuple[int, int]:
    """This student's pitch and length. Capitals and spacing in the name make no difference."""
    name = "".join(unicodedata.normalize("NFKC", str(student)).casefold().split())
    number = int.from_bytes(hashlib.sha256(name.encode()).digest())
    pitch = 100_000 + number % 900_000
    return pitch, pitch // 4 + (number >> 64) % (pitch // 2)


_MUTE = Kernel(
    """
__global__ void mute_clips(uint8_t* audio, unsigned pitch, unsigned length) {
    for (unsigned sample = threadIdx.x; sample < length; sample += blockDim.x) {
        int64_t position = blockIdx.x * pitch + sample;
        audio[position] = 0;
    }
}""",
    "mute",
)


def check_first_bad(answer: Any, student: object, _launch: object = None) -> Verdict:
    """It runs the kernel as it was set, since a student may repair theirs. Older copies pass a launch."""
    if student is None or not str(student).strip():
        return Verdict("Not yet. Put your name in the cell at the top, and run the cells from there down.")

    def breaks(n: int) -> bool:
        if n >= 10**6:
            return False
        pitch, length = figures(student)
        audio = Buffer("uint8", n * pitch, fill=1, watch=[(n - 1) * pitch + length - 1])
        return bool(run(Launch(_MUTE, n, 256, [audio, pitch, length], blocks=[n - 1])).outputs[0].any())

    def fault(given: Any) -> str | None:
        # Saying which way to move would turn the problem into a guessing game.
        return "that is not the first bad n." if judges.boundary(breaks).fault(given) else None

    return exercise(cases=[()], judge=fault)(answer)


def _launch_sums(kernel: Kernel, windows: int, hop: int, width: int, rng: np.random.Generator) -> Launch:
    positions = np.arange(windows)[:, None] * hop + np.arange(width)
    values = rng.integers(-(2**31), 2**31, positions.shape)
    samples = Buffer("int32", positions.max() + 1, values, watch=positions)
    sums = Buffer("int64", windows, rng.integers(1, 100, windows))
    return Launch(kernel, 2, 32, [samples, sums, windows, hop, width], blocks=[0, 1])


check_window_sums = exercise(
    lambda samples, sums, *_: samples.sum(axis=1, dtype="int64"),
    [
        (1, 1, 1),
        (5, 4, 3),
        (range(200, 400), range(100, 200), range(40, 100)),
        (100_000, range(2, 9), 2),
        (2, 100_000, range(70_000, 100_000)),
        (range(70, 100), range(2**26, 2**27), range(2, 9)),
        (range(3, 6), range(2**31 - 99, 2**31), range(2, 9)),
    ],
    _launch_sums,
    starter="72e715",
)


def _padded_bytes(rows: int, cols: int, item_bytes: int, align: int) -> int:
    total = rows * cdiv(cols * item_bytes, align) * align
    return total if total <= INT64_MAX else -1


def _near_the_limit(extra_rows: int, rng: np.random.Generator) -> tuple[int, ...]:
    row = [int(rng.integers(2, top)) for top in (2 ** rng.integers(2, 40), 17, 1000)]
    return INT64_MAX // _padded_bytes(1, *row) + extra_rows, *row


check_padded_bytes = exercise(
    _padded_bytes,
    [
        (3, 5, 4, 16),
        (3, 8, 4, 16),
        (range(1, 10**6), range(1, 10**6), range(1, 17), range(1, 1000)),
        *[functools.partial(_near_the_limit, extra_rows) for extra_rows in (0, 1) * 4],
        (range(2**32, 2**33), range(2**32, 2**33), 1, 1),
        (2**32, 2**32, 1, 1),
        (1, range(2**61, 2**61 + 2**40), 8, 1),
        (1, 3, range(2**62, 2**63), 1),
        (2**62, 2**62, 16, 1),
        (range(2**62, 2**63),) * 4,
        (1, INT64_MAX, 1, 1),
        (1, INT64_MAX, 1, range(2, 7)),
        (1, range(INT64_MAX - 6, INT64_MAX), 1, 7),
        (1, range(2, 2**62), 1, INT64_MAX),
        (1, range(2**62 + 1, 2**63), 1, 2**62),
    ],
    function="padded_bytes",
    starter="b4218d",
)

VERSIONS = 7  # the first is right
MOST_ROWS, MOST_ELEMENTS = 2000, 2**36
_UNDER_TEST = Kernel(
    """
__global__ void copy(const int64_t* table, int64_t* out, int64_t rows, int64_t cols, int version) {
    if (version == 1) rows -= rows % 2;
    if (version == 2 && rows > 256) rows = 256;
    if (version == 3) cols = (uint32_t)cols;
    for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) {
        int64_t at = row * cols + cols - 1;
        if (version == 4 && cols <= INT32_MAX) at = (uint32_t)at;
        if (version == 5 && rows * cols <= UINT32_MAX) at = (int32_t)at;
        out[row] = version == 6 ? (int64_t)(double)table[at] : table[at];
    }
}""",
    "the kernel under test",
)


def _try_test(test: Callable[..., Any], version: int) -> tuple[str | None, bool]:
    """How the test failed, if it did, and whether it ever made this version go wrong."""
    went_wrong = False

    def last_column(values: Any, cols: int) -> list[int]:
        nonlocal went_wrong
        rows, cols = len(values), operator.index(cols)
        if not (1 <= rows <= MOST_ROWS and 1 <= rows * cols <= MOST_ELEMENTS):
            raise InputError(f"A table has 1 to {MOST_ROWS:,} rows, and 1 to 2**36 elements.")
        table = Buffer("int64", rows * cols, values, watch=np.arange(1, rows + 1) * cols - 1)
        args = [table, Buffer("int64", rows), rows, cols, version]
        try:
            given, copied = run(Launch(_UNDER_TEST, 1, 256, args, blocks=[0]), "cpu").outputs
        except Crash:
            went_wrong = True
            raise
        went_wrong = went_wrong or not np.array_equal(given, copied)
        return copied.tolist()

    return judges.failure(test, last_column), went_wrong


def _fault_in_test(test: Any) -> str | None:
    if not callable(test):
        return f"this check takes a function, not {test!r:.60}."
    caught = 0
    for version in np.random.default_rng().permutation(VERSIONS).tolist():
        failure, went_wrong = _try_test(test, version)
        if failure and not went_wrong:  # which also rules out a test that fails by guessing
            return f"it fails though every result was right. {failure}"
        caught += bool(failure)
    return None if caught == VERSIONS - 1 else f"it catches {caught} of the {VERSIONS - 1} broken kernels."


check_test = exercise(cases=[()], judge=_fault_in_test, starter="3b1e31")

"""Find where a test starts to hold, given a size `good` at which it does not and `bad` at which it does."""

import itertools
from collections.abc import Callable

from truesize.launch import cdiv

Test = Callable[[int], bool]


def first(test: Test, good: int, bad: int, stride: int = 1) -> int:
    """The smallest of bad, bad - stride, bad - 2 * stride, ... that is above `good` and passes the test."""
    while bad - good > stride:  # bisect.bisect would do, but it stops at 2**63
        candidates = cdiv(bad - good, stride)
        middle = bad - candidates // 2 * stride
        if test(middle):
            bad = middle
        else:
            good = middle
    return bad


def gallop(test: Test, good: int, bad: int, guess: int) -> tuple[int, int]:
    """A closer good and bad, from steps of 1, 1, 16, 256, ... that start at the guess and seek the answer."""
    steps = itertools.chain([1], (16**power for power in itertools.count()))
    n = min(max(guess, good + 1), bad - 1)
    while good < n < bad:
        if test(n):
            bad = n
            n -= next(steps)
        else:
            good = n
            n += next(steps)
    return good, bad

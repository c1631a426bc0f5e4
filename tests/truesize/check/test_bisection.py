"""Bisection and galloping, against a threshold that is known."""

import random

from truesize.check.bisection import first, gallop


class Threshold:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def __call__(self, n):
        self.asked.append(n)
        return n >= self.answer


def problems(seed):
    """good < answer <= bad, at every scale up to 2**64."""
    rng = random.Random(seed)
    for _ in range(2000):
        good = rng.randrange(2 ** rng.randint(0, 64))
        bad = good + 1 + rng.randrange(2 ** rng.randint(0, 64))
        yield rng, good, rng.choice([good + 1, bad, rng.randint(good + 1, bad)]), bad


def test_bisection_finds_the_first_whole_stride_in_the_fewest_tries():
    for rng, good, answer, bad in problems(0):
        stride, test = rng.choice([1, 1, 3, 128, 10**6]), Threshold(answer)
        assert first(test, good, bad, stride) == answer + (bad - answer) % stride
        assert all(good < n < bad and (bad - n) % stride == 0 for n in test.asked)
        assert len(test.asked) <= ((bad - good - 1) // stride).bit_length()


def test_galloping_hems_in_the_answer_as_closely_as_the_guess_deserves():
    for rng, good, answer, bad in problems(1):
        error, test = rng.choice([-1, 1]) * rng.randrange(2 ** rng.randint(0, 66)), Threshold(answer)
        low, high = gallop(test, good, bad, answer + error)
        assert good <= low < answer <= high <= bad
        assert high - low <= 16 * abs(error) + 1
        assert all(good < n < bad for n in test.asked) and len(set(test.asked)) == len(test.asked)
        assert len(test.asked) <= 4 + abs(error).bit_length() / 4


def test_a_guess_that_is_right_costs_two_tries():
    for _, good, answer, bad in problems(2):
        test = Threshold(answer)
        assert first(test, *gallop(test, good, bad, answer)) == answer and len(test.asked) <= 2

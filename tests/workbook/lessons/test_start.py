import random

from tests.support.cells import Notebook


def test_the_wrap_is_drawn_from_the_kernel():
    book = Notebook("00", "imports", "narrow", "convert")
    shown, rng = book.run("explore"), random.Random(0)
    for n in [0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**34, *(rng.randrange(2**34) for _ in range(20))]:
        shown.controls[0].set(n)
        assert (
            shown.picture.details == f"int {(n + 2**31) % 2**32 - 2**31}, unsigned {n % 2**32}, int64_t {n}"
        )
        assert shown.picture.right == (n < 2**31)
    book.run("narrow", ("as_int[i] = values[i]", "as_int[i] = 5"))
    shown.controls[0].set(7)
    assert shown.picture.verdict == "7 does not fit int"

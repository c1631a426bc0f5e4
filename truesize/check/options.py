"""How far a search goes, and what it reports."""

import math
from dataclasses import dataclass

from truesize.errors import InputError
from truesize.sizes import LARGEST

DEFAULT_MAX_N = 2**34
TRITON_MAX_GIB = 256  # its default


@dataclass(frozen=True)
class Options:
    max_n: int = DEFAULT_MAX_N
    max_gib: float = math.inf
    kernel: str | None = None  # follow only this one
    every: bool = False  # also find the first size that breaks each of the other kernels
    min_n: int = 1  # a check that ends below this size does not pass

    def __post_init__(self) -> None:
        if not 1 <= self.max_n <= LARGEST:
            raise InputError(f"The largest n must be from 1 to 2**64, not {self.max_n}.")
        if not 1 <= self.min_n <= self.max_n:
            raise InputError(f"--min-n must be from 1 to the largest n, {self.max_n}, not {self.min_n}.")
        if not isinstance(self.max_gib, int | float) or not self.max_gib > 0:
            raise InputError(f"The most GiB must be above 0, not {self.max_gib!r}.")

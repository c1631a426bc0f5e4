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

    def __post_init__(self) -> None:
        if not 1 <= self.max_n <= LARGEST:
            raise InputError(f"The largest n must be from 1 to 2**64, not {self.max_n}.")
        if not isinstance(self.max_gib, int | float) or not self.max_gib > 0:
            raise InputError(f"The most GiB must be above 0, not {self.max_gib!r}.")

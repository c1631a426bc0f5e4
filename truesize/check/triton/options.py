"""What a check of Triton code is asked to do."""

from dataclasses import dataclass

from truesize.check.search import DEFAULT_MAX_N, validate_max_n
from truesize.errors import InputError

DEFAULT_MAX_GIB = 256
LARGEST_MAX_GIB = 2**16  # half of a storage's window of addresses, with room to spare


@dataclass(frozen=True)
class Options:
    max_n: int = DEFAULT_MAX_N
    max_gib: float = DEFAULT_MAX_GIB
    kernel: str | None = None
    every: bool = False

    def __post_init__(self) -> None:
        validate_max_n(self.max_n)
        if not isinstance(self.max_gib, int | float) or not 0 < self.max_gib <= LARGEST_MAX_GIB:
            raise InputError(
                f"The most GiB must be above 0 and at most {LARGEST_MAX_GIB}, not {self.max_gib!r}."
            )

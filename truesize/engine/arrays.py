"""The caller's own arrays and tensors: copied to the worker, and changed in place afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.errors import InputError
from truesize.launch import DATA_BYTES_LIMIT

PIECE_BYTES = 2**20


@dataclass(eq=False)
class Array:
    given: Any
    position: int | str  # of the first argument that passes it: a number from 1, or such as "2.rows"
    dtype: str
    stored: np.ndarray  # the caller's memory
    span: int = 0
    byte: int = 0  # where it starts in that span

    @property
    def is_contiguous(self) -> bool:
        return self.stored.flags.c_contiguous and self.stored.dtype.isnative

    def within(self, span: np.ndarray) -> np.ndarray:
        raw = span.view("uint8")[self.byte : self.byte + self.stored.nbytes]
        return raw.view(dtypes.storage(self.dtype)).reshape(self.stored.shape)


class Arrays:
    """Their row-major bytes, in `spans`. Arrays that overlap in the caller's memory do so in a span."""

    def __init__(self, by_position: Mapping[Any, Any]) -> None:
        distinct: dict[object, Array] = {}
        self.at: dict[Any, Array] = {}
        for position, given in by_position.items():
            try:
                array = Array(given, position, dtypes.name(given.dtype), dtypes.stored_view(given))
            except InputError as error:
                raise InputError(f"Argument {position}: {error}") from None
            start = given.data_ptr() if dtypes.is_tensor(given) else array.stored.ctypes.data
            identity = (start, array.stored.shape, array.stored.strides, array.dtype)
            self.at[position] = distinct.setdefault(identity if array.stored.size else id(given), array)
        self._distinct = list(distinct.values())
        sizes = self._place()
        if sum(sizes) > DATA_BYTES_LIMIT:
            raise InputError(
                f"These arrays hold {sum(sizes) >> 20:,} MiB, and one call takes {DATA_BYTES_LIMIT >> 20}. "
                "For a larger size, use wb.Buffer with watch=."
            )
        self.spans = [self._span(number, size) for number, size in enumerate(sizes)]

    def _span(self, number: int, size: int) -> np.ndarray:
        first, *others = (array for array in self._distinct if array.span == number)
        if first.is_contiguous and not others:  # it needs no copy
            return first.stored.reshape(-1).view("uint8")
        span = np.empty(size, "uint8")
        for array in (first, *others):
            array.within(span)[...] = array.stored
        return span

    def _place(self) -> list[int]:
        """Give each array its span and its byte. Returns the size of each span."""
        sizes: list[int] = []
        span_start = span_end = 0
        for array in sorted(self._distinct, key=lambda a: (not a.is_contiguous, a.stored.ctypes.data)):
            start = array.stored.ctypes.data
            if start >= span_end or not array.is_contiguous:
                span_start = span_end = start
                sizes.append(0)
            span_end = max(span_end, start + array.stored.nbytes)
            array.span, array.byte, sizes[-1] = len(sizes) - 1, start - span_start, span_end - span_start
        return sizes

    def write_back(self, after: list[np.ndarray]) -> None:
        """Give each array what was written to it. If one of them cannot take that, none is changed."""
        changed = [array for array in self._distinct if self._has_changed(array, after[array.span])]
        for array in changed:
            self._check_writable(array)
        for array in changed:
            array.stored[...] = array.within(after[array.span])
            if dtypes.is_tensor(array.given) and not array.given.is_cpu:
                numbers = dtypes.decode(array.stored, array.dtype)
                array.given.detach().copy_(array.given.new_tensor(numbers))

    def _has_changed(self, array: Array, after: np.ndarray) -> bool:
        """As bytes, since a NaN differs from itself. In pieces, since the first often tells."""
        before, after = (
            array.within(span).reshape(-1).view("uint8") for span in (self.spans[array.span], after)
        )
        pieces = (slice(start, start + PIECE_BYTES) for start in range(0, before.size, PIECE_BYTES))
        return not all(np.array_equal(before[piece], after[piece]) for piece in pieces)

    def _check_writable(self, array: Array) -> None:
        start = f"The code wrote to argument {array.position}"
        axes = zip(array.stored.shape, array.stored.strides, strict=True)
        if not array.stored.flags.writeable or any(size > 1 and not stride for size, stride in axes):
            raise InputError(f"{start}, which is read-only or broadcast. Pass a copy.")
        for other in self._distinct:
            if other.span != array.span and np.shares_memory(array.stored, other.stored):
                raise InputError(
                    f"{start}, which overlaps argument {other.position}. Such arrays must be contiguous."
                )

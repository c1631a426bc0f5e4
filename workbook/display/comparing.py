"""Compare what a run gave with what it should have given, and say where they first differ."""

from collections.abc import Callable
from typing import Any

import numpy as np

Wording = Callable[[tuple[int, ...], Any, Any], str]  # takes a wrong element's index, value and due value


def difference(got: Any, wanted: Any, name: str = "the result", wording: Wording | None = None) -> str | None:
    """None if the two agree exactly. A buffer has its own `wording`, and may want one value all over."""
    got, wanted = _plain(got), _plain(wanted)
    if not isinstance(wanted, np.ndarray) and not isinstance(got, np.ndarray):
        is_same = got is not None and (got == wanted) is True
        return None if is_same or got is wanted else f"{name} is {got!r:.80}, but should be {wanted!r:.80}."
    got = np.asarray(got)
    if wording and np.ndim(wanted) == 0:
        wanted = np.full(got.shape, wanted)
    wanted = np.asarray(wanted)
    if got.shape != wanted.shape:
        return f"{name} has shape {got.shape}, but should have {wanted.shape}."
    if got.dtype.kind != wanted.dtype.kind:  # NumPy would compare large integers as floats
        got, wanted = got.astype(object), wanted.astype(object)
    for at in map(tuple, np.argwhere(differs(got, wanted))[:1]):
        plain = f"element {', '.join(map(str, at))} of {name} is {got[at]}, but should be {wanted[at]}."
        return wording(at, got[at], wanted[at]) if wording else plain
    return None


def differs(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return (got != wanted) & ((got == got) | (wanted == wanted))  # a NaN matches a NaN


def _plain(value: Any) -> Any:
    """A Python number for one value, and a NumPy array for many, whichever library they came from."""
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return np.array(value, dtype=object)
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value

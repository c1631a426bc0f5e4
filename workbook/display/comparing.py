"""Compare what a run gave with what it should have given, and say where they first differ."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

Wording = Callable[[tuple[int, ...], Any, Any], str]  # takes a wrong element's index, value and due value


# How far a right float result may be from the due one, as a fraction of it.
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}
TOLERANCES |= {"complex64": 1e-5, "complex128": 1e-12}


def difference(
    got: Any,
    wanted: Any,
    name: str = "the result",
    wording: Wording | None = None,
    tolerance: float | None = None,
    dtype: str | None = None,
) -> str | None:
    """None if the two agree. A buffer has its own `wording` and `dtype`, and may want one value all over."""
    dtype = dtype or str(getattr(got, "dtype", "float64")).removeprefix("torch.")
    got, wanted = _plain(got), _plain(wanted)
    if not isinstance(wanted, np.ndarray) and not isinstance(got, np.ndarray):
        is_same = got is wanted or (got is not None and (got == wanted) is True)
        if is_same or _is_close(np.asarray(got), np.asarray(wanted), tolerance, dtype):
            return None
        return f"{name} is {got!r:.80}, but should be {wanted!r:.80}."
    got = np.asarray(got)
    if wording and np.ndim(wanted) == 0:
        wanted = np.full(got.shape, wanted)
    wanted = np.asarray(wanted)
    if got.shape != wanted.shape:
        return f"{name} has shape {got.shape}, but should have {wanted.shape}."
    is_close = _is_close(got, wanted, tolerance, dtype)
    if got.dtype.kind != wanted.dtype.kind:  # NumPy would compare large integers as floats
        got, wanted = got.astype(object), wanted.astype(object)
    for at in map(tuple, np.argwhere(differs(got, wanted) & ~is_close)[:1]):
        plain = f"element {', '.join(map(str, at))} of {name} is {got[at]}, but should be {wanted[at]}."
        return wording(at, got[at], wanted[at]) if wording else plain
    return None


def _is_close(got: np.ndarray, wanted: np.ndarray, tolerance: float | None, dtype: str) -> np.ndarray:
    """Where floats differ by no more than rounding. Nothing else is ever close."""
    with contextlib.suppress(ValueError):  # from a ragged list
        got, wanted = (np.array(each.tolist()) if each.dtype == object else each for each in (got, wanted))
    if got.dtype.kind not in "fc" or wanted.dtype.kind not in "iufc" or not np.isfinite(wanted).any():
        return np.zeros(got.shape, bool)
    finite = wanted[np.isfinite(wanted)].astype(complex)
    # A due value near zero is often what is left of larger ones, and has their error.
    scale = np.maximum(abs(wanted.astype(complex)), np.median(abs(finite)))
    allowed = scale * (TOLERANCES.get(dtype, TOLERANCES["float64"]) if tolerance is None else tolerance)
    if tolerance is None and (finite == finite.round()).all():  # in this course, one too few is the bug
        allowed = np.where(scale > 2**53, -1, np.minimum(allowed, 0.25))
    with np.errstate(invalid="ignore"):
        return np.isfinite(wanted) & (abs(got.astype(complex) - wanted) <= allowed)


def differs(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return (got != wanted) & ((got == got) | (wanted == wanted))  # a NaN matches a NaN


def _plain(value: Any) -> Any:
    """A Python number for one value, and a NumPy array for many, whichever library they came from."""
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return np.array(value, dtype=object)
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value

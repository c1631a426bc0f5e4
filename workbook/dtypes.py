"""Element types, and their bits in memory."""

from typing import Any

import numpy as np

from workbook.errors import InputError

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
NAMES = ("bool", *INTEGERS, *FLOATS)


def storage(dtype: str) -> np.dtype:
    """The NumPy type that holds the bits. NumPy has no bfloat16."""
    if dtype not in NAMES:
        raise InputError(f"{dtype!r} is not a dtype. Choose from {', '.join(NAMES)}.")
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def limits(dtype: str) -> tuple[int, int]:
    """The smallest and the largest value of an integer or bool type."""
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def encode(values: Any, dtype: str) -> np.ndarray:
    """Turn numbers into stored elements, refusing any that an integer type would change."""
    # As objects, Python's integers stay exact whatever their size.
    given = np.asarray(values) if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    for value in given.flat if given.dtype.kind in "OUS" else ():
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise InputError(f"{value!r:.60} is not a number, so it cannot be {dtype}.")
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            stored = given.astype("float32" if dtype == "bfloat16" else dtype)
        return _round_to_bfloat16(stored) if dtype == "bfloat16" else stored
    low, high = limits(dtype)
    for extreme in (given.min(), given.max()) if given.size else ():
        if not low <= np.asarray(extreme).item() <= high:
            raise InputError(f"{extreme} does not fit {dtype}, which holds {low} to {high}.")
    stored = given.astype(dtype)
    if not np.array_equal(stored, given):
        raise InputError(f"{given[stored != given].flat[0]} is not whole, so it cannot be {dtype}.")
    return stored


def decode(stored: np.ndarray, dtype: str) -> np.ndarray:
    """Turn stored elements into numbers. bfloat16 comes back as float32."""
    return (stored.astype("uint32") << 16).view("float32") if dtype == "bfloat16" else stored


def _round_to_bfloat16(floats: np.ndarray) -> np.ndarray:
    bits = floats.view("uint32").astype("uint64")
    return np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype("uint16")  # ties go to even

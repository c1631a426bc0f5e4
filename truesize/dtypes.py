"""Element types, and their bits in memory."""

import sys
from typing import Any

import numpy as np

from truesize.errors import InputError

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
NAMES = ("bool", *INTEGERS, *FLOATS)


def name(dtype: Any) -> str:
    """Our name for a dtype, given as text or as one of NumPy's or torch's."""
    is_type = isinstance(dtype, type) and issubclass(dtype, np.generic | int | float | complex)
    if is_type or isinstance(dtype, np.dtype):
        text = np.dtype(dtype).name
    else:
        text = str(dtype).strip().removeprefix("torch.")
    storage(text)
    return text


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def stored_view(array: Any) -> np.ndarray:
    """The stored elements of an array or a tensor: the same memory, unless that is on a GPU."""
    is_bfloat16 = name(array.dtype) == "bfloat16"
    if not is_tensor(array):
        return np.asarray(array).view("uint16") if is_bfloat16 else np.asarray(array)
    try:
        tensor = array.detach().cpu()
        return (tensor.view(sys.modules["torch"].uint16) if is_bfloat16 else tensor).numpy()
    except (RuntimeError, TypeError) as error:  # a sparse or a meta tensor
        raise InputError(f"This tensor has no plain elements to pass: {error}") from None


def without_torch(value: Any) -> Any:
    """A tensor's numbers as a NumPy array, since the worker does not import torch. Else the value itself."""
    if is_tensor(value) or (is_array(value) and value.dtype.name == "bfloat16"):
        return decode(stored_view(value), name(value.dtype))
    if isinstance(value, list | tuple) and value and is_tensor(value[0]):
        return [without_torch(part).tolist() if is_tensor(part) else part for part in value]
    return value


def storage(dtype: str) -> np.dtype:
    """The NumPy type that holds the bits. NumPy has no bfloat16."""
    if dtype not in NAMES:
        raise InputError(
            f"{dtype!r:.60} is not a dtype that a buffer can hold. Choose from {', '.join(NAMES)}."
        )
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def limits(dtype: str) -> tuple[int, int]:
    """The smallest and the largest value of an integer or bool type."""
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def encode(values: Any, dtype: str) -> np.ndarray:
    """Turn numbers into stored elements, refusing any that an integer type would change."""
    # As objects, Python's integers stay exact whatever their size.
    given = np.asarray(values) if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if given.dtype.name == dtype:
        return given.astype(dtype, copy=False)
    if given.dtype.kind not in "biuf":
        real = int | float | np.integer | np.floating | np.bool_
        allowed = real | complex | np.complexfloating if dtype.startswith("complex") else real
        for value in given.flat:
            if not isinstance(value, allowed):
                raise InputError(f"{value!r:.60} is not a number, so it cannot be {dtype}.")
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            stored = given.astype("float32" if dtype == "bfloat16" else dtype)
        return _round_to_bfloat16(stored) if dtype == "bfloat16" else stored
    low, high = limits(dtype)
    extremes = [given.min(), given.max()] if given.size else []
    for extreme in extremes:
        if not low <= np.asarray(extreme).item() <= high:
            raise InputError(f"{extreme} does not fit {dtype}, which holds {low} to {high}.")
    stored = given.astype(dtype)
    if not np.array_equal(stored, given):
        raise InputError(f"{given[stored != given].flat[0]} is not whole, so it cannot be {dtype}.")
    return stored


def decode(stored: np.ndarray, dtype: str) -> np.ndarray:
    """Turn stored elements into numbers. bfloat16 comes back as float32."""
    if dtype != "bfloat16":
        return stored
    return (stored.astype("uint32") << np.uint32(16)).view("float32")


def _round_to_bfloat16(floats: np.ndarray) -> np.ndarray:
    # Rounding could carry a NaN's payload into its sign.
    bits = np.where(np.isnan(floats), np.float32("nan"), floats).view("uint32").astype("uint64")
    return np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype("uint16")  # ties go to even

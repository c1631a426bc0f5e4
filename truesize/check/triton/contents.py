"""Tensors here have no memory. What is known of their values is kept beside each storage, as a formula."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

TABLE_LIMIT = 2**21  # elements. A larger tensor is known only if a formula gives its values.
WINDOW_BITS = 48  # each storage lies in the middle of its own window of addresses
WINDOWS = 2**15 - 1
# In a table of indices, this value marks an element that nothing has written yet.
UNWRITTEN = {dtype: torch.iinfo(dtype).min + 12345 for dtype in (torch.int32, torch.int64)}
FLOATS = {torch.float32: np.float32, torch.float64: np.float64}

_storages: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_windows = itertools.cycle(range(1, WINDOWS))


class Contents(NamedTuple):
    """Never changed, so a formula may go on using contents that its tensor has since lost."""

    dtype: torch.dtype
    at: Callable[[np.ndarray], np.ndarray]  # the values at these positions in the storage
    depth: int = 0  # of formulas built on formulas
    has_gaps: bool = False


def can_be_known(dtype: torch.dtype) -> bool:
    return dtype in FLOATS or not (dtype.is_floating_point or dtype.is_complex)


def numpy_type(dtype: torch.dtype) -> np.dtype:
    return np.dtype(str(dtype).removeprefix("torch."))


def of(tensor: torch.Tensor) -> Contents | None:
    if not tensor.is_meta and can_be_known(tensor.dtype):  # made from data, as by torch.from_numpy
        return table(tensor.detach().as_strided((length(tensor),), (1,), 0).numpy().copy(), tensor.dtype)
    contents = of_storage(tensor.untyped_storage())
    return contents if contents and contents.dtype == tensor.dtype else None


def of_storage(storage: Any) -> Contents | None:
    return getattr(storage, "_contents", None)


def remember(storage: Any, contents: Contents | None) -> None:
    storage._contents = contents


def table(values: np.ndarray, dtype: torch.dtype) -> Contents:
    has_gaps = dtype in UNWRITTEN and bool((values == UNWRITTEN[dtype]).any())
    return Contents(dtype, values.take, has_gaps=has_gaps)


def progression(start: float, step: float, dtype: torch.dtype) -> Contents:
    return Contents(dtype, lambda positions: (start + step * positions).astype(numpy_type(dtype)))


def length(tensor: torch.Tensor) -> int:
    """Of the tensor's whole storage, in elements."""
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def fills_its_storage(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.numel() == length(tensor)


def positions(tensor: torch.Tensor) -> np.ndarray:
    """Where in its storage each element of the tensor is."""
    if tensor.is_contiguous():
        return np.arange(tensor.numel()).reshape(tensor.shape) + tensor.storage_offset()
    axes = np.indices(tuple(tensor.shape), sparse=True)
    return sum(
        (axis * step for axis, step in zip(axes, tensor.stride(), strict=True)), tensor.storage_offset()
    )


def values(tensor: torch.Tensor, allow_gaps: bool = False) -> np.ndarray | None:
    """The tensor's elements, if it is small and they are known."""
    if tensor.numel() > TABLE_LIMIT or not can_be_known(tensor.dtype):
        return None
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), numpy_type(tensor.dtype))
    contents = of(tensor) or (blank(tensor.dtype) if allow_gaps else None)
    if contents is None:
        return None
    found = np.asarray(contents.at(positions(tensor)))
    has_gaps = contents.has_gaps and (found == UNWRITTEN[tensor.dtype]).any()
    return None if has_gaps and not allow_gaps else found


def blank(dtype: torch.dtype) -> Contents | None:
    return progression(UNWRITTEN[dtype], 0, dtype)._replace(has_gaps=True) if dtype in UNWRITTEN else None


def assign(tensor: torch.Tensor, new: np.ndarray | None) -> None:
    """Set the tensor's elements, and keep the rest of its storage. None makes them unknown."""
    storage, dtype = tensor.untyped_storage(), tensor.dtype
    old = of(tensor) or blank(dtype)
    if new is not None and fills_its_storage(tensor):
        remember(storage, table(new.ravel(), dtype))
    elif new is not None and tensor.numel() == length(tensor) and 0 not in tensor.stride():
        whole = np.empty(tensor.numel(), new.dtype)
        whole[positions(tensor)] = new
        remember(storage, table(whole, dtype))
    elif new is not None and old and length(tensor) <= TABLE_LIMIT:
        whole = old.at(np.arange(length(tensor)))
        whole[positions(tensor)] = new
        remember(storage, table(whole, dtype))
    else:
        remember(storage, None)


def address(tensor: torch.Tensor) -> int:
    """What `data_ptr()` gives. Kernels can find the storage again from it, so tables of pointers work."""
    storage = tensor.untyped_storage()
    if not hasattr(storage, "_window"):
        free = (window for window in itertools.islice(_windows, WINDOWS) if window not in _storages)
        storage._window = next(free)
        _storages[storage._window] = storage
    storage._dtype = tensor.dtype
    return (storage._window << WINDOW_BITS) + tensor.storage_offset() * tensor.element_size()


def window_of(addresses: Any) -> Any:
    return (addresses + 2 ** (WINDOW_BITS - 1)) >> WINDOW_BITS


def storage_in(window: int) -> Any:
    return _storages.get(window)

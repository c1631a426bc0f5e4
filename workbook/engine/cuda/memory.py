"""Buffers of true size on a GPU, and copies of their watched elements."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from cuda.bindings import driver

from workbook.engine import folding
from workbook.engine.cuda.calls import DriverError, call, on_exit
from workbook.launch import Buffer, cdiv

# As on the CPU, so that the same stray access is caught on both.
GUARD_BYTES = 2**36
ALIGNMENT = 16
# Each mapping costs time and a larger sink costs memory, so the sink grows with the buffer.
MAPPINGS_WANTED = 1024
SINK_BYTES_LIMIT = 2**28
COPY_BYTES = 2**21


def allocate(cleanup: ExitStack, buffer: Buffer, watched: np.ndarray, fold: bool) -> int:
    """The address of the buffer, zeroed. With `fold`, it ends where unmapped address space begins."""
    if not fold:
        size = max(buffer.nbytes, 1)
        address = call(driver.cuMemAlloc, size)
        on_exit(cleanup, driver.cuMemFree, address)
        _wait_before_freeing(cleanup)
        call(driver.cuMemsetD8, address, 0, size)
        return int(address)
    minimum = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    granule = call(driver.cuMemGetAllocationGranularity, _on_the_card(), minimum)
    size = cdiv(buffer.nbytes, granule) * granule
    lead = (size - buffer.nbytes) // ALIGNMENT * ALIGNMENT
    base = _reserve(cleanup, size, granule)
    if size > folding.FOLD_ABOVE_BYTES:
        _map(cleanup, base, _plan(size, lead + watched * buffer.itemsize, granule))
    elif size:
        _map(cleanup, base, [folding.Stretch(0, size, is_private=True)])
    return base + lead


def write(address: int, positions: np.ndarray, values: np.ndarray) -> None:
    """Store `values` in a zeroed buffer. The elements between them are written too, as zeros."""
    values = values.ravel()
    for first, members, offsets in _spans(positions, values.itemsize):
        span = np.zeros(offsets.max() + 1, values.dtype)
        span[offsets] = values[members]
        call(driver.cuMemcpyHtoD, address + first * span.itemsize, span.ctypes.data, span.nbytes)


def read(address: int, positions: np.ndarray, dtype: np.dtype) -> np.ndarray:
    values = np.empty(positions.size, dtype)
    for first, members, offsets in _spans(positions, values.itemsize):
        span = np.empty(offsets.max() + 1, dtype)
        call(driver.cuMemcpyDtoH, span.ctypes.data, address + first * span.itemsize, span.nbytes)
        values[members] = span[offsets]
    return values.reshape(positions.shape)[()]  # [()] turns a single position's array into a number


def _spans(positions: np.ndarray, itemsize: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Group neighbours, so that they share one copy.

    Gives each group's first position, its members' places in `positions`, and their offsets from the first.
    """
    flat = positions.ravel()
    order = np.argsort(flat, kind="stable")
    breaks = np.flatnonzero(np.diff(flat[order] // (COPY_BYTES // itemsize))) + 1
    for members in np.split(order, breaks) if flat.size else []:
        first = int(flat[members[0]])
        yield first, members, flat[members] - first


def _plan(size: int, watched_bytes: np.ndarray, granule: int) -> list[folding.Stretch]:
    """The driver maps only whole allocations, so the gaps are filled from sinks of a few fixed sizes."""
    largest = 8 * granule
    while largest < min(size / MAPPINGS_WANTED, SINK_BYTES_LIMIT):
        largest *= 2
    stretches = []
    for part in folding.plan(size, watched_bytes, granule, largest):
        start, end, piece = part.start, part.start + part.size, part.size if part.is_private else largest
        while start < end:
            while piece > end - start:
                piece = max(piece // 8, granule)
            stretches.append(folding.Stretch(start, piece, part.is_private))
            start += piece
    return stretches


def _reserve(cleanup: ExitStack, size: int, granule: int) -> int:
    guard = GUARD_BYTES
    try:
        reserved = call(driver.cuMemAddressReserve, size + 2 * guard, granule, 0, 0)
    except DriverError:  # address space is short, as under `ulimit -v`
        guard = granule
        reserved = call(driver.cuMemAddressReserve, size + 2 * guard, granule, 0, 0)
    on_exit(cleanup, driver.cuMemAddressFree, reserved, size + 2 * guard)
    return int(reserved) + guard


def _map(cleanup: ExitStack, base: int, stretches: list[folding.Stretch]) -> None:
    properties = _on_the_card()
    sinks: dict[int, object] = {}  # by size; buffers share none, or one's stores would be another's input
    fresh = []
    for part in stretches:
        handle = None if part.is_private else sinks.get(part.size)
        if handle is None:
            handle = call(driver.cuMemCreate, part.size, properties, 0)
            on_exit(cleanup, driver.cuMemRelease, handle)
            fresh.append(part)
            if not part.is_private:
                sinks[part.size] = handle
        call(driver.cuMemMap, base + part.start, part.size, 0, handle, 0)
        on_exit(cleanup, driver.cuMemUnmap, base + part.start, part.size)
    access = driver.CUmemAccessDesc()
    access.location.type = properties.location.type
    access.location.id = properties.location.id
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    call(driver.cuMemSetAccess, base, sum(part.size for part in stretches), [access], 1)
    _wait_before_freeing(cleanup)
    for part in fresh:
        call(driver.cuMemsetD8, base + part.start, 0, part.size)


def _wait_before_freeing(cleanup: ExitStack) -> None:
    """A memset or a kernel may still be queued, and unmapping does not wait for it."""
    on_exit(cleanup, driver.cuCtxSynchronize)


def _on_the_card() -> driver.CUmemAllocationProp:
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = 0
    return properties

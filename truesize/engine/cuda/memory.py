"""Buffers of true size on a GPU, and copies of their watched elements."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from cuda.bindings import driver

from truesize import dtypes
from truesize.engine import contents, folding
from truesize.engine.cuda.calls import DriverError, call, on_exit
from truesize.launch import Buffer, cdiv

# As on the CPU, so that the same stray access is caught on both.
GUARD_BYTES = 2**36
ALIGNMENT = 16
# Each mapping costs time and a larger sink costs memory, so the sink grows with the buffer.
MAPPINGS_WANTED = 1024
SINK_BYTES_LIMIT = 2**28
COPY_BYTES = 2**21


def allocate(cleanup: ExitStack, buffer: Buffer, is_plain: bool = False) -> int:
    """The address of the buffer, filled. It ends where unmapped address space begins, unless `is_plain`."""
    start = contents.of(buffer)
    if is_plain:
        address = int(call(driver.cuMemAlloc, max(buffer.nbytes, 1)))
        on_exit(cleanup, driver.cuMemFree, address)
        fresh = [(address, max(buffer.nbytes, 1))]
    else:
        minimum = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        granule = call(driver.cuMemGetAllocationGranularity, _on_the_card(), minimum)
        size = cdiv(buffer.nbytes, granule) * granule
        lead = (size - buffer.nbytes) // ALIGNMENT * ALIGNMENT
        base = _reserve(cleanup, size, granule)
        stretches = [folding.Stretch(0, size, is_private=True)]
        if start.can_fold:
            watched_bytes = lead + buffer.watched() * buffer.itemsize
            stretches = _plan(size, watched_bytes, granule)
        address, fresh = base + lead, _map(cleanup, base, stretches) if size else []
    on_exit(cleanup, driver.cuCtxSynchronize)  # freeing memory does not wait for the work queued on it
    for first, size in fresh:
        _fill(first, size, start.background)
    _write(address, start)
    return address


def read_back(address: int, buffer: Buffer) -> np.ndarray:
    """The watched elements, as they are stored."""
    dtype = dtypes.storage(buffer.dtype)
    if buffer.watch is not None:
        return _read(address, buffer.watched(), dtype)
    values = np.empty(buffer.output_shape, dtype)
    if values.size:
        call(driver.cuMemcpyDtoH, values.ctypes.data, address, values.nbytes)
    return values


def _fill(address: int, size: int, element: np.ndarray) -> None:
    call(driver.cuMemsetD8, address, 0, size)
    if any(element.tobytes()) and size >= element.itemsize:
        tile = np.full(min(size, COPY_BYTES) // element.itemsize, element)
        call(driver.cuMemcpyHtoD, address, tile.ctypes.data, tile.nbytes)
        done = tile.nbytes
        while done < size:  # no memset takes 8 bytes, so the card copies what it already has
            call(driver.cuMemcpyDtoD, address + done, address, min(done, size - done))
            done *= 2


def _write(address: int, start: contents.Contents) -> None:
    values = np.ascontiguousarray(start.values)
    if start.positions is None:
        if values.size:
            call(driver.cuMemcpyHtoD, address, values.ctypes.data, values.nbytes)
        return
    for first, members, offsets in _spans(start.positions, values.itemsize):
        span = np.full(offsets.max() + 1, start.background)
        span[offsets] = values[members]
        call(driver.cuMemcpyHtoD, address + first * span.itemsize, span.ctypes.data, span.nbytes)


def _read(address: int, positions: np.ndarray, dtype: np.dtype) -> np.ndarray:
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


def _map(cleanup: ExitStack, base: int, stretches: list[folding.Stretch]) -> list[tuple[int, int]]:
    """Gives an address and a size for each piece of new memory."""
    properties = _on_the_card()
    sinks: dict[int, object] = {}  # by size; buffers share none, or one's stores would be another's input
    fresh = []
    for part in stretches:
        handle = None if part.is_private else sinks.get(part.size)
        if handle is None:
            handle = call(driver.cuMemCreate, part.size, properties, 0)
            on_exit(cleanup, driver.cuMemRelease, handle)
            fresh.append((base + part.start, part.size))
            if not part.is_private:
                sinks[part.size] = handle
        call(driver.cuMemMap, base + part.start, part.size, 0, handle, 0)
        on_exit(cleanup, driver.cuMemUnmap, base + part.start, part.size)
    access = driver.CUmemAccessDesc()
    access.location.type = properties.location.type
    access.location.id = properties.location.id
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    call(driver.cuMemSetAccess, base, sum(part.size for part in stretches), [access], 1)
    return fresh


def _on_the_card() -> driver.CUmemAllocationProp:
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = 0
    return properties

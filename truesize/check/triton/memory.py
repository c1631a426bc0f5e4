"""What a launch reads and writes. Only integers are ever read, since only they become addresses."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truesize.check.triton import contents
from truesize.check.triton.ttir import Op, Place
from truesize.check.triton.values import Value, Values, constant, plain, unknown, wrap

# By Triton's numbers for the atomic operations
ATOMICS = {1: np.bitwise_and, 2: np.bitwise_or, 3: np.bitwise_xor, 4: np.add, 6: np.maximum, 7: np.minimum}
ADD, EXCHANGE = 4, 10


@dataclass
class Memory:
    """A sample of programs leaves what it writes unknown. A whole grid `keeps_writes` to small tables."""

    names: dict[int, str]  # of the arguments, by their window
    keeps_writes: bool = False
    written: dict[int, np.ndarray | None] = field(default_factory=dict)  # each table, or None if unknown
    could_fill_a_table: bool = False
    reach: dict[Op, tuple[int, int]] = field(default_factory=dict)  # each access's first and last byte
    reached: set[Op] = field(default_factory=set)  # the accesses that had a live lane
    unchecked: set[Place] = field(default_factory=set)  # arithmetic on unknown integers
    _reads_its_own_writes: bool = False

    def access(self, op: Op, pointer: Value, live: np.ndarray, is_certain: bool) -> "Access":
        return Access(self, op, pointer, live, is_certain and not pointer.is_unknown)

    def commit(self) -> None:
        for window, table in self.written.items():
            storage = contents.storage_in(window)
            contents.remember(storage, None if table is None else contents.table(table, storage._dtype))

    def contents_in(self, window: int) -> contents.Contents | None:
        storage = contents.storage_in(window)
        if window not in self.written:
            return contents.of_storage(storage)
        self._reads_its_own_writes = True
        table = self.written[window]
        has_gaps = storage._dtype in contents.UNWRITTEN
        return None if table is None else contents.Contents(storage._dtype, table.take, has_gaps=has_gaps)

    def table_to_write(self, window: int, item_bytes: int, is_known: bool) -> np.ndarray | None:
        storage = contents.storage_in(window)
        dtype, count = storage._dtype, storage.nbytes() // item_bytes
        is_table = (
            dtype in contents.UNWRITTEN and dtype.itemsize == item_bytes and count <= contents.TABLE_LIMIT
        )
        self.could_fill_a_table |= is_table and (is_known or self._reads_its_own_writes)
        if not (is_table and is_known and self.keeps_writes):
            self.written[window] = None
        elif window not in self.written:
            old = contents.of_storage(storage)
            old = old if old and old.dtype == dtype else contents.blank(dtype)
            assert old
            self.written[window] = old.at(np.arange(count))
        return self.written[window]


class Access:
    """One load, store or atomic, in the live lanes of a batch of programs."""

    def __init__(self, memory: Memory, op: Op, pointer: Value, live: np.ndarray, is_certain: bool) -> None:
        self.memory, self.op, self.pointer, self.live, self.is_certain = memory, op, pointer, live, is_certain
        self.item_bytes = op.operand_types[0].pointee_bytes
        self.windows: list[int] = []
        if live.any():
            memory.reached.add(op)
            self.low, self.high = int(pointer.true.min()), int(pointer.true.max())
            if not self._is_in_one_storage():  # perhaps only lanes that are masked off stray
                addresses = self._addresses[self._lanes]
                self.low, self.high = int(addresses.min()), int(addresses.max())
            self.windows = [contents.window_of(self.low)]
            if contents.window_of(self.high) != self.windows[0]:
                self.windows = np.unique(contents.window_of(self._addresses[self._lanes])).tolist()
            start = self.windows[0] << contents.WINDOW_BITS
            if len(self.windows) == 1:
                memory.reach[op] = (self.low - start, self.high - start)

    @property
    def is_unsigned(self) -> bool:
        return any(not storage._dtype.is_signed for _, storage in self._storages())

    def first_stray(self) -> tuple[int, str] | None:
        """The row of a program that leaves its tensor's storage, and where it goes."""
        if not self.windows or not self.is_certain or self._is_in_one_storage():
            return None
        for window in self.windows:
            storage = contents.storage_in(window)
            count = 0 if storage is None else storage.nbytes() // self.item_bytes
            elements = self._elements(window)
            strays = self._lanes_in(window) & ((elements < 0) | (elements >= count))
            if strays.any():
                lane = np.unravel_index(strays.argmax(), strays.shape)
                if storage is None:
                    return int(lane[0]), "goes to an address that is in no tensor."
                name = self.memory.names.get(window, "a tensor")
                return int(lane[0]), f"goes to element {elements[lane]} of {name}, which has {count}."
        return None

    def load(self) -> Value | None:
        kind = self.op.result_types[0]
        if kind.is_float or self.pointer.is_unknown:
            return unknown(kind)
        loaded = constant(kind, 0).held.astype(np.int64)
        for window in self.windows:
            storage = contents.storage_in(window)
            known = None if storage is None else self.memory.contents_in(window)
            if not known or known.dtype.is_floating_point or known.dtype.itemsize != self.item_bytes:
                return unknown(kind)
            last = storage.nbytes() // self.item_bytes - 1
            found = known.at(np.clip(self._elements(window), 0, last)).astype(np.int64)
            lanes = self._lanes_in(window)
            if known.has_gaps and (lanes & (found == contents.UNWRITTEN[known.dtype])).any():
                return unknown(kind)
            loaded = np.where(lanes, found, loaded)
        return plain(wrap(loaded, kind.bits))

    def write(self, stored: Value | None) -> Values:
        """Store, or run an atomic with the lanes in order. Gives the operation's results."""
        is_store = self.op.name == "tt.store"
        atomic = int(self.op.attributes.get("atomic_rmw_op", 0))
        is_known = self.is_certain and stored is not None and not stored.is_unknown
        is_known &= is_store or atomic in ATOMICS or atomic == EXCHANGE
        results: Values = [unknown(kind) for kind in self.op.result_types]
        for window, _ in self._storages():
            table = self.memory.table_to_write(window, self.item_bytes, is_known)
            if table is None or stored is None:
                continue
            arrays = np.broadcast_arrays(self._elements(window), self._lanes_in(window), stored.held)
            if not is_store:  # lanes that share an axis of length 1 each take their turn
                tile = (len(arrays[0]), *self.op.operand_types[0].shape)
                arrays = tuple(np.broadcast_to(array, tile) for array in arrays)
            elements, lanes, numbers = arrays
            lanes = lanes & (elements >= 0) & (elements < len(table))
            elements, numbers = elements[lanes], numbers[lanes].astype(table.dtype)
            if is_store or atomic == EXCHANGE:
                table[elements] = numbers
            elif (table[elements] == contents.UNWRITTEN[contents.storage_in(window)._dtype]).any():
                self.memory.written[window] = None
            else:
                if atomic == ADD and len(self.windows) == 1:
                    before = np.zeros(lanes.shape, np.int64)
                    before[lanes] = table[elements] + _earlier_additions(elements, numbers)
                    results = [plain(before)]
                ATOMICS[atomic].at(table, elements, numbers)
        return results

    @functools.cached_property
    def _addresses(self) -> np.ndarray:
        return np.broadcast_arrays(self.pointer.true, self.live)[0]

    @functools.cached_property
    def _lanes(self) -> np.ndarray:
        return np.broadcast_to(self.live, self._addresses.shape)

    def _lanes_in(self, window: int) -> np.ndarray:
        if len(self.windows) == 1:
            return self._lanes
        return self._lanes & (contents.window_of(self._addresses) == window)

    def _elements(self, window: int) -> np.ndarray:
        return (self._addresses - (window << contents.WINDOW_BITS)) // self.item_bytes

    def _storages(self) -> list[tuple[int, Any]]:
        found = [(window, contents.storage_in(window)) for window in self.windows]
        return [(window, storage) for window, storage in found if storage is not None]

    def _is_in_one_storage(self) -> bool:
        window = contents.window_of(self.low)
        storage, start = contents.storage_in(window), window << contents.WINDOW_BITS
        return (
            storage is not None
            and start <= self.low <= self.high <= start + storage.nbytes() - self.item_bytes
        )


def _earlier_additions(elements: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each lane, the sum of what the lanes before it add to the same element."""
    order = np.argsort(elements, kind="stable")
    ordered = elements[order]
    totals = np.cumsum(numbers[order], dtype=np.int64) - numbers[order]
    earlier = np.empty_like(totals)
    earlier[order] = totals - totals[np.searchsorted(ordered, ordered)]
    return earlier

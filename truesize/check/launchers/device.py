"""The pretend card: it runs each launch as the launcher makes it, and keeps what the kernels write.

A launch runs only a few blocks, so what it writes is unknown. If something turns out to rest on that, the
size is tried again, and from then on that kernel's whole grid runs. Where that is too long, only
the blocks that wrote what is read run.
"""

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from ctypes import c_uint64
from dataclasses import replace
from typing import Any

import numpy as np

from truesize.check.cuda.advice import advised
from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.tracer import STEP_CAP, NativeSlot, NativeTrace, Probe, Tracer, broken_limit
from truesize.check.cuda.unknown import Doubt
from truesize.check.finding import Finding
from truesize.check.instrument.hooks import (
    CAUSES_PER_KERNEL,
    FIRST_ARRAY_SLOT,
    SLOT_LIMIT,
    line_of,
    slot_address,
)
from truesize.check.launchers.build_kernel import instrument_launched
from truesize.check.launchers.build_launchers import Launchers
from truesize.check.launchers.patches import Lines, lines_with
from truesize.check.launchers.recording import Launched, NativeRecording
from truesize.check.launchers.retarget import renamed
from truesize.check.subject import Outcome
from truesize.code import Kernel
from truesize.engine.cpu import runner
from truesize.errors import WorkbookError
from truesize.launch import SHARED_BYTES_LIMIT, Launch

NO_SOURCE = Kernel("")
LAUNCHES_IN_TURN = 16  # of one kernel. Later ones are chosen by their arguments.
LAUNCHES_FOLLOWED = 1024  # the same, for a kernel whose results are needed
WHOLE_GRID_STEPS = 2**26  # for one size
TICKET_STEPS = 2**23  # the same, where only the kernel's own atomics ask for it
PATCH_ROUNDS, PATCH_STEPS = 32, 2**20  # for one block that reads, and for one that wrote
SMALL_BYTES, TABLE_BYTES = 2**20, 2**27  # a whole grid keeps every small buffer, and the needed tables


class LaunchedTracer(Tracer):
    """Takes its arguments and buffers as a launcher left them."""

    launched: Launched
    fetch: Callable[[int], np.ndarray | None]  # the lines around an address that an earlier launch wrote

    @functools.cached_property
    def lines(self) -> Lines:
        return Lines(self.library)

    def probe(self, block: int, threads: Iterable[int] | None = None, cap: int = STEP_CAP) -> Probe:
        """Again and again, while more of what it lacks can be fetched."""
        for _ in range(PATCH_ROUNDS):
            probe = super().probe(block, threads, cap)
            misses = self.lines.misses() if probe.doubt and not self._native.whole_grid else []
            fetched = list(itertools.takewhile(lambda lines: lines is not None, map(self.fetch, misses)))
            if not fetched:
                break
            self._patches |= {id(lines): lines for lines in fetched if lines is not None}
            self.lines.patch(list(self._patches.values()))
        return probe

    def prepare(self, launch: Launch) -> None:
        self.launch, launched = launch, self.launched
        self.margins = {}
        self._patches: dict[int, np.ndarray] = {}
        self.lines.patch([])
        self._native = NativeTrace(
            runner.NativeLaunch.of(launch, launched.args[:], self._stacks),
            launched.slots,
            (c_uint64 * len(launched.args))(),
            self._silenced,
            len(launched.args),
            launched.shared_bytes,
            launched.slot_count,
            launched.carried,
            launched.carried_count,
        )

    def whole_grid(self, cap: int) -> Probe:
        self._native.whole_grid = self.launch.block_count
        return self.probe(0, None, cap)

    def _buffer_name(self, slot: int) -> str:
        pairs = zip(self.built.parameters, self.launched.args, strict=False)
        names = (variable.name for variable, bits in pairs if bits == slot_address(slot))
        return next(names, "") or f"buffer{slot}"


class Device:
    """The cause of an unknown is an operation's place in `left_out`, or else names a kernel and a slot."""

    def __init__(self, launchers: Launchers, native: NativeRecording, stacks: int) -> None:
        self.launchers, self.native, self.stacks = launchers, native, stacks
        self.examiners: list[Examiner] = []
        self.launched: dict[int, Examiner | None] = {}  # by kernel; None for a library's
        self.needed: dict[int, set[int]] = {}  # by kernel, the slots that something rests on
        self.has_skipped_a_library = self.has_sampled_tickets = False
        self._too_long_from: dict[int, int] = {}  # by kernel, the n at which its whole grid took too long

    def begin(self, n: int, thorough: bool) -> None:
        self.n, self.thorough = n, thorough
        self.outcomes: list[tuple[int, Outcome]] = []  # with their kernels
        self.doubts: list[Doubt] = []
        self.unchecked: set[Doubt] = set()  # signed arithmetic on unknown values
        self.findings_before_a_guess: list[Finding] = []
        self._writers: dict[int, tuple[Launched, Callable[[int, int], np.ndarray]]] = {}  # by number
        self._fetching: list[int] = []  # the kernels that wait for a fetch
        self._steps = 0
        self._variables: dict[str, NativeSlot] = {}  # by symbol, those that the host has not touched
        self._left_unknown: list[list[int]] = []  # after each launch, each slot's cause
        self._kept: list[dict[int, bytes]] = []  # and the tables that it wrote

    def launch(self, launched: Launched) -> int:
        """Examine it, and change its slots to what it leaves behind."""
        examiner = self.examine(launched)
        slots: dict[int, NativeSlot] = dict(enumerate(launched.slots[: launched.slot_count], 1))
        written = set(itertools.takewhile(bool, launched.passed))
        if examiner:
            tracer = examiner.tracer
            slots |= self._variables_of(launched, tracer)
            # Blocks that did not run may write what those that did never touched.
            sites = zip(tracer.built.sites, tracer.reached, strict=True)
            may_write_more = not tracer.built.sites or any(
                site.writes and not reached for site, reached in sites
            )
            written = {slot for slot in written if may_write_more and not tracer.uses[slot].is_read}
            written |= {slot for slot in slots if tracer.uses[slot].is_written}
        kept = self._run_whole(examiner, launched, slots, written) if examiner else {}
        built = examiner.tracer.built if examiner and launched.kernel in self.needed else None
        is_a_writer = built and built.sites and not built.takes_tickets  # its blocks can run apart
        if is_a_writer:
            self._remember(Launched.from_buffer_copy(launched))
        for slot in written:
            slots[slot].writer = launched.number + 1 if is_a_writer and slot not in kept else 0
            if slot not in kept:
                slots[slot].unknown = slots[slot].unknown or _cause(launched.kernel, slot)
        self._left_unknown.append([slot.unknown for slot in launched.slots[: launched.slot_count]])
        self._kept.append(kept)
        return self._waits_wanted(launched)

    def replay(self) -> Callable[[Launched], int]:
        """Stands in for `launch` in a second run at the same size, and runs no kernel."""
        results = zip(self._left_unknown, self._kept, strict=True)

        def launch(launched: Launched) -> int:
            causes, kept = next(results, ([], {}))
            for number, (slot, cause) in enumerate(zip(launched.slots, causes, strict=False), 1):
                slot.unknown = cause
                if number in kept and (room := self._take(len(kept[number]))):
                    slot.known, slot.known_bytes = room, len(kept[number])
                    ctypes.memmove(room, kept[number], slot.known_bytes)
            return self._waits_wanted(launched)

        return launch

    def examine(self, launched: Launched) -> Examiner | None:
        """Run a few of its blocks. Gives the examiner, if they ran."""
        launch = Launch(NO_SOURCE, launched.grid[:], launched.block[:], [])
        place = self.launchers.sources.at(line_of(launched.place))
        refused = broken_limit(launch, **place) or _too_much_shared(launched, place)
        examiner = None if refused else self._examiner(launched.kernel)
        if not examiner:
            self._add(launched, Outcome([refused] if refused else []))
            return None
        tracer = examiner.tracer
        assert isinstance(tracer, LaunchedTracer)
        self._load(tracer, launched)
        if (
            not tracer.built.sites and launched.kernel in self.needed
        ):  # a library's blocks wait for each other
            tracer.prepare(launch)
            ctypes.memset(tracer.uses, 0, ctypes.sizeof(tracer.uses))
            self._add(launched, Outcome())
            return examiner
        outcome = examiner.examine(self.n, launch, self.thorough)
        self._add(launched, replace(outcome, findings=_named(outcome.findings, tracer)))
        self.doubts += examiner.doubts
        self.unchecked |= examiner.unchecked
        return examiner

    def follow_from_now_on(self, doubts: list[Doubt]) -> bool:
        """Whether running more whole grids could settle any of these."""
        is_new = False
        for doubt in doubts:
            kernel, slot = _kernel_and_slot(doubt.cause)
            if kernel >= 0 and slot < SLOT_LIMIT and slot not in self.needed.setdefault(kernel, set()):
                self.needed[kernel].add(slot)
                is_new = True
                if not self.launched[kernel]:
                    del self.launched[kernel]  # a library's kernel is built only now
        return is_new

    def follow_arithmetic(self) -> bool:
        """The same for unchecked arithmetic, which is not worth building a library's kernel for."""
        return self.follow_from_now_on(
            [each for each in self.unchecked if self.launched.get(_kernel_and_slot(each.cause)[0])]
        )

    def explain(self, cause: int) -> str:
        kernel, slot = _kernel_and_slot(cause)
        directly = "launch the later kernel directly, with a filled buffer"
        if kernel < 0:
            operation = self.native.left_out[cause - 1 :].decode(errors="replace").split("\n")[0]
            return f"{operation}, which was not computed at this size. Lower --max-n, or {directly}"
        examiner = self.launched.get(kernel)
        if examiner and slot >= SLOT_LIMIT:
            name = examiner.tracer.built.arrays[slot - SLOT_LIMIT].name
            return f"{name}, a __constant__ that nothing has set. Set it in --call, with cudaMemcpyToSymbol"
        name = examiner.tracer.built.name if examiner else "a library's kernel"
        return (
            f"what {name} wrote, whose whole grid could not be run at this size. Lower --max-n, or {directly}"
        )

    def _run_whole(
        self, examiner: Examiner, launched: Launched, slots: dict[int, NativeSlot], written: set[int]
    ) -> dict[int, bytes]:
        """If that is needed and affordable. Gives the new contents of the slots that it kept."""
        kernel, tracer = launched.kernel, examiner.tracer
        assert isinstance(tracer, LaunchedTracer)
        needed = self.needed.get(kernel, set())
        if not (needed or tracer.built.takes_tickets) or self.outcomes[-1][1].findings:
            return {}
        cap = (WHOLE_GRID_STEPS if needed else TICKET_STEPS) - self._steps
        if tracer.launch.thread_count > cap or (
            not needed and self.n >= self._too_long_from.get(kernel, 2**64)
        ):
            self.has_sampled_tickets |= tracer.built.takes_tickets
            return {}
        before = {number: slots[number].unknown for number in written}
        for number in written:
            slot = slots[number]
            is_kept = slot.bytes <= (TABLE_BYTES if number in needed else SMALL_BYTES)
            slot.backing = self._take(slot.bytes) if is_kept else 0
            if not slot.backing and needed:  # one block would not see what another wrote
                slot.unknown, slot.writer = slot.unknown or _cause(kernel, number), 0
        self._load(tracer, launched)
        ctypes.memset(tracer.uses, 0, ctypes.sizeof(tracer.uses))
        probe = tracer.whole_grid(cap)
        self._steps += probe.steps
        examiner.note_whole_grid(probe)
        if probe.capped:
            self._too_long_from[kernel] = self.n
            self.has_sampled_tickets |= tracer.built.takes_tickets
        elif probe.finding and probe.finding.is_fault and tracer.built.sites:  # a library's has none
            self._add(launched, Outcome(_named([probe.finding], tracer)))
        cause = probe.doubt.cause if probe.doubt else 0
        if not tracer.built.sites:  # a library's own tests are not watched, so all that it read counts
            cause = max([cause, *(slot.unknown for i, slot in slots.items() if tracer.uses[i].is_read)])
        kept = {}
        for number, slot in slots.items():
            use, backing, slot.backing = tracer.uses[number], slot.backing, 0
            if probe.finding:
                continue
            if backing:
                slot.known, slot.known_bytes = backing, (slot.bytes + 7) // 8 * 8
                slot.unknown = (
                    slot.unknown or use.unknown or (cause if use.is_written or not use.is_read else 0)
                )
                kept[number] = ctypes.string_at(backing, slot.known_bytes)
            elif use.is_written:
                written.add(number)
            elif number in written and (use.is_read or not cause):
                written.remove(number)
                slot.unknown = before[number]
        return kept

    def _load(self, tracer: LaunchedTracer, launched: Launched) -> None:
        tracer.launched, tracer.fetch = launched, functools.partial(self._fetch, launched)
        for number, variable in self._variables_of(launched, tracer).items():
            tracer.variables[number - FIRST_ARRAY_SLOT] = variable

    def _remember(self, launched: Launched) -> None:
        """So that single blocks of it can run later."""
        examiner = self.launched[launched.kernel]
        assert examiner and isinstance(examiner.tracer, LaunchedTracer)
        tracer, launch, variables = examiner.tracer, examiner.tracer.launch, bytes(examiner.tracer.variables)

        @functools.cache
        def written_by(slot: int, block: int) -> np.ndarray:
            self._load(tracer, launched)
            ctypes.memmove(tracer.variables, variables, len(variables))
            tracer.prepare(launch)
            ctypes.memset(tracer.uses, 0, ctypes.sizeof(tracer.uses))
            probe, use = tracer.probe(block, None, PATCH_STEPS), tracer.uses[slot]
            # What it read there, another block may have changed.
            is_sure = not (probe.finding or probe.doubt or use.unknown or use.is_read)
            return tracer.lines.written(slot)[: None if is_sure else 0]

        self._writers[launched.number] = launched, written_by

    def _fetch(self, reader: Launched, address: int) -> np.ndarray | None:
        slot = address >> 56
        writer, written_by = self._writers[reader.slots[slot - 1].writer - 1]
        if writer.kernel in self._fetching or writer.kernel == reader.kernel:  # its tracer is in use
            return None
        self._fetching.append(reader.kernel)
        lines = lines_with(address, math.prod(writer.grid), functools.partial(written_by, slot))
        self._fetching.pop()
        return lines

    def _variables_of(self, launched: Launched, tracer: Tracer) -> dict[int, NativeSlot]:
        """The device variables that the kernel uses, by its own numbers for them."""
        device = self.launchers.registry.kernels[launched.kernel].device
        touched = {
            renamed(variable.symbol): launched.slots[slot - 1]
            for variable, slot in zip(self.launchers.registry.variables, launched.variables, strict=False)
            if slot and variable.device is device
        }
        found = {}
        for index, array in enumerate(tracer.built.arrays):
            if not array.is_shared:
                unset = _cause(launched.kernel, SLOT_LIMIT + index) if array.unset_fields else 0
                untouched = NativeSlot(bytes=tracer.array_bytes(index), unknown=unset)
                own = self._variables.setdefault(array.symbol, untouched)
                found[FIRST_ARRAY_SLOT + index] = touched.get(array.symbol, own)
        return found

    def _examiner(self, index: int) -> Examiner | None:
        if index not in self.launched:
            kernel, is_needed = self.launchers.registry.kernels[index], index in self.needed
            try:
                built = instrument_launched(kernel.device, kernel.symbol, self.launchers.sources, is_needed)
            except WorkbookError:
                if not is_needed:
                    raise
                built = None  # a library's kernel, whose results then stay unknown
            self.launched[index] = examiner = Examiner(LaunchedTracer(built, self.stacks)) if built else None
            self.examiners += [examiner] if examiner else []
            self.has_skipped_a_library = None in self.launched.values()
        return self.launched[index]

    def _add(self, launched: Launched, outcome: Outcome) -> None:
        self.outcomes.append((launched.kernel, outcome))
        if not self.native.finding.doubt:
            self.findings_before_a_guess += outcome.findings

    def _waits_wanted(self, launched: Launched) -> int:
        return LAUNCHES_FOLLOWED if self.needed.get(launched.kernel) else LAUNCHES_IN_TURN

    def _take(self, size: int) -> int:
        """Memory that the launcher shares, or 0. A load may run over its end."""
        start, end = self.native.spare, self.native.spare + size // 16 * 16 + 32
        if end > self.native.spare_end - TABLE_BYTES:
            return 0
        self.native.spare = end
        return start


def _cause(kernel: int, slot: int) -> int:
    return (kernel + 1) * CAUSES_PER_KERNEL + slot


def _kernel_and_slot(cause: int) -> tuple[int, int]:
    return cause // CAUSES_PER_KERNEL - 1, cause % CAUSES_PER_KERNEL


def _named(findings: Iterable[Finding], tracer: Tracer) -> list[Finding]:
    return [replace(found, kernel=tracer.built.name, names_its_place=True) for found in findings]


def _too_much_shared(launched: Launched, place: dict[str, Any]) -> Finding | None:
    allowed = min(launched.shared_limit, SHARED_BYTES_LIMIT)
    if 0 <= launched.shared_bytes <= allowed:
        return None
    asked = f"{launched.shared_bytes} bytes of shared memory"
    what = f"The launch is refused: a block asks for {asked}, over {allowed}."
    repair = "Work through the data in tiles of a fixed size, or refuse such sizes."
    return replace(advised("launch-limit", what, **place), repair=repair)

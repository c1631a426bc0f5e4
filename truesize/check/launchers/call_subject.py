"""Check a launcher, and every kernel that it launches, as --call says."""

import ctypes
import re
from collections.abc import Callable, Hashable
from ctypes import c_uint64
from dataclasses import replace
from functools import partial
from typing import Any

from truesize.check.cuda.advice import ADVICE, advised
from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.subject import BUFFER_TOO_LARGE, CudaSubject, build_and_search
from truesize.check.cuda.tracer import NativeTrace, Tracer, broken_limit
from truesize.check.finding import Finding
from truesize.check.instrument.hooks import line_of, slot_address
from truesize.check.launchers.build_kernel import instrument_launched
from truesize.check.launchers.build_launchers import Launchers
from truesize.check.launchers.recording import SMALL_CAP, Launched, Recorder
from truesize.check.launchers.retarget import renamed
from truesize.check.options import Options
from truesize.check.report import Report
from truesize.check.subject import Limit, Outcome
from truesize.code import Kernel
from truesize.engine.cpu import runner
from truesize.engine.worker import child
from truesize.engine.worker.parent import Worker
from truesize.launch import SHARED_BYTES_LIMIT, Launch

LARGEST_N = 2**63 - 1


def check(build: Callable[[], Launchers], call: int, options: Options) -> Report:
    options = replace(options, max_n=min(options.max_n, LARGEST_N))
    with Worker(keep_warm=False) as worker:  # its own, since what it loads cannot be unloaded
        return build_and_search(build, partial(LauncherSubject, call, options.max_gib), options, worker)


class LaunchedTracer(Tracer):
    """Takes its arguments and buffers as a launcher left them."""

    def load(self, launched: Launched, variables: dict[str, int]) -> None:
        """`variables` has the number of each device variable, by its symbol."""
        self._launched = launched
        table = ctypes.addressof(c_uint64.in_dll(child.load(self.built.library), "wb_arrays"))
        for index, array in enumerate(self.built.arrays):
            if array.symbol in variables and (slot := launched.variables[variables[array.symbol]]):
                written = launched.slots[slot - 1]
                backing = c_uint64.from_address(table + 16 * index).value
                ctypes.memmove(backing, written.known, min(written.known_bytes, written.bytes))

    def prepare(self, launch: Launch) -> None:
        self.launch, launched = launch, self._launched
        self.margins = {}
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

    def _buffer_name(self, slot: int) -> str:
        pairs = zip(self.built.parameters, self._launched.args, strict=False)
        names = (variable.name for variable, bits in pairs if bits == slot_address(slot))
        return next(names, "") or f"buffer{slot}"


class LauncherSubject(CudaSubject):
    def __init__(self, call: int, max_gib: float, launchers: Launchers, stacks: int) -> None:
        self.launchers, self.stacks, self.max_gib = launchers, stacks, max_gib
        self.recorder, self.call = Recorder(launchers, call), launchers.calls[call]
        self.examiners = []
        self.by_kernel: dict[int, Examiner | None] = {}  # built when it is first launched
        self.left_out: set[str] = set()

    def examine(self, n: int, thorough: bool) -> Outcome:
        recording = self.recorder.record(n)
        native = recording.native
        self.left_out.update(native.left_out.decode(errors="replace").splitlines())
        outcomes = [self._examine_launch(n, launched, thorough) for launched in recording.launches]
        findings = [finding for outcome in outcomes for finding in outcome.findings]
        findings += [recording.finding] if recording.finding else []
        if not findings and recording.refusal:
            return Outcome(refused=recording.refusal)
        if not findings and not outcomes:
            return Outcome(skipped="A buffer's size is negative, or the grid is empty.")
        margins: dict[Hashable, float] = {("host", i): m for i, m in enumerate(native.finding.margins) if m}
        for launched, outcome in zip(recording.launches, outcomes, strict=True):
            margins |= {(launched.kernel, test): margin for test, margin in outcome.margins.items()}
        return Outcome(
            [self._with_advice_for_calls(finding) for finding in findings],
            bytes_needed=native.memory_bytes,
            slowness=max([native.finding.steps / SMALL_CAP, *(outcome.slowness for outcome in outcomes)]),
            can_look_harder=any(outcome.can_look_harder for outcome in outcomes),
            margins=margins,
        )

    def _examine_launch(self, n: int, launched: Launched, thorough: bool) -> Outcome:
        launch = Launch(Kernel(""), launched.grid[:], launched.block[:], [])
        place = self.launchers.sources.at(line_of(launched.place))
        if refused := broken_limit(launch, **place) or _too_much_shared(launched, place):
            return Outcome([refused])
        examiner = self._examiner(launched.kernel)
        if not examiner:
            return Outcome()
        tracer, device = examiner.tracer, self.launchers.registry.kernels[launched.kernel].device
        assert isinstance(tracer, LaunchedTracer)
        variables = enumerate(self.launchers.registry.variables)
        tracer.load(launched, {renamed(found.symbol): i for i, found in variables if found.device is device})
        outcome = examiner.examine(n, launch, thorough)
        named = [replace(found, kernel=tracer.built.name, names_its_place=True) for found in outcome.findings]
        if any(slot.is_made_up for slot in launched.slots[: launched.slot_count]):
            named = [_in_doubt(found) for found in named]
        return replace(outcome, findings=named)

    def _examiner(self, index: int) -> Examiner | None:
        if index not in self.by_kernel:
            kernel = self.launchers.registry.kernels[index]
            built = instrument_launched(kernel.device, kernel.symbol, self.launchers.sources)
            self.by_kernel[index] = Examiner(LaunchedTracer(built, self.stacks)) if built else None
            self.examiners = list(filter(None, self.by_kernel.values()))
        return self.by_kernel[index]

    def _with_advice_for_calls(self, finding: Finding) -> Finding:
        """What is narrowed in the call itself was too large for a parameter."""
        if finding.kind == "narrowing" and finding.file == self.call.label:
            return replace(finding, repair=ADVICE["parameter"][0], lesson=ADVICE["parameter"][1])
        return finding

    def work_done(self) -> str:
        kernels = "1 kernel" if len(self.examiners) == 1 else f"{len(self.examiners)} kernels"
        return f"{sum(examiner.blocks_run for examiner in self.examiners):,} blocks of {kernels}"

    def depends_on_n(self) -> bool:
        return re.search(r"\bn\b", self.call.source) is not None

    def rungs(self) -> list[int]:
        """Rounding up may overflow just below a limit at which the launcher stops launching."""
        return [*super().rungs(), 2**31 - 1, 2**32 - 1]

    def limit(self, n: int) -> Limit | None:
        recording = self.recorder.record(n)
        if recording.native.memory_bytes > self.max_gib * 2**30:
            return Limit(f"the buffers pass {self.max_gib:g} GiB")
        return BUFFER_TOO_LARGE if recording.ending == "too_large" else None

    def thresholds(self) -> list[set[int]]:
        return [self.launchers.registry.thresholds, *super().thresholds()]

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = super().caveats(first_bad_n)
        if None in self.by_kernel.values():
            lines.append("Of a library's own kernels, only the grids were checked.")
        if self.left_out:
            lines.append(f"Not computed, so their results are not real: {', '.join(sorted(self.left_out))}.")
        return lines


def _in_doubt(finding: Finding) -> Finding:
    """Made-up indices can leave a buffer where the real ones would not."""
    if finding.kind not in ("out-of-bounds", "assertion"):
        return finding
    doubt = "That may come from a tensor that was not computed. Launch the kernel directly, with its values."
    return replace(finding, kind="unfinished", what=f"{finding.what} {doubt}")


def _too_much_shared(launched: Launched, place: dict[str, Any]) -> Finding | None:
    allowed = min(launched.shared_limit, SHARED_BYTES_LIMIT)
    if 0 <= launched.shared_bytes <= allowed:
        return None
    asked = f"{launched.shared_bytes} bytes of shared memory"
    what = f"The launch is refused: a block asks for {asked}, over {allowed}."
    repair = "Work through the data in tiles of a fixed size, or refuse such sizes."
    return replace(advised("launch-limit", what, **place), repair=repair)

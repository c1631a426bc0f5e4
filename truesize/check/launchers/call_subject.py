"""Check a launcher, and every kernel that it launches, as --call says."""

import copy
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

from truesize.check.cuda.advice import ADVICE
from truesize.check.cuda.subject import BUFFER_TOO_LARGE, CudaSubject, build_and_search
from truesize.check.cuda.unknown import Doubt
from truesize.check.finding import Finding, some
from truesize.check.instrument.hooks import line_of
from truesize.check.launchers.build_launchers import Launchers
from truesize.check.launchers.device import Device
from truesize.check.launchers.recording import SMALL_CAP, HostRecording, Recorder
from truesize.check.options import Options
from truesize.check.report import Report
from truesize.check.subject import Limit, Outcome
from truesize.check.unchecked import Unchecked
from truesize.engine.worker import child
from truesize.engine.worker.parent import Worker

LARGEST_N = 2**63 - 1
BUDGET_FOR_ARITHMETIC = 1 / 2
OTHER_GUESSES = (0x7F, 0xFF)  # bytes, which make huge numbers, and -1 or NaN


def check(build: Callable[[], Launchers], call: int, options: Options) -> Report:
    options = replace(options, max_n=min(options.max_n, LARGEST_N))
    with Worker(keep_warm=False) as worker:  # its own, since what it loads cannot be unloaded
        return build_and_search(build, partial(LauncherSubject, call, options.max_gib), options, worker)


class LauncherSubject(CudaSubject):
    def __init__(self, call: int, max_gib: float, launchers: Launchers, stacks: int) -> None:
        self.launchers, self.max_gib = launchers, max_gib
        self.recorder, self.call = Recorder(launchers, call), launchers.calls[call]
        self.device = Device(launchers, self.recorder.native, stacks)
        self.examiners = self.device.examiners
        self.unchecked = Unchecked()
        self._limit: Limit | None = None  # at the latest size
        self.left_out: set[str] = set()
        self.has_left_launches_out = self.has_met_the_limit = False
        self._examined: dict[int, Outcome] = {}  # on the way to a limit, to save a second run

    def examine(self, n: int, thorough: bool) -> Outcome:
        if n in self._examined and not thorough:
            return self._examined[n]
        while True:  # each round follows one more buffer that an earlier kernel wrote
            outcome, doubts = self._run(n, thorough)
            if not self.device.follow_from_now_on(doubts):
                return self._with_arithmetic_followed(n, thorough, outcome)

    def _with_arithmetic_followed(self, n: int, thorough: bool, outcome: Outcome) -> Outcome:
        """Run the kernels whose results go into signed arithmetic. This can add a fault, but nothing else."""
        device, lines = self.device, self._unchecked_lines()
        if (
            not outcome.findings
            and self.unchecked.is_worth_following(n, lines)
            and self.budget_spent() < BUDGET_FOR_ARITHMETIC
        ):
            needed, limit = copy.deepcopy(device.needed), self._limit
            while device.follow_arithmetic():
                followed, _ = self._run(n, thorough)
                if any(finding.is_fault for finding in followed.findings):
                    outcome = followed
                if followed.findings or followed.unfinished:
                    break
            else:
                lines = self._unchecked_lines()
            device.needed, self._limit = needed, limit
        self.unchecked.record(n, lines)
        return outcome

    def _unchecked_lines(self) -> set[str]:
        return {self.launchers.sources.mention(line_of(each.place), 0) for each in self.device.unchecked}

    def _run(self, n: int, thorough: bool) -> tuple[Outcome, list[Doubt]]:
        device, native = self.device, self.recorder.native
        device.begin(n, thorough)
        recording = self.recorder.record(n, device.launch)
        for launched in recording.launches:
            device.examine(launched)
        self.has_left_launches_out |= len(device.outcomes) < native.launches_made
        self.left_out.update(native.left_out.decode(errors="replace").splitlines())
        self._limit = self._limit_of(recording)
        outcome = self._outcome(recording)
        read_back = Doubt(native.finding.doubt, native.finding.doubt_place)
        doubts = [*device.doubts, *([read_back] if read_back.cause else [])]
        unfinished = [doubt.finding(device.explain(doubt.cause), self.launchers.sources) for doubt in doubts]
        if read_back.cause and self._is_the_same_with_other_guesses(n, recording):
            del doubts[-1], unfinished[-1]
        elif read_back.cause:  # whatever came of the guess, a refusal too, is not the launcher's doing
            return Outcome(device.findings_before_a_guess, unfinished=unfinished[::-1]), doubts
        return replace(outcome, unfinished=unfinished), doubts

    def _is_the_same_with_other_guesses(self, n: int, recording: HostRecording) -> bool:
        """Data that is only printed or returned is harmless."""

        def course(recording: HostRecording) -> Hashable:
            return recording.native.footprint, recording.native.empty_launches, recording.ending

        first = course(recording)
        return all(
            course(self.recorder.record(n, self.device.replay(), guess)) == first for guess in OTHER_GUESSES
        )

    def _outcome(self, recording: HostRecording) -> Outcome:
        native, outcomes = recording.native, [outcome for _, outcome in self.device.outcomes]
        findings = [finding for outcome in outcomes for finding in outcome.findings]
        findings += [recording.finding] if recording.finding else []
        if not findings and recording.refusal:
            return Outcome(refused=recording.refusal, accident=recording.accident)
        if not findings and not outcomes:
            return Outcome(skipped="A buffer's size is negative, or the grid is empty.")
        margins: dict[Hashable, float] = {("host", i): m for i, m in enumerate(native.finding.margins) if m}
        for kernel, outcome in self.device.outcomes:
            margins |= {(kernel, test): margin for test, margin in outcome.margins.items()}
        return Outcome(
            [self._with_advice_for_calls(finding) for finding in findings],
            bytes_needed=native.memory_bytes,
            footprint=(native.footprint, native.finding.steps, bool(findings)),
            slowness=max([native.finding.steps / SMALL_CAP, *(outcome.slowness for outcome in outcomes)]),
            can_look_harder=any(outcome.can_look_harder for outcome in outcomes),
            margins=margins,
        )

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
        if self.has_met_the_limit:  # it is being bisected, so no kernel need run
            return self._limit_of(self.recorder.record(n, lambda _: 0))
        self._examined.pop(n, None)
        self._examined[n] = self.examine(n, thorough=False)
        self.has_met_the_limit = self._limit is not None
        return self._limit

    def _limit_of(self, recording: HostRecording) -> Limit | None:
        if recording.native.memory_bytes > self.max_gib * 2**30:
            return Limit(f"the buffers pass {self.max_gib:g} GiB")
        return BUFFER_TOO_LARGE if recording.ending == "too_large" else None

    def thresholds(self) -> list[set[int]]:
        return [self.launchers.registry.thresholds, *super().thresholds()]

    def notes(self) -> list[str]:
        notes = super().notes() + self.unchecked.notes()
        notes.append(f"The kernels were compiled for sm_{self.launchers.arch}.")
        launched = {self.launchers.registry.kernels[index].symbol for index in self.device.launched}
        if idle := _names(self.launchers.registry.users_kernels) - _names(launched):
            notes.append(f"Never launched: {some(sorted(idle))}.")
        if self.has_left_launches_out:
            notes.append(
                "Of a long series of launches, the first, the last and those with extreme arguments ran."
            )
        if self.device.has_sampled_tickets:
            notes.append("In the largest grids, an atomic counted only its own block.")
        return notes

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = super().caveats(first_bad_n)
        if self.device.has_skipped_a_library:
            lines.append("Of a library's own kernels, only the grids were checked.")
        if self.left_out:
            lines.append(f"Not computed, so their results are not real: {', '.join(sorted(self.left_out))}.")
        return lines


def _names(symbols: set[str]) -> set[str]:
    """Without their parameters, so that a template's instances count as one kernel."""
    plain = (child.demangled(symbol.strip('"')).replace("(anonymous namespace)::", "") for symbol in symbols)
    return {re.split(r"[<(]", name)[0].split()[-1] for name in plain}

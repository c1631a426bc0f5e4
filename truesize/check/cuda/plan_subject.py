"""Check one CUDA kernel, launched as --grid, --block and --args say."""

import ctypes
from dataclasses import replace
from functools import partial
from typing import Any

from truesize.check.cuda import unknown
from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.plan import Plan
from truesize.check.cuda.routes import instrument_file
from truesize.check.cuda.subject import BUFFER_TOO_LARGE, CudaSubject, build_and_search
from truesize.check.cuda.tracer import BUFFER_BYTES_LIMIT, Tracer
from truesize.check.finding import Finding
from truesize.check.instrument.build import Instrumented
from truesize.check.instrument.flags import NO_FLAGS, Flags
from truesize.check.options import DEFAULT_MAX_N, Options
from truesize.check.report import Report
from truesize.check.subject import Limit, Outcome
from truesize.code import Kernel
from truesize.engine import device
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError
from truesize.launch import Launch
from truesize.sizes import TooLarge, parse_size


def check_kernel(
    kernel: Kernel,
    grid: Any,
    block: Any,
    args: Any,
    name: str | None = None,
    max_n: str | float = DEFAULT_MAX_N,
    shared: str | int = 0,
) -> Report:
    """Find the first n that breaks a kernel. The launch is written in terms of n, as on the command line."""
    return check(Plan.of(kernel, grid, block, args, name, shared), Options(parse_size(str(max_n))))


def check(
    plan: Plan, options: Options, flags: Flags = NO_FLAGS, worker: Worker = device.cpu_worker
) -> Report:
    plan.parse()  # to refuse a wrong launch before compiling
    build = partial(instrument_file, plan.kernel, plan.name, flags)
    return build_and_search(build, partial(PlanSubject, plan), options, worker)


class PlanSubject(CudaSubject):
    def __init__(self, plan: Plan, built: Instrumented, stacks: int) -> None:
        self.plan, self.launch_at = plan, plan.parse()
        self.tracer = Tracer(built, stacks)
        self.examiner = Examiner(self.tracer)
        self.examiners = [self.examiner]
        self.missing_headers = ", ".join(built.missing_headers)
        self.constants = plan.constant_values()
        unset = [array.name for array in built.arrays if array.unset_fields]
        if others := self.constants.keys() - set(unset):
            raise InputError(f"The kernel reads no __constant__ {min(others)} that lacks a value.")

    def examine(self, n: int, thorough: bool) -> Outcome:
        try:
            launch = self._launch(n)
        except InputError as error:
            return Outcome(skipped=str(error))
        if refused := self.tracer.refusal(launch):
            return Outcome([refused])
        self._set_constants(n)
        outcome = self.examiner.examine(n, launch, thorough)
        if doubts := self.examiner.doubts:
            return replace(outcome, unfinished=[self.tracer.about_unset(doubts[0], "--constant {}=4096")])
        if self.missing_headers:
            doubt = "A header that was not found could have changed the kernel. Give its folder with -I."
            return replace(outcome, unfinished=[Finding("unfinished", doubt)])
        return outcome

    def work_done(self) -> str:
        count = self.examiner.blocks_run
        return "1 block" if count == 1 else f"{count:,} blocks"

    def depends_on_n(self) -> bool:
        return self.plan.mentions_n

    def limit(self, n: int) -> Limit | None:
        try:
            launch = self._launch(n)
        except TooLarge as error:
            return Limit(str(error), error=True)
        except InputError:
            return None
        if refused := self.tracer.refusal(launch):
            return Limit(refused.what, fault=refused)
        if any(buffer.nbytes > BUFFER_BYTES_LIMIT for buffer in launch.buffers):
            return BUFFER_TOO_LARGE
        return None

    def excuses(self, n: int, unfinished: Finding, first_bad_n: int | None) -> bool:
        """A fault is worth reporting even without a header."""
        return first_bad_n is not None

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = super().caveats(first_bad_n)
        if self.missing_headers:
            lines.append(f"Compiled without {self.missing_headers}, which could not be found.")
        return lines

    def nothing_ran(self, n: int, reason: str) -> Finding:
        raise InputError(reason)

    def _set_constants(self, n: int) -> None:
        self._bytes = []  # which the slots point to
        for index, array in enumerate(self.tracer.built.arrays):
            slot = self.tracer.variables[index]
            if array.unset_fields and array.name in self.constants:
                packed = unknown.pack_constant(array, [value(n) for value in self.constants[array.name]])
                self._bytes.append(ctypes.create_string_buffer(packed))
                slot.known, slot.known_bytes = ctypes.addressof(self._bytes[-1]), len(packed)
                slot.unknown = 0

    def _launch(self, n: int) -> Launch:
        """Raises at a size too small to launch, as with `n // 4` blocks or `n - 2` elements."""
        launch = self.launch_at(n)
        if not launch.thread_count:
            raise InputError("The grid or the block is empty at every size tried.")
        return launch

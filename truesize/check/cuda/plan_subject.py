"""Check one CUDA kernel, launched as --grid, --block and --args say."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.plan import Plan
from truesize.check.cuda.routes import instrument_file
from truesize.check.cuda.tracer import BUFFER_BYTES_LIMIT, Tracer, thread_stacks
from truesize.check.finding import Finding
from truesize.check.instrument.build import Instrumented
from truesize.check.instrument.flags import NO_FLAGS, Flags
from truesize.check.report import Report
from truesize.check.search import DEFAULT_MAX_N, search, validate_max_n
from truesize.check.subject import Limit, Outcome, Subject
from truesize.code import Kernel
from truesize.engine import device
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError
from truesize.launch import Launch
from truesize.sizes import TooLarge, parse_size

CPU_SECONDS = 30.0  # for one run of one block, which the step cap keeps far shorter
THRESHOLDS_TRIED = 16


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
    return check(Plan.of(kernel, grid, block, args, name, shared), parse_size(str(max_n)))


def check(
    plan: Plan, max_n: int = DEFAULT_MAX_N, flags: Flags = NO_FLAGS, worker: Worker = device.cpu_worker
) -> Report:
    validate_max_n(max_n)
    plan.parse()
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(worker.call, _wake)
        built = instrument_file(plan.kernel, plan.name, flags)
    return worker.call(_search, built, plan, max_n, cpu_seconds=CPU_SECONDS)


def _wake() -> None:
    """Being sent this makes a new worker import the checker, while the compiler is still busy."""


def _search(built: Instrumented, plan: Plan, max_n: int) -> Report:
    with thread_stacks() as stacks:
        report = search(PlanSubject(Tracer(built, stacks), plan), max_n)
    if built.is_in_doubt and not report.finding:
        doubt = "A header that was not found could have changed the kernel. Give its folder with -I."
        return replace(report, tried={1: Finding("unfinished", doubt)})
    return report


def sizes_beside(constants: set[int], low: int, high: int) -> list[int]:
    """A fast path such as `if (n <= 12288)` may break only in its last few sizes."""
    largest = sorted(constants)[-THRESHOLDS_TRIED:]
    return [n for constant in largest for n in (constant - 1, constant) if low < n < high]


def notes_of(examiners: list[Examiner]) -> list[str]:
    left_threads_out = any(examiner.left_threads_out for examiner in examiners)
    return ["Long blocks ran with only some of their threads."] if left_threads_out else []


def caveats_of(examiners: list[Examiner], first_bad_n: int | None) -> list[str]:
    if first_bad_n and any(examiner.is_rough for examiner in examiners):
        return ["These blocks are too long to try every thread, so a slightly smaller n may break too."]
    return []


class PlanSubject(Subject):
    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self.tracer, self.plan, self.launch_at = tracer, plan, plan.parse()
        self.examiner = Examiner(tracer)

    def examine(self, n: int, thorough: bool) -> Outcome:
        try:
            launch = self._launch(n)
        except InputError as error:
            return Outcome(skipped=str(error))
        if refused := self.tracer.refusal(launch):
            return Outcome([refused])
        return self.examiner.examine(n, launch, thorough)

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
            return Limit(f"a buffer is over {BUFFER_BYTES_LIMIT >> 50} PiB")
        return None

    def suspects(self, low: int, high: int) -> list[int]:
        return sizes_beside(self.tracer.built.thresholds, low, high)

    def budget_spent(self) -> float:
        return self.examiner.budget_spent

    def notes(self) -> list[str]:
        return notes_of([self.examiner])

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = caveats_of([self.examiner], first_bad_n)
        if missing := self.tracer.built.missing_headers:
            lines.append(f"Compiled without {', '.join(missing)}, which could not be found.")
        return lines

    def nothing_ran(self, n: int, reason: str) -> Finding:
        raise InputError(reason)

    def _launch(self, n: int) -> Launch:
        """Raises at a size too small to launch, as with `n // 4` blocks or `n - 2` elements."""
        launch = self.launch_at(n)
        if not launch.block_count * launch.block_threads:
            raise InputError("The grid or the block is empty at every size tried.")
        return launch

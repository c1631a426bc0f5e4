"""Check one CUDA kernel, launched as --grid, --block and --args say."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbook.check.cuda.examine import Examiner
from workbook.check.cuda.instrument import Instrumented, instrument
from workbook.check.cuda.plan import Plan
from workbook.check.cuda.tracer import BUFFER_BYTES_LIMIT, Tracer, tracing
from workbook.check.finding import Finding
from workbook.check.report import Report
from workbook.check.search import DEFAULT_MAX_N, search, validate_max_n
from workbook.check.subject import Limit, Outcome, Subject
from workbook.engine import device
from workbook.errors import InputError
from workbook.launch import Launch
from workbook.sizes import TooLarge

CPU_SECONDS = 30.0  # for one run of one block, which the step cap keeps far shorter
THRESHOLDS_TRIED = 16


def check(plan: Plan, max_n: int = DEFAULT_MAX_N, folder: Path | None = None) -> Report:
    validate_max_n(max_n)
    plan.parse()
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(device.cpu_worker.call, _wake)
        built = instrument(plan.kernel, plan.name, folder)
    return device.cpu_worker.call(_search, built, plan, max_n, cpu_seconds=CPU_SECONDS)


def _wake() -> None:
    """Being sent this makes a new worker import the checker, while the compiler is still busy."""


def _search(built: Instrumented, plan: Plan, max_n: int) -> Report:
    with tracing(built, plan.kernel) as tracer:
        return search(PlanSubject(tracer, plan.parse()), max_n)


class PlanSubject(Subject):
    def __init__(self, tracer: Tracer, launch_at: Callable[[int], Launch]) -> None:
        self.tracer, self.launch_at = tracer, launch_at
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
        return f"{self.examiner.blocks_run:,} blocks"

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
        """A fast path such as `if (n <= 12288)` may break only in its last few sizes."""
        constants = sorted(self.tracer.built.thresholds)[-THRESHOLDS_TRIED:]
        return [n for constant in constants for n in (constant - 1, constant) if low < n < high]

    def budget_spent(self) -> float:
        return self.examiner.budget_spent

    def notes(self) -> list[str]:
        return ["Long blocks ran with only some of their threads."] if self.examiner.left_threads_out else []

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = []
        if first_bad_n and self.examiner.is_rough:
            lines.append(
                "These blocks are too long to try every thread, so a slightly smaller n may break too."
            )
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

"""What a lone kernel and a launcher share as subjects: their examiners, and a search in a worker."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.tracer import BUFFER_BYTES_LIMIT, thread_stacks
from truesize.check.finding import Finding, some
from truesize.check.instrument.hooks import line_of
from truesize.check.options import Options
from truesize.check.report import Report
from truesize.check.search import search
from truesize.check.subject import Limit, Subject
from truesize.engine.worker.parent import Worker

CPU_SECONDS = 30.0  # for one run of one block, which the step cap keeps far shorter
THRESHOLDS_TRIED = 16
BUFFER_TOO_LARGE = Limit(f"a buffer is over {BUFFER_BYTES_LIMIT >> 50} PiB")


class CudaSubject(Subject):
    examiners: list[Examiner]  # one for each kernel that has been built

    def thresholds(self) -> list[set[int]]:
        """The constants that each piece of code compares with."""
        return [examiner.tracer.built.thresholds for examiner in self.examiners]

    def suspects(self, low: int, high: int) -> list[int]:
        """A fast path such as `if (n <= 12288)` may break only in its last few sizes."""
        largest = [constant for each in self.thresholds() for constant in sorted(each)[-THRESHOLDS_TRIED:]]
        return [n for constant in largest for n in (constant - 1, constant) if low < n < high]

    def budget_spent(self) -> float:
        return sum(examiner.budget_spent for examiner in self.examiners)

    def notes(self) -> list[str]:
        left_threads_out = any(examiner.left_threads_out for examiner in self.examiners)
        notes = ["Long blocks ran with only some of their threads."] if left_threads_out else []
        places = {site.place for examiner in self.examiners for site in examiner.tracer.built.sites}
        places.difference_update(*(examiner.places_reached for examiner in self.examiners))
        if lines := sorted(set(map(line_of, places))):
            sources = self.examiners[0].tracer.built.sources
            notes.append(
                f"Indexing that was never reached: {some([sources.mention(line, 0) for line in lines])}."
            )
        return notes

    def never_seen(self) -> Finding | None:
        for examiner in self.examiners:
            if examiner.blocks_run and not examiner.has_touched_memory:
                return Finding(
                    "unfinished",
                    f"{examiner.tracer.built.name} touched no memory at any size tried, "
                    "so it was not checked. If its body is for another card, give --arch. "
                    "If it returns early, change the arguments.",
                )
        return None

    def caveats(self, first_bad_n: int | None) -> list[str]:
        if first_bad_n and any(examiner.is_rough for examiner in self.examiners):
            return ["These blocks are too long to try every thread, so a slightly smaller n may break too."]
        return []


def build_and_search(
    build: Callable[[], Any], make_subject: Callable[..., CudaSubject], options: Options, worker: Worker
) -> Report:
    """Build here. Then, in the worker, search over `make_subject(built, stacks)`."""
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(worker.call, _wake, make_subject)
        built = build()
    return worker.call(_search, make_subject, built, options, cpu_seconds=CPU_SECONDS)


def _wake(_: object) -> None:
    """A new worker imports the module of what it is sent, while the compiler is still busy."""


def _search(make_subject: Callable[..., CudaSubject], built: Any, options: Options) -> Report:
    with thread_stacks() as stacks:
        return search(make_subject(built, stacks), options)

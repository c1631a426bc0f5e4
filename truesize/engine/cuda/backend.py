"""An NVIDIA card as a back end. Only the worker loads the driver, since a fault spoils its process."""

import sys
from dataclasses import dataclass

from truesize.code import Kernel
from truesize.engine.cuda import jobs
from truesize.engine.worker.parent import Progress, Worker
from truesize.launch import Launch, Run

SECONDS_LIMIT = 60.0


@dataclass(frozen=True)
class Cuda:
    worker: Worker

    def card_name(self) -> str:
        return self.worker.call(jobs.card_name, cpu_seconds=SECONDS_LIMIT, memory_bytes=None)

    def check_syntax(self, kernel: Kernel) -> None:
        self.worker.call(jobs.check_syntax, kernel, cpu_seconds=SECONDS_LIMIT, memory_bytes=None)

    def run(self, launch: Launch, progress: Progress | None = None) -> Run:
        return self._execute(launch, False, progress)

    def time(self, launch: Launch) -> Run:
        return self._execute(launch, True, None)

    def _execute(self, launch: Launch, for_timing: bool, progress: Progress | None) -> Run:
        seconds = launch.timeout or SECONDS_LIMIT
        result = self.worker.call(
            jobs.execute, launch, for_timing, progress=progress, cpu_seconds=seconds, memory_bytes=None
        )
        sys.stdout.write(self.worker.output)
        return result

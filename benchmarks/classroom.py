"""Thirty students run lesson 01 at the same moment, on one machine with a cold cache."""

import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.lessons import nbval
from benchmarks.measure import report, watch
from tests.cells import NOTEBOOKS

STUDENTS = 30


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copy(NOTEBOOKS[1], Path(folder, f"student_{i}.ipynb")) for i in range(STUDENTS)]
        commands = [
            nbval("--nbval-current-env", "--nbval-kernel-startup-timeout=300", copy) for copy in copies
        ]
        env = {**os.environ, "WORKBOOK_CACHE": f"{folder}/cache"}
        seconds, peak, codes = watch(commands, env, with_roots=True, every=0.1)
    report("Copies of lesson 01 that pass", codes.count(0), "", least=STUDENTS)
    report("Their peak memory together, with each one's pytest", peak / 2**30, "GiB", most=14)
    report("Time until the last one ends", seconds, "s")

"""The Triton checker: a whole command beside the import of torch and Triton, and a repeat in a notebook."""

import os
import statistics
import sys

from benchmarks.measure import MIB, median_seconds, not_measured, report, watch
from tests.support.cells import ROOT, Notebook
from workbook import needs

REPEATS = 5
IMPORT = [sys.executable, "-c", "import torch, triton"]
COMMAND = [sys.executable, "-m", "workbook", "check", str(ROOT / "examples/row_softmax.py")]


def main() -> None:
    if needs.missing("triton"):
        not_measured("The Triton checker", "Triton is not installed")
        return
    ratios, times, peaks = [], [], []
    for _ in range(REPEATS):  # in turns, so that a busy machine slows both alike
        baseline, _, _ = watch([IMPORT], dict(os.environ), with_roots=True, every=0.05)
        seconds, peak, codes = watch([COMMAND], dict(os.environ), with_roots=True, every=0.05)
        assert codes == [1]
        ratios.append(seconds / baseline)
        times.append(seconds)
        peaks.append(peak)
    report("A whole command on one kernel", statistics.median(times), "s")
    report("The same, over the time to import torch and Triton", statistics.median(ratios), "times", most=1.5)
    report("Its peak memory, with the worker", max(peaks) / MIB, "MiB", most=600)

    book = Notebook("12", "imports", "import-triton", "faulty", "wrapper", "call")
    repeat = median_seconds(lambda: book.run("faulty-checked"), REPEATS)
    report("A repeat in a notebook: lesson 12's kernel, of 65,536 lanes", repeat, "s", most=1)

"""`workbook check` on every kernel in tests/kernels, as a new process with a cold cache."""

import os
import statistics
import sys
import tempfile

from benchmarks.measure import MIB, report, watch
from tests.test_check_cases import FILES, options


def main() -> None:
    times, peaks = [], []
    for path in FILES:
        launch, max_n, _ = options(path)
        command = [sys.executable, "-m", "workbook", "check", str(path), f"--max-n={max_n}"]
        command += [f"--{key}={value}" for key, value in launch.items()]
        with tempfile.TemporaryDirectory() as cache:
            seconds, peak, codes = watch([command], {**os.environ, "WORKBOOK_CACHE": cache}, with_roots=True)
        assert codes == [path.stem == "bug"], path
        times.append(seconds)
        peaks.append(peak)
    report(f"Median time of {len(FILES)} files", statistics.median(times), "s", most=2)
    report(f"Longest time ({FILES[times.index(max(times))].parent.name})", max(times), "s")
    report("Peak memory, with the compiler and the worker", max(peaks) / MIB, "MiB", most=300)

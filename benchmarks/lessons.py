"""Whole notebooks under nbval. Memory is the notebook's kernel, its workers and the compiler."""

import os
import sys
import tempfile

from benchmarks.measure import MIB, report, watch
from tests.support.cells import NOTEBOOKS


def nbval(*paths: object) -> list[str]:
    return [sys.executable, "-m", "pytest", "--nbval", "-p", "no:cacheprovider", *map(str, paths)]


def main() -> None:
    for path in NOTEBOOKS:
        with tempfile.TemporaryDirectory() as cache:
            seconds, peak, codes = watch(
                [nbval(path)], {**os.environ, "WORKBOOK_CACHE": cache}, with_roots=False
            )
        assert codes == [0], f"{path.name} failed"
        report(f"{path.stem}, cold cache: time", seconds, "s", most=30)
        report(
            f"{path.stem}, cold cache: peak memory",
            peak / MIB,
            "MiB",
            most=450 if "triu" in path.name else 600,
        )
    for _ in ("to warm the cache", "to measure"):
        seconds, _, codes = watch([nbval(*NOTEBOOKS)], dict(os.environ), with_roots=False, every=0.2)
        assert codes == [0]
    report("All notebooks, warm cache", seconds, "s", most=90)

"""Clocks, a memory gauge, and one way to print a figure."""

import contextlib
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import psutil

MIB = 2**20


def report(what: str, value: float, unit: str, most: float | None = None, least: float | None = None) -> None:
    verdict = ""
    if most is not None:
        verdict = f"{'met' if value <= most else 'MISSED'}: at most {most:,g}"
    if least is not None:
        verdict = f"{'met' if value >= least else 'MISSED'}: at least {least:,g}"
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"  {what:68} {figure:>12} {unit:9} {verdict}".rstrip(), flush=True)


def not_measured(what: str, why: str) -> None:
    print(f"  {what:68} not measured: {why}", flush=True)


def median_seconds(action: Callable[[], object], repeats: int = 21) -> float:
    action()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def memory(process: psutil.Process) -> int:
    """PSS plus page tables, in bytes. RSS would count folded pages many times, and page tables never."""
    with contextlib.suppress(OSError):
        text = "".join(Path(f"/proc/{process.pid}/{name}").read_text() for name in ("smaps_rollup", "status"))
        return 1024 * sum(map(int, re.findall(r"^(?:Pss|VmPTE):\s+(\d+)", text, re.M)))
    return 0


def watch(
    commands: list[list[str]], env: dict[str, str], with_roots: bool, every: float = 0.02
) -> tuple[float, int, list[int]]:
    """Run the commands at once. Gives the seconds, the peak memory of all they start, and the exit codes."""
    started, peak = time.perf_counter(), 0
    roots = [psutil.Popen(c, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for c in commands]
    while running := [root for root in roots if root.poll() is None]:
        family = list(running) if with_roots else []
        for root in running:
            with contextlib.suppress(psutil.Error):
                family += root.children(recursive=True)
        peak = max(peak, sum(map(memory, family)))
        with contextlib.suppress(psutil.TimeoutExpired):
            running[0].wait(every)
    return time.perf_counter() - started, peak, [root.returncode for root in roots]

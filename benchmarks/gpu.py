"""Lesson 01's kernels on a GPU. Times are from CUDA events, on real memory with no folding."""

import statistics
from collections.abc import Callable

import numpy as np
import torch

import workbook as wb
from benchmarks.measure import MIB, not_measured, report
from tests.support import standin
from tests.support.cells import Notebook
from truesize.engine import device

REPEATS = 9
RATIOS = {
    "Our fixed triu against torch.triu_": ("fixed", "torch", 1.05),
    "The tuned triu against torch.triu_": ("tuned", "torch", 1),
    "The tuned triu against zeroing as many bytes": ("tuned", "zeroing", 1.1),
    "The cast: fixed against faulty, at n = 40000 or less": ("fixed, small", "faulty, small", None),
}


def main() -> None:
    book = Notebook("01", "imports", "faulty", "launch", "fixed", "tuned", "tuned-launch")
    launches = []
    with device.running_with(lambda launch: launches.append(launch) or wb.run(launch, "cpu")):
        book["lesson"].draw(book["launch"], book["faulty"], 100_000)
    held = standin.device_bytes(launches[-1]) / MIB
    report("Memory for the 40 GB picture, as asked of a stand-in driver", held, "MiB", most=256)

    if device.current_device().kind != "cuda" or not torch.cuda.is_available():
        for what in RATIOS:
            not_measured(what, "needs a GPU and torch's CUDA build")
        return
    times = measure(book)
    for name, seconds in times.items():
        report(name, seconds * 1e3, "ms")
    for what, (ours, theirs, most) in RATIOS.items():
        report(what, times[ours] / times[theirs], "times", most=most)


def measure(book: Notebook) -> dict[str, float]:
    free = torch.cuda.mem_get_info()[0] - 2**30  # the worker's context needs some too
    n = min(100_000, int((free / 4) ** 0.5) // 1000 * 1000)
    print(f"  {device.current_device().name}, float32 {n} x {n}")
    matrix = torch.empty(n, n, device="cuda")
    times = {
        "torch": torch_seconds(lambda: matrix.triu_(1)),
        "zeroing": torch_seconds(lambda: matrix.view(-1)[: n * (n + 1) // 2].zero_()),
    }
    matrix = torch.empty(0)
    torch.cuda.empty_cache()
    for name, side in (("fixed", n), ("tuned", n), ("fixed, small", 40_000), ("faulty, small", 40_000)):
        side, describe = min(side, n), book["launch_tuned" if name == "tuned" else "launch"]
        launch = describe(book[name.split(",")[0]], (side, side), np.array([0, side - 1]), 1, fill=1)
        times[name] = our_seconds(launch)
    return times


def torch_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(1 + REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        action()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times[1:])


def our_seconds(launch: wb.Launch) -> float:
    runs = [device.time_launch(launch) for _ in range(REPEATS)]
    assert runs[-1].outputs[0].tolist() == [1, 0]
    return statistics.median(run.seconds for run in runs)

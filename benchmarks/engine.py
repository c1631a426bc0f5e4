"""Lesson 01's kernel on the CPU."""

import os
import random
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import workbook as wb
from benchmarks.measure import MIB, median_seconds, not_measured, report, watch
from tests.support.cells import Notebook
from truesize.engine import device, safeguards
from truesize.engine.cpu.backend import Cpu, usable_cores

DRAW = """
from tests.support.cells import Notebook
book = Notebook("01", "faulty")
book.run("imports", ("import torch", ""))
book.run("launch")
for _ in range(60):
    book["lesson"].draw(book["launch"], book["faulty"], {n}).png()
"""
SUMS = wb.Kernel("""
__global__ void tree(const int* x, int* sum) {
    __shared__ int s[256];
    s[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    for (int d = 128; d; d /= 2) {
        __syncthreads();
        if (threadIdx.x < d) s[threadIdx.x] += s[threadIdx.x + d];
    }
    if (threadIdx.x == 0) atomicAdd(sum, s[0]);
}
__global__ void shuffle(const int* x, int* sum) {
    int v = x[blockIdx.x * 256 + threadIdx.x];
    for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, v);
}""")


def main() -> None:
    book = Notebook("01", "imports", "faulty", "launch", "count-zeros")

    def draw(n: int) -> bytes:
        return book["lesson"].draw(book["launch"], book["faulty"], n).png()

    def edit_and_draw() -> None:
        book.run("faulty", ("T(0);", f"T(0);  // {random.random()}"))
        draw(100_000)

    with device.running_with(lambda launch: wb.run(launch, "cpu")):
        seconds = median_seconds(lambda: book.run("faulty-rows"))
        report("Three rows of 100000 x 100000, warm", seconds * 1e3, "ms", most=20)
        report("Edit the kernel to a new picture", median_seconds(edit_and_draw, 5), "s", most=1.5)
        small, large = (median_seconds(lambda n=n: draw(n)) for n in (50_000, 500_000))
    report("Picture at n = 50000", small * 1e3, "ms")
    report("Picture at n = 500000, against that: time", large / small, "times", most=2)
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "WORKBOOK_DEVICE": "cpu", "WORKBOOK_CACHE": cache}
        # The first run only fills the cache, so that the compiler is in neither figure.
        _, small, large = (peak_memory(DRAW.format(n=n), env) for n in (5, 50_000, 500_000))
    report("Memory while drawing it, without torch, at n = 50000", small / MIB, "MiB")
    report("Picture at n = 500000, against that: memory", large / small, "times", most=2)

    compare_array_and_buffer()
    whole = replace(book["launch"](book["faulty"], (100_000, 100_000), 0, 0), blocks=None)
    ours = whole.block_count * whole.block_threads / compare_cores(whole)
    theirs = numba_threads_a_second()
    report("Threads a second, whole grid of 100000 x 100000", ours / 1e6, "million")
    report("Threads a second in Numba's CUDA simulator, 256 x 256", theirs, "")
    report("Ours against Numba's", ours / theirs, "times", least=30_000)

    def lesson() -> None:
        book.run("faulty-rows")
        draw(100_000)

    grid = replace(book["launch"](book["faulty"], (30_000, 30_000), 0, 0), blocks=None)
    warm, whole_grid = cost_of_looking(lesson, 21), cost_of_looking(lambda: wb.run(grid), 5)
    report("Warm lesson cells, with a look for races against without", warm, "times", most=1.2)
    report("Whole grid of 30000 x 30000, the same", whole_grid, "times", most=1.1)
    report("A sum by shuffles, against a tree in shared memory", shuffle_against_tree(), "times", most=1)


def in_turns(first: Callable[[], float], second: Callable[[], float], repeats: int) -> float:
    """The ratio of two timings. They take turns, so that a busy machine slows both alike."""
    first(), second()
    return statistics.median(first() / second() for _ in range(repeats))


def cost_of_looking(action: Callable[[], object], repeats: int) -> float:
    def seconds(looks: bool) -> float:
        backend = Cpu(device.cpu_worker, looks=looks)
        with device.running_with(lambda launch: safeguards.run(launch, backend.run)):
            return timeit.timeit(action, number=1)

    return in_turns(lambda: seconds(True), lambda: seconds(False), repeats)


def shuffle_against_tree() -> float:
    def seconds(name: str, n: int = 2**22) -> float:
        args = [wb.Buffer("int32", n, 1), wb.Buffer("int32", 1)]
        run = wb.run(wb.Launch(SUMS, n // 256, 256, args, name=name), "cpu")
        assert run.outputs[1] == n and not run.doubt
        return run.seconds

    return in_turns(lambda: seconds("shuffle"), lambda: seconds("tree"), 7)


def compare_array_and_buffer(n: int = 2**25) -> None:
    kernel = wb.Kernel("__global__ void k(float* x) { x[blockIdx.x * 256 + threadIdx.x] += 1; }")
    arguments = [np.ones(n, "float32"), wb.Buffer("float32", n, 1, watch=[0])]
    launches = [wb.Launch(kernel, n // 256, 256, [argument]) for argument in arguments]
    array, buffer = (median_seconds(lambda job=job: wb.run(job, "cpu"), 9) for job in launches)
    report("A launch on an array of 128 MiB", array * 1e3, "ms")
    report("That, against the same on a Buffer", array / buffer, "times", most=1.5)


def compare_cores(whole: wb.Launch) -> float:
    """Run a whole grid on one core and on all. Gives the seconds on all."""
    cores = usable_cores()
    alone, together = (Cpu(device.cpu_worker, count).run(whole) for count in (1, cores))
    assert np.array_equal(alone.outputs[0], together.outputs[0])
    if cores == 1:
        not_measured("Whole grid on all cores, against one", "this machine has one core")
    else:
        report(
            f"Whole grid on {cores} cores, against one", alone.seconds / together.seconds, "times", least=1.7
        )
    return together.seconds


def peak_memory(script: str, env: dict[str, str]) -> int:
    _, peak, codes = watch([[sys.executable, "-c", script]], env, with_roots=True, every=0.002)
    assert codes == [0]
    return peak


def numba_threads_a_second(n: int = 256) -> float:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    global cuda  # the simulator swaps this name in the kernel's globals
    from numba import cuda

    @cuda.jit
    def triu(matrix: np.ndarray) -> None:
        index = (cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x) * 2
        row, start = divmod(index, n)
        for col in range(start, start + 2):
            if col - row < 1:
                matrix[row, col] = 0

    matrix = np.ones((n, n), "float32")
    started = time.perf_counter()
    triu[n * n // 256, 128](matrix)
    seconds = time.perf_counter() - started
    assert np.array_equal(matrix, np.triu(np.ones((n, n)), 1))
    return n * n / 2 / seconds

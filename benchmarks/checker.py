"""`workbook check` as a new process: on every kernel in tests/truesize/check/kernels, and on launchers."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MIB, not_measured, report, watch
from tests.support.kernel_cases import FILES, options
from truesize.check.instrument.flags import NO_FLAGS
from truesize.check.launchers.headers import Headers
from workbook import needs

EXAMPLE = Path(__file__).parents[1] / "examples/scale_rows.cu"
EXTENSION = """#include <torch/extension.h>

template <class T> __global__ void scale_kernel(T* values, int cols) {
    for (int col = threadIdx.x; col < cols; col += blockDim.x) values[blockIdx.x * cols + col] *= 2;
}

void scale(at::Tensor matrix) {
    AT_DISPATCH_FLOATING_TYPES(matrix.scalar_type(), "scale", [&] {
        scale_kernel<<<matrix.size(0), 256>>>(matrix.data_ptr<scalar_t>(), matrix.size(1));
    });
}

PYBIND11_MODULE(scaling, module) { module.def("scale", &scale); }
"""


def main() -> None:
    kernels()
    if why := needs.missing("cuda-headers"):
        not_measured("Launchers", why)
    else:
        with tempfile.TemporaryDirectory() as work:
            launchers(Path(work))


def launchers(work: Path) -> None:
    peaks = []

    def seconds(file: Path, call: str) -> float:
        command = [sys.executable, "-m", "workbook", "check", str(file), "--call", call]
        environment = {**os.environ, "WORKBOOK_CACHE": str(work / "cache")}
        taken, peak, codes = watch([command], environment, with_roots=True, every=0.2)
        assert codes == [1], file
        peaks.append(peak)
        return taken

    call = "scale_rows(wb::buffer<float>(n * 4096), n, 4096, 0.5f);"
    report("A launcher without torch, cold", seconds(EXAMPLE, call), "s", most=5)
    report("The same again", seconds(EXAMPLE, call), "s", most=3)

    file, call = work / "scaling.cu", "scale(wb::tensor({n, 4096}, at::kFloat));"
    file.write_text(EXTENSION)
    report("A launcher with torch/extension.h, cold", seconds(file, call), "s")
    report("The same again", seconds(file, call), "s", most=3)
    file.write_text(EXTENSION.replace("*= 2", "*= 3"))
    edited = seconds(file, call)
    report("The same after an edit", edited, "s")
    if nvcc := shutil.which("nvcc"):
        folders = [f"-I{folder}" for folder in Headers(NO_FLAGS).system_folders]
        command = [
            nvcc,
            "-std=c++20",
            "-arch=sm_80",
            *folders,
            "-c",
            str(file),
            "-o",
            str(work / "scaling.o"),
        ]
        taken, _, codes = watch([command], dict(os.environ), with_roots=False, every=0.5)
        assert codes == [0], "nvcc failed"
        report(f"That, over the {taken:.0f} s that nvcc takes on the file", edited / taken, "times", most=1)
    else:
        not_measured("That, over the time that nvcc takes on the file", "no nvcc")
    report("Peak memory of these checks", max(peaks) / MIB, "MiB", most=2048)


def kernels() -> None:
    times, peaks = [], []
    for path in FILES:
        launch, max_n, _ = options(path)
        command = [sys.executable, "-m", "workbook", "check", str(path), f"--max-n={max_n}"]
        command += [f"--{key}={value}" for key, value in launch.items()]
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "WORKBOOK_CACHE": cache}
            seconds, peak, codes = watch([command], environment, with_roots=True, every=0.2)
        assert codes == [path.stem == "bug"], path
        times.append(seconds)
        peaks.append(peak)
    report(f"Median time of {len(FILES)} files", statistics.median(times), "s", most=1.5)
    report(f"Longest time ({FILES[times.index(max(times))].parent.name})", max(times), "s")
    report("Peak memory, with the compiler and the worker", max(peaks) / MIB, "MiB", most=300)

"""This checkout against an earlier release, which git supplies. The two take turns, as new processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.checker import EXTENSION
from benchmarks.measure import not_measured, report
from tests.support.cells import ROOT
from tests.support.kernel_cases import FILES, options
from workbook import needs

RELEASE = "3d64c5a"
ROUNDS = 3
EDIT_AND_DRAW = """
import random, time, nbformat
from IPython.core.interactiveshell import InteractiveShell

cells = {cell.id: cell.source for cell in nbformat.read("notebooks/01_triu_overflow.ipynb", 4).cells}
shell = InteractiveShell.instance()
for name in ("imports", "faulty", "launch"):
    shell.run_cell(cells[name], silent=True).raise_error()
for _ in range(8):
    started = time.perf_counter()
    shell.run_cell(cells["faulty"].replace("T(0);", f"T(0);  // {random.random()}")).raise_error()
    shell.ev("lesson.draw(launch, faulty, 100_000).png()")
    print(time.perf_counter() - started)
"""


@dataclass(frozen=True)
class Tree:
    folder: Path
    scratch: Path

    def python(self, *arguments: str, cache: str = "cache") -> subprocess.CompletedProcess[str]:
        environment = os.environ | {
            "WORKBOOK_DEVICE": "cpu",
            "WORKBOOK_CACHE": str(self.scratch / cache),
            "PYTHONPATH": str(self.folder),
            "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode
            "PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode"),
        }
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def edits(self) -> list[float]:
        done = self.python("-c", EDIT_AND_DRAW)
        assert done.returncode == 0, done.stdout + done.stderr
        return [float(seconds) for seconds in done.stdout.split()[1:]]  # the first starts the worker

    def check(self, path: Path, cache: str) -> float:
        launch, max_n, _ = options(path)
        flags = [f"--{key}={value}" for key, value in (launch | {"max-n": max_n}).items()]
        started = time.perf_counter()
        done = self.python("-m", "workbook", "check", str(path), *flags, cache=cache)
        assert done.returncode == (path.stem == "bug"), done.stdout + done.stderr
        return time.perf_counter() - started

    def check_launcher(self, path: Path) -> float:
        started = time.perf_counter()
        done = self.python(
            "-m", "workbook", "check", str(path), "--call", "scale(wb::tensor({n, 4096}, at::kFloat));"
        )
        assert "The first bad n is 1048577." in done.stdout, done.stdout + done.stderr
        return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", work], input=archive.stdout, check=True)
        trees = [Tree(ROOT, Path(work, "now")), Tree(Path(work), Path(work, "then"))]

        rounds = [[tree.edits() for tree in trees] for _ in range(ROUNDS)]
        pairs = [pair for now, then in rounds for pair in zip(now, then, strict=True)]
        compare("Edit the kernel to a new picture", pairs, most=0.6)
        pairs = [tuple(tree.check(path, "cache") for tree in trees) for path in FILES]
        compare(f"Check a new file, median of {len(FILES)}", pairs, most=0.6)
        pairs = [tuple(tree.check(path, f"empty {i}") for tree in trees) for i, path in enumerate(FILES)]
        compare("The same as the first check of all, with an empty cache", pairs)
        if why := needs.missing("cuda-headers"):
            return not_measured("Check a PyTorch launcher again", why)
        path = Path(work, "scaling.cu")
        path.write_text(EXTENSION)
        pairs = [tuple(tree.check_launcher(path) for tree in trees) for _ in range(1 + 2 * ROUNDS)]
        compare("Check a PyTorch launcher again", pairs[1:], most=0.6)  # the first compiles


def compare(what: str, pairs: list[tuple[float, ...]], most: float | None = None) -> None:
    now, then = map(statistics.median, zip(*pairs, strict=True))
    report(what, now, "s")
    report(f"  over the {then:.3g} s of {RELEASE}", now / then, "times", most=most)

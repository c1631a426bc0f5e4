"""`make gpu`: the notebooks and the benchmarks on a real card, in one report."""

import datetime
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.cells import NOTEBOOKS, ROOT, Notebook
from truesize.engine import device
from truesize.engine.cuda import jobs

PACKAGES = ("overflow-workbook", "cuda-bindings", "torch")
STEPS = {
    "The notebooks, against their saved verdicts": "-m pytest --nbval -q --tb=short notebooks",
    "The engine and the lessons": "-m pytest -q --tb=short tests/truesize/engine tests/workbook",
    "Benchmarks": "-m benchmarks gpu",
}


def main(path: Path, steps: dict[str, str] = STEPS) -> int:
    card = device.current_device()
    if card.kind != "cuda":
        print(f"There is no card to test: {card.reason}.", file=sys.stderr)
        return 2
    sections = [describe(card.name), *cells_that_need_a_card()]
    device.gpu_worker.stop()  # its context would take memory from the benchmarks
    failed = []
    for title, arguments in steps.items():
        path.write_text("\n\n".join([*sections, f"## {title}: did not finish"]) + "\n")
        print(f"{title}...", flush=True)
        is_good, output = run_step(arguments)
        sections.append(section(f"{title}: {'passed' if is_good else 'FAILED'}", output))
        if not is_good:
            failed.append(title)
    path.write_text("\n\n".join(sections) + "\n")
    print(f"Wrote {path}. " + (f"Failed: {'; '.join(failed)}." if failed else "Everything passed."))
    return 1 if failed else 0


def describe(card: str) -> str:
    driver = "supports CUDA {}.{}".format(*device.gpu_worker.call(jobs.driver_version, memory_bytes=None))
    if shutil.which("nvidia-smi"):
        release = subprocess.getoutput("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
        driver = f"{release.splitlines()[0]}, which {driver}"
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    return (
        f"# The workbook on the {card}\n\n- Driver: {driver}\n- Date: {datetime.date.today()}\n"
        f"- System: {platform.platform()}, Python {platform.python_version()}\n- Packages: {versions}"
    )


def cells_that_need_a_card() -> list[str]:
    """These ask the reader's own PyTorch, so nbval compares nothing, and the report shows what they say."""
    sections = []
    for path in NOTEBOOKS:
        book = Notebook(path.name[:2])
        for name, cell in book.cells.items():
            if "needs-cuda" in cell.metadata.get("tags", []):
                result = book.run(name)
                sections.append(section(f"{path.name}, cell {name}", f"{result!r}\n({result.where})"))
    return sections


def run_step(arguments: str) -> tuple[bool, str]:
    done = subprocess.run(
        [sys.executable, *arguments.split()],
        cwd=ROOT,
        env=os.environ | {"WORKBOOK_DEVICE": "cuda"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode == 0 and "MISSED" not in done.stdout, done.stdout


def section(title: str, output: str) -> str:
    return f"## {title}\n\n````\n{output.rstrip()}\n````"


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

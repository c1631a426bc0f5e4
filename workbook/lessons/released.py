"""Optional parts of lessons 01 and 12, which fetch released packages into a temporary folder."""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from truesize import WorkbookError
from workbook import needs
from workbook.display.assembly import Listing, side_by_side
from workbook.display.replay import saved_text
from workbook.display.text import Text, show

TRIU = rb"_ZN2at6native16triu_tril_kernelIflLb1ELi2ELb1E\w+"  # <float, long, true, 2, true>, mangled
LINUX_WHEEL = ["--platform=manylinux_2_28_x86_64", "--python-version=3.11"]


def torch_instructions(*versions: str) -> Text:
    """How triu's kernel begins in each release of PyTorch, as far as its bounds test."""
    if reason := needs.missing("triton") or needs.missing("downloads"):
        return Listing(
            saved_text("01_triu_overflow.ipynb", "released"), f"{reason} This is its saved output."
        )
    columns = {f"PyTorch {version}": _start_of_triu(version) for version in versions}
    return Listing(side_by_side(columns), "upstream: SASS for sm_90, from PyPI's wheels for Linux on x86-64")


def _start_of_triu(version: str) -> list[str]:
    tools = Path(str(distribution("triton").locate_file("triton/backends/nvidia/bin")))
    with tempfile.TemporaryDirectory() as work:
        _pip(work, "download", *LINUX_WHEEL, f"torch=={version}")
        with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
            library = wheel.extract("torch/lib/libtorch_cuda.so", work)
        _run(work, tools / "cuobjdump", "-xelf", "sm_90.cubin", library)
        for cubin in Path(work).glob("*.cubin"):
            if symbol := re.search(TRIU, cubin.read_bytes()):
                dump: list[str | Path] = [tools / "cuobjdump", "-sass", "-fun", symbol[0].decode(), cubin]
                start = _run(work, *dump, NVDISASM_PATH=str(tools)).partition("EXIT")
                return re.findall(r"/\*[0-9a-f]{4}\*/\s+(.*?) *(?:;|$)", start[0] + start[1])
    raise WorkbookError(f"PyTorch {version} has no such kernel for sm_90.")


def check_liger(script: str, *versions: str) -> Text:
    """What `workbook check` says of the script's `call(n)`, with each release of liger-kernel."""
    if reason := needs.missing("downloads"):
        return show(saved_text("12_triton_rows.ipynb", "released"), f"{reason} This is its saved output.")
    reports = []
    for version in versions:
        with tempfile.TemporaryDirectory() as work:
            _pip(work, "install", "--target=.", f"liger-kernel=={version}")
            Path(work, "swiglu.py").write_text(script, encoding="utf-8")
            report = _run(work, sys.executable, "-m", "workbook", "check", "swiglu.py", exits=(0, 1))
            reports.append(f"liger-kernel {version}\n{report.replace(f'{work}/', '').strip()}")
    return show(
        "\n\n".join(reports), "upstream's kernels, from PyPI", "CPU, Triton's IR on a model of an H100"
    )


def _pip(folder: str, *arguments: str) -> None:
    _run(
        folder, sys.executable, "-m", "pip", *arguments, "--no-deps", "--only-binary=:all:", "--no-cache-dir"
    )


def _run(folder: str, *command: str | Path, exits: tuple[int, ...] = (0,), **variables: str) -> str:
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode not in exits:
        raise WorkbookError(f"{' '.join(map(str, command))} failed:\n{(done.stderr or done.stdout)[-600:]}")
    return done.stdout

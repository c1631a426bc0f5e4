"""Our wheel in an environment with Colab's versions: `make test-colab`. It is not Colab, and has no card."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import nbformat
import pytest

from tests.support.cells import ROOT, Notebook

LESSON = "notebooks/01_triu_overflow.ipynb"
# Colab's torch is built for CUDA 12, so pip would replace it to get newer bindings.
TORCH_REQUIRES = "cuda-bindings<13 filelock fsspec jinja2 networkx setuptools sympy typing-extensions"
# Later Colab images have CUDA 13, with headers of several releases.
CUDA_13 = (
    "cuda-bindings==13.0.3 nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.4.92 nvidia-cuda-nvrtc==13.0.88"
)
USE_THE_STAND_IN = """from tests.support import standin
stand_in = standin.as_the_card()
stand_in.__enter__()
"""
MOVE_THE_SLIDER = """slider = lesson.explore(launch, faulty)
assert "wrong" not in repr(slider.picture), slider.picture
before = slider.image.value
slider.controls[0].slider.index += 1
assert "wrong" in repr(slider.picture) and slider.image.value != before, slider.picture
slider.controls[0].box.value = "1e5"
assert "42950" in repr(slider.picture) and not slider.problem.value, slider.picture
"""


class Colab:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "env", with_pip=True)

    def python(self, *arguments, **environment):
        command = [self.folder / "env/bin/python", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
        return done.stdout

    def installed(self):
        return set(self.python("-m", "pip", "list", "--format=freeze").split())

    def pytest(self, *arguments, **environment):
        return self.python("-m", "pytest", "--nbval", "--nbval-current-env", *arguments, **environment)

    def borrow_torch(self):
        """This environment's build, with the requirements of Colab's."""
        torch = importlib.metadata.distribution("torch")
        [site] = self.folder.glob("env/lib/*/site-packages")
        for name in ("torch", "torchgen", "functorch"):
            (site / name).symlink_to(torch.locate_file(name))
        lines = ["Metadata-Version: 2.1", "Name: torch", f"Version: {torch.version}"]
        lines += [f"Requires-Dist: {requirement}" for requirement in TORCH_REQUIRES.split()]
        (site / f"torch-{torch.version}.dist-info").mkdir()
        (site / f"torch-{torch.version}.dist-info/METADATA").write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def colab(tmp_path_factory):
    colab = Colab(tmp_path_factory.mktemp("colab"))
    pins = Path(__file__).with_name("requirements.txt")
    colab.python("-m", "pip", "install", "-r", pins, *TORCH_REQUIRES.split())
    colab.borrow_torch()
    colab.before = colab.installed()
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        colab.folder,
        ROOT,
    ]
    subprocess.run(build, check=True, capture_output=True)
    colab.python("-m", "pip", "install", *colab.folder.glob("*.whl"))
    colab.python("-m", "workbook", "lab", "notebooks", "--copy-only")
    for name in ("tests", "benchmarks"):  # away from the checkout, they test the wheel
        shutil.copytree(ROOT / name, colab.folder / name)
    return colab


def test_installing_replaces_nothing(colab):
    assert {"ipywidgets==7.7.1", "cuda-bindings==12.9.7", "triton==3.6.0"} <= colab.before < colab.installed()


def test_lesson_01_and_its_slider(colab):
    book = Notebook("01", folder=colab.folder / "notebooks")
    book.document.cells.append(nbformat.v4.new_code_cell(MOVE_THE_SLIDER))
    nbformat.write(book.document, colab.folder / "moved.ipynb")
    assert " passed" in colab.pytest("moved.ipynb", WORKBOOK_DEVICE="cpu")


def test_lesson_12_with_colab_s_triton(colab):
    report = colab.pytest("notebooks/12_triton_rows.ipynb", WORKBOOK_DEVICE="cpu", WORKBOOK_REQUIRE="triton")
    assert " passed" in report


def test_lesson_01_through_the_cuda_back_end(colab):
    startup = colab.folder / "ipython/profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "stand_in.py").write_text(USE_THE_STAND_IN)
    book = Notebook("01", folder=colab.folder / "notebooks")
    proof = "from truesize.engine import device\nassert device.gpu_worker.launches > 10"
    book.document.cells.append(nbformat.v4.new_code_cell(proof))
    nbformat.write(book.document, colab.folder / "on_the_stand_in.ipynb")
    environment = {"IPYTHONDIR": str(colab.folder / "ipython"), "PYTHONPATH": str(colab.folder)}
    assert " passed" in colab.pytest("on_the_stand_in.ipynb", **environment)


@pytest.mark.parametrize("release", ["12.8", "13.0"])
def test_the_back_end_with_each_cuda(colab, release):
    if release == "13.0":
        colab.python("-m", "pip", "install", "--no-deps", *CUDA_13.split())
    version = "from truesize.engine.cuda import nvrtc; print(nvrtc._version())"
    assert colab.python("-c", version).strip() == release
    assert " passed" in colab.pytest(
        "tests/truesize/engine/test_nvrtc.py", "tests/truesize/engine/test_cuda.py"
    )

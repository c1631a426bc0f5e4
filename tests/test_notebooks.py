"""Rules that every saved notebook keeps."""

import base64
import io
import re
import subprocess
import sys

import nbformat
import pytest
from PIL import Image

from tests.cells import NOTEBOOKS, ROOT, Notebook, substitute
from workbook import needs, source
from workbook.code import Kernel
from workbook.engine.cpu import compiler, host

NUMBERS = [path.name[:2] for path in NOTEBOOKS]
EXERCISES = [
    (number, int(name.split("-")[1]))
    for number in NUMBERS
    for name in Notebook(number).cells
    if name.startswith("exercise-")
]
DRAWS = re.compile(r"^lesson\.(explore|draw|compare_times)|^wb\.check_kernel", re.M)


def compiled_cells(book, magic):
    for name, cell in book.cells.items():
        is_code = cell.cell_type == "code" or name.startswith("solution-")
        if is_code and (match := re.match(rf"%%{magic} +(\w+).*", text := book.source(name))):
            yield match[1], text[match.end() :]


def instances(kernel):
    """A name to launch for each kernel of a cell. A template is compiled as its notebook launches it."""
    return [found.name for found in source.kernels(kernel.source) if not found.is_template]


@pytest.mark.parametrize("number", NUMBERS)
def test_saved_whole_and_clean(number):
    book = Notebook(number)
    nbformat.validate(book.document)
    assert "widgets" not in book.document.metadata
    code = [cell for cell in book.document.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    pictures = 0
    for cell in code:
        assert not re.search("NBVAL_|nbval-", cell.source + str(cell.metadata)), cell.id
        kinds = {kind for output in cell.outputs for kind in output.get("data", [output.output_type])}
        assert kinds <= {"text/plain", "text/html", "image/png", "stream"}, cell.id
        assert "image/png" in kinds or not DRAWS.search(cell.source), cell.id
        for output in cell.outputs:
            if png := output.get("data", {}).get("image/png"):
                picture = Image.open(io.BytesIO(base64.b64decode(png)))
                assert picture.mode == "RGB" and len(picture.getcolors(2**24)) > 20
                pictures += 1
    assert pictures
    assert "model not found" in book.document.cells[0].source


@pytest.mark.parametrize("number", NUMBERS)
def test_a_cell_that_needs_something_says_so_twice(number):
    """The tag is for pytest, and the option is for the running notebook."""
    for cell in Notebook(number).document.cells:
        tags = [
            tag.removeprefix("needs-") for tag in cell.metadata.get("tags", []) if tag.startswith("needs-")
        ]
        assert tags == re.findall(r"^%%isolated --needs (\w+)", cell.source)
        assert set(tags) <= needs.NEEDS.keys()


@pytest.mark.parametrize("number", NUMBERS)
def test_links_between_notebooks_lead_somewhere(number):
    text = " ".join(cell.source for cell in Notebook(number).document.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!https://)([^)]+)\)", text)
    assert links and set(links) <= {path.name for path in NOTEBOOKS}


def test_every_lesson_has_its_exercises():
    counts = {number: sum(number == owner for owner, _ in EXERCISES) for number in NUMBERS}
    assert counts == {"00": 0, **{f"0{lesson}": 2 for lesson in range(1, 7)}, "07": 6}


@pytest.mark.parametrize(("number", "exercise"), EXERCISES)
def test_the_starter_fails_and_the_solution_passes(number, exercise):
    book = Notebook(number, "imports", f"exercise-{exercise}")
    assert book.run(f"check-{exercise}").verdict.startswith("Not yet")
    book.run(f"exercise-{exercise}", ("TODO", "done"))
    assert book.run(f"check-{exercise}").right is False
    assert book.answer(exercise).right is True
    for part in ("hint", "solution"):
        cell = book.cells[f"{part}-{exercise}"]
        assert cell.source.startswith("<details>") and cell.metadata.tags == [part]


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")
@pytest.mark.parametrize("number", NUMBERS)
def test_every_kernel_cell_compiles_with_nvrtc(number, monkeypatch):
    from workbook.engine import device
    from workbook.engine.cuda import nvrtc

    book = Notebook(number)
    launched = set()
    build = compiler.build_kernel
    monkeypatch.setenv("WORKBOOK_DEVICE", "cpu")
    monkeypatch.setattr(compiler, "build_kernel", lambda *key: launched.add(key) or build(*key))
    assert device.current().kind == "cpu"
    for name, cell in book.cells.items():  # running them shows which template instances are used
        if cell.cell_type == "code" and not cell.source.startswith("%%isolated"):
            book.run(name)
    for label, text in compiled_cells(book, "kernel"):
        kernel = Kernel(text, label)
        nvrtc.check_syntax(kernel, "sm_75")
        launched |= {(kernel, name) for name in instances(kernel)}
        assert any(used.label == label for used, _ in launched), f"{label} is never compiled in full"
    for kernel, name in launched:
        assert nvrtc.compile_kernel(kernel, name, "sm_75").cubin.startswith(b"\x7fELF")


def test_our_cpp_compiles_for_apple_silicon():
    from workbook.check.cuda.instrument import instrument

    target, name = "aarch64-macos", "triangle<__half, true>"
    kernel = Notebook("01", "faulty")["faulty"]
    libraries = [compiler.build_kernel(kernel, name, target), instrument(kernel, name, None, target).library]
    for book in map(Notebook, NUMBERS):
        libraries += [
            host.build(host.HostCode(text), None, target) for _, text in compiled_cells(book, "cpp")
        ]
        libraries += [
            compiler.build_kernel(Kernel(text), name, target)
            for _, text in compiled_cells(book, "kernel")
            for name in instances(Kernel(text))
        ]
    libraries.append(host.build(Notebook("01", "rocm")["rocm"], "admit", target))
    assert {library[:8] for library in libraries} == {bytes.fromhex("cffaedfe0c000001")}  # Mach-O, arm64


@pytest.mark.slow
def test_removing_the_cast_fails_nbval(tmp_path):
    book = Notebook("01")
    book.cells["fixed"].source = substitute(book.source("fixed"), "(int64_t)blockIdx.x", "blockIdx.x")
    nbformat.write(book.document, tmp_path / "undone.ipynb")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-c",
        ROOT / "pyproject.toml",
        "--nbval",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run([*command, tmp_path / "undone.ipynb"], capture_output=True, text=True)
    assert done.returncode == 1, done.stdout
    assert "42950 has 0 zeros" in done.stdout and "42950 has 42951 zeros" in done.stdout, done.stdout

"""Rules that every saved notebook keeps."""

import base64
import html
import io
import itertools
import re
import subprocess
import sys

import nbformat
import pytest
from PIL import Image

from tests.support.cells import NUMBERS, ROOT, Notebook, students, substitute
from truesize import source
from truesize.code import Kernel
from truesize.engine.cpu import compiler, host
from workbook import folds, needs
from workbook.display.text import MARKS, Text

DRAWS = re.compile(r"^lesson\.(explore|draw|compare_times)|^wb\.(check_kernel|explore)", re.M)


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
                assert picture.mode == "RGB" and len(picture.reduce(2).getcolors(2**18)) > 20
                pictures += 1
    assert pictures


@pytest.mark.parametrize("number", NUMBERS)
def test_no_saved_output_gives_a_prediction_away(number):
    for cell in folds.predicted(Notebook(number).document.cells):
        for output in cell.outputs:
            assert output.get("data", {}).get("text/html", "").startswith(folds.START), cell.id
            assert folds.folded(folds.unfolded(output)) == output, cell.id


@pytest.mark.parametrize("number", NUMBERS)
def test_saved_html_is_what_its_verdict_gives_today(number):
    """nbval compares the verdict, and not the HTML."""
    for cell in Notebook(number).document.cells:
        for output in map(folds.unfolded, cell.get("outputs", [])):
            if "mathjax_ignore" in (saved := output.get("data", {}).get("text/html", "")):
                verdict = output["data"]["text/plain"]
                where = html.unescape("".join(re.findall('4px">(.*)</div></div>$', saved, re.S)))
                kinds = itertools.product(MARKS.items(), (False, True))
                texts = [
                    Text(verdict.removeprefix(mark), where, right, diff) for (right, mark), diff in kinds
                ]
                assert saved.endswith(tuple(text._repr_html_() for text in texts)), cell.id


@pytest.mark.parametrize("number", NUMBERS)
def test_a_cell_that_needs_something_says_so_twice(number):
    """The tag is for pytest, and the option is for the running notebook."""
    for cell in Notebook(number).document.cells:
        tags = [
            tag.removeprefix("needs-") for tag in cell.metadata.get("tags", []) if tag.startswith("needs-")
        ]
        options = re.findall(r"^%%isolated --needs (\w+)", cell.source)
        if not options:  # these skip themselves, and lessons 12 and 13 replay their cells
            callers = {"nvrtc": "wb.assembly(", "launchers": "wb.check_launcher(", "downloads": "released."}
            options = [tag for tag in tags if tag in ("triton", "webgpu")]
            options += [
                need for need, call in callers.items() if call in cell.source and "gfx" not in cell.source
            ]
        assert tags == options, cell.id
        assert set(tags) <= needs.NEEDS.keys()


@pytest.mark.parametrize("number", NUMBERS)
def test_links_between_notebooks_lead_somewhere(number):
    text = " ".join(cell.source for cell in Notebook(number).document.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!https://)([^)]+)\)", text)
    assert links or number == "template"
    assert [link for link in links if not (ROOT / "notebooks" / link.split("#")[0]).exists()] == []


@pytest.mark.parametrize("number", [number for number in NUMBERS if students(number)])
def test_answers_hints_and_solutions_are_folded_and_tagged(number):
    book = Notebook(number)
    assert "model not found" not in book.cells["title"].source
    for name, cell in book.cells.items():
        kind, tags = name.split("-")[0], cell.metadata.get("tags", [])
        is_folded = kind in ("answer", "hint", "solution")
        assert is_folded == (kind in tags), name
        assert not is_folded or cell.source.startswith(f"<details><summary>{kind.title()}"), name
    # A prediction is answered before the next one is asked.
    marks = "".join(
        "A" if name.startswith("answer-") else "P" if "**Predict" in cell.source else ""
        for name, cell in book.cells.items()
    )
    assert re.fullmatch("(P?A)*", marks), marks


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")
@pytest.mark.parametrize("number", NUMBERS)
def test_every_kernel_cell_compiles_with_nvrtc(number):
    """Even those that are only traced. test_ptx.py runs the rest, and so compiles the templates in full."""
    from truesize.engine.cuda import nvrtc

    for label, text in compiled_cells(Notebook(number), "kernel"):
        kernel = Kernel(text, label)
        nvrtc.check_syntax(kernel, "sm_75")
        for name in instances(kernel):
            assert nvrtc.compile_kernel(kernel, name, "sm_75").image.startswith(b"\x7fELF")


@pytest.mark.slow
def test_our_cpp_compiles_for_apple_silicon():
    from truesize.check.instrument.build import instrument

    target, name = "aarch64-macos", "triangle<__half, true>"
    kernel = Notebook("01", "faulty")["faulty"]
    libraries = [compiler.build_kernel(kernel, name, target), instrument(kernel, name, target).library]
    for book in map(Notebook, NUMBERS):
        for _, text in compiled_cells(book, "cpp"):
            last_function = source.functions(text)[-1]
            libraries.append(compiler.build(host.HostCode(text), last_function.name, target))
        libraries += [
            compiler.build_kernel(Kernel(text), name, target)
            for _, text in compiled_cells(book, "kernel")
            for name in instances(Kernel(text))
        ]
    libraries.append(compiler.build(Notebook("01", "rocm")["rocm"], "admit", target))
    assert {library[:8] for library in libraries} == {bytes.fromhex("cffaedfe0c000001")}  # Mach-O, arm64


def test_removing_the_cast_fails_nbval(tmp_path):
    book = Notebook("01")
    book.cells["fixed"].source = substitute(book.source("fixed"), "(int64_t)blockIdx.x", "blockIdx.x")
    book.document.cells = [book.cells[name] for name in [*book.needed_by("fixed-rows"), "fixed-rows"]]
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

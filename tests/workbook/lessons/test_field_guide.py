"""The field guide's table of what each tool sees, from runs. clang-tidy's column needs it on the PATH."""

import functools
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import workbook as wb
from tests.support.cells import ROOT
from truesize.engine.cpu import clang, zig

GUIDE = ROOT / "docs/field-guide.md"
THREAD = "int64_t t = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;"
# The body of a kernel, and its first bad n with a thread for each element, in blocks of 1024.
SHAPES = {
    "Unsigned product, widened afterwards": (
        "int64_t i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = 1;",
        2**32 + 1,
    ),
    "The same, with a late cast": (
        "int64_t i = (int64_t)(blockIdx.x * blockDim.x + threadIdx.x); if (i < n) x[i] = 1;",
        2**32 + 1,
    ),
    "Size stored in an `int`": (f"{THREAD} int count = n; if (t < count) x[t] = 1;", 2**31),
    "The same, with `(int)n`": (f"{THREAD} int count = (int)n; if (t < count) x[t] = 1;", 2**31),
    "`int` loop counter": (
        "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) x[i] = 1;",
        2**30 + 1,
    ),
    "32-bit loop step": (
        f"{THREAD} for (int64_t i = t; i < n; i += blockDim.x * gridDim.x) x[i] = 1;",
        2**32 - 1023,
    ),
    "`int` page × `int` stride": (
        f"{THREAD} int page = (int)(t / 65536), stride = 65536; if (t < n) x[page * stride] = 1;",
        2**31 + 1,
    ),
    "Index through a `float`": (f"{THREAD} float p = t; if (t < n) x[(int64_t)p] = 1;", 2**24 + 2),
}
BUILT_INS = "typedef __INT64_TYPE__ int64_t; struct { unsigned x; } blockIdx, blockDim, gridDim, threadIdx;"
# Runs the last thread. Every index is let through, so only a sanitizer can object; a loop gets six trips.
RUNNER = """
extern "C" void _Exit(int);
struct Anywhere {
    float cell; int trips;
    float& operator[](int64_t) { if (++trips > 6) _Exit(0); return cell; }
};
extern "C" __attribute__((visibility("default"))) void run(int shape, int64_t n) {
    blockDim.x = 1024, blockIdx.x = (unsigned)((n - 1) / 1024), threadIdx.x = (unsigned)((n - 1) % 1024);
    gridDim.x = blockIdx.x + 1;
    Anywhere x{};
"""
CALL = "import ctypes as c, sys; c.CDLL(sys.argv[1]).run(int(sys.argv[2]), c.c_int64(int(sys.argv[3])))"


def claimed(tool):
    """The shapes that the guide says this tool sees."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in GUIDE.read_text().splitlines()]
    [header] = [row for row in rows if tool in row]
    cells = {row[0]: row[header.index(tool)] for row in rows if row and row[0] in SHAPES}
    assert cells.keys() == SHAPES.keys()
    return {shape: cell for shape, cell in cells.items() if cell != "no"}


def warned_about(folder, before, after=()):
    """Give a tool a file with a shape on each line, and see on which lines it warns."""
    lines = [f"void f{i}(float* x, int64_t n) {{ {body} }}" for i, (body, _) in enumerate(SHAPES.values())]
    path = folder / "shapes.cpp"
    path.write_text("\n".join([BUILT_INS, *lines]))
    done = subprocess.run([*before, path, *after], capture_output=True, text=True, check=True)
    found = re.findall(r"shapes.cpp:(\d+):\d+: warning", done.stdout + done.stderr)
    return {list(SHAPES)[int(line) - 2] for line in found if line != "1"}


def test_conversion_warnings(tmp_path):
    command = [zig.FOLDER / "zig", "clang", "-fsyntax-only", "-Wall", "-Wextra", "-Wconversion"]
    assert warned_about(tmp_path, command) == claimed("`-Wconversion`").keys()


CLANG_TIDY = shutil.which("clang-tidy", path=sysconfig.get_path("scripts"))


@pytest.mark.skipif(not CLANG_TIDY, reason="pip install clang-tidy")
def test_clang_tidy(tmp_path):
    command = [CLANG_TIDY, "--checks=-*,bugprone-*,-bugprone-easily-swappable-parameters"]
    assert warned_about(tmp_path, command, ["--"]) == claimed("clang-tidy").keys()


@pytest.mark.parametrize("checks", ["undefined", "integer"])
def test_a_sanitizer(tmp_path, checks):
    cases = "".join(f"if (shape == {i}) {{ {body} }}\n" for i, (body, _) in enumerate(SHAPES.values()))
    flags = ["-xc++", "-c", f"-fsanitize={checks}", "-fsanitize-trap=all"]
    library = tmp_path / "shapes.so"
    library.write_bytes(clang.link([clang.run(f"{BUILT_INS}{RUNNER}{cases}}}", flags)]))

    @functools.cache
    def traps(shape, n):
        status = subprocess.run([sys.executable, "-S", "-c", CALL, library, str(shape), str(n)]).returncode
        assert status <= 0
        return status < 0

    seen = {name for i, (name, (_, n)) in enumerate(SHAPES.items()) if traps(i, n)}
    assert seen == claimed(f"UBSan, `{checks}`").keys()
    assert not any(traps(i, n - 1) for i, (_, n) in enumerate(SHAPES.values()))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_our_checker(shape):
    body, first_bad = SHAPES[shape]
    kernel = wb.Kernel(f"__global__ void k(float* x, int64_t n) {{ {body} }}")
    assert wb.check_kernel(kernel, "cdiv(n, 1024)", 1024, "float32[n], n").first_bad_n == first_bad
    assert claimed("`workbook check`")[shape] == f"{first_bad:,}"


def test_its_links_lead_somewhere():
    links = re.findall(r"\]\((?!https://)([^)#]+)", GUIDE.read_text())
    assert links
    assert [link for link in links if not (GUIDE.parent / link).exists()] == []

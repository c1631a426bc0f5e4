"""Files compiled with the real headers, and checked through their launchers."""

import functools
import re
import shlex
from pathlib import Path

import pytest

from truesize.check.instrument import build
from truesize.check.instrument.flags import NO_FLAGS
from truesize.check.launchers.headers import Headers
from truesize.check.launchers.support import Support
from truesize.check.request import Request
from truesize.code import Code
from truesize.errors import CompileError, InputError
from workbook import needs

PROJECT = Path(__file__).parent / "project"
BUILD = ["launchers.cu", "-Iinclude", "-DPITCH=3000", "--link=helpers.cpp", "--call=;"]
FAULTS = {
    "narrow_kernel(n);": (715829, "signed-overflow", "include/touch.cuh", "the header's product"),
    "overflows(n);": (715828, "signed-overflow", "launchers.cu", "the launcher's product"),
    "narrow_field(n);": (2**31, "narrowing", "launchers.cu", "the narrow field"),
    "wrapped_grid(n);": (2**32 - 255, "unsigned-wrap", "launchers.cu", "the wrapped grid"),
    "guarded(n, 65536);": (65536, "launch-limit", "launchers.cu", "the tall grid"),
    "uploads(n);": (500, "out-of-bounds", "include/touch.cuh", "extra_offset]"),
    "many_launches(n);": (5001, "out-of-bounds", "include/touch.cuh", "extra_offset]"),
    "launch(1, sheet_of(padded(n), 1));": (2**31 - 99, "signed-overflow", "helpers.cpp", "the linked sum"),
    "Sheet s = sheet_of(1, 1); s.is_staged = true; touch<i64><<<n, 1, 400>>>(s, 0);": (
        101,
        "out-of-bounds",
        "include/touch.cuh",
        "staged[row]",
    ),
    "set_offset(0); launch(n, {nullptr, nullptr, wb::buffer<float*>(2, wb::buffer<float>(30)), 1, n});": (
        *(31, "out-of-bounds", "include/touch.cuh", "extra_offset]"),
    ),
}
OTHERS = {
    "guarded(n, 65535);": (0, "from n = 65536: too many rows"),
    "exits(n);": (0, "from n = 1001: no more than 1000"),
    "launch(1, sheet_of(1, 1), n);": (0, "1 to 17179869184"),  # narrowed, but never used
    "guarded(n, 0);": (3, "too many rows"),
    "sheet_of(n, 1);": (3, "without launching a kernel"),
    "Sheet s = sheet_of(1, 1); s.is_transposed = true; launch(n % 100, s);": (3, "instruction `movmatrix."),
    "*(volatile int*)(n << 20) = 0;": (3, "died of SIGSEGV"),
}
LACKS_A_SYMBOL = 'if (n > 5) log_launch("x"); launch(1, sheet_of(1, 1));'
CALLS = [*FAULTS, *OTHERS, LACKS_A_SYMBOL]


@pytest.fixture(autouse=True)
def real_headers(monkeypatch):
    if why := needs.missing("cuda-headers"):
        pytest.skip(why)
    monkeypatch.chdir(PROJECT)


@functools.cache
def launchers():
    return Request.parse(BUILD, PROJECT).launchers([Code(call, f"call {i}") for i, call in enumerate(CALLS)])


def check(call):
    return Request.parse(BUILD, PROJECT).run_call(launchers, CALLS.index(call))


def run(command):
    return Request.parse(shlex.split(command)).run()


def line_with(text, file):
    return next(i for i, line in enumerate((PROJECT / file).read_text().split("\n"), 1) if text in line)


@pytest.mark.parametrize("call", FAULTS)
def test_a_fault_is_found_with_its_file_and_line(call):
    n, kind, file, text = FAULTS[call]
    report = check(call)
    assert report.first_bad_n == n, report
    assert (report.finding.kind, report.finding.file, report.finding.line) == (
        kind,
        file,
        line_with(text, file),
    )


@pytest.mark.parametrize("call", OTHERS)
def test_refusals_pass_and_what_did_not_run_does_not(call):
    report = check(call)
    assert report.exit_code == OTHERS[call][0] and OTHERS[call][1] in str(report), report


def test_a_missing_symbol_is_named_when_it_is_reached():
    with pytest.raises(InputError, match=r"needs `log_launch\(char const\*\)`.*--link"):
        check(LACKS_A_SYMBOL)


def test_a_missing_header_is_named():
    with pytest.raises(CompileError, match=r"(?s)line 5: fatal error: 'touch.cuh' file not found.*with -I"):
        run("launchers.cu --call 'exits(n);'")


def test_real_headers_and_ptx_compute_the_right_values():
    """Only the last line may fail: its load is inline PTX, and is checked like any other."""
    report = run("values.cu --grid n --block 64 --args 'int32[4]=7, 1' --max-n 8")
    found = (report.first_bad_n, report.finding.kind, report.finding.line)
    assert found == (5, "out-of-bounds", line_with("the load", "values.cu")), report


def test_a_barrier_for_the_whole_grid_is_named():
    report = run("values.cu --grid n --block 64 --args 'int32[4]=7, 0' --max-n 2")
    assert report.exit_code == 3 and "grid.sync" in str(report), report


def test_every_function_of_libdevice_has_a_body():
    declared = (Headers(NO_FLAGS).clang / "__clang_cuda_libdevice_declares.h").read_text()
    kinds = {"*": "ptr", "long": "i64", "short": "i16", "double": "double", "float": "float", "void": "void"}

    def in_ir(kind):
        return next((name for word, name in kinds.items() if word in kind), "i32")

    support = Support()
    for result, name, listed in re.findall(r"__DEVICE__ ([\w ]+) (__nv_\w+)\(([^)]*)\)", declared):
        support.intrinsic(name, in_ir(result), [in_ir(parameter) for parameter in listed.split(",")])
    assert support.source.count("extern") > 350 and not support.unsupported
    assert b"wb_gpu_0" in build.our_ir(["ptx.h"], support.source).output


TABLE = "wb::tensor({9000}, at::kFloat)"
COMPUTED = {  # positions in a table of 9,000, and the first n at which one is outside it
    "wb::tensor({n}, at::kLong, wb::arange).mul(3).add(2)": 3001,
    "wb::tensor({n}, at::kLong, 4).cumsum(0)": 2250,
    "wb::tensor({n}, at::kLong, wb::arange).max()": 9001,
    "wb::tensor({n}, at::kLong, 2).sum()": 4500,
    "wb::tensor({n}, at::kInt, wb::arange).mul(wb::tensor({n}, at::kInt, wb::arange))": 96,
    "wb::tensor({n}, at::kLong, wb::arange).eq(100).mul(9000).max()": 101,
    "wb::tensor({n}, at::kLong, wb::arange).flip(0).cumsum(0)": 135,
    "wb::tensor({n}, at::kLong, 1).nonzero().view(-1)": 9001,
}
NOT_COMPUTED = "wb::tensor({n}, at::kLong, 1).flip(0).sub(1)"
TENSORS = Request.parse(["tensors.cu", "--call=;", "--max-n=2**24"])
TENSOR_CALLS = [
    *(f"first_column(wb::tensor({{n, 64, 64}}, at::kHalf, 1), {most});" for most in (2**40, 1000)),
    *(f"pick({TABLE}, {positions});" for positions in [*COMPUTED, NOT_COMPUTED]),
    "dropout(wb::tensor({n, 4096}, at::kFloat));",
]


@functools.cache
def tensor_launchers():
    return TENSORS.launchers([Code(call, f"call {i}") for i, call in enumerate(TENSOR_CALLS)])


def check_tensors(part):
    [index] = [i for i, call in enumerate(TENSOR_CALLS) if part in call]
    return TENSORS.run_call(tensor_launchers, index)


@pytest.mark.slow
def test_tensors():
    broken, refused = check_tensors(f"{2**40});"), check_tensors(" 1000);")
    assert (broken.first_bad_n, broken.finding.line) == (2**19, line_with("the narrow count", "tensors.cu"))
    assert refused.exit_code == 0 and "from n = 1001: at most 1000 rows" in str(refused)


@pytest.mark.slow
@pytest.mark.parametrize("positions", COMPUTED)
def test_indices_that_torch_computes_are_followed(positions):
    report = check_tensors(positions)
    assert (report.first_bad_n, report.finding.kind) == (COMPUTED[positions], "out-of-bounds"), report


@pytest.mark.slow
def test_indices_that_were_not_computed_raise_no_alarm():
    report = check_tensors(NOT_COMPUTED)
    assert report.exit_code == 3 and "aten::flip" in str(report), report


@pytest.mark.slow
def test_the_launch_registry_and_the_default_generator_are_there():
    assert check_tensors("dropout").first_bad_n == 2**19 + 1

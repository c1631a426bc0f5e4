"""A pass means that the code was followed: every value is computed, or is known to be unknown."""

import functools
import json
import random
import shlex
import struct
from pathlib import Path

import pytest

from truesize import Buffer, Kernel, Launch, trace
from truesize.check import batch
from truesize.check.cuda.unknown import pack_constant
from truesize.check.instrument import flags
from truesize.check.instrument.build import Array
from truesize.check.request import Request
from truesize.code import Code
from truesize.errors import CompileError, InputError
from workbook import needs

PROJECT = Path(__file__).parent / "project"
FIRST_BAD = {  # room() has 100 elements
    "gather<<<n, 1>>>(room(), numbered(n));": 101,
    "int* t = wb::buffer<int>(n); twice<<<n, 1>>>(t, numbered(n)); gather<<<n, 1>>>(room(), t);": 51,
    "auto p = wb::buffer<int2>(n); number_pairs<<<n, 1>>>(p); gather_pairs<<<n, 1>>>(room(), p);": 101,
    "auto p = wb::buffer<int2>(n); number_pairs<<<n, 1>>>(p); gather_cached<<<n, 1>>>(room(), p);": 101,
    "gather<<<1, 1>>>(wb::buffer<float>(700 << 18), numbered(1 << 28) + (n << 18));": 700,
    "fill_up_to<<<1, 1>>>(room(), odd_count(n));": 202,
    "int* c = wb::buffer<int>(1); count_one<<<n, 1>>>(c); fill_up_to<<<1, 1>>>(room(), c);": 78,
    "sum_up<<<1, 1>>>(wb::buffer<int>(1), numbered(n), n);": 67,
    "int* t = wb::buffer<int>(n); twice<<<n, 1>>>(t, numbered(n)); sum_up<<<1, 1>>>(t, t, n);": 47,
    "count_all<<<n, 1>>>(); at_total<<<1, 1>>>(room());": 100,
    "append<<<n, 1>>>(room(), wb::buffer<int>(1));": 101,
    "strided<<<read_back(odd_count(n)) + 1, 1>>>(room(), 1);": 200,
    "if (read_back(odd_count(n)) > 200) strided<<<2, 1>>>(room(), 100);": 402,
    "int* p; cudaMallocManaged(&p, 4); *p = n; gather<<<1, 1>>>(room(), p);": 100,
    "float* x = room(); for (int i = 0; i < 99; ++i) strided<<<2, 1>>>(x, i == 50 ? n : 1);": 100,
    "int value = n; cudaMemcpyToSymbol(pitch, &value, 4); pitched<<<2, 1>>>(room());": 100,
}
VERDICTS = {
    "pitched<<<n, 1>>>(room());": (3, "pitch, a __constant__ that nothing has set"),
    "for_hopper<<<n, 1>>>(room());": (3, "touched no memory"),
    "fill_up_to<<<1, 1>>>(room(), odd_count(1 << 27));": (3, "what count_odd wrote"),
    "int* c = odd_count(1 << 27); if (read_back(c)) halve<<<1, 1>>>(room());": (3, "what count_odd wrote"),
    "std::vector<int>(9).at(n); halve<<<n, 1>>>(room());": (3, "no refusal"),
    "gather<<<n, 1>>>(wb::buffer<float>(n), numbered(n));": (0, "Never launched: append, at_total"),
    "find<<<1, 1>>>(wb::buffer<float>(101), numbered(n), n);": (0, "1 to 1000"),
    "read_back(odd_count(n << 20));": (0, "1 to 1000"),
    "auto x = wb::buffer<float>(n << 20); for (int i : {1, 2}) halve<<<n << 20, 1>>>(x);": (0, "1 to 1000"),
    "sum_up<<<1, 1>>>(wb::buffer<int>(1), numbered(n < 9 ? n : 1 << 27), 1);": (0, "line 30 from n = 9."),
    "halve<<<n * 0 + 1, 1>>>(room());": (0, "only size"),
}
LIMITED = 'if (n > 50) throw std::length_error("too long"); halve<<<n, 1>>>(room());'
CALLS = [*FIRST_BAD, *VERDICTS, LIMITED]
WIDTH = "__constant__ int W; __constant__ float S; __global__ void k(float* x) { x[blockIdx.x * W] = S; }"
ROWS = "--grid n --block 1 --args 'float32[100]' --max-n 1000"


@functools.cache
def launchers():
    calls = [Code(call, f"call {i}") for i, call in enumerate(CALLS)]
    return Request.parse(["stages.cu", "--call=;"], PROJECT).launchers(calls)


def check(call, *options):
    if why := needs.missing("cuda-headers"):
        pytest.skip(why)
    request = Request.parse(["stages.cu", "--call=;", "--max-n=1000", *options], PROJECT)
    return request.run_call(launchers, CALLS.index(call))


def run(folder, command, files):
    if "--call" in command and (why := needs.missing("cuda-headers")):
        pytest.skip(why)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return Request.parse(shlex.split(command), folder).run()


@pytest.mark.slow
@pytest.mark.parametrize("call", FIRST_BAD)
def test_what_an_earlier_step_computed_is_followed(call):
    report = check(call)
    assert (report.first_bad_n, report.first_unchecked_n) == (FIRST_BAD[call], None), report


@pytest.mark.slow
@pytest.mark.parametrize("call", VERDICTS)
def test_a_launcher_passes_only_if_nothing_rests_on_the_unknown(call):
    report = check(call)
    assert report.exit_code == VERDICTS[call][0] and VERDICTS[call][1] in str(report), report


@pytest.mark.slow
def test_a_launcher_that_refuses_too_early_fails():
    assert check(LIMITED, "--min-n=50").exit_code == 0
    report = check(LIMITED, "--min-n=51")
    assert (report.first_bad_n, report.finding.kind) == (51, "refusal") and "too long" in str(report)


def test_a_constant_is_unknown_until_it_is_given(tmp_path):
    unset = run(tmp_path, f"k.cu {ROWS}", {"k.cu": WIDTH})
    assert (unset.exit_code, unset.finding.line) == (3, 1) and "--constant W=" in str(unset)
    assert run(tmp_path, f"k.cu {ROWS} --constant W=10", {}).first_bad_n == 11
    assert run(tmp_path, f"k.cu {ROWS} --constant W=0", {}).exit_code == 0  # S is only data
    for wrong in ("V=1", "W", "W=1,2", "W=0.5", "W=2**32"):
        with pytest.raises(InputError):
            run(tmp_path, f"k.cu {ROWS} --constant {wrong}", {})


def test_a_trace_does_not_guess_a_constant_either():
    launch = functools.partial(Launch, Kernel(WIDTH), 4, 1, [Buffer("float32", 100)])
    assert "nothing has set" in trace(launch()).finding.what
    assert trace(launch(constants={"W": 0})).finding is None


def test_a_constant_is_packed_as_a_struct_is():
    rng, letters = (
        random.Random(0),
        {"i8": "b", "i16": "h", "i32": "i", "i64": "q", "float": "f", "double": "d"},
    )
    for _ in range(200):
        kinds = rng.choices(list(letters), k=rng.randint(2, 6))
        layout, values = "".join(map(letters.get, kinds)), [rng.randint(-128, 127) for _ in kinds]
        offsets = [struct.calcsize(f"{layout[:i]}0{letter}") for i, letter in enumerate(layout)]
        constant = Array("c", "", "c", False, tuple(zip(offsets, kinds, strict=True)))
        assert pack_constant(constant, values) == struct.pack(layout, *values)


def test_the_card_comes_from_the_build_or_the_option(tmp_path):
    source = "__global__ void k(float* x) {\n#if __CUDA_ARCH__ == 900\nx[blockIdx.x] = 1;\n#endif\n}"
    assert run(tmp_path, f"k.cu {ROWS}", {"k.cu": source}).exit_code == 3
    assert run(tmp_path, f"k.cu {ROWS} --arch sm_90", {}).first_bad_n == 101
    command = "nvcc -gencode arch=compute_90a,code=sm_90a --generate-code=arch=compute_75,code=[sm_75] k.cu"
    (tmp_path / flags.DATABASE).write_text(
        json.dumps([{"directory": ".", "file": "k.cu", "command": command}])
    )
    assert flags.recorded(tmp_path / "k.cu", None).arch == "90a"
    with pytest.raises(InputError, match="sm_90"):
        run(tmp_path, f"k.cu {ROWS} --arch hopper", {})


@pytest.mark.parametrize(
    "launch", [ROWS, pytest.param("--call 'k<<<n, 1>>>(wb::buffer<float>(100));'", marks=pytest.mark.slow)]
)
def test_only_the_file_itself_looks_beside_it_first(tmp_path, launch):
    files = {
        "k.cu": '#include <lib/a.h>\n#include "own.h"\n'
        "__global__ void k(float* x) { x[blockIdx.x * A * B] = 1; }",
        "inc/lib/a.h": '#include "a_value.h"',
    }
    files |= {"inc/a_value.h": "#define A 5", "a_value.h": "#define A 1"}
    files |= {"own.h": "#define B 2", "inc/own.h": "#define B 1"}
    (tmp_path / "inc").mkdir()
    assert run(tmp_path, f"k.cu -I inc {launch}", files).first_bad_n == 11


@pytest.mark.slow
def test_a_c_file_is_compiled_as_c(tmp_path):
    files = {"k.cu": 'extern "C" int two();\n__global__ void k(float* x, int s) { x[blockIdx.x * s] = 1; }'}
    files["two.c"] = "int two(void) { int class = 2; return class; }"
    command = "k.cu --std c++17 --link two.c --call 'k<<<n, 1>>>(wb::buffer<float>(100), two());'"
    assert run(tmp_path, command, files).first_bad_n == 51


def test_a_pass_names_the_lines_that_it_never_reached_in_the_table_too(tmp_path):
    source = "__global__ void k(float* x) {\nif (x[blockIdx.x % 9] > 0)\nx[blockIdx.x] = 1;\n}"
    report = run(tmp_path, f"k.cu {ROWS}", {"k.cu": source})
    table = batch.table([batch.Result("mine", Request.parse(["k.cu"]), report)])
    assert "mine: Indexing that was never reached: line 3." in table
    assert "never reached: line 3." in report.as_json()["message"]


@pytest.mark.slow
def test_a_size_that_is_narrowed_in_a_lone_call_is_a_fault(tmp_path):
    source = "__global__ void k(int* x) { *x = 1; }\n"
    source += "void go(int count) { int* x; cudaMalloc(&x, count * sizeof(int)); k<<<1, 1>>>(x); }"
    report = run(tmp_path, "k.cu --call 'go(n * 4096);'", {"k.cu": source})
    assert (report.first_bad_n, report.finding.kind, report.finding.file) == (2**19, "narrowing", "--call")


@pytest.mark.slow
def test_an_error_about_cudas_own_names_gives_the_version_of_the_headers(tmp_path):
    with pytest.raises(CompileError, match=r"CUDA 1\d\.\d\. .*CUDA_HOME"):
        run(tmp_path, "k.cu --call 'go();'", {"k.cu": "void go() { cudaMemAdvise(nullptr); }"})

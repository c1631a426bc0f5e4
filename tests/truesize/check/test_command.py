import json
import subprocess
import sys

import pytest

from workbook import cli

SCALE = """__global__ void scale(float* x, long long count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= 2;
}
"""
LAUNCH = ("--grid", "cdiv(n, 256)", "--block", "256", "--args", "float32[n], n")


@pytest.fixture
def check(tmp_path, capsys):
    def run(source, *options, name="scale.cu"):
        path = tmp_path / name
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        code = cli.main(["check", str(path), *LAUNCH, "--json", *options])
        report = json.loads(capsys.readouterr().out)
        assert report.keys() == {"first_bad_n", "file", "line", "kind", "message"}
        return code, report

    return run


def test_the_report_for_people(tmp_path):
    (tmp_path / "scale.cu").write_text(SCALE)
    command = [sys.executable, "-m", "workbook", "check", tmp_path / "scale.cu", *LAUNCH]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    for part in (
        "The first bad n is 4294967297. The last good n is 4294967296.",
        "line 2: unsigned i = blockIdx.x * blockDim.x + threadIdx.x;",
        "16777216 * 256 = 4294967296",
        "block (16777216, 0, 0), thread (0, 0, 0)",
        "Repair: Cast one operand",
        "Lesson: 01_triu_overflow",
    ):
        assert part in done.stdout


def test_a_clean_report_says_what_was_tried(check):
    code, report = check(SCALE, "--max-n", "2^32")
    assert (code, report["first_bad_n"], report["line"], report["kind"]) == (0, None, None, None)
    assert "1 to 4294967296" in report["message"] and "not a proof" in report["message"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.cu", b"\xef\xbb\xbf" + SCALE.encode()),
        ("crlf.cu", SCALE.replace("\n", "\r\n")),
        ("cr.cu", SCALE.replace("\n", "\r")),
        ("comments.cu", SCALE.replace("{\n", "{ // größer, 大きい, it's {\x0c\u2028\n")),
        ("latin.cu", SCALE.replace("{\n", "{ // größer\n").encode("latin-1")),
        ("tabs.cu", SCALE.replace("    ", "\t").rstrip()),
        ('my "é" kernel\\ $(x).cu', SCALE),
    ],
)
def test_files_as_people_save_them(check, name, content):
    code, report = check(content, name=name)
    assert (code, report["first_bad_n"], report["line"]) == (1, 2**32 + 1, 2)


@pytest.mark.parametrize(
    ("source", "options", "told"),
    [
        (SCALE.replace("count) x", "cuont) x"), (), "line 3: error: use of undeclared identifier 'cuont'"),
        (SCALE, ("--args", "float32[n]"), "takes 2 arguments, but got 1"),
        (SCALE, ("--args", "n, n"), "needs a buffer"),
        (SCALE, ("--args", "float32[n], float32[n]"), "needs a number"),
        (SCALE, ("--args", "float64[n], n"), "holds float64"),
        (SCALE, ("--args", "float32[n], 0.5"), "not whole"),
        (SCALE, ("--args", "real[n], n"), "not a dtype"),
        (SCALE, ("--args", "float32[-n], n"), "size must be"),
        (SCALE, ("--args", "float32[9**9**9], n"), "above 2**64"),
        (SCALE, ("--grid", "n / 256"), "// or cdiv"),
        (SCALE, ("--grid", "open('x')"), "Cannot read"),
        (SCALE, ("--grid", "1, 1, 1, 1"), "1 to 3 axes"),
        (SCALE, ("--block", "0"), "empty"),
        (SCALE, ("--max-n", "0"), "largest n"),
        (SCALE, ("--max-n", "2**65"), "above 2**64"),
        (SCALE, ("--kernel", "scael"), "It has scale"),
        (SCALE, ("--kernel", "scale); int x("), "not a kernel's name"),
        (SCALE, ("--colour",), "unknown arguments"),
        (SCALE + SCALE.replace("scale", "other"), (), "scale, other: name the one"),
        ("template <class T>\n" + SCALE, (), "name an instance"),
        ("", (), "no __global__ function"),
        (SCALE.encode("utf-16"), (), "save it as UTF-8"),
        (SCALE + " " * 2**20, (), "limit of 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_unusable_input(check, source, options, told):
    code, report = check(source, *options)
    assert (code, report["first_bad_n"], report["kind"]) == (2, None, "unusable")
    assert told in report["message"]


@pytest.mark.parametrize("name", ["missing.cu", "."])
def test_no_such_file(tmp_path, capsys, name):
    assert cli.main(["check", str(tmp_path / name), *LAUNCH]) == 2
    assert str(tmp_path) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("statement", "told"), [("for (;;) {}", "step cap"), ("x[0] = 1 / int(x[0]);", "divides by zero")]
)
def test_a_block_that_cannot_finish_is_never_clean(check, statement, told):
    code, report = check(f"__global__ void stuck(float* x, int n) {{\n{statement}\n}}")
    assert (code, report["first_bad_n"], report["line"], report["kind"]) == (3, None, 2, "unfinished")
    assert told in report["message"]


def test_an_unknown_ptx_instruction_is_never_clean(check):
    code, report = check(SCALE.replace("x[i] *= 2", 'asm("brkpt;")'))
    assert code in (2, 3) and "PTX" in report["message"]  # 2 where only our own headers are installed


def test_a_comment_silences_its_line_only(check):
    assert check(SCALE.replace("threadIdx.x;", "threadIdx.x;  // workbook: ignore"))[0] == 0
    assert check(SCALE.replace("count) {", "count) {  // workbook: ignore"))[0] == 1


def test_a_local_header_is_read_afresh(check, tmp_path):
    source = '#include "index.cuh"\n' + SCALE.replace(
        "unsigned i = blockIdx.x * blockDim.x + threadIdx.x", "auto i = me()"
    )
    header = "__device__ size_t me() { return blockIdx.x * blockDim.x + threadIdx.x; }"
    (tmp_path / "index.cuh").write_text(header)
    report = check(source)[1]
    assert (report["first_bad_n"], report["line"]) == (2**32 + 1, 1)
    assert report["file"].endswith("index.cuh")
    (tmp_path / "index.cuh").write_text(header.replace("return", "return 1ull *"))
    assert check(source)[0] == 0


def test_host_code_beside_the_kernel_is_left_alone(check):
    host = """#include <iostream>
#define CHECK(call) if ((call) != cudaSuccess) std::cerr << "}" << std::endl
static void launch(float* x, int n) { scale<<<(n + 255) / 256, 256>>>(x, n); }
void twice(float* x) { launch(x, 1); launch(x, 2); }
int main() { float* x; CHECK(cudaMalloc(&x, 8)); twice(x); }
"""
    assert check(SCALE + host)[1]["first_bad_n"] == 2**32 + 1


@pytest.mark.parametrize(
    "unneeded",
    [
        "#include <mpi.h>\nvoid gather(float* x) { MPI_Barrier(MPI_COMM_WORLD); }",
        '#include "timers.h"\nstatic Stopwatch watch{0};\nWARM_UP(watch);',
        "#include <vector>\nstruct Graph { std::vector<int> edges; };\nint size(Graph g) { return 0; }",
        "template <class T> void go(T* x) { scale<<<1, 1>>>(x, 1); }\ntemplate void go<float>(float*);",
        "namespace io { typedef Stream* Handle; Handle open(const char* path); }",
        "__device__ int lane() { return cub::LaneId(); }\n__global__ void other(int* x) { *x = lane(); }",
    ],
    ids=["host header", "local header", "host struct", "instantiation", "prototype", "other kernel"],
)
def test_what_the_kernel_does_not_need_may_fail_to_compile(check, unneeded):
    needed = """enum { ONCE = 1, TWICE };
struct Factor { int by; };
__device__ float operator*(float x, Factor f) { return x * f.by; }
__device__ Factor twice() { return {TWICE}; }
#define DOUBLED(x) ((x) * twice())
"""
    source = needed + SCALE.replace("*= 2", "= DOUBLED(x[i])") + unneeded
    code, report = check(source, "--kernel", "scale")
    assert (code, report["first_bad_n"], report["line"]) == (1, 2**32 + 1, 7)
    assert f"The last good n is {2**32}." in report["message"]
    assert ("Compiled without" in report["message"]) == (".h" in unneeded)


def test_without_a_header_nothing_is_clean(check, tmp_path):
    """The absent header sets a macro that only another header tests."""
    (tmp_path / "types.cuh").write_text(
        "#ifdef SMALL\nusing Index = unsigned;\n#else\nusing Index = long;\n#endif"
    )
    kernel = SCALE.replace("unsigned i = blockIdx.x", "Index i = (Index)blockIdx.x")
    source = f'#include "config.h"\n#include "types.cuh"\n{kernel}'
    code, report = check(source)
    assert (code, report["kind"]) == (3, "unfinished")
    assert "config.h" in report["message"] and "-I" in report["message"]
    (tmp_path / "include").mkdir()
    (tmp_path / "include/config.h").write_text("#define SMALL")
    assert check(source, "-I", str(tmp_path / "include"))[1]["first_bad_n"] == 2**32 + 1


def test_what_the_kernel_needs_is_never_left_out(check):
    overloads = "__device__ int by(double) { return 1; }\n__device__ int by(float) { return absent; }\n"
    code, report = check(overloads + SCALE.replace("*= 2", "*= by(x[i])") + "Stopwatch watch;")
    assert code == 2 and "line 2: error: use of undeclared identifier 'absent'" in report["message"]


def test_a_fault_just_below_a_threshold_is_found(check):
    source = """__global__ void stage(float* x, int count) {
        __shared__ float row[2990];
        if (count <= 3000) row[count - 1] = x[0];
    }"""
    assert check(source, "--grid", "1", "--max-n", "1e6")[1]["first_bad_n"] == 2991

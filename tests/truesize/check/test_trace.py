"""The instrumented run, against Python's unbounded integers."""

import operator
import random

import pytest

import workbook as wb
from truesize.code import Kernel

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
RANGES = {"int": (-(2**31), 2**31 - 1), "int64_t": (-(2**63), 2**63 - 1), "unsigned": (0, 2**32 - 1)}


def trace(body, *args, parameters="int64_t n", threads=1, helpers=""):
    kernel = Kernel(f"{helpers} __global__ void k(char* x, {parameters}) {{\n{body}\n}}")
    return wb.trace(wb.Launch(kernel, 1, threads, [wb.Buffer("uint8", 2**40), *args]))


@pytest.mark.parametrize("kind", RANGES)
def test_a_result_is_reported_exactly_when_it_does_not_fit(kind):
    low, high = RANGES[kind]
    use = "x[r] = 1;" if kind == "unsigned" else ""  # an unsigned wrap counts only once it is used
    body = f"{kind} r = op == 0 ? a + b : op == 1 ? a - b : a * b; {use}"
    rng, outcomes = random.Random(0), set()
    for _ in range(120):
        a, b = (rng.choice([low, high, 1, rng.randint(low, high) >> rng.randint(0, 40)]) for _ in "ab")
        for op, (symbol, function) in enumerate(OPERATIONS.items()):
            result = trace(body, a, b, op, parameters=f"{kind} a, {kind} b, int op")
            fits = low <= function(a, b) <= high
            assert bool(result.right) == fits, (a, symbol, b, result)
            assert fits or f"{a} {symbol} {b} = {function(a, b)}," in result.verdict
            outcomes.add(fits)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("body", "last_good", "told"),
    [
        ("x[(uint8_t)n] = 1;", 255, "256 does not fit the 8-bit"),
        ("short s = n; x[s] = 1;", 2**15 - 1, "32768 does not fit a signed 16-bit"),
        ("x[(int)(float)n] = 1;", 2**24, "goes through a float"),
        ("x[__float2int_rd(__ll2float_rn(n))] = 1;", 2**24, "goes through a float"),
        ("x[min((int)n, 5)] = 1;", 2**31 - 1, "decides a comparison"),
        ("x[((unsigned)n + 255) & ~255u] = 1;", 2**32 - 256, "wraps to 0"),
        ("x[(unsigned)n * 6 / 7] = 1;", (2**32 - 1) // 6, "becomes an address"),
        ("x[(unsigned)n << 16 | 5] = 1;", 2**16 - 1, "65536 << 16"),
        ("unsigned at[3] = {}; at[n & 1] = n * 2; x[at[0] + at[1]] = 1;", 2**31 - 1, "4294967296 does not"),
        ("struct { unsigned a : 5, b : 20; } p; p.b = n; x[p.b] = 1;", 2**20 - 1, "not fit the 20-bit"),
        ("unsigned at = n; at = at << 2 | 1; x[at] = 1;", 2**30 - 1, "1073741824 << 2"),
        ("int local[4] = {}; local[n] = 1;", 3, "Index 4 is outside a local array"),
        ("x[n] = 1;", 2**40 - 1, f"x[{2**40}], but x has {2**40} elements"),
        ("x[5 - n] = 1;", 5, "touches x[-1]"),
        ("memset(x + n, 0, 100);", 2**40 - 100, "but x has"),
        ("assert(n < 77);", 76, "assertion"),
        ("x[0] = 7 / (unsigned)n;", 2**32 - 1, "is divided by"),
    ],
)
def test_each_kind_of_fault_begins_at_its_boundary(body, last_good, told):
    assert trace(body, last_good).right
    verdict = trace(body, last_good + 1).verdict
    assert told in verdict and verdict.startswith("line 2:")


@pytest.mark.parametrize(
    "body",
    [
        "unsigned u = n; x[u * 4 - u * 3] = 1;",  # the wrap cancels
        "int before = threadIdx.x - 1; x[before + 1] = 1;",
        "if (threadIdx.x - 1 < n) x[threadIdx.x - 1] = 1;",
        "unsigned u = n; x[(u * 2654435761u) >> 8] = 1;",
        "unsigned u = n; x[(u * 77) % 1000] = x[(u * 77) & 1023];",
        "unsigned u = n; x[(u << 7 | u >> 25) >> 20] = 1;",
        "struct { unsigned tag : 20; } p; p.tag = unsigned(n) * 2654435761u; p.tag = n & 0xfffff;",
        "unsigned crc = ~0u; x[(uint8_t)(crc ^ x[0])] = 1;",
        "unsigned h = n; h = 7 + (h << 6) + (h << 16) - h; x[h < 5] = 1;",
        "unsigned h = n; h += h << 10; x[h < 5] = 1;",
        "uint64_t h = n * 1000; x[(unsigned)(h ^ h >> 32)] = 1;",
        "unsigned u = n; x[0xffffffffu - u] = x[u & -u];",
        "int flags = 0; flags |= 1u << 31; x[flags < 0] = 1;",
    ],
)
def test_deliberate_wraps_stay_silent(body):
    assert trace(body, 3_000_000_000, threads=2).right


@pytest.mark.parametrize(
    ("helpers", "body"),
    [
        ("struct P { unsigned a, b; }; P f(unsigned u) { return {1, u * 2}; }", "x[f(n).b] = 1;"),
        ("struct P { size_t a; unsigned b; }; P f(unsigned u) { return {1, u * 2}; }", "x[f(n).b] = 1;"),
        ("struct P { unsigned a, b; }; size_t f(P p) { return p.b; }", "x[f({1, unsigned(n) * 2})] = 1;"),
        (
            "struct P { size_t a[4]; }; size_t f(P p) { return p.a[3]; }",
            "x[f({0, 0, 0, unsigned(n) * 2})] = 1;",
        ),
        ("void f(unsigned u, unsigned& out) { out = u * 2; }", "unsigned at; f(n, at); x[at] = 1;"),
        ("", "auto f = [&](unsigned u) { return u * 2; }; x[n ? f(n) : 0] = 1;"),
    ],
)
def test_a_wrong_value_is_followed_through_calls_and_structs(helpers, body):
    assert trace(body, 2**31 - 1, helpers=helpers).right
    assert "2147483648 * 2 = 4294967296" in trace(body, 2**31, helpers=helpers).verdict


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "float16", "bfloat16", "float32", "float64"])
def test_buffers_hold_their_fill_and_what_was_written(dtype):
    names = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}
    kernel = Kernel(f"""#include <cuda_fp16.h>
        #include <cuda_bf16.h>
        using T = {names.get(dtype, dtype + "_t")};
        __global__ void k(T* counting, T* sevens, int expected) {{
            for (int i = 0; i < 5000; i += 3) assert(counting[i] == T(i) && sevens[i] == T(expected));
            sevens[9] = counting[5];
            assert(sevens[8] == T(7) && sevens[9] == T(5));
        }}""")
    buffers = [wb.Buffer(dtype, 5000, "arange"), wb.Buffer(dtype, 5000, 7)]
    assert wb.trace(wb.Launch(kernel, 1, 1, [*buffers, 7])).right
    assert "assertion" in wb.trace(wb.Launch(kernel, 1, 1, [*buffers, 8])).verdict


def test_the_first_step_below_zero_is_blamed():
    verdict = trace("unsigned end = n;\nend -= 128;\nx[end - 1] = 1;", 100).verdict
    assert verdict.startswith("line 3:") and "100 - 128 = -28" in verdict


def test_an_overflow_inside_a_pytorch_helper_is_blamed_on_its_caller():
    body, helpers = "x[at::ceil_div(int(n), 8)] = 1;", "#include <ATen/ceil_div.h>\n"
    assert trace(body, 2**31 - 9, helpers=helpers).right
    assert trace(body, 2**31 - 8, helpers=helpers).verdict.startswith("line 3:")


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = n;",
        "short s = n; out[1] = s;",
        "*(short2*)out = make_short2(1, n);",
        "struct P { short a, b, c; } p = {1, 2, short(n)}; *(P*)out = p;",
    ],
)
def test_a_result_that_turns_negative_as_it_is_stored(body):
    kernel = Kernel(f"__global__ void k(short* out, int64_t n) {{\n{body}\n}}")
    good, bad = (wb.trace(wb.Launch(kernel, 1, 1, [wb.Buffer("int16", 4), n])) for n in (2**15 - 1, 2**15))
    assert good.right and "32768 does not fit a signed 16-bit integer" in bad.verdict


def test_unpacked_bits_may_be_stored_as_signed():
    kernel = Kernel("__global__ void k(int* out, uint64_t p) { out[0] = p >> 32; out[1] = p & 0xffffffff; }")
    assert wb.trace(wb.Launch(kernel, 1, 1, [wb.Buffer("int32", 2), 2**64 - 5])).right


def test_an_array_may_fill_a_table():
    kernel = Kernel("__global__ void k(char* x, int* pages) { x[pages[threadIdx.x] * 65536] = 1; }")

    def with_page(page):
        table = wb.Buffer("int32", 4, fill=[5, page], watch=[0, 2])
        return wb.trace(wb.Launch(kernel, 1, 4, [wb.Buffer("uint8", 2**40), table]))

    assert with_page(32767).right
    assert "32768 * 65536" in with_page(32768).verdict


def test_a_comment_need_not_be_obeyed():
    kernel = Kernel("__global__ void k(int n) { n *= n; } // workbook: ignore")
    launch = wb.Launch(kernel, 1, 1, [2**16])
    assert wb.trace(launch).right
    assert not wb.trace(launch, obey_ignore=False).right


def test_a_header_means_the_same_to_a_trace_as_to_a_run(tmp_path):
    (tmp_path / "tile.cuh").write_text(
        "#include <torch/extension.h>\n__device__ int* tile() { extern __shared__ int s[]; return s; }\n"
        "__device__ int wide(int n) { return n * 65536; }"
    )
    source = '#include "tile.cuh"\n__global__ void k(int* x, int n) { *tile() = wide(n); *x = *tile(); }'
    kernel = wb.Kernel(source, include_folder=tmp_path)
    small, large = (wb.Launch(kernel, 1, 1, [wb.Buffer("int32", 1), n], shared_bytes=4) for n in (1, 2**15))
    assert wb.run(small, "cpu").outputs[0] == 65536 and wb.trace(small)
    assert not wb.trace(large) and "tile.cuh:\nline 3" in wb.trace(large).verdict

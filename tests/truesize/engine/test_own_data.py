"""The reader's arrays, tensors and headers, and buffers that hold what they were told to."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import workbook as wb
from tests.support.cells import ROOT
from truesize.engine import device, folding
from truesize.engine.cpu.host import HostCode
from truesize.errors import CompileError, InputError, ResultWarning

pytestmark = [
    pytest.mark.usefixtures("on_cpu"),
    pytest.mark.filterwarnings("error::truesize.errors.ResultWarning"),
]

ADD = wb.Kernel("""#include <cuda_bf16.h>
template <class T> __global__ void add(T* out, const T* in, int n, float scale) {
    for (int i = 0; i < n; ++i) out[i] = float(out[i]) + scale * float(in[i]);
}""")


def add(out, values, n, scale=1, ctype="float"):
    return wb.run(wb.Launch(ADD, 1, 1, [out, values, n, scale], name=f"add<{ctype}>"))


def test_an_array_is_changed_in_place_and_comes_back_in_its_shape():
    out, values = np.ones((2, 3), "float32"), np.arange(6, dtype="float32")
    values.flags.writeable = False
    first, second = add(out, values, 6).outputs
    assert out.tolist() == first.tolist() == [[1, 2, 3], [4, 5, 6]] and second.tolist() == values.tolist()
    with pytest.raises(InputError, match="wrote to argument 1, which is read-only"):
        add(values, out, 6)


@pytest.mark.parametrize(("dtype", "ctype"), [(torch.float32, "float"), (torch.bfloat16, "__nv_bfloat16")])
def test_tensors_that_need_gradients(dtype, ctype):
    out, values = (torch.full((2, 2), x, dtype=dtype, requires_grad=True) for x in (1.0, 2.0))
    run = add(out, values * 1, torch.tensor(4), values.max(), ctype)
    assert out.tolist() == run.outputs[0].tolist() == [[5, 5], [5, 5]] and len(run.outputs) == 2
    buffers = [wb.Buffer(dtype, out.shape, out), wb.Buffer(values)]
    assert add(*buffers, 4, 1, ctype).outputs[0].tolist() == [[7, 7], [7, 7]]


def test_an_array_with_no_axes_is_a_buffer_where_a_pointer_is_wanted():
    total = torch.zeros(())
    add(total, np.array(3, "float32"), 1, np.array(2.0))
    assert total.item() == 6


def test_arrays_that_overlap_do_so_in_the_kernel():
    rng = np.random.default_rng(0)
    for _ in range(30):
        x = rng.integers(0, 9, 12).astype("float32")
        (to, start), wanted = rng.integers(0, 8, 2), x.copy()
        for i in range(5):
            wanted[to + i] += wanted[start + i]
        add(x[to : to + 5], torch.from_numpy(x)[start : start + 5], 5)
        assert x.tolist() == wanted.tolist()


def test_an_array_that_is_not_contiguous_is_copied_in_row_major_order():
    out, values = np.zeros((2, 2), "float32"), np.array([1, 2, 3, 4], ">f4")
    with pytest.warns(ResultWarning, match="Argument 1 is not contiguous") as caught:
        add(out.T, values, 4)
    assert out.tolist() == [[1, 3], [2, 4]] and caught[0].filename == __file__
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="overlaps argument 2"):
        add(out, out.T, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.dtype("float32"), torch.float32, "torch.float32"])
def test_a_buffer_takes_any_name_for_a_dtype_and_any_shape(dtype):
    matrix = np.arange(6).reshape(2, 3)
    for buffer in (
        wb.Buffer(dtype, (2, 3), "arange"),
        wb.Buffer(dtype, 6, matrix),
        wb.Buffer(dtype, fill=matrix),
    ):
        assert (
            add(buffer, wb.Buffer(dtype, [2, 3], [1, 1, 1]), 6).outputs[0].tolist() == (matrix + 1).tolist()
        )


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: np.zeros(4, "datetime64[s]"), "Argument 1: 'datetime64.*' is not a dtype"),
        (lambda: np.array(["a"]), "Argument 1: .* is not a dtype"),
        (lambda: torch.eye(2).to_sparse(), "no plain elements"),
        (lambda: wb.Buffer("float32", (2, 3), np.zeros((3, 2))), r"fill has shape \(3, 2\)"),
        (lambda: wb.Buffer("float32", 4, np.ones(4, "complex64")), "is not a number"),
        (lambda: wb.Buffer("float32", 4, "ones"), "is not a number"),
        (lambda: np.empty(2**27 + 1, "float32"), "one call takes 512"),
    ],
)
def test_data_that_cannot_be_passed_is_explained(make, told):
    with pytest.raises(InputError, match=told):
        add(make(), wb.Buffer("float32", 4), 0)


TYPED = wb.Kernel("""#include <cuda_fp16.h>
struct Point { float at[2]; float2 speed; };
struct Mixed { int id; float mass; };
__global__ void typed(float4*, const int2*, half2*, Point*, Mixed*, uint4*, uint8_t*, double (*)[3]) {}""")
FITTING = ["float32", "int32", "float16", "float32", "int64", "float16", "uint8", "float64"]


@pytest.mark.parametrize(
    ("position", "dtype"),
    [
        (0, "float64"),
        (0, "float16"),
        (1, "int64"),
        (2, "float32"),
        (3, "float64"),
        (5, "int64"),
        (6, "int64"),
        (7, "float32"),
    ],
)
def test_a_pointer_to_vectors_knows_their_element(position, dtype):
    args = [np.zeros(16, fitting) for fitting in FITTING]
    wb.run(wb.Launch(TYPED, 1, 1, args))
    args[position] = np.zeros(16, dtype)
    with pytest.raises(InputError, match=f"Argument {position + 1} .* holds {dtype}"):
        wb.run(wb.Launch(TYPED, 1, 1, args))


SUM = wb.Kernel("""__global__ void sum(const int* x, int64_t from, int64_t to, int64_t* total) {
    for (int64_t i = from; i < to; ++i) *total += x[i];
    printf("once");
}""")
HUGE = folding.FOLD_ABOVE_BYTES // 4 + 1001


def total(buffer, first, last, **options):
    return wb.run(wb.Launch(SUM, 1, 1, [buffer, first, last, wb.Buffer("int64", 1)], **options))


@pytest.mark.parametrize("blocks", [None, [0]])
@pytest.mark.parametrize("n", [1000, 10**6, HUGE])
def test_a_number_fills_every_element(n, blocks):
    assert total(wb.Buffer("int32", n, 3, watch=[0, n - 1]), 0, n, blocks=blocks).outputs[1] == 3 * n


def test_chosen_blocks_find_the_fill_anywhere_in_a_terabyte():
    run = total(wb.Buffer("int32", 2**38, -2, watch=[5]), 2**37 - 10**7, 2**37, blocks=[0])
    assert [output.tolist() for output in run.outputs] == [[-2], [-2 * 10**7]]


@pytest.mark.parametrize("fill", ["arange", np.arange(1000)])
def test_a_small_buffer_is_filled_where_it_is_not_watched(fill):
    assert total(wb.Buffer("int32", 1000, fill, watch=[7]), 0, 1000).outputs[1] == 499_500


@pytest.mark.parametrize("blocks", [None, [0]])
def test_a_result_that_needs_the_missing_part_of_an_arange_is_doubted(blocks, capsys):
    buffer = wb.Buffer("int32", HUGE, "arange", watch=[HUGE - 2, HUGE - 1])
    assert total(buffer, HUGE - 2, HUGE, blocks=blocks).outputs[1] == 2 * HUGE - 3
    assert capsys.readouterr().out == "once"
    with pytest.warns(ResultWarning, match="cannot be trusted.*arange"):
        run = total(buffer, HUGE - 3, HUGE, blocks=blocks)
    assert run.doubt and run.where.endswith("not to be trusted")


def test_a_result_that_needs_overwritten_elements_is_doubted():
    kernel = wb.Kernel("""__global__ void k(int* x, int64_t n, int which) {
        for (int64_t i = 1; i < n; ++i) {
            if (which == 0) x[i] += 1;
            if (which == 1) x[i] += x[i - 1];
            if (which == 2) x[i] = i;
            if (which == 3) x[0] ^= x[i] * i;
        }
    }""")

    def run(which):
        return wb.run(wb.Launch(kernel, 1, 1, [wb.Buffer("int32", HUGE, 1, [0, HUGE - 1]), HUGE, which]))

    assert run(0).outputs[0].tolist() == [1, 2]
    for which in (1, wb.Each([2, 3])):
        with pytest.warns(ResultWarning, match="overwrite each other"):
            run(which)


def test_a_copy_between_huge_buffers_is_not_doubted():
    kernel = wb.Kernel("template <class T> __global__ void k(T* to, T* from) { *to = from[9999]; }")
    buffers = [wb.Buffer("int32", HUGE, 1, watch=[0]) for _ in range(2)]
    assert not wb.run(wb.Launch(kernel, 1, 1, buffers, name="k<int>")).doubt


HOST = """struct Counter { int count; Counter() { count = atoi(getenv("?") ?: "0"); } } zähler;
int inc() { static int calls; return ++zähler.count, ++calls; }
int peek() { return zähler.count; }
void shift(float* to, const float* from, int n) { for (int i = 0; i < n; ++i) to[i] = from[i] + 1; }
int square(int* x) { return *x *= *x; }"""


def test_host_functions_share_their_cells_globals():
    code = HostCode(HOST)
    assert [code.inc(), code.inc(), code.peek(), HostCode(HOST).peek()] == [1, 2, 2, 0]


def test_host_functions_see_the_callers_arrays():
    code, x = HostCode(HOST), np.zeros(4, "float32")
    code.shift(x, x, 4)
    code.shift(x[1:], x, 3)
    assert x.tolist() == [1, 2, 3, 4]
    tensor, wide = torch.zeros(2, requires_grad=True), np.array([7])
    code.shift(tensor, np.array([1, 2]), 2)
    assert tensor.tolist() == [2, 3] and code.square(wide) == wide[0] == 49
    for wrong in (np.array([2**40 + 1, 0]), np.array([0.1, 0.1])):
        with pytest.raises(InputError, match=f"is float32\\*, but the array holds {wrong.dtype}"):
            code.shift(wrong, x, 1)
    with pytest.warns(ResultWarning, match="only to a copy"):
        code.square([3])
    with pytest.raises(wb.Crash, match="outside the array of argument 1"):
        code.shift(x[:2], [1, 2, 3], 3)


def test_a_missing_return_in_host_code_does_not_compile():
    with pytest.raises(CompileError, match=r"line 1: error: .*no return"):
        HostCode('Error check(int n) { if (n < 0) return error("no"); }').check(1)


def test_signed_overflow_can_be_trapped():
    code = HostCode("\nint square(int x) { return x * x; }")
    assert code.square(2**16) == 0
    trapping = replace(code, traps_overflow=True)
    assert trapping.square(-9) == 81
    with pytest.raises(wb.Crash, match=r"^Signed overflow on line 2: -65536 \* -65536 does not fit int.$"):
        trapping.square(-(2**16))
    kernel = wb.Kernel("__global__ void k(int64_t* x) { *x += 1; }", traps_overflow=True)
    with pytest.raises(wb.Crash, match=r"9223372036854775807 \+ 1 does not fit int64_t"):
        wb.run(wb.Launch(kernel, 1, 1, [np.array([2**63 - 1])]))


def test_own_headers_are_found_and_their_edits_take_effect(tmp_path, monkeypatch):
    (tmp_path / "my notes").mkdir()
    monkeypatch.chdir(tmp_path / "my notes")
    Path("mine.cuh").write_text("""\N{BYTE ORDER MARK}#pragma once
        #include "mine.cuh"
        #include "../common.h"
        __global__ void k(int* x) { extern __shared__ int s[]; s[0] = value(); *x = s[0]; }""")
    kernel, host = wb.Kernel('#include "mine.cuh"'), HostCode('#include "../common.h"')
    monkeypatch.chdir(tmp_path)
    for value in (1, 2):
        Path("common.h").write_text(f"int stored = {value}; int value() {{ return stored; }}")
        run = wb.run(wb.Launch(kernel, 1, 1, [wb.Buffer("int32", 1)], shared_bytes=4))
        assert run.outputs[0][0] == host.value() == value
    Path("common.h").write_text("\nint value() { return oops; }")
    with pytest.raises(CompileError, match=r"^\.\./common\.h, line 2: error"):
        device.compile_code(wb.Kernel(Path("my notes/mine.cuh")))


@pytest.mark.parametrize(
    ("source", "told"), [("k.cu", "pass Path"), (Path("absent.cu"), "cannot be read"), (b"", "as text")]
)
def test_source_that_is_not_source(source, told):
    with pytest.raises(InputError, match=told):
        wb.Kernel(source)


@pytest.mark.parametrize(
    ("source", "name", "told"),
    [
        ("__global__ void k() {\n  if (1) {\n}", None, r"line \d: error: expected '}'"),
        ("__global__ void k() { volatile char big[300000]; big[threadIdx.x] = 1; }", None, "bytes of stack"),
        ("__global__ int k() { return 1; }", None, "k is not one kernel that returns void in mine"),
        ("__global__ void k(int) {}\n__global__ void k(float) {}", None, "not overloaded"),
        ("template <class T> __global__ void k() {}", "k<flaot>", "undeclared identifier 'flaot'"),
        ("#define JOIN(a) a##x\n__global__ void k() {\n  JOIN(y) = 1; }", None, "line 3: error: .*'yx'"),
        ("__global__ void k() {\n  float2 v{}; __reduce_add_sync(0, v); }", None, "line 2: error"),
        ("__global__ void k() {\n  __match_any_sync(0, float4{}); }", None, "line 2: error"),
        (
            "__global__ void k() {\n  __shared__ nope s[4];\n  extern __shared__ nope d[];\n}",
            None,
            "line 3: ",
        ),
        ('__global__ void k() {\n  asm("trap;"); }', None, "^mine, line 2: error: .*inline PTX"),
        (
            "namespace a { int f(int); }\n__global__ void k() { a::f(1); }",
            None,
            "a::f is used, but its definition",
        ),
    ],
)
def test_a_compile_error_speaks_only_of_the_readers_code(source, name, told):
    with pytest.raises(CompileError, match=told) as error:
        wb.run(wb.Launch(wb.Kernel(source, "mine"), 1, 1, [], name=name))
    for ours in (
        "<launch>",
        "name to launch",
        "scratch",
        "wb_",
        "wb::",
        "WB_",
        ".h",
        "kernel_named",
        "input",
    ):
        assert ours not in str(error.value)


def test_the_examples_in_the_docs(capsys):
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/kernels.md").read_text(), re.S):
        exec(example, namespace)
    assert capsys.readouterr().out == "[0. 2. 4.] CPU, whole grid\n"
    namespace["test_the_last_element_is_scaled"]()
    namespace["test_no_size_breaks_it"]()

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import workbook as wb
from truesize import dtypes, source
from truesize.code import Kernel
from truesize.engine import folding
from truesize.engine.cpu.host import HostCode
from truesize.errors import CompileError, InputError

FILL = Kernel("""__global__ void fill(float* x, int64_t n, float value) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += value;
}""")


def test_every_thread_of_a_3d_launch_knows_its_place():
    kernel = Kernel("""__global__ void number(int* out) {
        int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
        if (thread % 3 == 1) __syncwarp(1u << thread % 32);
        out[i] += i;
    }""")
    rng = random.Random(0)
    for _ in range(20):
        grid, block = ([rng.randint(1, 6) for _ in range(3)] for _ in range(2))
        count = np.prod(grid) * np.prod(block)
        run = wb.run(wb.Launch(kernel, grid, block, [wb.Buffer("int32", count, 1)]))
        assert run.whole_grid and np.array_equal(run.outputs[0], np.arange(count) + 1)


def test_shared_memory_and_barriers_in_a_template():
    kernel = Kernel("""template <class T, int Size> __global__ void sums(const T* in, T* out) {
        __shared__ T part[Size];
        extern __shared__ char spare[];
        T* mirrored = (T*)spare;
        int t = threadIdx.x;
        mirrored[Size - 1 - t] = in[blockIdx.x * Size + t];
        __syncthreads();
        part[t] = mirrored[t] * t;
        for (int half = Size / 2; half; half /= 2) {
            __syncthreads();
            if (t < half) part[t] += part[t + half];
        }
        if (t == 0) out[blockIdx.x] = part[0];
    }""")
    values = np.random.default_rng(0).integers(-1000, 1000, (5, 1024))
    args = [wb.Buffer("int64", values.size, values.ravel()), wb.Buffer("int64", 5)]
    run = wb.run(wb.Launch(kernel, 5, 1024, args, name="sums<int64_t, 1024>", shared_bytes=8192))
    assert np.array_equal(run.outputs[1], values[:, ::-1] @ np.arange(1024))


def test_chosen_blocks_run_once_each_on_a_terabyte(on_cpu):
    n = 2**38
    buffer = wb.Buffer("float32", n, 1, watch=[[0, 1024], [n - 2, n - 1]])
    run = wb.run(wb.Launch(FILL, n // 1024, 1024, [buffer, n, 2], blocks=[n // 1024 - 1, 0, 0]))
    assert run.outputs[0].tolist() == [[3, 1], [3, 3]]
    assert run.where == "CPU, 2 of 268,435,456 blocks"


def test_folding_keeps_watched_elements_apart():
    n = 2**25 + 3
    watch = np.random.default_rng(1).choice(n, 500, replace=False)
    buffer = wb.Buffer("float32", n, np.arange(500), watch)
    run = wb.run(wb.Launch(FILL, wb.cdiv(n, 256), 256, [buffer, n, 0.5]))
    assert np.array_equal(run.outputs[0], np.arange(500) + 0.5)


def test_a_fold_covers_everything_and_keeps_what_is_watched_private():
    rng = np.random.default_rng(2)
    for _ in range(100):
        size = int(rng.integers(1, 500)) * 16
        watched = rng.integers(0, size, rng.integers(0, 20))
        parts = folding.plan(size, watched, 16, 64)
        assert [part.start for part in parts] == [0, *np.cumsum([part.size for part in parts])[:-1]]
        private = np.repeat([part.is_private for part in parts], [part.size for part in parts])
        assert len(private) == size and private[watched].all()
        assert private.sum() == 16 * len(set(watched // 16))


def test_each_launches_in_order_on_pointers_into_one_buffer():
    kernel = Kernel(
        "__global__ void append(int64_t* digits, int* count, int d) { *digits = *digits * 10 + d; ++*count; }"
    )
    arena = wb.Buffer("int64", 2)
    run = wb.run(wb.Launch(kernel, 1, 1, [arena, arena.at(8, "int32"), wb.Each([3, 1, 2])]))
    assert run.outputs[0].tolist() == [312, 3]


def test_bfloat16_rounds_as_torch_does():
    values = np.random.default_rng(3).standard_normal(5000).astype("float32") * 1000
    rounded = dtypes.decode(dtypes.encode(values, "bfloat16"), "bfloat16")
    assert np.array_equal(rounded, torch.tensor(values).bfloat16().float().numpy())


@pytest.mark.parametrize("dtype", dtypes.INTEGERS)
def test_an_integer_is_stored_exactly_or_refused(dtype):
    low, high = dtypes.limits(dtype)
    assert dtypes.encode([low, high], dtype).tolist() == [low, high]
    for bad in (low - 1, high + 1, 0.5, float("nan"), "1", None):
        with pytest.raises(InputError):
            dtypes.encode(bad, dtype)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"args": [wb.Buffer("float32", 4), 4]}, "takes 3 arguments, but got 2"),
        (
            {"args": [wb.Buffer("int32", 4), 4, 1]},
            "Argument 1 of cell is float32\\*, but the buffer holds int32",
        ),
        ({"args": [np.zeros(4), 4, 1]}, "is float32\\*, but the array holds float64"),
        ({"args": [[0, 0], 4, 1]}, "not a number, a buffer, a NumPy array"),
        ({"args": [0, 4, 1]}, "needs a buffer or an array"),
        ({"args": [wb.Buffer("float32", 4), 2**63, 1]}, "Argument 2 .* does not fit int64"),
        ({"args": [wb.Buffer("float32", 4), 4.5, 1]}, "4.5 is not whole"),
        ({"args": [wb.Buffer("float32", 4), "4", 1]}, "not a number"),
        ({"args": [wb.Buffer("float32", 4, watch=[4]), 4, 1]}, "4 is outside 0 to 3"),
        ({"args": [wb.Buffer("float32", 4, [1, 2]), 4, 1]}, "fill has shape"),
        ({"args": [wb.Buffer("float32", 2**30), 4, 1]}, "Name fewer with watch"),
        ({"args": [wb.Buffer("float32", 2**70, watch=[]), 4, 1]}, "may span 8 TiB"),
        ({"grid": -1}, "whole number"),
        ({"grid": 4 / 2}, "whole number"),
        ({"grid": 2**31}, "grid.x is 2147483648"),
        ({"grid": (1, 65536)}, "grid.y is 65536"),
        ({"block": (64, 32)}, "2048 threads"),
        ({"grid": 2**31 - 1, "block": 1024}, "Choose some blocks"),
        ({"blocks": [1]}, "Block 1 is outside"),
        ({"name": "fil"}, "It has fill"),
    ],
)
def test_a_bad_launch_is_explained(on_cpu, change, told):
    good = wb.Launch(FILL, 1, 4, [wb.Buffer("float32", 4), 4, 1])
    with pytest.raises(InputError, match=told):
        wb.run(replace(good, **change))
    assert wb.run(good).outputs[0].tolist() == [1] * 4


def test_an_unchecked_launch_past_a_limit_runs_nothing(on_cpu):
    run = wb.run(wb.Launch(FILL, (1, 65536), 4, [wb.Buffer("float32", 4, 5), 4, 1], check=False))
    assert run.outputs[0].tolist() == [5] * 4
    assert run.error == "CUDA_ERROR_INVALID_VALUE" and "model" in run.where


def test_a_negative_size_is_refused():
    with pytest.raises(InputError, match="0 or more, not -5"):
        wb.Buffer("float32", -5)


def test_an_error_in_a_template_instance_names_the_line():
    kernel = Kernel("template <class T> __global__ void k(T* x) {\n  x[0] = x[1] % 2;\n}", "mine")
    with pytest.raises(CompileError, match="mine, line 2: error"):
        wb.run(wb.Launch(kernel, 1, 1, [wb.Buffer("float32", 2)], name="k<float>"))


def test_kernels_are_found_wherever_they_stand():
    text = """// __global__ void commented() {}
        struct __align__(8) Pair { __device__ int f() { return '}'; } };
        int table[] = {1, 2};
        namespace a::b { namespace { template <class T, int N = 4>
        static __global__ void __launch_bounds__(128) inner(T* x) { if (x) { printf("{"); } } } }
        extern "C" { __global__ void plain() {} }
        extern "C" __global__ void SHOUT(int n = 1'000) {}"""
    found = [(kernel.name, kernel.is_template) for kernel in source.kernels(text)]
    assert found == [("a::b::inner", True), ("plain", False), ("SHOUT", False)]


def test_preparing_source_never_moves_a_line():
    pieces = [
        "{",
        "}",
        ";",
        "\n",
        "(",
        ")",
        "/*",
        "*/",
        "//",
        '"',
        "'",
        "#if 1\n",
        "\\\n",
        "void f()",
        "main(",
    ]
    pieces += [
        "k<<<1,\n1>>>(",
        "asm(",
        "extern\n__shared__ int s[]",
        "#include <vector>\n",
        "__global__ ",
        "namespace ",
    ]
    rng = random.Random(4)
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 25)))
        assert source.for_cpu(text).count("\n") == text.count("\n"), text


def test_host_functions_take_and_give_back_values(capsys):
    code = HostCode("""
        Error halve(const char* name, const int64_t* in, int count, double* out) {
            if (!count) return error("%s is empty", name);
            for (int i = 0; i < count; ++i) out[i] = in[i] / 2.0;
            return ok;
        }
        template <class T> T twice(T x) { printf("hello"); return 2 * x; }""")
    out = np.zeros(2)
    assert code.halve("sizes", [1, -3], 2, out) is None and out.tolist() == [0.5, -1.5]
    with pytest.raises(RuntimeError, match=r"^größe is empty$"):
        code.halve("größe", [], 0, out)
    assert code["twice<uint64_t>"](2**63 - 1) == 2**64 - 2
    assert capsys.readouterr().out == "hello"
    with pytest.raises(AttributeError, match="It has: halve, twice"):
        code.half()


def test_host_code_has_min_and_max_unless_it_defines_its_own():
    assert HostCode("int64_t f(int64_t a) { return min(max(a, 0), 9) + std::min(1, 2); }").f(2**40) == 10
    assert HostCode("int min(int a, int b) { return 7; }").min(1, 2) == 7


def test_shared_memory_that_no_gpu_has_is_refused(on_cpu):
    source = "__global__ void k(int* x) {\n  __shared__ int staged[1000000];  // room for all\n}"
    with pytest.raises(wb.WorkbookError, match=r"line 2: .*no GPU has this much shared memory"):
        wb.run(wb.Launch(Kernel(source), 1, 1, [wb.Buffer("int32", 1)]))

"""Where C++ on a CPU would differ from CUDA, the CPU gives CUDA's answer or an error.

With a card, the answers are asked of CUDA itself.
"""

import math
from dataclasses import replace

import numpy as np
import pytest

import workbook as wb
from truesize.engine import device
from truesize.engine.cpu.backend import Cpu
from truesize.errors import CompileError, InputError, ResultWarning

WARPS = wb.Kernel("""#include <cooperative_groups.h>
__device__ void last_warp(volatile int* s, int t) {
    s[t] += s[t + 32]; s[t] += s[t + 16]; s[t] += s[t + 8];
    s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1];
}
__global__ void warps(int* out, int which) {
    __shared__ int s[256], lock;
    volatile int* v = s;
    const int t = threadIdx.x;
    s[t] = 1, lock = 0;
    __syncthreads();
    if (which == 0) {
        int first;
        if (t % 32 == 0) first = atomicAdd(out + 256, 32);
        out[t] = __shfl_sync(~0u, first, 0) + t % 32;
    } else if (which == 1) {
        auto group = cooperative_groups::coalesced_threads();
        int first;
        if (group.thread_rank() == 0) first = atomicAdd(out + 256, group.size());
        out[t] = group.shfl(first, 0) + group.thread_rank();
    } else if (which == 2) {
        for (int half = 128; half > 32; half /= 2) {
            if (t < half) s[t] += s[t + half];
            __syncthreads();
        }
        if (t < 32) last_warp(s, t);
        if (t == 0) out[256] = s[0];
    } else if (which == 3) {  // a scan in which idle lanes would run ahead
        for (int gap = 1; gap < 32; gap *= 2)
            if ((t + 1) % (2 * gap) == 0) v[t] += v[t - gap];
        for (int gap = 8; gap; gap /= 2)
            if ((t + 1) % (2 * gap) == gap && t % 32 > gap) v[t] += v[t - gap];
        out[t] = v[t];
    } else if (which == 4) {
        while (atomicCAS(&lock, 0, 1)) {}
        v[0] = v[0] + 1;
        atomicExch(&lock, 0);
        __syncthreads();
        out[256] = s[0];
    } else {
        if (t == 0) while (v[255] != 2 || v[1] != 2) {}
        v[t] = 2;
        out[t] = v[t];
    }
}""")


@pytest.mark.parametrize(
    ("which", "each", "total"),
    [
        pytest.param(0, np.arange(256), 256, id="a shuffle of a variable that one lane sets"),
        pytest.param(1, np.arange(256), 256, id="the same in a coalesced group"),
        pytest.param(2, 0, 256, id="the volatile reduction"),
        pytest.param(3, np.arange(256) % 32 + 1, 0, id="a volatile scan"),
        pytest.param(4, 0, 257, id="a lock around volatile memory"),
        pytest.param(5, 2, 0, id="a wait for later threads"),
    ],
)
def test_lanes_work_together(which, each, total):
    out = np.zeros(257, "int32")
    wb.run(wb.Launch(WARPS, 1, 256, [out, which]))
    if which < 2:  # the warps take their tickets in any order
        out[:256].sort()
    assert (out[:256] == each).all() and out[256] == total


def ptx_cast(x, source, dtype):
    """cvt.rzi, which NVRTC follows with a truncation for types narrower than 32 bits."""
    bits = np.iinfo(dtype).bits
    wide = np.iinfo(dtype.replace(str(bits), str(max(bits, 32))))
    if math.isnan(x):
        value = 2 ** (wide.bits - 1) if source == "double" or bits == 64 else 0
    else:
        value = math.trunc(min(max(x, wide.min), wide.max))
    return (value - np.iinfo(dtype).min) % 2**bits + np.iinfo(dtype).min


def test_casts_saturate_and_shifts_clamp_as_in_ptx():
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    casts = [(source, dtype) for source in ("float", "double") for dtype in integers]
    shifts = {
        "uint32_t(a) << s": lambda a, s: (a << min(s, 32)) % 2**32,
        "uint32_t(a) >> s": lambda a, s: a % 2**32 >> min(s, 32),
        "int(a) >> s": lambda a, s: (a + 2**31) % 2**32 - 2**31 >> min(s, 32),
        "a << s": lambda a, s: a << min(s, 64),
        "a >> s": lambda a, s: a >> min(s, 64),
        "uint64_t(a) >> s": lambda a, s: a % 2**64 >> min(s, 64),
        "(1u << s) - 1": lambda a, s: 2 ** min(s, 32) - 1,
        "lroundf(3e30f + s)": lambda a, s: 2**63 - 1,
        "llrint(2.5 + (s & 0))": lambda a, s: 2,
        "(int)3e9f": lambda a, s: 2**31 - 1,
        "(unsigned)-1.5f": lambda a, s: 0,
    }
    expressions = [f"({dtype}_t)({source})x" for source, dtype in casts] + list(shifts)
    kernel = wb.Kernel(f"""__global__ void k(uint64_t* out, float* xs, int64_t* as, int* ss) {{
        const float x = xs[threadIdx.x];
        const int64_t a = as[threadIdx.x];
        const int s = ss[threadIdx.x];
        out += threadIdx.x * {len(expressions)};
        {" ".join(f"*out++ = {expression};" for expression in expressions)}
    }}""")
    rng = np.random.default_rng(0)
    xs = (rng.choice([-1, 1], 300) * 2 ** rng.uniform(-2, 70, 300)).astype("float32")
    xs[:7] = [np.nan, np.inf, -np.inf, 3e9, -1.5, 2**31, 2**63]
    numbers, counts = rng.integers(-(2**63), 2**63, 300), rng.integers(-3, 70, 300, "int32")
    out = np.zeros((300, len(expressions)), "uint64")
    wb.run(wb.Launch(kernel, 1, 300, [out, xs, numbers, counts]))
    for got, x, a, s in zip(out.tolist(), xs.tolist(), numbers.tolist(), counts.tolist(), strict=True):
        wanted = [ptx_cast(x, *cast) for cast in casts] + [shift(a, s % 2**32) for shift in shifts.values()]
        assert got == [value % 2**64 for value in wanted], (x, a, s)


MEMORY = wb.Kernel("""__global__ void memory(float* x, int which, int at) {
    __shared__ float fixed[64];
    extern __shared__ float sized[];
    const int t = threadIdx.x;
    float unset;
    if (at == 1000) unset = 0;
    if (which == 0) x[at] = 1;
    if (which == 1) fixed[at] = 1;
    if (which == 2) sized[at] = 1;
    if (which == 3) *(float4*)(x + at) = *(float4*)x;
    if (which == 4) x[0] = fixed[t], x[1] = sized[t], x[2] = x[at], x[3] = unset, fixed[t] = sized[t] = 0;
    if (which == 5) { float local[4] = {x[0], x[1], x[2], x[3]}; x[0] = local[at]; }
    __syncthreads();
    if (which == 1) x[0] = fixed[at % 64];
}""")


@pytest.mark.parametrize(
    ("which", "good", "bad", "told"),
    [
        (0, 9, 10, "to element 10 of argument 1, which has 10 elements"),
        (0, 0, -1, "to element -1 of argument 1"),
        (1, 63, 64, "past the end of a __shared__ array of 256 bytes"),
        (5, 3, 4, "outside one of its own arrays"),
        (2, 15, 16, "shared_bytes is only 64"),
        (3, 4, 5, r"(?s)Misaligned address.*16 bytes.*thread \(0, 0, 0\)"),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_near_miss_is_an_error(which, good, bad, told):
    def run(at):
        wb.run(wb.Launch(MEMORY, 1, 1, [wb.Buffer("float32", 10), which, at], shared_bytes=64))

    with pytest.raises(wb.Crash, match=told):
        run(bad)
    run(good)


@pytest.mark.usefixtures("on_cpu")
def test_unset_memory_is_junk_in_every_block():
    with pytest.warns(ResultWarning, match="Nothing has set"):
        [x] = wb.run(wb.Launch(MEMORY, 2, 1, [wb.Buffer("float32", 10), 4, 10], shared_bytes=64)).outputs
    assert (x[:3] > 1e38).all() and np.isnan(x[3])


def test_dynamic_shared_memory_needs_its_size():
    with pytest.raises(InputError, match="shared_bytes="):
        wb.run(wb.Launch(MEMORY, 1, 1, [wb.Buffer("float32", 10), 0, 0]))
    beside = replace(MEMORY, source=MEMORY.source + "__global__ void plain(float* x) { *x = 1; }")
    assert wb.run(wb.Launch(beside, 1, 1, [wb.Buffer("float32", 1)], name="plain")).outputs[0] == 1


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("__device__ int f(int a) { if (a) return 1; }", "can reach its end with no return"),
        ("__device__ unsigned f() { return (1u << 32) - 1; }", "shift count >= width"),
        (
            "__device__ void f(float* x) { float sum; for (int i = 0; i < 3; ++i) sum += x[i]; }",
            "uninitialized",
        ),
        ("__device__ void f() { __shared__ int count = 0; }", "cannot have an initial value"),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_code_with_no_defined_result_does_not_compile(line, told):
    with pytest.raises(CompileError, match=f"mine, line 2: error: .*{told}"):
        device.compile_code(wb.Kernel(f"\n{line}", "mine"))


COUNTING = """__device__ unsigned long long total = 5;
__global__ void add(int n) { atomicAdd(&total, (unsigned long long)n); }
__global__ void get(uint64_t* out) { *out = total; }"""


def test_the_kernels_of_a_cell_share_its_device_variables():
    def total(kernel):
        return wb.run(wb.Launch(kernel, 1, 1, [wb.Buffer("uint64", 1)], name="get")).outputs[0][0]

    kernel = wb.Kernel(COUNTING)
    wb.run(wb.Launch(kernel, 2, 3, [10], name="add"))
    assert (total(kernel), total(wb.Kernel(COUNTING))) == (65, 5)
    wb.run(wb.Launch(kernel, 1, 1, [1], name="add"))
    assert total(kernel) == 66


# Block 0 works until the other cores are called in. Then block 1 waits for a later one, so that
# two cores really are at work together.
TOGETHER = wb.Kernel("""#include <cuda_fp16.h>
#include <cuda/atomic>
__device__ unsigned arrived;
__global__ void together(int* counts, double* sum, half* halves, int64_t* own, int64_t turns, int bad_from) {
    __shared__ int mine;
    const int b = blockIdx.x;
    if (b == 0) {
        uint64_t hash = 1;
        for (int64_t i = 0; i < turns; ++i) hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15;
        own[0] = hash == 0;
        return;
    }
    if (b >= bad_from) own[1ll << 31] = 0;
    mine = b;
    atomicAdd(&arrived, 1);
    if (b == 1) while (atomicAdd(&arrived, 0) < 2) {}
    for (int i = 0; i < 20000; ++i) {
        atomicAdd(counts, 1), atomicAdd(sum, 1.0);
        cuda::atomic_ref<int>(counts[1]) += 1;
    }
    atomicAdd(halves, half(1));
    own[b] = *(volatile int*)&mine;
}""")


def run_together(bad_from):
    buffers = [wb.Buffer(*kind) for kind in [("int32", 2), ("float64", 1), ("float16", 1), ("int64", 41)]]
    launch = wb.Launch(replace(TOGETHER), 41, 1, [*buffers, 2 * 10**8, bad_from])
    return Cpu(device.cpu_worker, cores=3).run(launch).outputs


def test_cores_share_a_grid_and_its_atomics_but_not_shared_memory():
    counts, total, halves, own = run_together(bad_from=99)
    assert [*counts, *total, *halves] == [800_000, 800_000, 800_000, 40]
    assert own.tolist() == list(range(41))


def test_of_several_cores_that_crash_the_earliest_block_is_named():
    with pytest.raises(wb.Crash, match=r"block \(7, 0, 0\)"):
        run_together(bad_from=7)

"""What depends on the order of threads, or on a value that was made up, is told. Sound code is silent."""
# ruff: noqa: E501 (each kernel is easier to read on one line)

import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest

import workbook as wb
from tests.support import standin
from truesize.engine import device, folding
from truesize.engine.cpu.backend import Cpu
from truesize.errors import ResultWarning

HUGE = folding.FOLD_ABOVE_BYTES // 4 + 1024

PRELUDE = """#include <cooperative_groups.h>
#include <cuda_fp16.h>
__device__ unsigned tickets, lock, total;
__constant__ int unset[2], zeros[2] = {0}, given[2] = {1, 2};
struct Padded { int a; double b; };
__device__ void wait() { __syncthreads(); }
__device__ void put(int* at, int value) { *at = value; }
__device__ void add(int* at, int value) { *at += value; }
__device__ int warp_sum(int v, int lanes) { for (int d = lanes / 2; d; d /= 2) v += __shfl_down_sync(~0u, v, d); return v; }
__global__ void k(int* x, int which) {
    __shared__ int s[128];
    const int t = threadIdx.x, b = blockIdx.x, i = b * blockDim.x + t;
    volatile int* v = s;
"""
LAST_BLOCK = """if (!t) { x[b] = b + 1; FENCE; s[0] = atomicInc(&tickets, 3) == 3; } __syncthreads();
    if (s[0] && t < 4) x[8 + t] = x[t];"""
WARP_TREE = "s[t] = t; __syncthreads(); if (t < 32) for (int d = 32; d; d /= 2) { STEP } if (!t) x[b] = s[0];"

SOUND = {
    "equal values": "x[0] = 7; s[0] = 3; x[1 + i] = s[0];",
    "atomics": "if (!t) s[0] = 0; __syncthreads(); atomicAdd(s, 1); __syncthreads(); atomicMax(x, s[0]);",
    "atomics on a struct": "atomicAdd((half2*)x, make_half2(1, 2));",
    "a loop on atomicCAS": "int old = *x, seen; do { seen = old; old = atomicCAS(x, seen, seen + 3); } while (old != seen);",
    "a last block": LAST_BLOCK.replace("FENCE", "__threadfence()"),
    "a counter reset by the last": "if (!t && atomicAdd(x, 1) == 3) *x = 0;",
    "a lock": "if (!t) { while (atomicCAS(&lock, 0, 1)); ++*x; __threadfence(); atomicExch(&lock, 0); }",
    "__syncwarp": WARP_TREE.replace("STEP", "int a = s[t] + s[t + d]; __syncwarp(); s[t] = a; __syncwarp();"),
    "a volatile warp": WARP_TREE.replace("STEP", "v[t] += v[t + d];"),
    "a volatile flag": "if (!t) v[0] = 0; __syncthreads(); if (t == 127) v[0] = 1; if (!t) while (!v[0]);",
    "a tile's barrier": "s[t] = t; using namespace cooperative_groups; tiled_partition<8>(this_thread_block()).sync(); x[i] = s[t ^ 7];",
    "neighbouring bytes": "((char*)x)[i] = t; ((short*)s)[t] = t; __syncthreads(); x[512 + i] = s[t / 2];",
    "an early return": "if (t >= 40) { put(x + i, 1); return; } s[t] = t; wait(); put(x + i, s[39 - t]);",
    "a barrier in a whole block's branch": "if (b % 2) wait(); else __syncthreads(); x[i] = 1;",
    "an absent lane's value, dropped": "if (t >= 20) return; int o = __shfl_down_sync(~0u, t, 4); x[i] = t < 16 ? o : 0;",
    "half a warp's sum": "if (t >= 16) return; int sum = warp_sum(t, 16); if (!t) x[b] = sum;",
    "unset words, dropped": "if (t < 8) s[t] = t; __syncthreads(); int mine = s[t]; if (t < 8) x[i] = mine;",
    "padding": "Padded* p = (Padded*)s; if (!t) { p->a = 1; p->b = 2; ((Padded*)x)[b] = *p; }",
    "constants with initialisers": "x[i] = zeros[1] + given[1];",
}
TOLD = {
    "a plain sum": ("*x += 1;", "race: thread 0 of block 0 writes element 0 of argument 1.*atomicAdd"),
    "a sum between blocks": ("if (!t) *x += 1;", "thread 0 of block 0 writes.*thread 0 of block 1 reads"),
    "different values": ("x[t] = b + 1;", "block 0 writes.*block 1 writes"),
    "a later block's element": ("if (i < 511) x[i] = x[i + 1] + 1;", "thread 0 of block 0 reads.*thread 1 "),
    "a __device__ variable": ("total += 4;", "__device__ `total`"),
    "no barrier": ("s[t] = t; if (t) x[i] = s[t - 1];", "byte 0 of __shared__ `s`.*__syncthreads"),
    "a read before the write": ("s[t] = t; x[i] = s[t ^ 1];", "race: thread 0 .* reads.*thread 1 .* writes"),
    "no second barrier": (
        "s[t] = t; __syncthreads(); x[i] = s[127]; s[t] = 0;",
        "reads byte 508.*127 of block 0 writes",
    ),
    "a reset beside atomics": ("if (!i) *x = 0; atomicAdd(x, 1);", "writes.*atomically changes"),
    "a read beside atomics": ("atomicAdd(x, 1); if (i == 511) x[1] = *x;", "atomically changes.*reads"),
    "no fence": (LAST_BLOCK.replace("FENCE", ""), "race"),
    "too narrow a fence": (LAST_BLOCK.replace("FENCE", "__threadfence_block()"), "race"),
    "a warp without volatile": (WARP_TREE.replace("STEP", "s[t] += s[t + d];"), "race"),
    "__syncwarp between warps": ("s[t] = t; __syncwarp(); x[i] = s[t % 32];", "thread 32 of block 0 reads"),
    "a volatile sum": ("if (!t) s[0] = 0; __syncthreads(); if (t < 32) v[0] += 1;", "race"),
    "volatile between warps": (
        "s[t] = t; __syncthreads(); for (int d = 64; d; d /= 2) if (t < d) v[t] += v[t + d];",
        "race",
    ),
    "a volatile read of another warp's": ("v[t] = t; if (t == 127) put(x + b, v[0]);", "race"),
    "a vector": ("if (t < 2) ((int4*)x)[b] = make_int4(0, 0, t + 1, 0);", "element 2 "),
    "memset": ("if (t < 2) memset(x + 4 * b, t, 16);", "race"),
    "through a pointer to a function": ("(b ? put : add)(x, 1);", "line 8.*line 8"),
    "two barriers": ("if (t % 2) wait(); else wait();", "Only some threads.*thread 0 .*thread 1 "),
    "round a barrier": ("if (t < 100) __syncthreads(); x[i] = 1;", "Only some threads.*goes round"),
    "an absent lane": (
        "if (t >= 20) return; int sum = warp_sum(t, 32); if (!t) x[b] = sum;",
        "on line 9.*asks for lane 20",
    ),
    "unset shared memory": (
        "atomicAdd(s, 1); __syncthreads(); if (!t) x[b] = s[0];",
        "Nothing has set byte 0 of __shared__",
    ),
    "what another block set": (
        "if (!i) s[0] = 1; __syncthreads(); if (s[0] == 1) x[i] = 1;",
        "Nothing has set.*block 1",
    ),
    "an unset constant": ("x[i] = max(unset[1], 0);", "byte 4 of __constant__ `unset`.*constants="),
}
BODIES = [*SOUND.values(), *(body for body, _ in TOLD.values())]
# One kernel holds them all, since a compile costs far more than a launch.
ALL = wb.Kernel(PRELUDE + "".join(f"if (which == {n}) {{ {body} }}\n" for n, body in enumerate(BODIES)) + "}")


def launch_of(body):
    return wb.Launch(ALL, 4, 128, [wb.Buffer("int32", 1024), BODIES.index(body)])


def doubt_of(launch):
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always", ResultWarning)
        run = wb.run(launch, "cpu")
    assert [str(each.message) for each in told] == ([run.doubt] if run.doubt else [])
    assert run.where.endswith("not to be trusted") == bool(run.doubt)
    return run.doubt


@pytest.mark.parametrize("name", SOUND)
def test_sound_code_is_silent(name):
    assert doubt_of(launch_of(SOUND[name])) == ""


@pytest.mark.parametrize("name", TOLD)
def test_a_fault_is_told(name):
    body, words = TOLD[name]
    with pytest.warns(ResultWarning, match=words):
        wb.run(launch_of(body), "cpu")


@pytest.mark.parametrize("body", BODIES[::3])
def test_a_look_changes_no_result(body):
    seen, unseen = (Cpu(device.cpu_worker, looks=looks).run(launch_of(body)) for looks in (True, False))
    assert np.array_equal(seen.outputs[0], unseen.outputs[0])


def test_a_finding_names_both_lines_and_both_threads(tmp_path):
    (tmp_path / "mine.cuh").write_text("\n__device__ int get(int* at) { return *at; }")
    (tmp_path / "k.cu").write_text("""#include "mine.cuh"
    __global__ void k(int* x) {
        if (threadIdx.y == 1 && threadIdx.x == 2) x[5] = 1;
        if (threadIdx.y == 3 && threadIdx.x == 0) x[0] = get(x + 5);
    }""")
    assert doubt_of(wb.Launch(wb.Kernel(tmp_path / "k.cu"), 1, (4, 4), [np.zeros(8, "int32")])).startswith(
        "There is a race: thread (2, 1) of block 0 writes element 5 of argument 1 on line 3, "
        "and thread (0, 3) of block 0 reads it on line 2 of mine.cuh."
    )


SAMPLED = wb.Kernel("""__global__ void k(int* x, int64_t from, int64_t turns) {
    if (blockIdx.x >= from) for (int64_t i = 0; i < turns; ++i) *x += 1;
}""")


@pytest.mark.parametrize(("grid", "first", "turns"), [(10**5, 10**5 - 1, 1), (1, 0, 10**7)])
def test_the_end_of_a_large_grid_and_the_second_of_two_long_threads_are_seen(grid, first, turns):
    assert "race" in doubt_of(wb.Launch(SAMPLED, grid, 2, [wb.Buffer("int32", 1), first, turns]))


def test_one_launch_of_an_each_comes_before_the_next():
    assert not doubt_of(wb.Launch(SAMPLED, 1, 1, [wb.Buffer("int32", 1), 0, wb.Each([1, 1, 1])]))
    assert doubt_of(wb.Launch(SAMPLED, 2, 1, [wb.Buffer("int32", 1), wb.Each([1, 0]), 1]))


def test_a_launch_prints_and_counts_once(capsys):
    kernel = wb.Kernel("""__device__ int launches;
    __global__ void k(int* x, float* y) { printf("once"); x[0] = ++launches; x[1] += 1; modff(*y + 1, y); }""")
    for count in (1, 2):
        run = wb.run(
            wb.Launch(kernel, 1, 1, [wb.Buffer("int32", HUGE, 1, [0, 1]), wb.Buffer("float32", 1)]), "cpu"
        )
        assert [output.tolist() for output in run.outputs] == [[count, 2], [1]]
        assert capsys.readouterr().out == "once"


@pytest.mark.slow
def test_the_copy_follows_much_of_cpp():
    kernel = wb.Kernel("""#include <cuda/atomic>
    #include <cuda_fp16.h>
    struct Bump { __device__ Bump(int& at); };
    Bump::Bump(int& at) { at += 1; }
    struct Base { __device__ virtual int get() const { return 1; } };
    struct Big : Base { int a[9] = {2}; unsigned bits : 3; __device__ int get() const override { return a[0]; } };
    __device__ Big twice(Big big) { big.a[0] *= 2, big.bits = 1; return big; }
    __device__ float2 pair(int a, ...) { return {float(a), 0}; }
    __device__ int größe(bool b) { switch (b + threadIdx.y) { case 0: return 5; case 7: return 1; default: return 6; } }
    __device__ cuda::atomic<int, cuda::thread_scope_device> count;
    __global__ void k(int* x, int step) {
        int* mine = x + step * threadIdx.x;
        const Big big = twice(Big());
        const Base& base = big;
        int sized[step + 1], old = 0;
        asm volatile("" : "+r"(old) :: "memory");
        __atomic_compare_exchange_n(x + 2, &old, 1, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
        __atomic_store_n(x + 3, __atomic_load_n(x + 2, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
        __atomic_fetch_add(x + 4, 1, __ATOMIC_RELAXED), ++count;
        sized[step] = [&] { return base.get() + größe(step && old < 9) + lroundf(pair(1, 2.0).x); }();
        Bump bump(*mine);
        *mine += sized[step] + int(__int128(step) << 70 >> 70) + __half2int_rn(__half(1.0f) + __half(1.0f));
    }""")
    x = np.zeros(5, "int32")
    assert not doubt_of(wb.Launch(kernel, 1, 2, [x, 1])) and x.tolist() == [15, 15, 1, 1, 2]
    assert "on line 4" in doubt_of(wb.Launch(kernel, 1, 2, [x, 0]))


def test_a_helper_in_two_branches_sees_only_its_own_lanes():
    kernel = wb.Kernel("""#include <cooperative_groups.h>
    __device__ int inner() { return cooperative_groups::coalesced_threads().size(); }
    __device__ int outer() { return 100 * __popc(__activemask()) + inner(); }
    __global__ void k(int* x) { if (threadIdx.x % 4) x[threadIdx.x] = outer(); else x[threadIdx.x] = -outer(); }""")
    run = wb.run(wb.Launch(kernel, 1, 64, [wb.Buffer("int32", 64)]), "cpu")
    assert run.outputs[0].tolist() == [-808, 2424, 2424, 2424] * 16


MAP = wb.Kernel("""__global__ void k(const int* x, int* y, int64_t n, int which) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (which == 0) y[i] = 2 * x[i];
    if (which == 1) y[i] = x[i] > 5 ? x[i] : 0;
    if (which == 2) y[i] = x[n - 1 - i];
    if (which == 3 && x[i] == 777) y[0] = 1;
}""")


@pytest.mark.parametrize(
    ("which", "watch", "blocks", "is_doubted"),
    [
        (0, [12_345], None, False),
        (1, [12_345], None, False),
        (1, [12_345], [12_345 // 256], False),
        (0, [12_346], None, True),
        (0, [12_346], [12_345 // 256], True),
        (2, [12_345], None, True),
        (3, [0], None, True),
    ],
)
def test_an_arange_is_doubted_where_an_output_rests_on_its_missing_part(which, watch, blocks, is_doubted):
    args = [wb.Buffer("int32", HUGE, "arange", [12_345]), wb.Buffer("int32", HUGE, 0, watch), HUGE, which]
    assert ('"arange"' in doubt_of(wb.Launch(MAP, HUGE // 256, 256, args, blocks=blocks))) == is_doubted


@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages exist only on Linux")
def test_a_gpu_run_is_doubted_in_the_same_words():
    racing = wb.Launch(SAMPLED, 2, 2, [wb.Buffer("int32", 1), 0, 1])
    with standin.as_the_card(), pytest.warns(ResultWarning, match="race"):
        run = wb.run(racing)
    assert "CPU" not in run.where and run.doubt == doubt_of(racing)


def test_what_only_the_gpu_holds_makes_no_finding():
    kernel = wb.Kernel("""__device__ int places[2];  // which an earlier launch may have filled
    __global__ void scatter(int* x) { x[places[threadIdx.x]] = threadIdx.x + 1; }""")
    launch = wb.Launch(kernel, 1, 2, [wb.Buffer("int32", 2)])
    assert doubt_of(launch) and not Cpu(device.cpu_worker).doubt_for_gpu(launch)


def test_a_look_does_not_overflow_the_stack_where_the_kernel_would_not():
    kernel = wb.Kernel("""__device__ int depth(int n) { return n ? 1 + depth(n - 1) : 0; }
    __device__ int roomy() { int unused[100000]; unused[0] = 5; return unused[0]; }
    __global__ void k(int* x) { x[threadIdx.x] = threadIdx.x ? depth(100000) : roomy(); }""")
    assert wb.run(wb.Launch(kernel, 1, 2, [wb.Buffer("int32", 2)]), "cpu").outputs[0].tolist() == [5, 100000]


def test_a_constant_that_the_launch_gives_is_set():
    assert not doubt_of(replace(launch_of(TOLD["an unset constant"][0]), constants={"unset": [0, 0]}))


def test_the_stated_number_of_separate_places_can_be_watched():
    def run(places):
        buffer = wb.Buffer("uint8", 2**32, 0, (1 + np.arange(places)) * 2**17)
        return wb.run(wb.Launch(wb.Kernel("__global__ void k(uint8_t* x) {}"), 1, 1, [buffer]), "cpu")

    assert run(folding.STRETCH_LIMIT).outputs[0].size == folding.STRETCH_LIMIT
    with pytest.raises(wb.WorkbookError, match="16,384 separate places"):
        run(folding.STRETCH_LIMIT + 1)

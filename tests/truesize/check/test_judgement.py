"""Which wraps are faults and which are meant. Every case is a function of one kernel, to share a compile."""

import random

import pytest

import workbook as wb
from truesize.check.cuda.plan import Plan
from truesize.check.cuda.plan_subject import check
from truesize.check.options import Options

HELPERS = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cooperative_groups.h>
#include <curand_kernel.h>
unsigned flat(unsigned block, unsigned threads) { return block * threads; }
unsigned block_number() { return blockIdx.x; }
unsigned absorb(unsigned h, unsigned c) { return h * 31 + c; }
void advance(unsigned& state) { state = state * 69069 + 1; }
unsigned universal(unsigned a, unsigned key, unsigned p) { return (a * key + 7) % p; }
#define B blockIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)"""
PARAMETERS = (
    "char* x, float* f, unsigned* u, __half* h, const unsigned* keys, int64_t n, unsigned seed, uint64_t big"
)
THREADS = 4

# The body, the last n at which it is right, and part of the verdict one later. The block's index is n too.
FAULTS = [
    ("x[__umul24(B, 32)] = 1;", 2**24 - 1, "24-bit"),
    ("x[__mul24(3, int(n))] = 1;", 2**23 - 1, "24-bit"),
    ("x[__umul24(B, 1024)] = 1;", 2**22 - 1, "wraps to 0"),
    ("x[__umulhi(B * 8, 0xaaaaaaab) >> 1] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__brev(I)] = 1;", 2**30 - 1, "wraps to 0"),
    ("x[__clz(unsigned(n) * unsigned(n))] = 1;", 2**16 - 1, "wraps to 0"),
    ("x[__uhadd(B * 8, 2)] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__funnelshift_r(B * 8, 0, 2)] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__vimax3_u32(B * 8, 2, 3)] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__shfl_sync(15, B * 8, 0)] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__reduce_add_sync(15, B * 8 / 4)] = 1;", 2**29 - 1, "wraps to 0"),
    ("x[__double2int_rd(n * 2.0)] = 1;", 2**30 - 1, "does not fit"),
    ("atomicAdd(u, B * 8);", 2**29 - 1, "is stored"),
    ("x[__half2int_rz(__int2half_rn(n))] = 1;", 2048, "through a half"),
    ("__half at = __float2half(n); x[int(float(at + __half(0)))] = 1;", 2048, "through a half"),
    ("__nv_bfloat16 at = int(n); x[int(at)] = 1;", 256, "through a bfloat16"),
    ("x[int(__floats2half2_rn(1, n).y)] = 1;", 2048, "through a half"),
    ("double at = n; float cut = at; x[int(cut)] = 1;", 2**24, "through a float"),
    ("unsigned m = n; f[0] /= m * m;", 2**16 - 1, "is stored"),
    ("unsigned m = n; f[0] *= rsqrtf(m * m);", 2**16 - 1, "is stored"),
    ("unsigned m = n; f[0] = __fdividef(1, m * m);", 2**16 - 1, "is stored"),
    ("unsigned m = n; h[0] = __hdiv(h[0], __uint2half_rn(m * m));", 2**16 - 1, "is stored"),
    ("unsigned m = n; if (0.5f * (m * m) > 9) x[0] = 1;", 2**16 - 1, "decides a comparison"),
    ("unsigned sum = 0; for (int k = 0; k < 4; ++k) sum += keys[B]; f[0] = sum;", 2**30 - 1, "is stored"),
    ("f[0] /= uint16_t(n);", 2**16 - 1, "is stored"),
    ("switch (int(float(n))) { case 0: x[0] = 1; }", 2**24, "decides"),
    ("if (threadIdx.x * unsigned(n) / 256 < big) x[0] = 1;", (2**32 - 1) // 3, "decides"),
    ("unsigned m = n; u[0] = m * m;", 2**16 - 1, "is stored"),
    ("switch (B * 64 >> 26) { case 0: x[0] = 1; break; case 1: x[1] = 1; }", 2**26 - 1, "decides"),
    ("if (B * 64 >> 26 == 0) x[0] = 1;", 2**26 - 1, "decides"),
    ("if (!(B * 64 / 1000)) x[0] = 1;", 2**26 - 1, "decides"),
    ("x[B * 64 >> 26 & 255] = 1;", 2**26 - 1, "becomes an address"),
    ("x[I ^ 1] = 1;", 2**30 - 1, "becomes an address"),
    ("x[B * 1050625u] = 1;", 4088, "4089 * 1050625"),
    ("x[B * 1050625u / 4] = 1;", 4088, "4089 * 1050625"),
    ("x[B * 1050625u / 1025] = 1;", 4088, "4089 * 1050625"),
    ("unsigned at = uint64_t(B) * 1050625; x[at] = 1;", 4088, "does not fit"),
    ("int at = B * 1050625u; x[at] = 1;", 2044, "does not fit a signed"),
    ("size_t at = B * 135005697u; if (at < big) x[at + 1] = 1;", 31, "32 * 135005697"),
    ("x[B * 4 + 3000000001u] = 1;", (2**32 - 3000000001) // 4, "becomes an address"),
    ("unsigned at = B; at = at * 999; x[at] = 1;", 4299266, "4299267 * 999"),
    ("unsigned at = B; at += at << 2; x[at] = 1;", (2**32 - 1) // 5, "becomes an address"),
    ("x[B * 43691 >> 16] = 1;", (2**32 - 1) // 43691, "becomes an address"),
    ("unsigned b = B, c = b, at = c * 256; x[at % 1000] = 1;", 2**24 - 1, "wraps to 0"),
    ("x[flat(B, 256) % 1000] = 1;", 2**24 - 1, "wraps to 0"),
    ("x[block_number() * 256 % 1000] = 1;", 2**24 - 1, "wraps to 0"),
    ("x[unsigned(cooperative_groups::this_grid().thread_rank()) % 1000] = 1;", 2**30 - 1, "does not fit"),
]
MEANT = [
    "x[big * n >> 54] = 1;",
    "x[big * (n + B) % 1000] = x[big * n < big];",
    "x[I * seed >> 22] = x[I * seed % 1000];",
    "x[uint64_t(I * seed) * 1000 >> 32] = x[__umulhi(I * seed, 1000)];",
    "f[0] = I * seed * 0x1p-32f;",
    "x[keys[B] * seed < 77] = 1;",
    "x[universal(seed, B, 1009)] = 1;",
    "x[(B * 40503 + 7) % 1000] = x[B * 7919 % 1000] + x[B * 31 % 1000];",
    "u[0] = seed + I, u[1] = I * seed, u[2] = I * 1664525 + 1013904223, u[3] = keys[B] * 1000;",
    "x[uint16_t(B * 2654435761u)] = 1;",
    "x[B * 4 + (B * 2654435761u >> 24)] = 1;",
    "unsigned state = B; advance(state), advance(state); x[state < 5] = 1; f[0] = state;",
    "unsigned hash = B; for (int k = 0; k < 9; ++k) hash = absorb(hash, k); x[hash < 5] = 1;",
    "unsigned sum = 0, base = n; for (int k = 0; k < 9; ++k) sum = sum * base + keys[k]; x[sum < 5] = 1;",
    "unsigned a = B, b; for (int k = 0; k < 9; ++k) b = a * 33, a = b + k; x[a < 5] = 1;",
    "unsigned hash = (B ^ seed) * 5; hash ^= hash >> 15; x[hash % 1000] = 1; u[0] = hash;",
    "for (unsigned at = seed, end = seed + B; at != end && at - seed < 9; ++at) x[at & 1023] = 1;",
    "unsigned head = seed + B * 4, tail = head - 3; x[head % 1024] = x[head - tail]; u[0] = head - tail;",
    "unsigned low = ~0u, high = 0; if (++low == 0) ++high; x[high] = 1;",
    "f[0] = int8_t(keys[B] & 255) + short(keys[B]) + (int(keys[B] << 28) >> 28);",
    "x[min(__float2int_rn(1e6f * (f[0] + 1e6f)), 9)] = 1;",
    "for (unsigned at = 0x80000000 + B; at > 0; at -= at & -at) x[at] = 1;",
    "unsigned a = keys[B] + 0xfffffff0, b = a + keys[B]; x[(b < a) + (a < keys[B])] = 1;",
    "unsigned s = 0, c = 0; for (int k = 0; k < 40; ++k) s += keys[B + k], c += s < keys[B + k]; x[c] = 1;",
    "unsigned a = keys[B], left = a - keys[4000000000]; x[left > a] = 1;",
    "unsigned a = seed >> 1 | 1; x[(a * (B & 1) + seed) >> 22] = x[a * B < seed];",
    "uint64_t a = big >> 1 | 1; x[(a * (B & 1) + big) >> 54] = 1;",
    "unsigned far = 32 + B % 8; assert(seed >> far == 0 && int(seed) >> far == -1 && !(seed << far & 255));",
    "f[0] = (I * 13 + 5) % 100;",
    "unsigned a = I; a = (a + 0x7ed55d16) + (a << 12); a = (a ^ 0xc761c23c) ^ (a >> 19); f[0] = a;",
    "x[keys[B] << 8 >> 24] = 1;",
    "x[__popc(__ballot_sync(15, 1) << (31 - I % 4))] = x[__popc(unsigned(big))] + x[__ffs(B & -B)];",
    "switch (keys[B] - 'a') { case 0: x[0] = 1; break; case 1: x[1] = 1; }",
    "curandState s; curand_init(big, B, 0, &s); x[int(curand_uniform(&s) * 9)] = x[curand(&s) % 7];",
    "h[0] = __int2half_rn(B), h[1] = f[0] / B, f[1] = B;",
    "x[__half2int_rz(__float2half(f[0] + 5000))] = 1;",
    "x[__half2int_rz(__float2half(9.0f * (B % 5000) / 5000))] = 1;",
    "int slot; if (threadIdx.x == 0) slot = atomicAdd(u, 4); x[__shfl_sync(15, slot, 0)] = 1;",
]
BODIES = [body for body, *_ in FAULTS] + MEANT
ARGUMENTS = "x, f, u, h, keys, n, seed, big"
KERNEL = wb.Kernel(
    "\n".join(
        [
            HELPERS,
            *(f"void case{k}({PARAMETERS}) {{ {body} }}" for k, body in enumerate(BODIES)),
            f"__global__ void k(int which, {PARAMETERS}) {{",
            *(f"if (which == {k}) case{k}({ARGUMENTS});" for k in range(len(BODIES))),
            "}",
        ]
    )
)


def trace(body, n):
    buffers = [
        wb.Buffer("uint8", 2**40),
        *(wb.Buffer(dtype, 4) for dtype in ("float32", "uint32", "float16")),
    ]
    keys = wb.Buffer("uint32", 2**32, "arange")
    args = [BODIES.index(body), *buffers, keys, n, 0xDEADBEEF, 0x9E3779B97F4A7C15]
    return wb.trace(wb.Launch(KERNEL, 2**31 - 1, THREADS, args, blocks=[n]))


@pytest.mark.parametrize(("body", "last_good", "told"), FAULTS)
def test_a_fault_begins_at_its_boundary(body, last_good, told):
    good, bad = trace(body, last_good), trace(body, last_good + 1)
    assert good.right, good.verdict
    assert told in bad.verdict


@pytest.mark.parametrize("body", MEANT)
def test_a_wrap_that_is_meant_stays_silent(body):
    rng = random.Random(0)
    for bits in (6, 18, 26, 29):
        result = trace(body, rng.getrandbits(bits))
        assert result.right, result.verdict


def test_a_hash_may_index_a_table_with_room_for_all_its_values():
    kernel = wb.Kernel("__global__ void k(char* table, unsigned key) { table[key * 2654435761u] = 1; }")
    assert wb.trace(wb.Launch(kernel, 1, 1, [wb.Buffer("uint8", 2**32), 5])).right


STAGED = wb.Kernel("""__global__ void k(int which, int n, int limit) {
    __shared__ float staged[2990];
    const bool fits[] = {n * sizeof(float) <= 12000, (n + 7) / 8 < 376, 1.0f * n * n < 9e6f, n + n <= limit,
                         (n + 999) / 1000 == 3};
    if (fits[which]) staged[n - 1] = 1;
}""")


@pytest.mark.parametrize("which", range(5))
def test_a_fault_at_the_end_of_a_fast_path_is_found(which):
    assert check(Plan(STAGED, None, "1", "1", f"{which}, n, 6000"), Options(10**6)).first_bad_n == 2991


ADVISED = wb.Kernel("""__global__ void k(int which, int* pages, int n) {
    int at = n;
    if (which == 0) at = at + 1024;
    if (which == 1) pages[1] = pages[0] * 1024;
    if (which == 2) pages[1] = n /* += */ * 1024;
    if (which == 3) pages[1] = float(n);
}""")


@pytest.mark.parametrize(
    ("which", "grid", "lesson"),
    [
        (0, "1", "08_loop_counter"),
        (1, "1", "10_paged_cache"),
        (2, "1", "01_triu_overflow"),
        (3, "1", "11_float_positions"),
        (4, "1, n", "09_grid_limit"),
    ],
)
def test_the_lesson_is_the_one_with_that_fault(which, grid, lesson):
    assert f"Lesson: {lesson}" in str(
        check(Plan(ADVISED, None, grid, "1", f"{which}, int32[2]=n, n"), Options(2**31 - 1))
    )


def test_a_launch_without_n_has_one_size():
    clean, broken = (
        check(Plan(ADVISED, None, "1", "1", f"2, int32[2], {size}"), Options()) for size in (5, 2**30)
    )
    assert (clean.exit_code, broken.exit_code) == (0, 1)
    assert "only size" in clean.headline and "only size" in broken.headline


def test_a_notebook_shows_the_report_as_text():
    checked = wb.check_kernel(ADVISED, (1, 1), [1], [2, "torch.int32[1, 2]", "n"], max_n=1e9)
    assert checked.first_bad_n == 2**21
    page = checked._repr_mimebundle_()[0]["text/html"]
    assert "<img" in page and "Lesson: 01_triu_overflow</pre>" in page


def test_a_product_with_an_odd_n_is_no_hash():
    kernel = wb.Kernel("__global__ void k(unsigned* out, unsigned n) { out[blockIdx.x] = blockIdx.x * n; }")
    assert wb.check_kernel(kernel, "n", 1, "uint32[n], n").first_bad_n == 65537

"""CUDA's device functions, against NumPy, torch and Python's integers. With a card, CUDA's own are tested."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import workbook as wb
from truesize.code import Kernel
from truesize.engine.cpu import clang, compiler
from truesize.errors import CompileError

DTYPES = {"int": "int32", "unsigned": "uint32", "int64_t": "int64", "float": "float32", "double": "float64"}
EDGES = [0, 1, 2, 31, 32, 0x7F, 0x80, 0x7FFF8000, 0x7FFFFFFF, 0x80000000, 0x80808080, 0xFFFFFFFF]


def run(source, *arrays, grid=1, block=1, shared_bytes=0):
    buffers = [wb.Buffer(str(array.dtype), array.size, array.ravel()) for array in arrays]
    return wb.run(wb.Launch(Kernel(source), grid, block, buffers, shared_bytes=shared_bytes)).outputs


def table_source(expressions, result, inputs, head="", setup=""):
    """A kernel in which thread i evaluates each expression on element i of each input."""
    ctypes = {dtype: ctype for ctype, dtype in DTYPES.items()}
    parameters = "".join(f", const {ctypes[str(array.dtype)]}* all_{name}" for name, array in inputs.items())
    loads = "".join(f"auto {name} = all_{name}[i]; " for name in inputs)
    stores = "\n".join(f"out[i * {len(expressions)} + {k}] = {e};" for k, e in enumerate(expressions))
    return f"""{head}
        __global__ void table({result}* out{parameters}) {{
            const int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
            {loads}{setup}
            {stores}
        }}"""


def evaluate(expressions, result, head="", setup="", block=(1, 1), **inputs):
    count = len(next(iter(inputs.values())))
    source = table_source(expressions, result, inputs, head, setup)
    out = np.zeros((count, len(expressions)), DTYPES[result])
    out = run(source, out, *inputs.values(), grid=count // math.prod(block), block=block)[0]
    return dict(zip(expressions, out.reshape(count, -1).T, strict=True))


def check(expected, result, rtol=0, **keywords):
    for expression, values in evaluate(list(expected), result, **keywords).items():
        wanted = np.broadcast_to(np.asarray(expected[expression]).astype(values.dtype), values.shape)
        if rtol:
            assert_allclose(values, wanted, rtol=rtol, err_msg=expression)
        else:
            assert_array_equal(values, wanted, err_msg=expression)


def words(seed, count=300):
    rng = random.Random(seed)
    return np.array([rng.choice([*EDGES, *[rng.getrandbits(32)] * 24]) for _ in range(count)], "uint32")


def signed(x, bits=32):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def parts(x, bits, is_signed):
    return [signed(x >> at, bits) if is_signed else (x >> at) % 2**bits for at in range(0, 32, bits)]


def check_words(functions):
    """Each expression of the words a, b and c, against a function of Python's integers."""
    a, b, c = words(1), words(2), words(3)
    rows = list(zip(a.tolist(), b.tolist(), c.tolist(), strict=True))
    expected = {text: [function(*row) % 2**32 for row in rows] for text, function in functions.items()}
    check(expected, "unsigned", a=a, b=b, c=c, setup="uint64_t wide = uint64_t(a) << 32 | b;")


def test_integer_intrinsics():
    def dot(a, b, bits, is_signed, first=0):
        return sum(map(operator.mul, parts(a, bits, is_signed), parts(b, 8, is_signed)[first:]))

    def wide(a, b):
        return a << 32 | b

    def towards_zero(a, b):
        return math.trunc(Fraction(a, b))

    check_words(
        {
            "__popcll(wide)": lambda a, b, c: wide(a, b).bit_count(),
            "__clz(a)": lambda a, b, c: 32 - a.bit_length(),
            "__clzll(a)": lambda a, b, c: 64 - a.bit_length(),
            "__ffs(a)": lambda a, b, c: (a & -a).bit_length(),
            "__brev(a)": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
            "__fns(a, 4, 3)": lambda a, b, c: [*(k for k in range(4, 32) if a >> k & 1), -1, -1, -1][2],
            "__fns(a, 9, -2)": lambda a, b, c: [*(k for k in range(9, -1, -1) if a >> k & 1), -1, -1][1],
            "__byte_perm(b, a, c)": lambda a, b, c: int.from_bytes(
                [wide(a, b).to_bytes(8, "little")[k % 8] for k in parts(c, 4, False)[:4]], "little"
            ),
            "__funnelshift_l(b, a, c)": lambda a, b, c: wide(a, b) << c % 32 >> 32,
            "__funnelshift_rc(b, a, c)": lambda a, b, c: wide(a, b) >> min(c, 32),
            "__mul24(a, b)": lambda a, b, c: signed(a, 24) * signed(b, 24),
            "__umul24(a, b)": lambda a, b, c: (a % 2**24) * (b % 2**24),
            "__mulhi(a, b)": lambda a, b, c: signed(a) * signed(b) >> 32,
            "__umulhi(a, b)": lambda a, b, c: a * b >> 32,
            "__mul64hi(wide, c)": lambda a, b, c: signed(wide(a, b), 64) * c >> 64,
            "__umul64hi(wide, wide)": lambda a, b, c: wide(a, b) ** 2 >> 64,
            "__hadd(int(a), int(b))": lambda a, b, c: (signed(a) + signed(b)) // 2,
            "__urhadd(a, b)": lambda a, b, c: (a + b + 1) // 2,
            "__sad(a, b, c)": lambda a, b, c: abs(signed(a) - signed(b)) + c,
            "__dp4a(int(a), int(b), int(c))": lambda a, b, c: dot(a, b, 8, True) + c,
            "__dp4a(a, b, c)": lambda a, b, c: dot(a, b, 8, False) + c,
            "__dp2a_hi(int(a), int(b), int(c))": lambda a, b, c: dot(a, b, 16, True, 2) + c,
            "min(int(a), int(b))": lambda a, b, c: min(signed(a), signed(b)),
            "min(int(a), b)": lambda a, b, c: min(a, b),
            "max(int64_t(wide), uint64_t(c)) >> 32": lambda a, b, c: a,
            "abs(int(a) | 1)": lambda a, b, c: abs(signed(a | 1)),
            "__uint128_t(wide) * wide / (c | 1)": lambda a, b, c: wide(a, b) ** 2 // (c | 1),
            "__uint128_t(wide) * wide % (c | 1)": lambda a, b, c: wide(a, b) ** 2 % (c | 1),
            "__int128(wide) * int(c) / int(b | 1)": lambda a, b, c: towards_zero(
                wide(a, b) * signed(c), signed(b | 1)
            ),
            "__int128(wide) * int(c) % 1000": lambda a, b, c: (
                (-1 if c >> 31 else 1) * (wide(a, b) * abs(signed(c)) % 1000)
            ),
            "__double2loint(double(__int128(wide) * int(c)))": lambda a, b, c: int(
                np.float64(float(wide(a, b) * signed(c))).view("uint64")
            ),
        }
    )


@pytest.mark.parametrize(
    ("suffix", "bits", "is_signed"),
    [("s32", 32, True), ("u32", 32, False), ("s16x2", 16, True), ("u16x2", 16, False)],
)
def test_dpx_intrinsics(suffix, bits, is_signed):
    def each(function):
        def packed(*row):
            results = map(function, *(parts(word, bits, is_signed) for word in row))
            return sum(result % 2**bits << bits * k for k, result in enumerate(results))

        return packed

    def plus(x, y):
        return signed(x + y, bits) if is_signed else (x + y) % 2**bits

    call = f"__vibmax_{suffix}(a, b, {'&high, ' * (bits == 16)}&low)"
    functions = {
        f"__vimax3_{suffix}(a, b, c)": max,
        f"__viaddmin_{suffix}(a, b, c)": lambda x, y, z: min(plus(x, y), z),
        f"[=] {{ bool high = 0, low; {call}; return high << 16 | low; }}()": lambda x, y, z: x >= y,
    }
    if is_signed:
        functions[f"__vimin_{suffix}_relu(a, b)"] = lambda x, y, z: max(min(x, y), 0)
        functions[f"__viaddmax_{suffix}_relu(a, b, c)"] = lambda x, y, z: max(plus(x, y), z, 0)
    check_words({text: each(function) for text, function in functions.items()})


def test_simd_intrinsics():
    def each(bits, is_signed, function):
        def packed(a, b, c):
            results = map(function, parts(a, bits, is_signed), parts(b, bits, is_signed))
            return sum(result % 2**bits << bits * k for k, result in enumerate(results))

        return packed

    check_words(
        {
            "__vadd2(a, b)": each(16, False, operator.add),
            "__vsubss4(a, b)": each(8, True, lambda x, y: max(-128, min(127, x - y))),
            "__vaddus2(a, b)": each(16, False, lambda x, y: min(65535, x + y)),
            "__vsubus4(a, b)": each(8, False, lambda x, y: max(0, x - y)),
            "__vavgu4(a, b)": each(8, False, lambda x, y: (x + y + 1) // 2),
            "__vmaxs2(a, b)": each(16, True, max),
            "__vminu4(a, b)": each(8, False, min),
            "__vcmpgts4(a, b)": each(8, True, lambda x, y: -(x > y)),
            "__vsetne4(a, b)": each(8, False, operator.ne),
            "__vabsdiffs4(a, b)": each(8, True, lambda x, y: abs(x - y)),
            "__vabs4(a)": each(8, True, lambda x, y: abs(x)),
            "__vabsss4(a)": each(8, True, lambda x, y: min(127, abs(x))),
            "__vneg2(a)": each(16, True, lambda x, y: -x),
            "__vsadu4(a, b)": lambda a, b, c: sum(
                abs(x - y) for x, y in zip(parts(a, 8, False), parts(b, 8, False), strict=True)
            ),
        }
    )


def test_float_to_integer_rounds_and_saturates():
    x = np.array(
        [0.5, 1.5, 2.5, -0.5, -1.5, -2.7, 2.7, 2**31, -(2**31), 5e9, -5e9, np.inf, np.nan], "float32"
    )
    expected = {}
    for mode, rounding in {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}.items():
        whole = rounding(np.nan_to_num(x).astype("float64"))
        expected[f"__float2int_{mode}(x)"] = whole.clip(-(2**31), 2**31 - 1)
        expected[f"__float2uint_{mode}(x)"] = whole.clip(0, 2**32 - 1)
        expected[f"__double2ll_{mode}(fmin(fmax(1.0 * x, -1e12), 1e12))"] = np.where(
            np.isnan(x), -1e12, whole.clip(-1e12, 1e12)
        )
    check(expected, "int64_t", x=x)


def test_rounding_modes():
    def rounded(exact, mode):
        near = np.float32(exact)
        down = near if Fraction(float(near)) <= exact else np.nextafter(near, np.float32(-np.inf))
        up = near if Fraction(float(near)) >= exact else np.nextafter(near, np.float32(np.inf))
        return {"rn": near, "rd": down, "ru": up, "rz": up if exact < 0 else down}[mode]

    x, y = np.random.default_rng(0).normal(size=(2, 100)).astype("float32")
    n = words(0, 100).astype("int32")
    rows = [[Fraction(value.item()) for value in row] for row in zip(x, y, n, strict=True)]
    exact = {
        "__fsub_{}(x, y)": lambda x, y, n: x - y,
        "__fmul_{}(x, y)": lambda x, y, n: x * y,
        "__fdiv_{}(x, y)": lambda x, y, n: x / y,
        "__fmaf_{}(x, y, x)": lambda x, y, n: x * y + x,
        "__int2float_{}(n)": lambda x, y, n: n,
        "__double2float_{}(double(x) * y)": lambda x, y, n: x * y,
    }
    expected = {
        text.format(mode): [rounded(function(*row), mode) for row in rows]
        for mode in ("rd", "ru", "rz", "rn")
        for text, function in exact.items()
    }
    check(expected, "float", x=x, y=y, n=n)


def test_maths_library():
    u = torch.tensor([1e-30, 1e-9, 1 - 1e-9, *np.random.default_rng(0).uniform(size=60)], dtype=torch.float64)
    x = 14 * u - 4
    special = torch.special
    expected = {
        "rsqrt(u)": u.rsqrt(),
        "rcbrt(x)": 1 / np.cbrt(x.numpy()),
        "exp10(x)": 10**x,
        "sinpi(u / 2 + 0.25 - 3)": (math.pi * (u / 2 + 0.25 - 3)).sin(),
        "cospi(u / 4 + 1)": (math.pi * (u / 4 + 1)).cos(),
        "erfinv(u)": u.erfinv(),
        "erfcx(x)": special.erfcx(x),
        "normcdf(x)": special.ndtr(x),
        "normcdfinv(u)": special.ndtri(u),
        "cyl_bessel_i0(x)": special.i0(x),
        "cyl_bessel_i1(x)": special.i1(x),
        "rnorm3d(x, u, 1)": (x**2 + u**2 + 1).rsqrt(),
        "__expf(x)": x.exp(),
        "__powf(u + 1, x)": (u + 1) ** x,
        "__saturatef(x)": x.clamp(0, 1),
        "(sincos(x, &first, &second), first / second)": x.tan(),
        "frexp(x, &power)": x.frexp().mantissa,
        "power": x.frexp().exponent,
        "modf(x, &first)": x.frac(),
        "first": x.trunc(),
        'max(nan(""), x)': x,
        'min(nanf(""), float(x))': x,
        "CUDART_SQRT_2_OVER_PI_F": math.sqrt(2 / math.pi),
        "cuCimag(cuCdiv(make_cuDoubleComplex(1, 2), make_cuDoubleComplex(x, u)))": (
            (1 + 2j) / (x + 1j * u)
        ).imag,
    }
    head = "#include <math_constants.h>\n#include <cuComplex.h>"
    check(
        expected,
        "double",
        2e-6,
        head=head,
        setup="double first, second; int power;",
        u=u.numpy(),
        x=x.numpy(),
    )


@pytest.mark.parametrize(
    ("name", "ctype", "dtype"), [("half", "half", torch.half), ("bfloat16", "nv_bfloat16", torch.bfloat16)]
)
def test_16_bit_floats(name, ctype, dtype):
    """Every value, every midpoint between two values, and the floats on each side of it."""
    bits = np.tile(np.arange(2**16, dtype="int32"), 3)
    others = np.random.default_rng(0).permutation(bits)
    a, b, after = (torch.from_numpy(x.astype("int16")).view(dtype) for x in (bits, others, bits + 1))
    middle = ((a.double() + after.double()) / 2).float()
    x = (middle.view(torch.int32) + torch.arange(3, dtype=torch.int32).repeat_interleave(2**16) - 1).view(
        torch.float32
    )
    between = (x.abs() > a.abs()) & (x.abs() < after.abs()) & after.isfinite()
    expected = {
        f"__{name}2float(a)": a,
        f"__float2{name}(x)": x.to(dtype),
        f"between ? float(__float2{name}_rz(x)) : 0": a.where(between, 0),
        f"between ? float(__float2{name}_ru(x)) : 0": a.maximum(after).where(between, 0),
        f"__int2{name}_rn(bits * 3)": torch.from_numpy(bits * 3).to(dtype),
        f"__{name}2short_rn(a)": a.float().nan_to_num().round().clamp(-32768, 32767),
        "a + b": a + b,
        "a * b": a * b,
        "__hdiv(a, b)": a / b,
        "hsqrt(a)": a.sqrt(),
        "__hmax(a, b)": (a.float() + 0).fmax(b.float() + 0),  # adding quiets the signalling NaNs
        "a < b": a < b,
        "__hgeu(a, b)": ~(a < b),
        f"__high2float(make_{name}2(a, b) - __{name}2{name}2(a))": b - a,
        "(a -= b, -a)": b - a,
    }
    check(
        {text: value.float() for text, value in expected.items()},
        "float",
        head="#include <cuda_bf16.h>",
        setup=f"{ctype} a = __ushort_as_{name}(bits), b = __ushort_as_{name}(others);",
        bits=bits,
        others=others,
        x=x.numpy(),
        between=between.int().numpy(),
    )


def test_small_floats_round_only_once_and_fp8_matches_torch():
    codes = np.arange(2**16, dtype="int32")
    x = torch.from_numpy(codes.astype("int16")).view(torch.half).float()
    byte = torch.from_numpy(codes.astype("uint8"))
    expected = {
        # Each lies just to one side of a tie, and a float or a double would land on it.
        "__hfma(nv_bfloat16(7), nv_bfloat16(37), nv_bfloat16(-1e-30))": 258,
        "__ll2bfloat16_rn((257ll << 54) + 1)": 258 * 2.0**54,
        "__double2half(2049 + 1e-9)": 2050,
        "float(__nv_fp8_e4m3(x))": x.clamp(-448, 448).to(torch.float8_e4m3fn).float(),
        "half(__nv_cvt_fp8_to_halfraw(__nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E5M2), __NV_E5M2))": x.to(
            torch.float8_e5m2
        ).float(),
        "half(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3))": byte.view(torch.float8_e4m3fn).float(),
        "__nv_fp8x4_e5m2(make_float4(1, 2, 3, x)).operator float4().w": x.clamp(-57344, 57344)
        .to(torch.float8_e5m2)
        .float(),
    }
    check(expected, "float", head="#include <cuda_fp8.h>", x=x.numpy(), code=codes)


def in_groups(values, size, function):
    """function(the group's values, rank in the group), for each thread."""
    return [function(group, rank) for group in values.reshape(-1, size).tolist() for rank in range(size)]


def mask_of(flags):
    return sum(bool(flag) << lane for lane, flag in enumerate(flags))


def test_shuffles_and_votes():
    v = np.random.default_rng(0).integers(-1000, 1000, 192, "int32")
    cases = {
        "__shfl_sync(~0u, v, v)": (32, lambda g, r: g[g[r] % 32]),
        "__shfl_sync(~0u, v, 11, 8)": (8, lambda g, r: g[3]),
        "__shfl_up_sync(~0u, v, 3, 16)": (16, lambda g, r: g[r - 3 if r >= 3 else r]),
        "__shfl_down_sync(~0u, double(v), 5)": (32, lambda g, r: g[r + 5 if r < 27 else r]),
        "__shfl_xor_sync(~0u, v, 8, 8)": (16, lambda g, r: g[r % 8]),
        "float(__shfl_xor_sync(~0u, half(v), 5))": (32, lambda g, r: g[r ^ 5]),
        "i % 2 ? __shfl_sync(0xaaaaaaaa, v, 7) : __shfl_sync(0x55555555, v, 4)": (
            32,
            lambda g, r: g[7 if r % 2 else 4],
        ),
        "__ballot_sync(~0u, v > 0)": (32, lambda g, r: mask_of(x > 0 for x in g)),
        "__any_sync(~0u, v > 960)": (32, lambda g, r: max(g) > 960),
        "__all_sync(~0u, v <= 960)": (32, lambda g, r: max(g) <= 960),
        "__match_any_sync(~0u, v & 3)": (32, lambda g, r: mask_of(x & 3 == g[r] & 3 for x in g)),
        "__match_all_sync(~0u, v > 960, &alike) & alike": (32, lambda g, r: max(g) <= 960),
        "v > 0 ? __activemask() : __activemask()": (
            32,
            lambda g, r: mask_of((x > 0) == (g[r] > 0) for x in g),
        ),
        "__reduce_add_sync(~0u, v)": (32, lambda g, r: sum(g)),
        "__reduce_min_sync(~0u, v)": (32, lambda g, r: min(g)),
        "__reduce_max_sync(~0u, unsigned(v))": (32, lambda g, r: max(x % 2**32 for x in g)),
        "__syncthreads_count(v > 0)": (96, lambda g, r: sum(x > 0 for x in g)),
        "__syncthreads_and(i != 100)": (192, lambda g, r: r < 96),
        "__syncthreads_or(i == 100)": (192, lambda g, r: r >= 96),
    }
    expected = {text: in_groups(v, *case) for text, case in cases.items()}
    check(expected, "double", head="#include <cuda_fp16.h>", setup="int alike;", block=(16, 6), v=v)


def test_cooperative_groups():
    def alike(group, rank):
        return [x for x in group if x % 2 == group[rank] % 2]

    v = np.random.default_rng(1).integers(0, 1000, 128, "int32")
    cases = {
        "cg::this_grid().thread_rank()": (128, lambda g, r: r),
        "cg::this_grid().size() + block.size()": (128, lambda g, r: 128 + 64),
        "tile.meta_group_rank() * 100 + tile.meta_group_size()": (64, lambda g, r: r // 8 * 100 + 8),
        "cg::tiled_partition<4>(tile).meta_group_rank()": (8, lambda g, r: r // 4),
        "tile.shfl(v, 2)": (8, lambda g, r: g[2]),
        "tile.shfl_down(v, 3)": (8, lambda g, r: g[r + 3 if r < 5 else r]),
        "tile.shfl_xor(v, 6)": (8, lambda g, r: g[r ^ 6]),
        "tile.ballot(v & 1)": (8, lambda g, r: mask_of(x & 1 for x in g)),
        "cg::reduce(warp, v, cg::greater<int>())": (32, lambda g, r: max(g)),
        "cg::inclusive_scan(tile, v)": (8, lambda g, r: sum(g[: r + 1])),
        "cg::exclusive_scan(tile, v)": (8, lambda g, r: sum(g[:r])),
        "cg::reduce(cg::binary_partition(warp, v & 1), v, cg::plus<int>())": (
            32,
            lambda g, r: sum(alike(g, r)),
        ),
        "v & 1 ? cg::coalesced_threads().shfl(v, 1) : 0": (32, lambda g, r: g[r] % 2 * alike(g, r)[1]),
        "(cg::memcpy_async(block, copy, all_v + i / 64 * 64, sizeof copy), cg::wait(block), copy[63])": (
            64,
            lambda g, r: g[63],
        ),
    }
    check(
        {text: in_groups(v, *case) for text, case in cases.items()},
        "int",
        head="""#include <cooperative_groups/reduce.h>
                #include <cooperative_groups/scan.h>
                #include <cooperative_groups/memcpy_async.h>
                namespace cg = cooperative_groups;""",
        setup="""__shared__ int copy[64];
                 auto block = cg::this_thread_block();
                 cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
                 auto tile = cg::tiled_partition<8>(block);""",
        block=(16, 4),
        v=v,
    )


ATOMICS = """
#include <cuda_bf16.h>
#include <cuda/atomic>
__global__ void atomics(const unsigned* words, unsigned* u, int* s, int64_t* wide, float* f,
                        unsigned* tickets) {
    __shared__ half2 pair;
    const unsigned i = threadIdx.x, word = words[i];
    if (i == 0) pair = __float2half2_rn(0);
    __syncthreads();
    atomicAdd(u, word), atomicSub(u + 1, word), atomicXor_block(u + 2, word), atomicMax(u + 3, word);
    atomicInc(u + 4, 6), atomicDec(u + 5, 6), atomicOr(u + 6, 1u << i % 9);
    atomicMin(s, int(word)), atomicCAS(s + 1, 0, 7), atomicCAS(s + 2, 1, 7), atomicExch(s + 3, 5);
    atomicAdd(wide, word), atomicMin_system(wide + 1, -int64_t(word));
    cuda::atomic_ref<int64_t>(wide[2]).fetch_add(i, cuda::memory_order_relaxed);
    atomicAdd(f, 0.25f), atomicAdd(&pair, make_half2(1, 2));
    tickets[i] = atomicAdd(u + 7, 1);
    __syncthreads();
    f[1] = pair.y;
}"""


@pytest.mark.usefixtures("on_cpu")
def test_atomics():
    given = words(4, 100)
    zeros = [
        np.zeros(*kind)
        for kind in [(8, "uint32"), (4, "int32"), (3, "int64"), (2, "float32"), (100, "uint32")]
    ]
    _, u, s, wide, f, tickets = (out.tolist() for out in run(ATOMICS, given, *zeros, block=100))
    total, most = sum(given.tolist()), int(given.max())
    assert u == [
        total % 2**32,
        -total % 2**32,
        np.bitwise_xor.reduce(given),
        most,
        100 % 7,
        -100 % 7,
        511,
        100,
    ]
    assert s == [given.astype("int32").min(), 7, 0, 5]
    assert wide == [total, -most, sum(range(100))]
    assert f == [25, 200]
    assert sorted(tickets) == list(range(100))


@pytest.mark.usefixtures("on_cpu")
def test_layouts_and_result_types_and_philox():
    layouts = {"char3": (3, 1), "uchar4": (4, 4), "short4": (8, 8), "int2": (8, 8), "float3": (12, 4)}
    layouts |= {"uint4": (16, 16), "double2": (16, 16), "longlong4": (32, 16), "double4_32a": (32, 32)}
    layouts |= {"half": (2, 2), "nv_bfloat162": (4, 4), "curandState": (48, 8)}
    expected = {f"sizeof({name}) * 100 + alignof({name})": 100 * s + a for name, (s, a) in layouts.items()}
    results = {"1, 1u": "unsigned", "1l, 1ul": "unsigned long", "1.f, 1.": "double", "1, 1ll": "long long"}
    expected |= {f"__is_same(decltype(min({given})), {result})": 1 for given, result in results.items()}
    # Random123's known answer for Philox4x32-10 with a zero counter and key.
    expected |= {"curand(&state)": 0x6627E8D5, "(skipahead(2, &state), curand(&state))": 0x9B00DBD8}
    head = "#include <cuda_bf16.h>\n#include <curand_kernel.h>"
    setup = "curandStatePhilox4_32_10_t state; curand_init(seed, 0, 0, &state);"
    check(expected, "int64_t", head=head, setup=setup, seed=np.zeros(1, "int32"))


QUALIFIED = """
#include <cuda_runtime.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <cuda/std/limits>
#include <algorithm>
#include <cmath>
using namespace std;

struct alignas(2 > 1 ? 32 : 8) ByNumber { char c; };
struct alignas(float4) ByType { char c; };
static_assert(alignof(ByNumber) == 32 && alignof(ByType) == 16);

__constant__ int weights[2] = {1, 10};
static __device__ __noinline__ int same(int x) { return x; }
__attribute__((__noinline__)) __device__ int also_same(int x) { return x; }
inline __device__ __forceinline__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ int64_t atomicAdd(int64_t*, int64_t) { return 1000; }

template <class T> __device__ T from_neighbour(T value) {
    extern __shared__ __align__(16) char bytes[];
    T* slots = reinterpret_cast<T*>(bytes);
    __syncthreads();
    slots[threadIdx.x] = value;
    __syncthreads();
    return slots[threadIdx.x ^ 1];
}

extern "C" __global__ void __launch_bounds__(32, 2) qualified(int* __restrict__ out, const int* in) {
    static __shared__ char odd;
    __shared__ alignas(256) int first[32];
    __shared__ __align__(128) int second[32];
    volatile __shared__ half third[32];
    const int t = threadIdx.x;
    __builtin_assume(t < 32);
    __pipeline_memcpy_async(first + t, in + t, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    int* heap = new int[t + 1];
    heap[t] = __ldg(in + t);
    second[t] = heap[t], third[t] = half(t), odd = 0;
    delete[] heap;
    __syncwarp();
    int sum = (size_t(first) % 256 + size_t(second) % 128) * 100000 + odd;
    sum += atomicAdd((int64_t*)0, (int64_t)0);
#pragma unroll
    for (int k = 0; k < 2; ++k) sum += weights[k] * (k ? same(first[31 - t]) : also_same(second[t]));
    sum += from_neighbour(t) + from_neighbour(make_float2(0, 1) + make_float2(0, t)).y;
    __stcs(out + t, min(max(sum, 0), cuda::std::numeric_limits<int>::max()) + abs(-t));
}"""


@pytest.mark.usefixtures("on_cpu")
def test_qualifiers_beside_the_standard_library_and_the_readers_own_overloads():
    t = np.arange(32, dtype="int32")
    out, _ = run(QUALIFIED, 0 * t, t * t, block=32, shared_bytes=256)
    assert_array_equal(out, 1000 + t * t + 10 * (31 - t) ** 2 + 2 * (t ^ 1) + 1 + t)


@pytest.mark.usefixtures("on_cpu")
def test_pytorch_names():
    source = """#include <device/torch.h>
        __global__ void square(at::Half* x) {
            CUDA_KERNEL_LOOP(i, 100) {
                at::acc_type<at::Half, true> wide = x[i] * x[i];
                gpuAtomicAdd(x + i, wide / 2);
            }
        }"""
    x = np.random.default_rng(0).normal(size=100).astype("float16")
    assert_array_equal(run(source, x, grid=2, block=8)[0], x + x * x / 2)


@pytest.mark.parametrize(("name", "dtype"), [("Half", torch.half), ("BFloat16", torch.bfloat16)])
@pytest.mark.usefixtures("on_cpu")
def test_pytorch_limits_and_warp_helpers(name, dtype):
    source = f"""#include <device/torch.h>
        template <class T> T WARP_SHFL_XOR(T, int, int = 32, unsigned = 0) {{ return 7; }}
        __global__ void limits(float* out) {{
            using Limits = at::numeric_limits<at::{name}>;
            float next = WARP_SHFL_DOWN(float(threadIdx.x), 1);
            float all[] = {{Limits::max(), Limits::lowest(), Limits::lower_bound(), next,
                WARP_SHFL_XOR(0.f, 1), float(at::_isinf(Limits::upper_bound())),
                float(at::_isnan(Limits::max())), float(at::numeric_limits<int8_t>::upper_bound()),
                float(at::round_up(10, 8))}};
            if (threadIdx.x == 0) memcpy(out, all, sizeof all);
        }}"""
    largest = torch.finfo(dtype).max
    [out] = run(source, np.zeros(9, "float32"), block=32)
    assert out.tolist() == [largest, -largest, -np.inf, 1, 7, 1, 0, 127, 16]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["aarch64-macos", "aarch64-linux-gnu"])
def test_every_header_compiles_for_arm(target):
    headers = [
        *clang.DEVICE_LIBRARY.glob("*.h"),
        *clang.DEVICE_LIBRARY.glob("cuda/*"),
        clang.DEVICE_LIBRARY / "device/torch.h",
    ]
    names = [path.relative_to(clang.DEVICE_LIBRARY) for path in headers if path.is_file()]
    stubs = [name for name in clang.STUBS if not name.startswith("cuda/std/")]
    includes = "".join(f"#include <{name}>\n" for name in [*names, *stubs])
    assert b"WB_SIGNATURE" in compiler.build_kernel(Kernel(includes + QUALIFIED), None, target)


def test_what_is_not_supported_is_named_at_its_line():
    source = """#include <mma.h>
        #include <cooperative_groups.h>
        __global__ void k(float* out) {
            nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> tile;
            cooperative_groups::this_grid().sync();
            *out = tex2D<float>(0, 1, 2);
        }"""
    with pytest.raises(CompileError) as error:
        compiler.check_syntax(Kernel(source))
    for line, what in [(4, "tensor cores"), (5, "grid.sync"), (6, "textures")]:
        assert error.match(f"line {line}: error: .* does not support {what}")

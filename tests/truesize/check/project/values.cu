// Asserts that the real headers' code, and inline PTX, compute on the CPU what they would on a GPU.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/block/block_scan.cuh>

__device__ void halves(float one) {
    const __half2 pair = __hfma2(__floats2half2_rn(one, 2), __float2half2_rn(3), __floats2half2_rn(0.5f, -7));
    assert(__low2float(pair) == 3.5f && __high2float(pair) == -1);
    assert(__half2float(__float2half(2049 * one)) == 2048 && __half2float(__float2half_ru(2049 * one)) == 2050);
    assert(__half2int_rd(__float2half(-1.5f * one)) == -2 && __hlt(__float2half(one), __int2half_rn(2)));
    assert(__half2float(hexp2(__float2half(3 * one))) == 8 && __hbgt2(pair, __float2half2_rn(-2)));
    assert(__bfloat162float(__float2bfloat16(257 * one)) == 256);
    assert(__bfloat162float(__hmul(__float2bfloat16(3 * one), __float2bfloat16(-2))) == -6);
}

__device__ void integers(unsigned one) {
    unsigned a, b;
    long long wide;
    asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(a) : "r"(0xabcd * one), "n"(0xff), "n"(0x6400), "n"(0xea));
    asm("prmt.b32 %0, %1, %2, 0x9740;" : "=r"(b) : "r"(0x8001 * one), "r"(0x04000002));
    assert(a == 0x64cd && b == 0xff040201);
    asm("bfe.s32 %0, %2, 4, 4; bfi.b32 %1, %2, 0xffff, 4, 8;" : "=&r"(a), "=r"(b) : "r"(0xe5 * one));
    assert(a == -2u && b == 0xfe5f);
    asm("mul.wide.s32 %0, %1, -3;" : "=l"(wide) : "r"(one << 30));
    asm("{ .reg .pred p; again: add.u32 %0, %0, 2; setp.lt.u32 p, %0, 9; @p bra again; }" : "+r"(one));
    assert(wide == -3221225472 && one == 9);
    assert(__popc(one) == 2 && __umulhi(one, 1u << 31) == 4 && min(-1, int(one)) == -1 && powf(2, one) == 512);
}

// In the IR its name ends in c", as a string begins.
template <class T> struct Vec {
    T x, y;
    static __device__ Vec of(T value) { return {value, value}; }
};

__device__ void together(int t) {
    using Scan = cub::BlockScan<int, 64>;
    __shared__ Scan::TempStorage room;
    __shared__ int total;
    int sum;
    if (t == 0) total = 0;
    Scan(room).InclusiveSum(t, sum);
    atomicMax(&total, sum);
    assert(sum == t * (t + 1) / 2 && __syncthreads_count(t < 5) == 5 && total == 2016);
    assert(__shfl_xor_sync(~0u, t, 3) == (t ^ 3) && __shfl_up_sync(~0u, t, 1, 8) == (t % 8 ? t - 1 : t));
    assert(cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block()).shfl(t, 2) == t / 16 * 16 + 2);
    assert(cooperative_groups::this_grid().thread_rank() == blockIdx.x * 64 + t);
    assert(Vec<float>::of(t).x == t);
    assert(__ballot_sync(~0u, t % 32 < 4) == 15);
}

__global__ void values(const int* sevens, int one) {
    __shared__ int staged[64 * 4];
    const int t = threadIdx.x;
    if (one == 0) cooperative_groups::this_grid().sync();
    halves(one), integers(one), together(t);
    const unsigned mine = __cvta_generic_to_shared(staged + 4 * t);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 8; cp.async.wait_all;" ::"r"(mine), "l"(sevens));
    int2 two;
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2+4];" : "=r"(two.x), "=r"(two.y) : "r"(mine));
    assert(two.x == 7 && two.y == 0);
    asm volatile("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(one) : "l"(sevens + blockIdx.x));  // the load
}

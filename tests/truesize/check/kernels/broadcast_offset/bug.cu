#include <cuda_fp16.h>

__global__ void broadcast_offset(half* x, unsigned rows, unsigned cols) {
    const unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    unsigned long long offset = 0;
    if (threadIdx.x == 0) offset = row * cols;
    half* mine = x + __shfl_sync(0xffffffff, offset, 0);
    mine[threadIdx.x] = __hmul(mine[threadIdx.x], __float2half(0.5f));
}

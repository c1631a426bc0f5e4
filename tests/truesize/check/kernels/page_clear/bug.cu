#include <cuda_runtime.h>
#define PAGE_SHIFT 12

__global__ void page_clear(unsigned char* pool) {
    const size_t start = blockIdx.x << PAGE_SHIFT;
    reinterpret_cast<uint4*>(pool + start)[threadIdx.x] = make_uint4(0, 0, 0, 0);
}

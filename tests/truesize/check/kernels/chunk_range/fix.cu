#include <algorithm>
#include <cstdint>

__device__ longlong2 my_range(int64_t count) {
    const int64_t begin = int64_t{1024} * blockIdx.x;
    return make_longlong2(begin, std::min(begin + 1024, count));
}

__global__ void chunk_range(float* x, int64_t count) {
    const auto range = my_range(count);
    for (int64_t i = int64_t{range.x} + threadIdx.x; i < range.y; i += blockDim.x) x[i] = sqrtf(x[i]);
}

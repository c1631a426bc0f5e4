#include <cstdint>

__global__ void pair_offsets(int64_t* first_pair, int64_t count) {
    const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < count) first_pair[i] = i % 2 ? (i - 1) / 2 * i : i / 2 * (i - 1);
}

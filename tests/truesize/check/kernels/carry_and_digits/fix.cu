#include <cstdint>

__global__ void carry_and_digits(const uint32_t* in, uint32_t* out, uint32_t* histogram, size_t count) {
    const size_t i = blockIdx.x * size_t{64} + threadIdx.x;
    if (i >= count) return;
    const uint32_t value = in[i], sum = value + 4000000000u;
    out[i] = sum < value ? UINT32_MAX : sum;
    for (unsigned digit = 4; digit-- > 0;) atomicAdd(histogram + digit * 256 + uint8_t(value >> 8 * digit), 1u);
    if (i - 1 < count) out[i] += in[i - 1];
}

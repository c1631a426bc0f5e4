#include <cstdint>

__device__ uint32_t xorshift(uint32_t& state) {
    state ^= state << 13;
    state ^= state >> 17;
    return state ^= state << 5;
}

__global__ void random_gather(const float* in, float* out, uint32_t count, uint32_t seed) {
    const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    uint32_t state = seed * (i + 1), congruential = (seed + i) * 1664525u + 1013904223u;
    const uint32_t pick = (uint64_t{xorshift(state)} * count) >> 32;
    const float chance = (congruential >> 8) * 0x1p-24f;
    out[i] = xorshift(state) < 0x80000000u && chance < 0.9f ? in[pick] : in[congruential % count];
}

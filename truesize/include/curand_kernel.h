// cuRAND's device API. Every generator is Philox here, so the others give different numbers than on a GPU.
#pragma once

#include <wb/device.h>

namespace wb {

struct Philox { uint64_t seed, subsequence, position; };

inline unsigned next_random(Philox* state) {
    const uint64_t block = state->position / 4;
    unsigned c[4] = {unsigned(block), unsigned(block >> 32), unsigned(state->subsequence), unsigned(state->subsequence >> 32)};
    unsigned low_key = state->seed, high_key = state->seed >> 32;
    for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
        const uint64_t first = 0xd2511f53ull * c[0], second = 0xcd9e8d57ull * c[2];
        c[0] = second >> 32 ^ c[1] ^ low_key, c[1] = second;
        c[2] = first >> 32 ^ c[3] ^ high_key, c[3] = first;
    }
    return c[state->position++ % 4];
}

}  // namespace wb

// Padded to CUDA's sizes, since a kernel may index an array of states.
typedef struct curandStateXORWOW : wb::Philox { char unused[24]; } curandStateXORWOW_t, curandState_t, curandState;
typedef struct curandStateMRG32k3a : wb::Philox { char unused[24]; } curandStateMRG32k3a_t;
typedef struct curandStatePhilox4_32_10 : wb::Philox { char unused[40]; } curandStatePhilox4_32_10_t;

inline void curand_init(uint64_t seed, uint64_t subsequence, uint64_t offset, wb::Philox* s) { *s = {seed, subsequence, offset}; }
inline void skipahead(uint64_t count, wb::Philox* s) { s->position += count; }
inline void skipahead_sequence(uint64_t count, wb::Philox* s) { s->subsequence += count; }

inline unsigned curand(wb::Philox* s) { return wb::next_random(s); }
inline float curand_uniform(wb::Philox* s) { return curand(s) * 0x1p-32f + 0x1p-33f; }
inline double curand_uniform_double(wb::Philox* s) { return curand(s) * 0x1p-32 + 0x1p-33; }
inline double curand_normal_double(wb::Philox* s) {
    const double radius = sqrt(-2 * log(curand_uniform_double(s)));
    return radius * sinpi(2 * curand_uniform_double(s));
}
inline float curand_normal(wb::Philox* s) { return curand_normal_double(s); }
inline float curand_log_normal(wb::Philox* s, float mean, float deviation) { return expf(mean + deviation * curand_normal(s)); }

inline uint4 curand4(wb::Philox* s) { return {curand(s), curand(s), curand(s), curand(s)}; }
inline float4 curand_uniform4(wb::Philox* s) { return {curand_uniform(s), curand_uniform(s), curand_uniform(s), curand_uniform(s)}; }
inline double2 curand_uniform2_double(wb::Philox* s) { return {curand_uniform_double(s), curand_uniform_double(s)}; }
inline float2 curand_normal2(wb::Philox* s) { return {curand_normal(s), curand_normal(s)}; }
inline double2 curand_normal2_double(wb::Philox* s) { return {curand_normal_double(s), curand_normal_double(s)}; }
inline float4 curand_normal4(wb::Philox* s) { return {curand_normal(s), curand_normal(s), curand_normal(s), curand_normal(s)}; }

// What a kernel in a PyTorch extension takes from PyTorch's headers, to stand in for them.
#pragma once

#include <cuda_bf16.h>

#include <limits>

namespace wb {

template <class Native> struct TorchFloat {
    unsigned short x;

    TorchFloat() = default;
    constexpr TorchFloat(Native value) : x(value.__x) {}
    template <Number T> constexpr TorchFloat(T value) : TorchFloat(Native(value)) {}
    constexpr operator Native() const { return bits_as<Native>(x); }
    constexpr operator float() const { return bits_as<Native>(x); }

    // Two of these give a third. Mixed with any other type, one counts as a float.
#define WB_OPERATOR(op)                                                                                  \
    template <class T> requires(__is_same(T, TorchFloat)) T operator op(T other) const { return float(*this) op float(other); } \
    TorchFloat& operator op##=(TorchFloat other) { return *this = *this op other; }
    WB_OPERATOR(+) WB_OPERATOR(-) WB_OPERATOR(*) WB_OPERATOR(/)
#undef WB_OPERATOR
};

template <class Native> struct Type<TorchFloat<Native>, false> : Type<Native> {};

template <class T> struct Accumulator : Identity<T> {};
template <class Native> struct Accumulator<TorchFloat<Native>> : Identity<float> {};
template <class T> requires(__is_integral(T) && !__is_same(T, bool)) struct Accumulator<T> : Identity<int64_t> {};

}  // namespace wb

// The sign bit is 0x8000, and the largest number lies just below infinity.
template <class Native> struct std::numeric_limits<wb::TorchFloat<Native>> {
    using T = wb::TorchFloat<Native>;
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true;
    static constexpr T infinity() { return __builtin_inff(); }
    static constexpr T quiet_NaN() { return __builtin_nanf(""); }
    static constexpr T max() { return wb::bits_as<T>((unsigned short)(infinity().x - 1)); }
    static constexpr T lowest() { return wb::bits_as<T>((unsigned short)(max().x | 0x8000)); }
};

namespace c10 {
using Half = wb::TorchFloat<__half>;
using BFloat16 = wb::TorchFloat<__nv_bfloat16>;
}  // namespace c10

namespace at {
using namespace c10;
template <class T, bool OnGpu> using acc_type = typename wb::Accumulator<T>::type;
template <class T> using opmath_type = decltype([] { if constexpr (__is_integral(T)) return T(); else return acc_type<T, true>(); }());
template <class T> bool _isnan(T x) { return double(opmath_type<T>(x)) != double(opmath_type<T>(x)); }
template <class T> bool _isinf(T x) { return __builtin_isinf(double(opmath_type<T>(x))); }

template <class T> struct numeric_limits {
    static constexpr T lowest() { return std::numeric_limits<T>::lowest(); }
    static constexpr T max() { return std::numeric_limits<T>::max(); }
    static constexpr T lower_bound() { return __is_integral(T) ? lowest() : T(-std::numeric_limits<opmath_type<T>>::infinity()); }
    static constexpr T upper_bound() { return __is_integral(T) ? max() : T(std::numeric_limits<opmath_type<T>>::infinity()); }
};

namespace native::memory {
template <class T, int Size> struct alignas(sizeof(T) * Size) aligned_vector { T val[Size]; };
}

namespace cuda::detail { constexpr int CUDA_NUM_THREADS = 1024; }
}  // namespace at

namespace torch { using namespace at; }

template <class Native> auto atomicAdd(wb::TorchFloat<Native>* address, wb::Undeduced<wb::TorchFloat<Native>> value) {
    WB_UPDATE(wb::TorchFloat<Native>, address, old + value);
}
template <class T> T gpuAtomicAdd(T* address, wb::Undeduced<T> value) { return atomicAdd(address, value); }
template <class T> void gpuAtomicAddNoReturn(T* address, wb::Undeduced<T> value) { atomicAdd(address, value); }

template <class T> T gpuAtomicMax(T* address, wb::Undeduced<T> value) { WB_UPDATE(T, address, old < value ? value : old); }
template <class T> T gpuAtomicMin(T* address, wb::Undeduced<T> value) { WB_UPDATE(T, address, value < old ? value : old); }

// The unused `auto...` lets a file's own function of the same name win.
template <class T> T WARP_SHFL(T value, int lane, int width = 32, unsigned mask = ~0u, auto...) { return __shfl_sync(mask, value, lane, width); }
template <class T> T WARP_SHFL_XOR(T value, int lanes, int width = 32, unsigned mask = ~0u, auto...) { return __shfl_xor_sync(mask, value, lanes, width); }
template <class T> T WARP_SHFL_UP(T value, unsigned delta, int width = 32, unsigned mask = ~0u, auto...) { return __shfl_up_sync(mask, value, delta, width); }
template <class T> T WARP_SHFL_DOWN(T value, unsigned delta, int width = 32, unsigned mask = ~0u, auto...) { return __shfl_down_sync(mask, value, delta, width); }
unsigned WARP_BALLOT(int vote, unsigned mask = ~0u, auto...) { return __ballot_sync(mask, vote); }
void WARP_SYNC(unsigned mask = ~0u, auto...) { __syncwarp(mask); }

#define C10_LIKELY(...) (__VA_ARGS__)
#define C10_UNLIKELY(...) (__VA_ARGS__)
#define C10_RESTRICT __restrict
#define CUDA_KERNEL_ASSERT_MSG(condition, message) assert(condition)
#define C10_DEVICE
#define C10_HOST_DEVICE
#define C10_ALWAYS_INLINE inline
#define C10_LAUNCH_BOUNDS_1(...)
#define C10_LAUNCH_BOUNDS_2(...)
#define C10_WARP_SIZE 32
#define CUDA_KERNEL_ASSERT(...) assert((__VA_ARGS__))

// PyTorch counts in 64 bits, then narrows to the index's type.
#define CUDA_KERNEL_LOOP_TYPE(i, n, Index)                                  \
    int64_t wb_position = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;   \
    for (Index i = wb_position; wb_position < (n); wb_position += blockDim.x * gridDim.x, i = wb_position)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

#include <device/torch_indices.h>

// What a kernel in a PyTorch extension takes from PyTorch's headers, to stand in for them.
#pragma once

#include <cuda_bf16.h>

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

namespace c10 {
using Half = wb::TorchFloat<__half>;
using BFloat16 = wb::TorchFloat<__nv_bfloat16>;
}  // namespace c10

namespace at {
using namespace c10;
template <class T, bool OnGpu> using acc_type = typename wb::Accumulator<T>::type;
template <class T> using opmath_type = decltype([] { if constexpr (__is_integral(T)) return T(); else return acc_type<T, true>(); }());
}  // namespace at

namespace torch { using namespace at; }

template <class Native> auto atomicAdd(wb::TorchFloat<Native>* address, wb::Undeduced<wb::TorchFloat<Native>> value) {
    const auto old = *address;
    *address = old + value;
    return old;
}
template <class T> T gpuAtomicAdd(T* address, wb::Undeduced<T> value) { return atomicAdd(address, value); }
template <class T> void gpuAtomicAddNoReturn(T* address, wb::Undeduced<T> value) { atomicAdd(address, value); }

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

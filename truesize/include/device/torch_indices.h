// PyTorch's helpers that compute with positions, which the checker therefore follows.
// The unused `auto...` lets a file's own function of the same name win.
#pragma once

namespace at {
template <class T> constexpr T ceil_div(T a, T b, auto...) { return (a + b - 1) / b; }
template <class T> constexpr T round_up(T a, T b, auto...) { return at::ceil_div(a, b) * b; }

namespace native {
template <class T, class Index> void fastAtomicAdd(T* tensor, Index index, Index, T value, bool, auto...) {
    atomicAdd(tensor + index, value);
}
}  // namespace native
}  // namespace at

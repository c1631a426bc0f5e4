// min, max, abs and 24-bit products. The checker follows these, so they use plain operators only.
#pragma once

#include <device/qualifiers.h>

namespace wb {

// As on a GPU, a NaN loses to any number.
template <class T> constexpr T smaller(T a, T b) {
    if constexpr (__is_floating_point(T)) return b < a || a != a ? b : a;
    else return b < a ? b : a;
}

template <class T> constexpr T larger(T a, T b) {
    if constexpr (__is_floating_point(T)) return a < b || a != a ? b : a;
    else return a < b ? b : a;
}

}  // namespace wb

#define WB_MIN_MAX(min, max, T)                                        \
    WB_DEFAULT constexpr T min(T a, T b) { return wb::smaller(a, b); } \
    WB_DEFAULT constexpr T max(T a, T b) { return wb::larger(a, b); }
WB_MIN_MAX(min, max, int)
WB_MIN_MAX(min, max, unsigned)
WB_MIN_MAX(min, max, long)
WB_MIN_MAX(min, max, unsigned long)
WB_MIN_MAX(min, max, long long)
WB_MIN_MAX(min, max, unsigned long long)
WB_MIN_MAX(min, max, float)
WB_MIN_MAX(min, max, double)
WB_MIN_MAX(umin, umax, unsigned)
WB_MIN_MAX(llmin, llmax, long long)
WB_MIN_MAX(ullmin, ullmax, unsigned long long)
#undef WB_MIN_MAX

// CUDA's mixed overloads all give the type of a + b: min(-1, 1u) is 1u.
template <wb::Number A, wb::Number B> constexpr auto min(A a, B b) { return wb::smaller<decltype(a + b)>(a, b); }
template <wb::Number A, wb::Number B> constexpr auto max(A a, B b) { return wb::larger<decltype(a + b)>(a, b); }

WB_OVERRIDE int abs(int x) { return x < 0 ? -x : x; }
WB_OVERRIDE long abs(long x) { return x < 0 ? -x : x; }
WB_OVERRIDE long long abs(long long x) { return x < 0 ? -x : x; }
WB_OVERRIDE long labs(long x) { return x < 0 ? -x : x; }
WB_OVERRIDE long long llabs(long long x) { return x < 0 ? -x : x; }

// Only the low 24 bits of each operand count. One that fits is left alone, so the checker can still follow it.
inline int __mul24(int a, int b) {
    const auto low = [](int x) { return -0x800000 <= x && x < 0x800000 ? x : ((x & 0xffffff) ^ 0x800000) - 0x800000; };
    return low(a) * low(b);
}

inline unsigned __umul24(unsigned a, unsigned b) {
    const auto low = [](unsigned x) { return x <= 0xffffff ? x : x & 0xffffff; };
    return low(a) * low(b);
}

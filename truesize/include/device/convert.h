// Conversions between integers and floats. The checker follows these, so they use plain casts only.
#pragma once

#include <device/rounding.h>

namespace wb {

// Unlike a C++ cast, CUDA's conversions saturate.
template <class Integer, Round Mode, class Float> Integer to_integer(Float x) {
    if (x != x) return sizeof(Integer) == 8 || sizeof(Float) == 8 ? lowest<__make_signed(Integer)> : 0;
    x = Mode == Round::rn ? rint(x) : Mode == Round::rd ? floor(x) : Mode == Round::ru ? ceil(x) : x;
    constexpr Float low = lowest<Integer>, high = highest<Integer>;
    return x <= low ? lowest<Integer> : x >= high ? highest<Integer> : Integer(x);
}

template <class Float, Round Mode, class From> Float to_float(From x) {
    if constexpr (Mode == Round::rn) return Float(x);
    // x86 converts a uint64_t by subtracting, which rounds zero down to minus zero.
    else return x == 0 ? Float(x) : rounded<Mode>([](From value) { return Float(value); }, x);
}

}  // namespace wb

#define WB_TO_FLOAT(mode, Float, From, name) \
    WB_IN_MODE(mode) Float __##name##2##Float##_##mode(From x) { return wb::to_float<Float, Mode>(x); }
#define WB_TO_INTEGER(mode, Float, Integer, name) \
    WB_IN_MODE(mode) Integer __##Float##2##name##_##mode(Float x) { return wb::to_integer<Integer, Mode>(x); }
#define WB_BOTH_WAYS(...) WB_EACH_MODE(WB_TO_FLOAT, __VA_ARGS__) WB_EACH_MODE(WB_TO_INTEGER, __VA_ARGS__)
WB_BOTH_WAYS(float, int, int)
WB_BOTH_WAYS(float, unsigned, uint)
WB_BOTH_WAYS(float, long long, ll)
WB_BOTH_WAYS(float, unsigned long long, ull)
WB_BOTH_WAYS(double, int, int)
WB_BOTH_WAYS(double, unsigned, uint)
WB_BOTH_WAYS(double, long long, ll)
WB_BOTH_WAYS(double, unsigned long long, ull)
WB_EACH_MODE(WB_TO_FLOAT, float, double, double)
#undef WB_BOTH_WAYS
#undef WB_TO_INTEGER
#undef WB_TO_FLOAT

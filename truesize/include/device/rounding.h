// Floating-point arithmetic with a named rounding mode: __fadd_rn, __dmul_rd and their kin.
#pragma once

#include <device/qualifiers.h>

namespace wb {

enum class Round { rn = FE_TONEAREST, rz = FE_TOWARDZERO, rd = FE_DOWNWARD, ru = FE_UPWARD };

// `volatile` holds the operation between the two changes of mode.
template <Round Mode, class Operation, class... T> auto rounded(Operation operation, T... operands) {
    if constexpr (Mode == Round::rn) {
        return operation(operands...);
    } else {
        fesetround(int(Mode));
        const volatile auto result = operation([](volatile T held) -> T { return held; }(operands)...);
        fesetround(FE_TONEAREST);
        return +result;
    }
}

template <class T> T sum_of(T a, T b) { return a + b; }
template <class T> T product_of(T a, T b) { return a * b; }
template <class T> T quotient_of(T a, T b) { return a / b; }
template <class T> T root_of(T a) { return sqrt(a); }
template <class T> T fused(T a, T b, T c) { return fma(a, b, c); }

}  // namespace wb

#define WB_EACH_MODE(DEFINE, ...) \
    DEFINE(rn, __VA_ARGS__) DEFINE(rz, __VA_ARGS__) DEFINE(rd, __VA_ARGS__) DEFINE(ru, __VA_ARGS__)

// The mode is a template parameter so that a function costs compile time only when it is called.
#define WB_IN_MODE(mode) template <wb::Round Mode = wb::Round::mode>

#define WB_ARITHMETIC(mode, T, f, fma)                                                                \
    WB_IN_MODE(mode) T f##add_##mode(T a, T b) { return wb::rounded<Mode>(wb::sum_of<T>, a, b); }      \
    WB_IN_MODE(mode) T f##sub_##mode(T a, T b) { return wb::rounded<Mode>(wb::sum_of<T>, a, -b); }     \
    WB_IN_MODE(mode) T f##mul_##mode(T a, T b) { return wb::rounded<Mode>(wb::product_of<T>, a, b); }  \
    WB_IN_MODE(mode) T f##div_##mode(T a, T b) { return wb::rounded<Mode>(wb::quotient_of<T>, a, b); } \
    WB_IN_MODE(mode) T f##rcp_##mode(T a) { return wb::rounded<Mode>(wb::quotient_of<T>, T(1), a); }   \
    WB_IN_MODE(mode) T f##sqrt_##mode(T a) { return wb::rounded<Mode>(wb::root_of<T>, a); }            \
    WB_IN_MODE(mode) T fma##_##mode(T a, T b, T c) { return wb::rounded<Mode>(wb::fused<T>, a, b, c); }
WB_EACH_MODE(WB_ARITHMETIC, float, __f, __fmaf)
WB_EACH_MODE(WB_ARITHMETIC, double, __d, __fma)
#undef WB_ARITHMETIC

#define __fmaf_ieee_rn __fmaf_rn
#define __fmaf_ieee_rz __fmaf_rz
#define __fmaf_ieee_rd __fmaf_rd
#define __fmaf_ieee_ru __fmaf_ru
inline float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }

// The 8-bit floats E4M3 and E5M2, singly and in twos and fours.
#pragma once

#include <cuda_bf16.h>

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace wb {

constexpr unsigned to_fp8(double x, __nv_saturation_t saturate, __nv_fp8_interpretation_t kind) {
    return (kind == __NV_E4M3 ? Format<4, 3, false>::encode : Format<5, 2>::encode)(x, Round::rn, saturate);
}

constexpr float from_fp8(unsigned char code, __nv_fp8_interpretation_t kind) {
    return (kind == __NV_E4M3 ? Format<4, 3, false>::decode : Format<5, 2>::decode)(code);
}

template <class T> concept Scalar = Number<T> || __is_same(T, __half) || __is_same(T, __nv_bfloat16);

}  // namespace wb

#define WB_TO_FP8(one, One, two, Two, Pair)                                                                          \
    inline __nv_fp8_storage_t __nv_cvt_##one##_to_fp8(One x, __nv_saturation_t s, __nv_fp8_interpretation_t kind) {  \
        return wb::to_fp8(decltype(Pair::x)(x), s, kind);                                                            \
    }                                                                                                                \
    inline __nv_fp8x2_storage_t __nv_cvt_##two##_to_fp8x2(Two v, __nv_saturation_t s, __nv_fp8_interpretation_t kind) { \
        return wb::to_fp8(Pair(v).x, s, kind) | wb::to_fp8(Pair(v).y, s, kind) << 8;                                 \
    }
WB_TO_FP8(float, float, float2, float2, float2)
WB_TO_FP8(double, double, double2, double2, double2)
WB_TO_FP8(halfraw, __half_raw, halfraw2, __half2_raw, __half2)
WB_TO_FP8(bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat162)
#undef WB_TO_FP8

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t kind) {
    return __half(wb::from_fp8(x, kind));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x, __nv_fp8_interpretation_t kind) {
    return __half2(wb::from_fp8(x, kind), wb::from_fp8(x >> 8, kind));
}

// The constructors saturate.
#define WB_FP8(name, kind)                                                                                           \
    struct __nv_fp8_##name {                                                                                         \
        __nv_fp8_storage_t __x;                                                                                      \
        __nv_fp8_##name() = default;                                                                                 \
        template <wb::Scalar T> explicit __nv_fp8_##name(T x) : __x(wb::to_fp8(x, __NV_SATFINITE, kind)) {}          \
        template <wb::Scalar T> explicit operator T() const { return T(wb::from_fp8(__x, kind)); }                   \
    };                                                                                                               \
    struct __nv_fp8x2_##name {                                                                                       \
        __nv_fp8x2_storage_t __x;                                                                                    \
        __nv_fp8x2_##name() = default;                                                                               \
        template <class Pair> explicit __nv_fp8x2_##name(Pair v)                                                     \
            : __x(__nv_fp8_##name(v.x).__x | __nv_fp8_##name(v.y).__x << 8) {}                                       \
        explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, kind); }                          \
        explicit operator float2() const { return {wb::from_fp8(__x, kind), wb::from_fp8(__x >> 8, kind)}; }         \
    };                                                                                                               \
    struct __nv_fp8x4_##name {                                                                                       \
        __nv_fp8x4_storage_t __x;                                                                                    \
        __nv_fp8x4_##name() = default;                                                                               \
        template <class Pair> __nv_fp8x4_##name(Pair low, Pair high)                                                 \
            : __x(__nv_fp8x2_##name(low).__x | unsigned(__nv_fp8x2_##name(high).__x) << 16) {}                       \
        template <class Four> explicit __nv_fp8x4_##name(Four v) : __nv_fp8x4_##name(double2{v.x, v.y}, double2{v.z, v.w}) {} \
        explicit operator float4() const {                                                                           \
            const auto part = [&](int i) { return wb::from_fp8(__x >> 8 * i, kind); };                               \
            return {part(0), part(1), part(2), part(3)};                                                             \
        }                                                                                                            \
    };
WB_FP8(e4m3, __NV_E4M3)
WB_FP8(e5m2, __NV_E5M2)
#undef WB_FP8

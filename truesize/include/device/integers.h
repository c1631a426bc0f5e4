// Integer and bit intrinsics, and views of a float's bits.
#pragma once

#include <device/vectors.h>

inline int __float_as_int(float x) { return wb::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return wb::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return wb::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return wb::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return wb::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return wb::bits_as<double>(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }

namespace wb {

inline uint64_t joined(unsigned high, unsigned low) { return uint64_t(high) << 32 | low; }

// The sum of products of packed parts, starting at part `first` of b.
template <class A, class B> unsigned dot(unsigned a, unsigned b, int first, unsigned sum) {
    for (unsigned i = 0; i < 4 / sizeof(A); ++i) sum += A(a >> 8 * sizeof(A) * i) * B(b >> 8 * (first + i));
    return sum;
}

}  // namespace wb

inline double __hiloint2double(int high, int low) { return wb::bits_as<double>(wb::joined(high, low)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
inline unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
inline unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
inline unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

// The position of the `offset`th set bit from `base`, counting downwards if `offset` is negative.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return base < 32 && mask >> base & 1 ? base : ~0u;
    const int step = offset > 0 ? 1 : -1;
    for (; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0) return base;
    return ~0u;
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (wb::joined(y, x) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return wb::joined(high, low) << (by < 32 ? by : 32) >> 32; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return wb::joined(high, low) >> (by < 32 ? by : 32); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by & 31); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by & 31); }

inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

inline int __hadd(int a, int b) { return (int64_t(a) + b) >> 1; }
inline int __rhadd(int a, int b) { return (int64_t(a) + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (uint64_t(a) + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (uint64_t(a) + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + (a < b ? unsigned(b) - a : unsigned(a) - b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a < b ? b - a : a - b); }

#define WB_DOT(name, T, A, B, first, VectorA, VectorB)                             \
    WB_DEFAULT T name(T a, T b, T sum) { return wb::dot<A, B>(a, b, first, sum); } \
    WB_DEFAULT T name(VectorA a, VectorB b, T sum) { return name(wb::bits_as<T>(a), wb::bits_as<T>(b), sum); }
WB_DOT(__dp4a, int, int8_t, int8_t, 0, char4, char4)
WB_DOT(__dp4a, unsigned, uint8_t, uint8_t, 0, uchar4, uchar4)
WB_DOT(__dp2a_lo, int, int16_t, int8_t, 0, short2, char4)
WB_DOT(__dp2a_lo, unsigned, uint16_t, uint8_t, 0, ushort2, uchar4)
WB_DOT(__dp2a_hi, int, int16_t, int8_t, 2, short2, char4)
WB_DOT(__dp2a_hi, unsigned, uint16_t, uint8_t, 2, ushort2, uchar4)
#undef WB_DOT

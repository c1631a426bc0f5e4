// The vector types. They have no operators in CUDA: readers bring their own.
#pragma once

#include <device/qualifiers.h>

#define WB_VECTOR4(name, T, bytes)                 \
    struct __align__(bytes) name { T x, y, z, w; }; \
    constexpr name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
#define WB_VECTORS_BESIDE_3(name, T)                                     \
    struct name##1 { T x; };                                             \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; };                 \
    constexpr name##1 make_##name##1(T x) { return {x}; }                \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }        \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    WB_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define WB_VECTORS(name, T) struct name##3 { T x, y, z; }; WB_VECTORS_BESIDE_3(name, T)
#define WB_WIDE_VECTORS(name, T) WB_VECTORS(name, T) WB_VECTOR4(name##4_16a, T, 16) WB_VECTOR4(name##4_32a, T, 32)

WB_VECTORS(char, signed char)
WB_VECTORS(uchar, unsigned char)
WB_VECTORS(short, short)
WB_VECTORS(ushort, unsigned short)
WB_VECTORS(int, int)
WB_VECTORS_BESIDE_3(uint, unsigned)  // uint3 is in wb/threads.h
WB_VECTORS(float, float)
WB_WIDE_VECTORS(long, long)
WB_WIDE_VECTORS(ulong, unsigned long)
WB_WIDE_VECTORS(longlong, long long)
WB_WIDE_VECTORS(ulonglong, unsigned long long)
WB_WIDE_VECTORS(double, double)

#undef WB_WIDE_VECTORS
#undef WB_VECTORS
#undef WB_VECTORS_BESIDE_3
#undef WB_VECTOR4

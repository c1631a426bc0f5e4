// Complex numbers as pairs.
#pragma once

#include <wb/device.h>

#define WB_COMPLEX(Name, Pair, T, f)                                                                     \
    typedef Pair Name;                                                                                   \
    inline Name make_##Name(T x, T y) { return {x, y}; }                                                 \
    inline T cuCreal##f(Name a) { return a.x; }                                                          \
    inline T cuCimag##f(Name a) { return a.y; }                                                          \
    inline T cuCabs##f(Name a) { return hypot(a.x, a.y); }                                               \
    inline Name cuConj##f(Name a) { return {a.x, -a.y}; }                                                \
    inline Name cuCadd##f(Name a, Name b) { return {a.x + b.x, a.y + b.y}; }                             \
    inline Name cuCsub##f(Name a, Name b) { return {a.x - b.x, a.y - b.y}; }                             \
    inline Name cuCmul##f(Name a, Name b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }     \
    inline Name cuCfma##f(Name a, Name b, Name c) { return cuCadd##f(cuCmul##f(a, b), c); }              \
    inline Name cuCdiv##f(Name a, Name b) {                                                              \
        const T size = cuCabs##f(b);                                                                     \
        return cuCmul##f({a.x / size, a.y / size}, {b.x / size, -b.y / size});                           \
    }
WB_COMPLEX(cuFloatComplex, float2, float, f)
WB_COMPLEX(cuDoubleComplex, double2, double, )
#undef WB_COMPLEX

typedef cuFloatComplex cuComplex;
inline cuComplex make_cuComplex(float x, float y) { return {x, y}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }

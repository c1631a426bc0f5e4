// Atomics.
#pragma once

#include <device/vectors.h>

// Stores an expression of `old`, and returns `old`. wb/grid.h has the form for several cores.
#ifndef WB_UPDATE
#define WB_UPDATE(T, address, ...) \
    const T old = *address;        \
    *address = __VA_ARGS__;        \
    return old
#endif

#define WB_ATOMIC(T, name, stored) WB_DEFAULT T name(T* address, T value) { WB_UPDATE(T, address, stored); }
#define WB_ATOMIC_CAS(T) \
    WB_DEFAULT T atomicCAS(T* address, T expected, T value) { WB_UPDATE(T, address, old == expected ? value : old); }
#define WB_INTEGER_ATOMICS(T)                                               \
    WB_ATOMIC(T, atomicAdd, wb::Unsigned<T>(old) + wb::Unsigned<T>(value))  \
    WB_ATOMIC(T, atomicSub, wb::Unsigned<T>(old) - wb::Unsigned<T>(value))  \
    WB_ATOMIC(T, atomicMin, value < old ? value : old)                      \
    WB_ATOMIC(T, atomicMax, value > old ? value : old)                      \
    WB_ATOMIC(T, atomicAnd, old & value)                                    \
    WB_ATOMIC(T, atomicOr, old | value)                                     \
    WB_ATOMIC(T, atomicXor, old ^ value)                                    \
    WB_ATOMIC(T, atomicExch, value)                                         \
    WB_ATOMIC_CAS(T)

WB_INTEGER_ATOMICS(int)
WB_INTEGER_ATOMICS(unsigned)
WB_INTEGER_ATOMICS(long)
WB_INTEGER_ATOMICS(unsigned long)
WB_INTEGER_ATOMICS(long long)
WB_INTEGER_ATOMICS(unsigned long long)
WB_ATOMIC_CAS(unsigned short)
WB_ATOMIC(unsigned, atomicInc, old >= value ? 0 : old + 1)
WB_ATOMIC(unsigned, atomicDec, old == 0 || old > value ? value : old - 1)
WB_ATOMIC(float, atomicExch, value)
WB_ATOMIC(float, atomicAdd, old + value)
WB_ATOMIC(double, atomicAdd, old + value)
// As on a GPU, only each element of a vector is atomic.
WB_DEFAULT float2 atomicAdd(float2* at, float2 value) { return {atomicAdd(&at->x, value.x), atomicAdd(&at->y, value.y)}; }
WB_DEFAULT float4 atomicAdd(float4* at, float4 value) {
    return {atomicAdd(&at->x, value.x), atomicAdd(&at->y, value.y), atomicAdd(&at->z, value.z), atomicAdd(&at->w, value.w)};
}
#undef WB_INTEGER_ATOMICS
#undef WB_ATOMIC_CAS

#define WB_SCOPE(scope, name) \
    template <class T> T name##scope(T* address, wb::Undeduced<T> value) { return name(address, value); }
#define WB_SCOPED(scope)                                                                                  \
    WB_SCOPE(scope, atomicAdd) WB_SCOPE(scope, atomicSub) WB_SCOPE(scope, atomicMin) WB_SCOPE(scope, atomicMax) \
    WB_SCOPE(scope, atomicAnd) WB_SCOPE(scope, atomicOr) WB_SCOPE(scope, atomicXor) WB_SCOPE(scope, atomicExch) \
    WB_SCOPE(scope, atomicInc) WB_SCOPE(scope, atomicDec)                                                 \
    template <class T> T atomicCAS##scope(T* address, wb::Undeduced<T> expected, wb::Undeduced<T> value) { \
        return atomicCAS(address, expected, value);                                                       \
    }
WB_SCOPED(_block)
WB_SCOPED(_system)
#undef WB_SCOPED
#undef WB_SCOPE

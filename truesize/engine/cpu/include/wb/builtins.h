// What the compiler expects of its runtime library, which is not linked in.
#pragma once

#include <stdlib.h>

// Calls to these appear only in the last stage of compiling, so they must be kept whether used or not.
// optnone keeps their cost to every compile small.
#define WB_BUILTIN extern "C" __attribute__((used, optnone, noinline)) inline

WB_BUILTIN __uint128_t __udivti3(__uint128_t a, __uint128_t b) {
    if (!((a | b) >> 64) || !b) return (unsigned long long)a / (unsigned long long)b;
    __uint128_t quotient = 0, bit = 1;
    while (b < a && !(b >> 127)) b <<= 1, bit <<= 1;
    for (; bit; b >>= 1, bit >>= 1)
        if (a >= b) a -= b, quotient |= bit;
    return quotient;
}

WB_BUILTIN __uint128_t __divti3(__int128_t a, __int128_t b) {
    const __uint128_t quotient = __udivti3(a < 0 ? -__uint128_t(a) : a, b < 0 ? -__uint128_t(b) : b);
    return (a < 0) != (b < 0) ? -quotient : quotient;
}

WB_BUILTIN __uint128_t __umodti3(__uint128_t a, __uint128_t b) { return a - __udivti3(a, b) * b; }
WB_BUILTIN __uint128_t __modti3(__int128_t a, __int128_t b) { return a - __divti3(a, b) * b; }

// Bits that are shifted out leave the number odd, so that it still rounds the right way.
#define WB_FROM_128(Float, mode)                                           \
    WB_BUILTIN Float __floatunti##mode(__uint128_t x) {                    \
        Float scale = 1;                                                   \
        for (; x >> 64; scale *= 2) x = x >> 1 | (x & 1);                  \
        return Float((unsigned long long)x) * scale;                       \
    }                                                                      \
    WB_BUILTIN Float __floatti##mode(__int128_t x) { return x < 0 ? -__floatunti##mode(-__uint128_t(x)) : __floatunti##mode(x); }
WB_FROM_128(float, sf)
WB_FROM_128(double, df)
#undef WB_FROM_128

WB_BUILTIN void __cxa_pure_virtual() { abort(); }

// CUDA lets a kernel use `new` and `delete`.
#define WB_ALLOCATOR(brackets)                                                          \
    inline void* operator new brackets(size_t bytes) { return malloc(bytes); }          \
    inline void operator delete brackets(void* memory) noexcept { free(memory); }       \
    inline void operator delete brackets(void* memory, size_t) noexcept { free(memory); }
WB_ALLOCATOR()
WB_ALLOCATOR([])
#undef WB_ALLOCATOR

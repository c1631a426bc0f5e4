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

extern "C" inline __attribute__((used)) void __cxa_pure_virtual() { abort(); }

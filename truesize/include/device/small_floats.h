// Floats of 16 bits or fewer, in software: clang's own types would call a runtime library.
#pragma once

#include <wb/device.h>

namespace wb {

// A binary format. Without `Infinite`, the top exponent holds numbers too, and all ones is the only NaN.
template <int Exponent, int Fraction, bool Infinite = true> struct Format {
    static constexpr int bias = (1 << (Exponent - 1)) - 1;
    static constexpr unsigned sign = 1u << (Exponent + Fraction), nan = sign - 1;
    static constexpr unsigned overflow = Infinite ? sign - (1u << Fraction) : nan;

    static constexpr unsigned encode(double x, Round mode = Round::rn, bool saturate = false) {
        if (x != x) return nan;
        const uint64_t bits = bits_as<uint64_t>(x);
        const bool negative = bits >> 63;
        const int field = bits >> 52 & 0x7ff, exponent = field - 1023 + bias;
        const uint64_t digits = (bits & ((1ull << 52) - 1)) | uint64_t(field != 0) << 52;

        const int excess = 52 - Fraction + (exponent < 1 ? 1 - exponent : 0), dropped = excess < 63 ? excess : 63;
        const uint64_t kept = digits >> dropped, rest = digits - (kept << dropped), tie = 1ull << (dropped - 1);
        const bool away = mode == (negative ? Round::rd : Round::ru);
        const bool up = mode == Round::rn ? rest + (kept & 1) > tie : away && rest;

        // The leading digit and any carry run on into the exponent.
        const unsigned code = ((exponent < 1 ? 0 : exponent - 1) << Fraction) + kept + up;
        const bool overflows = !saturate && (mode == Round::rn || away || field == 0x7ff);
        return (negative ? sign : 0) | (code < overflow ? code : overflows ? overflow : overflow - 1);
    }

    static constexpr float decode(unsigned code) {
        if constexpr (Exponent == 8) return bits_as<float>(code << (23 - Fraction));
        const unsigned size = code & nan;
        float value = __builtin_nanf("");
        if (size < 1u << Fraction) value = size * bits_as<float>((128 - bias - Fraction) << 23);
        else if (size < overflow) value = bits_as<float>((size << (23 - Fraction)) + ((127 - bias) << 23));
        else if (Infinite && size == overflow) value = __builtin_inff();
        return code & sign ? -value : value;
    }
};

// A double that rounds to a small float as `x` itself would: any bits that it drops leave it odd.
template <class T> constexpr double widened(T x) {
    if constexpr (__is_integral(T) && sizeof(T) == 8)
        if (x >> 53 != 0 && x >> 53 != T(-1) && x & 0x7ff) return double((x & ~T(0x7ff)) | 0x800);
    return double(x);
}

// The same for a * b + c. The product of two small floats is exact.
inline double widened_fma(double a, double b, double c) {
    const double product = a * b, sum = product + c, part = sum - product;
    const double error = (product - (sum - part)) + (c - part);
    if (!isfinite(sum) || error == 0 || bits_as<uint64_t>(sum) & 1) return sum;
    return nextafter(sum, copysign(HUGE_VAL, error));
}

}  // namespace wb

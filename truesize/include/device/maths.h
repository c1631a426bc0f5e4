// The part of CUDA's maths library that libm lacks. The fast intrinsics are as exact as the ordinary functions.
#pragma once

#include <device/qualifiers.h>

namespace wb {

// sin(pi * (x + quarters / 2)), exact at every multiple of one half.
inline double sin_pi(double x, int quarters) {
    if (!isfinite(x)) return NAN;
    const double turn = fmod(x, 2), nearest = rint(2 * turn), rest = M_PI * (turn - nearest / 2);
    const int quadrant = (int(nearest) + quarters) & 3;
    const double value = quadrant & 1 ? cos(rest) : sin(rest);
    return quadrant & 2 ? 0 - value : value;
}

// exp(x * x) * erfc(x), by its continued fraction where the factors would overflow.
inline double scaled_erfc(double x) {
    if (x < 5) return exp(x * x) * erfc(x);
    double fraction = x;
    for (int k = 40; k > 0; --k) fraction = x + k / 2.0 / fraction;
    return M_2_SQRTPI / 2 / fraction;
}

// Newton's method on log(erfc(x)), which is concave, so it converges from any start.
inline double inverse_erfc(double y) {
    if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
    const double tail = log(y > 1 ? 2 - y : y);
    double x = sqrt(-tail);
    for (int step = 0; step < 7; ++step) x += (log(scaled_erfc(x)) - x * x - tail) * scaled_erfc(x) / M_2_SQRTPI;
    return y > 1 ? -x : x;
}

inline double inverse_erf(double y) {
    const double x = copysign(inverse_erfc(1 - fabs(y)), y);
    return fabs(y) < 0.5 ? x - (erf(x) - y) * exp(x * x) / M_2_SQRTPI : x;  // 1 - y lost the last digits
}

inline double bessel_i(int order, double x) {
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; fabs(term) > fabs(sum) * 1e-17; ++k) sum += term *= x * x / 4 / k / (k + order);
    return sum;
}

template <class T> double length(int count, const T* values) {
    double total = 0;
    for (int i = 0; i < count; ++i) total = hypot(total, double(values[i]));
    return total;
}

}  // namespace wb

// name(double), and name(float) and namef(float) computed through it.
#define WB_MATHS(name, ...)                                      \
    WB_OVERRIDE double name(double x) { return __VA_ARGS__; }    \
    WB_OVERRIDE float name(float x) { return name(double(x)); }  \
    WB_OVERRIDE float name##f(float x) { return name(double(x)); } \
    template <class T> requires(__is_integral(T)) double name(T x) { return name(double(x)); }
WB_MATHS(rsqrt, 1 / sqrt(x))
WB_MATHS(rcbrt, 1 / cbrt(x))
WB_MATHS(exp10, pow(10.0, x))
WB_MATHS(sinpi, wb::sin_pi(x, 0))
WB_MATHS(cospi, wb::sin_pi(x, 1))
WB_MATHS(erfcx, wb::scaled_erfc(x))
WB_MATHS(erfinv, wb::inverse_erf(x))
WB_MATHS(erfcinv, wb::inverse_erfc(x))
WB_MATHS(normcdf, erfc(-x * M_SQRT1_2) / 2)
WB_MATHS(normcdfinv, -M_SQRT2 * wb::inverse_erfc(2 * x))
WB_MATHS(cyl_bessel_i0, wb::bessel_i(0, x))
WB_MATHS(cyl_bessel_i1, wb::bessel_i(1, x))
#undef WB_MATHS

#define WB_LENGTHS(T, f)                                                                          \
    inline T norm3d##f(T a, T b, T c) { return hypot(hypot(double(a), double(b)), double(c)); }   \
    inline T norm4d##f(T a, T b, T c, T d) { return hypot(norm3d(a, b, c), double(d)); }          \
    inline T norm##f(int count, const T* values) { return wb::length(count, values); }            \
    inline T rhypot##f(T a, T b) { return 1 / hypot(double(a), double(b)); }                      \
    inline T rnorm3d##f(T a, T b, T c) { return 1 / norm3d(a, b, c); }                            \
    inline T rnorm4d##f(T a, T b, T c, T d) { return 1 / norm4d(a, b, c, d); }                    \
    inline T rnorm##f(int count, const T* values) { return 1 / wb::length(count, values); }
WB_LENGTHS(double, )
WB_LENGTHS(float, f)
#undef WB_LENGTHS

// These replace libm's too: under the checker a kernel's pointers mean nothing to a library.
#define WB_SECOND_RESULT(T, f, c)                                                                          \
    WB_OVERRIDE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }              \
    WB_OVERRIDE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }        \
    WB_OVERRIDE T modf##f(T x, T* whole) { return *whole = trunc(x), copysign(isinf(x) ? 0 : x - trunc(x), x); } \
    WB_OVERRIDE T frexp##f(T x, int* exponent) {                                                           \
        const int power = x != 0 && isfinite(x) ? ilogb(x) + 1 : 0;                                        \
        return *exponent = power, scalbn(x, -power);                                                       \
    }                                                                                                      \
    WB_OVERRIDE T remquo##f(T x, T y, int* quotient) {                                                     \
        int local = 0;                                                                                     \
        const T rest = __builtin_remquo##c(x, y, &local);                                                  \
        return *quotient = local, rest;                                                                    \
    }
WB_SECOND_RESULT(double, , )
WB_SECOND_RESULT(float, , f)
WB_SECOND_RESULT(float, f, f)
#undef WB_SECOND_RESULT

#ifdef __APPLE__
inline float j0f(float x) { return j0(x); }
inline float j1f(float x) { return j1(x); }
inline float jnf(int n, float x) { return jn(n, x); }
inline float y0f(float x) { return y0(x); }
inline float y1f(float x) { return y1(x); }
inline float ynf(int n, float x) { return yn(n, x); }
#endif

// glibc declares most of these names, and exports none.
#define WB_FAST(name) WB_OVERRIDE float __##name(float x) { return name(x); }
WB_FAST(expf) WB_FAST(exp10f) WB_FAST(logf) WB_FAST(log2f) WB_FAST(log10f)
WB_FAST(sinf) WB_FAST(cosf) WB_FAST(tanf) WB_FAST(tanhf)
#undef WB_FAST
WB_OVERRIDE float __powf(float x, float y) { return powf(x, y); }
WB_OVERRIDE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline double fdivide(double x, double y) { return x / y; }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

WB_OVERRIDE int __isnanf(float x) { return isnan(x); }
WB_OVERRIDE int __isinff(float x) { return isinf(x); }
WB_OVERRIDE int __finitef(float x) { return isfinite(x); }
WB_OVERRIDE int __signbitf(float x) { return signbit(x); }

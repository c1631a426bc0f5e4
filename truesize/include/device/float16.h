// One 16-bit float and its pair. cuda_fp16.h and cuda_bf16.h each include this, after defining:
//   WB_ONE, WB_TWO    the two types        WB_FORMAT             their wb::Format
//   WB_RAW, WB_RAW2   their raw forms      WB_NAME(before, after) a function's name around "half" or "bfloat16"
//
// Arithmetic is done in float, which has enough digits that rounding a second time changes nothing.

struct __align__(2) WB_RAW { unsigned short x; };
struct __align__(4) WB_RAW2 { unsigned short x, y; };

struct __align__(2) WB_ONE {
    unsigned short __x;

    WB_ONE() = default;
    constexpr WB_ONE(WB_RAW raw) : __x(raw.x) {}
    template <wb::Number T> constexpr WB_ONE(T value) : __x(WB_FORMAT::encode(wb::widened(value))) {}
    // From the other 16-bit float.
    template <class T> requires(!__is_same(T, WB_ONE) && sizeof(T::__x) == 2)
    explicit constexpr WB_ONE(T other) : WB_ONE(float(other)) {}

    constexpr operator float() const { return WB_FORMAT::decode(__x); }
    constexpr operator WB_RAW() const { return {__x}; }
    operator WB_RAW() const volatile { return {__x}; }
    // A template, so that it leaves the ordinary assignment in place.
    template <int = 0> void operator=(WB_ONE other) volatile { __x = other.__x; }
};

struct __align__(4) WB_TWO {
    WB_ONE x, y;

    WB_TWO() = default;
    constexpr WB_TWO(WB_ONE x, WB_ONE y) : x(x), y(y) {}
    constexpr WB_TWO(WB_RAW2 raw) : x(WB_RAW{raw.x}), y(WB_RAW{raw.y}) {}
    constexpr operator WB_RAW2() const { return {x.__x, y.__x}; }
};

// Conversions.

#define WB_FROM(mode, T, name) \
    WB_DEFAULT WB_ONE WB_NAME(__##name##2, _##mode)(T x) { return WB_RAW{ushort(WB_FORMAT::encode(wb::widened(x), wb::Round::mode))}; }
#define WB_TO(mode, T, name) \
    WB_IN_MODE(mode) T WB_NAME(__, 2##name##_##mode)(WB_ONE x) { return wb::to_integer<T, Mode>(float(x)); }
#define WB_INTEGER(...) WB_EACH_MODE(WB_FROM, __VA_ARGS__) WB_EACH_MODE(WB_TO, __VA_ARGS__)
WB_EACH_MODE(WB_FROM, float, float)
WB_INTEGER(short, short) WB_INTEGER(int, int) WB_INTEGER(long long, ll)
WB_INTEGER(unsigned short, ushort) WB_INTEGER(unsigned, uint) WB_INTEGER(unsigned long long, ull)
WB_TO(rz, signed char, char) WB_TO(rz, unsigned char, uchar)
#undef WB_INTEGER
#undef WB_TO
#undef WB_FROM

WB_DEFAULT WB_ONE WB_NAME(__float2, )(float x) { return x; }
WB_DEFAULT WB_ONE WB_NAME(__double2, )(double x) { return x; }
WB_DEFAULT float WB_NAME(__, 2float)(WB_ONE x) { return x; }
WB_DEFAULT short WB_NAME(__, _as_short)(WB_ONE x) { return x.__x; }
WB_DEFAULT unsigned short WB_NAME(__, _as_ushort)(WB_ONE x) { return x.__x; }
WB_DEFAULT WB_ONE WB_NAME(__short_as_, )(short x) { return WB_RAW{ushort(x)}; }
WB_DEFAULT WB_ONE WB_NAME(__ushort_as_, )(unsigned short x) { return WB_RAW{x}; }

WB_DEFAULT WB_TWO WB_NAME(make_, 2)(WB_ONE x, WB_ONE y) { return {x, y}; }
WB_DEFAULT WB_TWO WB_NAME(__halves2, 2)(WB_ONE x, WB_ONE y) { return {x, y}; }
WB_DEFAULT WB_TWO WB_NAME(__float2, 2_rn)(float x) { return {x, x}; }
WB_DEFAULT WB_TWO WB_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
WB_DEFAULT WB_TWO WB_NAME(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
WB_DEFAULT float2 WB_NAME(__, 22float2)(WB_TWO v) { return {v.x, v.y}; }
WB_DEFAULT float __low2float(WB_TWO v) { return v.x; }
WB_DEFAULT float __high2float(WB_TWO v) { return v.y; }
WB_DEFAULT WB_ONE WB_NAME(__low2, )(WB_TWO v) { return v.x; }
WB_DEFAULT WB_ONE WB_NAME(__high2, )(WB_TWO v) { return v.y; }
WB_DEFAULT WB_TWO WB_NAME(__low2, 2)(WB_TWO v) { return {v.x, v.x}; }
WB_DEFAULT WB_TWO WB_NAME(__high2, 2)(WB_TWO v) { return {v.y, v.y}; }
WB_DEFAULT WB_TWO WB_NAME(__lows2, 2)(WB_TWO a, WB_TWO b) { return {a.x, b.x}; }
WB_DEFAULT WB_TWO WB_NAME(__highs2, 2)(WB_TWO a, WB_TWO b) { return {a.y, b.y}; }
WB_DEFAULT WB_TWO __lowhigh2highlow(WB_TWO v) { return {v.y, v.x}; }

// Arithmetic and maths: each macro defines a function of one value, and the same of a pair.

#define WB_UNARY(one, two, ...)                          \
    WB_DEFAULT WB_ONE one(WB_ONE x) { const float a = x; return __VA_ARGS__; } \
    WB_DEFAULT WB_TWO two(WB_TWO v) { return {one(v.x), one(v.y)}; }
#define WB_BINARY(one, two, ...)                                                          \
    WB_DEFAULT WB_ONE one(WB_ONE x, WB_ONE y) { const float a = x, b = y; return __VA_ARGS__; } \
    WB_DEFAULT WB_TWO two(WB_TWO u, WB_TWO v) { return {one(u.x, v.x), one(u.y, v.y)}; }
#define WB_FMA(suffix, ...)                                            \
    WB_DEFAULT WB_ONE __hfma##suffix(WB_ONE x, WB_ONE y, WB_ONE z) {   \
        const float a = WB_ONE(wb::widened_fma(x, y, z));              \
        return __VA_ARGS__;                                            \
    }                                                                  \
    WB_DEFAULT WB_TWO __hfma2##suffix(WB_TWO u, WB_TWO v, WB_TWO w) {  \
        return {__hfma##suffix(u.x, v.x, w.x), __hfma##suffix(u.y, v.y, w.y)}; \
    }
#define WB_ARITHMETIC(name, op)                           \
    WB_BINARY(__h##name, __h##name##2, a op b)            \
    WB_BINARY(__h##name##_rn, __h##name##2_rn, a op b)    \
    WB_BINARY(__h##name##_sat, __h##name##2_sat, __saturatef(a op b))
#define WB_MATHS(name, function) WB_UNARY(h##name, h2##name, function(a))

WB_ARITHMETIC(add, +) WB_ARITHMETIC(sub, -) WB_ARITHMETIC(mul, *)
WB_BINARY(__hdiv, __h2div, a / b)
WB_BINARY(__hmax, __hmax2, a == b && signbit(a) ? b : max(a, b))
WB_BINARY(__hmin, __hmin2, a == b && signbit(b) ? b : min(a, b))
WB_BINARY(__hmax_nan, __hmax2_nan, isunordered(a, b) ? WB_ONE(NAN) : __hmax(x, y))
WB_BINARY(__hmin_nan, __hmin2_nan, isunordered(a, b) ? WB_ONE(NAN) : __hmin(x, y))
WB_FMA(, a) WB_FMA(_sat, __saturatef(a)) WB_FMA(_relu, a < 0 ? 0 : a)
WB_UNARY(__hneg, __hneg2, -a) WB_UNARY(__habs, __habs2, fabsf(a))
WB_MATHS(sqrt, sqrtf) WB_MATHS(rsqrt, rsqrtf) WB_MATHS(rcp, 1 /) WB_MATHS(sin, sinf) WB_MATHS(cos, cosf)
WB_MATHS(exp, expf) WB_MATHS(exp2, exp2f) WB_MATHS(exp10, exp10f) WB_MATHS(tanh, tanhf) WB_MATHS(tanh_approx, tanhf)
WB_MATHS(log, logf) WB_MATHS(log2, log2f) WB_MATHS(log10, log10f)
WB_MATHS(ceil, ceilf) WB_MATHS(floor, floorf) WB_MATHS(trunc, truncf) WB_MATHS(rint, rintf)
#undef WB_MATHS
#undef WB_ARITHMETIC
#undef WB_FMA
#undef WB_BINARY
#undef WB_UNARY

WB_DEFAULT WB_TWO __hcmadd(WB_TWO a, WB_TWO b, WB_TWO c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

// Comparisons. Those that end in "u" are also true of a NaN.

#define WB_TEST(name, ...)                                                                                    \
    WB_DEFAULT bool __h##name(WB_ONE x, WB_ONE y) { const float a = x, b = y; return __VA_ARGS__; }           \
    WB_DEFAULT bool __hb##name##2(WB_TWO u, WB_TWO v) { return __h##name(u.x, v.x) && __h##name(u.y, v.y); }  \
    WB_DEFAULT WB_TWO __h##name##2(WB_TWO u, WB_TWO v) { return {__h##name(u.x, v.x), __h##name(u.y, v.y)}; } \
    WB_DEFAULT unsigned __h##name##2_mask(WB_TWO u, WB_TWO v) {                                               \
        return (__h##name(u.x, v.x) ? 0xffffu : 0) | (__h##name(u.y, v.y) ? 0xffff0000u : 0);                 \
    }
#define WB_COMPARE(name, op) WB_TEST(name, a == a && b == b && a op b) WB_TEST(name##u, a != a || b != b || a op b)
WB_COMPARE(eq, ==) WB_COMPARE(ne, !=) WB_COMPARE(lt, <) WB_COMPARE(le, <=) WB_COMPARE(gt, >) WB_COMPARE(ge, >=)
#undef WB_COMPARE
#undef WB_TEST

WB_DEFAULT bool __hisnan(WB_ONE x) { return isnan(float(x)); }
WB_DEFAULT WB_TWO __hisnan2(WB_TWO v) { return {__hisnan(v.x), __hisnan(v.y)}; }
WB_DEFAULT int __hisinf(WB_ONE x) { return !isinf(float(x)) ? 0 : float(x) < 0 ? -1 : 1; }

// Operators. A single value is compared, or mixed with another type, as a float; nvcc calls a mix ambiguous.

#define WB_SINGLE template <class T> requires(__is_same(T, WB_ONE))
#define WB_OPERATOR(op, one, two)                                                        \
    WB_SINGLE T operator op(const T& a, const T& b) { return one(a, b); }                \
    WB_DEFAULT WB_TWO operator op(const WB_TWO& a, const WB_TWO& b) { return two(a, b); } \
    WB_SINGLE T& operator op##=(T& a, const WB_ONE& b) { return a = one(a, b); }         \
    WB_DEFAULT WB_TWO& operator op##=(WB_TWO& a, const WB_TWO& b) { return a = two(a, b); }
#define WB_STEP(op, by)                                                                        \
    WB_SINGLE T& operator op(T& a) { return a += by; }                                         \
    WB_SINGLE T operator op(T& a, int) { const T old = a; return a += by, old; }               \
    WB_DEFAULT WB_TWO& operator op(WB_TWO& a) { return a += WB_TWO(by, by); }                  \
    WB_DEFAULT WB_TWO operator op(WB_TWO& a, int) { const WB_TWO old = a; return op a, old; }
#define WB_BOTH(op, test) WB_DEFAULT bool operator op(const WB_TWO& a, const WB_TWO& b) { return test(a, b); }
WB_OPERATOR(+, __hadd, __hadd2) WB_OPERATOR(-, __hsub, __hsub2) WB_OPERATOR(*, __hmul, __hmul2) WB_OPERATOR(/, __hdiv, __h2div)
WB_STEP(++, 1) WB_STEP(--, -1)
WB_BOTH(==, __hbeq2) WB_BOTH(!=, __hbneu2) WB_BOTH(<, __hblt2) WB_BOTH(<=, __hble2) WB_BOTH(>, __hbgt2) WB_BOTH(>=, __hbge2)
WB_SINGLE T operator+(const T& a) { return a; }
WB_SINGLE T operator-(const T& a) { return __hneg(a); }
WB_DEFAULT WB_TWO operator+(const WB_TWO& a) { return a; }
WB_DEFAULT WB_TWO operator-(const WB_TWO& a) { return __hneg2(a); }
#undef WB_BOTH
#undef WB_STEP
#undef WB_OPERATOR
#undef WB_SINGLE

WB_ATOMIC(WB_ONE, atomicAdd, __hadd(old, value))
WB_ATOMIC(WB_TWO, atomicAdd, __hadd2(old, value))

#undef WB_NAME
#undef WB_FORMAT
#undef WB_RAW2
#undef WB_RAW
#undef WB_TWO
#undef WB_ONE

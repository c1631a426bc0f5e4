// The __v* intrinsics, which work on the two halves or four bytes of a word.
#pragma once

#include <device/qualifiers.h>

namespace wb {

// Applies `operation` to each pair of parts. Packs the results, or with `Sum` adds them.
template <class Part, bool Sum = false> unsigned each_part(unsigned a, unsigned b, int (*operation)(int, int)) {
    unsigned result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8 * sizeof(Part)) {
        const unsigned part = Unsigned<Part>(operation(Part(a >> shift), Part(b >> shift)));
        result += Sum ? part : part << shift;
    }
    return result;
}

template <class T> int saturated(int x) { return x < lowest<T> ? lowest<T> : x > highest<T> ? highest<T> : x; }
inline int magnitude(int x) { return x < 0 ? -x : x; }

}  // namespace wb

#define WB_PARTS(name, Part, sum, ...)                                            \
    template <class T = Part> unsigned __v##name(unsigned x, unsigned y) {        \
        return wb::each_part<T, sum>(x, y, [](int a, int b) -> int { return __VA_ARGS__; }); \
    }
#define WB_SIGNED(name, ...) WB_PARTS(name##2, int16_t, __VA_ARGS__) WB_PARTS(name##4, int8_t, __VA_ARGS__)
#define WB_UNSIGNED(name, ...) WB_PARTS(name##2, uint16_t, __VA_ARGS__) WB_PARTS(name##4, uint8_t, __VA_ARGS__)
#define WB_EITHER(name, ...) WB_SIGNED(name##s, __VA_ARGS__) WB_UNSIGNED(name##u, __VA_ARGS__)
#define WB_COMPARE(SIGNS, name, op) SIGNS(cmp##name, false, -(a op b)) SIGNS(set##name, false, a op b)
#define WB_UNARY(name, binary)                                                  \
    template <class T = unsigned> T __v##name##2(unsigned x) { return __v##binary##2(T(), x); } \
    template <class T = unsigned> T __v##name##4(unsigned x) { return __v##binary##4(T(), x); }

WB_SIGNED(add, false, a + b)
WB_SIGNED(sub, false, a - b)
WB_SIGNED(addss, false, wb::saturated<T>(a + b))
WB_SIGNED(subss, false, wb::saturated<T>(a - b))
WB_UNSIGNED(addus, false, wb::saturated<T>(a + b))
WB_UNSIGNED(subus, false, wb::saturated<T>(a - b))
WB_UNSIGNED(haddu, false, (a + b) >> 1)
WB_EITHER(avg, false, (a + b + (a + b >= 0)) >> 1)
WB_EITHER(min, false, a < b ? a : b)
WB_EITHER(max, false, a < b ? b : a)
WB_EITHER(absdiff, false, wb::magnitude(a - b))
WB_EITHER(sad, true, wb::magnitude(a - b))
WB_COMPARE(WB_SIGNED, eq, ==) WB_COMPARE(WB_SIGNED, ne, !=)
WB_COMPARE(WB_EITHER, lt, <) WB_COMPARE(WB_EITHER, le, <=) WB_COMPARE(WB_EITHER, gt, >) WB_COMPARE(WB_EITHER, ge, >=)
WB_UNARY(neg, sub) WB_UNARY(negss, subss) WB_UNARY(abs, absdiffs)
template <class T = unsigned> T __vabsss2(unsigned x) { return __vmaxs2(x, __vnegss2<T>(x)); }
template <class T = unsigned> T __vabsss4(unsigned x) { return __vmaxs4(x, __vnegss4<T>(x)); }

#undef WB_UNARY
#undef WB_COMPARE
#undef WB_EITHER
#undef WB_UNSIGNED
#undef WB_SIGNED
#undef WB_PARTS

// The DPX intrinsics of dynamic programming: minima and maxima of three, or of a sum. "relu" stops at 0.
#pragma once

#include <device/minmax.h>
#include <device/simd.h>

// They are templates so that they cost nothing until they are called.
#define WB_DPX(op, suffix, Word, pick, plus)                                                          \
    template <class = void> Word __vi##op##3_##suffix(Word a, Word b, Word c) { return pick(pick(a, b), c); } \
    template <class = void> Word __viadd##op##_##suffix(Word a, Word b, Word c) { return pick(Word(plus(a, b)), c); }
#define WB_DPX_RELU(op, suffix, Word, pick, larger)                                                                         \
    template <class = void> Word __vi##op##_##suffix##_relu(Word a, Word b) { return larger(pick(a, b), 0); }               \
    template <class = void> Word __vi##op##3_##suffix##_relu(Word a, Word b, Word c) { return larger(__vi##op##3_##suffix(a, b, c), 0); } \
    template <class = void> Word __viadd##op##_##suffix##_relu(Word a, Word b, Word c) { return larger(__viadd##op##_##suffix(a, b, c), 0); }
#define WB_DPX_WORD(op, suffix, Word)        \
    WB_DPX(op, suffix, Word, op, WB_WRAPPED) \
    template <class = void> Word __vib##op##_##suffix(Word a, Word b, bool* is_a) { return *is_a = op(a, b) == a, op(a, b); }
#define WB_DPX_PAIR(op, suffix, pick)                                                                       \
    WB_DPX(op, suffix, unsigned, pick, __vadd2)                                                             \
    template <class = void> unsigned __vib##op##_##suffix(unsigned a, unsigned b, bool* high_is_a, bool* low_is_a) { \
        const unsigned differs = pick(a, b) ^ a;                                                            \
        return *high_is_a = !(differs >> 16), *low_is_a = !(differs & 0xffff), differs ^ a;                 \
    }
#define WB_WRAPPED(a, b) unsigned(a) + unsigned(b)
#define WB_DPX_ALL(op)                                                    \
    WB_DPX_WORD(op, s32, int) WB_DPX_WORD(op, u32, unsigned)              \
    WB_DPX_PAIR(op, s16x2, __v##op##s2) WB_DPX_PAIR(op, u16x2, __v##op##u2) \
    WB_DPX_RELU(op, s32, int, op, max) WB_DPX_RELU(op, s16x2, unsigned, __v##op##s2, __vmaxs2)

WB_DPX_ALL(min)
WB_DPX_ALL(max)

#undef WB_DPX_ALL
#undef WB_WRAPPED
#undef WB_DPX_PAIR
#undef WB_DPX_WORD
#undef WB_DPX_RELU
#undef WB_DPX

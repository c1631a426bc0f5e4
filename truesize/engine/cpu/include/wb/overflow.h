// For code that traps signed overflow: clang's sanitizer calls these, with the place and the operands.
#pragma once

#include <wb/call.h>

namespace wb {

struct Overflow {
    const char* file;
    unsigned line, column;
    const struct { unsigned short kind, width; }* type;  // width is log2(bits) * 2 + 1
};

inline void overflowed(const Overflow* at, uint64_t a, const char* op, uint64_t b) {
    if (at->file[0] == '/') return;  // our own headers wrap on purpose
    const int bits = 1 << at->type->width / 2;
    if (bits > 64) stop("Signed overflow on line %u, in a 128-bit integer.", at->line);
    const long long left = bits == 64 ? a : int64_t(int(a)), right = bits == 64 ? b : int64_t(int(b));
    stop("Signed overflow on line %u: %lld %s %lld does not fit %s.", at->line, left, op, right, bits == 64 ? "int64_t" : "int");
}

}  // namespace wb

extern "C" {
void __ubsan_handle_add_overflow(wb::Overflow* at, uint64_t a, uint64_t b) { wb::overflowed(at, a, "+", b); }
void __ubsan_handle_sub_overflow(wb::Overflow* at, uint64_t a, uint64_t b) { wb::overflowed(at, a, "-", b); }
void __ubsan_handle_mul_overflow(wb::Overflow* at, uint64_t a, uint64_t b) { wb::overflowed(at, a, "*", b); }
void __ubsan_handle_divrem_overflow(wb::Overflow* at, uint64_t a, uint64_t b) { wb::overflowed(at, a, "/", b); }
void __ubsan_handle_negate_overflow(wb::Overflow* at, uint64_t a) { wb::overflowed(at, 0, "-", a); }
}

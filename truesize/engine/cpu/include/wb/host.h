// What a %%cpp cell is compiled with.
#pragma once

#include <stdarg.h>

#include <wb/builtins.h>
#include <wb/call.h>

#ifndef NAN  // macOS leaves these to a header that we do not have
#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#endif

namespace wb {

// Return `ok`, or `error("format", ...)`, which Python raises as a RuntimeError.
struct Error {
    char message[512];
    explicit operator bool() const { return message[0] != 0; }
};

// To Python, a const reference is a value, and any other is a pointer.
template <class T> struct Type<const T&, false> : Type<T> {};
template <class T> struct Type<T&, false> : Type<T*> {};

template <auto Function> void call_host(const uint64_t* slots, void* result) {
    if constexpr (__is_same(decltype(wb::call(Function, slots)), void)) {
        wb::call(Function, slots);
    } else {
        const auto value = wb::call(Function, slots);
        memcpy(result, &value, sizeof value);
    }
}

}  // namespace wb

// Kernels have these built in. The namespace lets a cell define its own.
namespace wb::builtins {
template <class A, class B> constexpr auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> constexpr auto max(A a, B b) { return a < b ? b : a; }
}  // namespace wb::builtins

using namespace wb::builtins;
using wb::Error;
inline constexpr Error ok{};

__attribute__((format(printf, 1, 2))) inline Error error(const char* format, ...) {
    Error made{};
    va_list values;
    va_start(values, format);
    vsnprintf(made.message, sizeof made.message, format, values);
    va_end(values);
    return made;
}

#define WB_FUNCTION(...)                                            \
    WB_EXPORT const auto wb_signature = wb::describe(&::__VA_ARGS__); \
    WB_EXPORT void wb_call(const uint64_t* wb_slots, void* wb_result) { wb::call_host<&::__VA_ARGS__>(wb_slots, wb_result); }

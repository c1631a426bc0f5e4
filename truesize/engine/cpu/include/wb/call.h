// Calls a function with arguments that Python packed into 8-byte slots.
#pragma once

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <wb/signature.h>

#define WB_EXPORT extern "C" __attribute__((visibility("default"), used))
#define WB_INLINE inline __attribute__((always_inline))
#ifdef __APPLE__
#define WB_SYMBOL(name) "_" name
#else
#define WB_SYMBOL(name) name
#endif

namespace wb {

// Ends the worker with a reason for the reader. worker/parent.py knows this exit code.
template <class... Values> [[noreturn]] void stop(const char* format, Values... values) {
    char reason[256];
    snprintf(reason, sizeof reason, format, values...);
    fflush(nullptr);
    dprintf(2, "\n%s\n", reason);
    _Exit(86);
}

template <class T, T... Values> struct Sequence {};

// A struct's slot holds the address of its bytes. A half is a struct too, but goes as a number.
template <class T> WB_INLINE T from_slot(const uint64_t* slot) {
    if constexpr (__is_reference(T)) {
        if constexpr (Type<T>::passing == ' ') return *reinterpret_cast<__remove_reference_t(T)*>(slot);
        else return *reinterpret_cast<__remove_reference_t(T)*>(*slot);
    } else {
        constexpr bool is_struct = Type<T>::passing == ' ' && (Type<T>::letter == 's' || Type<T>::letter < 'a');
        alignas(T) char bytes[sizeof(T)];
        __builtin_memcpy(bytes, is_struct ? reinterpret_cast<const void*>(*slot) : slot, sizeof(T));
        return *reinterpret_cast<T*>(bytes);
    }
}

template <class Result, class... Parameters, int... Index>
WB_INLINE Result call(Result (*function)(Parameters...), const uint64_t* slots, Sequence<int, Index...>) {
    return function(from_slot<Parameters>(slots + Index)...);
}

template <class Result, class... Parameters>
WB_INLINE Result call(Result (*function)(Parameters...), const uint64_t* slots) {
    return wb::call(function, slots, __make_integer_seq<Sequence, int, sizeof...(Parameters)>());
}

// Picks the kernel from among functions of the same name, such as libc's `index` or `round`.
template <class... Parameters> requires(!__is_reference(Parameters) && ...)
constexpr auto kernel_named(void (*kernel)(Parameters...)) { return kernel; }

}  // namespace wb

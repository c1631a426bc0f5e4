// What --call makes its arguments with.
#pragma once

#include <wb/launcher.h>

namespace wb {

constexpr struct Arange {} arange;

template <class T> constexpr int sign_of() { return !std::is_integral<T>::value ? 0 : std::is_signed<T>::value ? 1 : 2; }

template <class T, class Fill> T* buffer(int64_t count, Fill fill) {
    wb_size_argument(0, &count, 1, 8);
    const T element = static_cast<T>(fill);
    return static_cast<T*>(wb_allocate(count, sizeof(T), sign_of<T>(), (const void*)&element, 0));
}

template <class T> T* buffer(int64_t count) {
    wb_size_argument(0, &count, 1, 8);
    return static_cast<T*>(wb_allocate(count, sizeof(T), sign_of<T>(), nullptr, 0));
}

template <class T> T* buffer(int64_t count, Arange) {
    static_assert(std::is_arithmetic<T>::value, "wb::arange fills a buffer of integers, float or double");
    wb_size_argument(0, &count, 1, 8);
    return static_cast<T*>(wb_allocate(count, sizeof(T), sign_of<T>(), nullptr, sign_of<T>() ? 1 : 2));
}

}  // namespace wb

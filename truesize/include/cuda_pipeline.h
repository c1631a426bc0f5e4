// Asynchronous copies. Each is done at once, so there is nothing to wait for.
#pragma once

#include <wb/device.h>

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
    if (bytes > zeros) __builtin_memcpy(to, from, bytes - zeros);
    for (size_t i = bytes - zeros; i < bytes; ++i) static_cast<char*>(to)[i] = 0;
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}

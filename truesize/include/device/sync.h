// Barriers, and the functions by which the lanes of a warp talk: shuffles, votes, matches and reductions.
#pragma once

#include <device/minmax.h>

inline void __syncthreads() { wb::block_wait(); }
inline int __syncthreads_count(int vote) { return wb::block_wait(vote); }
inline int __syncthreads_or(int vote) { return wb::block_wait(vote) != 0; }
inline int __syncthreads_and(int vote) { return wb::block_wait(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { wb::warp_wait(mask); }

namespace wb {

inline unsigned lane() { return thread_rank() % 32; }

// What the lanes of this warp last showed.
template <class T> struct Shown {
    const T* slots;
    unsigned first;
    const T& operator[](unsigned lane) const { return slots[2 * (first + lane) + side_shown(first + lane)]; }
};

// Shows `value` to the warp, and gives read(values by lane, lanes that came).
template <class T, class Read> auto exchange(unsigned mask, T value, Read read) {
    alignas(T) static char storage[2 * 1024 * sizeof(T)];  // T may have no default constructor
    T* const slots = reinterpret_cast<T*>(storage);
    const unsigned rank = thread_rank();
    slots[2 * rank + next_side()] = value;
    const unsigned came = warp_wait(mask);
    return read(Shown<T>{slots, rank / 32 * 32}, came);
}

inline void absent_lane(unsigned) {}  // a look marks the value that is given in its place

template <class T> T shuffle(unsigned mask, T value, unsigned source) {
    return wb::exchange(mask, value, [&](Shown<T> values, unsigned came) {
        if (came >> source % 32 & 1) return values[source % 32];
        absent_lane(source % 32);
        return value;
    });
}

// Combines the values of those lanes of `among` that came, lowest first. With none, gives T().
template <class T, class Combine> T fold(unsigned mask, T value, Combine combine, unsigned among = ~0u) {
    return wb::exchange(mask, value, [&](Shown<T> values, unsigned came) {
        if constexpr (__is_constructible(T))
            if (!(came & among)) return T();
        came &= among;
        T total = values[__builtin_ctz(came)];
        while (came &= came - 1) total = combine(total, values[__builtin_ctz(came)]);
        return total;
    });
}

// The lanes that came with a value that passes `test`.
template <class T, class Test> unsigned lanes_where(unsigned mask, T value, Test test) {
    return wb::exchange(mask, value, [&](Shown<T> values, unsigned came) {
        unsigned found = 0;
        for (; came; came &= came - 1)
            if (test(values[__builtin_ctz(came)])) found |= 1u << __builtin_ctz(came);
        return found;
    });
}

template <class T> unsigned lanes_like(unsigned mask, T value, bool alike) {
    using Bits = decltype([] { if constexpr (sizeof(T) == 8) return uint64_t(); else return uint32_t(); }());
    Bits bits = 0;  // a match compares bits, so a NaN matches itself
    static_assert(sizeof(T) <= sizeof(Bits));
    __builtin_memcpy(&bits, &value, sizeof value);
    return wb::lanes_where(mask, bits, [&](Bits other) { return (other == bits) == alike; });
}

}  // namespace wb

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return wb::shuffle(mask, value, (wb::lane() & -width) | (source & (width - 1)));
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const unsigned lane = wb::lane();
    return wb::shuffle(mask, value, lane % width >= delta % 32 ? lane - delta % 32 : lane);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const unsigned lane = wb::lane();
    return wb::shuffle(mask, value, lane % width + delta % 32 < width ? lane + delta % 32 : lane);
}

// A lane may read from an earlier group of `width` lanes, but not from a later one.
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    const unsigned lane = wb::lane(), source = lane ^ (flip & 31);
    return wb::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) { return wb::lanes_where(mask, vote, [](int v) { return v != 0; }); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline int __uni_sync(unsigned mask, int vote) { return wb::lanes_like(mask, vote != 0, false) == 0; }

template <class T> unsigned __match_any_sync(unsigned mask, T value) { return wb::lanes_like(mask, value, true); }
template <class T> unsigned __match_all_sync(unsigned mask, T value, int* all_alike) {
    const bool alike = wb::lanes_like(mask, value, false) == 0;
    *all_alike = alike;
    return alike ? mask : 0;
}

// An empty mask waits for no one: it gathers the lanes that stop here of their own accord. `place` and the
// calls that led there tell apart those that stopped in different branches.
inline unsigned __activemask(unsigned place = __builtin_LINE() << 10 | __builtin_COLUMN()) {
    return __match_any_sync(wb::warp_wait(0), place ^ wb::call_path());
}

#define WB_REDUCE(name, T, ...)                                             \
    template <class U = T> T __reduce_##name##_sync(unsigned mask, T value) { \
        return wb::fold<U>(mask, value, [](T a, T b) -> T { return __VA_ARGS__; }); \
    }
WB_REDUCE(add, int, unsigned(a) + unsigned(b)) WB_REDUCE(add, unsigned, a + b)
WB_REDUCE(min, int, min(a, b)) WB_REDUCE(min, unsigned, min(a, b))
WB_REDUCE(max, int, max(a, b)) WB_REDUCE(max, unsigned, max(a, b))
WB_REDUCE(and, unsigned, a & b) WB_REDUCE(or, unsigned, a | b) WB_REDUCE(xor, unsigned, a ^ b)
#undef WB_REDUCE

// The forms from before CUDA 9, which have no mask.
template <class T> T __shfl(T value, int source, int width = 32) { return __shfl_sync(~0u, value, source, width); }
template <class T> T __shfl_up(T value, unsigned delta, int width = 32) { return __shfl_up_sync(~0u, value, delta, width); }
template <class T> T __shfl_down(T value, unsigned delta, int width = 32) { return __shfl_down_sync(~0u, value, delta, width); }
template <class T> T __shfl_xor(T value, int flip, int width = 32) { return __shfl_xor_sync(~0u, value, flip, width); }
WB_DEFAULT unsigned __ballot(int vote) { return __ballot_sync(__activemask(), vote); }
WB_DEFAULT int __any(int vote) { return __any_sync(__activemask(), vote); }
WB_DEFAULT int __all(int vote) { return __all_sync(__activemask(), vote); }

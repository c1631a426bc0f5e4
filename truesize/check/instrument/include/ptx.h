// What translated PTX is written with; see check/launchers/ptx.py. It is instrumented, so that tags pass through.
#pragma once

#include <device/small_floats.h>
#include <wb/trace.h>

namespace wb::ptx {

using trace::wb_unsupported;

using Half = Format<5, 10>;
using BFloat = Format<8, 7>;

// A register's bits as another type. Only two integers, or two floats, convert by value.
template <class To, class From> To as(From value) {
    if constexpr (__is_floating_point(To) == __is_floating_point(From)) return (To)(value);
    else if constexpr (__is_same(From, float)) return (To)(bits_as<uint32_t>(value));
    else if constexpr (__is_same(From, double)) return (To)(bits_as<uint64_t>(value));
    else if constexpr (__is_same(To, float)) return bits_as<float>(uint32_t(value));
    else return bits_as<double>(uint64_t(value));
}

// Stands for a pointer to whatever the callee wants.
struct AnyPointer {
    char* address;
    template <class T> operator T*() const { return reinterpret_cast<T*>(address); }
};

// An address in shared memory has 32 bits: the array's number, and an offset from the middle of its 16 MiB.
inline uint64_t to_shared(uint64_t address) {
    return (((address >> 56) - trace::first_array_slot) << 24) + (address << 8 >> 8) - trace::slot_origin + (1 << 23);
}

// The driver keeps a little shared memory for itself, where cooperative groups have their scratch space.
constexpr uint32_t reserved_offset = 0xffffff00;
alignas(16) static char reserved_shared[512];

inline uint64_t from_shared(uint64_t address) {
    if (address == reserved_offset) return uint64_t(reserved_shared);
    if (address >> 32) return address;
    return (((address >> 24) + trace::first_array_slot) << 56) + trace::slot_origin + address % (1 << 24) - (1 << 23);
}

inline bool is_shared(const char* pointer) { return trace::slots[uint64_t(pointer) >> 56].backing; }
inline bool is_local(const char* pointer) { return uint64_t(pointer) >> 56 == 0; }

inline void copy_padded(char* to, const char* from, unsigned size, unsigned copied) {
    if (copied) memcpy(to, from, copied);
    memset(to + copied, 0, size - copied);
}

inline uint64_t ticks() { return trace::steps << 10; }

template <class T> T inverted(T a) { return __is_same(T, bool) ? !a : ~a; }
template <class T> T shift_left(T a, uint32_t by) { return by < 8 * sizeof a ? a << by : 0; }
template <class T> T shift_right(T a, uint32_t by) { return by < 8 * sizeof a ? a >> by : a < 0 ? -1 : 0; }
template <class T> T high_half(T a, T b) { return __uint128_t(a) * __uint128_t(b) >> 8 * sizeof a; }
template <class T> unsigned leading_zeros(T a) { return __clzll(a < 0 ? ~a : a) - (64 - 8 * sizeof a); }

template <class T> T bit_field(T a, uint32_t start, uint32_t length) {
    const uint32_t spare = 8 * sizeof a - min(length, uint32_t(8 * sizeof a));
    return length ? T(Unsigned<T>(shift_right(a, start)) << spare) >> spare : 0;
}

template <class T> T with_bit_field(T field, T whole, uint32_t start, uint32_t length) {
    const T mask = shift_left(T(~shift_left(T(-1), length)), start);
    return (whole & ~mask) | (shift_left(field, start) & mask);
}

// A selector of 8 or more spreads its byte's sign.
inline uint32_t permuted(uint32_t a, uint32_t b, uint32_t selectors) {
    uint32_t bytes = __byte_perm(a, b, selectors);
    for (int i = 0; i < 4; ++i)
        if (selectors >> 4 * i & 8) bytes = bytes >> 8 * i & 0x80 ? bytes | 0xffu << 8 * i : bytes & ~(0xffu << 8 * i);
    return bytes;
}

inline uint32_t truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row)
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// `bounds` holds the lane where a shuffle stops, and above it the bits that divide the warp into groups.
struct Source {
    int lane;
    bool is_in_range;
};
inline int group_bits(uint32_t bounds) { return bounds >> 8 & 31; }
inline int bound(uint32_t bounds) { return (lane() & group_bits(bounds)) | (bounds & 31 & ~group_bits(bounds)); }
inline Source source_if(bool is_in_range, int source) { return {is_in_range ? source : int(lane()), is_in_range}; }
inline Source source_up_to(int source, uint32_t bounds) { return source_if(source <= bound(bounds), source); }

inline Source source_lane_up(uint32_t by, uint32_t bounds) {
    const int source = int(lane()) - int(by % 32);
    return source_if(source >= bound(bounds), source);
}
inline Source source_lane_down(uint32_t by, uint32_t bounds) { return source_up_to(lane() + by % 32, bounds); }
inline Source source_lane_bfly(uint32_t flip, uint32_t bounds) { return source_up_to(lane() ^ flip % 32, bounds); }
inline Source source_lane_idx(uint32_t index, uint32_t bounds) {
    return source_up_to((lane() & group_bits(bounds)) | (index % 32 & ~group_bits(bounds)), bounds);
}

}  // namespace wb::ptx

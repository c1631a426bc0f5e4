// Cooperative groups within one block, and the grid's ranks and sizes.
// The checker follows the arithmetic here, so each rank has the width that CUDA gives it.
#pragma once

#include <wb/device.h>

namespace cooperative_groups {

// A block if `mask` is zero, or else those lanes of this warp.
class thread_group {
public:
    explicit thread_group(unsigned mask) : mask(mask) {}
    void sync() const { mask ? __syncwarp(mask) : __syncthreads(); }
    unsigned long long num_threads() const { return mask ? __popc(mask) : blockDim.x * blockDim.y * blockDim.z; }
    unsigned long long size() const { return num_threads(); }
    unsigned long long thread_rank() const { return mask ? __popc(mask & ~(~0u << wb::lane())) : wb::thread_rank(); }
    unsigned mask;
};

class thread_block : public thread_group {
public:
    thread_block() : thread_group(0) {}
    static void sync() { __syncthreads(); }
    static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned size() { return num_threads(); }
    static unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
};

class grid_group {
public:
    WB_UNSUPPORTED("grid.sync(): it runs one block at a time") static void sync();
    static bool is_valid() { return true; }
    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z); }
    static unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
    static unsigned long long size() { return num_threads(); }
    static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static dim3 block_index() { return blockIdx; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
};

class coalesced_group : public thread_group {
public:
    explicit coalesced_group(unsigned mask, unsigned place = 0, unsigned places = 1)
        : thread_group(mask), place(place), places(places) {}
    unsigned num_threads() const { return __popc(mask); }
    unsigned size() const { return num_threads(); }
    unsigned thread_rank() const { return thread_group::thread_rank(); }
    unsigned meta_group_rank() const { return place; }
    unsigned meta_group_size() const { return places; }

    template <class T> T shfl(T value, unsigned rank) const {
        return wb::shuffle(mask, value, __fns(mask, 0, rank % size() + 1));
    }
    template <class T> T shfl_up(T value, unsigned delta) const {
        return shfl(value, delta <= thread_rank() ? thread_rank() - delta : thread_rank());
    }
    template <class T> T shfl_down(T value, unsigned delta) const {
        return shfl(value, delta < size() - thread_rank() ? thread_rank() + delta : thread_rank());
    }
    int any(int vote) const { return __any_sync(mask, vote); }
    int all(int vote) const { return __all_sync(mask, vote); }
    unsigned ballot(int vote) const { return by_rank(__ballot_sync(mask, vote)); }
    template <class T> unsigned match_any(T value) const { return by_rank(__match_any_sync(mask, value)); }
    template <class T> unsigned match_all(T value, int& alike) const { return by_rank(__match_all_sync(mask, value, &alike)); }

private:
    unsigned by_rank(unsigned lanes) const {
        unsigned ranks = 0;
        for (; lanes; lanes &= lanes - 1) ranks |= 1u << __popc(mask & ~(~0u << __builtin_ctz(lanes)));
        return ranks;
    }
    unsigned place, places;
};

inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    const unsigned place = parent.thread_rank() / size, places = (parent.size() + size - 1) / size;
    if (!parent.mask) return coalesced_group(~0u >> (32 - size) << wb::lane() / size * size, place, places);
    unsigned mask = 0;
    for (unsigned rank = place * size; rank < (place + 1) * size && rank < parent.size(); ++rank)
        mask |= 1u << __fns(parent.mask, 0, rank + 1);
    return coalesced_group(mask, place, places);
}

template <unsigned Size, class Parent = void> class thread_block_tile : public coalesced_group {
    static_assert(Size <= 32, "the CPU back end does not support tiles of more than 32 threads");

public:
    explicit thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
    template <class Other> thread_block_tile(const thread_block_tile<Size, Other>& other) : coalesced_group(other) {}
    static constexpr unsigned num_threads() { return Size; }
    static constexpr unsigned size() { return Size; }
    static unsigned thread_rank() { return thread_block::thread_rank() % Size; }
    template <class T> T shfl_xor(T value, unsigned flip) const { return __shfl_xor_sync(mask, value, flip, Size); }
};

template <unsigned Size, class Parent> thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(tiled_partition(parent, Size));
}

template <class Label> coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
    return coalesced_group(__match_any_sync(parent.mask, label));
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) { return labeled_partition(parent, side); }

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
inline coalesced_group coalesced_threads(unsigned place = __builtin_LINE() << 10 | __builtin_COLUMN()) {
    return coalesced_group(__activemask(place));
}
WB_UNSUPPORTED("clusters: it runs one block at a time") grid_group this_cluster();

inline void sync(const thread_group& group) { group.sync(); }
WB_UNSUPPORTED("grid.sync(): it runs one block at a time") void sync(const grid_group&);
template <class Group> auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> auto group_size(const Group& group) { return group.size(); }

template <class T> struct plus { T operator()(T a, T b) const { return a + b; } };
template <class T> struct less { T operator()(T a, T b) const { return b < a ? b : a; } };
template <class T> struct greater { T operator()(T a, T b) const { return a < b ? b : a; } };
template <class T> struct bit_and { T operator()(T a, T b) const { return a & b; } };
template <class T> struct bit_or { T operator()(T a, T b) const { return a | b; } };
template <class T> struct bit_xor { T operator()(T a, T b) const { return a ^ b; } };

template <class T, class Combine> auto reduce(const coalesced_group& group, T value, Combine combine) {
    return wb::fold<decltype(combine(value, value))>(group.mask, value, combine);
}

template <class T, class Combine = plus<T>> auto inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    return wb::fold<decltype(combine(value, value))>(group.mask, value, combine, ~0u >> (31 - wb::lane()));
}

template <class T, class Combine = plus<T>> auto exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    return wb::fold<decltype(combine(value, value))>(group.mask, value, combine, ~(~0u << wb::lane()));
}

template <class Function, class... Arguments> void invoke_one(const thread_group& group, Function function, Arguments&&... arguments) {
    if (group.thread_rank() == 0) function(arguments...);
}

template <class Function, class... Arguments> auto invoke_one_broadcast(const coalesced_group& group, Function function, Arguments&&... arguments) {
    using Result = decltype(function(arguments...));
    return group.shfl(group.thread_rank() == 0 ? function(arguments...) : Result(), 0);
}

// The copy is done at once, so a wait is only a barrier.
template <class T> void memcpy_async(const thread_group& group, T* to, const T* from, size_t bytes) {
    if (group.thread_rank() == 0) __builtin_memcpy(to, from, bytes);
}
template <class T> void memcpy_async(const thread_group& group, T* to, size_t room, const T* from, size_t count) {
    cooperative_groups::memcpy_async(group, to, from, min(room, count) * sizeof(T));
}
inline void wait(const thread_group& group) { group.sync(); }
template <unsigned Stages> void wait_prior(const thread_group& group) { group.sync(); }

}  // namespace cooperative_groups

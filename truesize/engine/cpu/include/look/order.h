// Which accesses are sure to come before which: barriers, warps that meet, and fences with atomics.
#pragma once

#include <look/findings.h>

namespace look {

// A thread that ended with a store instead of coming to a barrier. If the others go on to that same store,
// it did not return early: it went round the barrier.
static struct { Site store; Access waiter, absentee; } bypass;

// Whether this earlier access comes before what the running thread does now, in every order of threads.
inline bool is_ordered(const Access& earlier) {
    if (earlier.time <= block->round_began) return true;
    const Block& theirs = blocks[earlier.block];
    const bool is_same_block = &theirs == block;
    if (is_same_block) {
        if (earlier.thread == running_rank || earlier.time <= block->barrier) return true;
        if (earlier.thread / 32 == running_rank / 32 && earlier.time <= me().met[earlier.thread % 32]) return true;
    }
    // A fence and then a signal on their side, and a look at a signal on ours. Older code has `volatile` for a fence.
    if (earlier.time >= block->acquired) return false;
    if (earlier.how & is_volatile && earlier.time <= theirs.last_atomic) return true;
    return earlier.time <= theirs.published[!is_same_block] && (!is_same_block || earlier.time <= threads[earlier.thread].fenced);
}

// Whether two accesses to one place, of which at least one writes, may come in any order without harm.
inline bool may_overlap(const Access& earlier, const Access& later, bool both_write, bool is_shared) {
    const unsigned either = earlier.how | later.how;
    if (either & is_atomic) return (earlier.how & ~is_update) && (later.how & ~is_update);
    if (!(either & is_volatile)) return false;
    if (earlier.block == later.block && earlier.thread / 32 == later.thread / 32)  // these keep in step
        return !(both_write && earlier.place == later.place && earlier.volatiles == later.volatiles);
    if (both_write || !(earlier.how & later.how & is_volatile)) return false;
    // Warps may signal to each other, but not add up each other's partial sums without a barrier.
    return !is_shared || block->fenced[0] || (block->has_polled && !(either & is_update));
}

inline void fence(bool is_beyond_block) {
    Thread* const warp = threads + running_rank / 32 * 32;
    for (int lane = 0; lane < 32; ++lane) warp[lane].fenced = __builtin_elementwise_max(warp[lane].fenced, me().met[lane]);
    me().fenced = block->fenced[0] = now;
    if (is_beyond_block) block->fenced[1] = now;
}

inline void publish() { memcpy(block->published, block->fenced, sizeof block->fenced); }

inline Access by_thread(unsigned rank, Site site) { return {now, uint32_t(site), uint16_t(block - blocks), uint16_t(rank)}; }

// The first thread to leave a barrier does this for them all.
inline void pass_barrier() {
    const Site here = me().waits_at;
    const Access waiter = by_thread(running_rank, here);
    for (unsigned rank = 0; rank < block_threads; ++rank) {
        Thread& other = threads[rank];
        if (other.is_waiting && other.waits_at != here)
            tell_barrier(waiter, by_thread(rank, other.waits_at), "waits at another, or in another call,");
        if (other.has_ended && other.last_store_time > block->barrier && uint32_t(other.last_store) >= uint32_t(here))
            bypass = {other.last_store, waiter, by_thread(rank, other.last_store)};
        other.is_waiting = false;
    }
    block->barrier = now;
}

inline void note_store(Site site) {
    if (site == bypass.store) tell_barrier(bypass.waiter, bypass.absentee, "goes round it and carries on");
    me().last_store = site, me().last_store_time = now;
}

// The first lane to leave does this for all that came. The lanes of `mask` that did not come have returned.
inline void meet(unsigned came, unsigned mask) {
    Thread* const warp = threads + running_rank / 32 * 32;
    uint32_t known[32];
    for (int lane = 0; lane < 32; ++lane) known[lane] = came >> lane & 1 || (mask >> lane & 1 && warp[lane].has_ended) ? now : 0;
    for (unsigned rest = came; rest; rest &= rest - 1)
        for (int lane = 0; lane < 32; ++lane) known[lane] = __builtin_elementwise_max(known[lane], warp[__builtin_ctz(rest)].met[lane]);
    for (unsigned rest = came; rest; rest &= rest - 1) {
        memcpy(warp[__builtin_ctz(rest)].met, known, sizeof known);
        warp[__builtin_ctz(rest)].is_at_warp = false;
    }
}

}  // namespace look

// What a look knows: the launch, its stretches of memory, and where each thread has got to.
#pragma once

// A look has its own scheduler, so that the optimiser keeps all it knows about the kernel's.
#define wb look
#define wb_dynamic_shared wb_look_unused
#include <wb/threads.h>
#undef wb_dynamic_shared
#undef wb

namespace look {

// The low half is a file's number and a line. The high half tells apart the chains of calls that lead there.
using Site = uint64_t;
constexpr unsigned line_bits = 20;

enum Space : int64_t { own, shared, constant, device, buffer };  // hooks.py has the same order
enum Untrue : int64_t { never, arange, folded };                 // and look.py this one

struct Variable {
    char* start;
    int64_t bytes;
    Space space;
    const char* name;
};

// look.py describes the fields. Only a buffer has more than a Variable does.
struct Region : Variable {
    int64_t itemsize;
    const int64_t* watched;
    int64_t watched_count;
    Untrue untrue;
    int64_t reached_output, moved, decided, was_written, lowest, highest;
};

struct Look {
    Launch launch;
    const int64_t* chosen;
    int64_t blocks, shared_bytes, rounds, arguments;
    Region* buffers;
    int64_t buffer_count;
    const char* given_constants;  // each name has a space on both sides
    int64_t is_for_gpu;
    char* memory;
    int64_t memory_bytes;
    bool (*map_tile)(char*);
    int64_t is_complete;
    char finding[1024];
};

struct Access {
    uint32_t time, place;  // a time of 0 means that there was none
    uint16_t block, thread, volatiles;
    uint8_t how;
};

// hooks.py has the first three. A peek is a read that an atomic will check, or a volatile one that decides a
// branch. An update is a store after a read.
enum How : uint8_t { plain = 0, is_volatile = 1, is_atomic = 2, is_peek = 4, is_update = 8 };

struct Block {
    int64_t number;
    uint32_t round_began, barrier, acquired, last_atomic, last_ticket;
    uint32_t fenced[2], published[2];  // within the block, and beyond it
    bool has_polled;
};

struct Thread {
    uint32_t met[32];  // what each lane of its warp did up to this time comes before whatever it does next
    uint64_t decided_by;
    const char* last_read[2];
    Site waits_at, last_store;
    uint32_t fenced, last_store_time, steps_over;
    uint16_t volatiles;
    bool is_waiting, is_at_warp, has_ended;
};

constexpr int blocks_limit = 4096;

static Look* asked;
static Block blocks[blocks_limit], *block;
static Thread threads[1024];
static uint32_t now;
static bool is_cut;

// Gives up on this thread. The others go on as far as their next barrier.
[[noreturn]] inline void cut() {
    is_cut = true;
    suspend(State::done);
    __builtin_unreachable();
}

inline Thread& me() { return threads[running_rank]; }

inline Access access_at(Site site, unsigned how = plain) {
    return {++now, uint32_t(site), uint16_t(block - blocks), uint16_t(running_rank), me().volatiles, uint8_t(how)};
}

}  // namespace look

// hooks.py writes these into the kernel's own object.
extern "C" const look::Variable wb_variables[];  // up to an empty entry
extern "C" const char* const wb_files[];
extern "C" void* const wb_hooked_kernel;

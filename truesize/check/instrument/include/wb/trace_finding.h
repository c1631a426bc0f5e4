// What an instrumented run reports. check/cuda/tracer.py mirrors these types.
#pragma once

#include <wb/call.h>

// Called from the rewritten code, and inlined there so that the common case costs almost nothing.
#define WB_HOOK extern "C" __attribute__((always_inline, used)) inline
// The rare cases. A kernel only calls them: build.py compiles their bodies once, for all kernels.
#ifndef WB_SLOW
#define WB_SLOW extern inline __attribute__((gnu_inline, noinline))
#endif
#define WB_LIKELY(condition) __builtin_expect(!!(condition), 1)

// The reader's place that last called a header's function. That function's faults are blamed on it.
extern "C" {
__attribute__((used)) inline int64_t wb_caller;
}

namespace wb::trace {

using Wide = __int128;

// A place is line << line_shift | column << 1.
using Place = int64_t;
constexpr int line_shift = 12;
inline Place resolve(Place place) { return place ? place : wb_caller; }

enum Op : int64_t { add, sub, mul, shl, div, rem, shr, bit_and, bit_or, bit_xor, narrow, change_sign, to_float, from_float };
enum Event : int64_t { nothing, overflow, address, comparison, stored, divisor, out_of_bounds, assertion, step_cap, zero_divisor, null_pointer, inline_ptx, nested_launch, size_of_launch };

// The operation at which a value first went wrong.
struct Origin {
    Wide a, b;
    int64_t op, bits, got;
    Place place;
    int64_t role;  // see Flags
};

constexpr int margin_count = 64;

struct Finding {
    Origin origin;
    int64_t event;
    Place place;  // where the event happened
    int64_t thread, slot, offset, size, steps, has_waited;
    int64_t thread_steps;  // since the latest thread started
    int64_t grid_turns;    // of loops that stride over the grid
    int64_t doubt;         // the cause of the first unknown value that an address or a test rested on
    Place doubt_place;
    int64_t unchecked;  // likewise, for signed arithmetic
    Place unchecked_place;
    int64_t block, more_padding;
    double margins[margin_count];  // by how much each test on the size passed or failed; 0 if it was not reached
};

inline Finding finding;
inline const bool* silenced_lines;
inline int64_t steps, step_limit;

inline bool is_silenced(Place place) { return silenced_lines[resolve(place) >> line_shift]; }

[[noreturn]] void stop(Event event, Place place);  // in trace.h, which knows the running thread

// Ends the run, unless a comment silences either line.
WB_SLOW void report(Event event, Place place, const Origin& origin) {
    if (is_silenced(place) || is_silenced(origin.place)) return;
    finding.origin = origin;
    stop(event, place);
}

// The run goes on, since it may yet find a fault that rests on nothing unknown.
WB_SLOW void doubt(int64_t cause, Place place) {
    if (!finding.doubt && !is_silenced(place)) finding.doubt = cause, finding.doubt_place = resolve(place);
}

WB_HOOK void wb_step(Place place) {
    if (!WB_LIKELY(++steps <= step_limit)) stop(step_cap, place);
}

WB_HOOK void wb_grid_turn() { ++finding.grid_turns; }

WB_HOOK void wb_stop(int64_t event, Place place) { stop(Event(event), place); }

}  // namespace wb::trace

// What an instrumented kernel is compiled with. check/instrument/build.py adds the calls to these hooks.
#pragma once

#include <wb/device.h>
#include <wb/trace_memory.h>

// This marks them in the IR: one that nothing has set is unknown.
#undef __constant__
#define __constant__ __attribute__((annotate("constant")))

// Tags cross a call in these, since a function's own parameters cannot change.
extern "C" {
__attribute__((used)) wb::trace::Tag wb_argument_tags[128], wb_result_tag;
struct WbArray {
    char* backing;
    uint64_t bytes;
};
extern const WbArray wb_arrays[];  // the shared and global arrays, listed by the rewriter
}

namespace wb::trace {

// The tag of an argument, or of a field of one, as the launcher passed it.
struct Carried {
    Record record;
    Tag tag;
    int64_t argument, offset;  // -1 unless the argument is a struct
    uint64_t size;
    bool is_integer;

    Tag renewed() const { return (tag & 7) == recorded ? trace::record(record.truth, record.lost, record.origin) : tag; }
};

struct Trace {
    Launch launch;
    const Slot* buffers;
    const Tag* tags;
    const bool* silenced_lines;
    int64_t argument_count, dynamic_shared_bytes, buffer_count;
    const Carried* carried;
    int64_t carried_count;
    const Slot* variables;  // for each array, what was put there before the launch; or null
    int64_t whole_grid;     // if not 0, this many blocks run, and a buffer with a backing keeps their writes
};

static const Trace* traced;
static const bool* chosen_threads;
static int64_t steps_before_thread;

__attribute__((noinline)) void stop(Event event, Place place) {
    finding.event = event;
    finding.place = resolve(place);
    finding.thread = thread_rank();
    abandon();
}

template <auto Kernel> struct TracedThread {
    void operator()() const {
        if (chosen_threads && !chosen_threads[thread_rank()]) return;
        steps_before_thread = steps;
        memcpy(wb_argument_tags, traced->tags, traced->argument_count * sizeof(Tag));
        wb::call(Kernel, launch->args);
    }
};

// Gives a thread its own copy of a struct, or with no `copy` just the tag of a number.
WB_HOOK void wb_take_argument(int64_t argument, char* copy, uint64_t size) {
    if (copy) memcpy(copy, reinterpret_cast<const char*>(launch->args[argument]), size);
    for (const Carried* one = traced->carried; one < traced->carried + traced->carried_count; ++one) {
        if (one->argument != argument) continue;
        if (copy) keep_tag(copy + one->offset, copy + one->offset, one->size, one->renewed(), one->is_integer, 0);
        else wb_argument_tags[argument] = one->renewed();
    }
}

extern "C" [[noreturn]] __attribute__((used)) inline void wb_unsupported(int64_t index) {
    finding.slot = index;
    stop(inline_ptx, 0);
}

template <auto Kernel> const Finding* trace_block(const Trace* trace, int64_t block, const bool* threads, int64_t limit) {
    traced = trace, chosen_threads = threads, silenced_lines = trace->silenced_lines;
    finding = {}, steps = 0, step_limit = limit;
    reset_buffers(trace->buffers, trace->buffer_count, trace->whole_grid);
    for (int i = 0; const char* initial = wb_arrays[i].backing; ++i) {
        const uint64_t bytes = initial == wb_dynamic_shared ? trace->dynamic_shared_bytes : wb_arrays[i].bytes;
        reset_array(i, initial, bytes, wb_arrays[i].bytes, trace->variables);
    }
    begin(&trace->launch);
    do {
        ++epoch, has_entries = has_unknowns, finding.block = block;
        run_block<TracedThread<Kernel>>(block);
        if (trace->whole_grid && (steps += block_threads) > limit && !finding.event) finding.event = step_cap;
    } while (!finding.event && ++block < trace->whole_grid);
    finding.steps = steps, finding.thread_steps = steps - steps_before_thread, finding.has_waited = has_waited;
    return &finding;
}

}  // namespace wb::trace

#define WB_TRACE_BLOCKS(...)                                                                                      \
    WB_EXPORT constexpr auto wb_kernel = wb::kernel_named(&__VA_ARGS__);                                          \
    WB_EXPORT const wb::trace::Finding* wb_trace(const wb::trace::Trace* wb_t, int64_t wb_b, const bool* wb_c, int64_t wb_l) {  \
        return wb::trace::trace_block<wb_kernel>(wb_t, wb_b, wb_c, wb_l);                                         \
    }
#define WB_TRACE(...) WB_TRACE_BLOCKS(__VA_ARGS__) WB_EXPORT const auto wb_signature = wb::describe(wb_kernel);

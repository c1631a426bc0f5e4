// What an instrumented kernel is compiled with. check/cuda/instrument.py adds the calls to these hooks.
#pragma once

#include <wb/device.h>
#include <wb/trace_memory.h>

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

constexpr int first_array_slot = 64;

struct Trace {
    Launch launch;
    const Slot* buffers;
    const Tag* tags;
    const bool* silenced_lines;
    int64_t argument_count, dynamic_shared_bytes;
};

static const Trace* traced;
static const bool* chosen_threads;
static int64_t steps_before_thread;

template <auto Kernel> struct TracedThread {
    void operator()() const {
        if (chosen_threads && !chosen_threads[thread_rank()]) return;
        steps_before_thread = steps;
        memcpy(wb_argument_tags, traced->tags, traced->argument_count * sizeof(Tag));
        wb::call(Kernel, launch->args);
    }
};

// Every run starts from the same memory, so that its result does not depend on the runs before it.
inline void reset_memory() {
    ++epoch;
    has_entries = false;
    memcpy(slots + 1, traced->buffers, traced->argument_count * sizeof(Slot));
    for (int i = 0; wb_arrays[i].backing; ++i) {
        Slot& slot = slots[first_array_slot + i];
        slot.bytes = wb_arrays[i].backing == wb_dynamic_shared ? traced->dynamic_shared_bytes : wb_arrays[i].bytes;
        if (!slot.backing) slot.backing = static_cast<char*>(malloc(wb_arrays[i].bytes + 8));
        memcpy(slot.backing, wb_arrays[i].backing, slot.bytes);
    }
}

template <auto Kernel> const Finding* trace_block(const Trace* trace, int64_t block, const bool* threads, int64_t limit) {
    traced = trace, chosen_threads = threads, silenced_lines = trace->silenced_lines;
    finding = {}, steps = 0, step_limit = limit;
    reset_memory();
    begin(&trace->launch);
    run_block<TracedThread<Kernel>>(block);
    finding.steps = steps, finding.thread_steps = steps - steps_before_thread, finding.has_waited = has_waited;
    return &finding;
}

}  // namespace wb::trace

#define WB_TRACE(...)                                                                                             \
    WB_EXPORT constexpr auto wb_kernel = wb::kernel_named(&__VA_ARGS__);                                          \
    WB_EXPORT const auto wb_signature = wb::describe(wb_kernel);                                                  \
    WB_EXPORT const wb::trace::Finding* wb_trace(const wb::trace::Trace* wb_t, int64_t wb_b, const bool* wb_c, int64_t wb_l) {  \
        return wb::trace::trace_block<wb_kernel>(wb_t, wb_b, wb_c, wb_l);                                                \
    }

// What a %%kernel cell is compiled with on the CPU. gpu_rules.py adds the calls to wb_step and its kin.
#pragma once

#include <wb/grid.h>

#include <wb/device.h>

#undef __shared__
#define __shared__ static __attribute__((section("__DATA,wb_shared")))
#undef __constant__
#define __constant__ __attribute__((annotate("wb_constant")))

extern "C" {

struct WbShared {
    char* start;
    int64_t bytes, margin;  // both zero for the dynamic shared memory
};
extern const WbShared wb_shared_arrays[];  // listed by gpu_rules.py, up to an empty entry

void wb_step(unsigned place) { wb::step(place); }

void wb_turn_path(unsigned by) { wb::running->path += by; }

void __ubsan_handle_local_out_of_bounds_abort() {
    wb::report_place();
    wb::stop("The kernel touched memory outside one of its own arrays: a local, __shared__ or __constant__ one.");
}

void wb_check_aligned(const char* address, size_t bytes) {
    if (size_t(address) % bytes == 0) return;
    // A GPU would keep a local array in registers.
    if (size_t(address - wb::launch->stacks) < wb::block_threads * wb::stack_bytes) return;
    wb::report_place();
    wb::stop("Misaligned address: on a GPU, a vector of %zu bytes must start at a multiple of %zu.", bytes, bytes);
}

}

namespace wb {

constexpr char junk = 0x7F;  // huge as an int or a float, so that reading unset memory shows
constexpr int64_t millisecond = 1000000;

static volatile int64_t blocks_done;

inline int64_t shared_size(const WbShared& array) { return array.margin ? array.bytes : grid->shared_bytes; }
inline int64_t shared_room(const WbShared& array) { return array.margin ? array.bytes + array.margin : sizeof wb_dynamic_shared; }

inline void prepare_shared() {
    long long total = 0;
    for (const WbShared* array = wb_shared_arrays; array->start; ++array) {
        memset(array->start, junk, shared_room(*array));
        total += shared_size(*array);
    }
    if (size_t(total) > sizeof wb_dynamic_shared)
        stop("The kernel needs %lld bytes of shared memory. No card gives a block more than %zu.", total, sizeof wb_dynamic_shared);
}

inline void check_shared_margins() {
    for (const WbShared* array = wb_shared_arrays; array->start; ++array) {
        const int64_t size = shared_size(*array), margin = shared_room(*array) - size;
        const char* const end = array->start + size;
        if (!margin || (*end == junk && !memcmp(end, end + 1, margin - 1))) continue;
        if (array->margin) stop("The kernel wrote past the end of a __shared__ array of %lld bytes.", (long long)size);
        stop("The kernel wrote past the end of its `extern __shared__` array: shared_bytes is only %lld.", (long long)size);
    }
}

inline int64_t nanoseconds_worked() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * millisecond + now.tv_nsec;
}

template <class... Parameters> constexpr size_t parameter_count(void (*)(Parameters...)) { return sizeof...(Parameters); }

// It has its own copy of the arguments, which the optimiser can keep in registers.
template <auto Kernel> struct Thread {
    uint64_t args[parameter_count(Kernel) + 1];
    Thread() { memcpy(args, launch->args, parameter_count(Kernel) * sizeof(uint64_t)); }
    WB_INLINE void operator()() const { wb::call(Kernel, args); }
};

// Takes batches of blocks from the grid, in order, until none is left or more cores would help.
template <auto Kernel> void run_blocks(const Launch* described, Grid* common, int number, Mode mode) {
    begin(described);
    grid = common, is_sharing = mode == Mode::sharing, atomics_done = 0;
    volatile Core& core = grid->cores[number];
    core.thread = this_thread(), core.first_block = 0, core.say_where = say_where;
    prepare_shared();

    const int64_t started = nanoseconds_worked(), end = grid->end;
    const int64_t* const chosen = grid->chosen;
    for (int64_t batch = 1, before = started;;) {
        const int64_t first = core.first_block = __atomic_fetch_add(&grid->next, batch, __ATOMIC_RELAXED);
        if (first >= end) break;
        for (int64_t block = first; block < first + batch && block < end; ++block) {
            for (const WbShared* array = wb_shared_arrays; array->start; ++array) memset(array->start, junk, shared_size(*array));
            run_block<Thread<Kernel>>(chosen ? chosen[block] : block);
            blocks_done = blocks_done + 1;
        }
        const int64_t now = nanoseconds_worked(), worked = now - started;
        // Cores that fight over an atomic take about 100 ns each time, and would be slower than one.
        if (mode == Mode::until_worth_sharing && worked > 100 * millisecond && atomics_done * 100 < worked) break;
        // A few milliseconds a batch keeps the cores apart in memory. Small last batches let them end together.
        batch = min(now - before < 4 * millisecond ? batch * 2 : batch / 2, (end - first) / 64) + 1;
        before = now;
    }
    core.say_where = nullptr;
    check_shared_margins();
}

// It changes whenever a block ends, or a thread that met no barrier does.
inline int64_t position() { return blocks_done * 1024 + (*(volatile bool*)&has_waited ? 0 : running_rank); }

}  // namespace wb

#define WB_KERNEL(...)                                                                                  \
    WB_EXPORT constexpr auto wb_kernel = wb::kernel_named(&__VA_ARGS__);                                \
    WB_EXPORT const auto wb_signature = wb::describe(wb_kernel);                                        \
    WB_EXPORT void wb_catch_faults(wb::Grid* wb_g) { wb::catch_faults(wb_g); }                          \
    WB_EXPORT bool wb_map_tile(char* wb_a) { return wb::map_tile(wb_a); }                               \
    extern "C" void wb_run_thread(void* wb_k, const uint64_t* wb_a) {                                   \
        wb::is_sharing = false, wb::call(reinterpret_cast<decltype(+wb_kernel)>(wb_k), wb_a);           \
    }                                                                                                   \
    WB_EXPORT int64_t wb_position() { return wb::position(); }                                          \
    WB_EXPORT void wb_run_blocks(const wb::Launch* wb_l, wb::Grid* wb_g, int wb_n, wb::Mode wb_m) {     \
        wb::run_blocks<wb_kernel>(wb_l, wb_g, wb_n, wb_m);                                              \
    }

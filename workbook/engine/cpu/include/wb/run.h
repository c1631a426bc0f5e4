// What a %%kernel cell is compiled with on the CPU.
#pragma once

#include <signal.h>
#include <time.h>

#include <wb/device.h>

namespace wb {

inline void say_where(int number) {
    dprintf(2, "It happened in block (%u, %u, %u), thread (%u, %u, %u).\n", blockIdx.x, blockIdx.y, blockIdx.z,
            running_rank % blockDim.x, running_rank / blockDim.x % blockDim.y, running_rank / blockDim.x / blockDim.y);
    signal(number, SIG_DFL);
    raise(number);
}

inline int64_t milliseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

template <class... Parameters> constexpr size_t parameter_count(void (*)(Parameters...)) { return sizeof...(Parameters); }

// It has its own copy of the arguments, which the optimiser can keep in registers.
template <auto Kernel> struct Thread {
    uint64_t args[parameter_count(Kernel) + 1];
    Thread() { memcpy(args, launch->args, parameter_count(Kernel) * sizeof(uint64_t)); }
    WB_INLINE void operator()() const { wb::call(Kernel, args); }
};

// Runs blocks `from` to `to` of the grid, or of `chosen`. Comes back early to let Python report progress.
template <auto Kernel> int64_t run_blocks(const Launch* described, const int64_t* chosen, int64_t from, int64_t to) {
    begin(described);
    constexpr int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    for (int number : fatal) signal(number, say_where);
    const int64_t deadline = milliseconds() + 50;
    while (from < to) {
        run_block<Thread<Kernel>>(chosen ? chosen[from] : from);
        if (++from % 8 == 0 && milliseconds() > deadline) break;
    }
    for (int number : fatal) signal(number, SIG_DFL);
    return from;
}

}  // namespace wb

#define WB_KERNEL(...)                                                                                       \
    constexpr auto wb_kernel = wb::kernel_named(&__VA_ARGS__);                                               \
    WB_EXPORT const auto wb_signature = wb::describe(wb_kernel);                                             \
    WB_EXPORT int64_t wb_run_blocks(const wb::Launch* wb_l, const int64_t* wb_c, int64_t wb_f, int64_t wb_t) { \
        return wb::run_blocks<wb_kernel>(wb_l, wb_c, wb_f, wb_t);                                            \
    }

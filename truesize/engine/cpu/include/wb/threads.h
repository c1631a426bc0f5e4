// A block of CUDA threads on one CPU thread.
//
// Threads run one after another on one stack. When one waits at a barrier it keeps that stack, and the
// rest carry on upon the next. So a kernel with no barrier is a plain loop.
#pragma once

#include <wb/call.h>

struct uint3 { unsigned x, y, z; };
struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

static uint3 threadIdx, blockIdx;
static dim3 blockDim, gridDim;
constexpr int warpSize = 32;

extern "C" {
alignas(1024) __attribute__((used)) char wb_dynamic_shared[227 * 1024];
}

// Saves the registers that a call must preserve, and resumes another stack.
extern "C" void wb_switch(void** save, void* resume);
#if defined(__x86_64__)
asm(".text\n" WB_SYMBOL("wb_switch") ":\n"
    "pushq %rbp\n pushq %rbx\n pushq %r12\n pushq %r13\n pushq %r14\n pushq %r15\n"
    "movq %rsp, (%rdi)\n movq %rsi, %rsp\n"
    "popq %r15\n popq %r14\n popq %r13\n popq %r12\n popq %rbx\n popq %rbp\n"
    "popq %rax\n jmpq *%rax\n");
#define WB_FRAME_WORDS 8
#define WB_RETURN_WORD 6
#else
asm(".text\n.p2align 2\n" WB_SYMBOL("wb_switch") ":\n"
    "sub sp, sp, #160\n stp x29, x30, [sp]\n"
    "stp x19, x20, [sp, #16]\n stp x21, x22, [sp, #32]\n stp x23, x24, [sp, #48]\n"
    "stp x25, x26, [sp, #64]\n stp x27, x28, [sp, #80]\n"
    "stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
    "mov x9, sp\n str x9, [x0]\n mov sp, x1\n ldp x29, x30, [sp]\n"
    "ldp x19, x20, [sp, #16]\n ldp x21, x22, [sp, #32]\n ldp x23, x24, [sp, #48]\n"
    "ldp x25, x26, [sp, #64]\n ldp x27, x28, [sp, #80]\n"
    "ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n"
    "add sp, sp, #160\n ret\n");
#define WB_FRAME_WORDS 20
#define WB_RETURN_WORD 1
#endif

namespace wb {

constexpr size_t stack_bytes = 1 << 18;

struct Launch {
    uint3 grid, block;
    const uint64_t* args;
    char* stacks;
};

enum class State { ready, at_block, at_warp, at_step, done };

struct Fiber {
    void* stack;
    State state;
    uint3 thread;
    unsigned rank, mask, arrived, place, rounds_behind, path;
    int vote;
};

static const Launch* launch;
static Fiber fibers[1024];
static Fiber* running;
static void* scheduler;
static volatile unsigned running_rank;  // for a crash to name: the optimiser may store threadIdx late
static unsigned fiber_count, threads_started, block_threads, lanes_in_step;
static int block_votes, block_voters;
static unsigned sides_written[32], sides_shown[32];  // a bit for each lane
static bool abandoned, has_waited;

// The thread's number within its block, with x fastest.
WB_INLINE unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }

inline void suspend(State state) {
    running->state = state;
    running->thread = threadIdx;
    running->rank = thread_rank();
    wb_switch(&running->stack, scheduler);
}

// Waits for every thread of the block that has not returned. Gives the number whose `vote` was true.
inline int block_wait(bool vote = false) {
    running->vote = vote;
    suspend(State::at_block);
    return block_votes;
}

// Waits for the lanes of `mask` that have not returned. Gives the lanes that came, this one included.
inline unsigned warp_wait(unsigned mask) {
    running->mask = mask;
    suspend(State::at_warp);
    return running->arrived;
}

// A lane has two slots for what it shows its warp, and uses them in turn. So it can go on to its next shuffle
// while slower lanes still read the last.
inline unsigned next_side() { return (sides_written[running_rank / 32] ^= 1u << running_rank % 32) >> running_rank % 32 & 1; }
inline unsigned side_shown(unsigned rank) { return sides_shown[rank / 32] >> rank % 32 & 1; }

// Differs between threads that came here through different calls. gpu_rules.py keeps it up to date.
inline unsigned call_path() { return running->path; }

// Waits for the lanes of this warp that are at an earlier place in the code, as a warp in lockstep would.
inline void step(unsigned place) {
    if (block_threads < 2) return;
    running->place = place, running->rounds_behind = 0;
    ++lanes_in_step;
    suspend(State::at_step);
    --lanes_in_step;
}

// Ends the whole block at once.
[[noreturn]] inline void abandon() {
    abandoned = true;
    suspend(State::done);
    __builtin_unreachable();
}

// The usual case, and worth its speed: a full warp waits, and all its lanes name the whole of it.
inline bool release_whole_warp(Fiber* lanes) {
    if (lanes + 32 > fibers + fiber_count || lanes->rank % 32 || lanes[31].rank != lanes->rank + 31) return false;
#pragma nounroll
    for (Fiber* lane = lanes; lane < lanes + 32; ++lane)
        if (lane->state != State::at_warp || lane->mask != ~0u) return false;
#pragma nounroll
    for (Fiber* lane = lanes; lane < lanes + 32; ++lane) lane->state = State::ready, lane->arrived = ~0u;
    sides_shown[lanes->rank / 32] = sides_written[lanes->rank / 32];
    return true;
}

// Releases each group of lanes that waits for no one else. With `anyway`, releases every group.
// Inlined, it would be optimised three times over in every compile.
__attribute__((noinline)) inline bool release_warps(bool anyway) {
    bool released = false;
    for (unsigned first = 0, end = 0; first < fiber_count; first = end) {
        if (release_whole_warp(fibers + first)) {
            end = first + 32, released = true;
            continue;
        }
        const unsigned warp = fibers[first].rank / 32;
        unsigned alive = 0, waiting = 0;
        Fiber* lanes[32];
        for (end = first; end < fiber_count && fibers[end].rank / 32 == warp; ++end) {
            const unsigned lane = fibers[end].rank % 32;
            lanes[lane] = &fibers[end];
            alive |= unsigned(fibers[end].state != State::done) << lane;
            waiting |= unsigned(fibers[end].state == State::at_warp) << lane;
        }
        while (waiting) {
            const unsigned mask = lanes[__builtin_ctz(waiting)]->mask;
            unsigned group = 0;
            for (unsigned rest = waiting; rest; rest &= rest - 1)
                if (lanes[__builtin_ctz(rest)]->mask == mask) group |= rest & -rest;
            waiting &= ~group;
            if (!anyway && (mask & alive & ~group)) continue;
            for (unsigned rest = group; rest; rest &= rest - 1)
                lanes[__builtin_ctz(rest)]->state = State::ready, lanes[__builtin_ctz(rest)]->arrived = group;
            sides_shown[warp] = (sides_shown[warp] & ~group) | (sides_written[warp] & group);
            released = true;
        }
    }
    return released;
}

// Releases each warp's earliest lanes. The others go too in the end, in case those are spinning on them.
__attribute__((noinline, minsize)) inline bool release_steps() {
    if (!lanes_in_step) return false;
    unsigned earliest[32];
    memset(earliest, 0xFF, sizeof earliest);
    for (Fiber* lane = fibers; lane < fibers + fiber_count; ++lane)
        if (lane->state == State::at_step && lane->place < earliest[lane->rank / 32]) earliest[lane->rank / 32] = lane->place;
    for (Fiber* lane = fibers; lane < fibers + fiber_count; ++lane)
        if (lane->state == State::at_step && (lane->place == earliest[lane->rank / 32] || ++lane->rounds_behind > 1000))
            lane->state = State::ready;
    return true;
}

inline bool release_block() {
    block_votes = block_voters = 0;
    for (unsigned i = 0; i < fiber_count; ++i)
        if (fibers[i].state == State::at_block)
            fibers[i].state = State::ready, block_votes += fibers[i].vote, ++block_voters;
    return block_voters > 0;
}

template <class Thread> void fiber_main() {
    const Thread thread{};
    const unsigned first = threads_started, width = blockDim.x, height = blockDim.y;
    uint3 next = {first % width, first / width % height, first / width / height};
    for (; next.z < blockDim.z; next.y = 0, ++next.z)
        for (; next.y < height; next.x = 0, ++next.y)
            for (threadIdx = next; next.x < width; ++next.x) {
                running_rank = next.x + width * (next.y + height * next.z);
                threadIdx.x = next.x;
                thread();
                if (has_waited) return suspend(State::done);  // other fibers have started all the rest
            }
    suspend(State::done);
}

inline void resume(Fiber& fiber) {
    running = &fiber;
    threadIdx = fiber.thread;
    running_rank = fiber.rank;
    wb_switch(&scheduler, fiber.stack);
}

inline void begin(const Launch* described) {
    launch = described;
    gridDim = launch->grid;
    blockDim = launch->block;
    block_threads = blockDim.x * blockDim.y * blockDim.z;
}

// Blocks are numbered with x fastest.
inline uint3 block_index(int64_t number) {
    return {unsigned(number % gridDim.x), unsigned(number / gridDim.x % gridDim.y), unsigned(number / gridDim.x / gridDim.y)};
}

template <class Thread> void run_block(int64_t number) {
    blockIdx = block_index(number);
    fiber_count = threads_started = lanes_in_step = 0;
    abandoned = has_waited = false;
    while (threads_started < block_threads && !abandoned) {
        // The tops are staggered, or they would all compete for the same lines of the CPU's cache.
        char* top = launch->stacks + (fiber_count + 1) * stack_bytes - fiber_count % 32 * 320;
        void** frame = reinterpret_cast<void**>(top) - WB_FRAME_WORDS;
        frame[WB_RETURN_WORD] = reinterpret_cast<void*>(fiber_main<Thread>);
        fibers[fiber_count].stack = frame, fibers[fiber_count].path = 0;
        resume(fibers[fiber_count]);
        threads_started = fibers[fiber_count++].rank + 1;
    }
    if (abandoned || fibers[0].state == State::done) return;
    has_waited = true;
    while (!abandoned && ((release_steps() | release_warps(false)) || release_warps(true) || release_block()))
        for (unsigned i = 0; i < fiber_count && !abandoned; ++i)
            if (fibers[i].state == State::ready) resume(fibers[i]);
}

}  // namespace wb

// What the cores of one launch have in common: the blocks still to run, atomics, and what to do on a fault.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include <wb/threads.h>

namespace wb {

constexpr int cores_limit = 32;
enum class Mode { alone, until_worth_sharing, sharing };

// A buffer that is too large to fill. Where it is first touched, it gets a private copy of a filled tile.
struct Tiled {
    char* start;
    int64_t bytes, tile_bytes, file;
};

struct Core {
    void* thread;
    void (*say_where)();  // in that core's copy of the library; null while it is idle
    int64_t first_block;  // of the batch that it is running
};

struct Grid {
    const int64_t* chosen;
    int64_t next, end, shared_bytes;
    const Tiled* tiled;
    volatile Core cores[cores_limit];
};

void* this_thread() asm(WB_SYMBOL("pthread_self"));  // <pthread.h> would take names that a kernel may want

static Grid* grid;
static bool is_sharing;
static int64_t atomics_done;

#pragma clang optimize off  // these seldom run, and every compile would wait for them

inline void say_where() {
    dprintf(2, "It happened in block (%u, %u, %u), thread (%u, %u, %u).\n", blockIdx.x, blockIdx.y, blockIdx.z,
            running_rank % blockDim.x, running_rank / blockDim.x % blockDim.y, running_rank / blockDim.x / blockDim.y);
}

// Cores with earlier blocks get a second to fail too, so that the block named is the one that one core would name.
inline void report_place() {
    const volatile Core* mine = nullptr;
    for (const volatile Core& core : grid->cores)
        if (core.say_where && core.thread == this_thread()) mine = &core;
    if (!mine) return;
    const timespec millisecond = {0, 1000000};
    int waited = 0;
    for (const volatile Core& core : grid->cores)
        while (core.say_where && core.first_block < mine->first_block && ++waited < 1000) nanosleep(&millisecond, nullptr);
    mine->say_where();
}

inline bool map_tile(char* address) {
    for (const Tiled* buffer = grid->tiled; buffer->start; ++buffer) {
        if (address < buffer->start || address >= buffer->start + buffer->bytes) continue;
        const int64_t offset = (address - buffer->start) / buffer->tile_bytes * buffer->tile_bytes;
        const int64_t bytes = offset + buffer->tile_bytes < buffer->bytes ? buffer->tile_bytes : buffer->bytes - offset;
        const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
        if (mmap(buffer->start + offset, bytes, PROT_READ | PROT_WRITE, flags, buffer->file, 0) == MAP_FAILED)
            stop("These blocks touch more separate places than the system can map. Choose fewer, or use fill=0.");
        return true;
    }
    return false;
}

inline void on_fault(int number, siginfo_t* fault, void*) {
    if ((number == SIGSEGV || number == SIGBUS) && map_tile(static_cast<char*>(fault->si_addr))) return;
    report_place();
    signal(number, SIG_DFL);
    raise(number);
}

// With null, stops catching them.
inline void catch_faults(Grid* described) {
    grid = described;
    struct sigaction action = {};
    if (grid) action.sa_sigaction = on_fault, action.sa_flags = SA_SIGINFO;
    constexpr int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    for (int number : fatal) sigaction(number, &action, nullptr);
}

#pragma clang optimize on

inline void fence() {
    if (is_sharing) __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

template <int Bytes> struct Word { using type = uint64_t; };
template <> struct Word<4> { using type = uint32_t; };
template <> struct Word<2> { using type = uint16_t; };
template <> struct Word<1> { using type = uint8_t; };

// Stores change(old) in one indivisible step, and gives the old value.
template <class T, class Change> WB_INLINE T update(T* address, Change change) {
    static_assert(8 % sizeof(T) == 0, "the CPU back end supports atomics of 1, 2, 4 or 8 bytes");
    if (lanes_in_step) step(~0u);  // this may be a spin on a lock that a waiting lane holds
    ++atomics_done;
    if (!is_sharing) {
        const T old = *address;
        *address = change(old);
        return old;
    }
    using Bits = typename Word<sizeof(T)>::type;
    Bits* const word = reinterpret_cast<Bits*>(address);
    Bits old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, __builtin_bit_cast(Bits, T(change(__builtin_bit_cast(T, old)))), true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}
    return __builtin_bit_cast(T, old);
}

}  // namespace wb

// device/atomics.h and device/memory.h have plain forms of these, for one core.
#define WB_UPDATE(T, address, ...) return wb::update<T>(address, [&](const T old) -> T { return __VA_ARGS__; })
#define WB_FENCE() wb::fence()

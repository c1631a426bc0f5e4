// What a look can find, in the reader's terms. The first finding ends the look.
#pragma once

#include <look/state.h>

namespace look {

struct Words { char text[200]; };

template <class... Values> Words words(const char* format, Values... values) {
    Words made;
    snprintf(made.text, sizeof made.text, format, values...);
    return made;
}

inline Words line(uint32_t place) {
    const unsigned number = place % (1 << line_bits), file = place >> line_bits;
    return file ? words("line %u of %s", number, wb_files[file]) : words("line %u", number);
}

inline Words index_in(dim3 size, long long number) {
    if (size.z > 1) return words("(%lld, %lld, %lld)", number % size.x, number / size.x % size.y, number / size.x / size.y);
    return size.y > 1 ? words("(%lld, %lld)", number % size.x, number / size.x) : words("%lld", number);
}

inline Words who(const Access& access) {
    return words("thread %s of block %s", index_in(blockDim, access.thread).text, index_in(gridDim, blocks[access.block].number).text);
}

inline Words what(const Region& region, const char* address) {
    const long long byte = address - region.start;
    if (region.space == buffer) return words("element %lld of %s", byte / region.itemsize, region.name);
    const char* const kind = region.space == shared ? "__shared__" : region.space == constant ? "__constant__" : "__device__";
    if (!*region.name) return words("byte %lld of the extern __shared__ array", byte);
    return region.bytes <= 4 ? words("%s `%s`", kind, region.name) : words("byte %lld of %s `%s`", byte, kind, region.name);
}

template <class... Values> void note(const char* format, Values... values) {
    snprintf(asked->finding, sizeof asked->finding, format, values.text...);
}

template <class... Values> [[noreturn]] void tell(const char* format, Values... values) { note(format, values...), abandon(); }

inline Words verb(const Access& access, bool writes) {
    return words("%s", access.how & is_atomic ? "atomically changes" : writes ? "writes" : "reads");
}

[[noreturn]] inline void tell_race(const Region& region, const char* address, const Access& first, bool first_writes,
                                   const Access& second, bool second_writes, bool both_update) {
    const char* advice = "Put a __syncthreads() between the two, where every thread reaches it.";
    if (first.block != second.block) advice = "No barrier holds between blocks: give each its own element, or use a second launch.";
    if (first_writes && second_writes && first.place == second.place) advice = "Let only one thread write it, or give each its own element.";
    if (both_update) advice = "If several threads must change it, use an atomic such as atomicAdd. Or give each its own element.";
    tell("There is a race: %s %s %s on %s, and %s %s it on %s. On a GPU either may come first. %s", who(first),
         verb(first, first_writes), what(region, address), line(first.place), who(second), verb(second, second_writes),
         line(second.place), words("%s", advice));
}

[[noreturn]] inline void tell_barrier(const Access& waiter, const Access& other, const char* instead) {
    tell("Only some threads reach a barrier: %s waits on %s, but %s %s on %s. On a GPU that may hang or let threads "
         "through early. Move the __syncthreads() out of the branch, so that every thread reaches the same one.",
         who(waiter), line(waiter.place), who(other), words("%s", instead), line(other.place));
}

[[noreturn]] inline void tell_absent(const Access& read, unsigned lane, const Access& use) {
    tell("A shuffle reads a lane that is not there: on %s, %s asks for lane %s, which has returned or takes no part, and "
         "%s uses the result on %s. On a GPU that value is undefined. Keep every lane in the shuffle, and give the spare "
         "ones a neutral value such as 0.",
         line(read.place), who(read), words("%u", lane), who(use), line(use.place));
}

// The block goes on. If a later thread of it sets that word, the race is the better thing to tell.
inline void note_unset(const Region& region, const char* address, const Access& read, const Access& use) {
    if (*asked->finding) return;
    const Words advice = region.space == shared
        ? words("%s", "Shared memory starts as junk: set it, and call __syncthreads() before another thread reads it.")
        : words("Give it an initialiser, or launch with constants={\"%s\": values}.", region.name);
    note("Nothing has set %s when %s reads it on %s, and %s uses that value on %s. %s", what(region, address), who(read),
         line(read.place), who(use), line(use.place), advice);
}

}  // namespace look

// Runs an instrumented launcher, and records what it launches. check/launchers/recording.py mirrors these types.
#pragma once

#define WB_SLOW __attribute__((noinline)) inline

#include <unistd.h>
#include <wb/launcher.h>
#include <wb/trace.h>

namespace wb::trace {

constexpr int parameter_limit = 128, carried_limit = 64, variable_limit = 64, launch_limit = 512;
constexpr int feature_limit = 32;
constexpr uint64_t upload_limit = 1 << 26;
constexpr int64_t causes_per_kernel = 1024;

struct Launched {
    int64_t kernel, number;
    unsigned grid[3], block[3];
    int64_t shared_bytes, shared_limit, slot_count, carried_count;
    Place place;
    uint64_t args[parameter_limit];
    int64_t variables[variable_limit];  // the slot of each, or 0 if the host has not touched it
    const Carried* carried;
    uint8_t passed[slot_limit];  // the slots that its arguments point into, up to a 0
    Slot slots[slot_limit];
};

enum Ending : int64_t { died, returned, found, refused, gave_up, lacked_symbol, too_large, too_small };

// The launcher waits at a launch while the checker runs it. Of a long series, it keeps the rest for the end.
struct Recording {
    Finding finding;
    int64_t guess;         // from the checker: the byte that stands in for unknown data
    int64_t waits_wanted;  // likewise: at how many launches of the current kernel to wait
    char *spare, *spare_end;
    int64_t ending, launch_count, launches_made, empty_launches, memory_bytes, is_deliberate;
    uint64_t footprint;  // a digest of all that the device was told
    char message[1024], left_out[causes_per_kernel];
    Launched current, launches[launch_limit];
};

struct Kernel {
    const void* stub;
    const int32_t* sizes;  // of its parameters, up to a 0. Negative for one that is passed by address.
    int64_t launches, shared_limit, waits_wanted;
    bool writes[slot_limit];  // by place in `passed`
    double extremes[2 * feature_limit];
    Launched* kept[2 * feature_limit];
};

struct Variable {
    const void* symbol;
    int64_t bytes;
    char* buffer;
};

static Recording* recording;
static int checker;  // a socket
static bool is_own[slot_limit];  // no launch or other slot shares its known bytes
static bool has_guessed_integers;
static Kernel kernels[4096];
static Variable variables[variable_limit];
static int64_t kernel_count, variable_count, last_slot;
static Place launch_place;

[[noreturn]] inline void end(Ending ending, const char* message = "") {
    recording->ending = ending;
    snprintf(recording->message, sizeof recording->message, "%s", message);
    stop(nothing, 0);
}

// Memory that the checker shares.
inline char* take(uint64_t bytes) {
    if (bytes + 16 > uint64_t(recording->spare_end - recording->spare)) wb_give_up("The launcher copies too much to the device to follow.");
    char* taken = recording->spare;
    recording->spare += (bytes + 16) / 16 * 16;
    return taken;
}

inline void mix(uint64_t& digest, const void* from, uint64_t bytes) {
    for (uint64_t at = 0; at < bytes; ++at) digest = (digest ^ static_cast<const uint8_t*>(from)[at]) * 0x100000001b3 + 1;
}

// A float that was read back may go to the device again, and is still only data.
inline void note_data(const void* from, uint64_t bytes) {
    if (!finding.doubt || has_guessed_integers) mix(recording->footprint, from, bytes);
}

inline Kernel& kernel_of(const void* stub) {
    for (int64_t i = 0; i < kernel_count; ++i)
        if (kernels[i].stub == stub) return kernels[i];
    wb_give_up("This kernel was not compiled for the device. Is it instantiated only where __CUDA_ARCH__ is undefined?");
}

inline Tag tag_at(const char* pointer, uint64_t size) {
    const Entry& entry = entry_for(pointer);
    return has_entry(pointer) && entry.size == size && entry.bits == uint64_t(value_at(pointer, size)) ? entry.tag : plain;
}

inline void carry_tags(Launched& launched, int argument, const char* from, int size, bool is_struct) {
    for (int at = 0; at < size && launched.carried_count < carried_limit; ++at) {
        const Entry& entry = entry_for(from + at);
        const Tag tag = has_entry(from + at) && at + entry.size <= uint64_t(size) ? tag_at(from + at, entry.size) : plain;
        if (!tag) continue;
        const Carried one = {records[(tag >> 3) % record_count], tag, argument, is_struct ? at : -1, entry.size, entry.is_integer};
        const_cast<Carried*>(launched.carried)[launched.carried_count++] = one;
    }
}

// Gives the slot its own copy of its first bytes, so that earlier launches keep theirs.
inline char* writable_start(Slot& slot, uint64_t bytes) {
    slot.writer = 0;
    bool& is_owned = is_own[&slot - slots];
    if (is_owned && bytes <= slot.known_bytes) return const_cast<char*>(slot.known);
    if (bytes < 2 * slot.known_bytes) bytes = bytes <= slot.known_bytes ? slot.known_bytes : 2 * slot.known_bytes;
    bytes = ((bytes < slot.bytes ? bytes : slot.bytes) + 7) / 8 * 8, is_owned = true;
    char* copy = take(bytes);
    for (uint64_t at = 0; at < bytes; at += 8) *reinterpret_cast<uint64_t*>(copy + at) = initial_word(slot, at);
    slot.known = copy, slot.known_bytes = bytes;
    return copy;
}

inline void guess_at(void* to, uint64_t bytes, int64_t cause, bool are_floats) {
    doubt(cause, 0);
    recording->finding = finding;  // the launcher may yet exit
    has_guessed_integers |= !are_floats;
    memset(to, recording->guess, bytes);
}

inline bool holds_floats(const Slot& slot) { return !slot.sign && slot.itemsize > 1; }

inline char* access_from_host(uint64_t address, uint64_t size, bool writes) {
    Slot& slot = slots[address >> 56];
    if (!writes) return guess_at(scratch, size < sizeof scratch ? size : sizeof scratch, slot.unknown, holds_floats(slot)), scratch;
    if (offset_of(address) + size <= upload_limit) return writable_start(slot, offset_of(address) + size) + offset_of(address);
    wb_set_unknown(reinterpret_cast<void*>(address), wb_left_out("a write beyond a buffer's first 64 MiB"));
    return scratch;
}

inline Slot& checked_slot(const void* pointer, uint64_t bytes) {
    admit(uint64_t(pointer), bytes, 0);
    return slots[uint64_t(pointer) >> 56];
}

inline void set_fill(Slot& slot, int64_t itemsize, const void* element, int64_t fill) {
    slot.fill = fill, slot.step = 1, slot.start = slot.pattern = slot.known_bytes = slot.unknown = slot.writer = 0;
    if (element && 8 % itemsize) {
        slot.fill = repeated;
        slot.element = static_cast<char*>(memcpy(take(itemsize), element, itemsize));
    } else if (element) {
        for (int at = 0; at < 8; at += itemsize) memcpy(reinterpret_cast<char*>(&slot.pattern) + at, element, itemsize);
    }
}

inline void note_pointers(Launched& launched, const char* from, int size) {
    for (int at = 0; at + 8 <= size; at += 8) {
        const uint64_t word = value_at(from + at, 8), slot = word >> 56;
        const size_t count = strlen(reinterpret_cast<char*>(launched.passed));
        if (is_in_a_buffer(word) && !memchr(launched.passed, slot, count)) launched.passed[count] = slot;
    }
}

inline void wait_for_checker(Kernel& kernel) {
    Launched& launched = recording->current;
    char byte = 0;
    if (::write(checker, &byte, 1) != 1 || ::read(checker, &byte, 1) != 1) _exit(0);
    memcpy(slots + 1, launched.slots, last_slot * sizeof(Slot));
    kernel.waits_wanted = recording->waits_wanted;
    for (int i = 0; launched.passed[i]; ++i) kernel.writes[i] |= slots[launched.passed[i]].unknown != 0;
}

// Keeps the launches at which the turn, the grid, an argument or the product of the numbers is largest or smallest.
inline void keep_if_extreme(Kernel& kernel, void** args) {
    const Launched& launched = recording->current;
    double features[feature_limit] = {double(kernel.launches), 1, double(launched.grid[0]), double(launched.grid[1]), double(launched.grid[2]), double(launched.block[0])};
    int count = 6;
    for (int i = 0; const int size = abs(kernel.sizes[i]); ++i) {
        const int width = kernel.sizes[i] < 0 ? 4 : size;
        for (int at = 0; at + width <= size && count < feature_limit; at += width) {
            const int64_t value = value_at(static_cast<char*>(args[i]) + at, width);
            features[count++] = is_in_a_buffer(value) ? offset_of(value) : value;
        }
    }
    for (int i = 2; i < count; ++i) features[1] *= __builtin_fabs(features[i]) + 1;
    for (int i = 0; i < 2 * count; ++i) {
        const double feature = i % 2 ? -features[i / 2] : features[i / 2];
        Launched*& kept = kernel.kept[i];
        if (kept && feature <= kernel.extremes[i]) continue;
        if (!kept && recording->launch_count == launch_limit) wb_give_up("The call launches too many different kernels to follow.");
        if (!kept) kept = &recording->launches[recording->launch_count++];
        kernel.extremes[i] = feature;
        memcpy(kept, &launched, reinterpret_cast<const char*>(launched.slots + last_slot) - reinterpret_cast<const char*>(&launched));
    }
    for (int i = 0; const int slot = launched.passed[i]; ++i)
        if (kernel.writes[i]) slots[slot].writer = 0, slots[slot].unknown = slots[slot].unknown ?: (launched.kernel + 1) * causes_per_kernel + slot;
}

static void (*setup)(), (*chosen_call)(int64_t);
static int64_t size_n;

}  // namespace wb::trace

using namespace wb::trace;

extern "C" {

void wb_guarded(void (*setup)(), void (*call)(int64_t), int64_t n);

void wb_refuse(const char* why) { end(refused, why); }
void wb_give_up(const char* why) { end(gave_up, why); }
void wb_forget_arguments() { memset(wb_argument_tags, 0, sizeof wb_argument_tags); }
void wb_launching_here() { launch_place = wb_caller; }

void wb_needs(const void* symbol, int64_t index) {
    if (!symbol) finding.slot = index, end(lacked_symbol);
}

// A struct that is passed by value is copied out of sight. Its tags are fetched from the original.
Tag wb_passed(const char* original) { return uint64_t(original) << 3 | bundle; }
void wb_received(char* copy, uint64_t size, Tag tag) {
    if ((tag & 7) == bundle) copy_tags(copy, reinterpret_cast<const char*>(tag >> 3), nullptr, size, 0);
}

void wb_refusing() { recording->is_deliberate = true; }

int64_t wb_left_out(const char* operation) {
    char *list = recording->left_out, line[128];
    snprintf(line, sizeof line, "%s\n", operation);
    if (!strstr(list, line)) snprintf(list + strlen(list), sizeof recording->left_out - strlen(list), "%s", line);
    const char* found = strstr(list, line);
    return found ? found - list + 1 : 1;
}

// A library was to write there. On the host, that is one number.
void wb_not_computed(char* result, const char* operation) {
    if (is_real(result)) guess_at(result, 4, wb_left_out(operation), !strstr(operation, "cublasI"));
    else if (result) wb_set_unknown(result, wb_left_out(operation));
}

void wb_register_kernel(const void* stub, const int32_t* sizes) { kernels[kernel_count++] = {stub, sizes, 0, 48 << 10, 1}; }
void wb_register_variable(const void* symbol, int64_t bytes) { variables[variable_count++] = {symbol, bytes}; }
void wb_allow_shared(const void* stub, int64_t bytes) { kernel_of(stub).shared_limit = bytes; }

void* wb_allocate(int64_t count, int64_t itemsize, int64_t sign, const void* element, int64_t fill) {
    if (count < 0) end(too_small);
    if (Wide(count) * itemsize > slot_origin / 2) end(too_large);
    if (++last_slot == first_array_slot) last_slot += array_limit;
    if (last_slot == slot_limit) wb_give_up("The call makes more than 191 buffers, which is too many to follow.");
    slots[last_slot] = {uint64_t(count * itemsize), 0, itemsize, 0, sign};
    set_fill(slots[last_slot], itemsize, element, fill);
    recording->memory_bytes += count * itemsize;
    mix(recording->footprint, &slots[last_slot], 2 * sizeof(uint64_t));
    return reinterpret_cast<void*>((uint64_t(last_slot) << 56) + slot_origin);
}

void wb_set_elements(void* to, uint64_t count, int64_t itemsize, const void* element, int64_t fill) {
    if (!count) return;
    if (is_real(static_cast<char*>(to))) return void(memset(to, *static_cast<const char*>(element), count));
    Slot& slot = checked_slot(to, count * itemsize);
    const uint64_t offset = offset_of(uint64_t(to)), end = offset + count * itemsize;
    if (element) note_data(element, itemsize);
    if (count * itemsize == slot.bytes) return set_fill(slot, itemsize, element, fill);
    if (!element || end > upload_limit) return wb_set_unknown(to, wb_left_out("a fill of part of a large buffer"));
    char* start = writable_start(slot, end);
    for (uint64_t at = offset; at < end; at += itemsize) memcpy(start + at, element, itemsize);
}

bool wb_set_line(void* to, uint64_t count, int64_t start, int64_t step) {
    Slot& slot = slots[uint64_t(to) >> 56];
    if (count * slot.itemsize != slot.bytes) return false;
    set_fill(slot, slot.itemsize, nullptr, arange_integer);
    slot.start = start, slot.step = step;
    note_data(&slot.start, 16);
    return true;
}

void wb_set_unknown(void* buffer, int64_t cause) {
    Slot& slot = slots[uint64_t(buffer) >> 56];
    slot.unknown = cause, slot.writer = 0;
}

int64_t wb_unknown(const void* buffer) { return slots[uint64_t(buffer) >> 56].unknown; }

int wb_degree(const void* buffer) {
    const Slot& slot = slots[uint64_t(buffer) >> 56];
    if (slot.known_bytes || slot.unknown) return 2;
    if (slot.fill == constant) return 0;
    const Wide last = int64_t(slot.start) + Wide(int64_t(slot.step)) * (slot.bytes / slot.itemsize - 1);
    return slot.fill == arange_integer && last == wrapped(last, 8 * slot.itemsize) ? 1 : 2;
}

void wb_transfer(void* to, const void* from, uint64_t bytes) {
    if (!bytes) return;
    char *target = static_cast<char*>(to), *source = static_cast<char*>(const_cast<void*>(from));
    const Slot& other = is_real(source) ? slots[0] : checked_slot(from, bytes);
    if (is_real(target) && other.unknown) return guess_at(to, bytes, other.unknown, holds_floats(other));
    if (is_real(target) && bytes > upload_limit) return guess_at(to, upload_limit, wb_left_out("a copy of over 64 MiB"), holds_floats(other));
    if (!is_real(target)) {
        Slot& slot = checked_slot(to, bytes);
        slot.writer = 0;
        if (is_real(source) && bytes <= upload_limit) note_data(source, bytes);
        if (!is_real(source) && bytes == slot.bytes && bytes == other.bytes)
            return slot = other, slot.writer = 0, memset(is_own, 0, sizeof is_own), void();
        const uint64_t offset = offset_of(uint64_t(to));
        if (other.unknown || bytes == slot.bytes) slot.unknown = other.unknown;
        if (offset + bytes > upload_limit) slot.unknown = wb_left_out("a copy of over 64 MiB");
        if (slot.unknown) return;
        for (uint64_t at = 0; has_entries && is_real(source) && at < bytes && at < 4096; at += 2)
            if (has_entry(source + at) && entry_for(source + at).is_integer) {
                const uint64_t size = entry_for(source + at).size;
                const Value x(value_at(source + at, size), tag_at(source + at, size), 8 * size, 0);
                if (x.is_wrong(0)) report(stored, 0, x.origin);
            }
        target = writable_start(slot, offset + bytes) + offset;
    }
    if (is_real(source)) return void(memmove(target, source, bytes));
    for (uint64_t done = 0, at = offset_of(uint64_t(from)), part; done < bytes; done += part, at += part) {
        const uint64_t word = initial_word(other, at / 8 * 8);
        part = 8 - at % 8 < bytes - done ? 8 - at % 8 : bytes - done;
        memcpy(target + done, reinterpret_cast<const char*>(&word) + at % 8, part);
    }
}

// A device variable becomes a buffer when the host first touches it.
void* wb_variable(const void* symbol, uint64_t offset) {
    for (Variable* variable = variables; variable < variables + variable_count; ++variable) {
        if (variable->symbol != symbol) continue;
        if (!variable->buffer) variable->buffer = static_cast<char*>(wb_allocate(variable->bytes, 1, 0, nullptr, 0));
        return variable->buffer + offset;
    }
    wb_give_up("This copies to or from a symbol that is not a device variable of this file.");
}

void wb_size_in_memory(const void* integers, int count, int itemsize) {
    for (const char* at = static_cast<const char*>(integers); count--; at += itemsize) {
        const Value x(value_at(at, itemsize), tag_at(at, itemsize), 8 * itemsize, 0);
        if (x.is_wrong(0)) report(size_of_launch, 0, x.origin);
    }
}

void wb_size_argument(int position, void* copy, int count, int itemsize) {
    char* bytes = static_cast<char*>(copy);
    for (int i = 0; i < count; ++i) keep_tag(bytes + i * itemsize, bytes + i * itemsize, itemsize, plain, true, 0);
    keep_tag(bytes, bytes, count * itemsize, wb_argument_tags[position], true, 0);
    wb_size_in_memory(copy, count, itemsize);
}

void wb_launch(const void* stub, const unsigned* grid, const unsigned* block, uint64_t shared_bytes, void** args) {
    const Place place = launch_place ? launch_place : wb_caller;
    launch_place = 0;
    if (!(grid[0] && grid[1] && grid[2] && block[0] && block[1] && block[2])) return void(++recording->empty_launches);
    Kernel& kernel = kernel_of(stub);
    Launched& launched = recording->current;
    launched.kernel = &kernel - kernels, launched.number = recording->launches_made++, launched.place = place;
    launched.carried = has_entries ? reinterpret_cast<Carried*>(take(carried_limit * sizeof(Carried))) : nullptr;
    memset(launched.passed, 0, sizeof launched.passed), memset(is_own, 0, sizeof is_own);
    launched.shared_bytes = shared_bytes, launched.shared_limit = kernel.shared_limit;
    launched.slot_count = last_slot, launched.carried_count = 0;
    memcpy(launched.grid, grid, sizeof launched.grid), memcpy(launched.block, block, sizeof launched.block);
    memcpy(launched.slots, slots + 1, last_slot * sizeof(Slot));
    for (int i = 0; i < variable_count; ++i) launched.variables[i] = uint64_t(variables[i].buffer) >> 56;
    mix(recording->footprint, &launched.kernel, 8), mix(recording->footprint, launched.grid, 6 * sizeof(unsigned) + 8);
    for (int i = 0; const int size = abs(kernel.sizes[i]); ++i) {
        const bool is_struct = kernel.sizes[i] < 0;
        const char* argument = static_cast<char*>(args[i]);
        launched.args[i] = is_struct ? uint64_t(take(size)) : 0;
        memcpy(is_struct ? reinterpret_cast<void*>(launched.args[i]) : &launched.args[i], argument, size);
        note_data(argument, size), note_pointers(launched, argument, size);
        if (has_entries) carry_tags(launched, i, argument, size, is_struct);
    }
    const bool is_too_long = grid[0] >> 31 || grid[1] >> 16 || grid[2] >> 16 || block[2] > 64;
    const bool is_refused = is_too_long || Wide(block[0]) * block[1] * block[2] > 1024 || shared_bytes > uint64_t(kernel.shared_limit);
    if (kernel.launches++ < kernel.waits_wanted || is_refused) wait_for_checker(kernel);
    else keep_if_extreme(kernel, args);
    if (is_refused) end(returned);
}

struct CallThread {
    void operator()() const {
        wb_guarded(setup, chosen_call, size_n);
        end(returned);
    }
};

// Runs once in a process of its own, so that the launcher's static variables start afresh for each n.
WB_EXPORT void wb_record(char* shared, uint64_t shared_size, char* stack_top, const bool* silenced, void (*first)(),
                         void (*call)(int64_t), int64_t n, int64_t limit, int64_t socket) {
    recording = reinterpret_cast<Recording*>(shared);
    recording->spare = shared + (sizeof(Recording) + 15) / 16 * 16, recording->spare_end = shared + shared_size;
    checker = socket, host_access = access_from_host;
    silenced_lines = silenced, setup = first, chosen_call = call, size_n = n, step_limit = limit, epoch = 1;
    const wb::Launch one_thread = {{1, 1, 1}, {1, 1, 1}, nullptr, stack_top - wb::stack_bytes};
    wb::begin(&one_thread);
    wb::run_block<CallThread>(0);
    if (finding.event) recording->ending = found;
    finding.steps = steps;
    recording->finding = finding;
    fflush(nullptr);
}

}  // extern "C"

// Runs an instrumented launcher, and records what it launches. check/launchers/recording.py mirrors these types.
#pragma once

#define WB_SLOW __attribute__((noinline)) inline

#include <wb/launcher.h>
#include <wb/trace.h>

namespace wb::trace {

constexpr int parameter_limit = 128, carried_limit = 64, variable_limit = 64, launch_limit = 512;
constexpr int first_launches = 3, last_launches = 2;  // kept, of each kernel
constexpr uint64_t upload_limit = 1 << 20;

struct Launched {
    int64_t kernel, number;
    unsigned grid[3], block[3];
    int64_t shared_bytes, shared_limit, slot_count, carried_count;
    Place place;
    uint64_t args[parameter_limit];
    int64_t variables[variable_limit];  // the slot of each, or 0 if the host has not touched it
    Slot slots[slot_limit];
    const Carried* carried;
};

enum Ending : int64_t { died, returned, found, refused, gave_up, lacked_symbol, too_large, too_small };

struct Recording {
    int64_t ending, launch_count, empty_launches, memory_bytes;
    char message[1024], left_out[1024];
    Launched launches[launch_limit];
    Finding finding;
};

struct Kernel {
    const void* stub;
    const int32_t* sizes;  // of its parameters, up to a 0. Negative for one that is passed by address.
    int64_t launches, shared_limit;
    Launched* kept[first_launches + last_launches];
};

struct Variable {
    const void* symbol;
    int64_t bytes;
    char* buffer;
};

static Recording* recording;
static char *spare, *spare_end;  // shared with the checker, as the recording is
static Kernel kernels[4096];
static Variable variables[variable_limit];
static int64_t kernel_count, variable_count, launches_made, last_slot;
static Place launch_place;

[[noreturn]] inline void end(Ending ending, const char* message = "") {
    recording->ending = ending;
    snprintf(recording->message, sizeof recording->message, "%s", message);
    stop(nothing, 0);
}

inline char* take(uint64_t bytes) {
    if (bytes + 16 > uint64_t(spare_end - spare)) wb_give_up("The launcher copies too much to the device to follow.");
    char* taken = spare;
    spare += (bytes + 16) / 16 * 16;
    return taken;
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
    if (bytes < slot.known_bytes) bytes = slot.known_bytes;
    bytes = (bytes + 7) / 8 * 8;
    char* copy = take(bytes);
    for (uint64_t at = 0; at < bytes; at += 8) *reinterpret_cast<uint64_t*>(copy + at) = initial_word(slot, at);
    slot.known = copy, slot.known_bytes = bytes;
    return copy;
}

inline Slot& checked_slot(const void* pointer, uint64_t bytes) {
    admit(uint64_t(pointer), bytes, 0);
    return slots[uint64_t(pointer) >> 56];
}

inline void set_fill(Slot& slot, int64_t itemsize, const void* element, int64_t fill) {
    slot.fill = fill, slot.step = 1, slot.start = slot.pattern = slot.known_bytes = slot.is_made_up = 0;
    if (element && 8 % itemsize) {
        slot.fill = repeated;
        slot.element = static_cast<char*>(memcpy(take(itemsize), element, itemsize));
    } else if (element) {
        for (int at = 0; at < 8; at += itemsize) memcpy(reinterpret_cast<char*>(&slot.pattern) + at, element, itemsize);
    }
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

void wb_left_out(const char* operation) {
    char* list = recording->left_out;
    if (!strstr(list, operation)) snprintf(list + strlen(list), sizeof recording->left_out - strlen(list), "%s\n", operation);
}

void wb_register_kernel(const void* stub, const int32_t* sizes) { kernels[kernel_count++] = {stub, sizes, 0, 48 << 10}; }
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
    return reinterpret_cast<void*>((uint64_t(last_slot) << 56) + slot_origin);
}

void wb_set_elements(void* to, uint64_t count, int64_t itemsize, const void* element, int64_t fill) {
    if (!count) return;
    if (is_real(static_cast<char*>(to))) return void(memset(to, *static_cast<const char*>(element), count));
    Slot& slot = checked_slot(to, count * itemsize);
    const uint64_t offset = offset_of(uint64_t(to)), end = offset + count * itemsize;
    if (count * itemsize == slot.bytes) return set_fill(slot, itemsize, element, fill);
    if (!element || end > upload_limit) return wb_left_out("a fill of part of a large buffer");
    char* start = writable_start(slot, end);
    for (uint64_t at = offset; at < end; at += itemsize) memcpy(start + at, element, itemsize);
}

bool wb_set_line(void* to, uint64_t count, int64_t start, int64_t step) {
    Slot& slot = slots[uint64_t(to) >> 56];
    if (count * slot.itemsize != slot.bytes) return false;
    set_fill(slot, slot.itemsize, nullptr, arange_integer);
    slot.start = start, slot.step = step;
    return true;
}

void wb_made_up(void* buffer) { slots[uint64_t(buffer) >> 56].is_made_up = 1; }

void wb_transfer(void* to, const void* from, uint64_t bytes) {
    if (!bytes) return;
    char *target = static_cast<char*>(to), *source = static_cast<char*>(const_cast<void*>(from));
    if (!is_real(source)) admit(uint64_t(source), bytes, 0);
    if (!is_real(target)) {
        Slot &slot = checked_slot(to, bytes), &other = slots[uint64_t(from) >> 56];
        if (!is_real(source) && bytes == slot.bytes && bytes == other.bytes) return void(slot = other);
        const uint64_t offset = offset_of(uint64_t(to));
        if (offset + bytes > upload_limit) wb_left_out("copies beyond a buffer's first MiB");
        if (offset >= upload_limit) return;
        if (bytes > upload_limit - offset) bytes = upload_limit - offset;
        for (uint64_t at = 0; has_entries && is_real(source) && at < bytes && at < 4096; at += 2)
            if (has_entry(source + at) && entry_for(source + at).is_integer) {
                const uint64_t size = entry_for(source + at).size;
                const Value x(value_at(source + at, size), tag_at(source + at, size), 8 * size, 0);
                if (x.is_wrong(0)) report(stored, 0, x.origin);
            }
        target = writable_start(slot, offset + bytes) + offset;
    }
    const int64_t steps_before = steps;
    transfer(target, source, 0, is_real(source) || bytes < upload_limit ? bytes : upload_limit, 0);
    steps = steps_before;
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
    const int64_t turn = kernel.launches++;
    Launched*& kept = kernel.kept[turn < first_launches ? turn : first_launches + turn % last_launches];
    if (!kept) {
        if (recording->launch_count == launch_limit) wb_give_up("The call launches too many different kernels to follow.");
        kept = &recording->launches[recording->launch_count++];
        kept->carried = reinterpret_cast<Carried*>(take(carried_limit * sizeof(Carried)));
    }
    Launched& launched = *kept;
    launched.kernel = &kernel - kernels, launched.number = launches_made++, launched.place = place;
    launched.shared_bytes = shared_bytes, launched.shared_limit = kernel.shared_limit;
    launched.slot_count = last_slot, launched.carried_count = 0;
    memcpy(launched.grid, grid, sizeof launched.grid), memcpy(launched.block, block, sizeof launched.block);
    memcpy(launched.slots, slots + 1, last_slot * sizeof(Slot));
    for (int i = 0; i < variable_count; ++i) launched.variables[i] = uint64_t(variables[i].buffer) >> 56;
    for (int i = 0; const int size = abs(kernel.sizes[i]); ++i) {
        const bool is_struct = kernel.sizes[i] < 0;
        if (is_struct && !launched.args[i]) launched.args[i] = uint64_t(take(size));
        memcpy(is_struct ? reinterpret_cast<void*>(launched.args[i]) : &launched.args[i], args[i], size);
        if (has_entries) carry_tags(launched, i, static_cast<char*>(args[i]), size, is_struct);
    }
    // A launch that CUDA refuses must not be overwritten by a later one.
    const bool is_too_long = grid[0] >> 31 || grid[1] >> 16 || grid[2] >> 16 || block[2] > 64;
    if (is_too_long || Wide(block[0]) * block[1] * block[2] > 1024 || shared_bytes > uint64_t(kernel.shared_limit)) end(returned);
}

struct CallThread {
    void operator()() const {
        wb_guarded(setup, chosen_call, size_n);
        end(returned);
    }
};

// Runs once in a process of its own, so that the launcher's static variables start afresh for each n.
WB_EXPORT void wb_record(char* shared, uint64_t shared_size, char* stack_top, const bool* silenced, void (*first)(),
                         void (*call)(int64_t), int64_t n, int64_t limit) {
    recording = reinterpret_cast<Recording*>(shared);
    spare = shared + (sizeof(Recording) + 15) / 16 * 16, spare_end = shared + shared_size;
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

// Memory in software, so that any size is free and every bound is exact.
//
// The top byte of a pointer numbers a slot: a buffer, or a shared or global array. Zero means real memory.
// A buffer's contents are computed on demand, and its latest 1 MiB of writes is remembered.
#pragma once

#include <wb/trace_values.h>

namespace wb::trace {

enum Fill : int64_t { constant, arange_integer, arange_float, arange_bfloat, repeated };

struct Slot {
    uint64_t bytes, pattern;
    int64_t itemsize, fill, sign;
    char* backing;  // for arrays, which are small enough to be real
    const char* element;  // what `repeated` repeats
    const char* known;    // what a launcher copied to the buffer's start
    uint64_t known_bytes;
    uint64_t start, step;  // of arange_integer
    int64_t unknown;       // why its contents were not computed, as check/cuda/unknown.py numbers the causes; or 0
    int64_t writer;        // 1 + the number of the launch that wrote it last, unless the host has since
};

constexpr uint64_t slot_origin = uint64_t(1) << 55;  // the middle of a slot, so that negative offsets stay in it
constexpr int slot_limit = 256, first_array_slot = 64, array_limit = 64;
inline Slot slots[slot_limit];
WB_EXPORT inline uint64_t wb_epoch = 0;  // counts runs; what earlier ones left in the tables below is void
static constexpr uint64_t& epoch = wb_epoch;

// What runs have done to each slot, until the checker clears it.
struct Use {
    int64_t is_read, is_written;
    int64_t unknown;  // the cause of an unknown value that was stored there
};
WB_EXPORT inline Use wb_uses[slot_limit] = {};
inline int64_t latest_unknown;  // a pointer has no tag, so this is blamed for a null one

// A launcher has its own way into a buffer, since the kernels must see what it writes.
inline char* (*host_access)(uint64_t address, uint64_t size, bool writes);

struct Line {
    uint64_t address, epoch;
    uint64_t written;     // a bit for each byte
    char bytes[64 + 16];  // an unaligned store may run over the end
};
constexpr int line_bytes = 64, line_count = 1 << 14, miss_limit = 256;
WB_EXPORT inline Line wb_lines[line_count] = {};

// Where a run read unknown integers, and what the checker has since found to be there: launchers/patches.py.
WB_EXPORT inline uint64_t wb_misses[miss_limit] = {};
WB_EXPORT inline const Line* wb_patches = nullptr;
WB_EXPORT inline int64_t wb_miss_count = 0;
WB_EXPORT inline int64_t wb_patch_count = 0;
inline char scratch[4096];

WB_INLINE uint64_t spread(uint64_t key, int bits) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); }
WB_INLINE uint64_t offset_of(uint64_t address) { return address % (slot_origin * 2) - slot_origin; }
WB_INLINE Line& line_for(uint64_t address) { return wb_lines[spread(address / 64, 14)]; }
WB_INLINE bool holds(const Line& line, uint64_t address) { return line.address == address / 64 && line.epoch == epoch; }

inline uint64_t element(const Slot& slot, uint64_t index) {
    if (slot.fill == arange_integer) return slot.start + slot.step * index;
    if (slot.itemsize == 8) return __builtin_bit_cast(uint64_t, double(index));
    const uint32_t single = __builtin_bit_cast(uint32_t, float(index));
    if (slot.itemsize == 4) return single;
    if (slot.fill == arange_bfloat) return (single + 0x7fff + (single >> 16 & 1)) >> 16;
    return index == 0 ? 0 : index >= 65520 ? 0x7c00 : (single - (112u << 23) + 0xfff + (single >> 13 & 1)) >> 13;
}

// The 8 bytes that a buffer starts with at `offset`, a multiple of 8.
WB_INLINE uint64_t initial_word(const Slot& slot, uint64_t offset) {
    if (offset < slot.known_bytes) return *reinterpret_cast<const uint64_t*>(slot.known + offset);
    if (slot.fill == constant) return slot.pattern;
    uint64_t word = 0;
    if (slot.fill == repeated) {
        for (int byte = 0; byte < 8; ++byte) word |= uint64_t(uint8_t(slot.element[(offset + byte) % slot.itemsize])) << 8 * byte;
        return word;
    }
    for (int64_t byte = 0; byte < 8; byte += slot.itemsize)
        word |= uint64_t(unsigned_reading(element(slot, (offset + byte) >> __builtin_ctz(slot.itemsize)), 8 * slot.itemsize)) << 8 * byte;
    return word;
}

WB_SLOW void miss(uint64_t address, uint64_t size, Place place) {
    if (address < 4096) doubt(latest_unknown, place), stop(null_pointer, place);
    if (is_silenced(place)) return;
    finding.slot = address >> 56, finding.offset = offset_of(address), finding.size = size;
    stop(out_of_bounds, place);
}

WB_INLINE bool admit(uint64_t address, uint64_t size, Place place) {
    const uint64_t bytes = slots[address >> 56].bytes, offset = offset_of(address);
    wb_step(place);
    if (WB_LIKELY(offset < bytes && size <= bytes - offset)) return true;
    miss(address, size, place);
    return false;
}

// Makes it seem that this run wrote what the patches hold for this line.
inline void apply_patches(uint64_t address) {
    Line& line = line_for(address);
    const Line *patch = wb_patches, *end = wb_patches + wb_patch_count;
    for (const Line* high = end; patch < high;) {
        const Line* middle = patch + (high - patch) / 2;
        if (middle->address < address / 64) patch = middle + 1;
        else high = middle;
    }
    for (; patch < end && patch->address == address / 64; ++patch) {
        if (!holds(line, address)) line = *patch, line.epoch = epoch;
        for (int byte = 0; byte < 64; ++byte)
            if ((patch->written & ~line.written) >> byte & 1) line.bytes[byte] = patch->bytes[byte];
        line.written |= patch->written;
    }
}

WB_SLOW char* read(uint64_t address, uint64_t size, Place place) {
    const Slot& slot = slots[address >> 56];
    if (!admit(address, size, place)) return scratch;
    wb_uses[address >> 56].is_read = true;
    if (slot.unknown && host_access) return host_access(address, size, false);
    if (slot.unknown && size == 8) latest_unknown = slot.unknown;
    if (slot.writer && wb_patch_count) apply_patches(address);
    if (slot.backing) return slot.backing + offset_of(address);
    if (slot.fill == constant && !slot.known_bytes && address % 8 + size <= 8 && !holds(line_for(address), address))
        return (char*)&slot.pattern + address % 8;
    char* out = scratch;
    for (uint64_t at = address & ~7ull; at < address + size && out < scratch + sizeof scratch; at += 8, out += 8) {
        const Line& line = line_for(at);
        const uint64_t word = initial_word(slot, offset_of(at));
        memcpy(out, holds(line, at) ? line.bytes + at % 64 : reinterpret_cast<const char*>(&word), 8);
    }
    return scratch + address % 8;
}

WB_SLOW char* write(uint64_t address, uint64_t size, Place place) {
    const Slot& slot = slots[address >> 56];
    if (!admit(address, size, place)) return scratch;
    wb_uses[address >> 56].is_written = true;
    if (host_access) return host_access(address, size, true);
    if (slot.backing) return slot.backing + offset_of(address);
    Line& line = line_for(address);
    if (!holds(line, address)) {
        line.address = address / 64, line.epoch = epoch, line.written = 0;
        for (uint64_t at = 0; at < 64; at += 8) {
            const uint64_t word = initial_word(slot, offset_of(address) / 64 * 64 + at);
            memcpy(line.bytes + at, &word, 8);
        }
    }
    line.written |= (size < 64 ? (uint64_t(1) << size) - 1 : ~uint64_t(0)) << address % 64;
    return line.bytes + address % 64;
}

WB_INLINE bool is_real(const char* pointer) { return uint64_t(pointer) - 4096 < slot_origin; }
WB_HOOK char* wb_read(char* pointer, uint64_t size, Place place) { return is_real(pointer) ? pointer : read(uint64_t(pointer), size, place); }
WB_HOOK char* wb_write(char* pointer, uint64_t size, Place place) { return is_real(pointer) ? pointer : write(uint64_t(pointer), size, place); }

// An index into an array on the thread's own stack.
WB_HOOK void wb_local_index(int64_t index, uint64_t limit, Place place) {
    if (WB_LIKELY(uint64_t(index) < limit)) return;
    finding.slot = 0, finding.offset = index, finding.size = limit;
    stop(out_of_bounds, place);
}

// Tags of values in memory. An entry counts only while the bits there are the ones that it was made for.
struct Entry {
    const char* pointer;
    uint64_t epoch, size, bits;
    Tag tag;
    bool is_integer;
};
inline Entry entries[1 << 14];
inline bool has_entries, has_unknowns;

inline Entry& entry_for(const char* pointer) { return entries[spread(uint64_t(pointer), 14)]; }
inline bool has_entry(const char* pointer) { return entry_for(pointer).pointer == pointer && entry_for(pointer).epoch == epoch; }

WB_INLINE int64_t value_at(const char* real, uint64_t size) {
    return size == 1 ? *(const int8_t*)real : size == 2 ? *(const int16_t*)real : size == 4 ? *(const int32_t*)real : *(const int64_t*)real;
}

inline bool is_in_a_buffer(Wide address) {
    return address >= 0 && address >> 64 == 0 && offset_of(address) < slots[uint64_t(address) >> 56].bytes;
}

WB_SLOW void judge_result(const char* pointer, int64_t value, uint64_t size, Tag tag, Place place) {
    const Slot& slot = slots[uint64_t(pointer) >> 56];
    if (!slot.itemsize) return;  // not one of the kernel's buffers
    const Value x(value, tag, 8 * size, place);
    if (is_wrong_result(x, slot.sign)) report(stored, place, x.origin);
}

// The tag of what a slot held before this run, if that is unknown. Without a type, the load says what is a float.
inline Tag unknown_in_slot(const char* pointer, bool looks_like_a_float) {
    const uint64_t address = uint64_t(pointer);
    const Slot& slot = slots[address >> 56];
    const Line& line = line_for(address);
    if (!slot.unknown || host_access || (holds(line, address) && line.written >> address % 64 & 1)) return plain;
    const bool is_float = !slot.sign && (looks_like_a_float || slot.itemsize == 2 || slot.itemsize == 4);
    const bool is_new = !wb_miss_count || wb_misses[wb_miss_count - 1] / 64 != address / 64;
    if (slot.writer && !is_float && is_new && wb_miss_count < miss_limit) wb_misses[wb_miss_count++] = address;
    return Tag(slot.unknown) << 4 | (is_float ? float_data : 0) | unknown;
}

inline void note_stored(const char* pointer, Tag tag) {
    if (is_unknown(tag)) wb_uses[uint64_t(pointer) >> 56].unknown = cause_of(tag);
}

// `copied` is where the bytes themselves can be read, if anywhere.
inline void copy_tags(char* to, const char* from, const char* copied, uint64_t size, Place place) {
    for (uint64_t at = 0; at < size && at < 4096; at += 2) {
        if (has_entry(from + at)) {
            const Entry source = entry_for(from + at);
            const bool is_element = source.size == uint64_t(slots[uint64_t(to) >> 56].itemsize) && at + source.size <= size;
            if (copied && is_element && source.bits == uint64_t(value_at(copied + at, source.size)))
                judge_result(to + at, source.bits, source.size, source.tag, place);
            entry_for(to + at) = {to + at, epoch, source.size, source.bits, source.tag, source.is_integer};
            note_stored(to, source.tag);
        } else if (const Tag tag = unknown_in_slot(from + at, false)) {
            entry_for(to + at) = {to + at, epoch, 0, 0, tag, false};  // of no size: it serves any load from there
            note_stored(to, tag);
        } else if (has_entry(to + at)) {
            entry_for(to + at).epoch = 0;
        }
    }
}

WB_SLOW Tag find_tag(const char* pointer, const char* real, uint64_t size, bool is_integer) {
    const Entry& entry = entry_for(pointer);
    const bool looks_like_a_float = !is_integer || size == 2;
    if (has_entry(pointer) && !entry.size) return entry.tag | (looks_like_a_float ? float_data : 0);
    if (has_entry(pointer) && entry.size == size && entry.bits != uint64_t(value_at(real, size))) return plain;
    if (has_entry(pointer) && entry.size == size) return entry.tag | (is_unknown(entry.tag) && entry.is_integer && !is_integer ? float_data : 0);
    if (size >= 4 && is_real(pointer))
        for (uint64_t at = 0; at < size && at < 64; at += 2)
            if (has_entry(pointer + at)) return uint64_t(pointer) << 3 | bundle;
    if (const Tag tag = unknown_in_slot(pointer, looks_like_a_float)) return tag;
    const Slot& slot = slots[uint64_t(pointer) >> 56];
    return slot.sign == as_unsigned && uint64_t(slot.itemsize) == size && value_at(real, size) < 0 ? high : plain;
}

WB_HOOK Tag wb_loaded(const char* pointer, const char* real, uint64_t size, int64_t is_integer) {
    return WB_LIKELY(!has_entries && !(is_integer && size >= 4 && value_at(real, size) < 0)) ? plain : find_tag(pointer, real, size, is_integer);
}

WB_SLOW void keep_tag(char* pointer, const char* real, uint64_t size, Tag tag, int64_t is_integer, Place place) {
    if ((tag & 7) == bundle) return copy_tags(pointer, reinterpret_cast<const char*>(tag >> 3), real, size, place);
    for (uint64_t at = 2; at < size && has_entry(pointer + at) && !entry_for(pointer + at).size; at += 2) entry_for(pointer + at).epoch = 0;
    if (!tag) {
        if (has_entry(pointer)) entry_for(pointer).epoch = 0;
        return;
    }
    note_stored(pointer, tag);
    if (is_unknown(tag) && size > 4) {  // it may be read in parts
        for (uint64_t at = 0; at < size; at += 2) entry_for(pointer + at) = {pointer + at, epoch, 0, 0, tag, false};
        return;
    }
    judge_result(pointer, value_at(real, size), size, tag, place);
    entry_for(pointer) = {pointer, epoch, size, uint64_t(value_at(real, size)), tag, is_integer != 0};
    has_entries = true;
}

WB_HOOK void wb_stored(char* pointer, const char* real, uint64_t size, Tag tag, int64_t is_integer, Place place) {
    if (!WB_LIKELY(!tag && !has_entries)) keep_tag(pointer, real, size, tag, is_integer, place);
}

// One field of a struct that a function returned in registers.
WB_HOOK Tag wb_field(Tag tag, uint64_t offset) { return (tag & 7) == bundle ? tag + (offset << 3) : unknown_of(tag, plain); }

// memcpy, or with no source memset, a line at a time.
WB_SLOW void transfer(char* to, char* from, int byte, uint64_t size, Place place) {
    for (uint64_t done = 0, part; done < size; done += part) {
        part = 64 - uint64_t(to + done) % 64;
        if (part > size - done) part = size - done;
        if (from) memmove(wb_write(to + done, part, place), wb_read(from + done, part, place), part);
        else memset(wb_write(to + done, part, place), byte, part);
    }
    if (has_entries && from) copy_tags(to, from, is_real(from) ? from : nullptr, size, place);
    for (uint64_t at = 0; has_entries && !from && at < size && at < 4096; at += 2)
        if (has_entry(to + at) && !entry_for(to + at).size) entry_for(to + at).epoch = 0;
}

// Every run starts from the same memory, so that its result does not depend on the runs before it.
WB_SLOW void reset_buffers(const Slot* buffers, int64_t count, bool fills_backings) {
    has_unknowns = false, latest_unknown = wb_miss_count = 0;
    for (int i = 1; i <= count; ++i) {
        if (i >= first_array_slot && i < first_array_slot + array_limit) continue;
        const Slot& slot = slots[i] = buffers[i - 1];
        has_unknowns |= slot.unknown != 0;
        for (uint64_t at = 0; fills_backings && slot.backing && at < slot.bytes; at += 8)
            *reinterpret_cast<uint64_t*>(slot.backing + at) = initial_word(slot, at);
    }
}

WB_SLOW void reset_array(int index, const char* initial, uint64_t bytes, uint64_t most_bytes, const Slot* variables) {
    static char* rooms[array_limit];
    if (!rooms[index]) rooms[index] = static_cast<char*>(malloc(most_bytes + 8));
    const Slot given = variables ? variables[index] : Slot{};
    Slot& slot = slots[first_array_slot + index];
    slot.bytes = bytes, slot.backing = given.backing ? given.backing : rooms[index], slot.unknown = given.unknown;
    has_unknowns |= slot.unknown != 0;
    memcpy(slot.backing, initial, bytes);
    if (given.known_bytes) memcpy(slot.backing, given.known, given.known_bytes < bytes ? given.known_bytes : bytes);
}

WB_HOOK void wb_copy(char* to, char* from, uint64_t size, Place place) {
    if (!from) stop(null_pointer, place);
    transfer(to, from, 0, size, place);
}

WB_HOOK void wb_fill(char* to, int64_t byte, uint64_t size, Place place) { transfer(to, nullptr, byte, size, place); }

}  // namespace wb::trace

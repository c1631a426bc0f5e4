// A record of each word that the threads touch: who last read and wrote it, and its mark.
#pragma once

#include <look/marks.h>
#include <look/order.h>

namespace look {

struct Cell {
    char* address;
    Mark mark;
    uint32_t next;   // in its bucket
    uint32_t parts;  // where its four bytes' own cells begin, once a part of it has been touched alone
    Access write, reads[2], atomics[2];
    uint16_t block;
    bool is_set;
};

struct Undo {
    char* address;
    char bytes[4];
    unsigned size;
};

constexpr size_t bucket_count = 1 << 16;
constexpr int regions_limit = 512;

static uint32_t *buckets, cell_count, cells_limit, undo_count;
static Cell* cells;
static Undo* undo;  // at most one for each cell
static Region variables[regions_limit];
static int variable_count;

inline bool is_on_stack(const char* address) { return size_t(address - launch->stacks) < block_threads * stack_bytes; }

// Null for a thread's own variables, for constant data, and outside every buffer.
inline Region* region_of(const char* address, size_t bytes) {
    if (is_on_stack(address)) return nullptr;
    const auto holds = [&](const Region& region) { return address >= region.start && address + bytes <= region.start + region.bytes; };
    for (Region* region = asked->buffers; region < asked->buffers + asked->buffer_count; ++region)
        if (holds(*region)) return region;
    for (Region* region = variables; region < variables + variable_count; ++region)
        if (holds(*region)) return region;
    return nullptr;
}

inline Cell& word_at(char* address, const Region* region) {
    if (cell_count + 5 > cells_limit) cut();
    // Neighbours get neighbouring buckets, which is kind to the CPU's cache.
    uint32_t& bucket = buckets[(size_t(address) / 4 + (size_t(address) / 256 * 0x9E3779B97F4A7C15 >> 40)) % bucket_count];
    uint32_t number = bucket;
    while (number && cells[number].address != address) number = cells[number].next;
    if (!number) cells[number = cell_count++] = {address, 0, bucket}, bucket = number;
    Cell& cell = cells[number];
    if (region && region->space == shared && cell.block != block - blocks) cell = {address, 0, cell.next};
    cell.block = block - blocks;
    return cell;
}

// Calls visit(cell, its size) for the cells that cover these bytes.
template <class Visit> WB_INLINE void for_cells(char* address, size_t bytes, const Region* region, Visit visit) {
    for (char* const end = address + bytes; address < end;) {
        const size_t offset = size_t(address) % 4;
        Cell& word = word_at(address - offset, region);
        if (!word.parts && !offset && end - address >= 4) {
            visit(word, 4), address += 4;
            continue;
        }
        if (!word.parts) {
            for (int byte = 0; byte < 4; ++byte) (cells[cell_count + byte] = word).address += byte;
            word.parts = cell_count, cell_count += 4;
        }
        visit(cells[word.parts + offset], 1), ++address;
    }
}

// In reverse, since two addresses of a folded buffer may be the same memory.
inline void restore_memory() {
    while (undo_count--) memcpy(undo[undo_count].address, undo[undo_count].bytes, undo[undo_count].size);
}

// Keeps the latest access, and an older one by another thread that still has no order.
inline void remember(Access (&kept)[2], const Access& access) {
    if (is_ordered(kept[1]) || (kept[1].how & ~is_update && !kept[0].how)) kept[1] = kept[0];
    kept[0] = access;
}

inline bool clash(const Access& earlier, const Access& later, bool both_write, const Region& region) {
    return !is_ordered(earlier) && !may_overlap(earlier, later, both_write, region.space == shared);
}

inline void note_unwatched(Region& region, const char* address) {
    const int64_t byte = address - region.start;
    region.lowest = __builtin_elementwise_min(region.lowest, byte), region.highest = __builtin_elementwise_max(region.highest, byte);
}

inline Mark read_cell(Cell& cell, Region& region, const Access& access, Site site) {
    if (clash(cell.write, access, false, region))
        tell_race(region, cell.address, cell.write, true, access, false, cell.write.how & is_update && cell.write.place == access.place);
    for (const Access& atomic : cell.atomics)
        if (clash(atomic, access, false, region)) tell_race(region, cell.address, atomic, true, access, false, false);
    if (!(access.how & is_atomic)) remember(cell.reads, access);

    if (region.untrue && !is_watched(region, cell.address)) {
        note_unwatched(region, cell.address);
        if (region.untrue == folded || !cell.is_set)
            return cell.mark | mark_from(&region, cell.address, 0, site) | position_bits(region, cell.address);
    }
    const bool starts_unknown = region.space == shared || region.space == constant || (region.space == device && asked->is_for_gpu);
    return starts_unknown && !cell.is_set ? mark_from(&region, cell.address, 0, site) : cell.mark;
}

inline void write_cell(Cell& cell, Region& region, const Access& access, bool changes) {
    // To store what is there already harms no one.
    if (changes || (access.how & is_update && access.how & is_volatile)) {
        if (clash(cell.write, access, true, region))
            tell_race(region, cell.address, cell.write, true, access, true, cell.write.how & access.how & is_update);
        for (const Access& earlier : cell.reads)
            if (clash(earlier, access, false, region)) tell_race(region, cell.address, earlier, false, access, true, false);
    }
    // The block that drew the last ticket knows that the others have drawn theirs, and may reset the counter.
    for (const Access& atomic : cell.atomics)
        if (atomic.time > block->last_ticket && clash(atomic, access, true, region)) tell_race(region, cell.address, atomic, true, access, true, false);
    if (access.how & is_atomic) remember(cell.atomics, access);
    else cell.write = access;
    if (region.untrue && !is_watched(region, cell.address)) note_unwatched(region, cell.address), region.was_written = true;
}

}  // namespace look

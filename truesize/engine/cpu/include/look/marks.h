// A value that was made up carries a mark, and so does all that is computed from it. Only its use is a finding.
#pragma once

#include <look/findings.h>

namespace look {

// Marks are joined with `|`. Each bit of the high half stands for an origin. For an element of a huge buffer,
// the low half has 16 bits of its position and their complement, so a mix of two positions equals neither.
using Mark = uint64_t;

struct Origin {
    Region* region;  // null for a shuffle
    const char* address;
    unsigned lane;
    Access read;
};

static Origin origins[32];
static unsigned origin_count;

inline Mark mark_from(Region* region, const char* address, unsigned lane, Site site) {
    unsigned number = 0;
    while (number < origin_count && (origins[number].region != region || origins[number].read.place != uint32_t(site))) ++number;
    if (number == 32) {  // out of bits, so another line will stand for this one
        while (number && origins[number - 1].region != region) --number;
        if (!number--) cut();
    }
    if (number == origin_count) origins[origin_count++] = {region, address, lane, access_at(site)};
    return Mark(1) << (32 + number);
}

inline uint32_t position_bits(const Region& region, const char* address) {
    const uint16_t hash = uint64_t((address - region.start) / region.itemsize) * 0x9E3779B97F4A7C15 >> 48;
    return uint32_t(hash) << 16 | uint16_t(~hash);
}

inline bool is_watched(const Region& region, const char* address) {
    if (!region.watched) return true;
    const int64_t position = (address - region.start) / region.itemsize;
    int64_t low = 0, high = region.watched_count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        region.watched[middle] < position ? low = middle + 1 : high = middle;
    }
    return low < region.watched_count && region.watched[low] == position;
}

// A marked value is stored at `address`, or with no `target` decides a branch or an address.
inline void use(Mark mark, Site site, const Region* target = nullptr, const char* address = nullptr) {
    for (uint32_t rest = mark >> 32; rest; rest &= rest - 1) {
        const Origin& origin = origins[__builtin_ctz(rest)];
        Region* const source = origin.region;
        if (!source) tell_absent(origin.read, origin.lane, access_at(site));
        if (source->space == shared || source->space == constant) {
            note_unset(*source, origin.address, origin.read, access_at(site));
        } else if (source->space == device) {  // only the GPU knows its value
            if (!target) cut();
        } else if (!target) {
            source->decided = true, me().decided_by = mark;
        } else {
            source->reached_output |= is_watched(*target, address);
            source->moved |= target->space != buffer || uint32_t(mark) != position_bits(*target, address);
        }
    }
}

}  // namespace look

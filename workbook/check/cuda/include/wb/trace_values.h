// Beside every number travels a tag that says how its bits relate to its true, unbounded value.
//
// Signed overflow is reported at once. Any other wrap may be meant, or may cancel out, so it is reported
// only when the wrong value is used. Values arrive here sign-extended to 64 bits.
#pragma once

#include <wb/trace_finding.h>

namespace wb::trace {

// The low 3 bits are the kind. The rest is a place, a record's number or an address.
using Tag = uint64_t;
enum Kind : Tag {
    plain,       // the bits are right
    high,        // right if read as unsigned, with the top bit set
    scrambled,   // part of a hash, where wrapping is the point
    recorded,    // see its Record
    bundle,      // several fields in one register; their tags are still at the address they came from
};
enum Flags : int64_t { as_signed = 1, as_unsigned = 2, quiet = 4, rotation = 8, unpacking = 16 };
constexpr Tag cut_down = Tag(1) << 63;  // on a `high` tag: the value was narrowed, and is not just unsigned

struct Record {
    Wide truth;
    bool lost;  // wrong for good; `truth` is then only a hint
    Origin origin;
    uint64_t number;
};

constexpr uint64_t record_count = 1 << 16;  // older ones are forgotten
static Record records[record_count];
static uint64_t last_record;

inline Tag record(Wide truth, bool lost, Origin origin) {
    ++last_record;
    records[last_record % record_count] = {truth, lost, origin, last_record};
    return last_record << 3 | recorded;
}

WB_INLINE int64_t wrapped(Wide value, int64_t bits) { return int64_t(uint64_t(value) << (64 - bits)) >> (64 - bits); }
WB_INLINE Wide unsigned_reading(int64_t value, int64_t bits) { return uint64_t(value) << (64 - bits) >> (64 - bits); }
inline Wide magnitude(Wide value) { return value < 0 ? -value : value; }

struct Value {
    int64_t got, bits;
    Wide truth;
    Kind kind;
    bool lost = false;
    Origin origin;

    Value(int64_t got, Tag tag, int64_t bits, Place here) : got(got), bits(bits), truth(got), kind(Kind(tag & 7)) {
        const Record& found = records[(tag >> 3) % record_count];
        if (kind == recorded && found.number == tag >> 3) {
            truth = found.truth, lost = found.lost, origin = found.origin;
        } else if (kind == high) {
            truth = unsigned_reading(got, bits);
            const Place place = (tag & ~cut_down) >> 3;
            origin = {truth, 0, tag & cut_down ? narrow : change_sign, bits, got, place ? place : resolve(here)};
        } else if (kind != scrambled) {
            kind = plain;
        }
    }

    // Whether an instruction with these flags misreads it. One with no sign is happy with either reading.
    bool is_wrong(int64_t flags) const {
        if (kind == plain || kind == scrambled) return false;
        const bool right_signed = truth == got, right_unsigned = truth == unsigned_reading(got, bits);
        return lost || !(flags & as_signed ? right_signed : flags & as_unsigned ? right_unsigned : right_signed || right_unsigned);
    }
};

// A result may be a wrapped checksum or a packed byte. It may not be a count or a position cut short.
inline bool is_wrong_result(const Value& x, int64_t sign) {
    if (!sign || x.bits == 8 || !x.is_wrong(sign) || (x.truth < 0 && x.truth >= INT32_MIN)) return false;
    return x.origin.op == narrow || x.origin.op == to_float || x.origin.bits < x.bits || x.origin.place & 1;
}

inline bool is_in_a_buffer(Wide address);

// The tag of a result. It blames the first wrong operand, or else `here`.
inline Tag conclude(Wide truth, bool lost, const Origin& here, int64_t flags, const Value& x, const Value& y) {
    const Value* wrong = x.is_wrong(flags) ? &x : y.is_wrong(flags) ? &y : nullptr;
    if (!wrong && truth < 0 && x.kind == recorded && x.truth < 0) wrong = &x;  // it went below zero earlier
    if (!lost && truth == here.got && (truth >= 0 || flags & (as_signed | quiet))) return plain;
    if (!lost && !wrong && truth == unsigned_reading(here.got, here.bits)) return flags & quiet ? plain : here.place << 3 | high;
    return flags & quiet ? scrambled : record(truth, lost, wrong ? wrong->origin : here);
}

inline Wide apply(int64_t op, Wide a, Wide b) {
    using Bits = unsigned __int128;
    return op == add ? Bits(a) + b : op == sub ? Bits(a) - b : op == mul ? Bits(a) * b : Bits(a) << (b & 63);
}

WB_SLOW Tag arithmetic(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    const int64_t got = wrapped(apply(op, a, b), bits);
    if (flags & as_signed && apply(op, a, b) != got) {
        const Origin here = {a, b, op, bits, got, resolve(place)};
        if (!(flags & quiet)) report(overflow, place, x.is_wrong(flags) ? x.origin : y.is_wrong(flags) ? y.origin : here);
        return scrambled;
    }
    if (x.kind == scrambled || y.kind == scrambled) return scrambled;
    const bool huge = (magnitude(x.truth) | magnitude(y.truth)) >> 64;  // too much for 128 bits to go on with
    const Origin here = {x.truth, y.truth, op, bits, got, resolve(place)};
    return conclude(huge ? Wide(1) << 64 : apply(op, x.truth, y.truth), huge || x.lost || y.lost, here, flags, x, y);
}

WB_HOOK Tag wb_arithmetic(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    int64_t exact = 0;
    const bool passes_64_bits = op == add   ? __builtin_add_overflow(a, b, &exact)
                                : op == sub ? __builtin_sub_overflow(a, b, &exact)
                                : op == mul ? __builtin_mul_overflow(a, b, &exact)
                                            : uint64_t(b) > 62 || __builtin_mul_overflow(a, int64_t(1) << b, &exact);
    if (WB_LIKELY(!(ta | tb) && !passes_64_bits && exact == wrapped(exact, bits) && (flags & as_signed || exact >= 0))) return plain;
    return arithmetic(op, flags, bits, a, ta, b, tb, place);
}

WB_SLOW Tag quotient(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    if (op != shr && b == 0) {
        if (y.is_wrong(flags)) report(divisor, place, y.origin);
        stop(zero_divisor, place);
    }
    if (op != shr && flags & as_signed && b == -1 && a && a == wrapped(-Wide(a), bits)) {
        finding.origin = {a, b, op, bits, a, resolve(place)};
        stop(overflow, place);
    }
    // A few bits taken from a hash are an ordinary small number again.
    if (x.kind == scrambled) return op == rem || (op == shr && bits - b <= 16) ? plain : scrambled;
    // A remainder is how a hash becomes an index, so only a wrapped position survives one.
    const bool survives = op != rem || (x.is_wrong(flags) && x.origin.place & 1 && b & (b - 1));
    const Value* wrong = y.is_wrong(flags) ? &y : survives && x.is_wrong(flags) ? &x : nullptr;
    if (wrong) return flags & quiet ? scrambled : record(wrong->truth, true, wrong->origin);
    const bool unchanged = op == div ? b == 1 : op == shr ? b == 0 : uint64_t(a) < uint64_t(b);
    return unchanged && x.kind == high ? ta : plain;
}

WB_HOOK Tag wb_quotient(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    return WB_LIKELY(!(ta | tb) && (op == shr || b > 0)) ? plain : quotient(op, flags, bits, a, ta, b, tb, place);
}

WB_SLOW Tag bitwise(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    const bool is_hash = x.kind == scrambled || y.kind == scrambled, is_wrong = x.is_wrong(0) || y.is_wrong(0);
    if (op == bit_and) {
        const Value &value = ta ? x : y, &mask = ta ? y : x;
        if (is_hash) return mask.kind == plain && unsigned_reading(mask.got, bits) < 1 << 24 ? plain : scrambled;
        // Only a mask such as ~255, which rounds down, keeps the high bits and so the fault.
        if (mask.kind != plain || mask.got >= 0 || mask.got < -(1 << 24)) return plain;
        return value.kind == recorded ? record(value.truth & mask.got, value.lost, value.origin) : ta | tb;
    }
    if (is_hash || (is_wrong && (op == bit_xor || flags & rotation))) return scrambled;
    if (!is_wrong) return plain;
    return conclude(x.truth | y.truth, x.lost || y.lost, {0, 0, op, bits, a | b, resolve(place)}, flags, x, y);
}

WB_HOOK Tag wb_bitwise(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    return WB_LIKELY(!(ta | tb)) ? plain : bitwise(op, flags, bits, a, ta, b, tb, place);
}

WB_SLOW Tag resize(int64_t flags, int64_t from, int64_t to, int64_t a, Tag ta, Place place) {
    const Value x(a, ta, from, place);
    if (x.kind == scrambled) return scrambled;
    if (to > from) return !x.is_wrong(flags) ? plain : flags & quiet ? scrambled : record(x.truth, x.lost, x.origin);
    const int64_t got = wrapped(a, to);
    if (!x.lost && x.truth == got) return plain;
    // A size that outgrows a byte is caught at 256. So a far larger value is having its low byte taken.
    if (to == 8 && !x.is_wrong(0) && magnitude(x.truth) >= 1 << 16) return scrambled;
    const Tag tag = conclude(x.truth, x.lost, {x.truth, 0, narrow, to, got, resolve(place)}, flags, x, x);
    return (tag & 7) == high && !(flags & unpacking) ? tag | cut_down : tag;
}

WB_HOOK Tag wb_resize(int64_t flags, int64_t from, int64_t to, int64_t a, Tag ta, Place place) {
    return WB_LIKELY(!ta && (to > from || a == wrapped(a, to))) ? plain : resize(flags, from, to, a, ta, place);
}

// A bit-field shares its tag with its neighbours, so what does not fit is reported as it goes in.
WB_HOOK void wb_bit_field(int64_t from, int64_t width, int64_t a, Tag ta, Place place) {
    const Value x(a, ta, from, place);
    if (x.kind == scrambled || x.truth < Wide(1) << width) return;
    const Origin here = {x.truth, 0, narrow, width, int64_t(unsigned_reading(a, width)), resolve(place)};
    report(stored, place, x.is_wrong(0) ? x.origin : here);
}

// Going from unsigned to signed takes no instruction. Only the variable's declared type shows it.
WB_SLOW Tag make_signed(int64_t bits, int64_t a, Tag ta, Place place) {
    const Wide truth = unsigned_reading(a, bits);
    return record(truth, false, {truth, 0, ta & cut_down ? narrow : change_sign, bits, a, resolve(place)});
}

WB_HOOK Tag wb_signed_variable(int64_t bits, int64_t a, Tag ta, Place place) {
    return WB_LIKELY((ta & 7) != high) ? ta : make_signed(bits, a, ta, place);
}

// A float is marked if an integer above 2**digits went into it, exact or not: that grows steadily with n.
WB_SLOW Tag into_float(int64_t flags, int64_t bits, int64_t digits, int64_t a, Tag ta, Place place) {
    const Value x(a, ta, bits, place);
    if (x.is_wrong(flags)) return record(x.truth, true, x.origin);
    if (x.kind == scrambled || magnitude(x.truth) <= Wide(1) << digits) return plain;
    return record(magnitude(x.truth), true, {x.truth, 0, to_float, digits, a, resolve(place)});
}

WB_HOOK Tag wb_to_float(int64_t flags, int64_t bits, int64_t digits, int64_t a, Tag ta, Place place) {
    return WB_LIKELY(!ta && uint64_t(a) <= uint64_t(1) << digits) ? plain : into_float(flags, bits, digits, a, ta, place);
}

WB_HOOK Tag wb_merge(Tag ta, Tag tb) { return (ta & 7) == recorded ? ta : (tb & 7) == recorded ? tb : plain; }

WB_SLOW Tag out_of_float(int64_t flags, int64_t bits, double value, int64_t got, Place place) {
    if (!(__builtin_fabs(value) < 0x1p63)) return plain;  // infinities come from data, not from sizes
    const int64_t whole = value;
    if (flags & as_unsigned ? whole <= unsigned_reading(got, bits) : whole == got) return whole > got ? high : plain;
    return record(whole, true, {whole, 0, from_float, bits, got, resolve(place)});
}

WB_HOOK Tag wb_from_float(int64_t flags, int64_t bits, double value, Tag tag, int64_t got, Place place) {
    if (tag) return tag;
    return WB_LIKELY(__builtin_fabs(value - double(got)) < 1) ? plain : out_of_float(flags, bits, value, got, place);
}

// `a < b`, or its negation. With no sign in `flags`, `a == b`.
WB_SLOW void compare(int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    for (const Value* side : (const Value*[]){&x, &y}) {
        if (!side->is_wrong(flags)) continue;
        const bool missed_its_end = !side->lost && x.truth == y.truth && a != b;
        const bool is_bounds_idiom = side->truth < 0 && side->truth >= INT32_MIN;  // (unsigned)(i - 1) < n
        const bool is_carry_test = side == &x && x.origin.op == add && (y.truth == x.origin.a || y.truth == x.origin.b);
        if (flags ? !is_bounds_idiom && !is_carry_test : missed_its_end) report(comparison, place, side->origin);
    }
}

WB_HOOK void wb_compare(int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    if (!WB_LIKELY(!(ta | tb))) compare(flags, bits, a, ta, b, tb, place);
}

WB_SLOW void use_as_address(int64_t bits, int64_t a, Tag ta, Place place) {
    const Value x(a, ta, bits, place);
    if (x.is_wrong(as_signed)) report(address, place, x.origin);
}

WB_HOOK void wb_address(int64_t bits, int64_t a, Tag ta, Place place) {
    if (!WB_LIKELY(!ta)) use_as_address(bits, a, ta, place);
}

}  // namespace wb::trace

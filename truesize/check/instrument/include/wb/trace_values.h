// Beside every number travels a tag that says how its bits relate to its true, unbounded value.
//
// Signed overflow is reported at once. Any other wrap may be meant, or may cancel out, so it is reported
// only when the wrong value is used. Values arrive here sign-extended to 64 bits.
#pragma once

#include <wb/trace_finding.h>

// The n that is being tried, or 0. A product with it is no hash, however odd and large it is.
WB_EXPORT inline int64_t wb_size = 0;

namespace wb::trace {

// The low 3 bits are the kind. The rest is a place, a record's number or an address.
using Tag = uint64_t;
enum Kind : Tag {
    plain,       // the bits are right
    high,        // right if read as unsigned, with the top bit set
    scrambled,   // part of a hash, where wrapping is the point
    recorded,    // see its Record
    bundle,      // several fields in one register; their tags are still at the address they came from
    counted,     // a float made from an integer that it holds, but that a 16-bit float might not
    unknown,     // it rests on something that was not computed, and its bits only stand in
};
enum Flags : int64_t {
    as_signed = 1, as_unsigned = 2, quiet = 4, rotation = 8, unpacking = 16,
    // The operation's role, which check/instrument/roles.py reads from the IR:
    counter = 32,         // it updates its own operand, as i += stride does
    from_data = 64,       // an operand comes from a buffer's contents
    position = 128,       // it computes a position from the block's index
    shifted = 256,        // it adds something from outside the grid, such as a seed or a ring's head
    mixing = 512,         // it works on mixed bits, or multiplies by a number that mixes them
    hashing = 1024,       // it has all the looks of a hash
    left_factor = 2048, right_factor = 4096,  // this operand may be a hash's multiplier
    large_factor = 8192,  // and it turned out odd, and too large for most strides
};

// A `high` tag holds a place, above it a role, and whether the value was narrowed and is not just unsigned.
constexpr int role_shift = 49;
constexpr Tag cut_down = Tag(1) << 63;

// An `unknown` tag holds its cause, and whether it is float data, which matters only if it reaches an address.
constexpr Tag float_data = 8;
WB_INLINE bool is_unknown(Tag tag) { return (tag & 7) == unknown; }
WB_INLINE int64_t cause_of(Tag tag) { return tag >> 4; }
WB_INLINE Tag unknown_of(Tag ta, Tag tb) {
    return !is_unknown(ta) ? (is_unknown(tb) ? tb : plain) : is_unknown(tb) && ta & float_data ? tb : ta;
}

// For an instruction whose result has no tag of its own, unless an operand is unknown.
WB_HOOK Tag wb_keep_unknown(Tag so_far, Tag operand, Tag marks) {
    return WB_LIKELY(!is_unknown(operand)) ? so_far : unknown_of(so_far, operand | marks);
}

WB_HOOK void wb_decide(Tag tag, Place place) {
    if (!WB_LIKELY((tag & 15) != unknown)) doubt(cause_of(tag), place);
}

struct Record {
    Wide truth;
    bool lost;      // wrong for good; `truth` is then only a hint
    bool hashlike;  // probably part of a hash, so only an address that is made of all its bits can be wrong
    Origin origin;
    uint64_t number;
};

constexpr uint64_t record_count = 1 << 16;  // older ones are forgotten
inline Record records[record_count];
inline uint64_t last_record;

inline Tag record(Wide truth, bool lost, Origin origin, bool hashlike = false) {
    if (hashlike && (lost || truth >> 56 != truth >> 127)) return scrambled;  // no buffer is that large
    ++last_record;
    records[last_record % record_count] = {truth, lost, hashlike, origin, last_record};
    return last_record << 3 | recorded;
}

WB_INLINE int64_t wrapped(Wide value, int64_t bits) { return int64_t(uint64_t(value) << (64 - bits)) >> (64 - bits); }
WB_INLINE Wide unsigned_reading(int64_t value, int64_t bits) { return uint64_t(value) << (64 - bits) >> (64 - bits); }
inline Wide magnitude(Wide value) { return value < 0 ? -value : value; }

// Operations whose carry the code was seen to test. It knows that they wrap.
inline Place carry_places[61];
inline Place& carry_place(Place place) { return carry_places[place % 61]; }

struct Value {
    int64_t got, bits;
    Wide truth;
    Kind kind;
    bool lost = false, hashlike = false;
    Origin origin;

    Value(int64_t got, Tag tag, int64_t bits, Place here) : got(got), bits(bits), truth(got), kind(Kind(tag & 7)) {
        const Record& found = records[(tag >> 3) % record_count];
        const bool is_remembered = kind == recorded && found.number == tag >> 3;
        if (is_remembered && found.origin.place && carry_place(found.origin.place) == found.origin.place) {
            kind = scrambled;
        } else if (is_remembered) {
            truth = found.truth, lost = found.lost, hashlike = found.hashlike, origin = found.origin;
            if (hashlike && truth != got && truth == unsigned_reading(got, bits) && origin.op != narrow && origin.op != from_float)
                origin = {truth, 0, change_sign, bits, got, origin.place, origin.role};
        } else if (kind == high) {
            truth = unsigned_reading(got, bits);
            const Place place = tag % (Tag(1) << role_shift) >> 3;
            const int64_t role = (tag & ~cut_down) >> role_shift;
            origin = {truth, 0, tag & cut_down ? narrow : change_sign, bits, got, place ? place : resolve(here), role};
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

    bool may_be_unsigned() const { return kind == plain && got < -(int64_t(1) << (bits - 8)); }
    bool is_hash() const { return kind == scrambled || hashlike; }
    bool is_beyond_sizes() const { return magnitude(truth) >> 56 && truth != wb_size && !is_wrong(0); }  // such as a seed
    bool misleads(int64_t flags) const { return !hashlike && is_wrong(flags); }
    bool is_wrong_position(int64_t flags) const { return misleads(flags) && (origin.role & (position | mixing)) == position; }

    // Whether it is a size or a position gone wrong, and not bits that were packed, mixed or left to run round.
    bool is_wrong_size(int64_t flags) const {
        if (!misleads(flags) || origin.role & (from_data | shifted | mixing | unpacking) || origin.bits < 16) return false;
        if (origin.op == to_float || origin.op == from_float) return false;
        return origin.role & position || origin.op == mul || origin.op == sub || origin.op == narrow;
    }

    // Whether a float made from it is wrong. Sums of data count too, since nobody wants a checksum as a float.
    bool is_wrong_amount() const {
        const bool is_sum_or_product = (origin.op == add || origin.op == mul) && !(origin.role & (shifted | mixing));
        return is_wrong_size(0) || (misleads(0) && is_sum_or_product);
    }
};

// A result may be a wrapped checksum or a packed byte. It may not be a count or a position cut short.
// `sign` is 0 for a buffer of floats.
inline bool is_wrong_result(const Value& x, int64_t sign) {
    if (!sign) return x.lost && x.is_wrong_amount();
    if (x.bits == 8 || !x.misleads(sign) || (x.truth < 0 && x.truth >= INT32_MIN)) return false;
    if (x.origin.op == narrow || x.origin.op == to_float || x.origin.bits < x.bits) return true;
    return x.is_wrong_size(sign);
}

inline bool is_in_a_buffer(Wide address);

// The tag of a result. It blames the first wrong operand, or else `here`.
inline Tag conclude(Wide truth, bool lost, const Origin& here, int64_t flags, const Value& x, const Value& y) {
    const Value* wrong = x.is_wrong(flags) ? &x : y.is_wrong(flags) ? &y : nullptr;
    if (flags & hashing || x.hashlike || y.hashlike) return flags & quiet ? scrambled : record(truth, lost, wrong ? wrong->origin : here, true);
    if (!wrong && truth < 0 && x.kind == recorded && x.truth < 0) wrong = &x;  // it went below zero earlier
    if (!lost && truth == here.got && (truth >= 0 || flags & (as_signed | quiet))) return plain;
    if (!lost && !wrong && truth == unsigned_reading(here.got, here.bits))
        return flags & quiet ? plain : Tag(here.role) << role_shift | here.place << 3 | high;
    // A library's own wraps are its business, but a size that reached it wrong stays wrong.
    if (flags & quiet && !(wrong && wrong->is_wrong_size(flags))) return scrambled;
    return record(truth, lost, wrong ? wrong->origin : here);
}

inline bool is_prime(Wide number) {
    for (int factor = 2; factor * factor <= number; ++factor)
        if (int(number) % factor == 0) return false;
    return true;
}

// What the value of a multiplier adds to the role. Hashes take odd ones, since those lose no bits.
inline int64_t role_of_factor(Wide factor, int64_t bits, int64_t flags) {
    if (factor % 2 == 0 || factor < 5 || factor == wb_size) return 0;
    if (factor >> (bits == 64 ? 56 : 29)) return mixing | large_factor | hashing;
    if (factor >> (bits == 64 ? 32 : 24)) return mixing | large_factor | (flags & from_data ? hashing : 0);
    return factor > 1024 || is_prime(factor) ? mixing : 0;
}

inline Wide apply(int64_t op, Wide a, Wide b) {
    using Bits = unsigned __int128;
    return op == add ? Bits(a) + b : op == sub ? Bits(a) - b : op == mul ? Bits(a) * b : Bits(a) << (b & 63);
}

WB_SLOW Tag arithmetic(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    if (const Tag tag = unknown_of(ta, tb)) {
        if ((flags & (as_signed | quiet)) == as_signed && !finding.unchecked && !is_silenced(place))
            finding.unchecked = cause_of(tag), finding.unchecked_place = resolve(place);
        return tag;
    }
    Value x(a, ta, bits, place), y(b, tb, bits, place);
    const int64_t got = wrapped(apply(op, a, b), bits);
    if (flags & as_signed && apply(op, a, b) != got) {
        const Origin here = {a, b, op, bits, got, resolve(place), flags};
        if (!(flags & quiet)) report(overflow, place, x.is_wrong(flags) ? x.origin : y.is_wrong(flags) ? y.origin : here);
        return scrambled;
    }
    if (x.kind == scrambled || y.kind == scrambled) return scrambled;
    // A mask or a float's bits carry no sign. With the top bit set, they are large if that is what fits.
    if (!(flags & as_signed) && op <= sub && (x.may_be_unsigned() || y.may_be_unsigned())) {
        const Wide exact = apply(op, x.truth, y.truth);
        if (exact != got && exact != unsigned_reading(got, bits))
            for (Value* side : (Value*[]){&x, &y})
                if (side->may_be_unsigned()) side->truth = unsigned_reading(side->got, bits);
    }
    const bool huge = (magnitude(x.truth) | magnitude(y.truth)) >> 64;  // too much for 128 bits to go on with
    if (op == mul && ((x.is_beyond_sizes() && a & 1) || (y.is_beyond_sizes() && b & 1))) return scrambled;
    if (flags & left_factor) flags |= role_of_factor(x.truth, bits, flags);
    if (flags & right_factor) flags |= role_of_factor(y.truth, bits, flags);
    const Origin here = {x.truth, y.truth, op, bits, got, resolve(place), flags};
    return conclude(huge ? Wide(1) << 64 : apply(op, x.truth, y.truth), huge || x.lost || y.lost, here, flags, x, y);
}

WB_HOOK Tag wb_arithmetic(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    int64_t exact = 0;
    const bool passes_64_bits = op == add   ? __builtin_add_overflow(a, b, &exact)
                                : op == sub ? __builtin_sub_overflow(a, b, &exact)
                                : op == mul ? __builtin_mul_overflow(a, b, &exact)
                                            : uint64_t(b) > 62 || __builtin_mul_overflow(a, int64_t(1) << b, &exact);
    const bool may_hash = flags & hashing || (flags & left_factor && a >= 1 << 29) || (flags & right_factor && b >= 1 << 29);
    if (WB_LIKELY(!(ta | tb) && !may_hash && !passes_64_bits && exact == wrapped(exact, bits) && (flags & as_signed || exact >= 0))) return plain;
    return arithmetic(op, flags, bits, a, ta, b, tb, place);
}

// __mul24 and __umul24 drop all but the low 24 bits of each operand. `product` is the tag of what they computed.
WB_HOOK Tag wb_product24(int64_t flags, int64_t a, Tag ta, int64_t b, Tag tb, Tag product, Place place) {
    const auto low_bits = [&](int64_t value) { return flags & as_signed ? wrapped(value, 24) : value & 0xffffff; };
    if (WB_LIKELY(low_bits(a) == a && low_bits(b) == b)) return product;
    const Value x(a, ta, 32, place), y(b, tb, 32, place), &cut = low_bits(a) != a ? x : y;
    if (x.is_hash() || y.is_hash()) return scrambled;
    const Origin here = {cut.truth, 0, narrow, 24, low_bits(cut.got), resolve(place), flags};
    return record(x.truth * y.truth, cut.lost, cut.is_wrong(flags) ? cut.origin : here);
}

// An operand of an intrinsic such as __popc or __umulhi. `result` is the tag so far.
WB_HOOK Tag wb_operand(int64_t bits, int64_t a, Tag ta, Tag result, Place place) {
    if (WB_LIKELY(!ta)) return result;
    if (const Tag tag = unknown_of(ta, result)) return tag;
    const Value x(a, ta, bits, place);
    return x.is_wrong_size(0) && x.origin.op != sub ? record(x.truth, true, x.origin) : x.is_hash() || x.is_wrong(0) ? scrambled : result;
}

// `by` is the divisor, also for a shift.
inline Tag part_of_a_hash(const Value& x, int64_t op, Wide by) {
    if (op == rem || (op == shr && by >> (x.bits - 16) && x.bits > 16)) return plain;  // an ordinary small number again
    // It may yet be an offset with a large odd stride, which is being counted in vectors or in rows.
    if (!x.hashlike || x.truth < 0 || by <= 0) return scrambled;
    const bool is_offset = by <= 64 || (op == div && (x.origin.role & (position | large_factor)) == position);
    return is_offset ? record(x.truth / by, false, x.origin, true) : scrambled;
}

inline Tag part_of_a_wrong_value(const Value& x, int64_t op, int64_t flags, Wide by) {
    const Origin& origin = x.origin;
    // A remainder is how a hash becomes an index, so only a wrapped position survives one.
    if (op == rem && !(x.is_wrong_position(flags) && by & (by - 1))) return plain;
    if (flags & quiet && !x.is_wrong_size(flags)) return scrambled;
    if (op != rem && by >= 1 << 16 && origin.role & large_factor) return scrambled;
    const bool picks_a_field = op == shr && origin.op == shl && by >> (origin.b & 63);  // x << 8 >> 24
    if (picks_a_field && !(origin.role & position) && (flags & as_signed || origin.role & (from_data | mixing))) return plain;
    if (x.lost || x.truth < 0 || by <= 0) return record(x.truth, true, origin);
    return record(op == rem ? x.truth % by : x.truth / by, false, origin, op == shr && by >= 256 && origin.role & mixing);
}

WB_SLOW Tag quotient(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    if (op != shr && b == 0) {
        if (y.is_wrong(flags)) report(divisor, place, y.origin);
        if (is_unknown(tb)) doubt(cause_of(tb), place);
        stop(zero_divisor, place);
    }
    if (op != shr && flags & as_signed && b == -1 && a && a == wrapped(-Wide(a), bits)) {
        finding.origin = {a, b, op, bits, a, resolve(place)};
        stop(overflow, place);
    }
    if (const Tag tag = unknown_of(ta, tb)) return tag;
    const Wide by = op == shr ? Wide(1) << (b & 63) : flags & as_signed ? b : unsigned_reading(b, bits);
    if (y.misleads(flags) && x.kind != scrambled) return flags & quiet ? scrambled : record(y.truth, true, y.origin, x.hashlike);
    if (x.is_hash()) return part_of_a_hash(x, op, by);
    if (x.is_wrong(flags)) return part_of_a_wrong_value(x, op, flags, by);
    const bool unchanged = op == div ? b == 1 : op == shr ? b == 0 : uint64_t(a) < uint64_t(b);
    return unchanged && x.kind == high ? ta : plain;
}

WB_HOOK Tag wb_quotient(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    return WB_LIKELY(!(ta | tb) && (op == shr || b > 0)) ? plain : quotient(op, flags, bits, a, ta, b, tb, place);
}

WB_SLOW Tag bitwise(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    if (const Tag tag = unknown_of(ta, tb)) return tag;
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    const bool is_hash = x.is_hash() || y.is_hash(), is_wrong = x.is_wrong(0) || y.is_wrong(0);
    const Value &value = x.kind != plain ? x : y, &other = x.kind != plain ? y : x;
    if (op == bit_and) {
        // A mask such as ~255 rounds down. It keeps the high bits, and so the fault.
        const bool rounds = other.kind == plain && other.got < 0 && other.got >= -(1 << 24);
        if (rounds) return value.kind == recorded ? record(value.truth & other.got, value.lost, value.origin, value.hashlike) : ta | tb;
        if (is_hash) return other.kind == plain && unsigned_reading(other.got, bits) < 1 << 24 ? plain : scrambled;
        const bool keeps_wrong_bits = other.kind == plain && other.got >= 0 && !value.lost && (value.truth ^ value.got) & other.got;
        return keeps_wrong_bits && value.is_wrong_position(0) ? record(value.truth & other.got, false, value.origin) : plain;
    }
    // Flipping a position's bits may start a hash, or find a partner's element.
    if (op == bit_xor && other.kind == plain && other.got >= 0 && value.is_wrong_position(0))
        return record(value.truth ^ other.got, value.lost, value.origin, true);
    if (x.kind == scrambled || y.kind == scrambled || ((is_hash || is_wrong) && (op == bit_xor || flags & rotation))) return scrambled;
    if (!is_wrong && !is_hash) return plain;
    return conclude(x.truth | y.truth, x.lost || y.lost, {0, 0, op, bits, a | b, resolve(place)}, flags, x, y);
}

WB_HOOK Tag wb_bitwise(int64_t op, int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    return WB_LIKELY(!(ta | tb)) ? plain : bitwise(op, flags, bits, a, ta, b, tb, place);
}

WB_SLOW Tag resize(int64_t flags, int64_t from, int64_t to, int64_t a, Tag ta, Place place) {
    if (is_unknown(ta)) return ta;
    const Value x(a, ta, from, place);
    if (x.kind == scrambled || (x.hashlike && to < 32)) return scrambled;
    if (flags & quiet && (x.lost || (ta & 7) == counted)) return ta;  // the bits of a small float, on their way
    if (to > from) {
        if (!x.hashlike && !x.is_wrong(flags)) return plain;
        return flags & quiet && !x.is_wrong_size(flags) ? scrambled : record(x.truth, x.lost, x.origin, x.hashlike);
    }
    const int64_t got = wrapped(a, to);
    if (!x.lost && x.truth == got) return x.hashlike ? ta : plain;
    if (x.is_beyond_sizes()) return scrambled;
    // A size that outgrows a byte is caught at 256. So a far larger value is having its low byte taken.
    if (to == 8 && !x.is_wrong(0) && magnitude(x.truth) >= 1 << 16) return scrambled;
    const Tag tag = conclude(x.truth, x.lost, {x.truth, 0, narrow, to, got, resolve(place), flags}, flags, x, x);
    return (tag & 7) == high && !(flags & unpacking) ? tag | cut_down : tag;
}

WB_HOOK Tag wb_resize(int64_t flags, int64_t from, int64_t to, int64_t a, Tag ta, Place place) {
    return WB_LIKELY(!ta && (to > from || a == wrapped(a, to))) ? plain : resize(flags, from, to, a, ta, place);
}

// A bit-field shares its tag with its neighbours, so what does not fit is reported as it goes in.
WB_HOOK void wb_bit_field(int64_t from, int64_t width, int64_t a, Tag ta, Place place) {
    const Value x(a, ta, from, place);
    if (x.is_hash() || x.truth < Wide(1) << width) return;
    const Origin here = {x.truth, 0, narrow, width, int64_t(unsigned_reading(a, width)), resolve(place)};
    report(stored, place, x.is_wrong(0) ? x.origin : here);
}

// Going from unsigned to signed takes no instruction. Only the variable's declared type shows it.
WB_SLOW Tag make_signed(int64_t bits, int64_t a, Tag ta, Place place) {
    Value x(a, ta, bits, place);
    x.origin.place = resolve(place);
    return record(x.truth, false, x.origin);
}

WB_HOOK Tag wb_signed_variable(int64_t bits, int64_t a, Tag ta, Place place) {
    return WB_LIKELY((ta & 7) != high) ? ta : make_signed(bits, a, ta, place);
}

// A float is marked if an integer above 2**digits went into it, exact or not: that grows steadily with n.
// Above 2**fewest_digits it is `counted`, in case it goes on into a smaller float.
WB_SLOW Tag into_float(int64_t flags, int64_t bits, int64_t digits, int64_t fewest_digits, int64_t a, Tag ta, Place place) {
    if (is_unknown(ta)) return ta;
    const Value x(a, ta, bits, place);
    if (x.is_hash() || (x.is_wrong(flags) && x.origin.role & large_factor)) return plain;
    if (x.is_wrong(flags)) return flags & quiet && !x.is_wrong_amount() ? plain : record(x.truth, true, x.origin);
    if (magnitude(x.truth) <= Wide(1) << fewest_digits) return plain;
    if (magnitude(x.truth) <= Wide(1) << digits || flags & quiet) return fewest_digits < digits ? counted : plain;
    return record(magnitude(x.truth), true, {x.truth, 0, to_float, digits, a, resolve(place)});
}

WB_HOOK Tag wb_to_float(int64_t flags, int64_t bits, int64_t digits, int64_t fewest_digits, int64_t a, Tag ta, Place place) {
    const bool is_small = uint64_t(a) <= uint64_t(1) << fewest_digits;
    return WB_LIKELY(!ta && is_small) ? plain : into_float(flags, bits, digits, fewest_digits, a, ta, place);
}

// A double becomes a float, or either becomes a half or a bfloat16.
WB_HOOK Tag wb_to_smaller_float(int64_t digits, double value, Tag tag, Place place) {
    if (WB_LIKELY(tag != counted) || !(__builtin_fabs(value) > int64_t(1) << digits && __builtin_fabs(value) < 0x1p63)) return tag;
    const int64_t whole = __builtin_ceil(__builtin_fabs(value));
    return record(whole, true, {value < 0 ? -whole : whole, 0, to_float, digits, whole, resolve(place)});
}

// Of two floats' tags, the one that matters more.
WB_SLOW Tag graver(Tag ta, Tag tb) {
    const auto gravity = [](Tag tag) {
        if (is_unknown(tag)) return tag & float_data ? 2 : 3;
        return tag == counted ? 1 : (tag & 7) != recorded ? 0 : Value(0, tag, 64, 0).is_wrong_amount() ? 5 : 4;
    };
    return gravity(ta) >= gravity(tb) ? ta : tb;
}

WB_HOOK Tag wb_merge(Tag ta, Tag tb) {
    const Tag tag = WB_LIKELY(!ta || !tb || ta == tb) ? ta | tb : graver(ta, tb);
    return (tag & 7) == recorded || tag == counted || is_unknown(tag) ? tag : plain;
}

WB_SLOW Tag out_of_float(int64_t flags, int64_t bits, double value, int64_t got, Place place) {
    if (!(__builtin_fabs(value) < 0x1p63)) return plain;  // infinities come from data, not from sizes
    const int64_t whole = value;
    if (flags & as_unsigned ? whole <= unsigned_reading(got, bits) : whole == got) return whole > got ? high : plain;
    const bool may_be_meant = flags & hashing;  // an intrinsic saturates by definition, so it may serve as a clamp
    return record(whole, !may_be_meant, {whole, 0, from_float, bits, got, resolve(place)}, may_be_meant);
}

WB_HOOK Tag wb_from_float(int64_t flags, int64_t bits, double value, Tag tag, int64_t got, Place place) {
    if (tag && tag != counted) return tag;
    return WB_LIKELY(__builtin_fabs(value - double(got)) < 1) ? plain : out_of_float(flags, bits, value, got, place);
}

// Whether `x < y` is a + b < a or a < a - b, or goes on with such a sum, as the limbs of a long number do.
inline bool tests_a_carry(const Value& wrong, const Value& x, const Value& y) {
    const Origin& origin = wrong.origin;
    const bool is_first_test = &wrong == &x ? origin.op == add && (y.truth == origin.a || y.truth == origin.b)
                                            : origin.op == sub && x.truth == origin.a;
    if (is_first_test && !(origin.role & position)) carry_place(origin.place) = origin.place;
    const bool share_a_wrap = x.misleads(0) && y.misleads(0) && x.origin.place == y.origin.place;
    return is_first_test || (share_a_wrap && origin.op <= sub && origin.role & from_data);
}

// `a < b`, or its negation. With no sign in `flags`, `a == b`.
WB_SLOW void compare(int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    if (const Tag tag = unknown_of(ta, tb)) return wb_decide(tag, place);
    const Value x(a, ta, bits, place), y(b, tb, bits, place);
    for (const Value* side : (const Value*[]){&x, &y}) {
        if (!side->misleads(flags)) continue;
        const bool missed_its_end = !side->lost && x.truth == y.truth && a != b;
        const bool is_falsely_equal = a == b && x.truth != y.truth && side->truth >= 0 && side->is_wrong_size(0);
        const bool is_bounds_idiom = side->truth < 0 && side->truth >= INT32_MIN;  // (unsigned)(i - 1) < n
        if (flags ? !is_bounds_idiom && !tests_a_carry(*side, x, y) : missed_its_end || is_falsely_equal) report(comparison, place, side->origin);
    }
}

WB_HOOK void wb_compare(int64_t flags, int64_t bits, int64_t a, Tag ta, int64_t b, Tag tb, Place place) {
    if (!WB_LIKELY(!(ta | tb))) compare(flags, bits, a, ta, b, tb, place);
}

WB_HOOK void wb_choose_case(int64_t bits, int64_t a, Tag ta, Place place) {
    if (WB_LIKELY(!ta)) return;
    wb_decide(ta, place);
    const Value x(a, ta, bits, place);
    if (x.truth >= 0 && (x.is_wrong_size(0) || (x.misleads(0) && x.origin.op == to_float))) report(comparison, place, x.origin);
}

WB_SLOW void compare_floats(Tag tag, Place place) {
    const Value x(0, tag, 64, place);
    if (x.is_wrong_amount()) report(comparison, place, x.origin);
}

WB_HOOK void wb_compare_floats(Tag tag, Place place) {
    if (!WB_LIKELY((tag & 7) != recorded)) compare_floats(tag, place);
}

// A test that depends on the size alone: `a < b`, or its negation. The search looks for the n at which it turns.
WB_HOOK void wb_size_test(int64_t number, double a, double b) { finding.margins[number] = a == b ? 0x1p-20 : a - b; }

WB_SLOW void use_as_address(int64_t bits, int64_t a, Tag ta, const char* base, int64_t scale, Place place) {
    if (is_unknown(ta)) return doubt(cause_of(ta), place);
    const Value x(a, ta, bits, place);
    // A hash may index a table that has room for all its values. Its true value is then outside the table.
    if (x.hashlike && !is_in_a_buffer(uint64_t(base) + x.truth * scale)) return;
    if (x.is_wrong(as_signed)) report(address, place, x.origin);
}

WB_HOOK void wb_address(int64_t bits, int64_t a, Tag ta, const char* base, int64_t scale, Place place) {
    if (!WB_LIKELY(!ta)) use_as_address(bits, a, ta, base, scale, place);
}

}  // namespace wb::trace

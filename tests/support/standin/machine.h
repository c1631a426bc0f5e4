// What translated PTX runs on: its types, its memory, and a scheduler for the threads of a block.
// The translation defines Registers, STATIC_SHARED, LOCAL_BYTES, WAITS and ACCESSES first, and `step` after.

using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long;
using s8 = signed char; using s16 = short; using s32 = int; using s64 = long;
using b8 = u8; using b16 = u16; using b32 = u32; using b64 = u64;
using u128 = unsigned __int128; using s128 = __int128;
using f32 = float; using f64 = double; using pred = bool;
#define INLINE __attribute__((always_inline)) inline

// ---- Numbers. A register holds raw bits; `as` reads them as a type, and `raw` goes back.

template <int Fraction> struct Half {
    static constexpr int TOP = (1 << (15 - Fraction)) - 1, BIAS = TOP / 2;
    u16 bits;
    Half() = default;
    Half(double value) {
        double size = __builtin_fabs(value);
        bits = __builtin_signbit(value) ? 0x8000 : 0;
        if (value != value) { bits = 0x7fff; return; }
        int exponent = size < __builtin_ldexp(1, 1 - BIAS) ? 1 - BIAS : __builtin_ilogb(size);
        if (exponent > BIAS) { bits |= TOP << Fraction; return; }
        int rounded = __builtin_rint(__builtin_ldexp(size, Fraction - exponent));  // its leading 1 carries
        bits |= ((exponent + BIAS - 1) << Fraction) + rounded;
    }
    operator double() const {
        int field = bits >> Fraction & TOP, fraction = bits & ((1 << Fraction) - 1);
        double size = field == TOP ? (fraction ? __builtin_nan("") : __builtin_inf())
            : __builtin_ldexp(fraction + (field ? 1 << Fraction : 0), (field ? field : 1) - BIAS - Fraction);
        return bits >> 15 ? -size : size;
    }
};
using f16 = Half<10>; using bf16 = Half<7>;

template <class T> INLINE T as(u64 bits) {
    if constexpr (__is_integral(T)) return T(bits);
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
template <class T> INLINE u64 raw(T value) {
    if constexpr (__is_integral(T)) return value;
    u64 bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class T> constexpr int BITS = 8 * sizeof(T);
template <class T> constexpr T MOST = __is_signed(T) ? T(~0ul >> (65 - BITS<T>)) : T(~0ul);
template <class T> constexpr T LEAST = ~MOST<T>;

// From a float, PTX clamps to the integer's range.
template <class T> INLINE T clamped(double value) {
    if (value != value) return BITS<T> == 64 ? T(1ul << 63) : 0;
    return value >= double(MOST<T>) ? MOST<T> : value <= double(LEAST<T>) ? LEAST<T> : T(value);
}
template <class T> INLINE T shift_left(T x, u32 n) { return n >= BITS<T> ? 0 : T(u64(x) << n); }
template <class T> INLINE T shift_right(T x, u32 n) { return n >= BITS<T> ? (x < 0 ? -1 : 0) : x >> n; }
// A card does not trap on these, and its result for a divisor of 0 is unspecified.
template <class T> INLINE T quotient(T x, T y) { return !y ? T(-1) : __is_signed(T) && y == T(-1) ? T(-u64(x)) : x / y; }
template <class T> INLINE T remainder_of(T x, T y) { return !y ? T(-1) : __is_signed(T) && y == T(-1) ? 0 : x % y; }
template <class T> INLINE T high_product(T x, T y) { return T(u128(x) * u128(y) >> BITS<T>); }

template <class T> INLINE T bit_field(T x, u32 start, u32 length) {
    start &= 255, length &= 255;
    if (!length) return 0;
    u32 spare = length < BITS<T> ? BITS<T> - length : 0;
    return shift_right(shift_left(shift_right(x, start), spare), spare);
}
template <class T> INLINE T insert_bits(T field, T into, u32 start, u32 length) {
    T mask = shift_left(T(~shift_left(T(~0ul), length & 255)), start & 255);
    return (into & ~mask) | (shift_left(field, start & 255) & mask);
}
INLINE u32 permute(u32 low, u32 high, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i) {
        u32 choice = choices >> 4 * i & 15;
        u8 byte = (u64(high) << 32 | low) >> 8 * (choice & 7);
        result |= u32(choice & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
}

// ---- Memory. Global addresses go through the driver's mappings, as they would through a card's page tables.

enum Status { FINISHED = 0, AT_BARRIER = -1, AT_WARP = -2, ILLEGAL_ADDRESS = 700, ASSERT = 710, MISALIGNED = 716, TRAP = 719 };
struct Mapping { u64 start, size; char* bytes; };
constexpr u64 SHARED_WINDOW = 1ul << 32, LOCAL_WINDOW = 2ul << 32;  // where generic addresses find them

static Mapping *mappings, recent[ACCESSES + 1];
static long mapping_count;
alignas(16) static char shared[256 << 10];
static u64 shared_bytes;

static Mapping find_mapping(u64 address) {
    long low = 0, high = mapping_count;
    while (high - low > 1) (mappings[(low + high) / 2].start <= address ? low : high) = (low + high) / 2;
    return mapping_count ? mappings[low] : Mapping{};
}

struct Thread {
    Registers r;
    u32 tid[3], lane, mask;
    int resume_at, status;
    u64 offered, seen;  // what it gives its warp at a shuffle or a vote, and a copy that the others read
    bool took_part;
    alignas(16) char local[LOCAL_BYTES + 1];
};
static Thread threads[1024];

INLINE char* in_global(Thread&, u64 address, u64 size, Mapping& last) {
    if (address - last.start >= last.size) last = find_mapping(address);
    return address - last.start < last.size ? last.bytes + (address - last.start) : nullptr;
}
INLINE char* in_shared(Thread&, u32 address, u64 size, Mapping&) {
    return address + size <= shared_bytes ? shared + address : nullptr;
}
INLINE char* in_local(Thread& me, u32 address, u64 size, Mapping&) {
    return address + size <= LOCAL_BYTES ? me.local + address : nullptr;
}
INLINE char* in_generic(Thread& me, u64 address, u64 size, Mapping& last) {
    if (address >> 32 == SHARED_WINDOW >> 32) return in_shared(me, address, size, last);
    if (address >> 32 == LOCAL_WINDOW >> 32) return in_local(me, address, size, last);
    return in_global(me, address, size, last);
}

// ---- Threads. Each runs until it ends or must wait. Warps are released before the block's barrier is.

INLINE Thread* warp_of(Thread& me) { return &me - me.lane; }

enum Shuffle { up, down, bfly, idx };
static int source_lane(Shuffle mode, int lane, u32 b, u32 c) {
    int offset = b & 31, segment = c >> 8 & 31, bound = (lane & segment) | (c & 31 & ~segment);
    int source = mode == up ? lane - offset : mode == down ? lane + offset
        : mode == bfly ? lane ^ offset : (lane & segment) | (offset & ~segment);
    return (mode == up ? source >= bound : source <= bound) ? source : -1;
}
static u32 lanes_that_offered(Thread& me, bool value) {
    u32 lanes = 0;
    for (int lane = 0; lane < 32; ++lane)
        if (Thread& other = warp_of(me)[lane]; other.took_part && bool(other.seen) == value) lanes |= 1u << lane;
    return lanes & me.mask;
}

INLINE static int step(Thread& me, const u32* geometry, const u32* ctaid, const u64* args);

// Lets go the threads whose whole mask has arrived. Returns whether there were any.
static bool release_warps(int count) {
    bool any = false;
    for (Thread* me = threads; me < threads + count; ++me) {
        me->took_part = me->status == AT_WARP;
        for (int lane = 0; lane < 32 && me->took_part; ++lane) {
            Thread& other = warp_of(*me)[lane];
            if (me->mask >> lane & 1 && other.status != FINISHED)
                me->took_part = other.status == AT_WARP && other.mask == me->mask;
        }
        me->seen = me->offered;
        any |= me->took_part;
    }
    return any;
}

static int run_waiting_block(const u32* geometry, const u32* ctaid, const u64* args) {
    int count = geometry[3] * geometry[4] * geometry[5];
    for (int i = 0; i < count; ++i) {
        Thread& me = threads[i];
        me.tid[0] = i % geometry[3], me.tid[1] = i / geometry[3] % geometry[4], me.tid[2] = i / geometry[3] / geometry[4];
        me.lane = i % 32, me.resume_at = 0, me.status = AT_BARRIER;
    }
    for (bool ran = true; ran;) {
        bool for_warps = release_warps(count);
        ran = false;
        for (Thread* me = threads; me < threads + count; ++me) {
            if (!for_warps && me->status == AT_WARP) return TRAP;  // it waits for a lane that will never come
            if (for_warps ? !me->took_part : me->status != AT_BARRIER) continue;
            if ((me->status = step(*me, geometry, ctaid, args)) > 0) return me->status;
            ran = true;
        }
    }
    return FINISHED;
}

INLINE static int run_simple_block(const u32* geometry, const u32* ctaid, const u64* args) {
    for (u32 z = 0, i = 0; z < geometry[5]; ++z)
        for (u32 y = 0; y < geometry[4]; ++y)
            for (u32 x = 0; x < geometry[3]; ++x, ++i) {
                Thread me;
                me.tid[0] = x, me.tid[1] = y, me.tid[2] = z, me.lane = i % 32, me.resume_at = 0;
                if (int status = step(me, geometry, ctaid, args)) return status;
            }
    return FINISHED;
}

// Runs `count` blocks: those listed, or else the first. Returns the driver's status.
extern "C" __attribute__((visibility("default")))
int run(const u32* given, const u64* __restrict args, Mapping* sorted, long sorted_count, const u64* blocks, u64 count) {
    u32 geometry[7];
    __builtin_memcpy(geometry, given, sizeof geometry);
    mappings = sorted, mapping_count = sorted_count, shared_bytes = STATIC_SHARED + geometry[6];
    for (Mapping& last : recent) last = {};
    if (WAITS) for (Thread& me : threads) me.status = FINISHED, me.took_part = false;
    for (u64 i = 0; i < count; ++i) {
        u64 block = blocks ? blocks[i] : i;
        u32 ctaid[] = {u32(block % geometry[0]), u32(block / geometry[0] % geometry[1]), u32(block / geometry[0] / geometry[1])};
        if (shared_bytes) __builtin_memset(shared, 0xA5, shared_bytes);  // a card leaves anything there
        if (int status = WAITS ? run_waiting_block(geometry, ctaid, args) : run_simple_block(geometry, ctaid, args))
            return status;
    }
    return FINISHED;
}

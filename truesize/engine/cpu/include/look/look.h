// A look: some blocks of a launch run in a copy of the kernel that reports each access, and then all that they
// stored is put back. hooks.py makes that copy. This is compiled once, and linked with every kernel.
#include <signal.h>

#include <look/cells.h>

namespace look {

// A step is an access or a branch. Counting steps, and not seconds, makes every look at a launch the same.
constexpr int64_t steps_wanted = 1 << 17, steps_in_a_block = 1 << 20, steps_over_in_a_thread = 64;
constexpr int64_t least_blocks = 4, least_rounds = 2;

static int64_t steps, block_ends_at;
static const uint64_t* arguments;

WB_INLINE void count_step() {
    if (++steps > block_ends_at && ++me().steps_over > steps_over_in_a_thread) cut();
}

}  // namespace look

using namespace look;

extern "C" {

// What the copy reads in place of the kernel's own.
uint3 wb_look_threadIdx, wb_look_blockIdx;
dim3 wb_look_blockDim, wb_look_gridDim;
// These cross a call, since a function's parameters cannot change.
Site wb_look_site;
Mark wb_look_marks[64], wb_look_result;

void wb_run_thread(void* kernel, const uint64_t* args);

void wb_look_cut() { cut(); }

// The C library could store through this pointer, unseen.
void wb_look_lend(const char* address) {
    if (!is_on_stack(address)) cut();
}

void wb_look_branch(Mark mark, Site site) {
    count_step();
    // The copy's frames are larger than the kernel's, so it cannot recurse as deeply.
    if (size_t(static_cast<char*>(__builtin_frame_address(0)) - launch->stacks) % stack_bytes < stack_bytes / 8) cut();
    if (mark) use(mark, site);
}

Mark wb_look_absent(Site site, unsigned lane) { return mark_from(nullptr, nullptr, lane, site); }
void wb_look_ticket() { block->last_ticket = now; }  // the result of an atomic is used
void wb_look_fence(Site) { fence(true); }
void wb_look_fence_block(Site) { fence(false); }

static void wake() {
    if (is_cut) abandon();  // the thread that was cut might have had more to do first
    wb_look_threadIdx = threadIdx;
}

void wb_look_step(Site, unsigned place) { step(place), wake(); }

int wb_look_block_wait(Site site, bool vote) {
    me().is_waiting = true, me().waits_at = site;
    const int votes = block_wait(vote);
    wake();
    if (me().is_waiting) pass_barrier();
    return votes;
}

unsigned wb_look_warp_wait(Site, unsigned mask) {
    me().is_at_warp = true;
    const unsigned came = warp_wait(mask);
    wake();
    if (me().is_at_warp && mask) meet(came, mask);
    return came;
}

unsigned wb_look_next_side(Site) { return next_side(); }
unsigned wb_look_side_shown(Site, unsigned rank) { return side_shown(rank); }
unsigned wb_look_call_path(Site site) { return site >> 32; }

Mark wb_look_read(char* address, size_t bytes, Site site, unsigned how) {
    Mark mark = 0;
    Region* const region = region_of(address, bytes);
    if (!region || region->space == own) {
        if (origin_count) for_cells(address, bytes, nullptr, [&](Cell& cell, int) { mark |= cell.mark; });
        return mark;
    }
    count_step();
    if (how & is_atomic && lanes_in_step) wb_look_step(site, ~0u);  // as wb::update does
    if (region->untrue) me().decided_by = 0;                        // it has moved on to another element
    me().volatiles += how & is_volatile;
    me().last_read[1] = me().last_read[0], me().last_read[0] = address;
    const Access access = access_at(site, how);
    if (how & (is_atomic | is_volatile)) block->acquired = now;
    block->has_polled |= how & is_atomic || how == (is_volatile | is_peek);
    for_cells(address, bytes, region, [&](Cell& cell, int) { mark |= read_cell(cell, *region, access, site); });
    return mark;
}

// Comes just before the store of `value`, which may be null if it is not known yet.
void wb_look_write(char* address, const char* value, size_t bytes, Site site, unsigned how, Mark mark, Mark of_address) {
    Region* const region = region_of(address, bytes);
    if (!region && !is_on_stack(address)) cut();  // out of bounds, which is for the launch itself to report
    if (!region || region->space == own) {
        if (origin_count) for_cells(address, bytes, nullptr, [&](Cell& cell, int) { cell.mark = mark | of_address; });
        return;
    }
    count_step();
    if (of_address) use(of_address, site), use(of_address & ~Mark(~0u), site, region, address), cut();
    me().volatiles += how & is_volatile;
    const bool was_read = address == me().last_read[0] || address == me().last_read[1];
    const Access access = access_at(site, was_read ? how | is_update : how);
    note_store(site);
    if (how & (is_atomic | is_volatile)) publish();
    if (how & is_atomic) block->last_atomic = now;
    mark |= me().decided_by;
    for_cells(address, bytes, region, [&](Cell& cell, unsigned size) {
        const char* const stored = value + (cell.address - address);
        const bool is_same = value && (size == 4 ? !memcmp(cell.address, stored, 4) : *cell.address == *stored);
        write_cell(cell, *region, access, !is_same || (region->space == shared && !cell.is_set));
        if (region->space != shared) {
            if (mark) use(mark, site, region, cell.address);
            if (!cell.is_set) {
                Undo entry = {cell.address, {*cell.address}, size};
                if (size == 4) memcpy(entry.bytes, cell.address, 4);
                undo[undo_count++] = entry;
            }
        }
        cell.mark = mark, cell.is_set = true;
    });
}

// Word by word, so that each part of a struct keeps its own mark.
void wb_look_copy(char* to, char* from, size_t bytes, Site site, unsigned how, Mark of_from, Mark of_to) {
    if (!origin_count && is_on_stack(to) && !region_of(from, 1)) return;
    // Padding is never set. So a struct that is partly set may go to memory, though not be computed with.
    bool is_partly_set = false;
    const Region *const source = region_of(from, bytes), *const target = region_of(to, bytes);
    if (source && source->space == shared && target && target->space > shared && bytes % 8 == 0)
        for_cells(from, bytes, source, [&](Cell& cell, int) { is_partly_set |= cell.is_set && !cell.mark; });
    for (size_t done = 0, size; done < bytes; done += size) {
        size = bytes - done < 4 ? 1 : 4;
        const Mark mark = wb_look_read(from + done, size, site, how);
        wb_look_write(to + done, from + done, size, site, how, of_from | (is_partly_set ? 0 : mark), of_to);
    }
}

void wb_look_fill(char* to, char byte, size_t bytes, Site site, Mark mark, Mark of_to) {
    if (!origin_count && is_on_stack(to)) return;
    const char word[4] = {byte, byte, byte, byte};
    for (size_t done = 0, size; done < bytes; done += size) {
        size = bytes - done < 4 ? 1 : 4;
        wb_look_write(to + done, word, size, site, plain, mark, of_to);
    }
}

}  // extern "C"

namespace look {

struct HookedThread {
    void operator()() const {
        ++steps;
        wb_look_threadIdx = threadIdx, wb_look_site = 0;
        if (origin_count) memset(wb_look_marks, 0, sizeof wb_look_marks);
        wb_run_thread(wb_hooked_kernel, arguments);
        me().has_ended = true;
    }
};

inline void look_at_block(int64_t turn, uint32_t round_began) {
    const int64_t number = asked->chosen ? asked->chosen[turn] : turn;
    *++block = {number, round_began};
    memset(threads, 0, (block_threads + 31) / 32 * 32 * sizeof(Thread));
    for (Region* region = variables; region < variables + variable_count; ++region)
        if (region->space == shared) memset(region->start, 0x7F, region->bytes);
    bypass = {}, is_cut = false, block_ends_at = steps + steps_in_a_block;
    wb_look_blockIdx = block_index(number);
    run_block<HookedThread>(number);
    asked->is_complete &= !is_cut && !abandoned;
}

inline int64_t spread(int64_t part, int64_t parts, int64_t whole) { return whole / parts * part + whole % parts * part / parts; }

// The first block shows how many can be afforded. Those are pairs of neighbours, spread evenly to the very last.
inline void look_at_round() {
    const uint32_t began = now;
    const int64_t before = steps, all = asked->blocks, room = blocks + blocks_limit - 1 - block;
    look_at_block(0, began);
    const int64_t affordable = __builtin_elementwise_min(steps_wanted / (steps - before), room / 2);
    const int64_t count = __builtin_elementwise_max(affordable, least_blocks) / 2 * 2;
    int64_t done = 1;
    for (; done < all && done < count && !*asked->finding; ++done) {
        if (steps - before > 2 * steps_in_a_block) break;
        look_at_block(all <= count ? done : spread(done / 2, count / 2 - 1, all - 2) + done % 2, began);
    }
    asked->is_complete &= done == all;
}

inline void list_variables() {
    variable_count = 0;
    for (const Variable* listed = wb_variables; listed->start && variable_count < regions_limit; ++listed) {
        Region& region = variables[variable_count++] = {*listed, 1};
        if (!region.bytes) region.bytes = asked->shared_bytes;
        if (region.space == constant && strstr(asked->given_constants, words(" %s ", region.name).text)) --variable_count;
    }
}

// A fault may come of the blocks that were left out. If not, the launch itself will meet it.
inline void on_fault(int number, siginfo_t* fault, void*) {
    if ((number != SIGSEGV && number != SIGBUS) || !asked->map_tile(static_cast<char*>(fault->si_addr))) abandon();
}

}  // namespace look

WB_EXPORT void wb_look(Look* described) {
    asked = described;
    begin(&asked->launch);
    wb_look_blockDim = blockDim, wb_look_gridDim = gridDim;
    list_variables();
    memset(wb_look_marks, 0, sizeof wb_look_marks);
    cells_limit = (asked->memory_bytes - bucket_count * sizeof *buckets) / (sizeof(Cell) + sizeof(Undo));
    buckets = static_cast<uint32_t*>(memset(asked->memory, 0, bucket_count * sizeof *buckets));
    cells = reinterpret_cast<Cell*>(buckets + bucket_count);
    undo = reinterpret_cast<Undo*>(cells + cells_limit);
    cell_count = 1, undo_count = origin_count = now = steps = 0, block = blocks;

    constexpr int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    struct sigaction ours = {}, theirs[5];
    ours.sa_sigaction = on_fault, ours.sa_flags = SA_SIGINFO | SA_NODEFER;
    for (int i = 0; i < 5; ++i) sigaction(fatal[i], &ours, &theirs[i]);

    asked->is_complete = true;
    int64_t round = 0;
    for (; round < asked->rounds && !*asked->finding && block - blocks < blocks_limit - 2 * least_blocks; ++round) {
        if (round >= least_rounds && steps > steps_wanted) break;
        arguments = asked->launch.args + round * asked->arguments;
        look_at_round();
    }
    asked->is_complete &= round == asked->rounds;

    for (int i = 0; i < 5; ++i) sigaction(fatal[i], &theirs[i], nullptr);
    restore_memory();
}

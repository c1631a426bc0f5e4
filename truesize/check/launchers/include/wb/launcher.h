// How a launcher's surroundings reach the checker. wb/trace_host.h defines these.
#pragma once

#include <stdint.h>

extern "C" {
// A new buffer, full of one element. `sign` is 1 or 2 for signed or unsigned integers; `fill` is a wb::trace::Fill.
void* wb_allocate(int64_t count, int64_t itemsize, int64_t sign, const void* element, int64_t fill);
void wb_set_elements(void* to, uint64_t count, int64_t itemsize, const void* element, int64_t fill);
bool wb_set_line(void* to, uint64_t count, int64_t start, int64_t step);  // only for a whole buffer of integers
void wb_set_unknown(void* buffer, int64_t cause);
int64_t wb_unknown(const void* buffer);
int wb_degree(const void* buffer);  // 0 if it holds one value, 1 for integers on a straight line, else 2
void wb_transfer(void* to, const void* from, uint64_t bytes);
void* wb_variable(const void* symbol, uint64_t offset);

// The caller's argument `position` sets a size. Its value, kept at `copy`, is made of `count` integers.
void wb_size_argument(int position, void* copy, int count, int itemsize);
void wb_size_in_memory(const void* integers, int count, int itemsize);

void wb_launch(const void* stub, const unsigned* grid, const unsigned* block, uint64_t shared_bytes, void** args);
void wb_allow_shared(const void* stub, int64_t bytes);
void wb_launching_here();

int64_t wb_left_out(const char* operation);  // gives the cause, for wb_set_unknown
[[noreturn]] void wb_refuse(const char* why);
[[noreturn]] void wb_give_up(const char* why);
}

#include <cstdio>
#include <stdexcept>
#include <vector>

#include "touch.cuh"

using i64 = long long;
int padded(int count);  // in helpers.cpp
void log_launch(const char* name);  // nowhere
static const std::vector<int> pitches = {1, PITCH};

void set_offset(int offset) { cudaMemcpyToSymbol(extra_offset, &offset, sizeof offset); }
Sheet sheet_of(i64 count, int pitch) { return set_offset(0), Sheet{wb::buffer<float>(count), nullptr, nullptr, pitch, count}; }
void launch(i64 rows, Sheet sheet, int unused = 0) { touch<i64><<<rows, 1>>>(sheet, unused); }

void narrow_kernel(i64 n) { touch<int><<<n, 1>>>(sheet_of(n * PITCH, pitches[1]), 0); }

void overflows(int rows) {
    i64 count = rows * PITCH;  // the launcher's product
    launch(1, sheet_of(count, 1));
}

void narrow_field(i64 n) {
    Sheet sheet = sheet_of(n + 1, 0);
    sheet.pitch = n;  // the narrow field
    launch(2, sheet);
}

void wrapped_grid(i64 n) {
    unsigned count = n;
    launch((count + 255) / 256, sheet_of(1, 1));  // the wrapped grid
}

void guarded(i64 n, i64 most) {
    if (int(n) != n || n > most) throw std::length_error("too many rows");
    touch<i64><<<dim3(1, n), 1>>>(sheet_of(1, 1), 0);  // the tall grid
}

void exits(i64 n) {
    if (n > 1000) fprintf(stderr, "no more than 1000\n"), exit(1);
    launch(n, sheet_of(n, 1));
}

void uploads(i64 n) {
    Sheet sheet = sheet_of(1000, 0);
    const i64 offsets[] = {0, 500};
    i64* on_device;
    cudaMalloc(&on_device, sizeof offsets);
    cudaMemcpy(on_device, offsets, sizeof offsets, cudaMemcpyHostToDevice);
    set_offset(n);
    sheet.offsets = on_device;
    launch(1, sheet);
}

void many_launches(i64 n) {
    Sheet sheet = sheet_of(5000, 1);
    sheet.count = n;
    for (int turn = 1; turn <= 20; ++turn) launch(turn == 20 ? n : 1, sheet);
    narrow_kernel(1);
}

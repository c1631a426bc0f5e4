#pragma once

// Every launcher of the tests ends here, since each kernel costs a compile.
struct Sheet {
    float* cells;
    const long long* offsets;
    float** table;
    int pitch;
    long long count;
    bool is_staged, is_transposed;
};

__constant__ int extra_offset;

template <class Index> __global__ void touch(Sheet sheet, int unused) {
    extern __shared__ float staged[];
    Index row = blockIdx.x;
    Index at = row * sheet.pitch;  // the header's product
    if (sheet.offsets) at += sheet.offsets[1];
    if (sheet.table) sheet.cells = sheet.table[1];
    if (at < sheet.count) sheet.cells[at + extra_offset] = 1;
    if (sheet.is_staged) staged[row] = 1;
    if (sheet.is_transposed && row > 40) asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(unused));
}

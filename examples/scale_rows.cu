// A kernel that is right at every size, and a launcher that is not.
//
//     workbook check examples/scale_rows.cu --call 'scale_rows(wb::buffer<float>(n * 4096), n, 4096, 0.5f);'

#include <cstdint>
#include <stdexcept>

__global__ void scale(float* values, int64_t count, float factor) {
    int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) values[i] *= factor;
}

void scale_rows(float* values, int rows, int cols, float factor) {
    int64_t count = rows * cols;
    scale<<<(count + 255) / 256, 256>>>(values, count, factor);
}

// To refuse a size is a repair too.
void scale_rows_or_refuse(float* values, int64_t rows, int64_t cols, float factor) {
    if (rows * cols > INT32_MAX) throw std::length_error("the matrix must have under 2**31 elements");
    scale_rows(values, rows, cols, factor);
}

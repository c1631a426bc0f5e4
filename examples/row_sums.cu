// A kernel alone. One block adds up one row, and `row * cols` overflows once the matrix has 2**31 elements.
//
//     workbook check examples/row_sums.cu --grid n --block 256 --args "float32[n*1000], float32[n], 1000"

__global__ void row_sums(const float* matrix, float* sums, int cols) {
    int row = blockIdx.x;
    const float* mine = matrix + row * cols;
    float sum = 0;
    for (int col = threadIdx.x; col < cols; col += blockDim.x) sum += mine[col];
    atomicAdd(&sums[row], sum);
}

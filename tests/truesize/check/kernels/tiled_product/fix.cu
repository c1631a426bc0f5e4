template <int Tile>
__global__ void tiled_product(const float* a, const float* b, float* c, int side) {
    __shared__ float left[Tile][Tile], right[Tile][Tile + 1];
    const int x = threadIdx.x, y = threadIdx.y;
    const size_t row = blockIdx.y * Tile + y, col = blockIdx.x * Tile + x;
    float sum = 0.0f;
    for (int base = 0; base < side; base += Tile) {
        left[y][x] = row < side && base + x < side ? a[row * side + base + x] : 0.0f;
        right[y][x] = col < side && base + y < side ? b[size_t(base + y) * side + col] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < Tile; ++k) sum = fmaf(left[y][k], right[k][x], sum);
        __syncthreads();
    }
    if (row < side && col < side) c[row * side + col] = sum;
}

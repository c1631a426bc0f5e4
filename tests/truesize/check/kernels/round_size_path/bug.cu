__global__ void round_size_path(float* matrix, int side) {
    const int row = blockIdx.x;
    if (threadIdx.x != 0) return;
    if (side % 1000 == 0) {
        matrix[row * side] = 1.0f;
    } else {
        matrix[static_cast<long long>(row) * side] = 1.0f;
    }
}

__global__ void padded_window_sum(const float* image, float* out, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x) {
        const int row = i / 64 % 61;
        for (int dy = -2; dy <= 2; ++dy)
            if (row + dy >= 0 && row + dy < 61) out[i] += image[row + dy];
    }
}

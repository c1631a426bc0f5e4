__global__ void odd_stride_fill(float* x, size_t count) {
    const unsigned stride = gridDim.x * blockDim.x;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride)
        x[i] = 1.0f;
}

__global__ void batch_on_z(float* x) {
    x[blockIdx.z * size_t{256} + blockIdx.x * 64 + threadIdx.x] *= 2.0f;
}

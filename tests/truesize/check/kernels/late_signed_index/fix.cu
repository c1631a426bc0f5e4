__global__ void late_signed_index(float* x, long long count) {
    const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    const long long i = id;
    if (i < count) x[i] = fmaxf(x[i], 0.0f);
}

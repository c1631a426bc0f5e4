__global__ void nearest_upsample(const float* in, float* out, int count, float scale) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const int source = static_cast<int>(floor(i * double(scale)));
    out[i] = in[source];
}

__global__ void staged_weights(const float* weights, float* out, int count) {
    __shared__ float staged[1024];
    for (int k = threadIdx.x; k < count; k += blockDim.x) staged[k] = weights[k];
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = staged[threadIdx.x % count];
}

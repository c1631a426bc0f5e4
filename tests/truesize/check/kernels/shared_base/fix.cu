__global__ void shared_base(float* rows) {
    __shared__ size_t base;
    extern __shared__ float staged[];
    if (threadIdx.x == 0) base = blockIdx.x * 3000ull;
    __syncthreads();
    float* row = rows + base;
    staged[threadIdx.x] = row[threadIdx.x];
    __syncthreads();
    row[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

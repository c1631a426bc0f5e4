__global__ void ring_fill(float* ring, unsigned long long capacity) {
    const unsigned long long position = 1ull * blockIdx.x * blockDim.x + threadIdx.x;
    ring[position % capacity] = 1.0f;
}

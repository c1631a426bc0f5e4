// Launchers in which one step rests on what an earlier one computed.
#include <cub/thread/thread_search.cuh>
#include <stdexcept>
#include <vector>

__constant__ int pitch;
__device__ int total;

__global__ void number(int* ids, int count) {
    const int i = blockIdx.x * 64 + threadIdx.x;
    if (i < count) ids[i] = i;
}
__global__ void number_pairs(int2* pairs) { pairs[blockIdx.x] = {0, int(blockIdx.x)}; }
__global__ void twice(int* to, const int* from) { to[blockIdx.x] = 2 * from[blockIdx.x]; }
__global__ void count_odd(int* count) { if (blockIdx.x % 2) atomicAdd(count, 1); }
__global__ void count_one(int* count) { if (blockIdx.x == 77) *count = 1000; }
__global__ void count_all() { atomicAdd(&total, 1); }
__global__ void halve(float* x) { x[blockIdx.x] = x[blockIdx.x] > 1 ? x[blockIdx.x] / 2 : 1; }

__global__ void gather(float* x, const int* ids) { x[ids[blockIdx.x]] = 1; }
__global__ void gather_pairs(float* x, const int2* pairs) {
    const int2 pair = pairs[blockIdx.x];
    x[pair.y] = 1;
}
__global__ void gather_cached(float* x, const int2* pairs) { x[min(__ldg(pairs + blockIdx.x).y, 999)] = 1; }
__global__ void find(float* x, const int* sorted, int count) { x[cub::LowerBound(sorted, count, 100)] = 1; }
__global__ void fill_up_to(float* x, const int* count) { for (int i = 0; i < *count; ++i) x[i] = 1; }
__global__ void sum_up(int* sum, const int* parts, int count) {
    int so_far = 0;
    for (int i = 0; i < count; ++i) so_far += parts[i] * 1000000;
    *sum = so_far;
}
__global__ void at_total(float* x) { x[total] = 1; }
__global__ void append(float* x, int* count) { x[atomicAdd(count, 1)] = 1; }
__global__ void strided(float* x, int stride) { x[blockIdx.x * stride] = 1; }
__global__ void pitched(float* x) { x[blockIdx.x * pitch] = 1; }
__global__ void for_hopper(float* x) {
#if __CUDA_ARCH__ >= 900
    x[blockIdx.x] = 1;
#endif
}

float* room() { return wb::buffer<float>(100); }

template <class T> T read_back(const T* on_device) {
    T value;
    cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

int* numbered(int count) {
    int* ids;
    cudaMalloc(&ids, count * sizeof(int));
    number<<<(count + 63) / 64, 64>>>(ids, count);
    return ids;
}

int* odd_count(int count) {
    int* counter = wb::buffer<int>(1);
    count_odd<<<count, 1>>>(counter);
    return counter;
}

namespace ops {
__device__ __forceinline__ int lower_bound(const int* sorted, int high, int key) {
    int low = 0;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

__global__ void sorted_search(const int* sorted, int* found, int count, int key) {
    found[threadIdx.x] = lower_bound(sorted, count, key - threadIdx.x);
}
}  // namespace ops

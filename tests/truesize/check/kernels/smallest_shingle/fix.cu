__global__ void smallest_shingle(const unsigned char* text, unsigned* smallest, size_t count) {
    const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i >= count) return;
    unsigned hash = 7;
    for (int k = 0; k < 16; ++k) hash = hash * 31 + text[i + k];
    if (hash < *smallest) atomicMin(smallest, hash);
}

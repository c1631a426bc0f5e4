struct Layout {
    int channels, side;
    __device__ int64_t at(int64_t image, int channel, int y, int x) const {
        return ((image * channels + channel) * side + y) * side + x;
    }
};

__global__ void channel_bias(float* __restrict__ data, const float* __restrict__ bias, int channels, int side) {
    const Layout layout{channels, side};
    for (int y = 0; y < side; ++y) data[layout.at(blockIdx.x, blockIdx.y, y, threadIdx.x)] += __ldg(bias + blockIdx.y);
}

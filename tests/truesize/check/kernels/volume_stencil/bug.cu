__global__ void volume_stencil(const float* in, float* out, int side) {
    int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y, z = blockIdx.z * 4 + threadIdx.z;
    if (min(x, min(y, z)) < 1 || max(x, max(y, z)) > side - 2) return;
    out[(z * side + y) * side + x] = in[((z + 1) * side + y) * side + x];
}

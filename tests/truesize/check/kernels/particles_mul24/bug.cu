#define IMUL(a, b) __mul24(a, b)
__global__ void integrate(float *state, float dt, int numBodies)
{
    const int body = IMUL(blockIdx.x, blockDim.x) + threadIdx.x;
    if (body >= numBodies) return;
    float *p = state + IMUL(body, 6);
#pragma unroll
    for (int k = 0; k < 3; k++) p[k] += dt * p[k + 3];
}

typedef unsigned long long u64;
#define LOWBIT(i) ((i) & -(i))
__global__ void prefix(const u64* tree, const unsigned* upto, u64* answer, unsigned queries) {
  unsigned q = blockIdx.x * blockDim.x + threadIdx.x;
  if (q >= queries) return;
  u64 total = 0;
  for (unsigned i = upto[q] + 1; i > 0; i -= LOWBIT(i)) total += tree[i];
  answer[q] = total;
}

template <int LIMBS>
__global__ void add(const uint32_t* a, const uint32_t* b, uint32_t* sum, uint8_t* carry_out, size_t count) {
  size_t id = threadIdx.x + (size_t)blockDim.x * blockIdx.x;
  if (id >= count) return;
  uint32_t carry = 0;
  for (int l = 0; l < LIMBS; l++) {
    uint32_t x = a[l * count + id];
    uint32_t s = x + b[l * count + id];
    uint32_t t = s + carry;
    carry = (s < x) | (t < s);
    sum[l * count + id] = t;
  }
  carry_out[id] = carry;
}

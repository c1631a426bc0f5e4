__global__ void serial_sum(const float* records, float* total, int count) {
    float sum = 0.0f;
    for (int i = 0; i < count; ++i) sum += records[8 * i];
    *total = sum;
}

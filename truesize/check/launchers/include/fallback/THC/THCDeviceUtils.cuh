// The name that older extensions know this header by.
#include <ATen/cuda/DeviceUtils.cuh>

#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <vector>

#define GRID_LOOP(i, n) \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

template <typename scalar_t>
__global__ void __launch_bounds__(512) extension_relu(const scalar_t* in, scalar_t* out, int count) {
    GRID_LOOP(i, count) {
        out[i] = in[i] > 0 ? in[i] : scalar_t(0);
    }
}

torch::Tensor relu(const torch::Tensor& in) {
    auto out = torch::empty_like(in);
    AT_DISPATCH_FLOATING_TYPES(in.scalar_type(), "relu", [&] {
        extension_relu<scalar_t><<<4096, 512>>>(in.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), in.numel());
    });
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("relu", &relu); }

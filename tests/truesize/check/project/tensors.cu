#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDADeviceAssertion.h>
#include <c10/cuda/CUDAGuard.h>

__global__ void copy_first(const at::Half* from, at::Half* to, int64_t pitch) { to[blockIdx.x] = from[blockIdx.x * pitch]; }

at::Tensor first_column(at::Tensor& matrix, int64_t most) {
    TORCH_CHECK(matrix.is_cuda() && matrix.size(0) <= most, "at most ", most, " rows");
    const c10::cuda::CUDAGuard guard(matrix.device());
    const at::Tensor flat = matrix.mul(2).view({matrix.size(0), -1}).contiguous();
    const int rows = flat.size(0), count = flat.numel();  // the narrow count
    const at::Tensor column = at::empty({rows}, flat.options()), spare = at::empty({count}, flat.options());
    copy_first<<<rows, 1, 0, c10::cuda::getCurrentCUDAStream()>>>(
        flat.data_ptr<at::Half>(), column.data_ptr<at::Half>(), flat.stride(0));
    return column;
}

__global__ void gather(const float* from, const int* at, float* to) { to[blockIdx.x] = from[at[blockIdx.x]]; }

void pick(const at::Tensor& from, const at::Tensor& positions) {
    const at::Tensor at = positions.to(at::kInt), to = at::empty({at.numel()}, from.options());
    gather<<<at.numel(), 1>>>(from.data_ptr<float>(), at.data_ptr<int>(), to.data_ptr<float>());
}

__global__ void speckle(float* rows, int pitch, at::PhiloxCudaState state, TORCH_DSA_KERNEL_ARGS) {
    rows[int(blockIdx.x) * pitch] = state.offset_.val;
}

void dropout(at::Tensor& matrix) {
    auto* dice = at::get_generator_or_default<at::CUDAGeneratorImpl>(std::nullopt, at::cuda::detail::getDefaultCUDAGenerator());
    const std::lock_guard lock(dice->mutex_);
    TORCH_DSA_KERNEL_LAUNCH(speckle, matrix.size(0), 1, 0, c10::cuda::getCurrentCUDAStream(), matrix.data_ptr<float>(), matrix.size(1), dice->philox_cuda_state(4));
}

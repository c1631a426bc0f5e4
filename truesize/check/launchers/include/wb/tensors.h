// Tensors for --call. runtime/pytorch.cpp defines them.
#pragma once

#include <ATen/core/Tensor.h>
#include <wb/arguments.h>

namespace wb {

// These give a reference, so that the result also suits a launcher that takes `at::Tensor&`.
at::Tensor& tensor(at::IntArrayRef shape, at::ScalarType dtype, const at::Scalar& fill = 0);
at::Tensor& tensor(at::IntArrayRef shape, at::ScalarType dtype, Arange);

}  // namespace wb

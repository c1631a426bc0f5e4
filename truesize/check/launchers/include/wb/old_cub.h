// The operators that CUB had before CUDA 13, for files that were written then.
#pragma once

#define WB_OPERATOR(Name, ...)                                                                          \
    struct Name {                                                                                       \
        template <class A, class B> __host__ __device__ auto operator()(const A& a, const B& b) const { \
            return __VA_ARGS__;                                                                         \
        }                                                                                               \
    };
namespace cub {
WB_OPERATOR(Sum, a + b)
WB_OPERATOR(Max, a < b ? b : a)
WB_OPERATOR(Min, b < a ? b : a)
WB_OPERATOR(Equality, a == b)
}  // namespace cub
#undef WB_OPERATOR

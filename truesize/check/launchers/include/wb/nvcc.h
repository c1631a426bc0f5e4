// What nvcc offers every file, and clang's CUDA headers leave out.
#pragma once

#include <assert.h>

#include <type_traits>

#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#ifndef __grid_constant__
#define __grid_constant__
#endif

#include <wb/host_minmax.h>

template <class T = float> __host__ float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T = double> __host__ double rsqrt(double x) { return 1 / sqrt(x); }

// Loads and stores with a hint for the cache. Where a header has its own overload, that one wins.
#define WB_LOAD(name) template <class T> __device__ T name(const T* address) { return *address; }
#define WB_STORE(name) \
    template <class T> __device__ void name(T* address, typename std::common_type<T>::type value) { *address = value; }
WB_LOAD(__ldca) WB_LOAD(__ldcg) WB_LOAD(__ldcs) WB_LOAD(__ldcv) WB_LOAD(__ldlu)
WB_STORE(__stcg) WB_STORE(__stcs) WB_STORE(__stwb) WB_STORE(__stwt)
#undef WB_LOAD
#undef WB_STORE

// Tensor cores are not supported. Including this is harmless; the first use gives the reason.
#pragma once

#include <cuda_bf16.h>

#define WB_WMMA WB_UNSUPPORTED("tensor cores (wmma)")
namespace nvcuda::wmma {
struct WB_WMMA matrix_a;
struct WB_WMMA matrix_b;
struct WB_WMMA accumulator;
struct WB_WMMA row_major;
struct WB_WMMA col_major;
template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {};
WB_WMMA void fill_fragment(...), load_matrix_sync(...), store_matrix_sync(...), mma_sync(...);
}  // namespace nvcuda::wmma
#undef WB_WMMA

// CUDA's keywords and predefined names, and what the other headers build on.
#pragma once

// An A100 under CUDA 13.0. Newer cards would send more kernels down their inline PTX paths.
#define __CUDA_ARCH__ 800
#define __CUDA_ARCH_LIST__ 800
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#define CUDA_VERSION 13000
#define CUDART_VERSION 13000

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __shared__ static  // one block runs at a time
#define WB_FITS_SHARED(array) static_assert(sizeof(array) <= sizeof wb_dynamic_shared, "no GPU has this much shared memory");
#define __forceinline__ inline
#define __inline_hint__
#define __noinline__  // empty, so that __attribute__((__noinline__)) stays valid
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(...) __attribute__((aligned(__VA_ARGS__)))
#define __builtin_align__(...) __align__(__VA_ARGS__)

// C++ forbids `static alignas(16)`, which is what `__shared__ alignas(16)` becomes.
// `size_t(x)` is a number if x is one, and a function type if x is a type.
#define alignas(...) __align__(wb::alignment<size_t(__VA_ARGS__)>())

// A promise that an overflow breaks must not let the optimiser hide that overflow.
#define __builtin_assume(...) ((void)0)
#define __assume(...) ((void)0)

// Marks a function that gives way to the reader's own definition: a template loses a tie.
#define WB_DEFAULT template <int = 0> inline
// Marks a function that wins a tie with one that the C library may declare under the same name.
#define WB_OVERRIDE inline __attribute__((enable_if(true, "")))

// Apple's <math.h> leaves these two to a <float.h> that has already been read.
#ifndef NAN
#define NAN __builtin_nanf("")
#endif
#ifndef INFINITY
#define INFINITY __builtin_inff()
#endif

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

namespace wb {

template <class T> constexpr size_t parameter_alignment(size_t (*)(T)) { return alignof(T); }
template <class Function> constexpr size_t alignment() { return parameter_alignment(static_cast<Function*>(nullptr)); }
template <size_t Bytes> constexpr size_t alignment() { return Bytes; }

template <class T> struct Identity { using type = T; };
template <class T> using Undeduced = typename Identity<T>::type;
template <class T> using Unsigned = __make_unsigned(T);
template <class T> concept Number = __is_arithmetic(T) || __is_enum(T);

template <class T> constexpr T highest = T(Unsigned<T>(-1) >> __is_signed(T));
template <class T> constexpr T lowest = T(~highest<T>);

template <class To, class From> constexpr To bits_as(From value) { return __builtin_bit_cast(To, value); }

}  // namespace wb

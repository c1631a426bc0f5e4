// The host's types, for the declarations that stay in a file once its host functions are removed.
#pragma once

#include <device/qualifiers.h>

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef struct CUgraph_st* cudaGraph_t;
typedef struct CUgraphExec_st* cudaGraphExec_t;
typedef struct cudaArray* cudaArray_t;
typedef struct cublasContext* cublasHandle_t;
typedef struct cublasLtContext* cublasLtHandle_t;
typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;

typedef enum cudaError { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation } cudaError_t;
typedef enum { CUBLAS_STATUS_SUCCESS } cublasStatus_t;
typedef enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 } cublasComputeType_t;
enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

struct cudaExtent { size_t width, height, depth; };
struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };
struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock;
    int warpSize, maxThreadsPerBlock, maxGridSize[3], major, minor, multiProcessorCount, maxThreadsPerMultiProcessor;
};

// The methods of a class are not removed, and may name these. They fail only if they are really compiled.
#define WB_HOST_ONLY(Result, name) \
    __attribute__((error("the workbook runs kernels, not calls to the CUDA runtime"))) Result name(...);
#define WB_RUNTIME(name) WB_HOST_ONLY(cudaError_t, cuda##name)
WB_HOST_ONLY(const char*, cudaGetErrorString) WB_HOST_ONLY(const char*, cudaGetErrorName)
WB_RUNTIME(Malloc) WB_RUNTIME(MallocManaged) WB_RUNTIME(MallocHost) WB_RUNTIME(Free) WB_RUNTIME(FreeHost)
WB_RUNTIME(Memcpy) WB_RUNTIME(MemcpyAsync) WB_RUNTIME(Memset) WB_RUNTIME(MemsetAsync)
WB_RUNTIME(GetLastError) WB_RUNTIME(PeekAtLastError) WB_RUNTIME(DeviceSynchronize)
WB_RUNTIME(StreamCreate) WB_RUNTIME(StreamDestroy) WB_RUNTIME(StreamSynchronize)
WB_RUNTIME(EventCreate) WB_RUNTIME(EventDestroy) WB_RUNTIME(EventRecord) WB_RUNTIME(EventSynchronize)
WB_RUNTIME(EventElapsedTime)
#undef WB_RUNTIME
#undef WB_HOST_ONLY

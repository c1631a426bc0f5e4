// CUDA's runtime, for a launcher that runs without a GPU. It records each launch.
// It answers as an A100, but with the compute capability and the shared memory of the card that is built for.
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>
#include <wb/launcher.h>

#include <exception>

namespace {

struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
};
Configuration pending[8];  // a launch's arguments may launch too
int depth;

constexpr int multiprocessors = 108, threads_per_multiprocessor = 2048, blocks_per_multiprocessor = 32;
constexpr int capability = WB_CAPABILITY;
constexpr size_t shared_kib = capability == 75 ? 64 : capability == 80 || capability == 87 ? 163 : capability >= 90 && capability < 120 ? 227 : 99;
constexpr size_t memory_bytes = size_t(80) << 30;

// A dim3 arrives in two registers, so it counts as two arguments.
void check_shape(int position, dim3& grid, dim3& block) {
    wb_size_argument(position, &grid.x, 2, 4), wb_size_argument(position + 1, &grid.z, 1, 4);
    wb_size_argument(position + 2, &block.x, 2, 4), wb_size_argument(position + 3, &block.z, 1, 4);
}

cudaError_t allocate(void** pointer, size_t bytes) {
    wb_size_argument(1, &bytes, 1, 8);
    *pointer = wb_allocate(bytes, 1, 0, nullptr, 0);
    return cudaSuccess;
}

cudaError_t copy(void* to, const void* from, size_t bytes) {
    wb_size_argument(2, &bytes, 1, 8);
    wb_transfer(to, from, bytes);
    return cudaSuccess;
}

cudaError_t set(void* to, char byte, size_t bytes) {
    wb_size_argument(2, &bytes, 1, 8);
    wb_set_elements(to, bytes, 1, &byte, 0);
    return cudaSuccess;
}

template <class T, class U> cudaError_t answer(T* result, U value) {
    if (result) *result = T(value);
    return cudaSuccess;
}

}  // namespace

extern "C" {

void* __dso_handle;
int atexit(void (*)()) noexcept { return 0; }

void wb_guarded(void (*setup)(), void (*call)(int64_t), int64_t n) {
    try {
        setup();
        call(n);
    } catch (const std::exception& error) {
        wb_refuse(error.what());
    } catch (const char* why) {
        wb_refuse(why);
    } catch (...) {
        wb_refuse("it throws an exception");
    }
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void*) {
    wb_launching_here();
    check_shape(0, grid, block);
    wb_size_argument(4, &shared_bytes, 1, 8);
    pending[depth++ % 8] = {grid, block, shared_bytes};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
    const Configuration& latest = pending[--depth % 8];
    *grid = latest.grid, *block = latest.block, *shared_bytes = latest.shared_bytes, *stream = nullptr;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** args, size_t shared_bytes, cudaStream_t) {
    check_shape(1, grid, block);
    wb_launch(stub, &grid.x, &block.x, shared_bytes, args);
    return cudaSuccess;
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** args, size_t shared_bytes, cudaStream_t) {
    return cudaLaunchKernel(stub, grid, block, args, shared_bytes, nullptr);
}

#if CUDART_VERSION >= 11080
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** args) {
    wb_size_in_memory(&config->gridDim, 3, 4), wb_size_in_memory(&config->blockDim, 3, 4);
    wb_size_in_memory(&config->dynamicSmemBytes, 1, 8);
    wb_launch(stub, &config->gridDim.x, &config->blockDim.x, config->dynamicSmemBytes, args);
    return cudaSuccess;
}
#endif

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) wb_allow_shared(stub, value);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
    *attributes = {};
    attributes->ptxVersion = attributes->binaryVersion = capability;
    attributes->maxThreadsPerBlock = 1024, attributes->numRegs = 32, attributes->maxDynamicSharedSizeBytes = 48 << 10;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int threads, size_t shared_bytes) {
    *blocks = threads > 64 ? threads_per_multiprocessor / threads : blocks_per_multiprocessor;
    if (*blocks * shared_bytes > (shared_kib + 1) << 10) *blocks = ((shared_kib + 1) << 10) / shared_bytes;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads, size_t shared_bytes, unsigned) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared_bytes);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
    *card = {};
    strcpy(card->name, "A model of an A100");
    card->major = capability / 10, card->minor = capability % 10, card->warpSize = 32, card->multiProcessorCount = multiprocessors;
    card->maxThreadsPerBlock = card->maxThreadsDim[0] = card->maxThreadsDim[1] = 1024, card->maxThreadsDim[2] = 64;
    card->maxGridSize[0] = 2147483647, card->maxGridSize[1] = card->maxGridSize[2] = 65535;
    card->maxThreadsPerMultiProcessor = threads_per_multiprocessor, card->maxBlocksPerMultiProcessor = blocks_per_multiprocessor;
    card->sharedMemPerBlock = 48 << 10, card->sharedMemPerBlockOptin = shared_kib << 10, card->sharedMemPerMultiprocessor = (shared_kib + 1) << 10;
    card->regsPerBlock = card->regsPerMultiprocessor = card->totalConstMem = 65536;
    card->totalGlobalMem = memory_bytes, card->l2CacheSize = 40 << 20;
    card->unifiedAddressing = card->cooperativeLaunch = card->managedMemory = 1;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    cudaDeviceProp card;
    cudaGetDeviceProperties(&card, 0);
    switch (attribute) {
#define WB_ATTRIBUTE(name, field) case cudaDevAttr##name: return answer(value, card.field);
        WB_ATTRIBUTE(ComputeCapabilityMajor, major) WB_ATTRIBUTE(ComputeCapabilityMinor, minor)
        WB_ATTRIBUTE(WarpSize, warpSize) WB_ATTRIBUTE(MultiProcessorCount, multiProcessorCount)
        WB_ATTRIBUTE(MaxThreadsPerBlock, maxThreadsPerBlock) WB_ATTRIBUTE(MaxBlockDimX, maxThreadsDim[0])
        WB_ATTRIBUTE(MaxBlockDimY, maxThreadsDim[1]) WB_ATTRIBUTE(MaxBlockDimZ, maxThreadsDim[2])
        WB_ATTRIBUTE(MaxGridDimX, maxGridSize[0]) WB_ATTRIBUTE(MaxGridDimY, maxGridSize[1]) WB_ATTRIBUTE(MaxGridDimZ, maxGridSize[2])
        WB_ATTRIBUTE(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)
        WB_ATTRIBUTE(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor)
        WB_ATTRIBUTE(MaxSharedMemoryPerBlock, sharedMemPerBlock) WB_ATTRIBUTE(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)
        WB_ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)
        WB_ATTRIBUTE(MaxRegistersPerBlock, regsPerBlock) WB_ATTRIBUTE(MaxRegistersPerMultiprocessor, regsPerMultiprocessor)
        WB_ATTRIBUTE(TotalConstantMemory, totalConstMem) WB_ATTRIBUTE(L2CacheSize, l2CacheSize)
        WB_ATTRIBUTE(UnifiedAddressing, unifiedAddressing) WB_ATTRIBUTE(CooperativeLaunch, cooperativeLaunch)
        default: return answer(value, 0);
    }
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes); }
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) { return allocate(pointer, bytes); }
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) { return allocate(pointer, bytes); }
cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return answer(pointer, calloc(bytes, 1)); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }
cudaError_t cudaMemset(void* to, int byte, size_t bytes) { return set(to, byte, bytes); }
cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) { return set(to, byte, bytes); }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { return copy(to, from, bytes); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) { return copy(to, from, bytes); }
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind) {
    return copy(wb_variable(symbol, offset), from, bytes);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind, cudaStream_t) {
    return cudaMemcpyToSymbol(symbol, from, bytes, offset, kind);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind) {
    return copy(to, wb_variable(symbol, offset), bytes);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return answer(free, memory_bytes), answer(total, memory_bytes); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return answer(milliseconds, 1); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return answer(status, 0); }
const char* cudaGetErrorString(cudaError_t error) { return error ? "a CUDA error" : "no error"; }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

#define WB_SUCCEEDS(name) int succeeds_##name() asm("cuda" #name); int succeeds_##name() { return cudaSuccess; }
WB_SUCCEEDS(GetLastError) WB_SUCCEEDS(PeekAtLastError) WB_SUCCEEDS(SetDevice) WB_SUCCEEDS(DeviceReset)
WB_SUCCEEDS(DeviceSynchronize) WB_SUCCEEDS(DeviceSetCacheConfig) WB_SUCCEEDS(DeviceSetLimit) WB_SUCCEEDS(FuncSetCacheConfig)
WB_SUCCEEDS(Free) WB_SUCCEEDS(FreeAsync) WB_SUCCEEDS(FreeHost) WB_SUCCEEDS(MemPrefetchAsync) WB_SUCCEEDS(MemAdvise)
WB_SUCCEEDS(StreamCreate) WB_SUCCEEDS(StreamCreateWithFlags) WB_SUCCEEDS(StreamCreateWithPriority) WB_SUCCEEDS(StreamDestroy)
WB_SUCCEEDS(StreamSynchronize) WB_SUCCEEDS(StreamQuery) WB_SUCCEEDS(StreamWaitEvent)
WB_SUCCEEDS(EventCreate) WB_SUCCEEDS(EventCreateWithFlags) WB_SUCCEEDS(EventDestroy) WB_SUCCEEDS(EventRecord)
WB_SUCCEEDS(EventSynchronize) WB_SUCCEEDS(EventQuery) WB_SUCCEEDS(ProfilerStart) WB_SUCCEEDS(ProfilerStop)

}  // extern "C"

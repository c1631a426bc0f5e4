// PyTorch generates this header only in its CUDA builds.
#define C10_CUDA_BUILD_SHARED_LIBS

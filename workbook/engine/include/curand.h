// cuRAND's host API, which only the removed host functions call. Kernels use curand_kernel.h.

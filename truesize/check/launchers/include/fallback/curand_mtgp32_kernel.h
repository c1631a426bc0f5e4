// clang includes this in every CUDA file. Without cuRAND installed, nothing needs it.

"""The CUDA back end: NVRTC, NVIDIA's driver, and folded memory on the card."""

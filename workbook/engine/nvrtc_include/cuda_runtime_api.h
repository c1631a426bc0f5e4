// Empty: NVRTC and wb_prelude.h give what device code uses of this header.

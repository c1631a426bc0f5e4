// CUDA's device language, as plain C++: everything that nvcc offers without an #include.
//
// The checker takes integer arithmetic in our headers as deliberate. The exceptions are device/minmax.h,
// device/convert.h, device/torch_indices.h and cooperative_groups.h, which compute on the reader's behalf.
#pragma once

#include <fenv.h>
#include <time.h>

#include <wb/builtins.h>
#include <wb/threads.h>

#include <device/qualifiers.h>

#include <device/atomics.h>
#include <device/convert.h>
#include <device/dpx.h>
#include <device/host_api.h>
#include <device/integers.h>
#include <device/maths.h>
#include <device/memory.h>
#include <device/minmax.h>
#include <device/rounding.h>
#include <device/simd.h>
#include <device/sync.h>
#include <device/unsupported.h>
#include <device/vectors.h>

// __nv_bfloat16 and __nv_bfloat162.
#pragma once

#include <cuda_fp16.h>  // as NVIDIA's does

#define WB_ONE __nv_bfloat16
#define WB_TWO __nv_bfloat162
#define WB_RAW __nv_bfloat16_raw
#define WB_RAW2 __nv_bfloat162_raw
#define WB_FORMAT wb::Format<8, 7>
#define WB_NAME(before, after) before##bfloat16##after
#include <device/float16.h>

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

WB_DEFAULT __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 x) { return {x, x}; }

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)

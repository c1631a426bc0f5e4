#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
namespace cg = cooperative_groups;

__global__ void group_rms_norm(__nv_bfloat162* x, int rows, int width, float epsilon) {
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    if (row >= rows) return;
    __nv_bfloat162* mine = x + static_cast<size_t>(row) * (width / 2);
    float squares = 0.0f;
    for (int k = warp.thread_rank(); k < width / 2; k += warp.size()) {
        const float2 pair = __bfloat1622float2(mine[k]);
        squares += pair.x * pair.x + pair.y * pair.y;
    }
    const float scale = rsqrtf(cg::reduce(warp, squares, cg::plus<float>()) / width + epsilon);
    for (int k = warp.thread_rank(); k < width / 2; k += warp.size())
        mine[k] = __hmul2(mine[k], __float2bfloat162_rn(scale));
}

// Gathering and scattering patches. A thread takes a strip; a warp takes neighbouring columns.
#include "kernels/cuda/launch.cuh"

namespace {

constexpr int STRIPS = 4, TILE_ROWS = STRIPS * PF_STRIP;

// The first pixel of this thread's strip, in the tile of that number.
struct Strip {
    int64_t y, x;

    __device__ Strip(unsigned tile, unsigned tiles_across)
        : y(int64_t{tile / tiles_across} * TILE_ROWS + threadIdx.y * PF_STRIP),
          x(int64_t{tile % tiles_across} * WARP + threadIdx.x) {
    }
};

template <int Width>
__global__ void __launch_bounds__(STRIPS *WARP)
    gather(const __grid_constant__ pf_patch_op op, unsigned tiles_across) {
    Strip at(blockIdx.x, tiles_across);
    if (at.y < op.side && at.x < op.side)
        pf_gather_strip(Width, &op, blockIdx.z, blockIdx.y, static_cast<int>(at.y),
                        static_cast<int>(at.x));
}

template <int Width>
__global__ void __launch_bounds__(STRIPS *WARP)
    scatter(const __grid_constant__ pf_patch_op op, unsigned tiles_across) {
    Strip at(blockIdx.x, tiles_across);
    if (at.y < pf_length(op.touched[0]) && at.x < pf_length(op.touched[1]))
        pf_scatter_strip(Width, &op, blockIdx.y, op.touched[0].begin + at.y,
                         op.touched[1].begin + at.x);
}

} // namespace

void pf_cuda_gather(pf_plan *plan, const pf_patch_op *op) {
    unsigned across = blocks_for(op->side, WARP);
    dim3 grid(across * blocks_for(op->side, TILE_ROWS), blocks_for(op->count, 1), op->planes);
    launch(plan->device, op->width == 1 ? gather<1> : gather<PF_TAPS>, grid, {WARP, STRIPS}, 0, *op,
           across);
}

void pf_cuda_scatter(pf_plan *plan, const pf_patch_op *op) {
    unsigned across = blocks_for(pf_length(op->touched[1]), WARP);
    dim3 grid(across * blocks_for(pf_length(op->touched[0]), TILE_ROWS), op->planes);
    launch(plan->device, op->width == 1 ? scatter<1> : scatter<PF_TAPS>, grid, {WARP, STRIPS}, 0,
           *op, across);
}

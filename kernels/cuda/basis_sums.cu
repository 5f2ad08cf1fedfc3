// A probe has too few pixels to fill the GPU with a thread for each. So a block takes only a warp's
// width of them: all its warps find the terms of a round of frames, and then each adds those to one
// plane, in the frames' order.
#include "kernels/cuda/basis_sums.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/field_pixel.h"

namespace {

constexpr int WARPS = 8, FRAMES_OF_WARP = 8, ROUND = WARPS * FRAMES_OF_WARP;

__global__ void __launch_bounds__(WARPS *WARP, 4)
    add_to_basis(const __grid_constant__ pf_task task) {
    __shared__ pf_complex terms[ROUND][WARP];
    __shared__ float weights[WARPS][ROUND];
    const pf_model &model = task.model;
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, area = model.side * model.side;
    int frames = static_cast<int>(task.block.count), planes = model.variation.planes;
    int plane = blockIdx.y * WARPS + warp, pixel = min(blockIdx.x * WARP + lane, area - 1U);
    bool adds = plane < planes, owns = adds && blockIdx.x * WARP + lane < area;
    const pf_complex *object =
        model.object + pixel / model.side * model.columns + pixel % model.side;
    const pf_corner *corners = model.corners + task.block.first;
    int64_t frame_size = pf_modes(&model) * pf_area(&model);
    pf_complex *out = task.pass.basis_gradient + int64_t{plane} * area + pixel;
    pf_complex sum = owns ? *out : pf_complex{};
    for (int first = 0; first < frames; first += ROUND) {
        pf_complex found[FRAMES_OF_WARP] = {};
#pragma unroll 1
        for (int mode = 0; mode < model.object_modes; mode++)
#pragma unroll
            for (int i = 0; i < FRAMES_OF_WARP; i++) {
                int frame = min(first + warp * FRAMES_OF_WARP + i, frames - 1);
                pf_corner corner = corners[frame];
                found[i] = add_conj_product(
                    found[i],
                    pf_fetch(object + (mode * model.rows + corner.y) * model.columns + corner.x),
                    pf_fetch(task.block.waves + frame * frame_size + (mode * area + pixel)));
            }
        int count = min(frames - first, ROUND);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < FRAMES_OF_WARP; i++)
            terms[warp * FRAMES_OF_WARP + i][lane] = found[i];
        for (int i = lane; adds && i < count; i += WARP)
            weights[warp][i] = model.variation.weights[(first + i) * planes + plane];
        __syncthreads();
#pragma unroll 8
        for (int i = 0; adds && i < count; i++)
            sum = pf_add_scaled(sum, weights[warp][i], terms[i][lane]);
    }
    if (owns)
        *out = sum;
}

} // namespace

void pf_cuda_add_to_basis(pf_plan *plan, const pf_task *task) {
    dim3 grid(blocks_for(pf_area(&task->model), WARP),
              blocks_for(task->model.variation.planes, WARPS));
    launch(plan->device, add_to_basis, grid, WARPS * WARP, 0, *task);
}

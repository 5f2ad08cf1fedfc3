// A probe has too few pixels to fill the GPU with a thread for each. So a block takes only a warp's
// width of them: all its warps find a round of terms, and then each adds those to one plane, in
// their order.
#include "kernels/cuda/basis_sums.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/field_pixel.h"

namespace {

constexpr int WARPS = 8, TERMS_OF_WARP = 8, ROUND = WARPS * TERMS_OF_WARP;

// Where a patch of the object and its wave begin, in elements.
struct __align__(16) Starts {
    int64_t patch, wave;
};

// The terms of the sum are numbered by frame, and within that by object mode.
__global__ void __launch_bounds__(WARPS *WARP, 4)
    add_to_basis(const __grid_constant__ pf_task task) {
    __shared__ Starts starts[ROUND];
    __shared__ pf_complex terms[ROUND][WARP];
    __shared__ float weights[WARPS][ROUND];
    const pf_model &model = task.model;
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, area = model.side * model.side;
    int modes = model.object_modes, planes = model.variation.planes;
    int plane = blockIdx.y * WARPS + warp, pixel = min(blockIdx.x * WARP + lane, area - 1U);
    bool adds = plane < planes, owns = adds && blockIdx.x * WARP + lane < area;
    const pf_complex *object =
        model.object + pixel / model.side * model.columns + pixel % model.side;
    const pf_complex *waves = task.block.waves + pixel;
    pf_complex *out = task.pass.basis_gradient + int64_t{plane} * area + pixel;
    pf_complex sum = owns ? *out : pf_complex{};
    int total = static_cast<int>(task.block.count) * modes;
    for (int first = 0; first < total; first += ROUND) {
        // The last warps have the least to add, so they prepare the round.
        if (int i = WARPS * WARP - 1 - threadIdx.x; i < ROUND) {
            int term = min(first + i, total - 1);
            pf_row top = pf_row_at(&task, term / modes, term % modes, 0);
            starts[i] = {top.object, top.wave};
        }
        __syncthreads();
        pf_complex patches[TERMS_OF_WARP], residuals[TERMS_OF_WARP];
#pragma unroll
        for (int i = 0; i < TERMS_OF_WARP; i++) {
            Starts at = starts[warp * TERMS_OF_WARP + i];
            patches[i] = pf_fetch(object + at.patch);
            residuals[i] = pf_fetch(waves + at.wave);
        }
        int count = adds ? min(total - first, ROUND) : 0;
#pragma unroll 1
        for (int i = lane; i < count; i += WARP)
            weights[warp][i] = model.variation.weights[(first + i) / modes * planes + plane];
#pragma unroll
        for (int i = 0; i < TERMS_OF_WARP; i++)
            terms[warp * TERMS_OF_WARP + i][lane] = add_conj_product({}, patches[i], residuals[i]);
        __syncthreads();
#pragma unroll 8
        for (int i = 0; i < count; i++)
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

// A pass as pointwise kernels with cuFFT between them: for any side, and for the near field.
#include "kernels/cuda/route_cufft.h"

#include "kernels/cuda/transform.h"
#include "kernels/cuda/work.cuh"

namespace {

constexpr int WARPS = 8, THREADS = WARPS * WARP, THREAD_PIXELS = 8;

// In the sample's plane each warp takes one row of a wave. find() returns false for a warp beyond
// the last row.
struct RowPlace {
    int64_t frame;
    int within_frame;
    pf_row row;

    __device__ bool find(const pf_task &task) {
        int64_t index = int64_t{blockIdx.x} * WARPS + threadIdx.x / WARP;
        int side = task.model.side, rows = pf_modes(&task.model) * side;
        frame = index / rows;
        within_frame = static_cast<int>(index - frame * rows);
        if (frame >= task.block.count)
            return false;
        row = pf_row_at(&task, frame, within_frame / side, within_frame % side);
        return true;
    }
};

unsigned blocks_for_rows(const pf_task *task) {
    return blocks_for(task->block.count * pf_modes(&task->model) * task->model.side, WARPS);
}

// Loads several pixels before storing any, as the compiler must assume that the two overlap.
template <class Load, class Store>
PF_DEVICE void along_row(int side, Load load, Store store) {
    constexpr int AT_ONCE = 3;
    for (int first = threadIdx.x % WARP; first < side; first += AT_ONCE * WARP) {
        decltype(load(0)) values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            values[i] = load(min(first + i * WARP, side - 1));
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * WARP < side)
                store(first + i * WARP, values[i]);
    }
}

__global__ void __launch_bounds__(THREADS) start_waves(const __grid_constant__ pf_task task) {
    int side = task.model.side, modes = pf_modes(&task.model);
    int64_t frame = blockIdx.x / modes;
    if (!pf_is_started(&task, frame))
        return;
    for (int y = blockIdx.y * WARPS + threadIdx.x / WARP; y < side; y += gridDim.y * WARPS) {
        pf_row row = pf_row_at(&task, frame, blockIdx.x % modes, y);
        along_row(
            side, [&](int x) { return pf_product(&task, row, x); },
            [&](int x, pf_complex wave) { task.block.waves[row.wave + x] = wave; });
    }
}

template <pf_pass_kind Kind>
__global__ void __launch_bounds__(THREADS) make_waves(const __grid_constant__ Work work) {
    RowPlace at;
    if (!at.find(work.task))
        return;
#pragma unroll
    for (int input = 0; input < PF_INPUTS(Kind); input++)
        along_row(
            work.task.model.side,
            [&](int x) { return pf_wave_in(Kind, input, &work.task, at.row, x); },
            [&](int x, pf_complex wave) {
                work.waves[input * work.input_stride + at.row.wave + x] = wave;
            });
}

__global__ void __launch_bounds__(THREADS) update_waves(const __grid_constant__ Work work) {
    const pf_task &task = work.task;
    RowPlace at;
    if (!at.find(task))
        return;
    float error = static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER_ERROR, at.frame));
    float weight = pf_correction_weight(&task.pass, error);
    pf_complex *waves = task.block.waves + at.row.wave;
    Terms<1> change;
    along_row(
        task.model.side,
        [&](int x) {
            return pf_wave_out(&task, at.row, x, weight, pf_fetch(work.waves + at.row.wave + x));
        },
        [&](int x, pf_complex wave) {
            if (task.pass.measures_change)
                change.of[0] += pf_norm(pf_sub(wave, waves[x]));
            waves[x] = wave;
        });
    if (task.pass.measures_change)
        change.store_partial_sums(work.partials, at.frame, at.within_frame,
                                  pf_modes(&task.model) * task.model.side);
}

__global__ void __launch_bounds__(THREADS)
    apply_transfer(pf_complex *waves, const pf_complex *transfer, int64_t area, int64_t planes,
                   bool inverse) {
    int64_t pixel = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (pixel >= area)
        return;
    pf_complex factor =
        pf_make(transfer[pixel].re, inverse ? -transfer[pixel].im : transfer[pixel].im);
    for (int64_t plane = blockIdx.y; plane < planes; plane += gridDim.y)
        waves[plane * area + pixel] = pf_mul(factor, waves[plane * area + pixel]);
}

// In the detector's plane each warp takes a run of pixels, with all their modes.
template <pf_pass_kind Kind, bool Background>
__global__ void __launch_bounds__(THREADS) detect(const __grid_constant__ Work work, int warps) {
    constexpr int AT_ONCE = PF_INPUTS(Kind) == 1 ? 4 : 2;
    const pf_task &task = work.task;
    int64_t frame = blockIdx.y;
    int warp = blockIdx.x * WARPS + threadIdx.x / WARP, modes = pf_modes(&task.model);
    int area = static_cast<int>(pf_area(&task.model));
    if (warp >= warps)
        return;
    pf_complex *waves = work.waves + frame * modes * area;
    float scale = pf_frame_scale(Kind, &task, frame);
    Terms<PF_TERMS(Kind)> terms;
    for (int round = 0; round < THREAD_PIXELS; round += AT_ONCE) {
        int first = (warp * THREAD_PIXELS + round) * WARP + threadIdx.x % WARP;
        pf_intensity_polynomial intensity[AT_ONCE] = {};
        pf_complex values[AT_ONCE][3] = {};
        float counts[AT_ONCE], factors[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            counts[i] = first + i * WARP < area ? pf_count_at(task.block.counts, task.block.compact,
                                                              frame * area + first + i * WARP)
                                                : PF_MASKED;
        for (int mode = 0; mode < modes; mode++)
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
#pragma unroll
                for (int input = 0; input < PF_INPUTS(Kind); input++)
                    if (first + i * WARP < area)
                        values[i][input] = waves[input * work.input_stride + int64_t{mode} * area +
                                                 first + i * WARP];
                pf_add_mode_intensity(Kind, values[i], 1, &intensity[i]);
            }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            int pixel = first + i * WARP;
            if (Background && pixel < area)
                intensity[i].background = task.pass.background[pixel].re;
            pf_detection found =
                pf_detect(Kind, task.pass.noise, &task, intensity[i], counts[i], scale);
            terms.add(found);
            factors[i] = found.factor;
            if (Background && Kind == PF_GRADIENT && pixel < area)
                task.pass.background_terms[frame * area + pixel] = found.background_term;
        }
        // The last mode is still in registers, so we begin with it.
        for (int mode = modes - 1; PF_RETURNS(Kind) && mode >= 0; mode--) {
            pf_complex *pixels = waves + int64_t{mode} * area + first;
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (first + i * WARP < area && mode < modes - 1)
                    values[i][0] = pixels[i * WARP];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (first + i * WARP < area)
                    pixels[i * WARP] = pf_scale(factors[i], values[i][0]);
        }
    }
    terms.store_partial_sums(work.partials, frame, warp, warps);
}

void propagate(pf_plan *plan, const pf_task *task, pf_complex *waves, bool inverse) {
    int64_t planes = task->block.count * pf_modes(&task->model), area = pf_area(&task->model);
    if (task->model.transfer) {
        pf_cuda_transform_by_cufft(plan, waves, planes, false);
        launch(plan->device, apply_transfer,
               {blocks_for(area, THREADS), PF_MIN(blocks_for(planes, 2), 65535U)}, THREADS, 0,
               waves, task->model.transfer, area, planes, inverse);
        inverse = true;
    }
    pf_cuda_transform_by_cufft(plan, waves, planes, inverse);
}

} // namespace

void pf_cuda_start_waves(pf_plan *plan, const pf_task *task) {
    // Few frames are started anew, so the others should cost few blocks.
    dim3 grid(blocks_for(task->block.count * pf_modes(&task->model), 1),
              blocks_for(task->model.side, task->block.restarts ? 16 * WARPS : WARPS));
    launch(plan->device, start_waves, grid, THREADS, 0, *task);
}

void pf_cuda_pass_through_cufft(pf_plan *plan, const pf_task *task) {
    Work work = work_in_scratch(plan, task);
    int warps = static_cast<int>(blocks_for(pf_area(&task->model), THREAD_PIXELS * WARP));
    with_pass_kind(plan->device, task->pass.kind, [&](auto kind) {
        launch(plan->device, make_waves<kind()>, blocks_for_rows(task), THREADS, 0, work);
        for (int input = 0; input < PF_INPUTS(kind()); input++)
            propagate(plan, task, work.waves + input * work.input_stride, false);
        launch(plan->device, task->pass.background ? detect<kind(), true> : detect<kind(), false>,
               {blocks_for(warps, WARPS), blocks_for(task->block.count, 1)}, THREADS, 0, work,
               warps);
    });
    finish_terms(plan, work, warps);
    if (PF_RETURNS(task->pass.kind))
        propagate(plan, task, work.waves, true);
    if (task->pass.kind == PF_PROJECT)
        launch(plan->device, update_waves, blocks_for_rows(task), THREADS, 0, work);
    finish_change(plan, work, pf_modes(&task->model) * task->model.side);
}

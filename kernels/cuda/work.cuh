// What all routes share: the arguments of a pass's kernels, and each frame's sums. A warp stores
// its part of a sum, and pf_cuda_finish_frames() adds the parts in a fixed order.
#pragma once

#include "kernels/cuda/frame_sums.h"
#include "kernels/cuda/launch.cuh"

// What the kernels of a pass are given.
struct Work {
    pf_task task;
    pf_complex *waves;    // where they are transformed, laid out like the block's own
    int64_t input_stride; // the elements between the three waves of a line pass
    float *partials;
    const pf_complex *roots;
};

static inline Work work_on(const pf_plan *plan, const pf_task *task, pf_complex *waves) {
    int64_t stride = task->block.count * pf_modes(&task->model) * pf_area(&task->model);
    return {*task, waves, stride, plan->partials, plan->roots};
}

static inline Work work_in_scratch(const pf_plan *plan, const pf_task *task) {
    return work_on(plan, task, plan->scratch);
}

static inline Work work_in_place_or_scratch(const pf_plan *plan, const pf_task *task) {
    return work_on(plan, task, pf_works_in_place(&task->pass) ? task->block.waves : plan->scratch);
}

// A grid of kernels on rows takes a band of them through all frames, and then the next. A band is
// tall, as memory is fastest read in order, but the probes' part of it must stay in the cache.
static inline int band_rows(const pf_model &model) {
    int pixels = model.table.count ? (1 << 12) / model.probe_modes : 1 << 18, rows = 1;
    while (2 * rows * model.side <= pixels)
        rows *= 2;
    return PF_MIN(rows, model.side);
}

PF_DEVICE const char *counts_address(const pf_block &block, int64_t pixel) {
    return static_cast<const char *>(block.counts) + pixel * pf_count_size(block.compact);
}

// Calls `body` with the pass's noise model and its background, which may be null. The commonest
// cases are constants, as a branch for each pixel would keep a thread's pixels from overlapping.
template <pf_pass_kind Kind, class Body>
PF_DEVICE void with_noise(const pf_pass &pass, Body body) {
    constexpr bool IS_COMMON = Kind == PF_GRADIENT || Kind == PF_LINE_SEARCH;
    if (Kind == PF_PROJECT || (pass.noise == PF_GAUSSIAN && !pass.background))
        body(PF_GAUSSIAN, nullptr);
    else if (IS_COMMON && pass.noise == PF_EUCLID && !pass.background)
        body(PF_EUCLID, nullptr);
    else
        body(pass.noise, pass.background);
}

// One thread's part of a frame's sums.
template <int Count>
struct Terms {
    float of[Count] = {};

    __device__ void add(const pf_detection &found) {
#pragma unroll
        for (int i = 0; i < Count; i++)
            of[i] += found.terms[i];
    }

    // The whole warp calls this, as number `warp` of the frame's `warps`. The block must be
    // one-dimensional.
    __device__ void store_partial_sums(float *partials, int64_t frame, int warp, int warps) const {
#pragma unroll
        for (int i = 0; i < Count; i++) {
            float sum = warp_sum(of[i]);
            if (threadIdx.x % WARP == 0)
                partials[(frame * Count + i) * warps + warp] = sum;
        }
    }
};

// Adds up the warps' parts of a pass's terms, into the model's table of sums.
static inline void finish_terms(pf_plan *plan, const Work &work, int warps) {
    const pf_pass *pass = &work.task.pass;
    pf_cuda_finish_frames(plan, &work.task, work.partials, pf_term_rows(pass), PF_TERMS(pass->kind),
                          warps);
}

// Adds up the warps' parts of the exit error, if the pass measures it.
static inline void finish_change(pf_plan *plan, const Work &work, int warps) {
    if (work.task.pass.kind == PF_PROJECT && work.task.pass.measures_change)
        pf_cuda_finish_frames(plan, &work.task, work.partials,
                              {PF_SUM_EXIT_ERROR, PF_SUM_EXIT_ERROR + 1}, 1, warps);
}

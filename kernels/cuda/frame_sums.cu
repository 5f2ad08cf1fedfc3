#include "kernels/cuda/frame_sums.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/frame_terms.h"

namespace {

constexpr int FINISHING_WARPS = 4;

// Adds up the warps' parts of a sum, with a block for each term of each frame.
__global__ void finish_frames(const __grid_constant__ pf_task task, const float *partials,
                              pf_range rows, int terms, int warps) {
    __shared__ double of_warps[FINISHING_WARPS];
    int64_t frame = blockIdx.x;
    const float *parts = partials + (frame * terms + blockIdx.y) * warps;
    double sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < warps; i += FINISHING_WARPS * WARP)
        sum += parts[i];
    sum = block_sum(sum, threadIdx.x, of_warps);
    if (threadIdx.x == 0)
        *pf_frame_sum(&task, static_cast<int>(rows.begin + blockIdx.y), frame) = sum;
}

// In the kernels below, a block takes one frame. A warp takes a strip of rows at a time, and each
// of its threads one column of that.
constexpr int FRAME_WARPS = 8, STRIP = 4;

template <class Body>
PF_DEVICE void for_each_strip(pf_range pixels, Body body) {
    int begin = static_cast<int>(pixels.begin), end = static_cast<int>(pixels.end);
#pragma unroll 1
    for (int y = begin + threadIdx.x / WARP * STRIP; y < end; y += FRAME_WARPS * STRIP)
#pragma unroll 1
        for (int x = begin + threadIdx.x % WARP; x < end; x += WARP)
            body(y, x, min(end - y, STRIP));
}

template <int Count>
PF_DEVICE void leave_sums(const pf_task &task, pf_frame_terms request, int first, int64_t frame,
                          const float (&sums)[Count], int wanted = Count) {
    __shared__ double of_warps[Count][FRAME_WARPS];
#pragma unroll
    for (int i = 0; i < Count; i++) {
        double sum = warp_total<PF_DOT>(sums[i]);
        if (threadIdx.x % WARP == 0)
            of_warps[i][threadIdx.x / WARP] = sum;
    }
    __syncthreads();
    if (int term = threadIdx.x; term < wanted) {
        double sum = 0;
        for (double part : of_warps[term])
            sum += part;
        pf_leave_frame_term(&task, request, first + term, frame, sum);
    }
}

template <pf_frame_terms_kind Kind>
__global__ void __launch_bounds__(FRAME_WARPS *WARP)
    sum_frames(const __grid_constant__ pf_task task, pf_frame_terms request) {
    constexpr int TERMS = PF_FRAME_TERMS(Kind), AT_ONCE = Kind == PF_BY_COUNTS ? 1 : STRIP;
    int frame = blockIdx.x;
    float sums[TERMS] = {};
    for (int mode = 0; mode < pf_summed_modes(Kind, &task.model); mode++)
        for_each_strip({0, task.model.side}, [&](int y, int x, int rows) {
#pragma unroll(AT_ONCE)
            for (int k = 0; k < (AT_ONCE == 1 ? rows : STRIP); k++) {
                int own = y + min(k, rows - 1);
                float terms[PF_MAX_TERMS];
                pf_frame_terms_at(Kind, &task, frame, pf_row_at(&task, frame, mode, own), own, x,
                                  terms);
#pragma unroll
                for (int i = 0; i < TERMS; i++)
                    sums[i] += k < rows ? terms[i] : 0;
            }
        });
    leave_sums(task, request, 0, frame, sums);
}

// A block takes a few planes of the basis, with one reading of the frame's waves. Planes beyond the
// last repeat it, and are not stored.
constexpr int PLANES = 3;

__global__ void __launch_bounds__(FRAME_WARPS *WARP, 4)
    sum_by_weight(const __grid_constant__ pf_task task, pf_frame_terms request) {
    const pf_model &model = task.model;
    int first = blockIdx.x * PLANES, planes = min(model.variation.planes - first, PLANES);
    int side = model.side, area = side * side;
    const pf_complex *basis = model.variation.basis + int64_t{first} * area;
    float sums[PLANES * PF_WEIGHT_TERMS] = {};
    for (int mode = 0; mode < model.object_modes; mode++) {
        pf_row top = pf_row_at(&task, blockIdx.y, mode, 0);
        for_each_strip({0, side}, [&](int y, int x, int rows) {
#pragma unroll
            for (int k = 0; k < STRIP; k++) {
                int own = y + min(k, rows - 1), pixel = own * side + x;
                pf_complex object = pf_fetch(model.object + top.object + own * model.columns + x);
                pf_complex residual = pf_fetch(task.block.waves + top.wave + pixel);
#pragma unroll
                for (int plane = 0; plane < PLANES; plane++) {
                    float terms[PF_WEIGHT_TERMS];
                    pf_weight_terms(pf_fetch(basis + min(plane, planes - 1) * area + pixel),
                                    k < rows ? object : pf_complex{}, residual, terms);
#pragma unroll
                    for (int i = 0; i < PF_WEIGHT_TERMS; i++)
                        sums[plane * PF_WEIGHT_TERMS + i] += terms[i];
                }
            }
        });
    }
    leave_sums(task, request, first * PF_WEIGHT_TERMS, blockIdx.y, sums, planes * PF_WEIGHT_TERMS);
}

// A strip's Σ conj(P) χ and Σ |P|² over the probe's modes, which share the object's derivatives.
struct SummedModes {
    pf_complex returned[STRIP];
    float intensity[STRIP];
};

PF_DEVICE void add_mode(const pf_complex *probe, const pf_complex *wave, int side, int rows,
                        SummedModes &sums) {
#pragma unroll
    for (int k = 0; k < STRIP; k++) {
        int offset = min(k, rows - 1) * side;
        pf_complex light = pf_fetch(probe + offset);
        sums.returned[k] = add_conj_product(sums.returned[k], light, pf_fetch(wave + offset));
        sums.intensity[k] = add_norm(sums.intensity[k], light);
    }
}

// The first mode comes after the loop, so that its loads overlap those of the object.
PF_DEVICE SummedModes sum_modes(const pf_task &task, pf_row top, int x, int rows) {
    const pf_model &model = task.model;
    const pf_complex *probe = model.probe + top.probe + x, *wave = task.block.waves + top.wave + x;
    int64_t area = pf_area(&model),
            skipped = model.shared_modes ? model.shared_modes - int64_t{blockIdx.x} : 0;
    SummedModes sums = {};
#pragma unroll 1
    for (int mode = model.probe_modes - 1; mode > 0; mode--)
        add_mode(probe + (skipped + mode) * area, wave + mode * model.object_modes * area,
                 model.side, rows, sums);
    add_mode(probe, wave, model.side, rows, sums);
    return sums;
}

PF_DEVICE SummedModes load_summed_modes(const pf_complex *returned, const float *intensity,
                                        int side, int rows) {
    SummedModes sums;
#pragma unroll
    for (int k = 0; k < STRIP; k++) {
        sums.returned[k] = pf_fetch(returned + min(k, rows - 1) * side);
        sums.intensity[k] = __ldg(intensity + min(k, rows - 1) * side);
    }
    return sums;
}

// The object's pixels from which a strip's derivatives are made.
struct Neighbours {
    pf_complex column[STRIP + 4], beside[STRIP][4];

    __device__ Neighbours(const pf_complex *object, int columns, int rows) {
#pragma unroll
        for (int i = 0; i < STRIP + 4; i++)
            column[i] = pf_fetch(object + min(i - 2, rows + 1) * columns);
#pragma unroll
        for (int k = 0; k < STRIP; k++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                beside[k][i] =
                    pf_fetch(object + min(k, rows - 1) * columns + (i < 2 ? i - 2 : i - 1));
    }
};

PF_DEVICE void add_position_terms(const Neighbours &object, const SummedModes &modes, int rows,
                                  float (&sums)[PF_POSITION_TERMS]) {
#pragma unroll
    for (int k = 0; k < STRIP; k++) {
        const pf_complex *column = object.column + k, *row = object.beside[k];
        float terms[PF_POSITION_TERMS];
        pf_position_terms(column[2], pf_difference(column[0], column[1], column[3], column[4]),
                          pf_difference(row[0], row[1], row[2], row[3]),
                          k < rows ? modes.returned[k] : pf_complex{},
                          k < rows ? modes.intensity[k] : 0, terms);
#pragma unroll
        for (int i = 0; i < PF_POSITION_TERMS; i++)
            sums[i] += terms[i];
    }
}

template <bool AreModesSummed>
__global__ void __launch_bounds__(FRAME_WARPS *WARP, 2)
    sum_by_position(const __grid_constant__ pf_task task, pf_frame_terms request,
                    const float *intensities) {
    const pf_model &model = task.model;
    int rim = pf_unsummed_rim(PF_BY_POSITION);
    if (AreModesSummed && model.table.entries)
        intensities += model.table.entries[task.block.first + blockIdx.x] * pf_area(&model);
    float sums[PF_POSITION_TERMS] = {};
    for (int mode = 0; mode < model.object_modes; mode++) {
        pf_row first = pf_row_at(&task, blockIdx.x, mode, 0);
        for_each_strip({rim, model.side - rim}, [&](int y, int x, int rows) {
            int start = y * model.side;
            pf_row top{first.probe + start, first.object + y * model.columns, first.wave + start};
            SummedModes modes = AreModesSummed
                                    ? load_summed_modes(task.block.waves + top.wave + x,
                                                        intensities + start + x, model.side, rows)
                                    : sum_modes(task, top, x, rows);
            Neighbours object(model.object + top.object + x, static_cast<int>(model.columns), rows);
            add_position_terms(object, modes, rows, sums);
        });
    }
    leave_sums(task, request, 0, blockIdx.x, sums);
}

} // namespace

void pf_cuda_finish_frames(pf_plan *plan, const pf_task *task, const float *partials, pf_range rows,
                           int terms, int warps) {
    launch(plan->device, finish_frames,
           {blocks_for(task->block.count, 1), blocks_for(pf_length(rows), 1)},
           FINISHING_WARPS * WARP, 0, *task, partials, rows, terms, warps);
}

void pf_cuda_sum_by_position(pf_plan *plan, const pf_task *task, pf_frame_terms request,
                             const float *intensities) {
    launch(plan->device, intensities ? sum_by_position<true> : sum_by_position<false>,
           blocks_for(task->block.count, 1), FRAME_WARPS * WARP, 0, *task, request, intensities);
}

void pf_cuda_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request) {
    unsigned frames = blocks_for(task->block.count, 1);
    if (request.kind == PF_BY_POSITION)
        pf_cuda_sum_by_position(plan, task, request, nullptr);
    else if (request.kind == PF_BY_WEIGHT)
        launch(plan->device, sum_by_weight,
               {blocks_for(task->model.variation.planes, PLANES), frames}, FRAME_WARPS * WARP, 0,
               *task, request);
    else
        dispatch<PF_BY_POWER, PF_BY_COUNTS>(plan->device, "sum over a frame", request.kind,
                                            [&](auto kind) {
                                                launch(plan->device, sum_frames<kind()>, frames,
                                                       FRAME_WARPS * WARP, 0, *task, request);
                                            });
}

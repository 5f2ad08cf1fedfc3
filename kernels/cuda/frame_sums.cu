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
        double sum = block_sum(sums[i], threadIdx.x, of_warps[i]);
        if (threadIdx.x == 0 && i < wanted)
            pf_leave_frame_term(&task, request, first + i, frame, sum);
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

// The probe's modes are added up first, as they share the object's derivatives.
PF_DEVICE void add_position_terms(const pf_task &task, pf_row top, int64_t to_later_modes, int x,
                                  int rows, float (&sums)[PF_POSITION_TERMS]) {
    const pf_model &model = task.model;
    const pf_complex *probe = model.probe + top.probe + x, *wave = task.block.waves + top.wave + x;
    int64_t area = pf_area(&model);
    pf_complex returned[STRIP] = {};
    float intensity[STRIP] = {};
#pragma unroll 1
    for (int mode = 0; mode < model.probe_modes;
         probe += area + (mode++ ? 0 : to_later_modes), wave += model.object_modes * area)
#pragma unroll
        for (int k = 0; k < STRIP; k++) {
            int offset = min(k, rows - 1) * model.side;
            pf_complex light = pf_fetch(probe + offset);
            returned[k] = add_conj_product(returned[k], light, pf_fetch(wave + offset));
            intensity[k] = add_norm(intensity[k], light);
        }
    const pf_complex *object = model.object + top.object + x;
    int columns = static_cast<int>(model.columns);
    pf_complex column[STRIP + 4];
#pragma unroll
    for (int i = 0; i < STRIP + 4; i++)
        column[i] = pf_fetch(object + min(i - 2, rows + 1) * columns);
#pragma unroll
    for (int k = 0; k < STRIP; k++) {
        float terms[PF_POSITION_TERMS];
        pf_position_terms(
            column[k + 2], pf_difference(column[k], column[k + 1], column[k + 3], column[k + 4]),
            pf_derivative(object + min(k, rows - 1) * columns, 1),
            k < rows ? returned[k] : pf_complex{}, k < rows ? intensity[k] : 0, terms);
#pragma unroll
        for (int i = 0; i < PF_POSITION_TERMS; i++)
            sums[i] += terms[i];
    }
}

__global__ void __launch_bounds__(FRAME_WARPS *WARP, 2)
    sum_by_position(const __grid_constant__ pf_task task, pf_frame_terms request) {
    int rim = pf_unsummed_rim(PF_BY_POSITION);
    int64_t to_later_modes =
        task.model.shared_modes
            ? (task.model.shared_modes - int64_t{blockIdx.x}) * pf_area(&task.model)
            : 0;
    float sums[PF_POSITION_TERMS] = {};
    for (int mode = 0; mode < task.model.object_modes; mode++) {
        pf_row first = pf_row_at(&task, blockIdx.x, mode, 0);
        for_each_strip({rim, task.model.side - rim}, [&](int y, int x, int rows) {
            int start = y * task.model.side;
            add_position_terms(
                task,
                {first.probe + start, first.object + y * task.model.columns, first.wave + start},
                to_later_modes, x, rows, sums);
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

void pf_cuda_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request) {
    unsigned frames = blocks_for(task->block.count, 1);
    if (request.kind == PF_BY_POSITION)
        launch(plan->device, sum_by_position, frames, FRAME_WARPS * WARP, 0, *task, request);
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

// Sums over frames, without atomics: each thread owns its pixels, and adds their frames in order.
#include "kernels/cuda/sums.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/frame_terms.h"
#include <stdlib.h>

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

// ---- The object: a block owns a tile, and gathers the frames that touch it ----

constexpr int TILE_WARPS = 4, TILE_THREADS = TILE_WARPS * WARP;

// A frame that touches the tile: its index in the block, that of its probe in a stack or table, and
// the tile's first pixel within it.
struct __align__(16) Hit {
    int frame, probe, y, x;
};

// Lists those of the next TILE_THREADS frames that touch the tile, in order.
PF_DEVICE int find_hits(const pf_task &task, pf_range frames, int64_t top, int64_t left, int rows,
                        Hit (&hits)[TILE_THREADS]) {
    const pf_model &model = task.model;
    int64_t frame = PF_MIN(frames.begin + threadIdx.x, frames.end - 1);
    pf_corner corner = model.corners[frame];
    int in_block = static_cast<int>(frame - task.block.first);
    int probe = model.table.entries  ? model.table.entries[frame]
                : model.probe_stride ? in_block
                                     : 0;
    Hit hit{in_block, probe, static_cast<int>(top - corner.y), static_cast<int>(left - corner.x)};
    bool touches = hit.x > -WARP && hit.x < model.side && hit.y > -rows && hit.y < model.side;
    return list_hits(frames.begin + threadIdx.x < frames.end && touches, hit, hits);
}

// A thread has THREAD_ROWS pixels, and loads LOADS_AT_ONCE waves for each before it adds them. The
// bits of the sums depend on neither.
template <int THREAD_ROWS, int LOADS_AT_ONCE>
__global__ void __launch_bounds__(TILE_THREADS)
    add_to_object(const __grid_constant__ pf_task task, pf_object_sum target, int tiles_across) {
    constexpr int TILE_ROWS = TILE_WARPS * THREAD_ROWS;
    __shared__ Hit hits[TILE_THREADS];
    const pf_model &model = task.model;
    int64_t top = task.block.rows.begin + int64_t{blockIdx.x / tiles_across} * TILE_ROWS;
    int64_t left = int64_t{blockIdx.x % tiles_across} * WARP;
    int dy = threadIdx.x / WARP * THREAD_ROWS, dx = threadIdx.x % WARP, side = model.side;
    int64_t area = pf_area(&model), wave_step = model.object_modes * area;
    int64_t probe_size = model.probe_modes * area, frame_size = model.probe_modes * wave_step;
    int64_t flat = (top + dy) * model.columns + left + dx;
    pf_complex *out = target.sum + blockIdx.y * model.rows * model.columns + flat;
    const pf_complex *waves = task.block.waves + blockIdx.y * area;
    bool adds_illumination = target.illumination && blockIdx.y == 0, inside[THREAD_ROWS],
         touched = false;

    pf_complex sum[THREAD_ROWS];
    float illumination[THREAD_ROWS];
    pf_range frames = pf_frames_on_rows(&task, top, TILE_ROWS);
    for (; frames.begin < frames.end; frames.begin += TILE_THREADS) {
        int count = find_hits(task, frames, top, left, TILE_ROWS, hits);
        if (count && !touched) {
            touched = true;
#pragma unroll
            for (int row = 0; row < THREAD_ROWS; row++) {
                inside[row] = top + dy + row < model.rows && left + dx < model.columns;
                sum[row] = inside[row] ? out[row * model.columns] : pf_make(0, 0);
                illumination[row] = inside[row] && adds_illumination
                                        ? target.illumination[flat + row * model.columns]
                                        : 0;
            }
        }
        // The sum goes frame by frame and mode by mode, with several loads in flight.
        for (int hit = 0, mode = 0; hit < count;) {
            pf_complex probe[LOADS_AT_ONCE][THREAD_ROWS] = {},
                       wave[LOADS_AT_ONCE][THREAD_ROWS] = {};
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++) {
                Hit at = hits[PF_MIN(hit, count - 1)];
                int y = at.y + dy, x = at.x + dx, pixel = y * side + x;
                bool in_frame = hit < count && x >= 0 && x < side;
                const pf_complex *from_probe =
                    model.probe + at.probe * probe_size + (mode * area + pixel);
                const pf_complex *from_wave =
                    waves + at.frame * frame_size + (mode * wave_step + pixel);
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; row++)
                    if (in_frame && y + row >= 0 && y + row < side) {
                        probe[i][row] = pf_fetch(from_probe + row * side);
                        wave[i][row] = pf_fetch(from_wave + row * side);
                    }
                mode = mode + 1 < model.probe_modes ? mode + 1 : 0;
                hit += mode == 0;
            }
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++)
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; row++) {
                    sum[row] = add_conj_product(sum[row], probe[i][row], wave[i][row]);
                    illumination[row] = add_norm(illumination[row], probe[i][row]);
                }
        }
    }
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; row++)
        if (touched && inside[row]) {
            out[row * model.columns] = sum[row];
            if (adds_illumination)
                target.illumination[flat + row * model.columns] = illumination[row];
        }
}

// ---- The probe: a thread owns a few pixels of a few modes, in one partial sum ----

constexpr int PIXEL_THREADS = 128, THREAD_PIXELS = 2;

struct __align__(16) FrameStarts {
    const pf_complex *patch, *waves;
};

// The block's frames that add to one partial sum. With a table, those sums are its entries'.
struct Members {
    const int64_t *listed = nullptr;
    int64_t first, step, count;

    __device__ Members(const pf_task &task, int partial, int partials) {
        const pf_probe_table &table = task.model.table;
        int64_t end = task.block.first + task.block.count;
        if (table.count) {
            pf_range all = {table.starts[partial], table.starts[partial + 1]};
            first = first_from(table.members, all, task.block.first);
            count = first_from(table.members, all, end) - first;
            listed = table.members;
        } else {
            first = task.block.first +
                    pf_wrap(partial - task.block.first - task.model.skipped, partials);
            count = pf_ceil_div(end - first, step = partials);
        }
    }

    // The first of those places in a rising list that has at least that frame.
    PF_DEVICE int64_t first_from(const int64_t *list, pf_range places, int64_t frame) {
        while (places.begin < places.end) {
            int64_t middle = (places.begin + places.end) >> 1;
            if (list[middle] < frame)
                places.begin = middle + 1;
            else
                places.end = middle;
        }
        return places.begin;
    }

    __device__ int64_t operator[](int64_t i) const {
        return listed ? listed[first + i] : first + i * step;
    }
};

template <int Modes>
struct ProbeSums {
    pf_complex sum[THREAD_PIXELS][Modes];
    float illumination[THREAD_PIXELS];
    // Where the pixels are in a patch, and in each mode's wave.
    int64_t in_object[THREAD_PIXELS], in_waves[THREAD_PIXELS][Modes];

    template <int Frames>
    __device__ void add(const FrameStarts *frames) {
        pf_complex object[Frames][THREAD_PIXELS], wave[Frames][THREAD_PIXELS][Modes];
#pragma unroll
        for (int at = 0; at < Frames * THREAD_PIXELS; at++) {
            int frame = at / THREAD_PIXELS, i = at % THREAD_PIXELS;
            object[frame][i] = pf_fetch(frames[frame].patch + in_object[i]);
#pragma unroll
            for (int k = 0; k < Modes; k++)
                wave[frame][i][k] = pf_fetch(frames[frame].waves + in_waves[i][k]);
        }
#pragma unroll
        for (int at = 0; at < Frames * THREAD_PIXELS; at++) {
            int frame = at / THREAD_PIXELS, i = at % THREAD_PIXELS;
            illumination[i] = add_norm(illumination[i], object[frame][i]);
#pragma unroll
            for (int k = 0; k < Modes; k++)
                sum[i][k] = add_conj_product(sum[i][k], object[frame][i], wave[frame][i][k]);
        }
    }
};

// A thread's pixels and modes beyond the last repeat the last, and are not stored.
template <int Modes>
__global__ void __launch_bounds__(PIXEL_THREADS)
    add_to_probe(const __grid_constant__ pf_task task, pf_complex *sums, float *illuminations) {
    constexpr int FRAMES = PF_MAX(4 / Modes, 1);
    __shared__ FrameStarts frames[PIXEL_THREADS];
    const pf_model &model = task.model;
    int area = static_cast<int>(pf_area(&model)), object_modes = model.object_modes;
    int object_mode = blockIdx.z % object_modes, probe_partials = gridDim.z / object_modes,
        first_mode = blockIdx.y * Modes;
    int first_pixel = blockIdx.x * THREAD_PIXELS * PIXEL_THREADS + threadIdx.x;
    sums += (int64_t{blockIdx.z} * model.probe_modes + first_mode) * area + first_pixel;
    illuminations += int64_t{blockIdx.z} * area + first_pixel;
    auto owns = [&](int i, int k) {
        return first_pixel + i * PIXEL_THREADS < area && first_mode + k < model.probe_modes;
    };
    ProbeSums<Modes> own;
#pragma unroll
    for (int i = 0; i < THREAD_PIXELS; i++) {
        int pixel = min(first_pixel + i * PIXEL_THREADS, area - 1);
        own.in_object[i] = pixel / model.side * model.columns + pixel % model.side;
        own.illumination[i] = owns(i, 0) && first_mode == 0 ? illuminations[i * PIXEL_THREADS] : 0;
#pragma unroll
        for (int k = 0; k < Modes; k++) {
            own.in_waves[i][k] =
                int64_t{min(first_mode + k, model.probe_modes - 1) * object_modes + object_mode} *
                    area +
                pixel;
            own.sum[i][k] =
                owns(i, k) ? sums[int64_t{k} * area + i * PIXEL_THREADS] : pf_make(0, 0);
        }
    }

    Members members(task, blockIdx.z / object_modes, probe_partials);
    for (int64_t first = 0; first < members.count; first += PIXEL_THREADS) {
        int count = static_cast<int>(PF_MIN(members.count - first, PIXEL_THREADS));
        __syncthreads();
        if (threadIdx.x < count) {
            int64_t frame = members[first + threadIdx.x];
            pf_corner corner = model.corners[frame];
            frames[threadIdx.x] = {
                model.object + (object_mode * model.rows + corner.y) * model.columns + corner.x,
                task.block.waves + (frame - task.block.first) * pf_modes(&model) * area};
        }
        __syncthreads();
        int done = 0;
        for (; done + FRAMES <= count; done += FRAMES)
            own.template add<FRAMES>(frames + done);
        for (; done < count; done++)
            own.template add<1>(frames + done);
    }
#pragma unroll
    for (int i = 0; i < THREAD_PIXELS; i++) {
        if (owns(i, 0) && first_mode == 0)
            illuminations[i * PIXEL_THREADS] = own.illumination[i];
#pragma unroll
        for (int k = 0; k < Modes; k++)
            if (owns(i, k))
                sums[int64_t{k} * area + i * PIXEL_THREADS] = own.sum[i][k];
    }
}

// A thread takes one pixel of one probe mode of one frame.
__global__ void __launch_bounds__(PIXEL_THREADS)
    store_probe_terms(const __grid_constant__ pf_task task, pf_complex *terms) {
    const pf_model &model = task.model;
    int64_t pixel = int64_t{blockIdx.x} * PIXEL_THREADS + threadIdx.x;
    if (pixel >= pf_area(&model))
        return;
    int y = static_cast<int>(pixel / model.side), x = static_cast<int>(pixel % model.side);
    pf_complex sum = pf_make(0, 0);
    pf_row row = {};
    for (int mode = 0; mode < model.object_modes; mode++) {
        row = pf_row_at(&task, blockIdx.y, blockIdx.z * model.object_modes + mode, y);
        sum = add_conj_product(sum, pf_fetch(model.object + row.object + x),
                               pf_fetch(task.block.waves + row.wave + x));
    }
    terms[row.probe + x] = sum;
}

constexpr int FRAME_WARPS = 8;

// A block takes one frame, and each of its warps a row at a time.
template <pf_frame_terms_kind Kind>
__global__ void __launch_bounds__(FRAME_WARPS *WARP)
    sum_frames(const __grid_constant__ pf_task task, pf_frame_terms request) {
    constexpr int TERMS = PF_FRAME_TERMS(Kind);
    __shared__ double of_warps[TERMS][FRAME_WARPS];
    int rim = pf_unsummed_rim(Kind), end = task.model.side - rim, thread = threadIdx.x;
    float sums[TERMS] = {};
    for (int mode = 0; mode < pf_summed_modes(Kind, &task.model); mode++)
        for (int y = rim + thread / WARP; y < end; y += FRAME_WARPS) {
            pf_row row = pf_row_at(&task, blockIdx.x, mode, y);
            for (int x = rim + thread % WARP; x < end; x += WARP) {
                float terms[PF_MAX_TERMS];
                pf_frame_terms_at(Kind, &task, blockIdx.x, row, y, x, terms);
#pragma unroll
                for (int i = 0; i < TERMS; i++)
                    sums[i] += terms[i];
            }
        }
#pragma unroll
    for (int i = 0; i < TERMS; i++) {
        double sum = block_sum(sums[i], thread, of_warps[i]);
        if (thread == 0)
            pf_leave_frame_term(&task, request, i, blockIdx.x, sum);
    }
}

// Adds up the probe's partial sums, and resets them to 0.
__global__ void take_partials(float *parts, int probe_partials, int64_t count, float *out) {
    int64_t i = int64_t{blockIdx.x} * PIXEL_THREADS + threadIdx.x;
    if (i >= count)
        return;
    double sum = 0;
#pragma unroll 8
    for (int partial = 0; partial < probe_partials; partial++)
        sum += parts[partial * count + i];
    for (int partial = 0; partial < probe_partials; partial++)
        parts[partial * count + i] = 0;
    out[i] = static_cast<float>(sum);
}

} // namespace

void pf_cuda_finish_frames(pf_plan *plan, const pf_task *task, const float *partials, pf_range rows,
                           int terms, int warps) {
    launch(plan->device, finish_frames,
           {blocks_for(task->block.count, 1), blocks_for(pf_length(rows), 1)},
           FINISHING_WARPS * WARP, 0, *task, partials, rows, terms, warps);
}

void pf_cuda_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum) {
    unsigned across = blocks_for(task->model.columns, WARP);
    auto run = [&](auto kernel, int thread_rows) {
        dim3 grid(across * blocks_for(pf_length(task->block.rows), TILE_WARPS * thread_rows),
                  task->model.object_modes);
        launch(plan->device, kernel, grid, TILE_THREADS, 0, *task, sum, static_cast<int>(across));
    };
    // A dense scan has a small object, so each of its few threads must have more loads under way.
    constexpr int64_t FILLING_PIXELS = 4096; // for each processor
    int k = getenv("K_OBJ") ? atoi(getenv("K_OBJ")) : 0;
    if (k == 3)
        run(add_to_object<4, 2>, 4);
    else if (k == 4)
        run(add_to_object<4, 4>, 4);
    else if (k == 5)
        run(add_to_object<2, 8>, 2);
    else if (k ? k == 1
               : pf_length(task->block.rows) * task->model.columns <
                     FILLING_PIXELS * plan->device->processors)
        run(add_to_object<1, 16>, 1);
    else
        run(add_to_object<2, 4>, 2);
}

void pf_cuda_add_to_probe(pf_plan *plan, const pf_task *task) {
    const pf_probe_table &table = task->model.table;
    int modes = task->model.probe_modes;
    int groups = static_cast<int>(blocks_for(modes, 5));
    dispatch<1, 2, 3, 4, 5>(
        plan->device, "probe sum for a mode count of", static_cast<int>(blocks_for(modes, groups)),
        [&](auto together) {
            dim3 grid(blocks_for(pf_area(&task->model), THREAD_PIXELS * PIXEL_THREADS),
                      blocks_for(modes, together()),
                      table.count ? table.count : plan->probe_partials * task->model.object_modes);
            launch(plan->device, add_to_probe<together()>, grid, PIXEL_THREADS, 0, *task,
                   table.count ? table.sums : plan->partial_probe_sums,
                   table.count ? table.illuminations : plan->partial_illuminations);
        });
}

void pf_cuda_store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms) {
    dim3 grid(blocks_for(pf_area(&task->model), PIXEL_THREADS), blocks_for(task->block.count, 1),
              task->model.probe_modes);
    launch(plan->device, store_probe_terms, grid, PIXEL_THREADS, 0, *task, terms);
}

void pf_cuda_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request) {
    dispatch<PF_BY_POSITION, PF_BY_WEIGHT, PF_BY_POWER, PF_BY_COUNTS>(
        plan->device, "sum over a frame", request.kind, [&](auto kind) {
            launch(plan->device, sum_frames<kind()>, blocks_for(task->block.count, 1),
                   FRAME_WARPS * WARP, 0, *task, request);
        });
}

void pf_cuda_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination) {
    int64_t area = int64_t{plan->spec.side} * plan->spec.side,
            floats = 2 * area * plan->spec.probe_modes;
    int probe_partials = plan->probe_partials * plan->spec.object_modes;
    launch(plan->device, take_partials, blocks_for(floats, PIXEL_THREADS), PIXEL_THREADS, 0,
           reinterpret_cast<float *>(plan->partial_probe_sums), probe_partials, floats,
           reinterpret_cast<float *>(sum));
    launch(plan->device, take_partials, blocks_for(area, PIXEL_THREADS), PIXEL_THREADS, 0,
           plan->partial_illuminations, probe_partials, area, illumination);
}

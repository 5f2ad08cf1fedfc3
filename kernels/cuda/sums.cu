// Sums over frames, without atomics: each thread owns its pixels, and adds their frames in order.
#include "kernels/cuda/launch.cuh"

namespace {

// One warp for each term of each frame.
__global__ void finish_frames(const __grid_constant__ pf_task task, const float *partials,
                              pf_range rows, int terms, int warps) {
    int64_t frame = blockIdx.x;
    const float *parts = partials + (frame * terms + threadIdx.y) * warps;
    double sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < warps; i += WARP)
        sum += parts[i];
    sum = warp_sum(sum);
    if (threadIdx.x == 0)
        *pf_frame_sum(&task, static_cast<int>(rows.begin + threadIdx.y), frame) = sum;
}

// Spelt out, so that a frame rounds alike wherever it falls in an unrolled loop.
PF_DEVICE pf_complex add_conj_product(pf_complex sum, pf_complex a, pf_complex b) {
    return pf_make(fmaf(a.re, b.re, fmaf(a.im, b.im, sum.re)),
                   fmaf(a.re, b.im, fmaf(-a.im, b.re, sum.im)));
}

PF_DEVICE float add_norm(float sum, pf_complex a) {
    return fmaf(a.re, a.re, fmaf(a.im, a.im, sum));
}

// ---- The object: a block owns a tile, and gathers the frames that touch it ----

constexpr int TILE_WARPS = 4, THREAD_ROWS = 2, TILE_ROWS = TILE_WARPS * THREAD_ROWS;
constexpr int TILE_THREADS = TILE_WARPS * WARP, LOADS_AT_ONCE = 4;

// A frame that touches the tile: where its waves start, and the tile's first pixel within it.
struct __align__(16) Hit {
    int64_t wave;
    int y, x;
};

// Lists those of the next TILE_THREADS frames that touch the tile's columns, in order.
PF_DEVICE int find_hits(const pf_task &task, pf_range frames, int64_t top, int64_t left,
                        Hit *hits) {
    __shared__ int found_by[TILE_WARPS];
    const pf_model &model = task.model;
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, before = 0, count = 0;
    int64_t frame = frames.begin + threadIdx.x;
    pf_corner corner = model.corners[PF_MIN(frame, frames.end - 1)];
    int y = static_cast<int>(top - corner.y), x = static_cast<int>(left - corner.x);
    bool touches = frame < frames.end && x > -WARP && x < model.side;
    unsigned votes = __ballot_sync(~0U, touches);
    if (lane == 0)
        found_by[warp] = __popc(votes);
    __syncthreads();
    for (int other = 0; other < TILE_WARPS; other++) {
        before += other < warp ? found_by[other] : 0;
        count += found_by[other];
    }
    if (touches)
        hits[before + __popc(votes & ((1U << lane) - 1))] = {
            (frame - task.block.first) * pf_modes(&model) * pf_area(&model), y, x};
    __syncthreads();
    return count;
}

__global__ void __launch_bounds__(TILE_THREADS)
    add_to_object(const __grid_constant__ pf_task task, pf_object_sum target, int tiles_across) {
    __shared__ Hit hits[TILE_THREADS];
    const pf_model &model = task.model;
    int64_t top = task.block.rows.begin + int64_t{blockIdx.x / tiles_across} * TILE_ROWS;
    int64_t left = int64_t{blockIdx.x % tiles_across} * WARP, area = pf_area(&model);
    int dy = threadIdx.x / WARP * THREAD_ROWS, dx = threadIdx.x % WARP, side = model.side;
    int64_t flat = (top + dy) * model.columns + left + dx;
    pf_complex *out = target.sum + blockIdx.y * model.rows * model.columns + flat;
    const pf_complex *waves = task.block.waves + blockIdx.y * area;
    bool weighs = target.weight && blockIdx.y == 0, inside[THREAD_ROWS], touched = false;

    pf_complex sum[THREAD_ROWS];
    float weight[THREAD_ROWS];
    pf_range frames = pf_overlap({model.row_starts[PF_MAX(top - side + 1, 0)],
                                  model.row_starts[PF_MIN(top + TILE_ROWS, model.rows)]},
                                 {task.block.first, task.block.first + task.block.count});
    for (; frames.begin < frames.end; frames.begin += TILE_THREADS) {
        int count = find_hits(task, frames, top, left, hits);
        if (count && !touched) {
            touched = true;
#pragma unroll
            for (int row = 0; row < THREAD_ROWS; row++) {
                inside[row] = top + dy + row < model.rows && left + dx < model.columns;
                sum[row] = inside[row] ? out[row * model.columns] : pf_make(0, 0);
                weight[row] = inside[row] && weighs ? target.weight[flat + row * model.columns] : 0;
            }
        }
        // Frame by frame and mode by mode, with several loads under way.
        for (int hit = 0, mode = 0; hit < count;) {
            pf_complex probe[LOADS_AT_ONCE][THREAD_ROWS] = {},
                       wave[LOADS_AT_ONCE][THREAD_ROWS] = {};
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++) {
                Hit at = hits[PF_MIN(hit, count - 1)];
                int y = at.y + dy, x = at.x + dx, pixel = y * side + x;
                bool lit = hit < count && x >= 0 && x < side;
                const pf_complex *from_probe = model.probe + mode * area + pixel;
                const pf_complex *from_wave =
                    waves + at.wave + mode * model.object_modes * area + pixel;
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; row++)
                    if (lit && y + row >= 0 && y + row < side) {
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
                    weight[row] = add_norm(weight[row], probe[i][row]);
                }
        }
    }
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; row++)
        if (touched && inside[row]) {
            out[row * model.columns] = sum[row];
            if (weighs)
                target.weight[flat + row * model.columns] = weight[row];
        }
}

// ---- The probe: a thread owns a pixel of some modes in one lane ----

constexpr int PIXEL_THREADS = 256;

template <int Modes>
__global__ void __launch_bounds__(PIXEL_THREADS)
    add_to_probe(const __grid_constant__ pf_task task, pf_complex *sums, float *weights) {
    constexpr int FRAMES = 8 / Modes;
    const pf_model &model = task.model;
    int64_t area = pf_area(&model), end = task.block.first + task.block.count;
    int pixel = blockIdx.x * PIXEL_THREADS + threadIdx.x, lane = blockIdx.z, lanes = gridDim.z;
    int first_mode = blockIdx.y * Modes, modes = PF_MIN(Modes, model.probe_modes - first_mode);
    if (pixel >= area)
        return;
    sums += (int64_t{lane} * model.probe_modes + first_mode) * area + pixel;
    weights += lane * area + pixel;
    pf_complex sum[Modes];
    float weight = first_mode == 0 ? *weights : 0;
#pragma unroll
    for (int k = 0; k < Modes; k++)
        sum[k] = k < modes ? sums[k * area] : pf_make(0, 0);

    const pf_complex *objects =
        model.object + pixel / model.side * model.columns + pixel % model.side;
    const pf_complex *waves = task.block.waves + first_mode * model.object_modes * area + pixel;
    int64_t frame = task.block.first + pf_wrap(lane - task.block.first, lanes);
    for (int layer = 0; frame < end;) {
        pf_complex object[FRAMES] = {}, wave[FRAMES][Modes] = {};
#pragma unroll
        for (int i = 0; i < FRAMES; i++) {
            pf_corner corner = model.corners[PF_MIN(frame, end - 1)];
            int64_t plane = (frame - task.block.first) * pf_modes(&model) + layer;
            if (frame < end)
                object[i] =
                    pf_fetch(objects + (layer * model.rows + corner.y) * model.columns + corner.x);
#pragma unroll
            for (int k = 0; k < Modes; k++)
                if (frame < end && k < modes)
                    wave[i][k] = pf_fetch(waves + (plane + k * model.object_modes) * area);
            layer = layer + 1 < model.object_modes ? layer + 1 : 0;
            frame += layer == 0 ? lanes : 0;
        }
#pragma unroll
        for (int i = 0; i < FRAMES; i++) {
            weight = add_norm(weight, object[i]);
#pragma unroll
            for (int k = 0; k < Modes; k++)
                sum[k] = add_conj_product(sum[k], object[i], wave[i][k]);
        }
    }
#pragma unroll
    for (int k = 0; k < Modes; k++)
        if (k < modes)
            sums[k * area] = sum[k];
    if (first_mode == 0)
        *weights = weight;
}

// Adds up the lanes, and empties them.
__global__ void take_lanes(float *parts, int lanes, int64_t count, float *out) {
    int64_t i = int64_t{blockIdx.x} * PIXEL_THREADS + threadIdx.x;
    if (i >= count)
        return;
    double sum = 0;
#pragma unroll 8
    for (int lane = 0; lane < lanes; lane++)
        sum += parts[lane * count + i];
    for (int lane = 0; lane < lanes; lane++)
        parts[lane * count + i] = 0;
    out[i] = static_cast<float>(sum);
}

} // namespace

void pf_cuda_finish_frames(pf_plan *plan, const pf_task *task, const float *partials, pf_range rows,
                           int terms, int warps) {
    launch(plan->device, finish_frames, blocks_for(task->block.count, 1),
           {WARP, blocks_for(pf_length(rows), 1)}, 0, *task, partials, rows, terms, warps);
}

void pf_cuda_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum) {
    unsigned across = blocks_for(task->model.columns, WARP);
    dim3 grid(across * blocks_for(pf_length(task->block.rows), TILE_ROWS),
              task->model.object_modes);
    launch(plan->device, add_to_object, grid, TILE_THREADS, 0, *task, sum,
           static_cast<int>(across));
}

void pf_cuda_add_to_probe(pf_plan *plan, const pf_task *task) {
    int modes = task->model.probe_modes;
    with_constant<1, 2, 4>(modes <= 2 ? modes : 4, [&](auto together) {
        dim3 grid(blocks_for(pf_area(&task->model), PIXEL_THREADS), blocks_for(modes, together()),
                  plan->lanes);
        launch(plan->device, add_to_probe<together()>, grid, PIXEL_THREADS, 0, *task,
               plan->lane_sums, plan->lane_weights);
    });
}

void pf_cuda_take_probe_sum(pf_plan *plan, pf_complex *sum, float *weight) {
    int64_t area = int64_t{plan->spec.side} * plan->spec.side,
            floats = 2 * area * plan->spec.probe_modes;
    launch(plan->device, take_lanes, blocks_for(floats, PIXEL_THREADS), PIXEL_THREADS, 0,
           reinterpret_cast<float *>(plan->lane_sums), plan->lanes, floats,
           reinterpret_cast<float *>(sum));
    launch(plan->device, take_lanes, blocks_for(area, PIXEL_THREADS), PIXEL_THREADS, 0,
           plan->lane_weights, plan->lanes, area, weight);
}

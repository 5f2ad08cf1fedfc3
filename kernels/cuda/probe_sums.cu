// The sums have no atomics: a thread owns a few pixels of a few modes in one of several partial
// sums, and adds that one's frames in their order.
#include "kernels/cuda/probe_sums.h"

#include "kernels/cuda/probe_sums.cuh"

namespace {

constexpr int PIXEL_THREADS = 128, THREAD_PIXELS = 2, MIN_FRAMES_PER_PARTIAL = 64;

// The blocks that a processor has registers for, if a thread takes so many modes.
constexpr __host__ __device__ int blocks_with(int modes) {
    return modes > 2 ? 4 : modes > 1 ? 6 : 8;
}

struct __align__(16) FrameStarts {
    const pf_complex *patch, *waves;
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

// A thread's pixels and modes beyond the last repeat the last, and are not stored. Unless it
// is told the number of blocks, the compiler saves registers by mixing the loads with the sums.
template <int Modes>
__global__ void __launch_bounds__(PIXEL_THREADS, blocks_with(Modes))
    add_to_probe(const __grid_constant__ pf_task task, ProbePartials partials) {
    constexpr int FRAMES = PF_MAX(4 / Modes, 1);
    __shared__ FrameStarts frames[PIXEL_THREADS];
    const pf_model &model = task.model;
    int area = static_cast<int>(pf_area(&model)), object_modes = model.object_modes;
    int object_mode = blockIdx.z % object_modes, partial = blockIdx.z / object_modes,
        first_mode = blockIdx.y * Modes;
    int first_pixel = blockIdx.x * THREAD_PIXELS * PIXEL_THREADS + threadIdx.x;
    pf_complex *sums =
        partials.sums + (int64_t{blockIdx.z} * model.probe_modes + first_mode) * area + first_pixel;
    float *illuminations = partials.illuminations + int64_t{blockIdx.z} * area + first_pixel;
    auto owns = [&](int i, int k) {
        return first_pixel + i * PIXEL_THREADS < area && first_mode + k < model.probe_modes;
    };
    bool has_sums = partial < partials.filled;
    ProbeSums<Modes> own;
#pragma unroll
    for (int i = 0; i < THREAD_PIXELS; i++) {
        int pixel = min(first_pixel + i * PIXEL_THREADS, area - 1);
        own.in_object[i] = pixel / model.side * model.columns + pixel % model.side;
        own.illumination[i] =
            has_sums && owns(i, 0) && first_mode == 0 ? illuminations[i * PIXEL_THREADS] : 0;
#pragma unroll
        for (int k = 0; k < Modes; k++) {
            own.in_waves[i][k] =
                int64_t{min(first_mode + k, model.probe_modes - 1) * object_modes + object_mode} *
                    area +
                pixel;
            own.sum[i][k] = has_sums && owns(i, k) ? sums[int64_t{k} * area + i * PIXEL_THREADS]
                                                   : pf_make(0, 0);
        }
    }

    Members members(task, partial, partials.count);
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

// A thread takes a few pixels of one probe mode of one frame.
constexpr int STORED_PIXELS = 4;

__global__ void __launch_bounds__(PIXEL_THREADS)
    store_probe_terms(const __grid_constant__ pf_task task, pf_complex *terms) {
    const pf_model &model = task.model;
    unsigned area = model.side * model.side,
             first = blockIdx.x * STORED_PIXELS * PIXEL_THREADS + threadIdx.x;
    pf_complex sums[STORED_PIXELS] = {};
    pf_row top = {};
    for (int mode = 0; mode < model.object_modes; mode++) {
        top = pf_row_at(&task, blockIdx.y, blockIdx.z * model.object_modes + mode, 0);
#pragma unroll
        for (int i = 0; i < STORED_PIXELS; i++) {
            unsigned pixel = PF_MIN(first + i * PIXEL_THREADS, area - 1), y = pixel / model.side;
            const pf_complex *object = model.object + top.object + y * (model.columns - model.side);
            sums[i] = add_conj_product(sums[i], pf_fetch(object + pixel),
                                       pf_fetch(task.block.waves + top.wave + pixel));
        }
    }
#pragma unroll
    for (int i = 0; i < STORED_PIXELS; i++)
        if (first + i * PIXEL_THREADS < area)
            terms[top.probe + first + i * PIXEL_THREADS] = sums[i];
}

// Arrays of floats that are `count` long, one after another, and where their total goes.
struct Partials {
    const float *parts;
    float *total;
    int64_t count;
};

// Adds up the partial sums and, in the blocks from `of_sums` on, the illuminations. A thread
// makes so many `Totals`.
template <int Totals>
__global__ void __launch_bounds__(PIXEL_THREADS)
    take_partials(Partials sums, Partials illuminations, unsigned of_sums, int partials) {
    Partials own = blockIdx.x < of_sums ? sums : illuminations;
    int64_t block = blockIdx.x < of_sums ? blockIdx.x : blockIdx.x - of_sums;
    int64_t first = block * Totals * PIXEL_THREADS + threadIdx.x;
    double totals[Totals] = {};
#pragma unroll 8
    for (int partial = 0; partial < partials; partial++)
#pragma unroll
        for (int i = 0; i < Totals; i++)
            totals[i] +=
                own.parts[partial * own.count + PF_MIN(first + i * PIXEL_THREADS, own.count - 1)];
#pragma unroll
    for (int i = 0; i < Totals; i++)
        if (first + i * PIXEL_THREADS < own.count)
            own.total[first + i * PIXEL_THREADS] = static_cast<float>(totals[i]);
}

} // namespace

int pf_cuda_probe_partials(const pf_plan_spec *spec, int processors) {
    int pixels = processors * blocks_with(spec->probe_modes) * PIXEL_THREADS * THREAD_PIXELS;
    int64_t area = PF_MAX(int64_t{spec->side} * spec->side, 1024);
    return static_cast<int>(pf_clamp(pixels / area / spec->object_modes, 1,
                                     PF_MAX(spec->frames / MIN_FRAMES_PER_PARTIAL, 1)));
}

void pf_cuda_add_to_probe(pf_plan *plan, const pf_task *task) {
    ProbePartials partials = fill_probe_partials(plan, task, plan->probe_partials);
    int modes = task->model.probe_modes;
    int groups = static_cast<int>(blocks_for(modes, 5));
    dispatch<1, 2, 3, 4, 5>(
        plan->device, "probe sum for a mode count of", static_cast<int>(blocks_for(modes, groups)),
        [&](auto together) {
            dim3 grid(blocks_for(pf_area(&task->model), THREAD_PIXELS * PIXEL_THREADS),
                      blocks_for(modes, together()), partials.count * task->model.object_modes);
            launch(plan->device, add_to_probe<together()>, grid, PIXEL_THREADS, 0, *task, partials);
        });
}

void pf_cuda_store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms) {
    dim3 grid(blocks_for(pf_area(&task->model), STORED_PIXELS * PIXEL_THREADS),
              blocks_for(task->block.count, 1), task->model.probe_modes);
    launch(plan->device, store_probe_terms, grid, PIXEL_THREADS, 0, *task, terms);
}

void pf_cuda_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination) {
    int64_t area = int64_t{plan->spec.side} * plan->spec.side;
    Partials sums{reinterpret_cast<float *>(plan->partial_probe_sums),
                  reinterpret_cast<float *>(sum), 2 * area * plan->spec.probe_modes};
    int partials = plan->filled_partials * plan->spec.object_modes;
    // With few partial sums, a thread needs several pixels to have loads enough under way.
    int totals = partials < 4 ? 4 : 1;
    unsigned of_sums = blocks_for(sums.count, totals * PIXEL_THREADS);
    launch(plan->device, totals > 1 ? take_partials<4> : take_partials<1>,
           of_sums + blocks_for(area, totals * PIXEL_THREADS), PIXEL_THREADS, 0, sums,
           Partials{plan->partial_illuminations, illumination, area}, of_sums, partials);
    plan->filled_partials = 0;
}

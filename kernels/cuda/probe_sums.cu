// The sums have no atomics: a thread owns a few pixels of a few modes in one of several partial
// sums, and adds that one's frames in their order.
#include "kernels/cuda/probe_sums.h"

#include "kernels/cuda/launch.cuh"

namespace {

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
    bool has_sums = !model.table.count || model.table.has_sums;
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
    float *parts, *total;
    int64_t count;
};

// Adds up the partial sums and then the illuminations, and resets them to 0.
__global__ void take_partials(Partials sums, Partials illuminations, int partials) {
    int64_t i = int64_t{blockIdx.x} * PIXEL_THREADS + threadIdx.x;
    Partials own = i < sums.count ? sums : illuminations;
    i -= i < sums.count ? 0 : sums.count;
    if (i >= own.count)
        return;
    double total = 0;
#pragma unroll 8
    for (int partial = 0; partial < partials; partial++)
        total += own.parts[partial * own.count + i];
    for (int partial = 0; partial < partials; partial++)
        own.parts[partial * own.count + i] = 0;
    own.total[i] = static_cast<float>(total);
}

} // namespace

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

void pf_cuda_store_probe_terms(pf_plan *plan, const pf_task *task, int modes, pf_complex *terms) {
    dim3 grid(blocks_for(pf_area(&task->model), STORED_PIXELS * PIXEL_THREADS),
              blocks_for(task->block.count, 1), modes);
    launch(plan->device, store_probe_terms, grid, PIXEL_THREADS, 0, *task, terms);
}

void pf_cuda_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination) {
    int64_t area = int64_t{plan->spec.side} * plan->spec.side;
    Partials sums{reinterpret_cast<float *>(plan->partial_probe_sums),
                  reinterpret_cast<float *>(sum), 2 * area * plan->spec.probe_modes};
    launch(plan->device, take_partials, blocks_for(sums.count + area, PIXEL_THREADS), PIXEL_THREADS,
           0, sums, Partials{plan->partial_illuminations, illumination, area},
           plan->probe_partials * plan->spec.object_modes);
}

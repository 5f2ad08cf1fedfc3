// The last kernel of the separable route for a gradient, fused with the sum over the probe.
//
// A block owns a few rows of one of the probe's partial sums, with a warp for each mode. It
// transforms those rows back, frame after frame, and keeps their sum in registers.
//
// The gradients by the object and by the positions need only a frame's Σ conj(P) χ over its modes.
// So the block stores just that, in place of the first mode, and their kernels read one plane for
// each frame whatever the number of modes.
#include "kernels/cuda/rows_to_probe.h"

#include "kernels/cuda/object_sums.h"
#include "kernels/cuda/probe_sums.cuh"
#include "kernels/cuda/register_fft.cuh"

namespace {

constexpr int PIXELS = WARP * THREAD_POINTS; // of a frame, that a block owns
constexpr int MAX_MODES = 8, PROCESSOR_WARPS = 16, MIN_FRAMES_PER_PARTIAL = 32;

using Buffer = Exchange<1, true, true>;

// A block's shared memory. It has as many `rows` as the probe has modes.
struct __align__(16) Shared {
    float illumination[PIXELS];
    pf_complex rows[MAX_MODES][Buffer::place(PIXELS)];

    static size_t bytes(int modes) {
        return offsetof(Shared, rows) + modes * sizeof rows[0];
    }
};

template <class Body>
bool with_side(int side, Body body) {
    return with_constant<64, 128, 256, 512>(side, body);
}

// A frame's index in the block of frames, and where its patch begins in the object.
struct Member {
    int frame;
    int64_t patch;

    __device__ Member of_lane(int lane) const {
        return {__shfl_sync(~0U, frame, lane), __shfl_sync(~0U, patch, lane)};
    }
};

PF_DEVICE void store_intensities(const pf_complex *probe, int modes, int area, float *intensities) {
    for (int pixel = 4 * threadIdx.x; pixel < PIXELS; pixel += 4 * blockDim.x) {
        float sums[4] = {};
#pragma unroll 2
        for (int mode = 0; mode < modes; mode++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                sums[i] = add_norm(sums[i], pf_fetch(probe + mode * area + pixel + i));
        *reinterpret_cast<float4 *>(intensities + pixel) = {sums[0], sums[1], sums[2], sums[3]};
    }
}

// A thread takes two pixels at a time.
template <int N>
PF_DEVICE void store_sum_of_modes(const Shared &shared, int modes, pf_complex *out) {
#pragma unroll 2
    for (unsigned pixel = 2 * threadIdx.x; pixel < PIXELS; pixel += 2 * blockDim.x) {
        const pf_complex *first = shared.rows[0] + pixel / N * Buffer::place(N) + pixel % N;
        float4 sum = {};
#pragma unroll 2
        for (int mode = 0; mode < modes; mode++) {
            float4 term = *reinterpret_cast<const float4 *>(first + mode * Buffer::place(PIXELS));
            sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
        }
        __stcs(reinterpret_cast<float4 *>(out + pixel), sum);
    }
}

template <int N>
__global__ void __launch_bounds__(MAX_MODES *WARP, PROCESSOR_WARPS / MAX_MODES)
    rows_to_probe(const __grid_constant__ Work work, const __grid_constant__ ProbePartials partials,
                  float *intensities) {
    constexpr int ROW_THREADS = N / THREAD_POINTS, AREA = N * N;
    extern __shared__ float4 memory[];
    Shared &shared = *reinterpret_cast<Shared *>(memory);
    const pf_task &task = work.task;
    const pf_model &model = task.model;
    int modes = model.probe_modes, partial = blockIdx.y, entry = model.table.count ? partial : 0;
    int mode = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    // The thread's first point: in its row, among the block's pixels, and in a wave.
    int row = lane / ROW_THREADS, t = lane % ROW_THREADS, own = row * N + t;
    int first = blockIdx.x * PIXELS, pixel = first + own;
    const pf_complex *probe = model.probe + int64_t{entry} * modes * AREA;
    const pf_complex *object = model.object + pixel / N * model.columns + t;
    pf_complex *stored_sums = partials.sums + (int64_t{partial} * modes + mode) * AREA + pixel;
    float *stored_illumination = partials.illuminations + int64_t{partial} * AREA + first;
    Buffer exchange{shared.rows[mode] + row * Buffer::place(N)};

    bool has_sums = partial < partials.filled;
    Points sums = {};
    if (has_sums)
        load_points(stored_sums, ROW_THREADS, sums);
    for (int i = threadIdx.x; i < PIXELS; i += blockDim.x)
        shared.illumination[i] = has_sums ? stored_illumination[i] : 0;
    if (partial == entry)
        store_intensities(probe + first, modes, AREA, intensities + int64_t{entry} * AREA + first);

    Members members(task, partial, partials.count);
    for (int64_t done = 0; done < members.count; done += WARP) {
        // Each lane looks up one of the next frames.
        int count = static_cast<int>(PF_MIN(members.count - done, WARP));
        int64_t frame = members[done + min(lane, count - 1)];
        pf_corner corner = model.corners[frame];
        Member looked_up{static_cast<int>(frame - task.block.first),
                         corner.y * model.columns + corner.x};
        for (int i = 0; i < count; i++) {
            Member member = looked_up.of_lane(i);
            pf_complex *waves = work.waves + int64_t{member.frame} * modes * AREA + first;
            Points points;
            load_streaming(waves + mode * AREA + own, ROW_THREADS, points);
            if (N <= 128) { // with longer rows, this only slows the kernel down
                int64_t ahead = looked_up.of_lane(min(i + 1, count - 1)).frame - member.frame;
                prefetch(waves + (ahead * modes + mode) * AREA + lane * THREAD_POINTS);
            }
            __syncthreads(); // the modes of the frame before have now been added
            register_fft<N, INVERSE>(points, t, work.roots, exchange);
            Buffer::sync();
            Points patch;
#pragma unroll
            for (int k = 0; k < THREAD_POINTS; k++)
                patch[k] = pf_fetch(object + member.patch + k * ROW_THREADS);
#pragma unroll
            for (int k = 0; k < THREAD_POINTS; k++) {
                pf_complex light = pf_fetch(probe + mode * AREA + pixel + k * ROW_THREADS);
                exchange.buffer[t + k * ROW_THREADS] = pf_conj_mul(light, points[k]);
                sums[k] = add_conj_product(sums[k], patch[k], points[k]);
            }
            if (mode == 0)
#pragma unroll
                for (int k = 0; k < THREAD_POINTS; k++) {
                    float &illumination = shared.illumination[own + k * ROW_THREADS];
                    illumination = add_norm(illumination, patch[k]);
                }
            __syncthreads();
            store_sum_of_modes<N>(shared, modes, waves);
        }
    }

    store_points(stored_sums, ROW_THREADS, sums);
    for (int i = threadIdx.x; i < PIXELS; i += blockDim.x)
        stored_illumination[i] = shared.illumination[i];
}

} // namespace

// All blocks run at once. More of them would only make more partial sums to store and add.
int pf_cuda_row_partials(const pf_plan_spec *spec, int processors) {
    if (!spec->likelihood || spec->near_field || spec->fusion == PF_NO_FUSION ||
        spec->object_modes > 1 || spec->probe_modes > MAX_MODES ||
        !with_side(spec->side, [](auto) {}))
        return 0;
    int blocks = processors * (PROCESSOR_WARPS / spec->probe_modes);
    return static_cast<int>(pf_clamp(blocks / (spec->side * spec->side / PIXELS), 1,
                                     PF_MAX(spec->frames / MIN_FRAMES_PER_PARTIAL, 1)));
}

bool pf_cuda_rows_go_to_probe(const pf_plan *plan, const pf_task *task) {
    return plan->route == PF_SEPARABLE && plan->row_partials && task->pass.kind == PF_GRADIENT &&
           pf_adds_to_object(&task->pass) && !task->model.probe_stride;
}

void pf_cuda_send_rows_to_probe(pf_plan *plan, const pf_task *task) {
    int modes = task->model.probe_modes;
    ProbePartials partials = fill_probe_partials(plan, task, plan->row_partials);
    with_side(task->model.side, [&](auto side) {
        launch(plan->device, rows_to_probe<side()>,
               {side() * side() / PIXELS, blocks_for(partials.count, 1)}, modes * WARP,
               Shared::bytes(modes), work_in_scratch(plan, task), partials, plan->intensities);
    });
    pf_task summed = *task;
    summed.block.waves = plan->scratch;
    if (task->pass.by_positions)
        pf_cuda_sum_by_position(plan, &summed, {PF_BY_POSITION, PF_SUM_POSITION},
                                plan->intensities);
    pf_cuda_add_summed_modes_to_object(plan, &summed, plan->intensities);
}

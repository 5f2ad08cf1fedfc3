// A pass as one kernel, for frames of one mode that fit in shared memory. A block takes a frame to
// the detector and back, so its wave is read and written only once. A wave of any mode crosses the
// gap between two slices in the same way.
//
// Larger frames and several modes take the separable route. On an H100, spreading them over a
// cluster of blocks is 10 to 25 % slower than that, and taking the modes in turn is no faster: with
// one block on a processor, nothing hides its barriers.
#include "kernels/cuda/route_chip.h"

#include "kernels/cuda/register_fft.cuh"
#include "kernels/gap_pixel.h"

namespace {

template <class Body>
bool with_side(int side, Body body) {
    return with_constant<64, 128>(side, body);
}

// Every thread holds points of one row, and then of one column.
template <int N>
struct Chip {
    static constexpr int ROW_THREADS = N / THREAD_POINTS, THREADS = N * ROW_THREADS,
                         WARPS = THREADS / WARP;
    static constexpr int BLOCKS = 1024 / THREADS; // on each processor
    using RowBuffer = Exchange<1, true, true>;
    static constexpr int PITCH = RowBuffer::place(N);
    using ColumnBuffer = Exchange<PITCH, false, false>;
    // Shared memory holds the frame, and each warp's part of its Fourier error.
    static constexpr int BYTES = N * PITCH * sizeof(pf_complex) + WARPS * sizeof(float);
};

// A frame in the registers of a block, which holds it by rows in the sample's plane and by columns
// after a transform. Point i is then pixel threadIdx.x + i THREADS of the frame.
template <int N>
struct Frame {
    using Shape = Chip<N>;
    static constexpr int ROW_THREADS = Shape::ROW_THREADS, DOWN = ROW_THREADS * Shape::PITCH;

    pf_complex *shared;
    const pf_complex *roots;
    unsigned thread = threadIdx.x;
    unsigned y = thread / ROW_THREADS, in_row = thread % ROW_THREADS, in_column = thread / N;
    typename Shape::RowBuffer row{shared + y * Shape::PITCH};
    typename Shape::ColumnBuffer column{shared + thread % N};

    __device__ int pixel_in_row(int i) const {
        return y * N + in_row + i * ROW_THREADS;
    }

    __device__ void transform(Points &points) const {
        register_fft<N, FORWARD>(points, in_row, roots, row);
        __syncwarp();
        store_points(row.buffer + in_row, ROW_THREADS, points);
        __syncthreads();
        load_points(column.buffer + in_column * Shape::PITCH, DOWN, points);
        register_fft<N, FORWARD>(points, in_column, roots, column);
    }

    __device__ void transform_back(Points &points) const {
        register_fft<N, INVERSE>(points, in_column, roots, column);
        // No barrier is needed, as each thread writes only the places that it has last read.
        store_points(column.buffer + in_column * Shape::PITCH, DOWN, points);
        __syncthreads();
        load_points(row.buffer + in_row, ROW_THREADS, points);
        register_fft<N, INVERSE>(points, in_row, roots, row);
    }
};

// Little else runs on the processor while a block waits for memory, so it fetches ahead: its own
// counts, and the wave of the block that will follow it.
template <int N, pf_pass_kind Kind>
PF_DEVICE void prefetch_inputs(const pf_task &task, int blocks_at_once) {
    int64_t frame = blockIdx.x, next = frame + blocks_at_once;
    prefetch(counts_address(task.block, frame * (N * N) + threadIdx.x * THREAD_POINTS));
    if (Kind == PF_PROJECT && next < task.block.count)
        prefetch(task.block.waves + next * (N * N) + threadIdx.x * THREAD_POINTS);
}

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(Chip<N>::THREADS, Chip<N>::BLOCKS)
    whole_frames(const __grid_constant__ Work work, int blocks_at_once) {
    using Shape = Chip<N>;
    extern __shared__ pf_complex shared[];
    float *errors = reinterpret_cast<float *>(shared + N * Shape::PITCH);
    const pf_task &task = work.task;
    int64_t frame = blockIdx.x;
    unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    Frame<N> held{shared, work.roots};

    Points points;
    load_row<N>(Kind, task, pf_row_in_pass(Kind, &task, frame, 0, held.y), held.in_row, points);
    prefetch_inputs<N, Kind>(task, blocks_at_once);
    held.transform(points);
    auto terms = detect_one_mode<N, Kind>(task, frame, frame * (N * N) + threadIdx.x, points);
    terms.store_partial_sums(work.partials, frame, warp, Shape::WARPS);
    if (!PF_RETURNS(Kind))
        return;
    if (Kind == PF_PROJECT)
        terms.store_partial_sums(errors, 0, warp, Shape::WARPS);

    Frame<N> back{shared, work.roots, thread_index()};
    back.transform_back(points);
    pf_row place = pf_row_in_pass(Kind, &task, frame, 0, back.y);
    if (Kind == PF_GRADIENT) {
        store_streaming(work.waves + place.wave + back.in_row, Shape::ROW_THREADS, points);
        return;
    }
    float error = warp_sum(lane < Shape::WARPS ? errors[lane] : 0.0f);
    Terms<1> change{{update_row<N>(task, place, back.in_row, error, points)}};
    if (task.pass.measures_change) // these sums follow those of the whole batch's Fourier errors
        change.store_partial_sums(work.partials + task.block.count * Shape::WARPS, frame, warp,
                                  Shape::WARPS);
}

// A block takes one wave across a gap.
template <int N, pf_crossing_kind Kind>
__global__ void __launch_bounds__(Chip<N>::THREADS, Chip<N>::BLOCKS)
    cross_gap(const __grid_constant__ Work work, const __grid_constant__ pf_crossing crossing,
              int blocks_at_once) {
    using Shape = Chip<N>;
    extern __shared__ pf_complex shared[];
    const pf_task &task = work.task;
    Frame<N> held{shared, work.roots};
    unsigned modes = task.model.probe_modes;
    pf_row row = pf_row_at(&task, blockIdx.x / modes, blockIdx.x % modes, held.y);

    Points points;
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        points[i] = pf_wave_into_gap(Kind, &task, row, held.in_row + i * Shape::ROW_THREADS);
    if (crossing.removed_q)
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            points[i] = pf_without_q(&crossing, points[i], held.pixel_in_row(i));
    bool is_stack = Kind == PF_RETURNED || task.model.probe_stride;
    if (is_stack && blockIdx.x + blocks_at_once < gridDim.x) {
        int ahead = blocks_at_once * (N * N) + held.in_row * THREAD_POINTS;
        prefetch(pf_streamed_input(Kind, &task, row) + ahead);
        if (Kind == PF_TRANSMITTED_CHANGE)
            prefetch(task.pass.probe_step + row.probe + ahead);
    }
    held.transform(points);
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++) {
        pf_complex factor = pf_fetch(crossing.transfer + threadIdx.x + i * Shape::THREADS);
        points[i] =
            Kind == PF_RETURNED ? pf_conj_mul(factor, points[i]) : pf_mul(factor, points[i]);
    }
    Frame<N> back{shared, work.roots, thread_index()};
    back.transform_back(points);
    if (crossing.restored_q)
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            points[i] = pf_with_q(&crossing, points[i], back.pixel_in_row(i));
    store_streaming(crossing.out + blockIdx.x * int64_t{N * N} + back.pixel_in_row(0),
                    Shape::ROW_THREADS, points);
}

} // namespace

bool pf_cuda_chip_fits(int frame_side, int shared_memory) {
    int64_t bytes = INT64_MAX;
    with_side(frame_side, [&](auto side) { bytes = Chip<side()>::BYTES; });
    return bytes <= shared_memory;
}

void pf_cuda_pass_on_chip(pf_plan *plan, const pf_task *task) {
    Work work = work_in_scratch(plan, task);
    with_side(task->model.side, [&](auto side) {
        constexpr int N = side();
        using Shape = Chip<N>;
        dispatch<PF_PROJECT, PF_MEASURE, PF_GRADIENT>(
            plan->device, "on-chip pass", task->pass.kind, [&](auto kind) {
                launch(plan->device, whole_frames<N, kind()>, blocks_for(task->block.count, 1),
                       Shape::THREADS, Shape::BYTES, work,
                       plan->device->processors * Shape::BLOCKS);
            });
        finish_terms(plan, work, Shape::WARPS);
        work.partials += task->block.count * Shape::WARPS;
        finish_change(plan, work, Shape::WARPS);
    });
}

void pf_cuda_cross_gap_on_chip(pf_plan *plan, const pf_task *task, const pf_crossing *crossing) {
    with_side(task->model.side, [&](auto side) {
        constexpr int N = side();
        dispatch<PF_TRANSMITTED, PF_TRANSMITTED_CHANGE, PF_RETURNED>(
            plan->device, "crossing of a gap", crossing->kind, [&](auto kind) {
                launch(plan->device, cross_gap<N, kind()>,
                       blocks_for(task->block.count * task->model.probe_modes, 1), Chip<N>::THREADS,
                       Chip<N>::BYTES, work_in_scratch(plan, task), *crossing,
                       plan->device->processors * Chip<N>::BLOCKS);
            });
    });
}

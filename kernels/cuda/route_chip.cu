// A pass as one kernel, for frames that fit in shared memory: a block takes a frame to the detector
// and back, so its waves are read and written only once. Modes take turns, in two sweeps: the first
// adds up their intensities, the second transforms them again and brings them back.
#include "kernels/cuda/line_fft.cuh"

namespace {

template <class Body>
bool with_side(int side, Body body) {
    return with_constant<64, 128>(side, body);
}

// Every thread holds points of one row, and then of one column.
template <int N>
struct Chip {
    static constexpr int LINE_THREADS = N / HELD, THREADS = N * LINE_THREADS,
                         WARPS = THREADS / WARP;
    using RowRoom = Exchange<1, true, true>;
    static constexpr int PITCH = RowRoom::place(N);
    using ColumnRoom = Exchange<PITCH, false, false>;

    // The frame, a sum from each warp and, for several modes, an intensity for each pixel.
    static constexpr int bytes(int modes) {
        return N * PITCH * sizeof(pf_complex) + (WARPS + (modes > 1 ? N * N : 0)) * sizeof(float);
    }
};

template <int N>
PF_DEVICE void to_detector(pf_pass_kind kind, const Work &work, int mode, pf_complex *frame,
                           Points &points) {
    using Shape = Chip<N>;
    int y = threadIdx.x / Shape::LINE_THREADS, along_row = threadIdx.x % Shape::LINE_THREADS;
    int x = threadIdx.x % N, along_column = threadIdx.x / N;
    load_row<N>(kind, 0, work.task, pf_row_at(&work.task, blockIdx.x, mode, y), along_row, points);
    __syncthreads(); // the mode before is done with the frame
    line_fft<N, FORWARD>(points, along_row, work.roots,
                         typename Shape::RowRoom{frame + y * Shape::PITCH});
    __syncwarp();
    store_points(frame + y * Shape::PITCH + along_row, Shape::LINE_THREADS, points);
    __syncthreads();
    load_points(frame + along_column * Shape::PITCH + x, Shape::LINE_THREADS * Shape::PITCH,
                points);
    line_fft<N, FORWARD>(points, along_column, work.roots, typename Shape::ColumnRoom{frame + x});
}

template <int N>
PF_DEVICE void from_detector(const Work &work, pf_complex *frame, Points &points) {
    using Shape = Chip<N>;
    int y = threadIdx.x / Shape::LINE_THREADS, along_row = threadIdx.x % Shape::LINE_THREADS;
    int x = threadIdx.x % N, along_column = threadIdx.x / N;
    line_fft<N, INVERSE>(points, along_column, work.roots, typename Shape::ColumnRoom{frame + x});
    // Each thread writes just the places that it has read.
    store_points(frame + along_column * Shape::PITCH + x, Shape::LINE_THREADS * Shape::PITCH,
                 points);
    __syncthreads();
    load_points(frame + y * Shape::PITCH + along_row, Shape::LINE_THREADS, points);
    line_fft<N, INVERSE>(points, along_row, work.roots,
                         typename Shape::RowRoom{frame + y * Shape::PITCH});
}

// Nothing else runs on the processor while a block waits for memory, so it fetches ahead: its own
// counts, and the waves of the mode or the frame that comes next.
template <int N, pf_pass_kind Kind>
PF_DEVICE void fetch_ahead(const pf_task &task, int mode, int blocks_at_once) {
    int64_t frame = blockIdx.x, modes = pf_modes(&task.model);
    int64_t plane = mode + 1 < modes ? frame * modes + mode + 1 : (frame + blocks_at_once) * modes;
    if (Kind == PF_PROJECT && plane < task.block.count * modes) {
        const pf_complex *waves = task.block.waves + plane * (N * N) + threadIdx.x * HELD;
        prefetch(waves);
        prefetch(waves + HELD / 2);
    }
    if (mode == 0)
        prefetch(counts_address(task.block, frame * (N * N) + threadIdx.x * HELD));
}

template <int N, pf_pass_kind Kind, bool OneMode>
__global__ void __launch_bounds__(Chip<N>::THREADS, 1024 / Chip<N>::THREADS)
    whole_frames(const __grid_constant__ Work work, int blocks_at_once) {
    using Shape = Chip<N>;
    extern __shared__ pf_complex frame[];
    float *errors = reinterpret_cast<float *>(frame + N * Shape::PITCH);
    float *kept = errors + Shape::WARPS + threadIdx.x; // intensities, then factors
    const pf_task &task = work.task;
    int modes = OneMode ? 1 : pf_modes(&task.model), warp = threadIdx.x / WARP;

    Points points;
    for (int mode = 0; mode < modes; mode++) {
        fetch_ahead<N, Kind>(task, mode, blocks_at_once);
        to_detector<N>(Kind, work, mode, frame, points);
        if (!OneMode)
#pragma unroll
            for (int i = 0; i < HELD; i++)
                kept[i * Shape::THREADS] =
                    pf_norm(points[i]) + (mode ? kept[i * Shape::THREADS] : 0);
    }

    pf_moments moments[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++)
        moments[i].of[0] = OneMode ? pf_norm(points[i]) : kept[i * Shape::THREADS];
    Terms<PF_TERMS(Kind)> terms;
    detect_column<N, Kind>(task, blockIdx.x, int64_t{blockIdx.x} * (N * N) + threadIdx.x, moments,
                           terms);
    terms.hand_in(work.partials, blockIdx.x, warp, Shape::WARPS);
    if (!PF_RETURNS(Kind))
        return;
    if (Kind == PF_PROJECT)
        terms.hand_in(errors, 0, warp, Shape::WARPS);
    if (!OneMode)
#pragma unroll
        for (int i = 0; i < HELD; i++)
            kept[i * Shape::THREADS] = moments[i].of[0];

    Terms<1> change;
    for (int mode = modes - 1; mode >= 0; mode--) {
        if (mode < modes - 1)
            to_detector<N>(Kind, work, mode, frame, points);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            points[i] = pf_scale(OneMode ? moments[i].of[0] : kept[i * Shape::THREADS], points[i]);
        from_detector<N>(work, frame, points);
        pf_row row = pf_row_at(&task, blockIdx.x, mode, threadIdx.x / Shape::LINE_THREADS);
        int t = threadIdx.x % Shape::LINE_THREADS, lane = threadIdx.x % WARP;
        if (Kind == PF_PROJECT)
            change.of[0] += update_row<N>(
                task, row, t, warp_sum(lane < Shape::WARPS ? errors[lane] : 0.0f), points);
        else
            store_points(work.waves + row.wave + t, Shape::LINE_THREADS, points);
    }
    // These partials follow those of the whole batch's errors.
    if (Kind == PF_PROJECT && task.pass.measures_change)
        change.hand_in(work.partials + task.block.count * Shape::WARPS, blockIdx.x, warp,
                       Shape::WARPS);
}

} // namespace

bool pf_cuda_chip_fits(const pf_plan_spec *spec, int shared_memory) {
    int64_t bytes = INT64_MAX;
    with_side(spec->side, [&](auto side) {
        bytes = Chip<side()>::bytes(spec->probe_modes * spec->object_modes);
    });
    return bytes <= shared_memory;
}

void pf_cuda_pass_on_chip(pf_plan *plan, const pf_task *task) {
    int modes = pf_modes(&task->model);
    with_side(task->model.side, [&](auto side) {
        constexpr int N = side();
        using Shape = Chip<N>;
        with_constant<PF_PROJECT, PF_MEASURE, PF_GRADIENT>(task->pass.kind, [&](auto kind) {
            launch(plan->device,
                   modes == 1 ? whole_frames<N, kind(), true> : whole_frames<N, kind(), false>,
                   blocks_for(task->block.count, 1), Shape::THREADS, Shape::bytes(modes),
                   work_in_scratch(plan, task), plan->device->processors * (1024 / Shape::THREADS));
        });
        finish_terms(plan, task, Shape::WARPS);
        finish_change(plan, task, plan->partials + task->block.count * Shape::WARPS, Shape::WARPS);
    });
}

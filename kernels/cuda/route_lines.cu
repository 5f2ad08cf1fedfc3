// A pass as three fused kernels, for sides that are powers of two: make the waves and transform
// their rows; transform the columns, compare with the counts and transform back; transform the rows
// back and update. Each reads and writes the waves once.
#include "kernels/cuda/line_fft.cuh"

namespace {

template <class Body>
bool with_side(int side, Body body) {
    return with_constant<64, 128, 256, 512, 1024, 2048>(side, body);
}

// ---- Rows ----

constexpr int ROW_THREADS = 128;

// Frames vary fastest in the grid, so that the probe's rows are read from the cache.
template <int N>
struct RowPlace {
    static constexpr int THREADS = N / HELD, ROWS = ROW_THREADS / THREADS;
    using Room = Exchange<1, true, THREADS <= WARP>;

    int64_t frame;
    int mode, t;
    pf_row row;
    Room exchange;

    __device__ explicit RowPlace(const pf_task &task) {
        __shared__ pf_complex room[ROWS][Room::place(N)];
        unsigned modes = pf_modes(&task.model), line = threadIdx.x / THREADS;
        frame = blockIdx.x / modes;
        mode = blockIdx.x % modes;
        t = threadIdx.x % THREADS;
        row = pf_row_at(&task, frame, mode, blockIdx.y * ROWS + line);
        exchange.room = room[line];
    }

    static dim3 grid(const pf_task *task) {
        return {blocks_for(task->block.count * pf_modes(&task->model), 1), N / ROWS};
    }
};

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(ROW_THREADS, 5) rows_forward(const __grid_constant__ Work work) {
    RowPlace<N> at(work.task);
#pragma unroll 1
    for (int input = 0; input < PF_INPUTS(Kind); input++) {
        Points points;
        if (input == 0)
            load_row<N>(Kind, 0, work.task, at.row, at.t, points);
        else if (input == 1)
            load_row<N>(Kind, 1, work.task, at.row, at.t, points);
        else
            load_row<N>(Kind, 2, work.task, at.row, at.t, points);
        line_fft<N, FORWARD>(points, at.t, work.roots, at.exchange);
        store_points(work.waves + input * work.input_stride + at.row.wave + at.t, N / HELD, points);
    }
}

template <int N>
__global__ void __launch_bounds__(ROW_THREADS, 5) rows_back(const __grid_constant__ Work work) {
    constexpr int WARPS = N * N / HELD / WARP; // to a mode
    const pf_task &task = work.task;
    RowPlace<N> at(task);
    Points points;
    load_points(work.waves + at.row.wave + at.t, N / HELD, points);
    line_fft<N, INVERSE>(points, at.t, work.roots, at.exchange);
    if (task.pass.kind == PF_GRADIENT) {
        store_points(work.waves + at.row.wave + at.t, N / HELD, points);
        return;
    }
    float error = static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER, at.frame));
    Terms<1> change{{update_row<N>(task, at.row, at.t, error, points)}};
    if (task.pass.measures_change)
        change.hand_in(work.partials, at.frame,
                       at.mode * WARPS + (blockIdx.y * ROW_THREADS + threadIdx.x) / WARP,
                       pf_modes(&task.model) * WARPS);
}

// ---- Columns ----

template <int N>
struct Columns {
    static constexpr int COUNT = N <= 256 ? 16 : N <= 1024 ? 8 : 4; // to a block
    static constexpr int THREADS = COUNT * N / HELD;
    using Room = Exchange<COUNT, (COUNT < 16), false>;
    static constexpr int ROOM = Room::place(N), TILE = COUNT * N; // in points
};

// Modes that wait for the others' intensities do so in shared memory while they fit in this many
// bytes of it, and otherwise where they came from, which is most likely still in the cache.
constexpr int WAITING_BYTES = 32 << 10;

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(Columns<N>::THREADS, 512 / Columns<N>::THREADS)
    columns(const __grid_constant__ Work work, int modes_on_chip) {
    using Shape = Columns<N>;
    constexpr int STRIDE = N / HELD * N;
    extern __shared__ pf_complex shared[];
    const pf_task &task = work.task;
    int64_t frame = blockIdx.y;
    int column = threadIdx.x % Shape::COUNT, t = threadIdx.x / Shape::COUNT,
        modes = pf_modes(&task.model);
    int pixel = t * N + blockIdx.x * Shape::COUNT + column;
    typename Shape::Room exchange{shared + column};
    auto home = [&](int mode) { return work.waves + (frame * modes + mode) * (N * N) + pixel; };
    auto seat = [&](int mode) { return shared + Shape::ROOM + mode * Shape::TILE + threadIdx.x; };
    prefetch(counts_address(task.block, frame * (N * N) + pixel + column % HELD * STRIDE));

    pf_moments moments[HELD] = {};
    Points points, first, second;
    for (int mode = 0; mode < modes; mode++) {
#pragma unroll
        for (int input = 0; input < PF_INPUTS(Kind); input++) {
            load_points(home(mode) + input * work.input_stride, STRIDE, points);
            line_fft<N, FORWARD>(points, t, work.roots, exchange);
#pragma unroll
            for (int i = 0; i < HELD; i++) {
                if (input < 2)
                    (input == 0 ? first : second)[i] = points[i];
                pf_add_moments(Kind, input, points[i], first[i], input ? second[i] : points[i],
                               &moments[i]);
            }
        }
        if (PF_RETURNS(Kind) && mode < modes_on_chip)
            store_points(seat(mode), Shape::THREADS, points);
        else if (PF_RETURNS(Kind) && mode < modes - 1)
            store_points(home(mode), STRIDE, points);
    }

    Terms<PF_TERMS(Kind)> terms;
    detect_column<N, Kind>(task, frame, frame * (N * N) + pixel, moments, terms);
    terms.hand_in(work.partials, frame, (blockIdx.x * Shape::THREADS + threadIdx.x) / WARP,
                  N * N / HELD / WARP);

    for (int mode = modes - 1; PF_RETURNS(Kind) && mode >= 0; mode--) {
        if (mode < modes_on_chip)
            load_points(seat(mode), Shape::THREADS, points);
        else if (mode < modes - 1)
            load_points(home(mode), STRIDE, points);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            points[i] = pf_scale(moments[i].of[0], points[i]);
        line_fft<N, INVERSE>(points, t, work.roots, exchange);
        store_points(home(mode), STRIDE, points);
    }
}

template <int N, pf_pass_kind Kind>
void run_pass(pf_plan *plan, const pf_task *task) {
    using Shape = Columns<N>;
    constexpr int WARPS = N * N / HELD / WARP, POINT = sizeof(pf_complex);
    constexpr pf_pass_kind MADE_AS = Kind == PF_PROJECT    ? Kind
                                     : PF_INPUTS(Kind) > 1 ? PF_LINE
                                                           : PF_MEASURE;
    Work work = work_in_scratch(plan, task);
    // The old waves are needed again only to measure their change.
    if (Kind == PF_PROJECT && !task->pass.measures_change)
        work.waves = task->block.waves;
    int modes = pf_modes(&task->model);
    int spare = PF_MIN(WAITING_BYTES, plan->device->shared_memory - Shape::ROOM * POINT);
    int modes_on_chip = PF_RETURNS(Kind) ? PF_MIN(modes - 1, spare / (Shape::TILE * POINT)) : 0;

    launch(plan->device, rows_forward<N, MADE_AS>, RowPlace<N>::grid(task), ROW_THREADS, 0, work);
    launch(plan->device, columns<N, Kind>, {N / Shape::COUNT, blocks_for(task->block.count, 1)},
           Shape::THREADS, (Shape::ROOM + modes_on_chip * Shape::TILE) * POINT, work,
           modes_on_chip);
    finish_terms(plan, task, WARPS);
    if (PF_RETURNS(Kind))
        launch(plan->device, rows_back<N>, RowPlace<N>::grid(task), ROW_THREADS, 0, work);
    finish_change(plan, task, plan->partials, modes * WARPS);
}

} // namespace

bool pf_cuda_lines_fit(const pf_plan_spec *spec, int shared_memory) {
    int64_t bytes = INT64_MAX;
    with_side(spec->side, [&](auto side) { bytes = Columns<side()>::ROOM * sizeof(pf_complex); });
    return bytes <= shared_memory;
}

void pf_cuda_pass_by_lines(pf_plan *plan, const pf_task *task) {
    with_side(task->model.side, [&](auto side) {
        with_pass_kind(task->pass.kind,
                       [&](auto kind) { run_pass<decltype(side)::value, kind()>(plan, task); });
    });
}

// The first and the last kernel of the separable route, and the function that launches all three.
#include "kernels/cuda/rows.h"

#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/route_separable.cuh"
#include "kernels/cuda/rows_to_object.h"
#include "kernels/cuda/rows_to_probe.h"

namespace {

constexpr int THREADS = 128;

template <int N>
struct RowPlace {
    static constexpr int ROW_THREADS = N / THREAD_POINTS, ROWS = THREADS / ROW_THREADS;
    using Buffer = Exchange<1, true, ROW_THREADS <= WARP>;

    int64_t frame;
    int mode, t;
    pf_row row;
    Buffer exchange;

    __device__ RowPlace(pf_pass_kind kind, const pf_task &task) {
        __shared__ pf_complex buffer[ROWS][Buffer::place(N)];
        unsigned modes = pf_modes(&task.model), row_in_block = threadIdx.x / ROW_THREADS;
        frame = blockIdx.y / modes;
        mode = blockIdx.y % modes;
        t = threadIdx.x % ROW_THREADS;
        row = pf_row_in_pass(kind, &task, frame, mode, place_in_mode() * ROWS + row_in_block);
        exchange.buffer = buffer[row_in_block];
    }

    PF_DEVICE unsigned place_in_mode() {
        return blockIdx.z * gridDim.x + blockIdx.x;
    }

    __device__ void transform_and_store(const Work &work, int input, Points &points) const {
        register_fft<N, FORWARD>(points, t, work.roots, exchange);
        store_streaming(work.waves + input * work.input_stride + row.wave + t, ROW_THREADS, points);
    }

    static dim3 grid(const pf_task &task) {
        unsigned across = PF_MAX(band_rows(task.model) / ROWS, 1);
        return {across, blocks_for(task.block.count * pf_modes(&task.model), 1), N / ROWS / across};
    }
};

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(THREADS, 5) rows_forward(const __grid_constant__ Work work) {
    RowPlace<N> at(Kind, work.task);
    Points points;
    load_row<N>(Kind, work.task, at.row, at.t, points);
    at.transform_and_store(work, 0, points);
}

// A line pass's three waves are made together, from one reading of the fields.
template <int N>
__global__ void __launch_bounds__(THREADS, 4)
    rows_of_line_search(const __grid_constant__ Work work) {
    __shared__ pf_complex waiting[THREAD_POINTS * THREADS];
    RowPlace<N> at(PF_LINE_SEARCH, work.task);
    Points first, second;
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++) {
        int x = at.t + i * RowPlace<N>::ROW_THREADS;
        first[i] = pf_wave_in(PF_LINE_SEARCH, 0, &work.task, at.row, x);
        second[i] = pf_wave_in(PF_LINE_SEARCH, 1, &work.task, at.row, x);
        waiting[i * THREADS + threadIdx.x] = pf_wave_in(PF_LINE_SEARCH, 2, &work.task, at.row, x);
    }
    at.transform_and_store(work, 0, first);
    at.transform_and_store(work, 1, second);
    load_points(waiting + threadIdx.x, THREADS, first);
    at.transform_and_store(work, 2, first);
}

template <int N>
__global__ void __launch_bounds__(THREADS, 5) rows_back(const __grid_constant__ Work work) {
    const pf_task &task = work.task;
    RowPlace<N> at(PF_PROJECT, task); // only a projection reads the probe here
    Points points;
    load_streaming(work.waves + at.row.wave + at.t, N / THREAD_POINTS, points);
    register_fft<N, INVERSE>(points, at.t, work.roots, at.exchange);
    if (task.pass.kind == PF_GRADIENT) {
        store_streaming(work.waves + at.row.wave + at.t, N / THREAD_POINTS, points);
        return;
    }
    float error = static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER_ERROR, at.frame));
    Terms<1> change{{update_row<N>(task, at.row, at.t, error, points)}};
    if (task.pass.measures_change)
        change.store_partial_sums(work.partials, at.frame,
                                  at.mode * warps_per_mode(N) +
                                      (at.place_in_mode() * THREADS + threadIdx.x) / WARP,
                                  pf_modes(&task.model) * warps_per_mode(N));
}

} // namespace

bool pf_cuda_separable_fits(const pf_plan_spec *spec, bool for_line_pass, int shared_memory) {
    int64_t bytes = INT64_MAX;
    with_separable_side(spec->side, [&](auto side) {
        bytes = ColumnShape<side()>::least_shared_memory(for_line_pass);
    });
    return bytes <= shared_memory;
}

// Each kernel takes the whole batch. Groups of frames small enough to stay in the L2 cache, on
// several streams, are no faster.
void pf_cuda_pass_separable(pf_plan *plan, const pf_task *given) {
    Work work = work_in_place_or_scratch(plan, given);
    const pf_task &task = work.task;
    pf_pass_kind kind = task.pass.kind;
    with_separable_side(task.model.side, [&](auto side) {
        constexpr int N = side();
        auto forward = kind == PF_PROJECT    ? rows_forward<N, PF_PROJECT>
                       : PF_INPUTS(kind) > 1 ? rows_of_line_search<N>
                                             : rows_forward<N, PF_MEASURE>;
        launch(plan->device, forward, RowPlace<N>::grid(task), THREADS, 0, work);
        transform_columns<N>(plan, work);
        finish_terms(plan, work, warps_per_mode(N));
        if (!PF_RETURNS(kind) || pf_cuda_rows_go_to_probe(plan, given) ||
            pf_cuda_rows_go_to_object(plan, given))
            return;
        launch(plan->device, rows_back<N>, RowPlace<N>::grid(task), THREADS, 0, work);
        finish_change(plan, work, pf_modes(&task.model) * warps_per_mode(N));
    });
}

// The last kernel of the separable route, fused with the sum over the object. That saves reading
// the waves once more.
//
// A block owns one row of the sum, and keeps it in shared memory. It transforms back the rows of
// waves that lie on that row, a few at a time, and adds them in the order of their frames.
#include "kernels/cuda/rows_to_object.h"

#include "kernels/cuda/route_separable.cuh"

namespace {

constexpr int THREADS = 128, BLOCKS = 4; // BLOCKS is the number on each processor

// The shared memory for the rows of waves that a block transforms at once.
template <int N>
struct RowBatch {
    static constexpr int ROW_THREADS = N / THREAD_POINTS, COUNT = THREADS / ROW_THREADS;
    // A row's exit error is summed in PARTS parts, each by LANES threads.
    static constexpr int LANES = PF_MIN(ROW_THREADS, WARP), PARTS = ROW_THREADS / LANES;
    using Buffer = Exchange<1, true, ROW_THREADS <= WARP>;

    pf_complex buffers[COUNT][Buffer::place(N)];
    struct __align__(16) {
        unsigned probe, column;
        bool hits;
    }
    starts[COUNT];

    static int64_t bytes_with_sum(int64_t columns) {
        return sizeof(RowBatch) + columns * (sizeof(pf_complex) + sizeof(float));
    }
};

// The rows of waves that may lie on this block's row of the object. A frame that has moved may miss
// it.
struct Crossing {
    const pf_task &task;
    int64_t y = task.block.rows.begin + blockIdx.x;
    pf_range frames = pf_frames_on_rows(&task, y, 1);
    unsigned modes = task.model.probe_modes,
             count = static_cast<unsigned>(pf_length(frames)) * modes;

    struct WaveRow {
        int64_t frame;
        unsigned column;
        bool hits;
        pf_row row;
    };

    __device__ WaveRow operator[](unsigned index) const {
        int64_t frame = frames.begin + index / modes - task.block.first;
        pf_corner corner = task.model.corners[task.block.first + frame];
        int mode = index % modes * task.model.object_modes + blockIdx.y;
        auto in_frame = static_cast<unsigned>(y - corner.y);
        bool hits = in_frame < task.model.side;
        // As in a projection, no frame has a probe of its own on this route.
        return {frame, static_cast<unsigned>(corner.x), hits,
                pf_row_in_pass(PF_PROJECT, &task, frame, mode, hits ? in_frame : 0)};
    }
};

// Each thread has its own columns of the sum, so no barrier is needed between two rows.
template <int N>
PF_DEVICE void add_rows(const RowBatch<N> &rows, int count, const pf_complex *probe,
                        pf_complex *sums, float *illumination) {
    constexpr int EACH = PF_MAX(N / THREADS, 1), ALL = EACH * RowBatch<N>::COUNT;
    unsigned thread = thread_index();
    auto pixel_of = [&](int i) {
        return (thread - rows.starts[i / EACH].column) % THREADS + i % EACH * THREADS;
    };
#pragma unroll
    for (int first = 0; first < ALL; first += THREAD_POINTS) {
        Points probes;
#pragma unroll
        for (int i = first; i < first + THREAD_POINTS; i++)
            probes[i - first] = pf_fetch(probe + rows.starts[i / EACH].probe + pixel_of(i) % N);
#pragma unroll
        for (int i = first; i < first + THREAD_POINTS; i++) {
            unsigned pixel = pixel_of(i), x = rows.starts[i / EACH].column + pixel;
            if (i / EACH >= count || pixel >= N)
                continue;
            pf_complex light = rows.starts[i / EACH].hits ? probes[i - first] : pf_complex{};
            sums[x] = add_conj_product(sums[x], light, rows.buffers[i / EACH][pixel]);
            if (illumination)
                illumination[x] = add_norm(illumination[x], light);
        }
    }
}

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    rows_to_object(const __grid_constant__ Work work) {
    using Shape = RowBatch<N>;
    constexpr int ROW_THREADS = Shape::ROW_THREADS;
    extern __shared__ float4 shared[];
    const pf_task &task = work.task;
    const pf_object_sum &target = task.pass.to_object;
    Crossing crossing{task};
    if (crossing.count == 0)
        return;

    int64_t columns = task.model.columns;
    Shape &rows = *reinterpret_cast<Shape *>(shared);
    pf_complex *sums = reinterpret_cast<pf_complex *>(&rows + 1);
    pf_complex *stored_sums = target.sum + (blockIdx.y * task.model.rows + crossing.y) * columns;
    float *illumination = target.illumination && blockIdx.y == 0
                              ? reinterpret_cast<float *>(sums + columns)
                              : nullptr;
    for (int x = threadIdx.x; x < columns; x += THREADS) {
        sums[x] = stored_sums[x];
        if (illumination)
            illumination[x] = target.illumination[crossing.y * columns + x];
    }

    for (unsigned done = 0; done < crossing.count; done += Shape::COUNT) {
        unsigned thread = thread_index(), own = thread / ROW_THREADS, t = thread % ROW_THREADS,
                 index = done + own;
        auto [frame, column, hits, row] = crossing[index < crossing.count ? index : done];
        bool has_row = index < crossing.count && hits;
        Points points = {};
        if (has_row)
            load_streaming(work.waves + row.wave + t, ROW_THREADS, points);
        if (index + Shape::COUNT < crossing.count)
            prefetch(work.waves + crossing[index + Shape::COUNT].row.wave + t * THREAD_POINTS);
        __syncthreads(); // the previous rows have now been added
        register_fft<N, INVERSE>(points, t, work.roots, typename Shape::Buffer{rows.buffers[own]});
        float change = 0;
        if (has_row && Kind == PF_PROJECT)
            change = update_row<N>(
                task, row, t, static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER_ERROR, frame)),
                points);
        else if (has_row)
            store_streaming(work.waves + row.wave + t, ROW_THREADS, points);
        if (Kind == PF_PROJECT && task.pass.measures_change) {
            change = warp_sum<Shape::LANES>(change);
            if (has_row && t % Shape::LANES == 0)
                work.partials[row.wave / N * Shape::PARTS + t / Shape::LANES] = change;
        }
        Shape::Buffer::sync();
        store_points(rows.buffers[own] + t, ROW_THREADS, points);
        if (t == 0)
            rows.starts[own] = {static_cast<unsigned>(row.probe), column, has_row};
        __syncthreads();
        add_rows(rows, crossing.count - done, task.model.probe, sums, illumination);
    }

    for (int x = threadIdx.x; x < columns; x += THREADS) {
        stored_sums[x] = sums[x];
        if (illumination)
            target.illumination[crossing.y * columns + x] = illumination[x];
    }
}

} // namespace

// The object must have rows enough to fill the device, and be narrow enough for several of them to
// share a processor. The frames must not have moved so far that many of them miss a row. The choice
// does not depend on the block of frames, so that streaming does not change the result's bits.
bool pf_cuda_rows_go_to_object(const pf_plan *plan, const pf_task *task) {
    const pf_model &model = task->model;
    int64_t bytes = INT32_MAX;
    with_separable_side(
        model.side, [&](auto side) { bytes = RowBatch<side()>::bytes_with_sum(model.columns); });
    return pf_cuda_route_of(plan, &task->pass) == PF_SEPARABLE && pf_adds_to_object(&task->pass) &&
           !model.interpolation.stencils && !model.probe_stride &&
           8 * model.row_slack <= model.side && model.rows >= BLOCKS * plan->device->processors &&
           3 * bytes <= plan->device->shared_memory;
}

void pf_cuda_send_rows_to_object(pf_plan *plan, const pf_task *task) {
    Work work = work_in_place_or_scratch(plan, task);
    with_separable_side(task->model.side, [&](auto side) {
        constexpr int N = side();
        launch(
            plan->device,
            task->pass.kind == PF_PROJECT ? rows_to_object<N, PF_PROJECT>
                                          : rows_to_object<N, PF_GRADIENT>,
            {blocks_for(pf_length(task->block.rows), 1), blocks_for(task->model.object_modes, 1)},
            THREADS, RowBatch<N>::bytes_with_sum(task->model.columns), work);
        finish_change(plan, work, pf_modes(&task->model) * N * RowBatch<N>::PARTS);
    });
}

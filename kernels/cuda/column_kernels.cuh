// The middle kernel of the separable route. A block takes a tile of a few columns of one frame,
// with all its modes.
//
// These kernels take long to compile, so sides/ has a file for each side.
#pragma once

#include "kernels/cuda/columns.cuh"

template <int N>
struct Columns {
    using Shape = ColumnShape<N>;
    using Buffer = typename Shape::Buffer;
    static constexpr int COUNT = Shape::COUNT, BUFFER_POINTS = Shape::BUFFER_POINTS,
                         TILE = Shape::TILE;
    static constexpr int THREADS = COUNT * N / THREAD_POINTS, STRIDE = N / THREAD_POINTS * N;
    // A narrower tile reads only a part of each cache line, and the next block needs the rest.
    static constexpr bool WHOLE_CACHE_LINES = COUNT == 16;

    const Work &work;
    int64_t frame;
    int t, pixel, modes; // `pixel` is the index of this thread's first point in the frame
    Buffer exchange;

    __device__ Columns(const Work &given, pf_complex *shared, int mode_count)
        : work(given), frame(blockIdx.y), t(threadIdx.x / COUNT),
          pixel(t * N + blockIdx.x * COUNT + threadIdx.x % COUNT),
          modes(mode_count), exchange{shared + threadIdx.x % COUNT} {
        for (int i = threadIdx.x % COUNT; i < THREAD_POINTS; i += COUNT)
            prefetch(counts_address(work.task.block, first_count() + i * STRIDE));
    }

    __device__ int64_t first_count() const {
        return frame * (N * N) + pixel;
    }

    __device__ pf_complex *in_memory(int mode, int input = 0) const {
        return work.waves + input * work.input_stride + (frame * modes + mode) * (N * N) + pixel;
    }

    // Prefetches the tile into the cache, with one request for each 32 bytes.
    __device__ void prefetch_tile(int mode, int input) const {
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i += 4)
            prefetch(in_memory(mode, input) + (i + threadIdx.x % 4) * STRIDE);
    }

    template <bool LeavesCache = WHOLE_CACHE_LINES>
    __device__ void load_and_transform(int mode, int input, Points &points) const {
        (LeavesCache ? load_streaming : load_points)(in_memory(mode, input), STRIDE, points);
        register_fft<N, FORWARD>(points, t, work.roots, exchange);
    }

    __device__ void transform_back_and_store(int mode, Points &points) const {
        register_fft<N, INVERSE>(points, t, work.roots, exchange);
        (WHOLE_CACHE_LINES ? store_streaming : store_points)(in_memory(mode), STRIDE, points);
    }

    template <int Count>
    __device__ void store_partial_sums(const Terms<Count> &terms) const {
        terms.store_partial_sums(work.partials, frame, (blockIdx.x * THREADS + threadIdx.x) / WARP,
                                 warps_per_mode(N));
    }
};

template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(Columns<N>::THREADS, 1024 / Columns<N>::THREADS)
    columns_of_one_mode(const __grid_constant__ Work work) {
    extern __shared__ pf_complex shared[];
    Columns<N> tile(work, shared, 1);
    Points points;

    // The hint to evict the waves from the cache would cost this kernel 15 %.
    tile.template load_and_transform<false>(0, 0, points);
    tile.store_partial_sums(
        detect_one_mode<N, Kind>(work.task, tile.frame, tile.first_count(), points));
    if (PF_RETURNS(Kind))
        tile.transform_back_and_store(0, points);
}

// A mode cannot be propagated back until the intensities of all are summed. Meanwhile the last mode
// stays in registers, and the first `slots` modes in shared memory. The rest go back to device
// memory, and most likely stay in the cache.
template <int N, pf_pass_kind Kind>
__global__ void __launch_bounds__(Columns<N>::THREADS, 768 / Columns<N>::THREADS)
    columns_of_modes(const __grid_constant__ Work work, int slots) {
    using Tile = Columns<N>;
    extern __shared__ pf_complex shared[];
    Tile tile(work, shared, pf_modes(&work.task.model));
    auto slot = [&](int mode) {
        return shared + Tile::BUFFER_POINTS + mode * Tile::TILE + threadIdx.x;
    };
    int last = tile.modes - 1;
    float intensities[THREAD_POINTS] = {}; // the factors replace them after the comparison
    Points points;

    for (int mode = 0; mode <= last; mode++) {
        if (mode < last)
            tile.prefetch_tile(mode + 1, 0);
        tile.load_and_transform(mode, 0, points);
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            intensities[i] += pf_norm(points[i]);
        if (PF_RETURNS(Kind) && mode < slots)
            store_points(slot(mode), Tile::THREADS, points);
        else if (PF_RETURNS(Kind) && mode < last)
            store_points(tile.in_memory(mode), Tile::STRIDE, points);
    }
    tile.store_partial_sums(detect_column<N, Kind>(
        work.task, tile.frame, tile.first_count(),
        [&](int i) { return pf_intensity_polynomial{{intensities[i]}}; },
        [&](int i, float factor) { intensities[i] = factor; }));
    for (int mode = last; PF_RETURNS(Kind) && mode >= 0; mode--) {
        if (mode < slots)
            load_points(slot(mode), Tile::THREADS, points);
        else if (mode < last)
            load_points(tile.in_memory(mode), Tile::STRIDE, points);
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            points[i] = pf_scale(intensities[i], points[i]);
        tile.transform_back_and_store(mode, points);
    }
}

// Registers are short, so a mode's first wave waits in shared memory for its other two. With one
// mode it can stay in registers, as only one coefficient of the intensity is live until the last
// wave arrives.
template <int N, pf_pass_kind Kind, bool OneMode>
__global__ void __launch_bounds__(Columns<N>::THREADS, 512 / Columns<N>::THREADS)
    columns_of_line_search(const __grid_constant__ Work work) {
    using Tile = Columns<N>;
    extern __shared__ pf_complex shared[];
    Tile tile(work, shared, OneMode ? 1 : pf_modes(&work.task.model));
    pf_complex *slot = shared + Tile::BUFFER_POINTS + threadIdx.x;
    pf_intensity_polynomial intensity[THREAD_POINTS] = {};
    Points first, second, third;

    for (int mode = 0; mode < tile.modes; mode++) {
        auto first_at = [&](int i) { return OneMode ? first[i] : slot[i * Tile::THREADS]; };
        tile.prefetch_tile(mode, 2);
        tile.load_and_transform(mode, 0, first);
        if (!OneMode)
            store_points(slot, Tile::THREADS, first);
        tile.prefetch_tile(mode, 1);
        tile.load_and_transform(mode, 2, third);
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            pf_add_cross_term(first_at(i), third[i], &intensity[i]);
        if (mode + 1 < tile.modes)
            tile.prefetch_tile(mode + 1, 0);
        tile.load_and_transform(mode, 1, second);
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            pf_add_other_terms(Kind, first_at(i), second[i], third[i], &intensity[i]);
    }
    tile.store_partial_sums(detect_column<N, Kind>(
        work.task, tile.frame, tile.first_count(), [&](int i) { return intensity[i]; },
        [](int, float) {}));
}

template <int N, pf_pass_kind Kind>
void launch_columns(pf_cuda_device *device, const Work &work) {
    using Tile = Columns<N>;
    constexpr int BUFFER_BYTES = Tile::BUFFER_POINTS * sizeof(pf_complex),
                  TILE_BYTES = Tile::TILE * sizeof(pf_complex);
    constexpr int MAX_SLOT_BYTES = 32 << 10; // more would leave too few blocks on a processor
    int modes = pf_modes(&work.task.model);
    dim3 grid(N / Tile::COUNT, blocks_for(work.task.block.count, 1));
    if constexpr (PF_INPUTS(Kind) > 1) {
        if (modes == 1 && Kind == PF_LINE_SEARCH)
            launch(device, columns_of_line_search<N, PF_LINE_SEARCH, true>, grid, Tile::THREADS,
                   BUFFER_BYTES, work);
        else
            launch(device, columns_of_line_search<N, Kind, false>, grid, Tile::THREADS,
                   BUFFER_BYTES + TILE_BYTES, work);
    } else if (modes == 1) {
        launch(device, columns_of_one_mode<N, Kind>, grid, Tile::THREADS, BUFFER_BYTES, work);
    } else {
        int slot_bytes = PF_MIN(MAX_SLOT_BYTES, device->shared_memory - BUFFER_BYTES);
        int slots = PF_RETURNS(Kind) ? PF_MIN(modes - 1, slot_bytes / TILE_BYTES) : 0;
        launch(device, columns_of_modes<N, Kind>, grid, Tile::THREADS,
               BUFFER_BYTES + slots * TILE_BYTES, work, slots);
    }
}

template <int N>
void transform_columns(pf_plan *plan, const Work &work) {
    with_pass_kind(plan->device, work.task.pass.kind,
                   [&](auto kind) { launch_columns<N, kind()>(plan->device, work); });
}

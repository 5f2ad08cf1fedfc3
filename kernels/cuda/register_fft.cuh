// The FFT of one row or column of N points, held in the registers of a few threads.
//
// Each of N / THREAD_POINTS threads holds THREAD_POINTS points. Before and after the transform,
// thread t has those at t + i N / THREAD_POINTS. The stages are Stockham's, with radix
// THREAD_POINTS except for a smaller last one. Between two stages the threads exchange points
// through shared memory.
#pragma once

#include "kernels/cuda/small_fft.cuh"
#include "kernels/cuda/work.cuh"

constexpr int THREAD_POINTS = 16;

// The number of warps that work on one mode of a frame.
constexpr __host__ __device__ int warps_per_mode(int side) {
    return side * side / THREAD_POINTS / WARP;
}

using Points = pf_complex[THREAD_POINTS];

// The shared memory through which one FFT's threads exchange points. The points lie Stride apart.
// If Padded, there is a gap after every THREAD_POINTS of them, which keeps the threads of a warp on
// different banks.
template <int Stride, bool Padded, bool WithinWarp>
struct Exchange {
    pf_complex *buffer;

    static constexpr __host__ __device__ int place(int index) {
        return (Padded ? index + index / THREAD_POINTS : index) * Stride;
    }

    PF_DEVICE void sync() {
        if (WithinWarp)
            __syncwarp();
        else
            __syncthreads();
    }
};

// `t` is the thread's index within this FFT, and `Done` the product of the radices so far.
template <int N, Direction Sign, int Done = 1, class Buffer>
PF_DEVICE void register_fft(Points &points, unsigned t, const pf_complex *roots, Buffer exchange) {
    constexpr int THREADS = N / THREAD_POINTS, RADIX = PF_MIN(THREAD_POINTS, N / Done),
                  GROUPS = THREAD_POINTS / RADIX;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        pf_complex some[RADIX];
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            some[r] = points[group + r * GROUPS];
        if (Done > 1)
            twiddle<RADIX, Sign>(some, roots, (t + group * THREADS) % Done * (N / Done / RADIX));
        small_fft<RADIX, Sign>(some);
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            points[group + r * GROUPS] = some[r];
    }
    if constexpr (Done * RADIX < N) {
        // The padding of a start and that of an offset add up, so the offsets are constants.
        pf_complex *to =
            exchange.buffer + Buffer::place(t / Done * Done * THREAD_POINTS + t % Done);
        const pf_complex *from = exchange.buffer + Buffer::place(t);
        Buffer::sync();
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            to[Buffer::place(i * Done)] = points[i];
        Buffer::sync();
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            points[i] = from[Buffer::place(i * THREADS)];
        register_fft<N, Sign, Done * RADIX>(points, t, roots, exchange);
    }
}

// ---- The steps that both fused routes take on a thread's points ----

template <int N>
PF_DEVICE void load_row(pf_pass_kind kind, const pf_task &task, pf_row row, int t, Points &points) {
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        points[i] = pf_wave_in(kind, 0, &task, row, t + i * (N / THREAD_POINTS));
}

PF_DEVICE void load_points(const pf_complex *from, int stride, Points &points) {
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        points[i] = from[i * stride];
}

PF_DEVICE void store_points(pf_complex *to, int stride, const Points &points) {
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        to[i * stride] = points[i];
}

// These two load and store waves that pass through device memory once, with a hint to evict them
// from the cache first.
PF_DEVICE void load_streaming(const pf_complex *from, int stride, Points &points) {
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        points[i] = pf_fetch_streaming(from + i * stride);
}

PF_DEVICE void store_streaming(pf_complex *to, int stride, const Points &points) {
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        __stcs(reinterpret_cast<float2 *>(to + i * stride), {points[i].re, points[i].im});
}

// Turns corrections into exit waves, and stores them. Returns the change's squared norm, if wanted.
template <int N>
PF_DEVICE float update_row(const pf_task &task, pf_row row, int t, float error, Points &points) {
    pf_complex *waves = task.block.waves + row.wave + t;
    float weight = pf_correction_weight(&task.pass, error), change = 0;
#pragma unroll
    for (int i = 0; i < THREAD_POINTS; i++)
        points[i] = pf_wave_out(&task, row, t + i * (N / THREAD_POINTS), weight, points[i]);
    if (task.pass.measures_change)
#pragma unroll
        for (int i = 0; i < THREAD_POINTS; i++)
            change += pf_norm(pf_sub(points[i], waves[i * (N / THREAD_POINTS)]));
    store_streaming(waves, N / THREAD_POINTS, points);
    return change;
}

// Compares a column's points with their counts. `pixel` is the first point's index in
// `task.block.counts`. `intensity_of(i)` gives a point's intensity polynomial, and `use(i, factor)`
// receives its factor.
template <int N, pf_pass_kind Kind, class IntensityOf, class Use>
PF_DEVICE Terms<PF_TERMS(Kind)> detect_column(const pf_task &task, int64_t frame, int64_t pixel,
                                              IntensityOf intensity_of, Use use) {
    constexpr int STRIDE = N / THREAD_POINTS * N,
                  AT_ONCE = THREAD_POINTS / 2; // all at once would spill registers
    Terms<PF_TERMS(Kind)> terms;
    float scale = pf_frame_scale(Kind, &task, frame);
#pragma unroll
    for (int first = 0; first < THREAD_POINTS; first += AT_ONCE) {
        float counts[AT_ONCE];
        auto load = [&](bool compact) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                counts[i] = pf_count_at(task.block.counts, compact, pixel + (first + i) * STRIDE);
        };
        auto compare = [&](pf_noise noise, const pf_complex *background) {
#pragma unroll
            for (int i = first; i < first + AT_ONCE; i++) {
                pf_intensity_polynomial intensity = intensity_of(i);
                if (background)
                    intensity.background =
                        pf_fetch(background + (pixel & (N * N - 1)) + i * STRIDE).re;
                pf_detection found =
                    pf_detect(Kind, noise, &task, intensity, counts[i - first], scale);
                terms.add(found);
                use(i, found.factor);
                if (background && Kind == PF_GRADIENT)
                    task.pass.background_terms[pixel + i * STRIDE] = found.background_term;
            }
        };
        task.block.compact ? load(true) : load(false);
        with_noise<Kind>(task.pass, compare);
    }
    return terms;
}

// detect_column() for a frame of one mode, whose points are multiplied by their factors at once.
template <int N, pf_pass_kind Kind>
PF_DEVICE Terms<PF_TERMS(Kind)> detect_one_mode(const pf_task &task, int64_t frame, int64_t pixel,
                                                Points &points) {
    return detect_column<N, Kind>(
        task, frame, pixel, [&](int i) { return pf_intensity_polynomial{{pf_norm(points[i])}}; },
        [&](int i, float factor) { points[i] = pf_scale(factor, points[i]); });
}

// A tile of rows or columns in shared memory, and its FFT by the plan of mixed_radix.h.
#pragma once

#include "kernels/cuda/small_fft.cuh"
#include "kernels/cuda/work.cuh"

#include <cuda_pipeline_primitives.h>
#include <utility>

// What a kernel needs to know about its tiles.
struct Tiling {
    pf_mixed_radix fft;
    pf_tile_shape shape;
    pf_divider side;
    const pf_complex *roots;
};

static inline Tiling tiling_for(const pf_plan *plan, bool of_columns, int waves) {
    return {plan->fft, pf_tile_shape_for(&plan->fft, of_columns, waves),
            pf_divider_for(plan->fft.side), plan->roots};
}

PF_DEVICE unsigned quotient(unsigned number, pf_divider by) {
    return __umulhi(2 * number + 1, by.reciprocal);
}

template <int Radix, Direction Sign>
PF_DEVICE void transform_butterfly(pf_complex *first, int stride, const pf_complex *roots, int step,
                                   bool has_twiddles) {
    pf_complex points[Radix];
#pragma unroll
    for (int r = 0; r < Radix; r++)
        points[r] = first[r * stride];
    if (Sign == INVERSE && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
    small_fft<Radix, Sign>(points);
    if (Sign == FORWARD && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
#pragma unroll
    for (int r = 0; r < Radix; r++)
        first[r * stride] = points[r];
}

// Calls `body` with `radix` as a constant, which it finds by bisection.
template <int Low = 2, int High = PF_MAX_RADIX, class Body>
PF_DEVICE void with_radix(int radix, Body body) {
    if constexpr (Low == High)
        body(std::integral_constant<int, Low>{});
    else if (radix <= (Low + High) / 2)
        with_radix<Low, (Low + High) / 2>(radix, body);
    else
        with_radix<(Low + High) / 2 + 1, High>(radix, body);
}

enum Lines { ROWS, COLUMNS };

// One pixel of a tile: its row and column in the frame, its index there, and its place in the
// tile's first wave.
struct TilePixel {
    int y, x, index, place;
};

template <Lines Of>
struct Tile {
    const Tiling &tiling;
    pf_complex *points;    // (waves, lines, pitch)
    int first_line, lines; // the last tile of a frame may have fewer lines than the others

    __device__ Tile(const Tiling &given, pf_complex *shared, int number)
        : tiling(given), points(shared), first_line(number << given.shape.log_lines),
          lines(min(1 << given.shape.log_lines, given.fft.side - first_line)) {
    }

    __device__ int wave_stride() const {
        return tiling.shape.pitch << tiling.shape.log_lines;
    }

    // Gives each of the tile's pixels to one thread, with neighbours in memory to neighbouring
    // threads. A thread calls `load(pixel)` for several before it calls `use(pixel, loaded)` for
    // any, so that their loads overlap.
    template <int AtOnce, class Load, class Use>
    __device__ void for_each_pixel(pf_domain domain, Load load, Use use) const {
        int side = tiling.fft.side, log_lines = tiling.shape.log_lines, threads = blockDim.x;
        const uint16_t *places = tiling.fft.places + domain * side;
        int count = Of == ROWS ? lines * side : side << log_lines;
        int column = threadIdx.x & ((1 << log_lines) - 1);
        if (Of == COLUMNS && column >= lines)
            return;
#pragma unroll 1
        for (int first = threadIdx.x; first < count; first += AtOnce * threads) {
            TilePixel pixels[AtOnce];
            decltype(load(pixels[0])) loaded[AtOnce];
#pragma unroll
            for (int i = 0; i < AtOnce; i++) {
                // Past the last pixel, a thread loads its first one again.
                int n = first + i * threads < count ? first + i * threads : first;
                int line = Of == ROWS ? quotient(n, tiling.side) : column;
                int along = Of == ROWS ? n - line * side : n >> log_lines;
                int y = Of == ROWS ? first_line + line : along;
                int x = Of == ROWS ? along : first_line + line;
                pixels[i] = {y, x, y * side + x, line * tiling.shape.pitch + __ldg(places + along)};
                loaded[i] = load(pixels[i]);
            }
#pragma unroll
            for (int i = 0; i < AtOnce; i++)
                if (first + i * threads < count)
                    use(pixels[i], loaded[i]);
        }
    }

    // Starts to copy `count` waves that follow each other in device memory, into the tile's waves
    // from number `first` on. The copies take no registers, so all can be under way at once.
    __device__ void start_loading(pf_domain domain, const pf_complex *waves, int first,
                                  int count) const {
        int64_t area = tiling.fft.side * tiling.fft.side;
#pragma unroll 1
        for (int wave = first; wave < first + count; wave++, waves += area)
            for_each_pixel<4>(
                domain, [](TilePixel) { return 0; },
                [&, to = points + wave * wave_stride()](TilePixel at, int) {
                    __pipeline_memcpy_async(to + at.place, waves + at.index, sizeof *waves);
                });
    }

    __device__ void finish_loading() const {
        __pipeline_commit();
        __pipeline_wait_prior(0);
    }

    __device__ void store(pf_domain domain, pf_complex *waves, int first, int count) const {
        int64_t area = tiling.fft.side * tiling.fft.side;
#pragma unroll 1
        for (int wave = first; wave < first + count; wave++, waves += area)
            for_each_pixel<4>(
                domain,
                [&, from = points + wave * wave_stride()](TilePixel at) { return from[at.place]; },
                [&](TilePixel at, pf_complex value) { waves[at.index] = value; });
    }

    // Asks the cache for the tile's part of a frame whose pixels take that many bytes.
    __device__ void prefetch_part(const void *frame, int pixel_bytes) const {
        constexpr int SECTOR = 32;
        int side = tiling.fft.side, step = Of == ROWS ? SECTOR : side * pixel_bytes;
        const char *first =
            static_cast<const char *>(frame) + first_line * (Of == ROWS ? side : 1) * pixel_bytes;
        int end = (Of == ROWS ? lines : side) * side * pixel_bytes;
        for (int offset = threadIdx.x * step; offset < end; offset += blockDim.x * step)
            prefetch(first + offset);
    }

    // Transforms every line of every wave. It begins and ends with a barrier.
    template <Direction Sign>
    __device__ void transform() const {
        int log_lines = tiling.shape.log_lines, last = tiling.fft.stage_count - 1;
        int line = threadIdx.x & ((1 << log_lines) - 1);
        __syncthreads();
#pragma unroll 1
        for (int i = 0; i <= last; i++) {
            int number = Sign == FORWARD ? i : last - i;
            const pf_stage &stage = tiling.fft.stages[number];
            unsigned count = line < lines ? tiling.shape.waves * stage.butterflies.divisor : 0;
#pragma unroll 1
            for (unsigned n = threadIdx.x >> log_lines; n < count; n += blockDim.x >> log_lines) {
                unsigned wave = quotient(n, stage.butterflies);
                pf_butterfly butterfly =
                    tiling.fft.butterflies[stage.first + n - wave * stage.butterflies.divisor];
                pf_complex *first =
                    points + ((wave << log_lines) + line) * tiling.shape.pitch + butterfly.place;
                with_radix(stage.radix, [&](auto radix) {
                    transform_butterfly<decltype(radix)::value, Sign>(
                        first, stage.stride, tiling.roots, butterfly.twiddle, number < last);
                });
            }
            __syncthreads();
        }
    }
};

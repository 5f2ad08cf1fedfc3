// A tile of rows or columns in shared memory, and its FFT by the plan of mixed_radix.h.
#pragma once

#include "kernels/cuda/small_fft.cuh"
#include "kernels/cuda/work.cuh"

// In a pointwise step, a thread takes a group of this many pixels, so that their loads overlap.
constexpr int GROUP = 3;

// What a kernel needs to know about its tiles.
struct Tiling {
    pf_mixed_radix fft;
    pf_tile_shape shape;
    pf_divider runs; // in a row, each of a group for every thread of a warp
    const pf_complex *roots;
};

static inline Tiling tiling_for(const pf_plan *plan, bool of_columns, int waves) {
    return {plan->fft, pf_tile_shape_for(&plan->fft, of_columns, waves),
            pf_divider_for(static_cast<int>(blocks_for(plan->fft.side, GROUP * WARP))),
            plan->roots};
}

PF_DEVICE unsigned quotient(unsigned number, pf_divider by) {
    return __umulhi(2 * number + 1, by.reciprocal);
}

// Points that lie `stride` elements apart, in shared or in device memory.
struct Strided {
    pf_complex *first;
    int stride;

    __device__ pf_complex &operator[](int index) const {
        return *reinterpret_cast<pf_complex *>(reinterpret_cast<char *>(first) +
                                               int64_t{stride} * (index * int{sizeof *first}));
    }
};

template <int Radix, Direction Sign>
PF_DEVICE void transform_butterfly(Strided from, Strided to, const pf_complex *roots, int step,
                                   bool has_twiddles) {
    pf_complex points[Radix];
#pragma unroll
    for (int r = 0; r < Radix; r++)
        points[r] = from[r];
    if (Sign == INVERSE && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
    small_fft<Radix, Sign>(points);
    if (Sign == FORWARD && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
#pragma unroll
    for (int r = 0; r < Radix; r++)
        to[r] = points[r];
}

// Calls `body` with `radix` as a constant, which it finds by bisection.
template <int Low = 2, int High = PF_MAX_RADIX + 1, class Body>
PF_DEVICE void with_radix(int radix, Body body) {
    if constexpr (Low == High)
        body(std::integral_constant<int, (Low > PF_MAX_RADIX ? int{PF_EXTRA_RADIX} : Low)>{});
    else if (radix <= (Low + High) / 2)
        with_radix<Low, (Low + High) / 2>(radix, body);
    else
        with_radix<(Low + High) / 2 + 1, High>(radix, body);
}

enum Lines { ROWS, COLUMNS };

// Whole waves in device memory, one for each of a tile's. Without any, a transform stays in the
// tile.
struct StoredWaves {
    pf_complex *first = nullptr;
    int64_t stride = 0;
};

// One pixel of a tile, and its point in the tile's first wave. One that is not `wanted` repeats the
// first of its group.
struct TilePixel {
    int y, x;
    pf_complex *point;
    bool wanted;
};

using PixelGroup = TilePixel[GROUP];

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

    __device__ int index_of(const TilePixel &pixel) const {
        return pixel.y * tiling.fft.side + pixel.x;
    }

    // Gives each of the tile's pixels to one thread, with neighbours in memory to neighbouring
    // threads, and calls `body` for each group of them.
    template <class Body>
    __device__ void for_each_group(pf_domain domain, Body body) const {
        int side = tiling.fft.side, log_lines = tiling.shape.log_lines;
        unsigned thread = thread_index();
        const uint16_t *places = tiling.fft.places + domain * side;
        auto visit = [&](int line, int first, int step) {
            pf_complex *start = points + line * tiling.shape.pitch;
            PixelGroup group;
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                bool wanted = i == 0 || first + i * step < side;
                int along = wanted ? first + i * step : first, across = first_line + line;
                group[i] = {Of == ROWS ? across : along, Of == ROWS ? along : across,
                            start + __ldg(places + along), wanted};
            }
            body(group);
        };
        if constexpr (Of == ROWS) {
#pragma unroll 1
            for (unsigned run = thread / WARP; run < lines * tiling.runs.divisor;
                 run += blockDim.x / WARP) {
                int line = quotient(run, tiling.runs);
                int x = (run - line * tiling.runs.divisor) * (GROUP * WARP) + thread % WARP;
                if (x < side)
                    visit(line, x, WARP);
            }
        } else if (int line = thread & ((1 << log_lines) - 1); line < lines) {
            int step = blockDim.x >> log_lines;
#pragma unroll 1
            for (int y = thread >> log_lines; y < side; y += GROUP * step)
                visit(line, y, step);
        }
    }

    // Calls `load(pixel)` for a group of pixels, and then `use(pixel, loaded)` for each.
    template <class Load, class Use>
    __device__ void for_each_pixel(pf_domain domain, Load load, Use use) const {
        for_each_group(domain, [&](const PixelGroup &group) {
            decltype(load(group[0])) loaded[GROUP];
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                loaded[i] = load(group[i]);
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                if (group[i].wanted)
                    use(group[i], loaded[i]);
        });
    }

    // Asks the cache for the tile's part of a frame, whose pixels take that many bytes.
    __device__ void prefetch_part(const void *frame, int pixel_bytes) const {
        constexpr int REQUEST = 64; // bytes
        int side = tiling.fft.side, step = Of == ROWS ? REQUEST : side * pixel_bytes;
        const char *first =
            static_cast<const char *>(frame) + first_line * (Of == ROWS ? side : 1) * pixel_bytes;
        int end = (Of == ROWS ? lines : side) * side * pixel_bytes;
#pragma unroll 1
        for (int offset = threadIdx.x * step; offset < end; offset += blockDim.x * step)
            prefetch(first + offset);
    }

    // Transforms every line of every wave. The first stage may read them from device memory, and
    // the last may write them there. It has barriers wherever it shares the tile with other steps.
    template <Direction Sign>
    __device__ void transform(StoredWaves from, StoredWaves to) const {
        int last = tiling.fft.stage_count - 1;
#pragma unroll 1
        for (int i = 0; i <= last; i++) {
            int number = Sign == FORWARD ? i : last - i;
            StoredWaves source = i == 0 ? from : StoredWaves{},
                        target = i == last ? to : StoredWaves{};
            if (!source.first)
                __syncthreads();
            with_radix(tiling.fft.stages[number].radix, [&](auto radix) {
                run_stage<decltype(radix)::value, Sign>(tiling.fft.stages[number], number < last,
                                                        source, target);
            });
        }
        if (!to.first)
            __syncthreads();
    }

    // Neighbouring threads take neighbouring lines, which lie on different banks. But for rows in
    // device memory, they take neighbouring butterflies.
    template <int Radix, Direction Sign>
    __device__ void run_stage(const pf_stage &stage, bool has_twiddles, StoredWaves from,
                              StoredWaves to) const {
        int side = tiling.fft.side, log_lines = tiling.shape.log_lines;
        unsigned in_line = stage.butterflies.divisor, mask = (1U << log_lines) - 1;
        bool goes_along = Of == ROWS && (from.first || to.first);
#pragma unroll 1
        for (unsigned n = thread_index(); n < tiling.shape.waves * in_line << log_lines;
             n += blockDim.x) {
            unsigned rest = goes_along ? n : n >> log_lines;
            unsigned above = quotient(rest, stage.butterflies), j = rest - above * in_line;
            unsigned wave = goes_along ? above >> log_lines : above;
            int line = (goes_along ? above : n) & mask;
            if (line >= lines)
                continue;
            pf_butterfly butterfly = tiling.fft.butterflies[stage.first + j];
            Strided in_tile{points + ((wave << log_lines) + line) * tiling.shape.pitch +
                                butterfly.place,
                            stage.stride};
            auto within = [&](StoredWaves waves) {
                int pixel =
                    Of == ROWS ? (first_line + line) * side + j : j * side + first_line + line;
                return waves.first
                           ? Strided{waves.first + wave * waves.stride + pixel,
                                     static_cast<int>(Of == ROWS ? in_line : in_line * side)}
                           : in_tile;
            };
            transform_butterfly<Radix, Sign>(within(from), within(to), tiling.roots,
                                             butterfly.twiddle, has_twiddles);
        }
    }
};

// A tile of rows or columns in shared memory, and its FFT by the plan of mixed_radix.h.
#pragma once

#include "kernels/cuda/small_fft.cuh"
#include "kernels/cuda/work.cuh"

// In a pointwise step, a thread takes a group of pixels, so that their loads overlap. This is the
// usual size. A step with registers to spare may take more pixels of a column, or this many of
// several rows.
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

// Returns a grid that takes a band of so many lines through all of `count` waves, and then the next
// band. What the waves have in common in a band then stays in the cache.
static inline dim3 banded_grid(const pf_tile_shape &shape, int64_t band, int64_t count) {
    auto tiles =
        static_cast<int>(pf_even_part(shape.tiles, pf_ceil_div(band, 1 << shape.log_lines)));
    return {blocks_for(tiles, 1), blocks_for(count, 1), blocks_for(shape.tiles, tiles)};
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

// Factors for the frequencies, (side, side), or null.
struct Filter {
    const pf_complex *factors = nullptr;
    bool is_conjugated = false;
};

// With a filter, a forward butterfly is multiplied by factors that lie `apart` and goes back.
template <int Radix, Direction Sign>
PF_DEVICE void transform_butterfly(Strided from, Strided to, const pf_complex *roots, int step,
                                   bool has_twiddles, Filter filter, int apart) {
    pf_complex points[Radix];
#pragma unroll
    for (int r = 0; r < Radix; r++)
        points[r] = from[r];
    if (Sign == INVERSE && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
    small_fft<Radix, Sign>(points);
    if (Sign == FORWARD && has_twiddles)
        twiddle<Radix, Sign>(points, roots, step);
    else if (Sign == FORWARD && filter.factors) {
#pragma unroll
        for (int r = 0; r < Radix; r++) {
            pf_complex factor = pf_fetch(filter.factors + r * apart);
            points[r] = pf_mul(pf_make(factor.re, filter.is_conjugated ? -factor.im : factor.im),
                               points[r]);
        }
        small_fft<Radix, INVERSE>(points);
    }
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

// One pixel of a tile, and its point in the tile's first wave. One that is not `wanted` repeats
// another of its group.
struct TilePixel {
    int y, x;
    pf_complex *point;
    bool wanted;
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

    __device__ int index_of(const TilePixel &pixel) const {
        return pixel.y * tiling.fft.side + pixel.x;
    }

    // Gives each of the tile's pixels to one thread, with neighbours in memory to neighbouring
    // threads, and calls `body` for each group of them.
    template <int Count, class Body>
    __device__ void for_each_group(pf_domain domain, Body body) const {
        constexpr int LINES = Of == ROWS ? Count / GROUP : 1, ALONG = Count / LINES;
        int side = tiling.fft.side, log_lines = tiling.shape.log_lines;
        unsigned thread = thread_index();
        const uint16_t *places = tiling.fft.places + domain * side;
        auto visit = [&](int line, int first, int step) {
            TilePixel group[Count];
#pragma unroll
            for (int i = 0; i < ALONG; i++) {
                bool is_in_line = i == 0 || first + i * step < side;
                int along = is_in_line ? first + i * step : first, place = __ldg(places + along);
#pragma unroll
                for (int k = 0; k < LINES; k++) {
                    bool has_line = k == 0 || line + k < lines;
                    int own = has_line ? line + k : line;
                    group[k * ALONG + i] = {Of == ROWS ? first_line + own : along,
                                            Of == ROWS ? along : first_line + own,
                                            points + own * tiling.shape.pitch + place,
                                            is_in_line && has_line};
                }
            }
            body(group);
        };
        if constexpr (Of == ROWS) {
#pragma unroll 1
            for (unsigned run = thread / WARP;
                 run < (lines + LINES - 1) / LINES * tiling.runs.divisor;
                 run += blockDim.x / WARP) {
                int above = quotient(run, tiling.runs);
                int x = (run - above * tiling.runs.divisor) * (GROUP * WARP) + thread % WARP;
                if (x < side)
                    visit(above * LINES, x, WARP);
            }
        } else if (int line = thread & ((1 << log_lines) - 1); line < lines) {
            int step = blockDim.x >> log_lines;
#pragma unroll 1
            for (int y = thread >> log_lines; y < side; y += Count * step)
                visit(line, y, step);
        }
    }

    // Calls `load(pixel)` for a group of pixels, and then `use(pixel, loaded)` for each.
    template <int Count = GROUP, class Load, class Use>
    __device__ void for_each_pixel(pf_domain domain, Load load, Use use) const {
        for_each_group<Count>(domain, [&](const TilePixel(&group)[Count]) {
            decltype(load(group[0])) loaded[Count];
#pragma unroll
            for (int i = 0; i < Count; i++)
                loaded[i] = load(group[i]);
#pragma unroll
            for (int i = 0; i < Count; i++)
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
    //
    // The forward transform's last stage and the inverse's first have the same butterflies. So with
    // a filter, the forward transform applies it and takes that stage back while the points are in
    // registers, and the inverse leaves the stage out.
    template <Direction Sign>
    __device__ void transform(StoredWaves from, StoredWaves to, Filter filter = {}) const {
        int last = tiling.fft.stage_count - 1;
#pragma unroll 1
        for (int i = Sign == INVERSE && filter.factors; i <= last; i++) {
            int number = Sign == FORWARD ? i : last - i;
            StoredWaves source = i == 0 ? from : StoredWaves{},
                        target = i == last ? to : StoredWaves{};
            if (!source.first)
                __syncthreads();
            with_radix(tiling.fft.stages[number].radix, [&](auto radix) {
                run_stage<decltype(radix)::value, Sign>(tiling.fft.stages[number], number < last,
                                                        source, target, filter);
            });
        }
        if (!to.first)
            __syncthreads();
    }

    // Neighbouring threads take neighbouring lines, which lie on different banks. But for rows in
    // device memory, they take neighbouring butterflies.
    template <int Radix, Direction Sign>
    __device__ void run_stage(const pf_stage &stage, bool has_twiddles, StoredWaves from,
                              StoredWaves to, Filter filter) const {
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
            int pixel = Of == ROWS ? (first_line + line) * side + j : j * side + first_line + line;
            int apart = static_cast<int>(Of == ROWS ? in_line : in_line * side);
            auto within = [&](StoredWaves waves) {
                return waves.first ? Strided{waves.first + wave * waves.stride + pixel, apart}
                                   : in_tile;
            };
            transform_butterfly<Radix, Sign>(
                within(from), within(to), tiling.roots, butterfly.twiddle, has_twiddles,
                {filter.factors ? filter.factors + pixel : nullptr, filter.is_conjugated}, apart);
        }
    }
};

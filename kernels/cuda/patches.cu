// Gathering and scattering patches. A block takes a tile of the result: it brings the pixels that
// the taps reach into shared memory, filters them along the rows, and then down the columns.
#include "kernels/cuda/patches.h"

#include "kernels/cuda/launch.cuh"

namespace {

// A thread computes this many neighbouring pixels from one reading of their inputs.
constexpr int STRIP = 8;

PF_DEVICE float add_tap(float sum, float tap, float value) {
    return fmaf(tap, value, sum);
}

PF_DEVICE pf_complex add_tap(pf_complex sum, float tap, pf_complex value) {
    return pf_make(fmaf(tap, value.re, sum.re), fmaf(tap, value.im, sum.im));
}

// sums[k] += Σ taps[i] from[(k + i) stride]
template <int Width, class Pixel>
PF_DEVICE void filter_strip(const float *taps, const Pixel *from, int stride,
                            Pixel (&sums)[STRIP]) {
#pragma unroll
    for (int at = 0; at < STRIP + Width - 1; at++) {
        Pixel value = from[at * stride];
#pragma unroll
        for (int k = 0; k < STRIP; k++)
            if (at >= k && at - k < Width)
                sums[k] = add_tap(sums[k], taps[at - k], value);
    }
}

// A thread's place in each of the three steps, with y and x from the tile's first pixel.
struct Place {
    int y, x;
};

template <int Width>
struct Tile {
    static constexpr int ROWS = 32, COLUMNS = 32;
    static constexpr int INPUT_ROWS = ROWS + Width - 1, INPUT_COLUMNS = COLUMNS + Width - 1;
    static constexpr int THREADS = (INPUT_ROWS * COLUMNS / STRIP + WARP - 1) / WARP * WARP;
    // A thread brings in LOADS pixels, each LOAD_STEP rows below the last.
    static constexpr int LOAD_STEP = THREADS / INPUT_COLUMNS,
                         LOADS = (INPUT_ROWS + LOAD_STEP - 1) / LOAD_STEP;

    // Odd pitches keep a column's pixels on different banks.
    template <class Pixel>
    struct SharedTile {
        Pixel input[LOADS * LOAD_STEP][INPUT_COLUMNS | 1], along[INPUT_ROWS][COLUMNS + 1];

        __device__ void filter_along(const float *taps, Place at) {
            Pixel sums[STRIP] = {};
            filter_strip<Width>(taps, &input[at.y][at.x], 1, sums);
#pragma unroll
            for (int k = 0; k < STRIP; k++)
                along[at.y][at.x + k] = sums[k];
        }

        __device__ void filter_down(const float *taps, Place at, Pixel (&sums)[STRIP]) const {
            filter_strip<Width>(taps, &along[at.y][at.x], COLUMNS + 1, sums);
        }
    };

    int thread = threadIdx.x;
    Place load{thread / INPUT_COLUMNS, thread % INPUT_COLUMNS};
    Place along{thread % INPUT_ROWS, thread / INPUT_ROWS *STRIP};
    Place down{thread / COLUMNS * STRIP, thread % COLUMNS};
    bool loads = load.y < LOAD_STEP, goes_along = along.x < COLUMNS, goes_down = down.y < ROWS;
};

// ---- Gathering: a block for each tile of each patch ----

template <int Width>
__global__ void __launch_bounds__(Tile<Width>::THREADS)
    gather(const __grid_constant__ pf_patch_op op, int tiles_across) {
    using Shape = Tile<Width>;
    __shared__ typename Shape::template SharedTile<pf_complex> shared_tile;
    __shared__ __align__(16) float taps[2][PF_TAPS];
    const pf_stencil &at = op.stencils[op.first + blockIdx.y];
    int top = blockIdx.x / tiles_across * Shape::ROWS,
        left = blockIdx.x % tiles_across * Shape::COLUMNS;
    int rows = op.side - top, columns = op.side - left; // or more than the tile has
    Shape tile;

    const pf_complex *from = op.field +
                             pf_field_row(&op, blockIdx.z, at.corner.y + top + tile.load.y) +
                             at.corner.x + left + tile.load.x;
    if (tile.thread < 2 * PF_TAPS)
        taps[tile.thread / PF_TAPS][tile.thread % PF_TAPS] =
            at.taps[tile.thread / PF_TAPS][tile.thread % PF_TAPS];
    if (tile.loads && tile.load.x < columns + Width - 1)
#pragma unroll
        for (int y = 0; y < Shape::INPUT_ROWS; y += Shape::LOAD_STEP)
            shared_tile.input[tile.load.y + y][tile.load.x] = tile.load.y + y < rows + Width - 1
                                                                  ? pf_fetch(from + y * op.columns)
                                                                  : pf_make(0, 0);
    __syncthreads();
    if (tile.goes_along && tile.along.x < columns)
        shared_tile.filter_along(taps[1], tile.along);
    __syncthreads();
    if (!tile.goes_down || tile.down.x >= columns)
        return;
    pf_complex sums[STRIP] = {};
    shared_tile.filter_down(taps[0], tile.down, sums);
    pf_complex *to = op.patches + pf_patch_row(&op, blockIdx.z, blockIdx.y, top + tile.down.y) +
                     left + tile.down.x;
#pragma unroll
    for (int k = 0; k < STRIP; k++)
        if (tile.down.y + k < rows)
            to[k * op.side] = sums[k];
}

// ---- Scattering: a block owns a tile of the object, and adds its frames in order ----

// A frame that touches the tile, and where in it lies the first pixel that the taps reach.
struct __align__(16) Hit {
    int frame, y, x;
};

PF_DEVICE bool is_within(int index, int length) {
    return static_cast<unsigned>(index) < static_cast<unsigned>(length);
}

template <int Width, bool AddsIllumination>
struct Scatter {
    using Shape = Tile<Width>;

    struct Shared {
        typename Shape::template SharedTile<pf_complex> terms;
        typename Shape::template SharedTile<float> intensity;
        // The stencil's two sets of taps, reversed, as [frame parity][set][axis][tap]. One
        // frame's are loaded while the previous frame's are still in use.
        __align__(16) float taps[2][2][2][PF_TAPS];
        Hit hits[Shape::THREADS];
    };

    const pf_patch_op &op;
    Shared &shared;
    Shape tile;
    pf_complex sums[STRIP] = {};
    float illuminations[STRIP] = {};

    __device__ int find_hits(pf_range frames, int64_t top, int64_t left) const {
        int64_t frame = frames.begin + tile.thread;
        pf_corner corner = op.stencils[op.first + PF_MIN(frame, frames.end - 1)].corner;
        Hit hit{static_cast<int>(frame), static_cast<int>(top - corner.y) - (Width - 1),
                static_cast<int>(left - corner.x) - (Width - 1)};
        bool touches = frame < frames.end && hit.y > -Shape::INPUT_ROWS && hit.y < op.side &&
                       hit.x > -Shape::INPUT_COLUMNS && hit.x < op.side;
        return list_hits(touches, hit, shared.hits);
    }

    __device__ void prefetch_frame(Hit hit) const {
        constexpr int CACHE_LINE = 16, ACROSS = Shape::COLUMNS / CACHE_LINE;
        int y = hit.y + Width - 1 + tile.thread / ACROSS,
            x = hit.x + Width - 1 + tile.thread % ACROSS * CACHE_LINE;
        if (tile.thread >= Shape::ROWS * ACROSS || !is_within(y, op.side) || !is_within(x, op.side))
            return;
        for (int mode = 0; mode < op.probe_modes; mode++)
            prefetch(op.waves + pf_first_wave(&op, blockIdx.y, hit.frame) +
                     (int64_t{mode} * op.planes * op.side + y) * op.side + x);
        if (op.less_estimate)
            prefetch(op.patches + pf_patch_row(&op, blockIdx.y, hit.frame, y) + x);
    }

    // Loads Σ conj(P) wave and Σ |P|² into shared memory for `Count` of this thread's pixels, from
    // that row of the tile down. Both are 0 outside the frame.
    template <int Count>
    __device__ void load_terms(Hit hit, int row) const {
        int side = op.side, y = hit.y + row, x = hit.x + tile.load.x,
            step = Shape::LOAD_STEP * side;
        int64_t area = int64_t{side} * side, pixel = y * side + x;
        const pf_complex *wave = op.waves + pf_first_wave(&op, blockIdx.y, hit.frame) + pixel;
        const pf_complex *patch = op.patches + pf_patch_row(&op, blockIdx.y, hit.frame, 0) + pixel;
        auto fetch = [&](const pf_complex *first, int i) {
            bool inside = is_within(x, side) && is_within(y + i * Shape::LOAD_STEP, side);
            return inside ? pf_fetch(first + i * step) : pf_make(0, 0);
        };
        pf_complex terms[Count] = {}, estimates[Count] = {};
        float intensity[Count] = {};
        if (op.less_estimate)
#pragma unroll
            for (int i = 0; i < Count; i++)
                estimates[i] = fetch(patch, i);
#pragma unroll 1
        for (int mode = 0; mode < op.probe_modes; mode++, wave += op.planes * area) {
            const pf_complex *probe = pf_probe_mode(&op, hit.frame, mode) + pixel;
            pf_complex probes[Count], waves[Count];
#pragma unroll
            for (int i = 0; i < Count; i++) {
                probes[i] = fetch(probe, i);
                waves[i] = fetch(wave, i);
            }
#pragma unroll
            for (int i = 0; i < Count; i++) {
                terms[i] = add_conj_product(terms[i], probes[i], waves[i]);
                intensity[i] = add_norm(intensity[i], probes[i]);
            }
        }
#pragma unroll
        for (int i = 0; i < Count; i++) {
            int at = row + i * Shape::LOAD_STEP;
            shared.terms.input[at][tile.load.x] = add_tap(terms[i], -intensity[i], estimates[i]);
            if (AddsIllumination)
                shared.intensity.input[at][tile.load.x] = intensity[i];
        }
    }

    __device__ void add(Hit hit, int hit_index) {
        constexpr int AT_ONCE = Width == 1 ? 4 : 5;
        static_assert(Shape::LOADS % AT_ONCE == 0);
        auto &taps = shared.taps[hit_index % 2];
        if (int i = tile.thread % PF_TAPS, axis = tile.thread / PF_TAPS % 2,
            tap_set = tile.thread / PF_TAPS / 2;
            tap_set < 2 && i < Width) {
            const pf_stencil &at = op.stencils[op.first + hit.frame];
            taps[tap_set][axis][Width - 1 - i] =
                (tap_set ? at.illumination_taps : at.taps)[axis][i];
        }
#pragma unroll 1
        for (int i = 0; tile.loads && i < Shape::LOADS; i += AT_ONCE)
            load_terms<AT_ONCE>(hit, tile.load.y + i * Shape::LOAD_STEP);
        __syncthreads();
        auto is_reached = [&](int first, int count) {
            return first + count + Width - 1 > 0 && first < op.side;
        };
        if (tile.goes_along && is_reached(hit.x + tile.along.x, STRIP)) {
            shared.terms.filter_along(taps[0][1], tile.along);
            if (AddsIllumination)
                shared.intensity.filter_along(taps[1][1], tile.along);
        }
        __syncthreads();
        if (tile.goes_down && is_reached(hit.x + tile.down.x, 1) &&
            is_reached(hit.y + tile.down.y, STRIP)) {
            shared.terms.filter_down(taps[0][0], tile.down, sums);
            if (AddsIllumination)
                shared.intensity.filter_down(taps[1][0], tile.down, illuminations);
        }
    }
};

template <int Width, bool AddsIllumination>
__global__ void __launch_bounds__(Tile<Width>::THREADS, 3)
    scatter(const __grid_constant__ pf_patch_op op, int tiles_across) {
    using Shape = Tile<Width>;
    __shared__ typename Scatter<Width, AddsIllumination>::Shared shared;
    Scatter<Width, AddsIllumination> own{op, shared};
    int64_t top = op.touched[0].begin + int64_t{blockIdx.x / tiles_across} * Shape::ROWS;
    int64_t left = op.touched[1].begin + int64_t{blockIdx.x % tiles_across} * Shape::COLUMNS;
    int64_t y = top + own.tile.down.y, x = left + own.tile.down.x;
    auto for_own_pixels = [&](auto use) {
#pragma unroll
        for (int k = 0; k < STRIP; k++)
            if (own.tile.goes_down && y + k < op.touched[0].end && x < op.touched[1].end)
                use(k, pf_field_row(&op, blockIdx.y, y + k) + x,
                    AddsIllumination && blockIdx.y == 0);
    };

    bool touched = false;
    for (pf_range frames = pf_frames_near(&op, top, Shape::ROWS); frames.begin < frames.end;
         frames.begin += Shape::THREADS) {
        int count = own.find_hits(frames, top, left);
        if (count && !touched)
            for_own_pixels([&](int k, int64_t pixel, bool adds_illumination) {
                own.sums[k] = op.target.sum[pixel];
                own.illuminations[k] = adds_illumination ? op.target.illumination[pixel] : 0;
            });
        touched |= count > 0;
        for (int i = 0; i < count; i++) {
            if (i + 1 < count)
                own.prefetch_frame(shared.hits[i + 1]);
            own.add(shared.hits[i], i);
        }
    }
    if (touched)
        for_own_pixels([&](int k, int64_t pixel, bool adds_illumination) {
            op.target.sum[pixel] = own.sums[k];
            if (adds_illumination)
                op.target.illumination[pixel] = own.illuminations[k];
        });
}

} // namespace

void pf_cuda_gather(pf_plan *plan, const pf_patch_op *op) {
    dispatch<1, int{PF_TAPS}>(plan->device, "interpolation of width", op->width, [&](auto width) {
        using Shape = Tile<width()>;
        unsigned across = blocks_for(op->side, Shape::COLUMNS);
        dim3 grid(across * blocks_for(op->side, Shape::ROWS), blocks_for(op->count, 1), op->planes);
        launch(plan->device, gather<width()>, grid, Shape::THREADS, 0, *op,
               static_cast<int>(across));
    });
}

void pf_cuda_scatter(pf_plan *plan, const pf_patch_op *input) {
    const pf_patch_op &op = *input;
    dispatch<1, int{PF_TAPS}>(plan->device, "interpolation of width", op.width, [&](auto width) {
        using Shape = Tile<width()>;
        unsigned across = blocks_for(pf_length(op.touched[1]), Shape::COLUMNS);
        dim3 grid(across * blocks_for(pf_length(op.touched[0]), Shape::ROWS), op.planes);
        launch(plan->device,
               op.target.illumination ? scatter<width(), true> : scatter<width(), false>, grid,
               Shape::THREADS, 0, op, static_cast<int>(across));
    });
}

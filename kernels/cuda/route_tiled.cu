// The tiled route runs a pass as a few fused kernels, for any side whose prime factors are
// under 20. Each kernel reads and writes the waves once. In the far field there are three:
//
// 1. Make the waves and transform their rows (tile_rows.cu).
// 2. Transform the columns, compare with the counts and transform back.
// 3. Transform the rows back and update the waves (tile_rows.cu).
//
// In the near field, the second step is three kernels. The first and the last of them multiply
// the columns' transforms by the transfer function, and the one between compares rows with the
// counts.
#include "kernels/cuda/route_tiled.h"

#include "kernels/cuda/tile.cuh"
#include "kernels/cuda/tile_rows.h"

namespace {

// With a transfer function, this takes the columns there and back, and multiplies them in between
// by it or, `backwards`, by its conjugate. Without one, it takes them only one way.
//
// The grid takes a band of tiles through all waves, so that its part of the transfer function stays
// in the cache.
__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    filter_columns(pf_complex *waves, const __grid_constant__ Tiling tiling,
                   const pf_complex *transfer, bool backwards) {
    extern __shared__ pf_complex shared[];
    Tile<COLUMNS> tile(tiling, shared, blockIdx.z * gridDim.x + blockIdx.x);
    StoredWaves stored{waves + blockIdx.y * int64_t{tiling.fft.side * tiling.fft.side}};
    if (tile.lines <= 0)
        return;
    bool turns_in_tile = transfer && tiling.fft.stage_count > 1;
    StoredWaves between = turns_in_tile ? StoredWaves{} : stored;
    if (transfer || !backwards)
        tile.transform<FORWARD>(stored, between, {transfer, backwards});
    if (transfer ? turns_in_tile : backwards)
        tile.transform<INVERSE>(between, stored, {transfer, backwards});
}

void filter(pf_plan *plan, pf_complex *waves, int64_t count, const pf_complex *transfer,
            bool backwards) {
    constexpr int BAND_PIXELS = 1 << 18;
    Tiling tiling = tiling_for(plan, true, 1);
    dim3 grid = banded_grid(tiling.shape, pf_ceil_div(BAND_PIXELS, plan->spec.side), count);
    launch(plan->device, filter_columns, grid, tiling.shape.threads, tiling.shape.bytes, waves,
           tiling, transfer, backwards);
}

// Compares the tile with its counts, and multiplies the waves that return by their factors. The
// tile has all modes of the pass's first wave, and then those of its others.
template <pf_pass_kind Kind, Lines Of>
PF_DEVICE void compare(const Work &work, const Tile<Of> &tile, pf_domain domain) {
    constexpr int COUNT = Of == COLUMNS && PF_RETURNS(Kind) ? 5 : GROUP;
    const pf_task &task = work.task;
    int64_t frame = blockIdx.y, start = frame * pf_area(&task.model);
    int stride = tile.wave_stride(), end = pf_modes(&task.model) * stride;
    float scale = pf_frame_scale(Kind, &task, frame);
    Terms<PF_TERMS(Kind)> terms;
    const char *counts = counts_address(task.block, start);
    tile.template for_each_group<COUNT>(domain, [&](const TilePixel(&group)[COUNT]) {
        pf_intensity_polynomial intensity[COUNT] = {};
        float measured[COUNT], factors[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            measured[i] = pf_count_at(counts, task.block.compact, tile.index_of(group[i]));
#pragma unroll 1
        for (int mode = 0; mode < end; mode += stride)
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                pf_add_mode_intensity(Kind, group[i].point + mode, end, &intensity[i]);
        auto detect_with = [&](pf_noise noise, const pf_complex *background) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                if (background)
                    intensity[i].background = pf_fetch(background + tile.index_of(group[i])).re;
                pf_detection found = pf_detect(Kind, noise, &task, intensity[i],
                                               group[i].wanted ? measured[i] : PF_MASKED, scale);
                terms.add(found);
                factors[i] = found.factor;
                if (Kind == PF_GRADIENT && background && group[i].wanted)
                    task.pass.background_terms[start + tile.index_of(group[i])] =
                        found.background_term;
            }
        };
        with_noise<Kind>(task.pass, detect_with);
#pragma unroll 1
        for (int mode = 0; PF_RETURNS(Kind) && mode < end; mode += stride) {
            pf_complex waves[COUNT];
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                waves[i] = pf_scale(factors[i], group[i].point[mode]);
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (group[i].wanted)
                    group[i].point[mode] = waves[i];
        }
    });
    int warps = blockDim.x / WARP;
    terms.store_partial_sums(work.partials, frame, blockIdx.x * warps + threadIdx.x / WARP,
                             gridDim.x * warps);
}

// The far field is reached by transforming the columns, and the near field by transforming the
// rows back.
template <Lines Of>
__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    detect(const __grid_constant__ Work work, const __grid_constant__ Tiling tiling) {
    constexpr Direction THERE = Of == COLUMNS ? FORWARD : INVERSE,
                        BACK = Of == COLUMNS ? INVERSE : FORWARD;
    constexpr pf_domain DETECTED = Of == COLUMNS ? PF_OF_FREQUENCIES : PF_OF_PIXELS;
    extern __shared__ pf_complex shared[];
    const pf_task &task = work.task;
    pf_pass_kind kind = task.pass.kind;
    Tile<Of> tile(tiling, shared, blockIdx.x);
    int64_t area = pf_area(&task.model), start = blockIdx.y * area;
    StoredWaves waves{work.waves + start * tiling.shape.waves, area};
    tile.prefetch_part(counts_address(task.block, start),
                       static_cast<int>(pf_count_size(task.block.compact)));
    // Prefetching would slow down a line pass, with its many waves, and narrow tiles.
    if (PF_RETURNS(kind) && (Of == ROWS || tiling.shape.log_lines >= PF_FAST_LOG_COLUMNS))
        for (int wave = 0; wave < tiling.shape.waves; wave++)
            tile.prefetch_part(waves.first + wave * area, sizeof(pf_complex));
    tile.template transform<THERE>(waves, {});
    if (kind == PF_PROJECT)
        compare<PF_PROJECT>(work, tile, DETECTED);
    else if (kind == PF_MEASURE)
        compare<PF_MEASURE>(work, tile, DETECTED);
    else if (kind == PF_GRADIENT)
        compare<PF_GRADIENT>(work, tile, DETECTED);
    else if (kind == PF_LINE_SEARCH)
        compare<PF_LINE_SEARCH>(work, tile, DETECTED);
    else
        compare<PF_FULL_LINE_SEARCH>(work, tile, DETECTED);
    if (PF_RETURNS(kind))
        tile.template transform<BACK>({}, waves);
}

pf_tile_shape detecting_tile(const pf_plan_spec *spec, bool for_line_pass) {
    pf_mixed_radix fft = pf_mixed_radix_for(spec->side);
    return pf_tile_shape_for(&fft, !spec->near_field,
                             int64_t{spec->probe_modes} * spec->object_modes *
                                 PF_INPUTS(for_line_pass ? PF_LINE_SEARCH : PF_GRADIENT));
}

int64_t warps_in_frame(pf_tile_shape shape) {
    return shape.tiles * shape.threads / WARP;
}

} // namespace

bool pf_cuda_tiles_fit(const pf_plan_spec *spec, bool for_line_pass, int shared_memory) {
    pf_mixed_radix fft = pf_mixed_radix_for(spec->side);
    return fft.stage_count > 0 && pf_tile_shape_for(&fft, true, 1).bytes <= shared_memory &&
           detecting_tile(spec, for_line_pass).bytes <= shared_memory;
}

int64_t pf_cuda_tiled_partials(const pf_plan_spec *spec) {
    pf_mixed_radix fft = pf_mixed_radix_for(spec->side);
    int64_t of_change = int64_t{spec->probe_modes} * spec->object_modes *
                        warps_in_frame(pf_tile_shape_for(&fft, false, 1));
    int64_t warps = PF_MAX(warps_in_frame(detecting_tile(spec, false)),
                           warps_in_frame(detecting_tile(spec, true)));
    return PF_MAX(of_change, PF_MAX_TERMS * warps);
}

void pf_cuda_pass_tiled(pf_plan *plan, const pf_task *task) {
    Work work = work_in_place_or_scratch(plan, task);
    const pf_complex *transfer = task->model.transfer;
    int inputs = PF_INPUTS(task->pass.kind), modes = pf_modes(&task->model);
    Tiling tiling = tiling_for(plan, !transfer, inputs * modes);
    pf_cuda_tiled_rows_forward(plan, task, nullptr, work.waves);
    if (transfer)
        filter(plan, work.waves, inputs * task->block.count * modes, transfer, false);
    launch(plan->device, transfer ? detect<ROWS> : detect<COLUMNS>,
           {blocks_for(tiling.shape.tiles, 1), blocks_for(task->block.count, 1)},
           tiling.shape.threads, tiling.shape.bytes, work, tiling);
    finish_terms(plan, work, static_cast<int>(warps_in_frame(tiling.shape)));
    if (!PF_RETURNS(task->pass.kind))
        return;
    if (transfer)
        filter(plan, work.waves, task->block.count * modes, transfer, true);
    pf_cuda_tiled_rows_back(plan, task, nullptr, work.waves);
}

void pf_cuda_cross_gap_tiled(pf_plan *plan, const pf_task *task, const pf_crossing *crossing) {
    pf_cuda_tiled_rows_forward(plan, task, crossing, crossing->out);
    filter(plan, crossing->out, task->block.count * pf_modes(&task->model), crossing->transfer,
           crossing->kind == PF_RETURNED);
    pf_cuda_tiled_rows_back(plan, task, crossing, crossing->out);
}

void pf_cuda_transform_tiled(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse) {
    pf_task bare = {{plan->spec.side, 1, 1}, {0, planes}, {PF_GRADIENT}};
    if (!inverse)
        pf_cuda_tiled_rows_forward(plan, &bare, nullptr, waves);
    filter(plan, waves, planes, nullptr, inverse);
    if (inverse)
        pf_cuda_tiled_rows_back(plan, &bare, nullptr, waves);
}

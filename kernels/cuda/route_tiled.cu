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
__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    filter_columns(pf_complex *waves, const __grid_constant__ Tiling tiling,
                   const pf_complex *transfer, bool backwards) {
    extern __shared__ pf_complex shared[];
    Tile<COLUMNS> tile(tiling, shared, blockIdx.x);
    bool goes = transfer || !backwards, returns = transfer || backwards;
    float sign = backwards ? -1 : 1;
    waves += blockIdx.y * int64_t{tiling.fft.side * tiling.fft.side};
    tile.start_loading(goes ? PF_OF_PIXELS : PF_OF_FREQUENCIES, waves, 0, 1);
    tile.finish_loading();
    if (goes)
        tile.transform<FORWARD>();
    if (transfer)
        tile.for_each_pixel<8>(
            PF_OF_FREQUENCIES, [&](TilePixel pixel) { return pf_fetch(transfer + pixel.index); },
            [&](TilePixel pixel, pf_complex factor) {
                factor.im *= sign;
                shared[pixel.place] = pf_mul(factor, shared[pixel.place]);
            });
    if (returns)
        tile.transform<INVERSE>();
    tile.store(returns ? PF_OF_PIXELS : PF_OF_FREQUENCIES, waves, 0, 1);
}

void filter(pf_plan *plan, pf_complex *waves, int64_t count, const pf_complex *transfer,
            bool backwards) {
    Tiling tiling = tiling_for(plan, true, 1);
    launch(plan->device, filter_columns, {blocks_for(tiling.shape.tiles, 1), blocks_for(count, 1)},
           tiling.shape.threads, tiling.shape.bytes, waves, tiling, transfer, backwards);
}

// Compares the tile with its counts, and multiplies the waves that return by their factors. The
// tile has all modes of the pass's first wave, and then those of its others.
template <pf_pass_kind Kind, Lines Of>
PF_DEVICE void compare(const Work &work, const Tile<Of> &tile, pf_domain domain) {
    const pf_task &task = work.task;
    int64_t frame = blockIdx.y, start = frame * pf_area(&task.model);
    int stride = tile.wave_stride(), end = pf_modes(&task.model) * stride;
    float scale = pf_frame_scale(Kind, &task, frame);
    const pf_complex *background = Kind == PF_PROJECT ? nullptr : task.pass.background;
    Terms<PF_TERMS(Kind)> terms;
    tile.template for_each_pixel<4>(
        domain,
        [&](TilePixel pixel) {
            return pf_count_at(task.block.counts, task.block.compact, start + pixel.index);
        },
        [&](TilePixel pixel, float count) {
            pf_complex *waves = tile.points + pixel.place;
            pf_intensity_polynomial intensity = {{}, background ? background[pixel.index].re : 0};
#pragma unroll 1
            for (int mode = 0; mode < end; mode += stride)
                pf_add_mode_intensity(Kind, waves + mode, end, &intensity);
            pf_detection found = pf_detect(Kind, task.pass.noise, &task, intensity, count, scale);
            terms.add(found);
            if (Kind == PF_GRADIENT && background)
                task.pass.background_terms[start + pixel.index] = found.background_term;
#pragma unroll 1
            for (int mode = 0; PF_RETURNS(Kind) && mode < end; mode += stride)
                waves[mode] = pf_scale(found.factor, waves[mode]);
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
    constexpr pf_domain STORED = Of == COLUMNS ? PF_OF_PIXELS : PF_OF_FREQUENCIES,
                        DETECTED = Of == COLUMNS ? PF_OF_FREQUENCIES : PF_OF_PIXELS;
    extern __shared__ pf_complex shared[];
    const pf_task &task = work.task;
    pf_pass_kind kind = task.pass.kind;
    Tile<Of> tile(tiling, shared, blockIdx.x);
    int modes = pf_modes(&task.model);
    int64_t start = blockIdx.y * pf_area(&task.model);
    pf_complex *waves = work.waves + start * modes;
#pragma unroll 1
    for (int input = 0; input < PF_INPUTS(kind); input++)
        tile.start_loading(STORED, waves + input * work.input_stride, input * modes, modes);
    tile.prefetch_part(counts_address(task.block, start),
                       static_cast<int>(pf_count_size(task.block.compact)));
    tile.finish_loading();
    tile.template transform<THERE>();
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
    if (!PF_RETURNS(kind))
        return;
    tile.template transform<BACK>();
    tile.store(STORED, waves, 0, modes);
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

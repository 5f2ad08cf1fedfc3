#include "kernels/cuda/tile_rows.h"

#include "kernels/cuda/tile.cuh"
#include "kernels/gap_pixel.h"

namespace {

dim3 grid_for(const pf_task *task, const Tiling &tiling) {
    unsigned band = blocks_for(band_rows(task->model), 1 << tiling.shape.log_lines);
    unsigned tiles = static_cast<unsigned>(pf_even_part(tiling.shape.tiles, band));
    return {tiles, blocks_for(task->block.count * pf_modes(&task->model), 1),
            blocks_for(tiling.shape.tiles, tiles)};
}

// The rows of one wave that this block takes.
struct WaveRows {
    const pf_task &task;
    int number = blockIdx.z * gridDim.x + blockIdx.x, modes = pf_modes(&task.model);
    int frame = blockIdx.y / modes, mode = blockIdx.y % modes;
    pf_row top = {0, 0, blockIdx.y *pf_area(&task.model)};

    __device__ explicit WaveRows(const pf_task &given) : task(given) {
        if (!is_bare())
            top = pf_row_at(&task, frame, mode, 0);
    }

    __device__ bool is_bare() const {
        return !task.model.corners;
    }

    // The pixel lies at the start of the row that is returned.
    __device__ pf_row at(TilePixel pixel) const {
        return {top.probe + pixel.index,
                top.object + (pixel.y * int64_t{static_cast<int>(task.model.columns)} + pixel.x),
                top.wave + pixel.index};
    }
};

template <pf_pass_kind Kind>
PF_DEVICE void make_waves(const Tile<ROWS> &tile, const WaveRows &rows) {
    struct Inputs {
        pf_complex of[PF_INPUTS(Kind)];
    };
    tile.for_each_pixel<PF_INPUTS(Kind) == 1 ? 6 : 3>(
        PF_OF_PIXELS,
        [&](TilePixel pixel) {
            Inputs inputs;
#pragma unroll
            for (int input = 0; input < PF_INPUTS(Kind); input++)
                inputs.of[input] = pf_wave_in(Kind, input, &rows.task, rows.at(pixel), 0);
            return inputs;
        },
        [&](TilePixel pixel, Inputs inputs) {
#pragma unroll
            for (int input = 0; input < PF_INPUTS(Kind); input++)
                tile.points[input * tile.wave_stride() + pixel.place] = inputs.of[input];
        });
}

template <pf_crossing_kind Kind>
PF_DEVICE void enter_gap(const Tile<ROWS> &tile, const WaveRows &rows,
                         const pf_crossing &crossing) {
    if (Kind == PF_RETURNED || rows.task.model.probe_stride)
        tile.prefetch_part(pf_streamed_input(Kind, &rows.task, rows.top), sizeof(pf_complex));
    tile.for_each_pixel<4>(
        PF_OF_PIXELS,
        [&](TilePixel pixel) {
            return pf_without_q(&crossing, pf_wave_into_gap(Kind, &rows.task, rows.at(pixel), 0),
                                pixel.index);
        },
        [&](TilePixel pixel, pf_complex wave) { tile.points[pixel.place] = wave; });
}

__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    rows_forward(const __grid_constant__ Work work, const __grid_constant__ Tiling tiling,
                 const __grid_constant__ pf_crossing crossing) {
    extern __shared__ pf_complex shared[];
    WaveRows rows{work.task};
    Tile<ROWS> tile(tiling, shared, rows.number);
    if (tile.lines <= 0)
        return;
    if (rows.is_bare()) {
        tile.start_loading(PF_OF_PIXELS, work.waves + rows.top.wave, 0, 1);
        tile.finish_loading();
    } else if (crossing.out && crossing.kind == PF_TRANSMITTED) {
        enter_gap<PF_TRANSMITTED>(tile, rows, crossing);
    } else if (crossing.out && crossing.kind == PF_TRANSMITTED_CHANGE) {
        enter_gap<PF_TRANSMITTED_CHANGE>(tile, rows, crossing);
    } else if (crossing.out) {
        enter_gap<PF_RETURNED>(tile, rows, crossing);
    } else if (work.task.pass.kind == PF_PROJECT) {
        tile.prefetch_part(work.task.block.waves + rows.top.wave, sizeof(pf_complex));
        make_waves<PF_PROJECT>(tile, rows);
    } else if (tiling.shape.waves == 1) {
        make_waves<PF_MEASURE>(tile, rows);
    } else {
        make_waves<PF_LINE_SEARCH>(tile, rows);
    }
    tile.transform<FORWARD>();
    for (int input = 0; input < tiling.shape.waves; input++)
        tile.store(PF_OF_FREQUENCIES, work.waves + input * work.input_stride + rows.top.wave, input,
                   1);
}

PF_DEVICE void update_waves(const Work &work, const Tile<ROWS> &tile, const WaveRows &rows) {
    const pf_task &task = work.task;
    float error = static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER_ERROR, rows.frame));
    float weight = pf_correction_weight(&task.pass, error);
    pf_complex *waves = task.block.waves + rows.top.wave;
    Terms<1> change;
    tile.for_each_pixel<6>(
        PF_OF_PIXELS,
        [&](TilePixel pixel) {
            return pf_wave_out(&task, rows.at(pixel), 0, weight, tile.points[pixel.place]);
        },
        [&](TilePixel pixel, pf_complex wave) {
            if (task.pass.measures_change)
                change.of[0] += pf_norm(pf_sub(wave, waves[pixel.index]));
            waves[pixel.index] = wave;
        });
    int warps = blockDim.x / WARP, tiles = tile.tiling.shape.tiles;
    if (task.pass.measures_change)
        change.store_partial_sums(work.partials, rows.frame,
                                  (rows.mode * tiles + rows.number) * warps + threadIdx.x / WARP,
                                  rows.modes * tiles * warps);
}

__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    rows_back(const __grid_constant__ Work work, const __grid_constant__ Tiling tiling,
              const __grid_constant__ pf_crossing crossing) {
    extern __shared__ pf_complex shared[];
    WaveRows rows{work.task};
    Tile<ROWS> tile(tiling, shared, rows.number);
    if (tile.lines <= 0)
        return;
    pf_complex *waves = work.waves + rows.top.wave;
    tile.start_loading(PF_OF_FREQUENCIES, waves, 0, 1);
    if (work.task.pass.kind == PF_PROJECT && work.task.pass.measures_change)
        tile.prefetch_part(work.task.block.waves + rows.top.wave, sizeof(pf_complex));
    tile.finish_loading();
    tile.transform<INVERSE>();
    if (work.task.pass.kind == PF_PROJECT)
        update_waves(work, tile, rows);
    else
        tile.for_each_pixel<4>(
            PF_OF_PIXELS,
            [&](TilePixel pixel) {
                return pf_with_q(&crossing, tile.points[pixel.place], pixel.index);
            },
            [&](TilePixel pixel, pf_complex wave) { waves[pixel.index] = wave; });
}

} // namespace

void pf_cuda_tiled_rows_forward(pf_plan *plan, const pf_task *task, const pf_crossing *crossing,
                                pf_complex *waves) {
    Tiling tiling = tiling_for(plan, false, crossing ? 1 : PF_INPUTS(task->pass.kind));
    launch(plan->device, rows_forward, grid_for(task, tiling), tiling.shape.threads,
           tiling.shape.bytes, work_on(plan, task, waves), tiling,
           crossing ? *crossing : pf_crossing{});
}

void pf_cuda_tiled_rows_back(pf_plan *plan, const pf_task *task, const pf_crossing *crossing,
                             pf_complex *waves) {
    Tiling tiling = tiling_for(plan, false, 1);
    Work work = work_on(plan, task, waves);
    launch(plan->device, rows_back, grid_for(task, tiling), tiling.shape.threads,
           tiling.shape.bytes, work, tiling, crossing ? *crossing : pf_crossing{});
    finish_change(plan, work,
                  pf_modes(&task->model) * tiling.shape.tiles * tiling.shape.threads / WARP);
}

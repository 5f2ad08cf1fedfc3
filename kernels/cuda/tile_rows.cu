#include "kernels/cuda/tile_rows.h"

#include "kernels/cuda/tile.cuh"
#include "kernels/gap_pixel.h"

namespace {

// A tile's threads wait for the probe and the object several times, so the band is lower than that
// of the separable route.
dim3 grid_for(const pf_task *task, const Tiling &tiling) {
    constexpr int BAND_PIXELS = 1 << 17; // of all modes
    const pf_model &model = task->model;
    int64_t band =
        PF_MIN(band_rows(model), pf_ceil_div(BAND_PIXELS, int64_t{pf_modes(&model)} * model.side));
    return banded_grid(tiling.shape, band, task->block.count * pf_modes(&model));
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

    __device__ pf_row at(const TilePixel &pixel) const {
        int start = pixel.y * task.model.side;
        return {top.probe + start, top.object + pixel.y * task.model.columns, top.wave + start};
    }
};

template <pf_pass_kind Kind>
PF_DEVICE void make_waves(const Tile<ROWS> &tile, const WaveRows &rows) {
    struct Inputs {
        pf_complex of[PF_INPUTS(Kind)];
    };
    tile.for_each_pixel<PF_INPUTS(Kind) == 1 ? 2 * GROUP : GROUP>(
        PF_OF_PIXELS,
        [&](const TilePixel &pixel) {
            Inputs inputs;
#pragma unroll
            for (int input = 0; input < PF_INPUTS(Kind); input++)
                inputs.of[input] = pf_wave_in(Kind, input, &rows.task, rows.at(pixel), pixel.x);
            return inputs;
        },
        [&](const TilePixel &pixel, Inputs inputs) {
#pragma unroll
            for (int input = 0; input < PF_INPUTS(Kind); input++)
                pixel.point[input * tile.wave_stride()] = inputs.of[input];
        });
}

template <pf_crossing_kind Kind>
PF_DEVICE void enter_gap(const Tile<ROWS> &tile, const WaveRows &rows,
                         const pf_crossing &crossing) {
    if (Kind == PF_RETURNED || rows.task.model.probe_stride)
        tile.prefetch_part(pf_streamed_input(Kind, &rows.task, rows.top), sizeof(pf_complex));
    tile.for_each_pixel(
        PF_OF_PIXELS,
        [&](const TilePixel &pixel) {
            return pf_wave_into_gap(Kind, &rows.task, rows.at(pixel), pixel.x);
        },
        [&](const TilePixel &pixel, pf_complex wave) {
            *pixel.point = pf_without_q(&crossing, wave, tile.index_of(pixel));
        });
}

PF_DEVICE void fill(const Tile<ROWS> &tile, const WaveRows &rows, const pf_crossing &crossing) {
    if (crossing.out && crossing.kind == PF_TRANSMITTED) {
        enter_gap<PF_TRANSMITTED>(tile, rows, crossing);
    } else if (crossing.out && crossing.kind == PF_TRANSMITTED_CHANGE) {
        enter_gap<PF_TRANSMITTED_CHANGE>(tile, rows, crossing);
    } else if (crossing.out) {
        enter_gap<PF_RETURNED>(tile, rows, crossing);
    } else if (rows.task.pass.kind == PF_PROJECT) {
        tile.prefetch_part(rows.task.block.waves + rows.top.wave, sizeof(pf_complex));
        make_waves<PF_PROJECT>(tile, rows);
    } else if (tile.tiling.shape.waves == 1) {
        make_waves<PF_MEASURE>(tile, rows);
    } else {
        make_waves<PF_LINE_SEARCH>(tile, rows);
    }
}

__global__ void __launch_bounds__(PF_MAX_TILE_THREADS)
    rows_forward(const __grid_constant__ Work work, const __grid_constant__ Tiling tiling,
                 const __grid_constant__ pf_crossing crossing) {
    extern __shared__ pf_complex shared[];
    WaveRows rows{work.task};
    Tile<ROWS> tile(tiling, shared, rows.number);
    if (tile.lines <= 0)
        return;
    if (!rows.is_bare())
        fill(tile, rows, crossing);
    int64_t area = pf_area(&work.task.model);
    StoredWaves waves{work.waves +
                          (rows.frame * tiling.shape.waves * rows.modes + rows.mode) * area,
                      rows.modes * area};
    tile.transform<FORWARD>(rows.is_bare() ? waves : StoredWaves{}, waves);
}

PF_DEVICE void update_waves(const Work &work, const Tile<ROWS> &tile, const WaveRows &rows) {
    const pf_task &task = work.task;
    float error = static_cast<float>(*pf_frame_sum(&task, PF_SUM_FOURIER_ERROR, rows.frame));
    float weight = pf_correction_weight(&task.pass, error);
    Terms<1> change;
    auto stored = [&](const TilePixel &pixel) {
        return task.block.waves + rows.at(pixel).wave + pixel.x;
    };
    tile.for_each_group<2 * GROUP>(PF_OF_PIXELS, [&](const TilePixel(&group)[2 * GROUP]) {
        pf_complex waves[2 * GROUP];
#pragma unroll
        for (int i = 0; i < 2 * GROUP; i++)
            waves[i] = pf_wave_out(&task, rows.at(group[i]), group[i].x, weight, *group[i].point);
        if (task.pass.measures_change)
#pragma unroll
            for (int i = 0; i < 2 * GROUP; i++)
                change.of[0] += group[i].wanted ? pf_norm(pf_sub(waves[i], *stored(group[i]))) : 0;
#pragma unroll
        for (int i = 0; i < 2 * GROUP; i++)
            if (group[i].wanted)
                __stcs(reinterpret_cast<float2 *>(stored(group[i])), {waves[i].re, waves[i].im});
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
    const pf_task &task = work.task;
    Tile<ROWS> tile(tiling, shared, blockIdx.z * gridDim.x + blockIdx.x);
    if (tile.lines <= 0)
        return;
    int64_t start = blockIdx.y * pf_area(&task.model);
    StoredWaves waves{work.waves + start};
    bool projects = task.pass.kind == PF_PROJECT;
    tile.prefetch_part(waves.first, sizeof(pf_complex));
    if (projects && task.pass.measures_change)
        tile.prefetch_part(task.block.waves + start, sizeof(pf_complex));
    tile.transform<INVERSE>(waves, projects || crossing.restored_q ? StoredWaves{} : waves);
    if (projects)
        update_waves(work, tile, WaveRows{task});
    else if (crossing.restored_q)
        tile.for_each_pixel(
            PF_OF_PIXELS,
            [&](const TilePixel &pixel) {
                return pf_with_q(&crossing, *pixel.point, tile.index_of(pixel));
            },
            [&](const TilePixel &pixel, pf_complex wave) {
                waves.first[tile.index_of(pixel)] = wave;
            });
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

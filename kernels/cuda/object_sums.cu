// The sum has no atomics: a block owns a tile of the object, and adds the frames that touch it in
// their order.
#include "kernels/cuda/object_sums.h"

#include "kernels/cuda/launch.cuh"

namespace {

constexpr int TILE_WARPS = 4, TILE_THREADS = TILE_WARPS * WARP;

// A frame that touches the tile: its index in the block, where its planes begin among those that
// weigh the waves, and the tile's first pixel within it.
struct __align__(16) Hit {
    int frame, plane, y, x;
};

// What a pixel's sums have so far, or what one frame adds to them.
struct Term {
    pf_complex sum;
    float illumination;
};

// The kernels take one of these two as their `Weights`. With this one, a frame has a wave for each
// probe mode, and each is weighed with that mode.
struct Probes {
    using Value = pf_complex;

    PF_DEVICE int count(const pf_model &model) {
        return model.probe_modes;
    }

    PF_DEVICE int first_plane(const pf_model &model, int64_t frame, int in_block) {
        return model.table.entries  ? model.table.entries[frame] * model.probe_modes
               : model.shared_modes ? in_block
               : model.probe_stride ? in_block * model.probe_modes
                                    : 0;
    }

    __device__ const Value *of(const pf_model &model, Hit hit, int mode) const {
        int plane = (mode && model.shared_modes ? model.shared_modes : hit.plane) + mode;
        return model.probe + int64_t{plane} * (model.side * model.side);
    }

    PF_DEVICE Value fetch(const Value *probe) {
        return pf_fetch(probe);
    }

    PF_DEVICE Term add(Term term, Value probe, pf_complex wave) {
        return {add_conj_product(term.sum, probe, wave), add_norm(term.illumination, probe)};
    }
};

// With this one, a frame's first wave already is its Σ conj(P) wave; see rows_to_probe.cu.
struct Intensities {
    using Value = float;
    const float *planes;

    PF_DEVICE int count(const pf_model &) {
        return 1;
    }

    PF_DEVICE int first_plane(const pf_model &model, int64_t frame, int) {
        return model.table.entries ? model.table.entries[frame] : 0;
    }

    __device__ const Value *of(const pf_model &model, Hit hit, int) const {
        return planes + int64_t{hit.plane} * (model.side * model.side);
    }

    PF_DEVICE Value fetch(const Value *intensity) {
        return __ldg(intensity);
    }

    PF_DEVICE Term add(Term term, Value intensity, pf_complex wave) {
        return {pf_add(term.sum, wave), term.illumination + intensity};
    }
};

// Each thread looks at one of the next frames. Lists those that touch the tile, in order.
template <class Weights, int Threads>
PF_DEVICE int find_hits(const pf_task &task, pf_range frames, int64_t top, int64_t left, int rows,
                        Hit (&hits)[Threads]) {
    const pf_model &model = task.model;
    int64_t frame = PF_MIN(frames.begin + threadIdx.x, frames.end - 1);
    pf_corner corner = model.corners[frame];
    int in_block = static_cast<int>(frame - task.block.first);
    Hit hit{in_block, Weights::first_plane(model, frame, in_block),
            static_cast<int>(top - corner.y), static_cast<int>(left - corner.x)};
    bool touches = hit.x > -WARP && hit.x < model.side && hit.y > -rows && hit.y < model.side;
    return list_hits(frames.begin + threadIdx.x < frames.end && touches, hit, hits);
}

// A thread has THREAD_ROWS pixels, and loads LOADS_AT_ONCE waves for each before it adds them. The
// bits of the sums depend on neither. Unless it is told the number of blocks, the compiler saves
// registers by mixing the loads with the sums, and the kernel takes a quarter longer.
constexpr int THREAD_ROWS = 4, LOADS_AT_ONCE = 2, TILE_ROWS = TILE_WARPS * THREAD_ROWS;

template <class Weights>
__global__ void __launch_bounds__(TILE_THREADS, 7)
    add_to_object(const __grid_constant__ pf_task task, Weights weights, pf_object_sum target,
                  int tiles_across) {
    __shared__ Hit hits[TILE_THREADS];
    const pf_model &model = task.model;
    int64_t top = task.block.rows.begin + int64_t{blockIdx.x / tiles_across} * TILE_ROWS;
    int64_t left = int64_t{blockIdx.x % tiles_across} * WARP;
    int dy = threadIdx.x / WARP * THREAD_ROWS, dx = threadIdx.x % WARP, side = model.side;
    int64_t area = pf_area(&model), wave_step = model.object_modes * area;
    int64_t frame_size = model.probe_modes * wave_step;
    int64_t flat = (top + dy) * model.columns + left + dx;
    pf_complex *out = target.sum + blockIdx.y * model.rows * model.columns + flat;
    const pf_complex *waves = task.block.waves + blockIdx.y * area;
    bool adds_illumination = target.illumination && blockIdx.y == 0, inside[THREAD_ROWS],
         touched = false;

    Term own[THREAD_ROWS];
    pf_range frames = pf_frames_on_rows(&task, top, TILE_ROWS);
    for (; frames.begin < frames.end; frames.begin += TILE_THREADS) {
        int count = find_hits<Weights>(task, frames, top, left, TILE_ROWS, hits);
        if (count && !touched) {
            touched = true;
#pragma unroll
            for (int row = 0; row < THREAD_ROWS; row++) {
                inside[row] = top + dy + row < model.rows && left + dx < model.columns;
                own[row].sum = inside[row] ? out[row * model.columns] : pf_make(0, 0);
                own[row].illumination = inside[row] && adds_illumination
                                            ? target.illumination[flat + row * model.columns]
                                            : 0;
            }
        }
        // The sum goes frame by frame and mode by mode, with several loads in flight.
        for (int hit = 0, mode = 0; hit < count;) {
            typename Weights::Value weight[LOADS_AT_ONCE][THREAD_ROWS] = {};
            pf_complex wave[LOADS_AT_ONCE][THREAD_ROWS] = {};
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++) {
                Hit at = hits[PF_MIN(hit, count - 1)];
                int y = at.y + dy, x = at.x + dx, pixel = y * side + x;
                bool in_frame = hit < count && x >= 0 && x < side;
                auto from_weight = weights.of(model, at, mode) + pixel;
                const pf_complex *from_wave =
                    waves + at.frame * frame_size + (mode * wave_step + pixel);
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; row++)
                    if (in_frame && y + row >= 0 && y + row < side) {
                        weight[i][row] = Weights::fetch(from_weight + row * side);
                        wave[i][row] = pf_fetch(from_wave + row * side);
                    }
                mode = mode + 1 < Weights::count(model) ? mode + 1 : 0;
                hit += mode == 0;
            }
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++)
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; row++)
                    own[row] = Weights::add(own[row], weight[i][row], wave[i][row]);
        }
    }
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; row++)
        if (touched && inside[row]) {
            out[row * model.columns] = own[row].sum;
            if (adds_illumination)
                target.illumination[flat + row * model.columns] = own[row].illumination;
        }
}

// ---- A dense scan: its object has too few pixels to keep a thread for each busy ----

constexpr int DENSE_ROWS = 4, DENSE_WARPS = 8, DENSE_THREADS = DENSE_WARPS * WARP;

// The terms of a thread's column of the tile, for one object mode.
template <class Weights>
PF_DEVICE void find_terms(const pf_task &task, Weights weights, Hit hit,
                          Term (&terms)[DENSE_ROWS]) {
    constexpr int AT_ONCE = 2; // modes
    const pf_model &model = task.model;
    int side = model.side, x = hit.x + threadIdx.x % WARP, pixel = hit.y * side + x;
    int64_t area = pf_area(&model), wave_step = model.object_modes * area;
    const pf_complex *wave =
        task.block.waves + hit.frame * model.probe_modes * wave_step + blockIdx.y * area + pixel;
    for (int mode = 0; x >= 0 && x < side && mode < Weights::count(model); mode += AT_ONCE) {
        typename Weights::Value loaded[AT_ONCE][DENSE_ROWS] = {};
        pf_complex waves[AT_ONCE][DENSE_ROWS] = {};
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, wave += wave_step) {
            auto weight = weights.of(model, hit, mode + i) + pixel;
#pragma unroll
            for (int row = 0; row < DENSE_ROWS; row++)
                if (mode + i < Weights::count(model) && hit.y + row >= 0 && hit.y + row < side) {
                    loaded[i][row] = Weights::fetch(weight + row * side);
                    waves[i][row] = pf_fetch(wave + row * side);
                }
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE * DENSE_ROWS; i++) {
            int k = i / DENSE_ROWS, row = i % DENSE_ROWS;
            terms[row] = Weights::add(terms[row], loaded[k][row], waves[k][row]);
        }
    }
}

// Each warp works out the terms of another frame. Then the first warps, each for one row, add them
// in order.
template <class Weights>
__global__ void __launch_bounds__(DENSE_THREADS, 4)
    add_to_small_object(const __grid_constant__ pf_task task, Weights weights, pf_object_sum target,
                        int tiles_across) {
    __shared__ Hit hits[DENSE_THREADS];
    // One round's terms are written while those of the round before are still read.
    __shared__ Term found[2][DENSE_WARPS][DENSE_ROWS][WARP];
    const pf_model &model = task.model;
    int64_t top = task.block.rows.begin + int64_t{blockIdx.x / tiles_across} * DENSE_ROWS;
    int64_t left = int64_t{blockIdx.x % tiles_across} * WARP;
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    int64_t flat = (top + warp) * model.columns + left + lane;
    bool owns =
        warp < DENSE_ROWS && top + warp < task.block.rows.end && left + lane < model.columns;
    bool adds_illumination = owns && target.illumination && blockIdx.y == 0;
    pf_complex *out = target.sum + blockIdx.y * model.rows * model.columns + flat;
    Term own{owns ? *out : pf_complex{}, adds_illumination ? target.illumination[flat] : 0};

    for (pf_range frames = pf_frames_on_rows(&task, top, DENSE_ROWS); frames.begin < frames.end;
         frames.begin += DENSE_THREADS) {
        int count = find_hits<Weights>(task, frames, top, left, DENSE_ROWS, hits);
        for (int done = 0; done < count; done += DENSE_WARPS) {
            auto &round = found[done / DENSE_WARPS % 2];
            Term terms[DENSE_ROWS] = {};
            if (done + warp < count)
                find_terms(task, weights, hits[done + warp], terms);
#pragma unroll
            for (int row = 0; row < DENSE_ROWS; row++)
                round[warp][row][lane] = terms[row];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < DENSE_WARPS; i++)
                if (owns)
                    own = {pf_add(own.sum, round[i][warp][lane].sum),
                           own.illumination + round[i][warp][lane].illumination};
        }
    }
    if (owns)
        *out = own.sum;
    if (adds_illumination)
        target.illumination[flat] = own.illumination;
}

// The choice does not depend on the block of frames, so that streaming does not change the bits.
template <class Weights>
void add(pf_plan *plan, const pf_task *task, Weights weights, pf_object_sum sum) {
    constexpr int64_t FILLING_PIXELS = 4096; // for each processor
    const pf_model &model = task->model;
    unsigned across = blocks_for(model.columns, WARP);
    auto run = [&](auto kernel, int tile_rows, int threads) {
        dim3 grid(across * blocks_for(pf_length(task->block.rows), tile_rows), model.object_modes);
        launch(plan->device, kernel, grid, threads, 0, *task, weights, sum,
               static_cast<int>(across));
    };
    if (model.rows * model.columns < FILLING_PIXELS * plan->device->processors)
        run(add_to_small_object<Weights>, DENSE_ROWS, DENSE_THREADS);
    else
        run(add_to_object<Weights>, TILE_ROWS, TILE_THREADS);
}

} // namespace

void pf_cuda_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum) {
    add(plan, task, Probes{}, sum);
}

void pf_cuda_add_summed_modes_to_object(pf_plan *plan, const pf_task *task,
                                        const float *intensities) {
    add(plan, task, Intensities{intensities}, task->pass.to_object);
}

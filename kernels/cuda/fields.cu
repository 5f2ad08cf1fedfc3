// Operations on whole fields.
#include "kernels/cuda/fields.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/field_pixel.h"

namespace {

constexpr int WIDTH = 64, HEIGHT = 4, AT_ONCE = 4;

constexpr int THREADS = WIDTH * HEIGHT;

// These kinds need not know a pixel's row and column, so they take a plane as one long row.
constexpr __host__ __device__ bool is_pointwise(pf_map_kind kind) {
    return kind == PF_AXPBY || kind == PF_OVERLAP_UPDATE || kind == PF_PRECONDITION ||
           kind == PF_SCALED_STEP || kind == PF_ADD_ILLUMINATED || kind == PF_NEWTON ||
           kind == PF_MULTIPLY || kind == PF_VARY_PROBE || kind == PF_ADD_PENALTY_GRADIENT ||
           kind == PF_ADD_REALS || kind == PF_INTENSITY;
}

constexpr __host__ __device__ bool is_pointwise(pf_reduce_kind kind) {
    return kind != PF_DEL2_PRODUCT;
}

// The grid strides over the planes, the rows and the columns. A thread works out several pixels
// before it uses any, so that their loads overlap.
template <bool Pointwise, int AtOnce = AT_ONCE, class Value, class Use>
PF_DEVICE void for_each_pixel(const pf_field_op &op, pf_range rows, Value value, Use use) {
    auto along_row = [&](int64_t plane, int64_t y, pf_range columns, int thread, int threads) {
        for (int64_t x = columns.begin + int64_t{blockIdx.x} * AtOnce * threads + thread;
             x < columns.end; x += int64_t{gridDim.x} * AtOnce * threads) {
            decltype(value(plane, y, x)) values[AtOnce];
#pragma unroll
            for (int i = 0; i < AtOnce; i++)
                values[i] = value(plane, y, x + i * threads < columns.end ? x + i * threads : x);
#pragma unroll
            for (int i = 0; i < AtOnce; i++)
                if (x + i * threads < columns.end)
                    use((plane * op.rows + y) * op.columns + x + i * threads, values[i]);
        }
    };
    for (int64_t plane = blockIdx.z; plane < op.planes; plane += gridDim.z)
        if (Pointwise)
            along_row(plane, 0, {rows.begin * op.columns, rows.end * op.columns},
                      threadIdx.y * WIDTH + threadIdx.x, THREADS);
        else
            for (int64_t y = rows.begin + blockIdx.y * HEIGHT + threadIdx.y; y < rows.end;
                 y += gridDim.y * HEIGHT)
                along_row(plane, y, {0, op.columns}, threadIdx.x, WIDTH);
}

template <pf_map_kind Kind>
PF_DEVICE void store_mapped(const pf_field_op &op) {
    if constexpr (Kind == PF_ADD_REALS || Kind == PF_INTENSITY)
        for_each_pixel<true>(
            op, {0, op.rows},
            [&](int64_t, int64_t, int64_t flat) { return pf_mapped_real(Kind, &op, flat); },
            [&](int64_t at, float value) { op.reals_out[at] = value; });
    else
        for_each_pixel<is_pointwise(Kind)>(
            op, {0, op.rows},
            [&](int64_t plane, int64_t y, int64_t x) { return pf_mapped(Kind, &op, plane, y, x); },
            [&](int64_t at, pf_complex value) { op.out[at] = value; });
}

template <pf_map_kind Kind>
__global__ void __launch_bounds__(THREADS) map(const __grid_constant__ pf_field_op op) {
    store_mapped<Kind>(op);
}

// Each pixel of these kinds is a long sum, which is work enough for a thread.
template <pf_map_kind Kind>
__global__ void __launch_bounds__(WIDTH) map_sums(const __grid_constant__ pf_field_op op) {
    int64_t flat = int64_t{blockIdx.x} * WIDTH + threadIdx.x, area = op.rows * op.columns;
    if (flat < area)
        op.out[blockIdx.y * area + flat] =
            pf_mapped(Kind, &op, blockIdx.y, flat / op.columns, flat % op.columns);
}

// The reductions `Kinds` have the same operands, and share one reading of them.
template <pf_reduce_kind... Kinds>
PF_DEVICE void store_partials(const pf_field_op &op, double *partials) {
    constexpr int COUNT = sizeof...(Kinds);
    constexpr pf_reduce_kind ALL[] = {Kinds...}, FIRST = ALL[0];
    __shared__ double of_warps[COUNT][THREADS / WARP];
    struct Terms {
        double of[COUNT];
    } sums = {};
    constexpr bool READS_FLOATS = FIRST == PF_PEAK_ILLUMINATION;
    for_each_pixel<is_pointwise(FIRST), READS_FLOATS ? 4 * AT_ONCE : AT_ONCE>(
        op, op.summed,
        [&](int64_t plane, int64_t y, int64_t x) {
            return Terms{{pf_reduce_pixel(Kinds, &op, plane, y, x)...}};
        },
        [&](int64_t, Terms terms) {
            for (int i = 0; i < COUNT; i++)
                sums.of[i] = pf_reduce_two(FIRST, sums.of[i], terms.of[i]);
        });
    int thread = threadIdx.y * WIDTH + threadIdx.x;
    for (int i = 0; i < COUNT; i++) {
        double sum = block_sum<FIRST>(sums.of[i], thread, of_warps[i]);
        if (thread == 0)
            partials[i * PF_MAX_PARTIALS + blockIdx.y * gridDim.x + blockIdx.x] = sum;
    }
}

template <pf_reduce_kind... Kinds>
__global__ void __launch_bounds__(THREADS, 4)
    reduce(const __grid_constant__ pf_field_op op, double *partials) {
    store_partials<Kinds...>(op, partials);
}

// The kernels of a least-squares step leave each other these, each in a row of the partial results.
enum { PEAKS, NUMERATORS, DENOMINATORS, SCALARS };

struct StepScalars {
    double damping, length;
    unsigned blocks_done; // 0 between steps
};

// A warp finishes a result of which each of the grid's blocks has a part.
template <pf_reduce_kind Kind>
PF_DEVICE double finished(const double *partials, int row) {
    double result = 0;
#pragma unroll
    for (unsigned i = threadIdx.x % WARP; i < PF_MAX_PARTIALS; i += WARP)
        result = pf_reduce_two(Kind, result,
                               i < gridDim.x ? __ldcg(partials + row * PF_MAX_PARTIALS + i) : 0);
    return warp_total<Kind>(result);
}

// The block that ends last adds up the parts of all, in their order.
__global__ void __launch_bounds__(THREADS, 4)
    measure_step(pf_field_op op, double *partials, StepScalars *step) {
    op.s *= finished<PF_PEAK_ILLUMINATION>(partials, PEAKS);
    store_partials<PF_STEP_NUMERATOR, PF_STEP_DENOMINATOR>(op,
                                                           partials + NUMERATORS * PF_MAX_PARTIALS);
    if (threadIdx.y > 0 || threadIdx.x >= WARP)
        return;
    __threadfence();
    bool is_last =
        threadIdx.x == 0 && atomicInc(&step->blocks_done, gridDim.x - 1) == gridDim.x - 1;
    if (!__any_sync(~0U, is_last))
        return;
    __threadfence();
    double numerator = finished<PF_STEP_NUMERATOR>(partials, NUMERATORS),
           denominator = finished<PF_STEP_DENOMINATOR>(partials, DENOMINATORS);
    if (is_last) {
        step->damping = op.s;
        step->length = denominator == 0 ? 0 : op.t * numerator / denominator;
    }
}

__global__ void __launch_bounds__(THREADS) take_step(pf_field_op op, const StepScalars *step) {
    op.s = step->damping;
    op.t = step->length;
    store_mapped<PF_SCALED_STEP>(op);
}

dim3 grid_for(pf_map_kind kind, const pf_field_op &op) {
    auto planes = static_cast<unsigned>(pf_clamp(op.planes, 1, 65535));
    if (is_pointwise(kind))
        return {blocks_for(op.rows * op.columns, AT_ONCE * THREADS), 1, planes};
    return {blocks_for(op.columns, AT_ONCE * WIDTH), PF_MIN(blocks_for(op.rows, HEIGHT), 65535U),
            planes};
}

// The grid follows from the field's shape alone, and so does the order of the sum.
dim3 grid_for(const pf_reduction &reduction) {
    const pf_field_op &op = reduction.op;
    unsigned limit = PF_MAX_PARTIALS;
    if (is_pointwise(reduction.kind))
        return PF_MIN(blocks_for(pf_length(op.summed) * op.columns, AT_ONCE * THREADS), limit);
    unsigned across = PF_MIN(blocks_for(op.columns, AT_ONCE * WIDTH), 4U);
    return {across, PF_MIN(blocks_for(pf_length(op.summed), HEIGHT), limit / across)};
}

// Whether these two are the numerator and the denominator of one step.
bool are_of_one_step(const pf_reduction &first, const pf_reduction &second) {
    const pf_field_op &a = first.op, &b = second.op;
    return first.kind == PF_STEP_NUMERATOR && second.kind == PF_STEP_DENOMINATOR && a.a == b.a &&
           a.illumination == b.illumination && a.s == b.s && a.planes == b.planes &&
           a.summed.begin == b.summed.begin && a.summed.end == b.summed.end;
}

} // namespace

void pf_cuda_map(pf_device *device, pf_map_kind kind, const pf_field_op *op) {
    auto *gpu = reinterpret_cast<pf_cuda_device *>(device);
    if (with_constant<PF_COARSEN, PF_ADD_PLANES>(kind, [&](auto constant) {
            launch(gpu, map_sums<constant()>,
                   {blocks_for(op->rows * op->columns, WIDTH), blocks_for(op->planes, 1)}, WIDTH, 0,
                   *op);
        }))
        return;
    dispatch<PF_AXPBY, PF_CHIRP, PF_KEEP_DISC, PF_KEEP_BAND, PF_OVERLAP_UPDATE, PF_PRECONDITION,
             PF_ADD_DEL2_GRADIENT, PF_FILTER, PF_SCALED_STEP, PF_ADD_ILLUMINATED, PF_NEWTON,
             PF_ADD_PHASE, PF_MULTIPLY, PF_VARY_PROBE, PF_ADD_PENALTY_GRADIENT, PF_READ_OUT,
             PF_APPLY_FACTORS, PF_ADD_REALS, PF_INTENSITY>(
        gpu, "field operation", kind, [&](auto constant) {
            launch(gpu, map<constant()>, grid_for(kind, *op), {WIDTH, HEIGHT}, 0, *op);
        });
}

void pf_cuda_reduce(pf_device *device, int count, const pf_reduction *reductions, double *results) {
    auto *gpu = reinterpret_cast<pf_cuda_device *>(device);
    pf_check_reduction_count(device->pool.context, count);
    for (int i = 0; i < count && pf_cuda_ok(gpu); i++) {
        auto run = [&, first = i](auto kernel) {
            if (dim3 grid = grid_for(reductions[first]); grid.x * grid.y > 0) // CUDA refuses others
                launch(gpu, kernel, grid, {WIDTH, HEIGHT}, 0, reductions[first].op,
                       gpu->partials + first * PF_MAX_PARTIALS);
        };
        if (i + 1 < count && are_of_one_step(reductions[i], reductions[i + 1])) {
            run(reduce<PF_STEP_NUMERATOR, PF_STEP_DENOMINATOR>);
            i++;
            continue;
        }
        dispatch<PF_DOT, PF_DISTANCE, PF_DEL2_PRODUCT, PF_STEP_NUMERATOR, PF_STEP_DENOMINATOR,
                 PF_PEAK_ILLUMINATION, PF_PEAK_INTENSITY, PF_TRANSMITTED_POWER, PF_PENALTY,
                 PF_PENALTY_SLOPE, PF_PENALTY_CURVATURE>(gpu, "reduction", reductions[i].kind,
                                                         [&](auto kind) { run(reduce<kind()>); });
    }
    device->backend->finish(device, PF_COMPUTE);
    for (int i = 0; i < count; i++) {
        dim3 grid = pf_cuda_ok(gpu) ? grid_for(reductions[i]) : dim3{0};
        double result = pf_cuda_ok(gpu) ? 0 : NAN;
        for (unsigned block = 0; block < grid.x * grid.y; block++)
            result = pf_reduce_two(reductions[i].kind, result,
                                   gpu->partials[i * PF_MAX_PARTIALS + block]);
        results[i] = result;
    }
}

void pf_cuda_take_least_squares_step(pf_device *device, const pf_field_op *op) {
    auto *gpu = reinterpret_cast<pf_cuda_device *>(device);
    dim3 grid = grid_for({PF_STEP_NUMERATOR, *op}), block{WIDTH, HEIGHT};
    auto *step = reinterpret_cast<StepScalars *>(gpu->step_partials + SCALARS * PF_MAX_PARTIALS);
    pf_field_op illumination = *op;
    illumination.planes = op->illumination_stride ? op->planes : 1;
    launch(gpu, reduce<PF_PEAK_ILLUMINATION>, grid, block, 0, illumination, gpu->step_partials);
    launch(gpu, measure_step, grid, block, 0, *op, gpu->step_partials, step);
    launch(gpu, take_step, grid_for(PF_SCALED_STEP, *op), block, 0, *op, step);
}

cudaError_t pf_cuda_try_kernels(void) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, map<PF_AXPBY>);
}

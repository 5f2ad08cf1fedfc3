// Operations on whole fields.
#include "kernels/cuda/fields.h"

#include "kernels/cuda/launch.cuh"

namespace {

constexpr int WIDTH = 64, HEIGHT = 4, AT_ONCE = 4;

// The grid strides over the planes, the rows and the columns. A thread works out several pixels
// before it uses any, so that their loads overlap.
template <class Value, class Use>
PF_DEVICE void for_each_pixel(const pf_field_op &op, pf_range rows, Value value, Use use) {
    for (int64_t plane = blockIdx.z; plane < op.planes; plane += gridDim.z)
        for (int64_t y = rows.begin + blockIdx.y * HEIGHT + threadIdx.y; y < rows.end;
             y += gridDim.y * HEIGHT)
            for (int64_t x = blockIdx.x * AT_ONCE * WIDTH + threadIdx.x; x < op.columns;
                 x += gridDim.x * AT_ONCE * WIDTH) {
                decltype(value(plane, y, x)) values[AT_ONCE];
#pragma unroll
                for (int i = 0; i < AT_ONCE; i++)
                    values[i] = value(plane, y, x + i * WIDTH < op.columns ? x + i * WIDTH : x);
#pragma unroll
                for (int i = 0; i < AT_ONCE; i++)
                    if (x + i * WIDTH < op.columns)
                        use((plane * op.rows + y) * op.columns + x + i * WIDTH, values[i]);
            }
}

template <pf_map_kind Kind>
__global__ void __launch_bounds__(WIDTH *HEIGHT) map(const __grid_constant__ pf_field_op op) {
    if constexpr (Kind == PF_ADD_REALS || Kind == PF_INTENSITY)
        for_each_pixel(
            op, {0, op.rows},
            [&](int64_t, int64_t y, int64_t x) {
                return pf_mapped_real(Kind, &op, y * op.columns + x);
            },
            [&](int64_t at, float value) { op.reals_out[at] = value; });
    else
        for_each_pixel(
            op, {0, op.rows},
            [&](int64_t plane, int64_t y, int64_t x) { return pf_mapped(Kind, &op, plane, y, x); },
            [&](int64_t at, pf_complex value) { op.out[at] = value; });
}

// Each pixel of these kinds is a long sum, which is work enough for a thread.
template <pf_map_kind Kind>
__global__ void __launch_bounds__(WIDTH) map_sums(const __grid_constant__ pf_field_op op) {
    int64_t flat = int64_t{blockIdx.x} * WIDTH + threadIdx.x, area = op.rows * op.columns;
    if (flat >= area)
        return;
    if constexpr (Kind == PF_SUM_REALS)
        op.reals_out[flat] = pf_mapped_real(Kind, &op, flat);
    else
        op.out[blockIdx.y * area + flat] =
            pf_mapped(Kind, &op, blockIdx.y, flat / op.columns, flat % op.columns);
}

template <pf_reduce_kind Kind>
__global__ void __launch_bounds__(WIDTH *HEIGHT)
    reduce(const __grid_constant__ pf_field_op op, double *partials) {
    __shared__ double of_warps[WIDTH * HEIGHT / WARP];
    double sum = 0;
    for_each_pixel(
        op, op.summed,
        [&](int64_t plane, int64_t y, int64_t x) {
            return pf_reduce_pixel(Kind, &op, plane, y, x);
        },
        [&](int64_t, double term) { sum = pf_reduce_two(Kind, sum, term); });
    int thread = threadIdx.y * WIDTH + threadIdx.x;
    sum = block_sum<Kind>(sum, thread, of_warps);
    if (thread == 0)
        partials[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

} // namespace

void pf_cuda_map(pf_device *device, pf_map_kind kind, const pf_field_op *op) {
    auto *gpu = reinterpret_cast<pf_cuda_device *>(device);
    if (with_constant<PF_COARSEN, PF_ADD_PLANES, PF_ADD_WEIGHTED, PF_UNSHIFT_SPECTRA, PF_SUM_REALS>(
            kind, [&](auto constant) {
                launch(gpu, map_sums<constant()>,
                       {blocks_for(op->rows * op->columns, WIDTH), blocks_for(op->planes, 1)},
                       WIDTH, 0, *op);
            }))
        return;
    dim3 grid(blocks_for(op->columns, AT_ONCE * WIDTH),
              PF_MIN(blocks_for(op->rows, HEIGHT), 65535U),
              static_cast<unsigned>(pf_clamp(op->planes, 1, 65535)));
    dispatch<PF_AXPBY, PF_CHIRP, PF_KEEP_DISC, PF_KEEP_BAND, PF_OVERLAP_UPDATE, PF_PRECONDITION,
             PF_ADD_DEL2_GRADIENT, PF_FILTER, PF_SCALED_STEP, PF_ADD_ILLUMINATED, PF_NEWTON,
             PF_ADD_PHASE, PF_MULTIPLY, PF_VARY_PROBE, PF_SHIFT_SPECTRA, PF_ADD_ILLUMINATED_MODES,
             PF_ADD_PENALTY_GRADIENT, PF_READ_OUT, PF_APPLY_FACTORS, PF_ADD_REALS, PF_INTENSITY>(
        gpu, "field operation", kind, [&](auto constant) {
            launch(gpu, map<constant()>, grid, {WIDTH, HEIGHT}, 0, *op);
        });
}

// The grid follows from the field's shape alone, and so does the order of the sum.
void pf_cuda_reduce(pf_device *device, int count, const pf_reduction *reductions, double *results) {
    auto *gpu = reinterpret_cast<pf_cuda_device *>(device);
    unsigned blocks[PF_MAX_REDUCTIONS] = {};
    pf_check_reduction_count(device->pool.context, count);
    for (int i = 0; i < count && pf_cuda_ok(gpu); i++) {
        const pf_field_op &op = reductions[i].op;
        unsigned across = PF_MIN(blocks_for(op.columns, AT_ONCE * WIDTH), 4U);
        dim3 grid(across,
                  PF_MIN(blocks_for(pf_length(op.summed), HEIGHT), PF_MAX_PARTIALS / across));
        blocks[i] = grid.x * grid.y;
        dispatch<PF_DOT, PF_DISTANCE, PF_DEL2_PRODUCT, PF_STEP_NUMERATOR, PF_STEP_DENOMINATOR,
                 PF_PEAK_ILLUMINATION, PF_PEAK_INTENSITY, PF_TRANSMITTED_POWER, PF_PENALTY,
                 PF_PENALTY_SLOPE, PF_PENALTY_CURVATURE>(
            gpu, "reduction", reductions[i].kind, [&](auto constant) {
                if (blocks[i] > 0) // CUDA refuses an empty grid
                    launch(gpu, reduce<constant()>, grid, {WIDTH, HEIGHT}, 0, op,
                           gpu->partials + i * PF_MAX_PARTIALS);
            });
    }
    device->backend->finish(device, PF_COMPUTE);
    for (int i = 0; i < count; i++) {
        results[i] = pf_cuda_ok(gpu) ? 0 : NAN;
        for (unsigned block = 0; pf_cuda_ok(gpu) && block < blocks[i]; block++)
            results[i] = pf_reduce_two(reductions[i].kind, results[i],
                                       gpu->partials[i * PF_MAX_PARTIALS + block]);
    }
}

cudaError_t pf_cuda_try_kernels(void) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, map<PF_AXPBY>);
}

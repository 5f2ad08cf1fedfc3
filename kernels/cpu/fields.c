/* Operations on whole fields, a row at a time. */
#include "kernels/cpu/fields.h"

#include "kernels/field_pixel.h"

enum { STRIPES = 256, LANES = 4 };
/* Waking the other threads costs more than they would save on a field smaller than this. */
enum { MIN_PARALLEL_PIXELS = 1 << 16 };

static bool is_large(const pf_field_op *op) {
    return PF_MAX(op->planes, op->summed_planes) * op->rows * op->columns >= MIN_PARALLEL_PIXELS;
}

PF_INLINE void map_row(pf_map_kind kind, pf_field_op op, int64_t plane, int64_t y) {
    int64_t start = (plane * op.rows + y) * op.columns;
    PF_INDEPENDENT
    for (int64_t x = 0; x < op.columns; x++)
        if (pf_maps_to_reals(kind))
            op.reals_out[start + x] = pf_mapped_real(kind, &op, start + x);
        else
            pf_store(op.out + start + x, pf_mapped(kind, &op, plane, y, x));
}

PF_VECTORIZED static void map_any_row(pf_map_kind kind, const pf_field_op *op, int64_t row) {
    int64_t plane = row / op->rows, y = row % op->rows;
    /* The frequent kinds are worth loops of their own. */
    if (kind == PF_AXPBY)
        map_row(PF_AXPBY, *op, plane, y);
    else if (kind == PF_SCALED_STEP)
        map_row(PF_SCALED_STEP, *op, plane, y);
    else if (kind == PF_ADD_ILLUMINATED)
        map_row(PF_ADD_ILLUMINATED, *op, plane, y);
    else if (kind == PF_MULTIPLY)
        map_row(PF_MULTIPLY, *op, plane, y);
    else if (kind == PF_READ_OUT)
        map_row(PF_READ_OUT, *op, plane, y);
    else if (kind == PF_APPLY_FACTORS)
        map_row(PF_APPLY_FACTORS, *op, plane, y);
    else
        map_row(kind, *op, plane, y);
}

void pf_cpu_map_fields(pf_context *context, pf_map_kind kind, const pf_field_op *op) {
    if (!pf_ok(context) || !pf_check_kind(context, "field operation", kind, PF_MAP_KINDS))
        return;
#pragma omp parallel for num_threads(context->threads) if (is_large(op) || kind == PF_COARSEN)
    for (int64_t row = 0; row < op->planes * op->rows; row++)
        map_any_row(kind, op, row);
}

void pf_cpu_map(pf_device *device, pf_map_kind kind, const pf_field_op *op) {
    pf_cpu_map_fields(device->pool.context, kind, op);
}

PF_INLINE double reduce_row(pf_reduce_kind kind, pf_field_op op, int64_t plane, int64_t y) {
    double sums[LANES] = {0};
    int64_t x = 0;
    for (; x + LANES <= op.columns; x += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] =
                pf_reduce_two(kind, sums[lane], pf_reduce_pixel(kind, &op, plane, y, x + lane));
    for (; x < op.columns; x++)
        sums[0] = pf_reduce_two(kind, sums[0], pf_reduce_pixel(kind, &op, plane, y, x));
    return pf_reduce_two(kind, pf_reduce_two(kind, sums[0], sums[1]),
                         pf_reduce_two(kind, sums[2], sums[3]));
}

PF_INLINE double reduce_any_row(pf_reduce_kind kind, const pf_field_op *op, int64_t plane,
                                int64_t y) {
    switch (kind) {
    case PF_DOT:
        return reduce_row(PF_DOT, *op, plane, y);
    case PF_STEP_NUMERATOR:
        return reduce_row(PF_STEP_NUMERATOR, *op, plane, y);
    case PF_STEP_DENOMINATOR:
        return reduce_row(PF_STEP_DENOMINATOR, *op, plane, y);
    case PF_PEAK_ILLUMINATION:
        return reduce_row(PF_PEAK_ILLUMINATION, *op, plane, y);
    default:
        return reduce_row(kind, *op, plane, y);
    }
}

PF_VECTORIZED static double reduce_stripe(pf_reduce_kind kind, const pf_field_op *op, int stripe) {
    double sum = 0;
    for (int64_t plane = 0; plane < op->planes; plane++)
        for (int64_t y = op->summed.begin + stripe; y < op->summed.end; y += STRIPES)
            sum = pf_reduce_two(kind, sum, reduce_any_row(kind, op, plane, y));
    return sum;
}

/* The stripes are fixed, so the sum's order does not depend on the number of threads. */
static double reduce(pf_device *device, pf_reduce_kind kind, const pf_field_op *op) {
    pf_context *context = device->pool.context;
    if (!pf_ok(context) || !pf_check_kind(context, "reduction", kind, PF_REDUCE_KINDS))
        return NAN;
    double sums[STRIPES], total = 0;
#pragma omp parallel for num_threads(context->threads) schedule(static, 4) if (is_large(op))
    for (int stripe = 0; stripe < STRIPES; stripe++)
        sums[stripe] = reduce_stripe(kind, op, stripe);
    for (int stripe = 0; stripe < STRIPES; stripe++)
        total = pf_reduce_two(kind, total, sums[stripe]);
    return total;
}

void pf_cpu_reduce(pf_device *device, int count, const pf_reduction *reductions, double *results) {
    pf_check_reduction_count(device->pool.context, count);
    for (int i = 0; i < count; i++)
        results[i] = reduce(device, reductions[i].kind, &reductions[i].op);
}

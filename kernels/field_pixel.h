/* One pixel of each operation of kernels/field_op.h, shared by every back end.
 *
 * The switches over kinds have no default, so a new kind without a formula does not compile. */
#pragma once

#include "kernels/field_op.h"

#include <stddef.h>

/* `flat` is a pixel's index within a plane. */
PF_INLINE float pf_illumination_at(const pf_field_op *op, int64_t plane, int64_t flat) {
    return op->illumination[plane * op->illumination_stride + flat];
}

/* Reflects an index into [0, length). */
PF_INLINE int64_t pf_mirror(int64_t index, int64_t length, bool repeat_edge) {
    if (index >= 0 && index < length)
        return index;
    int64_t period = repeat_edge ? 2 * length : PF_MAX(2 * length - 2, 1);
    index = pf_wrap(index, period);
    return index < length ? index : period - index - repeat_edge;
}

/* PF_FILTER at pixel (y, x), which is element `at` of the field. */
PF_INLINE pf_complex pf_filtered(const pf_field_op *op, int64_t at, int64_t y, int64_t x) {
    const pf_filter *filter = &op->filter;
    int64_t n = filter->vertical ? y : x, length = filter->vertical ? op->rows : op->columns;
    int64_t stride = filter->vertical ? op->columns : 1;
    const pf_complex *samples = op->a + at - n * stride;
    pf_complex sum = pf_make(0, 0);
    if (n < filter->kept.begin || n >= filter->kept.end)
        return sum;
    for (int i = 0; i < filter->count; i++) {
        int64_t from = pf_mirror(n + filter->offset + i, length, filter->repeat_edge);
        sum = pf_mix(1, sum, filter->taps[i], samples[from * stride]);
    }
    return sum;
}

/* The sum of a pixel's differences from its up to four neighbours. */
PF_INLINE pf_complex pf_laplacian(const pf_field_op *op, const pf_complex *pixel, int64_t y,
                                  int64_t x) {
    pf_complex up = pixel[y > 0 ? -op->columns : 0], left = pixel[x > 0 ? -1 : 0];
    pf_complex down = pixel[y + 1 < op->rows ? op->columns : 0];
    pf_complex right = pixel[x + 1 < op->columns ? 1 : 0];
    return pf_add(pf_add(pf_sub(*pixel, up), pf_sub(*pixel, down)),
                  pf_add(pf_sub(*pixel, left), pf_sub(*pixel, right)));
}

PF_INLINE pf_complex pf_averaged(const pf_field_op *op, pf_complex old, pf_complex sum,
                                 float illumination) {
    /* With no illumination and no inertia the quotient is undefined, so the pixel keeps its
     * value. */
    float inertia = (float)op->s, total = inertia + illumination;
    pf_complex value = total < 1e-30f ? old : pf_scale(1 / total, pf_mix(inertia, old, 1, sum));
    if (op->min_modulus <= 0 && op->max_modulus == INFINITY)
        return value;
    float modulus = sqrtf(pf_norm(value));
    if (modulus < op->min_modulus)
        return modulus > 0 ? pf_scale(op->min_modulus / modulus, value)
                           : pf_make(op->min_modulus, 0);
    return modulus > op->max_modulus ? pf_scale(op->max_modulus / modulus, value) : value;
}

/* Whether a pixel lies within the disc of PF_KEEP_DISC or PF_KEEP_BAND. */
PF_INLINE bool pf_is_kept(pf_map_kind kind, const pf_field_op *op, int64_t y, int64_t x) {
    /* Distances are in half pixels, as the middle of an even side lies between two pixels. */
    int64_t u = kind == PF_KEEP_BAND ? 2 * pf_frequency(y, op->rows) : 2 * y + 1 - op->rows;
    int64_t v = kind == PF_KEEP_BAND ? 2 * pf_frequency(x, op->columns) : 2 * x + 1 - op->columns;
    return (double)(u * u + v * v) < 4 * op->s;
}

/* The inverse of an illumination, or 0 where there is no illumination. On a GPU, IEEE's division
 * has a branch, which would make each of a thread's pixels wait for the one before. */
PF_INLINE float pf_inverse_or_zero(float value) {
#ifdef __CUDA_ARCH__
    return value > 1e-30f ? __fdividef(1, value) : 0;
#else
    return value > 1e-30f ? 1 / value : 0;
#endif
}

/* Returns sum + weight b. On a GPU the fused operations are explicit, so that a frame rounds alike
 * wherever it falls in an unrolled loop. */
PF_INLINE pf_complex pf_add_scaled(pf_complex sum, float weight, pf_complex b) {
#ifdef __CUDA_ARCH__
    return pf_make(fmaf(weight, b.re, sum.re), fmaf(weight, b.im, sum.im));
#else
    return pf_mix(1, sum, weight, b);
#endif
}

/* PF_ADD_PLANES. It loads a run of terms before it adds any, so that their loads overlap. */
PF_INLINE pf_complex pf_planes_added(const pf_field_op *op, int64_t flat) {
    enum { RUN = 32 };
    pf_complex sum = op->a[flat];
    int64_t area = op->rows * op->columns, plane = 0;
    for (; plane + RUN <= op->summed_planes; plane += RUN) {
        pf_complex terms[RUN];
        PF_UNROLL
        for (int k = 0; k < RUN; k++)
            terms[k] = op->b[(plane + k) * area + flat];
        PF_UNROLL
        for (int k = 0; k < RUN; k++)
            sum = pf_add(sum, terms[k]);
    }
    for (; plane < op->summed_planes; plane++)
        sum = pf_add(sum, op->b[plane * area + flat]);
    return sum;
}

/* PF_VARY_PROBE for one frame. */
PF_INLINE pf_complex pf_varied(const pf_field_op *op, int64_t frame, int64_t flat) {
    const float *weights = op->weights.values + frame * op->weights.per_frame;
    int64_t area = op->rows * op->columns;
    pf_complex sum = op->a[flat];
    for (int64_t k = 0; k < op->summed_planes; k++)
        sum = pf_add_scaled(sum, weights[k], op->b[k * area + flat]);
    return sum;
}

PF_INLINE pf_penalty pf_penalty_of(const pf_field_op *op, const pf_complex *pixel, int64_t plane) {
    return pf_penalty_at(op->penalties, pixel, plane, op->planes, op->rows * op->columns);
}

/* PF_COARSEN for one cell. */
PF_INLINE pf_complex pf_cell_sum(const pf_field_op *op, int64_t row, int64_t column) {
    const pf_cells *cells = &op->cells;
    pf_range rows = {row * cells->size - cells->first_row,
                     (row + 1) * cells->size - cells->first_row};
    int64_t left = column * cells->size, right = PF_MIN(left + cells->size, cells->columns);
    pf_complex sum = pf_make(0, 0);
    rows = pf_overlap(rows, cells->summed);
    for (int64_t plane = 0; plane < cells->planes; plane++)
        for (int64_t y = rows.begin; y < rows.end; y++)
            for (int64_t x = left; x < right; x++) {
                int64_t flat = y * cells->columns + x,
                        at = plane * cells->rows * cells->columns + flat;
                sum.re += pf_conj_mul(op->b[at], op->a[at]).im;
                sum.im += pf_illumination_at(op, plane, flat) * pf_norm(op->b[at]);
            }
    return sum;
}

/* The phase at a pixel of the field, interpolated between the centres of the nearest cells. */
PF_INLINE float pf_phase_at(const pf_cells *cells, int64_t y, int64_t x) {
    float per_pixel = 1 / (float)cells->size;
    float u = fmaxf(((float)(y + cells->first_row) + 0.5f) * per_pixel - 0.5f, 0);
    float v = fmaxf(((float)x + 0.5f) * per_pixel - 0.5f, 0);
    int64_t row = PF_MIN((int64_t)u, cells->rows - 1),
            column = PF_MIN((int64_t)v, cells->columns - 1);
    const pf_complex *above = cells->phases + row * cells->columns + column;
    const pf_complex *below = above + (row + 1 < cells->rows ? cells->columns : 0);
    int next = column + 1 < cells->columns;
    u -= (float)row;
    v -= (float)column;
    return (1 - u) * ((1 - v) * above->re + v * above[next].re) +
           u * ((1 - v) * below->re + v * below[next].re);
}

/* Σ |a|² over the first `planes` planes. `flat` is a pixel's index within a plane. */
PF_INLINE float pf_intensity_at(const pf_field_op *op, int64_t planes, int64_t flat) {
    float intensity = 0;
    for (int64_t plane = 0; plane < planes; plane++)
        intensity += pf_norm(op->a[plane * op->rows * op->columns + flat]);
    return intensity;
}

/* One pixel of a real result. */
PF_INLINE float pf_mapped_real(pf_map_kind kind, const pf_field_op *op, int64_t flat) {
    return kind == PF_INTENSITY
               ? pf_intensity_at(op, op->summed_planes, flat)
               : op->reals_out[flat] + (float)op->s * op->illumination[flat] + (float)op->t;
}

/* One pixel of a complex result. */
PF_INLINE pf_complex pf_mapped(pf_map_kind kind, const pf_field_op *op, int64_t plane, int64_t y,
                               int64_t x) {
    int64_t flat = y * op->columns + x, at = plane * op->rows * op->columns + flat;
    switch (kind) {
    case PF_AXPBY:
        return pf_mix((float)op->s, op->a[at], (float)op->t, op->b[at]);
    case PF_CHIRP: {
        int64_t u = y - op->rows / 2, v = x - op->columns / 2;
        return pf_mul(pf_polar(1, op->s * (double)(u * u) + op->t * (double)(v * v)), op->a[at]);
    }
    case PF_KEEP_DISC:
    case PF_KEEP_BAND:
        return pf_is_kept(kind, op, y, x) ? pf_scale((float)op->t, op->a[at]) : pf_make(0, 0);
    case PF_OVERLAP_UPDATE:
        return pf_averaged(op, op->a[at], op->b[at], pf_illumination_at(op, plane, flat));
    case PF_PRECONDITION: {
        float illumination = pf_illumination_at(op, plane, flat) + (float)op->s;
        return pf_scale(illumination > 0 ? 1 / sqrtf(illumination) : 0, op->a[at]);
    }
    case PF_ADD_DEL2_GRADIENT:
        return pf_mix(1, op->a[at], (float)op->s, pf_laplacian(op, op->b + at, y, x));
    case PF_SCALED_STEP: {
        float step =
            (float)op->t *
            pf_inverse_or_zero((float)op->u * pf_illumination_at(op, plane, flat) + (float)op->s);
        return op->b ? pf_mix(1, op->b[at], step, op->a[at]) : pf_scale(step, op->a[at]);
    }
    case PF_ADD_ILLUMINATED:
        return pf_mix(1, op->a[at], (float)op->s * pf_illumination_at(op, plane, flat), op->b[at]);
    case PF_ADD_PLANES:
        return pf_planes_added(op, flat);
    case PF_COARSEN:
        return pf_cell_sum(op, y, x);
    case PF_ADD_PHASE:
        return pf_mix(1, op->a[at], (float)op->s * pf_phase_at(&op->cells, y, x),
                      pf_make(-op->b[at].im, op->b[at].re));
    case PF_NEWTON: {
        /* A positive slope with no curvature means that all counts are 0. The floor then takes
         * the background to 0. */
        float slope = op->b[at].re, curvature = PF_MAX(op->b[at].im, 1e-30f);
        return pf_make(fmaxf(op->a[at].re - (float)op->s * slope / (2 * curvature), 0), 0);
    }
    case PF_MULTIPLY:
        return pf_mul(pf_make(op->a[at].re, op->a[at].im),
                      pf_make(op->b[flat].re, (float)op->s * op->b[flat].im));
    case PF_VARY_PROBE:
        return pf_varied(op, plane, flat);
    case PF_ADD_PENALTY_GRADIENT:
        return pf_add(op->a[at], pf_penalty_of(op, op->b + at, plane).gradient);
    case PF_READ_OUT:
        return pf_reading_at(&op->readout, op->a, (int)plane, (int)y, (int)x, (float)op->s,
                             (float)op->t);
    case PF_APPLY_FACTORS:
        return pf_scale((float)op->s *
                            pf_factor_at(&op->readout, op->b, (int)plane, (int)y, (int)x),
                        op->a[at]);
    case PF_FILTER:
        return pf_filtered(op, at, y, x);
    case PF_ADD_REALS:
    case PF_INTENSITY:
    case PF_MAP_KINDS:
        break;
    }
    return pf_make(NAN, NAN);
}

/* One pixel's term of a reduction, in double precision. */
PF_INLINE double pf_reduce_pixel(pf_reduce_kind kind, const pf_field_op *op, int64_t plane,
                                 int64_t y, int64_t x) {
    int64_t flat = y * op->columns + x, at = plane * op->rows * op->columns + flat;
    switch (kind) {
    case PF_DOT:
        return pf_wide_dot(op->a[at], op->b[at]);
    case PF_DISTANCE: {
        pf_complex difference = pf_sub(op->a[at], op->b[at]);
        return pf_wide_dot(difference, difference);
    }
    case PF_DEL2_PRODUCT: {
        pf_complex a = op->a[at], b = op->b[at];
        int64_t down = at + (y + 1 < op->rows ? op->columns : 0),
                right = at + (x + 1 < op->columns);
        return pf_wide_dot(pf_sub(op->a[down], a), pf_sub(op->b[down], b)) +
               pf_wide_dot(pf_sub(op->a[right], a), pf_sub(op->b[right], b));
    }
    case PF_STEP_NUMERATOR:
    case PF_STEP_DENOMINATOR: {
        pf_complex a = op->a[at];
        float illumination = pf_illumination_at(op, plane, flat),
              step = pf_inverse_or_zero(illumination + (float)op->s);
        return pf_wide_dot(pf_scale(step, a),
                           pf_scale(kind == PF_STEP_NUMERATOR ? 1 : illumination * step, a));
    }
    case PF_PEAK_ILLUMINATION:
        return pf_illumination_at(op, plane, flat);
    case PF_PEAK_INTENSITY:
        return pf_intensity_at(op, op->planes, flat);
    case PF_TRANSMITTED_POWER:
        return pf_illumination_at(op, plane, flat) * pf_wide_dot(op->a[at], op->a[at]);
    case PF_PENALTY:
        return pf_penalty_of(op, op->a + at, plane).cost;
    case PF_PENALTY_SLOPE:
        return 2 * pf_wide_dot(pf_penalty_of(op, op->a + at, plane).gradient, op->b[at]);
    case PF_PENALTY_CURVATURE:
        return pf_penalty_curvature(
            op->penalties, pf_penalty_of(op, op->a + at, plane), op->b[at],
            op->b[at + (plane + 1 < op->planes ? op->rows * op->columns : 0)]);
    case PF_REDUCE_KINDS:
        break;
    }
    return NAN;
}

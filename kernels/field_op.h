/* Operations on whole fields (an object, a probe, their gradients), one pixel at a time.
 *
 * A field is a complex array (planes, rows, columns), whose planes are usually modes. The
 * formulas are written in the members of pf_field_op. The illumination is Σ |P|² over the frames
 * for the object, and Σ |O|² for the probe.
 *
 * The switches over kinds have no default, so a new kind without a formula does not compile. */
#pragma once

#include "kernels/detector_pixel.h"
#include "kernels/penalty.h"

#include <stddef.h>

/* Operations that write a field. */
typedef enum {
    /* out = s a + t b. Engines use it to combine fields, as in a step or a momentum. */
    PF_AXPBY,
    /* out = a exp(i (s y² + t x²)). y and x are counted from the pixel (rows div 2, columns div
     * 2), and s and t are in radians per pixel². It multiplies the probe by the far field's
     * quadratic phase Q, or divides it out. */
    PF_CHIRP,
    /* out = t a within a disc about the middle of the plane, and 0 outside it. s is the squared
     * radius, in pixels². This is the probe's support constraint. */
    PF_KEEP_DISC,
    /* The same as PF_KEEP_DISC for a spectrum, with the disc about frequency 0 at pixel 0. This
     * is the probe's Fourier support constraint. */
    PF_KEEP_BAND,
    /* out = (s a + b) / (s + illumination), with its modulus clipped to [min_modulus, max_modulus].
     * This is the overlap update of DM and RAAR (Thibault et al., 2009): a is the prior estimate, s
     * its inertia, b the numerator Σ conj(P) ψ, and the illumination is Σ |P|². For the probe, P
     * and O change places. */
    PF_OVERLAP_UPDATE,
    /* out = a / √(illumination + s). ML preconditions a gradient a by the illumination, and s damps
     * the result where that is low. */
    PF_PRECONDITION,
    /* out = a + s DᵀD b, where D takes the differences between neighbouring pixels. It adds the
     * gradient of the `reg_del2` regulariser, of strength s, at the object b to the gradient a. */
    PF_ADD_DEL2_GRADIENT,
    /* out = a, filtered along one axis by `filter`. It smooths a field, or shifts it by a
     * fraction of a pixel. `out` must not be `a`. */
    PF_FILTER,
    /* out = b + t a / (u illumination + s). This is the update of LSQML and the PIE engines: b is
     * the estimate (NULL stands for 0), a the gradient or correction, and t the step length. The
     * illumination, times u and damped by s, is the preconditioner. */
    PF_SCALED_STEP,
    /* out = a + s illumination b. It adds the estimate's own share, the illumination times the
     * object b, to a sum a of corrections; see pf_add_waves_to_object(). */
    PF_ADD_ILLUMINATED,
    /* out = a + the sum of the `summed_planes` planes of b, in their order; `planes` must be 1. It
     * adds each frame's term to the background's gradient. */
    PF_ADD_PLANES,
    /* out = max(a − s slope / (2 curvature), 0), in the real part, with b = (slope, curvature).
     * This is Newton's step for the background a, shortened by the factor s. */
    PF_NEWTON,
    /* out = Σ (Im(conj(b) a), illumination |b|²), over the pixels and planes of each of the
     * `cells`. From the gradient a at the object b, it gives the gradient by each cell's phase, and
     * that phase's illumination. `out` has a pixel for each cell. */
    PF_COARSEN,
    /* out = a + s i φ b, with φ interpolated bilinearly from the phases of the `cells`. To first
     * order, it adds the phase correction s φ of the object b to the field a. */
    PF_ADD_PHASE,
    /* out = a (Re b + i s Im b), where b is one plane, and s is 1 or −1 for its conjugate. It takes
     * waves across the gap between two slices. */
    PF_MULTIPLY,
    /* Plane j of out = a, plus Σ weights[j][k] b[k] in its first `columns` rows. It makes each
     * frame's probe from the modes a, which lie one below the other, and the `summed_planes`
     * square planes of a basis b. */
    PF_VARY_PROBE,
    /* Plane k of out = a + Σ weights[j][k] b[j], over `summed_planes` frames in their order. This
     * is the adjoint of PF_VARY_PROBE by the basis, where b is a stack of gradients by the probe.
     */
    PF_ADD_WEIGHTED,
    /* out = a + the gradient of the penalties of kernels/penalty.h at the slices b. */
    PF_ADD_PENALTY_GRADIENT,
    /* out = the readings of the propagated waves s a; see kernels/detector_pixel.h. For a line
     * pass, t is the step's scale. */
    PF_READ_OUT,
    /* out = s a, times the factors that the real parts of b give for the detector's pixels. */
    PF_APPLY_FACTORS,
    /* reals_out += s illumination + t, for one plane of floats. It adds the part of another rank or
     * scan, or the curvature of a penalty. */
    PF_ADD_REALS,
    /* reals_out = Σ |a|², over the `summed_planes` planes of a; `planes` must be 1. It gives the
     * probe's intensity, summed over its modes. */
    PF_INTENSITY,
    PF_MAP_KINDS, /* the number of operations */
} pf_map_kind;

PF_INLINE bool pf_maps_to_reals(pf_map_kind kind) {
    return kind == PF_ADD_REALS || kind == PF_INTENSITY;
}

/* Operations that give one number, from all planes of the rows `summed`. */
typedef enum {
    /* ⟨a, b⟩ = Re Σ conj(a) b, for norms, slopes and conjugate directions. */
    PF_DOT,
    /* ‖a − b‖², which tells how much an update has changed the probe. */
    PF_DISTANCE,
    /* ⟨Da, Db⟩, with D as in PF_ADD_DEL2_GRADIENT. It gives the cost of the `reg_del2`
     * regulariser, and its coefficients in a line search. */
    PF_DEL2_PRODUCT,
    /* ⟨a, d⟩, where a is the gradient and d = a / (illumination + s) the preconditioned direction.
     * This is the numerator of LSQML's step length (Odstrčil, Menzel and Guizar-Sicairos, 2018). */
    PF_STEP_NUMERATOR,
    /* ⟨d, illumination d⟩, the curvature along that direction and the denominator of the step
       length. */
    PF_STEP_DENOMINATOR,
    /* The maximum of illumination, not a sum. The damping of a preconditioner is a fraction of it.
     */
    PF_PEAK_ILLUMINATION,
    /* The maximum over the pixels of Σ |a|², which is summed over the planes. The PIE engines
     * take it of the object, to normalise the step of the probe. */
    PF_PEAK_INTENSITY,
    /* Σ illumination |a|², which is the power that leaves a slice a. */
    PF_TRANSMITTED_POWER,
    /* The penalties of kernels/penalty.h at the slices a, and the coefficients of τ and τ² in those
     * at a + τ b. */
    PF_PENALTY,
    PF_PENALTY_SLOPE,
    PF_PENALTY_CURVATURE,
    PF_REDUCE_KINDS, /* the number of reductions */
} pf_reduce_kind;

/* Combines two partial results of a reduction. */
PF_INLINE double pf_reduce_two(pf_reduce_kind kind, double a, double b) {
    return kind == PF_PEAK_ILLUMINATION || kind == PF_PEAK_INTENSITY ? PF_MAX(a, b) : a + b;
}

/* A one-dimensional filter: out(n) = Σ taps[i] a(n + offset + i), over `count` taps. Beyond its
 * edges, a is mirrored. */
typedef struct {
    const float *taps;
    int count, offset;
    bool vertical;
    bool repeat_edge; /* the mirror image is … b a | a b …, and not … b | a b … */
    pf_range kept;    /* the pixels along the axis to compute; out is 0 elsewhere */
} pf_filter;

/* Ties a field to a coarse grid of square cells that covers the whole object. An operation's
 * result lies on one of the two grids, and `planes`, `rows` and `columns` here give the shape of
 * the other. */
typedef struct {
    /* A cell's side, and the row of the whole object at which this rank's field begins, in
     * pixels. */
    int64_t size, first_row;
    int64_t planes, rows, columns;
    pf_range summed;          /* PF_COARSEN: the rows of the field that count */
    const pf_complex *phases; /* PF_ADD_PHASE: (rows, columns), radians in the real parts */
} pf_cells;

/* The frames' weights for the basis of a varying probe. */
typedef struct {
    const float *values;
    int64_t per_frame;    /* the weights from one frame's first to the next frame's */
    int64_t probe_stride; /* PF_ADD_WEIGHTED: the elements of b from one frame to the next */
} pf_weights;

/* The operands of one operation. Each kind reads only those that its formula names. */
typedef struct {
    int64_t planes, rows, columns; /* the shape of `out`, or of the fields that are reduced */
    pf_complex *out;         /* may be `a` or `b`, unless the formula reads that one's neighbours */
    const pf_complex *a, *b; /* shaped like `out`, unless the kind says otherwise */
    const float *illumination;      /* (rows, columns); see `illumination_stride` */
    float *reals_out;               /* (rows, columns): the result of the kinds that map to reals */
    double s, t, u;                 /* the formula's scalars */
    int64_t summed_planes;          /* the number of planes to add up, for the kinds that do */
    float min_modulus, max_modulus; /* PF_OVERLAP_UPDATE: the minimum and maximum modulus */
    pf_filter filter;               /* PF_FILTER */
    pf_cells cells;                 /* PF_COARSEN, PF_ADD_PHASE */
    pf_range summed;                /* reductions: the rows to cover, which leave out a halo */
    /* 0 if all planes have the same illumination. Slices each have their own, this far apart. */
    int64_t illumination_stride;
    pf_weights weights;           /* PF_VARY_PROBE, PF_ADD_WEIGHTED */
    pf_penalty_weights penalties; /* the kinds that name a penalty */
    pf_readout readout;           /* PF_READ_OUT, PF_APPLY_FACTORS */
} pf_field_op;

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

/* The inverse of an illumination, or 0 where there is no illumination. */
PF_INLINE float pf_inverse_or_zero(float value) {
    return value > 1e-30f ? 1 / value : 0;
}

enum { PF_LONG_RUN = 32 };

/* Returns sum + weight b. On a GPU the fused operations are explicit, so that a frame rounds alike
 * wherever it falls in an unrolled loop. */
PF_INLINE pf_complex pf_add_scaled(pf_complex sum, float weight, pf_complex b) {
#ifdef __CUDA_ARCH__
    return pf_make(fmaf(weight, b.re, sum.re), fmaf(weight, b.im, sum.im));
#else
    return pf_mix(1, sum, weight, b);
#endif
}

/* sum + Σ weights[i · weight_stride] b[i · stride], over the `summed_planes` values of i. NULL
 * stands for weights of 1. It loads `run` terms before it adds any, so that their loads overlap. */
PF_INLINE pf_complex pf_add_weighted(const pf_field_op *op, pf_complex sum, const float *weights,
                                     int64_t weight_stride, const pf_complex *b, int64_t stride,
                                     int run) {
    int64_t i = 0;
    for (; run > 1 && i + run <= op->summed_planes; i += run) {
        pf_complex terms[PF_LONG_RUN];
        float factors[PF_LONG_RUN];
        PF_UNROLL
        for (int k = 0; k < run; k++) {
            terms[k] = b[(i + k) * stride];
            factors[k] = weights ? weights[(i + k) * weight_stride] : 1;
        }
        PF_UNROLL
        for (int k = 0; k < run; k++)
            sum = pf_add_scaled(sum, factors[k], terms[k]);
    }
    for (; i < op->summed_planes; i++)
        sum = pf_add_scaled(sum, weights ? weights[i * weight_stride] : 1, b[i * stride]);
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
        return pf_add_weighted(op, op->a[flat], NULL, 0, op->b + flat, op->rows * op->columns,
                               PF_LONG_RUN);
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
        if (flat >= op->columns * op->columns)
            return op->a[flat];
        return pf_add_weighted(op, op->a[flat], op->weights.values + plane * op->weights.per_frame,
                               1, op->b + flat, op->columns * op->columns, 1);
    case PF_ADD_WEIGHTED:
        return pf_add_weighted(op, op->a[at], op->weights.values + plane, op->weights.per_frame,
                               op->b + flat, op->weights.probe_stride, PF_LONG_RUN);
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

PF_INLINE double pf_wide_dot(pf_complex a, pf_complex b) {
    return (double)a.re * b.re + (double)a.im * b.im;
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

/* The mathematics of one pixel of one frame, shared by every back end.
 *
 * Every pass has the same steps: make the waves (pf_wave_in), propagate them, add up their
 * modes' intensities (pf_add_mode_intensity) and compare with the counts (pf_detect). A
 * projection or a gradient then multiplies the waves by the resulting factor and propagates them
 * back. Callers give `kind` as a constant, so the code of the other kinds compiles away. */
#pragma once

#include "kernels/pass.h"

#ifdef __CUDACC__
#define PF_PIXEL static __device__ __forceinline__
/* The hardware's own operations are good to 2 ulp, and several times cheaper than IEEE's. */
PF_PIXEL float pf_divide(float a, float b) {
    return __fdividef(a, b);
}
PF_PIXEL float pf_root(float a) {
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(a));
    return root;
}
/* Loads a value that no thread writes during the kernel. */
PF_PIXEL pf_complex pf_fetch(const pf_complex *address) {
    float2 z = __ldg(reinterpret_cast<const float2 *>(address));
    return pf_make(z.x, z.y);
}
/* Loads a value that is read only once, with a hint to evict it from the cache first. */
PF_PIXEL pf_complex pf_fetch_streaming(const pf_complex *address) {
    float2 z = __ldcs(reinterpret_cast<const float2 *>(address));
    return pf_make(z.x, z.y);
}
#else
#define PF_PIXEL PF_INLINE
#define pf_fetch_streaming pf_fetch
PF_PIXEL float pf_divide(float a, float b) {
    return a / b;
}
PF_PIXEL float pf_root(float a) {
    return sqrtf(a);
}
PF_PIXEL pf_complex pf_fetch(const pf_complex *address) {
    return pf_make(address->re, address->im);
}
#endif

/* What each kind of pass needs. These are macros, as they size arrays in both C and CUDA.
 *
 *   PF_INPUTS           the waves that are propagated for each mode
 *   PF_INTENSITY_TERMS  the coefficients of the intensity polynomial
 *   PF_READING_PLANES   the complex numbers that hold those coefficients
 *   PF_TERMS            the sums over each frame
 *   PF_RETURNS          whether waves are propagated back */
#define PF_INPUTS(kind) ((kind) == PF_LINE_SEARCH || (kind) == PF_FULL_LINE_SEARCH ? 3 : 1)
#define PF_INTENSITY_TERMS(kind)                                                                   \
    ((kind) == PF_FULL_LINE_SEARCH ? 5 : (kind) == PF_LINE_SEARCH ? 3 : 1)
#define PF_READING_PLANES(kind) ((PF_INTENSITY_TERMS(kind) + 1) / 2)
#define PF_TERMS(kind)                                                                             \
    ((kind) == PF_FULL_LINE_SEARCH ? 9                                                             \
     : (kind) == PF_LINE_SEARCH    ? 3                                                             \
     : (kind) == PF_MEASURE        ? 2                                                             \
                                   : 1)
#define PF_RETURNS(kind) ((kind) == PF_PROJECT || (kind) == PF_GRADIENT)

PF_INLINE int pf_modes(const pf_model *model) {
    return model->probe_modes * model->object_modes;
}

PF_INLINE int64_t pf_area(const pf_model *model) {
    return (int64_t)model->side * model->side;
}

/* The side of the frames' counts. */
PF_INLINE int64_t pf_counts_side(const pf_model *model) {
    return model->detector.side ? model->detector.side : model->side;
}

/* The part of a task that leaves out its first `skipped` frames, and has at most `count`. */
PF_INLINE pf_task pf_part_of(const pf_task *task, int64_t skipped, int64_t count) {
    pf_task part = *task;
    int64_t side = pf_counts_side(&task->model);
    part.block.first += skipped;
    part.block.count = PF_MIN(count, task->block.count - skipped);
    part.block.counts = (const char *)task->block.counts +
                        skipped * side * side * pf_count_size(task->block.compact);
    if (part.block.waves)
        part.block.waves += skipped * pf_area(&task->model) * pf_modes(&task->model);
    int64_t probes = skipped * task->model.probe_stride;
    part.model.probe += probes;
    part.model.shared_modes -= task->model.shared_modes ? (int)skipped : 0;
    if (part.pass.probe_step)
        part.pass.probe_step += probes;
    if (part.pass.probe_gradients)
        part.pass.probe_gradients += probes;
    return part;
}

/* Whether a pass transforms the exit waves in their own memory. It needs no scratch, so it may
 * have more frames than a batch. */
PF_INLINE bool pf_works_in_place(const pf_pass *pass) {
    return pass->kind == PF_PROJECT && !pass->measures_change;
}

PF_INLINE bool pf_adds_to_object(const pf_pass *pass) {
    return PF_RETURNS(pass->kind) && pass->to_object.sum;
}

/* The entry in the table of sums for a frame of the block. */
PF_INLINE double *pf_frame_sum(const pf_task *task, int row, int64_t frame) {
    return task->model.sums + row * task->model.frames + task->block.first + frame;
}

/* The rows of the table of sums to which a pass writes its terms. */
PF_INLINE pf_range pf_term_rows(const pf_pass *pass) {
    int first = pass->kind == PF_PROJECT    ? PF_SUM_FOURIER_ERROR
                : pass->kind == PF_GRADIENT ? PF_SUM_COST
                : pass->kind != PF_MEASURE  ? PF_SUM_LINE_CURVATURE
                : pass->floating            ? PF_SUM_SCALE_NUMERATOR
                                            : PF_SUM_MISFIT;
    pf_range rows = {first, first + (first == PF_SUM_MISFIT ? 1 : PF_TERMS(pass->kind))};
    return rows;
}

/* The block's frames that may cover some of `count` rows of the object, from row y on. */
PF_INLINE pf_range pf_frames_on_rows(const pf_task *task, int64_t y, int64_t count) {
    const pf_model *model = &task->model;
    pf_range near = {model->row_starts[PF_MAX(y - model->side + 1 - model->row_slack, 0)],
                     model->row_starts[PF_MIN(y + count + model->row_slack, model->rows)]};
    pf_range own = {task->block.first, task->block.first + task->block.count};
    return pf_overlap(near, own);
}

PF_INLINE bool pf_is_started(const pf_task *task, int64_t frame) {
    return !task->block.restarts || task->block.restarts[task->block.first + frame];
}

/* ---- In the sample's plane ---- */

/* Where pixel (y, 0) of one mode of one frame lies in the probe, the object and the waves. */
typedef struct {
    int64_t probe, object, wave;
} pf_row;

/* A projection never has a probe for each frame. Its fused kernels say so with `kind`, as they
 * have no registers to spare for the probe's offset. */
PF_PIXEL pf_row pf_row_in_pass(pf_pass_kind kind, const pf_task *task, int64_t frame, int mode,
                               int y) {
    const pf_model *model = &task->model;
    int64_t probe = kind == PF_PROJECT ? 0 : frame * model->probe_stride;
    pf_corner corner = model->corners[task->block.first + frame];
    int k = model->object_modes == 1 ? mode : mode / model->object_modes;
    int l = mode - k * model->object_modes;
    if (kind != PF_PROJECT && k > 0 && model->shared_modes) {
        probe = 0;
        k += model->shared_modes;
    }
    if (model->table.entries)
        k += model->table.entries[task->block.first + frame] * model->probe_modes;
    pf_row row = {
        probe + ((int64_t)k * model->side + y) * model->side,
        (l * model->rows + corner.y + y) * model->columns + corner.x,
        ((frame * pf_modes(model) + mode) * model->side + y) * model->side,
    };
    return row;
}

PF_PIXEL pf_row pf_row_at(const pf_task *task, int64_t frame, int mode, int y) {
    return pf_row_in_pass(PF_GRADIENT, task, frame, mode, y);
}

/* The model's exit wave PO at pixel x of a row. */
PF_PIXEL pf_complex pf_product(const pf_task *task, pf_row row, int x) {
    return pf_mul(pf_fetch(task->model.probe + row.probe + x),
                  pf_fetch(task->model.object + row.object + x));
}

/* The wave to propagate. A line pass has three, chosen by `input`: the coefficients of τ⁰, τ¹
 * and τ² in (P + τ δP)(O + τ δO). */
PF_PIXEL pf_complex pf_wave_in(pf_pass_kind kind, int input, const pf_task *task, pf_row row,
                               int x) {
    const pf_pass *pass = &task->pass;
    float unit = task->model.dft_scale;
    if (kind == PF_PROJECT) {
        const pf_complex *wave = task->block.waves + row.wave + x;
        return pf_mix(unit * pass->c, pf_product(task, row, x), unit * (1 - pass->c),
                      pf_fetch_streaming(wave));
    }
    if (input == 0)
        return pf_scale(unit, pf_product(task, row, x));
    pf_complex probe_step = pf_scale(pass->step_scale, pf_fetch(pass->probe_step + row.probe + x));
    pf_complex object_step =
        pf_scale(pass->step_scale, pf_fetch(pass->object_step + row.object + x));
    if (input == 2)
        return pf_scale(unit, pf_mul(probe_step, object_step));
    return pf_mix(unit, pf_mul(pf_fetch(task->model.probe + row.probe + x), object_step), unit,
                  pf_mul(probe_step, pf_fetch(task->model.object + row.object + x)));
}

/* The new exit wave is PO plus this weight times the back-propagated correction. The power bound
 * only scales the correction, so it is applied here, when the whole frame's Fourier error is
 * known. */
PF_PIXEL float pf_correction_weight(const pf_pass *pass, float error) {
    return pf_bounded_weight(pass->b, pass->power_bound, error);
}

PF_PIXEL pf_complex pf_wave_out(const pf_task *task, pf_row row, int x, float weight,
                                pf_complex correction) {
    return pf_mix(1, pf_product(task, row, x), weight, correction);
}

/* ---- In the detector's plane ---- */

/* The model's intensity as a polynomial in the step τ: Σ |w₀ + τ w₁ + τ² w₂|² over the modes,
 * where the w are a mode's propagated waves. `of[i]` is the coefficient of τ to the power i, in
 * counts. Only line passes use more than `of[0]`. */
typedef struct {
    float of[5];
    float background; /* added to it, whatever the step and the frame's scale */
} pf_intensity_polynomial;

/* A mode adds its share in two steps, so that the `second` of its three waves may be transformed
 * last. This step adds the cross term of the other two. */
PF_PIXEL void pf_add_cross_term(pf_complex first, pf_complex third,
                                pf_intensity_polynomial *intensity) {
    intensity->of[2] += 2 * pf_dot(first, third);
}

PF_PIXEL void pf_add_other_terms(pf_pass_kind kind, pf_complex first, pf_complex second,
                                 pf_complex third, pf_intensity_polynomial *intensity) {
    intensity->of[0] += pf_norm(first);
    if (PF_INPUTS(kind) > 1) {
        intensity->of[1] += 2 * pf_dot(first, second);
        intensity->of[2] += pf_norm(second);
    }
    if (kind == PF_FULL_LINE_SEARCH) {
        intensity->of[3] += 2 * pf_dot(second, third);
        intensity->of[4] += pf_norm(third);
    }
}

/* Takes both steps, for one mode's propagated waves, which lie `stride` elements apart. */
PF_PIXEL void pf_add_mode_intensity(pf_pass_kind kind, const pf_complex *waves, int64_t stride,
                                    pf_intensity_polynomial *intensity) {
    stride = PF_INPUTS(kind) > 1 ? stride : 0;
    pf_complex first = pf_make(waves->re, waves->im);
    pf_complex second = pf_make(waves[stride].re, waves[stride].im);
    pf_complex third = pf_make(waves[2 * stride].re, waves[2 * stride].im);
    if (PF_INPUTS(kind) > 1)
        pf_add_cross_term(first, third, intensity);
    pf_add_other_terms(kind, first, second, third, intensity);
}

/* A pixel's count, which is negative if the pixel is masked. */
PF_PIXEL float pf_count_at(const void *counts, bool compact, int64_t index) {
    if (!compact)
        return ((const float *)counts)[index];
    int count = ((const uint16_t *)counts)[index];
    return count == PF_MASKED_16 ? PF_MASKED : (float)count;
}

/* The `scale` for pf_detect(): 1 / valid pixels in a projection, and otherwise the frame's
 * floating scale γ, or 1 if it has none. */
PF_PIXEL float pf_frame_scale(pf_pass_kind kind, const pf_task *task, int64_t frame) {
    if (kind == PF_PROJECT)
        return 1 / fmaxf(1, (float)*pf_frame_sum(task, PF_SUM_VALID_PIXELS, frame));
    if (kind == PF_MEASURE || !task->pass.floating)
        return 1;
    double numerator = *pf_frame_sum(task, PF_SUM_SCALE_NUMERATOR, frame);
    double denominator = *pf_frame_sum(task, PF_SUM_SCALE_DENOMINATOR, frame);
    float ratio = denominator > 0 ? (float)(numerator / denominator) : 1;
    return task->pass.noise == PF_EUCLID ? ratio * ratio : fmaxf(ratio, 0);
}

/* A noise model's cost at one pixel, and its Taylor coefficients in the model's intensity: a
 * change δ adds slope δ + curvature δ² to the cost. */
typedef struct {
    float cost, slope, curvature;
} pf_misfit;

/* The inverse of a count's variance. */
PF_PIXEL float pf_gaussian_weight(float renormalization, float count) {
    return pf_divide(renormalization * renormalization, 1 + renormalization * count);
}

/* For the model's intensity M and the count I, the costs are:
 *
 *   PF_GAUSSIAN  w (M − I)², with w from pf_gaussian_weight()
 *   PF_POISSON   M − I − I ln(M / I)
 *   PF_EUCLID    (√M − √I)² */
PF_PIXEL pf_misfit pf_misfit_of(pf_noise noise, float renormalization, float model, float count) {
    pf_misfit misfit;
    if (noise == PF_GAUSSIAN) {
        float weight = pf_gaussian_weight(renormalization, count), excess = model - count;
        misfit.cost = weight * excess * excess;
        misfit.slope = 2 * weight * excess;
        misfit.curvature = weight;
    } else if (noise == PF_POISSON) {
        /* The cost leaves out its value at model = count, which would swamp the rest in a float. */
        float mean = model + 1e-6f, ratio = pf_divide(count, mean), excess = mean - count;
        float logarithm = ratio > 2 ? logf(1 / ratio) : log1pf(excess / fmaxf(count, 1e-20f));
        misfit.cost = excess - (count > 0 ? count * logarithm : 0);
        misfit.slope = 1 - ratio;
        misfit.curvature = pf_divide(0.5f * ratio, mean);
    } else {
        float amplitude = pf_root(model + 1e-12f), measured = pf_root(count);
        float ratio = pf_divide(measured, amplitude);
        misfit.cost = (amplitude - measured) * (amplitude - measured);
        misfit.slope = 1 - ratio;
        misfit.curvature = pf_divide(0.25f * ratio, model + 1e-12f);
    }
    return misfit;
}

typedef struct {
    float factor;               /* multiplies every mode before it is propagated back */
    float terms[PF_MAX_TERMS];  /* to be summed over the frame */
    pf_complex background_term; /* the cost's slope and curvature by the background */
} pf_detection;

/* The numerator and denominator of the scale that lowers the cost most. `unscaled` is what is added
 * to the model whatever the scale. Unless that is 0, only the Gaussian cost has a closed form. The
 * others then take one Gauss-Newton step from a scale of 1, which is exact to first order. */
PF_PIXEL void pf_fit_terms(pf_noise noise, float renormalization, float model, float count,
                           float unscaled, float *terms) {
    float share = unscaled > 0 ? pf_divide(model, model + unscaled) : 1;
    float weight =
        noise == PF_GAUSSIAN ? pf_gaussian_weight(renormalization, count) * model : share;
    terms[0] = noise == PF_EUCLID ? pf_root(model * share) * pf_root(count) - model * (1 - share)
                                  : weight * (count - unscaled);
    terms[1] = weight * model;
}

/* The coefficients of slope δ + curvature δ², where δ(τ) is the change in intensity. */
PF_PIXEL void pf_line_terms(pf_pass_kind kind, pf_misfit misfit, pf_intensity_polynomial intensity,
                            float scale, float *terms) {
    PF_UNROLL
    for (int i = 1; i < PF_INTENSITY_TERMS(kind); i++) {
        terms[i] += misfit.slope * (scale * intensity.of[i]);
        PF_UNROLL
        for (int j = 1; j < PF_INTENSITY_TERMS(kind); j++)
            if (i + j < PF_TERMS(kind))
                terms[i + j] +=
                    misfit.curvature * (scale * intensity.of[i]) * (scale * intensity.of[j]);
    }
    /* A line search needs no constant term, so the Gauss-Newton curvature takes its place. */
    terms[0] = misfit.curvature * (scale * intensity.of[1]) * (scale * intensity.of[1]);
}

/* Compares the model's intensity at one pixel with its count. */
PF_PIXEL pf_detection pf_detect(pf_pass_kind kind, pf_noise noise, const pf_task *task,
                                pf_intensity_polynomial intensity, float count, float scale) {
    pf_detection found = {0, {0}};
    bool valid = count >= 0;
    float model = intensity.of[0], renormalization = task->pass.renormalization;
    float offset = noise == PF_EUCLID ? task->pass.count_offset : 0;
    count = valid ? count : 0;
    if (kind == PF_PROJECT) {
        float amplitude = pf_root(model), measured = pf_root(count);
        found.terms[0] = scale * (amplitude - measured) * (amplitude - measured);
        found.factor = pf_divide(measured - amplitude, amplitude + 1e-10f);
    } else if (kind == PF_MEASURE && task->pass.floating) {
        pf_fit_terms(noise, renormalization, model, count + offset, intensity.background + offset,
                     found.terms);
    } else {
        pf_misfit misfit = pf_misfit_of(
            noise, renormalization, scale * model + intensity.background + offset, count + offset);
        if (PF_INPUTS(kind) == 1) {
            found.terms[0] = misfit.cost;
            found.factor = scale * misfit.slope;
            found.background_term = pf_make(valid ? misfit.slope : 0, valid ? misfit.curvature : 0);
        } else {
            pf_line_terms(kind, misfit, intensity, scale, found.terms);
        }
    }
    /* A masked pixel keeps the model's value, and adds nothing to any cost or gradient. */
    found.factor = valid ? task->model.dft_scale * found.factor : 0;
    PF_UNROLL
    for (int i = 0; i < PF_TERMS(kind); i++)
        found.terms[i] = valid ? found.terms[i] : 0;
    return found;
}

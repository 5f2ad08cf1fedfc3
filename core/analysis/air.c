/* Air is featureless, lets most light through, and has one plane as its phase. So the smoothest
 * pixels are taken first, then the brightest of those, and then those that one plane fits. Every
 * image has such pixels, so a last test asks whether they stand out as a plateau.
 *
 * All of it works on the complex image, as unwrapping may fail at the sample's edges. */
#include "core/analysis/air.h"

#include "base/quantiles.h"
#include "core/optics/filters.h"

#include <string.h>

/* The blur against noise, and the size of the neighbourhood that must be smooth, in pixels. */
#define NOISE_BLUR 1.0
#define NEIGHBOURHOOD 1.5
/* How much darker than its brightest part air may be, noise aside: while it is looked for, and once
 * its phase is known. */
#define STRICT_DIMMING 0.03
#define LOOSE_DIMMING 0.1
#define MIN_AIR_SHARE 0.015
enum { MIN_AIR_PIXELS = 16, FIT_ROUNDS = 4 };

typedef struct {
    pf_pool pool;
    int64_t area;
    const uint8_t *lit;
    pf_image image; /* blurred, with a median modulus of 1, and less `removed` */
    pf_plane removed;
    float *level;     /* the logarithm of its modulus */
    float *roughness; /* its rms deviation around each pixel, over its mean there */
    float *residual, *sizes;
    uint8_t *smooth, *candidates, *inliers;
} search;

static void remove_plane(search *in, pf_plane plane) {
    pf_remove_plane(in->pool.context, &in->image, plane);
    in->removed.offset += plane.offset;
    for (int axis = 0; axis < 2; axis++)
        in->removed.slope[axis] += plane.slope[axis];
}

static float phase_of(pf_complex z) {
    return atan2f(z.im, z.re);
}

static void measure_levels(search *in) {
#pragma omp parallel for num_threads(in->pool.context->threads)
    for (int64_t i = 0; i < in->area; i++)
        in->level[i] = 0.5f * logf(pf_norm(in->image.data[i]) + 1e-37f);
    float median = (float)pf_quantile(in->level, in->lit, in->area, 0.5);
    for (int64_t i = 0; i < in->area; i++) {
        in->level[i] -= median;
        in->image.data[i] = pf_scale(expf(-median), in->image.data[i]);
    }
}

/* The most common slope in the brighter half. The mean would hold the sample's own slope. */
static pf_plane common_slope(search *in) {
    int64_t columns = in->image.columns;
    pf_plane plane = {0};
    for (int axis = 0; axis < 2; axis++) {
        int64_t step = axis ? 1 : columns;
#pragma omp parallel for num_threads(in->pool.context->threads)
        for (int64_t i = 0; i < in->area; i++) {
            bool inside = axis ? (i + 1) % columns != 0 : i + step < in->area;
            in->inliers[i] = inside && in->lit[i] && in->level[i] >= 0;
            if (in->inliers[i])
                in->residual[i] =
                    phase_of(pf_conj_mul(in->image.data[i], in->image.data[i + step]));
        }
        double slope = pf_densest(in->residual, in->inliers, in->area, 0.25);
        plane.slope[axis] = isnan(slope) ? 0 : slope;
    }
    return plane;
}

static float variation(pf_complex mean, float mean_square) {
    return sqrtf(fminf(fmaxf(mean_square / pf_norm(mean) - 1, 0), 1));
}

/* The same measure as the roughness, over all lit pixels. */
static double contrast_of(const search *in) {
    double re = 0, im = 0, squares = 0, count = 0;
    for (int64_t i = 0; i < in->area; i++)
        if (in->lit[i]) {
            re += in->image.data[i].re;
            im += in->image.data[i].im;
            squares += pf_norm(in->image.data[i]);
            count++;
        }
    return variation(pf_make((float)(re / count), (float)(im / count)), (float)(squares / count));
}

static void find_smooth_pixels(search *in) {
    pf_image moments = {PF_NEW(&in->pool, pf_complex, 2 * in->area), 2, in->image.rows,
                        in->image.columns};
    if (!moments.data)
        return;
    for (int64_t i = 0; i < in->area; i++) {
        moments.data[i] = in->image.data[i];
        moments.data[in->area + i].re = pf_norm(in->image.data[i]);
    }
    pf_blur_image(in->pool.context, &moments, NEIGHBOURHOOD);
#pragma omp parallel for num_threads(in->pool.context->threads)
    for (int64_t i = 0; i < in->area; i++) {
        in->roughness[i] = variation(moments.data[i], moments.data[in->area + i].re);
        in->level[i] = 0.5f * logf(moments.data[in->area + i].re + 1e-37f); /* with less noise */
    }
    double limit = fmax(2.5 * pf_quantile(in->roughness, in->lit, in->area, 0.05),
                        0.05 * contrast_of(in) + 1e-3);
    for (int64_t i = 0; i < in->area; i++)
        in->smooth[i] = in->lit[i] && in->roughness[i] <= limit;
}

static void choose_candidates(search *in, double dimming) {
    double noise = pf_quantile(in->roughness, in->smooth, in->area, 0.5);
    double darkest = pf_quantile(in->level, in->smooth, in->area, 0.98) - dimming - 1.5 * noise;
    for (int64_t i = 0; i < in->area; i++)
        in->candidates[i] = in->smooth[i] && in->level[i] >= darkest;
}

/* Sets the candidates' residuals from a plane, and the inliers. Returns how many those are. */
static int64_t compare(search *in, const float *phase, const pf_plane *plane, double tolerance) {
    int64_t count = 0;
#pragma omp parallel for num_threads(in->pool.context->threads) reduction(+ : count)
    for (int64_t y = 0; y < in->image.rows; y++)
        for (int64_t x = 0, i = y * in->image.columns; x < in->image.columns; x++, i++) {
            double turns = (phase[i] - pf_plane_at(plane, y, x)) / (2 * M_PI);
            in->residual[i] = (float)(2 * M_PI * (turns - floor(turns + 0.5)));
            in->sizes[i] = fabsf(in->residual[i]);
            count += in->inliers[i] = in->candidates[i] && in->sizes[i] <= tolerance;
        }
    return count;
}

/* Three standard deviations of the latest residuals. Their lowest third gives these, so that most
 * candidates may be matter. */
static double tolerance_now(const search *in) {
    return 3 * pf_quantile(in->sizes, in->candidates, in->area, 1 / 3.0) / 0.43 + 1e-4;
}

/* Fits the plane to the inliers, round by round. The first round takes all candidates if it
 * `starts_wide`. Returns the last tolerance. */
static double refine(search *in, const float *phase, pf_plane *plane, bool starts_wide) {
    double tolerance = 0;
    for (int round = 0; round < FIT_ROUNDS; round++) {
        compare(in, phase, plane, INFINITY);
        tolerance = starts_wide && round == 0 ? INFINITY : tolerance_now(in);
        compare(in, phase, plane, tolerance);
        pf_plane step = pf_fit_plane(&in->image, in->residual, in->inliers);
        plane->offset += step.offset;
        for (int axis = 0; axis < 2; axis++)
            plane->slope[axis] += step.slope[axis];
    }
    return tolerance;
}

/* A fit that starts from all candidates would lay a ramp over a step between air and a clear plate.
 * One that starts from the most common phase may keep to one of two separate strips of air. So both
 * are made, and the one that explains more pixels is kept. */
static void fit_air(search *in, float *phase) {
    choose_candidates(in, STRICT_DIMMING);
    remove_plane(in, pf_mean_slope(&in->image, in->candidates));
    remove_plane(in, (pf_plane){pf_mean_phase(&in->image, in->candidates)});
#pragma omp parallel for num_threads(in->pool.context->threads)
    for (int64_t i = 0; i < in->area; i++)
        phase[i] = phase_of(in->image.data[i]);
    pf_plane wide = {0}, narrow = {pf_densest(phase, in->candidates, in->area, 0.2)};
    double tolerance = fmin(refine(in, phase, &wide, true), refine(in, phase, &narrow, false));
    pf_plane best = compare(in, phase, &wide, tolerance) >= compare(in, phase, &narrow, tolerance)
                        ? wide
                        : narrow;
    choose_candidates(in, LOOSE_DIMMING);
    for (int round = 0; round < 2; round++) {
        compare(in, phase, &best, tolerance);
        pf_plane step = pf_fit_plane(&in->image, in->residual, in->inliers);
        best = (pf_plane){best.offset + step.offset,
                          {best.slope[0] + step.slope[0], best.slope[1] + step.slope[1]}};
    }
    remove_plane(in, best);
}

/* The inliers are air if they are many, as bright as anything, far more even than the image as a
 * whole, and a plateau: more smooth pixels lie at their level than just beyond it. The thinnest
 * part of a sample that covers everything is a summit instead. */
static bool is_plateau(search *in) {
    double level = pf_quantile(in->level, in->inliers, in->area, 0.5);
    pf_complex air = pf_polar(exp(level), 0);
    for (int64_t i = 0; i < in->area; i++)
        in->sizes[i] = sqrtf(pf_norm(pf_sub(in->image.data[i], air))) / air.re;
    double spread = pf_quantile(in->sizes, in->inliers, in->area, 0.5) + 1e-4;
    double lit = 0, inliers = 0, near = 0, beyond = 0;
    for (int64_t i = 0; i < in->area; i++) {
        lit += in->lit[i] != 0;
        inliers += in->inliers[i];
        near += in->smooth[i] && in->sizes[i] < 2 * spread;
        beyond += in->smooth[i] && in->sizes[i] >= 2 * spread && in->sizes[i] < 6 * spread;
    }
    double brightest = pf_quantile(in->level, in->lit, in->area, 0.9);
    double contrast = pf_quantile(in->sizes, in->lit, in->area, 0.98);
    return inliers >= fmax(MIN_AIR_SHARE * lit, MIN_AIR_PIXELS) &&
           level >= brightest - LOOSE_DIMMING - 2 * spread &&
           spread <= fmax(0.15 * contrast, 0.003) && near >= 2 * beyond;
}

bool pf_find_air(pf_context *context, const pf_image *image, const uint8_t *lit, uint8_t *air,
                 pf_plane *plane) {
    int64_t area = image->rows * image->columns;
    search in = {{.context = context}, area, lit, *image, .inliers = air};
    float *phase, **numbers[] = {&phase, &in.level, &in.roughness, &in.residual, &in.sizes};
    for (int i = 0; i < PF_COUNT(numbers); i++)
        *numbers[i] = PF_NEW(&in.pool, float, area);
    in.smooth = PF_NEW(&in.pool, uint8_t, area);
    in.candidates = PF_NEW(&in.pool, uint8_t, area);
    in.image.data = PF_NEW(&in.pool, pf_complex, area);
    if (in.image.data && pf_ok(context)) {
        memcpy(in.image.data, image->data, (size_t)area * sizeof *image->data);
        pf_blur_image(context, &in.image, NOISE_BLUR);
        measure_levels(&in);
        remove_plane(&in, common_slope(&in));
        find_smooth_pixels(&in);
    }
    if (pf_ok(context))
        fit_air(&in, phase);
    bool found = pf_ok(context) && is_plateau(&in);
    *plane = in.removed;
    pf_pool_clear(&in.pool);
    return found;
}

#include "core/analysis/focus.h"

#include "core/optics/beam.h"
#include "core/optics/propagation.h"
#include "kernels/cpu/fft.h"

#include <string.h>

enum { FEWEST_PLANES = 129, MOST_PLANES = 513, HALVINGS = 7, SAMPLES_TO_A_PIXEL = 8 };
enum { BOTH_AXES = 2, MEASURES }; /* The sharpness is measured along y, along x, and over both. */

/* The probe lies in a frame of twice its side, so that it can spread without wrapping round. */
typedef struct {
    pf_context *context;
    pf_geometry geometry; /* of that frame */
    pf_image spectrum, wave;
    pf_complex *transfer;
    float *intensity;    /* (side, side) */
    double *profiles[2]; /* (side): the intensity summed onto each axis */
} beam;

static bool open_beam(pf_pool *pool, const pf_storage *probe, double wavelength_m, beam *out) {
    const pf_image *image = &probe->image;
    int64_t inner = image->rows, side = 2 * inner, start = inner - inner / 2;
    int64_t size = image->planes * side * side;
    *out = (beam){pool->context,
                  {(int)side, .wavelength_m = wavelength_m,
                   .pixel_m = {probe->pixel_m[0], probe->pixel_m[1]}},
                  {PF_NEW(pool, pf_complex, size), image->planes, side, side},
                  {PF_NEW(pool, pf_complex, size), image->planes, side, side},
                  PF_NEW(pool, pf_complex, side * side),
                  PF_NEW(pool, float, side *side),
                  {PF_NEW(pool, double, side), PF_NEW(pool, double, side)}};
    if (!pf_ok(pool->context))
        return false;
    double power = pf_image_power(*image);
    for (int64_t i = 0; i < pf_image_size(image); i++) {
        int64_t mode = i / (inner * inner), y = i / inner % inner, x = i % inner;
        out->spectrum.data[(mode * side + start + y) * side + start + x] =
            pf_scale((float)(1 / sqrt(power)), image->data[i]);
    }
    return pf_fft_image(pool->context, &out->spectrum, false);
}

/* Leaves the spectrum of that plane in `wave`. */
static void carry_spectrum(beam *at, double distance_m) {
    int64_t area = at->wave.rows * at->wave.columns;
    pf_fill_transfer(&at->geometry, distance_m, (pf_tilt){0}, at->transfer);
    for (int64_t i = 0; i < pf_image_size(&at->wave); i++)
        at->wave.data[i] = pf_mul(at->transfer[i % area], at->spectrum.data[i]);
}

/* Leaves the intensity and the profiles of that plane, and gives their sums of squares. */
static void visit(beam *at, double distance_m, double sharpness[MEASURES]) {
    int64_t side = at->wave.rows, area = side * side;
    carry_spectrum(at, distance_m);
    pf_fft_image(at->context, &at->wave, true);
    memset(sharpness, 0, MEASURES * sizeof *sharpness);
    for (int axis = 0; axis < 2; axis++)
        memset(at->profiles[axis], 0, (size_t)side * sizeof(double));
    for (int64_t y = 0, i = 0; y < side; y++)
        for (int64_t x = 0; x < side; x++, i++) {
            float sum = 0;
            for (int64_t mode = 0; mode < at->wave.planes; mode++)
                sum += pf_norm(at->wave.data[mode * area + i]);
            at->intensity[i] = sum;
            at->profiles[0][y] += sum;
            at->profiles[1][x] += sum;
            sharpness[BOTH_AXES] += (double)sum * sum;
        }
    for (int axis = 0; axis < 2; axis++)
        for (int64_t i = 0; i < side; i++)
            sharpness[axis] += at->profiles[axis][i] * at->profiles[axis][i];
}

/* The diameter, in radians, that holds 90 % of the spectrum. The beam may be tilted. */
static double divergence_of(beam *at) {
    int64_t side = at->wave.rows, area = side * side;
    double middle[2] = {0, 0};
    for (int pass = 0; pass < 2; pass++) {
        int64_t shift[2] = {llround(middle[0]) + side / 2, llround(middle[1]) + side / 2};
        for (int64_t i = 0; i < pf_image_size(&at->wave); i++)
            at->wave.data[i] =
                at->spectrum.data[i / area * area + pf_wrap(i / side + shift[0], side) * side +
                                  pf_wrap(i + shift[1], side)];
        pf_center_of_mass(&at->wave, middle);
    }
    const pf_geometry *geometry = &at->geometry;
    return fmax(pf_probe_width(&at->wave), 2) * geometry->wavelength_m /
           ((double)side * fmax(geometry->pixel_m[0], geometry->pixel_m[1]));
}

/* Rays meet no further away than the probe's width over their divergence. The search goes somewhat
 * beyond that, with four planes to the depth of the focus. */
static void plan_search(beam *at, const pf_storage *probe, pf_focus *focus) {
    double divergence = divergence_of(at);
    double width_m = pf_probe_width(&probe->image) * fmax(probe->pixel_m[0], probe->pixel_m[1]);
    double depth_m = 4 * at->geometry.wavelength_m / (divergence * divergence);
    focus->reach_m = 1.5 * width_m / divergence + 2 * depth_m;
    focus->planes = pf_clamp(llround(8 * focus->reach_m / depth_m), FEWEST_PLANES, MOST_PLANES) | 1;
}

/* Climbs from the best plane of the search, by ever shorter steps. */
static double refine(beam *at, int measure, double distance_m, double best, double step_m) {
    for (int i = 1; i <= HALVINGS; i++) {
        double middle_m = distance_m, sharpness[MEASURES];
        for (int sign = -1; sign <= 1; sign += 2) {
            double trial_m = middle_m + sign * ldexp(step_m, -i);
            visit(at, trial_m, sharpness);
            distance_m = sharpness[measure] > best ? trial_m : distance_m;
            best = fmax(best, sharpness[measure]);
        }
    }
    return distance_m;
}

static void search(beam *at, pf_focus *focus) {
    int64_t inner = focus->sides[0], start = inner - inner / 2, best_planes[MEASURES] = {0};
    double step_m = 2 * focus->reach_m / (double)(focus->planes - 1), best[MEASURES] = {0};
    for (int64_t plane = 0; plane < focus->planes && pf_ok(at->context); plane++) {
        double sharpness[MEASURES];
        visit(at, (double)plane * step_m - focus->reach_m, sharpness);
        for (int measure = 0; measure < MEASURES; measure++) {
            best_planes[measure] =
                sharpness[measure] > best[measure] ? plane : best_planes[measure];
            best[measure] = fmax(best[measure], sharpness[measure]);
        }
        for (int axis = 0; axis < 2; axis++)
            for (int64_t i = 0; i < inner; i++)
                focus->side_views[axis][i * focus->planes + plane] =
                    (float)sqrt(at->profiles[axis][start + i]);
    }
    focus->is_found = best_planes[BOTH_AXES] > 0 && best_planes[BOTH_AXES] < focus->planes - 1;
    for (int measure = 0; measure < MEASURES; measure++)
        *(measure == BOTH_AXES ? &focus->distance_m : &focus->axis_distances_m[measure]) =
            refine(at, measure, (double)best_planes[measure] * step_m - focus->reach_m,
                   best[measure], step_m);
}

/* Keeps the amplitude of that plane in the probe's own frame, and finds its brightest pixel. */
static void take_section(beam *at, double distance_m, int64_t inner, float *out, double peak[2]) {
    int64_t side = at->wave.rows, start = inner - inner / 2, brightest = 0;
    visit(at, distance_m, (double[MEASURES]){0});
    for (int64_t i = 0; i < inner * inner; i++)
        out[i] = sqrtf(at->intensity[(start + i / inner) * side + start + i % inner]);
    for (int64_t i = 0; i < side * side; i++)
        brightest = at->intensity[i] > at->intensity[brightest] ? i : brightest;
    int64_t row = brightest / side;
    peak[0] = (double)row;
    peak[1] = (double)(brightest % side);
}

/* The intensity along an axis, at the place `across` on the other, between the pixels too. `wave`
 * must hold the plane's spectrum. `line` and `cut` have SAMPLES_TO_A_PIXEL values for each pixel.
 */
static void cut_through(const beam *at, int axis, double across, pf_complex *line, double *cut) {
    int64_t side = at->wave.rows, length = SAMPLES_TO_A_PIXEL * side;
    pf_complex *turns = line + side;
    for (int64_t i = 0; i < side; i++)
        turns[i] = pf_polar(1, 2 * M_PI * (double)pf_frequency(i, side) * across / (double)side);
    memset(cut, 0, (size_t)length * sizeof *cut);
    for (const pf_complex *mode = at->wave.data; mode < at->wave.data + pf_image_size(&at->wave);
         mode += side * side) {
        memset(line, 0, (size_t)side * sizeof *line);
        for (int64_t i = 0; i < side * side; i++) {
            int64_t along = axis ? i % side : i / side, other = axis ? i / side : i % side;
            line[along] = pf_add(line[along], pf_mul(turns[other], mode[i]));
        }
        for (int64_t place = 0; place < length; place++) {
            pf_complex sum = pf_make(0, 0);
            for (int64_t i = 0; i < side; i++) {
                double angle = 2 * M_PI * (double)(pf_frequency(i, side) * place) / (double)length;
                sum = pf_add(sum, pf_mul(pf_polar(1, angle), line[i]));
            }
            cut[place] += pf_norm(sum);
        }
    }
}

/* Returns the full width at half maximum of a periodic cut, and sets where its peak is. Both are in
 * pixels. */
static double width_of(const double *cut, int64_t length, double *peak) {
    int64_t top = 0;
    for (int64_t i = 0; i < length; i++)
        top = cut[i] > cut[top] ? i : top;
    double width = 0, half = cut[top] / 2;
    for (int sign = -1; sign <= 1; sign += 2) {
        int64_t steps = 1;
        while (steps < length / 2 && cut[pf_wrap(top + sign * steps, length)] > half)
            steps++;
        double outer = cut[pf_wrap(top + sign * steps, length)];
        double inner = cut[pf_wrap(top + sign * (steps - 1), length)];
        width += (double)steps - (outer < half ? (half - outer) / (inner - outer) : 0);
    }
    *peak = (double)top / SAMPLES_TO_A_PIXEL;
    return width / SAMPLES_TO_A_PIXEL;
}

bool pf_find_focus(pf_pool *pool, const pf_storage *probe, double wavelength_m, pf_focus *focus) {
    int64_t inner = probe->image.rows, length = 2 * inner * SAMPLES_TO_A_PIXEL;
    *focus = (pf_focus){.sides = {inner, inner}, .pixel_m = {probe->pixel_m[0], probe->pixel_m[1]}};
    beam at;
    if (!open_beam(pool, probe, wavelength_m, &at))
        return false;
    plan_search(&at, probe, focus);
    for (int i = 0; i < 2; i++) {
        focus->side_views[i] = PF_NEW(pool, float, inner * focus->planes);
        focus->sections[i] = PF_NEW(pool, float, inner *inner);
    }
    pf_complex *line = PF_NEW(pool, pf_complex, length);
    double *cut = PF_NEW(pool, double, length), peak[2];
    if (!line || !cut || !pf_ok(pool->context))
        return false;
    search(&at, focus);
    take_section(&at, 0, inner, focus->sections[0], peak);
    take_section(&at, focus->distance_m, inner, focus->sections[1], peak);
    carry_spectrum(&at, focus->distance_m);
    for (int i = 0; i < 3; i++) { /* The first cut only finds the peak between the rows. */
        int axis = i % 2;
        cut_through(&at, axis, peak[!axis], line, cut);
        focus->widths_m[axis] = width_of(cut, length, &peak[axis]) * probe->pixel_m[axis];
    }
    return pf_ok(pool->context);
}

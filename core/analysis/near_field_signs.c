/* A far-field pattern fades towards the detector's corners, and comes from a beam that fits in the
 * frame. A hologram either fills the detector, or shows the sample's shadow. How fast that shadow
 * moves with the stage tells how wide the beam is. */
#include "core/analysis/near_field_signs.h"

#include "core/optics/beam.h"
#include "core/optics/propagation.h"

#include <stdlib.h>

#define FILLED_SHARE 0.15   /* of the brightest tile's light, in every corner */
#define MIN_CORRELATION 0.3 /* between two frames that show the same shadow */
#define TOO_WIDE 1.5        /* frames */
enum { TILES = 8, MAX_PAIRS = 9 };

static bool fills_corners(const pf_image *amplitude) {
    double tiles[TILES][TILES] = {{0}}, brightest = 0;
    int64_t side = amplitude->rows;
    for (int64_t pixel = 0; pixel < side * side; pixel++) {
        double *tile = &tiles[pixel / side * TILES / side][pixel % side * TILES / side];
        *tile += pf_norm(amplitude->data[pixel]);
        brightest = fmax(brightest, *tile);
    }
    return fmin(fmin(tiles[0][0], tiles[0][TILES - 1]),
                fmin(tiles[TILES - 1][0], tiles[TILES - 1][TILES - 1])) > FILLED_SHARE * brightest;
}

/* The spectrum of what sets a frame apart from the mean one, scaled to a norm of 1. */
static void transform_contrast(pf_context *context, const pf_frame_sample *sample, int64_t frame,
                               const pf_image *amplitude, pf_image *out) {
    int64_t area = pf_image_size(amplitude);
    double norm = 0;
    for (int64_t pixel = 0; pixel < area; pixel++) {
        float count = sample->counts[frame * area + pixel];
        out->data[pixel] = pf_make(count < 0 ? 0 : sqrtf(count) - amplitude->data[pixel].re, 0);
        norm += pf_norm(out->data[pixel]);
    }
    for (int64_t pixel = 0; norm > 0 && pixel < area; pixel++)
        out->data[pixel].re /= (float)sqrt(norm);
    pf_centered_dft(context, out, false);
}

/* How far the shadow moves from one frame to the other, in detector pixels; 0 if there is none.
 * It overwrites the first spectrum. */
static double shadow_shift(pf_context *context, pf_image spectra[2]) {
    int64_t side = spectra->rows, half = side / 2, peak = 0;
    pf_complex *correlation = spectra->data;
    for (int64_t i = 0; i < side * side; i++)
        correlation[i] = pf_scale((float)side, pf_conj_mul(spectra[1].data[i], correlation[i]));
    pf_centered_dft(context, spectra, true);
    for (int64_t i = 0; i < side * side; i++)
        peak = correlation[i].re > correlation[peak].re ? i : peak;
    int64_t y = peak / side - half, x = peak % side - half;
    bool stands_out =
        correlation[peak].re > fmax(MIN_CORRELATION, 1.2 * correlation[half * side + half].re);
    return stands_out ? hypot((double)y, (double)x) : 0;
}

/* The nearest frame at another position, and its distance in object pixels. */
static int64_t find_neighbour(const pf_frame_sample *sample, int64_t frame, const double pixel_m[2],
                              double *distance) {
    const double *own_m = sample->positions_m[frame];
    int64_t nearest = frame;
    *distance = INFINITY;
    for (int64_t other = 0; other < sample->frames; other++) {
        const double *at_m = sample->positions_m[other];
        double apart = hypot((at_m[0] - own_m[0]) / pixel_m[0], (at_m[1] - own_m[1]) / pixel_m[1]);
        if (apart > 0 && apart < *distance) {
            *distance = apart;
            nearest = other;
        }
    }
    return nearest;
}

/* The beam's width in frames that most pairs of neighbours give; 0 if they show no shadow. */
static double width_from_shadows(pf_pool *pool, const pf_frame_sample *sample,
                                 const pf_image *amplitude, const double pixel_m[2]) {
    pf_image spectra[2] = {*amplitude, *amplitude};
    for (int i = 0; i < 2; i++)
        spectra[i].data = PF_NEW(pool, pf_complex, pf_image_size(amplitude));
    double widths[MAX_PAIRS] = {0}, on_detector = pf_probe_width(amplitude) / sample->side;
    int64_t pairs = PF_MIN(sample->frames, MAX_PAIRS);
    for (int64_t frame = 0; frame < pairs && pf_ok(pool->context); frame++) {
        double step;
        int64_t neighbour = find_neighbour(sample, frame, pixel_m, &step);
        transform_contrast(pool->context, sample, frame, amplitude, &spectra[0]);
        transform_contrast(pool->context, sample, neighbour, amplitude, &spectra[1]);
        double shift = shadow_shift(pool->context, spectra);
        widths[frame] = shift > 0 ? on_detector * step / shift : 0;
    }
    qsort(widths, (size_t)pairs, sizeof *widths, pf_ascending);
    return widths[(pairs - 1) / 2];
}

const char *pf_near_field_evidence(pf_pool *pool, const pf_frame_sample *sample,
                                   const double pixel_m[2]) {
    pf_image amplitude = sample->frames >= 4 ? pf_mean_amplitude(pool, sample) : (pf_image){0};
    if (!amplitude.data)
        return NULL;
    if (fills_corners(&amplitude))
        return "the light fills the detector to its corners";
    double width = width_from_shadows(pool, sample, &amplitude, pixel_m);
    return width > TOO_WIDE ? pf_format(pool,
                                        "they show the sample's shadow, in a beam that would be "
                                        "%.1f times as wide as the frame",
                                        width)
                            : NULL;
}

void pf_warn_of_near_field(const pf_context *context, const char *label, const char *evidence) {
    pf_log(context, PF_LOG_WARNING,
           "%s: the frames look like the near field, but are taken as the far field: %s. If so, "
           "set scans.%s.propagation to \"nearfield\", and for a cone beam give "
           "data.focus_distance too",
           label, evidence, label);
}

#include "core/start/sanity_checks.h"

#include "core/model/slices.h"
#include "core/optics/beam.h"

/* No electron microscope goes past these. */
#define LARGEST_SEMI_ANGLE 0.1
#define SMALLEST_SEMI_ANGLE 1e-5
#define LARGEST_ANGLE 0.5
#define SMALLEST_ANGLE 1e-5
#define LOWEST_KEV 5.0

static void check_microscope(const pf_forward *model, const pf_image *probe) {
    const pf_context *context = model->problem->comm->context;
    const pf_geometry *geometry = &model->geometry;
    const char *label = pf_label_of(model);
    double semi_angle = model->data->source->settings.semi_angle;
    double reach = geometry->wavelength_m / (2 * geometry->pixel_m[1]);
    if (geometry->energy_kev < LOWEST_KEV)
        pf_log(context, PF_LOG_WARNING,
               "%s: electrons of %g keV are implausible; check the energy's units", label,
               geometry->energy_kev);
    if (semi_angle > LARGEST_SEMI_ANGLE || semi_angle < SMALLEST_SEMI_ANGLE)
        pf_log(context, PF_LOG_WARNING,
               "%s: a semi-angle of %g mrad is implausible; a bare number is in radians", label,
               1e3 * semi_angle);
    else if (reach > LARGEST_ANGLE || reach < SMALLEST_ANGLE)
        pf_log(context, PF_LOG_WARNING,
               "%s: the frames reach to %.3g mrad, which is implausible for electrons; check the "
               "units of distance and psize, or give data.semi_angle in their place",
               label, 1e3 * reach);
    double step = pf_scan_step(geometry), width = pf_probe_width(probe);
    if (semi_angle > 0 && geometry->frames > 1 && step > width && step <= geometry->side)
        pf_log(context, PF_LOG_WARNING,
               "%s: the steps of %s are longer than the starting probe is wide (%s), so the frames "
               "do not overlap; check the steps, the semi-angle and the defocus",
               label, pf_length_for(geometry, step * geometry->pixel_m[1], 3).text,
               pf_length_for(geometry, width * geometry->pixel_m[1], 3).text);
}

/* The share of the detector's width that holds most of the light. A hologram does not show how far
 * its light is scattered, so that may be as far as its pixels allow. */
static double share_of_band(const pf_forward *model) {
    const double *mean = model->data->summary.mean_frame;
    if (model->geometry.near_field || !mean)
        return 1;
    pf_pool pool = {.context = model->problem->comm->context};
    int64_t side = model->data->preprocessing.side, roll = side - side / 2;
    pf_image amplitude = {PF_NEW(&pool, pf_complex, (side * side)), 1, side, side};
    for (int64_t i = 0; amplitude.data && i < side * side; i++)
        amplitude.data[i].re =
            (float)sqrt(mean[(i / side + roll) % side * side + (i + roll) % side]);
    double share = amplitude.data ? pf_probe_width(&amplitude) / (double)side : 1;
    pf_pool_clear(&pool);
    return fmin(share, 1);
}

/* Light that fills the detector spreads by λ/Δ for each metre, where Δ is the pixel. What leaves
 * the frame between two slices comes back on its other side. */
static void check_wrapping(const pf_forward *model, const pf_image *probe) {
    const pf_geometry *geometry = &model->geometry;
    pf_tilt tilt = pf_tilt_of(model);
    double pixel_m = fmin(geometry->pixel_m[0], geometry->pixel_m[1]);
    double angle = share_of_band(model) * geometry->wavelength_m / pixel_m +
                   2 * fmax(fabs(tilt.of[0]), fabs(tilt.of[1]));
    /* In the near field the probe fills the frame anyway. */
    double width = (geometry->near_field ? 0 : pf_probe_width(probe)) +
                   pf_total_gap_m(model) * angle / pixel_m;
    if (width > geometry->side)
        pf_log(model->problem->comm->context, PF_LOG_WARNING,
               "%s: by the last slice the wave may have spread to %.0f pixels, and so wrap round "
               "the frame of %d; check the thickness and its units, or bin the frames less",
               pf_label_of(model), width, geometry->side);
}

void pf_run_sanity_checks(const pf_forward *model, const pf_image *probe) {
    const pf_context *context = model->problem->comm->context;
    const pf_geometry *geometry = &model->geometry;
    const char *label = pf_label_of(model);
    double step = pf_scan_step(geometry), side = geometry->side;
    if (model->data->statistics.masked_share > 0.6)
        pf_log(context, PF_LOG_WARNING,
               "%s: %.0f %% of the pixels are masked; is the mask inverted? See mask.invert", label,
               100 * model->data->statistics.masked_share);
    if (geometry->frames > 1 && (step < 0.05 || step > side))
        pf_log(context, PF_LOG_WARNING,
               "%s: neighbouring positions are about %.3g pixels apart, in frames of %.0f; check "
               "the units of the positions, energy, distance and psize",
               label, step, side);
    double at_rim = geometry->near_field ? 0 : 1 - pf_power_within(probe, 0.45 * side, true);
    if (at_rim > 0.08)
        pf_log(context, PF_LOG_WARNING,
               "%s: the starting probe has %.0f %% of its power at the frame's edge, so it is too "
               "large for the frame, which is %s wide; check its size and defocus, or bin less",
               label, 100 * at_rim, pf_length_for(geometry, side * geometry->pixel_m[1], 3).text);
    if (pf_total_gap_m(model) > 0)
        check_wrapping(model, probe);
    if (geometry->electrons && !geometry->near_field)
        check_microscope(model, probe);
}

#include "core/start/probe.h"

#include "core/optics/lens.h"
#include "core/optics/propagation.h"
#include "core/start/resample.h"

#include <string.h>

enum { DIFFUSER_STREAM, DIVERSITY_STREAM };

static void scale(pf_image *image, double factor) {
    for (int64_t i = 0; i < pf_image_size(image); i++)
        image->data[i] = pf_scale((float)factor, image->data[i]);
}

/* The pixel of the model's rolled frames that covers pixel (y, x) of a propagated wave. */
static int64_t covering_pixel(const pf_forward *model, int64_t y, int64_t x) {
    int first = pf_beam_subpixel(&model->geometry), fine = model->geometry.resample;
    int side = model->data->preprocessing.side;
    return (y + first) / fine % side * side + (x + first) / fine % side;
}

/* The mean frame at such a pixel, over those scans that see the probe from its owner's distance. */
static double mean_count(const pf_unknown *probe, int64_t y, int64_t x) {
    double mean = 0, frames = 0, distance_m = probe->owner->geometry.distance_m;
    PF_EACH_USER (model, probe) {
        if (fabs(model->geometry.distance_m / distance_m - 1) > PF_SAME_LENGTH)
            continue;
        double count = model->data->summary.mean_frame[covering_pixel(model, y, x)] /
                       (model->geometry.resample * model->geometry.resample);
        frames += (double)model->data->arrived_frames;
        mean += (double)model->data->arrived_frames / frames * (count / pf_flux_of(model) - mean);
    }
    return mean;
}

/* The root of the mean frame, propagated back with a flat phase. */
static void make_stxm_probe(const pf_unknown *unknown, pf_image *probe) {
    const pf_geometry *geometry = &unknown->owner->geometry;
    pf_context *context = unknown->space.comm->context;
    int64_t side = geometry->side, roll = geometry->near_field ? 0 : side - side / 2;
    for (int64_t i = 0; i < pf_image_size(probe); i++) {
        int64_t y = (i / side + roll) % side, x = (i + roll) % side;
        probe->data[i] = pf_make((float)sqrt(mean_count(unknown, y, x)), 0);
    }
    if (geometry->near_field)
        pf_propagate_near(context, geometry, -geometry->distance_m, probe);
    else
        pf_centered_dft(context, probe, true);
    pf_apply_q(context, geometry, probe, -1);
}

static void place_loaded_probe(const pf_forward *owner, const pf_storage *stored, pf_image *probe) {
    pf_context *context = owner->data->comm->context;
    const pf_image *from = &stored->image;
    int64_t middle[] = {from->rows / 2, from->columns / 2};
    pf_destination frame = {
        "probe", owner->geometry.pixel_m, {(double)middle[0], (double)middle[1]}};
    double area = pf_place_stored(context, stored, &frame, &(pf_strip){*probe, 0, probe->rows});
    if (area == 1 && (from->rows != probe->rows || from->columns != probe->columns))
        pf_log(
            context, PF_LOG_NOTICE,
            "the loaded probe of %lld × %lld pixels is cropped or padded with zeros to %lld × %lld",
            (long long)from->rows, (long long)from->columns, (long long)probe->rows,
            (long long)probe->columns);
    /* Resampling must keep the photons, not the amplitude. Results are in the frames' own units. */
    scale(probe, sqrt(area / owner->data->screening.counts_per_photon));
}

static double soft_step(double inside, double softness) {
    return softness > 0 ? 0.5 + 0.5 * erf(2.35 * inside / softness) : inside >= 0;
}

/* Position and widths are in pixels. */
static double transmission(const pf_aperture_config *aperture, const double u[2],
                           const double width[2]) {
    if (aperture->form == PF_RECTANGLE)
        return soft_step(width[0] / 2 - fabs(u[0]), aperture->edge) *
               soft_step(width[1] / 2 - fabs(u[1]), aperture->edge);
    return soft_step(0.5 - hypot(u[0] / width[0], u[1] / width[1]),
                     aperture->edge / sqrt(width[0] * width[1]));
}

static void apply_aperture(const pf_geometry *geometry, const pf_aperture_config *aperture,
                           const pf_focus_config *focus, pf_image *probe) {
    int64_t side = geometry->side, half = side / 2;
    bool focussed = !isnan(focus->focussed_m);
    bool propagates = focussed || (!isnan(focus->parallel_m) && focus->parallel_m != 0);
    double middle = propagates ? (double)half : (double)(side - 1) / 2;
    double reach = geometry->wavelength_m * fabs(focus->focussed_m), pixel_m[2], width[2], stop[2];
    for (int axis = 0; axis < 2; axis++) {
        double size_m = isnan(focus->spot_size_m) ? aperture->size_m[axis]
                        : focussed                ? pow(2, 1.25) * reach / focus->spot_size_m
                                                  : focus->spot_size_m;
        pixel_m[axis] =
            focussed ? reach / ((double)side * geometry->pixel_m[axis]) : geometry->pixel_m[axis];
        width[axis] = isnan(size_m) ? (double)side / 3 : size_m / pixel_m[axis];
        stop[axis] = aperture->central_stop * width[axis];
    }
    double cosine = cos(aperture->rotate), sine = sin(aperture->rotate);
    for (int64_t y = 0; y < side; y++)
        for (int64_t x = 0; x < side; x++) {
            double y_m = ((double)y - middle) * pixel_m[0] - aperture->offset_m[0];
            double x_m = ((double)x - middle) * pixel_m[1] - aperture->offset_m[1];
            double u[2] = {(cosine * y_m - sine * x_m) / pixel_m[0],
                           (sine * y_m + cosine * x_m) / pixel_m[1]};
            double open = transmission(aperture, u, width) *
                          (stop[0] > 0 ? 1 - transmission(aperture, u, stop) : 1);
            for (int64_t mode = 0; mode < probe->planes; mode++) {
                pf_complex *pixel = &probe->data[(mode * side + y) * side + x];
                *pixel = pf_scale((float)open, *pixel);
            }
        }
}

static void propagate_to_sample(pf_context *context, const pf_geometry *geometry,
                                const pf_focus_config *focus, pf_image *probe) {
    if (!isnan(focus->focussed_m)) { /* the lens cancels the far field's inner phase */
        double curvature[2];
        pf_curvature(geometry->wavelength_m, focus->focussed_m, geometry->pixel_m, curvature);
        pf_centered_dft(context, probe, false);
        pf_apply_chirp(context, probe, curvature);
    }
    if (!isnan(focus->parallel_m) && focus->parallel_m != 0)
        pf_propagate_near(context, geometry, focus->parallel_m, probe);
}

bool pf_make_probe(const pf_unknown *unknown, pf_pool *pool, const pf_start_inputs *inputs,
                   pf_image *probe) {
    const pf_forward *owner = unknown->owner;
    const pf_illumination_config *config = &owner->data->config->illumination;
    const pf_geometry *geometry = &owner->geometry;
    pf_context *context = pool->context;
    *probe = (pf_image){NULL, unknown->space.planes, geometry->side, geometry->side};
    probe->data = PF_NEW(pool, pf_complex, pf_image_size(probe));
    if (!probe->data)
        return false;
    pf_strip whole = {*probe, 0, probe->rows};
    bool loaded = config->model == PF_RECON_MODEL,
         vanilla = owner->data->config->model == PF_VANILLA_SCAN;
    bool from_lens = pf_has_lens_probe(owner->data->config, &owner->data->source->settings);
    double beam[2]; /* from frequency 0, in the pixels of a propagated wave */
    for (int axis = 0; axis < 2; axis++)
        beam[axis] = geometry->resample * owner->data->preprocessing.beam_offset[axis] +
                     ((geometry->resample - 1) / 2.0 - pf_beam_subpixel(geometry));

    if (loaded)
        place_loaded_probe(owner, &inputs->probe, probe);
    else if (config->model == PF_STXM_MODEL)
        make_stxm_probe(unknown, probe);
    else if (from_lens)
        pf_focus_aperture(context, geometry, beam, owner->data->source->settings.semi_angle, probe);
    else
        for (int64_t i = 0; i < pf_image_size(probe); i++)
            probe->data[i] = pf_make(1, 0);

    pf_aperture_config aperture = config->aperture;
    if (vanilla)
        memcpy(aperture.size_m, config->size_m, sizeof aperture.size_m);
    if (aperture.presence == PF_GIVEN ||
        (aperture.presence == PF_LEFT_OUT && !loaded && !from_lens)) {
        if (aperture.form != PF_NO_FORM)
            apply_aperture(geometry, &aperture, &config->propagation, probe);
        for (int64_t mode = 0; mode < probe->planes; mode++)
            pf_apply_noise(context, &whole, mode, aperture.diffuser,
                           pf_random_branch(inputs->random, DIFFUSER_STREAM));
    }
    propagate_to_sample(context, geometry, &config->propagation, probe);
    pf_apply_aberrations(context, geometry, beam, &config->aberrations, probe);

    bool spare_loaded = loaded && config->diversity.presence == PF_LEFT_OUT;
    pf_diversify(context, &whole, &config->diversity, spare_loaded ? inputs->probe.image.planes : 0,
                 pf_random_branch(inputs->random, DIVERSITY_STREAM));

    double power = pf_image_power(*probe);
    if (!(power > 0))
        return pf_fail(
            context, PF_BAD_CONFIG,
            "scans.%s.illumination: the starting probe is all zeros; check the aperture's "
            "size and offset against the frame, which is %s wide",
            pf_label_of(owner),
            pf_length_for(geometry, geometry->side * geometry->pixel_m[1], 3).text);
    double photons = isnan(config->photons) ? owner->brightest_counts : config->photons;
    if (!loaded && !vanilla)
        scale(probe, sqrt(photons / power));
    return pf_ok(context);
}

#include "core/calibration/calibration.h"

#include "base/phrase.h"
#include "base/units.h"
#include "core/calibration/alignment.h"
#include "core/calibration/gain.h"
#include "core/optics/lens.h"
#include "params/json.h"
#include "params/microscope.h"
#include "params/physics.h"

#include <string.h>

#define DEGREES (180 / M_PI)
#define NANOMETRE 1e-9
/* A probe that is defocused until it fills the frame has this phase at the disc's rim, for each
 * pixel of the disc's radius. The search goes a tenth further. */
#define FILLS_THE_FRAME (M_PI / 2)

typedef struct {
    pf_context *context;
    pf_pool *pool; /* it lasts as long as the config */
    pf_source *source;
    pf_scan_config *scan;
    const char *label;
    bool is_full; /* more is measured than the disc's centre and radius */
    pf_detector_fit detector;
} calibration;

static double to_digits(double value, int digits) {
    if (value == 0)
        return 0;
    double exponent = digits - 1 - floor(log10(fabs(value))), unit = pow(10, fabs(exponent));
    return exponent > 0 ? round(value * unit) / unit : round(value / unit) * unit;
}

static double to_hundredths(double value) {
    return round(value * 100) / 100;
}

static void mark(calibration *at, pf_measurable what) {
    at->scan->measured |= 1U << what;
}

static bool has_measured(const pf_scan_config *scan, pf_measurable what) {
    return scan->measured >> what & 1;
}

/* ---- What the config leaves open ---- */

static bool lacks_center(const pf_data_config *keys) {
    return isnan(keys->center[0]) && keys->center_rule == PF_CENTER_UNSET &&
           keys->auto_center != true;
}

static bool lacks_rotation(const pf_data_config *keys) {
    return isnan(keys->positions.raster.rotation) && isnan(keys->rotate_positions);
}

/* In metres, positive in underfocus; NaN if the config gives none. */
static double given_defocus_m(const pf_illumination_config *probe) {
    return isnan(probe->aberrations.defocus_m) ? -probe->propagation.parallel_m
                                               : probe->aberrations.defocus_m;
}

/* A probe that is loaded, or that is described in another way, keeps the focus that it has. */
static bool lacks_defocus(const calibration *at) {
    const pf_illumination_config *probe = &at->scan->illumination;
    bool starts_in_focus = pf_has_lens_probe(at->scan, &(pf_data_config){.semi_angle = 1}) ||
                           (probe->model == PF_STXM_MODEL && !at->scan->illumination_word);
    return starts_in_focus && !probe->shared_with && isnan(given_defocus_m(probe));
}

static bool lacks_alignment(const calibration *at) {
    const pf_data_config *keys = &at->scan->data;
    return at->is_full &&
           (lacks_rotation(keys) || keys->orientation == PF_UNSET || lacks_defocus(at));
}

static bool lacks_detector(const calibration *at) {
    const pf_data_config *keys = &at->scan->data;
    return isnan(keys->disc_radius) || lacks_center(keys) || lacks_alignment(at) ||
           (at->is_full && (isnan(keys->ellipticity.amount) || !keys->descan.count));
}

/* ---- The detector ---- */

static void take_disc(calibration *at) {
    pf_data_config *keys = &at->scan->data;
    const pf_data_config *settings = &at->source->settings;
    const pf_detector_fit *fit = &at->detector;
    if (lacks_center(keys)) {
        for (int64_t axis = 0; axis < 2; axis++)
            keys->center[axis] = to_hundredths(
                fit->center[axis] + (keys->padding.count ? keys->padding.values[2 * axis] : 0));
        mark(at, PF_MEASURED_CENTER);
    }
    if (isnan(keys->disc_radius)) {
        keys->disc_radius = to_digits(fit->radius, 4);
        mark(at, PF_MEASURED_RADIUS);
    }
    if (!(settings->semi_angle > 0)) {
        pf_data_config stated = *settings;
        if (at->source->object_pixel_m > 0)
            pf_scale_to_pixel(&stated, at->source->object_pixel_m,
                              (int)PF_MIN(at->source->shape[0], at->source->shape[1]));
        if (!pf_complete_settings(at->context, &stated, true))
            return;
        keys->semi_angle = to_digits(
            keys->disc_radius * sqrt(stated.pixel_m[0] * stated.pixel_m[1]) / stated.distance_m, 4);
        mark(at, PF_MEASURED_SEMI_ANGLE);
    }
    pf_log(at->context, PF_LOG_NOTICE,
           "%s: the bright-field disc lies at (%.2f, %.2f) and has a radius of %.4g pixels; "
           "a pixel is %.4g mrad, and the semi-angle %.4g mrad",
           at->label, fit->center[0], fit->center[1], fit->radius,
           1e3 * keys->semi_angle / keys->disc_radius, 1e3 * keys->semi_angle);
}

static void take_distortion(calibration *at) {
    pf_data_config *keys = &at->scan->data;
    const pf_detector_fit *fit = &at->detector;
    if (isnan(keys->ellipticity.amount)) {
        keys->ellipticity.amount = to_digits(fit->ellipticity, 3);
        keys->ellipticity.angle = to_digits(fit->long_axis * DEGREES, 3);
        mark(at, PF_MEASURED_ELLIPTICITY);
        if (fit->ellipticity > 0)
            pf_log(at->context, PF_LOG_NOTICE,
                   "%s: the disc has an ellipticity of %.1f %%, with its long axis at %.0f°; the "
                   "frames are resampled to make it round",
                   at->label, 100 * fit->ellipticity, keys->ellipticity.angle);
    }
    double *descan = keys->descan.count ? NULL : PF_NEW(at->pool, double, 4);
    if (descan) {
        for (int i = 0; i < 4; i++)
            descan[i] = to_digits(fit->descan[i / 2][i % 2] * NANOMETRE, 4);
        keys->descan = (pf_numbers){4, descan};
        mark(at, PF_MEASURED_DESCAN);
        if (fit->travel > 0)
            pf_log(at->context, PF_LOG_NOTICE,
                   "%s: descan moves the disc by %.2f pixels over the scan; the frames are moved "
                   "back",
                   at->label, fit->travel);
    }
}

static void take_gain(calibration *at) {
    double gain = isnan(at->scan->data.counts_per_photon)
                      ? to_digits(pf_estimate_counts_per_electron(at->source), 3)
                      : 1;
    if (gain == 1)
        return;
    at->scan->data.counts_per_photon = gain;
    mark(at, PF_MEASURED_GAIN);
    pf_log(at->context, PF_LOG_NOTICE,
           "%s: one electron reads as %g (data.counts_per_photon), so a frame has about %.3g",
           at->label, gain, at->detector.frame_counts / gain);
}

/* Copies what has been measured of the detector to the source. */
static void update_source(const pf_scan_config *scan, pf_data_config *settings) {
    const pf_data_config *keys = &scan->data;
    if (has_measured(scan, PF_MEASURED_CENTER)) {
        memcpy(settings->center, keys->center, sizeof settings->center);
        settings->center_rule = PF_CENTER_UNSET;
    }
    if (has_measured(scan, PF_MEASURED_SEMI_ANGLE))
        settings->semi_angle = keys->semi_angle;
    if (has_measured(scan, PF_MEASURED_GAIN))
        settings->counts_per_photon = keys->counts_per_photon;
    if (has_measured(scan, PF_MEASURED_ORIENTATION))
        settings->orientation = keys->orientation;
    settings->disc_radius = keys->disc_radius;
    settings->ellipticity = keys->ellipticity;
    settings->descan = keys->descan;
}

/* ---- The scan against the detector, and the probe ---- */

/* The raster's own key takes the rotation, if nothing else acts on the positions after it. */
static void take_rotation(calibration *at, double radians) {
    pf_data_config *keys = &at->scan->data;
    const pf_positions_config *positions = &keys->positions;
    bool is_plain = positions->raster.presence == PF_GIVEN && !keys->mirrored_axes.count &&
                    isnan(at->source->settings.positions.raster.rotation);
    for (int axis = 0; axis < 2; axis++)
        is_plain &= isnan(positions->multipliers[axis]) || positions->multipliers[axis] == 1;
    *(is_plain ? &keys->positions.raster.rotation : &keys->rotate_positions) =
        to_hundredths(remainder(radians * DEGREES, 360));
    mark(at, is_plain ? PF_MEASURED_RASTER_ROTATION : PF_MEASURED_POSITIONS_ROTATION);
    pf_log(at->context, PF_LOG_NOTICE, "%s: the scan is rotated by %.2f° (data.%s)", at->label,
           to_hundredths(remainder(radians * DEGREES, 360)),
           is_plain ? "positions.raster.rotation" : "rotate_positions");
}

/* `metres_per_radian` turns a phase at the disc's rim into a coefficient of the lens. */
static void take_aberrations(calibration *at, const double *values, double metres_per_radian) {
    pf_aberrations_config *lens = &at->scan->illumination.aberrations;
    /* The frames show the defocus in the middle of a thick sample, and the key is for its surface.
     */
    lens->defocus_m =
        to_digits(pf_mean_depth_m(at->scan) - values[PF_DEFOCUS] * metres_per_radian, 4);
    mark(at, PF_MEASURED_DEFOCUS);
    pf_log(at->context, PF_LOG_NOTICE, "%s: the defocus is %s (%sfocus)", at->label,
           pf_metres(lens->defocus_m, 4, true).text, lens->defocus_m < 0 ? "over" : "under");
    double cosine = values[PF_ASTIGMATISM_COS], sine = values[PF_ASTIGMATISM_SIN];
    if (!isnan(lens->astigmatism.amount))
        return;
    lens->astigmatism.amount = to_digits(hypot(cosine, sine) * metres_per_radian, 3);
    lens->astigmatism.angle =
        lens->astigmatism.amount > 0 ? to_digits(atan2(sine, cosine) / 2 * DEGREES, 3) : 0;
    mark(at, PF_MEASURED_ASTIGMATISM);
    if (lens->astigmatism.amount > 0)
        pf_log(at->context, PF_LOG_NOTICE, "%s: the astigmatism is %s at %.0f°", at->label,
               pf_metres(lens->astigmatism.amount, 3, true).text, lens->astigmatism.angle);
}

static void warn_of_doubts(const calibration *at, const pf_alignment_fit *fit, bool was_free) {
    static const char remedy[] = "add 180° to the rotation and reverse the signs of the defocus "
                                 "and the astigmatism";
    if (!fit->hand_is_clear)
        pf_log(at->context, PF_LOG_WARNING,
               "%s: the frames fit both hands almost equally well, so the image may be wrong; give "
               "data.orientation as 0 or 4",
               at->label);
    if (was_free && fit->twin_evidence < PF_CLEAR_TWIN)
        pf_log(at->context, PF_LOG_WARNING,
               "%s: the frames hardly tell the sample from its twin. If matter comes out with a "
               "lower phase than vacuum, %s",
               at->label, remedy);
    else if (fit->twin_evidence < -PF_CLEAR_TWIN)
        pf_log(at->context, PF_LOG_WARNING,
               "%s: with the given rotation or defocus, matter seems to retard the phase, as it "
               "does in the twin of the true image. To get the other, %s",
               at->label, remedy);
}

static void take_alignment(calibration *at) {
    pf_data_config *keys = &at->scan->data;
    const pf_data_config *settings = &at->source->settings;
    double wavelength_m = pf_wavelength_m(settings->energy_kev, true);
    double semi_angle = settings->semi_angle * at->detector.radius / keys->disc_radius;
    double metres_per_radian = wavelength_m / (M_PI * semi_angle * semi_angle);
    pf_lattice lattice;
    pf_spectra_request request = {at->source, &at->detector, &lattice, wavelength_m / semi_angle,
                                  settings->counts_per_photon > 0 ? settings->counts_per_photon
                                                                  : 1};
    pf_search_space space = {(int)PF_MAX(keys->orientation, -1), !lacks_rotation(keys),
                             1.1 * FILLS_THE_FRAME * at->detector.radius};
    pf_alignment_fit fit;
    if (!pf_find_lattice((const double(*)[2])at->source->positions_m, at->source->frames,
                         &lattice) ||
        !pf_fit_alignment(&request, space, &fit)) {
        if (pf_ok(at->context))
            pf_log(at->context, PF_LOG_WARNING,
                   "%s: the frames do not show the scan's rotation and hand or the defocus, so the "
                   "image may be wrong. Check the steps, the semi-angle and the length of the "
                   "scan's rows; or give the rotation, data.orientation and "
                   "illumination.aberrations.defocus",
                   at->label);
        return;
    }
    const double *values = fit.alignment.values;
    double given =
        (pf_mean_depth_m(at->scan) - given_defocus_m(&at->scan->illumination)) / metres_per_radian;
    bool is_signed = fabs(given) > 1 && fabs(values[PF_DEFOCUS]) > 1;
    if (is_signed && given * values[PF_DEFOCUS] < 0 && !space.keeps_rotation)
        pf_take_twin(&fit);
    pf_log(at->context, PF_LOG_INFO,
           "%s: the calibration stands %.0f standard deviations above the noise. The phase has a "
           "skewness of %.2f, and %.3f of it comes as absorption",
           at->label, fit.significance, fit.skewness, values[PF_ABSORPTION]);
    if (keys->orientation == PF_UNSET) {
        keys->orientation = fit.alignment.orientation;
        mark(at, PF_MEASURED_ORIENTATION);
        pf_log(at->context, PF_LOG_NOTICE, "%s: the detector has %s (data.orientation %d)",
               at->label,
               keys->orientation ? "the other hand than the scan" : "the same hand as the scan",
               fit.alignment.orientation);
    }
    if (!space.keeps_rotation)
        take_rotation(at, values[PF_ROTATION]);
    if (lacks_defocus(at))
        take_aberrations(at, values, metres_per_radian);
    else if (fabs(given - values[PF_DEFOCUS]) > 2 + 0.2 * fabs(given))
        pf_log(at->context, PF_LOG_WARNING,
               "%s: the defocus is given as %s, but the frames show %s", at->label,
               pf_metres(-given * metres_per_radian, 4, true).text,
               pf_metres(-values[PF_DEFOCUS] * metres_per_radian, 3, true).text);
    warn_of_doubts(at, &fit, !space.keeps_rotation && !is_signed);
}

/* ---- The whole ---- */

static void measure(calibration *at) {
    if (!lacks_detector(at))
        return;
    if (!pf_fit_detector(at->source, &at->detector)) {
        if (at->source->settings.semi_angle > 0 && isnan(at->scan->data.disc_radius))
            pf_fail(
                at->context, PF_BAD_DATA,
                "the frames of %s show no bright-field disc with a clear rim, which "
                "data.semi_angle needs. The detector's axes must be the last two, the beam must "
                "lie inside the frame, and an offset needs a data.darkfield. Or give the "
                "disc's radius in pixels as data.disc_radius, and its centre as data.center",
                at->source->name);
        else if (pf_ok(at->context))
            pf_log(at->context, PF_LOG_WARNING,
                   "%s: the frames show no bright-field disc with a clear rim, so nothing is "
                   "calibrated",
                   at->label);
        return;
    }
    take_disc(at);
    if (at->is_full) {
        take_distortion(at);
        take_gain(at);
    } else if (lacks_rotation(&at->scan->data) || lacks_defocus(at)) {
        pf_log(at->context, PF_LOG_NOTICE,
               "%s: where the config gives no rotation or defocus, it is taken as 0; "
               "data.calibrate would measure them",
               at->label);
    }
    update_source(at->scan, &at->source->settings);
    if (lacks_alignment(at) && at->source->settings.energy_kev > 0 && pf_ok(at->context))
        take_alignment(at);
}

/* Collective: every rank gets the keys that rank 0 has measured. */
static void share_keys(pf_comm *comm, pf_config *config, pf_pool *pool, pf_scan_config *scan) {
    pf_value *tree = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put(pool, pf_put(pool, tree, "scans", PF_TREE), scan->is.label, PF_TREE);
    pf_put_measured_keys(pool, tree, scan);
    const char *own = pf_json_print(pool, tree, false);
    int64_t length = (int64_t)strlen(own);
    pf_broadcast(comm, &length, sizeof length);
    char *text = PF_NEW(pool, char, length + 1);
    if (text && comm->rank == 0)
        memcpy(text, own, (size_t)length);
    pf_broadcast(comm, text, length);
    if (text && pf_ok(comm->context))
        pf_adopt_measured_keys(pool, pf_json_try(pool, text), config, scan);
}

/* The source was opened without the rotation, so its positions are turned now. */
static void apply_rotation(const pf_scan_config *scan, pf_source *source) {
    pf_data_config *settings = &source->settings;
    if (has_measured(scan, PF_MEASURED_RASTER_ROTATION)) {
        settings->positions.raster.rotation = scan->data.positions.raster.rotation;
        pf_rotate_positions(source, settings->positions.raster.rotation);
    } else if (has_measured(scan, PF_MEASURED_POSITIONS_ROTATION)) {
        settings->rotate_positions = scan->data.rotate_positions;
        pf_rotate_positions(source, settings->rotate_positions);
    }
}

/* The disc sets the angle of a pixel. Only the ratio of the pixel to the distance matters. */
static void set_scale(pf_context *context, const char *label, pf_source *source) {
    pf_data_config *settings = &source->settings;
    double angle = settings->semi_angle / settings->disc_radius;
    double stated = sqrt(settings->pixel_m[0] * settings->pixel_m[1]) / settings->distance_m;
    if (fabs(stated / angle - 1) > 0.02)
        pf_log(context, fabs(stated / angle - 1) > 0.2 ? PF_LOG_WARNING : PF_LOG_NOTICE,
               "%s: the distance and the pixel size give %.4g mrad a pixel, but the semi-angle "
               "gives %.4g, which is used",
               label, 1e3 * stated, 1e3 * angle);
    settings->distance_m = settings->distance_m > 0 ? settings->distance_m : 1;
    settings->pixel_m[0] = settings->pixel_m[1] = angle * settings->distance_m;
    source->object_pixel_m = 0;
}

void pf_calibrate(pf_dataset *data, pf_pool *pool, pf_config *config) {
    pf_context *context = data->comm->context;
    pf_scan_config *scan = (pf_scan_config *)data->config;
    pf_source *source = data->source;
    if (!source || !pf_ok(context) || pf_is_near_field(data))
        return;
    if (!(source->settings.semi_angle > 0) && scan->data.calibrate != true) {
        if (scan->data.disc_radius > 0)
            pf_fail(context, PF_BAD_CONFIG, "scans.%s.data.disc_radius needs a semi_angle",
                    scan->is.label);
        return;
    }
    if (!scan->is_calibrated) {
        if (isnan(scan->data.semi_angle) && source->settings.semi_angle > 0) { /* the file's */
            scan->data.semi_angle = source->settings.semi_angle;
            scan->measured |= 1U << PF_MEASURED_SEMI_ANGLE;
        }
        /* Scans that share a probe or an object must have the same pixel. */
        const pf_data_config *first = &pf_scan_config_at(config, scan->first_linked)->data;
        if (isnan(scan->data.disc_radius) && first->disc_radius > 0 &&
            first->semi_angle == scan->data.semi_angle) {
            scan->data.disc_radius = first->disc_radius;
            scan->measured |= 1U << PF_MEASURED_RADIUS;
        }
        if (isnan(scan->data.disc_radius) && source->settings.disc_radius > 0) { /* the file's */
            scan->data.disc_radius = source->settings.disc_radius;
            scan->measured |= 1U << PF_MEASURED_RADIUS;
        }
        if (data->comm->rank == 0)
            measure(&(calibration){context, pool, source, scan, scan->is.label,
                                   pf_calibrates(config, scan)});
        share_keys(data->comm, config, pool, scan);
        update_source(scan, &source->settings);
        apply_rotation(scan, source);
    }
    if (source->settings.semi_angle > 0 && source->settings.disc_radius > 0 && pf_ok(context))
        set_scale(context, scan->is.label, source);
}

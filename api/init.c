/* Writes a first config from what a data file says, and from a few short trial runs.
 *
 * In the far field the mean frame gives the probe's spectrum, and so its focus; what it cannot give
 * is how far the sample is from that focus. So several distances are tried on the middle of the
 * scan. */
#include "api/outputs.h"

#include "base/path.h"
#include "core/doubts.h"
#include "core/inspect.h"
#include "params/json.h"

#include <stdlib.h>
#include <string.h>

#define TRIAL_PIXELS (INT64_C(1) << 21)
enum { MOST_TRIAL_FRAMES = 100, FEWEST_TRIAL_FRAMES = 16, LARGEST_SIDE = 512 };

static const char far_engines[] = "{\"engine00\": {\"name\": \"DM\", \"numiter\": 200, \"alpha\": "
                                  "0.9, \"fourier_power_bound\": 0.25},"
                                  " \"engine01\": {\"name\": \"ML\", \"numiter\": 100, "
                                  "\"probe_update_start\": 0, \"scale_precond\": true}}";
static const char near_engines[] =
    "{\"engine00\": {\"name\": \"DM\", \"numiter\": 100, \"alpha\": 0.9, \"probe_support\": null},"
    " \"engine01\": {\"name\": \"ML\", \"numiter\": 100, \"probe_update_start\": 0, "
    "\"probe_support\": null}}";
static const char trial_config[] =
    "{\"verbose_level\": \"critical\","
    " \"scans\": {\"scan\": {\"illumination\": {\"model\": \"stxm\", \"aperture\": null}}},"
    " \"engines\": {\"a\": {\"name\": \"DM\", \"numiter\": 20, \"numiter_contiguous\": 20, "
    "\"alpha\": 0.9},"
    "             \"b\": {\"name\": \"ML\", \"numiter\": 10, \"scale_precond\": true}}}";

typedef struct {
    int64_t frames;
    float *counts;
    double (*positions_m)[2];
} excerpt;

static int by_distance(const void *left, const void *right, void *distances) {
    double a = ((double *)distances)[*(const int64_t *)left],
           b = ((double *)distances)[*(const int64_t *)right];
    return (a > b) - (a < b);
}

/* The frames nearest to the middle of the scan. */
static excerpt take_excerpt(const pf_scan *scan, pf_pool *pool) {
    const pf_geometry *geometry = &scan->geometry;
    int64_t area = scan->stream_spec.area, frames = geometry->frames;
    excerpt part = {
        PF_MIN(pf_clamp(TRIAL_PIXELS / area, FEWEST_TRIAL_FRAMES, MOST_TRIAL_FRAMES), frames)};
    part.counts = PF_NEW(pool, float, part.frames *area);
    part.positions_m = pf_alloc(pool, part.frames, sizeof *part.positions_m);
    int64_t *order = PF_NEW(pool, int64_t, frames);
    double *distances = PF_NEW(pool, double, frames);
    if (!part.counts || !part.positions_m || !order || !distances)
        return (excerpt){0};
    for (int64_t i = 0; i < frames; i++) {
        order[i] = i;
        distances[i] =
            hypot(geometry->corners[i].y - (double)(geometry->extent[0] - geometry->side) / 2,
                  geometry->corners[i].x - (double)(geometry->extent[1] - geometry->side) / 2);
    }
    qsort_r(order, (size_t)frames, sizeof *order, by_distance, distances);
    for (int64_t i = 0;
         i < part.frames && pf_prepare_frames(scan, order[i], 1, part.counts + i * area); i++)
        memcpy(part.positions_m[i], scan->source->positions_m[order[i]], sizeof *part.positions_m);
    return part;
}

static const char *as_json(pf_pool *pool, const double *numbers, int count) {
    return pf_json_print(pool,
                         count == 1 ? pf_put_number(pool, NULL, NULL, PF_REAL, *numbers)
                                    : pf_put_reals(pool, NULL, NULL, numbers, count),
                         false);
}

/* The photon error that a short run ends with; infinite if it diverges. */
static double try_defocus(ptyforge *job, pf_pool *pool, const pf_scan *scan, excerpt part,
                          double defocus_m) {
    const pf_geometry *geometry = &scan->geometry;
    double energy_kev = PF_KEV_METRES / geometry->wavelength_m, pixel_m[2];
    for (int axis = 0; axis < 2; axis++)
        pixel_m[axis] = scan->source->settings.pixel_m[axis] * scan->recipe.rebin;
    const char *const settings[][2] = {
        {"device.type", job->config->device.type_text},
        {"scans.scan.data.energy", as_json(pool, &energy_kev, 1)},
        {"scans.scan.data.distance", as_json(pool, &geometry->distance_m, 1)},
        {"scans.scan.data.psize", as_json(pool, pixel_m, 2)},
        {"scans.scan.data.center",
         as_json(pool, (double[]){scan->recipe.center[0], scan->recipe.center[1]}, 2)},
        {"scans.scan.illumination.propagation.parallel", as_json(pool, &defocus_m, 1)},
    };
    ptyforge *trial = ptyforge_create(trial_config);
    ptyforge_status status =
        trial ? ptyforge_set_frames(trial, "scan", part.counts, PTYFORGE_FLOAT32, part.frames,
                                    geometry->side, geometry->side, *part.positions_m, NULL)
              : PTYFORGE_NO_RESOURCE;
    for (int i = 0; i < PF_COUNT(settings) && !status; i++)
        status = ptyforge_set(trial, settings[i][0], settings[i][1]);
    status = status ? status : ptyforge_iterate(trial, INT64_MAX);
    if (status == PTYFORGE_NO_RESOURCE)
        pf_fail(&job->context, PF_NO_RESOURCE, "%s", ptyforge_last_error(trial));
    double error = status || !trial ? INFINITY : trial->run.latest.errors[PF_PHOTON_ERROR];
    ptyforge_destroy(trial);
    pf_log(&job->context, PF_LOG_INFO, "a defocus of %.3g m gives an error of %.4g", defocus_m,
           error);
    return error;
}

static double find_defocus(ptyforge *job, pf_pool *pool, const pf_scan *scan,
                           const double *mean_frame) {
    /* The widths that the probe is tried at, as shares of the frame; negative is before the focus.
     */
    static const double widths[] = {0, 0.1, -0.1, 0.2, -0.2, 0.32, -0.32, 0.46, -0.46, 0.64, -0.64};
    const pf_geometry *geometry = &scan->geometry;
    int64_t side = geometry->side;
    pf_image spectrum = {PF_NEW(pool, pf_complex, side * side), 1, side, side};
    excerpt part = take_excerpt(scan, pool);
    if (!spectrum.data || !part.frames)
        return 0;
    for (int64_t i = 0; i < side * side; i++)
        spectrum.data[(i / side + side / 2) % side * side + (i + side / 2) % side].re =
            (float)sqrt(mean_frame[i]);
    double frame_m = (double)side * geometry->pixel_m[1];
    double divergence = fmax(pf_probe_width(&spectrum), 1) * geometry->wavelength_m / frame_m;
    double best_m = 0, least = INFINITY;
    for (int i = 0; i < PF_COUNT(widths) && pf_ok(&job->context); i++) {
        double exact_m = widths[i] * frame_m / divergence;
        double unit = i ? pow(10, floor(log10(fabs(exact_m))) - 1) : 1; /* two digits are plenty */
        double defocus_m = round(exact_m / unit) / (1 / unit),
               error = try_defocus(job, pool, scan, part, defocus_m);
        best_m = error < least ? defocus_m : best_m;
        least = fmin(least, error);
    }
    return best_m;
}

/* Sets a key, unless the user has set it or anything under it. */
static void suggest(ptyforge *job, pf_pool *pool, pf_value *tree, const char *key,
                    const char *json) {
    PF_EACH (override, job->overrides)
        if (strncmp(override->name, key, strlen(key)) == 0)
            return;
    pf_config_set(pool, tree, key, json);
}

/* Takes the centre of mass where the file names no centre, and crops very large frames. Returns
 * whether it changed anything. */
static bool suggest_window(ptyforge *job, pf_pool *pool, pf_value *tree, const pf_scan *scan,
                           const pf_frame_summary *summary) {
    const pf_recipe *recipe = &scan->recipe;
    double mass[2];
    pf_mean_center(scan, summary, mass);
    bool off = hypot(mass[0] - recipe->center[0], mass[1] - recipe->center[1]) > 2 &&
               !recipe->orientation && scan->source->settings.center_rule == PF_CENTER_FFTSHIFT;
    bool large = recipe->side > LARGEST_SIDE && isnan(scan->config->data.shape[0]);
    double center[] = {
        round((mass[0] + 0.5) * recipe->rebin - 0.5) + (double)recipe->window.rows.begin,
        round((mass[1] + 0.5) * recipe->rebin - 0.5) + (double)recipe->window.columns.begin};
    if (off)
        suggest(job, pool, tree, "scans.scan.data.center", as_json(pool, center, 2));
    if (large)
        suggest(job, pool, tree, "scans.scan.data.shape",
                pf_format(pool, "%d", LARGEST_SIDE * recipe->rebin));
    return off || large;
}

/* Looks at the scan as the tree now has it. The first look may change the window, and ask for
 * another. */
static bool study(ptyforge *job, pf_pool *pool, pf_value *tree, bool first) {
    job->config = NULL;
    job->config_text = pf_json_print(&job->pool, tree, false);
    if (!pf_job_validate(job))
        return false;
    pf_scan *scan = pf_job_survey(job, pool, NULL);
    const pf_inspection *seen = pf_ok(&job->context) ? pf_job_inspect(job, pool, &scan) : NULL;
    bool far = seen && !scan->geometry.near_field;
    bool again = far && first && suggest_window(job, pool, tree, scan, &seen->inputs.summary);
    double defocus_m =
        far && !again ? find_defocus(job, pool, scan, seen->inputs.summary.mean_frame) : 0;
    if (defocus_m != 0 && scan->config->illumination.model == PF_STXM_MODEL)
        suggest(job, pool, tree, "scans.scan.illumination.propagation",
                pf_format(pool, "{\"parallel\": %s}", as_json(pool, &defocus_m, 1)));
    suggest(job, pool, tree, "engines", far ? far_engines : near_engines);
    pf_close_sources(scan, job->config->scans.count);
    return again;
}

/* Inputs are looked for beside a config, so the two can be moved together. */
static const char *as_seen_from(pf_pool *pool, const char *config_path, const char *path) {
    const char *folder =
        pf_format(pool, "%s/", pf_folder_of(pool, pf_canonical_path(pool, config_path)));
    const char *whole =
        pf_join_path(pool, pf_canonical_path(pool, pf_folder_of(pool, path)), pf_base_name(path));
    return strncmp(whole, folder, strlen(folder)) == 0 ? whole + strlen(folder) : whole;
}

static void write_config(ptyforge *job, pf_pool *pool, const char *data_path,
                         const char *config_path) {
    pf_value *tree = pf_json_try(
        pool, "{\"scans\": {\"scan\": {\"name\": \"BlockFull\", \"data\": {\"name\": \"Auto\"}}}}");
    pf_value *data = pf_member(pf_member(pf_member(tree, "scans"), "scan"), "data");
    pf_put_text(pool, data, "file", data_path);
    suggest(job, pool, tree, "scans.scan.illumination",
            "{\"model\": \"stxm\", \"aperture\": null}");
    if (pf_ok(&job->context) && pf_check_writable(pool, config_path) &&
        study(job, pool, tree, true))
        study(job, pool, tree, false);
    if (!pf_ok(&job->context) || !pf_check_output(job, pool, config_path))
        return;
    pf_set_member(pool, data, "file",
                  pf_put_text(pool, NULL, NULL, as_seen_from(pool, config_path, data_path)));
    PF_EACH (override, job->overrides)
        if (strcmp(override->name, "device.type") != 0) /* that was for the trials */
            pf_config_set(pool, tree, override->name, override->text);
    const char *text = pf_format(pool, "%s\n", pf_json_print(pool, tree, true));
    if (pf_write_file(pool, config_path, text, strlen(text)))
        pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", config_path);
}

ptyforge_status ptyforge_init(ptyforge *job, const char *data_path, const char *config_path) {
    pf_pool pool = {.context = &job->context};
    if (!pf_begin_call(job))
        return pf_end_call(job);
    if (!data_path || !config_path || job->scans || job->config_path || job->comm.size > 1)
        pf_fail(&job->context, PF_BAD_CONFIG, "init needs two paths, and an empty job on one rank");
    else
        write_config(job, &pool, data_path, config_path);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

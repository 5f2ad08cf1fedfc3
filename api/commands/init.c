/* Writes a first config from what a data file says, and from a few short trial runs. */
#include "api/commands/init.h"

#include "api/choices.h"
#include "api/commands/child.h"
#include "api/commands/relocate.h"
#include "api/commands/start_search.h"
#include "api/outputs.h"
#include "api/survey.h"
#include "api/validate.h"
#include "base/path.h"
#include "core/data/inspect.h"
#include "params/config_file.h"
#include "params/json.h"
#include "params/microscope.h"

#include <string.h>

enum { LARGEST_SIDE = 512, MAX_LOOKS = 6 };

static const char *as_json(pf_pool *pool, const double *numbers, int count) {
    return pf_json_print(pool,
                         count == 1 ? pf_put_number(pool, NULL, NULL, PF_REAL, *numbers)
                                    : pf_put_reals(pool, NULL, NULL, numbers, count),
                         false);
}

/* Whether the user has set a key, or anything under it. */
static bool is_overridden(const ptyforge *job, const char *key) {
    bool found = false;
    PF_EACH (override, job->overrides)
        found |= strncmp(override->name, key, strlen(key)) == 0;
    return found;
}

/* Sets a key, unless the user has. Returns whether it did. */
static bool suggest(ptyforge *job, pf_pool *pool, pf_value *tree, const char *key,
                    const char *json) {
    return !is_overridden(job, key) && pf_config_set(pool, tree, key, json);
}

/* Whether the user's overrides say what kind of probe to start from. A defocus does not. */
static bool describes_probe(const ptyforge *job) {
    static const char prefix[] = "scans.scan.illumination";
    static const char *const keys[] = {".model", ".aperture", ".recon", ".shared_with"};
    bool found = false;
    PF_EACH (override, job->overrides) {
        if (strncmp(override->name, prefix, strlen(prefix)) != 0)
            continue;
        const char *rest = override->name + strlen(prefix);
        for (int i = 0; i < PF_COUNT(keys); i++)
            found |= strncmp(rest, keys[i], strlen(keys[i])) == 0;
        found |= !*rest || strstr(rest, "focussed") || strstr(rest, "spot_size") ||
                 strstr(override->text, "\"focussed\"") || strstr(override->text, "\"spot_size\"");
    }
    return found;
}

/* Electron frames are calibrated if the config gives a semi-angle, or if the scan is a raster whose
 * rotation nobody has stated. Returns whether that takes another look. */
static bool suggest_calibration(ptyforge *job, pf_pool *pool, pf_value *tree,
                                const pf_dataset *scan) {
    const pf_data_config *settings = &scan->source->settings;
    const pf_value *rotation = pf_job_tree(job, pool, false);
    static const char *const path[] = {"scans", "scan", "data", "positions", "raster", "rotation"};
    for (int i = 0; i < PF_COUNT(path); i++)
        rotation = pf_member(rotation, path[i]);
    bool suits =
        settings->semi_angle > 0 ||
        (settings->electrons && settings->positions.raster.presence == PF_GIVEN && !rotation);
    return suits && scan->config->data.calibrate == PF_UNSET &&
           suggest(job, pool, tree, "scans.scan.data.calibrate", "true") &&
           !pf_calibrates(job->config, scan->config);
}

/* A semi-angle that the user gives settles that without a look, which would warn of what the
 * calibration goes on to mend. */
static bool calibrates_unseen(ptyforge *job, pf_pool *pool, pf_value *tree) {
    const pf_scan_config *scan = pf_scan_config_at(job->config, 0);
    return scan->data.semi_angle > 0 && scan->propagation != PF_NEAR_FIELD &&
           scan->data.calibrate == PF_UNSET && !pf_calibrates(job->config, scan) &&
           suggest(job, pool, tree, "scans.scan.data.calibrate", "true");
}

/* Where the window should be centred: on the beam if that lies outside it, and else on the centre
 * of mass if the file names no centre. Returns false if it is well placed. */
static bool find_better_center(const pf_dataset *scan, bool is_guess, double center[2]) {
    const pf_preprocessing *preprocessing = &scan->preprocessing;
    const pf_data_config *settings = &scan->source->settings;
    if (!isnan(scan->screening.stray_beam[0])) {
        for (int64_t axis = 0; axis < 2; axis++)
            center[axis] = scan->screening.stray_beam[axis] +
                           (settings->padding.count ? settings->padding.values[2 * axis] : 0);
        return true;
    }
    pf_mean_center(scan, center);
    bool off =
        hypot(center[0] - preprocessing->center[0], center[1] - preprocessing->center[1]) > 2;
    pf_to_detector(scan->source, preprocessing, center);
    center[0] = round(center[0]);
    center[1] = round(center[1]);
    return off && (is_guess || settings->center_rule == PF_CENTER_FFTSHIFT);
}

static bool suggest_crop(ptyforge *job, pf_pool *pool, pf_value *tree, const pf_dataset *scan) {
    return scan->preprocessing.side > LARGEST_SIDE && isnan(scan->config->data.shape[0]) &&
           suggest(job, pool, tree, "scans.scan.data.shape",
                   pf_format(pool, "%d", LARGEST_SIDE * scan->preprocessing.rebin));
}

/* Centres the window on the beam, and crops very large frames. Returns whether it changed anything.
 */
static bool suggest_window(ptyforge *job, pf_pool *pool, pf_value *tree, const pf_dataset *scan) {
    const pf_value *data = pf_member(pf_member(pf_member(tree, "scans"), "scan"), "data");
    double center[2];
    bool moved = find_better_center(scan, pf_member(data, "center"), center) &&
                 suggest(job, pool, tree, "scans.scan.data.center", as_json(pool, center, 2));
    if (moved)
        pf_log(&job->context, PF_LOG_NOTICE, "taking (%.0f, %.0f) as the centre of the beam",
               center[0], center[1]);
    return suggest_crop(job, pool, tree, scan) || moved;
}

/* A camera and a thick sample put a halo round the disc, which a lens's probe lacks. If the steps
 * are longer than the probe resolves, a fit would explain it by a pattern with the raster's period.
 */
static bool is_coarse(const pf_forward *model) {
    const pf_geometry *geometry = &model->geometry;
    return pf_scan_step(geometry) * geometry->pixel_m[1] >
           geometry->wavelength_m / model->data->source->settings.semi_angle;
}

/* The calibration has found what the search for a centre and a defocus would. Returns whether the
 * frames are to be cropped. */
static bool keep_calibration(ptyforge *job, pf_pool *pool, pf_value *tree,
                             const pf_forward *model) {
    const pf_dataset *scan = model->data;
    if (job->data_file)
        pf_put_measured_keys(pool, tree, scan->config);
    else
        pf_put_choices(pool, tree, scan);
    if (!describes_probe(job) && is_coarse(model))
        pf_log(&job->context, PF_LOG_NOTICE,
               "%s: the steps are longer than the probe resolves, so it starts from the mean frame "
               "(illumination.model stxm), and not from a round aperture",
               pf_label_of(model));
    else if (!describes_probe(job))
        pf_config_set(pool, tree, "scans.scan.illumination.model", "null");
    return suggest_crop(job, pool, tree, scan);
}

/* The orientation, and the defocus of the mean frame's probe. */
static void suggest_start(ptyforge *job, pf_pool *pool, pf_value *tree, const pf_forward *model) {
    static const char orientation_key[] = "scans.scan.data.orientation";
    const pf_illumination_config *probe = &model->data->config->illumination;
    double given_m = probe->propagation.parallel_m;
    bool is_plain = probe->model == PF_STXM_MODEL && isnan(probe->aberrations.defocus_m);
    int64_t orients = job->config->recipe.orientation;
    pf_start_request request = {
        .finds_orientation = orients == true || (orients == PF_UNSET && is_plain &&
                                                 !is_overridden(job, orientation_key)),
        .doubts_orientation = orients == true,
        .finds_defocus =
            !model->geometry.near_field && isnan(given_m) && (is_plain || orients == true),
        .defocus_m = isnan(given_m) ? 0 : given_m,
    };
    pf_found_start found = pf_search_start(job, model, request);
    if (found.is_turned)
        suggest(job, pool, tree, orientation_key, pf_format(pool, "%d", found.orientation));
    if (is_plain && request.finds_defocus && found.defocus_m != 0)
        suggest(job, pool, tree, "scans.scan.illumination.propagation",
                pf_format(pool, "{\"parallel\": %s}", as_json(pool, &found.defocus_m, 1)));
}

/* Looks at the scan as the tree now has it. Unless this is the last look, it may change the window,
 * and then asks for another. */
static bool study(ptyforge *job, pf_pool *pool, pf_value *tree, bool last) {
    job->config = NULL;
    job->config_text = pf_json_print(&job->pool, tree, false);
    if (!pf_job_validate(job))
        return false;
    if (!last && calibrates_unseen(job, pool, tree))
        return true;
    pf_experiment *experiment = pf_job_survey(job, pool);
    const pf_dataset *scan = pf_ok(&job->context) ? experiment->datasets : NULL;
    bool calibrates = scan && !pf_is_near_field(scan) && suggest_calibration(job, pool, tree, scan);
    if (calibrates || (scan && scan->source->settings.semi_angle > 0)) {
        bool again = calibrates || keep_calibration(job, pool, tree, experiment->models);
        pf_close_sources(experiment);
        return again && !last;
    }
    const pf_forward *model =
        pf_ok(&job->context) && pf_inspect_experiment(experiment) ? experiment->models : NULL;
    bool far = model && !model->geometry.near_field;
    bool again = far && !last && suggest_window(job, pool, tree, model->data);
    if (model && !again && !job->data_file) /* otherwise, loading makes the same choices */
        pf_put_choices(pool, tree, model->data);
    if (model && !again)
        suggest_start(job, pool, tree, model);
    pf_close_sources(experiment);
    return again;
}

pf_value *pf_draft_config(ptyforge *job, pf_pool *pool, const char *data_path) {
    pf_value *tree = pf_json_try(
        pool, "{\"scans\": {\"scan\": {\"name\": \"BlockFull\", \"data\": {\"name\": \"Auto\"}}}}");
    pf_value *data = pf_member(pf_member(pf_member(tree, "scans"), "scan"), "data");
    pf_put_text(pool, data, "file", data_path);
    suggest(job, pool, tree, "scans.scan.subpixel", "true");
    if (!describes_probe(job))
        pf_config_set(pool, tree, "scans.scan.illumination",
                      "{\"model\": \"stxm\", \"aperture\": null}");
    return tree;
}

bool pf_study_scan(ptyforge *job, pf_pool *pool, pf_value *draft) {
    job->frame_cache.is_filling = true;
    for (int look = 1; study(job, pool, draft, look == MAX_LOOKS);)
        look++;
    job->frame_cache.is_filling = false;
    return pf_ok(&job->context);
}

static void write_config(ptyforge *job, pf_pool *pool, const char *data_path,
                         const char *config_path) {
    pf_value *tree = pf_draft_config(job, pool, data_path);
    if (!pf_ok(&job->context) || !pf_check_writable(pool, config_path) ||
        !pf_study_scan(job, pool, tree) || !pf_check_output(job, pool, config_path))
        return;
    pf_value *data = pf_member(pf_member(pf_member(tree, "scans"), "scan"), "data");
    pf_set_member(pool, data, "file",
                  pf_put_text(pool, NULL, NULL, pf_as_seen_from(pool, config_path, data_path)));
    PF_EACH (override, job->overrides)
        if (strcmp(override->name, "device.type") != 0) /* that was for the trials */
            pf_config_set(pool, tree, override->name, override->text);
    const char *text = pf_print_config(pool, tree, config_path);
    if (pf_write_file(pool, config_path, text, strlen(text)))
        pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", config_path);
}

ptyforge_status ptyforge_init(ptyforge *job, const char *data_path, const char *config_path) {
    pf_pool pool = {.context = &job->context};
    if (!pf_begin_call(job))
        return pf_end_call(job);
    if (!data_path || !config_path || job->experiment || job->config_path || job->data_file ||
        job->comm.size > 1)
        pf_fail(&job->context, PF_BAD_CONFIG, "init needs two paths, and an empty job on one rank");
    else
        write_config(job, &pool, data_path, config_path);
    if (!job->data_file)
        pf_clear_frame_cache(&job->frame_cache);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

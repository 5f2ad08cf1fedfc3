#include "core/model/probe_shift.h"

#include "core/model/frame_positions.h"
#include "core/model/vector.h"

#include <stdlib.h>

enum {
    MIN_FRAMES = 2000,         /* fewer would not repay the making of the table */
    MAX_PROBE_BYTES = 1 << 20, /* the table of a larger probe is far beyond any cache */
    /* For each pixel. Above this, the rounding of the shifts may show against the counting noise.
     */
    MAX_MEAN_COUNT = 200,
    RIM = 2, /* pixels, along the frame's edge */
};
/* The shares of the probe's power that may lie in that rim, and in the outer half of the band. */
#define MAX_POWER_IN_RIM 0.002
#define MAX_POWER_NEAR_NYQUIST 0.02

static bool is_forced(const pf_forward *model) {
    return model->data->config->subpixel_shift == PF_SHIFT_PROBE;
}

static int fitting_modes(const pf_forward *model) {
    return (int)(MAX_PROBE_BYTES / (pf_wave_area(&model->geometry) * (int64_t)sizeof(pf_complex)));
}

/* Here and below, a reason against shifting the probe, or NULL. This one holds for the whole job.
 */
static const char *lasting_obstacle(const pf_forward *model) {
    const pf_scan_config *config = model->data->config;
    if (config->subpixel_shift == PF_SHIFT_OBJECT)
        return "subpixel_shift says so";
    if (model->geometry.near_field)
        return "the frames are in the near field";
    if (model->unknowns[PF_PROBE_BASIS])
        return "the probe varies";
    if (config->coherence.object_modes > 1)
        return "it has several modes";
    if (!is_forced(model) && model->data->total_frames < MIN_FRAMES)
        return "the scan has too few frames for a table of shifted probes";
    return NULL;
}

int pf_table_modes_for(const pf_forward *model) {
    int modes = (int)model->unknowns[PF_PROBE]->space.planes;
    if (!model->problem->interpolates || lasting_obstacle(model))
        return 0;
    return is_forced(model) ? modes : PF_MIN(modes, fitting_modes(model));
}

static bool is_in_rim(int64_t index, int64_t side) {
    return index < RIM || index >= side - RIM;
}

static bool is_near_nyquist(int64_t index, int64_t side) {
    return 4 * llabs(pf_frequency(index, side)) > side;
}

/* The share of a field's power whose row or column is outer. It is NaN after a failure. */
static double outer_share(const pf_field *field, bool (*is_outer)(int64_t index, int64_t side)) {
    pf_pool pool = {.context = field->space->comm->context};
    pf_image modes = pf_download_field(&pool, field);
    int64_t side = field->space->columns;
    double powers[2] = {0, 0};
    for (int64_t row = 0; modes.data && row < field->space->planes * side; row++) {
        bool is_outer_row = is_outer(row % side, side);
        for (int64_t x = 0; x < side; x++)
            powers[is_outer_row || is_outer(x, side)] += pf_norm(modes.data[row * side + x]);
    }
    pf_pool_clear(&pool);
    return powers[1] / (powers[0] + powers[1]);
}

static const char *obstacle_in_probe(const pf_forward *model) {
    const pf_pipeline *pipeline = &model->pipeline;
    const pf_field *probe = &model->unknowns[PF_PROBE]->value;
    pf_field spectra = {pipeline->table_halfway, probe->space};
    if (!(outer_share(probe, is_in_rim) <= MAX_POWER_IN_RIM))
        return "the probe does not vanish at the frame's edge";
    pf_copy(&spectra, probe);
    pipeline->device->backend->transform(pipeline->plan, spectra.data, probe->space->planes, false);
    return outer_share(&spectra, is_near_nyquist) <= MAX_POWER_NEAR_NYQUIST
               ? NULL
               : "the beam fills more than half of the detector's width";
}

static const char *obstacle_of(const pf_forward *model) {
    const pf_dataset *data = model->data;
    int modes = model->view.probe_modes;
    if (lasting_obstacle(model))
        return lasting_obstacle(model);
    if (!model->placement.subpixel)
        return "a linked scan is on whole pixels";
    if (modes > model->plan_spec.table_modes)
        return modes > fitting_modes(model) ? "the probe is too large for a table of shifted ones"
                                            : "there is no memory for a table of shifted probes";
    if (is_forced(model))
        return NULL;
    if (data->statistics.total_counts >
        MAX_MEAN_COUNT * (double)(data->arrived_frames * data->area))
        return "the frames are too bright for shifts that are rounded to a ninth of a pixel";
    return obstacle_in_probe(model);
}

void pf_choose_what_shifts(pf_problem *problem, const char *obstacle) {
    pf_context *context = problem->comm->context;
    bool is_between_pixels = false;
    PF_EACH_MODEL (model, problem)
        is_between_pixels |= model->placement.subpixel;
    if (!is_between_pixels)
        return;
    PF_EACH_MODEL (model, problem)
        obstacle = obstacle || !pf_ok(context) ? obstacle : obstacle_of(model);
    if (pf_all_reduce_max(problem->comm, obstacle != NULL) > 0 && !obstacle)
        obstacle = "another rank has no memory for a table of shifted probes";
    const char *reason = obstacle ? obstacle : "";
    if (reason != problem->shift_reason && pf_ok(context))
        pf_log(context, obstacle && is_forced(problem->models) ? PF_LOG_NOTICE : PF_LOG_INFO,
               "%s: between pixels, %s%s", pf_label_of(problem->models),
               obstacle ? "the object is interpolated, as " : "the probe is shifted", reason);
    problem->shift_reason = reason;
    pf_set_what_shifts(problem, !obstacle);
}

void pf_set_what_shifts(pf_problem *problem, bool shifts_probes) {
    if (shifts_probes == problem->shifts_probes)
        return;
    PF_EACH_MODEL (model, problem)
        if (shifts_probes && model->view.probe_modes > model->plan_spec.table_modes) {
            pf_fail(problem->comm->context, PF_NO_RESOURCE,
                    "%s: the job has shifted its probe so far, and there is no memory for that "
                    "table now. It would help to raise device.memory_limit, or to free some memory",
                    pf_label_of(model));
            return;
        }
    problem->shifts_probes = shifts_probes;
    PF_EACH_MODEL (model, problem) {
        pf_place_frames(model, pf_offsets_of(model));
        model->waves_are_current = false; /* the two ways have them in different places */
    }
}

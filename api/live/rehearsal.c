#include "api/live/rehearsal.h"

#include "api/commands/child.h"
#include "api/load.h"
#include "api/validate.h"
#include "params/json.h"

/* Some engines start to update the probe only in their third iteration. */
enum { RASTER = 8, FRAMES = RASTER * RASTER, ITERATIONS = 4, LARGEST_SIDE = 1024 };
#define PIXEL_M 1e-8
#define STEP_PIXELS 5.3

int pf_side_to_rehearse(const pf_config *config, int turn) {
    static const int common[] = {128, 256, 64, 512};
    const pf_data_config *data = &pf_scan_config_at(config, 0)->data;
    if (isnan(data->shape[0]))
        return turn < PF_COUNT(common) ? common[turn] : 0;
    double side = fmin(data->shape[0], data->shape[1]) / (double)PF_MAX(data->rebin, 1);
    return turn == 0 && side <= LARGEST_SIDE ? (int)side : 0;
}

static void copy_members(pf_pool *pool, pf_value *to, const pf_value *from,
                         const char *const *names) {
    for (; *names; names++)
        if (pf_member(from, *names))
            pf_put_copy(pool, to, *names, pf_member(from, *names));
}

/* It has those of the job's keys that decide which kernels run, and names no file. */
static const pf_value *make_config(const ptyforge *job, pf_pool *pool, int side) {
    static const char *const of_job[] = {"engines", "recipe", "device", NULL};
    static const char *const of_scan[] = {
        "name",           "propagation", "coherence",     "subpixel",      "slices",
        "subpixel_shift", "resample",    "varying_probe", "detector_blur", NULL};
    const pf_value *given = job->overridden_tree;
    pf_value *tree = pf_put(pool, NULL, NULL, PF_TREE);
    copy_members(pool, tree, given, of_job);
    pf_value *scan = pf_put(pool, pf_put(pool, tree, "scans", PF_TREE), "scan", PF_TREE);
    copy_members(pool, scan,
                 pf_member(pf_member(given, "scans"), pf_scan_config_at(job->config, 0)->is.label),
                 of_scan);
    /* The wavelength is 1 Å, and the distance 1 m. */
    bool is_near = pf_scan_config_at(job->config, 0)->propagation == PF_NEAR_FIELD;
    pf_value *data = pf_put(pool, scan, "data", PF_TREE);
    pf_put_number(pool, data, "energy", PF_REAL, 12.4);
    pf_put_number(pool, data, "distance", PF_REAL, 1);
    pf_put_number(pool, data, "psize", PF_REAL, is_near ? PIXEL_M : 1e-10 / (side * PIXEL_M));
    return tree;
}

static bool load_and_iterate(ptyforge *child) {
    if (pf_begin_call(child) && pf_job_validate(child) && pf_load_sources(child, false))
        for (int i = 0;
             i < ITERATIONS && pf_ok(&child->context) && !pf_run_is_finished(&child->run); i++)
            pf_run_step(&child->run);
    return pf_end_call(child) == PTYFORGE_OK && child->run.iterations > 0;
}

bool pf_rehearse(ptyforge *job, int side) {
    pf_pool pool = {.context = &job->context};
    int64_t pixels = (int64_t)FRAMES * side * side;
    uint8_t *counts = PF_NEW(&pool, uint8_t, pixels);
    double positions_m[FRAMES][2];
    for (int64_t i = 0; counts && i < pixels; i++)
        counts[i] = (uint8_t)(1 + i % 3);
    for (int i = 0; i < FRAMES; i++) {
        int row = i / RASTER, column = i % RASTER;
        positions_m[i][0] = row * STEP_PIXELS * PIXEL_M;
        positions_m[i][1] = column * STEP_PIXELS * PIXEL_M;
    }
    ptyforge *child = pf_open_child(job, make_config(job, &pool, side), false);
    bool has_run = false;
    if (child) {
        child->given_frames = NULL;
        child->given_starts = NULL;
        child->reserve = job->reserve;
        has_run = ptyforge_set_frames(child, "scan", counts, PTYFORGE_UINT8, FRAMES, side, side,
                                      *positions_m, NULL) == PTYFORGE_OK &&
                  load_and_iterate(child);
        pf_log(&job->context, PF_LOG_DEBUG, "live: rehearsed with frames of %d²%s%s", side,
               has_run ? "" : " in vain: ", ptyforge_last_error(child));
        child->reserve = NULL; /* it is the job's to close */
    }
    pf_close_child(child);
    pf_pool_clear(&pool);
    return has_run;
}

#include "api/reload.h"

#include "core/model/estimate.h"

struct pf_set_aside {
    const pf_estimate *estimate;
    pf_run run; /* only its records and its totals are still good */
};

/* An object that was given as an array lies centre on centre on the grid. It must stay there when
 * the grid grows. */
static void pin_given_objects(ptyforge *job) {
    for (pf_given_start *given = job->given_starts; given; given = given->next) {
        const pf_geometry *geometry = &job->experiment->models[given->owner].geometry;
        pf_storage *storage = &given->storage;
        for (int axis = 0; given->role == PF_OBJECT && axis < 2; axis++) {
            int64_t corner = geometry->grid->extent[axis] / 2 -
                             (axis ? storage->image.columns : storage->image.rows) / 2;
            if (isnan(storage->origin_m[axis]))
                storage->origin_m[axis] =
                    geometry->grid->origin_m[axis] + (double)corner * geometry->pixel_m[axis];
        }
    }
}

/* A record outlives the config that named its engine. */
static void keep_engine_name(ptyforge *job, pf_record *record) {
    if (!job->engine_names)
        job->engine_names = pf_put(&job->pool, NULL, NULL, PF_TREE);
    if (!pf_member(job->engine_names, record->engine))
        pf_put_text(&job->pool, job->engine_names, record->engine, record->engine);
    const pf_value *kept = pf_member(job->engine_names, record->engine);
    record->engine = kept ? kept->text : "";
}

static bool set_aside(ptyforge *job) {
    pf_drop_set_aside(job);
    pf_pool *pool = &job->aside_pool;
    struct pf_set_aside *aside = PF_NEW(pool, struct pf_set_aside, 1);
    pf_record *records = PF_NEW(pool, pf_record, job->run.record_count);
    const pf_estimate *estimate = pf_copy_estimate(job->experiment, pool);
    if (!aside || !records || !estimate)
        return false;
    for (int64_t i = 0; i < job->run.record_count; i++) {
        records[i] = job->run.records[i];
        keep_engine_name(job, &records[i]);
    }
    *aside = (struct pf_set_aside){estimate, job->run};
    aside->run.records = records;
    keep_engine_name(job, &aside->run.latest);
    job->aside = aside;
    pin_given_objects(job);
    return true;
}

bool pf_unload(ptyforge *job) {
    if (job->loaded && !job->diverged && !set_aside(job))
        return false;
    pf_close_sources(job->experiment);
    pf_set_inside(job, true);
    if (job->device)
        pf_device_close(job->device);
    job->config = job->first_config;
    job->device = NULL;
    job->experiment = NULL;
    job->run = (pf_run){0};
    job->inside = job->loaded = job->diverged = false;
    pf_pool_clear(&job->growth_pool);
    pf_pool_clear(&job->load_pool);
    return true;
}

static void follow_on(pf_run *run, const pf_run *earlier) {
    for (int64_t i = 0; i < earlier->record_count; i++)
        pf_run_add_record(run, earlier->records[i]);
    run->earlier_records = run->record_count;
    run->earlier_iterations = earlier->latest.iterations;
    run->latest = earlier->latest;
    run->seconds = earlier->seconds;
}

/* If frames keep coming, the first engine keeps starting over, and must not hold the probe anew
 * each time. */
static void shorten_wait_for_probe(const pf_config *config, int64_t done) {
    pf_engine_config *first = config->engines.items;
    if (first->probe_update_start < first->numiter)
        first->probe_update_start = PF_MAX(first->probe_update_start - done, 0);
}

void pf_take_up_again(ptyforge *job) {
    if (!job->aside || !pf_check_all_ranks(&job->comm))
        return;
    pf_start_from_estimate(job->experiment, job->aside->estimate);
    follow_on(&job->run, &job->aside->run);
    shorten_wait_for_probe(job->config, job->run.earlier_iterations);
    if (pf_check_all_ranks(&job->comm))
        pf_drop_set_aside(job);
}

void pf_start_over(ptyforge *job) {
    pf_run *run = &job->run;
    shorten_wait_for_probe(job->config, run->iterations);
    run->earlier_records = run->record_count;
    run->earlier_iterations += run->iterations;
    run->engine_index = run->iteration = run->iterations = *run->lengths = 0;
    run->awaits_release = false;
}

void pf_drop_set_aside(ptyforge *job) {
    job->aside = NULL;
    pf_pool_clear(&job->aside_pool);
}

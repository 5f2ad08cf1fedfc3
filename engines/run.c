#include "engines/run.h"

#include <string.h>

static const pf_algorithm *algorithm_of(const pf_engine_config *config) {
    return config->kind == PF_ML ? &pf_ml_algorithm : &pf_projection_algorithm;
}

pf_needs pf_needs_of(const pf_config *config) {
    pf_needs needs = {0};
    for (int64_t i = 0; i < config->engines.count; i++) {
        const pf_engine_config *engine = pf_engine_config_at(config, i);
        algorithm_of(engine)->add_needs(engine, &needs);
    }
    return needs;
}

int64_t pf_run_length(const pf_config *config) {
    int64_t length = 0;
    for (int64_t i = 0; i < config->engines.count; i++)
        length += pf_engine_config_at(config, i)->numiter;
    return length;
}

bool pf_run_open(pf_run *run, const pf_config *config, pf_scan *scans) {
    pf_pool *pool = scans->pool;
    int64_t count = config->scans.count;
    bool records_frames = false;
    for (int64_t i = 0; i < config->engines.count; i++)
        records_frames |= pf_engine_config_at(config, i)->record_local_error;
    *run = (pf_run){
        .config = config,
        .pool = pool,
        .comm = scans->comm,
        .engines = PF_NEW(pool, pf_engine, count),
        .frame_errors = records_frames ? PF_NEW(pool, pf_frame_errors *, count) : NULL,
        .latest = {.engine = "None", .errors = {NAN, NAN, NAN}},
    };
    for (int64_t i = 0; i < count && pf_ok(pool->context); i++) {
        run->engines[i].scan = &scans[i];
        if (run->frame_errors)
            run->frame_errors[i] = PF_NEW(pool, pf_frame_errors, scans[i].model.frames);
    }
    return pf_ok(pool->context);
}

static void keep_record(pf_run *run) {
    if (run->record_count == run->record_capacity) {
        int64_t capacity = 2 * run->record_capacity + 256;
        pf_record *records = PF_NEW(run->pool, pf_record, capacity);
        if (!records)
            return;
        if (run->records)
            memcpy(records, run->records, (size_t)run->record_count * sizeof *records);
        run->records = records;
        run->record_capacity = capacity;
    }
    run->records[run->record_count++] = run->latest;
}

static bool is_finite(const pf_engine *engine) {
    pf_field object = engine->scan->object.value, probe = engine->scan->probe.value;
    double sum = pf_field_dot(object, object) + pf_field_dot(probe, probe);
    for (int error = 0; error < PF_ERRORS; error++)
        sum += engine->errors[error];
    return isfinite(sum);
}

static void copy_estimate(pf_scan *scan, bool back) {
    pf_unknown *unknowns[] = {&scan->object, &scan->probe};
    for (int i = 0; i < PF_COUNT(unknowns); i++)
        pf_field_copy(back ? unknowns[i]->value : unknowns[i]->before,
                      back ? unknowns[i]->before : unknowns[i]->value);
}

/* Errors are means over the frames of all scans. */
static void note_errors(pf_run *run) {
    double frames = 0;
    memset(run->latest.errors, 0, sizeof run->latest.errors);
    for (int64_t i = 0; i < run->config->scans.count; i++)
        frames += (double)run->engines[i].scan->geometry.frames;
    for (int64_t i = 0; i < run->config->scans.count; i++)
        for (int error = 0; error < PF_ERRORS; error++)
            run->latest.errors[error] += run->engines[i].errors[error] / frames;
    run->latest.seconds = run->group_seconds;
    run->group_seconds = 0;
    keep_record(run);
}

bool pf_run_step(pf_run *run) {
    const pf_engine_config *config = pf_engine_config_at(run->config, run->engine_index);
    const pf_algorithm *algorithm = algorithm_of(config);
    int64_t scans = run->config->scans.count;
    bool recorded = (run->iteration + 1) % config->numiter_contiguous == 0, finite = true;
    double started = pf_seconds();
    for (int64_t i = 0; i < scans; i++) {
        pf_engine *engine = &run->engines[i];
        if (run->iteration == 0) {
            *engine = (pf_engine){config, engine->scan};
            engine->frame_errors = config->record_local_error ? run->frame_errors[i] : NULL;
            algorithm->start(engine);
        }
        engine->iteration = run->iteration;
        engine->wants_errors = recorded;
        copy_estimate(engine->scan, false);
        algorithm->iterate(engine);
        finite &= is_finite(engine);
    }
    for (int64_t i = 0; !finite && i < scans; i++)
        copy_estimate(run->engines[i].scan, true);
    if (!finite)
        return !pf_ok(run->comm->context);

    double seconds = pf_seconds() - started;
    run->seconds += seconds;
    run->group_seconds += seconds;
    run->latest.engine = config->is.name;
    run->latest.numiter = config->numiter;
    run->latest.iteration = ++run->iteration;
    run->latest.iterations = ++run->iterations;
    if (recorded)
        note_errors(run);
    if (run->iteration == config->numiter) {
        run->engine_index++;
        run->iteration = 0;
    }
    return true;
}

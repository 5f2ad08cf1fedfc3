#include "engines/run_loop.h"

#include "core/analysis/flux_trend.h"
#include "core/analysis/grid_pattern.h"
#include "core/analysis/roughness.h"
#include "core/data/late_mask.h"
#include "core/model/arrangement.h"
#include "core/model/flux.h"
#include "core/model/inner_products.h"
#include "core/model/pipeline_shape.h"
#include "core/model/probe_shift.h"
#include "engines/position_refinement.h"
#include "engines/slice_refinement.h"

#include <string.h>

/* An error that rises by this share is no longer waited for, even if frames still move. */
#define RISING 0.01
enum { STALL_RECORDS = 10, FLUX_INTERVAL = 5 };

void pf_run_arrange(pf_run *run, int64_t index) {
    const pf_engine_config *config = pf_engine_config_at(run->config, index);
    pf_requirements *requirements = &run->experiment->requirements;
    requirements->may_add_background &= !config->ml.background;
    for (int i = 0; i < run->experiment->problem_count; i++) {
        pf_problem *problem = &run->experiment->problems[i];
        pf_arrangement wanted = pf_arrangement_for(run->config, index, problem);
        if (run->keeps_widest_margin) {
            wanted.subpixel = problem->requirements->arrangement.subpixel;
            wanted.max_shift_m = problem->requirements->arrangement.max_shift_m;
        }
        pf_rearrange(problem, &wanted);
        PF_EACH_MODEL (model, problem) {
            pf_shape_pipeline(model, model->pipeline.device,
                              model->pipeline.spec.background || config->ml.background);
            pf_mask_loaded_pixels(model->data, model->index, config->mask_pixels);
        }
    }
}

double pf_worst_misfit_to_noise(const pf_run *run) {
    double worst = NAN;
    for (int64_t i = 0; pf_run_is_finished(run) && i < run->config->scans.count; i++)
        worst = fmax(worst, pf_misfit_to_noise(run->fits[i]));
    return worst;
}

int64_t pf_run_length(const pf_config *config, int64_t first) {
    int64_t length = 0;
    for (int64_t i = first; i < config->engines.count; i++)
        length += pf_engine_config_at(config, i)->numiter;
    return length;
}

bool pf_run_open(pf_run *run, pf_experiment *experiment) {
    const pf_config *config = experiment->config;
    pf_pool *pool = experiment->pool;
    int state_count = 0;
    for (int64_t i = 0; i < config->engines.count; i++)
        state_count =
            PF_MAX(state_count, pf_algorithm_of(pf_engine_config_at(config, i))->state_count);
    int64_t engines = config->engines.count + (config->recipe.acts ? PF_MAX_ADDED_STAGES : 0);
    *run = (pf_run){
        .config = config,
        .experiment = experiment,
        .comm = experiment->comm,
        .engines = PF_NEW(pool, pf_engine, experiment->problem_count),
        .lengths = PF_NEW(pool, int64_t, engines),
        .ml_types = PF_NEW(pool, int, (engines * config->scans.count)),
        .fits = PF_NEW(pool, pf_fit, config->scans.count),
        .latest = {.engine = "None", .errors = {NAN, NAN, NAN}},
    };
    pf_open_recipe(&run->recipe, experiment);
    for (int i = 0; i < experiment->problem_count && pf_ok(pool->context); i++)
        run->engines[i] = (pf_engine){.problem = &experiment->problems[i],
                                      .state = PF_NEW(pool, double, state_count)};
    return pf_ok(pool->context);
}

void pf_run_add_record(pf_run *run, pf_record record) {
    if (run->record_count == run->record_capacity) {
        int64_t capacity = 2 * run->record_capacity + 256;
        pf_record *records = PF_NEW(run->experiment->pool, pf_record, capacity);
        if (!records)
            return;
        if (run->records)
            memcpy(records, run->records, (size_t)run->record_count * sizeof *records);
        run->records = records;
        run->record_capacity = capacity;
    }
    run->records[run->record_count++] = record;
}

static bool is_finite(const pf_engine *engine) {
    double sum = 0;
    pf_products batch = {0};
    PF_EACH_UNKNOWN (unknown, engine->problem, PF_OBJECTS | PF_PROBES)
        pf_add_inner_product(&batch, &sum, &unknown->value, &unknown->value);
    pf_finish_products(&batch);
    for (int error = 0; error < PF_ERRORS; error++)
        sum += engine->errors[error];
    return isfinite(sum);
}

/* Errors are means over the frames of all scans. */
static void note_errors(pf_run *run) {
    const pf_experiment *experiment = run->experiment;
    double frames = 0;
    memset(run->latest.errors, 0, sizeof run->latest.errors);
    for (int i = 0; i < experiment->scan_count; i++)
        frames += (double)experiment->datasets[i].arrived_frames;
    for (int i = 0; i < experiment->problem_count; i++)
        for (int error = 0; error < PF_ERRORS; error++)
            run->latest.errors[error] += run->engines[i].errors[error] / frames;
    run->latest.seconds = run->group_seconds;
    run->group_seconds = 0;
    pf_run_add_record(run, run->latest);
}

/* The error that an engine lowers: the first, but likelihood engines have only the second. */
static double main_error(const pf_record *record) {
    return record->errors[record->errors[PF_FOURIER_ERROR] == 0];
}

/* The share by which the last recorded errors lie below those before; NaN while there are too few.
 */
static double progress_of(const pf_run *run, const pf_engine_config *config) {
    double earlier = 0, later = 0;
    if (!run->engines->wants_errors || !pf_ok(run->comm->context) ||
        run->iteration / config->numiter_contiguous < 2L * STALL_RECORDS)
        return NAN;
    for (const pf_record *end = run->records + run->record_count, *at = end - STALL_RECORDS;
         at < end; at++) {
        earlier += main_error(at - STALL_RECORDS);
        later += main_error(at);
    }
    return earlier > 0 ? 1 - later / earlier : 0;
}

static int *ml_type_of(const pf_run *run, const pf_forward *model) {
    return &run->ml_types[run->engine_index * run->config->scans.count + model->index];
}

/* Tells a problem's engine where the run is. */
static pf_engine *engine_for(pf_run *run, int problem) {
    pf_engine *engine = &run->engines[problem];
    engine->config = pf_engine_config_at(run->config, run->engine_index);
    engine->iteration = run->iteration;
    engine->iterations = run->iterations;
    engine->noise_model =
        run->iteration ? *ml_type_of(run, engine->problem->models) : engine->config->ml_type;
    engine->wants_errors = (run->iteration + 1) % engine->config->numiter_contiguous == 0;
    return engine;
}

static void refresh(pf_engine *engine) {
    if (pf_algorithm_of(engine->config)->refresh)
        pf_algorithm_of(engine->config)->refresh(engine);
}

static void judge(pf_run *run) {
    for (int i = 0; i < run->experiment->problem_count; i++) {
        pf_engine last = {pf_engine_config_at(run->config, run->engine_index - 1),
                          &run->experiment->problems[i], .iterations = run->iterations};
        pf_report_slice_geometry(last.problem);
        pf_measure_fits(&last, run->fits);
        pf_give_verdict(&last, run->fits);
    }
}

void pf_run_refresh(pf_run *run) {
    if (pf_run_is_finished(run))
        judge(run);
    for (int i = 0; run->iteration > 0 && i < run->experiment->problem_count; i++)
        refresh(engine_for(run, i));
}

/* Why an engine cannot have its probes shifted; NULL if it can. */
static const char *obstacle_to_shifted_probes(const pf_engine *engine) {
    if (pf_requirements_of_engine(engine->config).single_frames)
        return "the engine takes one frame at a time";
    bool makes_trials = pf_refinement_acts(engine->config, engine->problem) &&
                        engine->config->refinement.method != PF_GRADIENT_METHOD;
    return makes_trials ? "positions are refined by trials" : NULL;
}

static void start_engine(pf_run *run, pf_engine *engine) {
    const pf_algorithm *algorithm = pf_algorithm_of(engine->config);
    memset(engine->state, 0, (size_t)algorithm->state_count * sizeof(double));
    memset(engine->errors, 0, sizeof engine->errors);
    pf_choose_what_shifts(engine->problem, obstacle_to_shifted_probes(engine));
    algorithm->start(engine);
    pf_start_refinement(engine);
    PF_EACH_MODEL (model, engine->problem)
        *ml_type_of(run, model) = (int)engine->noise_model;
}

/* Returns whether all is still finite. */
static bool iterate(pf_run *run, pf_engine *engine) {
    if (run->iteration > 0)
        pf_begin_lockstep(run->comm);
    PF_EACH_UNKNOWN (unknown, engine->problem, PF_ALL_ROLES)
        pf_remember_value(unknown);
    if (run->iteration == 0) {
        start_engine(run, engine);
        pf_check_all_ranks(run->comm); /* as one that has failed so far may have skipped ahead */
        pf_begin_lockstep(run->comm);
    }
    pf_algorithm_of(engine->config)->iterate(engine);
    bool finite = is_finite(engine);
    pf_end_lockstep(run->comm);
    return finite;
}

/* These unknowns are fitted in the same way whichever the engine is. */
static void refine_between_iterations(pf_engine *engine) {
    bool changed = pf_refine_positions(engine);
    changed |= pf_refine_slice_geometry(engine);
    if ((engine->iteration + 1) % FLUX_INTERVAL == 0)
        changed |= pf_refine_fluxes(engine->problem);
    if (changed)
        refresh(engine);
}

/* Of the estimates that give the same frames, takes the one that the engine's keys ask for. */
static void settle_ambiguities(const pf_engine_config *config, pf_problem *problem) {
    pf_likelihood floating = {PF_ML_ANSCOMBE, 1, true, config->ml.background};
    if (config->remove_flux_trend && config->ml.floating_intensities)
        pf_remove_flux_trend(problem, &floating);
    if (config->orthogonalize_probe)
        pf_orthogonalize_probes(problem);
    if (config->normalize_object)
        pf_normalize_object(problem);
}

static void end_engine(pf_run *run, const pf_engine_config *config) {
    if (run->iteration < config->numiter)
        pf_log(run->comm->context, PF_LOG_INFO, "%s stopped improving after %lld iterations",
               config->is.name, (long long)run->iteration);
    for (int i = 0; i < run->experiment->problem_count; i++)
        settle_ambiguities(config, &run->experiment->problems[i]);
    run->engine_index++;
    run->awaits_release = false;
    run->iteration = 0;
    if (pf_run_is_finished(run))
        judge(run);
}

/* Collective. The default recipe has its say here, and may replace the config's engines. */
static bool is_at_end(pf_run *run, const pf_engine_config *config) {
    pf_stage stage = {run->experiment, run->engines, run->fits, run->iteration,
                      progress_of(run, config)};
    bool is_slow = stage.progress <= fmax(config->stop_tolerance, PF_SLOW_PROGRESS);
    bool is_last = run->iteration == config->numiter;
    for (int i = 0; (is_slow || is_last) && i < run->experiment->problem_count; i++)
        stage.is_moving |= pf_scan_is_moving(&run->engines[i]);
    bool waits = stage.is_moving && stage.progress > -RISING;
    stage.has_ended = is_last || (stage.progress <= config->stop_tolerance && !waits);
    bool is_held = run->is_held && run->engine_index == 0 && run->config->engines.count > 1;
    run->awaits_release = is_held && (stage.has_ended || run->iteration + 1 == config->numiter);
    if (is_held && !is_last)
        return false;
    if (!run->config->recipe.acts || run->engine_index + 1 == run->config->engines.count)
        return stage.has_ended;
    double started = pf_seconds();
    bool ends = pf_review_stage(&run->recipe, &stage);
    run->seconds += pf_seconds() - started;
    return ends;
}

/* Collective: what an engine changes before its first iteration. */
static bool prepare_for_engine(pf_run *run, const pf_engine_config *config) {
    pf_experiment *experiment = run->experiment;
    if (run->engine_index > 0 || config->mask_pixels.count)
        pf_run_arrange(run, run->engine_index);
    for (int i = 0; config->remove_grid_pattern && i < experiment->problem_count; i++)
        if (!pf_remove_grid_pattern(&experiment->problems[i]) && pf_ok(run->comm->context))
            pf_log(run->comm->context, PF_LOG_NOTICE,
                   "%s: there is no grid pattern to remove, as this is not a single raster scan of "
                   "a plain object",
                   pf_label_of(experiment->problems[i].models));
    return pf_check_all_ranks(run->comm);
}

pf_step_outcome pf_run_step(pf_run *run) {
    const pf_engine_config *config = pf_engine_config_at(run->config, run->engine_index);
    pf_experiment *experiment = run->experiment;
    bool finite = true;
    double started = pf_seconds();
    if (run->iteration == 0 && !prepare_for_engine(run, config))
        return PF_STEPPED;
    for (int i = 0; i < experiment->problem_count; i++)
        finite &= iterate(run, engine_for(run, i));
    if (!finite) {
        for (int i = 0; i < experiment->unknown_count; i++)
            pf_restore_value(&experiment->unknowns[i]);
        /* After a failure, the values mean nothing, and it is the failure that counts. */
        return pf_ok(run->comm->context) ? PF_NOT_FINITE : PF_STEPPED;
    }
    for (int i = 0; i < experiment->problem_count; i++)
        refine_between_iterations(&run->engines[i]);

    double seconds = pf_seconds() - started;
    bool recorded = run->engines->wants_errors;
    run->seconds += seconds;
    run->group_seconds += seconds;
    run->latest.engine = config->is.name;
    run->latest.numiter = config->numiter;
    run->latest.iteration = run->lengths[run->engine_index] = ++run->iteration;
    run->latest.iterations = run->earlier_iterations + ++run->iterations;
    if (recorded)
        note_errors(run);
    if (is_at_end(run, config))
        end_engine(run, pf_engine_config_at(run->config, run->engine_index));
    return PF_STEPPED;
}

#include "api/load.h"

#include "api/checkpoint.h"
#include "api/choices.h"
#include "api/prepared.h"
#include "api/same_job.h"
#include "api/survey.h"
#include "base/stopwatch.h"
#include "core/data/bad_frames.h"
#include "core/data/ingest.h"
#include "core/model/arrangement.h"
#include "core/model/forward.h"
#include "core/start/start.h"
#include "params/recipe.h"

typedef struct {
    ptyforge *job;
    pf_opening opened;
} device_start;

static void open_device(void *user) {
    device_start *start = user;
    ptyforge *job = start->job;
    start->opened = pf_open_device(&job->comm, &job->load_pool, &job->config->device);
    if (start->opened.device && job->wrap_device)
        start->opened.device = job->wrap_device(start->opened.device);
    job->device = start->opened.device;
}

/* `first`, unless it is NULL, reads frames while the device starts. */
static bool plan_device(ptyforge *job, pf_ingestion *first, bool quietly) {
    const pf_config *config = job->config;
    if (quietly)
        job->context.log_level = PF_LOG_ERROR;
    device_start start = {.job = job};
    if (first)
        pf_read_during(first, open_device, &start);
    else
        open_device(&start);
    if (job->reserve && job->device && pf_ok(&job->context))
        pf_draw_on_reserve(job->reserve, job->device,
                           pf_wanted_device_bytes(job->experiment, job->device));
    pf_budget budget =
        pf_assign_device(&job->comm, &job->load_pool, &config->device, &start.opened);
    pf_set_inside(job, true);
    if (pf_ok(&job->context))
        pf_plan_memory(job->experiment, &budget, &job->memory);
    if (!pf_check_all_ranks(&job->comm))
        return false;
    pf_log(&job->context, PF_LOG_NOTICE, "%s",
           pf_describe_memory_plan(&job->load_pool, job->experiment, &budget, &job->memory));
    job->context.log_level = config->log_level;
    return true;
}

/* Returns whether it met bad frames. `first` is the first data set's ingestion, if that has begun.
 */
static bool ingest_all(pf_experiment *experiment, pf_pool *scratch, pf_ingestion *first) {
    bool met_bad_frames = false;
    for (int i = 0; i < experiment->scan_count && pf_check_all_ranks(experiment->comm); i++) {
        pf_dataset *data = &experiment->datasets[i];
        pf_ingestion *ingestion = i == 0 && first ? first : pf_begin_ingestion(data, scratch);
        if (pf_check_all_ranks(experiment->comm) && pf_ingest(ingestion))
            met_bad_frames |= pf_find_bad_frames(data);
        pf_pool_clear(scratch);
    }
    return met_bad_frames;
}

static void describe_model(const ptyforge *job, const pf_forward *model) {
    const pf_geometry *geometry = &model->geometry;
    pf_log(&job->context, PF_LOG_INFO,
           "%s: %lld frames of %d² with %s counts; object of %lld × %lld pixels of %s; %s",
           pf_label_of(model), (long long)geometry->frames, model->data->preprocessing.side,
           model->data->stream.compact ? "16-bit" : "float", (long long)geometry->grid->extent[0],
           (long long)geometry->grid->extent[1],
           pf_length_for(geometry, geometry->pixel_m[0], 4).text, pf_describe_kernels(model));
}

static void start_problems(ptyforge *job, const pf_start_inputs *inputs) {
    pf_experiment *experiment = job->experiment;
    const pf_engine_config *first = pf_engine_config_at(job->config, 0);
    pf_total_up_data(experiment);
    for (int i = 0; i < experiment->problem_count; i++) {
        pf_lay_out_frames(&experiment->problems[i], false);
        if (!pf_start_problem(&experiment->problems[i], inputs,
                              first->probe_update_start >= first->numiter))
            return;
    }
    for (int i = 0; i < experiment->scan_count; i++)
        describe_model(job, &experiment->models[i]);
}

/* Returns whether it met bad frames, and stopped short. */
static bool fill_device(ptyforge *job, bool quietly) {
    pf_experiment *experiment = job->experiment;
    pf_pool pool = {.context = &job->context}, scratch = pool;
    pf_dataset *first = experiment->datasets;
    pf_ingestion *early = pf_can_read_early(first) ? pf_begin_ingestion(first, &scratch) : NULL;
    bool met_bad_frames = false;
    pf_lap(&job->context, "surveying");
    if (plan_device(job, early, quietly)) {
        pf_lap(&job->context, "opening the device");
        const pf_start_inputs *inputs = pf_read_start_inputs(experiment, job->given_starts, &pool);
        pf_lap(&job->context, "reading the start");
        if (inputs)
            pf_allocate_experiment(experiment, job->device);
        pf_lap(&job->context, "allocating");
        met_bad_frames = ingest_all(experiment, &scratch, early);
        pf_lap(&job->context, "reading");
        if (pf_check_all_ranks(&job->comm) && !met_bad_frames)
            start_problems(job, inputs);
        pf_lap(&job->context, "starting the fields");
    }
    pf_pool_clear(&scratch);
    pf_pool_clear(&pool);
    return pf_check_all_ranks(&job->comm) && met_bad_frames;
}

/* Bad frames show only once all are read. They are rare, so it is then that loading starts over. It
 * does so quietly, as it has told of the device and the memory already. */
static void load(ptyforge *job, bool is_whole) {
    pf_experiment *experiment = job->experiment = pf_job_survey(job, &job->load_pool);
    for (bool again = false; pf_check_all_ranks(&job->comm) && fill_device(job, again);
         again = true) {
        pf_device_close(job->device);
        job->device = NULL;
        job->inside = false;
        pf_survey_without_bad_frames(experiment);
    }
    for (int i = 0; pf_ok(&job->context) && i < experiment->scan_count; i++)
        pf_put_choices(&job->pool, job->config->resolved, &experiment->datasets[i]);
    for (int i = 0; pf_ok(&job->context) && is_whole && !job->half && i < experiment->scan_count;
         i++)
        pf_save_prepared(job, &experiment->models[i]);
    if (pf_ok(&job->context) && job->config->recipe.acts)
        job->config = experiment->config = pf_amendable_copy(&job->load_pool, job->config);
    if (pf_ok(&job->context))
        pf_run_open(&job->run, experiment);
}

bool pf_load_sources(ptyforge *job, bool is_whole) {
    double started = pf_seconds();
    job->started = time(NULL);
    const char *checkpoint = is_whole ? pf_find_checkpoint(job) : NULL;
    if (checkpoint && pf_require_same_file(&job->comm, checkpoint))
        pf_adopt_choices(job, checkpoint);
    if (!pf_check_all_ranks(&job->comm))
        return false;
    load(job, is_whole);
    if (checkpoint && pf_check_all_ranks(&job->comm))
        pf_resume(job, checkpoint);
    pf_close_sources(job->experiment);
    job->loaded = pf_check_all_ranks(&job->comm);
    job->load_seconds = pf_seconds() - started;
    if (job->loaded)
        pf_log(&job->context, PF_LOG_INFO, "loaded in %.2f s", job->load_seconds);
    return job->loaded;
}

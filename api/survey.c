#include "api/survey.h"

#include "api/live/watch.h"
#include "api/same_job.h"
#include "base/stopwatch.h"
#include "core/calibration/calibration.h"
#include "core/data/bad_frames.h"
#include "core/data/half_split.h"
#include "core/data/inspect.h"
#include "core/data/loaders.h"
#include "core/parallel/cores.h"

static void open_dataset(ptyforge *job, pf_pool *pool, const pf_scan_config *scan,
                         pf_dataset *data) {
    pf_source *source = pf_open_source(
        &(pf_source_request){pool, scan, pf_scan_random(job->config, scan, PF_SIMULATION_STREAM),
                             pf_given_arrays(job, scan->is.label), pf_arrivals_of(job, scan)});
    pf_lap(&job->context, "opening the files");
    if (source && !pf_keeps_room(job, source))
        source->planned_frames = 0;
    source = pf_through_cache(&job->frame_cache, source, job->comm.node.ranks);
    pf_require_same_data(job, scan, source);
    pf_dataset_open(data, &job->comm, pool, scan, source, job->config->has_default_recipe);
    pf_calibrate(data, &job->pool, (pf_config *)job->config);
    if (job->half && pf_ok(&job->context))
        data->source = pf_half_of(data->source, job->half);
}

static void survey(pf_experiment *experiment) {
    if (!pf_survey_experiment(experiment))
        return;
    for (int i = 0; i < experiment->problem_count; i++) {
        pf_problem *problem = &experiment->problems[i];
        pf_plan_problem(experiment, problem, pf_arrangement_for(experiment->config, 0, problem));
    }
}

pf_experiment *pf_job_survey(ptyforge *job, pf_pool *pool) {
    const pf_config *config = job->config;
    if (!job->comm.node.threads)
        pf_share_cores(&job->comm);
    job->context.threads = job->comm.node.threads;
    pf_experiment *experiment =
        pf_new_experiment(&job->comm, pool, config, pf_requirements_of(config));
    for (int i = 0; i < config->scans.count && pf_check_all_ranks(&job->comm); i++)
        open_dataset(job, pool, pf_scan_config_at(config, i), &experiment->datasets[i]);
    if (pf_check_all_ranks(&job->comm))
        survey(experiment);
    return experiment;
}

void pf_survey_without_bad_frames(pf_experiment *experiment) {
    pf_context *context = experiment->comm->context;
    context->log_level = PF_LOG_ERROR; /* the first survey has said it all */
    for (int i = 0; i < experiment->scan_count; i++)
        pf_dataset_drop_bad_frames(&experiment->datasets[i]);
    survey(experiment);
    context->log_level = experiment->config->log_level;
}

bool pf_inspect_experiment(pf_experiment *experiment) {
    for (bool again = true; again;) {
        again = false;
        for (int i = 0; i < experiment->scan_count && pf_ok(experiment->comm->context); i++)
            again |= pf_inspect_frames(&experiment->datasets[i]) &&
                     pf_find_bad_frames(&experiment->datasets[i]);
        if (again)
            pf_survey_without_bad_frames(experiment);
    }
    if (pf_check_all_ranks(experiment->comm))
        pf_total_up_data(experiment);
    return pf_check_all_ranks(experiment->comm);
}

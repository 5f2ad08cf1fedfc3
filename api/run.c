/* Iterating a job, and the files that a run writes on the way. */
#include "api/outputs.h"

#include "api/autosave.h"
#include "api/checkpoint.h"
#include "api/claim.h"
#include "api/history.h"
#include "api/intake.h"
#include "api/live/preview.h"
#include "api/live/watch.h"
#include "api/rescue.h"
#include "api/results.h"
#include "api/validate.h"
#include "base/path.h"
#include "core/model/forward.h"
#include "params/json.h"

#include <string.h>
#include <unistd.h>

static void tell_progress(ptyforge *job) {
    const pf_record *latest = &job->run.latest;
    ptyforge_progress progress = {
        latest->engine,
        latest->iteration,
        job->run.iteration ? latest->numiter : latest->iteration, /* it may have ended early */
        latest->iterations,
        latest->iterations + ptyforge_iterations_left(job),
        {latest->errors[0], latest->errors[1], latest->errors[2]},
        job->run.seconds,
        job->config->log_level == PF_LOG_ERROR,
    };
    pf_set_inside(job, false);
    if (job->progress(&progress, job->progress_user))
        job->cancelled = true;
    pf_set_inside(job, true);
}

typedef enum { STEPPED, CANCELLED, STOPPED } step_outcome;

/* Collective: one iteration, after any autosave that is due. `saver` may be NULL.
 *
 * One meeting before it tells of failures, cancellations and autosaves, and lets the iteration run
 * in lockstep. A rank that fails late in an iteration meets the others there. A cancellation is
 * used up by the call that it stops. */
static step_outcome step(ptyforge *job, pf_autosaver *saver) {
    pf_comm *comm = &job->comm;
    if (saver)
        pf_defer_autosave_choice(saver);
    if (pf_take_cancellation(job))
        return CANCELLED;
    job->broken = comm->failure_agreed;
    if (saver)
        pf_autosave_if_due(saver);
    if (!pf_ok(&job->context))
        return STOPPED;
    job->diverged = job->diverged || pf_run_step(&job->run) == PF_NOT_FINITE;
    if (!pf_ok(&job->context) || job->diverged || job->run.iteration == 0)
        job->broken = !pf_check_all_ranks(comm);
    if (job->broken || job->diverged)
        return STOPPED;
    if (job->progress && comm->rank == 0)
        tell_progress(job);
    return STEPPED;
}

/* Collective, while a live scan goes on: lets new frames join, and does an iteration if there is
 * one to do. A preview gives no verdict, and one that diverges waits for more frames. */
static step_outcome follow(ptyforge *job) {
    if (!pf_keep_up(job))
        return pf_take_cancellation(job) ? CANCELLED : pf_ok(&job->context) ? STEPPED : STOPPED;
    int64_t before = job->run.iterations;
    job->context.log_level = PF_LOG_ERROR;
    step_outcome outcome = step(job, NULL);
    job->context.log_level = job->config->log_level;
    pf_lap(&job->context, "iterating");
    job->live->iterations += job->run.iterations - before;
    job->live->is_unsaved |= job->run.iterations > before;
    return outcome == STOPPED && pf_ok(&job->context) ? STEPPED : outcome;
}

static void fail_as_cancelled(ptyforge *job, const char *checkpoint) {
    pf_fail(&job->context, (pf_status)PTYFORGE_CANCELLED, "cancelled after %lld iterations%s%s",
            (long long)job->run.iterations, checkpoint ? "; resuming will go on from " : "",
            checkpoint ? checkpoint : "");
}

/* `whereabouts` ends the message. */
static void fail_as_diverged(ptyforge *job, const char *whereabouts) {
    const pf_run *run = &job->run;
    pf_fail(&job->context, PF_DIVERGED,
            "iteration %lld of the engine \"%s\" gave values that are not finite; the state before "
            "it %s",
            (long long)run->iteration + 1,
            pf_engine_config_at(job->config, run->engine_index)->is.label, whereabouts);
}

int64_t ptyforge_iterations_left(const ptyforge *job) {
    if (job->skipped)
        return 0;
    if (!job->config)
        return -1;
    if (job->given_frames != job->joined_frames) /* the engines will start over */
        return pf_run_length(job->config, 0);
    return pf_run_length(job->config, job->run.engine_index) - job->run.iteration +
           (pf_is_following(job) ? pf_run_length(job->first_config, 0) : 0);
}

ptyforge_status ptyforge_iterate(ptyforge *job, int64_t count) {
    if (!pf_begin_call(job) || job->skipped || !pf_job_load(job))
        return pf_end_call(job);
    step_outcome outcome = STEPPED;
    while (outcome == STEPPED && count > 0 && pf_is_following(job)) {
        int64_t before = job->live->iterations;
        outcome = follow(job);
        count -= job->live->iterations - before;
    }
    while (outcome == STEPPED && count-- > 0 && !pf_run_is_finished(&job->run))
        outcome = step(job, NULL);
    if (outcome == CANCELLED)
        fail_as_cancelled(job, NULL);
    if (outcome == STEPPED)
        job->broken = !pf_check_all_ranks(&job->comm);
    if (job->diverged && !pf_is_following(job))
        fail_as_diverged(job, "is kept");
    return pf_end_call(job);
}

/* After an engine that is not the last. */
static void write_intermediate_result(ptyforge *job, pf_pool *pool) {
    const pf_run *run = &job->run;
    const char *path =
        pf_planned_result_path(job, pool, run->engine_index - 1, run->latest.seconds);
    pf_attempt attempt;
    pf_begin_attempt(&attempt, job);
    if (!path)
        return;
    if (pf_attempt_result(&attempt, path, pf_result_kind(job->config)))
        pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", path);
    else
        pf_warn_of_attempt(&attempt, "this engine's result");
}

/* Returns NULL or, if the result could not be written, why and where the work is instead. */
static const char *write_last_result(ptyforge *job, pf_pool *pool) {
    const pf_run *run = &job->run;
    const char *path = job->result =
        job->diverged
            ? pf_result_path(job, &job->pool, &run->latest)
            : pf_planned_result_path(job, &job->pool, run->engine_index - 1, run->latest.seconds);
    if (!path)
        return NULL;
    pf_attempt attempt;
    pf_begin_attempt(&attempt, job);
    if (!pf_attempt_result_and_picture(&attempt, path, pf_result_kind(job->config),
                                       pf_picture_path(job, pool, path)))
        return pf_ok(&job->context) ? pf_rescue_result(&attempt, pool, path) : NULL;
    pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", path);
    return NULL;
}

static void write_benchmark(ptyforge *job, pf_pool *pool) {
    const char *path = pf_benchmark_path(job, pool);
    if (!path)
        return;
    /* Engines are set up as part of their first iteration. */
    pf_value *seconds = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_number(pool, seconds, "data_load", PF_REAL, job->load_seconds);
    pf_put_number(pool, seconds, "engine_init", PF_REAL, 0);
    pf_put_number(pool, seconds, "engine_prepare", PF_REAL, 0);
    pf_put_number(pool, seconds, "engine_iterate", PF_REAL, job->run.seconds);
    pf_put_number(pool, seconds, "engine_finalize", PF_REAL, job->save_seconds);
    const char *text = pf_json_print(pool, seconds, true);
    pf_attempt attempt;
    pf_begin_attempt(&attempt, job);
    if (job->comm.rank == 0 && pf_ok(&job->context))
        pf_write_file(&attempt.pool, path, text, strlen(text));
    if (!pf_end_attempt(&attempt))
        pf_warn_of_attempt(&attempt, "the benchmark");
}

static void leave_summary(ptyforge *job, pf_pool *pool) {
    static const char *const names[] = {"exchanged", "uploaded", "downloaded"};
    double moved[] = {(double)job->comm.bytes_sent, 0, 0};
    for (int64_t i = 0; i < job->config->scans.count; i++) {
        moved[1] += (double)job->experiment->datasets[i].stream.bytes_uploaded;
        moved[2] += (double)job->experiment->datasets[i].stream.bytes_downloaded;
    }
    pf_all_reduce(&job->comm, moved, PF_COUNT(moved));
    pf_value *summary = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_text(pool, summary, "result", job->result);
    pf_put_number(pool, summary, "skipped", PF_BOOL, false);
    pf_put_text(pool, summary, "device", job->device->name);
    pf_put_text(pool, summary, "kernels", pf_describe_kernels(job->experiment->models));
    pf_put_number(pool, summary, "ranks", PF_INTEGER, job->comm.size);
    pf_put_number(pool, summary, "collectives", PF_INTEGER, (double)job->comm.collectives);
    pf_put_number(pool, summary, "iterations", PF_INTEGER, (double)job->run.iterations);
    pf_put_reals(pool, summary, "errors", job->run.latest.errors, PF_ERRORS);
    pf_put_history(job, pool, summary);
    pf_log_position_fit(job, summary);
    pf_put_live_report(job, pool, summary);
    pf_value *seconds = pf_put(pool, summary, "seconds", PF_TREE);
    pf_put_number(pool, seconds, "loading", PF_REAL, job->load_seconds);
    pf_put_number(pool, seconds, "iterating", PF_REAL, job->run.seconds);
    pf_put_number(pool, seconds, "saving", PF_REAL, job->save_seconds);
    pf_value *bytes = pf_put(pool, summary, "bytes", PF_TREE);
    pf_put_number(pool, bytes, "device_planned", PF_INTEGER, (double)pf_device_total(&job->memory));
    pf_put_number(pool, bytes, "device_peak", PF_INTEGER, (double)job->device->peak);
    for (int i = 0; i < PF_COUNT(names); i++)
        pf_put_number(pool, bytes, names[i], PF_INTEGER, moved[i]);
    pf_leave_json(job, summary);
    pf_log(&job->context, PF_LOG_INFO, "%lld iterations in %.3f s", (long long)job->run.iterations,
           job->run.seconds);
}

static void stop_with_checkpoint(ptyforge *job, pf_pool *pool, const char *checkpoint) {
    pf_attempt attempt;
    pf_begin_attempt(&attempt, job);
    if (!checkpoint || pf_attempt_checkpoint(&attempt, checkpoint)) {
        fail_as_cancelled(job, checkpoint);
    } else if (pf_ok(&job->context)) {
        const char *outcome = pf_rescue_checkpoint(&attempt, pool, checkpoint);
        pf_fail(&job->context, PF_NO_RESOURCE, "cancelled after %lld iterations, but %s",
                (long long)job->run.iterations, outcome);
    }
}

static void follow_to_end(ptyforge *job) {
    pf_previews previews = {job};
    while (pf_is_following(job) && pf_ok(&job->context))
        if (follow(job) == CANCELLED)
            pf_stop_with_preview(&previews);
        else if (pf_is_following(job))
            pf_refresh_preview(&previews);
    pf_finish_preview(&previews);
}

static void iterate_to_end(ptyforge *job, pf_pool *pool) {
    const pf_run *run = &job->run;
    const char *checkpoint = pf_checkpoint_path(job, pool);
    if (checkpoint && !job->resumes && run->iterations == 0 && access(checkpoint, F_OK) == 0)
        pf_log(&job->context, PF_LOG_WARNING, "starting anew; --resume would go on from %s",
               checkpoint);
    for (pf_autosaver saver = {job}; !pf_run_is_finished(run);) {
        step_outcome outcome = step(job, &saver);
        if (outcome == CANCELLED)
            stop_with_checkpoint(job, pool, checkpoint);
        if (outcome != STEPPED)
            return;
        bool engine_has_ended = run->iteration == 0 && !pf_run_is_finished(run);
        if (engine_has_ended && !job->config->recipe.acts)
            write_intermediate_result(job, pool);
    }
}

static void finish(ptyforge *job, pf_pool *pool) {
    const char *trouble = write_last_result(job, pool);
    if (job->diverged && trouble)
        fail_as_diverged(job, pf_format(pool, "is not in the result: %s", trouble));
    else if (job->diverged)
        fail_as_diverged(job,
                         job->result ? pf_format(pool, "is kept in %s", job->result) : "is kept");
    else if (trouble)
        pf_fail(&job->context, PF_NO_RESOURCE, "%s", trouble);
    if (!pf_ok(&job->context))
        return;
    pf_remove_checkpoint(job);
    write_benchmark(job, pool);
    leave_summary(job, pool);
}

/* Returns whether there is a loaded job to iterate. */
static bool get_ready(ptyforge *job, pf_pool *pool, pf_claim *claim) {
    if (!pf_job_validate(job) || !pf_claim_result(claim, pool, false) || pf_skip_if_finished(job) ||
        !pf_check_outputs(job))
        return false;
    if (pf_final_result_path(job, pool))
        pf_stamp_files(job);
    /* Folders are made only for a job that has loaded, and only then can arrays be compared. */
    return pf_check_all_ranks(&job->comm) && pf_job_load(job) &&
           pf_claim_result(claim, pool, true) && !(job->given_frames && pf_skip_if_finished(job));
}

ptyforge_status ptyforge_run(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    pf_claim claim = {job};
    if (pf_begin_call(job) && get_ready(job, &pool, &claim)) {
        follow_to_end(job);
        if (pf_ok(&job->context))
            iterate_to_end(job, &pool);
        if (pf_ok(&job->context))
            finish(job, &pool);
    }
    pf_release_claim(&claim);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

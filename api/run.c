/* Iterating a job, and the files that a run writes on the way. */
#include "api/outputs.h"

#include "api/autosave.h"
#include "api/checkpoint.h"
#include "api/history.h"
#include "base/path.h"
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

/* Returns whether the job may go on. */
static bool step(ptyforge *job) {
    job->diverged = job->diverged || !pf_run_step(&job->run);
    job->broken = !pf_agree(&job->comm);
    if (job->broken || job->diverged)
        return false;
    if (job->progress && job->comm.rank == 0)
        tell_progress(job);
    return true;
}

/* Collective. A cancellation is used up by the call that it stops. */
static bool take_cancellation(ptyforge *job) {
    return pf_most(&job->comm, atomic_exchange(&job->cancelled, false)) > 0;
}

static void fail_as_cancelled(ptyforge *job, const char *checkpoint) {
    pf_fail(&job->context, (pf_status)PTYFORGE_CANCELLED, "cancelled after %lld iterations%s%s",
            (long long)job->run.iterations, checkpoint ? "; resuming will go on from " : "",
            checkpoint ? checkpoint : "");
}

static void fail_as_diverged(ptyforge *job, const char *path) {
    const pf_run *run = &job->run;
    pf_fail(
        &job->context, PF_DIVERGED,
        "iteration %lld of the engine \"%s\" gave values that are not finite; the state before it "
        "is kept%s%s",
        (long long)run->iteration + 1,
        pf_engine_config_at(job->config, run->engine_index)->is.label, path ? " in " : "",
        path ? path : "");
}

int64_t ptyforge_iterations_left(const ptyforge *job) {
    return job->config ? pf_run_length(job->config, job->run.engine_index) - job->run.iteration
                       : -1;
}

ptyforge_status ptyforge_iterate(ptyforge *job, int64_t count) {
    if (!pf_begin_call(job) || !pf_job_load(job))
        return pf_end_call(job);
    while (count-- > 0 && !pf_run_is_finished(&job->run)) {
        if (take_cancellation(job))
            fail_as_cancelled(job, NULL);
        if (!pf_ok(&job->context) || !step(job))
            break;
    }
    if (job->diverged)
        fail_as_diverged(job, NULL);
    return pf_end_call(job);
}

static void write_result(ptyforge *job) {
    const pf_run *run = &job->run;
    const char *path = job->result =
        job->diverged
            ? pf_result_path(job, &job->pool, &run->latest)
            : pf_planned_result_path(job, &job->pool, run->engine_index - 1, run->latest.seconds);
    bool last = pf_run_is_finished(run) || job->diverged;
    if (path && pf_job_write(job, path, pf_result_kind(job->config),
                             last ? pf_picture_path(job, &job->pool, path) : NULL))
        pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", path);
}

static void write_benchmark(ptyforge *job, pf_pool *pool) {
    const char *path = pf_benchmark_path(job, pool);
    if (!path || job->comm.rank != 0)
        return;
    /* Engines are set up as part of their first iteration. */
    pf_value *seconds = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_number(pool, seconds, "data_load", PF_REAL, job->load_seconds);
    pf_put_number(pool, seconds, "engine_init", PF_REAL, 0);
    pf_put_number(pool, seconds, "engine_prepare", PF_REAL, 0);
    pf_put_number(pool, seconds, "engine_iterate", PF_REAL, job->run.seconds);
    pf_put_number(pool, seconds, "engine_finalize", PF_REAL, job->save_seconds);
    const char *text = pf_json_print(pool, seconds, true);
    pf_write_file(pool, path, text, strlen(text));
}

static void leave_summary(ptyforge *job, pf_pool *pool) {
    static const char *const names[] = {"exchanged", "uploaded", "downloaded"};
    double moved[] = {(double)job->comm.bytes_sent, 0, 0};
    for (int64_t i = 0; i < job->config->scans.count; i++) {
        moved[1] += (double)job->scans[i].stream.bytes_uploaded;
        moved[2] += (double)job->scans[i].stream.bytes_downloaded;
    }
    pf_sum(&job->comm, moved, PF_COUNT(moved));
    pf_value *summary = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_text(pool, summary, "result", job->result);
    pf_put_text(pool, summary, "device", job->device->name);
    pf_put_text(pool, summary, "kernels", job->device->backend->describe_plan(job->scans->plan));
    pf_put_number(pool, summary, "ranks", PF_INTEGER, job->comm.size);
    pf_put_number(pool, summary, "iterations", PF_INTEGER, (double)job->run.iterations);
    pf_put_reals(pool, summary, "errors", job->run.latest.errors, PF_ERRORS);
    pf_put_history(job, pool, summary);
    pf_log_position_fit(job, summary);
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

static void run_to_end(ptyforge *job, pf_pool *pool) {
    const pf_run *run = &job->run;
    const char *checkpoint = pf_checkpoint_path(job, pool);
    if (checkpoint && !job->resumes && run->iterations == 0 && access(checkpoint, F_OK) == 0)
        pf_log(&job->context, PF_LOG_WARNING, "starting anew; --resume would go on from %s",
               checkpoint);
    if (pf_run_is_finished(run))
        write_result(job);
    for (pf_autosaver saver = {job}; !pf_run_is_finished(run);) {
        if (take_cancellation(job)) {
            if (!checkpoint || pf_write_checkpoint(job, checkpoint))
                fail_as_cancelled(job, checkpoint);
            return;
        }
        pf_autosave_if_due(&saver);
        if (!pf_ok(&job->context) || !step(job))
            break;
        if (run->iteration == 0) /* an engine has just ended */
            write_result(job);
    }
    if (job->diverged && pf_ok(&job->context)) {
        write_result(job);
        fail_as_diverged(job, job->result);
    }
    if (!pf_ok(&job->context))
        return;
    pf_remove_checkpoint(job);
    write_benchmark(job, pool);
    leave_summary(job, pool);
}

ptyforge_status ptyforge_run(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    if (pf_begin_call(job) && pf_job_validate(job) && pf_check_outputs(job) && pf_job_load(job))
        run_to_end(job, &pool);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

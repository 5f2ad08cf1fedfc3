/* The life of a handle, and what can be set on it. */
#include "api/job.h"

#include "base/process.h"
#include "params/dotted.h"

#include <stdlib.h>

_Static_assert((int)PTYFORGE_FLOAT64 == PF_FLOAT64 && (int)PTYFORGE_DEBUG == PF_LOG_DEBUG &&
                   (int)PTYFORGE_DIVERGED == PF_DIVERGED,
               "the public enumerations follow the inner ones");

const char *ptyforge_version(void) {
    return PF_VERSION;
}

static void pass_line_on(int level, const char *line, void *user) {
    ptyforge *job = user;
    bool inside = job->inside;
    if (!job->log || job->comm.rank != 0 ||
        !pf_passes_filter(job->log_filter, job->noted_lines, &job->pool, level, line))
        return;
    pf_set_inside(job, false);
    job->log(level, line, job->log_user);
    pf_set_inside(job, inside);
}

ptyforge *ptyforge_create(const char *config_json) {
    ptyforge *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    pf_guard_forks();
    job->context = (pf_context){
        .log = pass_line_on, .log_user = job, .log_level = PF_LOG_NOTICE, .threads = 1};
    job->pool = job->load_pool = job->growth_pool = job->aside_pool = job->report_pool =
        job->frame_cache.pool = (pf_pool){.context = &job->context};
    for (int i = 0; i < PF_COUNT(job->array_pools); i++)
        job->array_pools[i] = (pf_pool){.context = &job->context};
    pf_comm_open(&job->comm, &job->context, NULL);
    job->config_text = pf_format(&job->pool, "%s", config_json ? config_json : "{}");
    job->overrides = pf_put(&job->pool, NULL, NULL, PF_TREE);
    job->noted_lines = pf_put(&job->pool, NULL, NULL, PF_LIST);
    if (pf_ok(&job->context))
        return job;
    ptyforge_destroy(job);
    return NULL;
}

void ptyforge_destroy(ptyforge *job) {
    if (!job)
        return;
    pf_close_sources(job->experiment);
    pf_set_inside(job, true);
    if (job->device)
        pf_device_close(job->device);
    pf_close_reserve(job->reserve);
    pf_comm_close(&job->comm);
    for (int i = 0; i < PF_COUNT(job->array_pools); i++)
        pf_pool_clear(&job->array_pools[i]);
    pf_pool_clear(&job->report_pool);
    pf_clear_frame_cache(&job->frame_cache);
    pf_pool_clear(&job->aside_pool);
    pf_pool_clear(&job->growth_pool);
    pf_pool_clear(&job->load_pool);
    pf_pool_clear(&job->pool);
    pf_forget_failure(&job->context);
    free(job);
}

const char *ptyforge_last_error(const ptyforge *job) {
    return job ? pf_failure_message(&job->context) : "out of host memory";
}

ptyforge_status ptyforge_set(ptyforge *job, const char *key, const char *json) {
    if (pf_begin_setting(job, key && json))
        pf_put_text(&job->pool, job->overrides, key, json);
    return (ptyforge_status)job->context.status;
}

ptyforge_status ptyforge_set_output(ptyforge *job, const char *path) {
    if (pf_begin_setting(job, path && *path))
        job->output = pf_format(&job->pool, "%s", path);
    return (ptyforge_status)job->context.status;
}

ptyforge_status ptyforge_set_resume(ptyforge *job, int resume) {
    if (pf_begin_setting(job, true))
        job->resumes = resume;
    return (ptyforge_status)job->context.status;
}

ptyforge_status ptyforge_set_frames(ptyforge *job, const char *label, const void *counts,
                                    ptyforge_type type, int64_t frames, int64_t rows,
                                    int64_t columns, const double *positions_m,
                                    const uint8_t *mask) {
    bool complete = label && counts && positions_m && (unsigned)type <= PTYFORGE_FLOAT64 &&
                    frames > 0 && rows > 0 && columns > 0;
    pf_given_frames *given =
        pf_begin_setting(job, complete) ? PF_NEW(&job->pool, pf_given_frames, 1) : NULL;
    if (!given)
        return (ptyforge_status)job->context.status;
    *given = (pf_given_frames){
        job->given_frames,
        pf_format(&job->pool, "%s", label),
        {counts, (pf_pixel_type)type, frames, {rows, columns}, positions_m, mask}};
    job->given_frames = given;
    pf_put_text(&job->pool, job->overrides,
                pf_format(&job->pool, "scans.%s.data.name", pf_escape_dots(&job->pool, label)),
                "Arrays");
    return (ptyforge_status)job->context.status;
}

/* The rank that notices a stall tells of it, as rank 0 may be the one that has stalled. */
static void warn_of_stall(const char *line, void *user) {
    const ptyforge *job = user;
    if (job->log && job->context.log_level >= PF_LOG_WARNING)
        job->log(PTYFORGE_WARNING, line, job->log_user);
}

ptyforge_status ptyforge_set_communicator(ptyforge *job, const void *mpi_comm) {
    if (pf_begin_setting(job, true)) {
        pf_comm_close(&job->comm);
        pf_comm_open(&job->comm, &job->context, mpi_comm);
        pf_comm_watch(&job->comm, warn_of_stall, job);
    }
    return (ptyforge_status)job->context.status;
}

void ptyforge_set_log(ptyforge *job, ptyforge_log_callback *callback, void *user) {
    job->log = callback;
    job->log_user = user;
}

void ptyforge_set_progress(ptyforge *job, ptyforge_progress_callback *callback, void *user) {
    job->progress = callback;
    job->progress_user = user;
}

void ptyforge_cancel(ptyforge *job) {
    job->cancelled = true;
}

const char *ptyforge_report(const ptyforge *job) {
    return job->report && job->comm.rank == 0 ? job->report : "";
}

const void *ptyforge_mpi_start(void) {
    return pf_mpi_start();
}

int ptyforge_mpi_rank(void) {
    return pf_mpi_world_rank();
}

void ptyforge_mpi_stop(void) {
    pf_mpi_stop();
}

void ptyforge_release_gpus(void) {
    pf_gpu_reset_contexts();
}

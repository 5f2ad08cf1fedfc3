#include "api/checkpoint.h"

#include "api/outputs.h"
#include "api/state.h"
#include "base/limits.h"
#include "base/path.h"
#include "core/funnel.h"
#include "params/compare.h"
#include "params/json.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Always the same name, so that what a killed job leaves does not pile up. */
static const char *draft_of(pf_pool *pool, const char *path) {
    return pf_format(pool, "%s.part", path);
}

static void write_at(void *file, int64_t place, void *data, int64_t bytes) {
    pf_sections_move(file, place, data, bytes);
}

static void append_state(ptyforge *job, pf_pool *pool, const char *draft, const char *path) {
    pf_sections file;
    pf_funnel funnel = pf_open_funnel(&job->comm, pool, write_at, &file);
    if (job->comm.rank == 0)
        pf_sections_append(&file, pool, draft, path);
    else
        file = (pf_sections){pool, path, -1, true, .send = pf_funnel_put, .user = &funnel};
    pf_broadcast(&job->comm, &file.end, sizeof file.end);
    char *settings = (char *)pf_json_print(pool, job->config->resolved, false);
    int64_t length = (int64_t)strlen(settings), place = pf_section(&file, "settings", length);
    if (file.leads)
        pf_sections_move(&file, place, settings, length);
    pf_move_state(job, &file);
    pf_drain_funnel(&funnel);
    pf_sections_close(&file);
}

bool pf_write_checkpoint(ptyforge *job, const char *path) {
    pf_pool pool = {.context = &job->context};
    const char *draft = draft_of(&pool, path);
    if (pf_job_write(job, draft, "dump", NULL)) {
        double started = pf_seconds();
        append_state(job, &pool, draft, path);
        pf_agree(&job->comm);
        if (job->comm.rank == 0)
            pf_end_output(&job->context, draft, path, NULL);
        job->save_seconds += pf_seconds() - started;
    } else if (job->comm.rank == 0) {
        unlink(draft);
    }
    pf_pool_clear(&pool);
    return pf_agree(&job->comm);
}

void pf_remove_checkpoint(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    const char *path = job->comm.rank == 0 ? pf_checkpoint_path(job, &pool) : NULL;
    if (path && pf_ok(&job->context)) {
        unlink(path);
        unlink(draft_of(&pool, path));
    }
    pf_pool_clear(&pool);
}

bool pf_checkpoint_fits(ptyforge *job, const char *path) {
    pf_pool pool = {.context = &job->context};
    struct statvfs disk;
    bool fits = job->comm.rank != 0 || statvfs(pf_folder_of(&pool, path), &disk) != 0 ||
                (double)disk.f_bavail * (double)disk.f_frsize >= pf_state_bytes(job);
    pf_broadcast(&job->comm, &fits, sizeof fits);
    pf_pool_clear(&pool);
    return fits;
}

static void refuse_other_settings(ptyforge *job, pf_pool *pool, const char *path) {
    pf_sections file;
    pf_sections_open(&file, pool, path);
    int64_t length = PF_MIN(pf_section_size(&file, "settings"), PF_LARGEST_CONFIG);
    char *settings = PF_NEW(pool, char, length + 1);
    pf_sections_move(&file, pf_section(&file, "settings", length), settings, length);
    const char *differences =
        pf_sections_close(&file) ? pf_config_differences(pool, settings, job->config) : "";
    if (*differences)
        pf_fail(&job->context, PF_BAD_CONFIG,
                "cannot resume from %s: it was made with other settings: %s", path, differences);
}

const char *pf_find_checkpoint(ptyforge *job) {
    if (!job->resumes)
        return NULL;
    pf_pool pool = {.context = &job->context};
    const char *path = pf_checkpoint_path(job, &job->pool);
    bool found = path && job->comm.rank == 0 && access(path, F_OK) == 0;
    if (!path)
        pf_fail(&job->context, PF_BAD_CONFIG,
                "a checkpoint lies beside the result, so resuming needs an output or io.rfile");
    else if (found)
        refuse_other_settings(job, &pool, path);
    else
        pf_log(&job->context, PF_LOG_NOTICE, "there is no %s; starting at iteration 0", path);
    pf_broadcast(&job->comm, &found, sizeof found);
    pf_pool_clear(&pool);
    return found ? path : NULL;
}

void pf_resume(ptyforge *job, const char *path) {
    pf_pool pool = {.context = &job->context};
    pf_sections file;
    pf_sections_open(&file, &pool, path);
    pf_move_state(job, &file);
    pf_sections_close(&file);
    pf_pool_clear(&pool);
    if (!pf_agree(&job->comm))
        return;
    job->resumed_from = job->run.iterations;
    pf_log(&job->context, PF_LOG_NOTICE, "resuming at iteration %lld, from %s",
           (long long)job->resumed_from, path);
    pf_run_refresh(&job->run);
}

static double modified_at(const char *path) {
    struct stat status;
    return stat(path, &status) == 0
               ? (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec
               : NAN;
}

const char *pf_finished_result(ptyforge *job, pf_pool *pool) {
    const char *path = pf_planned_result_path(job, pool, job->config->engines.count - 1, 0);
    if (!path || isnan(modified_at(path)))
        return NULL;
    PF_EACH (input, job->config->inputs)
        if (modified_at(input->text) > modified_at(path))
            return NULL;
    /* A file that cannot be read is not finished, and no failure. */
    pf_context quiet = {0};
    pf_pool scratch = {.context = &quiet};
    const char *settings = pf_ptyr_read_finished_config(&scratch, path);
    bool same =
        settings && !*pf_config_differences(&scratch, settings, job->config) && pf_ok(&quiet);
    pf_pool_clear(&scratch);
    pf_forget_failure(&quiet);
    return same ? path : NULL;
}

/* A job that is made from a data file in place of a config.
 *
 * It starts with the config that `init` drafts, which is enough to validate the overrides and to
 * name the outputs. The first call that needs the data then studies the scan as `init` does. The
 * frames that the study reads stay in the job's cache until they have been loaded. */
#include "api/outputs.h"

#include "api/commands/init.h"
#include "api/validate.h"
#include "base/path.h"
#include "base/text.h"
#include "core/parallel/cores.h"
#include "core/resources/warm_up.h"
#include "io/formats/table.h"
#include "params/config_file.h"
#include "params/json.h"

#include <string.h>

typedef struct pf_data_file {
    const char *path;
    int64_t studied_overrides; /* how many the job had at its last study; -1 before the first */
    bool is_studying;
    pf_value *said;                                       /* the lines that studies have logged */
    void (*log)(int level, const char *line, void *user); /* the handle's own */
} data_file;

/* Loading meets the same faults in the data as the study did, and must not tell of them again. */
static void log_once(int level, const char *line, void *user) {
    ptyforge *job = user;
    data_file *file = job->data_file;
    bool is_new = true;
#pragma omp critical(pf_log_once)
    {
        PF_EACH (said, file->said)
            is_new &= strcmp(said->text, line) != 0;
        if (is_new && file->is_studying)
            pf_put_text(&job->pool, file->said, NULL, line);
    }
    if (is_new)
        file->log(level, line, job);
}

static pf_value *draft_config(ptyforge *job, pf_pool *pool) {
    const char *name = pf_base_name(job->data_file->path), *dot = strrchr(name, '.');
    pf_value *draft = pf_draft_config(job, pool, job->data_file->path);
    pf_put_text(pool, draft, "run",
                dot && dot > name ? pf_format(pool, "%.*s", (int)(dot - name), name) : name);
    return draft;
}

/* Rank 0 does this on its own. Returns the config as text, or "" after a failure. */
static const char *study_alone(ptyforge *job, pf_pool *pool) {
    pf_comm ranks = job->comm;
    pf_comm_open(&job->comm, &job->context, NULL);
    job->comm.node = ranks.node;
    job->data_file->is_studying = true;
    pf_clear_frame_cache(&job->frame_cache);
    pf_value *draft = draft_config(job, pool);
    pf_warm_up warm_up;
    pf_begin_warm_up(&warm_up, &job->comm, &job->config->device);
    bool done = pf_ok(&job->context) && pf_study_scan(job, pool, draft);
    pf_end_warm_up(&warm_up);
    job->data_file->is_studying = false;
    job->comm = ranks;
    return done ? pf_json_print(pool, draft, false) : "";
}

static const char *broadcast_text(ptyforge *job, const char *text) {
    int64_t length = (int64_t)strlen(text);
    pf_broadcast(&job->comm, &length, sizeof length);
    char *copy = PF_NEW(&job->pool, char, length + 1);
    if (copy && job->comm.rank == 0)
        memcpy(copy, text, (size_t)length);
    pf_broadcast(&job->comm, copy, length);
    return pf_check_all_ranks(&job->comm) ? copy : NULL;
}

/* Collective. The study depends on the overrides, so it is repeated if a rank has gained one. */
static bool complete_config(ptyforge *job) {
    data_file *file = job->data_file;
    if (file->is_studying || job->experiment ||
        !(pf_all_reduce_max(&job->comm, file->studied_overrides != job->overrides->count) > 0))
        return pf_ok(&job->context);
    pf_pool pool = {.context = &job->context};
    const char *draft = job->config_text;
    if (!job->comm.node.threads)
        pf_share_cores(&job->comm);
    bool studies =
        job->comm.rank == 0 && (!job->output || pf_check_output(job, &pool, job->output));
    const char *studied = broadcast_text(job, studies ? study_alone(job, &pool) : "");
    pf_pool_clear(&pool);
    job->config = NULL;
    job->config_text = studied ? studied : draft;
    file->studied_overrides = studied ? job->overrides->count : -1;
    return studied && pf_validate_config(job);
}

static bool names_data(ptyforge *job, const char *path) {
    return !pf_ends_with(path, ".json") && !pf_names_yaml(path) &&
           pf_is_data_file(&job->pool, path);
}

ptyforge *ptyforge_create_from_file(const char *path) {
    ptyforge *job = ptyforge_create(NULL);
    if (!job || !path)
        return job;
    path = pf_format(&job->pool, "%s", path);
    data_file *file = names_data(job, path) ? PF_NEW(&job->pool, data_file, 1) : NULL;
    if (file) {
        *file =
            (data_file){path, -1, false, pf_put(&job->pool, NULL, NULL, PF_LIST), job->context.log};
        job->data_file = file;
        job->complete_config = complete_config;
        job->context.log = log_once;
        job->config_text = pf_json_print(&job->pool, draft_config(job, &job->pool), false);
    } else {
        job->config_path = path;
    }
    if (pf_ok(&job->context))
        return job;
    ptyforge_destroy(job);
    return NULL;
}

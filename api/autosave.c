#include "api/autosave.h"

#include "api/checkpoint.h"
#include "api/outputs.h"
#include "api/state.h"
#include "base/text.h"

/* Checkpoints by the clock take at most one part in so many of the time between them. */
#define PATIENCE 25
#define SLOW_DISK_BYTES_PER_SECOND 200e6
/* One of up to this size also goes with every dump. */
#define SMALL_BYTES 64e6

static bool is_checkpoint_due(const pf_autosaver *saver, bool dumps) {
    double bytes = pf_state_bytes(saver->job), waited = pf_seconds() - saver->checkpointed_at;
    double cost = saver->seconds_per_byte > 0 ? saver->seconds_per_byte * bytes
                                              : bytes / SLOW_DISK_BYTES_PER_SECOND;
    return (dumps && bytes <= SMALL_BYTES && saver->job->run.iterations > 0) ||
           waited >= fmax(saver->job->config->io.autosave.seconds, PATIENCE * cost);
}

static void write_checkpoint(pf_autosaver *saver, const char *path) {
    ptyforge *job = saver->job;
    double started = pf_seconds(), bytes = pf_state_bytes(job);
    if (!pf_checkpoint_fits(job, path)) {
        if (!saver->warned)
            pf_log(&job->context, PF_LOG_WARNING,
                   "the disk has no room for a checkpoint of %s at %s; going on without",
                   pf_bytes(bytes).text, path);
        saver->warned = true;
    } else if (pf_write_checkpoint(job, path)) {
        saver->seconds_per_byte = (pf_seconds() - started) / bytes;
        pf_log(&job->context, PF_LOG_DEBUG, "wrote %s", path);
    }
}

void pf_autosave_if_due(pf_autosaver *saver) {
    ptyforge *job = saver->job;
    const pf_autosave_config *config = &job->config->io.autosave;
    if (!pf_autosaves(job->config))
        return;
    if (saver->dumped_at == 0)
        saver->dumped_at = saver->checkpointed_at = pf_seconds();
    bool due[2] = {config->interval == PF_UNSET ? pf_seconds() - saver->dumped_at >= config->seconds
                                                : job->run.iteration % config->interval == 0};
    due[1] = is_checkpoint_due(saver, due[0] && config->interval != PF_UNSET);
    pf_broadcast(&job->comm, due, sizeof due); /* rank 0's clock decides */

    pf_pool pool = {.context = &job->context};
    const char *dump = due[0] ? pf_dump_path(job, &pool, &job->run.latest) : NULL;
    if (dump && pf_job_write(job, dump, "dump", NULL))
        pf_log(&job->context, PF_LOG_DEBUG, "wrote %s", dump);
    const char *checkpoint = due[1] ? pf_checkpoint_path(job, &pool) : NULL;
    if (checkpoint && pf_ok(&job->context))
        write_checkpoint(saver, checkpoint);
    saver->dumped_at = due[0] ? pf_seconds() : saver->dumped_at;
    saver->checkpointed_at = due[1] ? pf_seconds() : saver->checkpointed_at;
    pf_pool_clear(&pool);
}

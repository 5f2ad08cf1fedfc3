#include "api/live/in_place.h"

#include "api/live/watch.h"
#include "api/reload.h"
#include "core/data/loaders.h"
#include "core/model/growth.h"

static bool grow(ptyforge *job, pf_pool *pool) {
    const pf_dataset *data = job->experiment->datasets;
    const pf_arrivals *arrivals = &job->live->feeds->arrivals;
    bool *is_new = PF_NEW(pool, bool, arrivals->planned);
    for (int64_t i = job->live->offered; is_new && i < arrivals->count; i++)
        if (arrivals->frames[i].index < arrivals->planned)
            is_new[arrivals->frames[i].index] = true;
    pf_source *source =
        is_new ? pf_open_source(&(pf_source_request){pool, data->config, .arrivals = arrivals})
               : NULL;
    pf_dataset_open(&(pf_dataset){0}, &job->comm, pool, data->config, source, false);
    pf_lap(&job->context, "opening the files");
    pf_stage_memory stage = pf_idle_host_memory(job->reserve);
    bool has_grown = source && pf_ok(&job->context) &&
                     pf_grow_in_place(job->experiment, source, is_new, stage.data, stage.bytes);
    pf_source_close(has_grown ? data->source : source);
    return has_grown;
}

/* A later engine may have changed the model, so only the first can start again where it is. */
bool pf_join_in_place(ptyforge *job) {
    bool has_left_first = job->run.engine_index > 0 && job->config->engines.count > 1;
    if (!pf_has_room(job) || job->diverged || has_left_first)
        return false;
    pf_pool pool = {.context = &job->context};
    if (!grow(job, &pool)) {
        pf_pool_clear(&pool);
        return false;
    }
    pf_pool_clear(&job->growth_pool);
    job->growth_pool = pool;
    job->experiment->datasets->source->pool = &job->growth_pool;
    pf_start_over(job);
    return true;
}

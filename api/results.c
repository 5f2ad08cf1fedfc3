#include "api/results.h"

#include "api/finished.h"
#include "api/history.h"
#include "api/live/watch.h"
#include "api/outputs.h"
#include "api/picture.h"
#include "core/model/forward.h"
#include "core/model/roles.h"
#include "params/for_ptypy.h"
#include "params/json.h"

#include <string.h>

/* Records are slow to write, and a long scan gathers very many. */
enum { PREVIEW_RECORDS = 20 };

/* What a scan's result holds besides its unknowns. */
static pf_scan_result describe_scan(const pf_forward *model, pf_pool *pool) {
    const pf_dataset *data = model->data;
    int64_t frames = data->total_frames, *indices = PF_NEW(pool, int64_t, frames);
    pf_scan_result result = {model->id, model->geometry.energy_kev, .frames = frames,
                             .positions_m = (const double(*)[2])data->source->positions_m};
    for (int64_t frame = 0; indices && frame < frames; frame++)
        indices[frame] = pf_input_index(data->source, frame);
    pf_add_result_array(pool, &result,
                        (pf_result_array){"frame_indices", PF_INT64, 1, {frames}, indices});
    pf_add_result_array(
        pool, &result,
        (pf_result_array){"wavelength", PF_FLOAT64, .data = &model->geometry.wavelength_m});
    pf_add_result_array(
        pool, &result,
        (pf_result_array){"distance", PF_FLOAT64, .data = &model->geometry.distance_m});
    if (model->frame_errors)
        pf_add_result_array(
            pool, &result,
            (pf_result_array){"frame_errors",
                              PF_FLOAT64,
                              2,
                              {frames, PF_ERRORS},
                              pf_collect_rows(data, pool, *model->frame_errors, PF_ERRORS)});
    return result;
}

static pf_scan_result *collect_scans(const pf_experiment *experiment, pf_pool *pool,
                                     pf_complex *room) {
    pf_scan_result *results = PF_NEW(pool, pf_scan_result, experiment->scan_count);
    if (!pf_check_all_ranks(experiment->comm))
        return NULL;
    for (int i = 0; i < experiment->scan_count; i++)
        results[i] = describe_scan(&experiment->models[i], pool);
    for (int i = 0; i < experiment->unknown_count; i++) {
        const pf_unknown *unknown = &experiment->unknowns[i];
        if (room && unknown == experiment->models->unknowns[PF_OBJECT])
            pf_store_object_in(room, unknown, pool, results);
        else if (pf_traits_of(unknown->role)->store)
            pf_traits_of(unknown->role)->store(unknown, pool, results);
    }
    return results;
}

static const pf_value *describe_job(const ptyforge *job, pf_pool *pool) {
    pf_value *ours = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_text(pool, ours, "version", PF_VERSION);
    pf_put_text(pool, ours, "config", pf_json_print(pool, job->config->resolved, true));
    pf_put_number(pool, ours, "by_recipe", PF_BOOL, job->config->recipe.acts);
    pf_put_text(pool, ours, "device", job->device->name);
    pf_put_text(pool, ours, "kernels", pf_describe_kernels(job->experiment->models));
    pf_put_number(pool, ours, "ranks", PF_INTEGER, job->comm.size);
    pf_put_number(pool, ours, "finished", PF_BOOL,
                  pf_run_is_finished(&job->run) && !pf_is_following(job));
    pf_put_text(pool, ours, "input_stamp", pf_input_stamp(job, pool));
    pf_put_history(job, pool, ours);
    pf_put_live_report(job, pool, ours);
    return ours;
}

const char *pf_result_kind(const pf_config *config) {
    static const char *const kinds[] = {[PF_MINIMAL_FORMAT] = "minimal",
                                        [PF_DLS_FORMAT] = "dls",
                                        [PF_USED_PARAMS_FORMAT] = "used_params"};
    return kinds[config->io.rformat];
}

static pf_result describe_result(const ptyforge *job, pf_pool *pool, const pf_scan_result *scans,
                                 const pf_record *records, const char *kind) {
    int64_t count = job->run.record_count;
    int64_t kept = strcmp(kind, "dump") == 0 ? 1 : pf_is_following(job) ? PREVIEW_RECORDS : count;
    int64_t skipped = records ? PF_MAX(count - kept, 0) : 0;
    pf_stored_parameters parameters = pf_parameters_to_store(pool, job->config);
    return (pf_result){
        .kind = kind,
        .run = pf_format(pool, "%s", job->run_name),
        .started = job->started,
        .scan_count = job->experiment->scan_count,
        .scans = scans,
        .record_count = count - skipped,
        .records = skipped ? records + skipped : records,
        .parameters = parameters.accepted,
        .parameters_as_run = parameters.as_run,
        .ours = describe_job(job, pool),
    };
}

static pf_reconstruction describe_picture(const ptyforge *job, pf_pool *pool,
                                          const pf_scan_result *scans, const pf_record *records) {
    pf_reconstruction shown = {.records = records,
                               .record_count = job->run.record_count,
                               .misfit_to_noise = pf_worst_misfit_to_noise(&job->run)};
    if (scans && pf_ok(pool->context)) {
        shown.scan = scans[0];
        pf_gather_positions(pool, scans, job->experiment->scan_count, &shown);
    }
    return shown;
}

static const pf_scan_result *collect_for_saving(ptyforge *job, pf_pool *pool) {
    double started = pf_seconds();
    const pf_scan_result *scans = collect_scans(job->experiment, pool, NULL);
    job->save_seconds += pf_seconds() - started;
    return scans;
}

static bool write_result(pf_attempt *attempt, pf_pool *pool, const pf_scan_result *scans,
                         const char *path, const char *kind) {
    ptyforge *job = attempt->job;
    double started = pf_seconds();
    pf_result result = describe_result(job, pool, scans, job->run.records, kind);
    if (pf_may_write(attempt, path))
        pf_ptyr_write(&attempt->context, path, &result);
    job->save_seconds += pf_seconds() - started;
    return pf_end_attempt(attempt);
}

static bool draw_picture(pf_attempt *attempt, pf_pool *pool, const pf_scan_result *scans,
                         const char *path) {
    ptyforge *job = attempt->job;
    double started = pf_seconds();
    pf_reconstruction shown = describe_picture(job, pool, scans, job->run.records);
    if (pf_may_write(attempt, path))
        pf_draw_reconstruction(&attempt->pool, path, &shown, NULL);
    job->save_seconds += pf_seconds() - started;
    return pf_end_attempt(attempt);
}

bool pf_attempt_result(pf_attempt *attempt, const char *path, const char *kind) {
    return pf_attempt_result_and_picture(attempt, path, kind, NULL);
}

bool pf_attempt_result_and_picture(pf_attempt *attempt, const char *path, const char *kind,
                                   const char *picture) {
    pf_pool pool = {.context = &attempt->job->context};
    const pf_scan_result *scans = collect_for_saving(attempt->job, &pool);
    bool is_written = write_result(attempt, &pool, scans, path, kind);
    if (is_written && picture && !draw_picture(attempt, &pool, scans, picture))
        pf_warn_of_attempt(attempt, "the picture");
    pf_pool_clear(&pool);
    return is_written;
}

bool pf_attempt_picture(pf_attempt *attempt, const char *path) {
    pf_pool pool = {.context = &attempt->job->context};
    bool is_drawn = draw_picture(attempt, &pool, collect_for_saving(attempt->job, &pool), path);
    pf_pool_clear(&pool);
    return is_drawn;
}

static void *copy_of(pf_pool *pool, const void *data, int64_t count, size_t size) {
    void *copy = data ? pf_alloc(pool, count, size) : NULL;
    return copy ? memcpy(copy, data, (size_t)count * size) : NULL;
}

/* Fields have been copied from the device. These are the parts that still lie in the job. */
static void detach_scan(pf_pool *pool, pf_scan_result *scan) {
    scan->id = pf_format(pool, "%s", scan->id);
    scan->positions_m = copy_of(pool, scan->positions_m, scan->frames, sizeof *scan->positions_m);
    for (pf_result_array *array = scan->arrays; array; array = array->next)
        if (array->rank == 0)
            array->data = copy_of(pool, array->data, 1, (size_t)pf_pixel_size(array->type));
}

static const pf_record *detach_records(pf_pool *pool, const pf_run *run) {
    pf_record *records = copy_of(pool, run->records, run->record_count, sizeof *records);
    for (int64_t i = 0; records && i < run->record_count; i++)
        records[i].engine = i > 0 && strcmp(records[i].engine, records[i - 1].engine) == 0
                                ? records[i - 1].engine
                                : pf_format(pool, "%s", records[i].engine);
    return records;
}

int64_t pf_snapshot_room(const ptyforge *job) {
    const pf_unknown *object = job->experiment->models->unknowns[PF_OBJECT];
    return job->comm.size == 1 ? pf_space_bytes(&object->space) : 0;
}

pf_snapshot pf_take_snapshot(const ptyforge *job, pf_pool *pool, pf_complex *room) {
    pf_scan_result *scans = collect_scans(job->experiment, pool, room);
    for (int i = 0; scans && i < job->experiment->scan_count; i++)
        detach_scan(pool, &scans[i]);
    const pf_record *records = detach_records(pool, &job->run);
    return (pf_snapshot){describe_result(job, pool, scans, records, pf_result_kind(job->config)),
                         describe_picture(job, pool, scans, records)};
}

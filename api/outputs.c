#include "api/outputs.h"

#include "base/path.h"
#include "base/text.h"
#include "io/formats/table.h"
#include "params/template.h"

#include <unistd.h>

#define PTYPY_DUMPS "dumps/%(run)s/%(run)s_%(engine)s_%(iterations)04d.ptyr"

static const char *fill(const ptyforge *job, pf_pool *pool, const char *template,
                        const pf_record *at) {
    pf_template_values values = {job->run_name,  at->engine,  at->iteration,
                                 at->iterations, at->numiter, at->seconds};
    const char *fault, *name = template ? pf_template_fill(pool, template, &values, &fault) : NULL;
    return name ? pf_join_path(pool, job->config->io.home, name) : NULL;
}

const char *pf_result_path(const ptyforge *job, pf_pool *pool, const pf_record *at) {
    return job->output ? job->output : fill(job, pool, job->config->io.rfile, at);
}

const char *pf_planned_result_path(const ptyforge *job, pf_pool *pool, int64_t index,
                                   double seconds) {
    const pf_engine_config *engine = pf_engine_config_at(job->config, index);
    int64_t iterations = pf_run_length(job->config, 0) - pf_run_length(job->config, index + 1);
    return pf_result_path(
        job, pool,
        &(pf_record){engine->is.name, engine->numiter, iterations, engine->numiter, seconds});
}

const char *pf_final_result_path(const ptyforge *job, pf_pool *pool) {
    return pf_planned_result_path(job, pool, job->config->engines.count - 1, 0);
}

bool pf_autosaves(const pf_config *config) {
    const pf_autosave_config *autosave = &config->io.autosave;
    return autosave->active && (autosave->interval == PF_UNSET || autosave->interval > 0);
}

const char *pf_dump_path(const ptyforge *job, pf_pool *pool, const pf_record *at) {
    const pf_autosave_config *autosave = &job->config->io.autosave;
    if (!pf_autosaves(job->config) || (!autosave->rfile && autosave->interval == PF_UNSET))
        return NULL;
    return fill(job, pool, autosave->rfile ? autosave->rfile : PTYPY_DUMPS, at);
}

const char *pf_checkpoint_path(const ptyforge *job, pf_pool *pool) {
    const char *result = pf_final_result_path(job, pool);
    return result ? pf_format(pool, "%s.checkpoint.ptyr", pf_without_ending(pool, result, ".ptyr"))
                  : NULL;
}

const char *pf_picture_path(const ptyforge *job, pf_pool *pool, const char *result) {
    return result && job->config->io.picture
               ? pf_format(pool, "%s.png", pf_without_ending(pool, result, ".ptyr"))
               : NULL;
}

const char *pf_prepared_path(pf_pool *pool, const pf_scan_config *scan) {
    return scan->data.save ? pf_join_path(pool, ".", scan->data.dfile) : NULL;
}

const char *pf_benchmark_path(const ptyforge *job, pf_pool *pool) {
    const pf_io_config *io = &job->config->io;
    return io->benchmark ? pf_join_path(pool, io->home, "benchmark.json") : NULL;
}

static void add_output(pf_pool *pool, pf_value *list, const char *path) {
    if (path)
        pf_put_text(pool, list, NULL, path);
}

static pf_value *list_outputs(const ptyforge *job, pf_pool *pool) {
    pf_value *list = pf_put(pool, NULL, NULL, PF_LIST);
    int64_t first = job->config->recipe.acts ? job->config->engines.count - 1 : 0;
    for (int64_t i = first; i < job->config->engines.count; i++) {
        const char *result = pf_planned_result_path(job, pool, i, 0);
        add_output(pool, list, result);
        if (i + 1 == job->config->engines.count)
            add_output(pool, list, pf_picture_path(job, pool, result));
    }
    for (int64_t i = 0; i < job->config->scans.count; i++)
        add_output(pool, list, pf_prepared_path(pool, pf_scan_config_at(job->config, i)));
    add_output(pool, list, pf_dump_path(job, pool, &(pf_record){.engine = "None"}));
    add_output(pool, list, pf_checkpoint_path(job, pool));
    add_output(pool, list, pf_benchmark_path(job, pool));
    return list;
}

pf_value *pf_list_outputs(const ptyforge *job, pf_pool *pool) {
    const pf_value *spelt = list_outputs(job, pool);
    pf_value *list = pf_put(pool, NULL, NULL, PF_LIST);
    PF_EACH (at, spelt)
        pf_put_text(pool, list, NULL, pf_canonical_path(pool, at->text));
    return list;
}

const pf_value *pf_input_files(ptyforge *job) {
    if (job->input_files)
        return job->input_files;
    pf_value *named = pf_put_copy(&job->pool, NULL, NULL, job->config->inputs);
    if (job->config_path)
        pf_put_text(&job->pool, named, NULL, job->config_path);
    const pf_value *files = pf_reachable_files(&job->pool, named);
    return job->input_files = pf_ok(&job->context) ? files : NULL;
}

bool pf_check_output_among(const pf_value *inputs, pf_pool *pool, const char *path) {
    /* Folders that are yet to be made may hide a file that exists, as in new/../scan.h5. */
    const char *resolved = pf_canonical_path(pool, path);
    if (access(resolved, F_OK) == 0)
        pf_protect_inputs(pool->context, inputs, resolved);
    return pf_ok(pool->context) && pf_check_writable(pool, path);
}

bool pf_check_output(ptyforge *job, pf_pool *pool, const char *path) {
    bool exists = access(pf_canonical_path(pool, path), F_OK) == 0;
    return pf_check_output_among(exists ? pf_input_files(job) : NULL, pool, path);
}

bool pf_check_prepared(ptyforge *job, pf_pool *pool, const char *path) {
    return pf_check_output(job, pool, path) &&
           pf_check_output(job, pool, pf_format(pool, "%s.old", pf_follow_links(pool, path)));
}

bool pf_check_outputs(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    const pf_value *outputs = job->comm.rank == 0 ? list_outputs(job, &pool) : NULL;
    PF_EACH (output, outputs)
        pf_check_output(job, &pool, output->text);
    for (int64_t i = 0; outputs && i < job->config->scans.count; i++) {
        const char *prepared = pf_prepared_path(&pool, pf_scan_config_at(job->config, i));
        if (prepared)
            pf_check_prepared(job, &pool, prepared);
    }
    pf_pool_clear(&pool);
    return pf_check_all_ranks(&job->comm);
}

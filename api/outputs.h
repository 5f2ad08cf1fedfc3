/* The names of the files that a run writes. Each is NULL if there is no such file. */
#pragma once

#include "api/job.h"

const char *pf_result_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_dump_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_checkpoint_path(const ptyforge *job, pf_pool *pool);
const char *pf_benchmark_path(const ptyforge *job, pf_pool *pool);

const char *pf_picture_path(const ptyforge *job, pf_pool *pool, const char *result);
const char *pf_prepared_path(pf_pool *pool, const pf_scan_config *scan);

/* The result after an engine. It is named by the iterations that the config asks for, even if
 * engines stop sooner, so that the name is known before the run. */
const char *pf_planned_result_path(const ptyforge *job, pf_pool *pool, int64_t index,
                                   double seconds);

/* That of the last engine. */
const char *pf_final_result_path(const ptyforge *job, pf_pool *pool);

bool pf_autosaves(const pf_config *config);

/* Those names that can be told before the run, in canonical form. Of dumps, only the first. */
pf_value *pf_list_outputs(const ptyforge *job, pf_pool *pool);

/* The config, the files that it names for reading, and all that those lead to. */
const pf_value *pf_input_files(ptyforge *job);

/* Fails if the file is one of those, or cannot be written. */
bool pf_check_output(ptyforge *job, pf_pool *pool, const char *path);

/* The same on any thread, with the list that pf_input_files() gave. */
bool pf_check_output_among(const pf_value *inputs, pf_pool *pool, const char *path);

/* The same for a `dfile`, and for the name that its predecessor is kept under. */
bool pf_check_prepared(ptyforge *job, pf_pool *pool, const char *path);

/* Collective: the same for all that can be foreseen. */
bool pf_check_outputs(ptyforge *job);

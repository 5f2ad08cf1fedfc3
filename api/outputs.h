/* The names of the files that a run writes. Each is NULL if there is no such file. */
#pragma once

#include "api/job.h"

const char *pf_result_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_autosave_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_benchmark_path(const ptyforge *job, pf_pool *pool);

const char *pf_picture_path(const ptyforge *job, pf_pool *pool, const char *result);
const char *pf_prepared_path(pf_pool *pool, const pf_scan_config *scan);

/* Whether autosaves all go to one file, which has served its purpose once the result is there. */
bool pf_autosave_is_passing(const ptyforge *job);

/* Those names that can be told before the run, in canonical form. Of autosaves, only the first. */
pf_value *pf_foresee_outputs(const ptyforge *job, pf_pool *pool);

/* The config, the files that it names for reading, and all that those lead to. */
const pf_value *pf_input_files(ptyforge *job);

/* Fails if the file is one of those, or cannot be written. */
bool pf_check_output(ptyforge *job, pf_pool *pool, const char *path);

/* The same for a `dfile`, and for the name that its predecessor is kept under. */
bool pf_check_prepared(ptyforge *job, pf_pool *pool, const char *path);

/* Collective: the same for all that can be foreseen. */
bool pf_check_outputs(ptyforge *job);

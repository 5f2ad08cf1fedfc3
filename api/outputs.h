/* The names of the files that a run writes. Each is NULL if there is no such file. */
#pragma once

#include "api/job.h"

const char *pf_result_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_autosave_path(const ptyforge *job, pf_pool *pool, const pf_record *at);
const char *pf_benchmark_path(const ptyforge *job, pf_pool *pool);

/* Whether autosaves all go to one file, which has served its purpose once the result is there. */
bool pf_autosave_is_passing(const ptyforge *job);

/* Those names that can be told before the run, in canonical form. Of autosaves, only the first. */
pf_value *pf_foresee_outputs(const ptyforge *job, pf_pool *pool);

/* Fails unless each of them can be written, and none is an input. */
bool pf_check_outputs(ptyforge *job);

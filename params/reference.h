/* The parameter table, written out for people and for editors. */
#pragma once

#include "base/value.h"

/* Help for the keys that `name` means: a full path, the end of one, or a whole group. */
const char *pf_params_help(pf_pool *pool, const char *name);

/* The whole reference: docs/parameters.md. */
const char *pf_params_markdown(pf_pool *pool);

/* The same keys as pf_params_help(), as a list; all of them if `name` is NULL. */
pf_value *pf_params_list(pf_pool *pool, const char *name);

pf_value *pf_params_schema(pf_pool *pool);

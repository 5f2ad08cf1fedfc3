/* What a run has done, for its result and its summary. */
#pragma once

#include "api/job.h"

/* Collective: adds `resumed_from`, `engines` and, if positions are refined, `position_fit`. */
void pf_put_history(const ptyforge *job, pf_pool *pool, pf_value *tree);

/* Says what the `position_fit` of such a tree holds. */
void pf_log_position_fit(const ptyforge *job, const pf_value *tree);

/* When a run writes dumps and checkpoints. */
#pragma once

#include "api/job.h"

/* Start with `(pf_autosaver){job}`. Times are by pf_seconds(). */
typedef struct {
    ptyforge *job;
    double dumped_at, checkpointed_at;
    double seconds_per_byte; /* of the last checkpoint; 0 before the first */
    bool warned;
} pf_autosaver;

/* Collective, before each iteration. */
void pf_autosave_if_due(pf_autosaver *saver);

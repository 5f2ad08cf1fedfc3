/* Adds up the time that a job spends on each of its steps. */
#pragma once

#include "base/pool.h"

enum { PF_MAX_LAPS = 24 };

typedef struct pf_stopwatch {
    double read_at; /* on the clock of pf_seconds(): when the last lap ended */
    int count;
    const char *names[PF_MAX_LAPS];
    double seconds[PF_MAX_LAPS];
} pf_stopwatch;

/* Puts the time since the last lap down to the step with that name, which must be a literal. It
 * does nothing if the context has no stopwatch. */
void pf_lap(const pf_context *context, const char *name);

/* The milliseconds of each step since an earlier copy was made, as in "polling 1.2, reading 4.0".
 */
const char *pf_describe_laps(pf_pool *pool, const pf_stopwatch *now, const pf_stopwatch *earlier);

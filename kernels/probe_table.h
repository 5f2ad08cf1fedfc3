/* The steps of the composed route for frames whose probe is shifted, while they see the object at
 * whole pixels.
 *
 * Moving an exit wave does not change its far field, so P(x) O(x + δ) may be replaced by
 * P(x − δ) O(x). δ is rounded to a ninth of a pixel, and a table has the probe at each such shift.
 * No patch is written, and the object loses no fine detail to interpolation. */
#pragma once

#include "kernels/pipeline.h"

/* Writes a table of `modes`, which are shaped like one probe. It is the pipeline's `table_probes`
 * or, for the direction of a line pass, its `table_sums`. */
void pf_fill_table(const pf_pipeline *pipeline, const pf_table_shifts *shifts,
                   const pf_complex *modes, pf_complex *table);

/* Shifts the entries' sums back, writes their totals and empties them. This is the adjoint of
 * pf_fill_table(). Sums of exit waves need the `probe` that the table was made from; for a gradient
 * it is NULL. */
void pf_take_table_sums(pf_pipeline *pipeline, const pf_table_shifts *shifts,
                        const pf_complex *probe, pf_complex *sum, float *illumination);

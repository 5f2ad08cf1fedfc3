/* The steps of the composed route for frames whose probe is shifted, while they see the object at
 * whole pixels.
 *
 * Moving an exit wave does not change its far field, so P(x) O(x + δ) may be replaced by
 * P(x − δ) O(x). δ is rounded to a ninth of a pixel, and a table has the probe at each such shift,
 * made exactly by a phase ramp on its spectrum. No patch is written, and the object loses no fine
 * detail to interpolation. */
#pragma once

#include "kernels/pipeline.h"

/* Writes the model's table for `modes`, which are shaped like one probe. It goes to the pipeline's
 * `table_probes`, or to the table's own sums for the direction of a line pass. */
void pf_fill_table(const pf_pipeline *pipeline, const pf_model *model, const pf_complex *modes,
                   pf_complex *table);

void pf_clear_table_sums(const pf_pipeline *pipeline, const pf_model *model);

/* Shifts the entries' sums back and writes their totals, which spoils them. This is the adjoint of
 * pf_fill_table().
 *
 * The illumination is not shifted. So for a sum of exit waves, only ψ − PO goes back, and the
 * estimate's own share is added afterwards. That needs the unshifted `probe`, which is otherwise
 * NULL. */
void pf_take_table_sums(const pf_pipeline *pipeline, const pf_model *model, const pf_complex *probe,
                        pf_complex *sum, float *illumination);

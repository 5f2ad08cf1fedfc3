/* Running passes over a forward model's frames. This is what the problem's operators are built
 * from; engines call those instead. */
#pragma once

#include "core/model/problem.h"

/* Collective: gets every model ready for passes at the present estimate, which must then stay as it
 * is until they end. */
void pf_begin_passes(pf_problem *problem);

/* A sweep over some of this rank's places, a block at a time. `access` is as for pf_sweep. */
pf_sweep pf_sweep_over(pf_forward *model, unsigned access, pf_range places);

static inline pf_sweep pf_sweep_all(pf_forward *model, unsigned access) {
    return pf_sweep_over(model, access, (pf_range){0, model->data->local.count});
}

/* The task for a block that lies within one group. With `interpolated`, it goes through the
 * stencils even if all frames lie at their corners. */
pf_task pf_task_for(const pf_forward *model, const pf_block *block, bool interpolated);

/* Runs a pass over a block of any size. */
void pf_pass_block(pf_forward *model, const pf_block *block, const pf_pass *pass);

/* Runs a pass that needs only the counts over all of this rank's frames. */
void pf_pass_all(pf_forward *model, const pf_pass *pass);

/* Steps through a block in tasks for the calls of kernels/compose.h that need no scratch. Start
 * with a task of zeros. */
bool pf_next_task(const pf_forward *model, const pf_block *block, pf_task *task);

/* Empties the sum of every object, and its illumination if that is wanted. */
void pf_clear_object_sums(pf_problem *problem, bool with_illumination);

/* Those sums, as the target of a model's passes. */
pf_object_sum pf_object_sum_of(const pf_forward *model, bool with_illumination);

/* What a line pass takes as the probe's direction. */
const pf_complex *pf_step_for_passes(const pf_forward *model, const pf_field *probe_step);

/* Collective: moves what the models' passes have added up for the probes into their gradients and
 * illuminations, over all models and ranks. */
void pf_reduce_probe_sums(pf_problem *problem, bool of_exit_waves, bool with_illumination);

/* Brings some rows of the table of sums to the host, and returns the first: a number for each
 * place. */
const double *pf_fetch_sums(pf_forward *model, pf_range rows);

static inline const double *pf_fetched_sums(const pf_forward *model, int row) {
    return model->sums + row * model->view.frames;
}

/* Collective: fetches those rows of every model, and leaves their totals in its `totals`. */
void pf_total_sums(pf_problem *problem, pf_range rows);

/* As that for one row, but the totals are there only after the ranks' next meeting. */
void pf_defer_total(pf_problem *problem, int row);

/* One of those totals, added over the models. */
double pf_problem_total(const pf_problem *problem, int row);

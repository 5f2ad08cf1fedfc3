/* The steps of the composed route that carry waves through a thick object (Maiden, Humphry and
 * Rodenburg, 2012). With the slices O_s and the waves u_s that arrive at them,
 *
 *     u_0 = P,    u_(s+1) = 𝓕⁻¹[H_s 𝓕[O_s u_s]].
 *
 * Each slice is then a thin object with a probe for each frame, so the last one takes an ordinary
 * pass. The far field's phase Q belongs to the exit wave, but the probe carries it. So it is taken
 * off in the first gap and put back in the last. */
#pragma once

#include "kernels/pipeline.h"

static inline int pf_last_slice(const pf_model *model) {
    return PF_MAX(model->slices.count, 1) - 1;
}

/* One slice of a task, as a task with a thin object whose probe is the wave that arrives there. A
 * thin task is its own slice 0. */
pf_task pf_slice_of(const pf_pipeline *pipeline, const pf_task *task, int slice);

/* Writes the products of a probe and an object that are shaped like those of the thin task. */
void pf_transmit(const pf_pipeline *pipeline, pf_task thin, const pf_complex *probe,
                 const pf_complex *object, pf_complex *waves);

/* Works out the waves that arrive at every slice, for a task that does not interpolate. For a line
 * pass, it also carries their change along the direction to the last slice, to first order. */
void pf_cross_slices(const pf_pipeline *pipeline, const pf_task *task);

/* Takes the back-propagated waves of `slice`, which are in the block of its task, to where the
 * waves left the slice before. They arrive in the task's `probe_gradients`. This is the adjoint of
 * crossing the slice and that gap. */
void pf_cross_gap_backwards(const pf_pipeline *pipeline, const pf_slices *slices, int slice,
                            const pf_task *returned);

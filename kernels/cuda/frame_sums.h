/* Sums over the pixels of each frame. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Adds up the `warps` parts of each of a frame's `terms` in a fixed order, into those rows of the
 * model's table of sums. */
void pf_cuda_finish_frames(pf_plan *plan, const pf_task *task, const float *partials, pf_range rows,
                           int terms, int warps);
void pf_cuda_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request);

/* The sums by position. `intensities` is NULL, or as for pf_cuda_add_summed_modes_to_object(). */
void pf_cuda_sum_by_position(pf_plan *plan, const pf_task *task, pf_frame_terms request,
                             const float *intensities);

#ifdef __cplusplus
}
#endif

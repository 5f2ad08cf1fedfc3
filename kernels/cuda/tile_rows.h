/* The first and the last kernel of the route PF_TILED, which are in the sample's plane. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the waves of a pass in `waves`, and transforms their rows. Those of a line pass
 * are laid out as (frames, PF_INPUTS, modes, side, side). With a `crossing`, which may be
 * NULL, they are those that enter its gap. A task without corners stands for waves that are there
 * already. */
void pf_cuda_tiled_rows_forward(pf_plan *plan, const pf_task *task, const pf_crossing *crossing,
                                pf_complex *waves);

/* Transforms the rows back. A projection then updates its exit waves. */
void pf_cuda_tiled_rows_back(pf_plan *plan, const pf_task *task, const pf_crossing *crossing,
                             pf_complex *waves);

#ifdef __cplusplus
}
#endif

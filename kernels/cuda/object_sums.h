/* The sum of a block's waves over the object. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

void pf_cuda_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum);

/* The same for the pass's `to_object`, if each frame's first wave holds its Σ conj(P) wave.
 * `intensities` has Σ |P|² of the probe, or of each entry of its table. */
void pf_cuda_add_summed_modes_to_object(pf_plan *plan, const pf_task *task,
                                        const float *intensities);

#ifdef __cplusplus
}
#endif

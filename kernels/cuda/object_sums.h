/* The sum of a block's waves over the object. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

void pf_cuda_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum);

#ifdef __cplusplus
}
#endif

/* The gradient by the basis of a varying probe. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

void pf_cuda_add_to_basis(pf_plan *plan, const pf_task *task);

#ifdef __cplusplus
}
#endif

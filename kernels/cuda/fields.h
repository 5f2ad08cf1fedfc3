/* Operations on whole fields on the GPU; see kernels/field_op.h. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

void pf_cuda_map(pf_device *device, pf_map_kind kind, const pf_field_op *op);
void pf_cuda_reduce(pf_device *device, int count, const pf_reduction *reductions, double *results);
void pf_cuda_take_least_squares_step(pf_device *device, const pf_field_op *op);

/* Fails if this build has no machine code that the current GPU can run. */
cudaError_t pf_cuda_try_kernels(void);

#ifdef __cplusplus
}
#endif

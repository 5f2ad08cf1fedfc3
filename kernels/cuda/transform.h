/* Unscaled 2-D transforms by cuFFT. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Transforms (planes, side, side) in place. */
void pf_cuda_transform_by_cufft(pf_plan *plan, pf_complex *data, int64_t planes, bool inverse);
void pf_cuda_free_transforms(pf_plan *plan);

#ifdef __cplusplus
}
#endif

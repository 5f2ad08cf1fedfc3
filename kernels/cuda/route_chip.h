/* The route PF_ON_CHIP. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the route takes such frames, with `shared_memory` bytes for a thread block. */
bool pf_cuda_chip_fits(int side, int shared_memory);
void pf_cuda_pass_on_chip(pf_plan *plan, const pf_task *task);
void pf_cuda_cross_gap_on_chip(pf_plan *plan, const pf_task *task, const pf_crossing *crossing);

#ifdef __cplusplus
}
#endif

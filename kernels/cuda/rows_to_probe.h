/* The separable route's last kernel for a gradient, fused with the sum over the probe. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The partial sums with which the kernel fills a GPU that has so many processors, or 0 if it does
 * not take such frames. */
int pf_cuda_row_partials(const pf_plan_spec *spec, int processors);

/* If this is true, the route leaves out its last kernel, and the caller runs the fused one. */
bool pf_cuda_rows_go_to_probe(const pf_plan *plan, const pf_task *task);

/* Adds up all of the pass's gradients: by the probe, the object and the positions. */
void pf_cuda_send_rows_to_probe(pf_plan *plan, const pf_task *task);

#ifdef __cplusplus
}
#endif

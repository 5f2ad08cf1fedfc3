/* The route PF_TILED; see route_tiled.cu. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the route takes such frames, with `shared_memory` bytes for a thread block. */
bool pf_cuda_tiles_fit(const pf_plan_spec *spec, bool for_line_pass, int shared_memory);

/* The most parts of sums that a pass leaves for one frame. */
int64_t pf_cuda_tiled_partials(const pf_plan_spec *spec);

void pf_cuda_pass_tiled(pf_plan *plan, const pf_task *task);
void pf_cuda_cross_gap_tiled(pf_plan *plan, const pf_task *task, const pf_crossing *crossing);
void pf_cuda_transform_tiled(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse);

#ifdef __cplusplus
}
#endif

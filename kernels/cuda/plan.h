/* Making a plan on the GPU, and running a pass by the route that it chose. kernels/backend.h
 * describes the calls of the same names. */
#pragma once

#include "kernels/cuda/state.h"

int64_t pf_cuda_best_batch(const pf_plan_spec *spec);
int64_t pf_cuda_plan_bytes(const pf_plan_spec *spec);
pf_plan *pf_cuda_make_plan(pf_device *device, const pf_plan_spec *spec);
const char *pf_cuda_describe_plan(const pf_plan *plan);
void pf_cuda_cross_gap(pf_plan *plan, const pf_task *task, const pf_crossing *crossing);
void pf_cuda_transform(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse);
unsigned pf_cuda_fuses(const pf_plan *plan, const pf_task *task);
void pf_cuda_pass(pf_plan *plan, const pf_task *task);
pf_complex *pf_cuda_residuals(const pf_plan *plan);

/* The sums of a block's waves over the probe. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The partial sums with which pf_cuda_add_to_probe() fills a GPU that has so many processors. */
int pf_cuda_probe_partials(const pf_plan_spec *spec, int processors);

void pf_cuda_add_to_probe(pf_plan *plan, const pf_task *task);
void pf_cuda_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination);
void pf_cuda_store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms);

#ifdef __cplusplus
}
#endif

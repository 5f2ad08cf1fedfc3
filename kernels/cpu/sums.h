/* Sums over frames on the CPU. kernels/backend.h describes the calls of the same names. */
#pragma once

#include "kernels/cpu/plan.h"

void pf_cpu_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum);
void pf_cpu_add_to_probe(pf_plan *plan, const pf_task *task);
void pf_cpu_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination);
void pf_cpu_add_to_basis(pf_plan *plan, const pf_task *task);
void pf_cpu_store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms);
void pf_cpu_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request);

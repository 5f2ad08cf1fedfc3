/* Tables of shifted probes; see kernels/table_op.h. */
#pragma once

#include "kernels/cuda/state.h"

#ifdef __cplusplus
extern "C" {
#endif

void pf_cuda_shift_probe(pf_plan *plan, const pf_table_op *op);
void pf_cuda_unshift_sums(pf_plan *plan, const pf_table_op *op);

#ifdef __cplusplus
}
#endif

/* Tables of shifted probes; see kernels/table_op.h. */
#pragma once

#include "kernels/cpu/plan.h"

void pf_cpu_shift_probe(pf_plan *plan, const pf_table_op *op);
void pf_cpu_unshift_sums(pf_plan *plan, const pf_table_op *op);

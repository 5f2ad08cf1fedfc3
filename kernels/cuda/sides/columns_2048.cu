#include "kernels/cuda/column_kernels.cuh"

template void transform_columns<2048>(pf_plan *plan, const Work &work);

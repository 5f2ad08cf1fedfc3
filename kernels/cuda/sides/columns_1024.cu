#include "kernels/cuda/column_kernels.cuh"

template void transform_columns<1024>(pf_plan *plan, const Work &work);

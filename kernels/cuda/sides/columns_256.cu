#include "kernels/cuda/column_kernels.cuh"

template void transform_columns<256>(pf_plan *plan, const Work &work);

// A pass as three fused kernels, for sides that are powers of two: make the waves and transform
// their rows; transform the columns, compare with the counts and transform back; transform the rows
// back and update. Each reads and writes the waves once.
#pragma once

#include "kernels/cuda/line_fft.cuh"

template <class Body>
bool with_line_side(int side, Body body) {
    return with_constant<64, 128, 256, 512, 1024, 2048>(side, body);
}

// columns.cu
void transform_columns(pf_plan *plan, const Work &work);

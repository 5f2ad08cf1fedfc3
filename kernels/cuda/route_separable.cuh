// The separable route runs a pass as three fused kernels, for sides that are powers of two:
//
// 1. Make the waves and transform their rows (rows.cu).
// 2. Transform the columns, compare with the counts and transform back (column_kernels.cuh).
// 3. Transform the rows back and update the waves (rows.cu, rows_to_object.cu or rows_to_probe.cu).
//
// Each kernel reads and writes the waves once.
#pragma once

#include "kernels/cuda/register_fft.cuh"

template <class Body>
bool with_separable_side(int side, Body body) {
    return with_constant<64, 128, 256, 512, 1024, 2048>(side, body);
}

// The middle step of the separable route; column_kernels.cuh has its kernels.
#pragma once

#include "kernels/cuda/route_separable.cuh"

template <int N>
struct ColumnShape {
    static constexpr int COUNT = N <= 256 ? 16 : N <= 1024 ? 8 : 4; // the columns of a tile
    using Buffer = Exchange<COUNT, (COUNT < 16), false>;
    static constexpr int BUFFER_POINTS = Buffer::place(N),
                         TILE = COUNT * N; // both in complex points

    static int64_t least_shared_memory(bool for_line_pass) {
        return (BUFFER_POINTS + for_line_pass * TILE) * sizeof(pf_complex);
    }
};

// Transforms the columns, compares with the counts and, if the pass returns, transforms back.
template <int N>
void transform_columns(pf_plan *plan, const Work &work);

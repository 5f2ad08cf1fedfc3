// A pass as three fused kernels, for sides that are powers of two: make the waves and transform
// their rows; transform the columns, compare with the counts and transform back; transform the rows
// back and update. Each reads and writes the waves once.
#pragma once

#include "kernels/cuda/line_fft.cuh"

template <class Body>
bool with_line_side(int side, Body body) {
    return with_constant<64, 128, 256, 512, 1024, 2048>(side, body);
}

static inline Work work_by_lines(const pf_plan *plan, const pf_task *task) {
    Work work = work_in_scratch(plan, task);
    if (pf_works_in_place(&task->pass))
        work.waves = task->block.waves;
    return work;
}

// columns.cu
void transform_columns(pf_plan *plan, const Work &work);

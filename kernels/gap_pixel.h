/* One pixel of a wave as it enters or leaves the gap between two slices, for the back ends that
 * fuse a pf_crossing. Callers give `kind` as a constant. */
#pragma once

#include "kernels/pixel.h"

/* The wave at pixel x of a row. */
PF_PIXEL pf_complex pf_wave_into_gap(pf_crossing_kind kind, const pf_task *task, pf_row row,
                                     int x) {
    pf_complex object = pf_fetch(task->model.object + row.object + x);
    pf_complex wave = kind == PF_RETURNED
                          ? pf_conj_mul(object, pf_fetch(task->block.waves + row.wave + x))
                          : pf_product(task, row, x);
    if (kind == PF_TRANSMITTED_CHANGE)
        wave = pf_add(pf_mul(pf_fetch(task->pass.probe_step + row.probe + x), object),
                      pf_mul(pf_fetch(task->model.probe + row.probe + x),
                             pf_fetch(task->pass.object_step + row.object + x)));
    return wave;
}

/* Of the arrays that are read for a row, the one that is least likely to be in a cache. */
PF_PIXEL const pf_complex *pf_streamed_input(pf_crossing_kind kind, const pf_task *task,
                                             pf_row row) {
    return kind == PF_RETURNED ? task->block.waves + row.wave : task->model.probe + row.probe;
}

/* These two take the index of a pixel in its frame. */
PF_PIXEL pf_complex pf_without_q(const pf_crossing *crossing, pf_complex wave, int pixel) {
    return crossing->removed_q ? pf_conj_mul(pf_fetch(crossing->removed_q + pixel), wave) : wave;
}

PF_PIXEL pf_complex pf_with_q(const pf_crossing *crossing, pf_complex wave, int pixel) {
    return crossing->restored_q ? pf_mul(pf_fetch(crossing->restored_q + pixel), wave) : wave;
}

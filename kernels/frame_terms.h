/* Sums over the pixels of each frame, of its back-propagated waves χ against a change of its exit
 * waves. They give the cost's derivatives by what belongs to a single frame, with no transform.
 * A pass that is composed of separate calls makes its own sums here too. */
#pragma once

#include "kernels/detector_pixel.h"
#include "kernels/pixel.h"

/* The maximum number of sums of each kind. */
#define PF_FRAME_TERMS(kind)                                                                       \
    ((kind) == PF_BY_POSITION ? (int)PF_POSITION_TERMS                                             \
     : (kind) == PF_BY_WEIGHT ? (int)PF_WEIGHT_TERMS                                               \
     : (kind) == PF_BY_COUNTS ? (int)PF_MAX_TERMS                                                  \
                              : 1)

/* The waves of a frame that the sums cover are its first so many. */
PF_INLINE int pf_summed_modes(pf_frame_terms_kind kind, const pf_model *model) {
    return kind == PF_BY_COUNTS ? 1 : kind == PF_BY_WEIGHT ? model->object_modes : pf_modes(model);
}

/* The pixels along each edge of a frame that the sums leave out, as a derivative reads beyond them.
 */
PF_INLINE int pf_unsummed_rim(pf_frame_terms_kind kind) {
    return kind == PF_BY_POSITION ? 2 : 0;
}

/* The sums by weight come once for each plane of the basis, one set after another. */
PF_INLINE int pf_summed_planes(pf_frame_terms_kind kind, const pf_model *model) {
    return kind == PF_BY_WEIGHT ? model->variation.planes : 1;
}

/* For the sums by weight, the row's `probe` is a place in the basis. */
PF_PIXEL pf_row pf_summed_row(pf_frame_terms_kind kind, const pf_task *task, int64_t frame,
                              int plane, int mode, int y) {
    pf_row row = pf_row_at(task, frame, mode, y);
    if (kind == PF_BY_WEIGHT)
        row.probe = ((int64_t)plane * task->model.side + y) * task->model.side;
    return row;
}

/* The central difference of fourth order, from the two pixels before and the two after. */
PF_PIXEL pf_complex pf_difference(pf_complex first, pf_complex second, pf_complex third,
                                  pf_complex fourth) {
    return pf_mix(2 / 3.0f, pf_sub(third, second), -1 / 12.0f, pf_sub(fourth, first));
}

/* That, between pixels that lie `stride` elements apart. */
PF_PIXEL pf_complex pf_derivative(const pf_complex *pixel, int64_t stride) {
    return pf_difference(pf_fetch(pixel - 2 * stride), pf_fetch(pixel - stride),
                         pf_fetch(pixel + stride), pf_fetch(pixel + 2 * stride));
}

/* One pixel's terms by position, from the object and its derivatives, `returned` = Σ conj(P) χ and
 * `intensity` = Σ |P|². */
PF_PIXEL void pf_position_terms(pf_complex object, pf_complex along_y, pf_complex along_x,
                                pf_complex returned, float intensity, float *terms) {
    terms[PF_POSITION_POWER] = intensity * pf_norm(object);
    PF_UNROLL
    for (int axis = 0; axis < 2; axis++) {
        pf_complex change = pf_make(axis ? along_x.re : along_y.re, axis ? along_x.im : along_y.im);
        terms[PF_POSITION_SLOPES + axis] = pf_dot(change, returned);
        terms[PF_POSITION_NORMS + axis] = intensity * pf_norm(change);
        terms[PF_POSITION_PHASES + axis] = intensity * pf_conj_mul(object, change).im;
    }
}

/* One pixel's terms by the weight of a plane of the basis. */
PF_PIXEL void pf_weight_terms(pf_complex plane, pf_complex object, pf_complex residual,
                              float *terms) {
    pf_complex wave = pf_mul(plane, object);
    terms[PF_WEIGHT_SLOPE] = pf_dot(wave, residual);
    terms[PF_WEIGHT_NORM] = pf_norm(wave);
}

/* Compares pixel (y, x) of a frame's reading with its count. */
PF_PIXEL pf_detection pf_compare_reading(pf_pass_kind kind, const pf_task *task, int64_t frame,
                                         int y, int x) {
    const pf_pass *pass = &task->pass;
    const int *beam = task->model.detector.beam;
    int side = task->model.side;
    int64_t area = pf_area(&task->model);
    int64_t pixel = (int64_t)pf_rolled(y, -beam[0], side) * side + pf_rolled(x, -beam[1], side);
    pf_complex *reading =
        task->block.waves + frame * PF_READING_PLANES(kind) * area + (int64_t)y * side + x;
    pf_intensity_polynomial intensity = {{0}, pass->background ? pass->background[pixel].re : 0};
    PF_UNROLL
    for (int i = 0; i < PF_INTENSITY_TERMS(kind); i++)
        intensity.of[i] = i % 2 ? reading[i / 2 * area].im : reading[i / 2 * area].re;
    float count = pf_count_at(task->block.counts, task->block.compact, frame * area + pixel);
    pf_detection found =
        pf_detect(kind, pass->noise, task, intensity, count, pf_frame_scale(kind, task, frame));
    if (PF_RETURNS(kind))
        *reading = pf_make(found.factor, 0);
    if (kind == PF_GRADIENT && pass->background)
        pass->background_terms[frame * area + pixel] = found.background_term;
    return found;
}

PF_PIXEL void pf_count_terms_at(const pf_task *task, int64_t frame, int y, int x,
                                float terms[PF_MAX_TERMS]) {
    pf_pass_kind kind = task->pass.kind;
    pf_detection found = kind == PF_PROJECT    ? pf_compare_reading(PF_PROJECT, task, frame, y, x)
                         : kind == PF_MEASURE  ? pf_compare_reading(PF_MEASURE, task, frame, y, x)
                         : kind == PF_GRADIENT ? pf_compare_reading(PF_GRADIENT, task, frame, y, x)
                         : kind == PF_LINE_SEARCH
                             ? pf_compare_reading(PF_LINE_SEARCH, task, frame, y, x)
                             : pf_compare_reading(PF_FULL_LINE_SEARCH, task, frame, y, x);
    PF_UNROLL
    for (int i = 0; i < PF_MAX_TERMS; i++)
        terms[i] = found.terms[i];
}

/* The terms of pixel x of a row, which is row y of one of the frame's waves. */
PF_PIXEL void pf_frame_terms_at(pf_frame_terms_kind kind, const pf_task *task, int64_t frame,
                                pf_row row, int y, int x, float terms[PF_MAX_TERMS]) {
    const pf_model *model = &task->model;
    if (kind == PF_BY_COUNTS) {
        pf_count_terms_at(task, frame, y, x, terms);
        return;
    }
    if (kind == PF_BY_POWER) {
        terms[0] = pf_norm(pf_fetch(task->block.waves + row.wave + x));
        return;
    }
    const pf_complex *object = model->object + row.object + x;
    pf_complex residual = pf_fetch(task->block.waves + row.wave + x);
    if (kind == PF_BY_WEIGHT) {
        pf_weight_terms(pf_fetch(model->variation.basis + row.probe + x), pf_fetch(object),
                        residual, terms);
        return;
    }
    pf_complex probe = pf_fetch(model->probe + row.probe + x);
    pf_position_terms(pf_fetch(object), pf_derivative(object, model->columns),
                      pf_derivative(object, 1), pf_conj_mul(probe, residual), pf_norm(probe),
                      terms);
}

/* Leaves one of a frame's sums in the table. */
PF_INLINE void pf_leave_frame_term(const pf_task *task, pf_frame_terms request, int term,
                                   int64_t frame, double sum) {
    if (request.kind == PF_BY_COUNTS && term >= pf_length(pf_term_rows(&task->pass)))
        return;
    double *entry = pf_frame_sum(task, request.first_row + term, frame);
    *entry = request.adds ? *entry + sum : sum;
}

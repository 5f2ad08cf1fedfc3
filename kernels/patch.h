/* Frames that do not lie on the object's grid.
 *
 * Each gets a patch of its own, interpolated from the object: a *gather*. Stacked, the patches are
 * an object on whose grid the frames do lie, so passes know nothing of all this. A *scatter* is the
 * gather's adjoint, and adds sums over the patches to a sum over the object. */
#pragma once

#include "kernels/pass.h"

enum { PF_TAPS = 8, PF_STRIP = 8 };

/* patch(y, x) = Σ taps[0][i] taps[1][j] field(corner.y + y + i, corner.x + x + j) */
typedef struct {
    pf_corner corner;
    float taps[2][PF_TAPS];
    float spread[2][PF_TAPS]; /* the same for light: not negative, and 1 in all */
} pf_placement;

typedef struct {
    int side, planes;
    int width;                      /* of the taps: PF_TAPS, or 1 for whole pixels */
    int64_t rows, columns;          /* of the field */
    int64_t first, count;           /* the frames */
    const pf_placement *placements; /* of all frames */
    pf_complex *patches;            /* (planes, count, side, side) */

    /* To gather. */
    const pf_complex *field;

    /* To scatter. No frame reaches further than `margin` from where the model has it. */
    const float *light; /* (count, side, side), for the target's weight */
    pf_object_sum target;
    pf_range touched[2];       /* rows and columns */
    const int64_t *row_starts; /* the model's */
    int margin;
} pf_patch_op;

/* The frames that may touch those rows, counted from the first. */
PF_INLINE pf_range pf_frames_near(const pf_patch_op *op, int64_t y, int64_t rows) {
    pf_range near = {op->row_starts[PF_MAX(y - op->side - op->margin + 1, 0)] - op->first,
                     op->row_starts[PF_MIN(y + rows + op->margin, op->rows)] - op->first};
    pf_range all = {0, op->count};
    return pf_overlap(near, all);
}

PF_INLINE int64_t pf_patch_row(const pf_patch_op *op, int plane, int64_t frame, int64_t y) {
    return ((plane * op->count + frame) * op->side + y) * op->side;
}

PF_INLINE int64_t pf_field_row(const pf_patch_op *op, int plane, int64_t y) {
    return (plane * op->rows + y) * op->columns;
}

/* ---- A GPU thread's share: PF_STRIP pixels, one below the other. `width` is a constant. ---- */

PF_INLINE void pf_gather_strip(int width, const pf_patch_op *op, int plane, int64_t frame, int y,
                               int x) {
    const pf_placement *at = &op->placements[op->first + frame];
    const pf_complex *from =
        op->field + pf_field_row(op, plane, at->corner.y + y) + at->corner.x + x;
    pf_complex sums[PF_STRIP] = {{0}};
    PF_UNROLL
    for (int row = 0; row < PF_STRIP + width - 1; row++) {
        pf_complex along = pf_make(0, 0);
        if (y + row >= op->side + width - 1)
            continue;
        PF_UNROLL
        for (int j = 0; j < width; j++)
            along = pf_mix(at->taps[1][j], from[row * op->columns + j], 1, along);
        PF_UNROLL
        for (int k = 0; k < PF_STRIP; k++)
            if (row >= k && row - k < width)
                sums[k] = pf_mix(at->taps[0][row - k], along, 1, sums[k]);
    }
    PF_UNROLL
    for (int k = 0; k < PF_STRIP; k++)
        if (y + k < op->side)
            op->patches[pf_patch_row(op, plane, frame, y + k) + x] = sums[k];
}

typedef struct {
    pf_complex sums[PF_STRIP];
    float weights[PF_STRIP];
} pf_strip_sums;

/* (y, x) is the strip's first pixel, from the frame's corner. */
PF_INLINE void pf_add_patch_to_strip(int width, const pf_patch_op *op, int plane, int64_t frame,
                                     int y, int x, bool weighs, pf_strip_sums *strip) {
    const pf_placement *at = &op->placements[op->first + frame];
    PF_UNROLL
    for (int row = 1 - width; row < PF_STRIP; row++) {
        pf_complex along = pf_make(0, 0);
        float light = 0;
        if (y + row < 0 || y + row >= op->side)
            continue;
        PF_UNROLL
        for (int j = 0; j < width; j++) {
            if (x < j || x - j >= op->side)
                continue;
            int64_t pixel = pf_patch_row(op, plane, frame, y + row) + x - j;
            along = pf_mix(at->taps[1][j], op->patches[pixel], 1, along);
            light += weighs ? at->spread[1][j] * op->light[pixel] : 0;
        }
        PF_UNROLL
        for (int k = 0; k < PF_STRIP; k++)
            if (k >= row && k - row < width) {
                strip->sums[k] = pf_mix(at->taps[0][k - row], along, 1, strip->sums[k]);
                strip->weights[k] += at->spread[0][k - row] * light;
            }
    }
}

PF_INLINE void pf_scatter_strip(int width, const pf_patch_op *op, int plane, int64_t y, int64_t x) {
    int64_t pixel = pf_field_row(op, plane, y) + x, rows = op->touched[0].end - y;
    bool weighs = op->target.weight && plane == 0;
    pf_strip_sums strip = {{{0}}};
    PF_UNROLL
    for (int k = 0; k < PF_STRIP; k++)
        if (k < rows) {
            strip.sums[k] = op->target.sum[pixel + k * op->columns];
            strip.weights[k] = weighs ? op->target.weight[pixel + k * op->columns] : 0;
        }
    pf_range frames = pf_frames_near(op, y, PF_STRIP);
    for (int64_t frame = frames.begin; frame < frames.end; frame++) {
        pf_corner corner = op->placements[op->first + frame].corner;
        int down = (int)(y - corner.y), across = (int)(x - corner.x), reach = op->side + width - 1;
        if (across >= 0 && across < reach && down > -PF_STRIP && down < reach)
            pf_add_patch_to_strip(width, op, plane, frame, down, across, weighs, &strip);
    }
    PF_UNROLL
    for (int k = 0; k < PF_STRIP; k++)
        if (k < rows) {
            op->target.sum[pixel + k * op->columns] = strip.sums[k];
            if (weighs)
                op->target.weight[pixel + k * op->columns] = strip.weights[k];
        }
}

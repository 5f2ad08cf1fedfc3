/* Interpolation for frames that do not lie on the object's pixel grid.
 *
 * A *gather* interpolates a patch for each frame from the object. Stacked, the patches are an
 * object on whose grid the frames do lie, so a pass need not interpolate. A *scatter* is the
 * gather's adjoint: it adds each frame's Σ conj(P) wave to a sum over the object. */
#pragma once

#include "kernels/pass.h"

typedef struct {
    /* A patch is `side` pixels square, and has a plane for each object mode. */
    int side, planes;
    int width;                  /* the taps in use: PF_TAPS, or 1 for whole pixels */
    int64_t rows, columns;      /* the shape of a plane of `field` or `target` */
    int64_t first, count;       /* the index of the first frame, and the number of frames */
    const pf_stencil *stencils; /* one for each frame of the model */
    pf_complex *patches;        /* (planes, count, side, side); a scatter may overwrite them */

    /* A gather reads this field, (planes, rows, columns). */
    const pf_complex *field;

    /* The rest is for a scatter. */
    int probe_modes;
    const pf_complex *probe;
    int64_t probe_stride;    /* as in pf_model */
    int shared_modes;        /* likewise */
    const pf_complex *waves; /* laid out like a block's */
    bool less_estimate;      /* ψ − PO is scattered, with O from `patches` */
    pf_object_sum target;
    pf_range touched[2];       /* the rows and the columns of `target` that the frames reach */
    const int64_t *row_starts; /* as in pf_model */
    /* No stencil reaches further than this from its frame's corner, in pixels. */
    int margin;
} pf_patch_op;

/* The frames that may touch `rows` rows from row y on, counted from `op->first`. */
PF_INLINE pf_range pf_frames_near(const pf_patch_op *op, int64_t y, int64_t rows) {
    pf_range near = {op->row_starts[PF_MAX(y - op->side - op->margin + 1, 0)] - op->first,
                     op->row_starts[PF_MIN(y + rows + op->margin, op->rows)] - op->first};
    pf_range all = {0, op->count};
    return pf_overlap(near, all);
}

/* The index in `patches` at which a row of a patch starts. */
PF_INLINE int64_t pf_patch_row(const pf_patch_op *op, int plane, int64_t frame, int64_t y) {
    return ((plane * op->count + frame) * op->side + y) * op->side;
}

PF_INLINE int64_t pf_field_row(const pf_patch_op *op, int plane, int64_t y) {
    return (plane * op->rows + y) * op->columns;
}

/* Where the first probe mode's wave starts. The next ones follow `planes` frames' areas apart. */
PF_INLINE int64_t pf_first_wave(const pf_patch_op *op, int plane, int64_t frame) {
    return (frame * op->probe_modes * op->planes + plane) * op->side * op->side;
}

/* One mode of the probe of one of the frames. */
PF_INLINE const pf_complex *pf_probe_mode(const pf_patch_op *op, int64_t frame, int mode) {
    int64_t area = (int64_t)op->side * op->side;
    return op->probe + mode * area +
           (mode && op->shared_modes ? op->shared_modes * area : frame * op->probe_stride);
}

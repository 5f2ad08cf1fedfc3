/* A back end's plan, with the buffers in which the composed route keeps results between its calls.
 */
#pragma once

#include "kernels/backend.h"

typedef struct {
    pf_device *device;
    pf_plan *plan;
    pf_plan_spec spec;

    /* The patches of one batch, (object modes or slices, batch, side, side). Stacked like this,
     * they are an object on whose grid the frames do lie. They are NULL unless the spec has
     * interpolation. */
    pf_complex *patches;
    pf_complex *step_patches;       /* the patches of a line pass's search direction */
    const pf_corner *patch_corners; /* (batch): where each frame lies in the stack */
    pf_range gathered;              /* the frames that `patches` holds now */

    /* For a pf_probe_table; NULL unless the spec has modes for one. A model has either a table or
     * patches, so the arrays lie in the memory of `patches`. */
    pf_complex *table_probes, *table_sums, *table_halfway;
    float *table_illuminations;
    bool table_has_sums;
    float shift_taps[PF_SHIFTS][PF_SHIFT_TAPS]; /* as in pf_table_op */

    pf_complex *background_terms; /* (batch, side, side); NULL unless the spec has a background */
    pf_complex
        *stacks; /* (pf_stack_count(), batch, probe_modes, side, side); NULL if there are none */

    /* These are NULL unless the spec has a detector's side. */
    pf_complex *detector_waves; /* (pf_detector_stack_count(), batch, modes, side, side) */
    pf_complex *readings, *spare_readings; /* (batch, PF_READING_PLANES, that side, that side) */
} pf_pipeline;

/* The device memory that pf_pipeline_open() takes. */
int64_t pf_pipeline_bytes(const pf_backend *backend, const pf_plan_spec *spec);
void pf_pipeline_open(pf_pipeline *pipeline, pf_device *device, const pf_plan_spec *spec);

/* Must be called when the object or the stencils have changed. */
static inline void pf_forget_patches(pf_pipeline *pipeline) {
    pipeline->gathered = (pf_range){0, 0};
}

/* The stack that holds each frame's probe as it arrives at a slice. Only a varying probe has one
 * for slice 0. */
pf_complex *pf_incident_stack(const pf_pipeline *pipeline, int slice);

/* The stack for a direction or a gradient of the probe at a slice. Neighbouring slices have
 * different ones. */
pf_complex *pf_spare_stack(const pf_pipeline *pipeline, int slice);

/* The elements from one frame's probe to the next in a stack. */
static inline int64_t pf_stack_stride(const pf_pipeline *pipeline) {
    return (int64_t)pipeline->spec.probe_modes * pipeline->spec.side * pipeline->spec.side;
}

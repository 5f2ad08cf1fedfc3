/* A small scan of random values, set up as a task for any back end. */
#pragma once

#include "kernels/compose.h"

typedef struct {
    int side, probe_modes, object_modes, frames;
    bool near_field, compact;
    pf_fusion fusion;
    int batch;            /* the frames in one pass; all of them if 0 */
    bool tall;            /* the object has rows enough to keep a GPU busy with a block for each */
    bool background;      /* passes may name one */
    bool probe_per_frame; /* `probe`, its step and its sum are then stacks */
    bool interpolated;    /* frames lie between the pixels */
    int slices;           /* of a thick object, which must have one mode */
    int basis_planes;     /* of a varying probe */
    int resample; /* above 0 for a detector that blurs, and has pixels so many times as wide */
    bool table;   /* frames have shifted probes, and have left the rows that they are sorted by */
} task_shape;

typedef struct {
    pf_device *device;
    pf_plan *plan;
    pf_pipeline *pipeline;
    task_shape shape;
    pf_task task;
    pf_corner *corners; /* on the host */
    int64_t object_size, probe_size, wave_size;
    pf_complex *object, *probe, *probe_sum;
    float *probe_illumination;
    pf_complex *background; /* (side, side), positive in the real parts; a pass may name it */
} random_task;

extern const pf_table_shifts random_shifts; /* of every table */

/* The same shape gives the same values on every device. */
random_task make_random_task(pf_device *device, task_shape shape);

/* Runs a pass over all frames, batch by batch. A projection makes both sums, like a gradient. */
void run_pass(const random_task *on, pf_pass pass);

/* Copies device memory to the host. */
void *fetch(const random_task *from, pf_pool *pool, const void *data, int64_t bytes);
double total_of(const random_task *from, int row);

/* Opens the CPU, or the first GPU for "cuda". Returns NULL if that is not usable. */
pf_device *open_named_device(pf_context *context, const char *name);

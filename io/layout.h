/* Which frames of a dataset make up a scan, and where each was taken. */
#pragma once

#include "io/stack.h"

typedef struct {
    int64_t count;
    int64_t *frames; /* indices into the stack */
    double (*positions_m)[2];
} pf_layout;

/* One of several scans along an extra first axis of frames, positions and filter. */
typedef struct {
    int64_t index, count;
} pf_outer_axis;

/* Matches positions to frames, then applies bounding box, skip, filter and order. */
bool pf_layout_read(pf_pool *pool, const pf_data_config *config, const pf_stack *frames,
                    pf_outer_axis outer, pf_layout *layout);

/* A few of a loaded scan's frames, back on the host for a closer look. */
#pragma once

#include "core/data/dataset.h"

typedef struct {
    int64_t frames; /* 0 after a failure, or if this rank has none */
    int side;
    /* (frames, side, side) in photons, with a far-field beam in the middle. Masked pixels are
     * negative. */
    float *counts;
    double (*positions_m)[2]; /* (frames), as given */
} pf_frame_sample;

/* Copies this rank's frames that lie nearest to the middle of its part of the scan. The larger the
 * frames are, the fewer it takes. */
pf_frame_sample pf_sample_middle_frames(const pf_dataset *data, pf_pool *pool);

/* The root of the mean frame, in the real parts. It has no data after a failure. */
pf_image pf_mean_amplitude(pf_pool *pool, const pf_frame_sample *sample);

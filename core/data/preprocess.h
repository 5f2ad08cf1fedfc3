/* From a detector's frame to the square that the engines get: centre, crop, orient, bin, pack. */
#pragma once

#include "core/data/distortion.h"
#include "core/data/screening.h"
#include "core/parallel/comm.h"

typedef struct {
    pf_window window;  /* in the detector's pixels; it may reach beyond them */
    pf_window present; /* the part that the detector has */
    int orientation, rebin;
    int side;      /* of a prepared frame */
    int center[2]; /* the beam in a prepared frame */
    pf_hot_pixels hot_pixels;
    double beam_offset[2]; /* from that pixel to the beam's exact centre */
    pf_distortion distortion;
} pf_preprocessing;

/* Collective, since finding a centre of mass reads all frames. It screens the frames on the way. */
bool pf_plan_preprocessing(pf_comm *comm, pf_source *source, pf_screening *screening,
                           pf_preprocessing *preprocessing);

/* Where a point of a prepared frame lies on the detector, with its padding. */
void pf_to_detector(const pf_source *source, const pf_preprocessing *preprocessing,
                    double point[2]);

/* Whether the detector's pixel comes from the file. Its two sizes are then those of the raw frame,
 * and change places with its axes; a pair in the config is taken as it stands, as in PtyPy. */
static inline bool pf_has_recorded_pixel(const pf_data_config *config, const pf_source *source) {
    return config->recorded_psize.file || config->pixel_m[0] != source->settings.pixel_m[0] ||
           config->pixel_m[1] != source->settings.pixel_m[1];
}

/* Swaps a pair of (y, x) if the orientation transposes. */
void pf_transpose_pair(int64_t orientation, double pair[2]);

/* The scratch that one thread needs for pf_prepare_frame(). */
int64_t pf_prepare_bytes(const pf_preprocessing *preprocessing);

/* Returns the (side, side) counts, within `scratch`; NULL after a failure. */
float *pf_prepare_frame(pf_source *source, const pf_preprocessing *preprocessing, int64_t frame,
                        void *scratch);

/* Stores the counts in 16 bits or as floats, with `origin` rolled to pixel 0. Returns whether they
 * fit. */
bool pf_pack_frame(const float *counts, int64_t side, const int origin[2], bool compact,
                   void *frame);

/* Adds the valid counts' Σ I, Σ I y and Σ I x to `moments`. */
void pf_add_moments_of_frame(const float *counts, int64_t rows, int64_t columns, double moments[3]);

/* Adds those pixels of a frame, of 16-bit counts or of floats, to each pixel's sum of counts and to
 * its number of valid frames. */
void pf_add_to_mean(const void *counts, bool compact, pf_range pixels, double *restrict sums,
                    double *restrict valid);

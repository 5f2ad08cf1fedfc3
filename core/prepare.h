/* From a detector's frame to the square that the engines get: centre, crop, orient, bin, pack. */
#pragma once

#include "core/comm.h"
#include "io/source.h"

typedef struct {
    pf_window window;  /* in the detector's pixels; it may reach beyond them */
    pf_window present; /* the part that the detector has */
    int orientation, rebin;
    int side;      /* of a prepared frame */
    int center[2]; /* the beam in a prepared frame */
} pf_recipe;

/* Collective, since finding a centre of mass reads all frames. */
bool pf_make_recipe(pf_comm *comm, pf_source *source, pf_recipe *recipe);

/* The scratch that one thread needs for pf_prepare_frame(). */
int64_t pf_prepare_bytes(const pf_recipe *recipe);

/* Returns the (side, side) counts, within `scratch`; NULL after a failure. */
const float *pf_prepare_frame(pf_source *source, const pf_recipe *recipe, int64_t frame,
                              void *scratch);

/* Stores the counts in 16 bits or as floats, with `origin` rolled to pixel 0. Returns whether they
 * fit. */
bool pf_pack_frame(const float *counts, int64_t side, const int origin[2], bool compact,
                   void *frame);

/* Adds the valid counts' Σ I, Σ I y and Σ I x to `moments`. */
void pf_add_moments_of_frame(const float *counts, int64_t rows, int64_t columns, double moments[3]);

/* Deals frames and object rows to ranks: sorted by row, each rank gets an equal run of frames. */
#pragma once

#include "core/geometry.h"

/* Rows of the whole object. Every row has one owner, who sums it and counts it in dot products. */
typedef struct {
    pf_range frames;  /* of the sorted order */
    pf_range touched; /* by those frames */
    pf_range owned;
    pf_range held; /* all of the above, and `reach` rows about the owned ones */
} pf_band;

typedef struct {
    int64_t *order; /* the frames' numbers in the input, sorted by corner */
    pf_band *bands; /* one for each rank; some may be empty */
} pf_partition;

/* `reach` is how far a filter on the object looks. */
bool pf_make_partition(pf_pool *pool, const pf_geometry *geometry, int ranks, int64_t reach,
                       pf_partition *partition);

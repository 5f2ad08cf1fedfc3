#include "core/partition.h"

#include <stdlib.h>

static int by_corner(const void *left, const void *right, void *data) {
    const pf_corner *corners = data;
    int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    if (corners[i].y != corners[j].y)
        return corners[i].y < corners[j].y ? -1 : 1;
    if (corners[i].x != corners[j].x)
        return corners[i].x < corners[j].x ? -1 : 1;
    return (i > j) - (i < j);
}

bool pf_make_partition(pf_pool *pool, const pf_geometry *geometry, int ranks, int64_t reach,
                       pf_partition *partition) {
    int64_t frames = geometry->frames, rows = geometry->extent[0];
    int64_t *order = partition->order = PF_NEW(pool, int64_t, frames);
    pf_band *bands = partition->bands = PF_NEW(pool, pf_band, ranks);
    if (!order || !bands)
        return false;
    for (int64_t i = 0; i < frames; i++)
        order[i] = i;
    qsort_r(order, (size_t)frames, sizeof *order, by_corner, geometry->corners);

    int64_t busy = PF_MIN(ranks, frames), boundary = 0;
    for (int rank = 0; rank < busy; rank++) {
        pf_band *band = &bands[rank];
        band->frames = (pf_range){frames * rank / busy, frames * (rank + 1) / busy};
        band->touched =
            (pf_range){geometry->corners[order[band->frames.begin]].y,
                       geometry->corners[order[band->frames.end - 1]].y + geometry->side};
        /* Half of the rows that two neighbours share go to each. */
        band->owned.begin = boundary;
        band->owned.end = boundary =
            rank + 1 < busy ? geometry->corners[order[band->frames.end]].y + geometry->side / 2
                            : rows;
        band->held = (pf_range){PF_MAX(PF_MIN(band->touched.begin, band->owned.begin - reach), 0),
                                PF_MIN(PF_MAX(band->touched.end, band->owned.end + reach), rows)};
    }
    return true;
}

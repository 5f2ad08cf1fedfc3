/* Where a reconstructed object can be trusted. */
#pragma once

#include "core/geometry.h"

/* A rectangle of the object, in the positions' coordinates. */
typedef struct {
    double middle_m[2], size_m[2];
} pf_area;

/* The scan's bounding box, shrunk until it lies within the outline of the positions, and moved to
 * where the probe's light falls. It is at least half as wide as the probe. */
pf_area pf_covered_area(const pf_geometry *geometry, const pf_image *probe);

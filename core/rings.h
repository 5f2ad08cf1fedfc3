/* The Fourier ring correlation of two images, against the half-bit threshold. */
#pragma once

#include "core/align.h"
#include "io/ring_plot.h"

bool pf_correlate_rings(pf_pool *pool, const pf_aligned_pair *pair, pf_rings *rings);

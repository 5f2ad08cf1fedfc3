/* What ranks send each other of their fields. */
#pragma once

#include "core/model/field.h"

typedef struct {
    int64_t staging, inbox; /* in bytes; see pf_space */
} pf_halo_buffers;

/* `on_gpu` is whether the space's fields will be in a GPU's memory. */
pf_halo_buffers pf_halo_buffer_sizes(const pf_space *space, bool on_gpu);
void pf_allocate_halo_buffers(pf_space *space);

/* Collective: adds up the ranks' parts of a sum and, unless that is NULL, of its
 * illumination. A probe's total reaches all ranks. A row of an object reaches its owner, who adds
 * in the ranks' order. */
void pf_halo_reduce(pf_field *sum, float *illumination);

/* The same in two halves; the second is collective. Work that is queued between them may add to an
 * object's owned rows, and a GPU does it while the other rows travel. No other exchange of that
 * object may come between them. */
void pf_halo_begin_reduce(const pf_field *sum, float *illumination);
void pf_halo_finish_reduce(pf_field *sum, float *illumination);

/* Collective: if the halo is stale, copies the owners' rows into it. Deferred sums then travel
 * with them. */
void pf_halo_update(pf_field *field);

/* Collective: copies the owners' rows of a sum and of its illumination into their halos. Deferred
 * sums travel with them. */
void pf_halo_spread(pf_field *sum, float *illumination);

/* Collective: the whole field on rank 0's host. On the other ranks the image has a shape but no
 * data. */
pf_image pf_collect_field(pf_pool *pool, const pf_field *field);

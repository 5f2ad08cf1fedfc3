/* The table of roles: for each sort of unknown, how it is kept, shaped and stored in a result. The
 * memory plan, allocation, rollback, checkpoints and results all go by it. */
#pragma once

#include "core/model/problem.h"
#include "io/results/ptyr.h"

typedef struct {
    pf_storage_rule rule;
    /* Sets the planes, rows and columns of a field. For numbers it is NULL, or gives their width as
     * the planes. */
    void (*shape)(const pf_unknown *unknown, int64_t shape[3]);
    /* Collective: puts its value into the results of the scans that use it, which are indexed like
     * the config's. NULL if results do not hold it. */
    void (*store)(const pf_unknown *unknown, pf_pool *pool, pf_scan_result *results);
} pf_role_traits;

const pf_role_traits *pf_traits_of(pf_role role);

/* Collective: an object or a probe as results hold it. Only rank 0 gets the pixels. An object keeps
 * as much of its margin as frames reach into, and its slices are multiplied. A probe lies at the
 * sample's surface, and is without Q and in the units of the frames. */
pf_storage pf_collect_object(const pf_unknown *object, pf_pool *pool);
pf_storage pf_collect_probe(const pf_unknown *probe, pf_pool *pool);

/* Stores an object that this rank holds alone, with all of its margin. Its pixels go to `room`,
 * which has pf_space_bytes(). That takes one copy, and no fresh memory. */
void pf_store_object_in(pf_complex *room, const pf_unknown *object, pf_pool *pool,
                        pf_scan_result *results);

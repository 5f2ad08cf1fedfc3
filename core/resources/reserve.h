/* Memory that is taken ahead of need, while a job waits for a live scan. A GPU's driver takes
 * milliseconds for each allocation, and far longer to pin host memory. */
#pragma once

#include "core/resources/device_choice.h"

typedef struct pf_reserve pf_reserve;

/* Opens the device, which starts CUDA, and takes a part of its memory. A lack of memory only leaves
 * the reserve empty. It lives in `pool`, and is NULL after a failure. */
pf_reserve *pf_open_reserve(const pf_comm *comm, pf_pool *pool, const pf_device_config *config);

/* Has the device, which is entered, allocate from the reserve whatever fits there. `wanted_bytes`
 * is all that the job could use on it. If the reserve would stand in the way of that, it is given
 * up. Only one device may draw on it at a time. */
void pf_draw_on_reserve(pf_reserve *reserve, pf_device *device, int64_t wanted_bytes);

/* Pinned host memory that may be used until the device next allocates. */
typedef struct {
    char *data;
    int64_t bytes;
} pf_stage_memory;

/* These take NULL too. A device that draws on the reserve must be closed before the reserve is. */
pf_stage_memory pf_idle_host_memory(const pf_reserve *reserve);
void pf_close_reserve(pf_reserve *reserve);

/* Starting CUDA takes a good part of a second, so a thread does that while frames are read. */
#pragma once

#include "core/parallel/comm.h"
#include "params/config.h"

#include <pthread.h>

typedef struct {
    pf_device_config device;
    int node_rank;
    pthread_t thread;
    bool is_running;
} pf_warm_up;

/* Makes the context of the GPU that this rank would take, if there is one. Nothing is reported, as
 * whoever opens the device next meets the same trouble. */
void pf_begin_warm_up(pf_warm_up *warm_up, const pf_comm *comm, const pf_device_config *device);
void pf_end_warm_up(pf_warm_up *warm_up);

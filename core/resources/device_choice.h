/* Which device a rank computes on, and how much memory it may take. */
#pragma once

#include "core/parallel/comm.h"
#include "kernels/cuda/gpu.h"
#include "params/config.h"

typedef struct {
    const pf_backend *backend;
    bool is_gpu;
    int64_t device_bytes, host_bytes; /* on the CPU the first come out of the second */
    bool limited;                     /* by device.memory_limit, not by what is free */
    const char *name;
} pf_budget;

/* The GPU for the rank with this number on its node, or -1. Ranks take the usable ones in turn;
 * a process keeps an exclusive one that it has. */
int pf_choose_gpu(const pf_gpu_list *list, int node_rank);

typedef struct {
    pf_device *device; /* the caller must close it, even after a failure; may be NULL */
    bool is_gpu;
    pf_gpu gpu; /* which one, if so */
    const char *reason;
} pf_opening;

/* Starting CUDA takes a good part of a second. No other rank is involved. */
pf_opening pf_open_device(const pf_comm *comm, pf_pool *pool, const pf_device_config *config);

/* What this rank may take of a device that it has opened, and is inside. */
pf_budget pf_budget_of(const pf_comm *comm, const pf_device_config *config,
                       const pf_opening *opened);

/* Collective: shares out the memory among the ranks on a device, and tells of their choices. */
pf_budget pf_assign_device(pf_comm *comm, pf_pool *pool, const pf_device_config *config,
                           const pf_opening *opened);

/* The budget that pf_assign_device() would most likely give, without starting CUDA. */
pf_budget pf_estimate_budget(const pf_comm *comm, pf_pool *pool, const pf_device_config *config);

/* Collective: finds how many ranks will share this rank's GPU, without opening it. */
void pf_count_gpu_sharers(pf_comm *comm, pf_pool *pool);

/* Collective: fixes each rank's share of its node's memory and of its GPU's, for jobs that the
 * ranks will start at different times. */
void pf_share_memory(pf_comm *comm, pf_pool *pool, bool wants_gpu);

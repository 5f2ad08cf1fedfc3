/* Decides, before anything is loaded, what stays on the device and what is streamed. */
#pragma once

#include "core/model/experiment.h"
#include "core/resources/device_choice.h"

/* Bytes on this rank, over all scans. Counts that may not fit 16 bits are reckoned at 32. */
typedef struct {
    int64_t fields, scratch, resident, slots; /* on the device */
    int64_t evicted, host_other;              /* on the host */
} pf_memory_plan;

static inline int64_t pf_device_total(const pf_memory_plan *plan) {
    return plan->fields + plan->scratch + plan->resident + plan->slots;
}

/* Completes each model's plan_spec and its data's stream_spec, or says why the job cannot fit. */
bool pf_plan_memory(pf_experiment *experiment, const pf_budget *budget, pf_memory_plan *plan);

/* What the job would take on that device if memory were no object. */
int64_t pf_wanted_device_bytes(const pf_experiment *experiment, const pf_device *device);

int64_t pf_host_total(const pf_memory_plan *plan, const pf_budget *budget);

/* A line for the whole, and one for each scan. */
const char *pf_describe_memory_plan(pf_pool *pool, const pf_experiment *experiment,
                                    const pf_budget *budget, const pf_memory_plan *plan);

/* The one run loop: the engines of a config, one after another, on all of its problems. */
#pragma once

#include "core/model/experiment.h"
#include "engines/algorithms.h"
#include "engines/recipe/stages.h"
#include "io/results/ptyr.h"

typedef struct {
    const pf_config *config;
    pf_experiment *experiment;
    pf_comm *comm;
    pf_engine *engines;            /* one for each problem */
    int64_t engine_index;          /* of the next iteration */
    int64_t iteration, iterations; /* done: within that engine, and in all */
    int64_t *lengths;              /* the iterations that each engine has done */
    int *ml_types;                 /* (engines, scans): what each likelihood engine went by */
    pf_fit *fits;                  /* (scans): the verdict, once the run is finished */
    pf_recipe recipe;              /* if the config's acts */
    pf_record *records;
    int64_t record_count, record_capacity;
    pf_record latest;     /* the last iteration, with the last errors that were recorded */
    double seconds;       /* of iterating, in all */
    double group_seconds; /* of iterating since the last record */
    /* Of the runs on fewer frames that this one follows on from. Only the records count them. */
    int64_t earlier_records, earlier_iterations;
    /* It went on from a checkpoint whose fields have the widest margin of all its engines. */
    bool keeps_widest_margin;
    /* While the caller sets the first, the first of several engines is neither reviewed nor ended.
     * The second then says that it has no more to do, and should not be stepped. */
    bool is_held, awaits_release;
} pf_run;

/* For an experiment that is loaded. */
bool pf_run_open(pf_run *run, pf_experiment *experiment);

/* Collective: gives every problem the arrangement, the modes and the mask for that engine. */
void pf_run_arrange(pf_run *run, int64_t index);

static inline bool pf_run_is_finished(const pf_run *run) {
    return run->engine_index == run->config->engines.count;
}

/* The verdict on the scan that fits worst; NaN until the run is finished. */
double pf_worst_misfit_to_noise(const pf_run *run);

/* The most iterations that the engines from `first` on may do. */
int64_t pf_run_length(const pf_config *config, int64_t first);

void pf_run_add_record(pf_run *run, pf_record record);

/* Collective: gets the engines going again, once counters, states and fields have been put back. */
void pf_run_refresh(pf_run *run);

/* After PF_NOT_FINITE, the estimate is as it was before and no failure is recorded, so it can still
 * be saved. */
typedef enum { PF_STEPPED, PF_NOT_FINITE } pf_step_outcome;

/* Collective: one iteration. It runs in lockstep, so a rank that has failed may leave it out only
 * if all have agreed on the failure. */
pf_step_outcome pf_run_step(pf_run *run);

/* The handle behind ptyforge.h. */
#pragma once

#include "api/log_filter.h"
#include "core/data/arrays.h"
#include "core/data/frame_cache.h"
#include "core/resources/memory_plan.h"
#include "core/resources/reserve.h"
#include "core/start/inputs.h"
#include "engines/run_loop.h"
#include "ptyforge.h"

#include <stdatomic.h>

typedef struct pf_given_frames {
    struct pf_given_frames *next;
    const char *label;
    pf_arrays arrays;
} pf_given_frames;

struct ptyforge {
    pf_context context;
    pf_pool pool;
    pf_comm comm;

    /* What the caller gave. */
    const char *config_text, *config_path, *output;
    pf_value *overrides;           /* a tree of texts, named by their dotted keys; later ones win */
    pf_given_frames *given_frames; /* the latest first */
    pf_given_start *given_starts;  /* likewise */
    bool has_added_frames;
    bool
        is_chained; /* a batch has given it its starts, and its result stands whichever they were */
    bool takes_snapshot; /* of a live scan, and does not follow it */
    const char *folder;  /* of the config file, or of the parent's; may be NULL */
    int half;            /* 1 or 2 to take only that half of each scan's frames */
    ptyforge_log_callback *log;
    ptyforge_progress_callback *progress;
    void *log_user, *progress_user;
    bool resumes;
    atomic_bool cancelled;
    const ptyforge *batch;                        /* that runs this job, or NULL */
    pf_device *(*wrap_device)(pf_device *device); /* for tests */

    /* For a job that was made from a data file; see api/commands/data_file.c. The study runs jobs
     * of its own, so validation reaches it through a pointer. */
    struct pf_data_file *data_file;
    bool (*complete_config)(ptyforge *job);
    pf_frame_cache frame_cache;

    const pf_config *config; /* once validated */
    const pf_value *tree;    /* as it was read, before the overrides */
    const pf_value *overridden_tree;
    const char *run_name;
    const pf_value *input_files; /* once pf_input_files() has looked for them */

    /* For a job that is loaded again as it gains frames; see api/intake.h and api/reload.h. */
    const pf_config *first_config;        /* a later load has its own, in the load's pool */
    const pf_given_frames *joined_frames; /* the latest of the given ones that are in the fit */
    struct pf_live *live;                 /* NULL unless it has a live scan */
    pf_reserve *reserve;                  /* for the loads during that scan; may be NULL */
    struct pf_set_aside *aside;           /* the estimate, between two loads */
    pf_pool aside_pool;
    pf_value *engine_names; /* that records point to */
    pf_log_filter log_filter;
    pf_value *noted_lines;

    /* Once loading has begun. */
    pf_pool load_pool;
    pf_pool growth_pool; /* for what the last frames that joined in place have replaced */
    pf_experiment *experiment;
    pf_device *device;
    bool inside; /* the device has been entered */
    pf_memory_plan memory;
    pf_run run;
    bool loaded, diverged;
    bool broken;          /* by a failure that every later call repeats */
    int64_t resumed_from; /* iterations */
    const char *result;   /* the last that a run has written */
    bool skipped;         /* `result` was finished already, and stands for the job's state */
    bool is_claimed;      /* no other job writes its result and checkpoint meanwhile */
    bool has_checkpointed;
    const char *file_stamp; /* of the input files, as they were before they were read */
    time_t started;
    double load_seconds, save_seconds;

    pf_pool report_pool, array_pools[PTYFORGE_PROBE_WEIGHTS + 1];
    const char *report;
};

/* Forgets the last call's failure. Returns false if the job is broken, and must repeat it. */
bool pf_start_afresh(ptyforge *job);

/* Every call that can fail stands between these. The second is collective. */
bool pf_begin_call(ptyforge *job);
ptyforge_status pf_end_call(ptyforge *job);

/* Begins a call that changes a setting, which is not collective. It fails if the job is loaded, or
 * if the call's arguments are not `complete`. */
bool pf_begin_setting(ptyforge *job, bool complete);

/* Collective: whether any rank has been cancelled. A cancellation is used up by this. */
bool pf_take_cancellation(ptyforge *job);

/* The latest frames that the caller has given to a scan, or NULL. */
const pf_arrays *pf_given_arrays(const ptyforge *job, const char *label);

/* Callbacks run outside the device's context. */
void pf_set_inside(ptyforge *job, bool inside);

/* Replaces the report by text, or by a value as JSON. */
void pf_leave_text(ptyforge *job, const char *text);
void pf_leave_json(ptyforge *job, const pf_value *value);

/* One scan on one rank: its data, its estimate, and the room that engines work in. */
#pragma once

#include "core/field.h"
#include "core/stream.h"
#include "params/config.h"

enum { PF_MOST_SPARES = 3 };

/* What the engines of a run will ask of a scan, all of them together. */
typedef struct {
    bool waves, likelihood, poisson;
    int object_spares, probe_spares;
    int64_t reach;  /* of filters on the object, in rows */
    bool recenters; /* which can reach half a frame */
} pf_needs;

/* Over all ranks, and over valid pixels. */
typedef struct {
    double total_counts, brightest_counts, masked_share;
    double poisson_floor; /* the Poisson cost of a perfect fit; only if needed */
} pf_statistics;

/* The object or the probe, with its working fields. */
typedef struct {
    pf_space space;
    pf_field value;
    pf_field before; /* as it was when the iteration began */
    pf_field sum;    /* over frames: a numerator, or a gradient */
    float *weight;
    pf_field spares[PF_MOST_SPARES];
} pf_unknown;

typedef struct {
    /* Known after the survey. */
    const pf_scan_config *config;
    const char *id; /* as in a result */
    pf_pool *pool;
    pf_comm *comm;
    pf_needs needs;
    pf_source *source;
    pf_recipe recipe;
    pf_geometry geometry;
    pf_partition partition;
    pf_band band; /* this rank's */

    /* Completed by the memory plan. */
    pf_plan_spec plan_spec;
    pf_stream_spec stream_spec;

    pf_device *device;
    pf_plan *plan;
    pf_stream stream;
    pf_model model;
    pf_unknown object, probe; /* the probe includes Q */
    pf_corner *corners;       /* the model's, on the host */
    double *sums;             /* room on the host for the model's table of sums */
    pf_statistics statistics;
    bool waves_are_current;
} pf_scan;

/* Collective: works out all that can be known without reading the frames. It takes `source`. */
bool pf_scan_survey(pf_scan *scan, pf_source *source, const pf_device_config *device);

/* What pf_scan_allocate() takes besides the stream and the plan. */
int64_t pf_scan_field_bytes(const pf_scan *scan, bool on_gpu);

bool pf_scan_allocate(pf_scan *scan, pf_device *device);

static inline bool pf_scan_has_compact_counts(const pf_scan *scan) {
    return scan->source->compact && scan->recipe.rebin == 1;
}

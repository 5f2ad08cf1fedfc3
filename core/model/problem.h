/* A forward model ties one data set to some unknowns: it predicts the frames from them. A problem
 * is the forward models that are linked by shared unknowns, and is all that an engine sees. Scans
 * that share nothing are problems of their own. */
#pragma once

#include "base/random.h"
#include "core/data/dataset.h"
#include "core/model/requirements.h"
#include "core/optics/geometry.h"
#include "kernels/compose.h"

enum { PF_FOURIER_ERROR, PF_PHOTON_ERROR, PF_EXIT_ERROR, PF_ERRORS };

/* Of a frame from its corner, as (y, x) in pixels. */
typedef struct {
    double of[2];
} pf_offset;

/* Where the frames lie if the probe is shifted, and the lists of a pf_probe_table. All are parts of
 * one array, in this order. */
typedef struct {
    int64_t *starts, *members;
    pf_corner *corners; /* moved by the whole pixels of their offsets */
    uint8_t *entries;
    bool *jumps; /* the corner is not the one that the frame had before */
} pf_shifted_frames;

/* Where this rank's frames lie on the object, for each place. All arrays but the first are NULL
 * unless the problem interpolates. */
typedef struct {
    pf_corner *corners;   /* on the host, in the rows that this rank holds */
    pf_offset *given;     /* the offsets that the input's positions have */
    bool subpixel;        /* offsets are interpolated, rather than rounded */
    bool displaced;       /* some frame is not at its corner */
    pf_stencil *staged;   /* on the host: room for stencils on their way to the device */
    pf_stencil *stencils; /* on the device */

    /* See core/model/probe_shift.h. These replace the stencils if the problem shifts its probes. */
    pf_shifted_frames shifted, shifted_on_device;
    pf_table_shifts shifts;
    int64_t row_slack;
    bool has_jumps;
} pf_placement;

typedef struct pf_forward {
    int index;        /* among the config's scans */
    const char *id;   /* as in a result */
    pf_random random; /* for the engines */
    struct pf_problem *problem;
    struct pf_forward *next; /* in its problem */

    pf_dataset *data;
    pf_unknown *unknowns[PF_ROLES]; /* NULL for those that it does not have */
    pf_geometry geometry;
    pf_placement placement;
    /* The counts of the brightest frame that this probe and object would give at this scan's flux.
     */
    double brightest_counts;

    /* How it is computed. */
    pf_plan_spec plan_spec; /* completed by the memory plan */
    pf_pipeline pipeline;
    pf_model view; /* as the kernels see it */
    /* Fields shaped like the probe, for a scan that shares one: its own part of the probe's sums;
     * and, if it has a flux, the probe and a direction times the flux's root. */
    pf_field probe_terms, scaled_probe, scaled_direction;
    float *probe_illumination;
    /* What the view's transfer functions and weights were last made from; see pf_begin_passes(). */
    double uploaded_geometry[3];
    float *uploaded_weights; /* on the host */
    pf_complex *frame_waves; /* (2, modes, side, side), for engines that take single frames */

    /* What passes have left. */
    double *sums;                      /* the host's copy of the view's table */
    double totals[PF_SUM_ROWS];        /* of its rows, over all ranks */
    double (*frame_errors)[PF_ERRORS]; /* for each place; NULL unless an engine records them */
    double position_cost_unit;         /* of the likelihood that has left its sums by position */
    bool has_table;                    /* the present passes go through a table of shifted probes */
    bool waves_are_current;            /* the stream's exit waves belong to the present estimate */
} pf_forward;

typedef struct pf_problem {
    pf_comm *comm;
    pf_forward *models;   /* a list, in the config's order */
    pf_unknown *unknowns; /* a list, in the order of their roles */
    int model_count;
    const pf_requirements
        *requirements;          /* of all engines together, which memory is allocated for */
    pf_arrangement arrangement; /* the present one */
    bool interpolates;          /* its frames may lie off their corners */
    bool shifts_probes;         /* to get there, rather than interpolate the objects */
    const char *shift_reason;   /* as last logged */
    double *totals;             /* (models, PF_SUM_ROWS): room for one all-reduce */
} pf_problem;

static inline pf_unknown *pf_next_unknown(pf_unknown *unknown, unsigned roles) {
    while (unknown && !(roles & 1U << unknown->role))
        unknown = unknown->next;
    return unknown;
}

static inline pf_forward *pf_next_user(pf_forward *model, const pf_unknown *unknown) {
    while (model && model->unknowns[unknown->role] != unknown)
        model = model->next;
    return model;
}

#define PF_EACH_MODEL(model, problem)                                                              \
    for (pf_forward * (model) = (problem)->models; (model); (model) = (model)->next)

/* `roles` is a set, such as PF_OBJECTS | PF_PROBES. */
#define PF_EACH_UNKNOWN(unknown, problem, roles)                                                   \
    for (pf_unknown * (unknown) = pf_next_unknown((problem)->unknowns, roles); (unknown);          \
         (unknown) = pf_next_unknown((unknown)->next, roles))

/* The forward models that use an unknown. */
#define PF_EACH_USER(model, unknown)                                                               \
    for (pf_forward * (model) = pf_next_user((unknown)->owner->problem->models, unknown); (model); \
         (model) = pf_next_user((model)->next, unknown))

static inline const char *pf_label_of(const pf_forward *model) {
    return model->data->config->is.label;
}

/* The factor on a model's intensities; 1 unless it has a fitted flux. */
static inline double pf_flux_of(const pf_forward *model) {
    return model->unknowns[PF_FLUX] ? *model->unknowns[PF_FLUX]->numbers : 1;
}

/* Whether two models see the same object under the same probe. */
static inline bool pf_are_replicates(const pf_forward *a, const pf_forward *b) {
    return a->unknowns[PF_OBJECT] == b->unknowns[PF_OBJECT] &&
           a->unknowns[PF_PROBE] == b->unknowns[PF_PROBE];
}

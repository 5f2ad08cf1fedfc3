/* An unknown is something that is fitted. It comes with all the room that engines need to fit it.
 */
#pragma once

#include "core/model/field.h"

/* What an unknown stands for. core/model/roles.c has a row for each. */
typedef enum {
    PF_OBJECT,       /* O: (object modes or slices, rows, columns) */
    PF_PROBE,        /* P times Q: (probe modes, side, side) */
    PF_BACKGROUND,   /* B, in photons: (side, side) in the real parts, rolled like the counts */
    PF_POSITIONS,    /* (y, x) for each frame: its offset from its corner, in pixels */
    PF_FLUX,         /* one number: the scan's intensity over that of another with its P and O */
    PF_COARSE_PHASE, /* the object's phase on a grid of cells; see core/model/coarse_phase.h */
    /* The logarithm of the factor on all gaps between slices, and the change of the tilt (y, x). */
    PF_SLICE_GEOMETRY,
    PF_PROBE_BASIS,   /* (1 + eigenprobes, side, side); see core/model/probe_variation.h */
    PF_PROBE_WEIGHTS, /* for each frame, a weight for each plane of that basis */
    PF_ROLES,
} pf_role;

/* Sets of roles. */
enum {
    PF_OBJECTS = 1 << PF_OBJECT,
    PF_PROBES = 1 << PF_PROBE,
    PF_BACKGROUNDS = 1 << PF_BACKGROUND,
    PF_COARSE_PHASES = 1 << PF_COARSE_PHASE,
    PF_PROBE_BASES = 1 << PF_PROBE_BASIS,
    PF_ALL_ROLES = (1 << PF_ROLES) - 1,
};

typedef enum {
    PF_BANDED_FIELD,     /* on the device, cut among the ranks */
    PF_REPLICATED_FIELD, /* on the device, whole on every rank */
    PF_PER_FRAME,        /* on the host: a row of numbers for each of this rank's places */
    PF_PER_SCAN,         /* on the host: one row of numbers, the same on every rank */
} pf_distribution;

/* How the unknowns of one role are kept. */
typedef struct {
    const char *name; /* in a checkpoint */
    pf_distribution distribution;
    int width;                 /* of a row of numbers; 0 if the role's `shape` gives it */
    const char *velocity_name; /* in a checkpoint; NULL unless the numbers have velocities */
    bool is_derived; /* its value follows from the others, and is neither saved nor restored */
} pf_storage_rule;

enum { PF_MAX_WORK_FIELDS = 3 };

/* Totals over the scans that use an unknown. */
typedef struct {
    int64_t frames;
    double pixels;      /* in all those frames */
    double counts;      /* likewise */
    double frame_modes; /* each scan's frames times its object modes */
    double dose;        /* of an object: the counts for each of its scanned pixels */
} pf_data_totals;

typedef struct pf_unknown {
    pf_role role;
    pf_storage_rule rule;
    struct pf_forward *owner; /* the scan whose config describes it; others may share it */
    struct pf_unknown *next;  /* in its problem */
    pf_data_totals totals;

    /* Of a field. */
    pf_space space;
    pf_field value;
    pf_field previous;   /* the value when this iteration began */
    pf_field gradient;   /* by the conjugate of the value; for projections, a numerator instead */
    float *illumination; /* (rows, columns): Σ |P|² over an object, Σ |O|² over a probe */
    double peak_illumination; /* its greatest pixel, from pf_add_peak_illumination() */
    double step_numerator, step_denominator; /* from pf_add_step_products() */
    int work_count;
    pf_field work[PF_MAX_WORK_FIELDS]; /* the present engine says what these hold */

    /* Of an object. */
    pf_band *bands;      /* (ranks), which `space` points to */
    pf_band *bare_bands; /* (ranks): the same, as they would be without a margin or a filter */
    const pf_complex *margin_values; /* (planes): what a new margin of an object starts with */

    /* Of numbers; each is (rows, rule.width). */
    int64_t rows;
    double *numbers, *previous_numbers, *velocities;
} pf_unknown;

static inline bool pf_is_field(const pf_unknown *unknown) {
    return unknown->rule.distribution == PF_BANDED_FIELD ||
           unknown->rule.distribution == PF_REPLICATED_FIELD;
}

static inline int64_t pf_numbers_bytes(const pf_unknown *unknown) {
    return unknown->rows * unknown->rule.width * (int64_t)sizeof(double);
}

/* The device memory that pf_allocate_fields() takes. */
int64_t pf_unknown_bytes(const pf_unknown *unknown, bool on_gpu);

/* Each does nothing for the other sort of unknown. Values start as 0. */
void pf_allocate_fields(pf_unknown *unknown, pf_device *device);
void pf_allocate_numbers(pf_unknown *unknown, pf_pool *pool, int64_t local_frames,
                         int64_t spare_frames);

/* Collective: copies the value to the previous one, or back. */
void pf_remember_value(pf_unknown *unknown);
void pf_restore_value(pf_unknown *unknown);

/* Short runs on a part of a scan that is held in memory. */
#pragma once

#include "api/job.h"

/* Prepared frames; in the far field, with the beam rolled to their middle. */
typedef struct {
    const pf_forward *model;
    int64_t frames;     /* 0 after a failure */
    int64_t lit_pixels; /* that have counts, in all those frames */
    float *counts;
    double (*positions_m)[2];
    double *excess_noise; /* as the first trial that needed it has measured it */
} pf_excerpt;

/* Reads neighbouring frames of a surveyed scan: the larger they are, the fewer. They are from its
 * middle, unless the scan has been inspected and shows nothing there. */
pf_excerpt pf_take_excerpt(const pf_forward *model, pf_pool *pool, int64_t fewest);

enum { PF_DEFOCUS_STEPS = 6 };
#define PF_WIDEST_STEP 0.64 /* the share of the frame that the probe fills at the last */

/* Distances from the focus, from 0 on, at which a far-field probe fills ever more of the frame. */
bool pf_list_defoci(const pf_excerpt *part, pf_pool *pool, double steps_m[PF_DEFOCUS_STEPS]);

typedef struct {
    const pf_value *tree; /* a config with one scan; its data and its engines are replaced */
    int orientation;      /* of the excerpt's frames */
    int mirror;           /* of its positions: 2 for y, 1 for x, as in an orientation */
    bool patient;         /* five times the iterations */
    bool lenient;         /* faults of the excerpt count as diverging, and do not fail the job */
    /* If this is not 0, the trial is so many iterations of LSQML, and gives its misfit over the
     * noise. */
    int lsqml_iterations;
    bool fits_flux; /* those iterations give each frame a scale */
} pf_trial;

/* Runs on this rank alone. Returns the photon error that it ends with; infinite if it diverges. */
double pf_run_trial(ptyforge *job, const pf_excerpt *part, const pf_trial *trial);

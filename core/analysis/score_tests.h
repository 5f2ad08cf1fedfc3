/* Score tests: how much of the misfit would one Newton step on something that is not being fitted
 * remove? They change no unknown, so a run goes on as if they had not been made.
 *
 * Every call is collective, and takes Anscombe's likelihood with what is fitted so far. If that is
 * floating, a gradient must have been taken at the present estimate. */
#pragma once

#include "core/model/cost.h"

typedef struct {
    double gain;       /* the misfit that would go */
    double parameters; /* that it takes; by chance, each removes one pixel's misfit */
    double size;       /* of the change; each test says in what */
} pf_score;

/* The size is the rms move, in pixels. */
pf_score pf_score_positions(pf_problem *problem, const pf_likelihood *likelihood);

/* The same for the scans' scale, rotation and shear alone. It goes by what that call has left. */
pf_score pf_score_scan_shape(pf_problem *problem);

/* The size is the rms change of the frames' intensities, as a share. */
pf_score pf_score_fluxes(pf_problem *problem, const pf_likelihood *likelihood);

typedef struct {
    pf_score background; /* a smooth one; the size is its mean, in photons */
    pf_score mask;       /* the size is the number of bad pixels */
    /* Of the pixels that hold most of the light: the mean misfit of one, and whether the model
     * would be better there if it were brighter. */
    double bright_misfit;
    bool bright_pixels_lack_light;
    int64_t *bad_pixels; /* in the rolled frame; NULL after a failure */
} pf_pixel_scores;

/* Looks at each detector pixel's residuals, over up to 128 frames from all over the scan. The
 * model's pipeline must be made for a background. It overwrites the background's gradient. */
pf_pixel_scores pf_score_pixels(pf_forward *model, const pf_likelihood *likelihood, pf_pool *pool);

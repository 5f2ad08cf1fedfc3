/* Operators on the exit waves ψ that projection engines keep for every frame. All are collective.
 */
#pragma once

#include "core/model/problem.h"

/* The update ψ ← PO + b (Π(f) − f), with f = c PO + (1 − c) ψ, where Π gives a wave the measured
 * modulus. */
typedef struct {
    double b, c;
    /* The Fourier error that a frame may keep. If it is NaN, it is relax_factor² / 4 times the mean
     * count of the brightest frame. */
    double power_bound, relax_factor;
    bool measures_change;  /* the exit error is wanted */
    bool measures_photons; /* the photon error is wanted, which costs one more transform */
} pf_projection;

/* Sets ψ to PO, unless the waves belong to the present estimate already. */
void pf_start_exit_waves(pf_problem *problem);

/* Collective, after frames have moved. A frame whose probe is shifted jumps to another corner at
 * times. Its stored waves then lie a pixel off, so they start again as PO. */
void pf_restart_jumped_waves(pf_problem *problem);

/* Notes that the estimate is about to move away from the waves. */
void pf_discard_exit_waves(pf_problem *problem);

/* Updates the waves of one block, and adds them to `target` unless its sum is NULL. This is for the
 * problem's other operators. */
void pf_project_block(pf_forward *model, const pf_block *block, const pf_projection *projection,
                      pf_object_sum target);

/* For PF_OBJECT, leaves Σ conj(P) ψ in each object's gradient and Σ |P|² in its illumination; and
 * likewise for PF_PROBE. Unless `projection` is NULL, the waves are updated first, in the same
 * sweep. */
void pf_sum_exit_waves(pf_problem *problem, pf_role role, const pf_projection *projection);

/* The errors that the last projection of every frame has left, summed over the frames. With
 * `of_frames`, each model keeps its frames' own too. */
void pf_report_projection(pf_problem *problem, const pf_projection *projection, bool of_frames,
                          double errors[PF_ERRORS]);

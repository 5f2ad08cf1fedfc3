/* The step of LSQML (Odstrčil, Menzel and Guizar-Sicairos, 2018) for one unknown.
 *
 * With g its gradient and Λ its illumination, the direction is d = g / (Λ + damping · max Λ). The
 * length −⟨g, d⟩ / ⟨d, Λ d⟩ lowers ‖χ − (the step's change of the waves)‖² most, where χ is the
 * waves' residual.
 *
 * The three calls come in this order, and the batch of each of the first two must be finished
 * before the next. A GPU that has the problem to itself does all the work in the last, and so
 * never waits for the host. */
#pragma once

#include "core/model/inner_products.h"

/* Finds max Λ. */
void pf_add_step_peak(pf_products *batch, pf_unknown *unknown);

/* Finds ⟨g, d⟩ and ⟨d, Λ d⟩. */
void pf_add_step_products(pf_products *batch, pf_unknown *unknown, double damping);

/* out = from + that share of the step; `from` may be NULL, for the bare step. For an object,
 * pf_halo_spread() must have been called on g and Λ. */
void pf_take_least_squares_step(pf_field *out, const pf_field *from, const pf_unknown *unknown,
                                double damping, double share);

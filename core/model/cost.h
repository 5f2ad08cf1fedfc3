/* The cost of a problem's estimate, and its derivatives by the unknowns.
 *
 * Every call is collective. Each clears its sums, sweeps over the frames of every model, and adds
 * up over the ranks, so a caller need know nothing of those steps. */
#pragma once

#include "core/model/problem.h"

/* How modelled intensities are compared with counts. docs/engines.md has the formulas. */
typedef struct {
    pf_ml_type noise_model; /* never PF_ML_AUTO */
    double renormalization; /* photons to a count, in the Gaussian weights */
    bool floating;          /* each frame has a fitted scale, which the last gradient found */
    bool background;        /* the models' backgrounds are added */
    bool by_positions;      /* gradients also leave what pf_find_move_costs() needs */
} pf_likelihood;

/* The same likelihood as a pass of that kind, for the problem's other operators. */
pf_pass pf_likelihood_pass(const pf_forward *model, const pf_likelihood *likelihood,
                           pf_pass_kind kind);

/* Near a good fit, the cost is about this times Σ (√model − √count)². */
double pf_cost_unit(const pf_likelihood *likelihood);

/* The cost alone. A floating one is found by way of the gradients, and overwrites them. */
double pf_cost(pf_problem *problem, const pf_likelihood *likelihood);

/* The same for each of one model's places, with its frames at those offsets. They stay there. */
const double *pf_frame_costs_at(pf_forward *model, const pf_likelihood *likelihood,
                                const pf_offset *offsets);

enum { PF_ALL_FRAMES = -1 };

static inline int pf_minibatch_count(const pf_problem *problem) {
    return problem->models->data->local.groups;
}

/* These two leave the gradient of the cost of one minibatch, or of PF_ALL_FRAMES, in the objects,
 * the probes and any backgrounds that the likelihood has. That by the basis of a varying probe is
 * added up from the first minibatch to the last.
 *
 * The objects' gradients and illuminations are there after the first call. What is deferred between
 * the two travels with the probes' sums, and so costs no wait. */
void pf_begin_gradient(pf_problem *problem, const pf_likelihood *likelihood, int minibatch,
                       bool with_illumination);
void pf_finish_gradient(pf_problem *problem, const pf_likelihood *likelihood, int minibatch,
                        bool with_illumination);

/* Once the last minibatch's gradient is finished: the sum of the costs that the gradients found,
 * each frame's as it was then. This needs no message. */
double pf_cost_of_gradients(const pf_problem *problem);

/* Turns those costs into errors as results give them, summed over the frames. With `of_frames`,
 * each model keeps its frames' own too. This needs no message. */
void pf_report_costs(pf_problem *problem, const pf_likelihood *likelihood, bool of_frames,
                     double errors[PF_ERRORS]);

/* The cost at the estimate plus τ times a direction, less that at the estimate. */
typedef struct {
    double
        coefficients[PF_MAX_TERMS]; /* of τ⁰, τ¹ and so on, up to the degree that was asked for */
    double
        curvature; /* Gauss and Newton's part of the coefficient of τ², which cannot be negative */
} pf_cost_polynomial;

/* The direction is `scale` times that work field of each object and probe. `degree` is 2 or 8. */
pf_cost_polynomial pf_cost_along(pf_problem *problem, const pf_likelihood *likelihood,
                                 int direction, double scale, int degree);

/* Either of these makes every model ready for pf_find_move_costs(). The first serves after
 * gradients that were taken `by_positions`, and the second takes a pass over the frames. */
void pf_fetch_position_sums(pf_problem *problem);
void pf_differentiate_by_positions(pf_problem *problem, const pf_likelihood *likelihood);

/* How a frame's own cost changes as it moves along each axis: the coefficients of the move and of
 * its square, in pixels. The second holds for the noise models that compare amplitudes. */
typedef struct {
    double slope[2], curvature[2];
} pf_move_cost;

/* One for each of this rank's places; NULL after a failure. */
const pf_move_cost *pf_find_move_costs(const pf_forward *model, pf_pool *pool);

/* Measures the photons that each model gives in its valid pixels. The two calls after it need no
 * message, and give the measured photons over those: for one model, and for all that use an
 * unknown. */
void pf_measure_brightness(pf_problem *problem);
double pf_brightness_ratio(const pf_forward *model);
double pf_shared_brightness_ratio(const pf_unknown *unknown);

/* Call this once floating gradients have visited every frame. After the ranks' next meeting, the
 * two brightness ratios give the mean of the frames' scales, and `excess` has had a sum added for
 * the call below. For the noise models that compare amplitudes, the scales are of amplitudes. */
void pf_defer_scales(pf_problem *problem, double expected, double *excess);

/* The rms of the shares by which the scales lie above the expected one. Each frame is weighted by
 * its brightness, and one below that scale counts as 0. This needs no message. */
double pf_rms_scale_excess(const pf_problem *problem, double excess);

/* LSQML (Odstrčil, Menzel and Guizar-Sicairos, 2018): a step for the object and one for the probe
 * after each minibatch, of the lengths that fit the minibatch's corrected waves best.
 *
 * Each minibatch covers the whole scan thinly, so a step on it is about as good as one on all
 * frames. They come in the same order every time: a random order is noise, which the momentum
 * (Nesterov's, from one iteration to the next) would pile up. */
#include "core/model/exit_waves.h"
#include "core/model/halo.h"
#include "core/model/least_squares_step.h"
#include "core/model/penalties.h"
#include "core/model/slices.h"
#include "core/model/vector.h"
#include "engines/likelihood.h"
#include "engines/position_refinement.h"

/* The work field of each unknown: its value one iteration before. */
enum { EARLIER };
enum { FITTED = PF_OBJECTS | PF_PROBES };
/* A cost that rises by this factor has been overshot, and the momentum starts anew. */
#define OVERSHOT 1.02
/* Of the step for a varying probe's weights and eigenprobes. */
#define VARIATION_STEP 0.9
/* A floating scale without a closed form is one Gauss-Newton step from 1, which comes out too high
 * on either side of 1. The object then dims under that frame, and the scale rises. Above 1 that
 * runs away, and below 1 it dies out. So during an iteration, the scales' mean is kept below 1, by
 * this many times their rms excess over it. Any more would bias the fit, and so there is a limit.
 */
#define HEADROOM_PER_EXCESS 2.0
#define MAX_HEADROOM 0.15

typedef struct {
    double last_cost; /* of the last iteration */
    double streak;    /* the iterations since that last rose */
    double headroom;  /* by which the floating scales' mean is to be below 1, in amplitude */
} lsqml_state;

static const pf_state_member state_members[] = {
    PF_STATE_MEMBER(lsqml_state, last_cost),
    PF_STATE_MEMBER(lsqml_state, streak),
    PF_STATE_MEMBER(lsqml_state, headroom),
};

static void require(const pf_engine_config *config, pf_requirements *requirements) {
    requirements->gradients = true;
    requirements->fits[PF_BACKGROUND] |= config->ml.background;
    requirements->arrangement.groups =
        PF_MAX(requirements->arrangement.groups, (int)config->lsqml.batches);
    pf_require_work_fields(requirements, PF_OBJECT, 1);
    pf_require_work_fields(requirements, PF_PROBE, 1);
}

/* The unknowns that make up for a wrong brightness. */
static unsigned brightness_role(const pf_engine *engine) {
    return pf_updates_probes(engine) ? PF_PROBES : PF_OBJECTS;
}

/* Multiplies the waves that come from this unknown, in a way that the momentum does not take for a
 * step. The slices of an object share the factor. */
static void brighten(pf_unknown *unknown, double factor) {
    if (!(factor > 0 && isfinite(factor)))
        return;
    double each = pow(factor, 1 / (double)pf_illumination_planes(&unknown->space));
    pf_multiply(&unknown->value, each);
    pf_multiply(&unknown->work[EARLIER], each);
}

/* Object and probe would each make up for all of a wrong brightness, and together overshoot. So
 * would an object alone, if floating scales multiplied its steps. */
static void match_brightness(const pf_engine *engine) {
    if (!pf_updates_probes(engine) && !engine->config->ml.floating_intensities)
        return;
    pf_measure_brightness(engine->problem);
    PF_EACH_UNKNOWN (unknown, engine->problem, brightness_role(engine))
        brighten(unknown, sqrt(pf_shared_brightness_ratio(unknown)));
}

/* The mean of the floating scales during this iteration; 1 if there are none. */
static double working_scale(const pf_engine *engine) {
    return 1 - ((const lsqml_state *)engine->state)->headroom;
}

/* Brings that mean back to 1, with what it has drifted, and sets it for the next iteration. */
static void leave_working_scale(const pf_engine *engine, double excess) {
    lsqml_state *state = engine->state;
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        brighten(object, working_scale(engine));
    PF_EACH_UNKNOWN (unknown, engine->problem, brightness_role(engine))
        brighten(unknown, pf_shared_brightness_ratio(unknown) / working_scale(engine));
    state->headroom =
        fmin(HEADROOM_PER_EXCESS * pf_rms_scale_excess(engine->problem, excess), MAX_HEADROOM);
}

static void start(pf_engine *engine) {
    pf_discard_exit_waves(engine->problem);
    PF_EACH_UNKNOWN (unknown, engine->problem, FITTED)
        pf_copy(&unknown->work[EARLIER], &unknown->value);
    match_brightness(engine);
}

static void apply_momentum(pf_unknown *unknown, double momentum) {
    if (momentum > 0)
        pf_axpby(&unknown->value, 1 + momentum, &unknown->value, -momentum,
                 &unknown->work[EARLIER]);
    pf_copy(&unknown->work[EARLIER], &unknown->previous);
}

static unsigned stepped_probes(const pf_engine *engine) {
    return pf_updates_probes(engine) ? PF_PROBES : 0;
}

/* The products that give the steps' lengths travel with the objects' gradients. Each rank can then
 * step its halo too, which saves sending the new values in an exchange of their own. */
static void measure_steps(const pf_engine *engine) {
    pf_products batch = {0};
    PF_EACH_UNKNOWN (unknown, engine->problem, PF_OBJECTS | stepped_probes(engine))
        pf_add_step_products(&batch, unknown, engine->config->lsqml.wavefield_damping);
    pf_defer_products(&batch);
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        pf_halo_spread(&object->gradient, object->illumination);
    pf_settle(engine->problem->comm);
}

/* Each slice of a thick object would remove all of the waves' residual by itself, so they divide
 * the step among them. The slices behind, and floating scales, may also amplify a change. */
static void take_step(const pf_engine *engine, pf_field *out, const pf_field *from,
                      const pf_unknown *unknown, double amplification) {
    const pf_lsqml_config *config = &engine->config->lsqml;
    double share = config->step / (1 + (double)engine->iteration / config->step_half_life) /
                   ((double)pf_illumination_planes(&unknown->space) * amplification);
    pf_take_least_squares_step(out, from, unknown, config->wavefield_damping, share);
}

/* A support applies to the step, which then has to be made in a field of its own. */
static void step_probe(const pf_engine *engine, pf_unknown *probe, double amplification) {
    pf_support support = pf_support_of(engine);
    if (isnan(support.real) && isnan(support.fourier)) {
        take_step(engine, &probe->value, &probe->value, probe, amplification);
        return;
    }
    take_step(engine, &probe->gradient, NULL, probe, amplification);
    pf_apply_support(probe, &probe->gradient, support);
    pf_axpby(&probe->value, 1, &probe->value, 1, &probe->gradient);
}

static double find_amplification(const pf_engine *engine) {
    double amplification = 1;
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        amplification = fmax(amplification, pf_downstream_gain(object));
    return amplification * working_scale(engine) * working_scale(engine);
}

static void take_steps(pf_engine *engine, const pf_likelihood *likelihood, double amplification) {
    measure_steps(engine);
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        take_step(engine, &object->value, &object->value, object, amplification);
    PF_EACH_UNKNOWN (probe, engine->problem, stepped_probes(engine))
        step_probe(engine, probe, amplification);
    /* Each minibatch sees the same background, so they share one Newton step. */
    PF_EACH_UNKNOWN (background, engine->problem, likelihood->background ? PF_BACKGROUNDS : 0)
        pf_take_newton_step(&background->value, &background->value,
                            1.0 / pf_minibatch_count(engine->problem), &background->gradient);
}

/* The gradients of one minibatch, and the peaks of their illuminations. */
static void find_gradients(const pf_engine *engine, const pf_likelihood *likelihood, int minibatch,
                           double *amplification) {
    pf_problem *problem = engine->problem;
    pf_products peaks = {0};
    pf_begin_gradient(problem, likelihood, minibatch, true);
    if (minibatch == 0)
        *amplification = find_amplification(engine);
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS) {
        pf_add_penalty_gradient(object, likelihood, 1.0 / pf_minibatch_count(problem), true);
        pf_add_step_peak(&peaks, object);
    }
    pf_send_products_ahead(&peaks);
    pf_finish_gradient(problem, likelihood, minibatch, true);
    PF_EACH_UNKNOWN (probe, problem, stepped_probes(engine))
        pf_add_step_peak(&peaks, probe);
    pf_defer_products(&peaks);
}

static void iterate(pf_engine *engine) {
    pf_problem *problem = engine->problem;
    lsqml_state *state = engine->state;
    pf_likelihood likelihood = pf_likelihood_of(engine);
    likelihood.by_positions = pf_wants_position_gradient(engine);
    double momentum = fmin(engine->config->lsqml.momentum, state->streak / (state->streak + 3));
    PF_EACH_UNKNOWN (unknown, problem, engine->iteration > 0 ? FITTED : 0)
        apply_momentum(unknown, momentum);
    PF_EACH_UNKNOWN (object, problem, likelihood.floating ? PF_OBJECTS : 0)
        brighten(object, 1 / working_scale(engine));
    double amplification = 1, excess = 0;
    for (int minibatch = 0; minibatch < pf_minibatch_count(problem); minibatch++) {
        find_gradients(engine, &likelihood, minibatch, &amplification);
        if (likelihood.floating && minibatch == pf_minibatch_count(problem) - 1)
            pf_defer_scales(problem, working_scale(engine), &excess);
        take_steps(engine, &likelihood, amplification);
    }
    pf_refine_variations(engine, VARIATION_STEP / amplification);
    if (likelihood.floating)
        leave_working_scale(engine, excess);

    double cost = pf_cost_of_gradients(problem);
    pf_products batch = {0};
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_add_penalty_cost(&batch, &cost, object, &likelihood);
    pf_finish_products(&batch);
    state->streak =
        engine->iteration == 0 || cost > OVERSHOT * state->last_cost ? 0 : state->streak + 1;
    state->last_cost = cost;
    pf_report_costs(problem, &likelihood, engine->config->record_local_error, engine->errors);
}

const pf_algorithm pf_lsqml_algorithm = {require, start,         iterate,
                                         NULL,    state_members, PF_COUNT(state_members)};

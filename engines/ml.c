/* Maximum likelihood (Thibault and Guizar-Sicairos, 2012): non-linear conjugate gradients on all
 * objects and probes together.
 *
 * Each iteration ends by evaluating cost and gradient at its new estimate. That checks the step at
 * no extra expense, since the next iteration needs them anyway. */
#include "core/model/coarse_phase.h"
#include "core/model/exit_waves.h"
#include "core/model/halo.h"
#include "core/model/inner_products.h"
#include "core/model/penalties.h"
#include "core/model/vector.h"
#include "engines/likelihood.h"
#include "engines/polynomial.h"
#include "engines/position_refinement.h"

/* The work fields of each unknown. */
enum { LAST_GRADIENT, DIRECTION, BLUR_SCRATCH };
enum { SEARCHED = PF_OBJECTS | PF_PROBES, MAX_TRIALS = 12 };
enum { SIDE_STEPPED = PF_BACKGROUNDS | PF_PROBE_BASES | 1 << PF_PROBE_WEIGHTS };
/* Costs that differ by less than this share cannot be told apart in single precision. */
#define COST_RESOLUTION 1e-7
/* Of the steps for a background and for a varying probe. Object and probe move at the same time, to
 * the same end. */
#define SIDE_STEP 0.5
#define CUT_SHORT 0.3
/* Frames whose probes are shifted move in steps, which can raise the cost by up to this share. */
#define ROUNDING_OF_MOVES 0.01

typedef struct {
    double cost;                    /* at the present estimate, with the regulariser */
    double smoothing;               /* the present σ of the gradient's blur, in pixels */
    double probe_scale;             /* the weight of the probes' gradient against the objects' */
    double object_norm, probe_norm; /* the last gradient's, squared; both 0 to start afresh */
    double probe_was_free;          /* 1 if the last iteration moved the probes */
    double coarse_weight; /* of the coarse phase in a direction; 0 until it has been measured */
    double plain_length;  /* of the step before that */
} ml_state;

static const pf_state_member state_members[] = {
    PF_STATE_MEMBER(ml_state, cost),          PF_STATE_MEMBER(ml_state, smoothing),
    PF_STATE_MEMBER(ml_state, probe_scale),   PF_STATE_MEMBER(ml_state, object_norm),
    PF_STATE_MEMBER(ml_state, probe_norm),    PF_STATE_MEMBER(ml_state, probe_was_free),
    PF_STATE_MEMBER(ml_state, coarse_weight), PF_STATE_MEMBER(ml_state, plain_length),
};

static void require(const pf_engine_config *config, pf_requirements *requirements) {
    const pf_ml_config *ml = &config->ml;
    requirements->gradients = true;
    requirements->poisson |= config->ml_type == PF_ML_POISSON;
    requirements->fits[PF_BACKGROUND] |= ml->background;
    requirements->fits[PF_COARSE_PHASE] |= ml->coarse_phase;
    pf_require_work_fields(requirements, PF_OBJECT, ml->smooth_gradient > 0 ? 3 : 2);
    pf_require_work_fields(requirements, PF_PROBE, 2);
    pf_require_work_fields(requirements, PF_COARSE_PHASE, ml->coarse_phase);
    requirements->arrangement.reach =
        PF_MAX(requirements->arrangement.reach, PF_MAX(pf_blur_reach(ml->smooth_gradient), 1));
}

/* The regulariser adds this times ‖DO‖² to the cost, once however many scans share the object. */
static double roughness_weight(const pf_ml_config *config, const pf_unknown *object) {
    return config->reg_del2_amplitude * config->intensity_renormalization * pf_del2_unit(object);
}

static unsigned regularized_roles(const pf_ml_config *config) {
    return config->reg_del2 && config->reg_del2_amplitude > 0 ? PF_OBJECTS : 0;
}

/* The cost at the present estimate, and its gradient with respect to conj(O) and conj(P). */
static void evaluate(pf_engine *engine) {
    const pf_ml_config *config = &engine->config->ml;
    ml_state *state = engine->state;
    pf_likelihood likelihood = pf_likelihood_of(engine);
    bool with_illumination = config->wavefield_precond || config->coarse_phase;
    likelihood.by_positions = pf_will_want_position_gradient(engine);
    pf_begin_gradient(engine->problem, &likelihood, PF_ALL_FRAMES, with_illumination);

    double regularizers = 0;
    pf_products batch = {0};
    PF_EACH_UNKNOWN (object, engine->problem, regularized_roles(config)) {
        double weight = roughness_weight(config, object);
        pf_add_del2_product(&batch, &regularizers, weight, &object->value, &object->value);
        pf_add_del2_gradient(&object->gradient, weight, &object->value);
    }
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS) {
        pf_add_penalty_cost(&batch, &regularizers, object, &likelihood);
        pf_add_penalty_gradient(object, &likelihood, 1, with_illumination);
    }
    pf_defer_products(&batch);
    pf_finish_gradient(engine->problem, &likelihood, PF_ALL_FRAMES, with_illumination);
    state->cost = pf_cost_of_gradients(engine->problem) + regularizers;
}

static void forget_direction(pf_engine *engine) {
    ml_state *state = engine->state;
    state->object_norm = state->probe_norm = 0;
    PF_EACH_UNKNOWN (unknown, engine->problem, SEARCHED)
        pf_clear(&unknown->work[DIRECTION]);
}

static void start(pf_engine *engine) {
    const pf_ml_config *config = &engine->config->ml;
    ml_state *state = engine->state;
    state->smoothing = config->smooth_gradient;
    if (engine->noise_model == PF_ML_AUTO)
        engine->noise_model = pf_choose_noise_model(engine);
    pf_discard_exit_waves(engine->problem);
    PF_EACH_UNKNOWN (unknown, engine->problem,
                     SEARCHED | (config->coarse_phase ? PF_COARSE_PHASES : 0))
        pf_clear(&unknown->work[LAST_GRADIENT]);
    forget_direction(engine);
    evaluate(engine);
}

static void find_peak_illuminations(const pf_engine *engine) {
    const pf_ml_config *config = &engine->config->ml;
    if (!config->wavefield_precond || !(config->wavefield_damping > 0))
        return;
    pf_products batch = {0};
    PF_EACH_UNKNOWN (unknown, engine->problem, SEARCHED)
        pf_add_peak_illumination(&batch, unknown);
    pf_finish_products(&batch);
}

/* Divides by the root of the illumination and, for an object, blurs. The result goes to the
 * unknown's gradient field and is returned, unless there is nothing to do and `from` itself is. */
static pf_field *precondition(const pf_engine *engine, pf_unknown *unknown, pf_field *from) {
    const pf_ml_config *config = &engine->config->ml;
    const ml_state *state = engine->state;
    bool is_object = unknown->role == PF_OBJECT;
    if (config->wavefield_precond) {
        double damping = is_object ? config->wavefield_delta_object : config->wavefield_delta_probe;
        if (config->wavefield_damping > 0)
            damping += config->wavefield_damping * unknown->peak_illumination;
        pf_precondition(&unknown->gradient, from, unknown->illumination, damping);
        from = &unknown->gradient;
    }
    if (is_object && pf_blur_reach(state->smoothing) > 0) {
        pf_blur(&unknown->gradient, from, &unknown->work[BLUR_SCRATCH], state->smoothing);
        from = &unknown->gradient;
    }
    return from;
}

/* For each role, ⟨g, g⟩ and ⟨g, the last g⟩ of the preconditioned gradients. */
typedef struct {
    double norms[PF_ROLES], overlaps[PF_ROLES];
} gradient_products;

static gradient_products measure_gradients(const pf_engine *engine, unsigned coarse_roles) {
    gradient_products sums = {0};
    pf_products batch = {0};
    PF_EACH_UNKNOWN (unknown, engine->problem, SEARCHED | coarse_roles) {
        /* A coarse phase's value is its gradient with the whole preconditioner applied. */
        const pf_field *left =
            unknown->role == PF_COARSE_PHASE ? &unknown->value : &unknown->gradient;
        pf_add_inner_product(&batch, &sums.norms[unknown->role], left, &unknown->gradient);
        pf_add_inner_product(&batch, &sums.overlaps[unknown->role], left,
                             &unknown->work[LAST_GRADIENT]);
    }
    pf_finish_products(&batch);
    return sums;
}

static double probe_scale(const pf_engine *engine, const gradient_products *sums) {
    const ml_state *state = engine->state;
    double given = engine->config->ml.scale_probe_object, probe_norm = sums->norms[PF_PROBE];
    if (!engine->config->ml.scale_precond)
        return given;
    double balanced = probe_norm > 1e-5 ? given * sums->norms[PF_OBJECT] / probe_norm : given;
    return state->probe_was_free ? pow(state->probe_scale, 0.9) * pow(balanced, 0.1) : balanced;
}

/* Polak and Ribière's β, which is kept from being negative. It leaves the new norms in the state.
 */
static double conjugacy(ml_state *state, const gradient_products *sums) {
    double last_norm = state->object_norm + state->probe_scale * state->probe_norm;
    state->object_norm =
        sums->norms[PF_OBJECT] + state->coarse_weight * sums->norms[PF_COARSE_PHASE];
    state->probe_norm = sums->norms[PF_PROBE];
    double object_overlap =
        state->coarse_weight * sums->overlaps[PF_COARSE_PHASE] + sums->overlaps[PF_OBJECT];
    double rise = state->object_norm - object_overlap +
                  state->probe_scale * (state->probe_norm - sums->overlaps[PF_PROBE]);
    return last_norm > 0 ? fmax(0, rise / last_norm) : 0;
}

/* d = β d − scale T g, where T is the preconditioner. The gradient becomes the last gradient. */
static void turn(const pf_engine *engine, pf_unknown *unknown, double beta, double scale) {
    pf_field *direction = &unknown->work[DIRECTION], *last = &unknown->work[LAST_GRADIENT];
    pf_swap(&unknown->gradient, last);
    pf_axpby(direction, beta, direction, -scale, precondition(engine, unknown, last));
}

/* Takes the part along the probe itself out of its gradient. A larger probe and a smaller object
 * give the same frames, so a regulariser would otherwise draw the search that way without end. */
static void hold_power(pf_unknown *probe) {
    double along = 0, power = 0;
    pf_products batch = {0};
    pf_add_inner_product(&batch, &along, &probe->value, &probe->gradient);
    pf_add_inner_product(&batch, &power, &probe->value, &probe->value);
    pf_finish_products(&batch);
    pf_axpby(&probe->gradient, 1, &probe->gradient, power > 0 ? -along / power : 0, &probe->value);
}

static void find_direction(pf_engine *engine) {
    pf_problem *problem = engine->problem;
    ml_state *state = engine->state;
    unsigned coarse_roles = state->coarse_weight > 0 ? PF_COARSE_PHASES : 0;
    PF_EACH_UNKNOWN (probe, problem, engine->config->ml.hold_probe_power ? PF_PROBES : 0)
        hold_power(probe);
    PF_EACH_UNKNOWN (probe, problem, PF_PROBES)
        if (pf_updates_probes(engine))
            pf_apply_support(probe, &probe->gradient, pf_support_of(engine));
        else
            pf_clear(&probe->gradient);
    PF_EACH_UNKNOWN (coarse, problem, coarse_roles)
        pf_solve_coarse_phase(coarse);
    state->smoothing *= 1 - engine->config->ml.smooth_gradient_decay;
    find_peak_illuminations(engine);
    PF_EACH_UNKNOWN (unknown, problem, SEARCHED)
        precondition(engine, unknown, &unknown->gradient);

    gradient_products sums = measure_gradients(engine, coarse_roles);
    state->probe_scale = probe_scale(engine, &sums);
    state->probe_was_free = pf_updates_probes(engine);
    double beta = conjugacy(state, &sums);
    PF_EACH_UNKNOWN (unknown, problem, SEARCHED)
        turn(engine, unknown, beta, unknown->role == PF_PROBE ? state->probe_scale : 1);
    PF_EACH_UNKNOWN (coarse, problem, coarse_roles) {
        pf_copy(&coarse->work[LAST_GRADIENT], &coarse->gradient);
        pf_add_coarse_phase(coarse, DIRECTION, -state->coarse_weight);
    }
}

/* The direction's norm over the estimate's, for the objects or the probes, whichever is larger. */
static double relative_length(pf_problem *problem) {
    double values[PF_ROLES] = {0}, directions[PF_ROLES] = {0}, length = 0;
    pf_products batch = {0};
    PF_EACH_UNKNOWN (unknown, problem, SEARCHED) {
        const pf_field *direction = &unknown->work[DIRECTION];
        pf_add_inner_product(&batch, &values[unknown->role], &unknown->value, &unknown->value);
        pf_add_inner_product(&batch, &directions[unknown->role], direction, direction);
    }
    pf_defer_products(&batch);
    /* The line search needs these halos next, and the products can travel with them. */
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_halo_update(&object->work[DIRECTION]);
    pf_settle(problem->comm);
    for (int role = 0; role < PF_ROLES; role++)
        length = fmax(length, values[role] > 0 ? sqrt(directions[role] / values[role]) : 0);
    return length;
}

/* The regularisers' terms of first and second order along the direction. They are there after the
 * ranks' next meeting. */
static void defer_regularizers(const pf_engine *engine, double stride, double *slope,
                               double *curvature) {
    const pf_ml_config *config = &engine->config->ml;
    pf_likelihood likelihood = pf_likelihood_of(engine);
    pf_products batch = {0};
    PF_EACH_UNKNOWN (object, engine->problem, regularized_roles(config)) {
        double weight = roughness_weight(config, object);
        pf_field *direction = &object->work[DIRECTION];
        pf_add_del2_product(&batch, slope, 2 * weight * stride, &object->value, direction);
        pf_add_del2_product(&batch, curvature, weight * stride * stride, direction, direction);
    }
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        pf_add_penalty_line(&batch, slope, curvature, object, &likelihood, &object->work[DIRECTION],
                            stride);
    pf_defer_products(&batch);
}

/* A step along the direction, and the cost's slope where it begins. */
typedef struct {
    double length, slope;
} step;

/* The step to the lowest point of the cost's polynomial along the direction. */
static step search_line(pf_engine *engine) {
    bool whole = engine->config->ml.line_order == PF_WHOLE_LINE;
    double length = relative_length(engine->problem);
    if (!(length > 0 && isfinite(length)))
        return (step){0, 0};
    /* A direction grows with the photons. In units of this stride, its powers stay within a float.
     */
    double stride = exp2(fmin(-ceil(log2(length)) - 4, 100));
    int degree = whole ? PF_HIGHEST_DEGREE : 2;
    pf_likelihood likelihood = pf_likelihood_of(engine);
    double slope = 0, curvature = 0;
    defer_regularizers(engine, stride, &slope, &curvature);
    pf_cost_polynomial cost =
        pf_cost_along(engine->problem, &likelihood, DIRECTION, stride, degree);
    cost.coefficients[1] += slope;
    cost.coefficients[2] += curvature;
    cost.curvature += curvature;

    /* A parabola that opens downwards has no lowest point; Gauss and Newton's always has. */
    const double *terms = cost.coefficients;
    double strides = whole || terms[2] > 0 ? pf_lowest_stationary_point(terms, degree) : NAN;
    if (!isfinite(strides))
        strides = -terms[1] / (2 * cost.curvature);
    return isfinite(strides) ? (step){strides * stride, terms[1] / stride} : (step){0, 0};
}

static void move_to(pf_engine *engine, double length) {
    PF_EACH_UNKNOWN (unknown, engine->problem, SEARCHED)
        if (length == 0)
            pf_restore_value(unknown);
        else
            pf_axpby(&unknown->value, 1, &unknown->previous, length, &unknown->work[DIRECTION]);
    evaluate(engine);
}

/* Backgrounds, varying probes and positions are not searched along the line, but take steps of
 * their own. */
static void take_side_steps(const pf_engine *engine) {
    PF_EACH_UNKNOWN (background, engine->problem,
                     engine->config->ml.background ? PF_BACKGROUNDS : 0)
        pf_take_newton_step(&background->value, &background->previous, SIDE_STEP,
                            &background->gradient);
    pf_refine_variations(engine, SIDE_STEP);
    pf_step_positions(engine);
}

/* Shortens the step until it does not raise the cost. If none will do, stays where it is and
 * forgets the direction. The side steps are taken back if the first trial fails. */
static void take_step(pf_engine *engine, step next) {
    const ml_state *state = engine->state;
    double cost = state->cost;
    for (int trial = 0; trial < MAX_TRIALS && next.length != 0; trial++) {
        if (trial == 0)
            take_side_steps(engine);
        move_to(engine, next.length);
        bool rounds_moves =
            trial == 0 && engine->problem->shifts_probes && pf_wants_position_gradient(engine);
        if (state->cost <= cost + (rounds_moves ? ROUNDING_OF_MOVES * cost : 0))
            return;
        PF_EACH_UNKNOWN (unknown, engine->problem, SIDE_STEPPED)
            pf_restore_value(unknown);
        if (trial == 0)
            pf_take_back_position_steps(engine);
        /* The lowest point of the parabola through the two costs, within reason. */
        double gain = -next.slope * next.length;
        next.length *= fmin(fmax(gain / (2 * (state->cost - cost + gain)), 0.1), 0.5);
        if (!(fabs(next.slope * next.length) > COST_RESOLUTION * cost))
            break;
    }
    move_to(engine, 0);
    forget_direction(engine);
}

/* How hard a long wave of phase pulls depends on the probe, so it is measured: the weight gives a
 * step on the coarse phase alone the length of a plain one. That shows only the waves that are in
 * the gradient. Stiffer ones show later, by cutting the steps short, and the weight then gives way.
 */
static void weigh_coarse_phase(pf_engine *engine, double length) {
    ml_state *state = engine->state;
    if (state->coarse_weight > 0 && !(length < CUT_SHORT * state->plain_length))
        return;
    forget_direction(engine);
    if (state->coarse_weight > 0) {
        state->coarse_weight *= CUT_SHORT;
        return;
    }
    PF_EACH_UNKNOWN (coarse, engine->problem, PF_COARSE_PHASES) {
        pf_solve_coarse_phase(coarse);
        pf_add_coarse_phase(coarse, DIRECTION, -1);
    }
    double weight = search_line(engine).length / length;
    state->coarse_weight = weight > 0 && isfinite(weight) ? weight : 0;
    state->plain_length = length;
}

static void iterate(pf_engine *engine) {
    pf_likelihood likelihood = pf_likelihood_of(engine);
    pf_report_costs(engine->problem, &likelihood, engine->config->record_local_error,
                    engine->errors);
    find_direction(engine);
    step next = search_line(engine);
    take_step(engine, next);
    if (engine->config->ml.coarse_phase)
        weigh_coarse_phase(engine, next.length);
}

const pf_algorithm pf_ml_algorithm = {require,  start,         iterate,
                                      evaluate, state_members, PF_COUNT(state_members)};

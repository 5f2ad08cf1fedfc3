/* Frames are moved by trials (Maiden et al., 2012), or by Newton's steps on their own costs. All
 * frames try a shift in the same sweep, as each has a cost of its own. */
#include "engines/position_refinement.h"

#include "core/analysis/affine_moves.h"
#include "core/model/exit_waves.h"
#include "core/model/frame_positions.h"
#include "engines/likelihood.h"

#include <string.h>

/* Of Newton's steps. The object follows its frames, so what they have in common, such as an error
 * of scale, shrinks only slowly without momentum. It is Nesterov's, which stays stable although a
 * slope may be up to an iteration old. */
#define LONGEST_STEP 0.3      /* pixels */
#define DAMPING 0.1           /* of the mean curvature, for frames that see little */
#define JOINT_SHARE (2 / 3.0) /* of a step, where the object also steps from the same gradient */
#define MOMENTUM 0.85

void pf_require_refinement(const pf_engine_config *config, pf_requirements *requirements) {
    bool gradient = config->refinement.method == PF_GRADIENT_METHOD;
    if (!config->refines)
        return;
    requirements->fits[PF_POSITIONS] = true;
    requirements->gradients |= gradient;
    requirements->arrangement.subpixel |= gradient;
    requirements->arrangement.max_shift_m =
        fmax(requirements->arrangement.max_shift_m, config->refinement.max_shift_m);
}

static double coarser_pixel_m(const pf_geometry *geometry) {
    return fmax(geometry->pixel_m[0], geometry->pixel_m[1]);
}

static double limit_m(const pf_engine *engine, const pf_forward *model) {
    return pf_farthest_shift_m(&model->geometry, engine->config->refinement.max_shift_m);
}

/* Trials are at least a pixel long. */
static bool can_move(const pf_refinement_config *config, const pf_geometry *geometry) {
    double reach_m = fmin(config->amplitude_m, pf_farthest_shift_m(geometry, config->max_shift_m));
    return config->method == PF_GRADIENT_METHOD || reach_m > coarser_pixel_m(geometry);
}

bool pf_refinement_acts(const pf_engine_config *config, const pf_problem *problem) {
    const pf_refinement_config *refinement = &config->refinement;
    int64_t end = PF_MIN(refinement->stop, config->numiter);
    return config->refines && refinement->start < end &&
           (end - 1) / refinement->interval * refinement->interval >= refinement->start &&
           can_move(refinement, &problem->models->geometry);
}

void pf_start_refinement(const pf_engine *engine) {
    PF_EACH_MODEL (model, engine->problem)
        if (engine->config->refines && !can_move(&engine->config->refinement, &model->geometry))
            pf_log(
                engine->problem->comm->context, PF_LOG_WARNING,
                "%s: no position will move, as position_refinement's amplitude or max_shift is not "
                "over the pixel of %.3g m",
                pf_label_of(model), coarser_pixel_m(&model->geometry));
}

/* Whether a frame at that offset is near enough to where it was given. */
static bool is_allowed(const pf_forward *model, double farthest_m, int64_t place,
                       pf_offset offset) {
    const double *given = model->placement.given[place].of, *pixel_m = model->geometry.pixel_m;
    double y_m = (offset.of[0] - given[0]) * pixel_m[0],
           x_m = (offset.of[1] - given[1]) * pixel_m[1];
    return y_m * y_m + x_m * x_m <= farthest_m * farthest_m;
}

/* The trials of one model's frames. Its own offsets are the best so far. */
typedef struct {
    const pf_engine *engine;
    pf_forward *model;
    int64_t frames;           /* on this rank */
    pf_offset *entry, *tried; /* before the trials, and in the present one */
    double *scores;           /* the least so far */
} search;

/* Proposes a shift in metres for a frame, from where it was on entry. */
static void propose(const search *trials, int64_t place, double y_m, double x_m) {
    const double *from = trials->entry[place].of, *pixel_m = trials->model->geometry.pixel_m;
    pf_offset to = {{from[0] + y_m / pixel_m[0], from[1] + x_m / pixel_m[1]}};
    trials->tried[place] =
        is_allowed(trials->model, limit_m(trials->engine, trials->model), place, to)
            ? to
            : trials->entry[place];
}

static void judge_proposals(const search *trials) {
    const pf_engine *engine = trials->engine;
    bool photons = engine->config->refinement.metric == PF_PHOTON_METRIC;
    pf_likelihood metric = pf_plain_likelihood(engine, photons ? PF_ML_GAUSSIAN : PF_ML_EUCLID);
    const double *scores = pf_frame_costs_at(trials->model, &metric, trials->tried);
    for (int64_t place = 0; place < trials->frames && pf_ok(engine->problem->comm->context);
         place++)
        if (scores[place] < trials->scores[place]) {
            trials->scores[place] = scores[place];
            pf_offsets_of(trials->model)[place] = trials->tried[place];
        }
}

static void anneal(const search *trials, double reach_m) {
    const pf_forward *model = trials->model;
    double least_m = coarser_pixel_m(&model->geometry), span_m = reach_m - least_m;
    for (int64_t trial = 0; trial < trials->engine->config->refinement.nshifts; trial++) {
        pf_random of_trial =
            pf_random_branch(pf_random_for(trials->engine, model), ~(uint64_t)trial);
        for (int64_t place = 0; place < trials->frames; place++) {
            pf_random random =
                pf_random_branch(of_trial, (uint64_t)model->data->local.numbers[place]);
            double y_m = least_m + span_m * pf_uniform(&random);
            double x_m = least_m + span_m * pf_uniform(&random);
            propose(trials, place, trial & 1 ? -y_m : y_m, trial & 2 ? -x_m : x_m);
        }
        judge_proposals(trials);
    }
}

static void search_grid(const search *trials, double reach_m) {
    const double *pixel_m = trials->model->geometry.pixel_m;
    double step_m = fmin(pixel_m[0], pixel_m[1]);
    double most = ceil(limit_m(trials->engine, trials->model) / step_m);
    int64_t reach = (int64_t)fmin(ceil(reach_m / step_m), most);
    for (int64_t y = -reach; y <= reach; y++)
        for (int64_t x = -reach; x <= reach; x++) {
            if ((double)(y * y + x * x) >= most * most || (y == 0 && x == 0))
                continue;
            for (int64_t place = 0; place < trials->frames; place++)
                propose(trials, place, (double)y * step_m, (double)x * step_m);
            judge_proposals(trials);
        }
}

/* Returns whether the trials still reach far enough to be made. */
static bool try_shifts(const pf_engine *engine, pf_forward *model) {
    const pf_refinement_config *config = &engine->config->refinement;
    double reach_m = config->amplitude_m;
    if (config->amplitude_decay)
        reach_m *=
            (double)(config->stop - engine->iteration) / (double)(config->stop - config->start);
    if (reach_m <= coarser_pixel_m(&model->geometry))
        return false;
    pf_pool pool = {.context = engine->problem->comm->context};
    int64_t frames = model->data->local.count;
    search trials = {engine,
                     model,
                     frames,
                     PF_NEW(&pool, pf_offset, frames),
                     PF_NEW(&pool, pf_offset, frames),
                     PF_NEW(&pool, double, frames)};
    if (trials.entry && trials.tried && trials.scores) {
        for (int64_t place = 0; place < frames; place++) {
            trials.entry[place] = trials.tried[place] = pf_offsets_of(model)[place];
            trials.scores[place] = INFINITY;
        }
        judge_proposals(&trials);
        (config->method == PF_ANNEALING ? anneal : search_grid)(&trials, reach_m);
    }
    pf_pool_clear(&pool);
    pf_place_frames(model, pf_offsets_of(model));
    return true;
}

static double shortened(double step) {
    if (fabs(step) <= LONGEST_STEP)
        return step;
    return isfinite(step) ? copysign(LONGEST_STEP, step) : 0;
}

static pf_offset *velocities_of(const pf_forward *model) {
    return (pf_offset *)model->unknowns[PF_POSITIONS]->velocities;
}

/* These engines' own passes give the slopes by position. */
static bool has_own_slopes(const pf_engine *engine) {
    return engine->config->kind == PF_LSQML || engine->config->kind == PF_ML;
}

static void find_newton_steps(const pf_engine *engine, const pf_forward *model, pf_offset *steps) {
    double share = engine->config->refinement.step, totals[2] = {0, 0};
    if (isnan(share))
        share = has_own_slopes(engine) ? JOINT_SHARE : 1;
    pf_pool pool = {.context = engine->problem->comm->context};
    int64_t frames = model->data->local.count;
    const pf_move_cost *costs = pf_find_move_costs(model, &pool);
    for (int64_t place = 0; costs && place < frames; place++)
        for (int axis = 0; axis < 2; axis++)
            totals[axis] += costs[place].curvature[axis];
    pf_all_reduce(model->problem->comm, totals, 2);
    double damping = DAMPING / (double)model->data->arrived_frames;
    for (int64_t place = 0; steps && costs && place < frames; place++)
        for (int axis = 0; axis < 2; axis++)
            steps[place].of[axis] =
                shortened(-share * costs[place].slope[axis] /
                          (2 * (costs[place].curvature[axis] + damping * totals[axis])));
    pf_pool_clear(&pool);
}

/* Adds Newton's steps to the velocities. It writes the moves that follow, and adds them to `drift`.
 */
static void accelerate(const pf_engine *engine, const pf_forward *model, pf_offset *moves,
                       double drift[2]) {
    const pf_refinement_config *config = &engine->config->refinement;
    bool only_affine = engine->iteration < config->start + config->affine_iterations;
    find_newton_steps(engine, model, moves);
    pf_offset *velocities = velocities_of(model), total = {{0, 0}};
    pf_affine_move common_steps = pf_affine_part(model, moves);
    pf_affine_move common_velocities = pf_affine_part(model, velocities);
    double momentum = config->affine_momentum;
    for (int64_t place = 0; moves && place < model->data->local.count; place++) {
        pf_corner corner = model->placement.corners[place];
        pf_offset velocity = velocities[place], move = moves[place];
        for (int axis = 0; axis < 2; axis++) {
            double common_step = pf_affine_move_at(&common_steps, corner, axis);
            double own_step = only_affine ? 0 : move.of[axis] - common_step;
            double common = pf_affine_move_at(&common_velocities, corner, axis);
            double own = MOMENTUM * (velocity.of[axis] - common) + own_step;
            common = momentum * common + common_step;
            velocity.of[axis] = shortened(common + own);
            move.of[axis] = shortened(momentum * common + common_step + MOMENTUM * own + own_step);
            total.of[axis] += move.of[axis];
        }
        velocities[place] = velocity;
        moves[place] = move;
    }
    for (int axis = 0; axis < 2; axis++)
        drift[axis] += total.of[axis];
}

static void move_frames(const pf_engine *engine, pf_forward *model, const pf_offset *moves,
                        const double drift[2]) {
    pf_offset *offsets = pf_offsets_of(model), *velocities = velocities_of(model);
    double frames = (double)model->unknowns[PF_OBJECT]->totals.frames;
    double farthest_m = limit_m(engine, model),
           mean_drift[] = {drift[0] / frames, drift[1] / frames};
    for (int64_t place = 0; place < model->data->local.count; place++) {
        pf_offset offset = offsets[place], velocity = velocities[place];
        for (int axis = 0; axis < 2; axis++) {
            pf_offset moved = offset;
            moved.of[axis] += moves[place].of[axis] - mean_drift[axis];
            velocity.of[axis] -= mean_drift[axis];
            if (is_allowed(model, farthest_m, place, moved))
                offset = moved;
            else
                velocity.of[axis] = 0;
        }
        offsets[place] = offset;
        velocities[place] = velocity;
    }
    pf_place_frames(model, offsets);
}

/* Nothing tells where all of an object's frames together are, so their mean stays where it was
 * given. Scans that share the object can still move against each other. */
static void move_frames_of(const pf_engine *engine, const pf_unknown *object) {
    pf_pool pool = {.context = engine->problem->comm->context};
    int64_t frames = 0;
    double drift[2] = {0, 0};
    PF_EACH_USER (model, object)
        frames += model->data->local.count;
    pf_offset *moves = PF_NEW(&pool, pf_offset, frames), *next = moves; /* model after model */
    PF_EACH_USER (model, object) {
        accelerate(engine, model, next, drift);
        next = next ? next + model->data->local.count : NULL;
    }
    pf_all_reduce(engine->problem->comm, drift, 2);
    if (moves)
        PF_EACH_USER (model, object) {
            move_frames(engine, model, moves, drift);
            moves += model->data->local.count;
        }
    pf_pool_clear(&pool);
}

static void take_newton_steps(const pf_engine *engine) {
    pf_likelihood likelihood = pf_plain_likelihood(engine, PF_ML_ANSCOMBE);
    likelihood.floating = engine->config->ml.floating_intensities;
    if (has_own_slopes(engine))
        pf_fetch_position_sums(engine->problem);
    else
        pf_differentiate_by_positions(engine->problem, &likelihood);
    PF_EACH_UNKNOWN (object, engine->problem, PF_OBJECTS)
        move_frames_of(engine, object);
    pf_restart_jumped_waves(engine->problem);
}

static bool is_due_at(const pf_engine *engine, int64_t iteration) {
    const pf_refinement_config *config = &engine->config->refinement;
    return pf_refinement_acts(engine->config, engine->problem) && iteration >= config->start &&
           iteration < config->stop && iteration % config->interval == 0;
}

bool pf_wants_position_gradient(const pf_engine *engine) {
    return is_due_at(engine, engine->iteration) &&
           engine->config->refinement.method == PF_GRADIENT_METHOD;
}

bool pf_will_want_position_gradient(const pf_engine *engine) {
    return engine->config->refinement.method == PF_GRADIENT_METHOD &&
           (is_due_at(engine, engine->iteration) || is_due_at(engine, engine->iteration + 1));
}

void pf_step_positions(const pf_engine *engine) {
    if (pf_wants_position_gradient(engine))
        take_newton_steps(engine);
}

void pf_take_back_position_steps(const pf_engine *engine) {
    PF_EACH_UNKNOWN (positions, engine->problem,
                     pf_wants_position_gradient(engine) ? 1U << PF_POSITIONS : 0) {
        pf_restore_value(positions);
        memset(positions->velocities, 0, (size_t)pf_numbers_bytes(positions));
        pf_place_frames(positions->owner, pf_offsets_of(positions->owner));
    }
}

bool pf_refine_positions(const pf_engine *engine) {
    bool moved = false;
    if (engine->config->refinement.method == PF_GRADIENT_METHOD) {
        moved = pf_wants_position_gradient(engine) && engine->config->kind != PF_ML;
        if (moved)
            take_newton_steps(engine);
    } else if (is_due_at(engine, engine->iteration))
        PF_EACH_MODEL (model, engine->problem)
            moved |= try_shifts(engine, model);
    return moved;
}

bool pf_scan_is_moving(const pf_engine *engine) {
    double limit = engine->config->refinement.stop_speed;
    bool is_moving = false;
    if (!pf_wants_position_gradient(engine) || isnan(limit))
        return false;
    PF_EACH_MODEL (model, engine->problem)
        is_moving |= pf_affine_rms(model, velocities_of(model)) > limit;
    return is_moving;
}

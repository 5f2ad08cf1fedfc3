#include "core/model/cost.h"

#include "core/model/frame_positions.h"
#include "core/model/halo.h"
#include "core/model/partition.h"
#include "core/model/sweep.h"
#include "core/model/vector.h"

/* Anscombe's: with it, the root of a Poisson count has a variance near 1/4 from a few counts on. */
#define COUNT_OFFSET 0.375f

static pf_range one_row(pf_frame_sum_name row) {
    return (pf_range){row, row + 1};
}

pf_pass pf_likelihood_pass(const pf_forward *model, const pf_likelihood *likelihood,
                           pf_pass_kind kind) {
    const pf_unknown *background = likelihood->background ? model->unknowns[PF_BACKGROUND] : NULL;
    return (pf_pass){
        .kind = kind,
        .noise = likelihood->noise_model == PF_ML_GAUSSIAN  ? PF_GAUSSIAN
                 : likelihood->noise_model == PF_ML_POISSON ? PF_POISSON
                                                            : PF_EUCLID,
        .renormalization = (float)likelihood->renormalization,
        .floating = likelihood->floating,
        .count_offset = likelihood->noise_model == PF_ML_ANSCOMBE ? COUNT_OFFSET : 0,
        .background = background ? background->value.data : NULL,
        .background_gradient = background ? background->gradient.data : NULL,
    };
}

double pf_cost_unit(const pf_likelihood *likelihood) {
    return likelihood->noise_model == PF_ML_GAUSSIAN  ? 4 * likelihood->renormalization
           : likelihood->noise_model == PF_ML_POISSON ? 2
                                                      : 1;
}

static void measure(pf_forward *model, const pf_likelihood *likelihood) {
    pf_pass pass = pf_likelihood_pass(model, likelihood, PF_MEASURE);
    pf_pass_all(model, &pass);
}

double pf_cost(pf_problem *problem, const pf_likelihood *likelihood) {
    if (likelihood->floating) {
        pf_begin_gradient(problem, likelihood, PF_ALL_FRAMES, false);
        pf_finish_gradient(problem, likelihood, PF_ALL_FRAMES, false);
        return pf_cost_of_gradients(problem);
    }
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem)
        measure(model, likelihood);
    pf_total_sums(problem, one_row(PF_SUM_MISFIT));
    return pf_problem_total(problem, PF_SUM_MISFIT);
}

const double *pf_frame_costs_at(pf_forward *model, const pf_likelihood *likelihood,
                                const pf_offset *offsets) {
    pf_place_frames(model, offsets);
    pf_begin_passes(model->problem);
    measure(model, likelihood);
    return pf_fetch_sums(model, one_row(PF_SUM_MISFIT));
}

static void add_gradient(pf_forward *model, const pf_likelihood *likelihood, pf_range places,
                         pf_object_sum target) {
    pf_pass fit_scales = pf_likelihood_pass(model, likelihood, PF_MEASURE);
    pf_pass gradient = pf_likelihood_pass(model, likelihood, PF_GRADIENT);
    gradient.to_object = target;
    gradient.by_positions = likelihood->by_positions;
    if (model->unknowns[PF_PROBE_BASIS])
        gradient.basis_gradient = model->unknowns[PF_PROBE_BASIS]->gradient.data;
    if (likelihood->by_positions)
        model->position_cost_unit = pf_cost_unit(likelihood);
    for (pf_sweep sweep = pf_sweep_over(model, PF_READ_COUNTS, places); pf_sweep_next(&sweep);) {
        if (likelihood->floating)
            pf_pass_block(model, &sweep.block, &fit_scales);
        pf_pass_block(model, &sweep.block, &gradient);
    }
}

/* The frames at the edges of a rank's band add to rows that other ranks own. */
typedef enum { EDGES, INTERIOR } band_part;

static void add_gradient_of_part(pf_forward *model, const pf_likelihood *likelihood, int minibatch,
                                 band_part part, pf_object_sum target) {
    const pf_local_frames *local = &model->data->local;
    int first = minibatch == PF_ALL_FRAMES ? 0 : minibatch;
    int end = minibatch == PF_ALL_FRAMES ? local->groups : minibatch + 1;
    for (int group = first; group < end; group++) {
        const int64_t *starts = local->group_starts + group;
        pf_range interior = pf_interior_places(model, group);
        if (part == INTERIOR) {
            add_gradient(model, likelihood, interior, target);
        } else {
            add_gradient(model, likelihood, (pf_range){starts[0], interior.begin}, target);
            add_gradient(model, likelihood, (pf_range){interior.end, starts[1]}, target);
        }
    }
}

/* The edges come first, so that the shared rows travel while the interior is computed. */
void pf_begin_gradient(pf_problem *problem, const pf_likelihood *likelihood, int minibatch,
                       bool with_illumination) {
    unsigned backgrounds = likelihood->background ? PF_BACKGROUNDS : 0;
    pf_begin_passes(problem);
    PF_EACH_UNKNOWN (basis, problem, minibatch <= 0 ? PF_PROBE_BASES : 0)
        pf_clear(&basis->gradient);
    pf_clear_object_sums(problem, with_illumination);
    PF_EACH_UNKNOWN (background, problem, backgrounds)
        pf_clear(&background->gradient);
    PF_EACH_MODEL (model, problem)
        add_gradient_of_part(model, likelihood, minibatch, EDGES,
                             pf_object_sum_of(model, with_illumination));
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_halo_begin_reduce(&object->gradient, with_illumination ? object->illumination : NULL);
    PF_EACH_MODEL (model, problem)
        add_gradient_of_part(model, likelihood, minibatch, INTERIOR,
                             pf_object_sum_of(model, with_illumination));
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_halo_finish_reduce(&object->gradient, with_illumination ? object->illumination : NULL);
}

void pf_finish_gradient(pf_problem *problem, const pf_likelihood *likelihood, int minibatch,
                        bool with_illumination) {
    unsigned backgrounds = likelihood->background ? PF_BACKGROUNDS : 0;
    bool is_last = minibatch == PF_ALL_FRAMES || minibatch == pf_minibatch_count(problem) - 1;
    if (is_last)
        pf_defer_total(problem, PF_SUM_COST);
    pf_reduce_probe_sums(problem, false, with_illumination);
    PF_EACH_UNKNOWN (unknown, problem, backgrounds | (is_last ? PF_PROBE_BASES : 0))
        pf_halo_reduce(&unknown->gradient, NULL);
}

double pf_cost_of_gradients(const pf_problem *problem) {
    return pf_problem_total(problem, PF_SUM_COST);
}

void pf_report_costs(pf_problem *problem, const pf_likelihood *likelihood, bool of_frames,
                     double errors[PF_ERRORS]) {
    errors[PF_FOURIER_ERROR] = errors[PF_PHOTON_ERROR] = errors[PF_EXIT_ERROR] = 0;
    PF_EACH_MODEL (model, problem) {
        const pf_dataset *data = model->data;
        double floor =
            likelihood->noise_model == PF_ML_POISSON ? data->statistics.poisson_floor : 0;
        errors[PF_PHOTON_ERROR] += (model->totals[PF_SUM_COST] + floor) / (double)data->area;
        for (int64_t place = 0; of_frames && place < data->local.count; place++) {
            double *own = model->frame_errors[place];
            own[PF_FOURIER_ERROR] = own[PF_EXIT_ERROR] = 0;
            own[PF_PHOTON_ERROR] = pf_fetched_sums(model, PF_SUM_COST)[place] / (double)data->area;
        }
    }
}

pf_cost_polynomial pf_cost_along(pf_problem *problem, const pf_likelihood *likelihood,
                                 int direction, double scale, int degree) {
    pf_begin_passes(problem);
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_halo_update(&object->work[direction]);
    PF_EACH_MODEL (model, problem) {
        const pf_field *probe_step = &model->unknowns[PF_PROBE]->work[direction];
        if (model->unknowns[PF_FLUX]) {
            pf_axpby(&model->scaled_direction, sqrt(pf_flux_of(model)), probe_step, 0, probe_step);
            probe_step = &model->scaled_direction;
        }
        pf_pass line = pf_likelihood_pass(model, likelihood,
                                          degree > 2 ? PF_FULL_LINE_SEARCH : PF_LINE_SEARCH);
        line.object_step = model->unknowns[PF_OBJECT]->work[direction].data;
        line.probe_step = pf_step_for_passes(model, probe_step);
        line.step_scale = (float)scale;
        pf_pass_all(model, &line);
    }
    pf_total_sums(problem, (pf_range){PF_SUM_LINE_CURVATURE, PF_SUM_LINE_SLOPE + degree});
    pf_cost_polynomial cost = {.curvature = pf_problem_total(problem, PF_SUM_LINE_CURVATURE)};
    for (int power = 1; power <= degree; power++)
        cost.coefficients[power] = pf_problem_total(problem, PF_SUM_LINE_SLOPE + power - 1);
    return cost;
}

void pf_fetch_position_sums(pf_problem *problem) {
    PF_EACH_MODEL (model, problem)
        pf_fetch_sums(model, (pf_range){PF_SUM_POSITION, PF_SUM_POSITION + PF_POSITION_TERMS});
}

void pf_differentiate_by_positions(pf_problem *problem, const pf_likelihood *likelihood) {
    pf_likelihood wanted = *likelihood;
    wanted.by_positions = true;
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem)
        add_gradient(model, &wanted, (pf_range){0, model->data->local.count}, (pf_object_sum){0});
    pf_fetch_position_sums(problem);
}

/* A move changes the exit wave ψ by P ∂O. The part of that which only turns the phase of all of ψ
 * costs nothing, and about half of the rest changes the amplitudes at the detector. Slices that are
 * alike add their changes in phase, which the sum of their norms would miss. */
const pf_move_cost *pf_find_move_costs(const pf_forward *model, pf_pool *pool) {
    int64_t frames = model->data->local.count;
    pf_move_cost *costs = PF_NEW(pool, pf_move_cost, frames);
    const double *terms[PF_POSITION_TERMS];
    for (int i = 0; i < PF_POSITION_TERMS; i++)
        terms[i] = pf_fetched_sums(model, PF_SUM_POSITION + i);
    double per_unit = 2 / model->position_cost_unit,
           visible_share = PF_MAX(model->view.slices.count / 2.0, 1) / 2;
    for (int64_t place = 0; costs && place < frames; place++) {
        double power = terms[PF_POSITION_POWER][place], per_power = power > 0 ? 1 / power : 0;
        for (int axis = 0; axis < 2; axis++) {
            double turn = terms[PF_POSITION_PHASES + axis][place];
            double change = terms[PF_POSITION_NORMS + axis][place] - turn * turn * per_power;
            costs[place].slope[axis] = per_unit * terms[PF_POSITION_SLOPES + axis][place];
            costs[place].curvature[axis] = visible_share * PF_MAX(change, 0);
        }
    }
    return pf_ok(pool->context) ? costs : NULL;
}

/* The scale that suits Poisson counts best is the ratio of the two sums of photons. */
void pf_measure_brightness(pf_problem *problem) {
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem)
        measure(model, &(pf_likelihood){PF_ML_POISSON, 1, .floating = true});
    pf_total_sums(problem, (pf_range){PF_SUM_SCALE_NUMERATOR, PF_SUM_SCALE_DENOMINATOR + 1});
}

void pf_defer_scales(pf_problem *problem, double expected, double *excess) {
    pf_defer_total(problem, PF_SUM_SCALE_NUMERATOR);
    pf_defer_total(problem, PF_SUM_SCALE_DENOMINATOR);
    double own = 0;
    PF_EACH_MODEL (model, problem)
        for (int64_t place = 0; place < model->data->local.count; place++) {
            double weight = pf_fetched_sums(model, PF_SUM_SCALE_DENOMINATOR)[place];
            double scale = pf_fetched_sums(model, PF_SUM_SCALE_NUMERATOR)[place] / weight;
            own += weight > 0 ? weight * pow(fmax(scale / expected - 1, 0), 2) : 0;
        }
    pf_defer_sum(problem->comm, excess, 1, own);
}

double pf_rms_scale_excess(const pf_problem *problem, double excess) {
    return sqrt(excess / pf_problem_total(problem, PF_SUM_SCALE_DENOMINATOR));
}

double pf_brightness_ratio(const pf_forward *model) {
    return model->totals[PF_SUM_SCALE_NUMERATOR] / model->totals[PF_SUM_SCALE_DENOMINATOR];
}

double pf_shared_brightness_ratio(const pf_unknown *unknown) {
    double measured = 0, modelled = 0;
    PF_EACH_USER (model, unknown) {
        measured += model->totals[PF_SUM_SCALE_NUMERATOR];
        modelled += model->totals[PF_SUM_SCALE_DENOMINATOR];
    }
    return measured / modelled;
}

/* The weights make up for the part of the frames' residuals that lies along the basis, and the
 * eigenprobes for the rest, so that the two steps do not overshoot together. */
#include "core/model/probe_variation.h"

#include "core/model/probe_basis.h"
#include "core/model/sweep.h"

#include <string.h>

/* Of the mean curvature by a weight, for frames that let little light through. */
#define DAMPING 0.1
/* The object and the probe both follow a change of a minibatch's amplitudes, and the next minibatch
 * then sees that change several times over. So the amplitude takes only this share of a step. */
#define AMPLITUDE_SHARE 0.25

typedef struct {
    pf_forward *model;
    pf_unknown *weights;
    int first, planes; /* the planes from `first` on have weights that are fitted */
    double frames;     /* on all ranks */
    double length;     /* of a step, over the curvature */
} variation;

static double *weights_at(const variation *of, int64_t place) {
    return of->weights->numbers + place * of->planes;
}

/* One for each place. */
static const double *terms_of(const variation *of, int plane, int term) {
    return pf_fetched_sums(of->model, PF_SUM_ROWS + plane * PF_WEIGHT_TERMS + term);
}

/* For each plane B, the sums over the frames of ‖BO‖² and of w² ‖BO‖². */
typedef struct {
    double by_weight, by_plane;
} curvature;

static void add_up_curvatures(const variation *of, curvature sums[PF_MAX_BASIS_PLANES]) {
    for (int k = 0; k < of->planes; k++) {
        const double *norms = terms_of(of, k, PF_WEIGHT_NORM);
        curvature sum = {0};
        for (int64_t place = 0; place < of->weights->rows; place++) {
            sum.by_weight += norms[place];
            sum.by_plane += pow(weights_at(of, place)[k], 2) * norms[place];
        }
        sums[k] = sum;
    }
    pf_all_reduce(of->model->problem->comm, &sums->by_weight, 2L * of->planes);
}

/* Returns this rank's part of the new weights' mean. */
static double step_weights_of(const variation *of, int plane, double length, double damping) {
    const double *norms = terms_of(of, plane, PF_WEIGHT_NORM),
                 *slopes = terms_of(of, plane, PF_WEIGHT_SLOPE);
    double total = 0;
    for (int64_t place = 0; place < of->weights->rows; place++) {
        double norm = norms[place] + damping, *weight = &weights_at(of, place)[plane];
        *weight -= norm > 0 ? length * slopes[place] / norm : 0;
        total += *weight;
    }
    return total / of->frames;
}

static double moment_of(const variation *of, int k, int l) {
    double sum = 0;
    for (int64_t place = 0; place < of->weights->rows; place++)
        sum += weights_at(of, place)[k] * weights_at(of, place)[l];
    return sum;
}

/* What all frames have in common is left to the probe's own step. A plane whose own step has added
 * `growth` times its power gets a step that is shorter in proportion. Returns Σ_j w_jk w_jl. */
static pf_basis_matrix step_weights(const variation *of, const curvature *curvatures,
                                    const double *growths) {
    enum { MEANS = PF_MAX_BASIS_PLANES * PF_MAX_BASIS_PLANES };
    int planes = of->planes;
    double sums[MEANS + PF_MAX_BASIS_PLANES] = {0}, *means = sums + (int64_t)planes * planes;
    for (int k = of->first; k < planes; k++)
        means[k] =
            step_weights_of(of, k, of->length * (k == 0 ? AMPLITUDE_SHARE : 1 / (1 + growths[k])),
                            DAMPING * curvatures[k].by_weight / of->frames);
    for (int k = 0; k < planes; k++)
        for (int l = 0; l <= k; l++)
            sums[k * planes + l] = sums[l * planes + k] = moment_of(of, k, l);
    pf_all_reduce(of->model->problem->comm, sums, planes * (planes + 1L));
    for (int64_t place = 0; place < of->weights->rows; place++)
        for (int k = 0; k < planes; k++)
            weights_at(of, place)[k] -= means[k];
    pf_basis_matrix moments = {0};
    for (int k = 0; k < planes; k++)
        for (int l = 0; l < planes; l++)
            moments.of[k][l] = sums[k * planes + l] - of->frames * means[k] * means[l];
    return moments;
}

static void step_eigenprobes(const variation *of, const curvature *curvatures, pf_image *basis,
                             pf_image *gradient, double *growths) {
    int64_t area = basis->rows * basis->columns;
    double parts[PF_MAX_BASIS_PLANES];
    for (int k = 1; k < of->planes; k++)
        pf_project_out(gradient->data + k * area, basis, of->first, of->planes, parts);
    for (int k = 1; k < of->planes; k++) {
        if (!(curvatures[k].by_plane > 0))
            continue;
        double length = of->length * pf_plane_power(basis, k) / curvatures[k].by_plane;
        growths[k] = length * length * pf_plane_power(gradient, k) / pf_plane_power(basis, k);
        for (int64_t i = k * area; i < (k + 1) * area; i++)
            basis->data[i] = pf_mix(1, basis->data[i], (float)-length, gradient->data[i]);
    }
}

static void change_weights(const variation *of, const pf_basis_matrix *change) {
    for (int64_t place = 0; place < of->weights->rows; place++) {
        double old[PF_MAX_BASIS_PLANES], *weights = weights_at(of, place);
        memcpy(old, weights, (size_t)of->planes * sizeof *weights);
        for (int k = 0; k < of->planes; k++) {
            double sum = 0;
            for (int l = 0; l < of->planes; l++)
                sum += change->of[k][l] * old[l];
            weights[k] = sum;
        }
    }
}

static void step_variation(const variation *of, pf_unknown *unknown, pf_variation_step step) {
    curvature curvatures[PF_MAX_BASIS_PLANES] = {0};
    pf_fetch_sums(of->model, (pf_range){PF_SUM_ROWS, PF_SUM_ROWS + PF_WEIGHT_TERMS * of->planes});
    add_up_curvatures(of, curvatures);
    pf_pool pool = {.context = unknown->space.comm->context};
    pf_image basis = {0};
    double growths[PF_MAX_BASIS_PLANES] = {0};
    if (of->planes > 1 && step.moves_eigenprobes) {
        pf_apply_support(unknown, &unknown->gradient, step.support);
        basis = pf_download_field(&pool, &unknown->value);
        pf_image gradient = pf_download_field(&pool, &unknown->gradient);
        if (pf_ok(pool.context))
            step_eigenprobes(of, curvatures, &basis, &gradient, growths);
    }
    pf_basis_matrix moments = step_weights(of, curvatures, growths);
    if (basis.data && pf_ok(pool.context)) {
        pf_basis_matrix change = pf_find_principal_components(&basis, of->first, &moments);
        change_weights(of, &change);
        pf_upload_field(&unknown->value, basis.data);
    }
    pf_pool_clear(&pool);
}

void pf_step_variations(pf_problem *problem, const pf_likelihood *likelihood,
                        pf_variation_step step) {
    PF_EACH_UNKNOWN (basis, problem, PF_PROBE_BASES) {
        pf_forward *model = basis->owner;
        variation of = {model,
                        model->unknowns[PF_PROBE_WEIGHTS],
                        !model->data->config->varying_probe.intensity,
                        (int)basis->space.planes,
                        (double)model->data->arrived_frames,
                        step.share / pf_cost_unit(likelihood)};
        step_variation(&of, basis, step);
    }
}

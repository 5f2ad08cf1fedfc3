#include "core/model/penalties.h"

#include "params/physics.h"

static bool is_penalized(const pf_unknown *object) {
    return pf_has_penalties(object->owner->data->config);
}

/* The frames pull on a pixel in proportion to the photons that pass through it. */
static pf_field_op penalty_op(const pf_unknown *object, const pf_likelihood *likelihood,
                              double share) {
    const pf_penalties_config *given = &object->owner->data->config->penalties;
    double unit = share * pf_cost_unit(likelihood) * object->totals.dose;
    return (pf_field_op){.penalties = {(float)(unit * given->depth), (float)(unit * given->modulus),
                                       (float)(unit * given->positivity),
                                       (float)(unit * given->sparsity)}};
}

void pf_add_penalty_gradient(pf_unknown *object, const pf_likelihood *likelihood, double share,
                             bool with_illumination) {
    if (!is_penalized(object))
        return;
    pf_field_op op = penalty_op(object, likelihood, share);
    op.a = object->gradient.data;
    op.b = object->value.data;
    pf_field_map(PF_ADD_PENALTY_GRADIENT, &object->gradient, op);
    object->gradient.halo_is_stale = true;
    if (!with_illumination)
        return;
    /* A slice's illumination stands for the curvature when all slices change together. */
    int64_t slices = pf_illumination_planes(&object->space);
    double curvature = pf_greatest_curvature(op.penalties) / pf_cost_unit(likelihood);
    pf_space stacked = {object->space.device, .planes = 1, .rows = slices * object->space.rows,
                        .columns = object->space.columns};
    pf_field_map(PF_ADD_REALS, &(pf_field){NULL, &stacked},
                 (pf_field_op){.reals_out = object->illumination,
                               .illumination = object->illumination,
                               .t = curvature / (double)slices});
}

void pf_add_penalty_cost(pf_products *batch, double *total, const pf_unknown *object,
                         const pf_likelihood *likelihood) {
    if (is_penalized(object))
        pf_add_reduction(batch, total, 1, PF_PENALTY, &object->value,
                         penalty_op(object, likelihood, 1));
}

void pf_add_penalty_line(pf_products *batch, double *slope, double *curvature,
                         const pf_unknown *object, const pf_likelihood *likelihood,
                         const pf_field *direction, double scale) {
    if (!is_penalized(object))
        return;
    pf_field_op op = penalty_op(object, likelihood, 1);
    op.b = direction->data;
    pf_add_reduction(batch, slope, scale, PF_PENALTY_SLOPE, &object->value, op);
    pf_add_reduction(batch, curvature, scale * scale, PF_PENALTY_CURVATURE, &object->value, op);
}

#include "core/model/inner_products.h"

#include "core/model/halo.h"

void pf_defer_products(pf_products *batch) {
    if (!batch->count)
        return;
    /* A rank that owns no row of a field leaves that product to the others. */
    pf_reduction own[PF_MAX_REDUCTIONS];
    double results[PF_MAX_REDUCTIONS], values[PF_MAX_REDUCTIONS] = {0};
    int count = 0;
    for (int i = 0; i < batch->count; i++)
        if (pf_length(batch->reductions[i].op.summed))
            own[count++] = batch->reductions[i];
    pf_device *device = batch->space->device;
    if (count)
        device->backend->reduce(device, count, own, results);
    for (int i = batch->count - 1; i >= 0 && count; i--)
        if (pf_length(batch->reductions[i].op.summed))
            values[i] = results[--count];
    for (int i = 0; i < batch->count; i++)
        if (batch->reductions[i].kind != PF_PEAK_ILLUMINATION)
            pf_defer_sum(batch->space->comm, batch->totals[i], batch->weights[i], values[i]);
        else if (batch->is_banded[i])
            pf_defer_max(batch->space->comm, batch->totals[i], *batch->totals[i] = values[i]);
        else
            *batch->totals[i] = values[i];
    batch->count = 0;
}

void pf_finish_products(pf_products *batch) {
    if (!batch->count)
        return;
    pf_defer_products(batch);
    pf_settle(batch->space->comm);
}

void pf_add_reduction(pf_products *batch, double *total, double weight, pf_reduce_kind kind,
                      const pf_field *x, pf_field_op op) {
    if (batch->count == PF_MAX_REDUCTIONS)
        pf_defer_products(batch);
    op.a = x->data;
    batch->space = x->space;
    batch->reductions[batch->count] = (pf_reduction){kind, pf_shaped_op(x->space, op)};
    batch->weights[batch->count] = weight;
    batch->totals[batch->count++] = total;
}

void pf_add_inner_product(pf_products *batch, double *total, const pf_field *x, const pf_field *y) {
    pf_add_reduction(batch, total, 1, PF_DOT, x, (pf_field_op){.b = y->data});
}

void pf_add_squared_distance(pf_products *batch, double *total, const pf_field *x,
                             const pf_field *y) {
    pf_add_reduction(batch, total, 1, PF_DISTANCE, x, (pf_field_op){.b = y->data});
}

void pf_add_del2_product(pf_products *batch, double *total, double weight, pf_field *x,
                         pf_field *y) {
    pf_halo_update(x);
    pf_halo_update(y);
    pf_add_reduction(batch, total, weight, PF_DEL2_PRODUCT, x, (pf_field_op){.b = y->data});
}

double pf_squared_norm(const pf_field *x) {
    pf_products batch = {0};
    double norm = 0;
    pf_add_inner_product(&batch, &norm, x, x);
    pf_finish_products(&batch);
    return norm;
}

void pf_add_peak_illumination(pf_products *batch, pf_unknown *unknown) {
    const pf_space *space = &unknown->space;
    pf_add_reduction(batch, &unknown->peak_illumination, 1, PF_PEAK_ILLUMINATION,
                     &unknown->gradient, (pf_field_op){.illumination = unknown->illumination});
    pf_field_op *op = &batch->reductions[batch->count - 1].op;
    op->planes = pf_illumination_planes(space);
    op->summed = space->bands ? op->summed : (pf_range){0, space->rows};
    batch->is_banded[batch->count - 1] = space->bands;
}

void pf_send_products_ahead(pf_products *batch) {
    if (batch->count && batch->space->comm->size > 1)
        pf_defer_products(batch);
}

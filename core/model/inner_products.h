/* Inner products of fields, several for one wait on the device and one all-reduce.
 *
 *     pf_products batch = {0};
 *     double norm = 0, overlap = 0;
 *     pf_add_inner_product(&batch, &norm, g, g);
 *     pf_add_inner_product(&batch, &overlap, g, h);
 *     pf_finish_products(&batch);
 *
 * Each product is added to its total, so one total may take those of several unknowns. All calls
 * are collective, and the fields must not change until the batch is finished. ⟨x, y⟩ is Re Σ
 * conj(x) y. */
#pragma once

#include "core/model/unknown.h"

typedef struct {
    const pf_space *space; /* of any of the fields: it names the device and the ranks */
    int count;
    pf_reduction reductions[PF_MAX_REDUCTIONS];
    double weights[PF_MAX_REDUCTIONS];
    double *totals[PF_MAX_REDUCTIONS];
    bool is_banded[PF_MAX_REDUCTIONS]; /* of a peak: the ranks each hold a part of the field */
} pf_products;

/* ⟨x, y⟩ */
void pf_add_inner_product(pf_products *batch, double *total, const pf_field *x, const pf_field *y);

/* ‖x − y‖² */
void pf_add_squared_distance(pf_products *batch, double *total, const pf_field *x,
                             const pf_field *y);

/* weight ⟨Dx, Dy⟩, where D takes the differences between neighbouring pixels. */
void pf_add_del2_product(pf_products *batch, double *total, double weight, pf_field *x,
                         pf_field *y);

/* `weight` times any reduction of kernels/field_op.h, with x as its operand a. */
void pf_add_reduction(pf_products *batch, double *total, double weight, pf_reduce_kind kind,
                      const pf_field *x, pf_field_op op);

void pf_finish_products(pf_products *batch);

/* As that, but it waits for no other rank: the totals are right after the ranks' next meeting, and
 * must exist until then. The fields may change at once. */
void pf_defer_products(pf_products *batch);

/* ‖x‖², in a batch of its own. */
double pf_squared_norm(const pf_field *x);

/* Finds the unknown's `peak_illumination`. A probe's needs no meeting of the ranks, as each holds
 * all of its illumination. */
void pf_add_peak_illumination(pf_products *batch, pf_unknown *unknown);

/* Lets the batch travel with the ranks' next meeting. A single rank has no use for that, and keeps
 * it for the next wait on the device. So the fields must not change. */
void pf_send_products_ahead(pf_products *batch);

#include "core/model/least_squares_step.h"

#include "core/model/vector.h"

static bool is_left_to_device(const pf_space *space) {
    return space->comm->size == 1 && space->device->backend->take_least_squares_step;
}

void pf_add_step_peak(pf_products *batch, pf_unknown *unknown) {
    if (!is_left_to_device(&unknown->space))
        pf_add_peak_illumination(batch, unknown);
}

void pf_add_step_products(pf_products *batch, pf_unknown *unknown, double damping) {
    if (is_left_to_device(&unknown->space))
        return;
    pf_field_op op = {.illumination = unknown->illumination,
                      .s = damping * unknown->peak_illumination};
    unknown->step_numerator = unknown->step_denominator = 0;
    pf_add_reduction(batch, &unknown->step_numerator, 1, PF_STEP_NUMERATOR, &unknown->gradient, op);
    pf_add_reduction(batch, &unknown->step_denominator, 1, PF_STEP_DENOMINATOR, &unknown->gradient,
                     op);
}

void pf_take_least_squares_step(pf_field *out, const pf_field *from, const pf_unknown *unknown,
                                double damping, double share) {
    const pf_space *space = &unknown->space;
    if (is_left_to_device(space)) {
        pf_field_op op = pf_shaped_op(space, (pf_field_op){.out = out->data,
                                                           .a = unknown->gradient.data,
                                                           .b = from ? from->data : NULL,
                                                           .illumination = unknown->illumination,
                                                           .s = damping,
                                                           .t = -share,
                                                           .u = 1});
        space->device->backend->take_least_squares_step(space->device, &op);
        return;
    }
    double length = unknown->step_denominator == 0
                        ? 0
                        : -share * unknown->step_numerator / unknown->step_denominator;
    pf_take_scaled_step(out, from,
                        (pf_scaled_step){&unknown->gradient, unknown->illumination, length, 1,
                                         damping * unknown->peak_illumination,
                                         .is_spread = unknown->role == PF_OBJECT});
}

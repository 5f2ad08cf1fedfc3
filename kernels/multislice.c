#include "kernels/multislice.h"

#include "kernels/pixel.h"

enum { FORWARDS = 1, BACKWARDS = -1 };

pf_task pf_slice_of(const pf_pipeline *pipeline, const pf_task *task, int slice) {
    pf_task thin = *task;
    pf_pass *pass = &thin.pass;
    int64_t before = slice * task->model.rows * task->model.columns;
    thin.model.slices = (pf_slices){0};
    if (slice == 0)
        return thin;
    thin.model.object += before;
    thin.model.table = (pf_probe_table){0};
    thin.model.probe = pf_incident_stack(pipeline, slice);
    thin.model.probe_stride = pf_stack_stride(pipeline);
    thin.model.shared_modes = 0;
    pass->probe_gradients = pf_spare_stack(pipeline, slice);
    if (PF_INPUTS(pass->kind) > 1) {
        pass->object_step += before;
        pass->probe_step = pf_spare_stack(pipeline, slice);
    }
    if (pass->to_object.sum)
        pass->to_object.sum += before;
    if (pass->to_object.illumination)
        pass->to_object.illumination += before;
    return thin;
}

static pf_field_op op_on_stack(const pf_task *task, pf_complex *waves, const pf_complex *b) {
    const pf_model *model = &task->model;
    return (pf_field_op){
        task->block.count * model->probe_modes, model->side, model->side, waves, waves, b};
}

/* Multiplies every wave by a plane or, going backwards, by its conjugate. The plane may be NULL. */
static void multiply(const pf_pipeline *pipeline, const pf_task *task, pf_complex *waves,
                     const pf_complex *plane, int direction) {
    pf_field_op op = op_on_stack(task, waves, plane);
    op.s = direction;
    if (plane)
        pipeline->device->backend->map(pipeline->device, PF_MULTIPLY, &op);
}

void pf_transmit(const pf_pipeline *pipeline, pf_task thin, const pf_complex *probe,
                 const pf_complex *object, pf_complex *waves) {
    thin.model.probe = probe;
    thin.model.object = object;
    thin.block.waves = waves;
    pipeline->device->backend->start_waves(pipeline->plan, &thin);
}

/* Writes the waves that enter a gap. A change needs room for its second term, which is `spare`. */
static void enter_gap(const pf_pipeline *pipeline, const pf_task *thin, const pf_crossing *crossing,
                      pf_complex *spare) {
    const pf_backend *backend = pipeline->device->backend;
    if (crossing->kind == PF_RETURNED) {
        backend->store_probe_terms(pipeline->plan, thin, crossing->out);
    } else if (crossing->kind == PF_TRANSMITTED) {
        pf_transmit(pipeline, *thin, thin->model.probe, thin->model.object, crossing->out);
    } else {
        pf_field_op sum = op_on_stack(thin, crossing->out, spare);
        sum.s = sum.t = 1;
        pf_transmit(pipeline, *thin, thin->pass.probe_step, thin->model.object, crossing->out);
        pf_transmit(pipeline, *thin, thin->model.probe, thin->pass.object_step, spare);
        backend->map(pipeline->device, PF_AXPBY, &sum);
    }
}

/* Takes waves from `slice`, for which `thin` is the task, to the next slice or to the one before.
 */
static void cross_gap(const pf_pipeline *pipeline, const pf_slices *slices, int slice,
                      const pf_task *thin, pf_crossing_kind kind, pf_complex *out) {
    const pf_backend *backend = pipeline->device->backend;
    bool returns = kind == PF_RETURNED;
    int gap = slice - returns;
    const pf_complex *upstream_q = gap == 0 ? slices->q : NULL;
    const pf_complex *downstream_q = gap == slices->count - 2 ? slices->q : NULL;
    pf_crossing crossing = {kind, slices->transfers + gap * slices->transfer_stride,
                            returns ? downstream_q : upstream_q,
                            returns ? upstream_q : downstream_q, out};
    if (backend->fuses(pipeline->plan, thin) & PF_FUSES_GAPS) {
        backend->cross_gap(pipeline->plan, thin, &crossing);
        return;
    }
    int64_t planes = thin->block.count * thin->model.probe_modes;
    enter_gap(pipeline, thin, &crossing, pf_incident_stack(pipeline, gap + 1));
    multiply(pipeline, thin, out, crossing.removed_q, BACKWARDS);
    backend->transform(pipeline->plan, out, planes, false);
    multiply(pipeline, thin, out, crossing.transfer, returns ? BACKWARDS : FORWARDS);
    backend->transform(pipeline->plan, out, planes, true);
    multiply(pipeline, thin, out, crossing.restored_q, FORWARDS);
}

void pf_cross_slices(const pf_pipeline *pipeline, const pf_task *task) {
    for (int slice = 0; slice < pf_last_slice(&task->model); slice++) {
        pf_task thin = pf_slice_of(pipeline, task, slice);
        /* The change goes first, as it may borrow the room of the waves. */
        if (PF_INPUTS(task->pass.kind) > 1)
            cross_gap(pipeline, &task->model.slices, slice, &thin, PF_TRANSMITTED_CHANGE,
                      pf_spare_stack(pipeline, slice + 1));
        cross_gap(pipeline, &task->model.slices, slice, &thin, PF_TRANSMITTED,
                  pf_incident_stack(pipeline, slice + 1));
    }
}

void pf_cross_gap_backwards(const pf_pipeline *pipeline, const pf_slices *slices, int slice,
                            const pf_task *returned) {
    cross_gap(pipeline, slices, slice, returned, PF_RETURNED, returned->pass.probe_gradients);
}

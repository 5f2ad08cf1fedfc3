#include "kernels/varying_probe.h"

#include "kernels/pixel.h"

/* Writes the frames' first modes into the stack, and the probe's other modes behind them. */
static void vary(const pf_pipeline *pipeline, const pf_task *task, const pf_complex *modes,
                 const pf_complex *basis, int basis_planes, pf_complex *stack) {
    pf_device *device = pipeline->device;
    const pf_model *model = &task->model;
    int64_t area = pf_area(model);
    pf_field_op op = {task->block.count,
                      model->side,
                      model->side,
                      stack,
                      modes,
                      basis,
                      .summed_planes = basis_planes,
                      .weights = {model->variation.weights, model->variation.planes}};
    device->backend->copy(device, PF_COMPUTE, stack + task->block.count * area, modes + area,
                          (model->probe_modes - 1) * area * (int64_t)sizeof *modes);
    device->backend->map(device, PF_VARY_PROBE, &op);
}

pf_task pf_with_varied_probes(const pf_pipeline *pipeline, const pf_task *task) {
    pf_task varied = *task;
    pf_variation *variation = &varied.model.variation;
    if (!variation->planes)
        return varied;
    pf_complex *probes = pf_incident_stack(pipeline, 0), *spare = pf_spare_stack(pipeline, 0);
    variation->weights += task->block.first * variation->planes;
    vary(pipeline, &varied, task->model.probe, variation->basis, variation->planes, probes);
    varied.model.probe = probes;
    varied.model.probe_stride = pf_area(&task->model);
    varied.model.shared_modes = (int)task->block.count - 1;
    varied.pass.probe_gradients = spare;
    if (PF_INPUTS(task->pass.kind) > 1) {
        /* Of the basis, only the first plane moves along the line, as it is the probe's first mode.
         */
        vary(pipeline, &varied, task->pass.probe_step, task->pass.probe_step, 1, spare);
        varied.pass.probe_step = spare;
    }
    return varied;
}

void pf_add_variation_gradients(const pf_pipeline *pipeline, const pf_task *task) {
    const pf_backend *backend = pipeline->device->backend;
    backend->add_to_basis(pipeline->plan, task);
    backend->sum_frames(pipeline->plan, task, (pf_frame_terms){PF_BY_WEIGHT, PF_SUM_ROWS});
}

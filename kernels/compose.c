#include "kernels/compose.h"

#include "kernels/detector.h"
#include "kernels/multislice.h"
#include "kernels/off_grid.h"
#include "kernels/pixel.h"
#include "kernels/varying_probe.h"

void pf_scatter_waves(pf_pipeline *pipeline, const pf_task *task, const pf_complex *waves,
                      pf_object_sum target) {
    pf_scatter(pipeline, task, 0, waves, false, target);
}

static void add_to_object(pf_pipeline *pipeline, const pf_task *thin, int slice, pf_complex *waves,
                          bool are_exit_waves) {
    pf_task returned = *thin;
    returned.block.waves = waves;
    if (thin->model.interpolation.stencils)
        pf_scatter(pipeline, thin, slice, waves, are_exit_waves, thin->pass.to_object);
    else
        pipeline->device->backend->add_to_object(pipeline->plan, &returned, thin->pass.to_object);
}

static void add_to_probe(pf_pipeline *pipeline, pf_task task) {
    task.model.table.has_sums = pipeline->table_has_sums;
    pipeline->device->backend->add_to_probe(pipeline->plan, &task);
    pipeline->table_has_sums = task.model.table.count > 0;
}

/* The task is the first slice, on the grid, with the back-propagated waves in its block. */
static void add_probe_gradient(pf_pipeline *pipeline, const pf_task *task) {
    const pf_backend *backend = pipeline->device->backend;
    if (task->model.variation.planes)
        pf_add_variation_gradients(pipeline, task);
    if (task->model.probe_stride && !task->model.variation.planes)
        backend->store_probe_terms(pipeline->plan, task, task->pass.probe_gradients);
    else
        add_to_probe(pipeline, *task);
}

static void add_background_gradient(pf_pipeline *pipeline, const pf_task *task) {
    pf_field_op op = {1,
                      pf_counts_side(&task->model),
                      pf_counts_side(&task->model),
                      task->pass.background_gradient,
                      task->pass.background_gradient,
                      pipeline->background_terms,
                      .summed_planes = task->block.count};
    pipeline->device->backend->map(pipeline->device, PF_ADD_PLANES, &op);
}

/* Takes a gradient pass's waves back through the slices, and adds up every gradient on the way.
 * `placed` is the task on the grid. */
static void add_gradients(pf_pipeline *pipeline, const pf_task *task, const pf_task *placed,
                          bool last_is_added) {
    const pf_backend *backend = pipeline->device->backend;
    pf_complex *waves = backend->residuals(pipeline->plan);
    bool adds = pf_adds_to_object(&task->pass);
    int last = pf_last_slice(&task->model);
    for (int slice = last; slice >= 0; slice--) {
        pf_task thin = pf_slice_of(pipeline, task, slice);
        pf_task returned = pf_slice_of(pipeline, placed, slice);
        returned.block.waves = waves;
        if (task->pass.by_positions)
            backend->sum_frames(pipeline->plan, &returned,
                                (pf_frame_terms){PF_BY_POSITION, PF_SUM_POSITION, slice < last});
        if (slice > 0)
            pf_cross_gap_backwards(pipeline, &task->model.slices, slice, &returned);
        else if (adds)
            add_probe_gradient(pipeline, &returned);
        if (adds && !(slice == last && last_is_added))
            add_to_object(pipeline, &thin, slice, waves, false);
        waves = returned.pass.probe_gradients;
    }
}

void pf_run_pass(pf_pipeline *pipeline, const pf_task *task) {
    const pf_backend *backend = pipeline->device->backend;
    if (!pf_ok(pipeline->device->pool.context))
        return;
    pf_task varied = pf_with_varied_probes(pipeline, task);
    pf_task placed = pf_on_the_grid(pipeline, &varied);
    pf_cross_slices(pipeline, &placed);

    pf_task last = pf_slice_of(pipeline, &placed, pf_last_slice(&task->model));
    last.pass.background_terms = pipeline->background_terms;
    last.model.table.has_sums = pipeline->table_has_sums;
    bool is_composed = task->model.detector.side > 0, adds = pf_adds_to_object(&task->pass);
    unsigned fused = is_composed ? 0 : backend->fuses(pipeline->plan, &last);
    if (is_composed)
        pf_pass_through_detector(pipeline, &last);
    else
        backend->pass(pipeline->plan, &last);
    if (task->pass.kind == PF_GRADIENT && adds && task->pass.background)
        add_background_gradient(pipeline, task);
    if (fused & PF_FUSES_GRADIENTS)
        pipeline->table_has_sums = task->model.table.count > 0;
    else if (task->pass.kind == PF_GRADIENT)
        add_gradients(pipeline, &varied, &placed, fused & PF_FUSES_OBJECT_SUM);
    else if (adds && !(fused & PF_FUSES_OBJECT_SUM))
        add_to_object(pipeline, task, 0, task->block.waves, true);
}

void pf_start_waves(pf_pipeline *pipeline, const pf_task *task) {
    pf_task placed = pf_on_the_grid(pipeline, task);
    pipeline->device->backend->start_waves(pipeline->plan, &placed);
}

void pf_add_waves_to_probe(pf_pipeline *pipeline, const pf_task *task) {
    add_to_probe(pipeline, pf_on_the_grid(pipeline, task));
}

void pf_add_waves_to_object(pf_pipeline *pipeline, const pf_task *task, pf_object_sum target) {
    pf_task aimed = *task;
    aimed.pass.to_object = target;
    add_to_object(pipeline, &aimed, 0, task->block.waves, true);
}

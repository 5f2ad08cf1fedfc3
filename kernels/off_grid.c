#include "kernels/off_grid.h"

#include "kernels/pixel.h"

static pf_patch_op patch_op_for(const pf_task *task, pf_complex *patches) {
    return (pf_patch_op){
        .side = task->model.side,
        .planes = task->model.object_modes * PF_MAX(task->model.slices.count, 1),
        .width = task->model.interpolation.width,
        .rows = task->model.rows,
        .columns = task->model.columns,
        .first = task->block.first,
        .count = task->block.count,
        .stencils = task->model.interpolation.stencils,
        .patches = patches,
    };
}

static void gather(pf_pipeline *pipeline, const pf_task *task, const pf_complex *field,
                   pf_complex *patches) {
    pf_patch_op op = patch_op_for(task, patches);
    op.field = field;
    pipeline->device->backend->gather(pipeline->plan, &op);
}

static void gather_object(pf_pipeline *pipeline, const pf_task *task) {
    pf_range frames = {task->block.first, task->block.first + task->block.count};
    if (pipeline->gathered.begin != frames.begin || pipeline->gathered.end != frames.end)
        gather(pipeline, task, task->model.object, pipeline->patches);
    pipeline->gathered = frames;
}

pf_task pf_on_the_grid(pf_pipeline *pipeline, const pf_task *task) {
    pf_task stacked = *task;
    if (!task->model.interpolation.stencils)
        return stacked;
    gather_object(pipeline, task);
    pf_model *model = &stacked.model;
    model->interpolation = (pf_interpolation){0};
    model->object = pipeline->patches;
    model->rows = task->block.count * model->side;
    model->columns = model->side;
    model->corners = pipeline->patch_corners;
    model->row_starts = NULL;
    model->sums += task->block.first;
    model->skipped += task->block.first;
    stacked.block.first = 0;
    stacked.pass.to_object = (pf_object_sum){0};
    if (PF_INPUTS(task->pass.kind) > 1) {
        gather(pipeline, task, task->pass.object_step, pipeline->step_patches);
        stacked.pass.object_step = pipeline->step_patches;
    }
    return stacked;
}

void pf_scatter(pf_pipeline *pipeline, const pf_task *task, int slice, const pf_complex *waves,
                bool less_estimate, pf_object_sum target) {
    if (less_estimate)
        gather_object(pipeline, task);
    pf_forget_patches(pipeline);
    pf_patch_op op =
        patch_op_for(task, pipeline->patches + slice * task->block.count * pf_area(&task->model));
    op.probe_modes = task->model.probe_modes;
    op.probe = task->model.probe;
    op.probe_stride = task->model.probe_stride;
    op.shared_modes = task->model.shared_modes;
    op.waves = waves;
    op.less_estimate = less_estimate;
    op.target = target;
    op.row_starts = task->model.row_starts;
    op.margin = task->model.interpolation.margin;
    op.touched[0] = pf_widened(task->block.rows, op.margin);
    op.touched[1] = pf_widened(task->block.columns, op.margin);
    pipeline->device->backend->scatter(pipeline->plan, &op);
}

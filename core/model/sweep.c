#include "core/model/sweep.h"

#include "core/model/halo.h"
#include "core/model/shifted_frames.h"
#include "core/model/slices.h"
#include "core/model/vector.h"
#include "kernels/pixel.h"
#include "kernels/probe_table.h"

static pf_interpolation interpolation_of(const pf_forward *model) {
    return (pf_interpolation){model->placement.stencils, model->placement.subpixel ? PF_TAPS : 1,
                              model->geometry.grid->margin};
}

/* The first plane of a varying probe's basis is a copy of the probe's first mode. */
static void update_variation(pf_forward *model) {
    const pf_unknown *weights = model->unknowns[PF_PROBE_WEIGHTS];
    pf_device *device = model->pipeline.device;
    device->backend->copy(device, PF_COMPUTE, model->unknowns[PF_PROBE_BASIS]->value.data,
                          model->unknowns[PF_PROBE]->value.data,
                          pf_wave_area(&model->geometry) * (int64_t)sizeof(pf_complex));
    int64_t count = weights->rows * weights->rule.width;
    bool has_changed = false;
    for (int64_t i = 0; i < count; i++) {
        has_changed |= model->uploaded_weights[i] != (float)weights->numbers[i];
        model->uploaded_weights[i] = (float)weights->numbers[i];
    }
    if (has_changed)
        pf_device_copy_now(device, (void *)model->view.variation.weights, model->uploaded_weights,
                           count * (int64_t)sizeof(float));
}

const pf_complex *pf_step_for_passes(const pf_forward *model, const pf_field *probe_step) {
    if (!model->has_table)
        return probe_step->data;
    pf_fill_table(&model->pipeline, &model->placement.shifts, probe_step->data,
                  model->pipeline.table_sums);
    return model->pipeline.table_sums;
}

void pf_begin_passes(pf_problem *problem) {
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        pf_halo_update(&object->value);
    /* Interpolated and plain frames add exit waves to an object in different ways, so the models go
     * one way together. */
    bool displaced = false;
    PF_EACH_MODEL (model, problem)
        displaced |= model->placement.displaced;
    PF_EACH_MODEL (model, problem) {
        const pf_field *probe = &model->unknowns[PF_PROBE]->value;
        model->has_table = displaced && problem->shifts_probes && model->view.frames > 0;
        model->view.interpolation =
            displaced && !problem->shifts_probes ? interpolation_of(model) : (pf_interpolation){0};
        if (model->unknowns[PF_FLUX])
            pf_axpby(&model->scaled_probe, sqrt(pf_flux_of(model)), probe, 0, probe);
        if (model->unknowns[PF_PROBE_BASIS])
            update_variation(model);
        if (model->has_table)
            pf_fill_table(&model->pipeline, &model->placement.shifts, model->view.probe,
                          model->pipeline.table_probes);
        pf_update_transfers(model);
    }
}

static bool interpolates(const pf_forward *model) {
    return model->view.interpolation.stencils;
}

pf_sweep pf_sweep_over(pf_forward *model, unsigned access, pf_range places) {
    pf_forget_patches(&model->pipeline);
    /* With blocks no larger than a batch, all that is done to one needs a single gather. */
    return (pf_sweep){&model->data->stream, access, places,
                      interpolates(model) ? model->pipeline.spec.batch : places.end};
}

static int group_of(const pf_forward *model, int64_t place) {
    int group = 0;
    while (model->data->local.group_starts[group + 1] <= place)
        group++;
    return group;
}

pf_task pf_task_for(const pf_forward *model, const pf_block *block, bool interpolated) {
    const pf_corner *corners = model->placement.corners + block->first;
    int side = model->view.side;
    pf_task task = {model->has_table ? pf_view_with_table(model) : model->view, *block};
    task.model.row_starts += group_of(model, block->first) * (model->view.rows + 1);
    pf_range rows = {corners[0].y, corners[block->count - 1].y + side};
    task.block.rows =
        pf_overlap(pf_widened(rows, task.model.row_slack), (pf_range){0, model->view.rows});
    if (!interpolated && !interpolates(model))
        return task;
    task.model.interpolation = interpolation_of(model);
    pf_range columns = {model->view.columns, 0};
    for (int64_t i = 0; i < block->count; i++)
        columns = (pf_range){PF_MIN(columns.begin, corners[i].x),
                             PF_MAX(columns.end, corners[i].x + side)};
    task.block.columns = columns;
    return task;
}

/* Cuts a block into tasks that lie within one group each, and have no more than a batch of frames
 * if they need scratch or interpolate. */
static bool next_task(const pf_forward *model, const pf_block *block, bool needs_scratch,
                      pf_task *task) {
    int64_t first = task->block.count ? task->block.first + task->block.count : block->first;
    int64_t end = block->first + block->count;
    if (first == end)
        return false;
    end = PF_MIN(end, model->data->local.group_starts[group_of(model, first) + 1]);
    int64_t limit =
        needs_scratch || interpolates(model) ? model->pipeline.spec.batch : block->count;
    pf_task part = pf_part_of(&(pf_task){model->view, *block}, first - block->first,
                              pf_even_part(end - first, limit));
    *task = pf_task_for(model, &part.block, false);
    return true;
}

bool pf_next_task(const pf_forward *model, const pf_block *block, pf_task *task) {
    return next_task(model, block, false, task);
}

void pf_pass_block(pf_forward *model, const pf_block *block, const pf_pass *pass) {
    for (pf_task task = {0}; next_task(model, block, !pf_works_in_place(pass), &task);) {
        task.pass = *pass;
        pf_run_pass(&model->pipeline, &task);
    }
}

void pf_pass_all(pf_forward *model, const pf_pass *pass) {
    for (pf_sweep sweep = pf_sweep_all(model, PF_READ_COUNTS); pf_sweep_next(&sweep);)
        pf_pass_block(model, &sweep.block, pass);
}

static void clear_sums(pf_unknown *unknown, bool with_illumination) {
    pf_device *device = unknown->space.device;
    pf_clear(&unknown->gradient);
    if (with_illumination)
        device->backend->clear(device, unknown->illumination,
                               pf_illumination_bytes(&unknown->space));
}

void pf_clear_object_sums(pf_problem *problem, bool with_illumination) {
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        clear_sums(object, with_illumination);
}

pf_object_sum pf_object_sum_of(const pf_forward *model, bool with_illumination) {
    const pf_unknown *object = model->unknowns[PF_OBJECT];
    return (pf_object_sum){object->gradient.data, with_illumination ? object->illumination : NULL};
}

static void take_probe_sum(pf_forward *model, bool of_exit_waves, pf_complex *sum,
                           float *illumination) {
    if (model->has_table)
        pf_take_table_sums(&model->pipeline, &model->placement.shifts,
                           of_exit_waves ? model->view.probe : NULL, sum, illumination);
    else
        model->pipeline.device->backend->take_probe_sum(model->pipeline.plan, sum, illumination);
}

/* The model saw the probe times the root of its flux, so by the chain rule its sums are scaled
 * alike. */
static void add_probe_terms(pf_unknown *probe, pf_forward *model, bool of_exit_waves) {
    pf_space plane = probe->space;
    plane.planes = 1;
    take_probe_sum(model, of_exit_waves, model->probe_terms.data, model->probe_illumination);
    pf_axpby(&probe->gradient, 1, &probe->gradient, sqrt(pf_flux_of(model)), &model->probe_terms);
    pf_field_map(PF_ADD_REALS, &(pf_field){NULL, &plane},
                 (pf_field_op){.reals_out = probe->illumination,
                               .illumination = model->probe_illumination,
                               .s = pf_flux_of(model)});
}

/* The probe's first mode is also the first plane of its basis, and so takes that plane's gradient.
 */
static void take_over_gradient(pf_unknown *probe, const pf_unknown *basis) {
    pf_space plane = probe->space;
    plane.planes = 1;
    pf_field own = {probe->gradient.data, &plane}, borrowed = {basis->gradient.data, &plane};
    pf_axpby(&own, 1, &own, 1, &borrowed);
    pf_clear(&borrowed);
}

void pf_reduce_probe_sums(pf_problem *problem, bool of_exit_waves, bool with_illumination) {
    PF_EACH_UNKNOWN (probe, problem, PF_PROBES) {
        pf_forward *owner = probe->owner;
        if (owner->probe_terms.data)
            clear_sums(probe, true);
        else
            take_probe_sum(owner, of_exit_waves, probe->gradient.data, probe->illumination);
        PF_EACH_USER (model, probe)
            if (model->probe_terms.data)
                add_probe_terms(probe, model, of_exit_waves);
        if (owner->unknowns[PF_PROBE_BASIS])
            take_over_gradient(probe, owner->unknowns[PF_PROBE_BASIS]);
        pf_halo_reduce(&probe->gradient, with_illumination ? probe->illumination : NULL);
    }
}

const double *pf_fetch_sums(pf_forward *model, pf_range rows) {
    int64_t frames = model->view.frames, start = rows.begin * frames;
    pf_device_copy_now(model->pipeline.device, model->sums + start, model->view.sums + start,
                       pf_length(rows) * frames * (int64_t)sizeof(double));
    return model->sums + start;
}

/* Of a row that has been fetched, over this rank's frames. */
static double own_total(const pf_forward *model, int row) {
    const double *sums = pf_fetched_sums(model, row);
    double total = 0;
    for (int64_t place = 0; place < model->view.frames; place++)
        total += sums[place];
    return total;
}

void pf_total_sums(pf_problem *problem, pf_range rows) {
    double *total = problem->totals;
    PF_EACH_MODEL (model, problem) {
        pf_fetch_sums(model, rows);
        for (int row = (int)rows.begin; row < rows.end; row++)
            *total++ = own_total(model, row);
    }
    pf_all_reduce(problem->comm, problem->totals, total - problem->totals);
    total = problem->totals;
    PF_EACH_MODEL (model, problem)
        for (int64_t row = rows.begin; row < rows.end; row++)
            model->totals[row] = *total++;
}

void pf_defer_total(pf_problem *problem, int row) {
    PF_EACH_MODEL (model, problem) {
        model->totals[row] = 0;
        pf_fetch_sums(model, (pf_range){row, row + 1});
        pf_defer_sum(problem->comm, &model->totals[row], 1, own_total(model, row));
    }
}

double pf_problem_total(const pf_problem *problem, int row) {
    double total = 0;
    PF_EACH_MODEL (model, problem)
        total += model->totals[row];
    return total;
}

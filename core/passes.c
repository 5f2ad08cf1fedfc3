#include "core/passes.h"

#include "core/exchange.h"
#include "kernels/pixel.h"

/* The task for some of a block's frames. */
static pf_task task_for(const pf_scan *scan, const pf_block *block, int64_t skipped,
                        int64_t count) {
    pf_task task = pf_part_of(&(pf_task){scan->model, *block}, skipped, count);
    pf_block *part = &task.block;
    part->rows = (pf_range){scan->corners[part->first].y,
                            scan->corners[part->first + part->count - 1].y + scan->model.side};
    return task;
}

void pf_scan_pass(pf_scan *scan, const pf_block *block, const pf_pass *pass) {
    /* Equal batches, so that none is too small to fill the device. */
    int64_t batch = pf_ceil_div(block->count, pf_ceil_div(block->count, scan->plan_spec.batch));
    for (int64_t done = 0; done < block->count; done += batch) {
        pf_task task = task_for(scan, block, done, batch);
        task.pass = *pass;
        scan->device->backend->pass(scan->plan, &task);
    }
}

void pf_scan_start_waves(pf_scan *scan) {
    for (pf_sweep sweep = pf_scan_sweep(scan, PF_WRITE_WAVES); pf_sweep_next(&sweep);) {
        pf_task task = task_for(scan, &sweep.block, 0, sweep.block.count);
        scan->device->backend->start_waves(scan->plan, &task);
    }
    scan->waves_are_current = true;
}

pf_object_sum pf_scan_clear_object_sum(pf_scan *scan, bool weighted) {
    pf_unknown *object = &scan->object;
    pf_field_clear(object->sum);
    if (weighted)
        scan->device->backend->clear(scan->device, object->weight,
                                     object->space.rows * object->space.columns *
                                         (int64_t)sizeof(float));
    return (pf_object_sum){object->sum.data, weighted ? object->weight : NULL};
}

void pf_scan_add_to_object(pf_scan *scan, const pf_block *block) {
    pf_task task = task_for(scan, block, 0, block->count);
    scan->device->backend->add_to_object(
        scan->plan, &task, (pf_object_sum){scan->object.sum.data, scan->object.weight});
}

void pf_scan_add_to_probe(pf_scan *scan, const pf_block *block) {
    pf_task task = task_for(scan, block, 0, block->count);
    scan->device->backend->add_to_probe(scan->plan, &task);
}

void pf_scan_take_probe_sum(pf_scan *scan, bool weighted) {
    scan->device->backend->take_probe_sum(scan->plan, scan->probe.sum.data, scan->probe.weight);
    pf_field_add_up(scan->probe.sum, weighted ? scan->probe.weight : NULL);
}

void pf_scan_totals(pf_scan *scan, int count, double *totals) {
    int64_t frames = scan->model.frames;
    pf_device_copy_now(scan->device, scan->sums, scan->model.sums,
                       count * frames * (int64_t)sizeof(double));
    for (int row = 0; row < count; row++) {
        double total = 0;
        for (int64_t frame = 0; frame < frames; frame++)
            total += scan->sums[row * frames + frame];
        totals[row] = total;
    }
    pf_sum(scan->comm, totals, count);
}

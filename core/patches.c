#include "core/patches.h"

typedef struct {
    int64_t patches, light, corners, row_starts;
} stack_bytes;

static stack_bytes stack_bytes_of(const pf_scan *scan, int64_t batch) {
    int64_t pixels = batch * scan->stream_spec.area;
    return (stack_bytes){
        pixels * scan->plan_spec.object_modes * (int64_t)sizeof(pf_complex),
        pixels * (int64_t)sizeof(float),
        batch * (int64_t)sizeof(pf_corner),
        (batch * scan->geometry.side + 1) * (int64_t)sizeof(int64_t),
    };
}

int64_t pf_patches_bytes(const pf_scan *scan, int64_t batch) {
    stack_bytes bytes = stack_bytes_of(scan, batch);
    return pf_scan_has_patches(scan)
               ? 2 * bytes.patches + bytes.light + bytes.corners + bytes.row_starts
               : 0;
}

void pf_patches_open(pf_scan *scan) {
    if (!pf_scan_has_patches(scan))
        return;
    pf_pool scratch = {.context = scan->comm->context};
    int64_t batch = scan->plan_spec.batch, side = scan->geometry.side;
    stack_bytes bytes = stack_bytes_of(scan, batch);
    pf_corner *corners = pf_alloc(&scratch, bytes.corners, 1);
    int64_t *row_starts = pf_alloc(&scratch, bytes.row_starts, 1);
    for (int64_t i = 0; corners && i < batch; i++)
        corners[i].y = (int32_t)(i * side);
    for (int64_t row = 0; row_starts && row <= batch * side; row++)
        row_starts[row] = pf_ceil_div(row, side);
    scan->patches = (pf_patch_stack){
        .values = pf_device_alloc(scan->device, PF_ON_DEVICE, bytes.patches),
        .sums = pf_device_alloc(scan->device, PF_ON_DEVICE, bytes.patches),
        .light = pf_device_alloc(scan->device, PF_ON_DEVICE, bytes.light),
        .corners = pf_device_upload(scan->device, corners, bytes.corners),
        .row_starts = pf_device_upload(scan->device, row_starts, bytes.row_starts),
    };
    pf_pool_clear(&scratch);
}

static pf_patch_op op_for(const pf_scan *scan, const pf_task *task, const pf_placement *placements,
                          pf_complex *patches) {
    return (pf_patch_op){
        .side = task->model.side,
        .planes = task->model.object_modes,
        .width = scan->positions.subpixel ? PF_TAPS : 1,
        .rows = task->model.rows,
        .columns = task->model.columns,
        .first = task->block.first,
        .count = task->block.count,
        .placements = placements,
        .patches = patches,
    };
}

void pf_gather_patches(const pf_scan *scan, const pf_task *task, const pf_placement *placements,
                       const pf_complex *field, pf_complex *patches) {
    pf_patch_op op = op_for(scan, task, placements, patches);
    op.field = field;
    scan->device->backend->gather(scan->plan, &op);
}

pf_task pf_on_patches(pf_scan *scan, const pf_task *task) {
    pf_patch_stack *stack = &scan->patches;
    int64_t first = task->block.first, count = task->block.count;
    if (stack->held.begin != first || stack->held.end != first + count)
        pf_gather_patches(scan, task, scan->positions.placements, task->model.object,
                          stack->values);
    stack->held = (pf_range){first, first + count};

    pf_task stacked = *task;
    pf_model *model = &stacked.model;
    model->object = stack->values;
    model->rows = count * model->side;
    model->columns = model->side;
    model->corners = stack->corners;
    model->row_starts = stack->row_starts;
    model->sums += first;
    model->skipped = first;
    stacked.block.first = 0;
    stacked.block.rows = (pf_range){0, model->rows};
    return stacked;
}

pf_space pf_patch_space(const pf_scan *scan, int64_t count) {
    int64_t rows = count * scan->model.side;
    return (pf_space){scan->device, scan->comm,       scan->model.object_modes,
                      rows,         scan->model.side, {0, rows}};
}

pf_object_sum pf_clear_patch_sums(const pf_scan *scan, int64_t count, bool weighted) {
    stack_bytes bytes = stack_bytes_of(scan, count);
    scan->device->backend->clear(scan->device, scan->patches.sums, bytes.patches);
    if (weighted)
        scan->device->backend->clear(scan->device, scan->patches.light, bytes.light);
    return (pf_object_sum){scan->patches.sums, weighted ? scan->patches.light : NULL};
}

void pf_scatter_patches(const pf_scan *scan, const pf_task *task, pf_object_sum target) {
    pf_patch_op op = op_for(scan, task, scan->positions.placements, scan->patches.sums);
    pf_range columns = {op.columns, 0};
    for (int64_t i = op.first; i < op.first + op.count; i++)
        columns = (pf_range){PF_MIN(columns.begin, scan->corners[i].x),
                             PF_MAX(columns.end, scan->corners[i].x + op.side)};
    op.light = scan->patches.light;
    op.target = target;
    op.row_starts = task->model.row_starts;
    op.margin = scan->geometry.margin;
    op.touched[0] = pf_widened(task->block.rows, op.margin);
    op.touched[1] = pf_widened(columns, op.margin);
    scan->device->backend->scatter(scan->plan, &op);
}

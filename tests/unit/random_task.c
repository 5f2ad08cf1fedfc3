#include "random_task.h"

#include "base/random.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/gpu.h"
#include "kernels/pixel.h"
#include "kernels/probe_table.h"

#include <string.h>

/* Uniform noise about a mean; about a chirp of that modulus, if it has a side. */
static pf_complex *random_field(pf_device *device, pf_random *random, int64_t size, float mean,
                                float spread, int64_t chirp_side) {
    pf_pool pool = {.context = device->pool.context};
    pf_complex *values = PF_NEW(&pool, pf_complex, size);
    for (int64_t i = 0, n = PF_MAX(chirp_side, 1); i < size; i++) {
        int64_t y = i / n % n, x = i % n,
                half_turns = (y * (y + n % 2) + x * (x + n % 2)) % (2 * n);
        values[i] =
            chirp_side ? pf_polar(mean, M_PI * (double)half_turns / (double)n) : pf_make(mean, 0);
        values[i].re += spread * (float)(2 * pf_uniform(random) - 1);
        values[i].im += spread * (float)(2 * pf_uniform(random) - 1);
    }
    pf_complex *field = pf_device_upload(device, values, size * (int64_t)sizeof *values);
    pf_pool_clear(&pool);
    return field;
}

/* One pixel in twenty is masked, and so is all of the second frame of three or more. */
static void make_counts(random_task *made, pf_random *random) {
    const task_shape *shape = &made->shape;
    pf_pool *pool = &made->device->pool;
    int64_t side = pf_counts_side(&made->task.model), area = side * side,
            size = shape->frames * area;
    float *wide = PF_NEW(pool, float, size);
    uint16_t *compact = PF_NEW(pool, uint16_t, size);
    int64_t sum_count =
        (int64_t)(PF_SUM_ROWS + PF_WEIGHT_TERMS * shape->basis_planes) * shape->frames;
    double *sums = PF_NEW(pool, double, sum_count);
    for (int64_t i = 0; i < size; i++) {
        bool masked = pf_uniform(random) < 0.05 || (i / area == 1 && shape->frames > 2);
        double count = 40 * pf_uniform(random) * pf_uniform(random);
        compact[i] = masked ? PF_MASKED_16 : (uint16_t)count;
        wide[i] = masked ? PF_MASKED : (float)count;
        sums[(int64_t)PF_SUM_VALID_PIXELS * shape->frames + i / area] += !masked;
    }
    made->task.block.counts = shape->compact ? pf_device_upload(made->device, compact, 2 * size)
                                             : pf_device_upload(made->device, wide, 4 * size);
    made->task.model.sums = pf_device_upload(made->device, sums, (int64_t)sizeof *sums * sum_count);
}

enum { MARGIN = PF_TAPS };

/* Rough taps, whose sum is near 1. */
static void make_stencils(random_task *made, pf_random *random) {
    pf_model *model = &made->task.model;
    pf_stencil *stencils = PF_NEW(&made->device->pool, pf_stencil, model->frames);
    for (int64_t i = 0; i < model->frames; i++) {
        stencils[i].corner = (pf_corner){made->corners[i].y - 3, made->corners[i].x - 4};
        for (int tap = 0; tap < 2 * PF_TAPS; tap++) {
            float value = (tap % PF_TAPS == 3) + 0.1f * (float)(pf_uniform(random) - 0.5);
            stencils[i].taps[tap / PF_TAPS][tap % PF_TAPS] = value;
            stencils[i].illumination_taps[tap / PF_TAPS][tap % PF_TAPS] = fabsf(value);
        }
    }
    model->interpolation = (pf_interpolation){
        pf_device_upload(made->device, stencils, model->frames * (int64_t)sizeof *stencils),
        PF_TAPS, MARGIN};
}

static void make_positions(random_task *made, pf_random *random) {
    pf_model *model = &made->task.model;
    pf_pool *pool = &made->device->pool;
    int64_t *row_starts = PF_NEW(pool, int64_t, model->rows + 1);
    made->corners = PF_NEW(pool, pf_corner, model->frames);
    int margin = made->shape.interpolated || made->shape.table ? MARGIN : 0,
        taken = model->side + 2 * margin;
    for (int64_t i = 0; i < model->frames; i++) {
        made->corners[i].y =
            margin + (int32_t)(i * (model->rows - taken) / PF_MAX(model->frames - 1, 1));
        made->corners[i].x =
            margin + (int32_t)(pf_uniform(random) * (double)(model->columns - taken + 1));
        row_starts[made->corners[i].y + 1]++;
    }
    for (int64_t row = 0; row < model->rows; row++)
        row_starts[row + 1] += row_starts[row];
    pf_corner *moved = PF_NEW(pool, pf_corner, model->frames);
    model->row_slack = made->shape.table ? MARGIN : 0;
    for (int64_t i = 0; i < model->frames; i++)
        moved[i] = (pf_corner){made->corners[i].y + (int32_t)((i % 3 - 1) * model->row_slack),
                               made->corners[i].x};
    model->corners =
        pf_device_upload(made->device, moved, model->frames * (int64_t)sizeof(pf_corner));
    model->row_starts =
        pf_device_upload(made->device, row_starts, (model->rows + 1) * (int64_t)sizeof(int64_t));
    if (made->shape.interpolated)
        make_stencils(made, random);
}

/* Frame i has the entry i² mod 5, so two entries have no frames. */
enum { ENTRIES = 5 };
const pf_table_shifts random_shifts = {{0, 1, 1, 1, 1, 4, 4, 4, 4, ENTRIES}, {8, 4, 1, 2, 3}};

static void make_table(random_task *made) {
    pf_device *device = made->device;
    int64_t frames = made->shape.frames, starts[ENTRIES + 1] = {0};
    int64_t *members = PF_NEW(&device->pool, int64_t, frames), count = 0;
    uint8_t *entries = PF_NEW(&device->pool, uint8_t, frames);
    for (int entry = 0; entry < ENTRIES; starts[++entry] = count)
        for (int64_t i = 0; i < frames; i++)
            if (i * i % ENTRIES == entry) {
                entries[i] = (uint8_t)entry;
                members[count++] = i;
            }
    made->task.model.table = (pf_probe_table){ENTRIES,
                                              pf_device_upload(device, entries, frames),
                                              pf_device_upload(device, members, 8 * frames),
                                              pf_device_upload(device, starts, sizeof starts),
                                              made->pipeline->table_sums,
                                              made->pipeline->table_illuminations};
    made->task.model.probe = made->pipeline->table_probes;
}

static const pf_complex *make_transfer(pf_device *device, pf_random *random, int64_t area,
                                       int64_t count) {
    pf_complex *transfer = PF_NEW(&device->pool, pf_complex, count * area);
    for (int64_t i = 0; i < count * area; i++)
        transfer[i] = pf_polar(1 / (double)area, 1 + 0.4 * pf_uniform(random));
    return pf_device_upload(device, transfer, count * area * (int64_t)sizeof *transfer);
}

/* Each gap has a transfer function of its own. */
static void make_slices(random_task *made, pf_random *random) {
    pf_model *model = &made->task.model;
    int64_t area = pf_area(model);
    model->slices = (pf_slices){
        made->shape.slices, make_transfer(made->device, random, area, made->shape.slices - 1), area,
        made->shape.near_field ? NULL
                               : random_field(made->device, random, area, 1, 0, model->side)};
}

static void make_variation(random_task *made, pf_random *random) {
    pf_model *model = &made->task.model;
    int planes = made->shape.basis_planes;
    float *weights = PF_NEW(&made->device->pool, float, planes * model->frames);
    for (int64_t i = 0; i < planes * model->frames; i++)
        weights[i] = 0.4f * (float)(pf_uniform(random) - 0.5);
    model->variation =
        (pf_variation){planes, random_field(made->device, random, planes * pf_area(model), 0, 2, 0),
                       pf_device_upload(made->device, weights, 4L * planes * model->frames)};
    made->task.pass.basis_gradient =
        pf_device_alloc(made->device, PF_ON_DEVICE, 8L * planes * pf_area(model));
}

/* The beam lies away from the middle, and elsewhere on each axis. */
static pf_detector make_detector(pf_device *device, const task_shape *shape) {
    static const float taps[] = {0.05f, 0.2f, 0.5f, 0.2f, 0.05f};
    int fine = shape->resample;
    if (!fine)
        return (pf_detector){0};
    return (pf_detector){shape->side / fine,
                         fine,
                         {1, 3},
                         {fine, 3 * fine},
                         PF_COUNT(taps) / 2,
                         pf_device_upload(device, taps, sizeof taps)};
}

random_task make_random_task(pf_device *device, task_shape shape) {
    pf_random random = {(uint64_t)shape.side};
    shape.batch = shape.batch ? shape.batch : shape.frames;
    int64_t area = (int64_t)shape.side * shape.side, rows = shape.side + (shape.tall ? 1000 : 21),
            columns = shape.side + 45;
    random_task made = {
        .device = device,
        .shape = shape,
        .object_size = (int64_t)shape.object_modes * PF_MAX(shape.slices, 1) * rows * columns,
        .probe_size = shape.probe_modes * area * (shape.probe_per_frame ? shape.frames : 1),
        .wave_size = area * shape.frames * shape.probe_modes * shape.object_modes,
    };
    /* A chirp's spectrum is flat, so the model has no near-zeros to magnify rounding. */
    made.object = random_field(device, &random, made.object_size, 1, 0.2f, 0);
    made.probe = random_field(device, &random, made.probe_size, 3, 0.3f, shape.side);
    made.probe_sum = pf_device_alloc(device, PF_ON_DEVICE, 8 * made.probe_size);
    device->backend->clear(device, made.probe_sum, 8 * made.probe_size);
    made.probe_illumination = pf_device_alloc(device, PF_ON_DEVICE, 4 * area);
    made.task.model = (pf_model){
        shape.side,
        shape.probe_modes,
        shape.object_modes,
        .dft_scale = shape.near_field ? 1 : 1 / (float)shape.side,
        .transfer = shape.near_field ? make_transfer(device, &random, area, 1) : NULL,
        .probe = made.probe,
        .probe_stride = shape.probe_per_frame ? shape.probe_modes * area : 0,
        .object = made.object,
        .rows = rows,
        .columns = columns,
        .frames = shape.frames,
        .detector = make_detector(device, &shape),
    };
    made.task.block = (pf_block){.count = shape.frames,
                                 .compact = shape.compact,
                                 .waves = random_field(device, &random, made.wave_size, 0, 3, 0)};
    made.task.pass.object_step = random_field(device, &random, made.object_size, 0, 0.4f, 0);
    made.task.pass.probe_step = random_field(device, &random, made.probe_size, 0, 1, 0);
    made.task.pass.to_object.sum = pf_device_alloc(device, PF_ON_DEVICE, 8 * made.object_size);
    made.task.pass.to_object.illumination =
        pf_device_alloc(device, PF_ON_DEVICE, 4L * PF_MAX(shape.slices, 1) * rows * columns);
    make_positions(&made, &random);
    make_counts(&made, &random);
    made.background = random_field(device, &random, area, 1.5f, 1, 0);
    made.task.pass.background_gradient = pf_device_alloc(device, PF_ON_DEVICE, 8 * area);
    if (shape.slices)
        make_slices(&made, &random);
    if (shape.basis_planes)
        make_variation(&made, &random);
    made.pipeline = PF_NEW(&device->pool, pf_pipeline, 1);
    pf_pipeline_open(
        made.pipeline, device,
        &(pf_plan_spec){shape.side, shape.probe_modes, shape.object_modes, shape.near_field,
                        shape.fusion, true, device->pool.context->threads, shape.frames,
                        shape.batch, shape.interpolated || shape.table, shape.background,
                        shape.slices, shape.basis_planes > 0, made.task.model.detector.side,
                        shape.table * shape.probe_modes});
    if (shape.table)
        make_table(&made);
    made.plan = made.pipeline->plan;
    return made;
}

void run_pass(const random_task *on, pf_pass pass) {
    const pf_backend *backend = on->device->backend;
    const pf_model *model = &on->task.model;
    pass.to_object = on->task.pass.to_object;
    pass.object_step = on->task.pass.object_step;
    pass.probe_step = on->task.pass.probe_step;
    pass.probe_gradients = on->probe_sum;
    pass.background_gradient = on->task.pass.background_gradient;
    pass.basis_gradient = on->task.pass.basis_gradient;
    pf_forget_patches(on->pipeline);
    if (on->shape.table) {
        pf_fill_table(on->pipeline, &random_shifts, on->probe, on->pipeline->table_probes);
        if (PF_INPUTS(pass.kind) > 1)
            pf_fill_table(on->pipeline, &random_shifts, pass.probe_step, model->table.sums);
        pass.probe_step = model->table.sums;
    }
    if (pass.basis_gradient)
        backend->clear(on->device, pass.basis_gradient,
                       8L * on->shape.basis_planes * pf_area(model));
    backend->clear(on->device, pass.background_gradient, 8 * pf_area(model));
    backend->clear(on->device, pass.to_object.sum, 8 * on->object_size);
    backend->clear(on->device, pass.to_object.illumination,
                   4L * PF_MAX(on->shape.slices, 1) * model->rows * model->columns);
    for (int64_t first = 0; first < model->frames; first += on->shape.batch) {
        pf_task task = pf_part_of(&(pf_task){*model, on->task.block, pass}, first, on->shape.batch);
        task.block.rows = (pf_range){on->corners[first].y,
                                     on->corners[first + task.block.count - 1].y + model->side};
        task.block.rows = pf_widened(task.block.rows, model->row_slack);
        task.block.columns =
            pf_widened((pf_range){0, model->columns}, -model->interpolation.margin);
        pf_run_pass(on->pipeline, &task);
        if (pass.kind == PF_PROJECT)
            pf_add_waves_to_probe(on->pipeline, &task);
    }
    /* A stack of gradients has been written in place. */
    if (model->probe_stride && pass.kind == PF_GRADIENT)
        backend->clear(on->device, on->probe_illumination, 4 * pf_area(model));
    else if (on->shape.table)
        pf_take_table_sums(on->pipeline, &random_shifts, pass.kind == PF_PROJECT ? on->probe : NULL,
                           on->probe_sum, on->probe_illumination);
    else
        backend->take_probe_sum(on->plan, on->probe_sum, on->probe_illumination);
}

void *fetch(const random_task *from, pf_pool *pool, const void *data, int64_t bytes) {
    void *copy = pf_alloc(pool, bytes, 1);
    pf_device_copy_now(from->device, copy, data, bytes);
    return copy;
}

double total_of(const random_task *from, int row) {
    int64_t frames = from->shape.frames;
    const double *sums =
        fetch(from, &from->device->pool, from->task.model.sums + row * frames, 8 * frames);
    double total = 0;
    for (int64_t i = 0; i < frames; i++)
        total += sums[i];
    return total;
}

pf_device *open_named_device(pf_context *context, const char *name) {
    if (strcmp(name, "cuda") != 0)
        return pf_cpu_open(context);
    pf_gpu_list gpus;
    pf_gpu_enumerate(&gpus);
    return gpus.count && !*gpus.gpus->problem ? pf_gpu_open(context, &gpus, 0) : NULL;
}

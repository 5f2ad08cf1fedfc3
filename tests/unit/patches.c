/* Gathering and scattering on random data: patches cpu|cuda
 *
 * A device's results must be each other's adjoints, and match the GPU's strips as the host runs
 * them. So the strips are checked against the CPU's own loops where there is no GPU. */
#include "check.h"
#include "random_task.h"

#include "base/random.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/gpu.h"

#include <string.h>

#define TOLERANCE 1e-5
enum { MARGIN = 7, FRAMES = 9, PLANES = 2 };

static pf_context context = {.threads = 2};
static pf_pool pool = {.context = &context};
static pf_device *device;

static void *noise(pf_random *random, int64_t floats, float least) {
    float *values = PF_NEW(&pool, float, floats);
    for (int64_t i = 0; i < floats; i++)
        values[i] = least + (float)pf_uniform(random);
    return values;
}

static void *copy_of(const void *data, int64_t bytes) {
    return memcpy(pf_alloc(&pool, bytes, 1), data, (size_t)bytes);
}

/* Frames 2 and on of a scan whose frames reach as far as they may, on the host. */
static pf_patch_op random_op(int side, int width) {
    pf_random random = {(uint64_t)side};
    int64_t rows = side + 2 * MARGIN + 3 * (FRAMES - 1), columns = side + 2 * MARGIN + 37;
    int64_t *row_starts = PF_NEW(&pool, int64_t, rows + 1), pixels = (FRAMES - 2L) * side * side;
    pf_placement *placements = noise(&random, FRAMES * sizeof *placements / sizeof(float), -0.4f);
    for (int i = 0; i < FRAMES; i++) {
        int shift = i % 2 ? -MARGIN : MARGIN - (width - 1);
        placements[i].corner = (pf_corner){MARGIN + 3 * i + shift, MARGIN + i % 4 / 2 * 37 + shift};
        for (int64_t row = MARGIN + 3 * i + 1; row <= rows; row++)
            row_starts[row]++;
    }
    return (pf_patch_op){
        side,
        PLANES,
        width,
        rows,
        columns,
        .first = 2,
        .count = FRAMES - 2,
        .placements = placements,
        .patches = noise(&random, 2L * PLANES * pixels, -0.5f),
        .field = noise(&random, 2L * PLANES * rows * columns, -0.5f),
        .light = noise(&random, pixels, 0),
        .target = {PF_NEW(&pool, pf_complex, PLANES * rows * columns),
                   noise(&random, rows * columns, 0)},
        .touched = {{6, rows}, {0, columns}},
        .row_starts = row_starts,
        .margin = MARGIN,
    };
}

static void run_strips(const pf_patch_op *op) {
    for (int plane = 0; plane < PLANES; plane++)
        for (int64_t y = op->touched[0].begin; y < op->rows; y += PF_STRIP)
            for (int64_t x = 0; x < op->columns; x++)
                pf_scatter_strip(op->width, op, plane, y, x);
    for (int64_t patch = 0; patch < PLANES * op->count; patch++)
        for (int y = 0; y < op->side; y += PF_STRIP)
            for (int x = 0; x < op->side; x++)
                pf_gather_strip(op->width, op, (int)(patch % PLANES), patch / PLANES, y, x);
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void check(int side, int width) {
    random_task task = make_random_task(device, (task_shape){side, 1, PLANES, 2});
    pf_patch_op host = random_op(side, width), op = host;
    int64_t plane = host.rows * host.columns, pixels = host.count * side * side;
    int64_t in_field = 2L * PLANES * plane, in_patches = 2L * PLANES * pixels; /* floats */
    const float *given = copy_of(host.patches, 4 * in_patches);
    op.placements = pf_device_upload(device, host.placements, FRAMES * sizeof(pf_placement));
    op.patches = pf_device_upload(device, host.patches, 4 * in_patches);
    op.field = pf_device_upload(device, host.field, 4 * in_field);
    op.light = pf_device_upload(device, host.light, 4 * pixels);
    op.target.sum = pf_device_upload(device, host.target.sum, 4 * in_field);
    op.target.weight = pf_device_upload(device, host.target.weight, 4 * plane);
    op.row_starts = pf_device_upload(device, host.row_starts, 8 * (host.rows + 1));
    device->backend->scatter(task.plan, &op);
    device->backend->gather(task.plan, &op);
    run_strips(&host);

    const float *sum = fetch(&task, &pool, op.target.sum, 4 * in_field);
    const float *weight = fetch(&task, &pool, op.target.weight, 4 * plane);
    const float *patches = fetch(&task, &pool, op.patches, 4 * in_patches);
    assert_string_equal(pf_failure_message(&context), "");
    assert_at_most(distance_between(sum, &host.target.sum->re, in_field), TOLERANCE);
    assert_at_most(distance_between(weight, host.target.weight, plane), TOLERANCE);
    assert_at_most(distance_between(patches, &host.patches->re, in_patches), TOLERANCE);
    assert_at_most(fabs(dot(sum, &host.field->re, in_field) - dot(patches, given, in_patches)),
                   TOLERANCE * sqrt(dot(patches, patches, in_patches)));
    pf_pool_clear(&pool);
}

static void scatter_is_the_adjoint_of_gather(void **state) {
    static const int sides[] = {2, 5, 32, 45, 100};
    for (int i = 0; i < PF_COUNT(sides); i++) {
        check(sides[i], 1);
        check(sides[i], PF_TAPS);
    }
}

int main(int count, char **words) {
    pf_gpu_list gpus;
    bool on_gpu = count > 1 && strcmp(words[1], "cuda") == 0;
    if (on_gpu)
        pf_gpu_survey(&gpus);
    if (on_gpu && (!gpus.count || *gpus.gpus->problem))
        return SKIPPED;
    device = on_gpu ? pf_gpu_open(&context, &gpus, 0) : pf_cpu_open(&context);
    const struct CMUnitTest tests[] = {cmocka_unit_test(scatter_is_the_adjoint_of_gather)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pf_device_close(device);
    return failures;
}

/* Gathering and scattering on random data: patches cpu|cuda
 *
 * A device's results must be each other's adjoints, and match the definitions, which are worked out
 * here pixel by pixel. */
#include "check.h"
#include "random_task.h"

#include "base/random.h"
#include "kernels/cpu/cpu.h"

#include <string.h>

#define TOLERANCE 1e-5
enum { MARGIN = 7, PLANES = 2, MODES = 3 };

static pf_context context = {.threads = 2};
static pf_pool pool = {.context = &context};
static pf_device *device;

static void *noise(pf_random *random, int64_t floats, float min) {
    float *values = PF_NEW(&pool, float, floats);
    for (int64_t i = 0; i < floats; i++)
        values[i] = min + (float)pf_uniform(random);
    return values;
}

/* Frames 2 and on of a scan whose frames reach as far as they may, on the host. */
static pf_patch_op random_op(int side, int width, int frames) {
    pf_random random = {(uint64_t)side};
    int step = frames < 20 ? 3 : 0;
    int64_t rows = side + 2 * MARGIN + step * (frames - 1), columns = side + 2 * MARGIN + 37;
    int64_t *row_starts = PF_NEW(&pool, int64_t, rows + 1), pixels = (frames - 2L) * side * side;
    pf_stencil *stencils =
        noise(&random, frames * (int64_t)(sizeof *stencils / sizeof(float)), -0.4f);
    for (int i = 0; i < frames; i++) {
        int shift = i % 2 ? -MARGIN : MARGIN - (width - 1);
        stencils[i].corner =
            (pf_corner){MARGIN + step * i + shift, MARGIN + i % 4 / 2 * 37 + shift};
        for (int64_t row = MARGIN + step * i + 1; row <= rows; row++)
            row_starts[row]++;
    }
    return (pf_patch_op){
        side,
        PLANES,
        width,
        rows,
        columns,
        .first = 2,
        .count = frames - 2,
        .stencils = stencils,
        .patches = PF_NEW(&pool, pf_complex, PLANES * pixels),
        .field = noise(&random, 2L * PLANES * rows * columns, -0.5f),
        .probe_modes = MODES,
        .probe = noise(&random, 2L * MODES * side * side, -0.5f),
        .waves = noise(&random, 2L * MODES * PLANES * pixels, -0.5f),
        .target = {noise(&random, 2L * PLANES * rows * columns, -0.5f),
                   noise(&random, rows * columns, 0)},
        .touched = {{step ? 6 : 0, rows}, {0, columns}},
        .row_starts = row_starts,
        .margin = MARGIN,
    };
}

/* One pixel of a patch is gathered, and its term scattered through the same taps. Returns the term.
 */
static pf_complex work_out_pixel(const pf_patch_op *op, int plane, int64_t frame, int64_t y,
                                 int64_t x) {
    const pf_stencil *at = &op->stencils[op->first + frame];
    int64_t corner = pf_field_row(op, plane, at->corner.y + y) + at->corner.x + x;
    pf_complex patch = {0}, term = {0};
    float intensity = 0;
    for (int i = 0; i < op->width; i++)
        for (int j = 0; j < op->width; j++)
            patch = pf_mix(at->taps[0][i] * at->taps[1][j], op->field[corner + i * op->columns + j],
                           1, patch);
    op->patches[pf_patch_row(op, plane, frame, y) + x] = patch;
    for (int64_t mode = 0; mode < MODES; mode++) {
        pf_complex probe = op->probe[(mode * op->side + y) * op->side + x];
        pf_complex wave =
            op->waves[(((frame * MODES + mode) * PLANES + plane) * op->side + y) * op->side + x];
        term =
            pf_add(term, pf_conj_mul(probe, op->less_estimate ? pf_sub(wave, pf_mul(probe, patch))
                                                              : wave));
        intensity += pf_norm(probe);
    }
    for (int i = 0; i < op->width; i++)
        for (int j = 0; j < op->width; j++) {
            int64_t pixel = corner + i * op->columns + j;
            op->target.sum[pixel] =
                pf_mix(at->taps[0][i] * at->taps[1][j], term, 1, op->target.sum[pixel]);
            if (plane == 0)
                op->target.illumination[pixel] +=
                    at->illumination_taps[0][i] * at->illumination_taps[1][j] * intensity;
        }
    return term;
}

/* Returns the terms, laid out like the patches. */
static const float *work_out(const pf_patch_op *op) {
    pf_complex *terms = PF_NEW(&pool, pf_complex, PLANES * op->count * op->side * op->side);
    for (int plane = 0; plane < PLANES; plane++)
        for (int64_t frame = 0; frame < op->count; frame++)
            for (int y = 0; y < op->side; y++)
                for (int x = 0; x < op->side; x++)
                    terms[pf_patch_row(op, plane, frame, y) + x] =
                        work_out_pixel(op, plane, frame, y, x);
    return &terms->re;
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void check(int side, int width, int frames, bool less_estimate) {
    random_task task = make_random_task(device, (task_shape){side, 1, PLANES, 2});
    pf_patch_op host = random_op(side, width, frames);
    host.less_estimate = less_estimate;
    pf_patch_op op = host;
    int64_t plane = host.rows * host.columns, pixels = host.count * side * side;
    int64_t in_field = 2L * PLANES * plane, in_patches = 2L * PLANES * pixels; /* floats */
    op.stencils = pf_device_upload(device, host.stencils, frames * (int64_t)sizeof(pf_stencil));
    op.patches = pf_device_upload(device, host.patches, 4 * in_patches);
    op.field = pf_device_upload(device, host.field, 4 * in_field);
    op.probe = pf_device_upload(device, host.probe, 8L * MODES * side * side);
    op.waves = pf_device_upload(device, host.waves, 4 * in_patches * MODES);
    op.target.sum = pf_device_upload(device, host.target.sum, 4 * in_field);
    op.target.illumination = pf_device_upload(device, host.target.illumination, 4 * plane);
    op.row_starts = pf_device_upload(device, host.row_starts, 8 * (host.rows + 1));
    device->backend->gather(task.plan, &op);
    const float *patches = fetch(&task, &pool, op.patches, 4 * in_patches);
    device->backend->scatter(task.plan, &op);
    const float *sum = fetch(&task, &pool, op.target.sum, 4 * in_field);
    const float *illumination = fetch(&task, &pool, op.target.illumination, 4 * plane);

    double scattered =
        dot(sum, &host.field->re, in_field) - dot(&host.target.sum->re, &host.field->re, in_field);
    const float *terms = work_out(&host);
    assert_string_equal(pf_failure_message(&context), "");
    assert_at_most(distance_between(patches, &host.patches->re, in_patches), TOLERANCE);
    assert_at_most(distance_between(sum, &host.target.sum->re, in_field), TOLERANCE);
    assert_at_most(distance_between(illumination, host.target.illumination, plane), TOLERANCE);
    assert_at_most(fabs(scattered - dot(patches, terms, in_patches)),
                   TOLERANCE * sqrt(dot(patches, patches, in_patches)));
    pf_pool_clear(&pool);
}

static void scatter_is_the_adjoint_of_gather(void **state) {
    static const int sides[] = {2, 5, 32, 45, 100};
    for (int i = 0; i < 2 * PF_COUNT(sides); i++) {
        check(sides[i / 2], 1, 9, i % 2);
        check(sides[i / 2], PF_TAPS, 9, i % 2);
    }
}

static void hundreds_of_frames_may_touch_one_pixel(void **state) {
    check(9, 1, 400, true);
    check(9, PF_TAPS, 400, true);
}

int main(int count, char **words) {
    device = open_named_device(&context, count > 1 ? words[1] : "cpu");
    if (!device)
        return SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatter_is_the_adjoint_of_gather),
        cmocka_unit_test(hundreds_of_frames_may_touch_one_pixel),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pf_device_close(device);
    return failures;
}

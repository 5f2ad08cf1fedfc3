/* A table of shifted probes against its definition, and its adjoint: probe_table cpu|cuda */
#include "check.h"
#include "random_task.h"

#include "kernels/probe_table.h"

enum { MODES = 2, FRAMES = 9 };

static pf_context context = {.threads = 2};
static pf_pool pool = {.context = &context};
static pf_device *device;

/* A plane wave for each mode, at 0.7 of the band or less, which is moved by (down, across). */
static pf_complex plane_wave(int side, int64_t index, double down, double across) {
    int64_t mode = index / side / side, row = index / side % side, highest = side * 35 / 100;
    double y = (double)row - down, x = (double)(index % side) - across;
    return pf_polar(1, 2 * M_PI / side * (mode ? (double)highest * (x - y) : y + 2 * x));
}

static void each_entry_is_the_probe_moved_by_its_shift(void **state) {
    for (int side = 20; side < 50; side += 25) {
        random_task on =
            make_random_task(device, (task_shape){side, MODES, 1, FRAMES, .table = true});
        int64_t size = on.probe_size;
        pf_complex *probe = PF_NEW(&pool, pf_complex, size);
        for (int64_t i = 0; i < size; i++)
            probe[i] = plane_wave(side, i, 0, 0);
        pf_fill_table(on.pipeline, &random_shifts, pf_device_upload(device, probe, 8 * size),
                      on.pipeline->table_probes);
        for (int along_x = 0; along_x < PF_SHIFTS; along_x++)
            for (int entry = random_shifts.starts[along_x];
                 entry < random_shifts.starts[along_x + 1]; entry++) {
                for (int64_t i = 0; i < size; i++)
                    probe[i] = plane_wave(side, i, (random_shifts.along_y[entry] - 4) / 9.0,
                                          (along_x - 4) / 9.0);
                const float *found =
                    fetch(&on, &pool, on.pipeline->table_probes + entry * size, 8 * size);
                assert_at_most(distance_between(found, (float *)probe, 2 * size), 2e-3);
            }
    }
}

static double product_of(const random_task *on, const pf_complex *a, const pf_complex *b,
                         int64_t size) {
    const pf_complex *left = fetch(on, &pool, a, 8 * size), *right = fetch(on, &pool, b, 8 * size);
    double sum = 0;
    for (int64_t i = 0; i < size; i++)
        sum += pf_wide_dot(left[i], right[i]);
    return sum;
}

/* The smallest side is shorter than the filter, which then wraps round more than once. */
static void taking_the_sums_is_the_adjoint_of_filling_the_table(void **state) {
    for (int side = 5; side < 50; side += 20) {
        random_task on =
            make_random_task(device, (task_shape){side, MODES, 1, FRAMES, .table = true});
        pf_pipeline *pipeline = on.pipeline;
        int64_t size = pf_entry_count(&random_shifts) * on.probe_size;
        const pf_complex *noise = on.task.block.waves;
        pf_fill_table(pipeline, &random_shifts, on.probe, pipeline->table_probes);
        pf_device_copy_now(device, pipeline->table_sums, noise, 8 * size);
        device->backend->clear(device, pipeline->table_illuminations, 4 * size / MODES);
        pipeline->table_has_sums = true;
        pf_take_table_sums(pipeline, &random_shifts, NULL, on.probe_sum, on.probe_illumination);
        double forwards = product_of(&on, pipeline->table_probes, noise, size);
        assert_at_most(fabs(product_of(&on, on.probe, on.probe_sum, on.probe_size) / forwards - 1),
                       1e-4);

        /* The sums are now empty, as on a rank that has had no frames. */
        pf_take_table_sums(pipeline, &random_shifts, NULL, on.probe_sum, on.probe_illumination);
        assert_at_most(product_of(&on, on.probe_sum, on.probe_sum, on.probe_size), 0);
    }
}

int main(int count, char **words) {
    device = open_named_device(&context, count > 1 ? words[1] : "cpu");
    if (!device)
        return SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_entry_is_the_probe_moved_by_its_shift),
        cmocka_unit_test(taking_the_sums_is_the_adjoint_of_filling_the_table),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pf_device_close(device);
    return failures;
}

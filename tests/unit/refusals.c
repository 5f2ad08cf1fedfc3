/* A back end fails when it is asked for what it cannot do: refusals cpu|cuda */
#include "check.h"
#include "random_task.h"

#include "kernels/cpu/cpu.h"

static pf_context context = {.threads = 1};
static pf_device *device;

static void assert_failed_with(const char *words) {
    assert_contains(pf_failure_message(&context), words);
    pf_forget_failure(&context);
}

/* Operands that suit every kind, of which the result is a part of the object's sum. */
static pf_field_op operands(void) {
    random_task on = make_random_task(device, (task_shape){8, 1, 1, 2});
    run_pass(&on, (pf_pass){PF_GRADIENT, .renormalization = 1});
    return (pf_field_op){1,
                         8,
                         8,
                         on.task.pass.to_object.sum,
                         on.object,
                         on.probe,
                         on.probe_illumination,
                         on.task.pass.to_object.illumination,
                         .s = 1,
                         .t = 1,
                         .u = 1,
                         .summed_planes = 1,
                         .max_modulus = INFINITY,
                         .filter = {on.probe_illumination, 1, .kept = {0, 8}},
                         .cells = {1, 0, 1, 8, 8, {0, 8}, on.probe},
                         .summed = {0, 8},
                         .weights = {on.probe_illumination, 1},
                         .penalties = {1, 1, 1, 1},
                         .readout = {{8, 1}, 1, 1}};
}

static void every_field_operation_writes_its_result_and_no_other_is_taken(void **state) {
    pf_field_op op = operands();
    for (pf_map_kind kind = 0; kind < PF_MAP_KINDS; kind++) {
        void *result = pf_maps_to_reals(kind) ? (void *)op.reals_out : op.out;
        float values[64], before[64];
        for (int i = 0; i < 64; i++)
            before[i] = -7;
        pf_device_copy_now(device, result, before, sizeof before);
        device->backend->map(device, kind, &op);
        pf_device_copy_now(device, values, result, sizeof values);
        assert_string_equal(pf_failure_message(&context), "");
        assert_true(distance_between(values, before, 64) > 0); /* and so not NaN */
    }
    device->backend->map(device, PF_MAP_KINDS, &op);
    assert_failed_with("there is no field operation");
}

static void every_reduction_has_a_value_and_no_other_is_taken(void **state) {
    pf_field_op op = operands();
    pf_reduction all[PF_REDUCE_KINDS];
    double together[PF_REDUCE_KINDS], alone;
    for (pf_reduce_kind kind = 0; kind < PF_REDUCE_KINDS; kind++)
        all[kind] = (pf_reduction){kind, op};
    for (int first = 0; first < PF_REDUCE_KINDS; first += PF_MAX_REDUCTIONS)
        device->backend->reduce(device, PF_MIN(PF_REDUCE_KINDS - first, PF_MAX_REDUCTIONS),
                                all + first, together + first);
    for (pf_reduce_kind kind = 0; kind < PF_REDUCE_KINDS; kind++) {
        device->backend->reduce(device, 1, &all[kind], &alone);
        assert_true(fabs(alone) > 0 && together[kind] == alone);
    }
    device->backend->reduce(device, 1, &(pf_reduction){PF_REDUCE_KINDS, op}, &alone);
    assert_true(isnan(alone));
    assert_failed_with("there is no reduction");
}

static void a_reduction_over_no_rows_is_0_and_too_many_at_once_fail(void **state) {
    pf_reduction all[PF_MAX_REDUCTIONS + 1];
    double results[PF_MAX_REDUCTIONS + 1];
    pf_field_op op = operands();
    for (int i = 0; i < PF_COUNT(all); i++)
        all[i] = (pf_reduction){PF_DOT, op};
    all[0].op.summed = (pf_range){3, 3};
    device->backend->reduce(device, PF_MAX_REDUCTIONS, all, results);
    assert_true(results[0] == 0 && fabs(results[PF_MAX_REDUCTIONS - 1]) > 0);
    device->backend->reduce(device, PF_COUNT(all), all, results);
    assert_true(isnan(results[0]) && isnan(results[PF_MAX_REDUCTIONS]));
    assert_failed_with("reductions at once");
}

static void a_stack_of_probes_needs_a_stack_of_gradients_and_is_not_projected(void **state) {
    random_task on = make_random_task(device, (task_shape){8, 1, 1, 2, .probe_per_frame = true});
    pf_task task = on.task;
    task.pass = (pf_pass){PF_GRADIENT, .renormalization = 1};
    pf_run_pass(on.pipeline, &task);
    assert_failed_with("a probe for each frame needs a gradient for each");
    task.pass = (pf_pass){PF_PROJECT};
    pf_run_pass(on.pipeline, &task);
    assert_failed_with("a projection cannot take a probe for each frame");
}

static void a_background_needs_a_plan_that_is_made_for_one(void **state) {
    for (int planned = 0; planned < 2; planned++) {
        random_task on = make_random_task(device, (task_shape){64, 1, 1, 2, .background = planned});
        run_pass(&on, (pf_pass){PF_GRADIENT, .renormalization = 1, .background = on.background});
        if (!planned)
            assert_failed_with("a background needs a plan that is made for one");
        assert_string_equal(pf_failure_message(&context), "");
    }
}

static void an_unknown_pass_or_a_projection_with_a_background_fails(void **state) {
    random_task on = make_random_task(device, (task_shape){8, 1, 1, 2, .background = true});
    run_pass(&on, (pf_pass){PF_FULL_LINE_SEARCH + 1});
    assert_failed_with("there is no pass");
    run_pass(&on, (pf_pass){PF_PROJECT, .background = on.background});
    assert_failed_with("a projection cannot take a background");
}

int main(int count, char **words) {
    device = open_named_device(&context, count > 1 ? words[1] : "cpu");
    if (!device)
        return SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_operation_writes_its_result_and_no_other_is_taken),
        cmocka_unit_test(every_reduction_has_a_value_and_no_other_is_taken),
        cmocka_unit_test(a_reduction_over_no_rows_is_0_and_too_many_at_once_fail),
        cmocka_unit_test(a_stack_of_probes_needs_a_stack_of_gradients_and_is_not_projected),
        cmocka_unit_test(a_background_needs_a_plan_that_is_made_for_one),
        cmocka_unit_test(an_unknown_pass_or_a_projection_with_a_background_fails),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pf_device_close(device);
    return failed;
}

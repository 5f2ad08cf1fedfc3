/* Every pass on every GPU route, against the CPU and against cuFFT, on random data.
 *
 *     gpu_kernels [PART PARTS]   runs all shapes, or one in so many
 *     gpu_kernels SIDE           only launches that side's kernels, on one frame, for
 * compute-sanitizer
 */
#include "check.h"
#include "random_task.h"

#include "kernels/cpu/cpu.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/state.h"
#include "kernels/pixel.h"

#include <stdio.h>
#include <stdlib.h>

#define TOLERANCE 1e-4
#define NEVER_REACHED 1e9f /* as a power bound */
#define FUSIONS (PF_NO_FUSION + 1)

static pf_context context = {.threads = 4};
static pf_pool fetched = {.context = &context};
static pf_gpu_list gpus;

static const task_shape shapes[] = {
    {64, 1, 1, 150, .compact = true},
    {64, 3, 2, 5},
    {64, 3, 2, 70, .tall = true},
    {64, 20, 1, 3, .compact = true},
    {128, 1, 1, 7, .compact = true},
    {128, 1, 2, 3},
    {128, 5, 1, 3, .compact = true},
    {128, 5, 1, 30, .compact = true, .tall = true},
    {256, 1, 1, 3},
    {256, 1, 2, 13, .tall = true},
    {64, 7, 1, 260},
    {256, 2, 1, 3, .compact = true},
    {256, 3, 2, 3},
    {128, 9, 1, 2},
    {512, 1, 1, 3, .compact = true},
    {512, 3, 1, 2},
    {1024, 1, 1, 2, .compact = true},
    {1024, 2, 1, 1},
    {2048, 1, 1, 2, .compact = true},
    {2048, 2, 1, 1},
    {5, 2, 1, 4},
    {45, 1, 1, 5, .compact = true},
    {131, 2, 1, 3},
    {180, 1, 1, 4, .compact = true},
    {100, 2, 2, 3, .near_field = true},
    {64, 1, 1, 3, .near_field = true, .compact = true},
    {64, 1, 1, 7, .probe_per_frame = true},
    {128, 2, 2, 7, .tall = true, .probe_per_frame = true},
    {64, 2, 1, 7, .interpolated = true},
    {45, 2, 2, 7, .probe_per_frame = true, .interpolated = true},
    {45, 2, 2, 7, .interpolated = true, .resample = 3},
    {64, 1, 1, 5, .compact = true, .resample = 2},
    {20, 2, 1, 4, .near_field = true, .resample = 1},
    {64, 1, 1, 5, .slices = 3},
    {64, 2, 1, 4, .interpolated = true, .slices = 2, .basis_planes = 2},
    {128, 2, 1, 4, .tall = true, .basis_planes = 3},
    {45, 3, 2, 70, .basis_planes = 10},
    {30, 2, 1, 4, .near_field = true, .slices = 3, .resample = 2},
    {128, 2, 1, 3, .slices = 3},
    {45, 2, 1, 3, .slices = 3},
    {64, 1, 1, 9, .table = true},
    {64, 2, 1, 9, .slices = 2, .table = true},
    {45, 2, 1, 9, .tall = true, .table = true},
    {64, 3, 1, 70, .tall = true, .table = true},
    {128, 9, 1, 12, .tall = true, .table = true},
    {256, 2, 1, 7, .table = true},
    /* Between them, these sides have every radix, and up to four stages. */
    {3, 1, 1, 3},
    {2, 1, 1, 3},
    {19, 1, 1, 3},
    {28, 2, 1, 3},
    {96, 2, 1, 3, .compact = true},
    {182, 1, 1, 2},
    {220, 1, 1, 2, .compact = true},
    {306, 1, 1, 2},
    {384, 2, 1, 2},
    {950, 1, 1, 1, .compact = true},
    {1250, 1, 1, 1, .near_field = true},
    {12, 2, 1, 3, .near_field = true},
    {256, 1, 1, 2, .near_field = true},
    {2048, 1, 1, 2, .near_field = true},
};

static const pf_pass passes[] = {
    {PF_PROJECT, .b = 1, .c = 2, .power_bound = 0.25f, .measures_change = true},
    {PF_PROJECT, .b = 0.75f, .c = 1.9f, .power_bound = 1},
    {PF_PROJECT, .b = 1, .c = 2, .power_bound = NEVER_REACHED, .measures_change = true},
    {PF_MEASURE, .noise = PF_GAUSSIAN, .renormalization = 1, .floating = true},
    {PF_GRADIENT, .noise = PF_GAUSSIAN, .renormalization = 2},
    {PF_LINE_SEARCH, .noise = PF_GAUSSIAN, .renormalization = 2, .step_scale = 0.5f},
    {PF_FULL_LINE_SEARCH, .noise = PF_GAUSSIAN, .renormalization = 1, .floating = true,
     .step_scale = 1},
    {PF_LINE_SEARCH, .noise = PF_POISSON, .step_scale = 1},
    {PF_GRADIENT, .noise = PF_POISSON, .by_positions = true},
    {PF_MEASURE, .renormalization = 1},
    {PF_MEASURE, .noise = PF_EUCLID, .count_offset = 0.375f},
    {PF_GRADIENT, .noise = PF_EUCLID, .count_offset = 0.375f},
    {PF_LINE_SEARCH, .noise = PF_EUCLID, .count_offset = 0.375f, .step_scale = 1},
    {PF_MEASURE, .noise = PF_EUCLID, .floating = true},
    {PF_GRADIENT, .noise = PF_EUCLID, .floating = true},
    {PF_LINE_SEARCH, .noise = PF_EUCLID, .floating = true, .step_scale = 1},
};

/* All that a pass leaves, in parts that are compared one by one. */
typedef struct {
    int count;
    struct {
        const float *values;
        int64_t size;
    } parts[40];
} outcome;

static void add_part(outcome *out, const random_task *task, const void *data, int64_t size) {
    out->parts[out->count].values = fetch(task, &fetched, data, 4 * size);
    out->parts[out->count++].size = size;
}

static void add_row(outcome *out, const random_task *task, int64_t row) {
    int64_t frames = task->shape.frames;
    const double *sums = fetch(task, &fetched, task->task.model.sums + row * frames, 8 * frames);
    float *values = PF_NEW(&fetched, float, frames);
    for (int64_t i = 0; i < frames; i++)
        values[i] = (float)sums[i];
    out->parts[out->count].values = values;
    out->parts[out->count++].size = frames;
}

static bool has_pass(const task_shape *shape, pf_pass_kind kind) {
    if (kind == PF_PROJECT)
        return !shape->probe_per_frame && !shape->slices && !shape->basis_planes;
    return kind != PF_FULL_LINE_SEARCH || !shape->slices;
}

/* What a gradient pass leaves for the positions, and for a varying probe. */
static void add_further_gradients(outcome *out, const random_task *task, const pf_pass *pass) {
    int planes = task->shape.basis_planes;
    for (int term = 0; pass->by_positions && term < PF_POSITION_TERMS; term++)
        add_row(out, task, PF_SUM_POSITION + term);
    for (int term = 0; term < planes * PF_WEIGHT_TERMS; term++)
        add_row(out, task, PF_SUM_ROWS + term);
    if (planes)
        add_part(out, task, task->task.pass.basis_gradient,
                 2L * planes * pf_area(&task->task.model));
}

static outcome outcome_of(const random_task *task, pf_pass pass) {
    outcome out = {0};
    run_pass(task, pass);
    for (int64_t row = pf_term_rows(&pass).begin; row < pf_term_rows(&pass).end; row++)
        add_row(&out, task, row);
    if (pass.measures_change)
        add_row(&out, task, PF_SUM_EXIT_ERROR);
    if (pass.kind == PF_PROJECT)
        add_part(&out, task, task->task.block.waves, 2 * task->wave_size);
    if (PF_RETURNS(pass.kind)) {
        const pf_object_sum *object = &task->task.pass.to_object;
        /* Off the grid it is ψ − PO that is summed. Within the power bound, that is only rounding.
         */
        if (!task->shape.interpolated || pass.power_bound < NEVER_REACHED)
            add_part(&out, task, object->sum, 2 * task->object_size);
        add_part(&out, task, object->illumination, task->object_size / task->shape.object_modes);
        add_part(&out, task, task->probe_sum, 2 * task->probe_size);
        add_part(&out, task, task->probe_illumination, pf_area(&task->task.model));
    }
    if (pass.kind == PF_GRADIENT)
        add_further_gradients(&out, task, &pass);
    if (pass.kind == PF_GRADIENT && pass.background)
        add_part(&out, task, task->task.pass.background_gradient, 2 * pf_area(&task->task.model));
    assert_string_equal(pf_failure_message(&context), "");
    return out;
}

static void assert_within(const outcome *found, const outcome *expected, double tolerance, int pass,
                          const char *route) {
    assert_int_equal(found->count, expected->count);
    for (int i = 0; i < found->count && i < expected->count; i++) {
        double distance = distance_between(found->parts[i].values, expected->parts[i].values,
                                           expected->parts[i].size);
        if (!(distance <= tolerance))
            fail_msg("%s: pass %d, part %d is off by %g, above %g", route, pass, i, distance,
                     tolerance);
    }
}

static outcome outcome_with_background(const random_task *task, pf_pass pass) {
    pass.background = task->background;
    return outcome_of(task, pass);
}

static void check_background(const random_task *plain, const random_task *whole,
                             const random_task *split) {
    for (int i = 0; i < PF_COUNT(passes); i++) {
        if (passes[i].kind == PF_PROJECT || !has_pass(&plain->shape, passes[i].kind))
            continue;
        outcome expected = outcome_with_background(plain, passes[i]);
        outcome found = outcome_with_background(whole, passes[i]);
        outcome batched = outcome_with_background(split, passes[i]);
        assert_within(&found, &expected, TOLERANCE, i, "with a background");
        assert_within(&batched, &found, 0, i, "with a background");
        pf_pool_clear(&fetched);
    }
}

/* A card with too little shared memory for fused line passes fuses the others, and gives these to
 * cuFFT with the small work area of a fused plan. */
static void check_mixed_routes(pf_device *gpu, const random_task *plain) {
    task_shape shape = plain->shape;
    shape.fusion = PF_ANY_FUSION;
    shape.background = false;
    random_task whole = make_random_task(gpu, shape);
    shape.batch = (shape.frames + 2) / 3;
    random_task split = make_random_task(gpu, shape);
    assert_int_not_equal(whole.plan->route, PF_THROUGH_CUFFT);
    whole.plan->line_search_route = split.plan->line_search_route = PF_THROUGH_CUFFT;
    for (int i = 0; i < PF_COUNT(passes); i++) {
        if (!has_pass(&shape, passes[i].kind))
            continue;
        outcome expected = outcome_of(plain, passes[i]);
        outcome found = outcome_of(&whole, passes[i]), batched = outcome_of(&split, passes[i]);
        assert_within(&found, &expected, TOLERANCE, i, "mixed routes");
        assert_within(&batched, &found, 0, i, "mixed routes");
        pf_pool_clear(&fetched);
    }
}

/* The step that stays on the device, against its reductions and its map as separate calls. */
static void check_least_squares_step(const random_task *task) {
    const pf_backend *backend = task->device->backend;
    const pf_model *model = &task->task.model;
    const pf_object_sum *gradient = &task->task.pass.to_object;
    int64_t area = model->rows * model->columns, bytes = 8 * task->object_size;
    run_pass(task, (pf_pass){PF_GRADIENT, .renormalization = 1});
    pf_field_op op = {task->object_size / area,
                      model->rows,
                      model->columns,
                      pf_device_alloc(task->device, PF_ON_DEVICE, bytes),
                      gradient->sum,
                      NULL,
                      gradient->illumination,
                      .s = 0.1,
                      .t = -0.7,
                      .u = 1,
                      .summed = {0, model->rows},
                      .illumination_stride = task->shape.slices ? area : 0};
    backend->take_least_squares_step(task->device, &op);
    const float *found = fetch(task, &fetched, op.out, bytes);

    double peak, products[2];
    backend->reduce(task->device, 1, &(pf_reduction){PF_PEAK_ILLUMINATION, op}, &peak);
    op.s *= peak;
    backend->reduce(task->device, 2,
                    (pf_reduction[]){{PF_STEP_NUMERATOR, op}, {PF_STEP_DENOMINATOR, op}}, products);
    op.t *= products[0] / products[1];
    backend->map(task->device, PF_SCALED_STEP, &op);
    assert_true(distance_between(found, fetch(task, &fetched, op.out, bytes), bytes / 4) < 1e-6);
    pf_pool_clear(&fetched);
}

/* The comparisons show nothing about the fused sums unless the shapes that allow them take them. */
static void check_fused_sums(const random_task *separable) {
    const task_shape *shape = &separable->shape;
    bool is_plain = !shape->near_field && !shape->interpolated && !shape->probe_per_frame &&
                    !shape->slices && !shape->basis_planes && !shape->resample;
    if (!is_plain || shape->side < 64 || shape->side > 512 || shape->side & (shape->side - 1))
        return;
    pf_task gradient = separable->task;
    gradient.pass.kind = PF_GRADIENT;
    unsigned fused = separable->device->backend->fuses(separable->plan, &gradient);
    assert_int_equal(!!(fused & PF_FUSES_GRADIENTS),
                     shape->object_modes == 1 && shape->probe_modes <= 8);
    assert_true(!shape->tall || fused & PF_FUSES_OBJECT_SUM);
}

static void test_shape(void **state) {
    task_shape shape = *(const task_shape *)*state;
    pf_device *cpu = pf_cpu_open(&context), *gpu = pf_gpu_open(&context, &gpus, 0);
    shape.fusion = PF_NO_FUSION;
    shape.background = true;
    random_task plain = make_random_task(cpu, shape), whole[FUSIONS], split[FUSIONS];
    for (pf_fusion fusion = 0; fusion < FUSIONS; fusion++) {
        task_shape routed = shape;
        routed.fusion = fusion;
        whole[fusion] = make_random_task(gpu, routed);
        routed.batch = (shape.frames + 2) / 3;
        split[fusion] = make_random_task(gpu, routed);
    }
    for (int i = 0; i < PF_COUNT(passes); i++) {
        if (!has_pass(&shape, passes[i].kind))
            continue;
        outcome expected = outcome_of(&plain, passes[i]);
        for (int fusion = PF_NO_FUSION; fusion >= 0; fusion--) {
            const char *route = gpu->backend->describe_plan(whole[fusion].plan);
            outcome found = outcome_of(&whole[fusion], passes[i]);
            outcome batched = outcome_of(&split[fusion], passes[i]);
            assert_within(&found, &expected, TOLERANCE, i, route);
            assert_within(&batched, &found, 0, i, route);
            expected = fusion == PF_NO_FUSION ? found : expected;
        }
        pf_pool_clear(&fetched);
    }
    check_background(&plain, &whole[PF_ANY_FUSION], &split[PF_ANY_FUSION]);
    check_background(&plain, &whole[PF_NO_FUSION], &split[PF_NO_FUSION]);
    check_least_squares_step(&whole[PF_ANY_FUSION]);
    check_fused_sums(&whole[PF_SEPARABLE_FUSION]);
    /* Only a side with a large prime factor needs cuFFT. */
    assert_int_equal(whole[PF_ANY_FUSION].plan->route == PF_THROUGH_CUFFT, shape.side == 131);
    if (whole[PF_ANY_FUSION].plan->route != PF_THROUGH_CUFFT) {
        /* Projections change the waves, so the CPU starts afresh too. */
        plain = make_random_task(cpu, shape);
        check_mixed_routes(gpu, &plain);
    }
    pf_device_close(gpu);
    pf_device_close(cpu);
}

static int run_briefly(long side) {
    pf_device *gpu = pf_gpu_open(&context, &gpus, 0);
    for (int i = 0; i < PF_COUNT(shapes) * FUSIONS; i++) {
        task_shape shape = shapes[i / FUSIONS];
        shape.fusion = i % FUSIONS;
        shape.frames = 1;
        /* Only two sides have a second fused route, and one side is enough for cuFFT's. */
        bool repeats = shape.fusion == PF_NO_FUSION
                           ? side != 45
                           : shape.fusion == PF_SEPARABLE_FUSION && side != 64 && side != 128;
        if (shape.side != side || repeats || side * shape.probe_modes * shape.object_modes > 2048)
            continue;
        random_task task = make_random_task(gpu, shape);
        for (pf_pass_kind kind = PF_PROJECT; kind <= PF_FULL_LINE_SEARCH; kind++)
            if (has_pass(&shape, kind))
                run_pass(&task, (pf_pass){kind, 1, 2, 0.25f, true, .renormalization = 1,
                                          .step_scale = 1, .by_positions = true});
    }
    pf_device_close(gpu);
    return context.status;
}

int main(int count, char **words) {
    pf_gpu_enumerate(&gpus);
    if (!gpus.count || *gpus.gpus->problem)
        return SKIPPED;
    if (count == 2)
        return run_briefly(strtol(words[1], NULL, 10));
    long part = count > 2 ? strtol(words[1], NULL, 10) : 0;
    long parts = count > 2 ? strtol(words[2], NULL, 10) : 1;
    struct CMUnitTest tests[PF_COUNT(shapes)] = {0}; /* cmocka passes over those without a name */
    char names[PF_COUNT(shapes)][48];
    for (long i = part; i < PF_COUNT(shapes); i += parts) {
        snprintf(names[i], sizeof names[i], "%d² × %d × %d", shapes[i].side, shapes[i].probe_modes,
                 shapes[i].object_modes);
        tests[i / parts] =
            (struct CMUnitTest){names[i], test_shape, .initial_state = (void *)&shapes[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Every pass on every GPU route, against the CPU and against cuFFT, on random data.
 * An argument limits the frames' side, for runs under compute-sanitizer. */
#include "check.h"
#include "random_task.h"

#include "kernels/cpu/cpu.h"
#include "kernels/cuda/gpu.h"
#include "kernels/pixel.h"

#include <stdio.h>
#include <stdlib.h>

#define TOLERANCE 1e-4

static pf_context context = {.threads = 8};
static pf_gpu_list gpus;
static long largest_side = 1 << 20;

static const task_shape shapes[] = {
    {64, 1, 1, 150, .compact = true},
    {64, 3, 2, 5},
    {64, 20, 1, 3, .compact = true},
    {128, 1, 1, 7, .compact = true},
    {128, 1, 2, 3},
    {128, 5, 1, 3, .compact = true},
    {256, 1, 1, 3},
    {256, 2, 1, 3, .compact = true},
    {256, 3, 2, 3},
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
};

static const pf_pass passes[] = {
    {PF_PROJECT, .b = 1, .c = 2, .power_bound = 0.25f, .measures_change = true},
    {PF_PROJECT, .b = 0.75f, .c = 1.9f, .power_bound = 1},
    {PF_PROJECT, .b = 1, .c = 2, .power_bound = 1e9f, .measures_change = true},
    {PF_MEASURE},
    {PF_GRADIENT, .noise = PF_GAUSSIAN, .renormalization = 2},
    {PF_LINE, .noise = PF_GAUSSIAN, .renormalization = 2, .stride = 0.5f},
    {PF_MEASURE, .noise = PF_GAUSSIAN, .renormalization = 1, .floating = true},
    {PF_FULL_LINE, .noise = PF_GAUSSIAN, .renormalization = 1, .floating = true, .stride = 1},
    {PF_MEASURE, .noise = PF_EUCLID, .floating = true},
    {PF_GRADIENT, .noise = PF_EUCLID, .floating = true},
    {PF_LINE, .noise = PF_EUCLID, .floating = true, .stride = 1},
    {PF_GRADIENT, .noise = PF_POISSON},
    {PF_LINE, .noise = PF_POISSON, .stride = 1},
};

/* All that a pass leaves, in parts that are compared one by one. */
typedef struct {
    int count;
    struct {
        const float *values;
        int64_t size;
    } parts[16];
} outcome;

static void add_part(outcome *out, const random_task *task, const void *data, int64_t size) {
    out->parts[out->count].values = fetch(task, data, 4 * size);
    out->parts[out->count++].size = size;
}

static void add_row(outcome *out, const random_task *task, int64_t row) {
    int64_t frames = task->shape.frames;
    const double *sums = fetch(task, task->task.model.sums + row * frames, 8 * frames);
    float *values = PF_NEW(&task->device->pool, float, frames);
    for (int64_t i = 0; i < frames; i++)
        values[i] = (float)sums[i];
    out->parts[out->count].values = values;
    out->parts[out->count++].size = frames;
}

static outcome outcome_of(const random_task *task, pf_pass pass) {
    outcome out = {0};
    run_pass(task, pass);
    for (int64_t row = pf_term_rows(&pass).begin; row < pf_term_rows(&pass).end; row++)
        add_row(&out, task, row);
    if (pass.measures_change)
        add_row(&out, task, PF_SUM_EXIT);
    if (pass.kind == PF_PROJECT)
        add_part(&out, task, task->task.block.waves, 2 * task->wave_size);
    if (PF_RETURNS(pass.kind)) {
        const pf_object_sum *object = &task->task.pass.gradient;
        add_part(&out, task, object->sum, 2 * task->object_size);
        add_part(&out, task, object->weight, task->object_size / task->shape.object_modes);
        add_part(&out, task, task->probe_sum, 2 * task->probe_size);
        add_part(&out, task, task->probe_weight, task->probe_size / task->shape.probe_modes);
    }
    assert_string_equal(pf_failure_message(&context), "");
    return out;
}

static void assert_within(const outcome *found, const outcome *expected, double tolerance,
                          task_shape shape, int pass, const char *what) {
    for (int i = 0; i < expected->count; i++) {
        double distance = distance_between(found->parts[i].values, expected->parts[i].values,
                                           expected->parts[i].size);
        if (!(distance <= tolerance))
            fail_msg("%d² × %d × %d, pass %d, part %d: %s by %g", shape.side, shape.probe_modes,
                     shape.object_modes, pass, i, what, distance);
    }
}

static void test_shape(void **state) {
    task_shape shape = *(const task_shape *)*state, library = shape;
    if (shape.side > largest_side)
        skip();
    library.library_fft = true;
    task_shape split = shape, library_split = library;
    split.batch = library_split.batch = (shape.frames + 2) / 3;
    pf_device *cpu = pf_cpu_open(&context), *gpu = pf_gpu_open(&context, &gpus, 0);
    random_task tasks[] = {make_random_task(cpu, shape), make_random_task(gpu, library),
                           make_random_task(gpu, shape), make_random_task(gpu, split),
                           make_random_task(gpu, library_split)};
    for (int i = 0; i < PF_COUNT(passes); i++) {
        /* With fewer modes the model has near-zeros, where counts / model magnifies any rounding.
         */
        bool magnifies = passes[i].noise != PF_GAUSSIAN &&
                         shape.probe_modes * shape.object_modes < 2 && passes[i].kind != PF_MEASURE;
        outcome found[PF_COUNT(tasks)];
        for (int task = 0; task < PF_COUNT(tasks); task++)
            found[task] = outcome_of(&tasks[task], passes[i]);
        assert_within(&found[3], &found[2], 0, shape, i, "smaller batches change the bits");
        assert_within(&found[4], &found[1], 0, shape, i, "smaller batches change cuFFT's bits");
        if (magnifies) /* so compare just the cost */
            found[0].count = found[1].count = passes[i].kind == PF_GRADIENT;
        assert_within(&found[1], &found[0], TOLERANCE, shape, i, "cuFFT misses the CPU");
        assert_within(&found[2], &found[1], TOLERANCE, shape, i, "the fused kernels miss cuFFT");
    }
    pf_device_close(gpu);
    pf_device_close(cpu);
}

int main(int count, char **words) {
    pf_gpu_survey(&gpus);
    if (!gpus.count || *gpus.gpus->problem)
        return SKIPPED;
    largest_side = count > 1 ? strtol(words[1], NULL, 10) : largest_side;
    struct CMUnitTest tests[PF_COUNT(shapes)];
    char names[PF_COUNT(shapes)][48];
    for (int i = 0; i < PF_COUNT(shapes); i++) {
        snprintf(names[i], sizeof names[i], "%d² × %d × %d", shapes[i].side, shapes[i].probe_modes,
                 shapes[i].object_modes);
        tests[i] = (struct CMUnitTest){names[i], test_shape, .initial_state = (void *)&shapes[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}

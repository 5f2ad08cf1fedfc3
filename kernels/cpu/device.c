/* The CPU's memory and plans. Its work runs at once, so queues and events have nothing to do. */
#include "kernels/cpu/cpu.h"

#include "base/text.h"
#include "kernels/cpu/fields.h"
#include "kernels/cpu/pass.h"
#include "kernels/cpu/patches.h"
#include "kernels/cpu/shifts.h"
#include "kernels/cpu/sums.h"
#include "kernels/pixel.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, CACHE_PER_THREAD = 4 << 20 };

typedef struct {
    pf_device base;
    pf_plan *plans;
} cpu_device;

struct pf_event {
    char unused;
};

static void enter_or_leave(pf_device *device) {
}

static void close_device(pf_device *device) {
    for (pf_plan *plan = ((cpu_device *)device)->plans; plan; plan = plan->next)
        pf_fft_free(&plan->fft);
}

static void *allocate(pf_device *device, pf_memory memory, int64_t bytes) {
    bool large = bytes >= 2L * HUGE_PAGE;
    void *data = NULL;
    if (posix_memalign(&data, large ? HUGE_PAGE : CACHE_LINE, (size_t)bytes) != 0) {
        pf_fail(device->pool.context, PF_NO_RESOURCE, "out of host memory: could not get %s",
                pf_bytes((double)bytes).text);
        return NULL;
    }
    if (large)
        madvise(data, (size_t)bytes, MADV_HUGEPAGE);
    return data;
}

static void release(pf_device *device, pf_memory memory, void *data) {
    free(data);
}

static void copy(pf_device *device, pf_queue queue, void *to, const void *from, int64_t bytes) {
    if (pf_ok(device->pool.context) && bytes > 0)
        memcpy(to, from, (size_t)bytes);
}

static void clear(pf_device *device, void *data, int64_t bytes) {
    if (pf_ok(device->pool.context) && bytes > 0)
        memset(data, 0, (size_t)bytes);
}

static pf_event *make_event(pf_device *device) {
    return PF_NEW(&device->pool, pf_event, 1);
}

static void signal_or_await(pf_device *device, pf_queue queue, pf_event *event) {
}

static void finish(pf_device *device, pf_queue queue) {
}

/* The bytes of each of a plan's arrays. */
typedef struct {
    int pitch, workers;
    int64_t workspace, spectra, intensity, terms, counts;
    int64_t residuals, probe_sum, probe_illumination;
} plan_sizes;

static int64_t frame_bytes(const pf_plan_spec *spec) {
    return (int64_t)sizeof(pf_complex) * spec->probe_modes * spec->object_modes * spec->side *
           spec->side;
}

static plan_sizes sizes_of(const pf_plan_spec *spec) {
    /* With an odd number of cache lines in a row, a column spreads over all of the cache's sets. */
    int pitch = 8 * ((int)pf_ceil_div(spec->side, 8) | 1);
    int64_t plane = (int64_t)spec->side * pitch, area = (int64_t)spec->side * spec->side;
    int planes = PF_MAX(spec->probe_modes * spec->object_modes, spec->likelihood ? 3 : 1);
    return (plan_sizes){
        .pitch = pitch,
        .workers = (int)PF_MIN(spec->threads, spec->batch),
        .workspace = plane * (int64_t)sizeof(pf_complex),
        .spectra = planes * plane * (int64_t)sizeof(pf_complex),
        .intensity = (spec->likelihood ? PF_INTENSITY_TERMS(PF_FULL_LINE_SEARCH) : 1) * plane *
                     (int64_t)sizeof(float),
        .terms = (int64_t)sizeof(float) * PF_MAX_TERMS * pitch,
        .counts = (int64_t)sizeof(float) * pitch,
        .residuals = spec->likelihood ? spec->batch * frame_bytes(spec) : 0,
        .probe_sum = 2 * area * spec->probe_modes * (int64_t)sizeof(double),
        .probe_illumination = area * (int64_t)sizeof(double),
    };
}

static int64_t best_batch(const pf_plan_spec *spec) {
    return spec->threads *
           PF_MAX(CACHE_PER_THREAD / (frame_bytes(spec) * pf_stacks_in_pass(spec)), 1);
}

static int64_t plan_bytes(const pf_plan_spec *spec) {
    plan_sizes size = sizes_of(spec);
    return size.workers *
               (size.workspace + size.spectra + size.intensity + size.terms + size.counts) +
           size.residuals + size.probe_sum + size.probe_illumination;
}

static pf_plan *make_plan(pf_device *device, const pf_plan_spec *spec) {
    plan_sizes size = sizes_of(spec);
    pf_plan *plan = PF_NEW(&device->pool, pf_plan, 1);
    pf_cpu_worker *workers = PF_NEW(&device->pool, pf_cpu_worker, size.workers);
    if (!plan || !workers)
        return NULL;
    *plan = (pf_plan){
        .device = device,
        .next = ((cpu_device *)device)->plans,
        .spec = *spec,
        .pitch = size.pitch,
        .worker_count = size.workers,
        .workers = workers,
        .residuals = pf_device_alloc(device, PF_ON_DEVICE, size.residuals),
        .probe_sum = pf_device_alloc(device, PF_ON_DEVICE, size.probe_sum),
        .probe_illumination = pf_device_alloc(device, PF_ON_DEVICE, size.probe_illumination),
    };
    ((cpu_device *)device)->plans = plan;
    for (int i = 0; i < size.workers; i++)
        workers[i] = (pf_cpu_worker){
            .workspace = pf_device_alloc(device, PF_ON_DEVICE, size.workspace),
            .spectra = pf_device_alloc(device, PF_ON_DEVICE, size.spectra),
            .intensity = pf_device_alloc(device, PF_ON_DEVICE, size.intensity),
            .terms = pf_device_alloc(device, PF_ON_DEVICE, size.terms),
            .counts = pf_device_alloc(device, PF_ON_DEVICE, size.counts),
        };
    clear(device, plan->probe_sum, size.probe_sum);
    clear(device, plan->probe_illumination, size.probe_illumination);
    pf_context *context = device->pool.context;
    if (pf_ok(context))
        pf_fft_plan(context, &plan->fft, spec->side, size.pitch, workers->spectra,
                    workers->workspace);
    return pf_ok(context) ? plan : NULL;
}

static const char *describe_plan(const pf_plan *plan) {
    return PF_FFT_NAME;
}

static unsigned fuses(const pf_plan *plan, const pf_task *task) {
    return 0;
}

static pf_complex *residuals(const pf_plan *plan) {
    return plan->residuals;
}

static void transform(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse) {
    if (!pf_ok(plan->device->pool.context))
        return;
    int64_t side = plan->spec.side;
#pragma omp parallel for num_threads(plan->worker_count) if (planes > 1)
    for (int64_t plane = 0; plane < planes; plane++) {
        const pf_cpu_worker *worker = &plan->workers[omp_get_thread_num()];
        pf_complex *padded = worker->spectra, *wave = waves + plane * side * side;
        for (int64_t y = 0; y < side; y++)
            memcpy(padded + y * plan->pitch, wave + y * side, (size_t)side * sizeof *wave);
        pf_fft_run(&plan->fft, padded, worker->workspace, inverse);
        for (int64_t y = 0; y < side; y++)
            memcpy(wave + y * side, padded + y * plan->pitch, (size_t)side * sizeof *wave);
    }
}

const pf_backend pf_cpu_backend = {
    .best_batch = best_batch,
    .plan_bytes = plan_bytes,
    .enter = enter_or_leave,
    .leave = enter_or_leave,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .clear = clear,
    .make_event = make_event,
    .signal = signal_or_await,
    .await = signal_or_await,
    .finish = finish,
    .make_plan = make_plan,
    .describe_plan = describe_plan,
    .fuses = fuses,
    .pass = pf_cpu_pass,
    .residuals = residuals,
    .start_waves = pf_cpu_start_waves,
    .add_to_object = pf_cpu_add_to_object,
    .add_to_probe = pf_cpu_add_to_probe,
    .take_probe_sum = pf_cpu_take_probe_sum,
    .add_to_basis = pf_cpu_add_to_basis,
    .store_probe_terms = pf_cpu_store_probe_terms,
    .gather = pf_cpu_gather,
    .scatter = pf_cpu_scatter,
    .shift_probe = pf_cpu_shift_probe,
    .unshift_sums = pf_cpu_unshift_sums,
    .sum_frames = pf_cpu_sum_frames,
    .transform = transform,
    .map = pf_cpu_map,
    .reduce = pf_cpu_reduce,
};

pf_device *pf_cpu_open(pf_context *context) {
    pf_device *device = pf_device_new(context, &pf_cpu_backend, sizeof(cpu_device));
    if (device)
        snprintf(device->name, sizeof device->name, "CPU (%d thread%s)", context->threads,
                 context->threads == 1 ? "" : "s");
    return device;
}

void pf_host_map(pf_context *context, pf_map_kind kind, const pf_field_op *op) {
    pf_cpu_map_fields(context, kind, op);
}

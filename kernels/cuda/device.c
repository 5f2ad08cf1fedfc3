/* A GPU's context, memory, streams and events.
 *
 * We work on the primary context, pushed for the length of a call. So the caller's own current
 * device and context are left as they were, and any thread may make the next call. */
#include "kernels/cuda/gpu.h"

#include "base/process.h"
#include "base/text.h"
#include "kernels/cuda/basis_sums.h"
#include "kernels/cuda/fields.h"
#include "kernels/cuda/frame_sums.h"
#include "kernels/cuda/object_sums.h"
#include "kernels/cuda/patches.h"
#include "kernels/cuda/plan.h"
#include "kernels/cuda/probe_sums.h"
#include "kernels/cuda/route_cufft.h"
#include "kernels/cuda/shifts.h"
#include "kernels/cuda/transform.h"

#include <stdio.h>

struct pf_event {
    cudaEvent_t handle;
    pf_event *next;
};

static pf_cuda_device *cuda(pf_device *device) {
    return (pf_cuda_device *)device;
}

static void enter(pf_device *device) {
    if (pf_forked_after_cuda())
        pf_fail(device->pool.context, PF_NO_RESOURCE, "cannot use CUDA: %s", PF_FORKED_AFTER_CUDA);
    else
        cuda(device)->driver.push(cuda(device)->primary);
}

static void leave(pf_device *device) {
    CUcontext popped;
    if (!pf_forked_after_cuda())
        cuda(device)->driver.pop(&popped);
}

/* The context stays: making one takes most of a second, and others may be using it. */
static void close_device(pf_device *device) {
    if (pf_forked_after_cuda())
        return;
    for (pf_plan *plan = cuda(device)->plans; plan; plan = plan->next)
        pf_cuda_free_transforms(plan);
    for (pf_event *event = cuda(device)->events; event; event = event->next)
        cudaEventDestroy(event->handle);
    for (int queue = 0; queue < PF_QUEUES; queue++)
        if (cuda(device)->streams[queue])
            cudaStreamDestroy(cuda(device)->streams[queue]);
    cudaFree(cuda(device)->step_partials);
    leave(device);
}

static void *allocate(pf_device *device, pf_memory memory, int64_t bytes) {
    void *data = NULL;
    char action[96];
    snprintf(action, sizeof action, "allocating %s%s", pf_bytes((double)bytes).text,
             memory == PF_ON_HOST ? " of pinned host memory" : "");
    cudaError_t result = memory == PF_ON_HOST ? cudaMallocHost(&data, (size_t)bytes)
                                              : cudaMalloc(&data, (size_t)bytes);
    return pf_cuda_check(cuda(device), result, action) ? data : NULL;
}

static void release(pf_device *device, pf_memory memory, void *data) {
    if (!pf_forked_after_cuda())
        (memory == PF_ON_HOST ? cudaFreeHost : cudaFree)(data);
}

static void copy(pf_device *device, pf_queue queue, void *to, const void *from, int64_t bytes) {
    if (pf_cuda_ok(cuda(device)) && bytes > 0)
        pf_cuda_check(cuda(device),
                      cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault,
                                      cuda(device)->streams[queue]),
                      "a copy");
}

static void clear(pf_device *device, void *data, int64_t bytes) {
    if (pf_cuda_ok(cuda(device)) && bytes > 0)
        pf_cuda_check(cuda(device),
                      cudaMemsetAsync(data, 0, (size_t)bytes, cuda(device)->streams[PF_COMPUTE]),
                      "clearing memory");
}

static pf_event *make_event(pf_device *device) {
    pf_event *event = PF_NEW(&device->pool, pf_event, 1);
    if (!event || !pf_cuda_check(cuda(device),
                                 cudaEventCreateWithFlags(&event->handle, cudaEventDisableTiming),
                                 "making an event"))
        return NULL;
    event->next = cuda(device)->events;
    return cuda(device)->events = event;
}

static void signal_event(pf_device *device, pf_queue queue, pf_event *event) {
    if (pf_cuda_ok(cuda(device)))
        pf_cuda_check(cuda(device), cudaEventRecord(event->handle, cuda(device)->streams[queue]),
                      "recording an event");
}

static void await_event(pf_device *device, pf_queue queue, pf_event *event) {
    if (pf_cuda_ok(cuda(device)))
        pf_cuda_check(cuda(device),
                      cudaStreamWaitEvent(cuda(device)->streams[queue], event->handle, 0),
                      "waiting for an event");
}

/* Also after a failure: queued work may still be using memory that is about to be freed. */
static void finish(pf_device *device, pf_queue queue) {
    if (!pf_forked_after_cuda() && cuda(device)->streams[queue])
        pf_cuda_check(cuda(device), cudaStreamSynchronize(cuda(device)->streams[queue]),
                      "queued work");
}

static const pf_backend backend = {
    .best_batch = pf_cuda_best_batch,
    .plan_bytes = pf_cuda_plan_bytes,
    .enter = enter,
    .leave = leave,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .clear = clear,
    .make_event = make_event,
    .signal = signal_event,
    .await = await_event,
    .finish = finish,
    .make_plan = pf_cuda_make_plan,
    .describe_plan = pf_cuda_describe_plan,
    .fuses = pf_cuda_fuses,
    .pass = pf_cuda_pass,
    .residuals = pf_cuda_residuals,
    .start_waves = pf_cuda_start_waves,
    .add_to_object = pf_cuda_add_to_object,
    .add_to_probe = pf_cuda_add_to_probe,
    .take_probe_sum = pf_cuda_take_probe_sum,
    .add_to_basis = pf_cuda_add_to_basis,
    .store_probe_terms = pf_cuda_store_probe_terms,
    .gather = pf_cuda_gather,
    .scatter = pf_cuda_scatter,
    .shift_probe = pf_cuda_shift_probe,
    .unshift_sums = pf_cuda_unshift_sums,
    .sum_frames = pf_cuda_sum_frames,
    .cross_gap = pf_cuda_cross_gap,
    .transform = pf_cuda_transform,
    .map = pf_cuda_map,
    .reduce = pf_cuda_reduce,
    .take_least_squares_step = pf_cuda_take_least_squares_step,
};

const pf_backend *pf_gpu_backend(void) {
    return &backend;
}

/* The process keeps one reference to the context, until pf_gpu_reset_contexts(). */
static bool open_context(pf_cuda_device *device, pf_gpu *gpu, int index) {
    const pf_driver *driver = &device->driver;
    CUresult result = driver->retain(&device->primary, index);
    if (result != CUDA_SUCCESS) {
        snprintf(gpu->problem, sizeof gpu->problem, "%s: %s",
                 gpu->exclusive ? "is in exclusive-process mode, and taken" : "cannot be opened",
                 pf_driver_error(driver, result));
        return false;
    }
    if (pf_gpus_held() >> index & 1)
        driver->release(index);
    pf_note_gpu_held(index, true);
    enter(&device->base);
    cudaError_t loaded = pf_cuda_try_kernels();
    if (loaded == cudaSuccess)
        return true;
    cudaGetLastError();
    snprintf(gpu->problem, sizeof gpu->problem, "cannot run this build's kernels: %s",
             cudaGetErrorString(loaded));
    leave(&device->base);
    return false;
}

pf_device *pf_gpu_open(pf_context *context, pf_gpu_list *list, int index) {
    pf_gpu *gpu = &list->gpus[index];
    pf_device *device = pf_device_new(context, &backend, sizeof(pf_cuda_device));
    if (!device)
        return NULL;
    pf_cuda_device *own = cuda(device);
    if (!pf_load_driver(&own->driver, gpu->problem, sizeof gpu->problem) ||
        !open_context(own, gpu, index)) {
        pf_pool pool = device->pool;
        pf_pool_clear(&pool);
        return NULL;
    }
    device->is_gpu = true;
    snprintf(device->name, sizeof device->name, "GPU %d (%s)", index, gpu->name);
    own->driver.attribute(&own->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, index);
    own->driver.attribute(&own->shared_memory,
                          CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, index);
    for (int queue = 0; queue < PF_QUEUES; queue++)
        pf_cuda_check(own, cudaStreamCreateWithFlags(&own->streams[queue], cudaStreamNonBlocking),
                      "making a stream");

    int64_t bytes = sizeof(double) * PF_MAX_REDUCTIONS * PF_MAX_PARTIALS;
    own->partials = pf_device_alloc(device, PF_ON_HOST, bytes);
    /* Like the context's own memory, this is outside the plan and its limit. */
    own->step_partials = allocate(device, PF_ON_DEVICE, bytes);
    clear(device, own->step_partials, bytes);
    return device;
}

int64_t pf_gpu_free_memory(pf_device *device) {
    size_t available = 0, total = 0;
    pf_cuda_check(cuda(device), cudaMemGetInfo(&available, &total), "asking for the free memory");
    return (int64_t)available;
}

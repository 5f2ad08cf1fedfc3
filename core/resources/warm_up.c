#include "core/resources/warm_up.h"

#include "core/resources/device_choice.h"

static void *open_and_close(void *user) {
    const pf_warm_up *warm_up = user;
    pf_context context = {.log_level = PF_LOG_ERROR, .threads = 1};
    pf_pool pool = {.context = &context};
    pf_comm alone = {.context = &context, .size = 1, .node.rank = warm_up->node_rank};
    pf_device *device = pf_open_device(&alone, &pool, &warm_up->device).device;
    if (device)
        pf_device_close(device);
    pf_pool_clear(&pool);
    pf_forget_failure(&context);
    return NULL;
}

void pf_begin_warm_up(pf_warm_up *warm_up, const pf_comm *comm, const pf_device_config *device) {
    *warm_up = (pf_warm_up){*device, comm->node.rank};
    warm_up->device.type = PF_CUDA_DEVICE;
    warm_up->is_running = device->type != PF_CPU_DEVICE && pf_gpu_backend() &&
                          pthread_create(&warm_up->thread, NULL, open_and_close, warm_up) == 0;
}

void pf_end_warm_up(pf_warm_up *warm_up) {
    if (warm_up->is_running)
        pthread_join(warm_up->thread, NULL);
}

#include "core/resources/device_choice.h"

#include "base/text.h"
#include "core/parallel/host.h"
#include "kernels/cpu/cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* What the driver and cuFFT take for code as a run goes on, and what a context takes at its start.
 */
#define GPU_RESERVE (INT64_C(256) << 20)
#define GPU_CONTEXT (INT64_C(512) << 20)

int pf_choose_gpu(const pf_gpu_list *list, int node_rank) {
    int usable[PF_MAX_GPUS], count = 0;
    for (int i = 0; i < list->count; i++) {
        const pf_gpu *gpu = &list->gpus[i];
        if (*gpu->problem)
            continue;
        if (gpu->exclusive && gpu->held)
            return i;
        usable[count++] = i;
    }
    return count ? usable[node_rank % count] : -1;
}

static int choose(const pf_gpu_list *list, const pf_device_config *config, int node_rank) {
    if (config->index < 0)
        return pf_choose_gpu(list, node_rank);
    return config->index < list->count && !*list->gpus[config->index].problem ? config->index : -1;
}

static const char *why_no_gpu(pf_pool *pool, const pf_gpu_list *list, int wanted) {
    if (!list->count)
        return pf_format(pool, "%s", list->problem);
    if (wanted >= list->count)
        return pf_format(pool, "there is no GPU %d; %d %s visible, counted from 0", wanted,
                         list->count, list->count == 1 ? "is" : "are");
    pf_text text = {.pool = pool};
    for (int i = 0; i < list->count; i++)
        if (wanted < 0 || i == wanted)
            pf_append(&text, "%sGPU %d (%s) %s", text.length ? "; " : "", i, list->gpus[i].name,
                      list->gpus[i].problem);
    return pf_string(&text);
}

/* By identity, not number: a scheduler may show each rank a different GPU 0. */
static int count_sharers(pf_comm *comm, pf_pool *pool, const pf_gpu *gpu) {
    static const pf_gpu none;
    const unsigned char *own = (gpu ? gpu : &none)->uuid;
    const unsigned char *all = pf_all_gather(comm, pool, true, own, sizeof none.uuid);
    int sharers = 0;
    for (int rank = 0; all && gpu && !gpu->exclusive && rank < comm->node.ranks; rank++)
        sharers += memcmp(all + (size_t)rank * sizeof none.uuid, own, sizeof none.uuid) == 0;
    return PF_MAX(sharers, 1);
}

static void warn_of_sharing(const pf_comm *comm) {
    if (comm->node.gpu_sharers > 1)
        pf_log(comm->context, PF_LOG_WARNING,
               "%d ranks share one GPU, and split its memory; one rank a GPU is faster",
               comm->node.gpu_sharers);
}

/* Returns the GPU that this rank will take, or -1. */
static int foresee_gpu(pf_comm *comm, pf_pool *pool, pf_gpu_list *list) {
    pf_gpu_enumerate(list);
    int index = pf_choose_gpu(list, comm->node.rank);
    comm->node.gpu_sharers = count_sharers(comm, pool, index < 0 ? NULL : &list->gpus[index]);
    warn_of_sharing(comm);
    return index;
}

void pf_count_gpu_sharers(pf_comm *comm, pf_pool *pool) {
    pf_gpu_list list;
    foresee_gpu(comm, pool, &list);
}

void pf_share_memory(pf_comm *comm, pf_pool *pool, bool wants_gpu) {
    if (comm->size == 1 || !pf_check_all_ranks(comm))
        return;
    pf_gpu_list list;
    int index = wants_gpu ? foresee_gpu(comm, pool, &list) : -1;
    bool shares_gpu = index >= 0 && comm->node.gpu_sharers > 1;
    pf_device *device = shares_gpu ? pf_gpu_open(comm->context, &list, index) : NULL;
    /* Memory is measured once every context has taken its own, and before any job takes more. */
    if (pf_check_all_ranks(comm) && comm->node.ranks > 1) {
        comm->node.host_bytes = pf_host_memory("") / comm->node.ranks;
        comm->node.gpu_bytes = device ? pf_gpu_free_memory(device) / comm->node.gpu_sharers : 0;
    }
    if (device)
        pf_device_close(device);
    pf_check_all_ranks(comm);
}

/* A share that was fixed in advance is not divided again when others have taken theirs. */
static int64_t share_of(int64_t free_bytes, int sharers, int64_t fixed_share) {
    return fixed_share ? PF_MIN(fixed_share, free_bytes) : free_bytes / PF_MAX(sharers, 1);
}

static pf_budget make_budget(const pf_comm *comm, const pf_device_config *config, const char *name,
                             bool is_gpu, int64_t gpu_bytes) {
    int64_t host = share_of(pf_host_memory(""), comm->node.ranks, comm->node.host_bytes);
    int64_t gpu = share_of(gpu_bytes, comm->node.gpu_sharers, comm->node.gpu_bytes);
    int64_t available = is_gpu ? gpu - GPU_RESERVE : host;
    bool limited = config->memory_limit != PF_UNSET && config->memory_limit < available;
    return (pf_budget){
        .backend = is_gpu ? pf_gpu_backend() : &pf_cpu_backend,
        .is_gpu = is_gpu,
        .device_bytes = limited ? config->memory_limit : PF_MAX(available, 0),
        .host_bytes = host,
        .limited = limited,
        .name = name,
    };
}

pf_budget pf_estimate_budget(const pf_comm *comm, pf_pool *pool, const pf_device_config *config) {
    pf_gpu_list list = {0};
    if (config->type != PF_CPU_DEVICE)
        pf_gpu_query_nvml(&list);
    int index = choose(&list, config, comm->node.rank);
    if (*list.doubt)
        pf_log(comm->context, PF_LOG_WARNING, "%s", list.doubt);
    if (index >= 0)
        return make_budget(comm, config, pf_format(pool, "%s", list.gpus[index].name), true,
                           list.gpus[index].free_memory - GPU_CONTEXT);
    /* On a login node, a limit stands for the card that the job will get. */
    if (config->type == PF_CUDA_DEVICE && config->memory_limit != PF_UNSET && pf_gpu_backend())
        return make_budget(comm, config, "a GPU", true, INT64_MAX);
    if (config->type == PF_CUDA_DEVICE)
        pf_log(comm->context, PF_LOG_WARNING, "planning for the CPU, as %s",
               why_no_gpu(pool, &list, config->index));
    return make_budget(comm, config, "CPU", false, 0);
}

static void announce(pf_comm *comm, pf_pool *pool, const char *choice) {
    char line[512], host[64] = "";
    gethostname(host, sizeof host - 1);
    if (comm->size == 1)
        snprintf(line, sizeof line, "%s", choice);
    else
        snprintf(line, sizeof line, "rank %d on %s: %s", comm->rank, host, choice);
    const char *lines = pf_all_gather(comm, pool, false, line, sizeof line);
    for (int rank = 0; lines && rank < comm->size; rank++)
        pf_log(comm->context, PF_LOG_NOTICE, "device: %s", lines + (size_t)rank * sizeof line);
}

pf_opening pf_open_device(const pf_comm *comm, pf_pool *pool, const pf_device_config *config) {
    pf_context *context = comm->context;
    pf_gpu_list list = {0};
    if (config->type != PF_CPU_DEVICE && pf_ok(context))
        pf_gpu_enumerate(&list);
    /* Only trying tells whether an exclusive GPU is free, so choose again until one opens. */
    pf_device *device = NULL;
    int index = -1;
    while (!device && pf_ok(context) && (index = choose(&list, config, comm->node.rank)) >= 0)
        device = pf_gpu_open(context, &list, index);

    const char *reason = "as asked";
    if (device && config->type == PF_AUTO_DEVICE)
        reason = "as a GPU is usable";
    if (!device && config->type != PF_CPU_DEVICE) {
        reason = why_no_gpu(pool, &list, config->index);
        if (config->type == PF_CUDA_DEVICE || list.forked)
            pf_fail(context, PF_NO_RESOURCE, "cannot use CUDA: %s", reason);
        reason = pf_format(pool, "as %s", reason);
    }
    if (!device && pf_ok(context))
        device = pf_cpu_open(context);
    return (pf_opening){device, index >= 0, list.gpus[PF_MAX(index, 0)], reason};
}

pf_budget pf_budget_of(const pf_comm *comm, const pf_device_config *config,
                       const pf_opening *opened) {
    return make_budget(comm, config, opened->device->name, opened->is_gpu,
                       opened->is_gpu ? pf_gpu_free_memory(opened->device) : 0);
}

pf_budget pf_assign_device(pf_comm *comm, pf_pool *pool, const pf_device_config *config,
                           const pf_opening *opened) {
    pf_device *device = opened->device;
    /* The gathering also holds every rank back until all contexts have taken their memory. */
    if (comm->size > 1) {
        comm->node.gpu_sharers = count_sharers(comm, pool, opened->is_gpu ? &opened->gpu : NULL);
        warn_of_sharing(comm);
    }
    if (!device)
        return (pf_budget){0};
    pf_budget budget = pf_budget_of(comm, config, opened);
    device->limit = budget.device_bytes;
    device->backend->leave(device);
    const char *halos = !opened->is_gpu || comm->size == 1 ? ""
                        : comm->takes_gpu_memory           ? "; halos go straight to MPI"
                                                           : "; halos are staged through the host";
    announce(comm, pool, pf_format(pool, "%s, %s%s", device->name, opened->reason, halos));
    return budget;
}

/* A look at the GPUs through NVIDIA's management library, which does not start CUDA. */
#include "kernels/cuda/gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The few declarations we need; not every toolkit ships nvml.h. All return 0 for success. */
typedef struct {
    unsigned long long total, free, used;
} memory_info;

typedef struct {
    int (*start)(void);
    int (*stop)(void);
    int (*by_index)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*memory)(void *device, memory_info *info);
} nvml_functions;

static bool load(nvml_functions *nvml) {
    static const char *const names[] = {
        "nvmlInit_v2",       "nvmlShutdown",      "nvmlDeviceGetHandleByIndex_v2",
        "nvmlDeviceGetUUID", "nvmlDeviceGetName", "nvmlDeviceGetMemoryInfo",
    };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *addresses[PF_COUNT(names)];
    for (int i = 0; i < PF_COUNT(names); i++)
        if (!library || !(addresses[i] = dlsym(library, names[i])))
            return false;
    _Static_assert(sizeof addresses == sizeof *nvml, "a name for each function");
    memcpy(nvml, (const void *)addresses, sizeof *nvml);
    return true;
}

/* The GPU that an entry of CUDA_VISIBLE_DEVICES means: a number, or the start of a UUID. */
static void *find_gpu(const nvml_functions *nvml, const char *entry, size_t length) {
    void *device = NULL;
    char text[96];
    for (unsigned i = 0; length && i < PF_MOST_GPUS && nvml->by_index(i, &device) == 0; i++) {
        bool numbered = strspn(entry, "0123456789") == length;
        if (numbered ? strtoul(entry, NULL, 10) == i
                     : nvml->uuid(device, text, sizeof text) == 0 && !strncmp(text, entry, length))
            return device;
    }
    return NULL;
}

void pf_gpu_glimpse(pf_gpu_list *list) {
    *list = (pf_gpu_list){.problem = "no NVIDIA driver is installed"};
    nvml_functions nvml;
    if (!load(&nvml) || nvml.start() != 0)
        return;
    snprintf(list->problem, sizeof list->problem, "no GPU is visible");
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (; list->count < PF_MOST_GPUS; list->count++) {
        void *device = NULL;
        memory_info memory;
        if (visible) {
            size_t length = strcspn(visible, ",");
            device = find_gpu(&nvml, visible, length);
            visible += length + (visible[length] == ',');
        } else if (nvml.by_index((unsigned)list->count, &device) != 0) {
            break;
        }
        if (!device || nvml.memory(device, &memory) != 0)
            break;
        pf_gpu *gpu = &list->gpus[list->count];
        nvml.name(device, gpu->name, sizeof gpu->name);
        gpu->memory = (int64_t)memory.total;
        gpu->free_memory = (int64_t)memory.free;
    }
    nvml.stop();
}

/* NVIDIA's driver, found at run time so that one binary runs with or without it. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    __typeof__(cuInit) *start;
    __typeof__(cuDriverGetVersion) *version;
    __typeof__(cuGetErrorString) *error_text;
    __typeof__(cuDeviceGetCount) *count;
    __typeof__(cuDeviceGetName) *name;
    __typeof__(cuDeviceGetUuid) *uuid;
    __typeof__(cuDeviceTotalMem) *memory;
    __typeof__(cuDeviceGetAttribute) *attribute;
    __typeof__(cuDevicePrimaryCtxRetain) *retain;
    __typeof__(cuDevicePrimaryCtxRelease) *release;
    __typeof__(cuDevicePrimaryCtxReset) *reset;
    __typeof__(cuCtxPushCurrent) *push;
    __typeof__(cuCtxPopCurrent) *pop;
} pf_driver;

/* If the driver is missing or too old for this build, says which in `problem`. */
bool pf_load_driver(pf_driver *driver, char *problem, size_t size);

const char *pf_driver_error(const pf_driver *driver, CUresult result);

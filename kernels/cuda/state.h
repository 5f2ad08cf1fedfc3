/* The state of the CUDA back end: an open GPU and its plans. Only the files that launch kernels
 * are C++, and the rest is C.
 *
 * In this folder, "block" alone means a CUDA thread block, and `task.block` is a block of
 * frames. A processor is a streaming multiprocessor. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/backend.h"
#include "kernels/cuda/driver.h"

#ifdef __cplusplus
}
#endif

#include "kernels/cuda/cufft_loader.h"
#include "kernels/cuda/mixed_radix.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PF_MAX_PARTIALS = 512, PF_CACHED_TRANSFORMS = 16 };

typedef struct {
    pf_device base;
    pf_driver driver;
    CUcontext primary;
    cudaStream_t streams[PF_QUEUES];
    /* The number of processors, and the bytes of shared memory that a block may ask for. */
    int processors, shared_memory;
    /* (PF_MAX_REDUCTIONS, PF_MAX_PARTIALS): each block's part of a reduction. It is pinned host
     * memory, which the kernels write directly. */
    double *partials;
    double *step_partials; /* the same on the device, for a least-squares step */
    pf_event *events;
    pf_plan *plans;
} pf_cuda_device;

/* How the waves of a pass get to the detector and back. */
typedef enum {
    PF_THROUGH_CUFFT, /* cuFFT between pointwise kernels, for any side */
    PF_TILED,         /* fused kernels on tiles in shared memory: most sides, and the near field */
    PF_SEPARABLE,     /* three fused kernels on lines in registers, for powers of two */
    PF_ON_CHIP,       /* one kernel, which keeps a frame of one mode in shared memory */
} pf_route;

typedef struct {
    int64_t planes; /* the number of planes that were asked for */
    int64_t batch;  /* the planes in one call; fewer if the work area would not fit */
    cufftHandle handle;
} pf_cached_transform;

struct pf_plan {
    pf_cuda_device *device;
    pf_plan *next;
    pf_plan_spec spec;
    pf_route route, line_search_route; /* line passes take the second, and all others the first */
    pf_route gap_route;                /* from one slice to the next; bare transforms follow it */
    pf_mixed_radix fft;                /* of the tiled route */
    pf_complex *scratch; /* (batch, modes, side, side); a line pass splits it among its waves */
    float *partials;     /* (frames, terms, warps): each warp's part of a frame's sums */
    pf_complex *roots;   /* (side): the twiddle factors exp(−2πi n / side) */

    /* The probe's sum is kept in several partial sums, so that there are threads enough to fill
     * the GPU. Frame f adds to number f mod their count, and each object mode has its own. The
     * plain kernel uses `probe_partials` of them, and that of rows_to_probe.cu `row_partials`. */
    int probe_partials, row_partials;
    int filled_partials; /* those that have been added to since their total was last taken */
    /* Σ conj(O) wave, (partials, object_modes, probe_modes, side, side). */
    pf_complex *partial_probe_sums;
    /* Σ |O|², (partials, object_modes, side, side). */
    float *partial_illuminations;
    /* (side, side) for the probe, or for each entry of a table: Σ |P|² over the modes. */
    float *intensities;

    pf_cufft cufft; /* all NULL until the plan's first transform */
    /* cuFFT's work area, which all of the cached handles share. */
    void *work_area;
    int64_t work_bytes, transforms_made;
    pf_cached_transform transforms[PF_CACHED_TRANSFORMS];
};

static inline pf_route pf_cuda_route_of(const pf_plan *plan, const pf_pass *pass) {
    bool along_line = pass->kind == PF_LINE_SEARCH || pass->kind == PF_FULL_LINE_SEARCH;
    return along_line ? plan->line_search_route : plan->route;
}

static inline bool pf_cuda_ok(const pf_cuda_device *device) {
    return pf_ok(device->base.pool.context);
}

/* Records a failure, naming `action`, unless `result` is a success. */
bool pf_cuda_check(pf_cuda_device *device, cudaError_t result, const char *action);

#ifdef __cplusplus
}
#endif

/* The interface between the algorithms and the hardware, which the CPU and CUDA back ends
 * implement.
 *
 * Work is queued and may run later; only `finish` and `reduce` wait for it. No call returns a
 * status: a failure is recorded in the device's context, and later work is skipped. Every sum
 * adds its frames in the order of their indices, so its bits do not depend on how the frames are
 * cut into blocks. */
#pragma once

#include "base/pool.h"
#include "kernels/field_op.h"
#include "kernels/patch.h"
#include "kernels/table_op.h"

typedef struct pf_device pf_device;
typedef struct pf_plan pf_plan;
typedef struct pf_event pf_event;

/* Each queue runs its work in order, and events order one queue after another. On a GPU they are
 * CUDA streams. */
typedef enum { PF_COMPUTE, PF_UPLOAD, PF_DOWNLOAD, PF_QUEUES } pf_queue;

/* Host memory is pinned, so that copies to and from it overlap other work. */
typedef enum { PF_ON_DEVICE, PF_ON_HOST } pf_memory;

/* How far a back end may fuse its FFTs with the work between them. PF_SEPARABLE_FUSION allows the
 * kernels that transform rows and columns separately, but not those that keep a whole frame in
 * shared memory. */
typedef enum { PF_ANY_FUSION, PF_SEPARABLE_FUSION, PF_NO_FUSION } pf_fusion;

/* The sizes and features for which a back end prepares a plan: its FFTs and its scratch memory. */
typedef struct {
    /* Frames are `side` pixels square. */
    int side, probe_modes, object_modes;
    bool near_field;
    pf_fusion fusion;
    bool likelihood; /* gradient and line-search passes will be asked for */
    int threads;
    int64_t frames;     /* the number of frames on this rank */
    int64_t batch;      /* the maximum of frames in a pass; but see pf_works_in_place() */
    bool interpolation; /* models with stencils will be given */
    bool background;    /* passes with a background will be asked for */
    int slices;         /* as in pf_slices */
    bool varying_probe;
    int detector_side; /* as in pf_detector */
    int table_modes;   /* the most probe modes of a pf_probe_table; 0 if there will be none */
} pf_plan_spec;

/* The stacks of waves that the composed route keeps for a batch, each laid out like a block's. */
PF_INLINE int pf_stack_count(const pf_plan_spec *spec) {
    bool is_thick = spec->slices > 1;
    return is_thick || spec->varying_probe ? (is_thick ? spec->slices + 1 : 1) + spec->varying_probe
                                           : 0;
}

/* The further stacks of a pass through a detector; see kernels/detector.h. */
PF_INLINE int pf_detector_stack_count(const pf_plan_spec *spec) {
    return !spec->detector_side ? 0 : spec->likelihood ? 3 : 2;
}

/* The stacks of waves that a pass goes through, with the back end's own. */
PF_INLINE int pf_stacks_in_pass(const pf_plan_spec *spec) {
    return 1 + pf_stack_count(spec) + pf_detector_stack_count(spec);
}

/* The steps that a back end can take within its pass, besides propagating to the detector and
 * back. The others are composed from its separate calls; see kernels/compose.h. */
enum {
    PF_FUSES_OBJECT_SUM = 1, /* it adds the waves that come back to `to_object` */
    PF_FUSES_GAPS = 2,       /* it has `cross_gap` for the task's frames */
    /* It adds a gradient's sums by the object, the probe and the positions, and so leaves no
     * residuals. */
    PF_FUSES_GRADIENTS = 4,
};

/* One of several reductions that share a single wait for the device. */
typedef struct {
    pf_reduce_kind kind;
    pf_field_op op;
} pf_reduction;

enum { PF_MAX_REDUCTIONS = 8 };

typedef struct {
    /* These two need no device. They give the batch that runs fastest, in frames, and the device
     * memory that a plan takes. */
    int64_t (*best_batch)(const pf_plan_spec *spec);
    int64_t (*plan_bytes)(const pf_plan_spec *spec);

    /* Every other call stands between an `enter` and a `leave` on the same thread. */
    void (*enter)(pf_device *device);
    void (*leave)(pf_device *device);
    void (*close)(pf_device *device); /* it also leaves the device */

    void *(*allocate)(pf_device *device, pf_memory memory, int64_t bytes);
    void (*release)(pf_device *device, pf_memory memory, void *data);
    void (*copy)(pf_device *device, pf_queue queue, void *to, const void *from, int64_t bytes);
    void (*clear)(pf_device *device, void *data, int64_t bytes);

    /* Events and plans last until the device is closed. */
    pf_event *(*make_event)(pf_device *device);
    /* The queue that awaits an event waits for all that was queued before the event's last
     * signal. */
    void (*signal)(pf_device *device, pf_queue queue, pf_event *event);
    void (*await)(pf_device *device, pf_queue queue, pf_event *event);
    void (*finish)(pf_device *device, pf_queue queue);

    pf_plan *(*make_plan)(pf_device *device, const pf_plan_spec *spec);
    const char *(*describe_plan)(const pf_plan *plan);
    /* The PF_FUSES_ flags of the steps that `pass` will take for this task. */
    unsigned (*fuses)(const pf_plan *plan, const pf_task *task);
    void (*pass)(pf_plan *plan, const pf_task *task);
    /* Where a gradient pass leaves its back-propagated waves, laid out like a block's waves. The
     * next pass overwrites them. */
    pf_complex *(*residuals)(const pf_plan *plan);
    /* Sets the block's exit waves to PO. */
    void (*start_waves)(pf_plan *plan, const pf_task *task);
    /* Adds the block's Σ conj(P) wave and Σ |P|² to `sum`. */
    void (*add_to_object)(pf_plan *plan, const pf_task *task, pf_object_sum sum);
    /* Adds the block's Σ conj(O) wave and Σ |O|² to sums that the plan keeps or, if the model has a
     * table, to those of its entries. */
    void (*add_to_probe)(pf_plan *plan, const pf_task *task);
    /* Writes those sums, (probe_modes, side, side) and (side, side), and resets them to 0. */
    void (*take_probe_sum)(pf_plan *plan, pf_complex *sum, float *illumination);
    /* Writes each frame's Σ conj(O) wave for each probe mode, laid out like the model's stack of
     * probes. */
    void (*store_probe_terms)(pf_plan *plan, const pf_task *task, pf_complex *terms);
    /* Adds Σ conj(O) wave for the first probe mode to each plane of the pass's `basis_gradient`,
     * with the frames' weights for that plane. This is the adjoint of PF_VARY_PROBE by the basis.
     */
    void (*add_to_basis)(pf_plan *plan, const pf_task *task);
    /* Interpolation of patches from a field, and its adjoint; see kernels/patch.h. */
    void (*gather)(pf_plan *plan, const pf_patch_op *op);
    void (*scatter)(pf_plan *plan, const pf_patch_op *op);
    /* A table of shifted probes, and the adjoint; see kernels/table_op.h. */
    void (*shift_probe)(pf_plan *plan, const pf_table_op *op);
    void (*unshift_sums)(pf_plan *plan, const pf_table_op *op);
    /* Writes each frame's sums of the block's waves; see kernels/frame_terms.h. */
    void (*sum_frames)(pf_plan *plan, const pf_task *task, pf_frame_terms request);
    void (*cross_gap)(pf_plan *plan, const pf_task *task, const pf_crossing *crossing);
    /* An unscaled DFT of each of (planes, side, side), in place. */
    void (*transform)(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse);

    void (*map)(pf_device *device, pf_map_kind kind, const pf_field_op *op);
    /* Runs up to PF_MAX_REDUCTIONS reductions and waits for them. `results` is in host memory. A
     * reduction over no rows gives 0, and after a failure the results are NaN. */
    void (*reduce)(pf_device *device, int count, const pf_reduction *reductions, double *results);
    /* PF_SCALED_STEP, with s times PF_PEAK_ILLUMINATION as its damping, and t times the ratio of
     * PF_STEP_NUMERATOR to PF_STEP_DENOMINATOR as its length. The three reductions stay on the
     * device. A back end whose waits cost nothing leaves this NULL. */
    void (*take_least_squares_step)(pf_device *device, const pf_field_op *op);
} pf_backend;

/* A back end's own device struct has this as its first member. */
struct pf_device {
    const pf_backend *backend;
    pf_pool pool; /* the device lives in it; its context takes the failures */
    char name[128];
    bool is_gpu;
    int64_t limit; /* the maximum of `used`, in bytes */
    /* The bytes of device memory that are allocated now, and their maximum so far. */
    int64_t used, peak;
    struct pf_buffer *buffers;
    const void *owner; /* of what is allocated from now on; see pf_device_free_owned() */
};

/* A zeroed device of `size` bytes, for a back end to fill in. */
pf_device *pf_device_new(pf_context *context, const pf_backend *backend, size_t size);

/* Frees all that the device holds. It must have been entered. */
void pf_device_close(pf_device *device);

/* Allocates memory with undefined contents. Device memory counts against the limit. Returns NULL
 * after any failure. */
void *pf_device_alloc(pf_device *device, pf_memory memory, int64_t bytes);
void pf_device_free(pf_device *device, void *data);

/* Frees all that was allocated while the device had that `owner`. */
void pf_device_free_owned(pf_device *device, const void *owner);

/* Allocates device memory and copies `data` into it. */
void *pf_device_upload(pf_device *device, const void *data, int64_t bytes);

/* Copies on the compute queue, and waits until the copy is complete. */
void pf_device_copy_now(pf_device *device, void *to, const void *from, int64_t bytes);

/* Back ends call these before they work. Each records a failure and returns false if the request is
 * one that a back end would ignore or mistake. `what` names a set of kinds, numbered from 0. */
bool pf_check_kind(pf_context *context, const char *what, int kind, int kind_count);
bool pf_check_reduction_count(pf_context *context, int count);
bool pf_check_pass(pf_context *context, const pf_plan_spec *spec, const pf_task *task);

/* A plan's scratch memory on the GPU, and the choice among the routes for its passes. */
#include "kernels/cuda/plan.h"

#include "kernels/cuda/probe_sums.h"
#include "kernels/cuda/route_chip.h"
#include "kernels/cuda/route_cufft.h"
#include "kernels/cuda/route_tiled.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/rows_to_object.h"
#include "kernels/cuda/rows_to_probe.h"
#include "kernels/cuda/transform.h"
#include "kernels/pixel.h"

#define MAX_SCRATCH (INT64_C(1) << 30)
enum {
    LARGEST_GRID = 65535,    /* CUDA's limit on a grid's size along y and z */
    FILLED_PROCESSORS = 128, /* the probe has partial sums enough to keep so many busy */
    /* The minimum of pixels that a warp sums, except in kernels that give it one row. */
    WARP_PIXELS = 256,
    USUAL_SHARED_MEMORY = 163 << 10, /* for a block on an A100 */
};

/* The bytes of each of a plan's arrays. */
typedef struct {
    int probe_partials;
    int64_t scratch, partials, tables, roots, partial_probe_sums, partial_illuminations,
        intensities, work_area;
} plan_sizes;

static pf_route route_for(const pf_plan_spec *spec, bool for_line_pass, int shared_memory) {
    int64_t modes = (int64_t)spec->probe_modes * spec->object_modes;
    if (spec->fusion == PF_NO_FUSION || modes > LARGEST_GRID)
        return PF_THROUGH_CUFFT;
    if (spec->near_field || !pf_cuda_separable_fits(spec, for_line_pass, shared_memory))
        return pf_cuda_tiles_fit(spec, for_line_pass, shared_memory) ? PF_TILED : PF_THROUGH_CUFFT;
    bool is_whole = !for_line_pass && modes == 1 && spec->fusion == PF_ANY_FUSION &&
                    pf_cuda_chip_fits(spec->side, shared_memory);
    return is_whole ? PF_ON_CHIP : PF_SEPARABLE;
}

/* The modes cross a gap one by one, so that is like a pass of one mode in the near field. */
static pf_route gap_route_for(const pf_plan_spec *spec, int shared_memory) {
    pf_plan_spec one_mode = {spec->side, 1, 1, true, spec->fusion};
    bool is_whole = spec->fusion == PF_ANY_FUSION && pf_cuda_chip_fits(spec->side, shared_memory);
    return is_whole ? PF_ON_CHIP : route_for(&one_mode, false, shared_memory);
}

/* cuFFT pads a side with a large prime factor to a power of two, in its work area. */
static bool is_smooth(int side) {
    for (int prime = 2; prime <= 7; prime++)
        while (side % prime == 0)
            side /= prime;
    return side == 1;
}

static plan_sizes sizes_of(const pf_plan_spec *spec) {
    int64_t area = (int64_t)spec->side * spec->side, plane = area * (int64_t)sizeof(pf_complex);
    int64_t modes = (int64_t)spec->probe_modes * spec->object_modes;
    int64_t warps = pf_ceil_div(area, WARP_PIXELS), waves = spec->batch * modes * plane;
    int probe_partials = pf_cuda_probe_partials(spec, FILLED_PROCESSORS);
    int row_partials = pf_cuda_row_partials(spec, FILLED_PROCESSORS);
    int64_t partial_sums = PF_MAX(probe_partials, row_partials);
    int64_t probes = !row_partials ? 0 : spec->table_modes ? PF_MAX_ENTRIES : 1;
    int64_t min_work_area = (is_smooth(spec->side) ? 2 : 12) * plane;
    /* With the small work area, a card with less shared memory may have to give cuFFT a batch's
     * waves two at a time. */
    bool is_all_fused = route_for(spec, spec->likelihood, USUAL_SHARED_MEMORY) != PF_THROUGH_CUFFT;
    pf_mixed_radix fft = pf_mixed_radix_for(spec->side);
    int64_t partials = PF_MAX(PF_MAX_TERMS * warps, modes * PF_MAX(warps, spec->side));
    if (fft.stage_count)
        partials = PF_MAX(partials, pf_cuda_tiled_partials(spec));
    return (plan_sizes){
        .probe_partials = probe_partials,
        .scratch = PF_MAX(waves, spec->likelihood ? PF_INPUTS(PF_LINE_SEARCH) * modes * plane : 0),
        .partials = spec->batch * partials * (int64_t)sizeof(float),
        .tables = fft.stage_count ? pf_mixed_radix_bytes(&fft) : 0,
        .roots = spec->side * (int64_t)sizeof(pf_complex),
        .partial_probe_sums = plane * partial_sums * modes,
        .partial_illuminations = area * partial_sums * spec->object_modes * (int64_t)sizeof(float),
        .intensities = area * probes * (int64_t)sizeof(float),
        .work_area = is_all_fused ? min_work_area : PF_MAX(waves, min_work_area),
    };
}

int64_t pf_cuda_plan_bytes(const pf_plan_spec *spec) {
    plan_sizes size = sizes_of(spec);
    return size.scratch + size.partials + size.tables + size.roots + size.partial_probe_sums +
           size.partial_illuminations + size.intensities + size.work_area;
}

int64_t pf_cuda_best_batch(const pf_plan_spec *spec) {
    int64_t rows = (int64_t)spec->probe_modes * spec->object_modes * spec->side;
    int64_t bytes = rows * spec->side * (int64_t)sizeof(pf_complex) * pf_stacks_in_pass(spec);
    return PF_MAX(PF_MIN(MAX_SCRATCH / bytes, (int64_t)LARGEST_GRID * spec->side / rows), 1);
}

static void upload_roots(pf_plan *plan) {
    pf_device *device = &plan->device->base;
    int side = plan->spec.side;
    pf_complex *roots = PF_NEW(&device->pool, pf_complex, side);
    for (int n = 0; roots && n < side; n++)
        roots[n] = pf_polar(1, -2 * M_PI * n / side);
    pf_device_copy_now(device, plan->roots, roots, side * (int64_t)sizeof *roots);
}

static void upload_tables(pf_plan *plan, int64_t bytes) {
    pf_device *device = &plan->device->base;
    void *staged = pf_alloc(&device->pool, bytes, 1);
    void *tables = pf_device_alloc(device, PF_ON_DEVICE, bytes);
    if (staged && tables)
        pf_fill_mixed_radix(&plan->fft, staged, tables);
    pf_device_copy_now(device, tables, staged, bytes);
}

pf_plan *pf_cuda_make_plan(pf_device *device, const pf_plan_spec *spec) {
    pf_cuda_device *gpu = (pf_cuda_device *)device;
    plan_sizes size = sizes_of(spec);
    pf_plan *plan = PF_NEW(&device->pool, pf_plan, 1);
    if (!plan)
        return NULL;
    *plan = (pf_plan){
        .device = gpu,
        .next = gpu->plans,
        .spec = *spec,
        .route = route_for(spec, false, gpu->shared_memory),
        .line_search_route = route_for(spec, true, gpu->shared_memory),
        .gap_route = gap_route_for(spec, gpu->shared_memory),
        .fft = pf_mixed_radix_for(spec->side),
        .scratch = pf_device_alloc(device, PF_ON_DEVICE, size.scratch),
        .partials = pf_device_alloc(device, PF_ON_DEVICE, size.partials),
        .roots = pf_device_alloc(device, PF_ON_DEVICE, size.roots),
        .probe_partials = size.probe_partials,
        .row_partials = pf_cuda_row_partials(spec, PF_MIN(gpu->processors, FILLED_PROCESSORS)),
        .partial_probe_sums = pf_device_alloc(device, PF_ON_DEVICE, size.partial_probe_sums),
        .partial_illuminations = pf_device_alloc(device, PF_ON_DEVICE, size.partial_illuminations),
        .intensities = pf_device_alloc(device, PF_ON_DEVICE, size.intensities),
        .work_area = pf_device_alloc(device, PF_ON_DEVICE, size.work_area),
        .work_bytes = size.work_area,
    };
    gpu->plans = plan;
    upload_roots(plan);
    if (size.tables)
        upload_tables(plan, size.tables);
    return pf_cuda_ok(gpu) ? plan : NULL;
}

const char *pf_cuda_describe_plan(const pf_plan *plan) {
    static const char *const names[] = {
        [PF_THROUGH_CUFFT] = "cuFFT",
        [PF_TILED] = "fused kernels, by tiles",
        [PF_SEPARABLE] = "fused kernels, by rows and columns",
        [PF_ON_CHIP] = "fused kernels, whole frames on chip",
    };
    if (plan->spec.detector_side && plan->gap_route != PF_THROUGH_CUFFT)
        return "separate steps, with transforms by tiles";
    return names[plan->spec.detector_side ? PF_THROUGH_CUFFT : plan->route];
}

static void take_route(pf_plan *plan, const pf_task *task) {
    pf_route route = pf_cuda_route_of(plan, &task->pass);
    if (route == PF_THROUGH_CUFFT)
        pf_cuda_pass_through_cufft(plan, task);
    else if (route == PF_TILED)
        pf_cuda_pass_tiled(plan, task);
    else if (route == PF_ON_CHIP)
        pf_cuda_pass_on_chip(plan, task);
    else
        pf_cuda_pass_separable(plan, task);
}

void pf_cuda_pass(pf_plan *plan, const pf_task *task) {
    if (!pf_check_pass(plan->device->base.pool.context, &plan->spec, task))
        return;
    int64_t count = task->block.count,
            max_frames = PF_MAX(plan->spec.batch / PF_INPUTS(task->pass.kind), 1);
    int64_t each = pf_even_part(count, max_frames);
    for (int64_t done = 0; done < count && pf_cuda_ok(plan->device); done += each) {
        pf_task part = pf_part_of(task, done, each);
        take_route(plan, &part);
    }
    if (pf_cuda_rows_go_to_probe(plan, task))
        pf_cuda_send_rows_to_probe(plan, task);
    else if (pf_cuda_rows_go_to_object(plan, task))
        pf_cuda_send_rows_to_object(plan, task);
}

void pf_cuda_cross_gap(pf_plan *plan, const pf_task *task, const pf_crossing *crossing) {
    if (plan->gap_route == PF_ON_CHIP)
        pf_cuda_cross_gap_on_chip(plan, task, crossing);
    else
        pf_cuda_cross_gap_tiled(plan, task, crossing);
}

void pf_cuda_transform(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse) {
    int64_t area = (int64_t)plan->spec.side * plan->spec.side;
    if (plan->gap_route == PF_THROUGH_CUFFT)
        pf_cuda_transform_by_cufft(plan, waves, planes, inverse);
    else
        for (int64_t done = 0; done < planes; done += LARGEST_GRID)
            pf_cuda_transform_tiled(plan, waves + done * area, PF_MIN(planes - done, LARGEST_GRID),
                                    inverse);
}

unsigned pf_cuda_fuses(const pf_plan *plan, const pf_task *task) {
    return (pf_cuda_rows_go_to_probe(plan, task) ? PF_FUSES_GRADIENTS : 0) |
           (pf_cuda_rows_go_to_object(plan, task) ? PF_FUSES_OBJECT_SUM : 0) |
           (plan->gap_route != PF_THROUGH_CUFFT ? PF_FUSES_GAPS : 0);
}

pf_complex *pf_cuda_residuals(const pf_plan *plan) {
    return plan->scratch;
}

#include "kernels/pipeline.h"

#include "kernels/pixel.h"

typedef struct {
    int64_t patches, step_patches, patch_corners, background_terms, stacks, detector_waves,
        readings;
} buffer_sizes;

/* The probes, their sums, the room between the filters, and the illuminations. */
static int64_t table_bytes(const pf_plan_spec *spec) {
    int64_t of_probes = (2 * PF_MAX_ENTRIES + PF_SHIFTS) * (int64_t)sizeof(pf_complex);
    int64_t of_illuminations = spec->table_modes ? PF_MAX_ENTRIES * (int64_t)sizeof(float) : 0;
    return (of_probes * spec->table_modes + of_illuminations) * spec->side * spec->side;
}

static buffer_sizes sizes_of(const pf_plan_spec *spec) {
    int64_t planes = spec->batch * spec->side * spec->side * (int64_t)sizeof(pf_complex);
    int64_t patches =
        spec->interpolation ? planes * spec->object_modes * PF_MAX(spec->slices, 1) : 0;
    int64_t reading = (int64_t)sizeof(pf_complex) * spec->detector_side * spec->detector_side *
                      (spec->likelihood ? PF_READING_PLANES(PF_FULL_LINE_SEARCH) : 1);
    return (buffer_sizes){PF_MAX(patches, table_bytes(spec)),
                          spec->likelihood ? patches : 0,
                          spec->interpolation ? spec->batch * (int64_t)sizeof(pf_corner) : 0,
                          spec->background ? planes : 0,
                          planes * spec->probe_modes * pf_stack_count(spec),
                          planes * spec->probe_modes * spec->object_modes *
                              pf_detector_stack_count(spec),
                          spec->batch * reading};
}

int64_t pf_pipeline_bytes(const pf_backend *backend, const pf_plan_spec *spec) {
    buffer_sizes size = sizes_of(spec);
    return backend->plan_bytes(spec) + size.patches + size.step_patches + size.patch_corners +
           size.background_terms + size.stacks + size.detector_waves + 2 * size.readings;
}

static const pf_corner *make_patch_corners(pf_device *device, const pf_plan_spec *spec) {
    pf_pool scratch = {.context = device->pool.context};
    pf_corner *corners = PF_NEW(&scratch, pf_corner, spec->batch);
    for (int64_t i = 0; corners && i < spec->batch; i++)
        corners[i].y = (int32_t)(i * spec->side);
    const pf_corner *uploaded = pf_device_upload(device, corners, sizes_of(spec).patch_corners);
    pf_pool_clear(&scratch);
    return uploaded;
}

/* A sinc under a Kaiser-like window. Up to 0.7 of the band it is within 0.1 % of an exact shift. */
static void make_shift_taps(double shift, float taps[PF_SHIFT_TAPS]) {
    const double steepness = 6.8;
    for (int i = 0; i < PF_SHIFT_TAPS; i++) {
        double x = i - PF_SHIFT_REACH + shift, outwards = x / (PF_SHIFT_REACH + 0.5);
        double window = exp(steepness * (sqrt(1 - outwards * outwards) - 1));
        taps[i] = shift == 0 ? x == 0 : (float)(window * sin(M_PI * x) / (M_PI * x));
    }
}

static void prepare_table(pf_pipeline *pipeline) {
    const pf_plan_spec *spec = &pipeline->spec;
    int64_t probe = (int64_t)spec->table_modes * spec->side * spec->side;
    for (int i = 0; i < PF_SHIFTS; i++)
        make_shift_taps(pf_table_shift(i), pipeline->shift_taps[i]);
    pipeline->table_probes = pipeline->patches;
    pipeline->table_sums = pipeline->table_probes + PF_MAX_ENTRIES * probe;
    pipeline->table_halfway = pipeline->table_sums + PF_MAX_ENTRIES * probe;
    pipeline->table_illuminations = (float *)(pipeline->table_halfway + PF_SHIFTS * probe);
}

void pf_pipeline_open(pf_pipeline *pipeline, pf_device *device, const pf_plan_spec *spec) {
    buffer_sizes size = sizes_of(spec);
    *pipeline = (pf_pipeline){device, device->backend->make_plan(device, spec), *spec};
    if (spec->interpolation) {
        pipeline->patches = pf_device_alloc(device, PF_ON_DEVICE, size.patches);
        pipeline->step_patches = pf_device_alloc(device, PF_ON_DEVICE, size.step_patches);
        pipeline->patch_corners = make_patch_corners(device, spec);
    }
    if (spec->table_modes && pipeline->patches)
        prepare_table(pipeline);
    if (spec->background)
        pipeline->background_terms = pf_device_alloc(device, PF_ON_DEVICE, size.background_terms);
    if (size.stacks)
        pipeline->stacks = pf_device_alloc(device, PF_ON_DEVICE, size.stacks);
    if (spec->detector_side) {
        pipeline->detector_waves = pf_device_alloc(device, PF_ON_DEVICE, size.detector_waves);
        pipeline->readings = pf_device_alloc(device, PF_ON_DEVICE, size.readings);
        pipeline->spare_readings = pf_device_alloc(device, PF_ON_DEVICE, size.readings);
    }
}

static pf_complex *stack_at(const pf_pipeline *pipeline, int index) {
    return pipeline->stacks + index * pipeline->spec.batch * pf_stack_stride(pipeline);
}

/* The spare stacks come first, and the others follow from the last slice to the first. */
pf_complex *pf_incident_stack(const pf_pipeline *pipeline, int slice) {
    int slices = pipeline->spec.slices;
    return stack_at(pipeline, slices > 1 ? slices + 1 - slice : 1);
}

pf_complex *pf_spare_stack(const pf_pipeline *pipeline, int slice) {
    return stack_at(pipeline, slice % 2);
}

#include "kernels/pipeline.h"

#include "kernels/pixel.h"

typedef struct {
    int64_t patches, step_patches, patch_corners, background_terms, stacks, detector_waves,
        readings, ramps;
} buffer_sizes;

static int64_t table_pixels(const pf_plan_spec *spec) {
    return (int64_t)PF_MAX_ENTRIES * spec->table_modes * spec->side * spec->side;
}

/* The probes, their sums, one probe's spectra and the illuminations. */
static int64_t table_bytes(const pf_plan_spec *spec) {
    int64_t pixels = table_pixels(spec);
    return pixels ? (2 * pixels + pixels / PF_MAX_ENTRIES) * (int64_t)sizeof(pf_complex) +
                        pixels / spec->table_modes * (int64_t)sizeof(float)
                  : 0;
}

static buffer_sizes sizes_of(const pf_plan_spec *spec) {
    int64_t planes = spec->batch * spec->side * spec->side * (int64_t)sizeof(pf_complex);
    int64_t patches =
        spec->interpolation ? planes * spec->object_modes * PF_MAX(spec->slices, 1) : 0;
    int64_t reading = (int64_t)sizeof(pf_complex) * spec->detector_side * spec->detector_side *
                      (spec->likelihood ? PF_READING_PLANES(PF_FULL_LINE_SEARCH) : 1);
    return (buffer_sizes){
        PF_MAX(patches, table_bytes(spec)),
        spec->likelihood ? patches : 0,
        spec->interpolation ? spec->batch * (int64_t)sizeof(pf_corner) : 0,
        spec->background ? planes : 0,
        planes * spec->probe_modes * pf_stack_count(spec),
        planes * spec->probe_modes * spec->object_modes * pf_detector_stack_count(spec),
        spec->batch * reading,
        spec->table_modes ? (int64_t)sizeof(pf_complex) * PF_SHIFTS * spec->side : 0};
}

int64_t pf_pipeline_bytes(const pf_backend *backend, const pf_plan_spec *spec) {
    buffer_sizes size = sizes_of(spec);
    return backend->plan_bytes(spec) + size.patches + size.step_patches + size.patch_corners +
           size.background_terms + size.stacks + size.detector_waves + 2 * size.readings +
           size.ramps;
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

static void prepare_table(pf_pipeline *pipeline) {
    pf_pool scratch = {.context = pipeline->device->pool.context};
    int64_t side = pipeline->spec.side, pixels = table_pixels(&pipeline->spec);
    pf_complex *ramps = PF_NEW(&scratch, pf_complex, PF_SHIFTS * side);
    for (int64_t i = 0; ramps && i < PF_SHIFTS * side; i++) {
        int64_t ninths = i / side - PF_SHIFTS / 2;
        ramps[i] =
            pf_polar(1 / (double)side, -2 * M_PI * (double)(ninths * pf_frequency(i % side, side)) /
                                           (double)(PF_SHIFTS * side));
    }
    pipeline->ramps = pf_device_upload(pipeline->device, ramps, sizes_of(&pipeline->spec).ramps);
    pf_pool_clear(&scratch);
    if (!pipeline->patches)
        return;
    pipeline->table_probes = pipeline->patches;
    pipeline->table_sums = pipeline->table_probes + pixels;
    pipeline->probe_spectra = pipeline->table_sums + pixels;
    pipeline->table_illuminations = (float *)(pipeline->probe_spectra + pixels / PF_MAX_ENTRIES);
}

void pf_pipeline_open(pf_pipeline *pipeline, pf_device *device, const pf_plan_spec *spec) {
    buffer_sizes size = sizes_of(spec);
    *pipeline = (pf_pipeline){device, device->backend->make_plan(device, spec), *spec};
    if (spec->interpolation) {
        pipeline->patches = pf_device_alloc(device, PF_ON_DEVICE, size.patches);
        pipeline->step_patches = pf_device_alloc(device, PF_ON_DEVICE, size.step_patches);
        pipeline->patch_corners = make_patch_corners(device, spec);
    }
    if (spec->table_modes)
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

#include "core/model/forward.h"

#include "core/model/detector.h"
#include "core/model/partition.h"
#include "core/model/probe_shift.h"
#include "core/model/shifted_frames.h"
#include "core/model/slices.h"
#include "core/optics/propagation.h"

static int64_t frame_wave_bytes(const pf_forward *model) {
    return pf_space_bytes(&model->unknowns[PF_PROBE]->space) *
           model->unknowns[PF_OBJECT]->space.planes;
}

void pf_specify_forward(pf_forward *model, pf_fusion fusion) {
    const pf_requirements *requirements = model->problem->requirements;
    pf_dataset *data = model->data;
    model->plan_spec = (pf_plan_spec){
        .side = model->geometry.side,
        .probe_modes = (int)model->unknowns[PF_PROBE]->space.planes,
        .object_modes = (int)data->config->coherence.object_modes,
        .near_field = model->geometry.near_field,
        .fusion = fusion,
        .likelihood = requirements->gradients,
        .threads = data->comm->context->threads,
        .frames = pf_frame_room(data),
        .interpolation = model->problem->interpolates,
        .background = model->unknowns[PF_BACKGROUND],
        .slices = (int)data->config->slices.count,
        .varying_probe = model->unknowns[PF_PROBE_BASIS],
        .detector_side = pf_detector_side(model),
        .table_modes = pf_table_modes_for(model),
    };
    data->stream_spec = (pf_stream_spec){
        .frames = pf_frame_room(data),
        .area = data->area,
        .wave_bytes = requirements->exit_waves ? frame_wave_bytes(model) : 0,
    };
}

/* One table gives the buffers' sizes, both to the memory plan and to the allocation. */
typedef enum {
    CORNERS,
    ROW_STARTS,
    SUMS,
    TRANSFER,
    STENCILS,
    SHIFTED_FRAMES,
    PROBE_TERMS,
    PROBE_ILLUMINATION,
    SCALED_PROBE,
    SCALED_DIRECTION,
    FRAME_WAVES,
    SLICE_TRANSFERS,
    SLICE_Q,
    PROBE_WEIGHTS,
    BLUR_TAPS,
    BUFFERS
} buffer;

enum { NOT_NEEDED = -1 };

static int basis_planes(const pf_forward *model) {
    return model->unknowns[PF_PROBE_WEIGHTS] ? model->unknowns[PF_PROBE_WEIGHTS]->rule.width : 0;
}

static void list_sizes(const pf_forward *model, int64_t bytes[BUFFERS]) {
    const pf_problem *problem = model->problem;
    const pf_arrangement *widest = &problem->requirements->arrangement;
    const pf_unknown *probe = model->unknowns[PF_PROBE];
    int64_t frames = pf_frame_room(model->data), stencils = frames * (int64_t)sizeof(pf_stencil);
    int64_t probe_bytes = pf_space_bytes(&probe->space);
    int64_t rows = model->unknowns[PF_OBJECT]->space.rows;
    int64_t plane_bytes = pf_wave_area(&model->geometry) * (int64_t)sizeof(pf_complex);
    bool is_thick = model->plan_spec.slices > 1;
    bool has_flux = model->unknowns[PF_FLUX], shares_probe = has_flux || probe->owner != model;
    bytes[CORNERS] = frames * (int64_t)sizeof(pf_corner);
    bytes[ROW_STARTS] =
        pf_group_count(problem, widest->groups) * (rows + 1) * (int64_t)sizeof(int64_t);
    bytes[SUMS] =
        frames * (PF_SUM_ROWS + PF_WEIGHT_TERMS * basis_planes(model)) * (int64_t)sizeof(double);
    bytes[TRANSFER] = model->geometry.near_field ? plane_bytes : NOT_NEEDED;
    bytes[BLUR_TAPS] = pf_detector_side(model) ? pf_blur_bytes(model) : NOT_NEEDED;
    bytes[STENCILS] = problem->interpolates ? stencils : NOT_NEEDED;
    bytes[SHIFTED_FRAMES] =
        model->plan_spec.table_modes ? pf_shifted_frames_bytes(frames) : NOT_NEEDED;
    bytes[PROBE_TERMS] = shares_probe ? probe_bytes : NOT_NEEDED;
    bytes[PROBE_ILLUMINATION] = shares_probe ? pf_illumination_bytes(&probe->space) : NOT_NEEDED;
    bytes[SCALED_PROBE] = bytes[SCALED_DIRECTION] = has_flux ? probe_bytes : NOT_NEEDED;
    bytes[FRAME_WAVES] =
        problem->requirements->single_frames ? 2 * frame_wave_bytes(model) : NOT_NEEDED;
    bytes[SLICE_TRANSFERS] = is_thick ? pf_transfer_count(model) * plane_bytes : NOT_NEEDED;
    bytes[SLICE_Q] = is_thick && !model->geometry.near_field ? plane_bytes : NOT_NEEDED;
    bytes[PROBE_WEIGHTS] =
        basis_planes(model) ? frames * basis_planes(model) * (int64_t)sizeof(float) : NOT_NEEDED;
}

int64_t pf_forward_bytes(const pf_forward *model) {
    int64_t bytes[BUFFERS], total = 0;
    list_sizes(model, bytes);
    for (int i = 0; i < BUFFERS; i++)
        total += PF_MAX(bytes[i], 0);
    return total;
}

static void upload_transfer(const pf_forward *model, pf_device *device, pf_complex *to) {
    pf_pool scratch = {.context = device->pool.context};
    pf_complex *transfer = PF_NEW(&scratch, pf_complex, pf_wave_area(&model->geometry));
    if (transfer)
        pf_fill_transfer(&model->geometry, model->geometry.distance_m, (pf_tilt){0}, transfer);
    pf_device_copy_now(device, to, transfer,
                       pf_wave_area(&model->geometry) * (int64_t)sizeof *transfer);
    pf_pool_clear(&scratch);
}

static void allocate_on_host(pf_forward *model) {
    const pf_problem *problem = model->problem;
    pf_pool *pool = model->data->pool;
    int64_t frames = pf_frame_room(model->data);
    model->placement.corners = PF_NEW(pool, pf_corner, frames);
    if (problem->interpolates) {
        model->placement.given = PF_NEW(pool, pf_offset, frames);
        model->placement.staged = PF_NEW(pool, pf_stencil, frames);
    }
    if (model->plan_spec.table_modes)
        model->placement.shifted =
            pf_shifted_frames_in(pf_alloc(pool, pf_shifted_frames_bytes(frames), 1), frames);
    if (problem->requirements->frame_errors)
        model->frame_errors = pf_alloc(pool, frames, sizeof *model->frame_errors);
}

static void prepare_variation(pf_forward *model, pf_device *device, float *weights, int64_t bytes) {
    model->view.variation =
        (pf_variation){basis_planes(model), model->unknowns[PF_PROBE_BASIS]->value.data, weights};
    model->uploaded_weights = pf_alloc(model->data->pool, bytes, 1);
    pf_device_copy_now(device, weights, model->uploaded_weights, bytes);
}

void pf_allocate_forward(pf_forward *model, pf_device *device) {
    const pf_geometry *geometry = &model->geometry;
    const pf_unknown *probe = model->unknowns[PF_PROBE];
    int64_t bytes[BUFFERS];
    void *buffers[BUFFERS];
    list_sizes(model, bytes);
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] =
            bytes[i] == NOT_NEEDED ? NULL : pf_device_alloc(device, PF_ON_DEVICE, bytes[i]);
    model->view = (pf_model){
        .side = geometry->side,
        .probe_modes = model->plan_spec.probe_modes,
        .object_modes = model->plan_spec.object_modes,
        .dft_scale = geometry->near_field ? 1 : 1 / (float)geometry->side,
        .transfer = buffers[TRANSFER],
        .probe = model->unknowns[PF_FLUX] ? buffers[SCALED_PROBE] : probe->value.data,
        .object = model->unknowns[PF_OBJECT]->value.data,
        .frames = model->data->local.count,
        .corners = buffers[CORNERS],
        .row_starts = buffers[ROW_STARTS],
        .sums = buffers[SUMS],
    };
    model->placement.stencils = buffers[STENCILS];
    model->placement.shifted_on_device =
        pf_shifted_frames_in(buffers[SHIFTED_FRAMES], pf_frame_room(model->data));
    model->probe_terms = (pf_field){buffers[PROBE_TERMS], &probe->space};
    model->probe_illumination = buffers[PROBE_ILLUMINATION];
    model->scaled_probe = (pf_field){buffers[SCALED_PROBE], &probe->space};
    model->scaled_direction = (pf_field){buffers[SCALED_DIRECTION], &probe->space};
    model->frame_waves = buffers[FRAME_WAVES];
    model->sums = pf_device_alloc(device, PF_ON_HOST, bytes[SUMS]);
    allocate_on_host(model);
    if (pf_detector_side(model))
        model->view.detector = pf_make_detector(model, device, buffers[BLUR_TAPS]);
    if (geometry->near_field)
        upload_transfer(model, device, buffers[TRANSFER]);
    if (basis_planes(model))
        prepare_variation(model, device, buffers[PROBE_WEIGHTS], bytes[PROBE_WEIGHTS]);
    if (model->plan_spec.slices > 1)
        pf_prepare_slices(model, buffers[SLICE_TRANSFERS], buffers[SLICE_Q]);
    pf_stream_open(&model->data->stream, device, &model->data->stream_spec);
}

const char *pf_describe_kernels(const pf_forward *model) {
    return model->pipeline.device->backend->describe_plan(model->pipeline.plan);
}

pf_plain_optics pf_plain_optics_of(const pf_forward *model) {
    const pf_geometry *geometry = &model->geometry;
    const pf_data_config *settings = &model->data->source->settings;
    pf_plain_optics optics = {settings->electrons ? PF_KEV_METRES / geometry->wavelength_m
                                                  : geometry->energy_kev};
    for (int axis = 0; axis < 2; axis++)
        optics.pixel_m[axis] = geometry->near_field
                                   ? geometry->pixel_m[axis] * geometry->resample
                                   : settings->pixel_m[axis] * model->data->preprocessing.rebin;
    return optics;
}

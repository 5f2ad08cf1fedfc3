#include "core/model/pipeline_shape.h"

#include "core/model/probe_shift.h"

static int64_t largest_batch(const pf_backend *backend, pf_plan_spec spec, int64_t room) {
    int64_t least = 1, most = pf_clamp(backend->best_batch(&spec), 1, PF_MAX(spec.frames, 1));
    while (least < most) {
        spec.batch = (least + most + 1) / 2;
        if (pf_pipeline_bytes(backend, &spec) <= room)
            least = spec.batch;
        else
            most = spec.batch - 1;
    }
    return least;
}

void pf_shape_pipeline(pf_forward *model, pf_device *device, bool background) {
    const pf_plan_spec *planned = &model->plan_spec;
    pf_pipeline *pipeline = &model->pipeline;
    pf_plan_spec spec = *planned;
    spec.probe_modes = model->view.probe_modes = (int)model->unknowns[PF_PROBE]->space.planes;
    spec.background = background;
    if (pipeline->device && pipeline->spec.probe_modes == spec.probe_modes &&
        pipeline->spec.background == background)
        return;
    if (spec.probe_modes != planned->probe_modes)
        spec.batch =
            largest_batch(device->backend, spec, pf_pipeline_bytes(device->backend, planned));
    if (spec.probe_modes > spec.table_modes)
        pf_set_what_shifts(model->problem, false);
    pf_device_free_owned(device, pipeline);
    device->owner = pipeline;
    pf_pipeline_open(pipeline, device, &spec);
    device->owner = NULL;
}

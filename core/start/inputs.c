#include "core/start/inputs.h"

#include "core/optics/slicing.h"
#include "params/physics.h"

#include <string.h>

bool pf_check_start(pf_context *context, const pf_image *image, const char *name) {
    double power = pf_image_power(*image);
    return (power > 0 && isfinite(power)) ||
           pf_fail(context, PF_BAD_DATA, "%s is %s, so it is nothing to start from", name,
                   power == 0 ? "all zeros" : "not finite");
}

static void read_earlier(const pf_forward *model, pf_pool *pool, const pf_given_start *given,
                         pf_role role, pf_storage *storage) {
    const pf_scan_config *scan = model->data->config;
    const char *path = role == PF_PROBE ? scan->illumination.recon.rfile : scan->sample.recon.rfile;
    const char *group = role == PF_PROBE ? "probe" : "obj";
    while (given && (given->role != role || given->owner != model->index))
        given = given->next;
    if (given)
        *storage = given->storage;
    else if (pf_ptyr_read_storage(pool, path, group, model->id, storage))
        pf_check_start(pool->context, &storage->image,
                       pf_format(pool, "%s:content/%s", path, group));
}

/* The planes of an earlier result's object are modes, and its slices are kept apart. A probe that
 * was fitted with it moves so that the middle of the sample stays where it was in the beam. A
 * single slice lay in that middle. */
static void read_earlier_slices(const pf_scan_config *scan, pf_pool *pool,
                                pf_start_inputs *inputs) {
    const char *path = scan->sample.recon.rfile;
    pf_image *object = &inputs->object.image;
    pf_scan_result earlier = {inputs->object.id, .object = inputs->object};
    if (!pf_ptyr_read_extras(pool, path, &earlier))
        return;
    double middle_m = 0;
    for (int64_t slice = 0; slice < earlier.slices.planes; slice++)
        middle_m += earlier.slice_depths_m[slice] / (double)earlier.slices.planes;
    if (inputs->probe.id && strcmp(path, scan->illumination.recon.rfile) == 0 && isfinite(middle_m))
        inputs->probe_shift_m = middle_m - pf_mean_depth_m(scan);
    if (!pf_is_thick(scan))
        return;
    object->planes = 1;
    if (earlier.slices.planes &&
        pf_check_start(pool->context, &earlier.slices, pf_format(pool, "%s:ptyforge/slices", path)))
        *object = earlier.slices;
}

const pf_start_inputs *pf_read_start_inputs(const pf_experiment *experiment,
                                            const pf_given_start *given, pf_pool *pool) {
    pf_start_inputs *inputs = PF_NEW(pool, pf_start_inputs, experiment->scan_count);
    for (int i = 0; inputs && i < experiment->scan_count && pf_ok(pool->context); i++) {
        const pf_forward *model = &experiment->models[i];
        const pf_scan_config *scan = model->data->config;
        inputs[i].random = pf_scan_random(experiment->config, scan, PF_START_STREAM);
        if (scan->probe_owner == i && scan->illumination.model == PF_RECON_MODEL)
            read_earlier(model, pool, given, PF_PROBE, &inputs[i].probe);
        if (scan->object_owner == i && scan->sample.model == PF_RECON_MODEL)
            read_earlier(model, pool, given, PF_OBJECT, &inputs[i].object);
        if (inputs[i].object.id && pf_ok(pool->context))
            read_earlier_slices(scan, pool, &inputs[i]);
        if (inputs[i].object.image.data && pf_is_thick(scan) && pf_ok(pool->context))
            inputs[i].object.image = pf_reslice(pool, &inputs[i].object.image, scan->slices.count);
    }
    return pf_ok(pool->context) ? inputs : NULL;
}

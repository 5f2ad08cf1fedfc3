#include "core/start.h"

#include "core/doubts.h"
#include "core/optics.h"

static void read_earlier(const pf_scan *scan, pf_pool *pool, const char *path, const char *group,
                         pf_storage *storage) {
    if (!pf_ptyr_read_storage(pool, path, group, scan->id, storage))
        return;
    double power = 0;
    for (int64_t i = 0; i < pf_image_size(&storage->image); i++)
        power += pf_norm(storage->image.data[i]);
    if (!(power > 0 && isfinite(power)))
        pf_fail(pool->context, PF_BAD_DATA, "%s:content/%s is %s, so it is nothing to start from",
                path, group, power == 0 ? "all zeros" : "not finite");
}

bool pf_read_earlier_results(const pf_scan *scan, pf_pool *pool, pf_start_inputs *inputs) {
    const pf_scan_config *config = scan->config;
    if (config->illumination.model == PF_RECON_MODEL)
        read_earlier(scan, pool, config->illumination.recon.rfile, "probe", &inputs->probe);
    if (config->sample.model == PF_RECON_MODEL)
        read_earlier(scan, pool, config->sample.recon.rfile, "obj", &inputs->object);
    return pf_ok(pool->context);
}

bool pf_start_scan(pf_scan *scan, pf_pool *pool, const pf_start_inputs *inputs) {
    pf_image probe, object;
    if (!pf_make_probe(scan, pool, inputs, &probe) || !pf_make_object(scan, pool, inputs, &object))
        return false;
    pf_warn_of_doubts(scan, &probe);
    pf_apply_q(pool->context, &scan->geometry, &probe, 1);
    pf_device_copy_now(scan->device, scan->probe.value.data, probe.data,
                       pf_space_bytes(&scan->probe.space));
    pf_device_copy_now(scan->device, scan->object.value.data, object.data,
                       pf_space_bytes(&scan->object.space));
    return pf_ok(pool->context);
}

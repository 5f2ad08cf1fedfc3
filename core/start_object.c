/* The starting object: model, then diversity. */
#include "core/start.h"

#include "core/stxm.h"

enum { DIVERSITY_STREAM = 2 }; /* the probe has those before it */

bool pf_make_object(const pf_scan *scan, pf_pool *pool, const pf_start_inputs *inputs,
                    pf_image *band) {
    const pf_sample_config *config = &scan->config->sample;
    const pf_space *space = &scan->object.space;
    *band = (pf_image){NULL, space->planes, space->rows, space->columns};
    band->data = PF_NEW(pool, pf_complex, pf_image_size(band));
    if (!band->data)
        return false;
    pf_strip strip = {*band, scan->band.held.begin, scan->geometry.extent[0]};
    bool loaded = config->model == PF_RECON_MODEL;

    if (loaded)
        pf_place_stored(pool->context, "object", &inputs->object, scan->geometry.pixel_m, &strip);
    else if (config->model == PF_STXM_MODEL)
        pf_make_stxm_object(scan, pool, (const double(*)[3])inputs->summary.moments, &strip);
    for (int64_t i = 0; config->model == PF_FLAT_MODEL && i < pf_image_size(band); i++)
        band->data[i] = pf_make((float)config->fill, 0);

    bool spare_loaded = loaded && config->diversity.presence == PF_LEFT_OUT;
    pf_diversify(pool->context, &strip, &config->diversity,
                 spare_loaded ? inputs->object.image.planes : 0,
                 pf_random_branch(inputs->random, DIVERSITY_STREAM));
    return pf_ok(pool->context);
}

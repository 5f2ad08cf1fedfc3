/* The starting object: model, then diversity. */
#include "core/start.h"

#include "core/stxm.h"

enum { DIVERSITY_STREAM = 2 }; /* the probe has those before it */

/* Frames may move into the margin, where zeros would hold them back. */
static void fill_margin(const pf_geometry *geometry, const pf_image *stored,
                        const pf_strip *strip) {
    const pf_image *band = &strip->image;
    double mean[2] = {0, 0}, size = (double)pf_image_size(stored);
    for (int64_t i = 0; i < pf_image_size(stored); i++) {
        mean[0] += stored->data[i].re / size;
        mean[1] += stored->data[i].im / size;
    }
    for (int64_t i = 0; i < pf_image_size(band); i++) {
        int64_t y = strip->first_row + i / band->columns % band->rows, x = i % band->columns;
        int64_t inside =
            PF_MIN(PF_MIN(y, strip->all_rows - 1 - y), PF_MIN(x, band->columns - 1 - x));
        if (inside < geometry->margin && pf_norm(band->data[i]) == 0)
            band->data[i] = pf_make((float)mean[0], (float)mean[1]);
    }
}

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
    if (loaded && scan->geometry.margin)
        fill_margin(&scan->geometry, &inputs->object.image, &strip);
    for (int64_t i = 0; config->model == PF_FLAT_MODEL && i < pf_image_size(band); i++)
        band->data[i] = pf_make((float)config->fill, 0);

    bool spare_loaded = loaded && config->diversity.presence == PF_LEFT_OUT;
    pf_diversify(pool->context, &strip, &config->diversity,
                 spare_loaded ? inputs->object.image.planes : 0,
                 pf_random_branch(inputs->random, DIVERSITY_STREAM));
    return pf_ok(pool->context);
}

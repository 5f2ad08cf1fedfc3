#include "core/analysis/roughness.h"

#include "core/model/vector.h"

#define MIDDLE 0.7 /* of the scan's span */

/* The pixels along an axis that lie under the middles of the frames. */
static pf_range middle_of_scan(const pf_geometry *geometry, int axis) {
    int64_t first = INT64_MAX;
    for (int64_t frame = 0; frame < geometry->frames; frame++) {
        pf_corner corner = pf_corner_of(geometry, frame);
        first = PF_MIN(first, axis ? corner.x : corner.y);
    }
    int64_t middle = first + (geometry->span[axis] + geometry->side) / 2;
    return pf_widened((pf_range){middle, middle + 1},
                      llround(MIDDLE * (double)geometry->span[axis] / 2));
}

pf_roughness pf_measure_roughness(const pf_unknown *object) {
    enum { NEAR, FAR, INTENSITY, PIXELS, SUMS };
    const pf_geometry *geometry = &object->owner->geometry;
    const pf_space *space = &object->space;
    pf_pool pool = {.context = space->comm->context};
    pf_image band = pf_download_field(&pool, &object->value);
    pf_range rows = middle_of_scan(geometry, 0), columns = middle_of_scan(geometry, 1);
    rows = (pf_range){rows.begin - pf_first_held_row(space), rows.end - pf_first_held_row(space)};
    rows = pf_overlap(rows, (pf_range){space->owned.begin, space->owned.end - 2});
    double sums[SUMS] = {0};
    for (int64_t plane = 0; band.data && plane < band.planes; plane++)
        for (int64_t y = rows.begin; y < rows.end; y++)
            for (int64_t x = columns.begin; x < PF_MIN(columns.end, band.columns - 2); x++) {
                const pf_complex *pixel = band.data + (plane * band.rows + y) * band.columns + x;
                for (int64_t apart = 1; apart <= 2; apart++)
                    sums[apart == 1 ? NEAR : FAR] +=
                        pf_norm(pf_sub(pixel[apart], *pixel)) / 2 +
                        pf_norm(pf_sub(pixel[apart * band.columns], *pixel)) / 2;
                sums[INTENSITY] += pf_norm(*pixel);
                sums[PIXELS]++;
            }
    pf_pool_clear(&pool);
    pf_all_reduce(space->comm, sums, SUMS);
    return (pf_roughness){sums[NEAR] / sums[PIXELS], sums[FAR] / sums[PIXELS],
                          sums[INTENSITY] / sums[PIXELS]};
}

void pf_normalize_object(pf_problem *problem) {
    pf_forward *model = problem->models;
    pf_unknown *object = model->unknowns[PF_OBJECT];
    if (problem->model_count > 1 || model->view.object_modes > 1 || model->view.variation.planes)
        return;
    double modulus = sqrt(pf_measure_roughness(object).intensity);
    if (!(modulus > 0 && isfinite(modulus)))
        return;
    pf_multiply(&object->value, 1 / modulus);
    pf_multiply(&model->unknowns[PF_PROBE]->value, pow(modulus, (double)object->space.planes));
    model->waves_are_current = false;
}

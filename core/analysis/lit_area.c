#include "core/analysis/lit_area.h"

#include "core/optics/beam.h"

/* Shares of the typical dose. */
#define WELL_LIT 0.6
#define BARELY_LIT 0.03
enum { CELLS_TO_A_FRAME = 24, MAX_CELLS_TO_A_SIDE = 512 };

/* A frame's middle in the object's pixels. Returns whether it lies within the object. */
static bool locate(const pf_reconstruction *result, int64_t frame, double place[2]) {
    const pf_storage *object = &result->scan.object;
    for (int axis = 0; axis < 2; axis++)
        place[axis] =
            (result->covering_m[frame][axis] - object->origin_m[axis]) / object->pixel_m[axis];
    return place[0] >= 0 && place[0] < (double)object->image.rows && place[1] >= 0 &&
           place[1] < (double)object->image.columns;
}

/* The probe's intensity in cells, (2 reach + 1)², with the frame's middle in the middle one. */
static double *bin_probe(pf_pool *pool, const pf_image *probe, int64_t cell, int64_t reach) {
    int64_t side = 2 * reach + 1, shift = reach * cell + cell / 2;
    double *binned = PF_NEW(pool, double, side *side);
    for (int64_t i = 0; binned && i < pf_image_size(probe); i++) {
        int64_t y = i / probe->columns % probe->rows - probe->rows / 2 + shift;
        int64_t x = i % probe->columns - probe->columns / 2 + shift;
        float intensity = pf_norm(probe->data[i]);
        binned[y / cell * side + x / cell] += isfinite(intensity) ? intensity : 0;
    }
    return binned;
}

/* Spreads each cell's visits by the probe, and divides by the mean dose that the light meets. */
static bool spread_dose(pf_pool *pool, const pf_image *probe, const double *visits,
                        pf_lit_area *area) {
    int64_t rows = area->cells[0], columns = area->cells[1];
    int64_t reach = PF_MAX(probe->rows, probe->columns) / 2 / area->cell + 1;
    const double *beam = bin_probe(pool, probe, area->cell, reach);
    double *dose = PF_NEW(pool, double, rows *columns), sum = 0, squares = 0;
    if (!beam || !dose)
        return false;
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t top = i / columns - reach, left = i % columns - reach, side = 2 * reach + 1;
        for (int64_t y = PF_MAX(top, 0); visits[i] > 0 && y < PF_MIN(top + side, rows); y++)
            for (int64_t x = PF_MAX(left, 0); x < PF_MIN(left + side, columns); x++)
                dose[y * columns + x] += visits[i] * beam[(y - top) * side + x - left];
    }
    for (int64_t i = 0; i < rows * columns; i++) {
        sum += dose[i];
        squares += dose[i] * dose[i];
    }
    for (int64_t i = 0; squares > 0 && i < rows * columns; i++)
        dose[i] *= sum / squares;
    area->dose = squares > 0 ? dose : NULL;
    return true;
}

static void include(pf_range *window, int64_t y, int64_t x) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t at = axis ? x : y;
        window[axis] = (pf_range){PF_MIN(window[axis].begin, at), PF_MAX(window[axis].end, at + 1)};
    }
}

/* A wide beam, as in the near field, lights far more than its centre passes over. */
static void widen_to_light(const pf_image *object, pf_lit_area *area) {
    pf_range bright[2] = {area->window[0], area->window[1]};
    int64_t cell = area->cell;
    for (int64_t i = 0; i < area->cells[0] * area->cells[1]; i++)
        if (area->dose[i] >= WELL_LIT)
            include(bright, PF_MIN(i / area->cells[1] * cell + cell / 2, object->rows - 1),
                    PF_MIN(i % area->cells[1] * cell + cell / 2, object->columns - 1));
    for (int axis = 0; axis < 2; axis++)
        if (2 * pf_length(bright[axis]) > 3 * pf_length(area->window[axis]))
            area->window[axis] = bright[axis];
}

/* What a probe in the frame's middle would have passed over, and at least a quarter of a frame. */
static pf_range middle_of(int64_t extent, int64_t side) {
    int64_t length = pf_clamp(extent - side + 1, PF_MIN(side / 4 + 1, extent), extent);
    return (pf_range){(extent - length) / 2, (extent + length) / 2};
}

bool pf_find_lit_area(pf_pool *pool, const pf_reconstruction *result, pf_lit_area *area) {
    const pf_image *object = &result->scan.object.image, *probe = &result->scan.probe.image;
    int64_t cell = PF_MAX(pf_ceil_div(PF_MAX(probe->rows, probe->columns), CELLS_TO_A_FRAME),
                          pf_ceil_div(PF_MAX(object->rows, object->columns), MAX_CELLS_TO_A_SIDE));
    *area = (pf_lit_area){{{INT64_MAX, 0}, {INT64_MAX, 0}},
                          NULL,
                          cell,
                          {pf_ceil_div(object->rows, cell), pf_ceil_div(object->columns, cell)}};
    double *visits = PF_NEW(pool, double, area->cells[0] * area->cells[1]), place[2], drift[2];
    pf_center_of_mass(probe, drift);
    for (int64_t i = 0; visits && i < result->covering_frames; i++)
        if (locate(result, i, place) && isfinite(drift[0] + drift[1])) {
            visits[(int64_t)place[0] / cell * area->cells[1] + (int64_t)place[1] / cell]++;
            include(area->window, pf_clamp(llround(place[0] + drift[0]), 0, object->rows - 1),
                    pf_clamp(llround(place[1] + drift[1]), 0, object->columns - 1));
        }
    if (!visits || !spread_dose(pool, probe, visits, area))
        return false;
    if (area->dose)
        widen_to_light(object, area);
    if (!area->dose) {
        area->window[0] = middle_of(object->rows, probe->rows);
        area->window[1] = middle_of(object->columns, probe->columns);
    }
    return true;
}

bool pf_is_lit(const pf_lit_area *area, int64_t y, int64_t x) {
    if (!area->dose)
        return true;
    /* The dose is interpolated between the cells' middles, so that the outline has no steps. */
    double place[2] = {((double)y + 0.5) / (double)area->cell + 0.5,
                       ((double)x + 0.5) / (double)area->cell + 0.5},
           dose = 0;
    for (int corner = 0; corner < 4; corner++) {
        int64_t row = (int64_t)place[0] + corner / 2, column = (int64_t)place[1] + corner % 2;
        dose += (1 - fabs(place[0] - (double)row)) * (1 - fabs(place[1] - (double)column)) *
                area->dose[pf_clamp(row - 1, 0, area->cells[0] - 1) * area->cells[1] +
                           pf_clamp(column - 1, 0, area->cells[1] - 1)];
    }
    return dose >= BARELY_LIT;
}

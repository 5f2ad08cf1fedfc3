#include "core/model/roles.h"

#include "core/model/coarse_phase.h"
#include "core/model/frame_positions.h"
#include "core/model/halo.h"
#include "core/model/slices.h"
#include "core/optics/propagation.h"
#include "core/optics/slicing.h"

#include <string.h>

static void shape_object(const pf_unknown *object, int64_t shape[3]) {
    const pf_forward *owner = object->owner;
    shape[0] = owner->data->config->coherence.object_modes * owner->data->config->slices.count;
    shape[1] = pf_length(object->bands[owner->data->comm->rank].held);
    shape[2] = owner->geometry.grid->extent[1];
}

static void shape_probe(const pf_unknown *probe, int64_t shape[3]) {
    shape[0] = probe->owner->data->config->coherence.probe_modes;
    shape[1] = shape[2] = probe->owner->geometry.side;
}

static void shape_basis(const pf_unknown *unknown, int64_t shape[3]) {
    shape[0] = 1 + unknown->owner->data->config->varying_probe.eigenprobes;
    shape[1] = shape[2] = unknown->owner->geometry.side;
}

static void shape_background(const pf_unknown *background, int64_t shape[3]) {
    shape[0] = 1;
    shape[1] = shape[2] = background->owner->data->preprocessing.side;
}

static void shape_coarse_phase(const pf_unknown *coarse, int64_t shape[3]) {
    shape[0] = 1;
    for (int axis = 0; axis < 2; axis++)
        shape[1 + axis] =
            pf_ceil_div(coarse->owner->geometry.grid->extent[axis], pf_cell_size(coarse));
}

static pf_storage collect_planes(const pf_unknown *object, pf_pool *pool) {
    const pf_geometry *geometry = &object->owner->geometry;
    const pf_grid *grid = geometry->grid;
    int64_t cut[2] = {grid->margin, grid->margin};
    PF_EACH_USER (model, object)
        pf_narrow_unused_margin(model, pf_collect_positions(model, pool), cut);
    pf_image whole = pf_collect_field(pool, &object->value);
    pf_image kept = {whole.data, whole.planes, whole.rows - 2 * cut[0], whole.columns - 2 * cut[1]};
    for (int64_t row = 0; whole.data && (cut[0] || cut[1]) && row < kept.planes * kept.rows;
         row++) {
        int64_t from = row / kept.rows * whole.rows + row % kept.rows + cut[0];
        memmove(kept.data + row * kept.columns, whole.data + from * whole.columns + cut[1],
                (size_t)kept.columns * sizeof *kept.data);
    }
    return (pf_storage){kept,
                        {geometry->pixel_m[0], geometry->pixel_m[1]},
                        {grid->origin_m[0] + (double)cut[0] * geometry->pixel_m[0],
                         grid->origin_m[1] + (double)cut[1] * geometry->pixel_m[1]}};
}

static pf_storage with_slices_multiplied(const pf_unknown *object, pf_pool *pool,
                                         pf_storage stored) {
    if (object->space.is_sliced)
        stored.image = pf_multiply_slices(pool, &stored.image);
    return stored;
}

pf_storage pf_collect_object(const pf_unknown *object, pf_pool *pool) {
    return with_slices_multiplied(object, pool, collect_planes(object, pool));
}

pf_storage pf_collect_probe(const pf_unknown *probe, pf_pool *pool) {
    const pf_geometry *geometry = &probe->owner->geometry;
    const double *pixel_m = geometry->pixel_m;
    int half = geometry->side / 2;
    pf_storage stored = {pf_collect_field(pool, &probe->value),
                         {pixel_m[0], pixel_m[1]},
                         {-half * pixel_m[0], -half * pixel_m[1]}};
    if (!stored.image.data)
        return stored;
    pf_apply_q(pool->context, geometry, &stored.image, -1);
    if (pf_depth_m(probe->owner, 0) > 0)
        pf_cross_gap(pool->context, geometry, -pf_depth_m(probe->owner, 0),
                     pf_tilt_of(probe->owner), &stored.image);
    float amplitude = (float)sqrt(probe->owner->data->screening.counts_per_photon);
    for (int64_t i = 0; i < pf_image_size(&stored.image); i++)
        stored.image.data[i] = pf_scale(amplitude, stored.image.data[i]);
    return stored;
}

static void store_planes(const pf_unknown *object, pf_pool *pool, pf_storage planes,
                         pf_scan_result *results) {
    pf_storage stored = with_slices_multiplied(object, pool, planes);
    PF_EACH_USER (model, object) {
        pf_scan_result *result = &results[model->index];
        result->object = stored;
        if (!object->space.is_sliced)
            continue;
        double *tilt = PF_NEW(pool, double, 2);
        if (tilt)
            memcpy(tilt, pf_tilt_of(model).of, 2 * sizeof *tilt);
        result->slices = planes.image;
        result->slice_depths_m = pf_slice_depths(model, pool);
        pf_add_result_array(pool, result, (pf_result_array){"tilt", PF_FLOAT64, 1, {2}, tilt});
    }
}

static void store_object(const pf_unknown *object, pf_pool *pool, pf_scan_result *results) {
    store_planes(object, pool, collect_planes(object, pool), results);
}

void pf_store_object_in(pf_complex *room, const pf_unknown *object, pf_pool *pool,
                        pf_scan_result *results) {
    const pf_space *space = &object->space;
    const pf_geometry *geometry = &object->owner->geometry;
    pf_device_copy_now(space->device, room, object->value.data, pf_space_bytes(space));
    pf_storage planes = {{room, space->planes, space->rows, space->columns},
                         {geometry->pixel_m[0], geometry->pixel_m[1]},
                         {geometry->grid->origin_m[0], geometry->grid->origin_m[1]}};
    store_planes(object, pool, planes, results);
}

static void store_probe(const pf_unknown *probe, pf_pool *pool, pf_scan_result *results) {
    pf_storage stored = pf_collect_probe(probe, pool);
    PF_EACH_USER (model, probe)
        results[model->index].probe = stored;
}

/* It is laid out as a prepared frame is, and in the frames' units. */
static void store_background(const pf_unknown *background, pf_pool *pool, pf_scan_result *results) {
    const pf_dataset *data = background->owner->data;
    if (background->owner->problem->requirements->may_add_background)
        return;
    pf_image rolled = pf_collect_field(pool, &background->value);
    float *counts = rolled.data ? PF_NEW(pool, float, data->area) : NULL;
    for (int64_t i = 0; counts && i < data->area; i++)
        counts[i] =
            rolled.data[pf_rolled_pixel(data, i)].re * (float)data->screening.counts_per_photon;
    pf_add_result_array(
        pool, &results[background->owner->index],
        (pf_result_array){"background", PF_FLOAT32, 2, {rolled.rows, rolled.columns}, counts});
}

static void store_positions(const pf_unknown *positions, pf_pool *pool, pf_scan_result *results) {
    results[positions->owner->index].positions_m = pf_collect_positions(positions->owner, pool);
}

static void store_flux(const pf_unknown *flux, pf_pool *pool, pf_scan_result *results) {
    pf_add_result_array(pool, &results[flux->owner->index],
                        (pf_result_array){"flux", PF_FLOAT64, .data = flux->numbers});
}

static void store_basis(const pf_unknown *basis, pf_pool *pool, pf_scan_result *results) {
    pf_image all = pf_collect_probe(basis, pool).image;
    results[basis->owner->index].eigenprobes = (pf_image){
        all.data ? all.data + all.rows * all.columns : NULL, all.planes - 1, all.rows, all.columns};
}

/* The first weight is stored as the whole amplitude. */
static void store_weights(const pf_unknown *weights, pf_pool *pool, pf_scan_result *results) {
    const pf_dataset *data = weights->owner->data;
    int width = weights->rule.width;
    double *all = pf_collect_rows(data, pool, weights->numbers, width);
    for (int64_t frame = 0; all && frame < data->total_frames; frame++)
        all[frame * width] += 1;
    results[weights->owner->index].probe_weights = (pf_table){all, data->total_frames, width};
}

const pf_role_traits *pf_traits_of(pf_role role) {
    static const pf_role_traits roles[PF_ROLES] = {
        [PF_OBJECT] = {{"object", PF_BANDED_FIELD}, shape_object, store_object},
        [PF_PROBE] = {{"probe", PF_REPLICATED_FIELD}, shape_probe, store_probe},
        [PF_BACKGROUND] = {{"background", PF_REPLICATED_FIELD}, shape_background, store_background},
        [PF_POSITIONS] = {{"offsets", PF_PER_FRAME, 2, "velocities"}, NULL, store_positions},
        [PF_FLUX] = {{"flux", PF_PER_SCAN, 1}, NULL, store_flux},
        [PF_COARSE_PHASE] = {{"coarse", PF_REPLICATED_FIELD, .is_derived = true},
                             shape_coarse_phase},
        [PF_SLICE_GEOMETRY] = {{"slice_geometry", PF_PER_SCAN, 3, "slice_velocities"}},
        [PF_PROBE_BASIS] = {{"probe_basis", PF_REPLICATED_FIELD}, shape_basis, store_basis},
        [PF_PROBE_WEIGHTS] = {{"probe_weights", PF_PER_FRAME}, shape_basis, store_weights},
    };
    return &roles[role];
}

#include "core/start/object.h"

#include "core/start/resample.h"
#include "core/start/stxm.h"

enum { DIVERSITY_STREAM = 2 }; /* the probe has those before it */

/* Zeros would hold back the frames that fall there, so what a stored object does not cover starts
 * with its mean. If its phase varies so much that the mean is small, the mean modulus is kept. */
static pf_complex typical_value(const pf_image *stored) {
    double sum[2] = {0, 0}, moduli = 0;
    for (int64_t i = 0; i < pf_image_size(stored); i++) {
        sum[0] += stored->data[i].re;
        sum[1] += stored->data[i].im;
        moduli += sqrtf(pf_norm(stored->data[i]));
    }
    double modulus = hypot(sum[0], sum[1]) > moduli / 2 ? hypot(sum[0], sum[1]) : moduli;
    return pf_polar(modulus / (double)pf_image_size(stored), atan2(sum[1], sum[0]));
}

/* Where a point, in the positions' coordinates, lies among a stored object's pixels. */
static double stored_pixel(const pf_geometry *geometry, const pf_storage *stored, double point_m,
                           int axis) {
    double pixel_m = stored->pixel_m[axis] > 0 ? stored->pixel_m[axis] : geometry->pixel_m[axis];
    return (point_m - stored->origin_m[axis]) / pixel_m;
}

static int64_t frames_on(const pf_unknown *object, const pf_storage *stored) {
    int64_t count = 0;
    PF_EACH_USER (model, object)
        for (int64_t frame = 0; frame < model->geometry.frames; frame++) {
            const double *position_m = model->data->source->positions_m[frame];
            double y = stored_pixel(&model->geometry, stored, position_m[0], 0);
            double x = stored_pixel(&model->geometry, stored, position_m[1], 1);
            count += y >= 0 && y < (double)stored->image.rows && x >= 0 &&
                     x < (double)stored->image.columns;
        }
    return count;
}

/* The object goes where its coordinates say. If it has none that the scan reaches, the two are laid
 * centre on centre. */
static void place_loaded_object(const pf_unknown *object, const pf_storage *stored,
                                const pf_strip *strip) {
    const pf_geometry *geometry = &object->owner->geometry;
    pf_context *context = object->space.comm->context;
    const char *label = pf_label_of(object->owner);
    int64_t covered = frames_on(object, stored),
            shape[] = {stored->image.rows, stored->image.columns};
    pf_destination target = {"object", geometry->pixel_m, .fill = typical_value(&stored->image)};
    for (int axis = 0; axis < 2; axis++) {
        int64_t middle = geometry->grid->extent[axis] / 2, stored_middle = shape[axis] / 2;
        double middle_m = geometry->grid->origin_m[axis] + (double)middle * geometry->pixel_m[axis];
        target.middle[axis] =
            covered ? stored_pixel(geometry, stored, middle_m, axis) : (double)stored_middle;
    }
    bool has_origin = isfinite(stored->origin_m[0] + stored->origin_m[1]);
    if (has_origin && !covered)
        pf_log(
            context, PF_LOG_WARNING,
            "%s: no position lies on the loaded object, whose origin is (%g, %g) m; it is placed "
            "in the middle of the scan instead",
            label, stored->origin_m[0], stored->origin_m[1]);
    else if (has_origin && covered < object->totals.frames)
        pf_log(context, PF_LOG_NOTICE,
               "%s: the loaded object covers %lld of the %lld positions; the rest starts flat",
               label, (long long)covered, (long long)object->totals.frames);
    pf_place_stored(context, stored, &target, strip);
    if (!has_origin && (shape[0] != pf_bare_extent(geometry->grid, 0) ||
                        shape[1] != pf_bare_extent(geometry->grid, 1)))
        pf_log(
            context, PF_LOG_NOTICE,
            "the loaded object of %lld × %lld pixels has no origin; it is cropped or padded about "
            "its middle to %lld × %lld",
            (long long)shape[0], (long long)shape[1], (long long)geometry->grid->extent[0],
            (long long)geometry->grid->extent[1]);
}

/* The first mode that is made to differ from the others. */
static int64_t first_diverse_mode(const pf_sample_config *config, const pf_start_inputs *inputs) {
    bool spares_loaded =
        config->model == PF_RECON_MODEL && config->diversity.presence == PF_LEFT_OUT;
    return spares_loaded ? inputs->object.image.planes : 0;
}

/* What each slice must be for their product to have this value. */
static pf_complex share_of_slice(const pf_unknown *object, pf_complex product) {
    double share = 1 / (double)object->space.planes;
    return pf_polar(pow(pf_norm(product), share / 2), share * atan2f(product.im, product.re));
}

const pf_complex *pf_make_margin_values(const pf_unknown *object, const pf_start_inputs *inputs) {
    const pf_sample_config *config = &object->owner->data->config->sample;
    int64_t modes = object->space.planes;
    pf_strip pixel = {{PF_NEW(object->owner->data->pool, pf_complex, modes), modes, 1, 1}, 0, 1};
    if (!pixel.image.data)
        return NULL;
    pf_complex value = config->model == PF_RECON_MODEL  ? typical_value(&inputs->object.image)
                       : config->model == PF_FLAT_MODEL ? pf_make((float)config->fill, 0)
                                                        : pf_make(1, 0);
    if (object->space.is_sliced && config->model == PF_FLAT_MODEL)
        value = share_of_slice(object, value);
    for (int64_t mode = 0; mode < modes; mode++)
        pixel.image.data[mode] = value;
    if (object->space.is_sliced)
        return pixel.image.data;
    pf_diversity_config powers = config->diversity;
    powers.noise.count = 0;
    pf_diversify(object->space.comm->context, &pixel, &powers, first_diverse_mode(config, inputs),
                 inputs->random);
    return pixel.image.data;
}

bool pf_make_object(const pf_unknown *object, pf_pool *pool, const pf_start_inputs *inputs,
                    pf_image *band) {
    const pf_sample_config *config = &object->owner->data->config->sample;
    const pf_space *space = &object->space;
    *band = (pf_image){NULL, space->planes, space->rows, space->columns};
    band->data = pf_alloc_dense(pool, pf_image_size(band), sizeof *band->data);
    if (!band->data)
        return false;
    pf_strip strip = {*band, pf_first_held_row(space), pf_all_rows(space)};
    bool loaded = config->model == PF_RECON_MODEL;

    if (loaded)
        place_loaded_object(object, &inputs->object, &strip);
    else if (config->model == PF_STXM_MODEL)
        pf_make_stxm_object(object, pool, &strip);
    pf_complex fill = pf_make((float)config->fill, 0);
    fill = space->is_sliced ? share_of_slice(object, fill) : fill;
    for (int64_t i = 0; config->model == PF_FLAT_MODEL && i < pf_image_size(band); i++)
        band->data[i] = fill;

    if (!space->is_sliced)
        pf_diversify(pool->context, &strip, &config->diversity, first_diverse_mode(config, inputs),
                     pf_random_branch(inputs->random, DIVERSITY_STREAM));
    return pf_ok(pool->context);
}

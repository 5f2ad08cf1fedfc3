#include "api/commands/trial.h"

#include "api/commands/child.h"
#include "core/data/bad_frames.h"
#include "core/data/frame_sample.h"
#include "core/data/inspect.h"
#include "core/model/forward.h"
#include "core/optics/beam.h"
#include "params/json.h"

#include <stdlib.h>
#include <string.h>

#define EXCERPT_PIXELS (INT64_C(1) << 21)
/* The middle of a scan is passed over if it has less than this share of another place's contrast.
 */
#define FEATURELESS 0.1
enum { MAX_FRAMES = 100, PLACES_TO_A_SIDE = 5 };

static const char engines[] =
    "{\"a\": {\"name\": \"DM\", \"numiter\": 20, \"numiter_contiguous\": 20, \"alpha\": 0.9},"
    " \"b\": {\"name\": \"ML\", \"numiter\": 10, \"scale_precond\": true}}";

static int by_distance(const void *left, const void *right, void *distances) {
    double a = ((double *)distances)[*(const int64_t *)left],
           b = ((double *)distances)[*(const int64_t *)right];
    return (a > b) - (a < b);
}

static void center_beam(const pf_forward *model, const float *frame, float *out) {
    int64_t side = model->data->preprocessing.side, by[2];
    for (int axis = 0; axis < 2; axis++)
        by[axis] = model->geometry.near_field
                       ? 0
                       : model->data->preprocessing.center[axis] + side - side / 2;
    for (int64_t y = 0; y < side; y++)
        for (int64_t x = 0; x < side; x++)
            *out++ = frame[(y + by[0]) % side * side + (x + by[1]) % side];
}

/* A place is given as shares of the scan's span. */
static void measure_distances(const pf_geometry *geometry, const double place[2],
                              double *distances) {
    pf_corner least = geometry->corners[0];
    for (int64_t i = 0; i < geometry->frames; i++)
        least = (pf_corner){PF_MIN(least.y, geometry->corners[i].y),
                            PF_MIN(least.x, geometry->corners[i].x)};
    for (int64_t i = 0; i < geometry->frames; i++)
        distances[i] =
            hypot(geometry->corners[i].y - least.y - place[0] * (double)geometry->span[0],
                  geometry->corners[i].x - least.x - place[1] * (double)geometry->span[1]);
}

/* The variance of the centres of mass of the frames within a radius. It follows the sample's phase
 * gradient, and not the flux. */
static double contrast_within(const pf_dataset *data, const double *distances, double radius) {
    double count = 0, sums[2] = {0, 0}, squares = 0;
    for (int64_t i = 0; i < data->total_frames; i++) {
        const double *moments = data->summary.moments[i];
        if (distances[i] > radius || !(moments[0] > 0))
            continue;
        count++;
        for (int axis = 0; axis < 2; axis++) {
            sums[axis] += moments[1 + axis] / moments[0];
            squares += pow(moments[1 + axis] / moments[0], 2);
        }
    }
    return count > 0 ? (squares - (sums[0] * sums[0] + sums[1] * sums[1]) / count) / count : 0;
}

static void sort_around(const pf_geometry *geometry, const double place[2], double *distances,
                        int64_t *order) {
    measure_distances(geometry, place, distances);
    for (int64_t i = 0; i < geometry->frames; i++)
        order[i] = i;
    qsort_r(order, (size_t)geometry->frames, sizeof *order, by_distance, distances);
}

/* Puts the excerpt's frames first. Empty air fits any probe and any orientation, so if that is what
 * lies in the middle of the scan, they are taken from where the sample is. */
static void choose_frames(const pf_excerpt *part, double *distances, int64_t *order) {
    const pf_geometry *geometry = &part->model->geometry;
    const pf_dataset *data = part->model->data;
    sort_around(geometry, (double[]){0.5, 0.5}, distances, order);
    if (!data->summary.moments || !part->frames)
        return;
    double radius = distances[order[part->frames - 1]], best[2] = {NAN, NAN};
    double most = contrast_within(data, distances, radius) / FEATURELESS;
    for (int i = 0; i < PLACES_TO_A_SIDE * PLACES_TO_A_SIDE; i++) {
        int row = i / PLACES_TO_A_SIDE, column = i % PLACES_TO_A_SIDE;
        double place[2] = {(row + 1.0) / (PLACES_TO_A_SIDE + 1),
                           (column + 1.0) / (PLACES_TO_A_SIDE + 1)};
        measure_distances(geometry, place, distances);
        double contrast = contrast_within(data, distances, radius);
        if (contrast > most) {
            most = contrast;
            memcpy(best, place, sizeof best);
        }
    }
    if (!isnan(best[0]))
        sort_around(geometry, best, distances, order);
}

pf_excerpt pf_take_excerpt(const pf_forward *model, pf_pool *pool, int64_t fewest) {
    int64_t area = model->data->area, frames = model->geometry.frames;
    pf_excerpt part = {model, PF_MIN(pf_clamp(EXCERPT_PIXELS / area, fewest, MAX_FRAMES), frames)};
    part.counts = PF_NEW(pool, float, part.frames *area);
    part.positions_m = pf_alloc(pool, part.frames, sizeof *part.positions_m);
    part.excess_noise = PF_NEW(pool, double, 1);
    float *frame = PF_NEW(pool, float, area);
    int64_t *order = PF_NEW(pool, int64_t, frames);
    double *distances = PF_NEW(pool, double, frames);
    if (!part.counts || !part.positions_m || !part.excess_noise || !frame || !order || !distances)
        return (pf_excerpt){0};
    choose_frames(&part, distances, order);
    for (int64_t i = 0; i < part.frames; i++) {
        if (!pf_prepare_frames(model->data, order[i], 1, frame))
            return (pf_excerpt){0};
        center_beam(model, frame, part.counts + i * area);
        for (int64_t pixel = 0; pixel < area; pixel++)
            part.lit_pixels += frame[pixel] > 0;
        memcpy(part.positions_m[i], model->data->source->positions_m[order[i]],
               sizeof *part.positions_m);
    }
    return part;
}

bool pf_list_defoci(const pf_excerpt *part, pf_pool *pool, double steps_m[PF_DEFOCUS_STEPS]) {
    static const double widths[PF_DEFOCUS_STEPS] = {0, 0.1, 0.2, 0.32, 0.46, PF_WIDEST_STEP};
    const pf_geometry *geometry = &part->model->geometry;
    int side = part->model->data->preprocessing.side;
    pf_image spectrum =
        pf_mean_amplitude(pool, &(pf_frame_sample){part->frames, side, part->counts});
    if (!spectrum.data)
        return false;
    double frame_m = (double)side * geometry->pixel_m[1];
    double divergence = fmax(pf_probe_width(&spectrum), 1) * geometry->wavelength_m / frame_m;
    for (int i = 0; i < PF_DEFOCUS_STEPS; i++) {
        double exact_m = widths[i] * geometry->resample * frame_m / divergence;
        double unit = i ? pow(10, floor(log10(exact_m)) - 1) : 1; /* two digits are plenty */
        steps_m[i] = round(exact_m / unit) / (1 / unit);
    }
    return true;
}

static pf_value *describe_data(pf_pool *pool, const pf_forward *model, const pf_trial *trial) {
    const pf_geometry *geometry = &model->geometry;
    pf_plain_optics optics = pf_plain_optics_of(model);
    pf_value *data = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_text(pool, data, "name", "Arrays");
    pf_put_number(pool, data, "energy", PF_REAL, optics.energy_kev);
    pf_put_number(pool, data, "distance", PF_REAL, geometry->distance_m);
    if (pf_has_recorded_pixel(&model->data->config->data, model->data->source))
        pf_transpose_pair(trial->orientation, optics.pixel_m);
    pf_put_reals(pool, data, "psize", optics.pixel_m, 2);
    pf_put_number(pool, data, "orientation", PF_INTEGER, trial->orientation);
    pf_put_number(pool, data, "keep_bad_frames", PF_BOOL,
                  model->data->config->data.keep_bad_frames);
    pf_put_number(pool, data, "mask_hot_pixels", PF_BOOL, false); /* the excerpt has their mask */
    pf_put_number(pool, data, "counts_per_photon", PF_REAL,
                  model->data->screening.counts_per_photon);
    pf_value *mirror = pf_put(pool, data, "mirror_positions", PF_LIST);
    for (int axis = 0; axis < 2; axis++)
        pf_put_number(pool, mirror, NULL, PF_BOOL, trial->mirror >> (1 - axis) & 1);
    return data;
}

static ptyforge_status iterate_to_end(ptyforge *child, const pf_excerpt *part) {
    ptyforge_status status = ptyforge_load(child);
    if (status != PTYFORGE_OK)
        return status;
    pf_statistics *statistics = &child->experiment->datasets->statistics;
    statistics->excess_noise = *part->excess_noise;
    status = ptyforge_iterate(child, INT64_MAX);
    *part->excess_noise = statistics->excess_noise;
    return status;
}

double pf_run_trial(ptyforge *job, const pf_excerpt *part, const pf_trial *trial) {
    pf_pool pool = {.context = &job->context};
    pf_value *tree = pf_put_copy(&pool, NULL, NULL, trial->tree), *scans = pf_member(tree, "scans");
    pf_value *scan = scans ? scans->first : NULL;
    pf_set_member(&pool, scan, "data", describe_data(&pool, part->model, trial));
    pf_config_set(&pool, tree, "engines",
                  trial->lsqml_iterations
                      ? pf_format(&pool, "{\"a\": {\"name\": \"LSQML\", \"numiter\": %d}}",
                                  trial->lsqml_iterations)
                      : engines);
    pf_config_set(&pool, tree, "verbose_level", "critical"); /* which spares it the verdict */
    if (trial->fits_flux)
        pf_config_set(&pool, tree, "engines.a.floating_intensities", "true");
    if (trial->patient) {
        pf_config_set(&pool, tree, "engines.a.numiter", "100");
        pf_config_set(&pool, tree, "engines.b.numiter", "50");
    }
    ptyforge *child = scan ? pf_open_child(job, tree, false) : NULL;
    double error = INFINITY;
    if (child) {
        int side = part->model->data->preprocessing.side;
        pf_given_frames given = {
            .label = scan->name,
            .arrays = {part->counts, PF_FLOAT32, part->frames, {side, side}, *part->positions_m}};
        child->given_frames = &given;
        ptyforge_status status = iterate_to_end(child, part);
        if (status == PTYFORGE_OK)
            error = trial->lsqml_iterations ? pf_worst_misfit_to_noise(&child->run)
                                            : child->run.latest.errors[PF_PHOTON_ERROR];
        bool spared = trial->lenient && status <= PTYFORGE_BAD_DATA;
        if (status != PTYFORGE_DIVERGED && !spared)
            pf_take_failure(job, child, "");
        pf_close_child(child);
    }
    pf_pool_clear(&pool);
    return error;
}

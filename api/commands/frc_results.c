/* The resolution of two results that show the same sample. */
#include "api/commands/frc_report.h"

#include "api/commands/result_files.h"
#include "base/path.h"
#include "core/analysis/lit_area.h"
#include "core/start/resample.h"

#include <string.h>

/* PtyPy stores no positions unless it has refined them. The object's middle then stands in. */
static bool find_area(pf_pool *pool, const pf_reconstruction *result, pf_area *area) {
    const pf_storage *object = &result->scan.object;
    const pf_image *probe = &result->scan.probe.image;
    pf_lit_area lit;
    if (!pf_find_lit_area(pool, result, &lit))
        return false;
    *area = (pf_area){0};
    for (int axis = 0; axis < 2; axis++) {
        pf_range window = lit.window[axis];
        area->size_m[axis] = (double)pf_length(window) * object->pixel_m[axis];
        area->middle_m[axis] = object->origin_m[axis] +
                               (double)(window.begin + window.end - 1) / 2 * object->pixel_m[axis];
    }
    pf_grid grid = {.bare_origin_m = {object->origin_m[0], object->origin_m[1]}};
    pf_geometry geometry = {(int)probe->rows, .pixel_m = {object->pixel_m[0], object->pixel_m[1]},
                            .grid = &grid,
                            .corners = PF_NEW(pool, pf_corner, result->covering_frames)};
    for (int64_t i = 0; geometry.corners && lit.dose && i < result->covering_frames; i++) {
        double y = (result->covering_m[i][0] - object->origin_m[0]) / object->pixel_m[0];
        double x = (result->covering_m[i][1] - object->origin_m[1]) / object->pixel_m[1];
        if (y >= 0 && y < (double)object->image.rows && x >= 0 && x < (double)object->image.columns)
            geometry.corners[geometry.frames++] =
                (pf_corner){(int)lround(y) - geometry.side / 2, (int)lround(x) - geometry.side / 2};
    }
    if (geometry.frames)
        *area = pf_covered_area(&geometry, probe);
    return pf_ok(pool->context);
}

static bool read_result(pf_pool *pool, const char *path, int index, pf_object_pair *pair) {
    pf_reconstruction result;
    pf_storage *object = &result.scan.object;
    if (!pf_read_reconstruction(pool, path, NULL, &result))
        return false;
    if (!isfinite(pf_image_power(object->image)))
        return pf_fail(pool->context, PF_BAD_DATA, "the object of %s is not finite", path);
    for (int axis = 0; axis < 2; axis++) {
        if (!(object->pixel_m[axis] > 0 && isfinite(object->pixel_m[axis])))
            return pf_fail(pool->context, PF_BAD_DATA,
                           "%s does not state the object's _psize, which a resolution needs", path);
        object->origin_m[axis] = isfinite(object->origin_m[axis]) ? object->origin_m[axis] : 0;
    }
    const char *id = result.scan.id;
    pair->label = index ? pair->label : pf_without_ending(pool, id + (*id == 'S'), "G00");
    pair->objects[index] = *object;
    pair->frames[index] = (double)result.covering_frames;
    return find_area(pool, &result, &pair->areas[index]);
}

/* Puts the first mode of an object on pixels that are as large as its own, or larger. */
static void resample(pf_pool *pool, const char *path, const double pixel_m[2], pf_storage *object) {
    const pf_storage old = *object;
    int64_t shape[2];
    pf_destination destination = {pf_format(pool, "object of %s", path), pixel_m};
    for (int axis = 0; axis < 2; axis++) {
        int64_t side = axis ? old.image.columns : old.image.rows, middle = side / 2;
        shape[axis] = PF_MAX((int64_t)((double)side * old.pixel_m[axis] / pixel_m[axis]), 1);
        int64_t new_middle = shape[axis] / 2;
        destination.middle[axis] = (double)middle;
        object->pixel_m[axis] = pixel_m[axis];
        object->origin_m[axis] +=
            (double)middle * old.pixel_m[axis] - (double)new_middle * pixel_m[axis];
    }
    object->image =
        (pf_image){PF_NEW(pool, pf_complex, shape[0] * shape[1]), 1, shape[0], shape[1]};
    if (object->image.data)
        pf_place_stored(pool->context, &old, &destination, &(pf_strip){object->image, 0, shape[0]});
}

static void match_pixels(pf_pool *pool, const char *const paths[2], pf_storage objects[2]) {
    double pixel_m[2] = {fmax(objects[0].pixel_m[0], objects[1].pixel_m[0]),
                         fmax(objects[0].pixel_m[1], objects[1].pixel_m[1])};
    for (int i = 0; i < 2; i++)
        if (fmax(pixel_m[0] / objects[i].pixel_m[0], pixel_m[1] / objects[i].pixel_m[1]) >
            1 + PF_SAME_LENGTH)
            resample(pool, paths[i], pixel_m, &objects[i]);
}

/* Takes both scans to have the same coordinates, and keeps the part that both cover. */
static pf_object_pair where_both_cover(pf_object_pair pair) {
    pf_area *areas = pair.areas;
    for (int axis = 0; axis < 2; axis++) {
        double low = -INFINITY, high = INFINITY;
        for (int i = 0; i < 2; i++) {
            low = fmax(low, areas[i].middle_m[axis] - areas[i].size_m[axis] / 2);
            high = fmin(high, areas[i].middle_m[axis] + areas[i].size_m[axis] / 2);
        }
        areas[0].middle_m[axis] = areas[1].middle_m[axis] = (low + high) / 2;
        areas[0].size_m[axis] = areas[1].size_m[axis] = fmax(high - low, 0);
    }
    return pair;
}

/* Takes both scans to have the same middle, whatever their coordinates. */
static pf_object_pair middle_on_middle(pf_object_pair pair) {
    for (int axis = 0; axis < 2; axis++) {
        pair.areas[1].drift_m[axis] += pair.areas[1].middle_m[axis] - pair.areas[0].middle_m[axis];
        pair.areas[1].middle_m[axis] = pair.areas[0].middle_m[axis];
    }
    return pair;
}

/* The mean height of the curve over its threshold. */
static double agreement_of(pf_context *context, const pf_object_pair *pair) {
    pf_context quiet = {.threads = context->threads};
    pf_pool scratch = {.context = &quiet};
    pf_registered_pair registered;
    pf_frc_curve rings = {0};
    bool is_measured = pf_register_pair(&scratch, pair->objects, pair->areas, &registered) &&
                       pf_correlate_rings(&scratch, &registered, &rings);
    double mean = is_measured ? 0 : -INFINITY;
    for (int64_t i = 0; is_measured && i < rings.count; i++)
        mean += (rings.correlations[i] - rings.thresholds[i]) / (double)rings.count;
    if (quiet.status == PF_NO_RESOURCE)
        pf_fail(context, PF_NO_RESOURCE, "%s", pf_failure_message(&quiet));
    pf_pool_clear(&scratch);
    pf_forget_failure(&quiet);
    return mean;
}

/* If the scans' middles are far apart, either the scan or its coordinates have moved. */
static pf_object_pair overlay(pf_context *context, const pf_object_pair *pair) {
    pf_object_pair shared = where_both_cover(*pair), centered = middle_on_middle(*pair);
    bool are_apart = false;
    for (int axis = 0; axis < 2; axis++)
        are_apart |= 8 * fabs(pair->areas[0].middle_m[axis] - pair->areas[1].middle_m[axis]) >
                     shared.areas[0].size_m[axis];
    if (!are_apart || agreement_of(context, &shared) > agreement_of(context, &centered))
        return shared;
    pf_log(context, PF_LOG_NOTICE,
           "the two scans lie at different coordinates, and are compared middle on middle");
    return centered;
}

static void compare_results(ptyforge *job, pf_pool *pool, const char *const paths[2],
                            const char *png_path, ptyforge_format format) {
    pf_object_pair pair = {0};
    if (job->overrides->count)
        pf_fail(&job->context, PF_BAD_CONFIG,
                "%s has no effect on two results, which are compared as they are",
                job->overrides->first->name);
    png_path = pf_ok(&job->context) ? pf_choose_plot(pool, paths, 2, png_path, "frc") : NULL;
    if (!png_path || !read_result(pool, paths[0], 0, &pair) ||
        !read_result(pool, paths[1], 1, &pair))
        return;
    if (strcmp(pf_canonical_path(pool, paths[0]), pf_canonical_path(pool, paths[1])) == 0)
        pf_log(&job->context, PF_LOG_WARNING,
               "%s is compared with itself; a resolution needs results from separate frames",
               paths[0]);
    match_pixels(pool, paths, pair.objects);
    if (pf_ok(&job->context))
        pair = overlay(&job->context, &pair);
    pf_report_resolution(job, pool, &pair, 1, png_path, format);
}

ptyforge_status ptyforge_frc_results(ptyforge *job, const char *first_path, const char *second_path,
                                     const char *png_path, ptyforge_format format) {
    pf_pool pool = {.context = &job->context};
    if (pf_begin_call(job) && job->comm.rank == 0)
        compare_results(job, &pool, (const char *const[]){first_path, second_path}, png_path,
                        format);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

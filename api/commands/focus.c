/* Where a result's probe has its focus, and how wide that is. */
#include "api/job.h"

#include "api/commands/result_files.h"
#include "base/text.h"
#include "core/analysis/focus.h"
#include "io/results/panels.h"
#include "io/results/stored_geometry.h"

enum { LARGEST_PROBE = 4096 };

static bool check_probe(pf_context *context, const char *path, const pf_storage *probe,
                        double wavelength_m) {
    const pf_image *image = &probe->image;
    double power = pf_image_power(*image);
    if (image->rows != image->columns || image->rows > LARGEST_PROBE)
        return pf_fail(context, PF_BAD_DATA,
                       "the probe of %s has %lld × %lld pixels; allowed: a square of at most %d",
                       path, (long long)image->rows, (long long)image->columns, LARGEST_PROBE);
    if (!(power > 0 && isfinite(power)))
        return pf_fail(context, PF_BAD_DATA, "the probe of %s is dark, or not finite", path);
    const double *pixel_m = probe->pixel_m;
    return (wavelength_m > 0 && pixel_m[0] > 0 && pixel_m[1] > 0 &&
            isfinite(pixel_m[0] + pixel_m[1])) ||
           pf_fail(
               context, PF_BAD_DATA,
               "%s does not state the probe's _psize and the _energy, which propagating it needs",
               path);
}

static const char *place_text(pf_pool *pool, double distance_m) {
    return distance_m == 0
               ? "at the sample"
               : pf_format(pool, "%s %sstream of the sample",
                           pf_length_text(pool, fabs(distance_m)), distance_m > 0 ? "down" : "up");
}

static void report_focus(ptyforge *job, pf_pool *pool, const pf_focus *focus, const char *png_path,
                         ptyforge_format format) {
    const char *title =
        pf_format(pool, "The focus lies %s, and is %s high and %s wide (FWHM)",
                  place_text(pool, focus->distance_m), pf_length_text(pool, focus->widths_m[0]),
                  pf_length_text(pool, focus->widths_m[1]));
    pf_value *report = pf_put(pool, NULL, NULL, PF_TREE);
    pf_put_text(pool, report, "plot", png_path);
    pf_put_number(pool, report, "distance_m", PF_REAL, focus->distance_m);
    pf_put_reals(pool, report, "axis_distances_m", focus->axis_distances_m, 2);
    pf_put_reals(pool, report, "fwhm_m", focus->widths_m, 2);
    pf_put_number(pool, report, "searched_m", PF_REAL, focus->reach_m);
    if (format == PTYFORGE_JSON)
        pf_leave_json(job, report);
    else
        pf_leave_text(job, pf_format(pool, "%s\n  sharpest along y: %s\n  sharpest along x: %s\n",
                                     title, place_text(pool, focus->axis_distances_m[0]),
                                     place_text(pool, focus->axis_distances_m[1])));
    /* The picture comes last, so that a failure to write it does not lose the report. */
    if (pf_write_focus_plot(pool, png_path, focus, title))
        pf_log(&job->context, PF_LOG_NOTICE, "wrote %s", png_path);
}

static void study_probe(ptyforge *job, pf_pool *pool, const char *path, const char *png_path,
                        ptyforge_format format) {
    png_path = pf_choose_plot(pool, &path, 1, png_path, "focus");
    const char *id = png_path ? pf_ptyr_find_id(pool, path, "probe", NULL) : NULL;
    pf_storage probe;
    pf_stored_geometry geometry;
    pf_focus focus;
    if (!id || !pf_ptyr_read_storage(pool, path, "probe", id, &probe) ||
        !pf_read_stored_geometry(pool, path, id, &geometry) ||
        !check_probe(&job->context, path, &probe, geometry.wavelength_m) ||
        !pf_find_focus(pool, &probe, geometry.wavelength_m, &focus))
        return;
    if (geometry.near_field)
        pf_log(&job->context, PF_LOG_WARNING,
               "%s is a near-field scan, whose probe is stored without a cone beam's curvature; "
               "the focus of that cone cannot be found from it",
               path);
    if (!focus.is_found)
        pf_log(&job->context, PF_LOG_WARNING,
               "the probe of %s is sharpest at the end of the search, so it has no focus nearby",
               path);
    report_focus(job, pool, &focus, png_path, format);
}

ptyforge_status ptyforge_focus(ptyforge *job, const char *result_path, const char *png_path,
                               ptyforge_format format) {
    pf_pool pool = {.context = &job->context};
    if (pf_begin_call(job) && job->comm.rank == 0)
        study_probe(job, &pool, result_path, png_path, format);
    pf_pool_clear(&pool);
    return pf_end_call(job);
}

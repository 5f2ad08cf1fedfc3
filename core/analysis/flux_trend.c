#include "core/analysis/flux_trend.h"

#include "core/analysis/affine_moves.h"
#include "core/model/halo.h"
#include "core/model/sweep.h"

/* A frame whose amplitude is off by more than this logarithm has lost the beam, and is no part of a
 * trend. */
#define MAX_DEVIATION 0.7

/* The plane that fits the logarithms of the frames' amplitudes, over their mean. */
static pf_affine_move fit_trend(pf_forward *model, const pf_likelihood *likelihood, pf_pool *pool) {
    pf_pass pass = pf_likelihood_pass(model, likelihood, PF_MEASURE);
    pf_begin_passes(model->problem);
    pf_pass_all(model, &pass);
    pf_total_sums(model->problem, (pf_range){PF_SUM_SCALE_NUMERATOR, PF_SUM_SCALE_DENOMINATOR + 1});
    pf_offset *deviations = PF_NEW(pool, pf_offset, model->data->local.count);
    for (int64_t place = 0; deviations && place < model->data->local.count; place++) {
        double deviation = log(pf_fetched_sums(model, PF_SUM_SCALE_NUMERATOR)[place] /
                               pf_fetched_sums(model, PF_SUM_SCALE_DENOMINATOR)[place] /
                               pf_brightness_ratio(model));
        deviations[place].of[0] = fabs(deviation) < MAX_DEVIATION ? deviation : 0;
    }
    return pf_affine_part(model, deviations);
}

/* Multiplies by exp(slope · r), where r is in pixels from the middle of the whole field. */
static void tilt_modulus(pf_pool *pool, pf_field *field, double slope_y, double slope_x) {
    pf_image image = pf_download_field(pool, field);
    double *along_row = PF_NEW(pool, double, image.columns);
    if (!image.data || !along_row || !pf_ok(pool->context))
        return;
    double top = (double)pf_first_held_row(field->space) - (double)pf_all_rows(field->space) / 2;
    for (int64_t x = 0; x < image.columns; x++)
        along_row[x] = exp(slope_x * ((double)x - (double)image.columns / 2));
    for (int64_t row = 0; row < image.planes * image.rows; row++) {
        double factor = exp(slope_y * (top + (double)(row % image.rows)));
        pf_complex *pixels = image.data + row * image.columns;
        for (int64_t x = 0; x < image.columns; x++)
            pixels[x] = pf_scale((float)(factor * along_row[x]), pixels[x]);
    }
    pf_upload_field(field, image.data);
}

void pf_remove_flux_trend(pf_problem *problem, const pf_likelihood *likelihood) {
    pf_forward *model = problem->models;
    pf_field *object = &model->unknowns[PF_OBJECT]->value;
    if (problem->model_count > 1 || object->space->is_sliced || model->view.variation.planes)
        return;
    pf_pool pool = {.context = problem->comm->context};
    pf_affine_move trend = fit_trend(model, likelihood, &pool);
    double slope_y = trend.of[0].of[0] / model->geometry.side;
    double slope_x = trend.of[1].of[0] / model->geometry.side;
    pf_halo_update(object);
    tilt_modulus(&pool, object, slope_y, slope_x);
    tilt_modulus(&pool, &model->unknowns[PF_PROBE]->value, -slope_y, -slope_x);
    model->waves_are_current = false;
    pf_pool_clear(&pool);
}

#include "engines/verdict.h"

#include "base/text.h"
#include "core/analysis/excess_noise.h"
#include "core/analysis/near_field_signs.h"
#include "engines/likelihood.h"

/* Up to this ratio, it does not matter whether the frames are noisier than photon counts. */
#define NEAR_THE_NOISE 1.25

static double excess_noise_of(const pf_forward *model) {
    double *excess = &model->data->statistics.excess_noise;
    if (*excess == 0) {
        pf_pool pool = {.context = model->problem->comm->context};
        pf_frame_sample sample = pf_sample_middle_frames(model->data, &pool);
        *excess = pf_excess_noise(model->problem->comm, &sample);
        pf_pool_clear(&pool);
    }
    return *excess;
}

void pf_measure_fits(const pf_engine *engine, pf_fit *fits) {
    pf_problem *problem = engine->problem;
    pf_likelihood likelihood = pf_plain_likelihood(engine, PF_ML_ANSCOMBE);
    likelihood.floating = engine->config->ml.floating_intensities;
    pf_cost(problem, &likelihood);
    PF_EACH_MODEL (model, problem) {
        pf_fit *fit = &fits[model->index];
        *fit = (pf_fit){model->totals[likelihood.floating ? PF_SUM_COST : PF_SUM_MISFIT],
                        model->data->statistics.counting_noise,
                        model->data->statistics.nonzero_pixels};
        if (pf_misfit_to_noise(*fit) > NEAR_THE_NOISE && !model->geometry.near_field)
            fit->noise *= excess_noise_of(model);
    }
}

/* What the job has left unfitted, the most harmful first. */
static const char *likely_causes(pf_pool *pool, const pf_engine *engine, const pf_forward *model) {
    const pf_engine_config *config = engine->config;
    pf_text text = {.pool = pool};
    if (engine->iterations < 50)
        pf_append(&text, "too few iterations; ");
    bool is_sliced = model->unknowns[PF_OBJECT]->space.is_sliced;
    if (is_sliced)
        pf_append(&text, "too few slices, a wrong thickness, or light that misses the detector; ");
    pf_append(&text, "a wrong orientation, distance or starting probe (see `ptyforge orient`); ");
    if (!(engine->problem->arrangement.max_shift_m > 0))
        pf_append(&text, model->placement.subpixel ? "errors in the positions; "
                                                   : "rounded or wrong positions; ");
    if (model->view.probe_modes == 1)
        pf_append(&text, "partial coherence, which needs more probe modes; ");
    if (!config->ml.floating_intensities)
        pf_append(&text, "a changing flux; ");
    if (!config->ml.background)
        pf_append(&text, "a background; ");
    pf_append(&text, "bad pixels; ");
    if (!is_sliced)
        pf_append(&text, "a thick sample (see `slices`); ");
    if (!model->view.variation.planes)
        pf_append(&text, "a changing probe (see `varying_probe`); ");
    pf_append(&text, "a changing sample");
    return pf_string(&text);
}

static void warn(const pf_engine *engine, const pf_forward *model, double ratio) {
    pf_pool pool = {.context = engine->problem->comm->context};
    pf_log(pool.context, PF_LOG_WARNING,
           "%s: the misfit is %.3g times the noise, so the image may be wrong. The likeliest "
           "causes: %s",
           pf_label_of(model), ratio, likely_causes(&pool, engine, model));
    if (!model->geometry.near_field) {
        pf_frame_sample sample = pf_sample_middle_frames(model->data, &pool);
        const char *evidence = pf_near_field_evidence(&pool, &sample, model->geometry.pixel_m);
        if (evidence)
            pf_warn_of_near_field(pool.context, pf_label_of(model), evidence);
    }
    pf_pool_clear(&pool);
}

void pf_give_verdict(const pf_engine *engine, const pf_fit *fits) {
    const pf_context *context = engine->problem->comm->context;
    if (!pf_ok(context) || context->log_level < PF_LOG_WARNING)
        return;
    PF_EACH_MODEL (model, engine->problem) {
        pf_fit fit = fits[model->index];
        double excess = fit.noise / model->data->statistics.counting_noise;
        if (excess > 1)
            pf_log(context, PF_LOG_NOTICE,
                   "%s: the frames have %.3g times the variance of photon counts, which is allowed "
                   "for",
                   pf_label_of(model), excess);
        pf_log(context, PF_LOG_NOTICE, "%s: quality.misfit_to_noise is %.3g", pf_label_of(model),
               pf_misfit_to_noise(fit));
        if (pf_misfit_to_noise(fit) > PF_FAR_FROM_THE_NOISE)
            warn(engine, model, pf_misfit_to_noise(fit));
    }
}

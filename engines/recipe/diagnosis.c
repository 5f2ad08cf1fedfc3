#include "engines/recipe/diagnosis.h"

#include "core/analysis/score_tests.h"
#include "core/model/pipeline_shape.h"
#include "engines/likelihood.h"

/* A gain is real if it is this many times what its parameters would gain from noise. */
#define OVER_CHANCE 3.0
/* It is worth the time if it is this share of the misfit. Where noise swamps the misfit, the size
 * of the change decides instead. */
#define MIN_SHARE 0.005
/* The object's finest detail has taken up most of a background, so one step shows a tenth of it at
 * best. This share is of the misfit beyond the noise, as a low dose leaves little else. */
#define MIN_BACKGROUND_SHARE 0.001
#define MIN_MOVE 0.05 /* pixels */
/* The object and the probe have adapted to a wrong scale, so one step shows a hundredth of it. A
 * right scan shows up to 0.004, as a stretched object is a little easier to fit. */
#define MIN_COMMON_MOVE 0.005
#define MIN_FLUX_CHANGE 0.01 /* of the intensity */
/* Bad pixels are few. If more than this share stand out, it is the model that is wrong. */
#define MAX_BAD_SHARE 0.02

typedef struct {
    pf_pool *pool;
    pf_fit fit; /* of the frames that were scored */
    pf_diagnosis *diagnosis;
} examination;

/* `what` describes the change. Of several scans, the one that gains most is told of. */
static void note(const examination *of, pf_amendment amendment, pf_score score, bool is_large,
                 const char *what) {
    pf_finding *finding = &of->diagnosis->of[amendment];
    double chance = score.parameters * pf_misfit_of_a_pixel(of->fit);
    double share = score.gain / of->fit.misfit;
    bool supported = score.gain > OVER_CHANCE * chance && (share > MIN_SHARE || is_large);
    finding->parameters += score.parameters;
    if (finding->evidence &&
        (supported == finding->supported ? share <= finding->share : !supported))
        return;
    finding->supported = supported;
    finding->share = share;
    finding->evidence =
        pf_format(of->pool, "%s would remove %.2g %% of the misfit, where chance gives %.2g %%",
                  what, 100 * share, 100 * chance / of->fit.misfit);
}

/* Lists them as (scan, row, column) of the prepared frame. */
static void list_bad_pixels(const examination *of, const pf_forward *model,
                            const pf_pixel_scores *scores) {
    int64_t side = model->data->preprocessing.side, origin = pf_rolled_pixel(model->data, 0);
    for (int64_t i = 0; i < (int64_t)scores->mask.size; i++) {
        int64_t pixel = scores->bad_pixels[i];
        int64_t numbers[] = {model->index, pf_wrap(pixel / side - origin / side, side),
                             pf_wrap(pixel - origin, side)};
        for (int j = 0; j < PF_COUNT(numbers); j++)
            pf_put_number(of->pool, of->diagnosis->bad_pixels, NULL, PF_INTEGER,
                          (double)numbers[j]);
    }
}

static void examine_pixels(const examination *of, pf_forward *model,
                           const pf_likelihood *likelihood, unsigned wanted) {
    pf_pool scratch = {.context = of->pool->context};
    bool had_background = model->pipeline.spec.background;
    pf_shape_pipeline(model, model->pipeline.device, true);
    pf_pixel_scores scores = pf_score_pixels(model, likelihood, &scratch);
    pf_shape_pipeline(model, model->pipeline.device, had_background);
    if (wanted & 1U << PF_FITS_BACKGROUND)
        note(of, PF_FITS_BACKGROUND, scores.background,
             scores.background.gain > MIN_BACKGROUND_SHARE * (of->fit.misfit - of->fit.noise),
             pf_format(of->pool, "adding %.2g photons to a pixel", scores.background.size));
    /* Either fills the minima of the frames. But missing modes spoil the brightest pixels most,
     * where a background hardly shows; if it does, the model is too bright there, so as to scatter
     * more. */
    of->diagnosis->suggests_modes |=
        scores.bright_misfit > pf_misfit_of_a_pixel(of->fit) && scores.bright_pixels_lack_light;
    if (wanted & 1U << PF_MASKS_PIXELS && scores.mask.size > 0 &&
        scores.mask.size <= MAX_BAD_SHARE * (double)model->data->area) {
        list_bad_pixels(of, model, &scores);
        note(of, PF_MASKS_PIXELS, scores.mask, true,
             pf_format(of->pool, "leaving out %.0f that fit far worse than their neighbours",
                       scores.mask.size));
    }
    pf_pool_clear(&scratch);
}

void pf_diagnose(const pf_engine *engine, const pf_fit *fits, unsigned wanted, pf_pool *pool,
                 pf_diagnosis *diagnosis) {
    pf_problem *problem = engine->problem;
    pf_likelihood likelihood = pf_likelihood_of(engine);
    examination whole = {pool, .diagnosis = diagnosis};
    PF_EACH_MODEL (model, problem) {
        whole.fit = pf_sum_of_fits(whole.fit, fits[model->index]);
        if (wanted & (1U << PF_FITS_BACKGROUND | 1U << PF_MASKS_PIXELS))
            examine_pixels(&(examination){pool, fits[model->index], diagnosis}, model, &likelihood,
                           wanted);
    }
    if (wanted & 1U << PF_REFINES_POSITIONS) {
        pf_score score = pf_score_positions(problem, &likelihood);
        note(&whole, PF_REFINES_POSITIONS, score, score.size > MIN_MOVE,
             pf_format(pool, "moving the frames by %.2g pixels rms", score.size));
        score = pf_score_scan_shape(problem);
        note(&whole, PF_REFINES_POSITIONS, score, score.size > MIN_COMMON_MOVE,
             pf_format(pool, "changing the scan's scale, rotation and shear by %.2g pixels rms",
                       score.size));
    }
    if (wanted & 1U << PF_FITS_FLUX) {
        pf_score score = pf_score_fluxes(problem, &likelihood);
        note(&whole, PF_FITS_FLUX, score, score.size > MIN_FLUX_CHANGE,
             pf_format(pool, "scaling the frames by %.2g %% rms", 100 * score.size));
    }
}

#include "engines/recipe/priors.h"

#include "core/analysis/grid_pattern.h"
#include "core/analysis/roughness.h"
#include "engines/likelihood.h"
#include "params/json.h"
#include "params/recipe.h"

/* Removing the pattern also removes the sample's own detail at those periods. So it must be this
 * many times as strong as that, and strong enough to see. */
#define OVER_CHANCE 1.5
#define MIN_PATTERN 0.002
/* From this share of what the counts tell, the prior shows in the scanned area too. */
#define TELLING_SHARE 0.1
/* Each of two pixels has a relative variance of a little over 1 / dose. */
#define NOISE_OF_DIFFERENCES 2.5
/* However much of the roughness noise explains, this share of it is put down to the sample. */
#define MIN_SIGNAL 0.08
#define MIN_ROUGHNESS 1e-4 /* of the object's intensity */

static bool has_grid_pattern(const pf_problem *problem) {
    pf_grid_pattern pattern = pf_measure_grid_pattern(problem);
    bool found = pattern.rms > fmax(OVER_CHANCE * pattern.rms_by_chance, MIN_PATTERN);
    if (pattern.is_raster)
        pf_log(problem->comm->context, found ? PF_LOG_NOTICE : PF_LOG_INFO,
               "recipe: %sremoving the raster's grid pattern, as %s has one of %.2g rad rms, where "
               "chance gives %.2g",
               found ? "" : "not ", pf_label_of(problem->models), pattern.rms,
               pattern.rms_by_chance);
    return found;
}

/* The sample's own part of the differences, as a share of its intensity. What is taken off must
 * look like noise, which is the same two pixels apart, and must be no more than the dose explains.
 */
static double variance_of_sample(pf_roughness found, double dose) {
    double all = found.differences / found.intensity;
    double growing = fmin((found.far_differences / found.intensity - all) / 3, all);
    return fmax(fmax(growing, all - NOISE_OF_DIFFERENCES / dose),
                fmax(MIN_SIGNAL * all, MIN_ROUGHNESS));
}

/* The prior is that the differences between neighbouring pixels are Gaussian, with the variance s²
 * that they have now, less what noise explains. In the units of Anscombe's cost, that adds
 * ‖DO‖² / 4s².
 *
 * It acts only where the dose is low. That is all of some scans, and the rim of every scan, where
 * the last engine would otherwise spend most of its time on fitting noise. */
static double amplitude_for(const pf_unknown *object) {
    pf_roughness found = pf_measure_roughness(object);
    double dose = object->totals.dose, variance = variance_of_sample(found, dose);
    double share = 1 / (variance * dose);
    if (!isfinite(share))
        return 0;
    pf_log(object->space.comm->context, share > TELLING_SHARE ? PF_LOG_NOTICE : PF_LOG_INFO,
           "recipe: regularising the object, as %s has %.3g photons for each of its pixels, and "
           "its smoothness tells %.2g %% as much as they do",
           pf_label_of(object->owner), dose, 100 * share);
    return 1 / (4 * variance * found.intensity * pf_del2_unit(object));
}

/* One amplitude serves all objects, so it is the least that any of them calls for. Frames that
 * fit better than counts could have less noise, and need less of it. */
static void regularise(const pf_experiment *experiment, double misfit, pf_value *engines) {
    double amplitude = INFINITY;
    for (int i = 0; i < experiment->problem_count; i++)
        PF_EACH_UNKNOWN (object, &experiment->problems[i], PF_OBJECTS)
            amplitude = fmin(amplitude, amplitude_for(object));
    amplitude *= fmin(misfit, 1);
    if (!(amplitude > 0 && isfinite(amplitude)))
        return;
    pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "reg_del2", "true");
    pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "hold_probe_power", "true");
    pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "reg_del2_amplitude",
                      pf_json_number(amplitude, 3).text);
}

/* A thin sample takes hardly any electrons away. Their frames have few counts in a pixel, which
 * biases the Gaussian model even where the fit is far from the noise. */
static void suit_electrons(const pf_experiment *experiment, pf_value *engines) {
    for (int i = 0; i < experiment->scan_count; i++)
        if (!experiment->datasets[i].source->settings.electrons)
            return;
    pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "ML_type", "anscombe");
    pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "normalize_object", "true");
}

static void warn_of_scant_dose(const pf_experiment *experiment) {
    for (int i = 0; i < experiment->problem_count; i++)
        PF_EACH_UNKNOWN (object, &experiment->problems[i], PF_OBJECTS)
            if (object->totals.dose < PF_SCANT_DOSE)
                pf_log(
                    experiment->comm->context, PF_LOG_WARNING,
                    "%s: with %.3g counts for each pixel of the object, much of the image is "
                    "noise, and a wrong one would fit as well; `ptyforge frc` shows what is real",
                    pf_label_of(object->owner), object->totals.dose);
}

void pf_choose_priors(const pf_experiment *experiment, double misfit, pf_value *engines) {
    const pf_recipe_config *keys = &experiment->config->recipe;
    bool removes = keys->grid_pattern == true;
    for (int i = 0; keys->grid_pattern == PF_UNSET && i < experiment->problem_count; i++)
        removes |= has_grid_pattern(&experiment->problems[i]);
    if (removes)
        pf_set_engine_key(experiment->pool, engines, PF_LAST_STAGE, "remove_grid_pattern", "true");
    if (keys->regularization != false)
        regularise(experiment, misfit, engines);
    suit_electrons(experiment, engines);
    warn_of_scant_dose(experiment);
}

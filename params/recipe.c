#include "params/recipe.h"

#include "base/maths.h"
#include "params/json.h"

#include <string.h>

/* Frames start to move once there is an object for them to go by. Sharp edges make the cost more
 * curved than Newton's steps assume, so those are short. */
#define REFINEMENT                                                                                 \
    "{\"method\": \"Gradient\", \"start\": %d, \"affine_iterations\": 5, \"step\": 0.3}"
enum { SETTLING_ITERATIONS = 10, MAX_ADDED_MODES = 4, MAX_MODES = 8 };

int64_t pf_amendment_setting(const pf_recipe_config *recipe, pf_amendment amendment) {
    const int64_t settings[PF_AMENDMENTS] = {
        [PF_REFINES_POSITIONS] = recipe->positions,
        [PF_FITS_FLUX] = recipe->flux,
        [PF_FITS_BACKGROUND] = recipe->background,
        [PF_MASKS_PIXELS] = recipe->mask,
        [PF_ADDS_MODES] = recipe->probe_modes == PF_UNSET ? PF_UNSET : recipe->probe_modes > 1,
    };
    return settings[amendment];
}

void pf_set_engine_key(pf_pool *pool, pf_value *engines, const char *label, const char *key,
                       const char *json) {
    pf_config_set(pool, engines, pf_format(pool, "%s.%s", label, key), json);
}

void pf_switch_amendment(pf_pool *pool, pf_value *engines, const char *label,
                         pf_amendment amendment, bool on) {
    if (amendment == PF_REFINES_POSITIONS) {
        int start = strcmp(label, PF_FIRST_STAGE) == 0 ? SETTLING_ITERATIONS : 0;
        pf_set_engine_key(pool, engines, label, "position_refinement",
                          on ? pf_format(pool, REFINEMENT, start) : "false");
        return;
    }
    const char *key = amendment == PF_FITS_FLUX ? "floating_intensities" : "background";
    pf_set_engine_key(pool, engines, label, key, on ? "true" : "false");
    pf_set_engine_key(pool, engines, PF_LAST_STAGE, key, on ? "true" : "false");
    if (amendment == PF_FITS_FLUX)
        pf_set_engine_key(pool, engines, PF_LAST_STAGE, "remove_flux_trend", on ? "true" : "false");
}

/* The two engines keep their shares of the iterations. */
static void bound_iterations(pf_pool *pool, pf_value *engines, int64_t bound) {
    pf_value *first = pf_member(pf_member(engines, PF_FIRST_STAGE), "numiter");
    pf_value *last = pf_member(pf_member(engines, PF_LAST_STAGE), "numiter");
    if (!first || !last)
        return;
    last->number = fmax(floor((double)bound * last->number / (first->number + last->number)), 1);
    first->number = (double)bound - last->number;
}

pf_value *pf_recipe_engines(pf_pool *pool, const pf_recipe_config *recipe) {
    pf_value *engines = pf_json_try(pool, pf_default_recipe);
    if (!engines)
        return NULL;
    if (recipe->max_iterations != PF_UNSET)
        bound_iterations(pool, engines, recipe->max_iterations);
    for (pf_amendment amendment = 0; amendment <= PF_FITS_BACKGROUND; amendment++)
        if (pf_amendment_setting(recipe, amendment) == true)
            pf_switch_amendment(pool, engines, PF_FIRST_STAGE, amendment, true);
    if (recipe->probe_modes > 1)
        pf_set_engine_key(pool, engines, PF_FIRST_STAGE, "probe_modes",
                          pf_format(pool, "%lld", (long long)recipe->probe_modes));
    return engines;
}

int64_t pf_recipe_max_modes(const pf_config *config) {
    int64_t given = 0;
    for (int64_t i = 0; i < config->scans.count; i++) {
        const pf_scan_config *scan = pf_scan_config_at(config, i);
        given = PF_MAX(given, scan->coherence.probe_modes);
    }
    bool is_open = config->recipe.acts && config->recipe.probe_modes == PF_UNSET;
    return is_open && given < MAX_MODES ? PF_MIN(given + MAX_ADDED_MODES, MAX_MODES) : 0;
}

/* They are validated as the engines of a config that has nothing else to check. */
void pf_replace_engines(pf_pool *pool, pf_config *config, const pf_value *engines) {
    pf_value *tree =
        pf_json_try(pool, "{\"scans\": {\"any\": {\"data\": {\"name\": \"Arrays\"}}}}");
    pf_put_copy(pool, tree, "engines", engines);
    const pf_config *named = pf_ok(pool->context) ? pf_config_read(pool, tree, NULL) : NULL;
    if (!named)
        return;
    config->engines = named->engines;
    pf_set_member(pool, config->resolved, "engines", pf_member(named->resolved, "engines"));
    pf_set_member(pool, config->ptypy_resolved, "engines",
                  pf_member(named->ptypy_resolved, "engines"));
}

const pf_config *pf_amendable_copy(pf_pool *pool, const pf_config *config) {
    pf_config *copy = PF_NEW(pool, pf_config, 1);
    if (!copy)
        return config;
    *copy = *config;
    copy->resolved = pf_put_copy(pool, NULL, NULL, config->resolved);
    copy->ptypy_resolved = pf_put_copy(pool, NULL, NULL, config->ptypy_resolved);
    return pf_ok(pool->context) ? copy : config;
}

#include "engines/recipe/stages.h"

#include "core/model/probe_modes.h"
#include "engines/recipe/priors.h"

#include <string.h>

/* By so much, the misfit over the noise must exceed what a right model would leave. The pixels are
 * looked at above the first, modes are tried above the second, and a stage is cut short above the
 * third. */
#define SUSPECT_EXCESS 0.015
#define CLEAR_EXCESS 0.03
#define LARGE_EXCESS 0.12
/* One fault leaves traces of all the others. So what would gain less than this share of the most
 * waits for the next review. */
#define MINOR 0.2
/* A stage must remove this many times what its new parameters remove by chance. */
#define OVER_CHANCE 2.0
/* Modes and a background can take up a little of any fault, and slow every iteration. So they must
 * remove the first share of the misfit, or the second of its excess. */
#define SHARE_OF_MISFIT 0.05
#define SHARE_OF_EXCESS 0.3
/* More modes are tried only while the weakest has this share of the power. */
#define STRONG_MODE 0.02
/* A stage is persistent only below this misfit over the noise. Where the model falls further short,
 * the minibatches disagree, and more momentum would pile that up. */
#define NEARLY_RIGHT 2.0
/* Below this progress, a stage has shown what it can do. */
#define CRAWLING 0.015
enum { MODES_AT_ONCE = 2, MIN_STAGE = 10, REVIEW_INTERVAL = 10, SCANT_DOSE_INTERVAL = 3 };

static const char *const names[PF_AMENDMENTS] = {
    [PF_REFINES_POSITIONS] = "refining the positions",
    [PF_FITS_FLUX] = "fitting each frame's flux",
    [PF_FITS_BACKGROUND] = "fitting a background",
    [PF_MASKS_PIXELS] = "masking pixels",
    [PF_ADDS_MODES] = "adding probe modes",
};

void pf_open_recipe(pf_recipe *recipe, const pf_experiment *experiment) {
    const pf_recipe_config *keys = &experiment->config->recipe;
    *recipe = (pf_recipe){keys->acts ? pf_recipe_engines(experiment->pool, keys) : NULL};
    for (pf_amendment amendment = 0; amendment <= PF_FITS_BACKGROUND; amendment++)
        recipe->memory.made |= (pf_amendment_setting(keys, amendment) == true) << amendment;
    recipe->memory.made |= (keys->probe_modes > 1) << PF_ADDS_MODES;
}

typedef struct {
    pf_recipe *recipe;
    const pf_stage *stage;
    pf_pool *pool; /* lasts as long as the engines do */
    pf_fit total;  /* of all scans */
    double worst;  /* the misfit over the noise, of the scan that fits least */
    double excess; /* the most by which a scan's exceeds what a right model would leave */
    pf_diagnosis diagnosis;
    int64_t adopted, dropped; /* sets of amendments, for the next stage */
    int64_t modes;            /* for that stage, if they are among the adopted */
} review;

static void tell(const review *of, pf_log_level level, const char *verb, pf_amendment amendment,
                 const char *evidence) {
    pf_log(of->pool->context, level, "recipe: %s%s, as %s", verb, names[amendment], evidence);
}

/* Each free parameter takes up about one pixel's noise. Of the object's real and imaginary parts,
 * only about one for each scanned pixel has by the time that LSQML stalls. */
static double misfit_of_a_right_model(const pf_forward *model, pf_fit fit) {
    const pf_geometry *geometry = &model->geometry;
    return fmax(1 - (double)(geometry->span[0] * geometry->span[1]) / fit.pixels, 0.9);
}

static void measure(review *of) {
    const pf_stage *stage = of->stage;
    if (of->total.pixels > 0) /* it has been measured already */
        return;
    for (int i = 0; i < stage->experiment->problem_count; i++)
        pf_measure_fits(&stage->engines[i], stage->fits);
    for (int i = 0; i < stage->experiment->scan_count; i++) {
        of->total = pf_sum_of_fits(of->total, stage->fits[i]);
        of->worst = fmax(of->worst, pf_misfit_to_noise(stage->fits[i]));
        of->excess = fmax(
            of->excess, pf_misfit_to_noise(stage->fits[i]) -
                            misfit_of_a_right_model(&stage->experiment->models[i], stage->fits[i]));
    }
}

/* Keeps what the stage has brought only if the misfit has fallen by more than it would anyway. */
static void judge_trial(review *of) {
    const pf_recipe_memory *memory = &of->recipe->memory;
    double before = memory->earlier_misfit, gain = before - of->total.misfit;
    double needed = OVER_CHANCE * memory->parameters * pf_misfit_of_a_pixel(of->total);
    if (memory->on_trial & (1 << PF_ADDS_MODES | 1 << PF_FITS_BACKGROUND))
        needed = fmax(needed, fmin(SHARE_OF_MISFIT * before,
                                   SHARE_OF_EXCESS * (gain + of->excess * of->total.noise)));
    of->dropped = gain > needed ? 0 : memory->on_trial;
    if (of->dropped) /* the gain is lost again */
        of->excess += fmax(gain, 0) / of->total.noise;
    for (pf_amendment amendment = 0; amendment < PF_AMENDMENTS; amendment++)
        if (memory->on_trial & 1 << amendment)
            tell(of, PF_LOG_NOTICE, of->dropped ? "giving up " : "keeping to ", amendment,
                 pf_format(of->pool,
                           "the misfit has fallen by %.3g %%, where %.2g %% was needed; it is now "
                           "%.3g times the noise",
                           100 * gain / before, 100 * needed / before,
                           pf_misfit_to_noise(of->total)));
}

static unsigned open_questions(const review *of) {
    const pf_config *config = of->stage->experiment->config;
    const pf_recipe_memory *memory = &of->recipe->memory;
    unsigned open = 0;
    for (pf_amendment amendment = 0; amendment < PF_ADDS_MODES; amendment++) {
        int64_t setting = pf_amendment_setting(&config->recipe, amendment);
        bool is_dear = amendment == PF_FITS_BACKGROUND || amendment == PF_MASKS_PIXELS;
        if (setting == true || (setting == PF_UNSET && (!is_dear || of->excess > SUSPECT_EXCESS)))
            open |= 1U << amendment;
    }
    for (int64_t i = 0; i < config->scans.count; i++)
        if (pf_scan_config_at(config, i)->varying_probe.intensity) /* which is the flux already */
            open &= ~(1U << PF_FITS_FLUX);
    return open & ~(unsigned)(memory->made | memory->dropped);
}

/* The modes to try next; 0 if there is no call for more. */
static int64_t next_modes(const review *of) {
    const pf_experiment *experiment = of->stage->experiment;
    int64_t modes = 0, most = pf_recipe_max_modes(experiment->config);
    bool may_need_more = false;
    if (!(of->excess > CLEAR_EXCESS) || !most ||
        (of->recipe->memory.dropped | of->dropped) & 1 << PF_ADDS_MODES)
        return 0;
    for (int i = 0; i < experiment->problem_count; i++)
        PF_EACH_UNKNOWN (probe, &experiment->problems[i], PF_PROBES) {
            modes = PF_MAX(modes, probe->space.planes);
            may_need_more |= pf_weakest_mode_share(probe) > STRONG_MODE;
        }
    return may_need_more && modes < most ? PF_MIN(modes + MODES_AT_ONCE, most) : 0;
}

static bool has_settled(const pf_stage *stage) {
    return stage->has_ended || stage->progress < CRAWLING;
}

static void adopt_findings(review *of) {
    const pf_stage *stage = of->stage;
    pf_finding *findings = of->diagnosis.of;
    of->diagnosis.bad_pixels = pf_put(of->pool, NULL, NULL, PF_LIST);
    for (int i = 0; i < stage->experiment->problem_count; i++)
        pf_diagnose(&stage->engines[i], stage->fits, open_questions(of), of->pool, &of->diagnosis);
    pf_finding *background = &findings[PF_FITS_BACKGROUND];
    if (background->supported && of->diagnosis.suggests_modes && next_modes(of)) {
        background->supported = false;
        background->evidence = "the brightest pixels fit worst, which points to missing modes";
    }
    double most = 0;
    for (pf_amendment amendment = 0; amendment < PF_ADDS_MODES; amendment++)
        most = fmax(most, findings[amendment].supported ? findings[amendment].share : 0);
    for (pf_amendment amendment = 0; amendment < PF_ADDS_MODES; amendment++) {
        const pf_finding *found = &findings[amendment];
        /* A background gains far more than its test shows, and must be tried before modes are. */
        bool is_overdue = amendment == PF_FITS_BACKGROUND ? has_settled(stage) : stage->has_ended;
        double least = fmax(MINOR * most, is_overdue ? 0 : stage->progress);
        bool adopts = found->supported && found->share >= least;
        of->adopted |= adopts << amendment;
        if (found->evidence)
            tell(of, adopts ? PF_LOG_NOTICE : PF_LOG_INFO, adopts ? "" : "not ", amendment,
                 found->evidence);
    }
}

/* No test tells beforehand whether modes would help, so they are tried once all else has been. */
static void adopt_modes(review *of, int64_t wanted) {
    const pf_experiment *experiment = of->stage->experiment;
    int64_t *earlier = &of->recipe->memory.earlier_modes;
    *earlier = 0;
    for (int i = 0; i < experiment->scan_count; i++)
        *earlier = PF_MAX(*earlier, experiment->models[i].view.probe_modes);
    of->modes = wanted;
    of->diagnosis.of[PF_ADDS_MODES].parameters =
        (double)((wanted - *earlier) * experiment->datasets->area);
    of->adopted |= 1 << PF_ADDS_MODES;
    tell(of, PF_LOG_NOTICE, "", PF_ADDS_MODES,
         pf_format(of->pool,
                   "nothing else explains a misfit of %.3g times the noise, where a right model "
                   "would leave %.3g; trying %lld",
                   of->worst, of->worst - of->excess, (long long)wanted));
}

static void choose_amendments(review *of) {
    adopt_findings(of);
    int64_t modes = !of->adopted && has_settled(of->stage) ? next_modes(of) : 0;
    if (modes)
        adopt_modes(of, modes);
}

static int64_t iterations_left(const pf_stage *stage) {
    return stage->engines->config->numiter - stage->iteration;
}

/* The engine with that label gets the iterations that the present stage has not used. So their sum,
 * which names the result, stays the same. */
static void hand_on_iterations(const review *of, const char *label) {
    pf_value *engines = of->recipe->engines;
    pf_value *from = pf_member(pf_member(engines, of->stage->engines->config->is.label), "numiter");
    pf_value *to = pf_member(pf_member(engines, label), "numiter");
    if (!from || !to)
        return;
    to->number += (double)iterations_left(of->stage);
    from->number = (double)of->stage->iteration;
}

/* The new stage is a copy of the present one. */
static const char *begin_stage(const review *of) {
    pf_pool *pool = of->pool;
    pf_value *engines = of->recipe->engines;
    const char *present = of->stage->engines->config->is.label;
    const char *label = pf_format(pool, PF_FIRST_STAGE "%c", (int)('a' + engines->count - 2));
    pf_value *block = pf_put(pool, engines, label, PF_TREE);
    PF_EACH (key, pf_member(engines, present))
        if (strcmp(key->name, "mask_pixels") != 0)
            pf_put_copy(pool, block, key->name, key);
    pf_set_engine_key(pool, engines, label, "numiter", "0");
    hand_on_iterations(of, label);
    if (of->stage->engines->config->refines) {
        pf_set_engine_key(pool, engines, label, "position_refinement.start", "0");
        pf_set_engine_key(pool, engines, label, "position_refinement.affine_iterations", "0");
    }
    return label;
}

static void write_amendments(const review *of, const char *label) {
    pf_value *engines = of->recipe->engines;
    pf_recipe_memory *memory = &of->recipe->memory;
    for (pf_amendment amendment = 0; amendment <= PF_FITS_BACKGROUND; amendment++)
        if ((of->adopted | of->dropped) & 1 << amendment)
            pf_switch_amendment(of->pool, engines, label, amendment, of->adopted & 1 << amendment);
    if (of->adopted & 1 << PF_MASKS_PIXELS)
        pf_put_copy(of->pool, pf_member(engines, label), "mask_pixels", of->diagnosis.bad_pixels);
    if ((of->adopted | of->dropped) & 1 << PF_ADDS_MODES)
        pf_set_engine_key(of->pool, engines, label, "probe_modes",
                          pf_format(of->pool, "%lld",
                                    (long long)(of->modes ? of->modes : memory->earlier_modes)));
}

/* The object can mimic much of what positions or further modes explain, and gives that up only
 * slowly. The slowest move is a stretch of the whole scan, which the probe's defocus nearly makes
 * up for. So such a stage gets more momentum, longer steps and a later end. */
static bool calls_for_persistence(const review *of) {
    int64_t in_force = (of->recipe->memory.made | of->adopted) & ~of->dropped;
    return in_force & (1 << PF_REFINES_POSITIONS | 1 << PF_ADDS_MODES) && of->worst < NEARLY_RIGHT;
}

static void make_persistent(const review *of, const char *label) {
    static const char *const keys[][2] = {
        {"momentum", "0.98"},
        {"step_half_life", "300"},
        {"stop_tolerance", "0.0025"},
        {"position_refinement.step", "null"},
        {"position_refinement.affine_momentum", "0.96"},
        {"position_refinement.stop_speed", "0.0008"},
    };
    pf_value *engines = of->recipe->engines;
    bool refines = pf_member(pf_member(pf_member(engines, label), "position_refinement"), "method");
    for (int i = 0; i < PF_COUNT(keys); i++)
        if (refines || !strchr(keys[i][0], '.'))
            pf_set_engine_key(of->pool, engines, label, keys[i][0], keys[i][1]);
    of->recipe->memory.is_persistent = true;
}

/* Masked pixels cannot be brought back, and others may show later. So masking is never on trial. */
static void remember(const review *of) {
    pf_recipe_memory *memory = &of->recipe->memory;
    memory->on_trial = of->adopted & ~(1 << PF_MASKS_PIXELS);
    memory->made = (memory->made | memory->on_trial) & ~of->dropped;
    memory->dropped |= of->dropped;
    /* What is given up takes its gain with it. */
    memory->earlier_misfit = fmax(of->total.misfit, of->dropped ? memory->earlier_misfit : 0);
    memory->parameters = 0;
    for (pf_amendment amendment = 0; amendment < PF_AMENDMENTS; amendment++)
        if (of->adopted & 1 << amendment)
            memory->parameters += of->diagnosis.of[amendment].parameters;
}

static bool is_due_early(const pf_recipe *recipe, const pf_stage *stage) {
    /* What is on trial gets time to show its worth, and so do frames that are being moved. */
    bool is_patient = recipe->memory.on_trial || stage->engines->config->refines;
    return stage->iteration % REVIEW_INTERVAL == 0 &&
           stage->progress < (is_patient ? CRAWLING : PF_SLOW_PROGRESS);
}

/* A probe that follows from the aperture needs few iterations. With a scant dose, it is best to
 * regularise as soon as the misfit is down to the noise. */
static bool has_reached_scant_noise(review *of) {
    const pf_experiment *experiment = of->stage->experiment;
    bool is_due = of->stage->iteration % SCANT_DOSE_INTERVAL == 0 &&
                  experiment->config->recipe.regularization != false;
    for (int i = 0; is_due && i < experiment->scan_count; i++) {
        const pf_forward *model = &experiment->models[i];
        is_due = model->data->source->settings.semi_angle > 0 &&
                 model->unknowns[PF_OBJECT]->totals.dose < PF_SCANT_DOSE;
    }
    if (is_due)
        measure(of);
    return is_due && of->worst < 1;
}

static void warn_of_moving_scan(const review *of) {
    pf_log(of->pool->context, PF_LOG_WARNING,
           "the scan's scale or shear was still changing when the iterations ran out, so the image "
           "may be distorted, which hardly shows in the misfit; raise recipe.max_iterations, or "
           "check the distance and the positions");
}

/* Returns whether the stage is at its end. */
static bool write_engines(const review *of, bool goes_on, bool ends) {
    const pf_stage *stage = of->stage;
    if (ends && !goes_on && stage->is_moving && !iterations_left(stage))
        warn_of_moving_scan(of);
    if (ends && !goes_on && !stage->has_ended)
        hand_on_iterations(of, PF_LAST_STAGE);
    const char *label = goes_on ? begin_stage(of) : PF_LAST_STAGE;
    write_amendments(of, label);
    if (goes_on && calls_for_persistence(of))
        make_persistent(of, label);
    remember(of);
    if (ends && !goes_on)
        pf_choose_priors(stage->experiment, of->worst, of->recipe->engines);
    if (ends)
        pf_replace_engines(of->pool, (pf_config *)stage->experiment->config, of->recipe->engines);
    return ends;
}

bool pf_review_stage(pf_recipe *recipe, const pf_stage *stage) {
    review of = {recipe, stage, stage->experiment->pool};
    bool has_room =
        iterations_left(stage) >= MIN_STAGE && recipe->engines->count < 2 + PF_MAX_ADDED_STAGES;
    if (has_reached_scant_noise(&of))
        return write_engines(&of, false, true);
    if (!stage->has_ended && !(has_room && is_due_early(recipe, stage)))
        return false;
    measure(&of);
    if (!stage->has_ended && !(of.excess > LARGE_EXCESS))
        return false;
    judge_trial(&of);
    /* Modes are the last resort, so giving them up calls for no stage of its own. */
    bool goes_back = of.dropped & ~(1 << PF_ADDS_MODES);
    if (has_room)
        choose_amendments(&of);
    if (!pf_check_all_ranks(stage->experiment->comm))
        return false;
    bool goes_further =
        stage->has_ended && !recipe->memory.is_persistent && calls_for_persistence(&of);
    bool goes_on = has_room && (of.adopted || goes_back || goes_further);
    return write_engines(&of, goes_on, stage->has_ended || goes_on || of.dropped);
}

bool pf_recipe_has_room(const pf_recipe *recipe, const pf_experiment *experiment) {
    const pf_requirements *planned = &experiment->requirements;
    bool fits = recipe->memory.earlier_modes <= planned->arrangement.probe_modes;
    for (int64_t i = 0; i < experiment->config->engines.count; i++) {
        const pf_engine_config *engine = pf_engine_config_at(experiment->config, i);
        fits &= (engine->kind == PF_LSQML || engine->kind == PF_ML) &&
                engine->probe_modes <= planned->arrangement.probe_modes &&
                (!engine->refines || planned->fits[PF_POSITIONS]) &&
                (!engine->ml.background || planned->fits[PF_BACKGROUND]);
    }
    return fits;
}

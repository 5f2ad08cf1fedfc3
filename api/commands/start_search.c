#include "api/commands/start_search.h"

#include "api/commands/ranking.h"
#include "core/analysis/near_field_signs.h"
#include "params/json.h"

enum { MIN_FRAMES = 16, SHORT_TRIAL = 10, LONG_TRIAL = 40 };
/* The fine search has so many distances, of which so many lie beyond the last step. */
enum { FINE_STEPS = 9, FINE_BEYOND = 2 };
#define FINE_RATIO 1.18
/* The orientation is right if some defocus leaves no more than this share of the worst one's
 * misfit.
 */
#define CLEAR_MINIMUM 0.25
/* Another start must leave no more than these shares of the first one's misfit. */
#define PROMISING 0.95
#define CLEARLY_BETTER 0.7
/* Misfits are counted from a little below the noise, which a small excerpt can get under. */
#define FLOOR 0.8

typedef struct {
    ptyforge *job;
    pf_pool *pool;
    pf_excerpt part;
    pf_start_request request;
    double steps_m[PF_DEFOCUS_STEPS];
    bool fits_flux;
} search;

typedef struct {
    int orientation; /* on top of the scan's own */
    double defocus_m;
    double misfit, worst; /* over the noise: at that defocus, and at the one that fits least */
} candidate;

static double try_start(const search *in, int orientation, double defocus_m, int iterations) {
    pf_value *tree = pf_json_try(in->pool, "{\"scans\": {\"scan\": {}}}");
    pf_value *scan = pf_member(pf_member(tree, "scans"), "scan");
    if (!scan)
        return INFINITY;
    pf_config_set(in->pool, tree, "device.type", in->job->config->device.type_text);
    pf_use_mean_frame_probe(in->pool, scan, in->part.model, defocus_m);
    if (in->part.model->geometry.near_field)
        pf_config_set(in->pool, scan, "propagation", "nearfield");
    double misfit =
        pf_run_trial(in->job, &in->part,
                     &(pf_trial){tree, orientation, .lenient = true, .lsqml_iterations = iterations,
                                 .fits_flux = in->fits_flux});
    pf_log(&in->job->context, PF_LOG_INFO,
           "orientation %d with a defocus of %.3g m gives a misfit of %.4g in %d iterations",
           pf_compose_orientations(in->part.model, orientation), defocus_m, misfit, iterations);
    return misfit;
}

static bool is_below(double misfit, double share, double other) {
    return misfit - FLOOR < share * (other - FLOOR) && misfit < other;
}

/* A wider probe lights more of the object, each of whose pixels can take up one count's noise. So
 * it fits a small excerpt better by about this factor, whether or not it is right. */
static double overfitting(const search *in, double defocus_m) {
    const pf_geometry *geometry = &in->part.model->geometry;
    if (!in->request.finds_defocus)
        return 1;
    double width =
        PF_WIDEST_STEP * geometry->side * fabs(defocus_m) / in->steps_m[PF_DEFOCUS_STEPS - 1];
    double span = pf_scan_step(geometry) * sqrt((double)in->part.frames);
    return 1 + pow(span + width, 2) / (double)PF_MAX(in->part.lit_pixels, 1);
}

static void consider(const search *in, candidate *best, double defocus_m) {
    double misfit = try_start(in, best->orientation, defocus_m, SHORT_TRIAL);
    best->worst = isfinite(misfit) ? fmax(best->worst, misfit) : best->worst;
    if (misfit * overfitting(in, defocus_m) < best->misfit * overfitting(in, best->defocus_m)) {
        best->misfit = misfit;
        best->defocus_m = defocus_m;
    }
}

/* Tries the steps that are multiples of `stride`, on both sides of the focus. */
static candidate search_steps(const search *in, int orientation, int stride) {
    candidate best = {orientation, in->request.defocus_m, INFINITY, 0};
    consider(in, &best, in->request.defocus_m);
    for (int step = stride; in->request.finds_defocus && step < PF_DEFOCUS_STEPS; step += stride) {
        consider(in, &best, in->steps_m[step]);
        consider(in, &best, -in->steps_m[step]);
    }
    return best;
}

/* Tries the steps on either side of the best one, which must not be the last. */
static candidate with_neighbours(const search *in, candidate best) {
    double sign = best.defocus_m < 0 ? -1 : 1;
    int step = 0;
    if (!in->request.finds_defocus)
        return best;
    while (step + 2 < PF_DEFOCUS_STEPS && in->steps_m[step] < fabs(best.defocus_m))
        step++;
    consider(in, &best, step ? sign * in->steps_m[step - 1] : -in->steps_m[1]);
    consider(in, &best, sign * in->steps_m[step + 1]);
    return best;
}

/* The further a probe is from its focus, the nearer a trial must come to show anything. */
static candidate search_finely(const search *in, candidate coarse) {
    candidate best = coarse;
    for (int i = 0; in->request.finds_defocus && i < FINE_STEPS; i++) {
        double exact_m = in->steps_m[PF_DEFOCUS_STEPS - 1] * pow(FINE_RATIO, FINE_BEYOND - i);
        double unit = pow(10, floor(log10(exact_m)) - 2); /* three digits are plenty */
        double defocus_m = round(exact_m / unit) / (1 / unit);
        consider(in, &best, defocus_m);
        consider(in, &best, -defocus_m);
    }
    return is_below(best.misfit, PROMISING, coarse.misfit) ? best : coarse;
}

/* In the far field, half a turn only conjugates the image, so half of the orientations will do. */
static candidate best_other_orientation(const search *in) {
    candidate best = {.misfit = INFINITY};
    for (int orientation = 1; orientation < PF_ORIENTATIONS; orientation++) {
        if (orientation & 2 && !in->part.model->geometry.near_field)
            continue;
        candidate other = search_steps(in, orientation, 1);
        best = other.misfit < best.misfit ? other : best;
    }
    return best;
}

/* Changing a right orientation would ruin the image, so longer trials must agree. */
static candidate settle_orientation(const search *in, candidate given) {
    const pf_forward *model = in->part.model;
    candidate other = best_other_orientation(in);
    if (!is_below(other.misfit, PROMISING, given.misfit))
        return given;
    given.misfit = try_start(in, given.orientation, given.defocus_m, LONG_TRIAL);
    other.misfit = try_start(in, other.orientation, other.defocus_m, LONG_TRIAL);
    if (!is_below(other.misfit, CLEARLY_BETTER, given.misfit))
        return given;
    int chosen = pf_compose_orientations(model, other.orientation);
    pf_log(&in->job->context, PF_LOG_NOTICE,
           "%s: taking the orientation %d, whose trial leaves %.3g times the noise where the "
           "file's leaves %.3g",
           pf_label_of(model), chosen, other.misfit, given.misfit);
    if (!model->geometry.near_field)
        pf_log(&in->job->context, PF_LOG_NOTICE,
               "%s: the orientation %d fits as well, and gives the phase the other sign",
               pf_label_of(model), chosen ^ PF_HALF_TURN);
    return other;
}

static void check_field(const search *in) {
    const pf_geometry *geometry = &in->part.model->geometry;
    pf_frame_sample sample = {in->part.frames, in->part.model->data->preprocessing.side,
                              in->part.counts, in->part.positions_m};
    const char *evidence = pf_near_field_evidence(in->pool, &sample, geometry->pixel_m);
    if (evidence)
        pf_warn_of_near_field(&in->job->context, pf_label_of(in->part.model), evidence);
}

static bool stands_out(candidate best) {
    return is_below(best.misfit, CLEAR_MINIMUM, best.worst);
}

/* A changing flux adds the same misfit to every trial, and hides their differences. Fitting it
 * takes longer, so that is done only if no plain trial stands out. */
static candidate find_best(search *in) {
    candidate best = with_neighbours(in, search_steps(in, 0, 2));
    if (!stands_out(best) && in->job->config->recipe.flux != false) {
        in->fits_flux = true;
        best = with_neighbours(in, search_steps(in, 0, 2));
    }
    if (!stands_out(best))
        best = search_finely(in, best);
    bool is_clear = stands_out(best);
    if (!is_clear && !in->part.model->geometry.near_field)
        check_field(in);
    candidate chosen =
        in->request.finds_orientation && (!is_clear || in->request.doubts_orientation)
            ? settle_orientation(in, best)
            : best;
    if (in->request.finds_defocus && isfinite(chosen.misfit))
        pf_log(&in->job->context, PF_LOG_NOTICE,
               "%s: starting from the mean frame's probe with a defocus of %.3g m, whose trial "
               "leaves %.3g times the noise where others leave up to %.3g",
               pf_label_of(in->part.model), chosen.defocus_m, chosen.misfit, chosen.worst);
    return chosen;
}

pf_found_start pf_search_start(ptyforge *job, const pf_forward *model, pf_start_request request) {
    pf_found_start found = {.defocus_m = request.defocus_m};
    if (!request.finds_orientation && !request.finds_defocus)
        return found;
    pf_pool pool = {.context = &job->context};
    search in = {job, &pool, pf_take_excerpt(model, &pool, MIN_FRAMES), request};
    if (in.part.frames && (!request.finds_defocus || pf_list_defoci(&in.part, &pool, in.steps_m))) {
        candidate best = find_best(&in);
        found = (pf_found_start){best.orientation != 0,
                                 pf_compose_orientations(model, best.orientation), best.defocus_m};
    }
    pf_pool_clear(&pool);
    return found;
}

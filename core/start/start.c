#include "core/start/start.h"

#include "core/model/cost.h"
#include "core/model/inner_products.h"
#include "core/model/slices.h"
#include "core/model/vector.h"
#include "core/optics/propagation.h"
#include "core/start/object.h"
#include "core/start/probe.h"
#include "core/start/sanity_checks.h"

/* A loaded probe that gives the scan's counts to within this factor is left as it is. */
#define TOLERATED_BRIGHTNESS 2.0

static bool is_near_one(double ratio) {
    return fmax(ratio, 1 / ratio) <= TOLERATED_BRIGHTNESS;
}

/* Collective. The probe may come from a longer exposure or a weaker beam, and engines that take
 * small steps hardly recover from that. */
static void match_loaded_probe(pf_unknown *probe, bool is_held) {
    pf_forward *owner = probe->owner;
    if (is_near_one(pf_squared_norm(&probe->value) / owner->brightest_counts))
        return;
    /* Its power may still suit the starting object, and the mask. */
    pf_measure_brightness(owner->problem);
    double ratio = pf_shared_brightness_ratio(probe);
    if (!isfinite(ratio) || is_near_one(ratio))
        return;
    if (!is_held)
        pf_multiply(&probe->value, sqrt(ratio));
    pf_log(owner->problem->comm->context, is_held ? PF_LOG_WARNING : PF_LOG_NOTICE,
           "%s: the loaded probe has %.3g times the power that the counts call for; %s",
           pf_label_of(owner), 1 / ratio,
           is_held ? "it is held fixed, so the object's modulus must make up for that"
                   : "it is scaled to them");
}

/* Eigenprobes start as the probe's modulus with random phases. Their weights start as 0, so the
 * frames replace this noise at the first steps. */
static void start_basis(pf_unknown *basis, pf_pool *pool, const pf_image *probe, pf_random parent) {
    enum { BASIS_STREAM = 3 }; /* the probe and the object have those before it */
    pf_random random = pf_random_branch(parent, BASIS_STREAM);
    int64_t area = probe->rows * probe->columns;
    pf_complex *planes = pf_alloc(pool, pf_space_bytes(&basis->space), 1);
    for (int64_t i = 0; planes && i < basis->space.planes * area; i++)
        planes[i] = pf_mul(probe->data[i % area], pf_polar(1, 2 * M_PI * pf_uniform(&random)));
    pf_upload_field(&basis->value, planes);
}

static void start_probe(pf_unknown *probe, pf_pool *pool, const pf_start_inputs *inputs) {
    pf_image image;
    if (!pf_make_probe(probe, pool, inputs, &image))
        return;
    PF_EACH_USER (model, probe)
        pf_run_sanity_checks(model, &image);
    const pf_forward *owner = probe->owner;
    double to_first_slice_m = inputs->probe_shift_m + pf_depth_m(owner, 0);
    if (to_first_slice_m != 0)
        pf_cross_gap(pool->context, &owner->geometry, to_first_slice_m, pf_tilt_of(owner), &image);
    pf_apply_q(pool->context, &owner->geometry, &image, 1);
    pf_upload_field(&probe->value, image.data);
    if (owner->unknowns[PF_PROBE_BASIS])
        start_basis(owner->unknowns[PF_PROBE_BASIS], pool, &image, inputs->random);
}

static void start_object(pf_unknown *object, pf_pool *pool, const pf_start_inputs *inputs) {
    pf_image band;
    bool is_uniform = object->owner->data->config->sample.model == PF_FLAT_MODEL &&
                      (object->space.planes == 1 || object->space.is_sliced);
    if (!is_uniform && !pf_make_object(object, pool, inputs, &band))
        return;
    object->margin_values = pf_make_margin_values(object, inputs);
    if (!is_uniform)
        pf_upload_field(&object->value, band.data);
    else if (object->margin_values)
        pf_fill_field(&object->value, *object->margin_values);
}

bool pf_start_problem(pf_problem *problem, const pf_start_inputs *inputs, bool probes_are_held) {
    pf_pool pool = {.context = problem->comm->context};
    PF_EACH_UNKNOWN (unknown, problem, PF_OBJECTS | PF_PROBES) {
        if (pf_ok(pool.context))
            (unknown->role == PF_PROBE ? start_probe : start_object)(
                unknown, &pool, &inputs[unknown->owner->index]);
        pf_pool_clear(&pool);
    }
    if (!pf_check_all_ranks(problem->comm))
        return false;
    PF_EACH_UNKNOWN (probe, problem, PF_PROBES)
        if (probe->owner->data->config->illumination.model == PF_RECON_MODEL)
            match_loaded_probe(probe, probes_are_held);
    return pf_ok(pool.context);
}

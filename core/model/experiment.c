#include "core/model/experiment.h"

#include "core/model/arrangement.h"
#include "core/model/flux.h"
#include "core/model/forward.h"
#include "core/model/partition.h"
#include "core/model/pipeline_shape.h"
#include "core/model/roles.h"
#include "core/model/sharing.h"
#include "params/physics.h"

pf_random pf_scan_random(const pf_config *config, const pf_scan_config *scan,
                         pf_random_purpose purpose) {
    pf_random random = {(uint64_t)config->seed};
    for (const char *letter = scan->is.label; *letter; letter++)
        random = pf_random_branch(random, (unsigned char)*letter);
    return pf_random_branch(random, purpose);
}

#define SHORTEST_STEP 0.05 /* pixels; frames that lie on one spot still cover something */

pf_experiment *pf_new_experiment(pf_comm *comm, pf_pool *pool, const pf_config *config,
                                 pf_requirements requirements) {
    int scans = (int)config->scans.count;
    pf_experiment made = {
        config,
        pool,
        comm,
        requirements,
        scans,
        .datasets = PF_NEW(pool, pf_dataset, scans),
        .models = PF_NEW(pool, pf_forward, scans),
        .unknowns = PF_NEW(pool, pf_unknown, (int64_t)scans * PF_ROLES),
        .problems = PF_NEW(pool, pf_problem, scans),
    };
    pf_experiment *experiment = PF_NEW(pool, pf_experiment, 1);
    if (!experiment || !pf_ok(pool->context))
        return NULL;
    *experiment = made;
    return experiment;
}

static bool start_model(pf_experiment *experiment, int index) {
    pf_dataset *data = &experiment->datasets[index];
    if (!pf_dataset_survey(data))
        return false;
    const pf_scan_config *scan = data->config;
    pf_forward *model = &experiment->models[index];
    *model = (pf_forward){
        .index = index,
        .id = pf_format(experiment->pool, "S%s%s", scan->is.label,
                        scan->model == PF_VANILLA_SCAN ? "" : "G00"),
        .random = pf_scan_random(experiment->config, scan, PF_ENGINE_STREAM),
        .data = data,
    };
    pf_set_optics(&model->geometry, &data->source->settings, data->preprocessing.side,
                  pf_is_near_field(data));
    data->wants_mean_frame =
        pf_scan_config_at(experiment->config, scan->probe_owner)->illumination.model ==
            PF_STXM_MODEL ||
        scan->slices.count > 1;
    data->wants_moments =
        pf_scan_config_at(experiment->config, scan->object_owner)->sample.model == PF_STXM_MODEL;
    data->wants_poisson_floor = experiment->requirements.poisson;
    return pf_refine_optics(experiment->comm->context, &model->geometry, (int)scan->resample) &&
           pf_check_waves(experiment->comm->context, data->total_frames,
                          scan->coherence.probe_modes * scan->coherence.object_modes,
                          model->geometry.side);
}

/* Of the scans that have one probe and one object, the probe's owner or else the first sets the
 * flux. */
static bool needs_flux(const pf_experiment *experiment, const pf_forward *model) {
    const pf_forward *reference = model->unknowns[PF_PROBE]->owner;
    if (!pf_are_replicates(reference, model))
        for (reference = experiment->models; !pf_are_replicates(reference, model);)
            reference++;
    return reference != model;
}

/* The index of the scan whose unknown of that role a model uses; -1 if it has none. */
static int owner_of(const pf_experiment *experiment, const pf_forward *model, pf_role role) {
    const pf_scan_config *scan = model->data->config;
    if (role == PF_OBJECT || role == PF_PROBE)
        return role == PF_OBJECT ? scan->object_owner : scan->probe_owner;
    if (role == PF_SLICE_GEOMETRY)
        return scan->slices.fits_thickness || scan->slices.fits_tilt ? model->index : -1;
    if (role == PF_PROBE_BASIS || role == PF_PROBE_WEIGHTS)
        return pf_probe_varies(scan) ? model->index : -1;
    if (role == PF_FLUX ? !needs_flux(experiment, model) : !experiment->requirements.fits[role])
        return -1;
    return role == PF_COARSE_PHASE ? scan->object_owner : model->index;
}

static pf_unknown new_unknown(const pf_experiment *experiment, pf_forward *owner, pf_role role) {
    const pf_role_traits *traits = pf_traits_of(role);
    pf_unknown unknown = {role, traits->rule, owner,
                          .work_count = experiment->requirements.work_fields[role]};
    unknown.space.is_sliced = role == PF_OBJECT && pf_is_thick(owner->data->config);
    if (!pf_is_field(&unknown) && traits->shape) {
        int64_t shape[3];
        traits->shape(&unknown, shape);
        unknown.rule.width = (int)shape[0];
    }
    return unknown;
}

static void make_unknowns(pf_experiment *experiment) {
    pf_forward *models = experiment->models, *end = models + experiment->scan_count;
    experiment->unknown_count = 0;
    for (pf_role role = 0; role < PF_ROLES; role++) {
        for (pf_forward *model = models; model < end; model++) {
            if (owner_of(experiment, model, role) != model->index)
                continue;
            model->unknowns[role] = &experiment->unknowns[experiment->unknown_count++];
            *model->unknowns[role] = new_unknown(experiment, model, role);
        }
        for (pf_forward *model = models; model < end; model++) {
            int owner = owner_of(experiment, model, role);
            model->unknowns[role] = owner < 0 ? NULL : models[owner].unknowns[role];
        }
    }
}

/* The lists are built from their ends, so that they keep the tables' orders. */
static void make_problems(pf_experiment *experiment) {
    const pf_requirements *requirements = &experiment->requirements;
    experiment->problem_count = 0;
    for (int i = 0; i < experiment->scan_count; i++) {
        int first = experiment->datasets[i].config->first_linked;
        pf_forward *model = &experiment->models[i];
        model->problem = first == i ? &experiment->problems[experiment->problem_count++]
                                    : experiment->models[first].problem;
        *model->problem = (pf_problem){experiment->comm, .requirements = requirements,
                                       .interpolates = requirements->fits[PF_POSITIONS] ||
                                                       requirements->single_frames};
    }
    for (int i = experiment->scan_count - 1; i >= 0; i--) {
        pf_forward *model = &experiment->models[i];
        model->next = model->problem->models;
        model->problem->models = model;
        model->problem->model_count++;
        model->problem->interpolates |= model->data->config->subpixel;
    }
    for (int i = experiment->unknown_count - 1; i >= 0; i--) {
        pf_unknown *unknown = &experiment->unknowns[i];
        unknown->next = unknown->owner->problem->unknowns;
        unknown->owner->problem->unknowns = unknown;
    }
}

/* The owner comes first, as the grid is anchored at its first position. */
static bool make_grid(pf_pool *pool, const pf_unknown *object) {
    pf_forward *owner = object->owner;
    pf_grid_member *members = PF_NEW(pool, pf_grid_member, owner->problem->model_count);
    int count = 1;
    if (!members)
        return false;
    PF_EACH_USER (model, object)
        members[model == owner ? 0 : count++] =
            (pf_grid_member){&model->geometry, model->data->source};
    return pf_make_grid(pool, count, members);
}

static bool survey_problem(pf_pool *pool, pf_problem *problem) {
    PF_EACH_MODEL (model, problem)
        if (!pf_check_sharing(model))
            return false;
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        if (!make_grid(pool, object) || !pf_deal_frames(object))
            return false;
    PF_EACH_UNKNOWN (unknown, problem, PF_ALL_ROLES)
        pf_allocate_numbers(unknown, pool, unknown->owner->data->local.count,
                            unknown->owner->data->spare_frames);
    problem->totals = PF_NEW(pool, double, (int64_t)problem->model_count *PF_SUM_ROWS);
    return pf_ok(pool->context);
}

bool pf_survey_experiment(pf_experiment *experiment) {
    for (int i = 0; i < experiment->scan_count; i++)
        if (!start_model(experiment, i))
            return false;
    make_unknowns(experiment);
    make_problems(experiment);
    for (int i = 0; i < experiment->problem_count; i++)
        if (!survey_problem(experiment->pool, &experiment->problems[i]))
            return false;
    return true;
}

void pf_plan_problem(const pf_experiment *experiment, pf_problem *problem, pf_arrangement first) {
    static const pf_fusion fusions[] = {[PF_AUTO_KERNELS] = PF_ANY_FUSION,
                                        [PF_LINE_KERNELS] = PF_SEPARABLE_FUSION,
                                        [PF_CUFFT_KERNELS] = PF_NO_FUSION};
    problem->arrangement = first;
    pf_shape_unknowns(problem, &first);
    pf_group_problem(problem, first.groups);
    pf_shape_unknowns(problem, &experiment->requirements.arrangement);
    PF_EACH_MODEL (model, problem)
        pf_specify_forward(model, fusions[experiment->config->device.kernels]);
}

bool pf_allocate_experiment(pf_experiment *experiment, pf_device *device) {
    for (int i = 0; i < experiment->unknown_count; i++)
        pf_allocate_fields(&experiment->unknowns[i], device);
    for (int i = 0; i < experiment->scan_count; i++)
        pf_allocate_forward(&experiment->models[i], device);
    for (int i = 0; i < experiment->problem_count; i++)
        pf_shape_unknowns(&experiment->problems[i], &experiment->problems[i].arrangement);
    const pf_requirements *requirements = &experiment->requirements;
    for (int i = 0; i < experiment->scan_count; i++)
        pf_shape_pipeline(&experiment->models[i], device,
                          requirements->fits[PF_BACKGROUND] && !requirements->may_add_background);
    return pf_ok(experiment->comm->context);
}

/* Scans that share an object may lie side by side or on top of each other. So the area that they
 * cover is the sum of their own, but no more than the box round all of them. */
static double scanned_pixels(const pf_unknown *object) {
    double sum = 0, largest = 0, box = 0;
    PF_EACH_USER (model, object) {
        const pf_geometry *geometry = &model->geometry;
        double step = fmin(fmax(pf_scan_step(geometry), SHORTEST_STEP), geometry->side);
        double area = step * step * (double)PF_MAX(model->data->arrived_frames, 1);
        sum += area;
        largest = fmax(largest, area);
        box = fmax(box, ((double)(pf_bare_extent(geometry->grid, 0) - geometry->side) + step) *
                            ((double)(pf_bare_extent(geometry->grid, 1) - geometry->side) + step));
    }
    return fmax(largest, fmin(sum, box));
}

static void total_up(pf_unknown *unknown) {
    pf_data_totals *totals = &unknown->totals;
    *totals = (pf_data_totals){0};
    PF_EACH_USER (model, unknown) {
        const pf_dataset *data = model->data;
        totals->frames += data->arrived_frames;
        totals->pixels += (double)(data->arrived_frames * data->area);
        totals->counts += data->statistics.total_counts;
        totals->frame_modes +=
            (double)(data->arrived_frames * data->config->coherence.object_modes);
    }
    if (unknown->role == PF_OBJECT)
        totals->dose = totals->counts / scanned_pixels(unknown);
}

static void find_brightest(pf_forward *model) {
    model->brightest_counts = 0;
    PF_EACH_MODEL (other, model->problem)
        if (pf_are_replicates(other, model))
            model->brightest_counts =
                fmax(model->brightest_counts, other->data->statistics.brightest_counts *
                                                  (pf_flux_of(model) / pf_flux_of(other)));
}

void pf_total_up_data(pf_experiment *experiment) {
    for (int i = 0; i < experiment->problem_count; i++)
        pf_estimate_fluxes(&experiment->problems[i]);
    for (int i = 0; i < experiment->unknown_count; i++)
        total_up(&experiment->unknowns[i]);
    for (int i = 0; i < experiment->scan_count; i++)
        find_brightest(&experiment->models[i]);
}

void pf_close_sources(pf_experiment *experiment) {
    for (int i = 0; experiment && i < experiment->scan_count; i++)
        pf_source_close(experiment->datasets[i].source);
}

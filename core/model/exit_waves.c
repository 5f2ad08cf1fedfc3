#include "core/model/exit_waves.h"

#include "core/model/halo.h"
#include "core/model/sweep.h"

static void start_waves(pf_forward *model, const bool *chosen) {
    unsigned access = PF_WRITE_WAVES | (chosen ? PF_READ_WAVES : 0);
    for (pf_sweep sweep = pf_sweep_all(model, access); pf_sweep_next(&sweep);)
        for (pf_task task = {0}; pf_next_task(model, &sweep.block, &task);) {
            task.block.restarts = chosen;
            pf_start_waves(&model->pipeline, &task);
        }
    model->waves_are_current = true;
}

void pf_start_exit_waves(pf_problem *problem) {
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem)
        if (!model->waves_are_current)
            start_waves(model, NULL);
}

void pf_restart_jumped_waves(pf_problem *problem) {
    if (!problem->shifts_probes || !problem->models->waves_are_current)
        return;
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem)
        if (model->placement.has_jumps)
            start_waves(model, model->placement.shifted_on_device.jumps);
}

void pf_discard_exit_waves(pf_problem *problem) {
    PF_EACH_MODEL (model, problem)
        model->waves_are_current = false;
}

void pf_project_block(pf_forward *model, const pf_block *block, const pf_projection *projection,
                      pf_object_sum target) {
    double relax = projection->relax_factor, bound = projection->power_bound;
    if (isnan(bound))
        bound = relax * relax / 4 * model->brightest_counts / (double)model->data->area;
    if (projection->measures_photons)
        pf_pass_block(model, block,
                      &(pf_pass){.kind = PF_MEASURE, .noise = PF_GAUSSIAN, .renormalization = 1});
    pf_pass_block(model, block,
                  &(pf_pass){.kind = PF_PROJECT,
                             .b = (float)projection->b,
                             .c = (float)projection->c,
                             .power_bound = (float)bound,
                             .measures_change = projection->measures_change,
                             .to_object = target});
}

static void add_waves(pf_forward *model, pf_role role, const pf_projection *projection) {
    pf_object_sum target = role == PF_OBJECT ? pf_object_sum_of(model, true) : (pf_object_sum){0};
    unsigned access = PF_READ_WAVES | (projection ? PF_READ_COUNTS | PF_WRITE_WAVES : 0);
    for (pf_sweep sweep = pf_sweep_all(model, access); pf_sweep_next(&sweep);) {
        if (projection)
            pf_project_block(model, &sweep.block, projection, target);
        if (projection && role == PF_OBJECT) /* the pass has added them */
            continue;
        for (pf_task task = {0}; pf_next_task(model, &sweep.block, &task);)
            if (role == PF_OBJECT)
                pf_add_waves_to_object(&model->pipeline, &task, target);
            else
                pf_add_waves_to_probe(&model->pipeline, &task);
    }
}

static void reduce_object_sum(pf_unknown *object) {
    /* Interpolated frames have added only ψ − PO; see pf_add_waves_to_object(). */
    if (object->owner->view.interpolation.stencils)
        pf_field_map(PF_ADD_ILLUMINATED, &object->gradient,
                     (pf_field_op){.a = object->gradient.data,
                                   .b = object->value.data,
                                   .illumination = object->illumination,
                                   .s = 1});
    pf_halo_reduce(&object->gradient, object->illumination);
}

void pf_sum_exit_waves(pf_problem *problem, pf_role role, const pf_projection *projection) {
    pf_begin_passes(problem);
    if (role == PF_OBJECT)
        pf_clear_object_sums(problem, true);
    PF_EACH_MODEL (model, problem)
        add_waves(model, role, projection);
    if (role == PF_PROBE) {
        pf_reduce_probe_sums(problem, true, true);
        return;
    }
    PF_EACH_UNKNOWN (object, problem, PF_OBJECTS)
        reduce_object_sum(object);
}

void pf_report_projection(pf_problem *problem, const pf_projection *projection, bool of_frames,
                          double errors[PF_ERRORS]) {
    static const int rows[PF_ERRORS] = {[PF_FOURIER_ERROR] = PF_SUM_FOURIER_ERROR,
                                        [PF_PHOTON_ERROR] = PF_SUM_MISFIT,
                                        [PF_EXIT_ERROR] = PF_SUM_EXIT_ERROR};
    int last_row = projection->measures_photons ? PF_SUM_MISFIT : PF_SUM_EXIT_ERROR;
    pf_total_sums(problem, (pf_range){PF_SUM_FOURIER_ERROR, last_row + 1});
    for (int error = 0; error < PF_ERRORS; error++) {
        bool measured = error != PF_PHOTON_ERROR || projection->measures_photons;
        errors[error] = 0;
        PF_EACH_MODEL (model, problem) {
            double divisor = error == PF_FOURIER_ERROR ? 1 : (double)model->data->area;
            const double *sums = pf_fetched_sums(model, rows[error]);
            errors[error] += measured ? model->totals[rows[error]] / divisor : 0;
            for (int64_t place = 0; of_frames && place < model->view.frames; place++)
                model->frame_errors[place][error] = measured ? sums[place] / divisor : 0;
        }
    }
}

#include "kernels/probe_table.h"

#include "kernels/pixel.h"

/* An operation on `planes` probes, each with its modes one below the other. */
static pf_field_op op_on_probes(const pf_pipeline *pipeline, const pf_model *model, int planes,
                                pf_complex *out, const pf_complex *a, const pf_complex *b) {
    return (pf_field_op){
        planes, (int64_t)model->probe_modes * model->side,      model->side, out, a,
        b,      .ramps = {model->table.shifts, pipeline->ramps}};
}

static int64_t probe_bytes(const pf_model *model) {
    return model->probe_modes * pf_area(model) * (int64_t)sizeof(pf_complex);
}

void pf_fill_table(const pf_pipeline *pipeline, const pf_model *model, const pf_complex *modes,
                   pf_complex *table) {
    const pf_backend *backend = pipeline->device->backend;
    pf_complex *spectra = pipeline->probe_spectra;
    pf_field_op shift = op_on_probes(pipeline, model, model->table.count, table, spectra, NULL);
    backend->copy(pipeline->device, PF_COMPUTE, spectra, modes, probe_bytes(model));
    backend->transform(pipeline->plan, spectra, model->probe_modes, false);
    backend->map(pipeline->device, PF_SHIFT_SPECTRA, &shift);
    backend->transform(pipeline->plan, table, shift.planes * model->probe_modes, true);
}

void pf_clear_table_sums(const pf_pipeline *pipeline, const pf_model *model) {
    const pf_probe_table *table = &model->table;
    pf_device *device = pipeline->device;
    device->backend->clear(device, table->sums, table->count * probe_bytes(model));
    device->backend->clear(device, table->illuminations,
                           table->count * pf_area(model) * (int64_t)sizeof(float));
}

static void add_estimate(const pf_pipeline *pipeline, const pf_model *model, int planes,
                         pf_complex *sums, double sign, const float *illumination,
                         const pf_complex *probes) {
    pf_field_op op = op_on_probes(pipeline, model, planes, sums, sums, probes);
    op.illumination = illumination;
    op.s = sign;
    pipeline->device->backend->map(pipeline->device, PF_ADD_ILLUMINATED_MODES, &op);
}

void pf_take_table_sums(const pf_pipeline *pipeline, const pf_model *model, const pf_complex *probe,
                        pf_complex *sum, float *illumination) {
    const pf_backend *backend = pipeline->device->backend;
    const pf_probe_table *table = &model->table;
    pf_field_op unshift = op_on_probes(pipeline, model, 1, sum, NULL, table->sums);
    pf_field_op total = {1, model->side, model->side, .illumination = table->illuminations,
                         .reals_out = illumination};
    unshift.summed_planes = total.summed_planes = table->count;
    if (probe)
        add_estimate(pipeline, model, table->count, table->sums, -1, table->illuminations,
                     pipeline->table_probes);
    backend->transform(pipeline->plan, table->sums, (int64_t)table->count * model->probe_modes,
                       false);
    backend->map(pipeline->device, PF_UNSHIFT_SPECTRA, &unshift);
    backend->transform(pipeline->plan, sum, model->probe_modes, true);
    backend->map(pipeline->device, PF_SUM_REALS, &total);
    if (probe)
        add_estimate(pipeline, model, 1, sum, 1, illumination, probe);
}

#include "kernels/probe_table.h"

#include <string.h>

static pf_table_op op_for(const pf_pipeline *pipeline, const pf_table_shifts *shifts,
                          const pf_complex *probe, pf_complex *table) {
    pf_table_op op = {pipeline->spec.side, pipeline->spec.probe_modes,         *shifts,
                      .table = table,      .halfway = pipeline->table_halfway, .probe = probe};
    memcpy(op.taps, pipeline->shift_taps, sizeof op.taps);
    return op;
}

void pf_fill_table(const pf_pipeline *pipeline, const pf_table_shifts *shifts,
                   const pf_complex *modes, pf_complex *table) {
    pf_table_op op = op_for(pipeline, shifts, modes, table);
    pipeline->device->backend->shift_probe(pipeline->plan, &op);
}

void pf_take_table_sums(pf_pipeline *pipeline, const pf_table_shifts *shifts,
                        const pf_complex *probe, pf_complex *sum, float *illumination) {
    static const pf_table_shifts no_entries;
    pf_table_op op = op_for(pipeline, pipeline->table_has_sums ? shifts : &no_entries, probe,
                            pipeline->table_sums);
    op.illuminations = pipeline->table_illuminations;
    op.shifted_probes = probe ? pipeline->table_probes : NULL;
    op.sum = sum;
    op.illumination = illumination;
    pipeline->device->backend->unshift_sums(pipeline->plan, &op);
    pipeline->table_has_sums = false;
}

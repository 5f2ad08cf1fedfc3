/* A thread makes whole rows of each result, so the bits do not depend on the number of threads. */
#include "kernels/cpu/shifts.h"

#include <string.h>

enum { SHIFTS = 1, UNSHIFTS = -1 }; /* the adjoint of a filter has its taps in reverse */

static int64_t row_start(const pf_table_op *op, int64_t plane, int64_t mode, int64_t y) {
    return ((plane * op->modes + mode) * op->side + y) * op->side;
}

static pf_complex *cleared_row(const pf_table_op *op, pf_complex *row) {
    return memset(row, 0, (size_t)op->side * sizeof *row);
}

PF_VECTORIZED static void add_filtered_row(int64_t side, const float *taps, int direction,
                                           const pf_complex *row, pf_complex *out) {
    for (int i = 0; i < PF_SHIFT_TAPS; i++) {
        int64_t offset = pf_wrap((int64_t)direction * (i - PF_SHIFT_REACH), side);
        float tap = taps[i];
        PF_INDEPENDENT
        for (int64_t x = 0; x < side - offset; x++)
            pf_store(out + x, pf_mix(1, out[x], tap, row[x + offset]));
        PF_INDEPENDENT
        for (int64_t x = side - offset; x < side; x++)
            pf_store(out + x, pf_mix(1, out[x], tap, row[x + offset - side]));
    }
}

/* Adds row y of a plane that is filtered along its columns. */
PF_VECTORIZED static void add_filtered_columns(int64_t side, const float *taps, int direction,
                                               const pf_complex *plane, int64_t y,
                                               pf_complex *out) {
    const float *rows[PF_SHIFT_TAPS];
    float *sums = (float *)out, weights[PF_SHIFT_TAPS];
    int64_t from = pf_wrap(y - PF_SHIFT_REACH, side);
    for (int i = 0; i < PF_SHIFT_TAPS; i++, from = from + 1 < side ? from + 1 : 0) {
        rows[i] = (const float *)(plane + from * side);
        weights[i] = taps[PF_SHIFT_REACH + direction * (i - PF_SHIFT_REACH)];
    }
    PF_INDEPENDENT
    for (int64_t x = 0; x < 2 * side; x++) {
        float sum = sums[x];
#pragma GCC unroll 16
        for (int i = 0; i < PF_SHIFT_TAPS; i++)
            sum += weights[i] * rows[i][x];
        sums[x] = sum;
    }
}

void pf_cpu_shift_probe(pf_plan *plan, const pf_table_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads) schedule(dynamic)
    for (int plane = 0; plane < PF_SHIFTS * op->modes; plane++) {
        int shift = plane / op->modes, mode = plane % op->modes;
        pf_complex *halfway = op->halfway + row_start(op, shift, mode, 0);
        for (int64_t y = 0; y < op->side; y++)
            add_filtered_row(op->side, op->taps[shift], SHIFTS,
                             op->probe + row_start(op, 0, mode, y),
                             cleared_row(op, halfway + y * op->side));
        for (int entry = op->shifts.starts[shift]; entry < op->shifts.starts[shift + 1]; entry++)
            for (int64_t y = 0; y < op->side; y++)
                add_filtered_columns(op->side, op->taps[op->shifts.along_y[entry]], SHIFTS, halfway,
                                     y, cleared_row(op, op->table + row_start(op, entry, mode, y)));
    }
}

PF_VECTORIZED static void add_estimate(int64_t count, float sign, const float *illumination,
                                       const pf_complex *probe, pf_complex *sum) {
    PF_INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        pf_store(sum + i, pf_mix(1, sum[i], sign * illumination[i], probe[i]));
}

static void unshift_columns(const pf_table_op *op, int shift, int mode) {
    int64_t area = (int64_t)op->side * op->side;
    pf_complex *halfway = op->halfway + row_start(op, shift, mode, 0);
    memset(halfway, 0, (size_t)area * sizeof *halfway);
    for (int entry = op->shifts.starts[shift]; entry < op->shifts.starts[shift + 1]; entry++) {
        int64_t start = row_start(op, entry, mode, 0);
        if (op->shifted_probes)
            add_estimate(area, -1, op->illuminations + entry * area, op->shifted_probes + start,
                         op->table + start);
        for (int64_t y = 0; y < op->side; y++)
            add_filtered_columns(op->side, op->taps[op->shifts.along_y[entry]], UNSHIFTS,
                                 op->table + start, y, halfway + y * op->side);
    }
}

PF_VECTORIZED static void unshift_row(const pf_table_op *op, int64_t y) {
    int64_t side = op->side;
    float *illumination = memset(op->illumination + y * side, 0, (size_t)side * sizeof(float));
    for (int64_t entry = 0; entry < pf_entry_count(&op->shifts); entry++) {
        const float *own = op->illuminations + (entry * side + y) * side;
        PF_INDEPENDENT
        for (int64_t x = 0; x < side; x++)
            illumination[x] += own[x];
    }
    for (int mode = 0; mode < op->modes; mode++) {
        int64_t start = row_start(op, 0, mode, y);
        pf_complex *sum = cleared_row(op, op->sum + start);
        for (int shift = 0; shift < PF_SHIFTS; shift++)
            add_filtered_row(side, op->taps[shift], UNSHIFTS,
                             op->halfway + row_start(op, shift, mode, y), sum);
        if (op->shifted_probes)
            add_estimate(side, 1, illumination, op->probe + start, sum);
    }
}

void pf_cpu_unshift_sums(pf_plan *plan, const pf_table_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads) schedule(dynamic)
    for (int plane = 0; plane < PF_SHIFTS * op->modes; plane++)
        unshift_columns(op, plane / op->modes, plane % op->modes);
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int64_t y = 0; y < op->side; y++)
        unshift_row(op, y);
}

/* Gathering and scattering patches, a row at a time: first down the columns, then along the row.
 * Taps are real, so a complex row is filtered as floats, `parts` to a pixel. */
#include "kernels/cpu/plan.h"

#include <omp.h>
#include <string.h>

/* out[x] = Σ taps[i] in[x + i step], or with `adds` that much more. */
PF_INLINE void filter(int width, const float *taps, const float *in, int64_t step, float *out,
                      int64_t length, bool adds) {
    float kept[PF_TAPS];
    memcpy(kept, taps, sizeof kept);
    PF_INDEPENDENT
    for (int64_t x = 0; x < length; x++) {
        float sum = adds ? out[x] : 0;
        for (int i = 0; i < width; i++)
            sum += kept[i] * in[x + i * step];
        out[x] = sum;
    }
}

PF_INLINE void gather_patch(int width, const pf_patch_op *op, int plane, int64_t frame,
                            float *line) {
    const pf_placement *at = &op->placements[op->first + frame];
    for (int y = 0; y < op->side; y++) {
        const pf_complex *from =
            op->field + pf_field_row(op, plane, at->corner.y + y) + at->corner.x;
        pf_complex *to = op->patches + pf_patch_row(op, plane, frame, y);
        filter(width, at->taps[0], &from->re, 2 * op->columns, line, 2L * (op->side + width - 1),
               false);
        filter(width, at->taps[1], line, 2, &to->re, 2L * op->side, false);
    }
}

PF_VECTORIZED static void gather_any_patch(const pf_patch_op *op, int64_t frame, float *line) {
    for (int plane = 0; plane < op->planes; plane++)
        if (op->width == 1)
            gather_patch(1, op, plane, frame, line);
        else
            gather_patch(PF_TAPS, op, plane, frame, line);
}

void pf_cpu_gather(pf_plan *plan, const pf_patch_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->worker_count) if (op->count > 1)
    for (int64_t frame = 0; frame < op->count; frame++)
        gather_any_patch(op, frame, plan->workers[omp_get_thread_num()].terms);
}

/* Adds what a patch gives to row `y` from its corner. */
PF_INLINE void add_to_row(int width, int64_t parts, const float taps[2][PF_TAPS],
                          const float *patch, int64_t side, int64_t y, float *line, float *out) {
    int64_t length = parts * side, rim = parts * (width - 1);
    memset(line, 0, (size_t)rim * sizeof *line);
    memset(line + rim + length, 0, (size_t)rim * sizeof *line);
    if (y >= width - 1 && y < side) {
        filter(width, taps[0], patch + y * length, -length, line + rim, length, false);
    } else {
        memset(line + rim, 0, (size_t)length * sizeof *line);
        for (int64_t i = PF_MAX(y - side + 1, 0); i < PF_MIN(y + 1, width); i++)
            for (int64_t x = 0; x < length; x++)
                line[rim + x] += taps[0][i] * patch[(y - i) * length + x];
    }
    filter(width, taps[1], line + rim, -parts, out, length + rim, true);
}

/* A few rows of one frame, and then of the next, so that a patch is read while it is in the cache.
 */
PF_INLINE void scatter_rows(int width, const pf_patch_op *op, pf_range rows, float *line) {
    pf_range frames = pf_frames_near(op, rows.begin, pf_length(rows));
    for (int64_t frame = frames.begin; frame < frames.end; frame++) {
        const pf_placement *at = &op->placements[op->first + frame];
        int64_t top = at->corner.y;
        pf_range lit = pf_overlap(rows, (pf_range){top, top + op->side + width - 1});
        for (int64_t y = lit.begin; y < lit.end; y++) {
            for (int plane = 0; plane < op->planes; plane++)
                add_to_row(width, 2, at->taps, &op->patches[pf_patch_row(op, plane, frame, 0)].re,
                           op->side, y - top, line,
                           &op->target.sum[pf_field_row(op, plane, y) + at->corner.x].re);
            if (op->target.weight)
                add_to_row(width, 1, at->spread, op->light + pf_patch_row(op, 0, frame, 0),
                           op->side, y - top, line,
                           op->target.weight + pf_field_row(op, 0, y) + at->corner.x);
        }
    }
}

PF_VECTORIZED static void scatter_any_rows(const pf_patch_op *op, pf_range rows, float *line) {
    if (op->width == 1)
        scatter_rows(1, op, rows, line);
    else
        scatter_rows(PF_TAPS, op, rows, line);
}

void pf_cpu_scatter(pf_plan *plan, const pf_patch_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
    pf_range rows = op->touched[0];
#pragma omp parallel for num_threads(plan->worker_count) schedule(dynamic) if (op->count > 1)
    for (int64_t y = rows.begin; y < rows.end; y += PF_STRIP)
        scatter_any_rows(op, (pf_range){y, PF_MIN(y + PF_STRIP, rows.end)},
                         plan->workers[omp_get_thread_num()].terms);
}

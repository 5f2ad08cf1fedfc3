/* Gathering and scattering patches. Each row is filtered first down the columns, and then along
 * itself. The taps are real, so a row is filtered as floats, with `parts` of them for each
 * pixel. */
#include "kernels/cpu/patches.h"

#include "kernels/field_pixel.h"

#include "kernels/cpu/fields.h"
#include "kernels/pixel.h"

#include <omp.h>
#include <string.h>

enum { ROWS_AT_ONCE = 8 };

/* Sets out[x] to Σ taps[i] in[x + i step], or adds that sum to it. */
PF_INLINE void filter(int width, const float *taps, const float *in, int64_t step, float *out,
                      int64_t length, bool adds) {
    float own_taps[PF_TAPS];
    memcpy(own_taps, taps, sizeof own_taps);
    PF_INDEPENDENT
    for (int64_t x = 0; x < length; x++) {
        float sum = adds ? out[x] : 0;
        for (int i = 0; i < width; i++)
            sum += own_taps[i] * in[x + i * step];
        out[x] = sum;
    }
}

PF_INLINE void gather_patch(int width, const pf_patch_op *op, int plane, int64_t frame,
                            float *buffer) {
    const pf_stencil *at = &op->stencils[op->first + frame];
    for (int y = 0; y < op->side; y++) {
        const pf_complex *from =
            op->field + pf_field_row(op, plane, at->corner.y + y) + at->corner.x;
        pf_complex *to = op->patches + pf_patch_row(op, plane, frame, y);
        filter(width, at->taps[0], &from->re, 2 * op->columns, buffer, 2L * (op->side + width - 1),
               false);
        filter(width, at->taps[1], buffer, 2, &to->re, 2L * op->side, false);
    }
}

PF_VECTORIZED static void gather_any_patch(const pf_patch_op *op, int64_t frame, float *buffer) {
    for (int plane = 0; plane < op->planes; plane++)
        if (op->width == 1)
            gather_patch(1, op, plane, frame, buffer);
        else
            gather_patch(PF_TAPS, op, plane, frame, buffer);
}

void pf_cpu_gather(pf_plan *plan, const pf_patch_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->worker_count) if (op->count > 1)
    for (int64_t frame = 0; frame < op->count; frame++)
        gather_any_patch(op, frame, plan->workers[omp_get_thread_num()].terms);
}

/* Returns Σ |P|² of a frame's probe, as a plane of which only `rows` are valid. With one probe
 * for all frames, the caller has computed it beforehand. */
static const float *illumination_of(const pf_plan *plan, const pf_patch_op *op, int64_t frame,
                                    pf_range rows) {
    if (!op->probe_stride)
        return plan->workers->intensity;
    float *plane = plan->workers[omp_get_thread_num()].intensity;
    rows = pf_overlap(rows, (pf_range){0, op->side});
    for (int mode = 0; mode < op->probe_modes; mode++) {
        const pf_complex *probe = pf_probe_mode(op, frame, mode);
        for (int64_t i = rows.begin * op->side; i < rows.end * op->side; i++)
            plane[i] = (mode ? plane[i] : 0) + pf_norm(probe[i]);
    }
    return plane;
}

/* Puts the frame's Σ conj(P) wave in the place of its patch. */
PF_VECTORIZED static void collect_modes(const pf_patch_op *op, const pf_complex *waves,
                                        const float *illumination, int plane, int64_t frame) {
    int64_t area = (int64_t)op->side * op->side;
    pf_complex *patch = op->patches + pf_patch_row(op, plane, frame, 0);
    if (!op->less_estimate)
        memset(patch, 0, (size_t)area * sizeof *patch);
    for (int64_t i = 0; op->less_estimate && i < area; i++)
        pf_store(patch + i, pf_scale(-illumination[i], pf_fetch(patch + i)));
    for (int mode = 0; mode < op->probe_modes; mode++) {
        const pf_complex *probe = pf_probe_mode(op, frame, mode);
        const pf_complex *wave = waves + pf_first_wave(op, plane, frame) + mode * area * op->planes;
        PF_INDEPENDENT
        for (int64_t i = 0; i < area; i++)
            pf_store(patch + i, pf_add(pf_fetch(patch + i),
                                       pf_conj_mul(pf_fetch(probe + i), pf_fetch(wave + i))));
    }
}

/* Adds a patch's contribution to one row of the target. `y` is counted from the stencil's
 * corner. */
PF_INLINE void add_to_row(int width, int64_t parts, const float taps[2][PF_TAPS],
                          const float *patch, int64_t side, int64_t y, float *buffer, float *out) {
    int64_t length = parts * side, padding = parts * (width - 1);
    memset(buffer, 0, (size_t)padding * sizeof *buffer);
    memset(buffer + padding + length, 0, (size_t)padding * sizeof *buffer);
    if (y >= width - 1 && y < side) {
        filter(width, taps[0], patch + y * length, -length, buffer + padding, length, false);
    } else {
        memset(buffer + padding, 0, (size_t)length * sizeof *buffer);
        for (int64_t i = PF_MAX(y - side + 1, 0); i < PF_MIN(y + 1, width); i++)
            for (int64_t x = 0; x < length; x++)
                buffer[padding + x] += taps[0][i] * patch[(y - i) * length + x];
    }
    filter(width, taps[1], buffer + padding, -parts, out, length + padding, true);
}

/* Scatters to a few rows of the target frame by frame, so that a patch is read while it is in
 * the cache. */
PF_INLINE void scatter_rows(int width, const pf_plan *plan, const pf_patch_op *op, pf_range rows,
                            float *buffer) {
    pf_range frames = pf_frames_near(op, rows.begin, pf_length(rows));
    for (int64_t frame = frames.begin; frame < frames.end; frame++) {
        const pf_stencil *at = &op->stencils[op->first + frame];
        int64_t top = at->corner.y;
        pf_range covered = pf_overlap(rows, (pf_range){top, top + op->side + width - 1});
        const float *illumination = illumination_of(
            plan, op, frame, (pf_range){covered.begin - top - width, covered.end - top});
        for (int64_t y = covered.begin; y < covered.end; y++) {
            for (int plane = 0; plane < op->planes; plane++)
                add_to_row(width, 2, at->taps, &op->patches[pf_patch_row(op, plane, frame, 0)].re,
                           op->side, y - top, buffer,
                           &op->target.sum[pf_field_row(op, plane, y) + at->corner.x].re);
            if (op->target.illumination)
                add_to_row(width, 1, at->illumination_taps, illumination, op->side, y - top, buffer,
                           op->target.illumination + pf_field_row(op, 0, y) + at->corner.x);
        }
    }
}

PF_VECTORIZED static void scatter_any_rows(const pf_plan *plan, const pf_patch_op *op,
                                           pf_range rows, float *buffer) {
    if (op->width == 1)
        scatter_rows(1, plan, op, rows, buffer);
    else
        scatter_rows(PF_TAPS, plan, op, rows, buffer);
}

void pf_cpu_scatter(pf_plan *plan, const pf_patch_op *op) {
    if (!pf_ok(plan->device->pool.context))
        return;
    pf_range rows = op->touched[0];
    float *illumination = plan->workers->intensity;
    if (!op->probe_stride && (op->less_estimate || op->target.illumination))
        pf_cpu_map(plan->device, PF_INTENSITY,
                   &(pf_field_op){1, op->side, op->side, .a = op->probe, .reals_out = illumination,
                                  .summed_planes = op->probe_modes});
#pragma omp parallel num_threads(plan->worker_count) if (op->count > 1)
    {
#pragma omp for
        for (int64_t frame = 0; frame < op->count; frame++)
            for (int plane = 0; plane < op->planes; plane++)
                collect_modes(op, op->waves,
                              illumination_of(plan, op, frame, (pf_range){0, op->side}), plane,
                              frame);
#pragma omp for schedule(dynamic)
        for (int64_t y = rows.begin; y < rows.end; y += ROWS_AT_ONCE)
            scatter_any_rows(plan, op, (pf_range){y, PF_MIN(y + ROWS_AT_ONCE, rows.end)},
                             plan->workers[omp_get_thread_num()].terms);
    }
}

/* Sums of waves over the object and the probe. A thread owns whole rows of the result and adds
 * their frames in order, so the bits do not depend on the number of threads. */
#include "kernels/cpu/sums.h"

#include "kernels/frame_terms.h"

#include <omp.h>
#include <string.h>

PF_VECTORIZED static void add_to_object_row(const pf_task *task, pf_object_sum sum, int64_t y) {
    const pf_model *model = &task->model;
    int side = model->side;
    pf_range frames = pf_frames_on_rows(task, y, 1);
    for (int64_t frame = frames.begin; frame < frames.end; frame++) {
        int64_t in_frame = y - model->corners[frame].y;
        for (int mode = 0; in_frame >= 0 && in_frame < side && mode < pf_modes(model); mode++) {
            pf_row row = pf_row_at(task, frame - task->block.first, mode, (int)in_frame);
            const pf_complex *probe = model->probe + row.probe,
                             *wave = task->block.waves + row.wave;
            pf_complex *out = sum.sum + row.object;
            PF_INDEPENDENT
            for (int x = 0; x < side; x++)
                out[x] = pf_add(out[x], pf_conj_mul(probe[x], wave[x]));
            if (!sum.illumination || mode % model->object_modes != 0)
                continue;
            float *illumination = sum.illumination + row.object;
            PF_INDEPENDENT
            for (int x = 0; x < side; x++)
                illumination[x] += pf_norm(probe[x]);
        }
    }
}

void pf_cpu_add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads) schedule(dynamic, 4)
    for (int64_t y = task->block.rows.begin; y < task->block.rows.end; y++)
        add_to_object_row(task, sum, y);
}

PF_VECTORIZED static void add_to_probe_row(const pf_plan *plan, const pf_task *task, int y) {
    const pf_model *model = &task->model;
    int64_t side = model->side;
    for (int64_t frame = 0; frame < task->block.count; frame++)
        for (int mode = 0; mode < pf_modes(model); mode++) {
            pf_row row = pf_row_at(task, frame, mode, y);
            const pf_complex *object = model->object + row.object;
            const pf_complex *wave = task->block.waves + row.wave;
            int64_t in_probe = (mode / model->object_modes * side + y) * side;
            double *out = plan->probe_sum + 2 * in_probe;
            PF_INDEPENDENT
            for (int64_t x = 0; x < side; x++) {
                pf_complex term = pf_conj_mul(object[x], wave[x]);
                out[2 * x] += term.re;
                out[2 * x + 1] += term.im;
            }
            if (mode >= model->object_modes)
                continue;
            double *illumination = plan->probe_illumination + in_probe;
            PF_INDEPENDENT
            for (int64_t x = 0; x < side; x++)
                illumination[x] += pf_norm(object[x]);
        }
}

/* An entry has few frames, so its sums do without double precision. */
PF_VECTORIZED static void add_to_table_rows(const pf_task *task, pf_range rows) {
    const pf_model *model = &task->model;
    int64_t side = model->side;
    for (int64_t frame = 0; frame < task->block.count; frame++) {
        float *illuminations = model->table.illuminations +
                               model->table.entries[task->block.first + frame] * pf_area(model);
        for (int mode = 0; mode < model->probe_modes; mode++)
            for (int64_t y = rows.begin; y < rows.end; y++) {
                pf_row row = pf_row_at(task, frame, mode, (int)y);
                const pf_complex *object = model->object + row.object;
                const pf_complex *wave = task->block.waves + row.wave;
                pf_complex *out = model->table.sums + row.probe;
                PF_INDEPENDENT
                for (int64_t x = 0; x < side; x++)
                    out[x] = pf_add(out[x], pf_conj_mul(object[x], wave[x]));
                if (mode > 0)
                    continue;
                PF_INDEPENDENT
                for (int64_t x = 0; x < side; x++)
                    illuminations[y * side + x] += pf_norm(object[x]);
            }
    }
}

static void add_to_table(const pf_plan *plan, const pf_task *task) {
    const pf_probe_table *table = &task->model.table;
    int64_t side = task->model.side, parts = plan->spec.threads, area = side * side;
    int64_t size = task->model.probe_modes * area;
#pragma omp parallel for num_threads(plan->spec.threads) if (!table->has_sums)
    for (int entry = table->has_sums ? table->count : 0; entry < table->count; entry++) {
        memset(table->sums + entry * size, 0, (size_t)size * sizeof *table->sums);
        memset(table->illuminations + entry * area, 0, (size_t)area * sizeof(float));
    }
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int64_t part = 0; part < parts; part++)
        add_to_table_rows(task, (pf_range){side * part / parts, side * (part + 1) / parts});
}

void pf_cpu_add_to_probe(pf_plan *plan, const pf_task *task) {
    if (!pf_ok(plan->device->pool.context))
        return;
    if (task->model.table.count) {
        add_to_table(plan, task);
        return;
    }
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int y = 0; y < task->model.side; y++)
        add_to_probe_row(plan, task, y);
}

PF_VECTORIZED static void store_probe_terms_of(const pf_task *task, int64_t frame,
                                               pf_complex *terms) {
    const pf_model *model = &task->model;
    int side = model->side;
    for (int mode = 0; mode < pf_modes(model); mode++)
        for (int y = 0; y < side; y++) {
            pf_row row = pf_row_at(task, frame, mode, y);
            const pf_complex *object = model->object + row.object;
            const pf_complex *wave = task->block.waves + row.wave;
            pf_complex *out = terms + row.probe;
            if (mode % model->object_modes == 0)
                memset(out, 0, (size_t)side * sizeof *out);
            PF_INDEPENDENT
            for (int x = 0; x < side; x++)
                out[x] = pf_add(out[x], pf_conj_mul(object[x], wave[x]));
        }
}

void pf_cpu_store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int64_t frame = 0; frame < task->block.count; frame++)
        store_probe_terms_of(task, frame, terms);
}

PF_VECTORIZED static void add_to_basis_row(const pf_task *task, int y) {
    const pf_model *model = &task->model;
    int64_t side = model->side, planes = model->variation.planes;
    for (int64_t frame = 0; frame < task->block.count; frame++)
        for (int mode = 0; mode < model->object_modes; mode++) {
            pf_row row = pf_row_at(task, frame, mode, y);
            const pf_complex *object = model->object + row.object;
            const pf_complex *wave = task->block.waves + row.wave;
            for (int64_t plane = 0; plane < planes; plane++) {
                float weight = model->variation.weights[frame * planes + plane];
                pf_complex *out = task->pass.basis_gradient + (plane * side + y) * side;
                PF_INDEPENDENT
                for (int64_t x = 0; x < side; x++)
                    out[x] = pf_mix(1, out[x], weight, pf_conj_mul(object[x], wave[x]));
            }
        }
}

void pf_cpu_add_to_basis(pf_plan *plan, const pf_task *task) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int y = 0; y < task->model.side; y++)
        add_to_basis_row(task, y);
}

/* The terms are summed down the columns first, which vectorizes. */
PF_INLINE void sum_frame(pf_frame_terms_kind kind, const pf_plan *plan, pf_task task,
                         pf_frame_terms request, int64_t frame, int plane) {
    int rim = pf_unsummed_rim(kind), end = task.model.side - rim;
    int64_t pitch = plan->pitch;
    float *columns = plan->workers[omp_get_thread_num()].terms;
    memset(columns, 0, (size_t)(PF_FRAME_TERMS(kind) * pitch) * sizeof *columns);
    for (int mode = 0; mode < pf_summed_modes(kind, &task.model); mode++)
        for (int y = rim; y < end; y++) {
            pf_row row = pf_summed_row(kind, &task, frame, plane, mode, y);
            PF_INDEPENDENT
            for (int x = rim; x < end; x++) {
                float terms[PF_MAX_TERMS];
                pf_frame_terms_at(kind, &task, frame, row, y, x, terms);
                for (int i = 0; i < PF_FRAME_TERMS(kind); i++)
                    columns[i * pitch + x] += terms[i];
            }
        }
    for (int i = 0; i < PF_FRAME_TERMS(kind); i++)
        pf_leave_frame_term(&task, request, plane * PF_FRAME_TERMS(kind) + i, frame,
                            pf_add_up(columns + i * pitch, end));
}

PF_VECTORIZED static void sum_any_frame(const pf_plan *plan, const pf_task *task,
                                        pf_frame_terms request, int64_t frame) {
    switch (request.kind) {
    case PF_BY_POSITION:
        sum_frame(PF_BY_POSITION, plan, *task, request, frame, 0);
        break;
    case PF_BY_WEIGHT:
        for (int plane = 0; plane < pf_summed_planes(PF_BY_WEIGHT, &task->model); plane++)
            sum_frame(PF_BY_WEIGHT, plan, *task, request, frame, plane);
        break;
    case PF_BY_POWER:
        sum_frame(PF_BY_POWER, plan, *task, request, frame, 0);
        break;
    case PF_BY_COUNTS:
        sum_frame(PF_BY_COUNTS, plan, *task, request, frame, 0);
        break;
    }
}

void pf_cpu_sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->worker_count)
    for (int64_t frame = 0; frame < task->block.count; frame++)
        sum_any_frame(plan, task, request, frame);
}

static void take(double *sums, float *out, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)sums[i];
    memset(sums, 0, (size_t)count * sizeof *sums);
}

void pf_cpu_take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination) {
    if (!pf_ok(plan->device->pool.context))
        return;
    int64_t area = (int64_t)plan->spec.side * plan->spec.side;
    take(plan->probe_sum, (float *)sum, 2 * area * plan->spec.probe_modes);
    take(plan->probe_illumination, illumination, area);
}

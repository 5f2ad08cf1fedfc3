/* One pass over a block. Loops over a row are kept simple enough for the compiler to vectorize. */
#include "kernels/cpu/pass.h"

#include "kernels/pixel.h"

#include <omp.h>
#include <string.h>

/* One thread's view of the frame it works on. The task is a copy, which no store can alias. */
typedef struct {
    pf_task task;
    pf_cpu_worker worker;
    const pf_plan *plan;
    int64_t index, side, pitch, plane;
} frame_work;

PF_INLINE void multiply_by_transfer(const frame_work *frame, pf_complex *wave, bool inverse) {
    float sign = inverse ? -1 : 1;
    for (int64_t y = 0; y < frame->side; y++) {
        const pf_complex *transfer = frame->task.model.transfer + y * frame->side;
        pf_complex *row = wave + y * frame->pitch;
        PF_INDEPENDENT
        for (int64_t x = 0; x < frame->side; x++)
            pf_store(row + x,
                     pf_mul(pf_make(transfer[x].re, sign * transfer[x].im), pf_fetch(row + x)));
    }
}

PF_INLINE void propagate(const frame_work *frame, pf_complex *wave, bool inverse) {
    const pf_fft *fft = &frame->plan->fft;
    if (frame->task.model.transfer) {
        pf_fft_run(fft, wave, frame->worker.workspace, false);
        multiply_by_transfer(frame, wave, inverse);
        inverse = true;
    }
    pf_fft_run(fft, wave, frame->worker.workspace, inverse);
}

PF_INLINE void propagate_to_detector(pf_pass_kind kind, int input, const frame_work *frame,
                                     int mode, pf_complex *wave) {
    for (int y = 0; y < frame->side; y++) {
        pf_row row = pf_row_at(&frame->task, frame->index, mode, y);
        pf_complex *out = wave + y * frame->pitch;
        PF_INDEPENDENT
        for (int64_t x = 0; x < frame->side; x++)
            pf_store(out + x, pf_wave_in(kind, input, &frame->task, row, x));
    }
    propagate(frame, wave, false);
}

PF_INLINE pf_intensity_polynomial intensity_at(pf_pass_kind kind, const frame_work *frame,
                                               int64_t at) {
    pf_intensity_polynomial intensity = {{0}};
    for (int i = 0; i < PF_INTENSITY_TERMS(kind); i++)
        intensity.of[i] = frame->worker.intensity[i * frame->plane + at];
    return intensity;
}

PF_INLINE void add_mode(pf_pass_kind kind, const frame_work *frame, const pf_complex *spectra) {
    for (int64_t y = 0; y < frame->side; y++) {
        PF_INDEPENDENT
        for (int64_t at = y * frame->pitch; at < y * frame->pitch + frame->side; at++) {
            pf_intensity_polynomial intensity = intensity_at(kind, frame, at);
            pf_add_mode_intensity(kind, spectra + at, frame->plane, &intensity);
            for (int i = 0; i < PF_INTENSITY_TERMS(kind); i++)
                frame->worker.intensity[i * frame->plane + at] = intensity.of[i];
        }
    }
}

PF_INLINE void unpack_counts(const frame_work *frame, int64_t y) {
    const pf_block *block = &frame->task.block;
    int64_t start = (frame->index * frame->side + y) * frame->side;
    if (block->compact)
        for (int64_t x = 0; x < frame->side; x++)
            frame->worker.counts[x] = pf_count_at(block->counts, true, start + x);
    else
        memcpy(frame->worker.counts, (const float *)block->counts + start,
               (size_t)frame->side * sizeof(float));
}

/* Compares a frame with its counts, and overwrites the intensities with the factors. The terms
 * are summed down the columns first, which vectorizes. */
PF_INLINE void detect(pf_pass_kind kind, pf_noise noise, bool background, const frame_work *frame) {
    const pf_task *task = &frame->task;
    float scale = pf_frame_scale(kind, task, frame->index), *terms = frame->worker.terms;
    memset(terms, 0, (size_t)(PF_TERMS(kind) * frame->pitch) * sizeof *terms);
    for (int64_t y = 0; y < frame->side; y++) {
        unpack_counts(frame, y);
        PF_INDEPENDENT
        for (int64_t x = 0; x < frame->side; x++) {
            int64_t at = y * frame->pitch + x;
            pf_intensity_polynomial intensity = intensity_at(kind, frame, at);
            intensity.background = background ? task->pass.background[y * frame->side + x].re : 0;
            pf_detection found =
                pf_detect(kind, noise, task, intensity, frame->worker.counts[x], scale);
            frame->worker.intensity[at] = found.factor;
            if (background && kind == PF_GRADIENT)
                pf_store(task->pass.background_terms +
                             (frame->index * frame->side + y) * frame->side + x,
                         found.background_term);
            for (int i = 0; i < PF_TERMS(kind); i++)
                terms[i * frame->pitch + x] += found.terms[i];
        }
    }
    pf_range rows = pf_term_rows(&task->pass);
    for (int i = 0; i < pf_length(rows); i++)
        *pf_frame_sum(task, (int)rows.begin + i, frame->index) =
            pf_add_up(terms + i * frame->pitch, frame->side);
}

PF_INLINE void detect_any_noise(pf_pass_kind kind, bool background, const frame_work *frame) {
    if (kind == PF_PROJECT || frame->task.pass.noise == PF_GAUSSIAN)
        detect(kind, PF_GAUSSIAN, background, frame);
    else if (frame->task.pass.noise == PF_POISSON)
        detect(kind, PF_POISSON, background, frame);
    else
        detect(kind, PF_EUCLID, background, frame);
}

PF_INLINE void propagate_back(const frame_work *frame, pf_complex *spectrum) {
    for (int64_t y = 0; y < frame->side; y++) {
        PF_INDEPENDENT
        for (int64_t at = y * frame->pitch; at < y * frame->pitch + frame->side; at++)
            pf_store(spectrum + at, pf_scale(frame->worker.intensity[at], spectrum[at]));
    }
    propagate(frame, spectrum, true);
}

/* Returns the squared norm of the change. */
PF_INLINE double update_wave(const frame_work *frame, int mode, const pf_complex *correction) {
    const pf_task *task = &frame->task;
    float error = (float)*pf_frame_sum(task, PF_SUM_FOURIER_ERROR, frame->index);
    float weight = pf_correction_weight(&task->pass, error);
    float *changes = memset(frame->worker.terms, 0, (size_t)frame->side * sizeof(float));
    for (int y = 0; y < frame->side; y++, correction += frame->pitch) {
        pf_row row = pf_row_at(task, frame->index, mode, y);
        pf_complex *wave = task->block.waves + row.wave;
        PF_INDEPENDENT
        for (int64_t x = 0; x < frame->side; x++) {
            pf_complex updated = pf_wave_out(task, row, x, weight, correction[x]);
            changes[x] += pf_norm(pf_sub(updated, wave[x]));
            pf_store(wave + x, updated);
        }
    }
    return pf_add_up(changes, frame->side);
}

PF_INLINE void keep_residual(const frame_work *frame, int mode, const pf_complex *residual) {
    for (int y = 0; y < frame->side; y++)
        memcpy(frame->plan->residuals + pf_row_at(&frame->task, frame->index, mode, y).wave,
               residual + y * frame->pitch, (size_t)frame->side * sizeof *residual);
}

PF_INLINE void run_frame(pf_pass_kind kind, const frame_work *frame) {
    int modes = pf_modes(&frame->task.model);
    memset(frame->worker.intensity, 0,
           (size_t)(PF_INTENSITY_TERMS(kind) * frame->plane) * sizeof(float));
    for (int mode = 0; mode < modes; mode++) {
        pf_complex *spectra = frame->worker.spectra + (PF_RETURNS(kind) ? mode * frame->plane : 0);
        for (int input = 0; input < PF_INPUTS(kind); input++)
            propagate_to_detector(kind, input, frame, mode, spectra + input * frame->plane);
        add_mode(kind, frame, spectra);
    }

    if (kind != PF_PROJECT && frame->task.pass.background)
        detect_any_noise(kind, true, frame);
    else
        detect_any_noise(kind, false, frame);

    double change = 0;
    for (int mode = 0; PF_RETURNS(kind) && mode < modes; mode++) {
        pf_complex *wave = frame->worker.spectra + mode * frame->plane;
        propagate_back(frame, wave);
        if (kind == PF_PROJECT)
            change += update_wave(frame, mode, wave);
        else
            keep_residual(frame, mode, wave);
    }
    if (kind == PF_PROJECT)
        *pf_frame_sum(&frame->task, PF_SUM_EXIT_ERROR, frame->index) = change;
}

PF_VECTORIZED static void run_any_frame(const pf_plan *plan, const pf_task *task, int64_t index) {
    const frame_work frame = {
        .task = *task,
        .worker = plan->workers[omp_get_thread_num()],
        .plan = plan,
        .index = index,
        .side = plan->spec.side,
        .pitch = plan->pitch,
        .plane = (int64_t)plan->spec.side * plan->pitch,
    };
    switch (task->pass.kind) {
    case PF_PROJECT:
        run_frame(PF_PROJECT, &frame);
        break;
    case PF_MEASURE:
        run_frame(PF_MEASURE, &frame);
        break;
    case PF_GRADIENT:
        run_frame(PF_GRADIENT, &frame);
        break;
    case PF_LINE_SEARCH:
        run_frame(PF_LINE_SEARCH, &frame);
        break;
    case PF_FULL_LINE_SEARCH:
        run_frame(PF_FULL_LINE_SEARCH, &frame);
        break;
    }
}

void pf_cpu_pass(pf_plan *plan, const pf_task *task) {
    pf_context *context = plan->device->pool.context;
    if (!pf_ok(context) || !pf_check_pass(context, &plan->spec, task))
        return;
#pragma omp parallel for num_threads(plan->worker_count) schedule(dynamic)
    for (int64_t frame = 0; frame < task->block.count; frame++)
        run_any_frame(plan, task, frame);
}

PF_VECTORIZED static void start_waves_of(pf_task task, int64_t frame) {
    for (int mode = 0; mode < pf_modes(&task.model); mode++)
        for (int y = 0; y < task.model.side; y++) {
            pf_row row = pf_row_at(&task, frame, mode, y);
            PF_INDEPENDENT
            for (int x = 0; x < task.model.side; x++)
                pf_store(task.block.waves + row.wave + x, pf_product(&task, row, x));
        }
}

void pf_cpu_start_waves(pf_plan *plan, const pf_task *task) {
    if (!pf_ok(plan->device->pool.context))
        return;
#pragma omp parallel for num_threads(plan->spec.threads)
    for (int64_t frame = 0; frame < task->block.count; frame++)
        if (pf_is_started(task, frame))
            start_waves_of(*task, frame);
}

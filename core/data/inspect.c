#include "core/data/inspect.h"

#include <omp.h>
#include <string.h>

#define BATCH_PIXELS (INT64_C(1) << 22)

bool pf_prepare_frames(const pf_dataset *data, int64_t first, int64_t count, float *counts) {
    pf_pool pool = {.context = data->comm->context};
    int threads = (int)PF_MIN(pool.context->threads, count);
    int64_t bytes = pf_prepare_bytes(&data->preprocessing), area = data->area;
    char *scratch = PF_NEW(&pool, char, threads *bytes);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t i = 0; i < count; i++) {
        const float *frame = pf_ok(pool.context)
                                 ? pf_prepare_frame(data->source, &data->preprocessing, first + i,
                                                    scratch + omp_get_thread_num() * bytes)
                                 : NULL;
        if (frame)
            memcpy(counts + i * area, frame, (size_t)area * sizeof *frame);
    }
    pf_pool_clear(&pool);
    return pf_ok(pool.context);
}

/* `sums` is (2, side, side): each pixel's counts, and the frames in which it is valid. */
static void add_batch(pf_dataset *data, const float *counts, pf_range frames, double *sums) {
    int64_t side = data->preprocessing.side, area = data->area, count = pf_length(frames);
    pf_frame_summary *summary = &data->summary;
#pragma omp parallel num_threads(data->comm->context->threads)
    {
#pragma omp for nowait
        for (int64_t i = 0; i < count; i++) {
            int64_t frame = frames.begin + i;
            int valid = 0;
            pf_add_moments_of_frame(counts + i * area, side, side, summary->moments[frame]);
            for (int64_t pixel = 0; pixel < area; pixel++)
                valid += counts[i * area + pixel] >= 0;
            summary->powers[frame] = summary->moments[frame][0];
            summary->valid_pixels[frame] = (double)valid;
        }
#pragma omp for
        for (int64_t y = 0; y < side; y++)
            for (int64_t i = 0; i < count; i++)
                pf_add_to_mean(counts + i * area, false, (pf_range){y * side, (y + 1) * side}, sums,
                               sums + area);
    }
}

bool pf_inspect_frames(pf_dataset *data) {
    pf_pool pool = {.context = data->comm->context};
    int64_t frames = data->total_frames, area = data->area;
    int64_t batch = PF_MAX(BATCH_PIXELS / area, pool.context->threads);
    data->wants_mean_frame = data->wants_moments = true;
    pf_allocate_summary(data);
    float *counts = PF_NEW(&pool, float, batch *area);
    double *sums = PF_NEW(&pool, double, 2 * area);
    for (int64_t first = 0; first < frames && pf_ok(pool.context); first += batch) {
        pf_range run = {first, PF_MIN(first + batch, frames)};
        if (pf_prepare_frames(data, first, pf_length(run), counts))
            add_batch(data, counts, run, sums);
    }
    for (int64_t pixel = 0; pixel < area && pf_ok(pool.context); pixel++)
        data->summary.mean_frame[pf_rolled_pixel(data, pixel)] =
            sums[pixel] / fmax(sums[area + pixel], 1);
    pf_pool_clear(&pool);
    data->arrived_frames = frames;
    return pf_ok(pool.context) && pf_conclude_statistics(data, (double)data->source->markers);
}

void pf_mean_center(const pf_dataset *data, double center[2]) {
    center[0] = center[1] = 0;
    for (int64_t frame = 0; frame < data->total_frames; frame++)
        for (int axis = 0; axis < 2; axis++)
            center[axis] += data->summary.moments[frame][1 + axis] / data->statistics.total_counts;
}

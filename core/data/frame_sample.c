#include "core/data/frame_sample.h"

#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

#define SAMPLE_PIXELS (INT64_C(1) << 20)
enum { MIN_FRAMES = 6, MAX_FRAMES = 32 };

typedef struct {
    double distance_m; /* first, so that pf_ascending() sorts by it */
    int64_t place;
} candidate;

/* This rank's frames that have arrived, by their distance from their mean position. */
static int64_t list_from_middle(const pf_dataset *data, candidate *list) {
    const pf_local_frames *local = &data->local;
    double middle_m[2] = {0, 0};
    int64_t count = 0;
    for (int64_t place = 0; place < local->count; place++)
        if (local->numbers[place] < data->arrived_frames)
            list[count++].place = place;
    for (int64_t i = 0; i < count; i++)
        for (int axis = 0; axis < 2; axis++)
            middle_m[axis] +=
                data->source->positions_m[local->numbers[list[i].place]][axis] / (double)count;
    for (int64_t i = 0; i < count; i++) {
        const double *at_m = data->source->positions_m[local->numbers[list[i].place]];
        list[i].distance_m = hypot(at_m[0] - middle_m[0], at_m[1] - middle_m[1]);
    }
    qsort(list, (size_t)count, sizeof *list, pf_ascending);
    return count;
}

pf_frame_sample pf_sample_middle_frames(const pf_dataset *data, pf_pool *pool) {
    const pf_stream *stream = &data->stream;
    int64_t area = data->area, side = data->preprocessing.side;
    int64_t roll = pf_is_near_field(data) ? 0 : side - side / 2;
    candidate *list = PF_NEW(pool, candidate, data->local.count);
    int64_t frames = list ? list_from_middle(data, list) : 0;
    frames = PF_MIN(frames, pf_clamp(SAMPLE_PIXELS / area, MIN_FRAMES, MAX_FRAMES));
    pf_frame_sample sample = {frames, (int)side, PF_NEW(pool, float, (frames * area)),
                              pf_alloc(pool, frames, sizeof *sample.positions_m)};
    float *stored = PF_NEW(pool, float, area);
    for (int64_t i = 0; i < frames && pf_ok(pool->context); i++) {
        pf_memory memory;
        pf_device_copy_now(stream->device, stored,
                           pf_stream_counts_of(stream, list[i].place, &memory),
                           pf_stream_count_bytes(stream));
        float *out = sample.counts + i * area;
        for (int64_t y = roll; y < roll + side; y++)
            for (int64_t x = roll, row = y % side * side; x < roll + side; x++)
                *out++ = pf_count_at(stored, stream->compact, row + (x < side ? x : x - side));
        memcpy(sample.positions_m[i], data->source->positions_m[data->local.numbers[list[i].place]],
               sizeof *sample.positions_m);
    }
    return pf_ok(pool->context) ? sample : (pf_frame_sample){0};
}

pf_image pf_mean_amplitude(pf_pool *pool, const pf_frame_sample *sample) {
    int64_t area = (int64_t)sample->side * sample->side;
    double *sums = PF_NEW(pool, double, 2 * area);
    pf_image mean = {sums ? PF_NEW(pool, pf_complex, area) : NULL, 1, sample->side, sample->side};
    for (int64_t frame = 0; mean.data && frame < sample->frames; frame++)
        pf_add_to_mean(sample->counts + frame * area, false, (pf_range){0, area}, sums,
                       sums + area);
    for (int64_t pixel = 0; mean.data && pixel < area; pixel++)
        mean.data[pixel].re = (float)sqrt(sums[pixel] / fmax(sums[area + pixel], 1));
    return mean;
}

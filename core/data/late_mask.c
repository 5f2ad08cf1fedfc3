#include "core/data/late_mask.h"

#include "core/data/counting_noise.h"
#include "kernels/pixel.h"

#define PIECE_BYTES (INT64_C(8) << 20)
enum { NONZERO_PIXELS, NOISE, TALLIES };

/* The frames from `first` on that follow each other in one memory, up to `most`. */
static int64_t count_adjacent(const pf_stream *stream, int64_t first, int64_t most) {
    pf_memory memory, next_memory;
    const char *start = pf_stream_counts_of(stream, first, &memory);
    int64_t count = 1;
    while (count < most &&
           pf_stream_counts_of(stream, first + count, &next_memory) ==
               start + count * pf_stream_count_bytes(stream) &&
           next_memory == memory)
        count++;
    return count;
}

static void mask_count(void *counts, bool compact, int64_t index, double lost[TALLIES]) {
    float count = pf_count_at(counts, compact, index);
    lost[NONZERO_PIXELS] += count > 0;
    lost[NOISE] += pf_counting_noise(count);
    if (compact)
        ((uint16_t *)counts)[index] = PF_MASKED_16;
    else
        ((float *)counts)[index] = PF_MASKED;
}

/* Lists the scan's pixels as they lie in the rolled frame, and returns their number. */
static int64_t list_pixels(const pf_dataset *data, int scan, pf_numbers triples, int64_t *pixels) {
    int64_t count = 0, side = data->preprocessing.side;
    for (int64_t i = 0; pixels && i + 2 < triples.count; i += 3) {
        int64_t row = (int64_t)triples.values[i + 1], column = (int64_t)triples.values[i + 2];
        if (triples.values[i] != scan)
            continue;
        if (row < side && column < side)
            pixels[count++] = pf_rolled_pixel(data, row * side + column);
        else
            pf_fail(data->comm->context, PF_BAD_CONFIG,
                    "mask_pixels: (%lld, %lld) lies outside the frames of \"%s\", of side %lld",
                    (long long)row, (long long)column, data->config->is.label, (long long)side);
    }
    return count;
}

void pf_mask_loaded_pixels(pf_dataset *data, int scan, pf_numbers triples) {
    if (!triples.count)
        return;
    const pf_stream *stream = &data->stream;
    pf_pool pool = {.context = data->comm->context};
    int64_t *pixels = PF_NEW(&pool, int64_t, triples.count / 3);
    int64_t count = list_pixels(data, scan, triples, pixels);
    int64_t bytes = pf_stream_count_bytes(stream), most = PF_MAX(PIECE_BYTES / bytes, 1);
    void *piece = pf_alloc(&pool, PF_MIN(most, data->local.count), (size_t)bytes);
    double lost[TALLIES] = {0};
    for (int queue = 0; queue < PF_QUEUES; queue++)
        stream->device->backend->finish(stream->device, queue);
    for (int64_t first = 0; count && first < data->local.count && pf_ok(pool.context);) {
        pf_memory memory;
        void *home = pf_stream_counts_of(stream, first, &memory);
        int64_t frames = count_adjacent(stream, first, PF_MIN(most, data->local.count - first));
        pf_device_copy_now(stream->device, piece, home, frames * bytes);
        for (int64_t i = 0; i < frames * count && pf_ok(pool.context); i++)
            mask_count(piece, stream->compact, i / count * data->area + pixels[i % count], lost);
        pf_device_copy_now(stream->device, home, piece, frames * bytes);
        first += frames;
    }
    pf_pool_clear(&pool);
    pf_all_reduce(data->comm, lost, TALLIES);
    data->statistics.nonzero_pixels -= lost[NONZERO_PIXELS];
    data->statistics.counting_noise -= lost[NOISE];
    data->statistics.excess_noise = 0;
}

#include "kernels/cuda/mixed_radix.h"

enum {
    WARP = 32,
    HALF_WARP = 16, /* threads, whose complex numbers fill the banks of shared memory once */
    MAX_LOG_LINES = 4,
    MIN_THREADS = 128,
    USUAL_THREADS = 192,
    PROCESSOR_BYTES = 192 << 10, /* of shared memory; with more, too little is left as a cache */
    /* Tiles are kept small, so that a processor has several blocks to turn to. */
    USUAL_TILE_BYTES = 42 << 10,
    /* But a tile may take half of a processor to have PF_FAST_LOG_COLUMNS. With fewer than 4
     * columns, it would waste what it reads. */
    MIN_LOG_COLUMNS = 2,
};

/* Writes `count` radices in rising order whose product is `side`, with the largest of them as small
 * as it can be. Returns false if there are none. */
static bool factorize(int side, int count, int max_radix, int *radices) {
    if (count == 0)
        return side == 1;
    for (int radix = 2; radix <= max_radix; radix++) {
        radices[count - 1] = radix;
        bool exists = radix <= PF_MAX_RADIX || radix == PF_EXTRA_RADIX;
        if (exists && side % radix == 0 && factorize(side / radix, count - 1, radix, radices))
            return true;
    }
    return false;
}

/* The first stage reads the columns from memory, and a small radix has few loads under way. So it
 * gets the largest radix up to 12. Larger ones are faster in a later stage. */
static void choose_first_radix(int *radices, int count) {
    int best = count - 1;
    while (best > 0 && radices[best] > 12)
        best--;
    int first = radices[best];
    radices[best] = radices[0];
    radices[0] = first;
}

pf_mixed_radix pf_mixed_radix_for(int side) {
    int radices[PF_MAX_STAGES], count = 1;
    while (count <= PF_MAX_STAGES && !factorize(side, count, PF_EXTRA_RADIX, radices))
        count++;
    pf_mixed_radix fft = {side, .length = 1};
    if (count > PF_MAX_STAGES || side > PF_MAX_TILED_SIDE)
        return fft;
    fft.stage_count = count;
    choose_first_radix(radices, count);
    /* With odd strides, neighbours along any digit lie on different banks. */
    for (int i = count - 1, first = 0; i >= 0; first += side / radices[i--]) {
        fft.stages[i] =
            (pf_stage){radices[i], fft.length | 1, first, pf_divider_for(side / radices[i])};
        fft.length = radices[i] * fft.stages[i].stride;
    }
    return fft;
}

static int butterfly_count(const pf_mixed_radix *fft) {
    return fft->stages[0].first + (int)fft->stages[0].butterflies.divisor;
}

int64_t pf_mixed_radix_bytes(const pf_mixed_radix *fft) {
    return butterfly_count(fft) * (int64_t)sizeof(pf_butterfly) +
           (int64_t)sizeof(uint16_t) * PF_DOMAINS * fft->side;
}

static uint16_t place_of(const pf_mixed_radix *fft, pf_domain domain, int index) {
    int place = 0;
    for (int i = 0; i < fft->stage_count; i++) {
        const pf_stage *stage = &fft->stages[domain == PF_OF_PIXELS ? fft->stage_count - 1 - i : i];
        place += index % stage->radix * stage->stride;
        index /= stage->radix;
    }
    return (uint16_t)place;
}

void pf_fill_mixed_radix(pf_mixed_radix *fft, void *staged, const void *on_device) {
    pf_butterfly *butterflies = staged;
    uint16_t *places = (uint16_t *)(butterflies + butterfly_count(fft));
    int side = fft->side, higher = 1; /* the product of the radices before a stage */
    for (int i = 0; i < fft->stage_count; higher *= fft->stages[i++].radix) {
        const pf_stage *stage = &fft->stages[i];
        int lower = side / higher / stage->radix;
        /* The last stage goes by frequencies, so that neighbours in memory are taken together. */
        for (int j = 0; j < higher * lower; j++) {
            uint16_t place = lower == 1 ? place_of(fft, PF_OF_FREQUENCIES, j)
                                        : place_of(fft, PF_OF_PIXELS,
                                                   j / lower * lower * stage->radix + j % lower);
            butterflies[stage->first + j] = (pf_butterfly){place, (uint16_t)(j % lower * higher)};
        }
    }
    for (int i = 0; i < PF_DOMAINS * side; i++)
        places[i] = place_of(fft, i / side, i % side);
    fft->butterflies = on_device;
    fft->places = (const uint16_t *)(fft->butterflies + butterfly_count(fft));
}

static int log_lines_for(int64_t line_bytes, bool of_columns) {
    int log_lines = MAX_LOG_LINES;
    while (log_lines > (of_columns ? PF_FAST_LOG_COLUMNS : 0) &&
           line_bytes << log_lines > USUAL_TILE_BYTES)
        log_lines--;
    return of_columns && line_bytes << log_lines > PROCESSOR_BYTES / 2 ? MIN_LOG_COLUMNS
                                                                       : log_lines;
}

pf_tile_shape pf_tile_shape_for(const pf_mixed_radix *fft, bool of_columns, int64_t waves) {
    int log_lines = log_lines_for(waves * fft->length * (int64_t)sizeof(pf_complex), of_columns);
    /* A half warp takes `together` butterflies of each line. The lines stay out of each other's
     * banks if their pitch is an odd multiple of that. */
    int lines = 1 << log_lines, together = PF_MAX(HALF_WARP / lines, 1);
    int pitch = (int)(pf_ceil_div(fft->length, together) | 1) * together;
    int64_t bytes = waves * lines * pitch * (int64_t)sizeof(pf_complex);
    /* The blocks that have room on a processor share its threads. Narrow tiles of columns have
     * butterflies for only few threads in their last stage. */
    int64_t butterflies =
        waves * lines * fft->stages[PF_MAX(fft->stage_count, 1) - 1].butterflies.divisor;
    int min_threads = of_columns && butterflies <= MIN_THREADS ? MIN_THREADS : USUAL_THREADS;
    int64_t blocks = pf_clamp(PROCESSOR_BYTES / bytes, 1, PF_MAX_TILE_THREADS / min_threads);
    int threads = (int)(PF_MAX_TILE_THREADS / blocks / WARP) * WARP;
    return (pf_tile_shape){log_lines, pitch, (int)waves, (int)pf_ceil_div(fft->side, lines),
                           threads,   bytes};
}

#include "core/data/ingest.h"

#include "base/random.h"
#include "core/data/counting_noise.h"
#include "core/parallel/host.h"
#include "kernels/pixel.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define STAGE_BYTES (INT64_C(16) << 20)
#define PREPARING_BYTES (INT64_C(1) << 30)
#define EARLY_BYTES (INT64_C(1) << 30)
#define EARLY_SHARE 64 /* of the free memory, as nothing has been planned yet */
/* Ranks meet after each round, so that a failure on one soon stops the others. */
enum { ROUNDS = 16, STAGES = 2, TABLED_COUNTS = 1024 };

/* A frame's number in the input, and its place among this rank's. */
typedef struct {
    int64_t number, place;
} wanted_frame;

/* What is kept of each frame, so that totals do not depend on threads or ranks. */
enum {
    POWER,
    VALID_PIXELS,
    NONZERO_PIXELS,
    NOISE,
    FLOOR,
    CHECKSUM,
    MOMENTS,
    TALLIES = MOMENTS + 3
};

struct pf_ingestion {
    pf_dataset *data;
    pf_pool *pool;
    const wanted_frame *wanted; /* in the input's order, which is the fast way through a file */
    int threads;
    int64_t stage_frames, stages_used;
    char *scratch, *stages[STAGES];
    double (*tallies)[TALLIES]; /* for each of this rank's places */
    /* For the mean frame, (2, side, side): this rank's sum of counts, and of valid frames. */
    double *pixel_sums;
    double floor_table[TABLED_COUNTS];
    bool too_wide;   /* a count does not fit 16 bits */
    uint16_t *early; /* the first of the wanted frames, packed before there was a device */
    int64_t early_frames;
};

static int loading_threads(const pf_dataset *data) {
    return (int)pf_clamp(PREPARING_BYTES / pf_prepare_bytes(&data->preprocessing), 1,
                         data->comm->context->threads);
}

/* Pinning memory takes longer than filling it, so even a small scan uses each stage several times.
 */
static int64_t stage_frames(const pf_dataset *data) {
    int64_t frames =
        PF_MIN(STAGE_BYTES / (data->area * (int64_t)sizeof(float)), data->local.count / ROUNDS);
    return pf_clamp(PF_MAX(frames, loading_threads(data)), 1, PF_MAX(data->local.count, 1));
}

int64_t pf_ingestion_bytes(const pf_dataset *data) {
    return loading_threads(data) * pf_prepare_bytes(&data->preprocessing) +
           STAGES * stage_frames(data) * data->area * (int64_t)sizeof(float);
}

/* I − I ln I + ln I!, which kernels leave out of the Poisson cost. */
static double poisson_floor(double count) {
    if (count >= 64) /* Stirling's series, which has no cancellation */
        return 0.5 * log(2 * M_PI * count) + 1 / (12 * count) - 1 / (360 * count * count * count);
    return count > 0 ? count - count * log(count) + pf_log_factorial(count) : 0;
}

/* It tells one scan from another, and is no defence against intent. */
static uint32_t checksum_of(const float *counts, int64_t area, int64_t number) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < area; i++) {
        uint32_t bits;
        memcpy(&bits, counts + i, sizeof bits);
        sum += (bits ^ bits >> 15) * (2 * (uint32_t)i + 1);
    }
    return sum * (2 * (uint32_t)number + 1);
}

static void measure_frame(pf_ingestion *ingestion, const float *counts, wanted_frame frame) {
    enum { LANES = 8 }; /* separate sums, so that the loop can be vectorized */
    const pf_dataset *data = ingestion->data;
    int64_t area = data->area;
    int masked = 0, nonzero = 0, single = 0, bright = 0;
    double lanes[LANES] = {0}, power = 0, floor = 0;
    for (int64_t i = 0; i + LANES <= area; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += PF_MAX(counts[i + lane], 0);
    for (int64_t i = area - area % LANES; i < area; i++)
        power += PF_MAX(counts[i], 0);
    for (int lane = 0; lane < LANES; lane++)
        power += lanes[lane];
    for (int64_t i = 0; i < area; i++) {
        masked += counts[i] < 0;
        nonzero += counts[i] > 0;
        single += counts[i] == 1;
        bright += counts[i] >= 2;
    }
    double noise = single * (double)pf_counting_noise(1) + bright * (double)pf_counting_noise(2);
    for (int64_t i = 0; nonzero > single + bright && i < area; i++)
        noise += counts[i] != 1 && counts[i] < 2 ? pf_counting_noise(counts[i]) : 0;
    for (int64_t i = 0; data->wants_poisson_floor && i < area; i++) {
        int whole = (int)fminf(fmaxf(counts[i], 0), TABLED_COUNTS - 1);
        floor +=
            (float)whole == counts[i] ? ingestion->floor_table[whole] : poisson_floor(counts[i]);
    }
    double *tallies = memset(ingestion->tallies[frame.place], 0, sizeof *ingestion->tallies);
    tallies[POWER] = power;
    tallies[VALID_PIXELS] = (double)(area - masked);
    tallies[NONZERO_PIXELS] = nonzero;
    tallies[NOISE] = noise;
    tallies[FLOOR] = floor;
    tallies[CHECKSUM] = checksum_of(counts, area, frame.number);
    if (data->wants_moments)
        pf_add_moments_of_frame(counts, data->preprocessing.side, data->preprocessing.side,
                                tallies + MOMENTS);
}

static void convert_to_photons(float *counts, int64_t area, double counts_per_photon) {
    for (int64_t i = 0; counts_per_photon != 1 && i < area; i++)
        counts[i] = counts[i] < 0 ? PF_MASKED : (float)(counts[i] / counts_per_photon);
}

/* Reads, measures and packs a wanted frame, with the beam at pixel 0 where the transform has it.
 * Returns false if a count does not fit. */
static bool take_frame(pf_ingestion *ingestion, int64_t i, bool compact, void *packed) {
    static const int unmoved[2];
    const pf_dataset *data = ingestion->data;
    char *scratch =
        ingestion->scratch + omp_get_thread_num() * pf_prepare_bytes(&data->preprocessing);
    float *counts = pf_ok(data->comm->context)
                        ? pf_prepare_frame(data->source, &data->preprocessing,
                                           ingestion->wanted[i].number, scratch)
                        : NULL;
    if (!counts)
        return true;
    convert_to_photons(counts, data->area, data->screening.counts_per_photon);
    measure_frame(ingestion, counts, ingestion->wanted[i]);
    return pf_pack_frame(counts, data->preprocessing.side,
                         pf_is_near_field(data) ? unmoved : data->preprocessing.center, compact,
                         packed);
}

static int64_t early_bytes(const pf_dataset *data) {
    return PF_MIN(pf_host_memory("") / data->comm->node.ranks / EARLY_SHARE, EARLY_BYTES);
}

bool pf_can_read_early(const pf_dataset *data) {
    int threads = loading_threads(data);
    return threads > 1 && threads * pf_prepare_bytes(&data->preprocessing) <= early_bytes(data);
}

void pf_read_during(pf_ingestion *ingestion, void (*slow_step)(void *user), void *user) {
    const pf_dataset *data = ingestion->data;
    int64_t area = data->area;
    int64_t room =
        PF_MIN(early_bytes(data) / (area * (int64_t)sizeof *ingestion->early), data->local.count);
    ingestion->early = PF_NEW(ingestion->pool, uint16_t, room * area);
    atomic_bool over = !ingestion->early, too_wide = false;
    _Atomic int64_t next = 0;
#pragma omp parallel num_threads(ingestion->threads)
    if (omp_get_thread_num() == 0) {
        slow_step(user);
        atomic_store(&over, true);
    } else {
        for (int64_t i; !over && !too_wide && (i = next++) < room;)
            if (!take_frame(ingestion, i, true, ingestion->early + i * area))
                too_wide = true;
    }
    ingestion->early_frames = PF_MIN(next, room);
    ingestion->too_wide = too_wide;
}

/* An evicted frame is written straight to its home; a resident one waits in the stage. */
static void *packed_at(const pf_ingestion *ingestion, char *stage, pf_range run, int64_t i) {
    pf_memory memory;
    void *home = pf_stream_counts_of(&ingestion->data->stream, ingestion->wanted[i].place, &memory);
    return memory == PF_ON_HOST
               ? home
               : stage + (i - run.begin) * pf_stream_count_bytes(&ingestion->data->stream);
}

static void add_to_mean_frame(pf_ingestion *ingestion, char *stage, pf_range run) {
    const pf_dataset *data = ingestion->data;
    int64_t side = data->preprocessing.side;
#pragma omp parallel for num_threads(ingestion->threads)
    for (int64_t y = 0; y < side; y++)
        for (int64_t i = run.begin; i < run.end; i++)
            pf_add_to_mean(packed_at(ingestion, stage, run, i), data->stream.compact,
                           (pf_range){y * side, (y + 1) * side}, ingestion->pixel_sums,
                           ingestion->pixel_sums + data->area);
}

/* Loads a run that fits one stage, while the other stage is being uploaded. */
static void load_run(pf_ingestion *ingestion, pf_range run) {
    pf_dataset *data = ingestion->data;
    pf_device *device = data->stream.device;
    char *stage = ingestion->stages[ingestion->stages_used++ % STAGES];
    bool too_wide = false;
#pragma omp parallel for num_threads(ingestion->threads) schedule(dynamic) reduction(| : too_wide)
    for (int64_t i = run.begin; i < run.end; i++) {
        void *packed = packed_at(ingestion, stage, run, i);
        if (i < ingestion->early_frames)
            memcpy(packed, ingestion->early + i * data->area,
                   (size_t)pf_stream_count_bytes(&data->stream));
        else
            too_wide |= !take_frame(ingestion, i, data->stream.compact, packed);
    }
    ingestion->too_wide = too_wide;
    if (ingestion->pixel_sums && pf_ok(data->comm->context))
        add_to_mean_frame(ingestion, stage, run);
    device->backend->finish(device, PF_UPLOAD);
    for (int64_t i = run.begin; i < run.end; i++) {
        pf_memory memory;
        void *home = pf_stream_counts_of(&data->stream, ingestion->wanted[i].place, &memory);
        if (memory == PF_ON_DEVICE)
            device->backend->copy(device, PF_UPLOAD, home, packed_at(ingestion, stage, run, i),
                                  pf_stream_count_bytes(&data->stream));
    }
}

static void start_over_with_floats(pf_ingestion *ingestion) {
    pf_stream_hold_counts(&ingestion->data->stream, false);
    ingestion->early_frames = ingestion->data->source->markers = 0;
    if (ingestion->pixel_sums)
        memset(ingestion->pixel_sums, 0,
               2 * (size_t)ingestion->data->area * sizeof *ingestion->pixel_sums);
}

/* Counts are tried at 16 bits. At the first that does not fit, loading starts over with floats. */
static void load_all(pf_ingestion *ingestion) {
    pf_dataset *data = ingestion->data;
    pf_context *context = data->comm->context;
    int64_t frames = data->local.count, done = 0;
    if (ingestion->too_wide)
        start_over_with_floats(ingestion);
    else
        pf_stream_hold_counts(&data->stream, true);
    for (int round = 1; round <= ROUNDS && pf_check_all_ranks(data->comm); round++)
        while (done < frames * round / ROUNDS && pf_ok(context)) {
            pf_range run = {done, PF_MIN(done + ingestion->stage_frames, frames)};
            load_run(ingestion, run);
            done = ingestion->too_wide ? 0 : run.end;
            if (ingestion->too_wide)
                start_over_with_floats(ingestion);
        }
    data->stream.device->backend->finish(data->stream.device, PF_UPLOAD);
}

static void conclude_mean_frame(pf_ingestion *ingestion, pf_pool *scratch) {
    pf_dataset *data = ingestion->data;
    double *sums = PF_NEW(scratch, double, 2 * data->area);
    if (sums)
        memcpy(sums, ingestion->pixel_sums, 2 * (size_t)data->area * sizeof *sums);
    pf_all_reduce(data->comm, sums, 2 * data->area);
    for (int64_t i = 0; sums && i < data->area; i++)
        data->summary.mean_frame[i] = sums[i] / fmax(sums[data->area + i], 1);
}

/* Collective: brings all ranks' tallies together. */
static void conclude(pf_ingestion *ingestion) {
    pf_dataset *data = ingestion->data;
    pf_frame_summary *summary = &data->summary;
    pf_pool scratch = {.context = data->comm->context};
    double markers = (double)data->source->markers;
    pf_all_reduce(data->comm, &markers, 1);
    if (ingestion->pixel_sums)
        conclude_mean_frame(ingestion, &scratch);
    const double *all = pf_collect_rows(data, &scratch, *ingestion->tallies, TALLIES);
    data->arrived_frames = data->total_frames;
    for (int64_t i = 0; all && i < data->arrived_frames; i++) {
        summary->powers[i] = all[i * TALLIES + POWER];
        summary->valid_pixels[i] = all[i * TALLIES + VALID_PIXELS];
        if (summary->moments)
            memcpy(summary->moments[i], all + i * TALLIES + MOMENTS, sizeof *summary->moments);
    }
    pf_conclude_statistics(data, markers);
    for (int64_t i = 0; all && i < data->arrived_frames; i++) {
        data->statistics.poisson_floor += all[i * TALLIES + FLOOR];
        data->statistics.nonzero_pixels += all[i * TALLIES + NONZERO_PIXELS];
        data->statistics.counting_noise += all[i * TALLIES + NOISE];
        data->statistics.checksum += all[i * TALLIES + CHECKSUM];
    }
    pf_pool_clear(&scratch);
}

static int by_number(const void *a, const void *b) {
    int64_t left = ((const wanted_frame *)a)->number, right = ((const wanted_frame *)b)->number;
    return (left > right) - (left < right);
}

static const wanted_frame *list_wanted(const pf_dataset *data, pf_pool *pool) {
    int64_t frames = data->local.count;
    wanted_frame *wanted = PF_NEW(pool, wanted_frame, frames);
    if (!wanted)
        return NULL;
    for (int64_t place = 0; place < frames; place++)
        wanted[place] = (wanted_frame){data->local.numbers[place], place};
    qsort(wanted, (size_t)frames, sizeof *wanted, by_number);
    return wanted;
}

static void fill_floor_table(pf_ingestion *ingestion) {
    for (int count = 0; count < TABLED_COUNTS; count++)
        ingestion->floor_table[count] = poisson_floor(count);
}

pf_ingestion *pf_begin_ingestion(pf_dataset *data, pf_pool *pool) {
    pf_allocate_summary(data);
    pf_ingestion *ingestion = PF_NEW(pool, pf_ingestion, 1);
    if (!ingestion)
        return NULL;
    *ingestion = (pf_ingestion){
        .data = data,
        .pool = pool,
        .wanted = list_wanted(data, pool),
        .threads = loading_threads(data),
        .stage_frames = stage_frames(data),
        .scratch =
            PF_NEW(pool, char, loading_threads(data) * pf_prepare_bytes(&data->preprocessing)),
        .tallies = pf_alloc(pool, data->local.count, sizeof *ingestion->tallies),
        .pixel_sums = data->wants_mean_frame ? PF_NEW(pool, double, 2 * data->area) : NULL,
    };
    fill_floor_table(ingestion);
    return pf_ok(pool->context) ? ingestion : NULL;
}

bool pf_ingest(pf_ingestion *ingestion) {
    pf_dataset *data = ingestion->data;
    pf_context *context = data->comm->context;
    for (int i = 0; i < STAGES; i++)
        ingestion->stages[i] =
            pf_device_alloc(data->stream.device, PF_ON_HOST,
                            ingestion->stage_frames * data->area * (int64_t)sizeof(float));
    if (pf_ok(context))
        load_all(ingestion);
    if (pf_ok(context))
        conclude(ingestion);
    for (int i = 0; i < STAGES; i++)
        pf_device_free(data->stream.device, ingestion->stages[i]);
    return pf_ok(context);
}

bool pf_read_to_host(const pf_dataset *data, pf_source *source, const int64_t *numbers,
                     int64_t count, pf_pool *pool, pf_host_frames *out) {
    pf_dataset other = *data;
    other.source = source;
    int64_t bytes = pf_stream_count_bytes(&data->stream);
    int threads = loading_threads(data);
    wanted_frame *wanted = PF_NEW(pool, wanted_frame, count);
    pf_ingestion ingestion = {
        &other,
        pool,
        wanted,
        threads,
        .scratch = PF_NEW(pool, char, (threads * pf_prepare_bytes(&data->preprocessing))),
        .tallies = pf_alloc(pool, count, sizeof *ingestion.tallies)};
    *out = (pf_host_frames){out->counts ? out->counts : pf_alloc_dense(pool, count * bytes, 1),
                            PF_NEW(pool, pf_statistics, count)};
    if (!pf_ok(pool->context))
        return false;
    fill_floor_table(&ingestion);
    bool too_wide = false;
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(| : too_wide)
    for (int64_t i = 0; i < count; i++) {
        wanted[i] = (wanted_frame){numbers[i], i};
        too_wide |= !take_frame(&ingestion, i, data->stream.compact, out->counts + i * bytes);
        const double *own = ingestion.tallies[i];
        out->statistics[i] = (pf_statistics){
            own[POWER],          own[POWER], 1 - own[VALID_PIXELS] / (double)data->area,
            own[NONZERO_PIXELS], own[NOISE], own[FLOOR]};
    }
    return !too_wide && pf_ok(pool->context);
}

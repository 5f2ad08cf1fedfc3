#include "core/analysis/excess_noise.h"

#include "core/data/counting_noise.h"

/* Less excess than this may come from detail in the patterns. */
#define CLEAR_EXCESS 1.5
/* A level of brightness counts if it has the noise of about 400 lit pixels. */
#define MIN_NOISE 100.0
#define MAX_SPREAD 4.0                /* of a detector's excess, over the levels */
#define MAX_COLOUR 1.2                /* the gain in the wider band over that in the narrow one */
enum { WIDTH = 5 };                   /* of the filter */
enum { LEVELS = 24, MIN_LEVELS = 4 }; /* each is twice as bright as the one before */
/* What is measured at each level: the counts through a narrow band about the chessboard's frequency
 * and through a wider one, and their roots through the narrow one. */
enum { NARROW, WIDE, ROOTS, MEASURES };

typedef struct {
    double measured, poisson; /* variances */
} variance;

static double excess(variance of) {
    return of.measured / of.poisson;
}

/* What the filter gives along one axis, or along both. A masked pixel makes it NaN. */
typedef struct {
    float signal[MEASURES], poisson[MEASURES];
} filtered;

static const float taps[MEASURES][WIDTH] = {
    [NARROW] = {1, -4, 6, -4, 1}, [WIDE] = {0, -1, 2, -1, 0}, [ROOTS] = {1, -4, 6, -4, 1}};

/* Filters the five pixels from one downwards. Taking the difference of two frames removes the
 * detector's fixed pattern. */
static filtered filter_column(const float *a, const float *b, int64_t side) {
    filtered out = {0};
    for (int y = 0; y < WIDTH; y++) {
        float first = a[y * side], second = b[y * side];
        float counts = first < 0 || second < 0 ? NAN : first - second;
        float roots = sqrtf(first + PF_ANSCOMBE_OFFSET) - sqrtf(second + PF_ANSCOMBE_OFFSET);
        float root_noise = pf_counting_noise(first) + pf_counting_noise(second);
        for (int m = 0; m < MEASURES; m++) {
            out.signal[m] += taps[m][y] * (m == ROOTS ? roots : counts);
            out.poisson[m] += taps[m][y] * taps[m][y] * (m == ROOTS ? root_noise : first + second);
        }
    }
    return out;
}

/* Adds the 5 × 5 pixels of five neighbouring columns. */
static void add_patch(const filtered *columns, variance level[MEASURES]) {
    static const double norms[MEASURES] = {[NARROW] = 70 * 70, [WIDE] = 6 * 6, [ROOTS] = 70 * 70};
    filtered out = {0};
    for (int x = 0; x < WIDTH; x++)
        for (int m = 0; m < MEASURES; m++) {
            out.signal[m] += taps[m][x] * columns[x].signal[m];
            out.poisson[m] += taps[m][x] * taps[m][x] * columns[x].poisson[m];
        }
    for (int m = 0; m < MEASURES && !isnan(out.signal[NARROW]); m++) {
        level[m].measured += (double)out.signal[m] * out.signal[m] / norms[m];
        level[m].poisson += out.poisson[m] / norms[m];
    }
}

/* A detector's noise is white, and its gain is about the same at every level. Detail that is finer
 * than a pixel is stronger in the wider band, and grows with the brightness. */
static double excess_of(variance sums[LEVELS][MEASURES]) {
    double gain = INFINITY, colour = 0;
    variance total = {0, 0};
    int count = 0;
    for (int level = 0; level < LEVELS; level++) {
        const variance *of = sums[level];
        if (!(of[ROOTS].poisson >= MIN_NOISE))
            continue;
        gain = fmin(gain, excess(of[NARROW]));
        if (++count <= MIN_LEVELS) {
            colour += excess(of[WIDE]) / excess(of[NARROW]) / MIN_LEVELS;
            if (excess(of[NARROW]) > MAX_SPREAD * gain)
                return 1;
        }
        total.measured += fmin(excess(of[ROOTS]), MAX_SPREAD * gain) * of[ROOTS].poisson;
        total.poisson += of[ROOTS].poisson;
    }
    bool is_noise = count >= MIN_LEVELS && gain > CLEAR_EXCESS && colour < MAX_COLOUR;
    return is_noise ? fmax(excess(total), 1) : 1;
}

/* A pixel's level goes by all frames, so that it does not depend on the noise of the two. */
static int level_at(const pf_frame_sample *sample, int64_t pixel) {
    float total = 0;
    for (int64_t frame = 0; frame < sample->frames; frame++)
        total += PF_MAX(sample->counts[frame * sample->side * sample->side + pixel], 0);
    return (int)pf_clamp(ilogbf(total / (float)sample->frames + 1), 0, LEVELS - 1);
}

/* The patches whose top is in one row. `columns` and `levels` have room for a row. */
static void add_row(const pf_frame_sample *sample, int64_t y, filtered *columns, int *levels,
                    variance sums[LEVELS][MEASURES]) {
    int64_t side = sample->side, area = side * side;
    for (int64_t x = 0; x + WIDTH <= side; x++)
        levels[x] = level_at(sample, (y + WIDTH / 2) * side + x + WIDTH / 2);
    for (int64_t frame = 0; frame + 1 < sample->frames; frame += 2) {
        const float *row = sample->counts + frame * area + y * side;
        for (int64_t x = 0; x < side; x++)
            columns[x] = filter_column(row + x, row + area + x, side);
        for (int64_t x = 0; x + WIDTH <= side; x++)
            add_patch(columns + x, sums[levels[x]]);
    }
}

double pf_excess_noise(pf_comm *comm, const pf_frame_sample *sample) {
    enum { BANDS = 16 }; /* of rows, each with its own sums, so that threads leave no trace */
    variance bands[BANDS][LEVELS][MEASURES] = {{{{0}}}};
    pf_pool pool = {.context = comm->context};
    int64_t side = sample->side;
    filtered *columns = PF_NEW(&pool, filtered, (BANDS * side));
    int *levels = PF_NEW(&pool, int, (BANDS * side));
#pragma omp parallel for num_threads(comm->context->threads)
    for (int64_t band = 0; band < BANDS; band++)
        for (int64_t y = band; columns && levels && y + WIDTH <= side; y += BANDS)
            add_row(sample, y, columns + band * side, levels + band * side, bands[band]);
    pf_pool_clear(&pool);
    for (int band = 1; band < BANDS; band++)
        for (int level = 0; level < LEVELS; level++)
            for (int m = 0; m < MEASURES; m++) {
                bands[0][level][m].measured += bands[band][level][m].measured;
                bands[0][level][m].poisson += bands[band][level][m].poisson;
            }
    pf_all_reduce(comm, (double *)*bands, sizeof *bands / sizeof(double));
    return excess_of(*bands);
}

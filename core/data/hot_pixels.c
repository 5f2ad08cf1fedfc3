#include "core/data/hot_pixels.h"

#include <stdlib.h>

/* A true feature is this many times as bright as every pixel that touches it only if the probe
 * fills nearly all of the frame. It then has a skirt. */
#define SURE_CONTRAST 50.0f
#define MAX_TRUE_CONTRAST 1000.0f
/* A single pixel with less contrast is a defect if it has no skirt. In the far field, a true peak
 * is this sharp only if the probe is wider than three quarters of the frame. In the near field, the
 * beam's speckle may be as fine as a pixel. */
#define FAR_FIELD_CONTRAST 5.0f
#define NEAR_FIELD_CONTRAST 20.0f
/* A defect is this many times as bright as the pixels a little further off, which tells it from one
 * of a row of fringes. A skirt is as much brighter than those pixels. */
#define FRINGE_CONTRAST 2.0f
/* A line that leads to a peak this many times as bright is the streak of an edge. */
#define STREAK_CONTRAST 10.0f
/* A lens lets some of the beam through unfocused. That lands within so many pixels of the middle of
 * the light, as a peak that may be as sharp as a defect. */
#define ZERO_ORDER_REACH 3.0
/* Differences of fewer photons than this, in all frames together, may be noise. */
#define SIGNIFICANT_PHOTONS 30

enum {
    MAX_CLUSTER = 4,
    MIN_LINE = 8,
    REACH = 3, /* of the surroundings, which begin two pixels away */
};

typedef struct {
    int64_t y, x;
} pixel;

typedef struct {
    const float *levels;
    int64_t rows, columns;
    float contrast, contrast_over_skirt, noise;
    uint8_t *hot;     /* (rows, columns) */
    double middle[2]; /* of the light, in the far field; else NaN */
} search;

static float level_at(const search *in, int64_t y, int64_t x) {
    bool inside = y >= 0 && y < in->rows && x >= 0 && x < in->columns;
    return inside ? in->levels[y * in->columns + x] : PF_MASKED;
}

/* The pixels two and three away. */
typedef struct {
    float median;
    float bright; /* less the brightest few, as other defects may lie among them */
} surroundings;

static surroundings surroundings_of(const search *in, pixel at) {
    double levels[(2 * REACH + 1) * (2 * REACH + 1)];
    int count = 0;
    for (int y = -REACH; y <= REACH; y++)
        for (int x = -REACH; x <= REACH; x++)
            if ((abs(y) > 1 || abs(x) > 1) && level_at(in, at.y + y, at.x + x) >= 0)
                levels[count++] = level_at(in, at.y + y, at.x + x);
    qsort(levels, (size_t)count, sizeof *levels, pf_ascending);
    if (!count)
        return (surroundings){INFINITY, INFINITY};
    return (surroundings){(float)levels[count / 2], (float)levels[count - PF_MAX(count / 8, 1)]};
}

/* A round probe's peak has a bright rim. A square one's has four arms. The zero order lies among
 * other bright spots, so its rim need only stand above most of what is around it. */
static bool has_skirt(const search *in, pixel at, float rim, surroundings around) {
    float arms = fminf(fminf(level_at(in, at.y - 1, at.x), level_at(in, at.y + 1, at.x)),
                       fminf(level_at(in, at.y, at.x - 1), level_at(in, at.y, at.x + 1)));
    bool may_be_zero_order =
        hypot((double)at.y - in->middle[0], (double)at.x - in->middle[1]) <= ZERO_ORDER_REACH &&
        level_at(in, at.y, at.x) <= SURE_CONTRAST * rim;
    return rim >
               FRINGE_CONTRAST * (may_be_zero_order ? around.median : around.bright) + in->noise ||
           arms > in->contrast * around.median + in->noise;
}

/* The brightest pixel that touches a cluster. Its level is negative if all are masked. */
static pixel brightest_neighbour(const search *in, const pixel *cluster, int size) {
    pixel brightest = {-1, -1};
    for (int i = 0; i < 9 * size; i++) {
        pixel at = {cluster[i / 9].y + i % 9 / 3 - 1, cluster[i / 9].x + i % 3 - 1};
        bool member = false;
        for (int j = 0; j < size; j++)
            member |= cluster[j].y == at.y && cluster[j].x == at.x;
        if (!member && level_at(in, at.y, at.x) > level_at(in, brightest.y, brightest.x))
            brightest = at;
    }
    return brightest;
}

/* Grows a cluster from its brightest pixel, until all that touches it is far dimmer. */
static void examine_cluster(const search *in, pixel seed) {
    pixel cluster[MAX_CLUSTER] = {seed};
    float peak = level_at(in, seed.y, seed.x), dimmest = peak;
    /* The window's edge may hide a skirt. */
    bool at_edge =
        seed.y == 0 || seed.x == 0 || seed.y == in->rows - 1 || seed.x == in->columns - 1;
    for (int size = 1;; size++) {
        pixel next = brightest_neighbour(in, cluster, size);
        float rim = level_at(in, next.y, next.x);
        if (rim < 0 || rim > peak)
            return;
        if (dimmest > (size == 1 && !at_edge ? in->contrast : SURE_CONTRAST) * rim + in->noise) {
            surroundings around = surroundings_of(in, seed);
            if (dimmest > FRINGE_CONTRAST * around.bright &&
                (dimmest > in->contrast_over_skirt * rim || !has_skirt(in, seed, rim, around))) {
                for (int i = 0; i < size; i++)
                    in->hot[cluster[i].y * in->columns + cluster[i].x] = true;
                return;
            }
        }
        if (size == MAX_CLUSTER)
            return;
        cluster[size] = next;
        dimmest = fminf(dimmest, rim);
    }
}

/* A row or a column. */
typedef struct {
    pixel start, along;
    int64_t length;
} line;

static float level_on(const search *in, line on, int64_t i, int aside) {
    return level_at(in, on.start.y + i * on.along.y + aside * on.along.x,
                    on.start.x + i * on.along.x + aside * on.along.y);
}

static bool is_ridge(const search *in, line on, int64_t i) {
    for (int aside = 1; aside <= REACH; aside++) {
        float flank = fmaxf(level_on(in, on, i, -aside), level_on(in, on, i, aside));
        if (flank < 0 || level_on(in, on, i, 0) <= SURE_CONTRAST * flank + in->noise)
            return false;
    }
    return true;
}

static bool is_streak(const search *in, line on, pf_range run) {
    float dimmest = INFINITY, brightest = 0;
    for (int64_t i = run.begin; i < run.end; i++)
        dimmest = fminf(dimmest, level_on(in, on, i, 0));
    for (int64_t i = 0; i < on.length; i++)
        brightest = fmaxf(brightest, level_on(in, on, i, 0));
    return brightest > STREAK_CONTRAST * dimmest;
}

/* Marks long runs of pixels that stand far above those on either side of the line. */
static void examine_line(const search *in, line on) {
    for (int64_t i = 0; i < on.length; i += MIN_LINE) {
        pf_range run = {i, i};
        while (is_ridge(in, on, run.end))
            run.end++;
        while (pf_length(run) && is_ridge(in, on, run.begin - 1))
            run.begin--;
        bool hot = pf_length(run) >= MIN_LINE && !is_streak(in, on, run);
        for (int64_t j = run.begin; hot && j < run.end; j++)
            in->hot[(on.start.y + j * on.along.y) * in->columns + on.start.x + j * on.along.x] =
                true;
        i = PF_MAX(i, run.end - MIN_LINE);
    }
}

/* A quick test that nearly all other pixels fail: a cluster is too small to fill all directions. */
static bool may_be_hot(const search *in, int64_t y, int64_t x) {
    float ceiling = (level_at(in, y, x) - in->noise) / in->contrast;
    return ceiling > 0 && (level_at(in, y, x - 1) < ceiling || level_at(in, y, x + 1) < ceiling ||
                           level_at(in, y - 1, x) < ceiling || level_at(in, y + 1, x) < ceiling);
}

static void find_middle(search *in) {
    double sum = 0, moments[2] = {0, 0};
    for (int64_t y = 0; y < in->rows; y++)
        for (int64_t x = 0; x < in->columns; x++) {
            double level = fmaxf(level_at(in, y, x), 0);
            sum += level;
            moments[0] += level * (double)y;
            moments[1] += level * (double)x;
        }
    for (int axis = 0; axis < 2; axis++)
        in->middle[axis] = moments[axis] / sum;
}

pf_hot_pixels pf_find_hot_pixels(pf_pool *pool, const pf_mean_frame *mean, bool near_field) {
    pf_pool scratch = {.context = pool->context};
    int64_t area = pf_window_area(mean->window), count = 0;
    search in = {mean->levels,
                 pf_length(mean->window.rows),
                 pf_length(mean->window.columns),
                 near_field ? NEAR_FIELD_CONTRAST : FAR_FIELD_CONTRAST,
                 near_field ? SURE_CONTRAST : MAX_TRUE_CONTRAST,
                 (float)(SIGNIFICANT_PHOTONS * mean->one_photon),
                 PF_NEW(&scratch, uint8_t, area),
                 {NAN, NAN}};
    if (!in.hot)
        return (pf_hot_pixels){0};
    if (!near_field)
        find_middle(&in);
    for (int64_t y = 0; y < in.rows; y++)
        for (int64_t x = 0; x < in.columns; x++)
            if (may_be_hot(&in, y, x))
                examine_cluster(&in, (pixel){y, x});
    for (int64_t y = 0; y < in.rows; y++)
        examine_line(&in, (line){{y, 0}, {0, 1}, in.columns});
    for (int64_t x = 0; x < in.columns; x++)
        examine_line(&in, (line){{0, x}, {1, 0}, in.rows});

    for (int64_t i = 0; i < area; i++)
        count += in.hot[i];
    pf_hot_pixels found = {0, PF_NEW(pool, pf_hot_pixel, count)};
    for (int64_t i = 0; found.pixels && found.count < count; i++)
        if (in.hot[i])
            found.pixels[found.count++] = (pf_hot_pixel){
                (int32_t)(mean->window.rows.begin + i / in.columns),
                (int32_t)(mean->window.columns.begin + i % in.columns), in.levels[i]};
    pf_pool_clear(&scratch);
    return found;
}

void pf_mask_hot_pixels(const pf_hot_pixels *hot, pf_window window, float *counts) {
    int64_t rows = pf_length(window.rows), columns = pf_length(window.columns);
    for (int64_t i = 0; i < hot->count; i++) {
        int64_t y = hot->pixels[i].row - window.rows.begin;
        int64_t x = hot->pixels[i].column - window.columns.begin;
        if (y >= 0 && y < rows && x >= 0 && x < columns)
            counts[y * columns + x] = PF_MASKED;
    }
}

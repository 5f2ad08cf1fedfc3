/* Neighbouring pixels are joined along a minimum spanning tree, the most reliable pairs first, as
 * in Herráez et al., Applied Optics 41, 7437 (2002). A wrong step is then taken only where no
 * better path is left, and does not spread. */
#include "core/optics/unwrap.h"

enum { COSTS = 256, NO_EDGE = COSTS - 1, INVALID = COSTS - 2 };

typedef struct {
    const pf_image *image;
    const uint8_t *valid;
    float *phase;
    float *disorder; /* for each pixel, from 0 to 1: how much the slope changes around it */
    /* Each pixel's parent in its tree, or for a root minus the tree's size; and the turns by which
     * the pixel lies above its parent. */
    int64_t *parents;
    int32_t *turns;
} forest;

static float wrapped(float angle) {
    return angle > (float)M_PI    ? angle - (float)(2 * M_PI)
           : angle < -(float)M_PI ? angle + (float)(2 * M_PI)
                                  : angle;
}

/* The mean size of the phase's second differences along the axes and the diagonals, over 2π. */
static float disorder_at(const forest *of, int64_t y, int64_t x) {
    int64_t rows = of->image->rows, columns = of->image->columns;
    if (rows < 3 || columns < 3)
        return 0;
    const float *at = of->phase + pf_clamp(y, 1, rows - 2) * columns + pf_clamp(x, 1, columns - 2);
    const int64_t steps[] = {1, columns, columns - 1, columns + 1};
    float sum = 0;
    for (int i = 0; i < PF_COUNT(steps); i++)
        sum += fabsf(wrapped(at[steps[i]] - *at) - wrapped(*at - at[-steps[i]]));
    return sum / (float)(8 * M_PI);
}

/* Edge 2 i leads from pixel i to the right, and edge 2 i + 1 down. */
static int64_t far_end(const forest *of, int64_t edge) {
    return edge / 2 + (edge % 2 ? of->image->columns : 1);
}

/* The root spreads the small costs, which are the usual ones, over many classes. */
static uint8_t cost_of(const forest *of, int64_t edge) {
    int64_t a = edge / 2, b = far_end(of, edge);
    if (!of->valid[a] || !of->valid[b])
        return INVALID;
    float step = fabsf(wrapped(of->phase[b] - of->phase[a])) / (float)M_PI;
    float cost = (step + of->disorder[a] + of->disorder[b]) / 3;
    return (uint8_t)((INVALID - 1) * sqrtf(PF_MIN(cost, 1)));
}

/* Returns a pixel's root, and its turns above that. It halves the path on the way. */
static int64_t find_root(const forest *in, int64_t pixel, int32_t *turns) {
    for (*turns = 0; in->parents[pixel] >= 0; pixel = in->parents[pixel]) {
        int64_t parent = in->parents[pixel];
        if (in->parents[parent] >= 0) {
            in->turns[pixel] += in->turns[parent];
            in->parents[pixel] = in->parents[parent];
        }
        *turns += in->turns[pixel];
    }
    return pixel;
}

static void join(const forest *in, int64_t a, int64_t b) {
    int32_t turns[2];
    int64_t roots[2] = {find_root(in, a, &turns[0]), find_root(in, b, &turns[1])};
    if (roots[0] == roots[1])
        return;
    float step = in->phase[b] - in->phase[a];
    int32_t rise = turns[0] - turns[1] + (step < -(float)M_PI) - (step > (float)M_PI);
    int smaller = in->parents[roots[1]] >= in->parents[roots[0]];
    in->parents[roots[!smaller]] += in->parents[roots[smaller]];
    in->parents[roots[smaller]] = roots[!smaller];
    in->turns[roots[smaller]] = smaller ? rise : -rise;
}

/* Lists the edges by their cost, with a counting sort. Returns how many there are. */
static int64_t sort_edges(const pf_context *context, const forest *of, uint8_t *costs,
                          int64_t *order) {
    int64_t rows = of->image->rows, columns = of->image->columns, starts[COSTS + 1] = {0};
#pragma omp parallel for num_threads(context->threads)
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0, edge = 2 * y * columns; x < columns; x++)
            for (int down = 0; down < 2; down++, edge++)
                costs[edge] = (down ? y + 1 < rows : x + 1 < columns) ? cost_of(of, edge) : NO_EDGE;
    for (int64_t edge = 0; edge < 2 * rows * columns; edge++)
        starts[costs[edge] + 1]++;
    for (int cost = 0; cost < COSTS; cost++)
        starts[cost + 1] += starts[cost];
    int64_t count = starts[NO_EDGE];
    for (int64_t edge = 0; edge < 2 * rows * columns; edge++)
        order[starts[costs[edge]]++] = edge;
    return count;
}

bool pf_unwrap_phase(pf_context *context, const pf_image *image, const uint8_t *valid,
                     float *phase) {
    pf_pool pool = {.context = context};
    int64_t area = image->rows * image->columns;
    forest trees = {image,
                    valid,
                    phase,
                    PF_NEW(&pool, float, area),
                    PF_NEW(&pool, int64_t, area),
                    PF_NEW(&pool, int32_t, area)};
    uint8_t *costs = PF_NEW(&pool, uint8_t, 2 * area);
    int64_t *order = PF_NEW(&pool, int64_t, 2 * area);
    if (trees.disorder && trees.parents && trees.turns && costs && order) {
#pragma omp parallel for num_threads(context->threads)
        for (int64_t i = 0; i < area; i++) {
            phase[i] = atan2f(image->data[i].im, image->data[i].re);
            trees.parents[i] = -1;
        }
#pragma omp parallel for num_threads(context->threads)
        for (int64_t y = 0; y < image->rows; y++)
            for (int64_t x = 0; x < image->columns; x++)
                trees.disorder[y * image->columns + x] = disorder_at(&trees, y, x);
        for (int64_t i = 0, count = sort_edges(context, &trees, costs, order); i < count; i++)
            join(&trees, order[i] / 2, far_end(&trees, order[i]));
        for (int64_t i = 0; i < area; i++) {
            int32_t turns;
            find_root(&trees, i, &turns);
            phase[i] += (float)(2 * M_PI * turns);
        }
    }
    pf_pool_clear(&pool);
    return pf_ok(context);
}

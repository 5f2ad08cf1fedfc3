#include "io/layout.h"

/* An aborted scan may lack this share of its frames or positions. */
#define LONGEST_TAIL 0.25

/* The scan as a raster; a plain list has one row. */
typedef struct {
    int64_t shape[2];
    int64_t points; /* that have both a frame and a position */
    bool by_axes;   /* coordinates are given for each row and column, not for each point */
} raster;

static bool match(pf_pool *pool, const pf_stack *stack, int64_t frames, const pf_dataset *slow,
                  const pf_dataset *fast, raster *scan) {
    const pf_dataset *data = &stack->dataset;
    int64_t row_length = data->rank >= 4 ? data->shape[data->rank - 3] : frames;
    bool alike = slow->size == fast->size && slow->rank == fast->rank && slow->rank <= 2;
    bool axes =
        slow->rank == 1 && fast->rank == 1 && (row_length == frames || row_length == fast->size);
    int64_t planned = 0;
    if (alike && (!axes || slow->size * fast->size != frames)) {
        int64_t width = slow->rank == 2       ? slow->shape[1]
                        : row_length < frames ? row_length
                                              : slow->size;
        *scan =
            (raster){{pf_ceil_div(slow->size, width), width}, PF_MIN(frames, slow->size), false};
        planned = row_length == frames || row_length == width ? PF_MAX(frames, slow->size) : 0;
    }
    if (axes && (!planned || (double)scan->points < (1 - LONGEST_TAIL) * (double)planned)) {
        planned = PF_MAX(frames, slow->size * fast->size);
        *scan = (raster){{slow->size, fast->size}, PF_MIN(frames, slow->size * fast->size), true};
    }
    if (!planned || (double)scan->points < (1 - LONGEST_TAIL) * (double)planned)
        return pf_fail(
            pool->context, PF_BAD_DATA,
            "the frames %s, of the shape %s, do not match the positions %s, %s, and %s, %s",
            data->name, pf_dataset_shape(pool, data), slow->name, pf_dataset_shape(pool, slow),
            fast->name, pf_dataset_shape(pool, fast));
    if (scan->points < planned)
        pf_log(
            pool->context, PF_LOG_WARNING,
            "%s has %lld frames for %lld positions, as after an aborted scan; using the first %lld",
            data->name, (long long)frames,
            (long long)(scan->by_axes ? slow->size * fast->size : slow->size),
            (long long)scan->points);
    return true;
}

static const double *read_filter(pf_pool *pool, const pf_dataset_config *config,
                                 pf_outer_axis outer, int64_t points) {
    if (!config->file)
        return NULL;
    pf_dataset table;
    double *values = pf_read_reals(pool, config->file, config->key, &table);
    values = pf_take_outer(&table, values, outer);
    if (values && table.size < points)
        pf_fail(pool->context, PF_BAD_DATA, "%s has %lld values, for %lld frames", table.name,
                (long long)table.size, (long long)points);
    return values;
}

static pf_range bounds_of(pf_numbers given, int64_t length) {
    pf_range whole = {0, length};
    pf_range bounds = {given.count > 0 ? (int64_t)given.values[0] : 0,
                       given.count > 1 ? (int64_t)given.values[1] : length};
    return pf_overlap(whole, bounds);
}

/* Lists the points of the raster that are kept, and returns how many. */
static int64_t select_points(const pf_positions_config *config, const raster *scan,
                             const double *filter, int64_t *points) {
    const pf_numbers *given = config->bounding_box.bounds;
    pf_range rows = scan->shape[0] > 1 ? bounds_of(given[0], scan->shape[0]) : (pf_range){0, 1};
    pf_range columns = bounds_of(given[1], scan->shape[1]);
    int64_t count = 0;
    for (int64_t row = rows.begin; row < rows.end; row += config->skip)
        for (int64_t column = columns.begin; column < columns.end; column += config->skip) {
            int64_t point = row * scan->shape[1] + column;
            if (point < scan->points && (!filter || filter[point] > 0))
                points[count++] = point;
        }
    return count;
}

bool pf_layout_read(pf_pool *pool, const pf_data_config *config, const pf_stack *frames,
                    pf_outer_axis outer, const pf_coordinates axes[2], pf_layout *layout) {
    const pf_positions_config *positions = &config->positions;
    int64_t available = frames->frames / outer.count;
    raster scan = {0};
    if (!match(pool, frames, available, &axes[0].table, &axes[1].table, &scan))
        return false;
    const double *filter = read_filter(pool, &config->framefilter, outer, scan.points);
    int64_t *points = PF_NEW(pool, int64_t, scan.points);
    if (!points || !pf_ok(pool->context))
        return false;
    int64_t kept = select_points(positions, &scan, filter, points);
    if (!kept)
        return pf_fail(pool->context, PF_BAD_DATA,
                       "the bounding box and the frame filter leave no frame of %s",
                       frames->dataset.name);

    pf_numbers order = config->frameorder.indices;
    layout->count = order.count ? order.count : kept;
    layout->frames = PF_NEW(pool, int64_t, layout->count);
    layout->positions_m = pf_alloc(pool, layout->count, sizeof *layout->positions_m);
    for (int64_t i = 0; i < layout->count && pf_ok(pool->context); i++) {
        int64_t pick = order.count ? (int64_t)order.values[i] : i;
        if (pick >= kept)
            return pf_fail(pool->context, PF_BAD_DATA,
                           "frameorder.indices holds %lld, but there are only %lld frames",
                           (long long)pick, (long long)kept);
        int64_t point = points[pick], along[2] = {point / scan.shape[1], point % scan.shape[1]};
        layout->frames[i] = outer.index * available + point;
        for (int axis = 0; axis < 2; axis++)
            layout->positions_m[i][axis] = axes[axis].values[scan.by_axes ? along[axis] : point];
    }
    return pf_ok(pool->context);
}

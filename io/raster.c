#include "io/raster.h"

enum { SAMPLED_ROWS = 8 };

/* The beam's current is steady and nearly all of it reaches the camera, so frames of one exposure
 * have nearly the same total. A flyback frame's differs by at least this factor. */
#define FLYBACK_CONTRAST 1.5

/* The frames from `skipped` on, taken as rows of some length. */
typedef struct {
    pf_pool *pool;
    pf_frame_stack *frames;
    int64_t skipped, rows;
    float *counts;
    void *buffer;
} search;

static double total_of(const search *in, int64_t frame) {
    pf_window whole = {{0, in->frames->rows}, {0, in->frames->columns}};
    bool has_negatives;
    if (!pf_ok(in->pool->context) ||
        !pf_stack_read_counts(in->frames, in->skipped + frame, whole, (pf_count_range){NAN, NAN},
                              in->counts, in->buffer, &has_negatives))
        return 0;
    double total = 0;
    for (int64_t i = 0; i < pf_window_area(whole); i++)
        total += PF_MAX(in->counts[i], 0);
    return total;
}

/* Whether, in each of several rows, the frame at that place stands out from both its neighbours.
 * With a place past the first row, the search starts in the second. */
static bool is_flyback(const search *in, int64_t length, int64_t place) {
    int64_t count = in->frames->frames - in->skipped;
    int64_t rows = PF_MIN((count - 1 - place) / length + 1, in->rows - place / length);
    int64_t samples = PF_MIN(rows, SAMPLED_ROWS), brighter = 0, darker = 0;
    for (int64_t i = 0; i < samples && PF_MAX(brighter, darker) == i; i++) {
        int64_t frame = i * rows / samples * length + place;
        double before = total_of(in, frame > 0 ? frame - 1 : frame + 1), own = total_of(in, frame);
        double after = total_of(in, frame + 1 < count ? frame + 1 : frame - 1);
        double high = fmax(before, after), low = fmin(before, after);
        brighter += own > FLYBACK_CONTRAST * high + 2 * sqrt(high);
        darker += FLYBACK_CONTRAST * own + 2 * sqrt(low) < low;
    }
    return samples > 1 && PF_MAX(brighter, darker) == samples;
}

/* Returns the flyback frame's place in rows of that length, or -1 if there is none. It is the last
 * or the first, unless stray frames come before the scan. Then it is the brightest of a row. */
static int64_t find_flyback(search *in, int64_t length, bool after_strays) {
    int64_t area = in->frames->rows * in->frames->columns, brightest = 0;
    if (length < 3 || in->frames->frames - in->skipped < 2 * length - 1)
        return -1;
    in->counts = PF_NEW(in->pool, float, area);
    in->buffer = PF_NEW(in->pool, double, area);
    if (is_flyback(in, length, length - 1))
        return length - 1;
    if (is_flyback(in, length, 0))
        return 0;
    double most = 0;
    for (int64_t place = 0; after_strays && place < length - 1; place++) {
        double total = total_of(in, length + place);
        brightest = total > most ? place : brightest;
        most = fmax(most, total);
    }
    return after_strays && is_flyback(in, length, length + brightest) ? brightest : -1;
}

/* A raster and the length of its rows in the file. */
typedef struct {
    int64_t rows, columns, skipped, extra;
    bool is_users, is_guessed; /* Otherwise, the shape is the file's. */
} plan;

/* The frames of a square scan number n², or n (n + 1) with flyback, of which the last may lack. */
static void guess_square(int64_t count, int64_t extra, plan *scan) {
    int64_t side = (int64_t)sqrt((double)count);
    int64_t surplus = count - side * side;
    bool fits = extra == PF_UNSET ? surplus == 0 : surplus == side * extra;
    scan->is_guessed = true;
    if (fits || (extra != 0 && (surplus == side || surplus == side - 1) && extra <= 1))
        scan->rows = scan->columns = side;
}

static plan choose_shape(const pf_raster_config *raster, const pf_stated_raster *stated,
                         const pf_frame_stack *frames, bool may_guess) {
    const pf_array_info *array = &frames->array;
    const int64_t *shape = array->rank >= 4 ? array->shape + array->rank - 4 : stated->shape;
    plan scan = {.skipped = raster->skip_first,
                 .extra = PF_MAX(raster->extra_per_row, 0),
                 .is_users = !isnan(raster->count[0])};
    if (scan.is_users) {
        scan.rows = (int64_t)raster->count[0];
        scan.columns = (int64_t)raster->count[1];
    } else if (shape[0]) {
        scan.rows = shape[0];
        scan.columns = shape[1] - scan.extra;
    } else if (may_guess) {
        guess_square(frames->frames - scan.skipped, raster->extra_per_row, &scan);
    }
    return scan;
}

/* The flyback frame is either within the rows as they are known, or comes on top of them. */
static void look_for_flyback(pf_pool *pool, pf_frame_stack *frames, bool acts, plan *scan) {
    pf_pool scratch = {.context = pool->context};
    search in = {&scratch, frames, scan->skipped, scan->rows};
    int64_t count = frames->frames - scan->skipped, length = scan->columns + 1, place = -1;
    if (count > scan->rows * scan->columns)
        place = find_flyback(&in, length, count >= scan->rows * length);
    if (place < 0 && !scan->is_users && !scan->is_guessed)
        place = find_flyback(&in, --length, false);
    pf_pool_clear(&scratch);
    if (place < 0)
        return;
    int64_t skipped = scan->skipped + (place + 1) % length;
    pf_log(pool->context, acts ? PF_LOG_NOTICE : PF_LOG_WARNING,
           "%s has a flyback frame for each row of %lld positions; %s "
           "positions.raster.extra_per_row 1 and skip_first %lld",
           frames->array.name, (long long)length - 1,
           acts ? "they are left out, as with" : "to leave them out, set", (long long)skipped);
    if (acts)
        *scan = (plan){scan->rows, length - 1, skipped, 1, scan->is_users, scan->is_guessed};
}

/* A wrong row length shears the image without any other sign, so a count that is off is refused. */
static bool check_count(pf_context *context, const pf_data_config *settings,
                        const pf_frame_stack *frames, const plan *scan) {
    const char *name = frames->array.name;
    int64_t count = frames->frames - scan->skipped, length = scan->columns + scan->extra;
    int64_t surplus = count - (scan->rows * length - scan->extra);
    if (settings->positions.raster.extra_per_row == PF_UNSET && !scan->extra && scan->rows > 2 &&
        (surplus == scan->rows || surplus == scan->rows - 1) && !scan->is_guessed)
        return pf_fail(
            context, PF_BAD_DATA,
            "%s has %lld frames for %lld × %lld positions, which suggests a flyback frame "
            "in each row. If so, set positions.raster.extra_per_row to 1, and skip_first "
            "to 1 if it comes first; if not, set extra_per_row to 0",
            name, (long long)count, (long long)scan->rows, (long long)scan->columns);
    int64_t points = count / length * scan->columns + PF_MIN(count % length, scan->columns);
    if (scan->is_users ||
        (settings->num_frames != PF_UNSET && (surplus >= 0 || settings->num_frames <= points)))
        return true;
    if (surplus < 0 || surplus >= length + scan->extra)
        return pf_fail(context, PF_BAD_DATA,
                       "%s is %s: it has %lld frames for a scan of %lld × %lld positions. %s", name,
                       surplus < 0 ? "cut short" : "inconsistent", (long long)count,
                       (long long)scan->rows, (long long)scan->columns,
                       surplus < 0 ? "Set num_frames to use those that are there"
                                   : "Set positions.raster.count, skip_first and extra_per_row");
    return true;
}

static bool check_planned(pf_context *context, const pf_data_config *settings,
                          const pf_stated_raster *stated, const pf_frame_stack *frames,
                          const plan *scan) {
    return frames->frames + scan->extra >= stated->planned_frames || scan->is_users ||
           settings->num_frames != PF_UNSET ||
           pf_fail(context, PF_BAD_DATA,
                   "%s is cut short: it has %lld of the %lld frames that were to be taken. Set "
                   "num_frames to use those that are there",
                   frames->array.name, (long long)frames->frames,
                   (long long)stated->planned_frames);
}

/* Frames past the raster are left for the layout to warn of, unless it has flyback frames. */
static void list_points(const pf_data_config *settings, const pf_frame_stack *frames, plan *scan,
                        pf_raster_frames *fitted) {
    int64_t count = frames->frames - scan->skipped, length = scan->columns + scan->extra;
    int64_t points = count / length * scan->columns + PF_MIN(count % length, scan->columns);
    if (count < (scan->rows + 1) * length && scan->extra)
        points = PF_MIN(points, scan->rows * scan->columns);
    if (settings->num_frames != PF_UNSET && settings->num_frames <= points &&
        points < scan->rows * scan->columns) {
        scan->columns = PF_MIN(scan->columns, points);
        scan->rows = pf_ceil_div(points, scan->columns);
        points = scan->rows * scan->columns;
    }
    *fitted = (pf_raster_frames){scan->skipped, scan->columns, scan->extra, *frames};
    if (points == frames->frames && !scan->skipped && !scan->extra)
        return;
    fitted->points.frames = points;
    fitted->points.array = (pf_array_info){frames->array.name,
                                           3,
                                           {points, frames->rows, frames->columns},
                                           points * frames->rows * frames->columns};
}

bool pf_fit_raster(pf_pool *pool, pf_data_config *settings, const pf_stated_raster *stated,
                   pf_frame_stack *frames, pf_raster_frames *fitted) {
    pf_context *context = pool->context;
    pf_raster_config *raster = &settings->positions.raster;
    const char *name = frames->array.name;
    *fitted = (pf_raster_frames){.columns = 1, .points = *frames};
    if (raster->presence != PF_GIVEN)
        return true;
    if (raster->skip_first >= frames->frames)
        return pf_fail(context, PF_BAD_DATA, "skip_first leaves none of the %lld frames of %s",
                       (long long)frames->frames, name);
    bool is_4d_stem = (stated->is_4d_stem && settings->electrons) || settings->semi_angle > 0;
    plan scan = choose_shape(raster, stated, frames, is_4d_stem);
    if (scan.rows && scan.columns < 1)
        return pf_fail(context, PF_BAD_DATA, "extra_per_row leaves no frame in the rows of %s",
                       name);
    if (scan.rows && settings->electrons && frames->array.rank <= 4 &&
        raster->extra_per_row == PF_UNSET)
        look_for_flyback(pool, frames, is_4d_stem, &scan);
    if (!pf_ok(context) ||
        (stated->is_4d_stem && !check_planned(context, settings, stated, frames, &scan)))
        return false;
    if (!scan.rows || (scan.is_guessed && !scan.extra &&
                       scan.rows * scan.columns + scan.skipped != frames->frames))
        return pf_fail(context, PF_BAD_DATA,
                       "%s is a plain list of frames, so positions.raster needs a count: the rows "
                       "and columns of its %lld frames",
                       name, (long long)frames->frames);
    if (scan.is_guessed && frames->frames == 1)
        return pf_fail(context, PF_BAD_DATA,
                       "%s holds a single frame. If each frame of the scan has a file of its own, "
                       "stack them into one TIFF, .npy or HDF5 file",
                       name);
    if (scan.is_guessed)
        pf_log(context, PF_LOG_WARNING,
               "%s does not state the scan's shape; assuming %lld × %lld positions. If that is "
               "wrong, set positions.raster.count",
               name, (long long)scan.rows, (long long)scan.columns);
    bool is_checked = is_4d_stem && frames->array.rank <= 4;
    if (is_checked && !check_count(context, settings, frames, &scan))
        return false;
    if (is_checked || stated->shape[0] || scan.skipped || scan.extra)
        list_points(settings, frames, &scan, fitted);
    raster->count[0] = (double)scan.rows;
    raster->count[1] = (double)scan.columns;
    return true;
}

void pf_skip_flyback(const pf_raster_frames *fitted, const pf_frame_stack *frames,
                     pf_layout *layout) {
    int64_t kept = 0;
    for (int64_t i = 0; i < layout->count; i++) {
        int64_t point = layout->frames[i];
        int64_t frame = fitted->skipped + point + point / fitted->columns * fitted->extra;
        if (frame >= frames->frames)
            continue;
        layout->frames[kept] = frame;
        layout->positions_m[kept][0] = layout->positions_m[i][0];
        layout->positions_m[kept++][1] = layout->positions_m[i][1];
    }
    layout->count = kept;
    if (!kept)
        pf_fail(frames->context, PF_BAD_DATA, "%s has none of the frames that are selected",
                frames->array.name);
}

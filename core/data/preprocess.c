#include "core/data/preprocess.h"

#include "base/limits.h"
#include "core/data/loaders.h"

#include <omp.h>

enum { TRANSPOSE = 4, REVERSE_ROWS = 2, REVERSE_COLUMNS = 1 };

void pf_add_moments_of_frame(const float *counts, int64_t rows, int64_t columns,
                             double moments[3]) {
    for (int64_t y = 0; y < rows; y++, counts += columns) {
        double sum = 0, moment = 0;
#pragma omp simd reduction(+ : sum, moment)
        for (int x = 0; x < (int)columns; x++) {
            float count = PF_MAX(counts[x], 0.0f);
            sum += count;
            moment += (double)count * x;
        }
        moments[0] += sum;
        moments[1] += sum * (double)y;
        moments[2] += moment;
    }
}

void pf_add_to_mean(const void *counts, bool compact, pf_range pixels, double *restrict sums,
                    double *restrict valid) {
    const uint16_t *packed = counts;
    const float *floats = counts;
    for (int64_t i = pixels.begin; compact && i < pixels.end; i++) {
        int is_valid = packed[i] != PF_MASKED_16;
        sums[i] += is_valid * packed[i];
        valid[i] += is_valid;
    }
    for (int64_t i = pixels.begin; !compact && i < pixels.end; i++) {
        float count = PF_MAX(floats[i], 0.0f), is_valid = floats[i] >= 0 ? 1.0f : 0.0f;
        sums[i] += count;
        valid[i] += is_valid;
    }
}

/* The mean of the frames' centres of mass. The ranks take the frames in equal runs. */
static void find_center_of_mass(pf_comm *comm, pf_source *source, pf_screening *screening,
                                double center[2]) {
    pf_pool pool = {.context = comm->context};
    pf_window whole = {{0, source->shape[0]}, {0, source->shape[1]}};
    pf_screen_frames(screening, source, whole);
    int64_t area = pf_window_area(whole), frames = source->frames;
    int64_t stride = 2 * area; /* in doubles: scratch, then the counts */
    int64_t first = frames * comm->rank / comm->size, end = frames * (comm->rank + 1) / comm->size;
    double *buffers = PF_NEW(&pool, double, stride * comm->context->threads);
    double *moments = PF_NEW(&pool, double, 3 * frames);
#pragma omp parallel for num_threads(comm->context->threads) schedule(dynamic)
    for (int64_t frame = first; frame < end; frame++) {
        if (!pf_ok(comm->context))
            continue;
        double *scratch = buffers + stride * omp_get_thread_num();
        float *counts = (float *)(scratch + area) + area;
        if (!source->read(source, frame, whole, counts, scratch))
            continue;
        pf_mask_hot_pixels(&screening->hot_pixels, whole, counts);
        pf_add_moments_of_frame(counts, source->shape[0], source->shape[1], moments + 3 * frame);
    }
    pf_all_reduce(comm, moments, 3 * frames);
    double sum[2] = {0, 0}, lit = 0;
    for (int64_t frame = 0; pf_ok(comm->context) && frame < frames; frame++)
        if (moments[3 * frame] > 0) {
            lit++;
            sum[0] += moments[3 * frame + 1] / moments[3 * frame];
            sum[1] += moments[3 * frame + 2] / moments[3 * frame];
        }
    if (lit == 0)
        pf_fail(comm->context, PF_BAD_DATA, "%s has no counts to find a centre from", source->name);
    center[0] = sum[0] / lit;
    center[1] = sum[1] / lit;
    pf_pool_clear(&pool);
}

/* The detector with the padding that the config adds. */
typedef struct {
    int64_t before[2], shape[2];
} padded_detector;

static padded_detector pad(const pf_source *source) {
    pf_numbers padding = source->settings.padding;
    padded_detector detector;
    for (int64_t axis = 0; axis < 2; axis++) {
        int64_t after = padding.count ? (int64_t)padding.values[2 * axis + 1] : 0;
        detector.before[axis] = padding.count ? (int64_t)padding.values[2 * axis] : 0;
        detector.shape[axis] = detector.before[axis] + source->shape[axis] + after;
    }
    return detector;
}

/* Hdf5Loader with a shape crops as it reads, by rules of its own. */
static bool crops_on_reading(const pf_data_config *config) {
    return pf_loader_of(config)->crops_while_reading && !isnan(config->shape[0]) &&
           config->auto_center != true;
}

static bool find_center(pf_comm *comm, pf_source *source, pf_screening *screening,
                        padded_detector detector, double center[2]) {
    const pf_data_config *config = &source->settings;
    bool given = !isnan(config->center[0]) || config->center_rule != PF_CENTER_UNSET;
    bool by_mass = pf_loader_of(config)->crops_while_reading && !isnan(config->shape[0])
                       ? config->auto_center == true
                       : !given && config->auto_center != false;
    if (by_mass)
        find_center_of_mass(comm, source, screening, center);
    else if (config->auto_center == true)
        pf_log(comm->context, PF_LOG_NOTICE, "auto_center has no effect unless center is null");
    for (int axis = 0; axis < 2; axis++) {
        double length = (double)detector.shape[axis];
        if (by_mass)
            center[axis] += (double)detector.before[axis];
        else if (!isnan(config->center[axis]))
            center[axis] = config->center[axis];
        else
            center[axis] =
                config->center_rule == PF_CENTER_GEOMETRIC ? (length - 1) / 2 : floor(length / 2);
    }
    for (int axis = 0; axis < 2; axis++)
        if (!(center[axis] >= 0 && center[axis] < (double)detector.shape[axis]))
            return pf_fail(comm->context, PF_BAD_DATA,
                           "the centre (%g, %g) lies outside the %lld × %lld frames of %s",
                           center[0], center[1], (long long)detector.shape[0],
                           (long long)detector.shape[1], source->name);
    return true;
}

static void orient_center(int orientation, int64_t side, double center[2]) {
    double row = center[orientation & TRANSPOSE ? 1 : 0],
           column = center[orientation & TRANSPOSE ? 0 : 1];
    center[0] = orientation & REVERSE_ROWS ? (double)side - 1 - row : row;
    center[1] = orientation & REVERSE_COLUMNS ? (double)side - 1 - column : column;
}

void pf_transpose_pair(int64_t orientation, double pair[2]) {
    double y = pair[0];
    if (orientation > 0 && (orientation & TRANSPOSE)) {
        pair[0] = pair[1];
        pair[1] = y;
    }
}

void pf_to_detector(const pf_source *source, const pf_preprocessing *preprocessing,
                    double point[2]) {
    for (int axis = 0; axis < 2; axis++)
        point[axis] = (point[axis] + 0.5) * preprocessing->rebin - 0.5;
    orient_center(preprocessing->orientation & ~TRANSPOSE, pf_length(preprocessing->window.rows),
                  point);
    pf_transpose_pair(preprocessing->orientation, point);
    point[0] += (double)(preprocessing->window.rows.begin + pad(source).before[0]);
    point[1] += (double)(preprocessing->window.columns.begin + pad(source).before[1]);
}

/* `beam` is on the detector, with its padding. */
static void place_beam(const pf_source *source, const double beam[2],
                       pf_preprocessing *preprocessing) {
    padded_detector detector = pad(source);
    double bare[] = {beam[0] - (double)detector.before[0], beam[1] - (double)detector.before[1]};
    double exact[] = {bare[0] - (double)preprocessing->window.rows.begin,
                      bare[1] - (double)preprocessing->window.columns.begin};
    orient_center(preprocessing->orientation, pf_length(preprocessing->window.rows), exact);
    for (int axis = 0; axis < 2; axis++)
        preprocessing->beam_offset[axis] = remainder((exact[axis] + 0.5) / preprocessing->rebin -
                                                         0.5 - preprocessing->center[axis],
                                                     preprocessing->side);
    preprocessing->distortion = pf_distortion_of(source, bare);
}

/* Returns the window's side in the detector's pixels, or 0 after a failure. */
static int64_t choose_side(pf_context *context, const pf_source *source, padded_detector detector) {
    const pf_data_config *config = &source->settings;
    int64_t asked[2];
    for (int axis = 0; axis < 2; axis++)
        asked[axis] =
            isnan(config->shape[axis]) ? detector.shape[axis] : (int64_t)config->shape[axis];
    int64_t side = PF_MIN(asked[0], asked[1]);
    if (asked[0] != asked[1])
        pf_log(context, PF_LOG_NOTICE, "the %lld × %lld frames are cut to a square of %lld",
               (long long)asked[0], (long long)asked[1], (long long)side);
    if (side % config->rebin != 0 || side / config->rebin < 2 || side > PF_LARGEST_SIDE)
        return pf_fail(
            context, PF_BAD_DATA,
            "the frames of %s have a side of %lld; it must be at most %d, and rebin (%lld) "
            "times a whole number of at least 2",
            source->name, (long long)side, PF_LARGEST_SIDE, (long long)config->rebin);
    return side;
}

bool pf_plan_preprocessing(pf_comm *comm, pf_source *source, pf_screening *screening,
                           pf_preprocessing *preprocessing) {
    const pf_data_config *config = &source->settings;
    source->settings.orientation = PF_MAX(config->orientation, 0); /* it may be unset */
    padded_detector detector = pad(source);
    int64_t side = choose_side(comm->context, source, detector), half = side / 2;
    double center[2] = {0, 0};
    if (!side || !find_center(comm, source, screening, detector, center))
        return false;
    double beam[] = {center[0], center[1]};
    if (!isnan(config->center[0]))
        pf_check_padded_center(screening, source, config->center);

    bool moved = side != detector.shape[0] || side != detector.shape[1] || config->orientation ||
                 config->rebin > 1;
    pf_range window[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t start = moved ? (int64_t)nearbyint(center[axis]) - half : 0;
        center[axis] =
            crops_on_reading(config) ? center[axis] - (double)half : center[axis] - (double)start;
        if (crops_on_reading(config)) {
            start = (int64_t)floor(center[axis]);
            center[axis] = (double)half;
        }
        start -= detector.before[axis];
        window[axis] = (pf_range){start, start + side};
    }
    orient_center((int)config->orientation, side, center);
    *preprocessing = (pf_preprocessing){
        .window = {window[0], window[1]},
        .present = {pf_overlap(window[0], (pf_range){0, source->shape[0]}),
                    pf_overlap(window[1], (pf_range){0, source->shape[1]})},
        .orientation = (int)config->orientation,
        .rebin = (int)config->rebin,
        .side = (int)(side / config->rebin),
    };
    for (int axis = 0; axis < 2; axis++)
        preprocessing->center[axis] =
            (int)pf_wrap((int64_t)ceil(center[axis] / preprocessing->rebin), preprocessing->side);
    if (pf_window_area(preprocessing->present) == 0)
        return pf_fail(comm->context, PF_BAD_DATA, "the window misses the frames of %s",
                       source->name);
    place_beam(source, beam, preprocessing);
    pf_screen_frames(screening, source, preprocessing->present);
    pf_look_for_beam(screening, source, preprocessing->present);
    preprocessing->hot_pixels = screening->hot_pixels;
    source->markers = 0; /* they are counted while the frames are loaded */
    return pf_ok(comm->context);
}

int64_t pf_prepare_bytes(const pf_preprocessing *preprocessing) {
    int64_t bytes =
        pf_window_area(preprocessing->window) * (int64_t)(PF_READ_SCRATCH + sizeof(float));
    return 64 * pf_ceil_div(bytes, 64);
}

/* Pixel (y, x) of the window after orienting. */
static float oriented_pixel(const pf_preprocessing *preprocessing, const float *counts, int64_t y,
                            int64_t x) {
    int64_t last = pf_length(preprocessing->window.rows) - 1;
    y = preprocessing->orientation & REVERSE_ROWS ? last - y : y;
    x = preprocessing->orientation & REVERSE_COLUMNS ? last - x : x;
    bool swap = preprocessing->orientation & TRANSPOSE;
    int64_t row =
        (swap ? x : y) + preprocessing->window.rows.begin - preprocessing->present.rows.begin;
    int64_t column =
        (swap ? y : x) + preprocessing->window.columns.begin - preprocessing->present.columns.begin;
    int64_t rows = pf_length(preprocessing->present.rows),
            columns = pf_length(preprocessing->present.columns);
    bool present = row >= 0 && row < rows && column >= 0 && column < columns;
    return present ? counts[row * columns + column] : PF_MASKED;
}

static float binned_pixel(const pf_preprocessing *preprocessing, const float *counts, int64_t y,
                          int64_t x) {
    int rebin = preprocessing->rebin;
    double sum = 0;
    for (int64_t row = y * rebin; row < (y + 1) * rebin; row++)
        for (int64_t column = x * rebin; column < (x + 1) * rebin; column++) {
            float count = oriented_pixel(preprocessing, counts, row, column);
            if (count < 0)
                return PF_MASKED;
            sum += count;
        }
    return (float)(sum / (rebin * rebin));
}

float *pf_prepare_frame(pf_source *source, const pf_preprocessing *preprocessing, int64_t frame,
                        void *scratch) {
    int64_t area = pf_window_area(preprocessing->window);
    float *counts = (float *)((char *)scratch + area * PF_READ_SCRATCH), *prepared = scratch;
    if (!source->read(source, frame, preprocessing->present, counts, scratch))
        return NULL;
    pf_mask_hot_pixels(&preprocessing->hot_pixels, preprocessing->present, counts);
    pf_undistort(&preprocessing->distortion, source, frame, preprocessing->present, counts,
                 scratch);
    if (!preprocessing->orientation && preprocessing->rebin == 1 &&
        pf_window_area(preprocessing->present) == area)
        return counts;
    for (int64_t y = 0; y < preprocessing->side; y++)
        for (int64_t x = 0; x < preprocessing->side; x++)
            prepared[y * preprocessing->side + x] = binned_pixel(preprocessing, counts, y, x);
    return prepared;
}

/* Returns whether every count fits. */
static bool pack_run(const float *counts, int64_t length, bool compact, void *frame, int64_t at) {
    int misfits = 0;
    for (int64_t i = 0; !compact && i < length; i++)
        ((float *)frame)[at + i] = counts[i];
    for (int64_t i = 0; compact && i < length; i++) {
        float bounded = PF_MIN(counts[i], PF_MASKED_16 - 1);
        int whole = (int)bounded; /* PF_MASKED wraps round to PF_MASKED_16 */
        misfits |= (float)whole != counts[i];
        ((uint16_t *)frame)[at + i] = (uint16_t)whole;
    }
    return !misfits;
}

bool pf_pack_frame(const float *counts, int64_t side, const int origin[2], bool compact,
                   void *frame) {
    int64_t right = side - origin[1];
    bool fits = true;
    for (int64_t y = 0; y < side; y++) {
        const float *row = counts + (y + origin[0]) % side * side;
        fits &= pack_run(row + origin[1], right, compact, frame, y * side);
        fits &= pack_run(row, origin[1], compact, frame, y * side + right);
    }
    return fits;
}

#include "core/model/growth.h"

#include "base/stopwatch.h"
#include "core/data/bad_frames.h"
#include "core/data/ingest.h"
#include "core/data/subset.h"
#include "core/model/arrangement.h"
#include "core/model/frame_positions.h"
#include "core/model/partition.h"

#include <stdlib.h>
#include <string.h>

/* New frames wait on the host. For more than this, loading again is hardly slower. */
#define LARGEST_BATCH_BYTES (INT64_C(1) << 30)
#define GOLDEN_RATIO 0.6180339887498949

typedef struct {
    int64_t number; /* in the source */
    int64_t slot;   /* among the frames that were read to the host */
    int group;
    pf_corner corner;
} new_frame;

typedef struct {
    pf_forward *model;
    pf_pool *pool, *scratch;
    pf_source *source;
    char *stage;
    int64_t stage_bytes;
    int64_t *renumbered; /* for each frame that the scan had, its number in the source */
    new_frame *added;
    int64_t count; /* of those */
    pf_host_frames read;
} growth;

static bool has_moved(const pf_geometry *geometry, const double was_m[2], const double is_m[2]) {
    return !(hypot((is_m[0] - was_m[0]) / geometry->pixel_m[0],
                   (is_m[1] - was_m[1]) / geometry->pixel_m[1]) < 1e-3);
}

/* The frames that the scan has come in the same order in the source. */
static bool find_new_frames(growth *change, const bool *is_new) {
    const pf_geometry *geometry = &change->model->geometry;
    const pf_source *old = change->model->data->source, *source = change->source;
    int64_t matched = 0;
    change->renumbered = PF_NEW(change->scratch, int64_t, old->frames);
    change->added = PF_NEW(change->scratch, new_frame, PF_MAX(source->frames - old->frames, 0));
    for (int64_t number = 0; change->renumbered && change->added && number < source->frames;
         number++) {
        int64_t index = pf_input_index(source, number);
        if (matched < old->frames && index == pf_input_index(old, matched)) {
            if (has_moved(geometry, old->positions_m[matched], source->positions_m[number]))
                return false;
            change->renumbered[matched++] = number;
        } else if (is_new[index]) {
            if (old->frames + change->count >= source->frames)
                return false;
            new_frame *frame = &change->added[change->count];
            *frame = (new_frame){number, change->count++};
            if (!pf_find_corner(geometry, source->positions_m[number], &frame->corner))
                return false;
        }
    }
    return matched == old->frames && pf_ok(change->pool->context);
}

static bool read_new_frames(growth *change) {
    const pf_dataset *data = change->model->data;
    int64_t bytes = change->count * pf_stream_count_bytes(&data->stream);
    if (change->count > data->spare_frames || bytes > LARGEST_BATCH_BYTES)
        return false;
    change->read.counts = bytes <= change->stage_bytes ? change->stage : NULL;
    int64_t *numbers = PF_NEW(change->scratch, int64_t, change->count);
    for (int64_t i = 0; numbers && i < change->count; i++)
        numbers[i] = change->added[i].number;
    change->source->settings = data->source->settings;
    return numbers && pf_read_to_host(data, change->source, numbers, change->count, change->scratch,
                                      &change->read);
}

/* Cuts the source down to the frames that the scan had and the good new ones, and numbers them so.
 */
static bool leave_out_the_rest(growth *change) {
    const pf_dataset *data = change->model->data;
    int64_t frames = change->source->frames, good = 0;
    double mean = data->statistics.total_counts / (double)data->total_frames;
    uint8_t *left_out = PF_NEW(change->scratch, uint8_t, frames);
    int64_t *numbers = PF_NEW(change->scratch, int64_t, frames);
    if (!left_out || !numbers)
        return false;
    memset(left_out, 1, (size_t)frames);
    for (int64_t i = 0; i < change->count; i++)
        if (data->config->data.keep_bad_frames ||
            !pf_is_extreme_share(change->read.statistics[i].total_counts / mean))
            change->added[good++] = change->added[i];
    change->count = good;
    for (int64_t i = 0; i < data->total_frames; i++)
        left_out[change->renumbered[i]] = 0;
    for (int64_t i = 0; i < good; i++)
        left_out[change->added[i].number] = 0;
    for (int64_t i = 0, kept = 0; i < frames; kept += !left_out[i++])
        numbers[i] = kept;
    for (int64_t i = 0; i < data->total_frames; i++)
        change->renumbered[i] = numbers[change->renumbered[i]];
    for (int64_t i = 0; i < good; i++)
        change->added[i].number = numbers[change->added[i].number];
    change->source = pf_subset_of(change->source, left_out);
    return pf_ok(change->pool->context);
}

static int by_row(const void *left, const void *right) {
    const new_frame *a = left, *b = right;
    if (a->corner.y != b->corner.y)
        return a->corner.y - b->corner.y;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

/* Merges the new frames of a group, or of all if that is negative, into a run of old ones by their
 * rows. `from`, unless it is NULL, gets what pf_stream_insert_counts() takes. Returns the end. */
static int64_t merge(const growth *change, const int64_t *old, pf_range run, int group, int64_t to,
                     int64_t *numbers, int64_t *from) {
    const pf_corner *corners = change->model->geometry.corners;
    const new_frame *next = change->added, *end = next + change->count;
    for (int64_t place = run.begin;; to++) {
        while (next < end && group >= 0 && next->group != group)
            next++;
        if (next == end && place == run.end)
            return to;
        bool is_new = next < end && (place == run.end || next->corner.y < corners[old[place]].y);
        numbers[to] = is_new ? next->number : change->renumbered[old[place]];
        if (from)
            from[to] = is_new ? -1 - next->slot : place;
        next += is_new;
        place += !is_new;
    }
}

/* Frames keep their groups and their order, so their counts move in long runs. New ones are dealt
 * by the golden ratio, which no raster's width is in step with. */
static pf_local_frames order_frames(growth *change, int64_t *from) {
    const pf_local_frames *old = &change->model->data->local;
    int64_t count = old->count + change->count;
    pf_local_frames local = {count, PF_NEW(change->pool, int64_t, count),
                             PF_NEW(change->pool, int64_t, count), old->groups,
                             PF_NEW(change->pool, int64_t, old->groups + 1)};
    if (!local.sorted || !local.numbers || !local.group_starts)
        return local;
    for (int64_t i = 0; i < change->count; i++)
        change->added[i].group =
            (int)(old->groups * fmod(GOLDEN_RATIO * (double)(old->count + i), 1));
    qsort(change->added, (size_t)change->count, sizeof *change->added, by_row);
    merge(change, old->sorted, (pf_range){0, old->count}, -1, 0, local.sorted, NULL);
    for (int group = 0; group < old->groups; group++)
        local.group_starts[group + 1] =
            merge(change, old->numbers,
                  (pf_range){old->group_starts[group], old->group_starts[group + 1]}, group,
                  local.group_starts[group], local.numbers, from);
    return local;
}

static void add_to_totals(pf_statistics *totals, int64_t frames, const pf_statistics *frame) {
    totals->total_counts += frame->total_counts;
    totals->brightest_counts = fmax(totals->brightest_counts, frame->total_counts);
    totals->masked_share += (frame->masked_share - totals->masked_share) / (double)(frames + 1);
    totals->nonzero_pixels += frame->nonzero_pixels;
    totals->counting_noise += frame->counting_noise;
    totals->poisson_floor += frame->poisson_floor;
}

/* Renews all that is kept by a frame's number. */
static bool take_over(const growth *change, pf_local_frames local) {
    pf_geometry *geometry = &change->model->geometry;
    pf_dataset *data = change->model->data;
    pf_corner *corners = PF_NEW(change->pool, pf_corner, local.count);
    pf_frame_summary summary = {PF_NEW(change->pool, double, local.count),
                                PF_NEW(change->pool, double, local.count)};
    if (!corners || !summary.powers || !summary.valid_pixels || !pf_ok(change->pool->context))
        return false;
    for (int64_t i = 0; i < data->total_frames; i++) {
        corners[change->renumbered[i]] = geometry->corners[i];
        summary.powers[change->renumbered[i]] = data->summary.powers[i];
        summary.valid_pixels[change->renumbered[i]] = data->summary.valid_pixels[i];
    }
    for (const new_frame *frame = change->added; frame < change->added + change->count; frame++) {
        const pf_statistics *own = &change->read.statistics[frame->slot];
        corners[frame->number] = frame->corner;
        summary.powers[frame->number] = own->total_counts;
        summary.valid_pixels[frame->number] = round((1 - own->masked_share) * (double)data->area);
        add_to_totals(&data->statistics, data->total_frames++, own);
    }
    geometry->corners = corners;
    geometry->frames = change->model->view.frames = data->arrived_frames = local.count;
    summary.mean_frame = data->summary.mean_frame;
    data->summary = summary;
    data->spare_frames -= change->count;
    data->source = change->source;
    data->local = local;
    return true;
}

static bool insert_frames(growth *change) {
    pf_forward *model = change->model;
    pf_dataset *data = model->data;
    int64_t *from = PF_NEW(change->scratch, int64_t, data->local.count + change->count);
    pf_lap(change->pool->context, "reading");
    if (!from || !take_over(change, order_frames(change, from)))
        return false;
    pf_lap(change->pool->context, "ordering");
    pf_stream_insert_counts(&data->stream, from, data->local.count, change->read.counts);
    pf_lap(change->pool->context, "moving counts");
    pf_move_frame_rows(model, change->scratch, from);
    for (int64_t place = 0; model->unknowns[PF_POSITIONS] && place < data->local.count; place++)
        if (from[place] < 0)
            pf_offsets_of(model)[place] = pf_given_offset(model, data->local.numbers[place]);
    pf_lay_out_frames(model->problem, true);
    return true;
}

/* The tables of the groups were allocated for as many as the frames allowed then. */
static bool has_all_groups(const pf_problem *problem) {
    int wanted = problem->requirements->arrangement.groups;
    return pf_group_count(problem, wanted) >= wanted;
}

bool pf_grow_in_place(pf_experiment *experiment, pf_source *source, const bool *is_new, char *stage,
                      int64_t stage_bytes) {
    pf_pool scratch = {.context = source->pool->context};
    growth change = {experiment->models, source->pool, &scratch, source, stage, stage_bytes};
    bool has_grown = has_all_groups(experiment->problems) && find_new_frames(&change, is_new) &&
                     read_new_frames(&change) && leave_out_the_rest(&change) &&
                     insert_frames(&change);
    if (has_grown)
        pf_total_up_data(experiment);
    pf_pool_clear(&scratch);
    pf_lap(scratch.context, "laying out");
    return has_grown;
}

#include "core/model/partition.h"

#include <stdlib.h>

enum { MIN_GROUP_FRAMES = 4 };

/* One frame of one of an object's users, with the key that it is sorted by. */
typedef struct {
    uint64_t key;
    pf_forward *model;
    int64_t number;
} keyed_frame;

static int by_key(const void *left, const void *right) {
    const keyed_frame *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    if (a->model != b->model)
        return a->model->index - b->model->index;
    return (a->number > b->number) - (a->number < b->number);
}

static int64_t count_frames(const pf_unknown *object) {
    int64_t frames = 0;
    PF_EACH_USER (model, object)
        frames += model->data->total_frames;
    return frames;
}

/* NULL after a failure. */
static const keyed_frame *sort_frames(pf_pool *pool, const pf_unknown *object,
                                      uint64_t (*key_of)(pf_corner corner)) {
    keyed_frame *frames = PF_NEW(pool, keyed_frame, count_frames(object)), *next = frames;
    if (!frames)
        return NULL;
    PF_EACH_USER (model, object)
        for (int64_t number = 0; number < model->data->total_frames; number++)
            *next++ = (keyed_frame){key_of(pf_corner_of(&model->geometry, number)), model, number};
    qsort(frames, (size_t)(next - frames), sizeof *frames, by_key);
    return frames;
}

static uint64_t along_rows(pf_corner corner) {
    return (uint64_t)corner.y << 32 | (uint64_t)corner.x;
}

/* The rows that a frame's patch covers, without the margin. */
static pf_range rows_of(keyed_frame frame) {
    int64_t top = frame.model->geometry.corners[frame.number].y;
    return (pf_range){top, top + frame.model->geometry.side};
}

static void take_local_frames(const pf_unknown *object, const keyed_frame *frames, pf_range run) {
    PF_EACH_USER (model, object)
        model->data->local = (pf_local_frames){0};
    for (int64_t i = run.begin; i < run.end; i++)
        frames[i].model->data->local.count++;
    PF_EACH_USER (model, object) {
        pf_local_frames *local = &model->data->local;
        *local = (pf_local_frames){0, PF_NEW(model->data->pool, int64_t, local->count),
                                   PF_NEW(model->data->pool, int64_t, local->count)};
        if (!local->sorted)
            return;
    }
    for (int64_t i = run.begin; i < run.end; i++) {
        pf_local_frames *local = &frames[i].model->data->local;
        local->sorted[local->count++] = frames[i].number;
    }
}

bool pf_deal_frames(pf_unknown *object) {
    const pf_dataset *data = object->owner->data;
    pf_pool scratch = {.context = data->comm->context};
    int64_t count = count_frames(object), busy = PF_MIN(data->comm->size, count), boundary = 0;
    const keyed_frame *frames = sort_frames(&scratch, object, along_rows);
    object->space.bands = object->bands = PF_NEW(data->pool, pf_band, data->comm->size);
    object->bare_bands = PF_NEW(data->pool, pf_band, data->comm->size);
    pf_range own = {0, 0};
    for (int rank = 0; frames && object->bare_bands && rank < busy; rank++) {
        pf_range run = {count * rank / busy, count * (rank + 1) / busy};
        pf_band *band = &object->bare_bands[rank];
        band->touched = rows_of(frames[run.begin]);
        for (int64_t i = run.begin; i < run.end; i++)
            band->touched.end = PF_MAX(band->touched.end, rows_of(frames[i]).end);
        /* Half of the rows that two neighbours share go to each. */
        pf_range next = rows_of(frames[PF_MIN(run.end, count - 1)]);
        band->owned = (pf_range){boundary, PF_MAX(next.begin + pf_length(next) / 2, boundary)};
        boundary = band->owned.end;
        own = rank == data->comm->rank ? run : own;
    }
    if (pf_ok(scratch.context))
        take_local_frames(object, frames, own);
    pf_pool_clear(&scratch);
    return pf_ok(scratch.context);
}

void pf_cut_bands(pf_unknown *object, int64_t reach) {
    const pf_grid *grid = object->owner->geometry.grid;
    int64_t busy = PF_MIN(object->owner->data->comm->size, count_frames(object));
    int64_t margin = grid->margin, rows = grid->extent[0];
    for (int rank = 0; rank < busy; rank++) {
        const pf_band *bare = &object->bare_bands[rank];
        pf_band *band = &object->bands[rank];
        band->touched = (pf_range){bare->touched.begin, bare->touched.end + 2 * margin};
        band->owned = (pf_range){rank > 0 ? bare->owned.begin + margin : 0,
                                 rank + 1 < busy ? bare->owned.end + margin : rows};
        band->held = (pf_range){PF_MAX(PF_MIN(band->touched.begin, band->owned.begin - reach), 0),
                                PF_MIN(PF_MAX(band->touched.end, band->owned.end + reach), rows)};
    }
}

int pf_group_count(const pf_problem *problem, int wanted) {
    int64_t frames = 0;
    PF_EACH_MODEL (model, problem)
        frames += model->data->total_frames;
    return (int)PF_MAX(PF_MIN(wanted, frames / MIN_GROUP_FRAMES), 1);
}

/* How far along Hilbert's curve a pixel lies. */
static uint64_t along_curve(pf_corner corner) {
    uint32_t y = (uint32_t)corner.y, x = (uint32_t)corner.x;
    uint64_t distance = 0;
    for (uint32_t half = 1U << 30; half; half /= 2) {
        uint32_t right = (x & half) != 0, below = (y & half) != 0, row = y;
        distance += (uint64_t)half * half * ((3 * right) ^ below);
        if (!below) {
            y = right ? ~x : x;
            x = right ? ~row : row;
        }
    }
    return distance;
}

/* `group_of` has an entry for each of the data set's frames. */
static void order_by_group(pf_dataset *data, const int *group_of, int groups) {
    pf_local_frames *local = &data->local;
    int64_t placed = 0;
    local->groups = groups;
    local->group_starts = PF_NEW(data->pool, int64_t, groups + 1);
    for (int group = 0; local->group_starts && group < groups; group++) {
        for (int64_t i = 0; i < local->count; i++)
            if (group_of[local->sorted[i]] == group)
                local->numbers[placed++] = local->sorted[i];
        local->group_starts[group + 1] = placed;
    }
}

/* Neighbours along the curve are neighbours on the object, so dealing in turn spreads each group.
 */
bool pf_group_frames(const pf_unknown *object, int groups) {
    pf_pool scratch = {.context = object->owner->data->comm->context};
    const keyed_frame *frames = groups > 1 ? sort_frames(&scratch, object, along_curve) : NULL;
    int64_t count = count_frames(object);
    PF_EACH_USER (model, object) {
        int *group_of = PF_NEW(&scratch, int, model->data->total_frames);
        for (int64_t i = 0; frames && group_of && i < count; i++)
            if (frames[i].model == model)
                group_of[frames[i].number] = (int)(i % groups);
        if (group_of && pf_ok(scratch.context))
            order_by_group(model->data, group_of, groups);
    }
    pf_pool_clear(&scratch);
    return pf_ok(scratch.context);
}

pf_range pf_interior_places(const pf_forward *model, int group) {
    const int64_t *starts = model->data->local.group_starts;
    const pf_corner *corners = model->placement.corners;
    pf_range owned = model->unknowns[PF_OBJECT]->space.owned;
    pf_range places = {starts[group], starts[group + 1]};
    int margin = model->geometry.grid->margin, side = model->geometry.side;
    while (pf_length(places) && corners[places.begin].y - margin < owned.begin)
        places.begin++;
    while (pf_length(places) && corners[places.end - 1].y + side + margin > owned.end)
        places.end--;
    return pf_length(places) ? places : (pf_range){starts[group + 1], starts[group + 1]};
}

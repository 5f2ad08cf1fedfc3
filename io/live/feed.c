#include "io/live/feed.h"

#include "io/hdf5/chunks.h"
#include "io/live/growing.h"
#include "io/live/scan_plan.h"

#include <stdio.h>
#include <string.h>

/* `num_frames` counts the frames that a selection leaves, so it says where to stop only if there is
 * none. */
static int64_t frames_to_await(const pf_data_config *config, const pf_scan_plan *plan) {
    const pf_positions_config *positions = &config->positions;
    bool selects = config->framefilter.file || config->frameorder.indices.count ||
                   positions->skip > 1 || positions->bounding_box.bounds[0].count ||
                   positions->bounding_box.bounds[1].count;
    return selects || config->num_frames == PF_UNSET ? plan->frames
                                                     : PF_MIN(plan->frames, config->num_frames);
}

static bool adopt_plan(pf_feed *feed, const pf_scan_plan *plan) {
    pf_arrivals *arrivals = &feed->arrivals;
    int64_t planned = frames_to_await(feed->config, plan);
    if (planned > feed->known) {
        int64_t known = PF_MAX(planned, 2 * feed->known);
        bool *has_arrived = PF_NEW(feed->pool, bool, known);
        if (!has_arrived || !pf_reserve_arrivals(feed->pool, arrivals, known))
            return false;
        for (int64_t i = 0; i < arrivals->count; i++)
            has_arrived[arrivals->frames[i].index] = true;
        feed->has_arrived = has_arrived;
        feed->known = known;
    }
    arrivals->planned = planned;
    return true;
}

/* For a frame whose counts can be read. Returns whether it must still wait for its position. */
static bool offer(pf_feed *feed, const pf_scan_plan *plan, pf_arrival frame) {
    if (frame.index >= feed->arrivals.planned || feed->has_arrived[frame.index])
        return false;
    if (!pf_has_position(plan, frame.index))
        return true;
    feed->has_arrived[frame.index] = true;
    feed->arrivals.frames[feed->arrivals.count++] = frame;
    return false;
}

static bool is_complete(const pf_feed *feed) {
    int64_t planned = feed->arrivals.planned;
    return planned && feed->arrivals.count >= planned &&
           !memchr(feed->has_arrived, false, (size_t)planned);
}

/* The flag is read first and the keys next, so that all that they vouch for is there to be read. */
static void poll_swmr(pf_feed *feed, pf_pool *scratch) {
    const pf_data_config *config = feed->config;
    const pf_array_config *frames = &config->intensities;
    pf_real_array key = pf_read_live_key(scratch, frames->file, frames->live_key);
    bool finished = key.values && frames->finished_key &&
                    pf_is_flag_set(scratch, frames->file, frames->finished_key);
    if (finished)
        key = pf_read_live_key(scratch, frames->file, frames->live_key);
    double written = 0;
    for (int64_t i = 0; key.values && i < key.info.size; i++)
        written += key.values[i];
    if (!key.values)
        return;
    bool waits = false;
    if (!feed->arrivals.planned || written > (double)feed->arrivals.count) {
        pf_array_info stored = pf_growing_frames_shape(scratch, frames->file, frames->key);
        pf_scan_plan plan;
        if (!pf_read_scan_plan(scratch, config, &stored, 0, &plan) || !adopt_plan(feed, &plan))
            return;
        for (int64_t index = 0; index < feed->arrivals.planned; index++) {
            int64_t at = pf_index_in_growing(&plan, &key.info, index);
            if (at >= 0 && key.values[at] != 0 && pf_index_in_growing(&plan, &stored, index) >= 0)
                waits |= offer(feed, &plan, (pf_arrival){index});
        }
    }
    /* The flag speaks for its own file. Positions in another may still be on their way. */
    const char *positions = config->positions.file;
    bool may_lag = waits && positions && strcmp(positions, frames->file) != 0;
    feed->is_over = is_complete(feed) || (finished && !may_lag);
}

/* The master has the mask and the geometry, so the scan is not over without it. */
static void poll_eiger(pf_feed *feed, pf_pool *scratch, pf_pool *files_scratch) {
    const pf_data_config *config = feed->config;
    pf_eiger_series *series = &feed->series;
    int64_t announced = pf_announced_frames(scratch, config->file), written = 0;
    series->pool = feed->pool;
    pf_poll_eiger_files(series, files_scratch, config->file);
    for (int64_t i = 0; i < series->capacity; i++)
        written += series->files[i].count;
    if (!feed->arrivals.planned || written > feed->arrivals.count || announced != feed->announced) {
        pf_scan_plan plan;
        if (!pf_read_scan_plan(scratch, config, NULL, PF_MAX(announced, 0), &plan) ||
            !adopt_plan(feed, &plan))
            return;
        for (int64_t i = 0; i < series->capacity; i++)
            for (int64_t row = 0; row < series->files[i].count; row++)
                offer(feed, &plan, (pf_arrival){series->files[i].first + row, i + 1, row});
    }
    feed->announced = announced;
    feed->is_over = announced >= 0 && is_complete(feed);
    if (announced < 0)
        pf_fail(scratch->context, PF_BAD_DATA, "%s is not there, or not whole", config->file);
}

bool pf_poll_feed(pf_feed *feed) {
    /* One data file that cannot be read must not hold up the others, so it has its own context. */
    pf_context contexts[2] = {{0}};
    pf_pool scratch[] = {{.context = &contexts[0]}, {.context = &contexts[1]}};
    if (!feed->arrivals.planned) /* so that the first frames need not wait for it */
        pf_provide_common_filters();
    if (feed->config->loader == PF_SWMR_LOADER)
        poll_swmr(feed, &scratch[0]);
    else
        poll_eiger(feed, &scratch[0], &scratch[1]);
    *feed->obstacle = 0;
    for (int i = 0; i < PF_COUNT(contexts); i++) {
        const char *message = pf_failure_message(&contexts[i]);
        if (contexts[i].status == PF_BAD_DATA)
            snprintf(feed->obstacle, sizeof feed->obstacle, "%s", message);
        else if (!pf_ok(&contexts[i]))
            pf_fail(feed->pool->context,
                    contexts[i].status == PF_BAD_CONFIG ? PF_BAD_DATA : PF_NO_RESOURCE, "%s",
                    message);
        pf_pool_clear(&scratch[i]);
        pf_forget_failure(&contexts[i]);
    }
    return pf_ok(feed->pool->context);
}

#include "api/intake.h"

#include "api/checkpoint.h"
#include "api/finished.h"
#include "api/live/in_place.h"
#include "api/live/rehearsal.h"
#include "api/live/watch.h"
#include "api/load.h"
#include "api/reload.h"
#include "api/validate.h"
#include "core/resources/device_choice.h"
#include "params/microscope.h"

#include <stdio.h>

enum { LONGEST_CAUSE = 1024 };
/* A fit to fewer frames cannot tell the probe from the object, so a preview does not build on it.
 */
enum { FRAMES_FOR_A_PROBE = 16 };
/* Frames can join in place only during the first engine. So a preview goes on to the others, and to
 * the recipe's diagnoses, only once the scan has paused for this long. */
#define PAUSE_SECONDS 5.0
/* Frames that can join in place are held back for iterations only until this long after the last
 * join began. After a slower join they wait for just one. */
#define LONGEST_ROUND_SECONDS 0.02

static bool load_again(ptyforge *job) {
    if (!pf_unload(job))
        return false;
    pf_lap(&job->context, "unloading");
    pf_read_config_again(job);
    if (!pf_load_sources(job, false))
        return false;
    pf_take_up_again(job);
    return job->loaded = pf_check_all_ranks(&job->comm);
}

/* Collective: sets a failure that all ranks know of aside, so that the job can go on. */
static void withdraw_failure(ptyforge *job, char cause[LONGEST_CAUSE]) {
    snprintf(cause, LONGEST_CAUSE, "%s", pf_failure_message(&job->context));
    pf_start_afresh(job);
}

/* If the job cannot be loaded with the new frames, it is loaded without them. */
static void join_added_frames(ptyforge *job) {
    job->log_filter = PF_NEW_WARNINGS;
    if (!load_again(job) && !job->loaded) {
        char cause[LONGEST_CAUSE];
        pf_status status = (pf_status)job->context.status;
        int64_t dropped = 0;
        withdraw_failure(job, cause);
        for (; job->given_frames != job->joined_frames; job->given_frames = job->given_frames->next)
            dropped += job->given_frames->arrays.frames;
        job->broken = !load_again(job);
        pf_fail(&job->context, status, "%s. The %lld frames that were added last are left out",
                cause, (long long)dropped);
    }
}

/* The first frames may all be blank, and a file may lag behind the keys. Later ones can mend that.
 */
static void put_up_with_failure(ptyforge *job) {
    char cause[LONGEST_CAUSE];
    if (job->context.status != PF_BAD_DATA) {
        job->broken = !job->loaded;
        return;
    }
    withdraw_failure(job, cause);
    pf_unload(job);
    job->log_filter = PF_NEW_WARNINGS;
    pf_log(&job->context, PF_LOG_WARNING, "no image from the frames so far: %s", cause);
}

/* The first rows of an electron scan tell little of its geometry, and a fit in the wrong one is of
 * no use. So the preview starts afresh whenever the frames have doubled. */
static bool needs_new_calibration(const ptyforge *job) {
    bool calibrates = false;
    for (int64_t i = 0; i < job->config->scans.count; i++)
        calibrates |= pf_calibrates(job->config, pf_scan_config_at(job->config, i));
    return calibrates && job->live->arrived >= 2 * job->live->frames_at_start;
}

/* Returns whether this was the load that made room for the rest of the scan. */
static bool join_live_frames(ptyforge *job) {
    pf_live *live = job->live;
    double started = pf_seconds();
    job->log_filter = live->arrived < PF_TELLING_FRAMES   ? PF_NO_LINES
                      : live->offered < PF_TELLING_FRAMES ? PF_NEW_LINES
                                                          : PF_NEW_WARNINGS;
    if (live->offered < FRAMES_FOR_A_PROBE || needs_new_calibration(job)) {
        live->frames_at_start = live->arrived;
        job->loaded = false;
        pf_drop_set_aside(job);
    }
    bool is_first = live->joins == 0 && !job->loaded, had_room = pf_has_room(job);
    bool is_in_place = pf_join_in_place(job);
    int64_t frames = live->arrived - live->offered;
    live->offered = live->arrived;
    if (is_in_place || (pf_ok(&job->context) && load_again(job))) {
        job->log_filter = PF_ALL_LINES;
        double delay = pf_measure_delay(job, is_in_place ? "in place" : "by loading", frames);
        live->joins++;
        live->reloads += !is_in_place;
        live->joining_seconds += pf_seconds() - started;
        live->total_delay += delay;
        live->longest_delay = fmax(live->longest_delay, delay);
    } else {
        put_up_with_failure(job);
    }
    job->log_filter = PF_ALL_LINES;
    /* The first load says nothing of what joins will cost, and frames have queued behind it. */
    bool has_made_room = !had_room && pf_has_room(job);
    live->joining =
        pf_pace_since((is_first && job->loaded) || has_made_room ? pf_seconds() : started);
    if (pf_has_room(job))
        live->joining.seconds =
            fmin(live->joining.seconds, fmax(LONGEST_ROUND_SECONDS - live->joining.seconds, 0));
    return has_made_room;
}

static void load_finished_scan(ptyforge *job) {
    job->live->is_following = false;
    job->loaded = false;
    if (pf_conclude_watch(job) && pf_unload(job)) {
        pf_drop_set_aside(job);
        pf_close_reserve(job->reserve);
        pf_lap(&job->context, "unloading");
        bool stamps = job->file_stamp;
        job->log_filter = PF_NEW_LINES;
        job->input_files = NULL;
        job->file_stamp = NULL;
        pf_read_config_again(job);
        if (stamps)
            pf_stamp_files(job);
        pf_load_sources(job, true);
    }
    job->log_filter = PF_ALL_LINES;
    job->broken = !job->loaded;
    int64_t frames = job->live->arrived - job->live->offered;
    if (job->loaded && frames > 0)
        job->live->final_delay = pf_measure_delay(job, "the final run", frames);
    job->context.stopwatch = NULL;
}

static bool has_iteration_to_do(const ptyforge *job) {
    const pf_run *run = &job->run;
    return job->loaded && !job->diverged && !pf_run_is_finished(run) &&
           !(run->is_held && run->awaits_release);
}

bool pf_keep_up(ptyforge *job) {
    pf_live *live = job->live;
    bool joins = pf_look_for_frames(job, !has_iteration_to_do(job));
    bool is_well = pf_check_all_ranks(&job->comm);
    /* Frames that have queued behind a load go before its first iteration. */
    bool is_behind = false;
    if (is_well && live->is_over)
        load_finished_scan(job);
    else if (is_well && joins)
        is_behind = join_live_frames(job);
    pf_set_reading(live, false);
    live->is_unsaved &= !is_behind;
    job->run.is_held = pf_is_following(job) && pf_has_room(job) &&
                       pf_seconds() - live->joining.ended_at < PAUSE_SECONDS;
    return pf_ok(&job->context) && pf_is_following(job) && has_iteration_to_do(job) && !is_behind;
}

static void wait_for_frames(ptyforge *job) {
    while (!job->loaded && pf_ok(&job->context))
        if (pf_take_cancellation(job))
            pf_fail(&job->context, (pf_status)PTYFORGE_CANCELLED,
                    "cancelled while waiting for the scan");
        else
            pf_keep_up(job);
}

/* Starting CUDA takes a good part of a second, which the first frames should not wait for. Its
 * context outlives the device. A job that cannot have its device also fails before the scan.
 * Returns whether that is a GPU. */
static bool start_device_early(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    pf_device *device = pf_open_device(&job->comm, &pool, &job->config->device).device;
    bool is_gpu = device && device->is_gpu;
    if (device)
        pf_device_close(device);
    pf_pool_clear(&pool);
    return pf_check_all_ranks(&job->comm) && is_gpu;
}

/* Does what it can of the first load's work, for one rank on a GPU. Rehearsals stop once there are
 * frames. */
static void get_ahead(ptyforge *job) {
    job->reserve = pf_open_reserve(&job->comm, &job->pool, &job->config->device);
    for (int turn = 0, side; (side = pf_side_to_rehearse(job->config, turn)); turn++) {
        pf_look_for_frames(job, false);
        if (job->live->arrived > 0 || job->live->is_over || !pf_ok(&job->context))
            return;
        pf_rehearse(job, side);
        pf_lap(&job->context, "rehearsing");
    }
}

static void begin(ptyforge *job) {
    job->first_config = job->config;
    job->log_filter = PF_NOTED_LINES;
    if (!job->takes_snapshot)
        pf_start_watching(job);
    if (!job->live)
        return;
    /* A checkpoint is from after the scan's end, so the job goes straight there. */
    job->live->awaits_end = pf_find_checkpoint(job);
    if (start_device_early(job) && job->comm.size == 1 && !job->live->awaits_end)
        get_ahead(job);
    pf_lap(&job->context, "starting the device");
    pf_log(&job->context, PF_LOG_INFO, "live: ready for the scan");
}

/* A caller that adds frames may have only blank ones so far, and can try again with more. */
static void load_first_frames(ptyforge *job) {
    if (pf_load_sources(job, true))
        return;
    job->broken = !job->has_added_frames || job->context.status != PF_BAD_DATA;
    if (!job->broken)
        pf_unload(job);
}

bool pf_job_load(ptyforge *job) {
    if (job->loaded && job->given_frames == job->joined_frames)
        return true;
    if (!job->loaded && !job->live && pf_job_validate(job))
        begin(job);
    if (!pf_ok(&job->context))
        return false;
    if (job->loaded)
        join_added_frames(job);
    else if (job->live)
        wait_for_frames(job);
    else
        load_first_frames(job);
    if (job->loaded)
        job->joined_frames = job->given_frames;
    job->log_filter = PF_ALL_LINES;
    return job->loaded && pf_ok(&job->context);
}

ptyforge_status ptyforge_load(ptyforge *job) {
    if (pf_begin_call(job))
        pf_job_load(job);
    return pf_end_call(job);
}

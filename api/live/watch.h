/* Watches the live scans of a job. Rank 0 polls their files and keeps the time, and tells the other
 * ranks which frames have arrived and what is to be done. */
#pragma once

#include "api/job.h"
#include "base/stopwatch.h"
#include "io/live/feed.h"

/* Fewer frames say too little of a scan to warn of its faults, or to settle how all are screened.
 */
enum { PF_TELLING_FRAMES = 64 };

/* Something that is done again and again, for no more than a share of the time. */
typedef struct {
    double ended_at, seconds; /* of the last time, on rank 0's clock */
} pf_pace;

static inline bool pf_is_due(pf_pace pace, double least_pause, double share) {
    return pf_seconds() - pace.ended_at >= fmax(least_pause, pace.seconds * (1 / share - 1));
}

static inline pf_pace pf_pace_since(double started) {
    double now = pf_seconds();
    return (pf_pace){now, now - started};
}

typedef struct pf_live {
    bool is_following;       /* the scans go on, and the job's state is a preview */
    bool is_over;            /* no more frames are awaited */
    bool awaits_end;         /* it makes no preview */
    pf_feed *feeds;          /* (scans); that of a scan which is not live has no config */
    double *heard_at;        /* (scans): when its last frame arrived, or the watch began */
    int64_t arrived;         /* frames, over all live scans */
    int64_t offered;         /* of those, how many there were at the last attempt to join them */
    int64_t frames_at_start; /* of those, how many the preview last started afresh with */
    pf_pace polling, joining;
    double last_poll_seconds;
    const char *told_obstacle;
    bool is_reading; /* it is polling or joining, to which the previews' thread gives way */
    bool is_unsaved; /* the preview has changed since it was last written */

    /* For the report. A delay runs from the last poll that missed a frame until it had joined. */
    int64_t joins, reloads, iterations;
    double longest_delay, total_delay, joining_seconds;
    double final_delay; /* that of the last frames, which wait for the finished scan to be loaded */
    /* The stopwatch, and its copies from the start of the last poll and of that one. */
    pf_stopwatch stopwatch, at_last_poll, at_last_miss;
} pf_live;

static inline bool pf_is_following(const ptyforge *job) {
    return job->live && job->live->is_following;
}

/* The frames that have arrived of one of the config's scans; NULL unless it is being watched. */
static inline const pf_arrivals *pf_arrivals_of(const ptyforge *job, const pf_scan_config *scan) {
    const pf_feed *feed =
        job->live ? &job->live->feeds[scan - pf_scan_config_at(job->config, 0)] : NULL;
    return feed && feed->config ? &feed->arrivals : NULL;
}

/* Whether a scan is to be loaded with room for the frames to come. */
static inline bool pf_keeps_room(const ptyforge *job, const pf_source *source) {
    return pf_is_following(job) && job->comm.size == 1 && job->config->scans.count == 1 &&
           source->frames >= PF_TELLING_FRAMES;
}

static inline void pf_set_reading(pf_live *live, bool is_reading) {
    __atomic_store_n(&live->is_reading, is_reading, __ATOMIC_RELAXED);
}

/* Starts to watch, if the validated job has a live scan and has not done so before. */
void pf_start_watching(ptyforge *job);

/* Collective: polls if that is due. Returns whether frames are waiting that should join now. If
 * there is nothing to do and the job `is_idle`, it sleeps for a moment. If frames should join, it
 * leaves `is_reading` set. */
bool pf_look_for_frames(ptyforge *job, bool is_idle);

/* Returns the delay of the frames that have just joined, and logs what it was made of. */
double pf_measure_delay(ptyforge *job, const char *how, int64_t frames);

/* Once the scans are over: names the frames that never came, and fails if a scan has none. */
bool pf_conclude_watch(ptyforge *job);

/* Adds `live` to a report, if the job has a live scan. */
void pf_put_live_report(const ptyforge *job, pf_pool *pool, pf_value *tree);

#include "api/live/watch.h"

#include "io/hdf5/h5.h"

#include <string.h>
#include <unistd.h>

#define POLL_SECONDS 0.005
/* The most of the time that polls in vain may take, and that frames may take to join. */
#define POLL_SHARE 0.2
#define JOIN_SHARE 0.5
/* An obstacle that passes sooner is not worth a line. */
#define OBSTACLE_SECONDS 1.0
#define START_TIMEOUTS 10

#define EACH_FEED(feed, job)                                                                       \
    for (pf_feed * (feed) = next_feed(job, (job)->live->feeds); (feed);                            \
         (feed) = next_feed(job, (feed) + 1))

static pf_feed *next_feed(const ptyforge *job, pf_feed *feed) {
    for (; feed < job->live->feeds + job->config->scans.count; feed++)
        if (feed->config)
            return feed;
    return NULL;
}

static const char *label_of(const ptyforge *job, const pf_feed *feed) {
    return pf_scan_config_at(job->config, feed - job->live->feeds)->is.label;
}

void pf_start_watching(ptyforge *job) {
    int64_t scans = job->config->scans.count;
    for (int64_t i = 0; !job->live && i < scans; i++) {
        if (!pf_is_live(&pf_scan_config_at(job->config, i)->data))
            continue;
        pf_live made = {true, .feeds = PF_NEW(&job->pool, pf_feed, scans),
                        .heard_at = PF_NEW(&job->pool, double, scans), .told_obstacle = ""};
        pf_live *live = PF_NEW(&job->pool, pf_live, 1);
        if (!pf_check_all_ranks(&job->comm) || !live)
            return;
        for (; i < scans; i++) {
            const pf_data_config *data = &pf_scan_config_at(job->config, i)->data;
            made.feeds[i] = (pf_feed){&job->pool, pf_is_live(data) ? data : NULL};
            made.heard_at[i] = made.polling.ended_at = pf_seconds();
        }
        made.stopwatch.read_at = made.at_last_poll.read_at = pf_seconds();
        *live = made;
        job->live = live;
        job->context.stopwatch = &live->stopwatch;
    }
}

static double patience_of(const pf_feed *feed) {
    const pf_data_config *config = feed->config;
    if (feed->arrivals.count > 0)
        return config->timeout_s;
    return isnan(config->start_timeout_s) ? START_TIMEOUTS * config->timeout_s
                                          : config->start_timeout_s;
}

static void tell_of_obstacle(ptyforge *job, const pf_feed *feed) {
    if (!*feed->obstacle || strcmp(feed->obstacle, job->live->told_obstacle) == 0)
        return;
    job->live->told_obstacle = pf_format(&job->pool, "%s", feed->obstacle);
    pf_log(&job->context, PF_LOG_NOTICE, "%s: waiting: %s", label_of(job, feed), feed->obstacle);
}

/* On rank 0. The silence is judged straight after a poll, so a long iteration never counts as one.
 */
static void poll_feeds(ptyforge *job) {
    pf_live *live = job->live;
    pf_lap(&job->context, "other");
    if (live->arrived == live->offered)
        live->at_last_miss = live->at_last_poll;
    live->at_last_poll = live->stopwatch;
    pf_h5_leave(pf_h5_enter());
    pf_lap(&job->context, "waiting for HDF5");
    double started = pf_seconds();
    bool is_over = true, has_told = false, has_found = false;
    EACH_FEED(feed, job) {
        int64_t before = feed->arrivals.count;
        double *heard_at = &live->heard_at[feed - live->feeds];
        if (feed->is_over || !pf_poll_feed(feed))
            continue;
        if (feed->arrivals.count > before)
            *heard_at = pf_seconds();
        has_found |= feed->arrivals.count > before;
        double silence = started - *heard_at;
        if (silence >= OBSTACLE_SECONDS && *feed->obstacle && !has_told) {
            tell_of_obstacle(job, feed);
            has_told = true;
        }
        is_over &= feed->is_over || silence >= patience_of(feed);
    }
    pf_lap(&job->context, "polling");
    live->is_over = is_over;
    /* One slow poll may have been held up by chance, so it takes two to slow the pace. */
    double seconds = has_found ? 0 : pf_seconds() - started;
    live->polling = (pf_pace){pf_seconds(), fmin(seconds, live->last_poll_seconds)};
    live->last_poll_seconds = seconds;
}

static void share_arrivals(ptyforge *job, pf_feed *feed) {
    int64_t known = feed->shared_count;
    pf_arrivals *arrivals = &feed->arrivals;
    int64_t facts[] = {arrivals->planned, arrivals->count, feed->is_over};
    pf_broadcast(&job->comm, facts, sizeof facts);
    if (facts[1] > known && pf_reserve_arrivals(&job->pool, arrivals, facts[1]))
        pf_broadcast(&job->comm, arrivals->frames + known,
                     (facts[1] - known) * (int64_t)sizeof *arrivals->frames);
    if (!pf_ok(&job->context))
        return;
    arrivals->planned = facts[0];
    arrivals->count = feed->shared_count = facts[1];
    feed->is_over = facts[2];
}

bool pf_look_for_frames(ptyforge *job, bool is_idle) {
    pf_live *live = job->live;
    if (job->batch && job->batch->cancelled) /* otherwise, only an iteration would tell */
        job->cancelled = true;
    bool may_join = is_idle || pf_is_due(live->joining, 0, JOIN_SHARE);
    bool polls =
        job->comm.rank == 0 && may_join && pf_is_due(live->polling, POLL_SECONDS, POLL_SHARE);
    pf_set_reading(live, polls);
    if (polls)
        poll_feeds(job);
    struct {
        bool polled, is_over, may_join;
    } news = {polls, live->is_over, may_join};
    pf_broadcast(&job->comm, &news, sizeof news);
    live->is_over = news.is_over;
    live->arrived = 0;
    bool has_enough = true;
    EACH_FEED(feed, job) {
        if (news.polled)
            share_arrivals(job, feed);
        live->arrived += feed->arrivals.count;
        has_enough &= feed->arrivals.count > 0;
    }
    bool joins = !live->awaits_end && has_enough && news.may_join &&
                 live->arrived > live->offered &&
                 live->arrived >= job->config->min_frames_for_recon;
    pf_set_reading(live, joins && !live->is_over);
    if (is_idle && !joins && !live->is_over) {
        usleep((useconds_t)(1e6 * POLL_SECONDS / 2));
        pf_lap(&job->context, "sleeping");
    }
    return joins && pf_ok(&job->context);
}

double pf_measure_delay(ptyforge *job, const char *how, int64_t frames) {
    const pf_live *live = job->live;
    pf_lap(&job->context, "other");
    double delay = live->stopwatch.read_at - live->at_last_miss.read_at;
    pf_pool pool = {.context = &job->context};
    if (job->context.log_level >= PF_LOG_DEBUG)
        pf_log(&job->context, PF_LOG_DEBUG, "live: %lld frames joined %s after %.1f ms: %s",
               (long long)frames, how, 1e3 * delay,
               pf_describe_laps(&pool, &live->stopwatch, &live->at_last_miss));
    pf_pool_clear(&pool);
    return delay;
}

static void conclude_feed(ptyforge *job, pf_pool *pool, const pf_feed *feed) {
    const pf_arrivals *arrivals = &feed->arrivals;
    const char *label = label_of(job, feed), *missing = pf_name_missing_frames(pool, arrivals);
    const char *cause = *feed->obstacle ? pf_format(pool, " (%s)", feed->obstacle) : "";
    if (arrivals->count == 0 && feed->is_over)
        pf_fail(&job->context, PF_BAD_DATA, "%s: the scan has finished without a frame", label);
    else if (arrivals->count == 0)
        pf_fail(&job->context, PF_BAD_DATA,
                "%s: no frame has arrived within the time-out of %g s%s; data.start_timeout allows "
                "more",
                label, patience_of(feed), cause);
    else if (!feed->is_over)
        pf_log(&job->context, PF_LOG_WARNING,
               "%s: timed out, with no new frame for %g s (data.timeout)%s; going on with %lld of "
               "%lld frames%s%s",
               label, patience_of(feed), cause, (long long)arrivals->count,
               (long long)arrivals->planned, *missing ? ". Missing: frame " : "", missing);
    else if (*missing)
        pf_log(&job->context, PF_LOG_WARNING,
               "%s: the scan has finished with %lld of %lld frames. Lost: frame %s", label,
               (long long)arrivals->count, (long long)arrivals->planned, missing);
}

bool pf_conclude_watch(ptyforge *job) {
    pf_pool pool = {.context = &job->context};
    EACH_FEED(feed, job)
    if (job->comm.rank == 0)
        conclude_feed(job, &pool, feed);
    pf_pool_clear(&pool);
    return pf_check_all_ranks(&job->comm);
}

void pf_put_live_report(const ptyforge *job, pf_pool *pool, pf_value *tree) {
    const pf_live *live = job->live;
    if (!live)
        return;
    double planned = 0;
    EACH_FEED(feed, job)
    planned += (double)feed->arrivals.planned;
    pf_value *report = pf_put(pool, tree, "live", PF_TREE);
    pf_put_number(pool, report, "planned", PF_INTEGER, planned);
    pf_put_number(pool, report, "arrived", PF_INTEGER, (double)live->arrived);
    pf_put_number(pool, report, "joins", PF_INTEGER, (double)live->joins);
    pf_put_number(pool, report, "reloads", PF_INTEGER, (double)live->reloads);
    pf_put_number(pool, report, "iterations", PF_INTEGER, (double)live->iterations);
    pf_put_number(pool, report, "mean_join", PF_REAL,
                  live->joining_seconds / fmax((double)live->joins, 1));
    pf_put_number(pool, report, "mean_delay", PF_REAL,
                  live->total_delay / fmax((double)live->joins, 1));
    pf_put_number(pool, report, "longest_delay", PF_REAL, live->longest_delay);
    pf_put_number(pool, report, "final_delay", PF_REAL, live->final_delay);
}

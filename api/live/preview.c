#include "api/live/preview.h"

#include "api/live/in_place.h"
#include "api/outputs.h"
#include "api/picture.h"
#include "api/rescue.h"

#define REFRESH_SECONDS 0.5
/* The most of the time that the job may spend on copying its state, and the thread on writing. */
#define COPYING_SHARE 0.1
#define WRITING_SHARE 0.5
#define TELLING_SECONDS 5.0

static long long frames_in_fit(const ptyforge *job) {
    int64_t frames = 0;
    for (int i = 0; i < job->experiment->scan_count; i++)
        frames += job->experiment->datasets[i].total_frames;
    return frames;
}

static void *make_room(void *user) {
    pf_previews *previews = user;
    pf_preview_room *room = &previews->room;
    pf_pool_clear(&room->pool);
    room->pool.context = &room->context;
    room->data = pf_alloc_touched(&room->pool, room->bytes);
    pf_forget_failure(&room->context);
    previews->is_done = true;
    return NULL;
}

/* This makes a file, which a busy disk may take long over. */
static bool may_write(const pf_previews *previews, pf_preview_file *file) {
    pf_pool pool = {.context = &file->context};
    bool may = file->path && pf_check_output_among(previews->inputs, &pool, file->path);
    pf_pool_clear(&pool);
    return may;
}

/* The picture comes first, so that it is never older than a result that a reader has found. */
static void *write_snapshot(void *user) {
    pf_previews *previews = user;
    pf_preview_file *picture = &previews->picture, *result = &previews->result;
    double started = pf_seconds();
    pf_pool pool = {.context = &picture->context};
    if (may_write(previews, picture))
        pf_draw_reconstruction(&pool, picture->path, &previews->snapshot.picture, NULL);
    pf_pool_clear(&pool);
    if (may_write(previews, result))
        pf_ptyr_write(&result->context, result->path, &previews->snapshot.result);
    previews->writing_seconds = pf_seconds() - started;
    previews->is_done = true;
    return NULL;
}

static void prepare_file(pf_previews *previews, pf_preview_file *file, const char *path) {
    file->path = path ? pf_format(&previews->pool, "%s", path) : NULL;
    file->context = (pf_context){.threads = 1, .gives_way_to = &previews->job->live->is_reading};
}

static void conclude_file(const ptyforge *job, pf_preview_file *file, const char *name) {
    bool has_failed = !pf_ok(&file->context);
    if (has_failed && !file->has_failed)
        pf_log(&job->context, PF_LOG_WARNING, "%s; going on without %s until it can be written",
               pf_failure_message(&file->context), name);
    file->has_failed = has_failed;
    pf_forget_failure(&file->context);
}

static void conclude_preview(pf_previews *previews) {
    const pf_result *result = &previews->snapshot.result;
    conclude_file(previews->job, &previews->picture, "the picture");
    conclude_file(previews->job, &previews->result, "the live result");
    if (pf_is_due(previews->telling, TELLING_SECONDS, 1)) {
        long long frames = 0;
        for (int64_t i = 0; i < result->scan_count; i++)
            frames += result->scans[i].frames;
        const char *path = previews->result.has_failed ? NULL : previews->result.path;
        pf_log(&previews->job->context, PF_LOG_NOTICE, "live: %lld frames are in the fit%s%s",
               frames, path ? ", and in " : "", path ? path : "");
        previews->telling = pf_pace_since(pf_seconds());
    }
    previews->writing = (pf_pace){pf_seconds(), previews->writing_seconds};
    pf_pool_clear(&previews->pool);
}

static void join_thread(pf_previews *previews) {
    if (previews->task == PF_NO_TASK)
        return;
    pthread_join(previews->thread, NULL);
    if (previews->task == PF_WRITING)
        conclude_preview(previews);
    previews->task = PF_NO_TASK;
}

void pf_finish_preview(pf_previews *previews) {
    join_thread(previews);
    pf_pool_clear(&previews->room.pool);
    previews->room = (pf_preview_room){0};
}

/* Returns whether the thread has started on it. The object of a job without room for more frames
 * may grow with each join, so that would never end. */
static bool begin_making_room(pf_previews *previews) {
    int64_t bytes = pf_snapshot_room(previews->job);
    if (bytes <= previews->room.bytes || !pf_has_room(previews->job))
        return false;
    previews->room.bytes = bytes;
    previews->room.data = NULL;
    previews->is_done = false;
    if (pthread_create(&previews->thread, NULL, make_room, previews) == 0)
        previews->task = PF_MAKING_ROOM;
    return previews->task == PF_MAKING_ROOM;
}

static void begin_preview(pf_previews *previews) {
    ptyforge *job = previews->job;
    previews->pool = (pf_pool){.context = &job->context};
    bool fits = pf_snapshot_room(job) <= previews->room.bytes;
    previews->snapshot = pf_take_snapshot(job, &previews->pool, fits ? previews->room.data : NULL);
    const char *path = pf_final_result_path(job, &previews->pool);
    const char *picture = path ? pf_picture_path(job, &previews->pool, path) : NULL;
    if (job->comm.rank != 0 || !pf_ok(&job->context)) {
        pf_pool_clear(&previews->pool);
        return;
    }
    prepare_file(previews, &previews->picture, picture);
    prepare_file(previews, &previews->result, path);
    previews->inputs = pf_input_files(job);
    previews->is_done = false;
    if (pf_ok(&job->context) &&
        pthread_create(&previews->thread, NULL, write_snapshot, previews) == 0) {
        previews->task = PF_WRITING;
        return;
    }
    if (pf_ok(&job->context))
        write_snapshot(previews);
    conclude_preview(previews);
}

void pf_refresh_preview(pf_previews *previews) {
    ptyforge *job = previews->job;
    if (previews->is_done)
        join_thread(previews);
    if (!job->loaded || !job->live->is_unsaved)
        return;
    bool is_due = previews->task == PF_NO_TASK &&
                  pf_is_due(previews->copying, REFRESH_SECONDS, COPYING_SHARE) &&
                  pf_is_due(previews->writing, 0, WRITING_SHARE) && !begin_making_room(previews);
    pf_broadcast(&job->comm, &is_due, sizeof is_due);
    if (!is_due || !pf_ok(&job->context))
        return;
    double started = pf_seconds();
    begin_preview(previews);
    pf_lap(&job->context, "copying a preview");
    job->live->is_unsaved = false;
    previews->copying = pf_pace_since(started);
}

static bool write_files(pf_attempt *attempt, pf_pool *pool, const char *path) {
    ptyforge *job = attempt->job;
    const char *picture = pf_picture_path(job, pool, path);
    if (picture && !pf_attempt_picture(attempt, picture))
        pf_warn_of_attempt(attempt, "the picture");
    return pf_ok(&job->context) && pf_attempt_result(attempt, path, pf_result_kind(job->config));
}

void pf_stop_with_preview(pf_previews *previews) {
    ptyforge *job = previews->job;
    pf_finish_preview(previews);
    pf_pool pool = {.context = &job->context};
    const char *path = job->loaded ? pf_final_result_path(job, &pool) : NULL;
    pf_attempt attempt;
    pf_begin_attempt(&attempt, job);
    if (!path)
        pf_fail(&job->context, (pf_status)PTYFORGE_CANCELLED, "cancelled during the scan");
    else if (write_files(&attempt, &pool, path))
        pf_fail(&job->context, (pf_status)PTYFORGE_CANCELLED,
                "cancelled during the scan; the fit to %lld frames is in %s", frames_in_fit(job),
                path);
    else if (pf_ok(&job->context))
        pf_fail(&job->context, PF_NO_RESOURCE, "cancelled during the scan, but %s",
                pf_rescue_result(&attempt, &pool, path));
    pf_pool_clear(&pool);
}

/* The files that show a live scan as it goes: the result and its picture, under their final names.
 * Each is replaced whole, so a reader never sees half of one. Rank 0 writes them on a thread of its
 * own, so that new frames need not wait. */
#pragma once

#include "api/live/watch.h"
#include "api/results.h"

#include <pthread.h>

/* One file that the thread writes. */
typedef struct {
    const char *path;   /* NULL if it is not wanted */
    pf_context context; /* in which it is written */
    bool has_failed;    /* the last time, which the user has been told of */
} pf_preview_file;

/* Memory for the object's copy. The first touch of its pages takes far longer than a copy does, so
 * the thread sees to that, and it is kept from one preview to the next. */
typedef struct {
    pf_context context;
    pf_pool pool;
    pf_complex *data; /* NULL if there was not enough memory */
    int64_t bytes;
} pf_preview_room;

/* It starts as zeros but for the job. */
typedef struct {
    ptyforge *job;
    pf_pace copying, writing, telling;
    /* What the thread does, until it has been joined. So long, it owns the members below. */
    enum { PF_NO_TASK, PF_MAKING_ROOM, PF_WRITING } task;
    pthread_t thread;
    atomic_bool is_done;
    double writing_seconds;
    pf_pool pool;
    pf_preview_room room;
    pf_snapshot snapshot;
    const pf_value *inputs; /* the files that must not be replaced */
    pf_preview_file picture, result;
} pf_previews;

/* Collective: begins to write them, if the state has changed and enough time has passed. */
void pf_refresh_preview(pf_previews *previews);

/* Waits for the files that are being written, tells how that went, and frees all. */
void pf_finish_preview(pf_previews *previews);

/* Collective: writes them now, and fails as cancelled with a message that says so. */
void pf_stop_with_preview(pf_previews *previews);

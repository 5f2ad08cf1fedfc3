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

/* It starts as zeros but for the job. */
typedef struct {
    ptyforge *job;
    pf_pace copying, writing, telling;
    bool is_writing; /* until the thread has been joined; so long, it owns the members below */
    pthread_t thread;
    atomic_bool is_written;
    double writing_seconds;
    pf_pool pool;
    pf_snapshot snapshot;
    pf_preview_file picture, result;
} pf_previews;

/* Collective: begins to write them, if the state has changed and enough time has passed. */
void pf_refresh_preview(pf_previews *previews);

/* Waits for the files that are being written, and tells how that went. */
void pf_finish_preview(pf_previews *previews);

/* Collective: writes them now, and fails as cancelled with a message that says so. */
void pf_stop_with_preview(pf_previews *previews);

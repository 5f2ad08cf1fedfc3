/* The present state of a job, as a result file or as a picture. */
#pragma once

#include "api/attempt.h"
#include "io/results/reconstruction.h"

/* The layout that `io.rformat` asks for. */
const char *pf_result_kind(const pf_config *config);

/* Collective: writes the present state in the layout of that kind, and ends the attempt. */
bool pf_attempt_result(pf_attempt *attempt, const char *path, const char *kind);

/* Collective: the same for the picture of the first scan. */
bool pf_attempt_picture(pf_attempt *attempt, const char *path);

/* Collective: both, from one copy of the state. `picture` may be NULL, and its failure is only a
 * warning. */
bool pf_attempt_result_and_picture(pf_attempt *attempt, const char *path, const char *kind,
                                   const char *picture);

/* All that the result and the picture show. It points to nothing of the job's, so it can be written
 * while the job goes on. */
typedef struct {
    pf_result result;
    pf_reconstruction picture;
} pf_snapshot;

/* Collective: copies the present state into the pool. Only rank 0 gets the fields. `room`,
 * unless it is NULL, takes the first object, and has pf_snapshot_room() bytes. */
pf_snapshot pf_take_snapshot(const ptyforge *job, pf_pool *pool, pf_complex *room);

/* It is 0 on several ranks, where no room can be given. */
int64_t pf_snapshot_room(const ptyforge *job);

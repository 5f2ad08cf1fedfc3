/* Reads a rank's frames into its stream, and sums them up on the way. */
#pragma once

#include "core/data/dataset.h"

/* The host memory that ingesting takes for a while. */
int64_t pf_ingestion_bytes(const pf_dataset *data);

typedef struct pf_ingestion pf_ingestion;

/* For a data set whose frames have been dealt to the ranks. It lives in `pool`, and is NULL after a
 * failure. */
pf_ingestion *pf_begin_ingestion(pf_dataset *data, pf_pool *pool);

/* Whether there are threads and memory to spare for reading before the memory has been planned. */
bool pf_can_read_early(const pf_dataset *data);

/* Takes the step on this thread, while the others get ahead with the frames. */
void pf_read_during(pf_ingestion *ingestion, void (*slow_step)(void *user), void *user);

/* Collective, once the stream is open: takes in all frames, and works out the summary and the
 * statistics. */
bool pf_ingest(pf_ingestion *ingestion);

/* Frames as a data set's stream holds them, but on the host. */
typedef struct {
    char *counts;              /* the caller may give room for them */
    pf_statistics *statistics; /* for each frame, without a checksum */
} pf_host_frames;

/* Reads some frames of a source as the loaded data set has read its own. Returns false after a
 * failure, or if a count does not fit the stream's 16 bits. */
bool pf_read_to_host(const pf_dataset *data, pf_source *source, const int64_t *numbers,
                     int64_t count, pf_pool *pool, pf_host_frames *out);

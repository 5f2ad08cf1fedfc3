/* Compressed datasets. Our decoders serve as filters within HDF5, and also decode whole chunks
 * outside it, where all threads can work at once. */
#pragma once

#include "io/hdf5/codecs.h"
#include "io/hdf5/h5.h"

enum { PF_LONGEST_PIPELINE = 4 };

typedef struct {
    int length; /* It is negative if there is a filter that we cannot decode. */
    pf_codec codecs[PF_LONGEST_PIPELINE];
} pf_pipeline;

/* Reads a dataset's filters from its creation properties, and gives HDF5 our decoders for those
 * that it lacks. Fails, naming the filter, if neither has one. Needs pf_h5_enter(). */
bool pf_read_pipeline(pf_context *context, const char *name, hid_t creation, pf_pipeline *pipeline);

/* Has HDF5 look for the plug-ins of detectors' usual filters now, as that loads each one that is
 * installed. It takes the lock. */
void pf_provide_common_filters(void);

typedef enum { PF_CHUNK_READ, PF_CHUNK_UNREAD, PF_CHUNK_DAMAGED } pf_chunk_state;

/* Fetches the chunk at `start` under HDF5's lock, and decodes it without the lock. If the result
 * is PF_CHUNK_UNREAD, the caller reads through HDF5, which gives the fill value or names the
 * cause. The only failure that is recorded is a lack of memory. */
pf_chunk_state pf_read_chunk(pf_context *context, hid_t dataset, const pf_pipeline *pipeline,
                             const hsize_t *start, pf_bytes_span out);

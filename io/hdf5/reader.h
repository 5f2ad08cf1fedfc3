/* The state of an HDF5 dataset that is being read, which the files of this folder share.
 *
 * Where a file holds no data, HDF5 gives the fill value without a word. A reader either fails
 * there, or says which values are missing. */
#pragma once

#include "io/frame_stack.h"
#include "io/hdf5/chunks.h"
#include "io/hdf5/dataset.h"

/* In place of the number of unwritten chunks, for a dataset that is growing. Any may be missing. */
enum { PF_UNCOUNTED = -1 };

typedef struct {
    pf_context *context;
    pf_h5_dataset dataset;
    int64_t frames, rows, columns; /* They are 0 for a dataset of fewer than two axes. */
    pf_pixel_type type;            /* The type that values are read as. */
    hid_t memory_type;             /* The same type, as HDF5 names it. */
    int64_t chunk[PF_MAX_AXES];    /* The shape of a chunk, or zeros if there are no chunks. */

    /* These say what may be missing. */
    struct pf_virtual *mappings;           /* It is NULL unless the dataset is virtual. */
    int64_t chunk_count, unwritten_chunks; /* A dataset without chunks counts as one chunk. */
    uint8_t *chunk_states;  /* (chunk_count): what is known of each, if only some were written. */
    int64_t stored_values;  /* It is below the size if an external raw file ends early. */
    const char *short_file; /* The name of the raw file that ends early, or NULL. */

    /* Uncompressed data are read from the file directly, by all threads at once. */
    int descriptor;
    int64_t offset; /* The first value's place in the file, in bytes. */
    bool direct;
    /* Chunks of one whole frame are decoded by all threads too. */
    pf_pipeline pipeline;
    bool by_chunks;
    /* Chunks that span frames are kept decoded. Several readers may share one cache. */
    bool by_slabs;
    bool decodable; /* The chunks are compressed, and our decoders give them in the memory type. */
    struct pf_slab_cache *cache;
} pf_h5_reader;

/* A request for the values that `in_file` selects. */
typedef struct {
    const char *what; /* Messages use it, as in "cannot read WHAT: ...". */
    hid_t in_file, in_memory;
    void *values; /* It has the shape of `in_memory`. */
    /* It has that shape too, or is NULL. It starts as PF_UNMAPPED, and gets each value's state
     * wherever a dataset is read. */
    uint8_t *missing;
    int depth;   /* The number of virtual datasets that led to this request. */
    int sharers; /* The number of datasets that are read in turn, and so share the cache. */
    bool
        is_growing; /* Sources that are absent or short leave values missing, and are no failure. */
} pf_h5_request;

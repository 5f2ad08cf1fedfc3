/* An HDF5 dataset of shape (..., rows, columns), read one frame at a time. */
#pragma once

#include "io/chunks.h"
#include "io/source.h"

typedef struct {
    pf_context *context;
    pf_dataset dataset;
    int64_t frames, rows, columns;
    int64_t backed_frames; /* fewer, if a virtual dataset has a source that was cut short */
    pf_pixel_type type;
    hid_t memory_type;
    /* Plain data is read from the file directly, by all threads at once. */
    int descriptor;
    int64_t offset;
    bool direct;
    /* So are chunks of one whole frame decoded. */
    pf_pipeline pipeline;
    bool by_chunks;
} pf_stack;

/* Opening and closing need pf_h5_enter(). A zeroed stack may be closed. */
bool pf_stack_open(pf_pool *pool, hid_t parent, const char *path, const char *key, pf_stack *stack);
void pf_stack_close(pf_stack *stack);

/* Thread-safe. `raw` is scratch of 8 bytes a pixel; see pf_convert_pixels() for `are_counts`. */
bool pf_stack_read(const pf_stack *stack, int64_t frame, pf_window window, bool are_counts,
                   float *out, void *raw);

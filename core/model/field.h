/* Complex images on the device: the object, the probe, and whatever is shaped like them.
 *
 * Every rank holds all of a probe-like field. An object-like field is cut into bands of rows: a
 * rank *owns* some, and holds copies of its neighbours' rows too, which are its *halo*. */
#pragma once

#include "core/parallel/comm.h"
#include "kernels/backend.h"

/* One rank's part of an object, in rows of the whole. */
typedef struct {
    pf_range touched; /* by the rank's frames, wherever they move */
    pf_range owned;   /* the rank sums these rows, and counts them in inner products */
    pf_range held;    /* both of the above, and the rows that a filter on the owned ones reads */
} pf_band;

/* The shape of some fields, with the buffers that they have in common. */
typedef struct {
    pf_device *device;
    pf_comm *comm;
    int64_t planes, rows, columns; /* as held on this rank */
    bool is_sliced;                /* its planes are slices, each with its own illumination */
    pf_range owned;                /* of those rows; rank 0 owns all of a probe-like field */
    const pf_band *bands;          /* (ranks); NULL for a probe-like field */
    float *taps;                   /* on the device: room for a filter's weights */
    pf_message *messages;          /* room for those of one exchange */
    char *staging;                 /* on the host, if MPI cannot read the device's memory */
    char *inbox;                   /* on the device: room for the other ranks' parts of a sum */
    pf_event *handover;            /* orders an exchange's copies with the computing */
} pf_space;

typedef struct {
    pf_complex *data; /* (planes, rows, columns) */
    const pf_space *space;
    /* Only the owned rows are right. Whatever reads the halo updates it first, so callers need not
     * care. The flag is the same on all ranks. */
    bool halo_is_stale;
} pf_field;

static inline int64_t pf_space_bytes(const pf_space *space) {
    return space->planes * space->rows * space->columns * (int64_t)sizeof(pf_complex);
}

/* An illumination is real, and has one plane for all modes or a plane for each slice. */
static inline int64_t pf_illumination_planes(const pf_space *space) {
    return space->is_sliced ? space->planes : 1;
}

static inline int64_t pf_illumination_bytes(const pf_space *space) {
    return pf_illumination_planes(space) * space->rows * space->columns * (int64_t)sizeof(float);
}

/* The row of the whole at which this rank's part begins. */
static inline int64_t pf_first_held_row(const pf_space *space) {
    return space->bands ? space->bands[space->comm->rank].held.begin : 0;
}

/* The rows of the whole, on all ranks together. */
int64_t pf_all_rows(const pf_space *space);

/* A field with undefined contents. */
pf_field pf_allocate_field(const pf_space *space);

/* Gives an operation the shape of a space. */
pf_field_op pf_shaped_op(const pf_space *space, pf_field_op op);

/* Runs any operation of kernels/field_op.h on this rank's rows. It leaves the halo's flag alone. */
void pf_field_map(pf_map_kind kind, const pf_field *out, pf_field_op op);

/* Runs any reduction of kernels/field_op.h on this rank's owned rows. */
double pf_reduce_locally(pf_reduce_kind kind, const pf_space *space, pf_field_op op);

/* Sets every pixel to that value. */
void pf_fill_field(pf_field *field, pf_complex value);

/* Copy this rank's part from the host, or to the host. They return once that is done. */
void pf_upload_field(pf_field *field, const pf_complex *values);
pf_image pf_download_field(pf_pool *pool, const pf_field *field);

#include "core/model/halo.h"

/* A field or an illumination, as planes of rows of floats. */
typedef struct {
    float *data;
    int64_t planes, row_floats;
} float_planes;

/* What travels together: a field and, unless that has no planes, an illumination. */
enum { PARTS = 2 };

typedef enum { TO_OWNERS, TO_HOLDERS } direction;

static float_planes floats_of(const pf_field *field) {
    return (float_planes){(float *)field->data, field->space->planes, 2 * field->space->columns};
}

/* It has no planes if `illumination` is NULL. */
static float_planes floats_of_illumination(const pf_space *space, float *illumination) {
    return (float_planes){illumination, illumination ? pf_illumination_planes(space) : 0,
                          space->columns};
}

static pf_range rows_between(const pf_space *space, direction way, int from, int to) {
    const pf_band *bands = space->bands;
    if (from == to)
        return (pf_range){0, 0};
    return way == TO_OWNERS ? pf_overlap(bands[from].touched, bands[to].owned)
                            : pf_overlap(bands[from].owned, bands[to].held);
}

static bool needs_staging(const pf_space *space, bool on_gpu) {
    return on_gpu && !space->comm->takes_gpu_memory;
}

pf_halo_buffers pf_halo_buffer_sizes(const pf_space *space, bool on_gpu) {
    const pf_comm *comm = space->comm;
    if (comm->size == 1)
        return (pf_halo_buffers){0};
    if (!space->bands)
        return (pf_halo_buffers){pf_space_bytes(space) + pf_illumination_bytes(space) +
                                     pf_meeting_floats(comm) * (int64_t)sizeof(float),
                                 0};
    int64_t row_bytes = (2 * space->planes + pf_illumination_planes(space)) * space->columns *
                        (int64_t)sizeof(float);
    int64_t moved = 0, received = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        /* The way to the holders covers the way to the owners, as touched rows are held. */
        moved += pf_length(rows_between(space, TO_HOLDERS, comm->rank, peer)) +
                 pf_length(rows_between(space, TO_HOLDERS, peer, comm->rank));
        received += pf_length(rows_between(space, TO_OWNERS, peer, comm->rank));
    }
    return (pf_halo_buffers){needs_staging(space, on_gpu) ? moved * row_bytes : 0,
                             received * row_bytes};
}

void pf_allocate_halo_buffers(pf_space *space) {
    pf_device *device = space->device;
    pf_halo_buffers bytes = pf_halo_buffer_sizes(space, device->is_gpu);
    space->staging = bytes.staging ? pf_device_alloc(device, PF_ON_HOST, bytes.staging) : NULL;
    space->inbox = bytes.inbox ? pf_device_alloc(device, PF_ON_DEVICE, bytes.inbox) : NULL;
    space->handover = space->comm->size > 1 ? device->backend->make_event(device) : NULL;
    /* A send and a receive for each peer and plane; then the same again, as staged. */
    int64_t messages = 2 * (space->planes + pf_illumination_planes(space)) * space->comm->size;
    space->messages = PF_NEW(&device->pool, pf_message, 2 * messages);
    pf_reserve_messages(space->comm, messages);
}

static void hand_over(const pf_space *space, pf_queue from, pf_queue to) {
    space->device->backend->signal(space->device, from, space->handover);
    space->device->backend->await(space->device, to, space->handover);
}

/* Gets the first `count` of the space's messages, whose data is on the device, ready for MPI. They
 * wait for the work that is queued now, and for none that follows. */
static void prepare_messages(const pf_space *space, int64_t count) {
    pf_device *device = space->device;
    const pf_message *direct = space->messages;
    pf_message *staged = space->messages + count;
    char *spot = space->staging;
    hand_over(space, PF_COMPUTE, PF_DOWNLOAD);
    for (int64_t i = 0; space->staging && i < count; spot += direct[i++].bytes) {
        staged[i] = direct[i];
        staged[i].data = spot;
        if (direct[i].sends)
            device->backend->copy(device, PF_DOWNLOAD, spot, direct[i].data, direct[i].bytes);
    }
}

/* Sends and receives those messages. Work that is queued afterwards sees what has arrived. */
static void pass_messages(const pf_space *space, int64_t count, direction way) {
    pf_device *device = space->device;
    const pf_message *direct = space->messages, *staged = space->staging ? direct + count : direct;
    device->backend->finish(device, PF_DOWNLOAD);
    pf_exchange_in_step(space->comm, staged, count, way == TO_HOLDERS);
    for (int64_t i = 0; space->staging && i < count; i++)
        if (!direct[i].sends)
            device->backend->copy(device, PF_UPLOAD, direct[i].data, staged[i].data,
                                  direct[i].bytes);
    hand_over(space, PF_UPLOAD, PF_COMPUTE);
}

static float *row_at(const pf_space *space, float_planes field, int64_t plane, int64_t row) {
    return field.data + (plane * space->rows + row - pf_first_held_row(space)) * field.row_floats;
}

/* Lists the messages for one field's rows after the first `count`, and returns the new count. */
static int64_t list_rows(const pf_space *space, float_planes field, direction way, int64_t count,
                         char **inbox) {
    int rank = space->comm->rank;
    int64_t row_bytes = field.row_floats * (int64_t)sizeof(float);
    for (int peer = 0; peer < space->comm->size; peer++) {
        pf_range out = rows_between(space, way, rank, peer),
                 in = rows_between(space, way, peer, rank);
        for (int64_t plane = 0; pf_length(out) && plane < field.planes; plane++)
            space->messages[count++] = (pf_message){
                peer, true, row_at(space, field, plane, out.begin), pf_length(out) * row_bytes};
        for (int64_t plane = 0; pf_length(in) && plane < field.planes; plane++) {
            void *to = inbox ? (void *)*inbox : row_at(space, field, plane, in.begin);
            space->messages[count++] = (pf_message){peer, false, to, pf_length(in) * row_bytes};
            if (inbox)
                *inbox += pf_length(in) * row_bytes;
        }
    }
    return count;
}

/* Adds the other ranks' rows of one field, and returns where they end. */
static const float *add_received(const pf_space *space, float_planes field, const float *received) {
    for (int peer = 0; peer < space->comm->size; peer++) {
        pf_range rows = rows_between(space, TO_OWNERS, peer, space->comm->rank);
        for (int64_t plane = 0; pf_length(rows) && plane < field.planes; plane++) {
            pf_field_op op = {1,
                              pf_length(rows),
                              field.row_floats,
                              .reals_out = row_at(space, field, plane, rows.begin),
                              .illumination = received,
                              .s = 1};
            space->device->backend->map(space->device, PF_ADD_REALS, &op);
            received += op.rows * op.columns;
        }
    }
    return received;
}

/* Returns the number of messages. */
static int64_t list_rows_for_owners(const pf_space *space, const float_planes parts[PARTS]) {
    int64_t count = 0;
    char *inbox = space->inbox;
    for (int i = 0; i < PARTS; i++)
        count = list_rows(space, parts[i], TO_OWNERS, count, &inbox);
    return count;
}

static void reduce_bands(const pf_space *space, const float_planes parts[PARTS]) {
    pass_messages(space, list_rows_for_owners(space, parts), TO_OWNERS);
    const float *received = (const float *)space->inbox;
    for (int i = 0; i < PARTS; i++)
        received = add_received(space, parts[i], received);
}

/* Copies the parts into the staging buffer, one after the other, or back. Returns their floats. */
static int64_t stage(const pf_space *space, const float_planes parts[PARTS], bool back) {
    int64_t count = 0;
    for (const float_planes *part = parts; part < parts + PARTS && part->planes; part++) {
        float *spot = (float *)space->staging + count;
        int64_t floats = part->planes * space->rows * part->row_floats;
        space->device->backend->copy(space->device, PF_COMPUTE, back ? part->data : spot,
                                     back ? spot : part->data, floats * (int64_t)sizeof(float));
        count += floats;
    }
    return count;
}

static void reduce_replicas(const pf_space *space, const float_planes parts[PARTS]) {
    int64_t count = stage(space, parts, false);
    space->device->backend->finish(space->device, PF_COMPUTE);
    pf_all_reduce_in_step(space->comm, (float *)space->staging, count);
    stage(space, parts, true);
}

void pf_halo_begin_reduce(const pf_field *sum, float *illumination) {
    const pf_space *space = sum->space;
    float_planes parts[PARTS] = {floats_of(sum), floats_of_illumination(space, illumination)};
    if (space->comm->size > 1 && space->bands)
        prepare_messages(space, list_rows_for_owners(space, parts));
}

void pf_halo_finish_reduce(pf_field *sum, float *illumination) {
    const pf_space *space = sum->space;
    if (space->comm->size == 1)
        return;
    float_planes parts[PARTS] = {floats_of(sum), floats_of_illumination(space, illumination)};
    (space->bands ? reduce_bands : reduce_replicas)(space, parts);
    sum->halo_is_stale = true;
}

void pf_halo_reduce(pf_field *sum, float *illumination) {
    pf_halo_begin_reduce(sum, illumination);
    pf_halo_finish_reduce(sum, illumination);
}

void pf_halo_spread(pf_field *sum, float *illumination) {
    const pf_space *space = sum->space;
    if (space->comm->size > 1 && space->bands) {
        int64_t count = list_rows(space, floats_of(sum), TO_HOLDERS, 0, NULL);
        count =
            list_rows(space, floats_of_illumination(space, illumination), TO_HOLDERS, count, NULL);
        prepare_messages(space, count);
        pass_messages(space, count, TO_HOLDERS);
    }
    sum->halo_is_stale = false;
}

void pf_halo_update(pf_field *field) {
    if (field->halo_is_stale)
        pf_halo_spread(field, NULL);
}

pf_image pf_collect_field(pf_pool *pool, const pf_field *field) {
    const pf_space *space = field->space;
    pf_comm *comm = space->comm;
    pf_image whole = {NULL, space->planes, pf_all_rows(space), space->columns};
    /* Rank 0 owns the first rows, so on every rank the own part starts each plane. */
    int64_t rows = comm->rank == 0 ? whole.rows : pf_length(space->owned), count = 0;
    int64_t row_bytes = space->columns * (int64_t)sizeof(pf_complex);
    int64_t own_bytes = pf_length(space->owned) * row_bytes;
    pf_complex *data = pf_alloc_dense(pool, space->planes * rows * space->columns, sizeof *data);
    for (int64_t plane = 0; data && plane < space->planes; plane++) {
        pf_complex *start = data + plane * rows * space->columns;
        pf_device_copy_now(
            space->device, start,
            field->data + (plane * space->rows + space->owned.begin) * space->columns, own_bytes);
        if (comm->rank != 0)
            space->messages[count++] = (pf_message){0, true, start, own_bytes};
        for (int peer = 1; space->bands && comm->rank == 0 && peer < comm->size; peer++) {
            pf_range owned = space->bands[peer].owned;
            space->messages[count++] = (pf_message){
                peer, false, start + owned.begin * space->columns, pf_length(owned) * row_bytes};
        }
    }
    pf_exchange(comm, space->messages, count);
    whole.data = comm->rank == 0 && pf_ok(comm->context) ? data : NULL;
    return whole;
}

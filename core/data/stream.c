#include "core/data/stream.h"

static int64_t block_count(const pf_stream_spec *spec) {
    return pf_ceil_div(spec->frames, spec->frames_per_block);
}

/* Resident blocks are spread evenly, so that transfers go on while they are computed. */
static int64_t residents_before(const pf_stream_spec *spec, int64_t block) {
    return block ? pf_ceil_div(block * spec->resident_blocks, block_count(spec)) : 0;
}

static bool is_resident(const pf_stream_spec *spec, int64_t block) {
    return residents_before(spec, block + 1) > residents_before(spec, block);
}

int64_t pf_resident_frames(const pf_stream_spec *spec) {
    /* Only the last block can be short, and that is resident only if all are. */
    return PF_MIN(spec->resident_blocks * spec->frames_per_block, spec->frames);
}

int64_t pf_stream_count_bytes(const pf_stream *stream) {
    return stream->spec.area * pf_count_size(stream->compact);
}

bool pf_stream_open(pf_stream *stream, pf_device *device, const pf_stream_spec *spec) {
    int64_t resident = pf_resident_frames(spec);
    *stream = (pf_stream){
        .device = device,
        .spec = *spec,
        .resident_frames = resident,
        .resident.waves = pf_device_alloc(device, PF_ON_DEVICE, resident * spec->wave_bytes),
        .evicted.waves =
            pf_device_alloc(device, PF_ON_HOST, (spec->frames - resident) * spec->wave_bytes),
        .slots = PF_NEW(&device->pool, pf_slot, spec->slots),
    };
    for (int i = 0; stream->slots && i < spec->slots; i++)
        stream->slots[i] = (pf_slot){
            .store.waves =
                pf_device_alloc(device, PF_ON_DEVICE, spec->frames_per_block * spec->wave_bytes),
            .filled = device->backend->make_event(device),
            .computed = device->backend->make_event(device),
            .vacated = device->backend->make_event(device),
        };
    return pf_ok(device->pool.context);
}

static void replace_counts(pf_stream *stream, pf_frame_store *store, pf_memory memory,
                           int64_t frames) {
    pf_device_free(stream->device, store->counts);
    store->counts = pf_device_alloc(stream->device, memory, frames * pf_stream_count_bytes(stream));
}

bool pf_stream_hold_counts(pf_stream *stream, bool compact) {
    const pf_stream_spec *spec = &stream->spec;
    stream->compact = compact;
    replace_counts(stream, &stream->resident, PF_ON_DEVICE, stream->resident_frames);
    replace_counts(stream, &stream->evicted, PF_ON_HOST, spec->frames - stream->resident_frames);
    for (int i = 0; i < spec->slots; i++)
        replace_counts(stream, &stream->slots[i].store, PF_ON_DEVICE, spec->frames_per_block);
    return pf_ok(stream->device->pool.context);
}

/* Where the frames from this one on live. */
static pf_frame_store home_of(const pf_stream *stream, int64_t frame) {
    const pf_stream_spec *spec = &stream->spec;
    int64_t block = frame / spec->frames_per_block, residents = residents_before(spec, block);
    bool resident = is_resident(spec, block);
    int64_t index = frame - (resident ? block - residents : residents) * spec->frames_per_block;
    const pf_frame_store *store = resident ? &stream->resident : &stream->evicted;
    return (pf_frame_store){(char *)store->counts + index * pf_stream_count_bytes(stream),
                            store->waves + index * spec->wave_bytes / (int64_t)sizeof(pf_complex)};
}

void *pf_stream_counts_of(const pf_stream *stream, int64_t frame, pf_memory *memory) {
    bool resident = is_resident(&stream->spec, frame / stream->spec.frames_per_block);
    *memory = resident ? PF_ON_DEVICE : PF_ON_HOST;
    return home_of(stream, frame).counts;
}

/* Each cycle of the permutation is followed, with its first frame set aside. */
void pf_stream_permute_counts(pf_stream *stream, int64_t *from, int64_t count) {
    pf_device *device = stream->device;
    int64_t bytes = pf_stream_count_bytes(stream);
    void *aside = pf_device_alloc(device, PF_ON_HOST, bytes);
    for (int queue = 0; queue < PF_QUEUES; queue++)
        device->backend->finish(device, queue);
    for (int64_t first = 0; aside && first < count; first++) {
        if (from[first] != first)
            device->backend->copy(device, PF_COMPUTE, aside, home_of(stream, first).counts, bytes);
        for (int64_t to = first, next; (next = from[to]) != to; to = next) {
            device->backend->copy(device, PF_COMPUTE, home_of(stream, to).counts,
                                  next == first ? aside : home_of(stream, next).counts, bytes);
            from[to] = to;
        }
    }
    pf_device_free(device, aside); /* which waits for the copies */
}

/* How many places, down from this one, have frames that were neighbours too, within one block. */
static int64_t run_down_from(const pf_stream *stream, const int64_t *from, int64_t last) {
    int64_t block = stream->spec.frames_per_block, length = 1;
    bool is_new = from[last] < 0;
    int64_t most = 1 + PF_MIN(last % block, is_new ? -1 - from[last] : from[last] % block);
    while (length < most && from[last - length] == from[last] + (is_new ? length : -length))
        length++;
    return length;
}

/* Frames move only to higher places, so the last go first. A copy must not overlap itself: it is
 * cut short or, if that takes fewer copies, goes by way of the places that are still empty. */
static void make_way(pf_stream *stream, const int64_t *from, int64_t count) {
    pf_device *device = stream->device;
    int64_t bytes = pf_stream_count_bytes(stream),
            empty = stream->spec.slots ? 0 : stream->spec.frames - count;
    for (int64_t end = count, length; end > 0 && from[end - 1] != end - 1; end -= length) {
        length = run_down_from(stream, from, end - 1);
        if (from[end - 1] < 0)
            continue;
        int64_t shift = end - 1 - from[end - 1];
        length = PF_MIN(length, empty > 2 * shift ? empty : shift);
        const void *counts = home_of(stream, from[end - length]).counts;
        if (length > shift) {
            device->backend->copy(device, PF_COMPUTE, home_of(stream, count).counts, counts,
                                  length * bytes);
            counts = home_of(stream, count).counts;
        }
        device->backend->copy(device, PF_COMPUTE, home_of(stream, end - length).counts, counts,
                              length * bytes);
    }
}

/* The uploads come last, as a GPU loses time whenever they alternate with copies within it. */
void pf_stream_insert_counts(pf_stream *stream, const int64_t *from, int64_t count,
                             const char *added) {
    pf_device *device = stream->device;
    int64_t bytes = pf_stream_count_bytes(stream);
    for (int queue = 0; queue < PF_QUEUES; queue++)
        device->backend->finish(device, queue);
    make_way(stream, from, count);
    for (int64_t end = count, length; end > 0; end -= length) {
        length = run_down_from(stream, from, end - 1);
        if (from[end - 1] < 0)
            device->backend->copy(device, PF_COMPUTE, home_of(stream, end - length).counts,
                                  added + (-1 - from[end - length]) * bytes, length * bytes);
    }
    device->backend->finish(device, PF_COMPUTE);
}

static void move(pf_stream *stream, pf_queue queue, void *to, const void *from, int64_t bytes) {
    stream->device->backend->copy(stream->device, queue, to, from, bytes);
    *(queue == PF_UPLOAD ? &stream->bytes_uploaded : &stream->bytes_downloaded) += bytes;
}

/* A block always takes the same slot, so a vacated slot also means that the block's own last
 * write-back has reached the host. */
static void bring_in(pf_sweep *sweep, pf_frame_store home) {
    pf_stream *stream = sweep->stream;
    pf_device *device = stream->device;
    const pf_slot *slot = sweep->slot;
    int64_t count = sweep->block.count;
    device->backend->await(device, PF_UPLOAD, slot->vacated);
    if (sweep->access & PF_READ_COUNTS)
        move(stream, PF_UPLOAD, slot->store.counts, home.counts,
             count * pf_stream_count_bytes(stream));
    if (sweep->access & PF_READ_WAVES)
        move(stream, PF_UPLOAD, slot->store.waves, home.waves, count * stream->spec.wave_bytes);
    device->backend->signal(device, PF_UPLOAD, slot->filled);
    device->backend->await(device, PF_COMPUTE, slot->filled);
}

static void send_back(pf_sweep *sweep) {
    pf_stream *stream = sweep->stream;
    pf_device *device = stream->device;
    const pf_slot *slot = sweep->slot;
    device->backend->signal(device, PF_COMPUTE, slot->computed);
    device->backend->await(device, PF_DOWNLOAD, slot->computed);
    if (sweep->access & PF_WRITE_WAVES)
        move(stream, PF_DOWNLOAD, home_of(stream, sweep->block.first).waves, slot->store.waves,
             sweep->block.count * stream->spec.wave_bytes);
    device->backend->signal(device, PF_DOWNLOAD, slot->vacated);
}

bool pf_sweep_next(pf_sweep *sweep) {
    pf_stream *stream = sweep->stream;
    const pf_stream_spec *spec = &stream->spec;
    if (sweep->slot)
        send_back(sweep);
    sweep->slot = NULL;
    if (!pf_length(sweep->frames) || !pf_ok(stream->device->pool.context))
        return false;

    int64_t first = sweep->frames.begin, block = first / spec->frames_per_block, next = block + 1;
    bool resident = is_resident(spec, block);
    /* Resident neighbours are neighbours in memory too, and fewer launches are faster. */
    while (resident && next * spec->frames_per_block < sweep->frames.end && is_resident(spec, next))
        next++;
    int64_t count = PF_MIN(next * spec->frames_per_block, sweep->frames.end) - first;
    pf_frame_store store = home_of(stream, first);
    sweep->block = (pf_block){
        .first = first,
        .count = resident ? pf_even_part(count, sweep->max_frames) : count,
        .compact = stream->compact,
    };
    sweep->frames.begin += sweep->block.count;
    if (!resident) {
        sweep->slot = &stream->slots[(block - residents_before(spec, block)) % spec->slots];
        bring_in(sweep, store);
        store = sweep->slot->store;
    }
    sweep->block.counts = store.counts;
    sweep->block.waves = spec->wave_bytes ? store.waves : NULL;
    return true;
}

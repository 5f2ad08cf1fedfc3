#include "io/hdf5/stack.h"

#include "io/hdf5/slabs.h"
#include "io/hdf5/storage.h"
#include "io/hdf5/stored.h"
#include "io/hdf5/virtual.h"

#include <string.h>

/* Returns the type in which to read the frames, which is to be closed. */
static hid_t find_type(pf_h5_reader *reader) {
    hid_t stored = H5Dget_type(reader->dataset.id), memory_type = -1;
    H5T_class_t class = H5Tget_class(stored);
    if (class == H5T_FLOAT) {
        bool wide = H5Tget_size(stored) > sizeof(float);
        reader->type = wide ? PF_FLOAT64 : PF_FLOAT32;
        memory_type = H5Tcopy(wide ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT);
    } else if (class == H5T_INTEGER || class == H5T_ENUM) {
        memory_type = H5Tget_native_type(stored, H5T_DIR_ASCEND);
        size_t size = H5Tget_size(memory_type);
        reader->type = H5Tget_sign(memory_type) == H5T_SGN_NONE ? PF_UINT8 : PF_INT8;
        reader->type += (size > 1) + (size > 2) + (size > 4);
    }
    pf_h5_close(stored);
    if (memory_type < 0)
        pf_fail(reader->context, PF_BAD_DATA, "%s does not hold real numbers",
                reader->dataset.name);
    return memory_type;
}

static bool has_only(const uint8_t *states, int64_t count, uint8_t state) {
    return states[0] == state && memcmp(states, states + 1, (size_t)count - 1) == 0;
}

/* Fills `raw` in the reader's type. Returns each pixel's state, or NULL if none is missing. */
static const uint8_t *read_window(pf_pool *pool, const pf_h5_reader *reader, int64_t frame,
                                  pf_window window, void *raw) {
    int64_t index = frame;
    const pf_h5_reader *holder = reader->mappings ? pf_dealt_source(reader, &index) : reader;
    if ((holder && pf_stored_read_unlocked(holder, index, window, raw)) || !pf_ok(reader->context))
        return NULL;
    const pf_h5_dataset *dataset = &reader->dataset;
    int64_t area = pf_window_area(window);
    pf_h5_request request = {pf_format(pool, "frame %lld of %s", (long long)frame, dataset->name),
                             .values = raw, .sharers = 1};
    if (reader->mappings || reader->unwritten_chunks) {
        if (!(request.missing = PF_NEW(pool, uint8_t, area)))
            return NULL;
        memset(request.missing, PF_UNMAPPED, (size_t)area);
        memset(raw, 0, (size_t)(area * pf_pixel_size(reader->type)));
    }
    hsize_t start[PF_MAX_AXES], count[PF_MAX_AXES];
    pf_h5_locate_window(dataset, frame, window, start, count);
    pf_h5_guard guard = pf_h5_enter();
    request.in_file = pf_h5_dataset_space(dataset);
    request.in_memory = H5Screate_simple(dataset->rank, count, NULL);
    H5Sselect_hyperslab(request.in_file, H5S_SELECT_SET, start, NULL, count, NULL);
    bool read = pf_h5_read_selection(reader, &request);
    pf_h5_close(request.in_memory);
    pf_h5_close(request.in_file);
    pf_h5_leave(guard);
    if (!read || !request.missing || has_only(request.missing, area, PF_PRESENT))
        return NULL;
    if (has_only(request.missing, area, PF_UNMAPPED))
        pf_fail(reader->context, PF_BAD_DATA,
                "cannot read %s: no source of that virtual dataset covers it", request.what);
    return request.missing;
}

static void warn_of_gaps(const pf_frame_stack *stack, const char *outcome) {
    const pf_h5_reader *reader = &((const pf_h5_stack *)stack)->reader;
    pf_h5_guard guard = pf_h5_enter();
    double size = (double)reader->dataset.size;
    double unmapped = reader->mappings ? size - pf_virtual_coverage(reader->mappings) : 0;
    pf_pool pool = {.context = reader->context};
    int64_t unwritten = pf_unwritten_chunks(&pool, reader);
    pf_pool_clear(&pool);
    pf_h5_leave(guard);
    if (unmapped > 0)
        pf_log(reader->context, PF_LOG_WARNING,
               "no source covers %.3g %% of the virtual dataset %s; those pixels are masked",
               100 * unmapped / size, reader->dataset.name);
    if (unwritten)
        pf_log(reader->context, PF_LOG_WARNING,
               "%lld of the %lld chunks of %s were never written; %s", (long long)unwritten,
               (long long)reader->chunk_count, reader->dataset.name, outcome);
}

static void read_frame(pf_frame_stack *stack, int64_t frame, pf_window window, pf_raw_frame *raw) {
    raw->missing =
        read_window(raw->pool, &((pf_h5_stack *)stack)->reader, frame, window, raw->buffer);
}

static void close_stack(pf_frame_stack *stack) {
    pf_h5_guard guard = pf_h5_enter();
    pf_h5_reader_close(&((pf_h5_stack *)stack)->reader);
    pf_h5_leave(guard);
}

pf_h5_stack *pf_h5_open_stack_in(pf_pool *pool, hid_t parent, const char *path, const char *key,
                                 const pf_h5_stack *sibling) {
    pf_h5_stack *stack = PF_NEW(pool, pf_h5_stack, 1);
    if (!stack)
        return NULL;
    stack->base =
        (pf_frame_stack){.read = read_frame, .warn_of_gaps = warn_of_gaps, .close = close_stack};
    pf_h5_reader *reader = &stack->reader;
    reader->context = pool->context;
    reader->cache = sibling ? sibling->reader.cache : PF_NEW(pool, pf_slab_cache, 1);
    hid_t memory_type =
        pf_h5_dataset_open(pool, parent, path, key, &reader->dataset) ? find_type(reader) : -1;
    bool prepared = memory_type >= 0 && pf_h5_reader_prepare(pool, memory_type, reader);
    pf_h5_close(memory_type);
    if (prepared &&
        pf_stack_init(pool, &stack->base, pf_h5_dataset_info(&reader->dataset), reader->type))
        return stack;
    pf_h5_reader_close(reader);
    return NULL;
}

pf_frame_stack *pf_h5_open_stack(pf_pool *pool, const char *path, const char *key) {
    pf_h5_guard guard = pf_h5_enter();
    hid_t file = pf_h5_open_file(pool, path);
    pf_h5_stack *stack = pf_h5_open_stack_in(pool, file, path, key, NULL);
    pf_h5_close(file);
    pf_h5_leave(guard);
    return stack ? &stack->base : NULL;
}

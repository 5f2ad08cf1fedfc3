#include "io/stack.h"

#include "io/virtual.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_CHUNK_CACHE = 1 << 30, CACHE_SLOTS = 100003 /* a prime, as HDF5 asks */ };

static bool find_type(pf_stack *stack) {
    hid_t stored = H5Dget_type(stack->dataset.id);
    H5T_class_t class = H5Tget_class(stored);
    if (class == H5T_FLOAT) {
        bool wide = H5Tget_size(stored) > sizeof(float);
        stack->type = wide ? PF_FLOAT64 : PF_FLOAT32;
        stack->memory_type = H5Tcopy(wide ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT);
    } else if (class == H5T_INTEGER || class == H5T_ENUM) {
        stack->memory_type = H5Tget_native_type(stored, H5T_DIR_ASCEND);
        size_t size = H5Tget_size(stack->memory_type);
        stack->type = H5Tget_sign(stack->memory_type) == H5T_SGN_NONE ? PF_UINT8 : PF_INT8;
        stack->type += (size > 1) + (size > 2) + (size > 4);
    }
    stack->direct = stack->memory_type > 0 && H5Tequal(stored, stack->memory_type) > 0;
    pf_h5_close(stored);
    return stack->memory_type > 0 || pf_fail(stack->context, PF_BAD_DATA,
                                             "%s does not hold real numbers", stack->dataset.name);
}

static bool fail_on_chunk(const pf_stack *stack, int64_t frame) {
    return pf_fail(stack->context, PF_BAD_DATA,
                   "cannot read frame %lld of %s: its chunk is damaged, or has the wrong size",
                   (long long)frame, stack->dataset.name);
}

/* HDF5 reads past the end of a chunk that decodes to too little. A detector that writes such chunks
 * does so throughout, so the first stands for those that we leave to HDF5. */
static void check_first_chunk(const pf_stack *stack, const hsize_t *chunk) {
    const pf_dataset *dataset = &stack->dataset;
    hid_t stored = H5Dget_type(dataset->id);
    int64_t bytes = (int64_t)H5Tget_size(stored);
    pf_h5_close(stored);
    for (int axis = 0; axis < dataset->rank; axis++) {
        if ((int64_t)chunk[axis] > dataset->shape[axis])
            return; /* a chunk at the edge may be stored without its filters */
        bytes *= (int64_t)chunk[axis];
    }
    pf_pool pool = {.context = stack->context};
    pf_bytes_span out = {pf_alloc(&pool, bytes, 1), (size_t)bytes};
    if (out.data && pf_read_chunk(stack->context, dataset->id, &stack->pipeline,
                                  (hsize_t[PF_MOST_AXES]){0}, out) == PF_CHUNK_DAMAGED)
        fail_on_chunk(stack, 0);
    pf_pool_clear(&pool);
}

/* A chunk that spans several frames must stay decoded until the last of them has been read. */
static void fit_to_chunks(pf_stack *stack, hid_t parent, const char *key, hid_t creation) {
    pf_dataset *dataset = &stack->dataset;
    hsize_t chunk[PF_MOST_AXES];
    H5Pget_chunk(creation, dataset->rank, chunk);
    double layer = pf_pixel_size(stack->type);
    bool spans = false;
    for (int axis = 0; axis < dataset->rank; axis++) {
        int64_t step = (int64_t)chunk[axis];
        layer *= (double)(spans || axis >= dataset->rank - 2
                              ? pf_ceil_div(dataset->shape[axis], step) * step
                              : step);
        spans |= axis < dataset->rank - 2 && step > 1;
    }
    stack->by_chunks = stack->direct && stack->pipeline.length >= 0 && !spans &&
                       (int64_t)chunk[dataset->rank - 2] == stack->rows &&
                       (int64_t)chunk[dataset->rank - 1] == stack->columns;
    if (!stack->by_chunks && stack->pipeline.length > 0)
        check_first_chunk(stack, chunk);
    if (!spans)
        return;
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, CACHE_SLOTS, (size_t)fmin(2 * layer, LARGEST_CHUNK_CACHE), 1);
    pf_h5_close(dataset->id);
    dataset->id = H5Dopen2(parent, key, access);
    pf_h5_close(access);
}

bool pf_stack_open(pf_pool *pool, hid_t parent, const char *path, const char *key,
                   pf_stack *stack) {
    *stack = (pf_stack){.context = pool->context};
    const pf_dataset *dataset = &stack->dataset;
    if (!pf_dataset_open(pool, parent, path, key, &stack->dataset))
        return false;
    if (dataset->rank < 2 || dataset->size == 0)
        return pf_fail(pool->context, PF_BAD_DATA, "%s has the shape %s, so it holds no frames",
                       dataset->name, pf_dataset_shape(pool, dataset));
    stack->rows = dataset->shape[dataset->rank - 2];
    stack->columns = dataset->shape[dataset->rank - 1];
    stack->frames = dataset->size / (stack->rows * stack->columns);
    if (!pf_check_frames(pool->context, dataset->name, stack->frames, stack->rows,
                         stack->columns) ||
        !find_type(stack))
        return false;

    hid_t creation = H5Dget_create_plist(dataset->id);
    H5D_layout_t layout = H5Pget_layout(creation);
    int64_t backed = pf_check_virtual(pool->context, dataset->name, dataset->id),
            length = dataset->shape[0];
    stack->backed_frames = backed >= length ? stack->frames : stack->frames / length * backed;
    if (layout == H5D_CHUNKED &&
        pf_read_pipeline(pool->context, dataset->name, creation, &stack->pipeline))
        fit_to_chunks(stack, parent, key, creation);
    pf_h5_close(creation);

    haddr_t offset = layout == H5D_CONTIGUOUS ? H5Dget_offset(dataset->id) : HADDR_UNDEF;
    stack->offset = (int64_t)offset;
    stack->direct =
        stack->direct && offset != HADDR_UNDEF &&
        (stack->descriptor = open(pf_h5_file_of(pool, dataset->id), O_RDONLY | O_CLOEXEC)) >= 0;
    return pf_ok(pool->context);
}

void pf_stack_close(pf_stack *stack) {
    if (stack->direct)
        close(stack->descriptor);
    pf_h5_close(stack->memory_type);
    pf_h5_close(stack->dataset.id);
    *stack = (pf_stack){0};
}

static bool read_directly(const pf_stack *stack, int64_t frame, pf_range rows, void *raw) {
    int64_t row_bytes = stack->columns * pf_pixel_size(stack->type);
    int64_t bytes = pf_length(rows) * row_bytes;
    return pread(stack->descriptor, raw, (size_t)bytes,
                 stack->offset + (frame * stack->rows + rows.begin) * row_bytes) == bytes;
}

static void locate(const pf_dataset *dataset, int64_t frame, pf_window window, hsize_t *start,
                   hsize_t *count) {
    int last = dataset->rank - 1;
    start[last] = (hsize_t)window.columns.begin;
    count[last] = (hsize_t)pf_length(window.columns);
    start[last - 1] = (hsize_t)window.rows.begin;
    count[last - 1] = (hsize_t)pf_length(window.rows);
    for (int64_t axis = last - 2; axis >= 0; frame /= dataset->shape[axis--]) {
        start[axis] = (hsize_t)(frame % dataset->shape[axis]);
        count[axis] = 1;
    }
}

static bool read_by_chunk(const pf_stack *stack, int64_t frame, pf_window window, void *raw) {
    hsize_t start[PF_MOST_AXES], count[PF_MOST_AXES];
    locate(&stack->dataset, frame, (pf_window){0}, start, count);
    int64_t size = pf_pixel_size(stack->type), area = stack->rows * stack->columns;
    int64_t row_bytes = size * pf_length(window.columns);
    bool cropped = pf_window_area(window) < area;
    pf_bytes_span whole = {cropped ? malloc((size_t)(area * size)) : raw, (size_t)(area * size)};
    if (!whole.data)
        return pf_fail(stack->context, PF_NO_RESOURCE, "out of host memory while decoding a chunk");
    pf_chunk_state state =
        pf_read_chunk(stack->context, stack->dataset.id, &stack->pipeline, start, whole);
    if (state == PF_CHUNK_DAMAGED)
        fail_on_chunk(stack, frame);
    bool read = state == PF_CHUNK_READ;
    for (int64_t y = window.rows.begin; read && cropped && y < window.rows.end; y++)
        memcpy((char *)raw + (y - window.rows.begin) * row_bytes,
               whole.data + (y * stack->columns + window.columns.begin) * size, (size_t)row_bytes);
    if (cropped)
        free(whole.data);
    return read;
}

static bool read_through_hdf5(const pf_stack *stack, int64_t frame, pf_window window, void *raw) {
    const pf_dataset *dataset = &stack->dataset;
    hsize_t start[PF_MOST_AXES], count[PF_MOST_AXES];
    locate(dataset, frame, window, start, count);
    pf_h5_guard guard = pf_h5_enter();
    hid_t in_file = H5Dget_space(dataset->id),
          in_memory = H5Screate_simple(dataset->rank, count, NULL);
    bool read = H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                H5Dread(dataset->id, stack->memory_type, in_memory, in_file, H5P_DEFAULT, raw) >= 0;
    if (!read) {
        pf_pool pool = {.context = stack->context};
        pf_fail(stack->context, PF_BAD_DATA, "cannot read frame %lld of %s: %s", (long long)frame,
                dataset->name, pf_h5_cause(&pool));
        pf_pool_clear(&pool);
    }
    pf_h5_close(in_memory);
    pf_h5_close(in_file);
    pf_h5_leave(guard);
    return read;
}

bool pf_stack_read(const pf_stack *stack, int64_t frame, pf_window window, bool are_counts,
                   float *out, void *raw) {
    if (frame >= stack->backed_frames)
        return pf_fail(stack->context, PF_BAD_DATA,
                       "cannot read frame %lld of %s: a source of this virtual dataset ends after "
                       "the first %lld",
                       (long long)frame, stack->dataset.name, (long long)stack->backed_frames);
    bool whole_rows = pf_length(window.columns) == stack->columns;
    if (!(stack->direct && whole_rows && read_directly(stack, frame, window.rows, raw)) &&
        !(stack->by_chunks && read_by_chunk(stack, frame, window, raw)) &&
        !(pf_ok(stack->context) && read_through_hdf5(stack, frame, window, raw)))
        return false;
    pf_convert_pixels(stack->type, raw, out, pf_window_area(window), are_counts);
    return true;
}

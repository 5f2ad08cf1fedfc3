#include "io/hdf5/storage.h"

#include "base/path.h"
#include "io/hdf5/links.h"
#include "io/hdf5/projection.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* HDF5 looks for a raw file in one place only: under its prefix, or in the working directory. */
static const char *raw_file_path(pf_pool *pool, hid_t dataset, const char *name) {
    char prefix[PATH_MAX] = "";
    hid_t access = H5Dget_access_plist(dataset);
    H5Pget_efile_prefix(access, prefix, sizeof prefix);
    pf_h5_close(access);
    const char *chosen = getenv("HDF5_EXTFILE_PREFIX");
    const char *folder = chosen && *chosen && *chosen != '$' ? chosen : prefix;
    if (chosen && strncmp(chosen, PF_ORIGIN, strlen(PF_ORIGIN)) == 0)
        folder = pf_format(pool, "%s%s", pf_folder_of(pool, pf_h5_file_of(pool, dataset)),
                           chosen + strlen(PF_ORIGIN));
    return *folder && *name != '/' ? pf_format(pool, "%s/%s", folder, name)
                                   : pf_format(pool, "%s", name);
}

static void inspect_raw_files(pf_pool *pool, hid_t creation, pf_h5_reader *reader) {
    const pf_h5_dataset *dataset = &reader->dataset;
    hid_t type = H5Dget_type(dataset->id);
    double value_bytes = (double)H5Tget_size(type), stored = 0;
    double needed = value_bytes * (double)dataset->size;
    pf_h5_close(type);
    for (int i = 0; i < H5Pget_external_count(creation) && stored < needed; i++) {
        char name[PATH_MAX] = "";
        off_t offset = 0;
        hsize_t length = 0;
        struct stat status;
        H5Pget_external(creation, (unsigned)i, sizeof name - 1, name, &offset, &length);
        const char *path = raw_file_path(pool, dataset->id, name);
        if (stat(path, &status) != 0) {
            pf_fail(pool->context, PF_BAD_DATA, "%s keeps its values in %s: %s", dataset->name,
                    path, strerror(errno));
            return;
        }
        double wanted = fmin((double)length, needed - stored);
        double found = fmax((double)(status.st_size - offset), 0);
        if (found < wanted) {
            reader->stored_values = (int64_t)((stored + found) / value_bytes);
            reader->short_file = path;
            return;
        }
        stored += wanted;
    }
}

/* A dataset that has no storage at all, but a fill value of its own, is a way to store a constant.
 */
static bool is_constant(hid_t creation) {
    double fill = 0;
    return H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0 && fill > 0;
}

static int64_t count_unwritten(pf_pool *pool, const pf_h5_reader *reader) {
    hsize_t written = 0;
    hid_t space = H5Dget_space(reader->dataset.id);
    if (H5Dget_num_chunks(reader->dataset.id, space, &written) < 0)
        pf_fail(pool->context, PF_BAD_DATA, "cannot list the chunks of %s: %s",
                reader->dataset.name, pf_h5_cause(pool));
    pf_h5_close(space);
    return PF_MAX(reader->chunk_count - (int64_t)written, 0);
}

/* Whether the file is being written, with a chunk for each frame. Counting those goes through the
 * whole index, and a live scan is opened whenever frames join. */
static bool has_growing_index(const pf_h5_reader *reader) {
    const pf_h5_dataset *dataset = &reader->dataset;
    if (dataset->rank < 3 || dataset->size == 0)
        return false;
    const int64_t *frame = dataset->shape + dataset->rank - 2;
    unsigned intent = 0;
    hid_t file = H5Iget_file_id(dataset->id);
    H5Fget_intent(file, &intent);
    pf_h5_close(file);
    return intent & H5F_ACC_SWMR_READ && reader->chunk_count == dataset->size / frame[0] / frame[1];
}

int64_t pf_unwritten_chunks(pf_pool *pool, const pf_h5_reader *reader) {
    return reader->unwritten_chunks == PF_UNCOUNTED ? count_unwritten(pool, reader)
                                                    : reader->unwritten_chunks;
}

bool pf_inspect_storage(pf_pool *pool, hid_t creation, pf_h5_reader *reader) {
    const pf_h5_dataset *dataset = &reader->dataset;
    H5D_layout_t layout = H5Pget_layout(creation);
    reader->stored_values = dataset->size;
    reader->chunk_count = dataset->size > 0;
    if (layout == H5D_CHUNKED) {
        hsize_t chunk[PF_MAX_AXES];
        H5Pget_chunk(creation, dataset->rank, chunk);
        for (int axis = 0; axis < dataset->rank; axis++) {
            reader->chunk[axis] = (int64_t)chunk[axis];
            reader->chunk_count *= pf_ceil_div(dataset->shape[axis], reader->chunk[axis]);
        }
        reader->unwritten_chunks =
            has_growing_index(reader) ? PF_UNCOUNTED : count_unwritten(pool, reader);
        if (reader->unwritten_chunks && reader->unwritten_chunks != reader->chunk_count)
            reader->chunk_states = PF_NEW(pool, uint8_t, reader->chunk_count);
    } else if (H5Pget_external_count(creation) > 0) {
        inspect_raw_files(pool, creation, reader);
    } else if (layout == H5D_CONTIGUOUS && H5Dget_storage_size(dataset->id) == 0 &&
               !is_constant(creation)) {
        reader->unwritten_chunks = reader->chunk_count;
    }
    return pf_ok(pool->context);
}

bool pf_check_stored(const pf_h5_reader *reader, const pf_h5_request *request) {
    const pf_h5_dataset *dataset = &reader->dataset;
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0};
    H5Sget_select_bounds(request->in_file, first, last);
    int64_t index = 0;
    for (int axis = 0; axis < dataset->rank; axis++) {
        if (last[axis] >= (hsize_t)dataset->shape[axis])
            return pf_fail(reader->context, PF_BAD_DATA,
                           "cannot read %s: its source %s ends after %lld along axis %d, short of "
                           "what is mapped from it",
                           request->what, dataset->name, (long long)dataset->shape[axis], axis);
        index = index * dataset->shape[axis] + (int64_t)last[axis];
    }
    return !reader->short_file || index < reader->stored_values ||
           pf_fail(reader->context, PF_BAD_DATA,
                   "cannot read %s: the raw file %s ends after %lld of %lld values", request->what,
                   reader->short_file, (long long)reader->stored_values, (long long)dataset->size);
}

static bool mark(const pf_h5_request *request, hid_t in_memory, uint8_t state) {
    return H5Dfill(&state, H5T_NATIVE_UINT8, request->missing, H5T_NATIVE_UINT8, in_memory) >= 0;
}

/* HDF5 gives a size even for a chunk that is not there, and its other queries go through the whole
 * index. So the chunk is fetched, once. */
static bool is_written(const pf_h5_reader *reader, const hsize_t *start) {
    enum { UNKNOWN, WRITTEN, UNWRITTEN };
    const pf_h5_dataset *dataset = &reader->dataset;
    int64_t index = 0;
    for (int axis = 0; axis < dataset->rank; axis++)
        index = index * pf_ceil_div(dataset->shape[axis], reader->chunk[axis]) +
                (int64_t)start[axis] / reader->chunk[axis];
    if (reader->chunk_states[index] == UNKNOWN) {
        pf_pool pool = {.context = reader->context};
        hsize_t bytes = 0;
        uint32_t skipped_filters;
        H5Dget_chunk_storage_size(dataset->id, start, &bytes);
        void *stored = bytes ? pf_alloc(&pool, 1, bytes) : NULL;
        bool fetched =
            stored && pf_h5_fetch_chunk(dataset->id, start, &skipped_filters, stored, bytes);
        reader->chunk_states[index] = fetched ? WRITTEN : UNWRITTEN;
        pf_pool_clear(&pool);
    }
    return reader->chunk_states[index] == WRITTEN;
}

static bool mark_chunk(const pf_h5_reader *reader, const pf_h5_request *request,
                       const hsize_t *start) {
    if (is_written(reader, start))
        return true;
    hsize_t count[PF_MAX_AXES];
    for (int axis = 0; axis < reader->dataset.rank; axis++)
        count[axis] = (hsize_t)reader->chunk[axis];
    hid_t chunk = H5Scopy(request->in_file);
    H5Sselect_hyperslab(chunk, H5S_SELECT_SET, start, NULL, count, NULL);
    hid_t in_memory = pf_h5_project(reader->context, request->in_file, request->in_memory, chunk);
    bool marked = mark(request, in_memory, PF_UNWRITTEN);
    pf_h5_close(in_memory);
    pf_h5_close(chunk);
    return marked;
}

/* Goes through the chunks within the bounds of the request, from `axis` on. */
static bool mark_chunks(const pf_h5_reader *reader, const pf_h5_request *request,
                        const hsize_t *first, const hsize_t *last, int axis, hsize_t *start) {
    if (axis == reader->dataset.rank)
        return mark_chunk(reader, request, start);
    hsize_t step = (hsize_t)reader->chunk[axis];
    for (start[axis] = first[axis] / step * step; start[axis] <= last[axis]; start[axis] += step)
        if (!mark_chunks(reader, request, first, last, axis + 1, start))
            return false;
    return true;
}

bool pf_mark_unwritten(const pf_h5_reader *reader, const pf_h5_request *request) {
    bool empty = reader->unwritten_chunks == reader->chunk_count;
    bool marked = mark(request, request->in_memory, empty ? PF_UNWRITTEN : PF_PRESENT);
    if (marked && reader->unwritten_chunks && !empty) {
        hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0}, start[PF_MAX_AXES];
        H5Sget_select_bounds(request->in_file, first, last);
        marked = mark_chunks(reader, request, first, last, 0, start);
    }
    return marked || pf_fail(reader->context, PF_BAD_DATA,
                             "cannot read %s: HDF5 cannot tell which parts of %s were written",
                             request->what, reader->dataset.name);
}

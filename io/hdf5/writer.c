#include "io/hdf5/writer.h"

#include "base/path.h"
#include "base/text.h"
#include "io/array.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A writer that gives way writes so much at a time, and leaves so much room beyond its guess. */
enum { STEP_BYTES = 1 << 20, SPARE_BYTES = 8 << 20 };
enum { WAIT_MICROSECONDS = 250 };

static void give_way(pf_writer *writer) {
    const bool *is_wanted = writer->pool.context->gives_way_to;
    if (!is_wanted || !__atomic_load_n(is_wanted, __ATOMIC_RELAXED))
        return;
    pf_h5_leave(writer->guard);
    while (__atomic_load_n(is_wanted, __ATOMIC_RELAXED))
        usleep(WAIT_MICROSECONDS);
    writer->guard = pf_h5_enter();
}

/* HDF5 would take, clear and free the memory of a whole file under the lock. So the file grows step
 * by step within memory of the writer's own. */
static void *resize_image(void *image, size_t bytes, H5FD_file_image_op_t step, void *user) {
    pf_writer *writer = user;
    if (bytes > writer->image_room) {
        void *larger = pf_alloc_dense(&writer->pool, 2, bytes);
        if (!larger)
            return NULL;
        writer->image_room = 2 * bytes;
        writer->image = image ? memcpy(larger, image, writer->image_bytes) : larger;
    }
    writer->image_bytes = bytes;
    return writer->image;
}

/* The first touch of a page may take milliseconds, so that is done before the lock is taken. */
static void prepare_image(pf_writer *writer, int64_t bytes) {
    writer->image = pf_alloc_touched(&writer->pool, bytes + SPARE_BYTES);
    writer->image_room = writer->image ? (size_t)bytes + SPARE_BYTES : 0;
}

static herr_t keep_image(void *image, H5FD_file_image_op_t step, void *user) {
    return 0;
}

static void *share_writer(void *user) {
    return user;
}

static herr_t keep_writer(void *user) {
    return 0;
}

static void grow_in_steps(pf_writer *writer, hid_t access) {
    H5Pset_fapl_core(access, STEP_BYTES, false);
    H5Pset_file_image_callbacks(access, &(H5FD_file_image_callbacks_t){
                                            .image_realloc = resize_image,
                                            .image_free = keep_image,
                                            .udata_copy = share_writer,
                                            .udata_free = keep_writer,
                                            .udata = writer,
                                        });
}

static bool check(pf_writer *writer, int64_t result, const char *name) {
    if (result < 0)
        pf_fail(writer->pool.context, PF_NO_RESOURCE, "cannot write %s into %s: %s", name,
                writer->path, pf_h5_cause(&writer->pool));
    return pf_ok(writer->pool.context);
}

/* A count of 0 makes a scalar. */
static void write_values(pf_writer *writer, hid_t object, const char *name, hid_t element,
                         hsize_t count, const void *values) {
    hid_t space = count ? H5Screate_simple(1, &count, NULL) : writer->scalar_space;
    hid_t attribute = H5Acreate2(object, name, element, space, H5P_DEFAULT, H5P_DEFAULT);
    check(writer, H5Awrite(attribute, element, values), name);
    pf_h5_close(attribute);
    pf_h5_close(count ? space : -1);
}

static void write_attribute(pf_writer *writer, hid_t object, const char *name, const char *text) {
    write_values(writer, object, name, writer->text_type, 0, (const void *)&text);
}

static void write_value_at(pf_writer *writer, hid_t parent, const char *key, const char *name,
                           hid_t element, const void *value) {
    hid_t object = pf_ok(writer->pool.context) ? H5Oopen(parent, key, H5P_DEFAULT) : -1;
    if (check(writer, object, key))
        write_values(writer, object, name, element, 0, value);
    pf_h5_close(object);
}

void pf_write_attribute(pf_writer *writer, hid_t parent, const char *key, const char *name,
                        const char *text) {
    write_value_at(writer, parent, key, name, writer->text_type, (const void *)&text);
}

void pf_write_real_attribute(pf_writer *writer, hid_t parent, const char *key, const char *name,
                             double number) {
    write_value_at(writer, parent, key, name, H5T_NATIVE_DOUBLE, &number);
}

void pf_write_list_attribute(pf_writer *writer, hid_t object, const char *name,
                             const char *const *texts, int count) {
    if (pf_ok(writer->pool.context))
        write_values(writer, object, name, writer->text_type, (hsize_t)count, (const void *)texts);
}

/* An object is written once and never read again. So a small cache of metadata loses nothing, and
 * lets HDF5 reuse its memory, which halves the time for thousands of objects. The cache still grows
 * if it must. A file on disk keeps the usual one, as an eviction could be a write that fails. */
static void start_with_small_cache(hid_t access) {
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.initial_size = cache.min_size = 64 << 10;
    H5Pset_mdc_config(access, &cache);
}

static void start(pf_writer *writer, pf_context *context, const char *path, int64_t bytes,
                  bool on_disk) {
    *writer = (pf_writer){.pool = {.context = context}, .path = path, .on_disk = on_disk};
    writer->temporary = pf_ok(context) ? pf_begin_output(&writer->pool, path) : NULL;
    if (writer->temporary && context->gives_way_to && !on_disk)
        prepare_image(writer, bytes);
    writer->guard = pf_h5_enter();
    give_way(writer);
    /* Creating the file gives this room back, and takes a little of it at once. */
    if (!writer->temporary ||
        (on_disk && !pf_reserve_output(context, writer->temporary, path, 1 << 16)))
        return;
    writer->text_type = H5Tcopy(H5T_C_S1);
    H5Tset_size(writer->text_type, H5T_VARIABLE);
    H5Tset_cset(writer->text_type, H5T_CSET_UTF8);
    writer->bool_type = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(writer->bool_type, "FALSE", &(int8_t){0});
    H5Tenum_insert(writer->bool_type, "TRUE", &(int8_t){1});
    writer->complex_type = pf_h5_complex_type();
    writer->scalar_space = H5Screate(H5S_SCALAR);
    /* By default, HDF5 takes and clears two buffers of a megabyte to convert each string. */
    writer->text_transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_buffer(writer->text_transfer, 256, NULL, NULL);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    H5Pset_file_locking(access, false, true); /* nobody else knows the temporary name */
#endif
    H5Pset_sieve_buf_size(access, 0); /* so that data is written by a call that is checked */
    if (on_disk) {
        H5Pset_fapl_sec2(access);
    } else if (context->gives_way_to) {
        grow_in_steps(writer, access);
    } else {
        H5Pset_fapl_core(access, (size_t)bytes + (1 << 20), false);
        start_with_small_cache(access);
    }
    writer->file = H5Fcreate(writer->temporary, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if (check(writer, writer->file, "/") &&
        (!on_disk || pf_reserve_output(context, writer->temporary, path, bytes)))
        write_attribute(writer, writer->file, "h5rw_version", "0.1");
    pf_h5_close(access);
}

void pf_writer_start(pf_writer *writer, pf_context *context, const char *path, int64_t bytes) {
    start(writer, context, path, bytes, false);
}

void pf_writer_start_on_disk(pf_writer *writer, pf_context *context, const char *path,
                             int64_t max_bytes) {
    start(writer, context, path, max_bytes, true);
}

/* HDF5 crashes after a close that fails to write. The file is flushed or given up by then, so what
 * is left to write goes to memory. */
static void detach_from_disk(hid_t file) {
    int *descriptor, sink = memfd_create("sink", MFD_CLOEXEC);
    if (sink < 0)
        return;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) >= 0)
        dup3(sink, *descriptor, O_CLOEXEC);
    close(sink);
}

/* The image is ours alone, so other threads may use HDF5 while the disk takes it. */
static void store_image(pf_writer *writer, const void *image, size_t size) {
    pf_h5_leave(writer->guard);
    pf_fill_output(writer->pool.context, writer->temporary, writer->path, image, size);
    writer->guard = pf_h5_enter();
    give_way(writer);
}

bool pf_writer_finish(pf_writer *writer) {
    give_way(writer);
    pf_context *context = writer->pool.context;
    if (pf_ok(context) && check(writer, H5Fflush(writer->file, H5F_SCOPE_LOCAL), "/") &&
        !writer->on_disk) {
        ssize_t size = H5Fget_file_image(writer->file, NULL, 0);
        void *image = NULL; /* the address of the driver's own pointer: no second copy is made */
        if (check(writer, size, "/") &&
            check(writer, H5Fget_vfd_handle(writer->file, H5P_DEFAULT, &image), "/"))
            store_image(writer, *(void **)image, (size_t)size);
    }
    hsize_t used = 0;
    if (pf_ok(context) && writer->on_disk)
        check(writer, H5Fget_filesize(writer->file, &used), "/");
    if (writer->file > 0 && writer->on_disk)
        detach_from_disk(writer->file);
    hid_t open[] = {writer->text_type,    writer->bool_type,     writer->complex_type,
                    writer->scalar_space, writer->text_transfer, writer->file};
    for (int i = 0; i < PF_COUNT(open); i++)
        pf_h5_close(open[i]);
    pf_h5_leave(writer->guard);
    if (pf_ok(context) && writer->on_disk)
        check(writer, truncate(writer->temporary, (off_t)used), "/");
    if (writer->temporary)
        pf_end_output(context, writer->temporary, writer->path, writer->old);
    pf_pool_clear(&writer->pool);
    return pf_ok(context);
}

const char *pf_stored_name(pf_writer *writer, const char *name) {
    if (!strchr(name, '/'))
        return name;
    pf_text text = {.pool = &writer->pool};
    for (; *name; name++)
        pf_append(&text, "%.*s", *name == '/' ? 7 : 1, *name == '/' ? "_SLASH_" : name);
    return pf_string(&text);
}

static void label(pf_writer *writer, hid_t object, const char *name, const char *type) {
    write_attribute(writer, object, "type", type);
    if (strchr(name, '/'))
        write_attribute(writer, object, "escaped", "1");
}

hid_t pf_write_group(pf_writer *writer, hid_t parent, const char *name, const char *type) {
    if (!pf_ok(writer->pool.context))
        return -1;
    give_way(writer);
    hid_t group =
        H5Gcreate2(parent, pf_stored_name(writer, name), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    if (check(writer, group, name))
        label(writer, group, name, type);
    return group;
}

hid_t pf_write_nx_group(pf_writer *writer, hid_t parent, const char *name, const char *class) {
    hid_t group = pf_write_group(writer, parent, name, "dict");
    pf_write_attribute(writer, group, ".", "NX_class", class);
    return group;
}

void pf_write_link(pf_writer *writer, hid_t parent, const char *name, const char *target) {
    if (pf_ok(writer->pool.context))
        check(writer, H5Lcreate_soft(target, parent, name, H5P_DEFAULT, H5P_DEFAULT), name);
}

/* Writes a stack of planes in runs of rows, and gives way between those. */
static herr_t write_in_steps(pf_writer *writer, hid_t dataset, hid_t element, hid_t in_file,
                             const hsize_t shape[3], const char *data) {
    hsize_t row_bytes = PF_MAX(shape[2] * H5Tget_size(element), 1);
    hsize_t rows = PF_MAX(STEP_BYTES / row_bytes, 1);
    herr_t status = 0;
    for (hsize_t plane = 0; plane < shape[0]; plane++)
        for (hsize_t row = 0; status >= 0 && row < shape[1]; row += rows) {
            hsize_t first[] = {plane, row, 0},
                    count[] = {1, PF_MIN(rows, shape[1] - row), shape[2]};
            give_way(writer);
            hid_t in_memory = H5Screate_simple(3, count, NULL);
            H5Sselect_hyperslab(in_file, H5S_SELECT_SET, first, NULL, count, NULL);
            status = H5Dwrite(dataset, element, in_memory, in_file, H5P_DEFAULT,
                              data + (plane * shape[1] + row) * row_bytes);
            pf_h5_close(in_memory);
        }
    return status;
}

void pf_write_array(pf_writer *writer, hid_t parent, const char *name, const char *type,
                    hid_t element, int rank, const int64_t *shape, const void *data) {
    if (!pf_ok(writer->pool.context))
        return;
    give_way(writer);
    hsize_t dimensions[PF_MAX_AXES];
    for (int axis = 0; axis < rank; axis++)
        dimensions[axis] = (hsize_t)shape[axis];
    hid_t space = rank ? H5Screate_simple(rank, dimensions, NULL) : writer->scalar_space;
    hid_t dataset = H5Dcreate2(parent, pf_stored_name(writer, name), element, space, H5P_DEFAULT,
                               H5P_DEFAULT, H5P_DEFAULT);
    hid_t transfer = element == writer->text_type ? writer->text_transfer : H5P_DEFAULT;
    bool takes_steps = rank == 3 && writer->pool.context->gives_way_to;
    if (check(writer, dataset, name) &&
        check(writer,
              takes_steps ? write_in_steps(writer, dataset, element, space, dimensions, data)
                          : H5Dwrite(dataset, element, H5S_ALL, H5S_ALL, transfer, data),
              name))
        label(writer, dataset, name, type);
    pf_h5_close(dataset);
    pf_h5_close(rank ? space : -1);
}

void pf_write_text(pf_writer *writer, hid_t parent, const char *name, const char *text) {
    if (text)
        pf_write_array(writer, parent, name, "string", writer->text_type, 0, NULL,
                       (const void *)&text);
    else
        pf_write_array(writer, parent, name, "None", H5T_NATIVE_DOUBLE, 1, &(int64_t){1},
                       &(double){0});
}

void pf_write_integer(pf_writer *writer, hid_t parent, const char *name, int64_t number) {
    pf_write_array(writer, parent, name, "scalar", H5T_NATIVE_INT64, 0, NULL, &number);
}

void pf_write_real(pf_writer *writer, hid_t parent, const char *name, double number) {
    pf_write_array(writer, parent, name, "scalar", H5T_NATIVE_DOUBLE, 0, NULL, &number);
}

void pf_write_bool(pf_writer *writer, hid_t parent, const char *name, bool truth) {
    pf_write_array(writer, parent, name, "scalar", writer->bool_type, 0, NULL,
                   &(int8_t){(int8_t)truth});
}

void pf_write_reals(pf_writer *writer, hid_t parent, const char *name, const double *numbers,
                    int64_t count) {
    pf_write_array(writer, parent, name, "array", H5T_NATIVE_DOUBLE, 1, &count, numbers);
}

/* Writes a list of numbers as one array; false if it is not such a list. */
static bool write_numbers(pf_writer *writer, hid_t parent, const char *name, const pf_value *list) {
    bool numeric = list->kind == PF_LIST && list->count > 0, whole = true;
    PF_EACH (item, list) {
        numeric &= pf_is_number(item);
        whole &= item->kind == PF_INTEGER;
    }
    union {
        int64_t whole;
        double real;
    } *numbers = numeric ? pf_alloc(&writer->pool, list->count, sizeof *numbers) : NULL,
      *at = numbers;
    if (!numbers)
        return false;
    PF_EACH (item, list) {
        if (whole)
            at++->whole = (int64_t)item->number;
        else
            at++->real = item->number;
    }
    pf_write_array(writer, parent, name, "arraylist", whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                   1, &list->count, numbers);
    return true;
}

void pf_write_value(pf_writer *writer, hid_t parent, const char *name, const pf_value *value) {
    if (value->kind == PF_NULL || value->kind == PF_STRING) {
        pf_write_text(writer, parent, name, value->text);
    } else if (value->kind == PF_BOOL) {
        pf_write_bool(writer, parent, name, value->number != 0);
    } else if (value->kind == PF_INTEGER) {
        pf_write_integer(writer, parent, name, (int64_t)value->number);
    } else if (value->kind == PF_REAL) {
        pf_write_real(writer, parent, name, value->number);
    } else if (!write_numbers(writer, parent, name, value)) {
        bool list = value->kind == PF_LIST;
        hid_t group = pf_write_group(writer, parent, name, list ? "list" : "param");
        int index = 0;
        PF_EACH (member, value)
            pf_write_value(writer, group,
                           list ? pf_format(&writer->pool, "%05d", index++) : member->name, member);
        pf_h5_close(group);
    }
}

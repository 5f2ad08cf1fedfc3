#include "io/formats/table.h"

#include "io/hdf5/h5.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first format that recognizes a file has it, so the particular ones precede the general. The
 * last also takes a file that none recognizes, and says why that cannot be read. */
#define EACH_FORMAT(ROW)                                                                           \
    ROW(pf_npy_format)                                                                             \
    ROW(pf_merlin_format)                                                                          \
    ROW(pf_tiff_format)                                                                            \
    ROW(pf_mat5_format)                                                                            \
    ROW(pf_mat73_format)                                                                           \
    ROW(pf_ptyd_format)                                                                            \
    ROW(pf_nxcxi_format)                                                                           \
    ROW(pf_cxi_format)                                                                             \
    ROW(pf_arina_format)                                                                           \
    ROW(pf_eiger_format)                                                                           \
    ROW(pf_emd_format)                                                                             \
    ROW(pf_hspy_format)                                                                            \
    ROW(pf_ptylab_format)                                                                          \
    ROW(pf_fold_slice_format)                                                                      \
    ROW(pf_mrc_format)                                                                             \
    ROW(pf_empad_format)                                                                           \
    ROW(pf_binary_format)                                                                          \
    ROW(pf_unreadable_format)                                                                      \
    ROW(pf_hdf5_format)

#define DECLARATION(format) extern const pf_file_format format;
#define ADDRESS(format) &(format),

EACH_FORMAT(DECLARATION)
static const pf_file_format *const formats[] = {EACH_FORMAT(ADDRESS)};

enum { FORMAT_COUNT = PF_COUNT(formats) };

/* The formats are asked under HDF5's lock, so that those within HDF5 can share one open file. */
static pf_h5_guard open_input(pf_pool *pool, const char *path, pf_input_file *file) {
    *file = (pf_input_file){pool, path};
    struct stat status;
    bool regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int descriptor = regular ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        file->size = read(descriptor, file->head, PF_HEAD_BYTES) >= 0 ? status.st_size : 0;
        close(descriptor);
    }
    return pf_h5_enter();
}

static void close_input(const pf_input_file *file, pf_h5_guard guard) {
    pf_h5_close(file->hdf5_id);
    pf_h5_leave(guard);
}

typedef enum { TO_DESCRIBE, TO_OPEN_STACK, TO_READ_ARRAY } purpose;

static bool serves(const pf_file_format *format, purpose wanted) {
    return wanted == TO_DESCRIBE || (wanted == TO_OPEN_STACK && format->open_stack) ||
           (wanted == TO_READ_ARRAY && format->read_array);
}

static const pf_file_format *find_format(pf_input_file *file, purpose wanted) {
    for (int i = 0; i < FORMAT_COUNT - 1; i++)
        if (serves(formats[i], wanted) && formats[i]->recognizes(file))
            return formats[i];
    return formats[FORMAT_COUNT - 1];
}

static const pf_file_format *format_of(pf_pool *pool, const char *path, purpose wanted) {
    pf_input_file file;
    pf_h5_guard guard = open_input(pool, path, &file);
    const pf_file_format *format = find_format(&file, wanted);
    close_input(&file, guard);
    return format;
}

const pf_file_format *pf_describe_file(pf_pool *pool, pf_data_config *settings,
                                       pf_file_metadata *found) {
    pf_input_file file;
    pf_h5_guard guard = open_input(pool, settings->file, &file);
    const pf_file_format *format =
        settings->binary.presence == PF_GIVEN ? &pf_binary_format : find_format(&file, TO_DESCRIBE);
    if (format->describe && pf_ok(pool->context))
        format->describe(&file, settings, found);
    close_input(&file, guard);
    return pf_ok(pool->context) ? format : NULL;
}

bool pf_is_data_file(pf_pool *pool, const char *path) {
    pf_input_file file;
    pf_h5_guard guard = open_input(pool, path, &file);
    /* A pipe may hold a config, and is not to be opened. */
    bool is_data = file.size > 0 ? find_format(&file, TO_DESCRIBE)->recognizes(&file)
                                 : pf_unreadable_format.recognizes(&file);
    close_input(&file, guard);
    return is_data;
}

pf_frame_stack *pf_open_stack(pf_pool *pool, const char *path, const char *key) {
    return format_of(pool, path, TO_OPEN_STACK)->open_stack(pool, path, key);
}

bool pf_holds_arrays(pf_pool *pool, const char *path) {
    pf_input_file file;
    pf_h5_guard guard = open_input(pool, path, &file);
    bool holds = find_format(&file, TO_READ_ARRAY)->recognizes(&file);
    close_input(&file, guard);
    return holds;
}

pf_real_array pf_read_array_with_gaps(pf_pool *pool, const char *path, const char *key,
                                      double *unit_m) {
    return format_of(pool, path, TO_READ_ARRAY)->read_array(pool, path, key, unit_m);
}

pf_real_array pf_read_array(pf_pool *pool, const char *path, const char *key) {
    pf_real_array array = pf_read_array_with_gaps(pool, path, key, NULL);
    if (array.values && array.gap) {
        pf_fail(pool->context, PF_BAD_DATA, "%s", array.gap);
        array.values = NULL;
    }
    return array;
}

const pf_value *pf_reachable_files(pf_pool *pool, const pf_value *paths) {
    pf_file_list list = pf_file_list_start(pool);
    PF_EACH (path, paths)
        pf_list_file(&list, path->text);
    PF_EACH (listed, list.files) { /* The list grows meanwhile. */
        pf_pool scratch = {.context = pool->context};
        pf_input_file file;
        pf_h5_guard guard = open_input(&scratch, listed->text, &file);
        for (int i = 0; i < FORMAT_COUNT; i++)
            if (formats[i]->list_files)
                formats[i]->list_files(&file, &list);
        close_input(&file, guard);
        pf_pool_clear(&scratch);
    }
    return pf_file_list_finish(&list);
}

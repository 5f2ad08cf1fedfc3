/* Files that are given as scans, but that no format reads. Each is refused for what it is, and not
 * as broken HDF5 or as a broken config. */
#include "io/formats/format.h"

#include "base/text.h"
#include "io/hdf5/h5.h"

#include <string.h>
#include <sys/stat.h>

#define SAVE_AGAIN ", which ptyforge does not read; save its frames as HDF5 or .npy"

/* The rest of the sentence "FILE is ...", or NULL if the name does not tell. */
static const char *kind_by_name(const char *path) {
    static const struct {
        const char *endings[2], *kind;
    } kinds[] = {
        {{".dm3", ".dm4"}, "a file of Gatan's DigitalMicrograph" SAVE_AGAIN},
        {{".zarr", ".zspy"}, "a zarr store" SAVE_AGAIN},
        {{".npz", ".zip"}, "an archive; unzip it, and name the file that holds the frames"},
        {{".gz", ".bz2"}, "compressed as a whole; unpack it first"},
    };
    for (int i = 0; i < PF_COUNT(kinds); i++)
        if (pf_ends_with(path, kinds[i].endings[0]) || pf_ends_with(path, kinds[i].endings[1]))
            return kinds[i].kind;
    return NULL;
}

/* Text in UTF-16 has zeros too, but starts with a mark. */
static bool is_binary(const pf_input_file *file) {
    bool is_marked =
        memcmp(file->head, "\xff\xfe", 2) == 0 || memcmp(file->head, "\xfe\xff", 2) == 0;
    return !is_marked && memchr(file->head, 0, (size_t)PF_MIN(file->size, PF_HEAD_BYTES));
}

static const char *kind_of(const pf_input_file *file) {
    struct stat status;
    if (stat(file->path, &status) != 0)
        return NULL;
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        return "empty";
    if (file->size > 0 && pf_h5_has_signature(file->path))
        return NULL;
    if (kind_by_name(file->path))
        return kind_by_name(file->path);
    if (file->size > 0 && pf_ends_with(file->path, ".xml"))
        return "not the XML of an EMPAD, which starts with <root>";
    return is_binary(file)
               ? "not HDF5, nor in another format that ptyforge reads. If it holds bare "
                 "frames, give data.binary.dtype and data.binary.shape"
               : NULL;
}

static bool recognizes(pf_input_file *file) {
    return kind_of(file);
}

static void describe(pf_input_file *file, pf_data_config *settings, pf_file_metadata *found) {
    const char *kind = kind_of(file);
    pf_fail(file->pool->context, PF_BAD_DATA, "%s is %s", file->path, kind ? kind : "changing");
}

const pf_file_format pf_unreadable_format = {"unreadable", recognizes, describe};

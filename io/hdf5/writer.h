/* Writes an HDF5 file as PtyPy lays values out, each with its `type` attribute.
 *
 * The file is built in memory and written out whole: HDF5 does not survive a failed write, and a
 * reader must never meet half a file. A failure is recorded, and later calls do nothing.
 *
 * A writer holds HDF5's lock. If its context gives way, it does so only for short steps. */
#pragma once

#include "base/maths.h"
#include "base/value.h"
#include "io/hdf5/h5.h"

typedef struct {
    pf_pool pool;
    pf_h5_guard guard;
    const char *path, *temporary;
    const char *old; /* If the caller sets it, the replaced file is kept under this name. */
    bool on_disk;
    hid_t file, text_type, bool_type, complex_type, scalar_space;
    hid_t text_transfer; /* The transfer properties for writing one string. */
    void *image;         /* The file in memory, if the context gives way. */
    size_t image_bytes, image_room;
} pf_writer;

/* Starts a file. `bytes` is a guess at its size. pf_writer_finish() must follow in any case. */
void pf_writer_start(pf_writer *writer, pf_context *context, const char *path, int64_t bytes);

/* Starts a file that memory may not hold. Its room on the disk is reserved first, so that no write
 * lacks any. */
void pf_writer_start_on_disk(pf_writer *writer, pf_context *context, const char *path,
                             int64_t max_bytes);
bool pf_writer_finish(pf_writer *writer);

/* Makes a group, which the caller closes. `type` is "dict", "param" or "list". */
hid_t pf_write_group(pf_writer *writer, hid_t parent, const char *name, const char *type);

/* Makes a group of that NeXus class. */
hid_t pf_write_nx_group(pf_writer *writer, hid_t parent, const char *name, const char *class);

/* Returns a name as the file has it. A / cannot stand in an HDF5 name, and is spelt out. */
const char *pf_stored_name(pf_writer *writer, const char *name);

/* Makes a soft link to the path `target`. */
void pf_write_link(pf_writer *writer, hid_t parent, const char *name, const char *target);

/* Writes an array of `element`s, with `type` as its attribute. A rank of 0 makes a scalar. */
void pf_write_array(pf_writer *writer, hid_t parent, const char *name, const char *type,
                    hid_t element, int rank, const int64_t *shape, const void *data);

/* Gives the object at `key`, which may be ".", an attribute of text. */
void pf_write_attribute(pf_writer *writer, hid_t parent, const char *key, const char *name,
                        const char *text);

/* The same for a number, and for a list of texts on an open object. */
void pf_write_real_attribute(pf_writer *writer, hid_t parent, const char *key, const char *name,
                             double number);
void pf_write_list_attribute(pf_writer *writer, hid_t object, const char *name,
                             const char *const *texts, int count);

void pf_write_text(pf_writer *writer, hid_t parent, const char *name, const char *text);
void pf_write_integer(pf_writer *writer, hid_t parent, const char *name, int64_t number);
void pf_write_real(pf_writer *writer, hid_t parent, const char *name, double number);
void pf_write_bool(pf_writer *writer, hid_t parent, const char *name, bool truth);
void pf_write_reals(pf_writer *writer, hid_t parent, const char *name, const double *numbers,
                    int64_t count);

/* Trees become groups of the type "param". */
void pf_write_value(pf_writer *writer, hid_t parent, const char *name, const pf_value *value);

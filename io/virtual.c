#include "io/virtual.h"

#include "base/maths.h"
#include "io/chunks.h"
#include "io/links.h"

#include <limits.h>
#include <string.h>

enum { DEEPEST_SOURCE = 8, WRONG_SHAPE = -1 };

static hid_t open_source(pf_pool *pool, const char *own, const char *name, const char *key) {
    const pf_value *places = pf_places_of(pool, own, name, "HDF5_VDS_PREFIX");
    hid_t file = strcmp(name, ".") == 0 ? pf_h5_try_file(pool, own, NULL) : -1;
    PF_EACH (place, places)
        file = file < 0 ? pf_h5_try_file(pool, place->text, NULL) : file;
    hid_t source = H5Dopen2(file, key, H5P_DEFAULT);
    pf_h5_close(file);
    return source;
}

/* The selected points that lie before `end` on the first axis. */
static int64_t points_before(hid_t space, int64_t end) {
    hsize_t start[H5S_MAX_RANK] = {0}, count[H5S_MAX_RANK];
    H5Sget_simple_extent_dims(space, count, NULL);
    count[0] = (hsize_t)end;
    hid_t part = H5Scopy(space);
    H5Sselect_hyperslab(part, H5S_SELECT_AND, start, NULL, count, NULL);
    int64_t points = H5Sget_select_npoints(part);
    pf_h5_close(part);
    return points;
}

/* How far along the first axis so many points fill a selection. */
static int64_t reach_of(hid_t space, int64_t points) {
    hsize_t shape[H5S_MAX_RANK] = {0};
    H5Sget_simple_extent_dims(space, shape, NULL);
    int64_t least = 0, most = (int64_t)shape[0];
    while (least < most) {
        int64_t middle = most - (most - least) / 2;
        if (points_before(space, middle) <= points)
            least = middle;
        else
            most = middle - 1;
    }
    return least;
}

/* How far a mapping is backed by a source that is itself backed up to `backed`. */
static int64_t check_mapping(hid_t creation, size_t index, hid_t source, int64_t backed) {
    hid_t taken = H5Pget_virtual_srcspace(creation, index), space = H5Dget_space(source),
          filled = H5Pget_virtual_vspace(creation, index);
    hsize_t first[H5S_MAX_RANK], last[H5S_MAX_RANK] = {0}, shape[H5S_MAX_RANK] = {0};
    int rank = H5Sget_simple_extent_dims(space, shape, NULL);
    int64_t reach = INT64_MAX, length = PF_MIN((int64_t)shape[0], backed);
    if (H5Sget_select_type(taken) == H5S_SEL_ALL) {
        if (H5Sget_select_npoints(filled) != H5Sget_simple_extent_npoints(space))
            reach = WRONG_SHAPE;
        else if (length < (int64_t)shape[0])
            reach = reach_of(filled, points_before(space, length));
    } else if (H5Sget_select_bounds(taken, first, last) >= 0) {
        bool fits = rank == H5Sget_simple_extent_ndims(taken);
        for (int axis = 1; fits && axis < rank; axis++)
            fits = last[axis] < shape[axis] || last[axis] == H5S_UNLIMITED;
        if (!fits)
            reach = WRONG_SHAPE;
        else if (last[0] >= (hsize_t)length && last[0] != H5S_UNLIMITED)
            reach = reach_of(filled, points_before(taken, length));
    }
    pf_h5_close(filled);
    pf_h5_close(space);
    pf_h5_close(taken);
    return reach;
}

static int64_t check_sources(pf_context *context, const char *outer, hid_t dataset, int depth) {
    hid_t creation = H5Dget_create_plist(dataset);
    size_t count = 0;
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        H5Pget_virtual_count(creation, &count);
    if (count && depth == DEEPEST_SOURCE)
        pf_fail(context, PF_BAD_DATA, "%s has virtual sources in a loop, or over %d deep", outer,
                DEEPEST_SOURCE);
    pf_pool pool = {.context = context};
    char stored[2][PATH_MAX] = {""};
    int64_t backed = INT64_MAX;
    for (size_t i = 0; i < count && pf_ok(context); i++, pf_pool_clear(&pool)) {
        H5Pget_virtual_filename(creation, i, stored[0], PATH_MAX);
        H5Pget_virtual_dsetname(creation, i, stored[1], PATH_MAX);
        const char *name = pf_virtual_name(&pool, stored[0], 0),
                   *key = pf_virtual_name(&pool, stored[1], 0);
        if (strcmp(name, pf_virtual_name(&pool, stored[0], 1)) != 0 ||
            strcmp(key, pf_virtual_name(&pool, stored[1], 1)) != 0)
            continue; /* a pattern, which ends at the first file that is missing */
        hid_t source = open_source(&pool, pf_h5_file_of(&pool, dataset), name, key),
              properties = H5Dget_create_plist(source);
        int64_t inner = source >= 0 ? check_sources(context, outer, source, depth + 1) : 0;
        if (source >= 0 && pf_ok(context) &&
            pf_read_pipeline(context, name, properties, &(pf_pipeline){0})) {
            int64_t reach = check_mapping(creation, i, source, inner);
            backed = PF_MIN(backed, reach);
        }
        if (source < 0 || backed == WRONG_SHAPE)
            pf_fail(context, PF_BAD_DATA, "%s is a virtual dataset, and its source %s:%s %s", outer,
                    name, key, source < 0 ? "is missing or unreadable" : "has the wrong shape");
        pf_h5_close(properties);
        pf_h5_close(source);
    }
    pf_h5_close(creation);
    return PF_MAX(backed, 0);
}

int64_t pf_check_virtual(pf_context *context, const char *name, hid_t dataset) {
    return check_sources(context, name, dataset, 0);
}

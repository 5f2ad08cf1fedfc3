#include "io/hdf5/keys.h"

#include "base/maths.h"
#include "base/path.h"
#include "base/text.h"
#include "io/hdf5/links.h"

#include <limits.h>
#include <string.h>

enum { DEEPEST_SEARCH = 8, MAX_SEARCHED = 20000, MAX_SUGGESTED = 4 };
enum { LONGEST_CHAIN = 16 }; /* of links, which is HDF5's own limit */

/* The account of a chain of links that does not open. */
typedef struct {
    pf_text text;
    int links;
    bool leaves_file; /* one of them is an external link */
} link_chain;

static bool follow_key(link_chain *chain, hid_t parent, const char *key);

static void follow_external_link(link_chain *chain, hid_t group, const char *name,
                                 const char *inner) {
    pf_pool *pool = chain->text.pool;
    const char *cause = "";
    chain->leaves_file = true;
    pf_append(&chain->text, " links to %s:%s", name, inner);
    hid_t file = pf_open_named_file(pool, group, name, "HDF5_EXT_PREFIX", &cause);
    if (file < 0)
        pf_append(&chain->text, ", which cannot be opened: %s", cause);
    else if (pf_h5_exists(file, inner))
        pf_append(&chain->text, ", which cannot be opened by that link. If its writer has "
                                "crashed, `h5clear -s` frees it; if the file system has no locks, "
                                "set HDF5_USE_FILE_LOCKING=FALSE");
    else if (!follow_key(chain, file, inner))
        pf_append(&chain->text, ", which that file does not have");
    pf_h5_close(file);
}

/* Tells where the link `name` in `group` leads, and why that does not open. */
static void follow_link(link_chain *chain, hid_t group, const char *name) {
    pf_pool *pool = chain->text.pool;
    H5L_info_t link = {.type = H5L_TYPE_ERROR};
    H5Lget_info(group, name, &link, H5P_DEFAULT);
    bool symbolic = link.type == H5L_TYPE_SOFT || link.type == H5L_TYPE_EXTERNAL;
    char *target = symbolic ? pf_alloc(pool, 1, link.u.val_size + 1) : NULL;
    const char *file, *inner;
    if (!target || H5Lget_val(group, name, target, link.u.val_size, H5P_DEFAULT) < 0) {
        pf_append(&chain->text, " is damaged");
    } else if (link.type == H5L_TYPE_SOFT) {
        pf_append(&chain->text, " links to %s", target);
        if (!follow_key(chain, group, target))
            pf_append(&chain->text, ", which does not exist");
    } else if (H5Lunpack_elink_val(target, link.u.val_size, NULL, &file, &inner) >= 0) {
        follow_external_link(chain, group, file, inner);
    }
}

/* Walks along `key`, and returns whether it met a link that does not open. */
static bool follow_key(link_chain *chain, hid_t parent, const char *key) {
    if (chain->links == LONGEST_CHAIN) {
        pf_append(&chain->text, ", and so on in a loop");
        return true;
    }
    hid_t group = H5Oopen(parent, *key == '/' ? "/" : ".", H5P_DEFAULT);
    bool broken = false;
    for (const char *at = key + strspn(key, "/"); *at && group >= 0; at += strspn(at, "/")) {
        int length = (int)strcspn(at, "/");
        const char *name = pf_format(chain->text.pool, "%.*s", length, at);
        at += length;
        hid_t next = H5Oopen(group, name, H5P_DEFAULT);
        broken =
            next < 0 && H5Iget_type(group) == H5I_GROUP && H5Lexists(group, name, H5P_DEFAULT) > 0;
        if (broken) {
            pf_append(&chain->text, "%s%.*s", chain->links++ ? ", where " : "", (int)(at - key),
                      key);
            follow_link(chain, group, name);
        }
        pf_h5_close(group);
        group = next;
    }
    pf_h5_close(group);
    return broken;
}

const char *pf_broken_link(pf_pool *pool, hid_t parent, const char *path, const char *key) {
    link_chain chain = {.text.pool = pool};
    return follow_key(&chain, parent, key) ? pf_format(pool, "%s:%s", path, pf_string(&chain.text))
                                           : NULL;
}

bool pf_has_key(pf_pool *pool, hid_t parent, const char *path, const char *key) {
    if (pf_h5_exists(parent, key))
        return true;
    const char *broken = pf_broken_link(pool, parent, path, key);
    return broken && pf_fail(pool->context, PF_BAD_DATA, "%s", broken);
}

/* The datasets whose paths are nearest to a key that is wrong; with none wanted, the largest
 * stacks. */
typedef struct {
    pf_pool *pool;
    const char *wanted;
    int searched;
    struct suggestion {
        const char *key;
        int64_t distance;
    } best[MAX_SUGGESTED];
    link_chain broken; /* the first link that did not open, or the first to another file */
} key_search;

static int64_t distance_of(const key_search *search, hid_t dataset, const char *key) {
    if (search->wanted)
        return pf_edit_distance(key, search->wanted) +
               3 * pf_edit_distance(pf_base_name(key), pf_base_name(search->wanted));
    hid_t space = H5Dget_space(dataset);
    int64_t size = H5Sget_simple_extent_ndims(space) >= 3 ? H5Sget_simple_extent_npoints(space) : 0;
    pf_h5_close(space);
    return -size;
}

static void note_broken_link(key_search *search, hid_t root, const char *key) {
    link_chain chain = {.text.pool = search->pool};
    if (!search->wanted && !search->broken.leaves_file && follow_key(&chain, root, key) &&
        (chain.leaves_file || !search->broken.links))
        search->broken = chain;
}

static void search_keys(key_search *search, hid_t root, const char *group, int depth) {
    const char *const *names = pf_h5_members(search->pool, root, *group ? group : ".");
    for (; *names && search->searched < MAX_SEARCHED; names++, search->searched++) {
        const char *key = pf_format(search->pool, "%s%s%s", group, *group ? "/" : "", *names);
        hid_t object = H5Oopen(root, key, H5P_DEFAULT);
        if (object < 0)
            note_broken_link(search, root, key);
        H5I_type_t type = H5Iget_type(object);
        struct suggestion found = {key, type == H5I_DATASET ? distance_of(search, object, key) : 0};
        pf_h5_close(object);
        if (type == H5I_GROUP && depth < DEEPEST_SEARCH)
            search_keys(search, root, key, depth + 1);
        for (int i = 0; type == H5I_DATASET && found.key && i < MAX_SUGGESTED; i++)
            if (!search->best[i].key || found.distance < search->best[i].distance) {
                struct suggestion displaced = search->best[i];
                search->best[i] = found;
                found = displaced;
            }
    }
}

const char *pf_largest_stack(pf_pool *pool, hid_t file, const char *path) {
    key_search search = {.pool = pool};
    search_keys(&search, file, "", 0);
    const char *key = search.best[0].distance < 0 ? search.best[0].key : NULL;
    const char *broken = pf_string(&search.broken.text);
    if (search.broken.leaves_file || (*broken && !key))
        pf_fail(pool->context, PF_BAD_DATA,
                "%s:%s. The frames may be there; if they are not, name them by intensities.key",
                path, broken);
    else if (!key)
        pf_fail(pool->context, PF_BAD_DATA,
                "%s has no dataset of three or more dimensions to take as frames", path);
    else if (*broken)
        pf_log(pool->context, PF_LOG_WARNING, "%s:%s; taking %s as the frames", path, broken, key);
    else if (search.best[1].distance == search.best[0].distance)
        pf_log(pool->context, PF_LOG_NOTICE,
               "%s: taking %s as the frames, though %s is as large; intensities.key names another",
               path, key, search.best[1].key);
    return key;
}

bool pf_fail_on_key(pf_pool *pool, hid_t parent, const char *path, const char *key) {
    const char *broken = pf_broken_link(pool, parent, path, key);
    if (broken)
        return pf_fail(pool->context, PF_BAD_DATA, "%s", broken);
    key_search search = {.pool = pool, .wanted = key + (*key == '/')};
    search_keys(&search, parent, "", 0);
    pf_text likely = {.pool = pool};
    for (int i = 0; i < MAX_SUGGESTED && search.best[i].key; i++)
        pf_append(&likely, "%s%s", i ? ", " : "; the nearest are ", search.best[i].key);
    return pf_fail(pool->context, PF_BAD_DATA, "%s has no dataset \"%s\"%s", path, key,
                   pf_string(&likely));
}

#include "base/path.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *pf_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *pf_without_ending(pf_pool *pool, const char *path, const char *ending) {
    return pf_ends_with(path, ending)
               ? pf_format(pool, "%.*s", (int)(strlen(path) - strlen(ending)), path)
               : path;
}

const char *pf_folder_of(pf_pool *pool, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : pf_format(pool, "%.*s", (int)(slash - path), path);
}

static const char *expand_home(pf_pool *pool, const char *path) {
    const char *home = getenv("HOME");
    if (home && path[0] == '~' && (path[1] == '/' || path[1] == '\0'))
        return pf_format(pool, "%s%s", home, path + 1);
    return path;
}

const char *pf_join_path(pf_pool *pool, const char *folder, const char *path) {
    path = expand_home(pool, path);
    if (path[0] == '/' || !folder[0] || strcmp(folder, ".") == 0 || strcmp(folder, "./") == 0)
        return path;
    return pf_format(pool, "%s%s%s", expand_home(pool, folder),
                     pf_ends_with(folder, "/") ? "" : "/", path);
}

const char *pf_find_input(pf_pool *pool, const char *folder, const char *path) {
    path = expand_home(pool, path);
    if (!folder || access(path, F_OK) == 0)
        return path;
    const char *beside = pf_join_path(pool, folder, path);
    return access(beside, F_OK) == 0 ? beside : path;
}

const char *pf_canonical_path(pf_pool *pool, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return pf_format(pool, "%s", resolved);
    const char *folder = pf_folder_of(pool, path), *name = pf_base_name(path);
    if (strcmp(folder, path) == 0 || strlen(path) >= PATH_MAX || !pf_ok(pool->context))
        return path;
    folder = pf_canonical_path(pool, folder);
    if (!name[0] || strcmp(name, ".") == 0)
        return folder;
    return strcmp(name, "..") == 0 ? pf_folder_of(pool, folder) : pf_join_path(pool, folder, name);
}

char *pf_read_file(pf_pool *pool, const char *path, size_t limit, pf_status status, size_t *size) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        pf_fail(pool->context, status, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    struct stat known;
    *size = fstat(fileno(file), &known) == 0 && S_ISREG(known.st_mode) ? (size_t)known.st_size : 0;
    /* A pipe has no size to ask for, and pages that stay untouched cost nothing. */
    size_t room = *size ? *size : limit + 1;
    char *text = *size <= limit ? pf_alloc(pool, 1, room + 1) : NULL;
    if (text)
        *size = fread(text, 1, room, file);
    if (ferror(file))
        pf_fail(pool->context, status, "cannot read %s: %s", path, strerror(errno));
    if (*size > limit)
        pf_fail(pool->context, status, "%s is larger than the limit of %s", path,
                pf_bytes((double)limit).text);
    fclose(file);
    return pf_ok(pool->context) ? text : NULL;
}

static bool fail_to_write(pf_context *context, const char *path, int error) {
    return pf_fail(context, PF_NO_RESOURCE, "cannot write %s: %s", path, strerror(error));
}

bool pf_check_writable(pf_pool *pool, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return pf_fail(pool->context, PF_NO_RESOURCE,
                       "cannot write %s: it exists and is not a plain file", path);
    const char *folder = pf_folder_of(pool, path);
    while (stat(folder, &status) != 0) {
        if (errno != ENOENT || strcmp(folder, ".") == 0 || !pf_ok(pool->context))
            return fail_to_write(pool->context, path, errno);
        folder = pf_folder_of(pool, folder);
    }
    /* Only trying tells: access() knows nothing of quotas or of what a file server will allow. */
    const char *trial = pf_begin_output(pool, pf_join_path(pool, folder, pf_base_name(path)));
    if (trial)
        unlink(trial);
    return trial;
}

static bool make_folders(pf_pool *pool, const char *folder) {
    if (access(folder, F_OK) == 0)
        return true;
    const char *parent = pf_folder_of(pool, folder);
    return strcmp(parent, folder) != 0 && make_folders(pool, parent) &&
           (mkdir(folder, 0777) == 0 || errno == EEXIST);
}

const char *pf_begin_output(pf_pool *pool, const char *path) {
    const char *temporary = NULL;
    int file = -1;
    if (make_folders(pool, pf_folder_of(pool, path)))
        for (int attempt = 0; file < 0 && (attempt == 0 || errno == EEXIST); attempt++) {
            temporary = pf_format(pool, "%s.%d-%d.part", path, (int)getpid(), attempt);
            file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        }
    if (file < 0) {
        fail_to_write(pool->context, path, errno);
        return NULL;
    }
    close(file);
    return temporary;
}

bool pf_reserve_output(pf_context *context, const char *temporary, const char *path,
                       int64_t bytes) {
    int file = open(temporary, O_WRONLY | O_CLOEXEC);
    int error = file < 0 ? errno : posix_fallocate(file, 0, bytes);
    if (file >= 0)
        close(file);
    return !error || error == EOPNOTSUPP || error == EINVAL || fail_to_write(context, path, error);
}

bool pf_fill_output(pf_context *context, const char *temporary, const char *path, const void *data,
                    size_t size) {
    FILE *file = fopen(temporary, "wbe");
    if (!file || fwrite(data, 1, size, file) != size)
        fail_to_write(context, path, errno);
    if (file && fclose(file) != 0)
        fail_to_write(context, path, errno);
    return pf_ok(context);
}

/* Gives the file at `path`, if there is one, the name `old` too. Without hard links, it moves. */
static bool keep_as(const char *path, const char *old) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT;
    return (unlink(old) == 0 || errno == ENOENT) &&
           (link(path, old) == 0 || rename(path, old) == 0);
}

bool pf_end_output(pf_context *context, const char *temporary, const char *path, const char *old) {
    if (pf_ok(context)) {
        /* Without the sync, a power cut could leave the new name on an empty file. */
        int file = open(temporary, O_WRONLY | O_CLOEXEC);
        if (file < 0 || fdatasync(file) != 0)
            fail_to_write(context, path, errno);
        if (file >= 0)
            close(file);
    }
    if (pf_ok(context) && old && !keep_as(path, old))
        fail_to_write(context, old, errno);
    if (pf_ok(context) && rename(temporary, path) != 0) {
        fail_to_write(context, path, errno);
        if (old && access(path, F_OK) != 0)
            rename(old, path);
    }
    if (!pf_ok(context))
        unlink(temporary);
    return pf_ok(context);
}

bool pf_write_file(pf_pool *pool, const char *path, const void *data, size_t size) {
    const char *temporary = pf_ok(pool->context) ? pf_begin_output(pool, path) : NULL;
    if (!temporary)
        return false;
    pf_fill_output(pool->context, temporary, path, data, size);
    return pf_end_output(pool->context, temporary, path, NULL);
}

#include "graph/import/folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/system.h"

static bool is_same(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static loomstep_status make_staging(ls_folder *folder) {
    loomstep_error *err = folder->err;
    if (!*folder->path) return ls_reject(err, "the name of the output folder is empty");
    folder->created = mkdir(folder->path, 0777) == 0;
    if (!folder->created && errno != EEXIST) return ls_fail_errno(err, errno, "create", folder->path);
    char *staging = ls_pool_format(folder->pool, "%s/.partial.XXXXXX", folder->path);
    LS_NEED(staging);
    if (!mkdtemp(staging)) return ls_fail_errno(err, errno, "write in", folder->path);
    folder->staging = staging;
    return LOOMSTEP_OK;
}

loomstep_status ls_folder_add(ls_folder *folder, const char *name, const char **path) {
    loomstep_error *err = folder->err;
    LS_NEED(name);
    const char *target = ls_pool_format(folder->pool, "%s/%s", folder->path, name);
    LS_NEED(target);
    struct stat old;
    if (stat(target, &old) == 0) {
        if (is_same(folder->source, target) || is_same(folder->source, folder->path))
            return ls_reject(err, "%s belongs to the source, so it cannot also be written", target);
        if (S_ISDIR(old.st_mode)) return ls_fail_errno(err, EISDIR, "write", target);
    }
    if (!folder->staging) LS_TRY(make_staging(folder));
    LS_NEED(*path = ls_pool_format(folder->pool, "%s/%s", folder->staging, name));
    LS_APPEND(folder->pool, folder->names, folder->count, name);
    return LOOMSTEP_OK;
}

static bool is_added(const ls_folder *folder, const char *name) {
    for (int i = 0; i < folder->count; i++)
        if (strcmp(folder->names[i], name) == 0) return true;
    return false;
}

loomstep_status ls_folder_refuse_leftovers(const ls_folder *folder, const char *pattern) {
    loomstep_status status = LOOMSTEP_OK;
    DIR *listing = opendir(folder->path);
    if (!listing) return ls_fail_errno(folder->err, errno, "list", folder->path);
    for (const struct dirent *entry; status == LOOMSTEP_OK && (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, 0) == 0 && !is_added(folder, entry->d_name))
            status = ls_reject(folder->err,
                               "%s holds %s of another model, which would be read as part of this one; remove that "
                               "model or choose another folder",
                               folder->path, entry->d_name);
    closedir(listing);
    return status;
}

static void join(char path[PATH_MAX], const char *folder, const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
}

loomstep_status ls_folder_commit(ls_folder *folder) {
    for (int i = 0; i < folder->count; i++) {
        char from[PATH_MAX], to[PATH_MAX];
        join(from, folder->staging, folder->names[i]);
        join(to, folder->path, folder->names[i]);
        if (rename(from, to)) return ls_fail_errno(folder->err, errno, "write", to);
    }
    folder->count = 0;
    return LOOMSTEP_OK;
}

void ls_folder_close(ls_folder *folder) {
    for (int i = 0; i < folder->count; i++) {
        char path[PATH_MAX];
        join(path, folder->staging, folder->names[i]);
        unlink(path);
    }
    if (folder->staging) rmdir(folder->staging);
    if (folder->created) rmdir(folder->path); /* only an empty one goes */
}
